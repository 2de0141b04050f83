"""Scores that are computed from one model's answers at a time: log loss, ROC areas and errors."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fasttune.metrics.regression import FORMULAS
from fasttune.metrics.responses import Responses
from fasttune.metrics.truth import Truth, is_array

_TINY = np.finfo(np.float64).eps


def _neg_log_loss(truth: np.ndarray, answers: np.ndarray) -> float:
    if answers.shape[1] == 2:
        of_truth = np.where(truth, answers[:, 1], 1 - answers[:, 1])
    else:
        of_truth = answers[np.arange(len(truth)), truth]
    return np.log(of_truth.clip(_TINY, 1 - _TINY)).mean()


def _area(is_positive: np.ndarray, scores: np.ndarray) -> float:
    order = np.argsort(-scores)
    ends = np.append(np.flatnonzero(np.diff(scores[order])), len(order) - 1)
    hits = is_positive[order].cumsum()[ends]
    alarms = ends + 1 - hits
    is_corner = np.ones(len(ends), bool)
    is_corner[1:-1] = np.diff(hits, 2) | np.diff(alarms, 2)
    x, y = (np.append(0, counts[is_corner]) / counts[-1] for counts in (alarms, hits))
    return ((x[1:] - x[:-1]) * (y[1:] + y[:-1]) / 2).sum()


def _mean_area(truth: np.ndarray, answers: np.ndarray) -> float:
    classes = [1] if answers.shape[1] == 2 else range(answers.shape[1])
    return float(np.mean([_area(truth == label, answers[:, label]) for label in classes]))


def direct_formula(
    name: str | None, models: Responses, truth: Truth
) -> Callable[[], float | None] | None:
    """What scores the current model, if anything. It gives None for an unusual answer."""
    if name in FORMULAS:
        is_usual = _is_finite(truth.y, truth.y.shape[:1], "iuf") and len(truth.y) > 1
        return partial(_of_quantities, FORMULAS[name], models, truth.y) if is_usual else None
    if name not in ("neg_log_loss", "roc_auc", "roc_auc_ovr"):
        return None
    if truth.classes_with(models.classes_) is None or len(truth.classes) < 2:
        return None
    if not np.array_equal(truth.classes, models.classes_):
        return None
    if name == "roc_auc":
        return partial(_binary_area, models, truth.numbers) if len(truth.classes) == 2 else None
    formula = _neg_log_loss if name == "neg_log_loss" else _mean_area
    return partial(_of_shares, formula, models, truth) if hasattr(models, "predict_proba") else None


def _of_quantities(formula: Callable[..., Any], models: Responses, y: np.ndarray) -> float | None:
    predicted = models.answer("predict")
    score = float(formula(y, predicted)) if _is_finite(predicted, y.shape) else np.nan
    return score if np.isfinite(score) else None


def _binary_area(models: Responses, truth: np.ndarray) -> float | None:
    if hasattr(models, "decision_function"):
        scores = models.answer("decision_function")
        return _area(truth == 1, scores) if _is_finite(scores, truth.shape) else None
    shares: Any = models.answer("predict_proba") if hasattr(models, "predict_proba") else None
    return _area(truth == 1, shares[:, 1]) if _is_finite(shares, (len(truth), 2)) else None


def _of_shares(formula: Callable[..., float], models: Responses, truth: Truth) -> float | None:
    shares = models.answer("predict_proba")
    if not _is_finite(shares, (len(truth.y), len(truth.classes))) or shares.dtype != np.float64:
        return None
    sums = shares @ np.ones(shares.shape[1])
    are_shares = shares.min() >= 0 and shares.max() <= 1 and abs(sums - 1).max() < 1e-9
    return formula(truth.numbers, shares) if are_shares else None


def _is_finite(values: Any, shape: tuple[int, ...], kinds: str = "f") -> bool:
    is_usual = is_array(values, shape, kinds) and values.dtype != np.float16
    return is_usual and bool(np.isfinite(values).all())
