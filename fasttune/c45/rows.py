"""Sending weighted training rows down a tree, for growing and pruning alike.

A node's rows are a stretch of one array, which `deal` sorts in place by branch, gaps last. A child
takes its own part of that stretch. Only if there are gaps does `collect` copy that part to free
space, followed by its share of each row with a gap.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fasttune.c45.table import ColumnValues, value_at
from fasttune.c45.tree import GAP, Tree, branch_of
from fasttune.compiling import inlined, kernel

# Weights and gains that differ by less than this are equal.
EPSILON = 1e-6
# The columns of `Rows.spans`: a node's own rows, its parent's gaps, and where free space begins.
START, END, GAPS_START, GAPS_END, FREE = range(5)


class Training(NamedTuple):
    """The rows that a tree learns from."""

    table: ColumnValues
    labels: np.ndarray
    weights: np.ndarray  # all positive
    n_classes: int
    n_categories: np.ndarray  # per column; 0 for numbers
    has_gaps: np.ndarray  # per column


class Rows(NamedTuple):
    """Which rows are at which node, and with what weight."""

    ids: np.ndarray
    weights: np.ndarray
    spans: np.ndarray  # (nodes, 5)
    shares: np.ndarray  # per node: its part of the parent's rows that have no gap
    branches: np.ndarray  # per training row: where the latest `deal` sent it


class OutOfRoom(Exception):
    """Raised by a kernel whose arrays are full."""


def with_room[Result](attempt: Callable[[int], Result]) -> Result:
    """Call `attempt(room)` with ever more room. Gaps multiply rows by an unforeseeable factor."""
    room = 1
    while True:
        try:
            return attempt(room)
        except OutOfRoom:
            room *= 4


def rows_at_root(training: Training, n_nodes: int, room: int) -> Rows:
    n_rows = len(training.labels)
    ids, weights = np.empty(32 * room * n_rows, np.int32), np.empty(32 * room * n_rows)
    ids[:n_rows], weights[:n_rows] = np.arange(n_rows), training.weights
    spans = np.empty((n_nodes, 5), np.int64)
    spans[0] = 0, n_rows, 0, 0, n_rows
    return Rows(ids, weights, spans, np.empty(n_nodes), np.empty(n_rows, np.int32))


@inlined
def set_span(
    spans: np.ndarray, node: int, start: int, end: int, gaps_start: int, gaps_end: int, free: int
) -> None:
    span = spans[node]
    span[START], span[END], span[FREE] = start, end, free
    span[GAPS_START], span[GAPS_END] = gaps_start, gaps_end


@inlined
def lay_out(spans: np.ndarray, node: int, first: int, width: int, gaps: int) -> None:
    """Turn the children's sizes, counted in their END, into empty spans ready to be filled."""
    place = spans[node, START]
    for child in range(first, first + width):
        size = spans[child, END]
        set_span(spans, child, place, place, gaps, spans[node, END], spans[node, FREE])
        place += size


@inlined
def next_place(spans: np.ndarray, first: int, branch: int, gaps: int) -> tuple[int, int]:
    """Claim a place in a branch's span. Returns it, and the next place for a gap."""
    if branch == GAP:
        return gaps, gaps + 1
    place = spans[first + branch, END]
    spans[first + branch, END] = place + 1
    return place, gaps


@kernel
def collect(rows: Rows, node: int) -> tuple[int, int]:
    """Bring a node's rows, whole and fractional, into one stretch, and return its bounds."""
    span, share = rows.spans[node], rows.shares[node]
    if span[GAPS_START] < span[GAPS_END] and share > 0:
        end = span[FREE]
        if end + span[END] - span[START] + span[GAPS_END] - span[GAPS_START] > len(rows.ids):
            raise OutOfRoom
        for at in range(span[START], span[END]):
            rows.ids[end], rows.weights[end] = rows.ids[at], rows.weights[at]
            end += 1
        for at in range(span[GAPS_START], span[GAPS_END]):
            rows.ids[end], rows.weights[end] = rows.ids[at], rows.weights[at] * share
            end += 1
        set_span(rows.spans, node, span[FREE], end, 0, 0, end)
    return span[START], span[END]


@kernel
def deal(rows: Rows, table: ColumnValues, tree: Tree, node: int) -> None:
    """Sort a node's collected rows by branch, and tell each child where its part is."""
    ids, weights, spans, shares = rows.ids, rows.weights, rows.spans, rows.shares
    start, end, free = spans[node, START], spans[node, END], spans[node, FREE]
    if free + end - start > len(ids):
        raise OutOfRoom
    column, threshold, first = tree.feature[node], tree.threshold[node], tree.first_child[node]
    children = range(first, first + tree.n_children[node])
    for child in children:
        spans[child, END], shares[child] = 0, 0.0

    gaps, known = end, 0.0
    for at in range(start, end):
        row, weight = ids[at], weights[at]
        ids[free + at - start], weights[free + at - start] = row, weight
        branch = branch_of(value_at(table, row, column), threshold)
        rows.branches[row] = branch
        if branch == GAP:
            gaps -= 1
        else:
            spans[first + branch, END] += 1
            shares[first + branch] += weight
            known += weight

    for child in children:
        shares[child] /= known
    lay_out(spans, node, first, tree.n_children[node], gaps)
    for at in range(free, free + end - start):
        place, gaps = next_place(spans, first, rows.branches[ids[at]], gaps)
        ids[place], weights[place] = ids[at], weights[at]


@inlined
def count_classes(rows: Rows, node: int, labels: np.ndarray, counts: np.ndarray) -> None:
    """Add the weights of a node's collected rows to `counts`."""
    for at in range(rows.spans[node, START], rows.spans[node, END]):
        counts[labels[rows.ids[at]]] += rows.weights[at]


@inlined
def size_and_errors(counts: np.ndarray) -> tuple[float, float]:
    """The weight at a leaf, and how much of it is outside the commonest class."""
    size = most = 0.0
    for label in range(len(counts)):
        size += counts[label]
        most = max(most, counts[label])
    return size, size - most
