"""Trees whose leaves are all at one depth, and the kernel that sends rows down them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from fasttune.bandit.learners.base import dense
from fasttune.compiling import allocating_kernel

_BLOCK_ROWS = 512  # They stay in the processor's cache while all trees pass.


@dataclass
class CompleteTrees:
    """Trees whose leaves are added up. A larger number than a test's threshold goes right.

    A tree has a test for each level if it is symmetric, and else one for each node, level by level.
    """

    columns: np.ndarray  # (trees, tests)
    thresholds: np.ndarray  # (trees, tests)
    values: np.ndarray  # (trees, outputs, leaves)
    start: np.ndarray  # (outputs,), what the sums start from

    def __post_init__(self) -> None:
        """The kernel checks no index, and these arrays may come from a file."""
        n_trees, n_outputs, n_leaves = self.values.shape
        self._depth = n_leaves.bit_length() - 1
        if not (
            n_leaves == 2**self._depth
            and self.columns.shape in ((n_trees, self._depth), (n_trees, n_leaves - 1))
            and self.columns.dtype.kind == "u"
            and (self.thresholds.shape, self.start.shape) == (self.columns.shape, (n_outputs,))
        ):
            raise ValueError("a tree's node is out of range")
        self._width = int(self.columns.max(initial=0)) + 1

    def between(self, first: int, end: int) -> CompleteTrees:
        """What these trees add to the sums of those before them."""
        own = slice(first, end)
        start = self.start * (first == 0)
        return CompleteTrees(self.columns[own], self.thresholds[own], self.values[own], start)

    def sums(self, X: Any) -> np.ndarray:
        """An array of shape (rows, outputs). X may be sparse, and is read as float32."""
        if X.shape[1] < self._width:
            raise ValueError(f"The trees need {self._width} columns, not {X.shape[1]}.")
        sums = np.empty((X.shape[0], len(self.start)))
        for rows in gen_batches(len(sums), _BLOCK_ROWS) if len(sums) else ():
            block = dense(X[rows])
            totals = self.start[:, None].repeat(len(block), axis=1)
            by_column = np.ascontiguousarray(block.T)
            _add_leaves(self.columns, self.thresholds, self.values, self._depth, by_column, totals)
            sums[rows] = totals.T
        return sums


@allocating_kernel
def _add_leaves(
    columns: np.ndarray,
    thresholds: np.ndarray,
    values: np.ndarray,
    depth: int,
    block: np.ndarray,
    totals: np.ndarray,
) -> None:
    """`block` is (columns, rows), and `totals` is (outputs, rows)."""
    places = np.empty(block.shape[1], np.uint32)  # each row's node, counted within its level
    for tree in range(len(values)):
        places[:] = 0
        for level in range(depth):
            if columns.shape[1] == depth:
                numbers, threshold = block[columns[tree, level]], thresholds[tree, level]
                for row in range(len(places)):
                    places[row] = 2 * places[row] + (numbers[row] > threshold)
            else:
                tested, limits = columns[tree, 2**level - 1 :], thresholds[tree, 2**level - 1 :]
                for row in range(len(places)):
                    place = places[row]
                    places[row] = 2 * place + (block[tested[place], row] > limits[place])
        for output in range(len(totals)):
            leaves, own = values[tree, output], totals[output]
            for row in range(len(places)):
                own[row] += leaves[places[row]]
