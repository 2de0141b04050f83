"""Choosing a node's test: the best gain ratio among tests of at least average gain.

The table is sorted once. Each distinct value of each column is a *level*, and each cell that is
not zero is an *entry*, `level << 32 | row`. A node's entries stay in order of level, so one pass
over them weighs every test, and a sparse table costs only its stored cells.
"""

import math
from typing import NamedTuple

import numpy as np

from fasttune.c45.rows import EPSILON, Training
from fasttune.c45.table import ColumnValues
from fasttune.compiling import inlined, kernel

ROW_BITS = 32
ROW_MASK = (1 << ROW_BITS) - 1
NO_TEST = -1.0


class Levels(NamedTuple):
    """The distinct values, by column and then ascending, with NaN last."""

    values: np.ndarray
    columns: np.ndarray
    starts: np.ndarray  # per column, and one more
    zeros: np.ndarray  # per column: the level of 0, if it has one


class Chooser(NamedTuple):
    """All that `choose_test` reads and scribbles on."""

    levels: Levels
    n_categories: np.ndarray
    in_average: np.ndarray  # per column: whether its gain counts towards the average
    min_leaf: float
    n_classes: int
    x_log_x: np.ndarray  # for whole numbers
    labels: np.ndarray  # per row at the node: its class, numbered among those present
    weights: np.ndarray  # per row at the node
    tally: np.ndarray  # flat (values at the node, classes present), for one column
    tallied: np.ndarray  # the level of each of those values
    sides: np.ndarray  # (2, classes): the weight with a known value, and that below a cut
    tests: np.ndarray  # (columns, 5): column, gain, gain ratio, the levels round the cut


def prepare(training: Training, min_leaf: float) -> tuple[Chooser, np.ndarray]:
    """The chooser for this table, and the root's entries."""
    levels, entries = _sort(training.table)
    n_rows, n_classes = len(training.labels), training.n_classes
    # Columns with a category for every few rows have inflated gains, which would skew the average.
    in_average = training.n_categories < 0.3 * training.weights.sum()
    whole = np.arange(n_rows + 1.0)
    most_levels = np.diff(levels.starts).max()
    chooser = Chooser(
        levels=levels,
        n_categories=training.n_categories,
        in_average=in_average | ~in_average.any(),
        min_leaf=float(min_leaf),
        n_classes=n_classes,
        x_log_x=whole * np.log2(np.maximum(whole, 1)),
        labels=np.empty(n_rows, np.int32),
        weights=np.empty(n_rows),
        tally=np.empty(most_levels * n_classes),
        tallied=np.empty(most_levels, np.int64),
        sides=np.empty((2, n_classes)),
        tests=np.empty((len(in_average), 5)),
    )
    return chooser, entries


def _sort(table: ColumnValues) -> tuple[Levels, np.ndarray]:
    n_columns = len(table.starts) - 1
    if table.dense:
        order = np.argsort(table.values.reshape(n_columns, -1)).ravel()
    else:
        order = np.lexsort((table.values, np.repeat(np.arange(n_columns), np.diff(table.starts))))
    most = len(order) + n_columns
    starts, zeros = np.zeros(n_columns + 1, np.int64), np.full(n_columns, -1)
    levels = Levels(np.empty(most), np.empty(most, np.int32), starts, zeros)
    entries = np.empty(len(order), np.int64)
    return levels, entries[: _list_entries(table, order, levels, entries)]


