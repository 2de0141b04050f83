"""Pessimistic pruning: a subtree gives way to a leaf, or to its largest branch, if no worse."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fasttune.c45.rows import (
    END,
    EPSILON,
    FREE,
    START,
    Rows,
    Training,
    collect,
    count_classes,
    deal,
    rows_at_root,
    set_span,
    size_and_errors,
    with_room,
)
from fasttune.c45.tree import Tree
from fasttune.compiling import inlined, kernel

# The simpler tree wins unless it is expected to make this many more errors.
MARGIN = 0.1 + EPSILON


class Pruner(NamedTuple):
    """The settings, and what is known of each node that has been pruned."""

    pruning: bool
    raising: bool
    log_confidence: float
    deviate: float  # of the normal distribution, at that confidence
    has_gaps: np.ndarray  # per column
    sizes: np.ndarray
    estimates: np.ndarray  # per node: the errors expected of its subtree
    meets_gaps: np.ndarray  # per node: whether its subtree tests a column with gaps
    pending: np.ndarray
    counts: np.ndarray  # per class


def prune(
    grown: Tree, training: Training, confidence: float, pruning: bool, subtree_raising: bool
) -> Tree:
    """A finished copy of the grown tree, which is left as it is for other settings."""
    n_nodes = len(grown.feature)
    pruner = Pruner(
        pruning=bool(pruning),
        raising=bool(subtree_raising),
        log_confidence=math.log(confidence),
        deviate=-float(ndtri(float(confidence))),
        has_gaps=training.has_gaps,
        sizes=np.empty(n_nodes),
        estimates=np.empty(n_nodes),
        meets_gaps=np.empty(n_nodes, bool),
        pending=np.empty(n_nodes + 1, np.int64),
        counts=np.empty(training.n_classes),
    )

    def attempt(room: int) -> Tree:
        tree = Tree(*(array.copy() for array in grown))
        tree = tree._replace(counts=np.empty((n_nodes, training.n_classes)))
        _prune(training, pruner, tree, rows_at_root(training, n_nodes, room))
        kept = pruner.pending[: _renumber(tree, pruner.pending)]
        return Tree(*(array[kept] for array in tree))

    return with_room(attempt)


@kernel
def _prune(training: Training, pruner: Pruner, tree: Tree, rows: Rows) -> None:
    """Visit each node on the way down, to deal its rows, and as `~node` on the way back up."""
    pending = pruner.pending
    pending[0], n_pending = 0, 1
    while n_pending:
        n_pending -= 1
        node = pending[n_pending]
        if node < 0:
            if _simplify(training, pruner, tree, rows, ~node, pending[n_pending:]):
                pending[n_pending] = ~node
                n_pending += 1
            continue
        collect(rows, node)
        for label in range(training.n_classes):
            tree.counts[node, label] = 0.0
        if tree.n_children[node]:
            deal(rows, training.table, tree, node)
            pending[n_pending] = ~node
            n_pending = _push_children(tree, node, pending, n_pending + 1)
        else:
            count_classes(rows, node, training.labels, tree.counts[node])
            pruner.sizes[node], pruner.estimates[node] = _judge_leaf(pruner, tree.counts[node])
            pruner.meets_gaps[node] = False


@inlined
def _push_children(tree: Tree, node: int, pending: np.ndarray, n_pending: int) -> int:
    for branch in range(tree.n_children[node]):
        pending[n_pending + branch] = tree.first_child[node] + branch
    return n_pending + tree.n_children[node]


@inlined
def _simplify(
    training: Training, pruner: Pruner, tree: Tree, rows: Rows, node: int, pending: np.ndarray
) -> bool:
    """Judge a node whose children are pruned. True if a branch rose, and needs pruning afresh."""
    largest = first = tree.first_child[node]
    as_tree, meets_gaps = 0.0, pruner.has_gaps[tree.feature[node]]
    for child in range(first, first + tree.n_children[node]):
        for label in range(training.n_classes):
            tree.counts[node, label] += tree.counts[child, label]
        as_tree += pruner.estimates[child]
        meets_gaps |= pruner.meets_gaps[child]
        if pruner.sizes[child] > pruner.sizes[largest] - EPSILON:
            largest = child
    pruner.sizes[node], as_leaf = _judge_leaf(pruner, tree.counts[node])
    pruner.estimates[node], pruner.meets_gaps[node] = as_tree, meets_gaps
    if not pruner.pruning:
        return False

    as_branch = np.inf
    if pruner.raising and tree.n_children[largest]:
        as_branch = _judge_raising(training, pruner, tree, rows, node, largest, pending)
    if as_leaf < as_tree + MARGIN and as_leaf < as_branch + MARGIN:
        tree.n_children[node], pruner.estimates[node], pruner.meets_gaps[node] = 0, as_leaf, False
    elif as_branch < as_tree + MARGIN:
        tree.feature[node], tree.threshold[node] = tree.feature[largest], tree.threshold[largest]
        tree.first_child[node] = tree.first_child[largest]
        tree.n_children[node] = tree.n_children[largest]
        return True
    return False


@inlined
def _judge_raising(
    training: Training,
    pruner: Pruner,
    tree: Tree,
    rows: Rows,
    node: int,
    branch: int,
    pending: np.ndarray,
) -> float:
    """The errors expected of `branch` if it took all of `node`'s rows, or infinity if too many.

    Without gaps the branch's own rows stay where they are, so only the others are sent down. More
    rows never lower a leaf's estimate, so the sum only rises, and can stop once it is too high.
    """
    span, own = rows.spans[node], rows.spans[branch]
    adding = not pruner.meets_gaps[node]
    if adding:
        set_span(rows.spans, branch, span[START], own[START], own[END], span[END], span[FREE])
        rows.shares[branch] = 1.0
    else:
        set_span(rows.spans, branch, span[START], span[END], 0, 0, span[FREE])
    estimate = pruner.estimates[branch] if adding else 0.0

    pending[0], n_pending = branch, 1
    while n_pending:
        n_pending -= 1
        below = pending[n_pending]
        start, end = collect(rows, below)
        if start == end:
            continue
        if tree.n_children[below]:
            deal(rows, training.table, tree, below)
            n_pending = _push_children(tree, below, pending, n_pending)
            continue
        for label in range(training.n_classes):
            pruner.counts[label] = tree.counts[below, label] if adding else 0.0
        count_classes(rows, below, training.labels, pruner.counts)
        estimate += _judge_leaf(pruner, pruner.counts)[1]
        estimate -= pruner.estimates[below] if adding else 0.0
        if estimate >= pruner.estimates[node] + MARGIN:
            return np.inf
    return estimate


@inlined
def _judge_leaf(pruner: Pruner, counts: np.ndarray) -> tuple[float, float]:
    """A leaf's weight, and the upper confidence limit on its errors."""
    size, errors = size_and_errors(counts)
    if size < EPSILON:
        return size, 0.0
    if errors >= 1:
        return size, _normal_limit(size, errors, pruner.deviate)
    # The binomial limit is exact for no errors; a fraction of one error is interpolated.
    faultless = size * (1 - math.exp(pruner.log_confidence / size))
    return size, faultless + errors * (_normal_limit(size, 1.0, pruner.deviate) - faultless)


@inlined
def _normal_limit(size: float, errors: float, deviate: float) -> float:
    """Wilson's upper limit on a count of errors, corrected for continuity."""
    seen, square = errors + 0.5, deviate * deviate
    if seen >= size:
        return max(size, errors)
    spread = deviate * math.sqrt(seen * (1 - seen / size) + square / 4)
    return size * (seen + square / 2 + spread) / (size + square)


@kernel
def _renumber(tree: Tree, kept: np.ndarray) -> int:
    """List the nodes still in the tree, breadth first, and link them by their places there."""
    kept[0], n_kept, at = 0, 1, 0
    while at < n_kept:
        node, first = kept[at], n_kept
        n_kept = _push_children(tree, node, kept, n_kept)
        tree.first_child[node] = first
        if not tree.n_children[node]:
            tree.feature[node], tree.threshold[node], tree.first_child[node] = -1, 0.0, -1
        at += 1
    return n_kept
