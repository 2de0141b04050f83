"""Growing one tree on gradients and Hessians, as XGBoost's `hist` method does on one thread.

XGBoost adds float32 numbers in float64. Mostly no such sum is rounded, and `is_exact` says so.
Then a common bin is what the others leave over, and empty bins are dropped. Otherwise every bin
is added up in XGBoost's own order.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttune.compiling import compact
from fasttune.trees.intrinsics import add_pair, choose, shifted
from fasttune.trees.rules import is_among

_EPSILON = np.finfo(np.float64).eps


class BinSplit(NamedTuple):
    """The sums are the left child's, then the right one's."""

    gain: float
    feature: int
    first_right: int  # as a cell of the table
    gaps_left: bool
    g_left: float
    h_left: float
    g_right: float
    h_right: float


@compact
def grow_on_gradients(
    data: Any, booster: Any, size: int, n_chosen: int, margins: Any, work: Any
) -> None:
    """Learn from the first `size` of `work.rows`, and add each row's leaf to its margin."""
    is_exact, top = _plant(data, size, n_chosen, work), 0
    while top >= 0:
        node = work.nodes[top]
        split = _best_split(data, booster, top, work)
        least = _EPSILON * _score(booster, node.g, node.h)
        if not split.gain > least or split.gain < booster.min_split_loss:
            _close(booster, node, margins, work)
            top -= 1
            continue
        # The child that is added up goes on top. The other one takes its parent's place.
        added = work.nodes[top + 1]
        column = shifted(data.table, split.feature * data.n_rows)
        n_left = _divide(shifted(work.rows, node.start), node.size, column, split, work)
        n_riders = _divide(shifted(work.rows, node.riders), node.n_riders, column, split, work)
        adds_right = 2 * n_left > node.size if is_exact else split.h_right < split.h_left
        start, riders, n_right = node.start, node.riders, node.size - n_left
        n_right_riders, depth = node.n_riders - n_riders, node.depth + 1
        left, right = work.nodes[top + 1 - adds_right], work.nodes[top + adds_right]
        left.start, left.size, left.riders, left.n_riders = start, n_left, riders, n_riders
        right.start, right.size = start + n_left, n_right
        right.riders, right.n_riders = riders + n_riders, n_right_riders
        left.g, left.h, right.g, right.h = split.g_left, split.h_left, split.g_right, split.h_right
        left.depth = right.depth = depth
        if depth < booster.max_depth and max(left.h, right.h) >= 2 * booster.min_child_weight:
            _add_rows(data, added, is_exact, work)
            _share_bins(data, top, is_exact, work)
            top += 1
        else:
            _close(booster, left, margins, work)
            _close(booster, right, margins, work)
            top -= 1


@compact
def _plant(data: Any, size: int, n_chosen: int, work: Any) -> bool:
    """Open the root. Gives whether all sums of these gradients and Hessians are exact."""
    g = h = g_bound = 0.0
    for row in range(data.n_training):
        g, h = g + work.pairs[2 * row], h + work.pairs[2 * row + 1]
        g_bound += abs(work.pairs[2 * row])
    # A number that survives being added to a bound on all sums loses no bit in any of them.
    is_exact = True
    for row in range(data.n_training):
        a, b = abs(work.pairs[2 * row]), work.pairs[2 * row + 1]
        is_exact &= ((a + g_bound) - g_bound == a) & ((b + h) - h == b)
    root = work.nodes[0]
    root.start, root.size, root.riders, root.n_riders = 0, size, size, data.n_rows - size
    root.depth, root.n_features = 0, n_chosen
    for i in range(2 * data.n_bins):
        work.totals[i] = 0
    _add_rows(data, root, is_exact, work)
    if data.is_complete and not is_exact:
        g, h = 0.0, 0.0
        for b in range(data.first_bins[1]):
            g, h = g + work.totals[2 * b], h + work.totals[2 * b + 1]
    root.g, root.h, end = g, h, 0
    for place in range(n_chosen):
        feature, start = work.chosen[place], end
        for b in range(data.first_bins[feature], data.first_bins[feature + 1]):
            work.bins[end] = b
            end += 1
        if is_exact:
            _fill_common(data.common_bins[feature], work.bins, start, end, root, work.totals)
        for i in range(start, end):
            total = shifted(work.totals, 2 * work.bins[i])
            work.sums[2 * i], work.sums[2 * i + 1] = total[0], total[1]
            total[0] = total[1] = 0
        work.features[place], work.ends[place] = feature, end
    return is_exact


@compact
def _add_rows(data: Any, node: Any, is_exact: bool, work: Any) -> None:
    ends = data.commons_start if is_exact else shifted(data.starts, 1)
    for i in range(node.start, node.start + node.size):
        row = work.rows[i]
        g, h = work.pairs[2 * row], work.pairs[2 * row + 1]
        for entry in range(data.starts[row], ends[row]):
            add_pair(shifted(work.totals, 2 * data.entries[entry]), g, h)


@compact
def _fill_common(common: int, bins: Any, start: int, end: int, node: Any, totals: Any) -> None:
    if common >= 0:
        g, h = node.g, node.h
        for i in range(start, end):
            g, h = g - totals[2 * bins[i]], h - totals[2 * bins[i] + 1]
        totals[2 * common], totals[2 * common + 1] = g, h