@kernel
def _list_entries(
    table: ColumnValues, order: np.ndarray, levels: Levels, entries: np.ndarray
) -> int:
    level, n_entries = -1, 0
    for column in range(len(levels.zeros)):
        start, end = table.starts[column], table.starts[column + 1]
        owes_zero = end - start < table.n_rows
        at = start
        while at < end or owes_zero:
            value, row = 0.0, 0
            if at < end:
                value = table.values[start + order[at] if table.dense else order[at]]
                row = order[at] if table.dense else table.rows[order[at]]
            if owes_zero and not value < 0:
                value, owes_zero = 0.0, False
            else:
                at += 1
            if level < levels.starts[column] or _precedes(levels.values[level], value):
                level += 1
            levels.values[level], levels.columns[level] = value, column
            if value == 0:
                levels.values[level], levels.zeros[column] = 0.0, level
            else:
                entries[n_entries] = level << ROW_BITS | row
                n_entries += 1
        levels.starts[column + 1] = level + 1
    return n_entries


@inlined
def _precedes(value: float, other: float) -> bool:
    return value < other or (math.isnan(other) and not math.isnan(value))


@kernel
def choose_test(
    chooser: Chooser, entries: np.ndarray, counts: np.ndarray, n_rows: int, size: float
) -> tuple[int, float]:
    """The column to test, or -1, and its threshold. `counts` weighs the classes present."""
    levels, tests = chooser.levels, chooser.tests
    n_tests, n_averaged, total_gain = 0, 0, 0.0
    end = 0
    while end < len(entries):
        start, column = end, levels.columns[entries[end] >> ROW_BITS]
        limit = levels.starts[column + 1] << ROW_BITS
        end = min(start + n_rows, len(entries))
        if entries[end - 1] >= limit:
            end = start
            while entries[end] < limit:
                end += 1
        n_values = _tally(chooser, entries[start:end], levels.zeros[column], counts, n_rows)
        if n_values < 2:
            continue
        if chooser.n_categories[column]:
            gain, split_bits, cut = _weigh_categories(chooser, n_values, len(counts), size)
        else:
            gain, split_bits, cut = _weigh_cuts(chooser, n_values, len(counts), size)
        if gain == NO_TEST:
            continue
        test = tests[n_tests]
        test[0], test[1], test[2] = column, gain, gain * size / split_bits
        test[3], test[4] = chooser.tallied[cut], chooser.tallied[cut + 1]
        n_tests += 1
        if chooser.in_average[column]:
            n_averaged += 1
            total_gain += gain

    best, best_ratio = -1, 0.0
    for at in range(n_tests if n_averaged else 0):
        if tests[at, 1] >= total_gain / n_averaged - 1e-3 and tests[at, 2] > best_ratio + EPSILON:
            best, best_ratio = at, tests[at, 2]
    if best < 0:
        return -1, np.nan
    chosen = int(tests[best, 0])
    if chooser.n_categories[chosen]:
        return chosen, np.nan
    return chosen, _threshold(levels.values, int(tests[best, 3]), int(tests[best, 4]))


@inlined
def _tally(
    chooser: Chooser, entries: np.ndarray, zero: int, counts: np.ndarray, n_rows: int
) -> int:
    """Weigh each class at each known value of one column, and return the number of values."""
    tally, tallied, known, width = chooser.tally, chooser.tallied, chooser.sides[0], len(counts)
    owes_zero = len(entries) < n_rows
    n_values, zero_at, at = 0, -1, 0
    while at < len(entries) or owes_zero:
        level = entries[at] >> ROW_BITS if at < len(entries) else zero
        if owes_zero and level >= zero:
            level, zero_at, owes_zero = zero, n_values, False
        base = n_values * width
        for label in range(width):
            tally[base + label] = 0.0
        while at < len(entries) and entries[at] >> ROW_BITS == level:
            row = entries[at] & ROW_MASK
            tally[base + chooser.labels[row]] += chooser.weights[row]
            at += 1
        tallied[n_values] = level
        n_values += 1

    has_gaps = math.isnan(chooser.levels.values[tallied[n_values - 1]])
    for label in range(width):
        if zero_at >= 0:
            rest = counts[label]
            for value in range(n_values):
                rest -= tally[value * width + label]
            tally[zero_at * width + label] = rest
        known[label] = counts[label] - (tally[(n_values - 1) * width + label] if has_gaps else 0.0)
    return n_values - has_gaps


