"""Growing one tree as scikit-learn does: depth first, left child first, with its random draws."""

from math import isnan
from typing import Any

import numpy as np

from fasttune.compiling import compact
from fasttune.trees import rules
from fasttune.trees.histograms import describe_node, histogram_cut
from fasttune.trees.intrinsics import choose, copy_over, shifted
from fasttune.trees.layout import NO_CUT, ROW, Cut
from fasttune.trees.ordering import move_cut, ordered_cut, split_in_order

_EPSILON = np.finfo(np.float64).eps


@compact
def grow(columns: Any, sample: Any, setting: Any, tree: Any, work: Any) -> Any:
    """Gives the number of nodes, and the greatest depth and least size at which it sought a cut."""
    _plant(columns, sample, setting, tree, work)
    work.pending[0] = 0
    n_pending, n_nodes, n_seen, deepest, smallest = 1, 1, 0, -1, ROW
    while n_pending:
        n_pending -= 1
        index = work.pending[n_pending]
        node, sums = tree.nodes[index], shifted(tree.sums, index * tree.n_sums)
        tree.left[index], tree.order[n_seen] = 0, index
        n_seen += 1
        is_small = node.size < setting.min_split
        is_light = sums[0] < 2 * (setting.min_weight * sample.total_weight)
        if (node.depth >= setting.max_depth) | is_small | is_light | (node.impurity <= _EPSILON):
            continue
        deepest, smallest = max(deepest, node.depth), min(smallest, node.size)
        feature, cut, is_last = _find_split(columns, sample, setting, node, sums, work)
        if cut.n_left == 0:
            continue
        tree.feature[index], tree.threshold[index] = feature, cut.threshold
        tree.gaps_left[index] = cut.gaps_left
        # Trying a random cut has already put the rows in order.
        if sample.is_whole or not (setting.is_random and is_last):
            _divide_rows(columns, sample, node, columns.each[feature], cut, work)
        fall = _add_children(sample, setting, tree, index, n_nodes, cut.n_left, work)
        if fall + _EPSILON < setting.min_decrease:
            continue
        if node.identity:
            identity = _identify_children(node.identity * columns.n_features + feature, cut, work)
            tree.nodes[n_nodes].identity, tree.nodes[n_nodes + 1].identity = identity, identity + 1
        tree.left[index] = n_nodes
        work.pending[n_pending], work.pending[n_pending + 1] = n_nodes + 1, n_nodes
        n_pending, n_nodes = n_pending + 2, n_nodes + 2
    return n_nodes, deepest, smallest


@compact
def _plant(columns: Any, sample: Any, setting: Any, tree: Any, work: Any) -> None:
    work.generator[0] = max(sample.seed, 1)
    for feature in range(columns.n_features):
        work.features[feature] = feature
    size = 0
    for row in range(columns.n_rows):
        work.rows[size], work.stamps[row] = row, -1
        size += sample.weights[row] != 0
    root, sums = tree.nodes[0], tree.sums
    root.size, root.parent = size, -1
    root.start = root.depth = root.n_constant = root.stamp = root.width = root.identity = 0
    if sample.identity and not setting.is_random and setting.max_features == columns.n_features:
        root.identity = sample.identity + setting.criterion
    _add_up(sample, root, sums, tree.n_sums, work)
    w = sums[0]
    root.impurity, _ = rules.impurities(setting.criterion, sums, sums, tree.n_sums, w, w)


@compact
def _add_up(sample: Any, node: Any, sums: Any, n_sums: int, work: Any) -> None:
    """Find the node's sums, and stamp its rows."""
    for i in range(n_sums):
        sums[i] = 0
    stamp, w, total, squares = node.stamp, 0.0, 0.0, 0.0
    for i in range(node.start, node.start + node.size):
        row = work.rows[i] & ROW
        weight, target = sample.weights[row], sample.targets[row]
        work.stamps[row] = stamp
        w += weight
        if sample.n_classes:
            sums[int(target) + 1] += weight
        else:
            total, squares = total + weight * target, squares + weight * target * target
    sums[0] = w
    if not sample.n_classes:
        sums[1], sums[2] = total, squares


