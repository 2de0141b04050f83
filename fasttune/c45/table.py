"""The table as the kernels see it: float64 columns, with codes for categories and NaN for gaps."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from fasttune.compiling import inlined

# For each column, its categories, or None if it holds numbers.
type Categories = list[list[Any] | None]


class ColumnValues(NamedTuple):
    """Values column by column. A dense table lists no `rows`, since each column has them all."""

    values: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    n_rows: int
    dense: bool


def make_table(X: Any) -> ColumnValues:
    """Lay out a float64 array or sparse matrix."""
    n_rows, n_columns = X.shape
    if not sparse.issparse(X):
        values = np.require(X.ravel(order="F"), requirements="W")
        return ColumnValues(
            values, np.empty(0, np.int32), np.arange(n_columns + 1) * n_rows, n_rows, True
        )
    X = sparse.csc_array(X, copy=True)
    X.sum_duplicates()
    return ColumnValues(
        X.data, X.indices.astype(np.int32), X.indptr.astype(np.int64), n_rows, False
    )


def find_gaps(table: ColumnValues) -> np.ndarray:
    """Whether each column has a missing value."""
    gaps = np.flatnonzero(np.isnan(table.values))
    return np.diff(np.searchsorted(gaps, table.starts)) > 0


@inlined
def value_at(table: ColumnValues, row: int, column: int) -> float:
    low, end = table.starts[column], table.starts[column + 1]
    if table.dense:
        return table.values[low + row]
    high = end
    while low < high:
        middle = (low + high) >> 1
        if table.rows[middle] < row:
            low = middle + 1
        else:
            high = middle
    return table.values[low] if low < end and table.rows[low] == row else 0.0


def find_categories(frame: pd.DataFrame) -> Categories:
    """A categorical column keeps its declared order; strings and booleans are sorted."""
    frame = frame.infer_objects()
    return [
        None if dtype.kind in "iufcmM" else _categories_of(frame.iloc[:, column])
        for column, dtype in enumerate(frame.dtypes)
    ]


def count_categories(categories: Categories) -> np.ndarray:
    """The number of categories in each column: 0 for numbers, and at least 1 otherwise."""
    return np.array([0 if names is None else max(len(names), 1) for names in categories])


def encode(frame: pd.DataFrame, categories: Categories) -> np.ndarray:
    """The frame as numbers. A value that is not among its column's categories becomes a gap."""
    if all(names is None for names in categories) and all(t.kind in "iuf" for t in frame.dtypes):
        return frame.to_numpy(np.float64, na_value=np.nan)
    encoded = np.empty(frame.shape, order="F")
    for index, ((_, column), names) in enumerate(zip(frame.items(), categories, strict=True)):
        encoded[:, index] = _numbers(column) if names is None else _codes(column, names)
    return encoded


def _categories_of(column: pd.Series) -> list[Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return list(dict.fromkeys(map(_plain, column.dtype.categories.tolist())))
    return sorted(set(map(_plain, column.dropna().unique().tolist())), key=str)


def _plain(value: Any) -> Any:
    """A category as a value that JSON can hold."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)


def _codes(column: pd.Series, names: list[Any]) -> np.ndarray:
    if isinstance(column.dtype, pd.CategoricalDtype):
        found, distinct = column.array.codes, column.dtype.categories
    else:
        found, distinct = pd.factorize(column)
    code_of = {name: code for code, name in enumerate(names)}
    # pandas gives a gap the code -1, which picks the last item.
    return np.array([*(code_of.get(_plain(v), np.nan) for v in distinct.tolist()), np.nan])[found]


def _numbers(column: pd.Series) -> np.ndarray:
    column = column.infer_objects()
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    try:
        return column.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} held numbers in training: {error}") from error
