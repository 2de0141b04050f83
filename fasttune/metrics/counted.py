"""Scores that follow from each class's counts of predictions and hits, for all models at once."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

# hits and predicted are (models, classes); actual is (classes,).
type Metric = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
CELLS_AT_ONCE = 2**20


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return np.divide(above, below, out=np.zeros(above.shape), where=below != 0)


def _precision(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return ratio(hits, predicted)


def _recall(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return ratio(hits, actual)


def _f1(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return ratio(2 * hits, actual + predicted)


PER_CLASS: dict[str, Metric] = {"precision": _precision, "recall": _recall, "f1": _f1}


def _accuracy(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return hits.sum(axis=1) / actual.sum()


def _balanced_accuracy(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return (hits.compress(actual > 0, axis=1) / actual[actual > 0]).mean(axis=1)


def _matthews(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    n = actual.sum()
    spread = (n**2 - (predicted**2).sum(axis=1)) * (n**2 - (actual**2).sum())
    return ratio(hits.sum(axis=1) * n - (predicted * actual).sum(axis=1), np.sqrt(spread))


def _averaged(
    per_class: Metric, weighted: bool, hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray
) -> np.ndarray:
    """The mean over the classes that occur in the truth or in that model's predictions."""
    weights = actual if weighted else np.ones_like(actual)
    terms = per_class(hits, predicted, actual) * weights
    means = terms.compress(actual > 0, axis=1).sum(axis=1) / weights[actual > 0].sum()
    occurs = actual + predicted > 0
    sizes = occurs.sum(axis=1)
    # Rows of one length are summed together, each in the order that it would be alone.
    for size in np.unique(sizes[sizes > np.count_nonzero(actual)]):
        own = occurs & (sizes == size)[:, np.newaxis]
        total = actual.sum() if weighted else size
        means[sizes == size] = terms[own].reshape(-1, size).sum(axis=1) / total
    return means


def _of_class(per_class: Metric, positive: int, *counts: np.ndarray) -> np.ndarray:
    return per_class(*counts)[:, positive]


def counted_metric(name: str, classes: np.ndarray, learnt: Any) -> Metric | None:
    """The formula for scikit-learn's scorer of that name, or None if counts do not give it.

    `classes` are those that are counted, and `learnt` those that the models saw.
    """
    whole = {
        "accuracy": _accuracy,
        "balanced_accuracy": _balanced_accuracy,
        "matthews_corrcoef": _matthews,
    }
    kind, _, average = name.partition("_")
    per_class = PER_CLASS.get(kind)
    if per_class is None:
        return whole.get(name)
    if average == "micro":  # With one label to a row, all three are the accuracy.
        return _accuracy
    if average in ("macro", "weighted"):
        return partial(_averaged, per_class, average == "weighted")
    if not average and len(classes) == 2 and 1 in learnt.tolist():
        return partial(_of_class, per_class, classes.tolist().index(1))
    return None


class ClassCounts:
    """Each model's hits and false alarms, by class. `truth` and predictions are class numbers."""

    def __init__(self, truth: np.ndarray, n_classes: int, n_models: int) -> None:
        self.truth = truth
        self.hits, self.false_alarms = np.zeros((2, n_classes, n_models), np.int32)

    def add_each(self, predictions: Iterable[np.ndarray]) -> None:
        """Count one model's predictions for all the rows after another's."""
        for model, own in enumerate(predictions):
            cells = 2 * own.astype(np.intp) + (own == self.truth)
            both = np.bincount(cells, minlength=2 * len(self.hits)).reshape(-1, 2)
            self.false_alarms[:, model], self.hits[:, model] = both.T

    def add_blocks(self, blocks: Iterable[np.ndarray]) -> None:
        """Count all the models' (rows, models) predictions, for one run of rows after another."""
        from fasttune.metrics.blocks import count_block

        truth = self.truth.astype(np.int32)
        for block in blocks:
            count_block(block, truth[: len(block)], self.hits, self.false_alarms)
            truth = truth[len(block) :]

    def score(self, metric: Metric) -> np.ndarray:
        """One score per model."""
        n_classes, n_models = self.hits.shape
        actual = np.bincount(self.truth, minlength=n_classes).astype(np.float64)
        step, scores = max(1, CELLS_AT_ONCE // n_classes), []
        for first in range(0, n_models, step):
            hits = np.ascontiguousarray(self.hits[:, first : first + step].T, np.float64)
            predicted = np.ascontiguousarray(hits + self.false_alarms[:, first : first + step].T)
            scores.append(metric(hits, predicted, actual))
        return np.concatenate(scores)