@compact
def _find_split(columns: Any, sample: Any, setting: Any, node: Any, sums: Any, work: Any) -> Any:
    """The best of the features drawn, its cut, and whether it was the last to be looked at.

    `features` starts with those that an ancestor found constant, the drawn ones first. Next come
    those found constant here, then the undrawn, and from `end` on those that were drawn and vary.
    """
    if sample.is_whole:
        describe_node(sample, setting.criterion, node, sums, work)
    features, n_known, end = work.features, node.n_constant, columns.n_features
    n_draws = n_known_drawn = n_found = chosen = feature = 0
    best, (entry, is_known, bar) = NO_CUT, _recall(sample, setting, node, work)
    known, proxies = work.known_nodes[entry], shifted(work.known_proxies, entry * end)
    while end > n_known + n_found and (n_draws < setting.max_features or end == columns.n_features):
        n_draws += 1
        choices = np.uint32(end - n_found - n_known_drawn)
        place = n_known_drawn + np.int64(np.uint32(rules.draw(work)) % choices)
        if place < n_known:
            features[place], features[n_known_drawn] = features[n_known_drawn], features[place]
            n_known_drawn += 1
            continue
        place += n_found
        feature = features[place]
        proxy, column = proxies[feature] if is_known else 0.0, columns.each[feature]
        if not is_known or (proxy >= bar) & (proxy > best.proxy):
            if sample.is_whole:
                cut = histogram_cut(columns, setting, node, column, work)
            else:
                cut = ordered_cut(columns, sample, setting, node, sums, column, work)
            proxy = cut.proxy
            if proxy > best.proxy:
                best, chosen = cut, feature
            if node.identity and not is_known:
                proxies[feature] = proxy
        if isnan(proxy):
            features[place], features[n_known + n_found] = features[n_known + n_found], feature
            n_found += 1
            continue
        end -= 1
        features[place], features[end] = features[end], feature
    copy_over(features, work.constants, n_known * (n_known_drawn > 0))
    for found in range(n_known, n_known + n_found):
        work.constants[found] = features[found]
    node.n_constant = n_known + n_found
    if node.identity and not is_known:
        known.identity, known.min_leaf, known.proxy = node.identity, setting.min_leaf, best.proxy
        known.n_smaller = min(best.n_left, node.size - best.n_left)
    return chosen, best, chosen == feature


@compact
def _recall(sample: Any, setting: Any, node: Any, work: Any) -> Any:
    """The node's place among the known ones, whether it is there, and a proxy that it reaches.

    A larger `min_leaf` only takes cuts away, so a feature that fell short then cannot win now.
    """
    # Each sample starts at the top of the table again, which is then in the processor's cache.
    place = (node.identity - sample.identity) & (len(work.known_nodes) - 1)
    known = work.known_nodes[place]
    is_known = (node.identity != 0) & (known.identity == node.identity)
    is_known &= known.min_leaf <= setting.min_leaf
    bar = choose(is_known & (known.n_smaller >= setting.min_leaf), known.proxy, -np.inf)
    return place, is_known, bar


@compact
def _identify_children(key: int, cut: Cut, work: Any) -> int:
    """The left child's identity. The right one's is the next number."""
    sides = 2 * cut.n_left + cut.gaps_left
    known = work.known_children[(key * 31 + sides) & (len(work.known_children) - 1)]
    if known.key != key or known.sides != sides:
        work.next_identity[0] += 2
        known.key, known.sides, known.identity = key, sides, work.next_identity[0] - 1
    return known.identity


@compact
def _divide_rows(columns: Any, sample: Any, node: Any, column: Any, cut: Cut, work: Any) -> None:
    rows, size = shifted(work.rows, node.start), node.size
    ranks = shifted(columns.table, column.table)
    n_right = rules.count_right(column, cut.first_right, cut.gaps_left)
    if not sample.is_whole:
        split_in_order(rows, size, ranks, cut.first_right, n_right)
        return
    if column.table < 0:
        ranks, common = work.spare, column.common
        for i in range(size):
            ranks[rows[i]] = common
        for i in range(column.listed, column.listed + column.n_listed):
            ranks[columns.listed[2 * i]] = columns.listed[2 * i + 1]
    n_left = 0
    for i in range(size):
        row = rows[i]
        rows[i], rows[n_left] = rows[n_left], row
        n_left += 1 - rules.is_among(ranks[row], cut.first_right, n_right)


@compact
def _add_children(
    sample: Any, setting: Any, tree: Any, index: int, first: int, n_left: int, work: Any
) -> float:
    """Describe the children in nodes `first` and `first + 1`. Gives the fall in impurity."""
    node, n_sums = tree.nodes[index], tree.n_sums
    sums, left = shifted(tree.sums, index * n_sums), shifted(tree.sums, first * n_sums)
    for side in range(2):
        child = tree.nodes[first + side]
        child.start, child.size = (
            node.start + side * n_left,
            side * (node.size - 2 * n_left) + n_left,
        )
        child.depth, child.parent, child.identity = node.depth + 1, index, 0
        child.n_constant, child.stamp, child.width = node.n_constant, node.stamp, node.width
    # Whole sums allow subtraction, and then the larger child's rows are not touched.
    smaller = np.int64(2 * n_left > node.size)
    for turn in range(2 - sample.is_whole):
        added = smaller ^ turn
        tree.nodes[first + added].stamp = index + 1
        _add_up(sample, tree.nodes[first + added], shifted(left, added * n_sums), n_sums, work)
    if sample.is_whole:
        for i in range(n_sums):
            left[(1 - smaller) * n_sums + i] = sums[i] - left[smaller * n_sums + i]
    else:
        rows, squares, left = shifted(work.rows, node.start), left[n_sums - 1], work.left_sums
        left[0], amount = move_cut(sample, rows, node.size, sums, 0, n_left, 0.0, 0.0, left)
        if not sample.n_classes:
            left[1], left[2] = amount, squares
    w, w_left = sums[0], left[0]
    on_left, on_right = rules.impurities(setting.criterion, left, sums, n_sums, w_left, w)
    tree.nodes[first].impurity, tree.nodes[first + 1].impurity = on_left, on_right
    return w / tree.sums[0] * (node.impurity - (w - w_left) / w * on_right - w_left / w * on_left)
