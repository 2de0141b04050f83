"""Gradient boosting: fewer rounds are the first stages of more, and stop early at the same one."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import issparse
from scipy.special import expit
from sklearn.base import is_classifier
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.utils import column_or_1d
from sklearn.utils.extmath import softmax

from fasttune.compiling import kernel
from fasttune.sweeps import tree_folds as folds
from fasttune.sweeps.checks import is_count, is_number, require, require_method
from fasttune.sweeps.protocol import Predictor, Setting, register_sweep, spread
from fasttune.trees.layout import SETTING

_KNOWN = (
    *("loss", "max_leaf_nodes", "n_iter_no_change", "random_state", "tol", "validation_fraction"),
    *("verbose", "warm_start"),
)
# A row of SETTING, the learning rate, and the share of rows that each round draws.
type Boosting = tuple[tuple[Any, ...], Any, Any]


def _covers_classic(params: Setting) -> bool:
    require(params["init"] in (None, "zero"), "init is an estimator")
    require(is_number(params["learning_rate"], 0), "learning_rate is invalid")
    share = params["subsample"]
    require(is_number(share, 0) and 0 < share <= 1, "subsample is invalid")
    return folds.is_valid(params | {"criterion": "squared_error"})


@register_sweep(
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    parameters=[*folds.GROWTH, "learning_rate", "n_estimators", "subsample"],
    known=[*_KNOWN, "alpha", "criterion", "init"],
    covers=_covers_classic,
    threads=True,
    alone=True,
)
def sweep_classic(
    booster: Any,
    settings: list[Setting],
    X: Any,
    y: Any,
    queries: Any = (),
    sample_weight: Any = None,
) -> Predictor:
    y, params = column_or_1d(y), booster.get_params() | {"criterion": "squared_error"}

    def boost(setting_of: dict[Any, Setting], rounds: dict[Any, set[int]]) -> dict[Any, Any]:
        # Subsampling gives the check more to compare, and so does a second round.
        checked = min(rounds, key=lambda model: model[2])
        setting = setting_of[checked] | {"n_estimators": 2}
        fitted = folds.library_fit(booster, setting, X, y, sample_weight)
        parts = "_loss", "_raw_predict_init"
        require(all(hasattr(fitted, part) for part in parts), "scikit-learn's boosting has changed")
        fold = folds.TreeFold(fitted, X, y, [X, *queries], on_residuals=True)
        run = partial(_boost, fitted, fold, folds.checked_weights(sample_weight, len(y)))
        (ours,) = run((checked, {2})).values()
        fold.require_same(fitted.estimators_[-1, -1], ours, next(_staged(fitted, queries, [2])))
        return {key: raw for found in spread(run, rounds.items()) for key, raw in found.items()}

    def answer(settings: list[Setting]) -> folds.RawAnswers:
        models = [folds.attempt(_as_boosting, params | setting, X) for setting in settings]
        return folds.share_sizes(models, settings, boost, library_prefixes)

    def library_prefixes(setting: Setting, sizes: list[int]) -> Iterator[np.ndarray]:
        yield from _staged(folds.library_fit(booster, setting, X, y, sample_weight), queries, sizes)

    classes = np.unique(y) if is_classifier(booster) else np.empty(0)
    respond = partial(_respond, classes, booster.loss)
    return folds.predict_in_batches(answer, respond, settings, queries, max(1, len(classes)))


def _as_boosting(params: Setting, X: Any) -> Boosting:
    require(not issparse(X), "the matrix is sparse, and its sums are not whole numbers")
    require(params["n_iter_no_change"] is None, "our kernel does not stop early")
    is_smooth = params["loss"] in ("log_loss", "exponential", "squared_error")
    require(is_smooth, "our kernel lacks this loss")
    row = folds.kernel_setting(params, False, np.shape(X))
    return row, params["learning_rate"], params["subsample"]


def _boost(
    fitted: Any, fold: folds.TreeFold, all_weights: np.ndarray, job: tuple[Boosting, set[int]]
) -> dict[Any, np.ndarray]:
    """The queries' raw predictions, by (model, rounds). `fitted` lends its loss and start."""
    (row, rate, share), rounds = job
    y, n_rows, setting = fold.targets, len(fold.targets), np.array([row], SETTING)
    generator, weights = folds.generator(fitted.random_state), all_weights
    # The training rows come first, and then the queries.
    raw, found = np.ascontiguousarray(fitted._raw_predict_init(fold.rows)), {}
    for stage in range(1, max(rounds) + 1):
        if share < 1:
            weights = all_weights.copy()
            _leave_out(weights, generator.uniform(size=n_rows), max(1, int(share * n_rows)))
        gradients = fitted._loss.gradient(y_true=y, raw_prediction=raw[:n_rows]).reshape(n_rows, -1)
        for k, gradient in enumerate(gradients.T):
            residuals, seed = -gradient, int(generator.randint(folds.MOST_SEED))
            means, leaves = fold.grow(weights, seed, setting, residuals)
            if is_classifier(fitted):
                truth = y == k if raw.shape[1] > 1 else y
                steps = _newton_steps(fitted, truth, residuals, weights, leaves[:n_rows])
                raw[:, k] += rate * steps[leaves]
            else:
                raw[:, k] += rate * means.ravel()
        if stage in rounds:
            found[job[0], stage] = raw[n_rows:].copy()
    return found


