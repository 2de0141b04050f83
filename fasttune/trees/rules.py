"""scikit-learn's criteria, thresholds and random numbers, rounded step for step as it rounds."""

from math import isnan, log
from typing import Any

import numpy as np

from fasttune.compiling import compact
from fasttune.trees.intrinsics import choose, divide_both

GINI, ENTROPY, SQUARED_ERROR = range(3)
_CLOSEST = np.float32(1e-7)
_MOST_DRAWN = 2**31 - 1


@compact
def are_apart(lower: Any, upper: Any) -> Any:
    """Whether a cut may fall between two float32 values. A gap is apart from everything."""
    return not upper <= lower + _CLOSEST


@compact
def midpoint(lower: Any, upper: Any) -> Any:
    return np.inf if isnan(upper) else np.float64(lower) / 2 + np.float64(upper) / 2


@compact
def count_right(column: Any, first_right: int, gaps_left: Any) -> Any:
    """How many ranks go right."""
    return column.n_values - first_right - (gaps_left & (column.gap >= 0))


@compact
def is_among(number: int, first: int, count: int) -> Any:
    """1 for the `count` numbers from `first` on, which wrap round at 2³², and otherwise 0."""
    return np.int64(np.uint32(number - first) < count)


@compact
def draw(work: Any) -> Any:
    """Marsaglia's 32-bit xorshift, less its top bit."""
    state = work.generator[0]
    state ^= state << 13 & 0xFFFFFFFF
    state ^= state >> 17
    state ^= state << 5 & 0xFFFFFFFF
    work.generator[0] = state
    return state & _MOST_DRAWN


@compact
def draw_cut(work: Any, values: Any, n_keys: int, lowest: int, highest: int) -> Any:
    """A random threshold among the ranks in `work.keys`, the rank above it, the gaps' side."""
    gaps_left = False
    if isnan(values[highest]):
        gaps_left = draw(work) & 1 == 1
        gap, highest = highest, lowest
        for i in range(n_keys):
            highest = max(highest, choose(work.keys[i] == gap, lowest, work.keys[i]))
    low, high = np.float64(values[lowest]), np.float64(values[highest])
    threshold = (high - low) * draw(work) / _MOST_DRAWN + low
    threshold, count = choose(threshold == high, low, threshold), highest - lowest + 1
    while count > 1:
        lowest = choose(values[lowest + count // 2] <= threshold, lowest + count // 2, lowest)
        count -= count // 2
    return threshold, lowest + 1, gaps_left


@compact
def impurities(criterion: int, left: Any, total: Any, n_sums: int, w_left: Any, w: Any) -> Any:
    """Both children's impurities, from the left one's sums and the node's, and their weights."""
    w_right = w - w_left
    if criterion == SQUARED_ERROR:
        mean_left, mean_right = divide_both(left[1], w_left, total[1] - left[1], w_right)
        on_left, on_right = divide_both(left[2], w_left, total[2] - left[2], w_right)
        return on_left - mean_left * mean_left, on_right - mean_right * mean_right
    on_left = on_right = 0.0
    if criterion == ENTROPY:
        for c in range(1, n_sums):
            on_left -= _share_log_share(left[c], w_left)
            on_right -= _share_log_share(total[c] - left[c], w_right)
        return on_left, on_right
    for c in range(1, n_sums):
        on_left += left[c] * left[c]
        on_right += (total[c] - left[c]) * (total[c] - left[c])
    on_left, on_right = divide_both(on_left, w_left * w_left, on_right, w_right * w_right)
    return 1 - on_left, 1 - on_right


@compact
def _share_log_share(part: Any, weight: float) -> float:
    return part / weight * (log(part / weight) / log(2.0)) if part > 0 else 0.0


@compact
def class_proxy(criterion: int, left: Any, total: Any, n_sums: int, w_left: Any, w: Any) -> Any:
    on_left, on_right = impurities(criterion, left, total, n_sums, w_left, w)
    return -(w - w_left) * on_right - w_left * on_left


@compact
def gini_proxy(squares_left: Any, squares_right: Any, w_left: float, w_right: float) -> Any:
    """`class_proxy`, from each side's sum of squared class weights."""
    left, right = divide_both(squares_left, w_left * w_left, squares_right, w_right * w_right)
    return -w_right * (1 - right) - w_left * (1 - left)


@compact
def pair_proxy(criterion: int, left: float, total: float, w_left: float, w: float) -> Any:
    """The proxy from Σwy alone: for regression, or for Gini where y is one of two classes."""
    left, right = float(left), float(total - left)
    w_left, w_right = float(w_left), float(w - w_left)
    if criterion == SQUARED_ERROR:
        on_left, on_right = divide_both(left * left, w_left, right * right, w_right)
        return on_left + on_right
    other_left, other_right = w_left - left, w_right - right
    squares_left = other_left * other_left + left * left
    return gini_proxy(squares_left, other_right * other_right + right * right, w_left, w_right)
