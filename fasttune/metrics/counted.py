"""Scores for all candidates at once, from per-class counts.

Each formula does scikit-learn's operations in scikit-learn's order, so the scores are equal to the
last bit and tied candidates stay tied.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fasttune.compiling import kernel

# hits and predicted are (candidates, classes); actual is (classes,).
Metric = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
_CELLS_AT_ONCE = 2**20


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(above.shape), where=below != 0)


def _precision(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return _ratio(hits, predicted)


def _recall(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return _ratio(hits, actual)


def _f1(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return _ratio(2 * hits, actual + predicted)


def _accuracy(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return hits.sum(axis=1) / actual.sum()


def _balanced_accuracy(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return (hits.compress(actual > 0, axis=1) / actual[actual > 0]).mean(axis=1)


def _matthews(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    n = actual.sum()
    spread = (n**2 - (predicted**2).sum(axis=1)) * (n**2 - (actual**2).sum())
    return _ratio(hits.sum(axis=1) * n - (predicted * actual).sum(axis=1), np.sqrt(spread))


def _averaged(
    per_class: Metric, weighted: bool, hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray
) -> np.ndarray:
    """The mean over the classes that occur in the truth or in that candidate's predictions."""
    weights = actual if weighted else np.ones_like(actual)
    terms = per_class(hits, predicted, actual) * weights
    means = terms.compress(actual > 0, axis=1).sum(axis=1) / weights[actual > 0].sum()
    for candidate in np.flatnonzero(predicted[:, actual == 0].any(axis=1)):
        occurs = actual + predicted[candidate] > 0
        means[candidate] = terms[candidate, occurs].sum() / weights[occurs].sum()
    return means


def _of_class(per_class: Metric, positive: int, *counts: np.ndarray) -> np.ndarray:
    return per_class(*counts)[:, positive]


def counted_metric(name: str, classes: np.ndarray) -> Metric | None:
    """The formula for scikit-learn's scorer of that name, or None if counts do not give it."""
    whole = {
        "accuracy": _accuracy,
        "balanced_accuracy": _balanced_accuracy,
        "matthews_corrcoef": _matthews,
    }
    kind, _, average = name.partition("_")
    per_class = {"precision": _precision, "recall": _recall, "f1": _f1}.get(kind)
    if per_class is None:
        return whole.get(name)
    if average == "micro":  # With one label to a row, all three are the accuracy.
        return _accuracy
    if average in ("macro", "weighted"):
        return partial(_averaged, per_class, average == "weighted")
    if not average and len(classes) == 2 and 1 in classes.tolist():
        return partial(_of_class, per_class, classes.tolist().index(1))
    return None


class Tally:
    """Each candidate's predictions and hits, by class, over the rows seen so far."""

    def __init__(self, n_classes: int, n_candidates: int) -> None:
        self.hits = np.zeros((n_classes, n_candidates), np.int32)
        self.false_alarms = np.zeros((n_classes, n_candidates), np.int32)
        self.actual = np.zeros(n_classes)

    def add(self, predictions: np.ndarray, truth: np.ndarray) -> None:
        """Count (rows, candidates) predicted class numbers against the rows' true ones."""
        self.actual += np.bincount(truth, minlength=len(self.actual))
        _count(predictions, truth.astype(np.int32), self.hits, self.false_alarms)

    def score(self, metric: Metric) -> np.ndarray:
        """One score per candidate."""
        n_classes, n_candidates = self.hits.shape
        step, scores = max(1, _CELLS_AT_ONCE // n_classes), []
        for first in range(0, n_candidates, step):
            hits = np.ascontiguousarray(self.hits[:, first : first + step].T, np.float64)
            predicted = np.ascontiguousarray(hits + self.false_alarms[:, first : first + step].T)
            scores.append(metric(hits, predicted, self.actual))
        return np.concatenate(scores)


@kernel
def _count(
    predictions: np.ndarray, truth: np.ndarray, hits: np.ndarray, false_alarms: np.ndarray
) -> None:
    for row in range(len(truth)):
        label, all_right = truth[row], True
        for candidate in range(predictions.shape[1]):
            right = predictions[row, candidate] == label
            hits[label, candidate] += right
            all_right &= right
        if not all_right:
            for candidate in range(predictions.shape[1]):
                predicted = predictions[row, candidate]
                false_alarms[np.uint32(predicted), candidate] += predicted != label
