"""The true targets of some rows, checked once for all the models that are scored on them."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def is_array(values: Any, shape: tuple[int, ...], kinds: str) -> bool:
    """Whether it is a plain array of this shape, with one of these kinds of dtype."""
    return type(values) is np.ndarray and values.shape == shape and values.dtype.kind in kinds


def as_indicators(y: Any) -> np.ndarray | None:
    """`y` as (rows, labels) booleans, or None unless it is two or more columns of 0 and 1."""
    values = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if values.ndim != 2 or values.shape[1] < 2:
        return None
    if values.dtype == bool:
        return values
    if values.dtype.kind not in "iufO" or pd.isna(values).any():
        return None
    ones = values == 1
    return ones if (ones | (values == 0)).all() else None


class Truth:
    """`classes` is None unless `y` is one column of labels that scikit-learn's scorers take."""

    def __init__(self, y: Any) -> None:
        values = y.toarray() if sparse.issparse(y) else np.asarray(y)
        self.y = values[:, 0] if values.shape[1:] == (1,) else values

    @cached_property
    def indicators(self) -> np.ndarray | None:
        """`y` as booleans, if it is an indicator matrix that scikit-learn's scorers take."""
        return None if self.y.dtype == object else as_indicators(self.y)

    @cached_property
    def _numbered(self) -> tuple[Any, Any]:
        if self.y.ndim != 1 or self.y.dtype.kind not in "biufUO":
            return None, None
        codes, distinct = pd.factorize(self.y)
        if codes.min(initial=0) < 0 or not _kind_of_labels(distinct):
            return None, None
        classes, places = np.unique(distinct.astype(self.y.dtype), return_inverse=True)
        return classes, places[codes]

    @property
    def classes(self) -> Any:
        """The sorted labels that occur."""
        return self._numbered[0]

    @property
    def numbers(self) -> np.ndarray:
        """Each row's place in `classes`."""
        return self._numbered[1]

    def classes_with(self, others: Any) -> np.ndarray | None:
        """`classes` joined with a model's, or None if the two cannot be compared."""
        if not isinstance(others, np.ndarray) or others.ndim != 1 or self.classes is None:
            return None
        are_alike = _kind_of_labels(others) == _kind_of_labels(self.classes)
        return np.union1d(self.classes, others) if are_alike else None


def _kind_of_labels(distinct: np.ndarray) -> type | None:
    """`str` or `int`, or None for anything else, such as measurements."""
    if distinct.dtype.kind in "OU":
        return str if all(isinstance(label, str) for label in distinct) else None
    if distinct.dtype.kind == "f":
        return int if np.isfinite(distinct).all() and not (distinct % 1).any() else None
    return int if distinct.dtype.kind in "biu" else None
