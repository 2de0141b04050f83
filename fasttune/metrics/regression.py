"""Regression scores of one model's predictions. The targets and predictions are finite columns."""

from collections.abc import Callable
from typing import Any

import numpy as np

type Formula = Callable[[np.ndarray, np.ndarray], Any]


def _share_explained(unexplained: Any, total: Any) -> Any:
    return 1 - unexplained / total if unexplained and total else float(not unexplained)


def _r2(y: np.ndarray, predicted: np.ndarray) -> Any:
    return _share_explained(np.square(y - predicted).sum(), np.square(y - y.mean()).sum())


def _explained_variance(y: np.ndarray, predicted: np.ndarray) -> Any:
    errors = y - predicted
    return _share_explained(
        np.square(errors - errors.mean()).mean(), np.square(y - y.mean()).mean()
    )


def _percentage_error(y: np.ndarray, predicted: np.ndarray) -> Any:
    return (abs(predicted - y) / np.maximum(abs(y), y.dtype.type(np.finfo(np.float64).eps))).mean()


def _at_models_precision(formula: Formula) -> Formula:
    """scikit-learn computes most scores in float32 if that is what the model predicts."""
    return lambda y, predicted: formula(y.astype(predicted.dtype, copy=False), predicted)


_ROUNDED: dict[str, Formula] = {
    "r2": _r2,
    "explained_variance": _explained_variance,
    "neg_mean_squared_error": lambda y, predicted: -np.square(y - predicted).mean(),
    "neg_root_mean_squared_error": lambda y, predicted: -np.sqrt(np.square(y - predicted).mean()),
    "neg_mean_absolute_error": lambda y, predicted: -abs(predicted - y).mean(),
    "neg_mean_absolute_percentage_error": lambda y, predicted: -_percentage_error(y, predicted),
}
FORMULAS: dict[str, Formula] = {
    **{name: _at_models_precision(formula) for name, formula in _ROUNDED.items()},
    "neg_median_absolute_error": lambda y, predicted: -np.median(abs(predicted - y)),
    "neg_max_error": lambda y, predicted: -abs(y - predicted).max(),
}
