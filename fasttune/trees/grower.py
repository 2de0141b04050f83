"""The way in: grow a tree for each of several settings, and read off what it predicts."""

import threading
from typing import Any

import numpy as np
from scipy.sparse import issparse

from fasttune.compiling import compact, compact_kernel, inlined
from fasttune.trees.columns import rank_columns
from fasttune.trees.growing import grow
from fasttune.trees.intrinsics import pointers, shifted
from fasttune.trees.layout import Queries, TreeSample, Workspace, empty_tree, empty_workspace
from fasttune.trees.pruning import prune, weigh_links

_CELLS_TO_EXPAND = 2**20


class Grower:
    """Grows trees on the rows of `X`, to predict the rows of `X_new`. Threads may share one.

    Both are of float32. If sparse, `X` is stored by columns and `X_new` by rows.
    """

    def __init__(self, X: Any, n_classes: int, X_new: Any) -> None:
        self.columns, self.n_classes, self.queries = rank_columns(X), n_classes, _as_queries(X_new)
        self._own = threading.local()

    def grow(
        self, targets: np.ndarray, weights: np.ndarray, seed: int, settings: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each setting's answers (settings, queries, classes or 1), and the last tree's leaves."""
        own, columns, queries = self._own, self.columns, self.queries
        if not vars(own):
            own.tree, own.sample = empty_tree(columns.n_rows, self.n_classes), None
            own.work = empty_workspace(columns, own.tree.n_sums, queries.n_rows)
        is_new = not (
            own.sample and own.sample.targets is targets and own.sample.weights is weights
        )
        if is_new:
            own.sample = self._sample(targets, weights, own.work)
        is_whole = own.sample.is_whole and not settings["min_weight"].any()
        if columns.is_sparse and not is_whole:
            raise NotImplementedError("the matrix is sparse, and its sums are not whole numbers")
        identity = own.sample.identity if is_whole and (len(settings) > 1 or not is_new) else 0
        sample = own.sample._replace(is_whole=is_whole, identity=identity, seed=seed)
        answers = np.empty((len(settings), queries.n_rows, max(1, self.n_classes)))
        _grow_each(columns, sample, settings, own.tree, own.work, queries, answers)
        return answers, own.work.leaves

    def _sample(self, targets: np.ndarray, weights: np.ndarray, work: Workspace) -> TreeSample:
        total = weights.sum()
        is_whole = total < min(len(work.x_log_x), 2**26) and (weights.round() == weights).all()
        if is_whole and not self.n_classes:
            is_whole = (targets.round() == targets).all() and (weights * targets**2).sum() < 2**52
        # The root takes an identity for each criterion.
        work.next_identity[0] += 3
        identity = int(work.next_identity[0]) - 2
        return TreeSample(targets, weights, self.n_classes, total, bool(is_whole), identity, 0)

    def has_grown(self, theirs: Any) -> bool:
        """Whether the last tree is this `tree_` of scikit-learn's, to the last bit."""
        tree, ours, others = self._own.tree, np.zeros(1, int), np.zeros(1, int)
        while len(ours):
            splits = tree.left[ours] > 0
            inner, their_inner = ours[splits], others[splits]
            pairs = (
                (splits, theirs.children_left[others] > 0),
                (tree.nodes["size"][ours], theirs.n_node_samples[others]),
                (tree.nodes["impurity"][ours], theirs.impurity[others]),
                (tree.sums[ours * tree.n_sums], theirs.weighted_n_node_samples[others]),
                (tree.feature[inner], theirs.feature[their_inner]),
                (tree.threshold[inner], theirs.threshold[their_inner]),
                (tree.gaps_left[inner], theirs.missing_go_to_left[their_inner]),
            )
            if not all((mine == other).all() for mine, other in pairs):
                return False
            ours = np.append(tree.left[inner], tree.left[inner] + 1)
            others = np.append(
                theirs.children_left[their_inner], theirs.children_right[their_inner]
            )
        return True


def _as_queries(X: Any) -> Queries:
    n_rows, n_features = X.shape
    if issparse(X) and n_rows * n_features > _CELLS_TO_EXPAND:
        return Queries(n_rows, X.data.copy(), X.indices.astype(int), X.indptr.astype(int), True, 0)
    cells, copy_start = (X.toarray() if issparse(X) else X).flatten("F"), 0
    if np.isnan(cells).any():
        cells, copy_start = np.append(cells, np.nan_to_num(cells, nan=-np.inf)), len(cells)
    return Queries(n_rows, cells, np.empty(0, int), np.empty(0, int), False, copy_start)


@compact_kernel
def _grow_each(
    columns: Any, sample: Any, settings: Any, tree: Any, work: Any, queries: Any, answers: Any
) -> None:
    columns, sample, queries = pointers(columns), pointers(sample), pointers(queries)
    tree, work = pointers(tree), pointers(work)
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
            _find_leaves(tree, n_nodes, queries, work)
        _answer(tree, work.leaves, answers[place])


@inlined
def _answer(tree: Any, leaves: Any, answers: np.ndarray) -> None:
    for row in range(len(answers)):
        sums = shifted(tree.sums, leaves[row] * tree.n_sums)
        weight = sums[0]
        for i in range(answers.shape[1]):
            answers[row, i] = sums[i + 1] / weight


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
def _find_leaves(tree: Any, n_nodes: int, queries: Any, work: Any) -> None:
    leaves, active, cells = work.leaves, work.active, work.query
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
