"""Telling texts from counts, and refusing what is neither."""

from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def as_texts(X: Any) -> list[str] | None:
    """X as a list of strings, in which a gap is an empty text; or None if X holds numbers."""
    if isinstance(X, str | bytes):
        raise ValueError("Expected a list of texts but got one string. Pass [text].")
    if sparse.issparse(X) or (isinstance(X, np.ndarray) and X.ndim > 1 and X.dtype.kind in "biufc"):
        return None
    values = np.asarray(X if isinstance(X, list | tuple) else np.asarray(X), dtype=object)
    if values.ndim not in (1, 2):
        raise ValueError(f"Expected a list of texts or a matrix of counts, not {type(X).__name__}.")
    gaps = pd.isna(values)
    if values.ndim == 2 and values.shape[1] != 1:
        if any(isinstance(value, str) for value in values.flat):
            raise ValueError(
                f"Expected one column of texts but got {values.shape[1]}. Pass one of them, or "
                "join them first: table['title'] + ' ' + table['body']."
            )
        return None
    if not gaps.all() and all(isinstance(value, Number | np.bool_) for value in values[~gaps]):
        return None
    texts = np.where(gaps, "", values).ravel().tolist()
    return [text if isinstance(text, str) else _number_as_text(text) for text in texts]


def _number_as_text(value: Any) -> str:
    if not isinstance(value, Number):
        raise TypeError(f"Each text must be a string, not {type(value).__name__}.")
    return str(value)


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
