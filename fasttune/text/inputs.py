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
    if type(X) is list and {*map(type, X)} == {str}:
        return X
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
                "join them first: table[['title', 'body']].fillna('').agg(' '.join, axis=1)."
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
