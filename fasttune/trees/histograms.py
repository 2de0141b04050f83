"""A feature's cut where all sums are whole numbers, so that rows may be added in any order."""

from typing import Any

import numpy as np

from fasttune.compiling import compact
from fasttune.trees import rules
from fasttune.trees.intrinsics import LANES, add_pair, choose, count_below, count_bits, shifted
from fasttune.trees.layout import CONSTANT, ROW, Cut
from fasttune.trees.rules import ENTROPY, GINI, SQUARED_ERROR, are_apart, is_among

# A bin starts with a tally: 2³² for each row, plus its weight. A PAIR then holds Σwy, and a wider
# bin each class's weight. A row's two `shares` are its tally, and its wy or its class's slot.
PAIR = 2
_ABOVE_ALL = 2**31 - 1


@compact
def describe_node(sample: Any, criterion: int, node: Any, sums: Any, work: Any) -> None:
    """Fill in the node's own bin, and give its rows slots among the classes that are left."""
    total, slot_of, width = work.node_bin, work.left_bin, 1
    total[0] = (node.size << 32) + int(sums[0])
    for c in range(1, sample.n_classes + 1):
        slot_of[c], total[width] = width, int(sums[c])
        width += sums[c] > 0
    if criterion == SQUARED_ERROR or (criterion == GINI and width == 3):
        total[1], width = int(sums[1]) if criterion == SQUARED_ERROR else total[2], PAIR
    if width == node.width:
        return
    node.width = width
    for i in range(node.start, node.start + node.size):
        row = work.rows[i]
        weight, y = int(sample.weights[row]), int(sample.targets[row])
        if criterion != SQUARED_ERROR:
            y = slot_of[y + 1] - (width == PAIR)
        work.shares[2 * row] = ROW + 1 + weight
        work.shares[2 * row + 1] = weight * y if width == PAIR else y


@compact
def histogram_cut(columns: Any, setting: Any, node: Any, column: Any, work: Any) -> Cut:
    rows, n_keys, lowest, highest = _pick(columns, node, column, work)
    values, width = shifted(columns.values, column.values), node.width
    if lowest == highest or not are_apart(values[lowest], values[highest]):
        return CONSTANT
    has_gaps, has_common = highest == column.gap, rows[n_keys - 1] == columns.n_rows
    proxy, threshold, n_left, first, gaps_left = -np.inf, 0.0, 0, highest, False
    if setting.is_random or (highest == lowest + 1 and not has_gaps):
        threshold = rules.midpoint(values[lowest], values[highest])
        if setting.is_random:
            threshold, first, gaps_left = rules.draw_cut(work, values, n_keys, lowest, highest)
        n_right = rules.count_right(column, first, gaps_left)
        proxy, n_left = _cut_at(setting, node, rows, n_keys, has_common, first, n_right, work)
    else:
        ranks, n_bins, last = _fill_bins(rows, n_keys, lowest, highest, width, work)
        for slot in range(width * has_common):
            rest = work.node_bin[slot]
            for b in range(n_bins):
                rest -= work.bins[b * width + slot]
            work.bins[last * width + slot] = rest
        for turn in range(1 + has_gaps):
            # On the second turn, the gaps' bin starts on the left. On the first, an empty one does.
            other, after, count = _scan(setting, node, values, ranks, n_bins - turn, work)
            if other > proxy:
                before = after - 1
                while work.bins[before * width] == 0:
                    before -= 1
                threshold = rules.midpoint(values[ranks[before]], values[ranks[after]])
                proxy, n_left, first, gaps_left = other, count, ranks[after], turn == 1
        for i in range(n_bins * width):
            work.bins[i] = 0
    return Cut(proxy, threshold, n_left, first, choose(has_gaps, gaps_left, 2 * n_left > node.size))


