"""Support vector machines: dot products serve every kernel, and a kernel every `C`."""

from collections import defaultdict
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.svm import SVC, SVR
from sklearn.utils import check_X_y
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.extmath import row_norms
from sklearn.utils.validation import validate_data

from fasttune.svm.kernels import DEGREE_BITS, KINDS, LINEAR, POLY, Kernel, KernelCache
from fasttune.svm.machines import Machines, Point
from fasttune.sweeps.checks import (
    in_column_order,
    is_count,
    is_number,
    require,
    require_method,
    working_memory,
)
from fasttune.sweeps.protocol import Predictor, Setting, register_sweep
from fasttune.tables.labels import number_classes

_CHECKS: dict[str, Any] = {
    "accept_sparse": "csr",
    "accept_large_sparse": False,
    "dtype": np.float64,
    "order": "C",
}
_IGNORED: dict[str, Setting] = {
    "linear": {"gamma": 1.0, "coef0": 0.0, "degree": 3},
    "rbf": {"coef0": 0.0, "degree": 3},
    "sigmoid": {"degree": 3},
}
_LARGEST_VALUE = 1e37


def _covers(params: Setting) -> bool:
    gamma, degree, tol, max_iter = (params[n] for n in ("gamma", "degree", "tol", "max_iter"))
    shape = params.get("decision_function_shape", "ovr")
    require(params["kernel"] in KINDS, "the kernel is not one of libsvm's own")
    is_plain = params.get("probability", False) in (False, "deprecated")
    require(is_plain, "probabilities come from an inner cross-validation")
    return require(
        (gamma in ("scale", "auto") if isinstance(gamma, str) else is_number(gamma, at_least=0))
        and all(is_number(n, at_least=1e-300) for n in (params["C"], tol, params["cache_size"]))
        and is_number(params.get("epsilon", 0), at_least=0)
        and is_number(params["coef0"], at_least=-1e300)
        and is_count(degree)
        and degree < 2**DEGREE_BITS
        and (is_count(max_iter) or repr(max_iter) == "-1")
        and all(isinstance(params.get(n, True), bool) for n in ("shrinking", "break_ties"))
        and (shape == "ovr" or (shape == "ovo" and not params["break_ties"])),
        "a parameter is invalid, or far out of the usual range",
    )


@register_sweep(
    SVC,
    SVR,
    parameters=["C", "kernel", "gamma", "degree", "coef0", "epsilon"],
    known=[
        *("shrinking", "tol", "max_iter", "cache_size", "random_state"),
        *("class_weight", "decision_function_shape", "break_ties", "probability"),
    ],
    covers=_covers,
    canonical=lambda params: _IGNORED.get(params["kernel"], {}),
    divide_by=("kernel", "gamma"),
    threads=True,
    alone=True,
)
def sweep_kernels(
    learner: Any, settings: list[Setting], X: Any, y: Any, sample_weight: Any = None
) -> Predictor:
    require(_rounds_as_libsvm(), "this build of libsvm rounds differently")
    return _sweep(learner, settings, X, y, sample_weight)


