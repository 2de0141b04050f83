"""Log loss and the area under the ROC curve, without checking the same labels for every candidate.

Those checks are most of scikit-learn's time. The formulas do its operations in its order, so tied
candidates stay tied, and whatever is unusual goes to its own scorer.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import xlogy
from sklearn.metrics import get_scorer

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


def direct_scorer(how: Any, learner: Any, classes: np.ndarray, y: np.ndarray) -> Any:
    """A quicker scorer for these labels of a classifier's `classes`, or else `how` itself."""
    formulas: dict[str, Callable[..., float]] = {
        "neg_log_loss": _neg_log_loss,
        "roc_auc_ovr": _mean_area,
    }
    if len(classes) == 2 and not hasattr(learner, "decision_function"):
        formulas["roc_auc"] = _mean_area
    if not (isinstance(how, str) and how in formulas and hasattr(learner, "predict_proba")):
        return how
    present, truth = np.unique(y, return_inverse=True)
    if y.ndim != 1 or len(classes) < 2 or not np.array_equal(present, classes):
        return how

    def score(estimator: Any, X: Any, y: Any) -> float:
        answers = estimator.predict_proba(X)
        is_usual = answers.dtype == np.float64 and answers.shape[1:] == classes.shape
        if is_usual and _are_probabilities(answers):
            return formulas[how](truth, answers)
        return get_scorer(how)(estimator, X, y)

    return score


def _are_probabilities(answers: np.ndarray) -> bool:
    sums = answers @ np.ones(answers.shape[1])
    return answers.min() >= 0 and answers.max() <= 1 and abs(sums - 1).max() < 1e-9
