"""Made-up rows and a model's answers to them, which show whether a library's upgrade changed it."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fasttune.persistence.foreign_checks import objects_in

_N_ROWS, _MOST_DENSE_COLUMNS = 12, 1000
_METHODS = "predict", "predict_proba", "decision_function", "transform", "score_samples"


def make_sample(model: Any) -> dict[str, Any] | None:
    """None if the model takes none of our rows, or answers at random."""
    methods = [method for method in _METHODS if hasattr(model, method)]
    if not methods:
        return {}
    for rows in _made_up_rows(model, np.random.default_rng(0)):
        answers = {}
        for method in methods:
            with suppress(Exception):  # Only trying tells what a model takes.
                answer = _answer(model, method, rows)
                if _alike(answer, _answer(model, method, rows)):
                    answers[method] = answer
        if answers:
            return {"rows": rows, "answers": answers}
    return None


def answers_alike(model: Any, rows: Any, answers: dict[str, Any]) -> bool:
    return all(m in _METHODS and _alike(a, _answer(model, m, rows)) for m, a in answers.items())


def _answer(model: Any, method: str, rows: Any) -> Any:
    with warnings.catch_warnings(action="ignore"):  # They would be about rows of ours.
        answer = getattr(model, method)(rows.copy())
    return sparse.csr_array(answer) if sparse.issparse(answer) else np.asarray(answer)


def _alike(stored: Any, found: Any) -> bool:
    """Equal but for rounding, which differs from one processor to another."""
    if stored.shape != found.shape:
        return False
    if sparse.issparse(stored):
        filled = np.union1d(stored.indices, sparse.csr_array(found).indices)
        stored, found = (sparse.csr_array(part)[:, filled].toarray() for part in (stored, found))
    if stored.dtype.kind != "f":
        return np.array_equal(stored.astype(str), found.astype(str))
    sizes = np.abs(np.nan_to_num(stored)).max(tuple(range(1, stored.ndim)), None, True, 1e-3)
    return np.allclose(stored / sizes, found / sizes, 0, 1e-4, equal_nan=True)


def _made_up_rows(model: Any, rng: np.random.Generator) -> Iterator[Any]:
    """Inputs of the forms that the model may take, the likeliest first."""
    width = getattr(model, "n_features_in_", None)
    if not width:
        yield (texts := _texts(model, rng).tolist())
        yield [dict.fromkeys(text.split(), 1) for text in texts]
        width = 4
    if width > _MOST_DENSE_COLUMNS:
        yield sparse.random_array((_N_ROWS, width), density=200 / width, format="csr", rng=rng)
    frame = pd.DataFrame(dict(enumerate(_columns(model, width, rng))))
    names = getattr(model, "feature_names_in_", None)
    small = frame.apply(lambda cells: cells % 2 if cells.dtype == float else cells)
    for rows in frame, frame[::2], small:
        yield rows.to_numpy() if names is None else rows.set_axis(names.tolist(), axis=1)


def _texts(model: Any, rng: np.random.Generator) -> np.ndarray:
    vocabularies = (getattr(part, "vocabulary_", None) or () for part in objects_in(model))
    words = [word for vocabulary in vocabularies for word in vocabulary] or list("abcdef")
    drawn = rng.integers(len(words), size=(_N_ROWS, 8))
    return np.array([" ".join(str(words[i]) for i in row) + " Café 12" for row in drawn], object)


def _columns(model: Any, width: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Cells near what the model holds, since far from it every row gets one answer."""
    numbers = rng.normal(size=(_N_ROWS, width)) * np.geomspace(0.01, 1000, _N_ROWS)[:, None]
    near, others = numbers[::2], dict[int, np.ndarray]()
    for part in islice(objects_in(model), 40):  # A few of a forest's trees will do.
        state: Any = getattr(part, "__dict__", {})
        if state.get("n_features_in_") != width:
            continue
        for name in "support_vectors_", "_fit_X", "theta_", "cluster_centers_":
            if np.ndim(held := state.get(name)) == 2 and held.shape[1] == width and held.shape[0]:
                pairs = held[rng.integers(held.shape[0], size=2 * len(near))]
                near[:] = np.kron(np.eye(len(near)), [0.7, 0.3]) @ pairs
        if hasattr(tree := state.get("tree_"), "children_left") and tree.node_count > 1:
            for row in near:
                nodes = rng.choice(np.flatnonzero(tree.children_left > 0), 20)
                row[tree.feature[nodes]] = tree.threshold[nodes].clip(-1e30, 1e30) * 1.001
        for place, categories in enumerate(state.get("categories_", ())):
            if categories is not None and len(categories):
                others[place] = rng.choice(np.asarray(categories), _N_ROWS)
        for name, step, chosen in state.get("transformers_", ()):
            places = part._transformer_to_input_indices.get(name, [])
            cells = [_texts(step, rng)] if np.isscalar(chosen) else _columns(step, len(places), rng)
            others |= dict(zip(places, cells, strict=True))
        if "transformers_" in state:
            break
    return [others.get(place, column) for place, column in enumerate(numbers.T)]