@compact
def _share_bins(data: Any, top: int, is_exact: bool, work: Any) -> None:
    """Of the bins at `top`, give `totals` to the next node, and leave the rest."""
    rest, added = work.nodes[top], work.nodes[top + 1]
    features, ends, bins, sums = _stretch(data, top, work)
    added_features, added_ends, added_bins, added_sums = _stretch(data, top + 1, work)
    n_features, start, n_rest, n_added = rest.n_features, 0, 0, 0
    rest.n_features = added.n_features = 0
    for place in range(n_features):
        feature, end, rest_start, added_start = features[place], ends[place], n_rest, n_added
        common = data.common_bins[feature] if is_exact else -1
        _fill_common(common, bins, start, end, added, work.totals)
        for i in range(start, end):
            b = bins[i]
            total = shifted(work.totals, 2 * b)
            g, h = total[0], total[1]
            total[0] = total[1] = 0
            g_rest, h_rest = sums[2 * i] - g, sums[2 * i + 1] - h
            added_bins[n_added], added_sums[2 * n_added], added_sums[2 * n_added + 1] = b, g, h
            bins[n_rest], sums[2 * n_rest], sums[2 * n_rest + 1] = b, g_rest, h_rest
            n_added += (h != 0) | (g != 0) | (not is_exact)
            n_rest += (h_rest != 0) | (g_rest != 0) | (not is_exact)
        start = end
        n_rest = _list_feature(rest, features, ends, bins, feature, common, rest_start, n_rest)
        n_added = _list_feature(
            added, added_features, added_ends, added_bins, feature, common, added_start, n_added
        )


@compact
def _list_feature(
    node: Any, features: Any, ends: Any, bins: Any, feature: int, common: int, start: int, end: int
) -> Any:
    """Keep the feature, unless all rows are in its common bin. Gives where the node's bins end."""
    is_kept = (end > start + 1) | ((end > start) & (bins[start] != common))
    features[node.n_features], ends[node.n_features] = feature, end
    node.n_features += is_kept
    return choose(is_kept, end, start)


@compact
def _stretch(data: Any, place: int, work: Any) -> Any:
    features, bins = place * data.n_features, place * data.n_bins
    return (
        shifted(work.features, features),
        shifted(work.ends, features),
        shifted(work.bins, bins),
        shifted(work.sums, 2 * bins),
    )


@compact
def _best_split(data: Any, booster: Any, top: int, work: Any) -> BinSplit:
    """The first of the best, with gains rounded to float32."""
    node, best = work.nodes[top], BinSplit(0.0, 0, 0, False, 0.0, 0.0, 0.0, 0.0)
    features, ends, bins, sums = _stretch(data, top, work)
    g_all, h_all, lightest = node.g, node.h, np.float64(booster.min_child_weight)
    ridge, start = np.float64(booster.reg_lambda), 0
    before = _score(booster, g_all, h_all)
    bar = before * (1 - 1e-12)
    for place in range(node.n_features * (h_all >= 1.999 * lightest)):
        feature: Any = np.int64(features[place])
        end, i, step = ends[place], start, 1
        # The gaps first go right. If there are any, the bins are then walked backwards.
        while True:
            g = h = 0.0
            for _ in range(end - start):
                g, h = g + sums[2 * i], h + sums[2 * i + 1]
                g_other, h_other = g_all - g, h_all - h
                a, b = h + ridge, h_other + ridge
                # A bound on the gain, which takes no division, rules out nearly every bin.
                may_win = g * g * b + g_other * g_other * a > bar * a * b
                if may_win and min(h, h_other) >= lightest and min(h, h_other) > 0:
                    after = _score(booster, g, h) + _score(booster, g_other, h_other)
                    gain = np.float64(np.float32(after - before))
                    if best.gain < gain < np.inf:
                        cell, bar = bins[i] - data.first_bins[feature] + 1, (before + gain)
                        bar *= 1 - 1e-12
                        if step > 0:
                            best = BinSplit(gain, feature, cell + 1, False, g, h, g_other, h_other)
                        else:
                            best = BinSplit(gain, feature, cell, True, g_other, h_other, g, h)
                i += step
            if step < 0 or (g == g_all) & (h == h_all):
                break
            i, step = end - 1, -1
        start = end
    return best


@compact
def _shrunk(booster: Any, g: float) -> float:
    return max(g - booster.reg_alpha, 0.0) + min(g + booster.reg_alpha, 0.0)


@compact
def _score(booster: Any, g: float, h: float) -> float:
    g = _shrunk(booster, g)
    return g * g / (h + booster.reg_lambda) if h > 0 else 0.0


@compact
def _divide(rows: Any, size: int, column: Any, split: BinSplit, work: Any) -> int:
    """Move the rows that go left to the front, each side in its old order, and count them."""
    n_left, lowest = 0, 1 - split.gaps_left
    for i in range(size):
        row = rows[i]
        rows[n_left] = work.spare[i - n_left] = row
        n_left += is_among(column[row], lowest, split.first_right - lowest)
    for i in range(size - n_left):
        rows[n_left + i] = work.spare[i]
    return n_left


@compact
def _close(booster: Any, node: Any, margins: Any, work: Any) -> None:
    weight = -_shrunk(booster, node.g) / (node.h + booster.reg_lambda) if node.h > 0 else 0.0
    leaf = np.float32(weight) * booster.learning_rate
    for i in range(node.start, node.start + node.size):
        margins[work.rows[i]] += leaf
    for i in range(node.riders, node.riders + node.n_riders):
        margins[work.rows[i]] += leaf
