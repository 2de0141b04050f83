"""RBF support vector machines: distances serve every `gamma`, and a kernel matrix every `C`.

libsvm computes only the kernel's rows that it needs, so with few support vectors a whole matrix
would cost more than it saves. Each fit therefore tells the next whether to share.
"""

from collections import Counter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.svm import SVC
from sklearn.utils import check_array, gen_batches

from fasttune.sweeps import rbf
from fasttune.sweeps.checks import is_number, require
from fasttune.sweeps.protocol import CannotShare, Predictor, Setting, register_sweep

# Rough nanoseconds per pair of rows. They decide only how a model is computed, never what it is.
_EXP, _DOT, _PER_COLUMN, _PER_STORED_VALUE = 10.0, 8.0, 0.08, 3.0


def _covers(params: Setting) -> bool:
    gamma = params["gamma"]
    valid = gamma in ("scale", "auto") if isinstance(gamma, str) else is_number(gamma, at_least=0)
    require(params["kernel"] == "rbf", "only the RBF kernel is swept")
    is_plain = params.get("probability") in (None, False, "deprecated")
    require(is_plain, "probabilities come from an inner cross-validation")
    return require(valid and is_number(params["C"], at_least=1e-300), "C or gamma is invalid")


@register_sweep(
    SVC,
    parameters=["C", "gamma"],
    known=[
        *("break_ties", "cache_size", "class_weight", "coef0", "decision_function_shape", "degree"),
        *("kernel", "max_iter", "probability", "random_state", "shrinking", "tol", "verbose"),
    ],
    covers=_covers,
    divide_by="gamma",
)
def sweep_rbf(
    learner: Any, settings: list[Setting], X: Any, y: Any, sample_weight: Any = None
) -> Predictor:
    if sample_weight is not None and np.min(sample_weight) <= 0:
        raise CannotShare("libsvm drops weightless rows, and then misreads a precomputed kernel")
    X = _checked(X)
    if _rows_within_memory(X.shape[0]) < X.shape[0]:
        raise CannotShare("the kernel would not fit in scikit-learn's working_memory")
    points = [(_gamma_value(setting["gamma"], X), setting["C"]) for setting in settings]
    X = _in_column_order(X)
    models = _fit_all(learner, set(points), X, y, sample_weight)

    def predictor(queries: Any, method: str) -> list[np.ndarray]:
        queries = _in_column_order(_checked(queries))
        if sparse.issparse(queries) != sparse.issparse(X):
            raise CannotShare("only one of the two tables is sparse")
        batches = gen_batches(queries.shape[0], _rows_within_memory(X.shape[0]))
        parts = [_answer_all(models, queries[batch], X, method) for batch in batches]
        return [np.concatenate([part[point] for part in parts]) for point in points]

    return predictor


def _checked(X: Any) -> Any:
    return check_array(X, "csr", accept_large_sparse=False, dtype=np.float64, order="C")


def _in_column_order(X: Any) -> Any:
    if sparse.issparse(X):
        X = X.sorted_indices()
        if not X.has_canonical_format:
            raise CannotShare("a cell is stored twice")
    return X


def _rows_within_memory(n_columns: int) -> int:
    """How many rows of distances and of kernel values fit under the cap together."""
    return int(get_config()["working_memory"] * 2**20 // (16 * n_columns))


def _gamma_value(gamma: Any, X: Any) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1.0 / X.shape[1]
    variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    return 1.0 / (X.shape[1] * variance) if variance != 0 else 1.0


def _fit_all(
    learner: Any, points: set[tuple[float, float]], X: Any, y: Any, sample_weight: Any
) -> dict[tuple[float, float], Any]:
    """A model for each (gamma, C), in order of gamma, on a shared kernel wherever that pays."""
    models = {}
    fits_left = Counter(gamma for gamma, _ in points)
    distances = matrix = filled_for = None
    support = 0.0
    # The largest C tends to have the fewest support vectors, so the first guess is cautious.
    for gamma, C in sorted(points, key=lambda point: (point[0], -point[1])):
        if filled_for != gamma and _pays(X, support, fits_left, gamma, distances is not None):
            if distances is None:
                distances = rbf.training_distances(X)
                matrix = np.empty_like(distances)
            rbf.fill_training_kernel(distances, gamma, matrix)
            filled_for = gamma
        model = clone(learner).set_params(C=C, gamma=gamma)
        if filled_for == gamma:
            with config_context(assume_finite=True):
                model.set_params(kernel="precomputed").fit(matrix, y, sample_weight)
        else:
            model.fit(X, y, sample_weight)
        models[gamma, C], support = model, len(model.support_) / X.shape[0]
        fits_left[gamma] -= 1
    return models


def _pays(X: Any, support: float, fits_left: Counter, gamma: float, has_distances: bool) -> bool:
    """Whether half a matrix costs less than the support vectors' rows of the fits that share it."""
    width = (
        _PER_STORED_VALUE * X.nnz / X.shape[0] if sparse.issparse(X) else _PER_COLUMN * X.shape[1]
    )
    dot = _DOT + width
    its_part_of_distances = 0 if has_distances else dot * fits_left[gamma] / fits_left.total()
    return fits_left[gamma] * support * (dot + _EXP / 2) > (_EXP + its_part_of_distances) * 0.75


def _answer_all(
    models: dict[tuple[float, float], Any], queries: Any, X: Any, method: str
) -> dict[tuple[float, float], np.ndarray]:
    needed: dict[float, np.ndarray] = {}
    for (gamma, _), model in models.items():
        if model.kernel == "precomputed":
            needed[gamma] = np.union1d(needed.get(gamma, model.support_), model.support_)
    if needed:
        distances = rbf.query_distances(queries, X, np.unique(np.concatenate([*needed.values()])))
        matrix = np.zeros(distances.shape)
    answers = {}
    for (gamma, C), model in models.items():
        shared = model.kernel == "precomputed"
        if shared and gamma in needed:
            rbf.fill_query_kernel(distances, gamma, needed.pop(gamma), matrix)
        with config_context(assume_finite=True):
            answers[gamma, C] = getattr(model, method)(matrix if shared else queries)
    return answers
