"""A feature's cut where sums are rounded, so that rows must be added in scikit-learn's order.

Its sort is not stable, and each starts from the order that the last one left. So every sort is
repeated here with the same outcome, on words that hold a rank above a row.
"""

from typing import Any

import numpy as np

from fasttune.compiling import compact
from fasttune.trees import rules
from fasttune.trees.intrinsics import LANES, choose, count_below, count_leading, shifted
from fasttune.trees.layout import CONSTANT, ROW, Cut
from fasttune.trees.rules import SQUARED_ERROR, are_apart


@compact
def ordered_cut(
    columns: Any, sample: Any, setting: Any, node: Any, sums: Any, column: Any, work: Any
) -> Cut:
    rows, size = shifted(work.rows, node.start), node.size
    ranks, values = shifted(columns.table, column.table), shifted(columns.values, column.values)
    lowest, highest, n_present = ROW, 0, size
    if setting.is_random:
        for i in range(size):
            rank: Any = np.int64(ranks[rows[i] & ROW])
            work.keys[i] = rank
            lowest, highest = min(lowest, rank), max(highest, rank)
    else:
        for i in range(size):
            rows[i] = np.int64(ranks[rows[i] & ROW]) << 32 | rows[i] & ROW
        if column.gap >= 0:
            n_present = _move_gaps_right(rows, size, column.gap)
        _sort(rows, n_present, column.common, work)
        lowest, highest = rows[0] >> 32, rows[size - 1] >> 32
    if lowest == highest or not are_apart(values[lowest], values[highest]):
        return CONSTANT

    best, threshold, n_left, first_right, gaps_left = -np.inf, 0.0, 0, 0, False
    first, last, has_gaps = 1, min(n_present, size - 1), highest == column.gap
    if setting.is_random:
        threshold, first_right, gaps_left = rules.draw_cut(work, values, size, lowest, highest)
        n_right = rules.count_right(column, first_right, gaps_left)
        first = last = split_in_order(rows, size, ranks, first_right, n_right)
    for turn in range(1 + (n_present < size)):
        if turn:
            for i in range(size):
                work.picked[i] = rows[i + n_present - size * (i + n_present >= size)]
            for i in range(size):
                rows[i] = work.picked[i]
            first, last = size - n_present + 1, size - 1
        proxy, at = _scan(sample, setting, node, sums, values, first, last, work)
        if proxy > best:
            best, n_left = proxy, at
            if not setting.is_random:
                threshold = rules.midpoint(values[rows[at - 1] >> 32], values[rows[at] >> 32])
                first_right, gaps_left = rows[at] >> 32, turn == 1
    return Cut(best, threshold, n_left, first_right, gaps_left if has_gaps else 2 * n_left > size)


@compact
def _scan(
    sample: Any, setting: Any, node: Any, sums: Any, values: Any, first: int, last: int, work: Any
) -> Any:
    """The best proxy of the cuts that leave from `first` to `last` rows on the left, and where."""
    rows, size, left = shifted(work.rows, node.start), node.size, work.left_sums
    criterion, is_random = setting.criterion, setting.is_random
    lightest, w, total = setting.min_weight * sample.total_weight, sums[0], sums[1]
    best, at, old, w_left, amount = -np.inf, 0, 0, 0.0, 0.0
    new, last = max(first, setting.min_leaf) - 1, min(last, size - setting.min_leaf)
    while new < last:
        new += 1
        lower, upper = rows[new - 1] >> 32, rows[new] >> 32
        if lower == upper:
            new += count_leading(shifted(rows, new), lower) - 1
            continue
        if not (is_random or are_apart(values[lower], values[upper])):
            continue
        w_left, amount = move_cut(sample, rows, size, sums, old, new, w_left, amount, left)
        old = new
        if criterion == SQUARED_ERROR:
            proxy = rules.pair_proxy(SQUARED_ERROR, amount, total, w_left, w)
        else:
            proxy = rules.class_proxy(criterion, left, sums, sample.n_classes + 1, w_left, w)
        proxy = choose((w_left < lightest) | (w - w_left < lightest), -np.inf, proxy)
        best, at = choose(proxy > best, proxy, best), choose(proxy > best, new, at)
    return best, at


@compact
def move_cut(
    sample: Any,
    rows: Any,
    size: int,
    sums: Any,
    old: int,
    new: int,
    w_left: float,
    amount: float,
    left: Any,
) -> Any:
    """The left side's weight and Σwy, with its classes' weights in `left`, once the cut has moved.

    If that is less work, scikit-learn starts from the node's sums and takes the right side away.
    """
    place, count, step = old, new - old, 1
    if count > size - new:
        place, count, step, w_left, amount = size - 1, size - new, -1, sums[0], sums[1]
    if sample.n_classes and (step < 0 or old == 0):
        for c in range(1, sample.n_classes + 1):
            left[c] = sums[c] if step < 0 else 0.0
    for i in range(count):
        row = rows[place + i * step] & ROW
        weight = sample.weights[row] * step
        w_left += weight
        if sample.n_classes:
            left[int(sample.targets[row]) + 1] += weight
        else:
            amount += weight * sample.targets[row]
    return w_left, amount


