"""Scores of indicator matrices, in which a row may have any number of labels."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fasttune.metrics.counted import CELLS_AT_ONCE, PER_CLASS, ratio
from fasttune.metrics.responses import LabelSets

# Some rows, and their (2, rows, models) hits and false alarms.
type _RowCounts = tuple[slice, np.ndarray]


def _jaccard(hits: np.ndarray, predicted: np.ndarray, actual: np.ndarray) -> np.ndarray:
    return ratio(hits, actual + predicted - hits)


_FORMULAS = PER_CLASS | {"jaccard": _jaccard}
_AVERAGES = ("micro", "macro", "weighted", "samples")
COUNTED_SCORES = ("accuracy", *(f"{kind}_{how}" for kind in _FORMULAS for how in _AVERAGES))


def count_scores(
    names: Iterable[str], truth: np.ndarray, predictions: Iterable[np.ndarray], n_models: int
) -> dict[str, np.ndarray]:
    """Each model's score under each of these `COUNTED_SCORES`.

    `truth` and each model's predictions are (rows, labels) booleans.
    """
    names, actual = list(names), truth.sum(axis=1)
    by_label = np.zeros((2, truth.shape[1], n_models), np.int32)
    all_right, by_row = np.zeros(n_models, np.int64), []
    count = _count_blocks if isinstance(predictions, LabelSets) else _count_each
    for rows, counts in count(predictions, truth, by_label):
        has_all = counts[0] == actual[rows, None].astype(counts.dtype)
        all_right += (has_all & (counts[1] == 0)).sum(axis=0)
        if any(name.endswith("_samples") for name in names):
            by_row.append(counts)

    def score(name: str) -> np.ndarray:
        if name == "accuracy":
            return all_right / len(truth)
        if name.endswith("_samples"):
            return _averaged(name, np.concatenate(by_row, axis=1), actual)
        if name.endswith("_micro"):
            return _averaged(name, by_label.sum(axis=1, keepdims=True), actual.sum(keepdims=True))
        return _averaged(name, by_label, truth.sum(axis=0))

    return {name: score(name) for name in names}


def _count_blocks(sets: Any, truth: np.ndarray, by_label: np.ndarray) -> Iterator[_RowCounts]:
    from fasttune.metrics.blocks import count_label_block

    rows, truth = slice(0, 0), np.ascontiguousarray(truth)
    for block in sets.blocks:
        n_rows = len(block[0]) - 1
        rows, by_row = slice(rows.stop, rows.stop + n_rows), _row_table(n_rows, by_label)
        count_label_block(block, truth[rows], by_label, by_row)
        yield rows, by_row


def _count_each(each: Any, truth: np.ndarray, by_label: np.ndarray) -> Iterator[_RowCounts]:
    by_row = _row_table(len(truth), by_label)
    for model, given in enumerate(each):
        cells = np.flatnonzero(given)
        rows, labels = np.divmod(cells, truth.shape[1])
        is_false = ~truth[rows, labels]
        for table, places in (by_label, labels), (by_row, rows):
            size = table.shape[1]
            both = np.bincount(is_false * size + places, minlength=2 * size)
            table[:, :, model] = both.reshape(2, -1)
    yield slice(None), by_row


def _row_table(n_rows: int, by_label: np.ndarray) -> np.ndarray:
    _, n_labels, n_models = by_label.shape
    return np.zeros((2, n_rows, n_models), np.min_scalar_type(n_labels))


def _averaged(name: str, counts: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """The mean over the middle axis of (2, labels or rows, models) hits and false alarms."""
    kind, _, average = name.partition("_")
    weights = actual if average == "weighted" and actual.any() else np.ones_like(actual)
    step, scores = max(1, CELLS_AT_ONCE // len(actual)), []
    for first in range(0, counts.shape[2], step):
        hits, alarms = np.ascontiguousarray(counts[:, :, first : first + step].mT, np.float64)
        terms = _FORMULAS[kind](hits, hits + alarms, actual) * weights
        scores.append(terms.sum(axis=1) / weights.sum())
    return np.concatenate(scores)
