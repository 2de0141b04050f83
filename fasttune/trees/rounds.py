"""XGBoost's rounds: its losses in float32, and its draws of rows and columns."""

from math import exp
from typing import Any, NamedTuple

import numpy as np

from fasttune.compiling import compact, compact_kernel, inlined, kernel
from fasttune.trees.intrinsics import pointers, shifted
from fasttune.trees.newton import grow_on_gradients

_ONE, _TINY, _MOST_EXPONENT = np.float32(1), np.float32(1e-16), np.float32(88.7)
_WORD = 2**32 - 1


class BoostingLoss(NamedTuple):
    """Squared error, or else log loss. Its arrays are of float32."""

    classifies: bool
    labels: np.ndarray
    weights: np.ndarray


@compact_kernel
def boost_rounds(
    data: Any, objective: Any, boosters: Any, seeds: Any, margins: Any, outputs: Any, work: Any
) -> None:
    """Add trees to `margins` (outputs, rows). `seeds` is (rounds, outputs, for rows and columns).

    `outputs` has room for the training rows' margins.
    """
    data, objective, work = pointers(data), pointers(objective), pointers(work)
    booster, n_outputs = boosters[0], len(margins)
    for number in range(len(seeds)):
        _link(margins, objective.classifies, outputs)
        for k in range(n_outputs):
            _find_gradients(objective, outputs[k], k if n_outputs > 1 else -1, work.pairs)
            size = _draw_rows(data, booster.subsample, seeds[number, k, 0], work)
            n_chosen = _draw_columns(data, booster.colsample_bytree, seeds[number, k, 1], work)
            grow_on_gradients(data, booster, size, n_chosen, margins[k], work)


@kernel
def to_probabilities(margins: np.ndarray, probabilities: np.ndarray) -> None:
    _link(margins, True, probabilities)


@inlined
def _link(margins: np.ndarray, classifies: bool, outputs: np.ndarray) -> None:
    n_outputs, n_rows = outputs.shape
    for row in range(n_rows):
        if not classifies:
            outputs[0, row] = margins[0, row]
        elif n_outputs == 1:
            outputs[0, row] = _ONE / (exp(min(-margins[0, row], _MOST_EXPONENT)) + _ONE)
        else:
            top, total = margins[0, row], 0.0
            for k in range(n_outputs):
                top = max(top, margins[k, row])
            for k in range(n_outputs):
                outputs[k, row] = exp(margins[k, row] - top)
                total += outputs[k, row]
            for k in range(n_outputs):
                outputs[k, row] /= np.float32(total)


@compact
def _find_gradients(objective: Any, outputs: np.ndarray, own_class: int, pairs: Any) -> None:
    for row in range(len(outputs)):
        output, label, weight = outputs[row], objective.labels[row], objective.weights[row]
        g, h = output - label, weight
        if own_class >= 0:
            g = output - np.float32(label == own_class)
            h = max(abs(g) * weight, _TINY)
        elif objective.classifies:
            h = max(output * (_ONE - output), _TINY) * weight
        pairs[2 * row], pairs[2 * row + 1] = g * weight, h


@compact
def _draw_rows(data: Any, share: float, seed: int, work: Any) -> int:
    """Put the drawn rows first in `work.rows`, and count them. A `seed` of -1 draws all."""
    state, size = np.uint64(max(seed, 1)), 0
    for row in range(data.n_training):
        state = state * np.uint64(16807) & np.uint64(2**63 - 1)
        is_drawn: Any = (seed < 0) | (np.float64(np.int64(state) - 1) / 2.0**63 < share)
        work.rows[size] = work.spare[row - size] = row
        size += is_drawn
        pair = shifted(work.pairs, 2 * row)
        pair[0], pair[1] = pair[0] * is_drawn, pair[1] * is_drawn
    for i in range(size, data.n_rows):
        work.rows[i] = work.spare[i - size] if i < data.n_training else i
    return size


@compact
def _draw_columns(data: Any, share: float, seed: int, work: Any) -> int:
    """Fill `work.chosen`, ascending, from the front of a shuffle as GCC's library makes it."""
    n, chosen, twister = data.n_features, work.chosen, work.twister
    for feature in range(n):
        chosen[feature] = feature
    if seed < 0:
        return n
    twister[0], twister[624] = seed, 0
    for i in range(1, 624):
        twister[i] = (1812433253 * (twister[i - 1] ^ twister[i - 1] >> 30) + i) & _WORD
    if n % 2 == 0:
        j = _draw_below(twister, 2)
        chosen[1], chosen[j] = chosen[j], chosen[1]
    for i in range(2 - n % 2, n, 2):
        j, k = divmod(_draw_below(twister, (i + 1) * (i + 2)), i + 2)
        chosen[i], chosen[j] = chosen[j], chosen[i]
        chosen[i + 1], chosen[k] = chosen[k], chosen[i + 1]
    # Each chosen feature marks its own place by the sign there.
    for i in range(max(1, int(share * np.float32(n)))):
        feature = max(chosen[i], ~chosen[i])
        chosen[feature] = ~chosen[feature]
    n_chosen = 0
    for feature in range(n):
        is_chosen = chosen[feature] < 0
        chosen[n_chosen] = feature
        n_chosen += is_chosen
    return n_chosen


@compact
def _draw_below(twister: Any, bound: int) -> int:
    """Lemire's method, on a Mersenne Twister whose last word is its position."""
    while True:
        i = twister[624]
        twister[624] = following = (i + 1) % 624
        word = twister[i] & 2**31 | twister[following] & 2**31 - 1
        twister[i] = word = twister[(i + 397) % 624] ^ word >> 1 ^ 0x9908B0DF * (word & 1)
        word ^= word >> 11
        word ^= word << 7 & 0x9D2C5680
        word ^= word << 15 & 0xEFC60000
        product = (word ^ word >> 18) * bound
        if product & _WORD >= 2**32 % bound:
            return product >> 32
