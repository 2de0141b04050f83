"""Kernel values in libsvm's own arithmetic, so that sharing them changes no bit of a model.

libsvm takes one BLAS dot product for each pair of rows, and the C library's `exp` and `tanh`. For
the RBF kernel it trains on x·x + y·y − 2x·y, but predicts on (x − y)·(x − y).

It trains on values cut to float32, which leaves room for a quicker way: estimate each value from a
matrix product, bound the error, and repeat libsvm's arithmetic only where the cut is in doubt.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import safe_sparse_dot

from fasttune.compiling import inlined, kernel

KINDS = ("linear", "poly", "rbf", "sigmoid")
LINEAR, POLY, RBF, SIGMOID = range(4)
DEGREE_BITS = 4
_NARROW = 100  # columns
_TILE = 64  # So many queries stay in the processor's cache while the rows pass.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_EXP_ERROR = 1e-13  # at most, as a share of the value


class Kernel(NamedTuple):
    kind: int
    gamma: float
    coef0: float
    degree: int


class Vectors(NamedTuple):
    """Rows of a table: in `dense`, or else in the arrays of a CSR matrix with sorted columns."""

    is_sparse: bool
    dense: np.ndarray
    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray
    scratch: np.ndarray  # (columns,) zeros between uses

    @classmethod
    def of(cls, X: Any) -> Vectors:
        scratch, nothing = np.zeros(X.shape[1]), np.empty(0, np.uint32)
        if not sparse.issparse(X):
            return cls(
                False,
                np.require(X, requirements=["C", "W"]),
                scratch[:0],
                nothing,
                nothing,
                scratch,
            )
        columns, starts = X.indices.astype(np.uint32), X.indptr.astype(np.uint32)
        return cls(True, np.empty((X.shape[0], 0)), X.data, columns, starts, scratch)


class KernelCache(NamedTuple):
    """Rows of the kernel matrix, each computed when the solver first needs it, for every `C`.

    They are packed in that order, so that a problem with few support vectors touches little memory.
    """

    dense: np.ndarray  # (rows, columns), with no columns if the table is sparse
    transposed: np.ndarray  # (columns, rows), if dot products are cheap enough to repeat
    products: np.ndarray  # otherwise (rows, rows), for every kernel; exact only if sparse
    squares: np.ndarray  # (rows,) x·x
    values: np.ndarray  # (slots, rows) float32
    slots: np.ndarray  # (rows + 1,) each row's slot or -1, and then the last slot in use

    @classmethod
    def empty(cls, X: Any) -> KernelCache:
        rows, n_rows = Vectors.of(X), X.shape[0]
        if _keeps_products(X):
            transposed, products = np.empty((0, n_rows)), safe_sparse_dot(X, X.T, dense_output=True)
        else:
            transposed, products = np.ascontiguousarray(X.T), np.empty((1, n_rows))
        squares, values = np.empty(n_rows), np.empty((n_rows, n_rows), np.float32)
        _square(rows, squares)
        products, slots = np.ascontiguousarray(products), np.full(n_rows + 1, -1)
        return cls(rows.dense, transposed, products, squares, values, slots)

    @staticmethod
    def bytes_for(X: Any) -> int:
        return (12 if _keeps_products(X) else 4) * X.shape[0] ** 2


def _keeps_products(X: Any) -> bool:
    return sparse.issparse(X) or X.shape[1] > _NARROW


@inlined
def kernel_value(function: Kernel, x: float) -> float:
    """From a dot product or, for the RBF kernel, from a squared distance."""
    if function.kind == RBF:
        return math.exp(-function.gamma * x)
    if function.kind == LINEAR:
        return x
    base = function.gamma * x + function.coef0
    return math.tanh(base) if function.kind == SIGMOID else _power(base, function.degree)


@inlined
def _power(base: float, degree: int) -> float:
    """By squaring, as libsvm does. A fixed number of rounds lets it vectorise."""
    power = 1.0
    for bit in range(DEGREE_BITS):
        power, base = power * base if degree >> bit & 1 else power, base * base
    return power


@kernel
def load_row(cache: KernelCache, function: Kernel, row: int) -> None:
    cache.slots[row] = cache.slots[-1] = cache.slots[-1] + 1
    values, own, squares = cache.values[cache.slots[row]], cache.squares[row], cache.squares
    products, width = cache.products[0 if len(cache.transposed) else row], cache.dense.shape[1]
    for column in range(len(cache.transposed)):
        factor, cells = cache.dense[row, column], cache.transposed[column]
        for i in range(len(products)):
            products[i] = factor * cells[i] + (products[i] if column else 0.0)
    # Any two orders of summing a dot product differ by less than this share of x·x + y·y.
    slack = (width + 8) * 2.0**-51 if width else 0.0
    if _estimate(function, own, squares, products, slack, values):
        for i in range(len(values)):
            if np.isnan(values[i]):
                x = np.dot(cache.dense[row], cache.dense[i]) if width else products[i]
                values[i] = kernel_value(
                    function, own + squares[i] - 2 * x if function.kind == RBF else x
                )


@inlined
def _estimate(
    function: Kernel,
    own: float,
    squares: np.ndarray,
    products: np.ndarray,
    slack: float,
    out: np.ndarray,
) -> int:
    """Fill `out` with the values that are certain, and NaN. Returns how many are NaN."""
    gamma, coef0, n_doubts = function.gamma, function.coef0, 0
    if function.kind == RBF:
        for i in range(len(out)):
            value = _quick_exp(-gamma * (own + squares[i] - 2 * products[i]))
            error = value * (2 * gamma * slack * (own + squares[i]) + _EXP_ERROR)
            n_doubts += _store_if_certain(out, i, value, error)
    elif function.kind == SIGMOID:
        for i in range(len(out)):
            value = 1 - 2 / (_quick_exp(2 * (gamma * products[i] + coef0)) + 1)
            error = slack * (gamma * (own + squares[i]) + abs(coef0)) + _EXP_ERROR
            n_doubts += _store_if_certain(out, i, value, error)
    else:  # With a margin, the value at a larger base bounds the change in both directions.
        power = function if function.kind == POLY else Kernel(POLY, 1.0, 0.0, 1)
        for i in range(len(out)):
            base = power.gamma * products[i] + power.coef0
            margin = 4 * slack * (power.gamma * (own + squares[i]) + abs(power.coef0))
            value = _power(base, power.degree)
            error = _power(abs(base) + margin, power.degree) - abs(value)
            n_doubts += _store_if_certain(out, i, value, error)
    return n_doubts


@inlined
def _store_if_certain(out: np.ndarray, i: int, value: float, error: float) -> bool:
    low, high = np.float32(value - error), np.float32(value + error)
    out[i] = high if low == high else np.float32(np.nan)
    return low != high


@inlined
def _quick_exp(x: float) -> float:
    """2ⁿ·eʳ, by a series that vectorises. Beyond ±200, float32 cannot tell the results apart."""
    x = min(max(x, -200.0), 200.0)
    doublings = np.rint(x * (1 / math.log(2)))
    rest, total = x - doublings * math.log(2), 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return total * np.int64((np.int64(doublings) + 1023) << 52).view(np.float64)


@inlined
def _dot_products(table: Vectors, row: int, others: Vectors, first: int, out: np.ndarray) -> None:
    """Between one row of `table`, and the rows of `others` from `first` on."""
    if not table.is_sparse:
        for i in range(len(out)):
            out[i] = np.dot(table.dense[row], others.dense[first + i])
        return
    for at in range(table.starts[row], table.starts[row + 1]):
        table.scratch[table.columns[at]] = table.values[at]
    for i in range(len(out)):
        total = 0.0
        for at in range(others.starts[first + i], others.starts[first + i + 1]):
            total += table.scratch[others.columns[at]] * others.values[at]
        out[i] = total
    for at in range(table.starts[row], table.starts[row + 1]):
        table.scratch[table.columns[at]] = 0.0


@kernel
def _square(rows: Vectors, squares: np.ndarray) -> None:
    for row in range(len(squares)):
        _dot_products(rows, row, rows, row, squares[row : row + 1])


@kernel
def query_products(rows: Vectors, queries: Vectors, out: np.ndarray) -> None:
    """Fill (rows, queries) with dot products."""
    for first in range(0, out.shape[1], 4 * _TILE):
        for row in range(len(out)):
            _dot_products(rows, row, queries, first, out[row, first : first + 4 * _TILE])


@kernel
def query_distances(rows: Vectors, queries: Vectors, out: np.ndarray) -> None:
    """Fill (rows, queries) with squared distances."""
    difference = queries.scratch
    for first in range(0, out.shape[1], _TILE):
        for row in range(len(out)):
            for query in range(first, min(first + _TILE, out.shape[1])):
                if rows.is_sparse:
                    out[row, query] = _sparse_distance(rows, row, queries, query)
                    continue
                own, other = queries.dense[query], rows.dense[row]
                for column in range(len(difference)):
                    difference[column] = own[column] - other[column]
                out[row, query] = np.dot(difference, difference)


@inlined
def _sparse_distance(rows: Vectors, row: int, queries: Vectors, query: int) -> float:
    at, end = np.int64(queries.starts[query]), np.int64(queries.starts[query + 1])
    row_at, row_end = np.int64(rows.starts[row]), np.int64(rows.starts[row + 1])
    total = 0.0
    while at < end or row_at < row_end:
        column = queries.columns[at] if at < end else 1 << 62
        row_column = rows.columns[row_at] if row_at < row_end else 1 << 62
        difference = queries.values[at] if column <= row_column else 0.0
        difference -= rows.values[row_at] if row_column <= column else 0.0
        total += difference * difference
        at += column <= row_column
        row_at += row_column <= column
    return total


@kernel
def query_values(function: Kernel, pairs: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
    """Fill the `wanted` rows of `out` with the kernel values of products or of distances."""
    for row in wanted:
        for query in range(out.shape[1]):
            out[row, query] = kernel_value(function, pairs[row, query])
