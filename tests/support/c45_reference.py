"""C4.5 by plain recursion, with none of the package's shortcuts: the tests' reference."""

import numpy as np
from scipy.special import ndtri, xlogy

TINY = 1e-6


def bits(counts):
    return (xlogy(np.sum(counts), np.sum(counts)) - xlogy(counts, counts).sum()) / np.log(2)


def expected_errors(counts, confidence):
    size, errors = counts.sum(), counts.sum() - counts.max()
    if size < TINY:
        return 0

    def limit(errors):
        rate, z = (errors + 0.5) / size, ndtri(1 - confidence)
        if rate >= 1:
            return max(size, errors)
        spread = z * np.sqrt(rate * (1 - rate) / size + z**2 / (4 * size**2))
        return size * (rate + z**2 / (2 * size) + spread) / (1 + z**2 / size)

    faultless = size * (1 - confidence ** (1 / size))
    return limit(errors) if errors >= 1 else (1 - errors) * faultless + errors * limit(1)


def reference_tree(frame, y, confidence, min_samples_leaf, pruning, subtree_raising):
    """Nested (column, threshold, children), with class counts at the leaves.

    A set of rows is a weight for every row, and a leaf is None.
    """
    widths = [len(c.cat.categories) if c.dtype == "category" else 0 for _, c in frame.items()]
    columns = [
        np.where(c.isna(), np.nan, c.cat.codes if c.dtype == "category" else c)
        for _, c in frame.items()
    ]
    classes, y = np.unique(y, return_inverse=True)

    def count(weights):
        return np.bincount(y, weights, len(classes))

    def branches(column, threshold):
        x = columns[column]
        return [x == v for v in range(widths[column])] or [x <= threshold, x > threshold]

    def split(weights, column, threshold):
        gaps = np.isnan(columns[column])
        return [
            weights * (mask + gaps * weights[mask].sum() / weights[~gaps].sum())
            for mask in branches(column, threshold)
        ]

    def weigh(weights, column, threshold, least):
        parts = np.array([count(weights * mask) for mask in branches(column, threshold)])
        sizes = parts.sum(axis=1)
        if (sizes > least - TINY).sum() >= 2:
            split_bits = bits(np.r_[sizes, weights[np.isnan(columns[column])].sum()])
            return bits(parts.sum(axis=0)) - sum(map(bits, parts)), split_bits, threshold

    def best_test(weights, column):
        if widths[column]:
            return weigh(weights, column, np.nan, min_samples_leaf)
        x = columns[column]
        known = ~np.isnan(x) & (weights > 0)
        least = max(min_samples_leaf, min(25, 0.1 * weights[known].sum() / len(classes)))
        values = np.unique(x[known])
        cuts = [x[x <= middle].max() for middle in (values[:-1] + values[1:]) / 2]
        tests = [test for cut in cuts if (test := weigh(weights, column, cut, least))]
        best = (0, 0, 0)
        for test in tests:
            best = test if test[0] > best[0] + TINY * weights.sum() else best
        saved = best[0] - np.log2(max(len(tests), 1))
        return (saved, *best[1:]) if saved > TINY * weights.sum() else None

    def leaves(tree, weights):
        if tree is None:
            return [count(weights)]
        parts = zip(tree[2], split(weights, *tree[:2]), strict=True)
        return [leaf for child, part in parts for leaf in leaves(child, part)]

    def grow(weights):
        if (count(weights) > 0).sum() < 2:
            return None
        tests = {c: test for c in range(len(columns)) if (test := best_test(weights, c))}
        gains = [test[0] for c, test in tests.items() if widths[c] < 0.3 * len(y)]
        best, best_ratio = None, 0
        for column, (saved, split_bits, threshold) in tests.items() if gains else []:
            enough = saved >= np.mean(gains) - 1e-3 * weights.sum()
            if enough and saved / split_bits > best_ratio + TINY:
                best, best_ratio = (column, threshold), saved / split_bits
        return best and (*best, [grow(part) for part in split(weights, *best)])

    def errors(tree, weights):
        return sum(leaf.sum() - leaf.max() for leaf in leaves(tree, weights))

    def estimate(tree, weights):
        return sum(expected_errors(leaf, confidence) for leaf in leaves(tree, weights))

    def below(step, tree, weights):
        return list(map(step, tree[2], split(weights, *tree[:2]), strict=False))

    def collapse(tree, weights):
        if errors(tree, weights) >= errors(None, weights) - 1e-3:
            return None
        return (*tree[:2], below(collapse, tree, weights))

    def prune(tree, weights):
        if tree is None:
            return None
        tree = (*tree[:2], below(prune, tree, weights))
        sizes = np.array([part.sum() for part in split(weights, *tree[:2])])
        largest = tree[2][np.flatnonzero(sizes > sizes.max() - TINY)[-1]]
        as_tree = estimate(tree, weights)
        as_branch = estimate(largest, weights) if subtree_raising else np.inf
        if estimate(None, weights) < min(as_tree, as_branch) + 0.1 + TINY:
            return None
        return prune(largest, weights) if as_branch < as_tree + 0.1 + TINY else tree

    def describe(tree, weights):
        if tree is None:
            return count(weights).round(5).tolist()
        return tree[0], str(tree[1] + 0.0), below(describe, tree, weights)

    everything = np.ones(len(y))
    tree = collapse(grow(everything), everything)
    return describe(prune(tree, everything) if pruning else tree, everything)
