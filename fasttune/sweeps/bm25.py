"""BM25-kNN: one neighbour search per query covers k1, b, n_neighbors and weights."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from fasttune.sweeps.protocol import Predictor, Setting, register_sweep
from fasttune.text.classifier import BM25KNNClassifier, check_parameters, find_keys, find_winners
from fasttune.text.index import Documents, Index, as_documents, build_index
from fasttune.text.neighbors import Searcher
from fasttune.text.similarity import key_row, key_similarity
from fasttune.text.votes import Ballots, probabilities

_SWEPT = ("k1", "b", "n_neighbors", "weights")
_KEPT_NEIGHBORS = 2**23  # At 8 bytes each. Probabilities for a larger grid come a part at a time.


@lru_cache(maxsize=4096, typed=True)  # A grid holds few distinct values, many times over.
def _is_valid(name: str, value: Any) -> bool:
    try:
        check_parameters({name: value})
    except ValueError:
        return False
    return True


def _covers(params: Setting) -> bool:
    try:
        return all(map(_is_valid, _SWEPT, map(params.get, _SWEPT), strict=False))
    except TypeError:  # unhashable, so not a number or a name
        return False


def lay_out(settings: list[Setting]) -> tuple[np.ndarray, np.ndarray, Ballots]:
    """The distinct k1 and b to search at, and the vote that each setting takes."""
    number_of: dict[tuple[float, float], int] = {}
    point = [  # At k1 = 0, b has no effect.
        number_of.setdefault((s["k1"], s["b"] if s["k1"] else 0), len(number_of)) for s in settings
    ]
    ballots = Ballots(
        np.array(point),
        np.array([setting["n_neighbors"] for setting in settings], float).clip(max=2**31),
        np.array([setting["weights"] != "uniform" for setting in settings]),
    )
    k1, b = np.array(list(number_of), np.float64).T
    return k1, b, ballots._replace(n_neighbors=ballots.n_neighbors.astype(np.int64))


@register_sweep(BM25KNNClassifier, parameters=_SWEPT, covers=_covers)
def sweep_bm25(learner: BM25KNNClassifier, settings: list[Setting], X: Any, y: Any) -> Predictor:
    model = learner.set_params(**settings[0]).fit(X, y)
    index = build_index(as_documents(model.counts_), model.idf)

    def predictor(X: Any, method: str) -> Iterator[np.ndarray]:
        queries = model.as_documents(X)
        if method == "predict_proba":
            return _probabilities(index, model.labels_, settings, queries)
        k1, b, ballots = lay_out(settings)
        searcher = Searcher.build(index, k1, b, int(ballots.n_neighbors.max()))
        winners = find_winners(searcher, model.labels_, ballots, queries)
        return (model.classes_[column] for column in winners.T)

    return predictor


def _probabilities(
    index: Index, labels: np.ndarray, settings: list[Setting], queries: Documents
) -> Iterator[np.ndarray]:
    k1, b, ballots = lay_out(settings)
    depth = min(int(ballots.n_neighbors.max()), len(labels))
    step = max(8, _KEPT_NEIGHBORS // (depth * len(queries.lengths)) // 8 * 8)
    loaded = range(0)
    for point, n_neighbors, weighted in zip(*ballots, strict=True):
        if int(point) not in loaded:
            loaded = range(point, min(point + step, len(k1)))
            keys = find_keys(Searcher.build(index, k1[loaded], b[loaded], depth), queries)
        nearest = keys[:, :n_neighbors, point - loaded.start]
        yield probabilities(key_similarity(nearest), key_row(nearest), labels, weighted)
