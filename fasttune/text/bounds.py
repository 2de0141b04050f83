"""Upper bounds on a document's similarity at every (k1, b) of a grid.

Write the similarity as (k1 + 1) · f(x), as in `similarity`. Without its words of negative idf, 1/f
is concave in x, so the chord between its values at the two ends of x's range lies under it. Two
sums per document, which `postings` adds up, give those values.

Documents of about the same length form a block and share that range. A block's largest sums then
bound all its documents at once.
"""

from typing import NamedTuple

import numpy as np

from fasttune.compiling import aligned_zeros, inlined
from fasttune.text.similarity import QUANTUM, damping, key_similarity

UNREACHABLE = np.float32(np.inf)


class Points(NamedTuple):
    """The (k1, b) of a grid. x = p + q·L, so a chord is a plane over (p, q)."""

    k1: np.ndarray
    b: np.ndarray
    p: np.ndarray
    q: np.ndarray
    fit_p: np.ndarray  # least-squares weights, from heights to a plane's slope along p
    fit_q: np.ndarray
    corners: np.ndarray  # (4, 2): the p and q of the box round the points


class Blocks(NamedTuple):
    """What the documents of a block have in common."""

    x_low: np.ndarray
    x_high: np.ndarray
    promise: np.ndarray  # turns the two sums into a guess at the similarity mid-grid
    mix: np.ndarray  # (corner, 2, blocks): 1/similarity ≥ mix[0] / low sum + mix[1] / high sum


class Glimpse(NamedTuple):
    """What the postings tell of one document."""

    block: int | np.integer
    length: float
    low: float
    high: float
    penalty: float  # its words of negative idf take at least penalty / (1 + x) from f


def make_points(k1: np.ndarray, b: np.ndarray) -> Points:
    """Points from two parallel arrays. The last is repeated to fill the processor's vectors."""
    padded = np.minimum(np.arange(len(k1) if len(k1) < 4 else -(-len(k1) // 8) * 8), len(k1) - 1)
    k1, b = k1[padded], b[padded]
    p, q = k1 * (1 - b), k1 * b
    box = [(k * (1 - side), k * side) for k in (k1.min(), k1.max()) for side in (b.min(), b.max())]
    columns = aligned_zeros((6, len(k1)))
    columns[:] = k1, b, p, q, *np.linalg.pinv(np.column_stack([np.ones_like(p), p, q]))[1:]
    return Points._make([*columns, np.array(box)])


def make_blocks(points: Points, shortest: np.ndarray, longest: np.ndarray) -> Blocks:
    """Blocks whose documents have relative lengths within these limits."""
    p, q = points.corners.T[:, :, np.newaxis]
    x = p + q * shortest
    x_low = x.min(axis=0)
    x_high = (p + q * longest).max(axis=0) * 1.001 + 0.01  # The two ends must not meet.
    along = (x - x_low) / (x_high - x_low)
    mix = aligned_zeros((4, 2, len(shortest)), np.float32)
    mix[:, 0] = (1 - along) * (1 + x_low) / (1 + p + q)
    mix[:, 1] = along * (1 + x_high) / (1 + p + q)
    k1, b = np.median(points.k1), points.b.mean()
    promise = (1 + k1) / (1 + damping(k1, b, shortest))
    return Blocks(x_low, x_high, promise.astype(np.float32), mix)


@inlined
def find_limits(points: Points, last: np.ndarray, margin: float, out: np.ndarray) -> bool:
    """Write the largest 1/f that could enter each list, given its last key. False if any could."""
    all_finite = True
    for point in range(len(out)):
        floor = key_similarity(last[point]) - QUANTUM
        out[point] = (points.k1[point] + 1) * margin / floor if floor > 0 else np.inf
        all_finite &= floor > 0
    return all_finite


@inlined
def find_corner_floors(points: Points, limits: np.ndarray, out: np.ndarray) -> None:
    """Write four similarities. A bound that is under all four at the corners enters no list.

    They come from a plane over (p, q) that is fitted to the limits and raised above them all.
    """
    level = slope_p = slope_q = 0.0
    for point in range(len(limits)):
        slope_p += points.fit_p[point] * limits[point]
        slope_q += points.fit_q[point] * limits[point]
    for point in range(len(limits)):
        gap = limits[point] - slope_p * points.p[point] - slope_q * points.q[point]
        level = gap if gap > level else level
    widest = points.corners[3, 0] + points.corners[3, 1]
    level += 1e-12 * (level + (abs(slope_p) + abs(slope_q)) * widest)  # for rounding
    for corner in range(4):
        p, q = points.corners[corner, 0], points.corners[corner, 1]
        height = level + slope_p * p + slope_q * q
        out[corner] = (1 + p + q) / height if height > 0 else np.inf


@inlined
def find_needs(blocks: Blocks, floors: np.ndarray, maxima: np.ndarray, out: np.ndarray) -> None:
    """Write the low and the high sum of which a block's documents must reach one to matter."""
    mix, one, tiny = blocks.mix, np.float32(1), np.float32(1e-30)
    held = (floors[0], floors[1], floors[2], floors[3])  # in registers, so that the loop vectorises
    for block in range(len(blocks.x_low)):
        low, high = maxima[2 * block], maxima[2 * block + 1]
        per_low, per_high, part = one / low, one / high, UNREACHABLE
        for corner in range(4):
            # The bound grows in proportion to the sums. NaN, from sums of 0, changes nothing.
            inverse = mix[corner, 0, block] * per_low + mix[corner, 1, block] * per_high
            here = held[corner] * inverse
            part = here if here < part else part
        out[2 * block] = part * low + tiny if part <= one else UNREACHABLE
        out[2 * block + 1] = part * high + tiny if part <= one else UNREACHABLE


@inlined
def may_enter(
    blocks: Blocks, points: Points, document: Glimpse, last: np.ndarray, margin: float
) -> bool:
    """Whether a document's bound reaches the last neighbour at any point."""
    x_low, x_high = blocks.x_low[document.block], blocks.x_high[document.block]
    start = (1 + x_low) / document.low
    slope, reaches = ((1 + x_high) / document.high - start) / (x_high - x_low), False
    penalty = document.penalty / margin
    for point in range(len(last)):
        x, scale = points.p[point] + points.q[point] * document.length, points.k1[point] + 1
        floor = key_similarity(last[point]) - QUANTUM
        # Is scale · (margin / chord − penalty / (1 + x)) at least the floor?
        needed = floor * (1 + x) + scale * penalty
        reaches |= (start + slope * (x - x_low)) * needed <= scale * margin * (1 + x)
    return reaches
