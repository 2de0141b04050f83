"""Several matrices of counts as one of sublinear TF-IDF, without a copy of each in between."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from fasttune.compiling import kernel
from fasttune.tables.words import starts_of

_SUBLINEAR = np.append(0, 1 + np.log(np.arange(1, 256))).astype(np.float32)  # by count


def joined_tfidf(
    blocks: Sequence[sparse.csr_array],
    idfs: Sequence[np.ndarray],
    lengths: Sequence[float],
    dense: np.ndarray,
) -> sparse.csr_array:
    """The blocks of uint8 counts side by side, each row of each at its length, and then `dense`."""
    if [block.shape for block in blocks] != [(len(dense), len(idf)) for idf in idfs]:
        raise ValueError("The counts do not have the columns that the model was fitted on.")
    sizes = sum(np.diff(block.indptr) for block in blocks) + np.full(len(dense), dense.shape[1])
    starts = starts_of(sizes)
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], np.float32)
    ends, first = starts[:-1].copy(), 0
    for block, idf, length in zip(blocks, idfs, lengths, strict=True):
        entries = block.indptr, block.indices, block.data
        _append_block(entries, _SUBLINEAR, idf, float(length), first, ends, columns, values)
        first += len(idf)
    places = ends[:, None] + np.arange(dense.shape[1])
    columns[places], values[places] = first + np.arange(dense.shape[1]), dense
    starts = starts.astype(sparse.get_index_dtype(maxval=starts[-1]))
    return sparse.csr_array((values, columns, starts), (len(dense), first + dense.shape[1]))


@kernel
def _append_block(
    entries: Any,
    sublinear: np.ndarray,
    idf: np.ndarray,
    length: float,
    first_column: int,
    ends: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
) -> None:
    starts, own_columns, counts = entries
    for row in range(len(ends)):
        start, size, total = np.uint64(starts[row]), np.uint64(starts[row + 1] - starts[row]), 0.0
        end = np.uint64(ends[row])
        for i in range(size):
            column = own_columns[start + i]
            value = sublinear[counts[start + i]] * idf[np.uint64(column)]
            columns[end + i], values[end + i] = first_column + column, value
            total += value * value
        factor = np.float32(length / np.sqrt(total) if total else 0)
        for i in range(size):
            values[end + i] *= factor
        ends[row] = end + size
