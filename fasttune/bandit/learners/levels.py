"""The kernels of `BoostedTrees`: growing one tree a level at a time, and filling in its leaves.

A tree is complete. Its root is node 1, and node k's children are 2k and 2k + 1.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from fasttune.compiling import allocating_kernel, inlined

LAST_CODE = 255
_COPIES = 4
_LONGEST_STEP = 4  # A leaf of a few rows that were thought impossible has almost no curvature.


class Limits(NamedTuple):
    bin_bits: int  # A bin is 2 ** bin_bits codes wide.
    penalty: np.float32
    is_symmetric: bool  # whether all the nodes of a level share one test


@intrinsic
def _add_row(typing: Any, totals: Any, place: Any, values: Any, row: Any) -> Any:
    """`totals[place] += values[row]`, for rows of four float32, in one addition."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        rows = ir.VectorType(ir.FloatType(), 4).as_pointer()
        total, value = (
            builder.gep(
                builder.bitcast(context.make_array(kind)(context, builder, array).data, rows), [at]
            )
            for kind, array, at in ((totals, *arguments[:2]), (values, *arguments[2:]))
        )
        both = builder.fadd(builder.load(total, align=4), builder.load(value, align=4))
        builder.store(both, total, align=4)

    return types.void(totals, types.intp, values, types.intp), build


@allocating_kernel
def grow_levels(
    codes: np.ndarray,
    sketch: np.ndarray,
    drawn: np.ndarray,
    offsets: np.ndarray,
    limits: Limits,
    columns: np.ndarray,
    cuts: np.ndarray,
) -> np.ndarray:
    """Fill in each node's column and the last code that goes left. Gives each row's leaf.

    `codes` is (columns, rows). `sketch` has three slopes and a curvature for each row. `drawn` has
    each level's columns, and `offsets` says where their bins start among the codes.
    """
    depth, bits, n_rows = len(drawn), limits.bin_bits, codes.shape[1]
    n_bins, most_nodes = ((LAST_CODE + 1) >> bits) + 1, 1 << (depth - 1)
    sums = np.empty(4 * _COPIES * n_bins * most_nodes, np.float32)
    first_bins = np.empty(LAST_CODE + 1, np.int32)
    gains, places = np.empty(most_nodes, np.float32), np.zeros(n_rows, np.uint16)
    for level in range(depth):
        n_nodes = 1 << level
        own_columns, own_cuts = columns[n_nodes : 2 * n_nodes], cuts[n_nodes : 2 * n_nodes]
        own_columns[:], own_cuts[:], best = 0, LAST_CODE, np.zeros(n_nodes, np.float32)
        # A bin holds all the nodes' sums side by side, so that one instruction serves several.
        bins = sums[: 4 * n_bins * n_nodes].reshape(n_bins, 4 * n_nodes)
        for turn, column in enumerate(drawn[level]):
            offset = offsets[level, turn]
            for code in range(LAST_CODE + 1):
                first_bins[code] = (code + offset) >> bits << level
            _add_up(codes[column], first_bins, places, sketch, n_bins, n_nodes, sums)
            for last in range(n_bins - 1):
                _find_gains(bins[last], bins[-1], limits.penalty, gains[:n_nodes])
                if limits.is_symmetric:
                    gains[0] = gains[:n_nodes].sum()
                for node in range(1 if limits.is_symmetric else n_nodes):
                    if gains[node] > best[node]:
                        best[node], own_columns[node] = gains[node], column
                        own_cuts[node] = ((last + 1) << bits) - 1 - offset
        if limits.is_symmetric:
            own, cut = codes[own_columns[0]], own_cuts[0]
            own_columns[:], own_cuts[:] = own_columns[0], cut
            for row in range(n_rows):
                places[row] = 2 * places[row] + (own[row] > cut)
        else:
            for row, place in enumerate(places):
                places[row] = 2 * place + (codes[own_columns[place], row] > own_cuts[place])
    return places


@inlined
def _add_up(
    codes: np.ndarray,
    first_bins: np.ndarray,
    places: np.ndarray,
    sketch: np.ndarray,
    n_bins: int,
    n_nodes: int,
    sums: np.ndarray,
) -> None:
    """Give each bin the sums of its own rows and of those in the bins before it."""
    size = n_bins * n_nodes
    # Rows take turns at copies of the bins, so that none waits for the last one's addition.
    n_copies = _COPIES if len(codes) > 2 * _COPIES * size else 1
    for i in range(4 * n_copies * size):
        sums[i] = 0
    n_in_turns = len(codes) - len(codes) % _COPIES if n_copies > 1 else 0
    for first in range(n_in_turns // _COPIES):
        for copy in range(_COPIES):
            row = np.uint64(_COPIES * first + copy)
            _add_row(sums, copy * size + first_bins[codes[row]] + places[row], sketch, row)
    for rest in range(np.uint64(n_in_turns), np.uint64(len(codes))):
        _add_row(sums, first_bins[codes[rest]] + places[rest], sketch, rest)
    for place in range((n_copies - 1) * size - 1, -1, -1):
        _add_row(sums, place, sums, place + size)
    for place in range(size - n_nodes):
        _add_row(sums, place + n_nodes, sums, place)


@inlined
def _find_gains(
    left: np.ndarray, whole: np.ndarray, penalty: np.float32, gains: np.ndarray
) -> None:
    """For each node, the fall in loss from a cut with these sums on its left."""
    least = np.float32(0.05) * penalty
    for node in range(len(gains)):
        x, y, z, part = _sums_at(left, node)
        a, b, c, weight = _sums_at(whole, node)
        gain = _fall(x, y, z, part + penalty) - _fall(a, b, c, weight + penalty)
        gain += _fall(a - x, b - y, c - z, weight - part + penalty)
        gains[node] = gain if (part >= least) & (weight - part >= least) else np.float32(0)


@inlined
def _sums_at(sums: np.ndarray, node: int) -> tuple[Any, ...]:
    at = 4 * node
    return (
        sums[np.uint64(at)],
        sums[np.uint64(at + 1)],
        sums[np.uint64(at + 2)],
        sums[np.uint64(at + 3)],
    )


@inlined
def _fall(x: float, y: float, z: float, weight: float) -> float:
    return (x * x + y * y + z * z) / weight


@allocating_kernel
def fill_leaves(
    places: np.ndarray,
    slopes: np.ndarray,
    curvatures: np.ndarray,
    penalty: float,
    rate: float,
    values: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Put Newton's step in `values` (outputs, leaves), and add it to `scores` (outputs, rows)."""
    sums = np.empty((2, values.shape[1]), np.float32)
    steps, weights = sums[0], sums[1]
    for output in range(len(scores)):
        slope, curvature, score = slopes[output], curvatures[output], scores[output]
        steps[:], weights[:] = 0, penalty
        for row, place in enumerate(places):
            steps[place] += slope[row]
            weights[place] += curvature[row]
        for leaf in range(len(steps)):
            steps[leaf] = rate * min(
                max(steps[leaf] / weights[leaf], -_LONGEST_STEP), _LONGEST_STEP
            )
            values[output, leaf] = steps[leaf]
        for row, place in enumerate(places):
            score[row] += steps[place]