def _sweep(learner: Any, settings: list[Setting], X: Any, y: Any, weights: Any) -> Predictor:
    X, y = validate_data(learner, X, y, **_CHECKS)
    weights = np.ones(len(y)) if weights is None else check_X_y(X, weights, "csr")[1].astype(float)
    classes, numbers, class_weights = None, np.zeros(len(y), int), np.ones(1)
    if is_classifier(learner):
        classes, numbers = number_classes(y)
        class_weights = compute_class_weight(learner.class_weight, classes=classes, y=y)
        require(len(classes) > 1, "there is one class")
    require(min(weights.min(), class_weights.min()) > 0, "libsvm drops rows that weigh nothing")
    fits = KernelCache.bytes_for(X) <= working_memory()
    require(fits, "the kernel would not fit in scikit-learn's working_memory")
    named = {"scale": _scale_gamma(X), "auto": 1.0 / X.shape[1]}
    points = [_point(setting, named) for setting in settings]
    X = in_column_order(X)
    largest = row_norms(X, squared=True).max()
    require(all(_is_in_range(p.kernel, largest) for p in points), "the kernel's values are extreme")
    stopping = float(learner.tol), bool(learner.shrinking), int(learner.max_iter)
    targets = y.astype(np.float64) if classes is None else None
    machines = Machines(set(points), X, numbers, targets, class_weights, weights, stopping)

    def predictor(queries: Any, method: str) -> list[np.ndarray]:
        require_method(method, "predict", *["decision_function"] * (classes is not None))
        queries = in_column_order(validate_data(learner, queries, reset=False, **_CHECKS))
        require(sparse.issparse(queries) == sparse.issparse(X), "only one of the tables is sparse")
        batches = defaultdict(list)
        for point, decisions in machines.decisions(queries):
            batches[point].append(_answer(learner, classes, decisions, method))
        answers = {point: np.concatenate(parts) for point, parts in batches.items()}
        return [answers[point] for point in points]

    return predictor


def _scale_gamma(X: Any) -> float:
    variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    return 1.0 / (X.shape[1] * variance) if variance != 0 else 1.0


def _point(setting: Setting, named_gammas: dict[str, float]) -> Point:
    gamma = setting["gamma"]
    gamma = named_gammas[gamma] if isinstance(gamma, str) else gamma
    kind = KINDS.index(setting["kernel"])
    kernel = Kernel(kind, float(gamma), float(setting["coef0"]), int(setting["degree"]))
    return Point(kernel, float(setting.get("epsilon", 0)), float(setting["C"]))


def _is_in_range(kernel: Kernel, largest_product: float) -> bool:
    """Whether the values fit in float32, and their estimates' errors can be bounded."""
    base = kernel.gamma * largest_product + abs(kernel.coef0)
    if kernel.kind == POLY:
        return bool(base < _LARGEST_VALUE ** (1 / kernel.degree))
    return bool(largest_product < _LARGEST_VALUE and (kernel.kind == LINEAR or base < 1e12))


def _answer(learner: Any, classes: Any, decisions: np.ndarray, method: str) -> np.ndarray:
    """From (pairs, rows) decision values, in which a positive one favours a pair's first class."""
    if classes is None:
        return decisions[0]
    if len(classes) == 2:
        return classes[1 - (decisions[0] > 0)] if method == "predict" else -decisions[0]
    if method != "predict" and learner.decision_function_shape == "ovo":
        return decisions.T
    first, second = np.triu_indices(len(classes), 1)
    of_first, of_second = np.eye(len(classes))[:, first], np.eye(len(classes))[:, second]
    counts_only = method == "predict" and not learner.break_ties
    wins = decisions > 0 if counts_only else decisions >= 0
    scores = (of_first - of_second) @ wins + of_second.sum(axis=1, keepdims=True)
    if not counts_only:  # A third of a vote at most is added for how clearly a class won.
        leads = np.zeros(scores.shape)
        for one, other, decision in zip(first, second, decisions, strict=True):
            leads[one] += decision
            leads[other] -= decision
        scores += leads / (3 * (np.abs(leads) + 1))
    return classes[scores.argmax(axis=0)] if method == "predict" else scores.T


@cache
def _rounds_as_libsvm() -> bool:
    """Whether small machines come out the same both ways.

    On some processors libsvm's compiler fuses multiplications with additions.
    """
    X = np.random.default_rng(0).normal(size=(40, 9))
    machine = SVR(gamma=0.3, coef0=0.7)
    settings = [machine.get_params() | {"kernel": kind} for kind in KINDS]
    ours = _sweep(clone(machine), settings, X, X[:, 0], None)(X + 1, "predict")
    theirs = [SVR(**setting).fit(X, X[:, 0]).predict(X + 1) for setting in settings]
    return np.array_equal(list(ours), theirs)
