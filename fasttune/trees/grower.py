"""The way in: grow a tree for each of several settings, and read off what it predicts."""

import threading
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fasttune.compiling import compact, compact_kernel, inlined
from fasttune.trees.columns import Columns
from fasttune.trees.growing import grow
from fasttune.trees.intrinsics import pointers, shifted
from fasttune.trees.layout import Found, Queries, Sample, empty_tree, empty_workspace
from fasttune.trees.pruning import prune, weigh_links

_CELLS_TO_EXPAND = 2**22


class Grower(threading.local):
    """Grows trees on one training set. Each thread that uses it gets arrays of its own."""

    def __init__(self, columns: Columns, n_classes: int) -> None:
        self.columns, self.n_classes = columns, n_classes
        self.tree = empty_tree(columns.n_rows, n_classes)
        self.work = empty_workspace(
            columns.n_rows, columns.n_features, self.tree.n_sums, columns.table.dtype
        )
        self.sample: Sample | None = None

    def sums_are_whole(self, targets: np.ndarray, weights: np.ndarray) -> bool:
        """Whether no sum can be rounded, in whatever order it is taken."""
        if (
            weights.sum() >= min(len(self.work.x_log_x), 2**26)
            or (weights.round() != weights).any()
        ):
            return False
        if self.n_classes:
            return True
        return bool((targets.round() == targets).all() and (weights * targets**2).sum() < 2**52)

    def grow(
        self, targets: Any, weights: Any, seed: int, settings: np.ndarray, queries: Queries
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each setting's answers (settings, queries, classes or 1), and the last tree's leaves."""
        sample = self.sample
        is_new = sample is None or sample.targets is not targets or sample.weights is not weights
        if sample is None or is_new:
            # The roots take one identity for each criterion.
            self.work.next_identity[0] += 3
            identity = int(self.work.next_identity[0]) - 2
            whole = self.sums_are_whole(targets, weights)
            sample = Sample(targets, weights, self.n_classes, weights.sum(), whole, identity, 0)
        self.sample = sample
        is_whole = sample.is_whole and not settings["min_weight"].any()
        if self.columns.is_sparse and not is_whole:
            raise NotImplementedError("the matrix is sparse, and its sums are not whole numbers")
        recalls = is_whole and (len(settings) > 1 or not is_new)
        sample = sample._replace(is_whole=is_whole, identity=sample.identity * recalls, seed=seed)
        answers = np.empty((len(settings), queries.n_rows, max(1, self.n_classes)))
        leaves, active = np.empty((2, queries.n_rows), np.int32)
        cells = np.zeros(self.columns.n_features * queries.is_sparse, np.float32)
        found = Found(answers.ravel(), leaves, active, cells)
        _grow_each(self.columns, sample, settings, self.tree, self.work, queries, found)
        return answers, leaves

    def has_grown(self, theirs: Any) -> bool:
        """Whether the last tree is this `tree_` of scikit-learn's, to the last bit."""
        tree, ours, others = self.tree, np.zeros(1, int), np.zeros(1, int)
        fields = (
            (tree.nodes["size"], theirs.n_node_samples),
            (tree.nodes["impurity"], theirs.impurity),
            (tree.sums[:: tree.n_sums], theirs.weighted_n_node_samples),
            (tree.left > 0, theirs.children_left > 0),
            # The rest mean nothing at a leaf.
            (tree.feature, theirs.feature),
            (tree.threshold, theirs.threshold),
            (tree.gaps_left, theirs.missing_go_to_left),
        )
        while len(ours):
            for place, (mine, other) in enumerate(fields):
                if place == 4:
                    ours, others = ours[tree.left[ours] > 0], others[tree.left[ours] > 0]
                if not np.array_equal(mine[ours], other[others]):
                    return False
            ours = np.append(tree.left[ours], tree.left[ours] + 1)
            others = np.append(theirs.children_left[others], theirs.children_right[others])
        return True


def as_queries(X: Any) -> Queries:
    """`X` is a float32 array, or a sparse matrix by rows."""
    n_rows, n_features = X.shape
    if issparse(X) and n_rows * n_features > _CELLS_TO_EXPAND:
        return Queries(n_rows, X.data.copy(), X.indices.astype(int), X.indptr.astype(int), True, 0)
    cells, copy_start = (X.toarray() if issparse(X) else X).flatten("F"), 0
    if np.isnan(cells).any():
        cells, copy_start = np.append(cells, np.nan_to_num(cells, nan=-np.inf)), len(cells)
    return Queries(n_rows, cells, np.empty(0, int), np.empty(0, int), False, copy_start)


@compact_kernel
def _grow_each(
    columns: Any, sample: Any, settings: Any, tree: Any, work: Any, queries: Any, found: Any
) -> None:
    columns, sample, tree, work = (
        pointers(columns),
        pointers(sample),
        pointers(tree),
        pointers(work),
    )
    queries, found = pointers(queries), pointers(found)
    n_nodes = deepest = smallest = 0
    for place in range(len(settings)):
        setting, before = settings[place], settings[max(place - 1, 0)]
        is_new = place == 0 or not _goes_on_from(before, setting, deepest, smallest)
        if is_new:
            n_nodes, deepest, smallest = grow(columns, sample, setting, tree, work)
        if setting.ccp_alpha:
            if is_new or not before.ccp_alpha:
                weigh_links(tree, n_nodes)
            prune(tree, setting.ccp_alpha)
        if is_new or setting.ccp_alpha:
            _find_leaves(tree, n_nodes, queries, found)
        _answer(tree, place, queries.n_rows, max(1, sample.n_classes), found)


@inlined
def _answer(tree: Any, place: int, n_rows: int, n_values: int, found: Any) -> None:
    for row in range(n_rows):
        sums = shifted(tree.sums, found.leaves[row] * tree.n_sums)
        answer, weight = shifted(found.answers, (place * n_rows + row) * n_values), sums[0]
        for i in range(n_values):
            answer[i] = sums[i + 1] / weight


@compact
def _goes_on_from(before: Any, setting: Any, deepest: int, smallest: int) -> Any:
    """Whether the last tree serves again: the limits that differ have stopped neither."""
    return (
        (setting.criterion == before.criterion)
        & (setting.is_random == before.is_random)
        & (setting.max_features == before.max_features)
        & (setting.min_leaf == before.min_leaf)
        & (setting.min_weight == before.min_weight)
        & (setting.min_decrease == before.min_decrease)
        & (setting.ccp_alpha >= before.ccp_alpha)
        & (deepest < setting.max_depth <= before.max_depth)
        & (before.min_split <= setting.min_split <= smallest)
    )


@compact
def _find_leaves(tree: Any, n_nodes: int, queries: Any, found: Any) -> None:
    leaves, active, cells = found.leaves, found.active, found.cells
    step = 1 if queries.is_sparse else queries.n_rows
    for index in range(n_nodes):
        tree.cells[index] = tree.feature[index] * step + tree.gaps_left[index] * queries.copy_start
    if queries.is_sparse:
        for row in range(queries.n_rows):
            for i in range(queries.starts[row], queries.starts[row + 1]):
                cells[queries.features[i]] = queries.values[i]
            index = 0
            while tree.left[index]:
                index = _child(tree, index, cells)
            leaves[row] = index
            for i in range(queries.starts[row], queries.starts[row + 1]):
                cells[queries.features[i]] = 0
        return
    # All rows take a step in turn, so that the processor need not wait for any one.
    for row in range(queries.n_rows):
        leaves[row], active[row] = 0, row
    n_active = queries.n_rows if tree.left[0] else 0
    while n_active:
        n_before, n_active = n_active, 0
        for i in range(n_before):
            row = active[i]
            index = _child(tree, leaves[row], shifted(queries.values, row))
            leaves[row], active[n_active] = index, row
            n_active += tree.left[index] != 0


@compact
def _child(tree: Any, index: int, cells: Any) -> Any:
    return tree.left[index] + 1 - (cells[tree.cells[index]] <= tree.threshold[index])
