"""From a classifier's `y` to its classes and their numbers."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d


def number_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them."""
    refuse_missing_labels(y)
    y = column_or_1d(y, warn=True)
    codes, distinct = pd.factorize(y)
    distinct = distinct.astype(y.dtype)
    # Checking all of y would sort it. Each class twice passes for labels, not measurements.
    check_classification_targets(np.repeat(distinct, 2))
    classes, places = np.unique(distinct, return_inverse=True)
    return classes, places.astype(np.int32)[codes]


def refuse_missing_labels(y: Any) -> None:
    """Name the first rows that have no label."""
    # NumPy would turn a NaN in a list of strings into the class "nan".
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    rows = np.nonzero(np.atleast_1d(pd.isna(values)))[0]
    if y is not None and len(rows):
        raise ValueError(
            f"{len(rows)} of the labels in y are None or NaN, first in rows {rows[:5].tolist()}. "
            "Label those rows or leave them out."
        )