@kernel
def _leave_out(weights: np.ndarray, draws: np.ndarray, n_wanted: int) -> None:
    """Knuth's selection sampling. The rows that it passes over lose their weight."""
    for row in range(len(weights)):
        is_drawn = draws[row] * (len(weights) - row) < n_wanted
        weights[row] *= is_drawn
        n_wanted -= is_drawn


def _newton_steps(
    fitted: Any, truth: np.ndarray, residuals: np.ndarray, weights: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """Each leaf's slope over its curvature."""
    slopes = np.bincount(leaves, residuals * weights)
    if fitted.n_classes_ > 2:
        slopes *= (fitted.n_classes_ - 1) / fitted.n_classes_
    if fitted.loss == "exponential":
        each = residuals * (2 * truth - 1)
    else:
        each = (truth - residuals) * (1 - (truth - residuals))
    curvatures = np.bincount(leaves, each * weights)
    return np.divide(slopes, curvatures, out=np.zeros(len(slopes)), where=abs(curvatures) > 1e-150)


def _staged(fitted: Any, queries: list[Any], rounds: list[int]) -> Iterator[np.ndarray]:
    """scikit-learn's raw predictions for all the queries, after each number of rounds."""
    method = fitted.staged_decision_function if is_classifier(fitted) else fitted.staged_predict
    for parts in zip(*(_at_rounds(method(X), rounds) for X in queries), strict=True):
        yield np.vstack([raw.reshape(len(raw), -1) for raw in parts])


def _at_rounds(stages: Iterator[np.ndarray], rounds: list[int]) -> list[np.ndarray]:
    wanted, answers = set(rounds), {}
    for stage, answer in enumerate(stages, 1):
        if stage in wanted:
            answers[stage] = answer
    # Rounds past an early stop are never run, so they answer as the last stage does.
    return [answers.get(stage, answer) for stage in rounds]


def _respond(classes: np.ndarray, loss: str, raw: np.ndarray, method: str) -> np.ndarray:
    require_method(method, "predict", *("predict_proba", "decision_function") * bool(len(classes)))
    if len(classes) > 2:
        if method == "predict":
            return classes[raw.argmax(axis=1)]
        return softmax(raw) if method == "predict_proba" else raw
    if not len(classes) or method == "decision_function":
        return raw[:, 0]
    if method == "predict":
        return classes[(raw[:, 0] >= 0).astype(int)]
    positive = expit(2 * raw if loss == "exponential" else raw)
    return np.hstack([1 - positive, positive])


@register_sweep(
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    parameters=["max_iter"],
    known=[
        *_KNOWN,
        *("categorical_features", "class_weight", "early_stopping", "interaction_cst"),
        *("l2_regularization", "learning_rate", "max_bins", "max_depth", "max_features"),
        *("min_samples_leaf", "monotonic_cst", "quantile", "scoring"),
    ],
    covers=lambda params: require(is_count(params["max_iter"]), "max_iter is invalid"),
)
def sweep_histogram(
    booster: Any, settings: list[Setting], X: Any, y: Any, **fit_params: Any
) -> Predictor:
    rounds = [setting["max_iter"] for setting in settings]
    booster.set_params(max_iter=max(rounds)).fit(X, y, **fit_params)

    def predictor(X: Any, method: str) -> list[np.ndarray]:
        require_method(method, "predict", "predict_proba", "decision_function")
        return _at_rounds(_histogram_stages(booster, X, method), rounds)

    return predictor


def _histogram_stages(booster: Any, X: Any, method: str) -> Iterator[np.ndarray]:
    """What `method` gives after each round. The staged methods differ from it in small ways."""
    if method == "predict_proba" and len(booster.classes_) > 2:
        # The memory order decides the order of the sum over classes, and so its last bit.
        return (softmax(np.asfortranarray(raw)) for raw in booster.staged_decision_function(X))
    stages = getattr(booster, f"staged_{method}")(X)
    flat = method == "predict" or (method == "decision_function" and len(booster.classes_) == 2)
    return map(np.ravel, stages) if flat else stages
