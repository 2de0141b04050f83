"""Scores that are computed from one model's answers at a time: log loss and ROC areas."""

from collections.abc import Callable

import numpy as np
from scipy.special import xlogy

from fasttune.metrics.responses import Responses
from fasttune.metrics.truth import Truth

_TINY = np.finfo(np.float64).eps


def _neg_log_loss(truth: np.ndarray, answers: np.ndarray) -> float:
    if answers.shape[1] == 2:
        of_truth = np.where(truth, answers[:, 1], 1 - answers[:, 1])
    else:
        of_truth = answers[np.arange(len(truth)), truth]
    return xlogy(1.0, of_truth.clip(_TINY, 1 - _TINY)).mean()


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
    formulas = {"neg_log_loss": _neg_log_loss, "roc_auc_ovr": _mean_area}
    classes = models.classes_
    if name is None or truth.classes_with(classes) is None:
        return None
    if len(truth.classes) == 2 and not hasattr(models, "decision_function"):
        formulas["roc_auc"] = _mean_area
    has_all_classes = len(truth.classes) > 1 and np.array_equal(truth.classes, classes)
    if name not in formulas or not has_all_classes or not hasattr(models, "predict_proba"):
        return None

    def score() -> float | None:
        answer = models.answer("predict_proba")
        is_usual = answer.dtype == np.float64 and answer.shape[1:] == truth.classes.shape
        return formulas[name](truth.numbers, answer) if is_usual and _are_shares(answer) else None

    return score


def _are_shares(answers: np.ndarray) -> bool:
    sums = answers @ np.ones(answers.shape[1])
    return answers.min() >= 0 and answers.max() <= 1 and abs(sums - 1).max() < 1e-9
