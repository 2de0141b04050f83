"""Linear SVMs with squared hinge loss, one against the rest, by dual coordinate descent.

The method is that of Hsieh and others (2008). Fetching a row's weights is nearly all of its cost,
so each fetch serves sixteen classes. Every matrix here is float32, with a column for each.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fasttune.compiling import aligned_zeros, kernel, prefetch
from fasttune.linear.lanes import CLASSES_AT_ONCE, gather, scatter

_MOST_PASSES = 30
_TOLERANCE = 0.01  # A pass that adds less than this share to the dual objective is the last.


class _Dual(NamedTuple):
    """Each array has a row for each training row."""

    signs: np.ndarray  # 1 in the row's classes, and -1 in the others
    curvatures: np.ndarray  # the row's squared length, plus `ridge`
    alphas: np.ndarray
    ridge: np.float32  # 1 / 2C


def solve(
    X: sparse.csr_array, members: np.ndarray, C: float, scales: np.ndarray | None = None
) -> np.ndarray:
    """The (columns, classes) weights, where `members` is 1 for each row's classes and else 0.

    With `scales`, a class pays weight² / scale for a column, as if it saw that column multiplied
    by the root of its scale.
    """
    rows, ridge = (X.indptr, X.indices, X.data), np.float32(0.5 / C)
    weights, steps = aligned_zeros((X.shape[1], CLASSES_AT_ONCE), np.float32), _lanes()
    curvatures = np.empty_like(members)
    squares = np.empty(np.diff(X.indptr).max(), np.float32)
    _squared_lengths(*rows, scales, squares, curvatures)
    dual = _Dual(2 * members - 1, curvatures + ridge, np.zeros_like(members), ridge)
    random, objective = np.random.default_rng(0), 0.0
    for _ in range(_MOST_PASSES):
        gain = _descend(*rows, random.permutation(len(members)), dual, weights, scales, steps)
        objective += gain
        if gain <= _TOLERANCE * objective:
            break
    return weights


def class_sums(X: sparse.csr_array, members: np.ndarray) -> np.ndarray:
    """`X.T @ members`"""
    sums = aligned_zeros((X.shape[1], CLASSES_AT_ONCE), np.float32)
    _add_rows(X.indptr, X.indices, X.data, members, sums)
    return sums


def _lanes() -> np.ndarray:
    return aligned_zeros(CLASSES_AT_ONCE, np.float32)


@kernel
def _add_rows(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, members: np.ndarray, sums: Any
) -> None:
    for row in range(len(members)):
        start, end = starts[row], starts[row + 1]
        scatter(members[row], sums, columns[start:end], values[start:end], None)


@kernel
def _squared_lengths(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray | None,
    squares: np.ndarray,
    lengths: np.ndarray,
) -> None:
    for row in range(len(lengths)):
        start, end, total = starts[row], starts[row + 1], 0.0
        for i in range(end - start):
            squares[i] = values[start + i] * values[start + i]
            total += squares[i]
        if scales is None:
            for lane in range(CLASSES_AT_ONCE):
                lengths[row, lane] = total
        else:
            gather(lengths[row], scales, columns[start:end], squares)


@kernel
def _descend(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    order: np.ndarray,
    dual: _Dual,
    weights: np.ndarray,
    scales: np.ndarray | None,
    steps: np.ndarray,
) -> float:
    """One pass over the rows. Returns what it added to the dual objective."""
    gain = 0.0
    for turn, row in enumerate(order):
        # The processor cannot guess which row comes next.
        coming = order[min(turn + 1, len(order) - 1)]
        for place in range(starts[coming], min(starts[coming + 1], starts[coming] + 256), 16):
            prefetch(columns, place)
            prefetch(values, place)
        for array in dual.signs, dual.curvatures, dual.alphas:
            prefetch(array, coming * CLASSES_AT_ONCE)
        start, end, before = starts[row], starts[row + 1], gain
        gather(steps, weights, columns[start:end], values[start:end])
        for lane in range(CLASSES_AT_ONCE):
            sign, alpha = dual.signs[row, lane], dual.alphas[row, lane]
            slope = np.float32(1) - sign * steps[lane] - dual.ridge * alpha
            step = max(slope / dual.curvatures[row, lane], -alpha)
            gain += step * (slope - 0.5 * step * dual.curvatures[row, lane])
            dual.alphas[row, lane], steps[lane] = alpha + step, sign * step
        if gain != before:
            scatter(steps, weights, columns[start:end], values[start:end], scales)
    return gain
