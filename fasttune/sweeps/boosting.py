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

from fasttune.sweeps.checks import is_count, require_method, require_one_target
from fasttune.sweeps.protocol import CannotShare, Predictor, Setting, register_sweep

# Above these numbers of rows, histogram boosting stops early by default, and bins on a sample.
_ROWS_TO_STOP_EARLY = 10_000
_ROWS_TO_SAMPLE = 200_000


def _covers_classic(params: Setting) -> bool:
    # Even with no subsampling, the seed chooses among equally good splits.
    repeatable = params["random_state"] is not None and params["init"] in (None, "zero")
    return repeatable and is_count(params["n_estimators"])


@register_sweep(
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    parameters=["n_estimators"],
    covers=_covers_classic,
)
def sweep_classic(
    booster: Any, settings: list[Setting], X: Any, y: Any, **fit_params: Any
) -> Predictor:
    if fit_params.get("monitor") is not None:
        raise CannotShare("a monitor sees the number of rounds")
    return _sweep_rounds(booster, "n_estimators", settings, X, y, fit_params)


@register_sweep(
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    parameters=["max_iter"],
    covers=lambda params: is_count(params["max_iter"]),
)
def sweep_histogram(
    booster: Any, settings: list[Setting], X: Any, y: Any, **fit_params: Any
) -> Predictor:
    stops_early = booster.early_stopping
    if stops_early == "auto":
        stops_early = len(y) > _ROWS_TO_STOP_EARLY
    draws = stops_early or booster.max_features != 1 or len(y) > _ROWS_TO_SAMPLE
    if draws and booster.random_state is None:
        raise CannotShare("each unseeded candidate draws a sample of its own")
    return _sweep_rounds(booster, "max_iter", settings, X, y, fit_params)


def _sweep_rounds(
    booster: Any, name: str, settings: list[Setting], X: Any, y: Any, fit_params: dict[str, Any]
) -> Predictor:
    require_one_target(y)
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