@inlined
def _x_log_x(table: np.ndarray, x: float) -> float:
    whole = int(x)
    if whole == x and 0 <= whole < len(table):
        return table[whole]
    return x * math.log2(x) if x > EPSILON else 0.0


@inlined
def _size_and_bits(table: np.ndarray, counts: np.ndarray) -> tuple[float, float]:
    """The sum of the counts, and their entropy times that sum."""
    size = bits = 0.0
    for label in range(len(counts)):
        size += counts[label]
        bits -= _x_log_x(table, counts[label])
    return size, bits + _x_log_x(table, size)


@inlined
def _weigh_categories(
    chooser: Chooser, n_values: int, width: int, size: float
) -> tuple[float, float, int]:
    """The gain of one branch per category, and the split's own information times `size`."""
    table = chooser.x_log_x
    known, saved = _size_and_bits(table, chooser.sides[0, :width])
    split_bits = _x_log_x(table, size) - _x_log_x(table, size - known)
    n_large = 0
    for value in range(n_values):
        part, bits = _size_and_bits(table, chooser.tally[value * width : (value + 1) * width])
        saved -= bits
        split_bits -= _x_log_x(table, part)
        n_large += part > chooser.min_leaf - EPSILON
    if n_large < 2:
        return NO_TEST, 0.0, 0
    return (saved / size if saved > EPSILON else 0.0), split_bits, 0


@inlined
def _weigh_cuts(
    chooser: Chooser, n_values: int, width: int, size: float
) -> tuple[float, float, int]:
    """The same for the best cut of a numeric column, and the last value below that cut."""
    table, counts, below = chooser.x_log_x, chooser.sides[0, :width], chooser.sides[1]
    known, bits_before = _size_and_bits(table, counts)
    least = max(chooser.min_leaf, min(25.0, 0.1 * known / chooser.n_classes)) - EPSILON
    for label in range(width):
        below[label] = 0.0
    values, tallied = chooser.levels.values, chooser.tallied
    resolution = _resolution(chooser.levels, chooser.levels.columns[tallied[0]])
    n_cuts, left = 0, 0.0
    best, best_saved, best_left = 0, 0.0, 0.0
    for value in range(n_values - 1):
        for label in range(width):
            below[label] += chooser.tally[value * width + label]
            left += chooser.tally[value * width + label]
        if left < least or known - left < least:
            continue
        n_cuts += values[tallied[value]] + resolution < values[tallied[value + 1]]
        saved = bits_before - _x_log_x(table, left) - _x_log_x(table, known - left)
        for label in range(width):
            saved += _x_log_x(table, below[label]) + _x_log_x(table, counts[label] - below[label])
        if saved > best_saved + EPSILON * size:
            best, best_saved, best_left = value, saved, left
    # Release 8 charges a threshold the bits that it takes to say which cut was chosen.
    gain = (best_saved - math.log2(max(n_cuts, 1))) / size
    if gain < EPSILON:
        return NO_TEST, 0.0, 0
    split_bits = _x_log_x(table, size) - _x_log_x(table, size - known)
    return gain, split_bits - _x_log_x(table, best_left) - _x_log_x(table, known - best_left), best


@inlined
def _resolution(levels: Levels, column: int) -> float:
    """C4.5 counts no cut between values within 1e-5. A column in tiny units needs a finer limit."""
    lowest, highest = levels.starts[column], levels.starts[column + 1] - 1
    highest -= math.isnan(levels.values[highest])
    return min(1e-5, 1e-3 * (levels.values[highest] - levels.values[lowest]))


@inlined
def _threshold(values: np.ndarray, below: int, above: int) -> float:
    """The largest value in the whole training set that does not pass the middle of the cut."""
    middle = values[below] / 2 + values[above] / 2
    while below + 1 < above and values[below + 1] <= middle:
        below += 1
    return values[below]
