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