@compact
def _pick(columns: Any, node: Any, column: Any, work: Any) -> Any:
    """The node's rows, their number, and their least and greatest rank. Ranks go in `work.keys`.

    In a listed column, one last row that weighs nothing stands for all with the common value.
    """
    rows, size, keys, picked = shifted(work.rows, node.start), node.size, work.keys, work.picked
    ranks, common = shifted(columns.table, column.table), column.common
    n_keys, lowest, highest = 0, _ABOVE_ALL, 0
    if common < 0:
        for i in range(size):
            rank: Any = np.int64(ranks[rows[i]])
            keys[i] = rank
            lowest, highest = min(lowest, rank), max(highest, rank)
        return rows, size, lowest, highest
    if column.n_listed < 2 * size + 16 or column.table < 0:
        listed, stamp = shifted(columns.listed, 2 * column.listed), node.stamp
        for i in range(column.n_listed):
            row = listed[2 * i]
            picked[n_keys], keys[n_keys] = row, listed[2 * i + 1]
            n_keys += work.stamps[row] == stamp
    else:
        for i in range(size):
            row, rank = rows[i], np.int64(ranks[rows[i]])
            picked[n_keys], keys[n_keys] = row, rank
            n_keys += rank != common
    if n_keys == 0:
        return picked, 0, 0, 0
    picked[n_keys], keys[n_keys] = columns.n_rows, common
    n_keys += n_keys < size
    for i in range(n_keys):
        lowest, highest = min(lowest, keys[i]), max(highest, keys[i])
    return picked, n_keys, lowest, highest


@compact
def _cut_at(
    setting: Any, node: Any, rows: Any, n_keys: int, has_common: bool, first: int, n: int, work: Any
) -> Any:
    """The proxy, and the rows on the left, if the `n` ranks from `first` on go right."""
    side, total, width, keys = work.left_bin, work.node_bin, node.width, work.keys
    # Only the side without the common value can be added up.
    adds_left = has_common & is_among(keys[n_keys - 1], first, n)
    if adds_left:
        first, n = first + n, 2**32 - n
    tally = amount = 0
    if width == PAIR:
        for i in range(n_keys):
            shares, mask = shifted(work.shares, 2 * rows[i]), -is_among(keys[i], first, n)
            tally, amount = tally + (shares[0] & mask), amount + (shares[1] & mask)
    else:
        for slot in range(width):
            side[slot] = 0
        for i in range(n_keys):
            shares = shifted(work.shares, 2 * rows[i])
            share = choose(is_among(keys[i], first, n) == 1, shares[0], 0)
            tally += share
            side[shares[1]] += share & ROW
    # With whole sums, the proxy is the same whichever side is called the left.
    count, w_side, w = tally >> 32, tally & ROW, total[0] & ROW
    if min(count, node.size - count) < setting.min_leaf:
        return -np.inf, 0
    if width == PAIR:
        proxy = rules.pair_proxy(setting.criterion, amount, total[1], w_side, w)
    else:
        proxy = rules.class_proxy(setting.criterion, side, total, width, float(w_side), float(w))
    return proxy, choose(adds_left, count, node.size - count)


@compact
def _fill_bins(rows: Any, n_keys: int, lowest: int, highest: int, width: int, work: Any) -> Any:
    """Add up the rows by rank, with no sort. Gives the bins' ranks and count, and the last's bin.

    Bins ascend by rank, and some may stay empty. Of three ways to number them, take the cheapest.
    """
    keys, span, b, top = work.keys, highest - lowest, 0, 0
    if span <= n_keys:
        for i in range(n_keys):
            b = keys[i] - lowest
            _add(rows[i], b, width, work)
        return shifted(work.all_ranks, lowest), span + 1, b
    if n_keys <= 2 * LANES or 2 * n_keys * n_keys < span:
        # A row's bin is the number of rows that rank below it.
        for i in range(LANES):
            keys[n_keys + i] = _ABOVE_ALL
        for i in range(n_keys):
            b = count_below(keys, keys[i])
            for start in range(LANES, n_keys, LANES):
                b += count_below(shifted(keys, start), keys[i])
            work.bin_ranks[b], top = keys[i], max(top, b)
            _add(rows[i], b, width, work)
        return work.bin_ranks, top + 1, b
    # A row's bin is the number of ranks in use below its own.
    for i in range(n_keys):
        work.used[keys[i] >> 6] |= 1 << (keys[i] & 63)
    for word in range(lowest >> 6, (highest >> 6) + 1):
        work.used_before[word] = top
        top += count_bits(work.used[word])
    for i in range(n_keys):
        key = keys[i]
        b = work.used_before[key >> 6] + count_bits(work.used[key >> 6] & ~(-1 << (key & 63)))
        work.bin_ranks[b] = key
        _add(rows[i], b, width, work)
    for word in range(lowest >> 6, (highest >> 6) + 1):
        work.used[word] = 0
    return work.bin_ranks, top, b


