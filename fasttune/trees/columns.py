"""The training columns as ranks, which every tree and setting of a fold shares."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import gen_batches

# Where a column starts in each array, and the ranks of its common value and of NaN. -1 is none.
COLUMN = np.dtype(
    [(name, "i8") for name in ("table", "listed", "values")]
    + [(name, "i4") for name in ("n_listed", "n_values", "common", "gap")]
)
_CELLS_AT_ONCE = 2**19
_CELLS_IN_TABLE = 2**22


class RankedColumns(NamedTuple):
    """A rank is a place among a column's distinct values, which ascend, with NaN last.

    The table holds each row's rank. A column that is mostly one *common* value is also *listed*:
    its other rows are named. The emptiest columns of a sparse matrix are only listed.
    """

    n_rows: int
    n_features: int
    is_sparse: bool
    each: np.ndarray  # of COLUMN
    values: np.ndarray
    table: np.ndarray
    listed: np.ndarray  # a row, then its rank


def rank_columns(X: Any) -> RankedColumns:
    """`X` is a float32 array, or a sparse matrix by columns."""
    n_rows, n_features = X.shape
    if issparse(X):
        entries = X.tocoo()
        fewest = min(n_rows / 32, X.nnz * n_rows // _CELLS_IN_TABLE)
        zeros = np.zeros(n_features, np.float32)
        blocks = [_rank(entries.col, entries.row, entries.data, zeros, n_rows, fewest)]
    else:
        batches = gen_batches(n_features, max(1, _CELLS_AT_ONCE // n_rows))
        blocks = [_rank_dense(X[:, batch].T) for batch in batches]
    values, n_values, common, table, tabled, listed, n_listed = map(
        np.concatenate, zip(*blocks, strict=True)
    )
    each = np.empty(n_features, COLUMN)
    each["values"], each["listed"] = np.cumsum(n_values) - n_values, np.cumsum(n_listed) - n_listed
    each["table"] = np.where(tabled, (np.cumsum(tabled) - 1) * n_rows, -1)
    each["n_listed"], each["n_values"], each["common"] = n_listed, n_values, common
    each["gap"] = np.where(np.isnan(values[np.cumsum(n_values) - 1]), n_values - 1, -1)
    return RankedColumns(n_rows, n_features, issparse(X), each, values, table, listed.ravel())


def _rank_dense(block: np.ndarray) -> tuple[np.ndarray, ...]:
    # A value that fills most of a column is the median of a sample. A wrong guess costs only time.
    sample = np.sort(block[:, :: max(1, block.shape[1] // 63)])
    common = np.nan_to_num(sample[:, sample.shape[1] // 2])
    column, row = np.nonzero(block != common[:, None])
    return _rank(column, row, block[column, row], common, block.shape[1], 0)


def _rank(
    column: np.ndarray, row: np.ndarray, value: Any, common: np.ndarray, n_rows: int, fewest: float
) -> tuple[np.ndarray, ...]:
    """Rank cells that come column by column. Cells that are not named hold the common value."""
    is_named = value != common[column]
    column, row, features = column[is_named], row[is_named], np.arange(len(common))
    # Adding zero turns -0.0 into 0.0. A float's size orders like its bits.
    value = np.append(value[is_named], common) + np.float32(0)
    size = np.abs(value).view(np.int32).astype(np.int64)
    order = np.where(np.isnan(value), 2**31 - 1, np.where(value < 0, -size, size)) + 2**31
    keys, places = np.unique(np.append(column, features) << 32 | order, return_inverse=True)
    values = np.empty(len(keys), np.float32)
    values[places] = value
    n_values = np.bincount(keys >> 32)
    first = np.cumsum(n_values) - n_values
    ranks, common = places[: len(row)] - first[column], places[len(row) :] - first

    counts = np.bincount(column, minlength=len(common))
    tabled, listed = counts >= fewest, 3 * counts <= n_rows
    kind = np.uint16 if n_values.max() <= 2**16 else np.int32
    table = np.repeat(common[tabled].astype(kind), n_rows)
    table[((np.cumsum(tabled) - 1)[column] * n_rows + row)[tabled[column]]] = ranks[tabled[column]]
    cells = np.column_stack([row, ranks]).astype(np.int32)[listed[column]]
    return values, n_values, np.where(listed, common, -1), table, tabled, cells, counts * listed
