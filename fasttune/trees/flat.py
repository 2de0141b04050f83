"""Many fitted trees as a few plain arrays, and the kernel that sends rows down them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fasttune.compiling import allocating_kernel, inlined

_BUSY_SHARE = 1 / 40  # Where more of the rows arrive, testing all rows at once is quicker.
_BLOCK_CELLS = 2**16  # A block of rows stays in the processor's cache while all trees pass.


class LinkedTree(NamedTuple):
    """One tree, with an entry for each node. Children come after their parent."""

    is_leaf: np.ndarray
    n_rows: np.ndarray  # of those that it was fitted on
    left: np.ndarray
    right: np.ndarray
    column: np.ndarray
    threshold: np.ndarray
    gap_goes_left: np.ndarray
    value: np.ndarray  # (nodes, values)


@dataclass
class FlatTrees:
    """Trees whose leaves are added up. Only the nodes that test a column are stored.

    A positive *step* leads that many nodes ahead. Any other ends at the leaf `values[-step]`.
    """

    roots: np.ndarray  # (trees,) steps from just before the first node
    n_busy: np.ndarray  # (trees,) how many nodes, from the root on, get many of the rows
    steps: np.ndarray  # (nodes, 2), to the left and to the right
    columns: np.ndarray
    thresholds: np.ndarray  # A larger number goes right.
    gap_goes_right: np.ndarray
    values: np.ndarray  # (distinct leaves, outputs), or (leaves, 1) if trees take outputs in turn
    start: np.ndarray  # (outputs,), what the sums start from

    def __post_init__(self) -> None:
        """The kernel checks no index, and these arrays may come from a file."""
        n_nodes, steps = len(self.steps), self.steps
        tests = self.columns, self.thresholds, self.gap_goes_right
        if not (
            {part.shape for part in tests} == {(n_nodes,)}
            and (steps.shape, steps.dtype, self.roots.dtype) == ((n_nodes, 2), np.int32, np.int32)
            and self.columns.dtype.kind == "u"
            and self.values.shape[1:] in ((1,), self.start.shape)
            and self.start.shape == (max(self.start.size, 1),)
            and -len(self.values) < min(steps.min(initial=0), self.roots.min())
            and (self.n_busy.shape, self.n_busy.dtype) == (self.roots.shape, np.uint16)
            and (self.roots.astype(int) + self.n_busy.clip(1)).max() <= n_nodes + 1
            and (np.maximum(*steps.T) < np.arange(n_nodes, 0, -1, dtype=np.int32)).all()
        ):
            raise ValueError("a tree's node is out of range")
        self._width = int(self.columns.max(initial=0)) + 1

    @classmethod
    def of(cls, trees: Sequence[LinkedTree], start: np.ndarray) -> Self:
        sizes = [len(tree.is_leaf) for tree in trees]
        firsts = np.cumsum([0, *sizes[:-1]])
        nodes = LinkedTree(*map(np.concatenate, zip(*trees, strict=True)))
        inner, leaves = np.flatnonzero(~nodes.is_leaf), nodes.value[nodes.is_leaf]
        owners = np.repeat(np.arange(len(trees)), sizes)[inner]
        is_busy = nodes.n_rows[inner] > _BUSY_SHARE * nodes.n_rows[firsts][owners]
        inner = inner[np.argsort(2 * owners - is_busy, stable=True)]
        n_busy = np.bincount(owners[is_busy], minlength=len(trees)).clip(max=999).astype(np.uint16)
        # Most of a forest's leaves are alike, such as all those of one class.
        kinds = pd.DataFrame(leaves).groupby([*range(leaves.shape[1])], sort=False).ngroup()
        values = np.empty((kinds.max() + 1, leaves.shape[1]))
        values[kinds] = leaves
        places = np.empty(sum(sizes), np.int32)
        places[inner], places[nodes.is_leaf] = np.arange(len(inner)) + 1, -kinds
        children = np.column_stack([nodes.left[inner], nodes.right[inner]])
        steps = places[children + firsts[owners, None]]
        steps -= places[inner, None] * (steps > 0)
        # Rounded down, a threshold splits float32 numbers exactly as it did.
        exact = nodes.threshold[inner]
        near = exact.astype(np.float32)
        thresholds = np.where(near > exact, np.nextafter(near, -np.inf), near)
        columns = nodes.column[inner].astype(np.uint32)
        gap_goes_right = nodes.gap_goes_left[inner] == 0
        return cls(
            places[firsts], n_busy, steps, columns, thresholds, gap_goes_right, values, start
        )

    def sums(self, X: Any) -> np.ndarray:
        """An array of shape (rows, outputs). X may be sparse, and is read as float32."""
        if X.shape[1] < self._width:
            raise ValueError(f"The trees need {self._width} columns, not {X.shape[1]}.")
        sums = np.empty((X.shape[0], len(self.start)))
        nodes = self.steps, self.columns, self.thresholds, self.gap_goes_right
        size = np.clip(_BLOCK_CELLS // self._width, 64, 2048)
        for first in range(0, len(sums), size):
            rows = X[first : first + size, : self._width].astype(np.float32, copy=False)
            block = np.ascontiguousarray((rows.toarray("F") if sparse.issparse(X) else rows).T)
            totals = self.start[:, None].repeat(block.shape[1], axis=1)
            _add_leaves(self.roots, self.n_busy, nodes, self.values, block, totals)
            sums[first : first + size] = totals.T
        return sums


@allocating_kernel
def _add_leaves(
    roots: np.ndarray,
    n_busy: np.ndarray,
    nodes: tuple,
    values: np.ndarray,
    block: np.ndarray,
    totals: np.ndarray,
) -> None:
    """`block` is (columns, rows), and `totals` is (outputs, rows)."""
    places = np.empty(block.shape[1], np.int32)  # A node, counted from 1, or minus a leaf.
    walking = np.empty(block.shape[1], np.uint32)
    for tree, root in enumerate(roots):
        places[:] = root
        if root > 0 and len(places) >= 16:
            for node in range(root - 1, root - 1 + n_busy[tree]):
                _scan(nodes, node, block, places)
        _walk(nodes, block, places, walking)
        for output in range(values.shape[1]):
            own = totals[(tree * values.shape[1] + output) % len(totals)]
            _add_values(values, output, places, own)


@inlined
def _add_values(values: np.ndarray, output: int, places: np.ndarray, totals: np.ndarray) -> None:
    if len(values) > values.shape[1]:
        for row in range(len(places)):
            totals[row] += values[np.uint32(-places[row]), output]
        return
    # Trees that are grown in full have one kind of leaf for each class. Testing all rows for that
    # kind, with vector instructions, is quicker than looking up each row's.
    for leaf in range(len(values)):
        value, place = values[leaf, output], np.int32(-leaf)
        if value != 0:
            for row in range(len(places)):
                totals[row] += value * (places[row] == place)


@inlined
def _scan(nodes: tuple, node: int, block: np.ndarray, places: np.ndarray) -> None:
    """Test every row with vector instructions, and move on those that are at this node."""
    steps, columns, thresholds, gap_goes_right = nodes
    here, numbers = np.int32(node + 1), block[columns[node]]
    left, right = _after(here, steps[node, 0]), _after(here, steps[node, 1])
    threshold, gap = thresholds[node], gap_goes_right[node]
    for row in range(len(places)):
        child = right if _goes_right(numbers[row], threshold, gap) else left
        places[row] = child if places[row] == here else places[row]


@inlined
def _walk(nodes: tuple, block: np.ndarray, places: np.ndarray, walking: np.ndarray) -> None:
    """Take the rows to their leaves a level at a time, so that the processor overlaps them."""
    steps, columns, thresholds, gap_goes_right = nodes
    n_walking = np.uint64(0)
    for row in range(len(places)):
        walking[n_walking] = row
        n_walking += np.uint64(places[row] > 0)
    while n_walking:
        n_left = np.uint64(0)
        for turn in range(n_walking):
            own = walking[n_left] = walking[turn]
            node = np.uint32(places[own] - 1)
            side = _goes_right(block[columns[node], own], thresholds[node], gap_goes_right[node])
            step = steps[node, np.uint8(side)]
            places[own] = _after(places[own], step)
            n_left += np.uint64(step > 0)
        n_walking = n_left


@inlined
def _goes_right(number: float, threshold: float, gap_goes_right: bool) -> bool:
    return (number > threshold) | (np.isnan(number) & gap_goes_right)


@inlined
def _after(place: int, step: int) -> np.int32:
    return np.int32(step + place * (step > 0))