@compact
def _add(row: int, b: int, width: int, work: Any) -> None:
    shares = shifted(work.shares, 2 * row)
    if width == PAIR:
        add_pair(shifted(work.bins, PAIR * b), shares[0], shares[1])
    else:
        tally, slot = shares[0], shares[1]
        work.bins[b * width] += tally
        work.bins[b * width + slot] += tally & ROW


@compact
def _scan(setting: Any, node: Any, values: Any, ranks: Any, n_bins: int, work: Any) -> Any:
    """The first best proxy, the bin that follows its cut, and the number of rows on the left."""
    if node.width != PAIR:
        return _scan_classes(setting, node, values, ranks, n_bins, work)
    bins, criterion, least = work.bins, setting.criterion, setting.min_leaf
    w, total, n_allowed = work.node_bin[0] & ROW, work.node_bin[1], node.size - 2 * least + 1
    tally, amount = bins[2 * n_bins] + bins[0], bins[2 * n_bins + 1] + bins[1]
    best, at, previous = -np.inf, 0, values[ranks[0]]
    for b in range(1, n_bins):
        if bins[2 * b] == 0:
            continue
        value = values[ranks[b]]
        if are_apart(previous, value) and is_among(tally >> 32, least, n_allowed):
            proxy = rules.pair_proxy(criterion, amount, total, tally & ROW, w)
            best, at = choose(proxy > best, proxy, best), choose(proxy > best, tally & ~ROW | b, at)
        tally, amount, previous = tally + bins[2 * b], amount + bins[2 * b + 1], value
    return best, at & ROW, at >> 32


@compact
def _scan_classes(setting: Any, node: Any, values: Any, ranks: Any, n_bins: int, work: Any) -> Any:
    """Entropy is first estimated from a table, to spare most logarithms."""
    bins, width, left, total = work.bins, node.width, work.left_bin, work.node_bin
    least, is_gini, x_log_x = setting.min_leaf, setting.criterion == GINI, work.x_log_x
    start = shifted(bins, n_bins * width)
    w, n_allowed, tally, previous = total[0] & ROW, node.size - 2 * least + 1, start[0], 0
    best, at, n_left = -np.inf, 0, 0
    for slot in range(width):
        left[slot] = start[slot]
    for b in range(1, n_bins):
        work.bin_proxies[b] = -np.inf
        if bins[b * width] == 0:
            continue
        added = shifted(bins, previous * width)
        tally += added[0]
        w_left = tally & ROW
        if is_gini:
            on_left = on_right = 0
            for slot in range(1, width):
                left[slot] = weight = left[slot] + added[slot]
                on_left += weight * weight
                on_right += (total[slot] - weight) * (total[slot] - weight)
            proxy = rules.gini_proxy(on_left, on_right, float(w_left), float(w - w_left))
        else:
            proxy = -x_log_x[w_left] - x_log_x[w - w_left]
            for slot in range(1, width):
                left[slot] = weight = left[slot] + added[slot]
                proxy += x_log_x[weight] + x_log_x[total[slot] - weight]
        allowed = are_apart(values[ranks[previous]], values[ranks[b]])
        allowed &= is_among(tally >> 32, least, n_allowed) == 1
        work.bin_proxies[b] = proxy = choose(allowed, proxy, -np.inf)
        at, n_left = choose(proxy > best, b, at), choose(proxy > best, tally >> 32, n_left)
        best, previous = choose(proxy > best, proxy, best), b
    if is_gini or n_left == 0:
        return best, at, n_left

    # Neither an estimate nor scikit-learn's proxy is off by a fiftieth of this margin.
    bar, best, n_added = best - 1e-12 * width * w, -np.inf, 0
    for slot in range(width):
        left[slot] = start[slot]
    for b in range(1, n_bins):
        if work.bin_proxies[b] >= bar:
            for slot in range(width):
                weight = left[slot]
                for earlier in range(n_added, b):
                    weight += bins[earlier * width + slot]
                left[slot] = weight
            n_added = b
            proxy = rules.class_proxy(ENTROPY, left, total, width, float(left[0] & ROW), float(w))
            if proxy > best:
                best, at, n_left = proxy, b, left[0] >> 32
    return best, at, n_left
