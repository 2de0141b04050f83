"""A tree as plain arrays: predicting with it, printing it, and checking one read from a file."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttune.c45.table import Categories, ColumnValues, count_categories, value_at
from fasttune.compiling import inlined, kernel

GAP = -1


class Tree(NamedTuple):
    """Nodes in breadth-first order. A node's children are consecutive; a leaf has none."""

    feature: np.ndarray  # int64: the column tested
    threshold: np.ndarray  # float64: values up to it go to the first child; NaN for categories
    first_child: np.ndarray  # int64
    n_children: np.ndarray  # int64
    counts: np.ndarray  # float64 (nodes, classes): the weight of training rows


@inlined
def branch_of(value: float, threshold: float) -> int:
    """Which child a value leads to, or GAP."""
    if value != value:
        return GAP
    return int(value) if threshold != threshold else int(value > threshold)


def probabilities(tree: Tree, table: ColumnValues) -> np.ndarray:
    """Each row's class shares in its leaf. At a gap it takes every branch, weighted by size."""
    n_nodes, n_classes = tree.counts.shape
    shares = np.zeros((table.n_rows, n_classes))
    pending, parts = np.empty(n_nodes, np.int64), np.empty(n_nodes)
    _descend(tree, tree.counts.sum(axis=1), table, pending, parts, shares)
    return shares


@kernel
def _descend(
    tree: Tree,
    sizes: np.ndarray,
    table: ColumnValues,
    pending: np.ndarray,
    parts: np.ndarray,
    shares: np.ndarray,
) -> None:
    for row in range(table.n_rows):
        pending[0], parts[0], n_pending = 0, 1.0, 1
        while n_pending:
            n_pending -= 1
            node, part = pending[n_pending], parts[n_pending]
            branch = 0
            while tree.n_children[node]:
                branch = branch_of(value_at(table, row, tree.feature[node]), tree.threshold[node])
                # A branch that no training row took answers as its parent does.
                if branch == GAP or sizes[tree.first_child[node] + branch] == 0:
                    break
                node = tree.first_child[node] + branch
            if branch != GAP:
                scale = part / sizes[node]
                for label in range(shares.shape[1]):
                    shares[row, label] += scale * tree.counts[node, label]
                continue
            first = tree.first_child[node]
            for child in range(first, first + tree.n_children[node]):
                if sizes[child] > 0:
                    pending[n_pending], parts[n_pending] = child, part * sizes[child] / sizes[node]
                    n_pending += 1


def check_tree(tree: Tree, categories: Categories, n_classes: int) -> None:
    """Raise ValueError unless the kernels, which check no index, can safely walk this tree."""
    n_nodes = np.size(tree.feature)
    shapes = [(n_nodes,)] * 4 + [(n_nodes, n_classes)]
    dtypes = [np.int64, np.float64, np.int64, np.int64, np.float64]
    for name, array, shape, dtype in zip(Tree._fields, tree, shapes, dtypes, strict=True):
        fits = isinstance(array, np.ndarray) and array.shape == shape and array.dtype == dtype
        _require(fits and array.size > 0, f"{name} has the wrong shape or type")
    _require(np.isfinite(tree.counts).all() and tree.counts.min() >= 0, "a count is invalid")
    _require(tree.counts[0].sum() > 0, "it has no training rows")

    inner = np.flatnonzero(tree.n_children)
    widths, features = tree.n_children[inner], tree.feature[inner]
    _require(((widths > 0) & (widths < n_nodes)).all(), "a number of branches is out of range")
    firsts = 1 + np.cumsum(widths) - widths
    linked = (tree.first_child[inner] == firsts).all() and (firsts > inner).all()
    _require(linked and 1 + widths.sum() == n_nodes, "its nodes do not form a tree")
    _require(((features >= 0) & (features < len(categories))).all(), "a column is out of range")
    n_categories = count_categories(categories)[features]
    matched = (np.isnan(tree.threshold[inner]) == (n_categories > 0)).all()
    expected = np.where(n_categories > 0, n_categories, 2)
    _require(matched and (widths == expected).all(), "a test does not suit its column")


def _require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise ValueError(f"The C4.5 tree is damaged: {otherwise}.")


def tree_lines(
    tree: Tree, names: Sequence[str], categories: Categories, classes: np.ndarray
) -> Iterator[str]:
    """One line per branch, in C4.5's own layout."""

    def branches(node: int, depth: int) -> list[tuple[int, int, int, str]]:
        column, threshold = tree.feature[node], tree.threshold[node]
        tests = [f"= {value}" for value in categories[column] or []]
        tests = tests or [f"<= {threshold:.15g}", f"> {threshold:.15g}"]
        return [
            (child, node, depth, f"{'|   ' * depth}{names[column]} {test}")
            for child, test in enumerate(tests, tree.first_child[node])
        ][::-1]

    pending = branches(0, 0) if tree.n_children[0] else [(0, 0, 0, "")]
    while pending:
        node, parent, depth, test = pending.pop()
        if tree.n_children[node]:
            yield test
            pending += branches(node, depth + 1)
        else:
            counts = tree.counts[node]
            label = classes[np.argmax(counts if counts.any() else tree.counts[parent])]
            size, errors = counts.sum(), counts.sum() - counts.max()
            wrong = f"/{round(errors, 2)}" if errors > 1e-6 else ""
            yield f"{test}: {label} ({round(size, 2)}{wrong})"