@compact
def split_in_order(rows: Any, size: int, ranks: Any, first_right: int, n_right: int) -> Any:
    """Move the rows that go left to the front, and count them. A row's side becomes its rank."""
    for i in range(size):
        row = rows[i] & ROW
        rows[i] = rules.is_among(ranks[row], first_right, n_right) << 32 | row
    return _partition(rows, size, 0)[1]


@compact
def _move_gaps_right(rows: Any, size: int, gap: int) -> int:
    i = 0
    while i < size:
        if rows[size - 1] >> 32 == gap:
            size -= 1
            continue
        if rows[i] >> 32 == gap:
            size -= 1
            rows[i], rows[size] = rows[size], rows[i]
        i += 1
    return size


@compact
def _sort(rows: Any, size: int, common: int, work: Any) -> None:
    """Introsort: three-way quicksort, then heapsort if that goes on too long, or insertion."""
    waiting, n_waiting, start, turns = work.waiting, 0, 0, 0
    while size >> (turns // 2 + 1):
        turns += 2
    while True:
        part = shifted(rows, start)
        if size >= LANES and turns:
            turns -= 1
            a, b, c = part[0] >> 32, part[size // 2] >> 32, part[size - 1] >> 32
            pivot = max(min(a, b), min(max(a, b), c))
            if pivot == common:
                n_less, above = _partition_runs(part, size, pivot)
            else:
                n_less, above = _partition(part, size, pivot)
            waiting[n_waiting], waiting[n_waiting + 1] = start + above, size - above
            waiting[n_waiting + 2] = turns
            n_waiting, size = n_waiting + 3, n_less
            continue
        if size >= LANES:
            _heapsort(part, size)
        elif size > 1:
            _sort_few(part, size, work)
        if n_waiting == 0:
            return
        n_waiting -= 3
        start, size, turns = waiting[n_waiting], waiting[n_waiting + 1], waiting[n_waiting + 2]


@compact
def _partition_runs(rows: Any, size: int, pivot: int) -> Any:
    """Dijkstra's partition. Gives the places where the equal ranks start and end."""
    i, n_less, above = 0, 0, size
    while i < above:
        n_equal = count_leading(shifted(rows, i), pivot)
        i += n_equal
        if n_equal == 8 or i >= above:
            continue
        row = rows[i]
        if row >> 32 < pivot:
            rows[i], rows[n_less] = rows[n_less], row
            i, n_less = i + 1, n_less + 1
        else:
            above -= 1
            rows[i], rows[above] = rows[above], row
    return n_less, above


@compact
def _partition(rows: Any, size: int, pivot: int) -> Any:
    """The same with no branches, for when few ranks equal the pivot. Place i is a hole."""
    i, n_less, above, row, front, back = 0, 0, size, rows[0], rows[1], rows[size - 1]
    for _ in range(size):
        is_less, is_more = row < pivot << 32, row > (pivot << 32 | ROW)
        hole, following = i, choose(is_more, back, front)
        i, above = i + 1 - is_more, above - is_more
        # Both rows that may come next are read a turn early, so that no turn waits for memory.
        front, back = rows[i + 1], rows[above - 1]
        rows[hole] = rows[n_less]
        rows[choose(is_more, above, choose(is_less, n_less, hole))] = row
        n_less, row = n_less + is_less, following
    return n_less, above


@compact
def _sort_few(rows: Any, size: int, work: Any) -> None:
    """Insertion is stable, so a row's place is the number that are lower, or equal and earlier."""
    for i in range(LANES):
        work.keys[i] = 2**31 - 1
    for i in range(size):
        work.picked[i], work.keys[i] = rows[i], (rows[i] >> 32) * LANES + i
    for i in range(size):
        rows[count_below(work.keys, work.keys[i])] = work.picked[i]


@compact
def _heapsort(rows: Any, size: int) -> None:
    # The first turns build the heap, and each later one takes its top.
    for turn in range(size // 2 + size - 1, 0, -1):
        parent, end = turn - size, size
        if turn < size:
            rows[0], rows[turn] = rows[turn], rows[0]
            parent, end = 0, turn
        while True:
            top = parent
            for child in range(2 * parent + 1, min(2 * parent + 3, end)):
                top = choose(rows[top] >> 32 < rows[child] >> 32, child, top)
            if top == parent:
                break
            rows[parent], rows[top] = rows[top], rows[parent]
            parent = top
