"""The compiled count of many models' predictions. Loading it takes as long as a small search."""

import numpy as np

from fasttune.compiling import kernel


@kernel
def count_block(
    predictions: np.ndarray, truth: np.ndarray, hits: np.ndarray, false_alarms: np.ndarray
) -> None:
    """Add (rows, models) predictions to two (classes, models) tables."""
    for row in range(len(truth)):
        label, all_right = truth[row], True
        for model in range(predictions.shape[1]):
            right = predictions[row, model] == label
            hits[label, model] += right
            all_right &= right
        if not all_right:
            for model in range(predictions.shape[1]):
                predicted = predictions[row, model]
                false_alarms[np.uint32(predicted), model] += predicted != label


@kernel
def count_label_block(
    block: tuple[np.ndarray, np.ndarray, np.ndarray],
    truth: np.ndarray,
    by_label: np.ndarray,
    by_row: np.ndarray,
) -> None:
    """Add a block of `LabelSets` to two (2, labels or rows, models) tables of hits and alarms."""
    starts, labels, given = block
    for row in range(len(truth)):
        for pair in range(starts[row], starts[row + 1]):
            side = 0 if truth[row, labels[pair]] else 1
            of_label, of_row, own = by_label[side, labels[pair]], by_row[side, row], given[pair]
            for model in range(len(own)):
                of_label[model] += own[model]
            for model in range(len(own)):
                of_row[model] += own[model]
