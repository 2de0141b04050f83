"""Gradient boosting: fewer rounds are the first stages of more, and stop early at the same one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.utils.extmath import softmax

from fasttune.sweeps.checks import is_count, require, require_method
from fasttune.sweeps.protocol import Predictor, Setting, register_sweep

_KNOWN = (
    *("learning_rate", "loss", "max_depth", "max_features", "max_leaf_nodes", "min_samples_leaf"),
    *("n_iter_no_change", "random_state", "tol", "validation_fraction", "verbose", "warm_start"),
)


def _covers_classic(params: Setting) -> bool:
    require(params["init"] in (None, "zero"), "init is an estimator")
    return require(is_count(params["n_estimators"]), "n_estimators is invalid")


@register_sweep(
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    parameters=["n_estimators"],
    known=[
        *_KNOWN,
        *("alpha", "ccp_alpha", "criterion", "init", "min_impurity_decrease"),
        *("min_samples_split", "min_weight_fraction_leaf", "subsample"),
    ],
    covers=_covers_classic,
)
def sweep_classic(
    booster: Any, settings: list[Setting], X: Any, y: Any, sample_weight: Any = None
) -> Predictor:
    return _sweep_rounds(booster, "n_estimators", settings, X, y, {"sample_weight": sample_weight})


@register_sweep(
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    parameters=["max_iter"],
    known=[
        *_KNOWN,
        *("categorical_features", "class_weight", "early_stopping", "interaction_cst"),
        *("l2_regularization", "max_bins", "monotonic_cst", "quantile", "scoring"),
    ],
    covers=lambda params: require(is_count(params["max_iter"]), "max_iter is invalid"),
)
def sweep_histogram(
    booster: Any, settings: list[Setting], X: Any, y: Any, **fit_params: Any
) -> Predictor:
    return _sweep_rounds(booster, "max_iter", settings, X, y, fit_params)


def _sweep_rounds(
    booster: Any, name: str, settings: list[Setting], X: Any, y: Any, fit_params: dict[str, Any]
) -> Predictor:
    rounds = [setting[name] for setting in settings]
    booster.set_params(**{name: max(rounds)}).fit(X, y, **fit_params)

    def predictor(X: Any, method: str) -> list[np.ndarray]:
        require_method(method, "predict", "predict_proba", "decision_function")
        wanted, answers = set(rounds), {}
        for stage, answer in enumerate(_stages(booster, X, method), 1):
            if stage in wanted:
                answers[stage] = answer
        # Rounds past an early stop are never run, so they answer as the last stage does.
        return [answers.get(stage, answer) for stage in rounds]

    return predictor


def _stages(booster: Any, X: Any, method: str) -> Iterator[np.ndarray]:
    """What `method` gives after each round. The staged methods differ from it in small ways."""
    histogram = isinstance(booster, HistGradientBoostingClassifier)
    if histogram and method == "predict_proba" and len(booster.classes_) > 2:
        # The memory order decides the order of the sum over classes, and so its last bit.
        return (softmax(np.asfortranarray(raw)) for raw in booster.staged_decision_function(X))
    stages = getattr(booster, f"staged_{method}")(X)
    flat = method == "predict" or (method == "decision_function" and len(booster.classes_) == 2)
    return map(np.ravel, stages) if flat else stages
