"""Many fitted trees as a few plain arrays, and the kernel that sends rows down them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from fasttune.compiling import allocating_kernel

_BLOCK_BYTES = 2**18  # A block of rows stays in the processor's cache while all trees pass.


class LinkedTree(NamedTuple):
    """One tree, with an entry for each node. Children come after their parent."""

    is_leaf: np.ndarray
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
            and self.roots.max() <= n_nodes
            and (np.maximum(*steps.T) < np.arange(n_nodes, 0, -1, np.int32)).all()
        ):
            raise ValueError("a tree's node is out of range")
        self._least_width = int(self.columns.max(initial=0)) + 1

    @classmethod
    def of(cls, trees: Sequence[LinkedTree], start: np.ndarray) -> Self:
        sizes = [len(tree.is_leaf) for tree in trees]
        firsts = np.cumsum([0, *sizes[:-1]])
        nodes = LinkedTree(*map(np.concatenate, zip(*trees, strict=True)))
        inner, leaves = np.flatnonzero(~nodes.is_leaf), nodes.value[nodes.is_leaf]
        # Most of a forest's leaves are alike, such as all those of one class.
        kinds = pd.DataFrame(leaves).groupby([*range(leaves.shape[1])], sort=False).ngroup()
        values = np.empty((kinds.max() + 1, leaves.shape[1]))
        values[kinds] = leaves
        places = np.cumsum(~nodes.is_leaf, dtype=np.int32)
        places[nodes.is_leaf] = -kinds
        children = np.column_stack([nodes.left[inner], nodes.right[inner]])
        steps = places[children + np.repeat(firsts, sizes)[inner, None]]
        steps -= places[inner, None] * (steps > 0)
        # Rounded down, a threshold splits float32 numbers exactly as it did.
        exact = nodes.threshold[inner]
        near = exact.astype(np.float32)
        thresholds = np.where(near > exact, np.nextafter(near, -np.inf), near)
        columns, gap_goes_right = nodes.column[inner], nodes.gap_goes_left[inner] == 0
        columns = columns.astype(np.uint16 if columns.max(initial=0) < 2**16 else np.uint32)
        return cls(places[firsts], steps, columns, thresholds, gap_goes_right, values, start)

    def sums(self, X: Any) -> np.ndarray:
        """An array of shape (rows, outputs). X may be sparse, and is read as float32."""
        if X.shape[1] < self._least_width:
            raise ValueError(f"The trees need {self._least_width} columns, not {X.shape[1]}.")
        sums = np.tile(self.start, (X.shape[0], 1))
        nodes = self.steps, self.columns, self.thresholds, self.gap_goes_right
        size = max(_BLOCK_BYTES // (4 * X.shape[1]), 64)
        for first in range(0, len(sums), size):
            rows = X[first : first + size, : self._least_width]
            rows = np.ascontiguousarray(rows.toarray() if sparse.issparse(X) else rows, np.float32)
            _add_leaves(self.roots, nodes, self.values, rows, sums[first : first + size])
        return sums


@allocating_kernel
def _add_leaves(
    roots: np.ndarray, nodes: tuple, values: np.ndarray, rows: np.ndarray, sums: np.ndarray
) -> None:
    """All rows go down one tree together, a level at a time.

    No row's step waits for another's or branches, so the processor overlaps them.
    """
    steps, columns, thresholds, gap_goes_right = nodes
    walking, at = np.empty(len(rows), np.uint32), np.empty(len(rows), np.uint32)
    last_steps, n_values = np.empty(len(rows), np.int32), values.shape[1]
    for tree, root in enumerate(roots):
        for place in range(len(rows)):
            walking[place], at[place], last_steps[place] = place, root - 1, root
        n_walking = len(rows) if root > 0 else 0
        while n_walking:
            n_left = 0
            for place in range(n_walking):
                row, node = walking[place], at[place]
                number = rows[row, columns[node]]
                goes_right = (number > thresholds[node]) | (np.isnan(number) & gap_goes_right[node])
                step = last_steps[row] = steps[node, np.uint8(goes_right)]
                walking[np.uint32(n_left)], at[np.uint32(n_left)] = row, node + step
                n_left += step > 0
            n_walking = n_left
        first = tree * n_values % sums.shape[1]
        for place in range(len(rows)):
            leaf = np.uint32(-last_steps[place])
            for output in range(n_values):
                sums[place, np.uint32(first + output)] += values[leaf, output]
