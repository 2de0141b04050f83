"""Growing the unpruned tree. Pending nodes wait in a list, so that depth costs no call stack."""

from typing import NamedTuple

import numpy as np

from fasttune.c45.rows import (
    END,
    EPSILON,
    FREE,
    GAPS_END,
    GAPS_START,
    START,
    OutOfRoom,
    Rows,
    Training,
    collect,
    count_classes,
    deal,
    lay_out,
    next_place,
    rows_at_root,
    set_span,
    size_and_errors,
    with_room,
)
from fasttune.c45.splits import ROW_BITS, ROW_MASK, Chooser, choose_test, prepare
from fasttune.c45.tree import GAP, Tree
from fasttune.compiling import inlined, kernel


class Growth(NamedTuple):
    """Each node's entries, kept as `Rows` keeps its rows, and the rest of the working space."""

    entries: np.ndarray
    spans: np.ndarray
    errors: np.ndarray  # (nodes, 2): training errors as a leaf, and as a subtree
    pending: np.ndarray
    counts: np.ndarray  # per class, at the current node
    renumbered: np.ndarray  # per class: its number among those at the current node


def grow(training: Training, min_leaf: float) -> Tree:
    """The full tree's tests. It has no counts until `prune` has been over it."""
    chooser, root_entries = prepare(training, min_leaf)
    n_entries = len(root_entries)

    def attempt(room: int) -> Tree:
        most = room * (4 * len(training.labels) + int(training.n_categories.max()))
        tree = Tree(
            feature=np.zeros(most, np.int64),
            threshold=np.zeros(most),
            first_child=np.zeros(most, np.int64),
            n_children=np.zeros(most, np.int64),
            counts=np.empty((0, training.n_classes)),
        )
        entries = np.empty((16 if training.has_gaps.any() else 2) * room * n_entries, np.int64)
        entries[:n_entries] = root_entries
        spans = np.empty((most, 5), np.int64)
        spans[0] = 0, n_entries, 0, 0, n_entries
        growth = Growth(
            entries=entries,
            spans=spans,
            errors=np.empty((most, 2)),
            pending=np.empty(most, np.int64),
            counts=np.empty(training.n_classes),
            renumbered=np.empty(training.n_classes, np.int32),
        )
        n_nodes = _grow(training, chooser, tree, rows_at_root(training, most, room), growth)
        return Tree(*(array[:n_nodes] for array in tree))

    return with_room(attempt)


@kernel
def _grow(training: Training, chooser: Chooser, tree: Tree, rows: Rows, growth: Growth) -> int:
    n_nodes, n_pending, growth.pending[0] = 1, 1, 0
    while n_pending:
        n_pending -= 1
        node = growth.pending[n_pending]
        start, end = collect(rows, node)
        for label in range(training.n_classes):
            growth.counts[label] = 0.0
        count_classes(rows, node, training.labels, growth.counts)
        size, errors = size_and_errors(growth.counts)
        growth.errors[node, 0] = growth.errors[node, 1] = errors
        if errors < EPSILON or size < 2 * chooser.min_leaf - EPSILON:
            continue

        counts = growth.counts[: _drop_absent_classes(growth)]
        for at in range(start, end):
            row = rows.ids[at]
            chooser.labels[row] = growth.renumbered[training.labels[row]]
            chooser.weights[row] = rows.weights[at]
        _collect_entries(growth, node)
        entries = growth.entries[growth.spans[node, START] : growth.spans[node, END]]
        column, threshold = choose_test(chooser, entries, counts, end - start, size)
        if column < 0:
            continue

        width = training.n_categories[column] or 2
        if n_nodes + width > len(tree.feature):
            raise OutOfRoom
        tree.feature[node], tree.threshold[node] = column, threshold
        tree.first_child[node], tree.n_children[node] = n_nodes, width
        deal(rows, training.table, tree, node)
        _deal_entries(growth, rows.branches, node, n_nodes, width)
        for child in range(n_nodes, n_nodes + width):
            growth.pending[n_pending] = child
            n_pending += 1
        n_nodes += width
    _collapse(tree, growth.errors[:n_nodes])
    return n_nodes


@inlined
def _drop_absent_classes(growth: Growth) -> int:
    n_present = 0
    for label in range(len(growth.counts)):
        # A row whose weight has dwindled to nothing still needs a valid number.
        growth.renumbered[label] = 0
        if growth.counts[label] > 0:
            growth.renumbered[label], growth.counts[n_present] = n_present, growth.counts[label]
            n_present += 1
    return n_present


@inlined
def _collect_entries(growth: Growth, node: int) -> None:
    """Merge a node's own entries with those of the rows that had a gap at its parent."""
    entries, span = growth.entries, growth.spans[node]
    own, own_end, gap, gaps_end = span[START], span[END], span[GAPS_START], span[GAPS_END]
    if gap < gaps_end:
        end = span[FREE] + own_end - own + gaps_end - gap
        if end > len(entries):
            raise OutOfRoom
        for at in range(span[FREE], end):
            if gap == gaps_end or (
                own < own_end and entries[own] >> ROW_BITS <= entries[gap] >> ROW_BITS
            ):
                entries[at] = entries[own]
                own += 1
            else:
                entries[at] = entries[gap]
                gap += 1
        set_span(growth.spans, node, span[FREE], end, 0, 0, end)


@inlined
def _deal_entries(growth: Growth, branches: np.ndarray, node: int, first: int, width: int) -> None:
    """Sort a node's entries by their rows' branches, keeping their order within each."""
    entries, spans = growth.entries, growth.spans
    start, end, free = spans[node, START], spans[node, END], spans[node, FREE]
    if free + end - start > len(entries):
        raise OutOfRoom
    for child in range(first, first + width):
        spans[child, END] = 0
    gaps = end
    for at in range(start, end):
        entries[free + at - start] = entries[at]
        branch = branches[entries[at] & ROW_MASK]
        if branch == GAP:
            gaps -= 1
        else:
            spans[first + branch, END] += 1
    lay_out(spans, node, first, width, gaps)
    for at in range(free, free + end - start):
        place, gaps = next_place(spans, first, branches[entries[at] & ROW_MASK], gaps)
        entries[place] = entries[at]


@inlined
def _collapse(tree: Tree, errors: np.ndarray) -> None:
    """Make a leaf of every subtree that errs on the training rows as often as a leaf would."""
    for node in range(len(errors) - 1, -1, -1):
        if tree.n_children[node]:
            errors[node, 1] = 0.0
            for child in range(tree.n_children[node]):
                errors[node, 1] += errors[tree.first_child[node] + child, 1]
            if errors[node, 1] >= errors[node, 0] - 1e-3:
                tree.n_children[node] = 0
