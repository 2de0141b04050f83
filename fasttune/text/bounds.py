"""Upper bounds on a document's similarity at every point of a grid.

Write the similarity as scale · f(x) + bonus · f(0), as in `similarity`. Without its words of
negative idf, 1/f is concave in x, so the chord between its values at the two ends of x's range lies
under it. Two sums per document, which `postings` adds up, give those values. Where there is a
bonus the range starts at 0, so that the low sum is f(0).

Documents of about the same length form a block and share that range. A block's largest sums then
bound all its documents at once.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fasttune.compiling import aligned_zeros, inlined
from fasttune.text.lanes import LANES, convert, lane, lane_bits, load, repeated, store, where
from fasttune.text.similarity import QUANTUM, Constants, key_similarity

UNREACHABLE = np.float32(np.inf)


class Points(NamedTuple):
    """The `Constants` of a grid, in tiles of `LANES` points.

    x = p + q·L, so a chord is a plane over (p, q).
    """

    k: np.ndarray  # (tiles, LANES), as are the next seven
    b: np.ndarray
    scale: np.ndarray
    bonus: np.ndarray
    p: np.ndarray
    q: np.ndarray
    fit_p: np.ndarray  # least-squares weights, from heights to a plane's slope along p
    fit_q: np.ndarray
    corners: np.ndarray  # (4, 2): the p and q of the box round the points
    size: int  # Copies of the last point fill the last tile.
    has_bonus: bool


class Blocks(NamedTuple):
    """What the documents of a block have in common."""

    shortest: np.ndarray
    x_low: np.ndarray
    x_high: np.ndarray
    promise: np.ndarray  # turns the two sums into a guess at the similarity mid-grid
    mix: np.ndarray  # (corner, 2, blocks): 1/similarity ≥ mix[0] / low sum + mix[1] / high sum


class Posted(NamedTuple):
    """What the postings tell of one document."""

    block: int | np.integer
    length: float
    low: float
    high: float
    penalty: float  # its words of negative idf take at least penalty / (1 + x) from f


def make_points(grid: Sequence[Constants]) -> Points:
    """The search is fastest if points that are adjacent in `grid` rank documents alike."""
    padded = np.array([*grid, *[grid[-1]] * (-len(grid) % LANES)])
    k, b = padded[:, :2].T
    p, q = k * (1 - b), k * b
    box = [(k * (1 - side), k * side) for k in (k.min(), k.max()) for side in (b.min(), b.max())]
    columns = aligned_zeros((8, len(k)))
    columns[:] = *padded.T, p, q, *_slope_weights(p, q)
    tiles = columns.reshape(8, -1, LANES)
    return Points._make([*tiles, np.array(box), len(grid), bool(padded[:, 3].any())])


def _slope_weights(p: np.ndarray, q: np.ndarray) -> np.ndarray:
    """Least squares, with a slight ridge for points that lie on a line. Any plane is valid."""
    size = max(p.max(), q.max(), 1e-100)
    p, q = (p - p.mean()) / size, (q - q.mean()) / size
    pp, qq, pq = p @ p + 1e-6, q @ q + 1e-6, p @ q
    return np.array([qq * p - pq * q, pp * q - pq * p]) / ((pp * qq - pq * pq) * size)


def x_range(points: Points, shortest: np.ndarray, longest: np.ndarray) -> tuple[np.ndarray, ...]:
    """The two ends of x for blocks whose documents have relative lengths within these limits."""
    p, q = points.corners.T[:, :, np.newaxis]
    x_low = (p + q * shortest).min(axis=0) * (not points.has_bonus)
    return x_low, (p + q * longest).max(axis=0) * 1.001 + 0.01  # The two ends must not meet.


def make_blocks(
    points: Points, shortest: np.ndarray, x_low: np.ndarray, x_high: np.ndarray
) -> Blocks:
    """Blocks for these points. The range of x may be that of a larger grid."""
    p, q = points.corners.T[:, :, np.newaxis]
    along = (p + q * shortest - x_low) / (x_high - x_low)
    mix = aligned_zeros((4, 2, len(shortest)), np.float32)
    mix[:, 0] = (1 - along) * (1 + x_low) / (1 + p + q)
    mix[:, 1] = along * (1 + x_high) / (1 + p + q)
    middle = points.k.argsort(axis=None)[points.k.size // 2]
    k, b, bonus = points.k.flat[middle], points.b.mean(), points.bonus.mean()
    promise = (1 + k) / (1 + k * (1 - b + b * shortest)) + bonus
    return Blocks(shortest, x_low, x_high, promise.astype(np.float32), mix)


@inlined
def find_floor(last: Any, margin: float) -> Any:
    """What a bound must reach to beat a list's last key."""
    return (convert(key_similarity(last), np.float64) - QUANTUM) * (1 / margin)


@inlined
def find_enough(points: Points, floors: np.ndarray) -> np.float32:
    """A low sum that lets a document pass, and so caps the bonus of all the others.

    Any would be valid. This one just takes a typical document to the lowest floor.
    """
    enough = np.inf
    for point in range(points.size if points.has_bonus else 0):
        per_word = points.bonus.flat[point] + points.scale.flat[point] / (1 + points.k.flat[point])
        here = 0.999 * floors.flat[point] / per_word
        enough = here if (here < enough) & (points.bonus.flat[point] > 0) else enough
    return np.float32(enough if enough > 1e-30 else 1e-30)


@inlined
def find_corner_floors(
    points: Points, floors: np.ndarray, enough: float, limits: np.ndarray, out: np.ndarray
) -> None:
    """Write four similarities. A bound that is under all four at the corners enters no list.

    Each list has a limit, the largest 1/f that could enter it. A plane over (p, q) is fitted to
    the limits and raised above them all.
    """
    most_bonus, any_enters = enough if points.has_bonus else 0.0, 0
    slopes_p = slopes_q = levels = repeated(0.0)
    for tile in range(len(floors)):
        floor = load(floors, tile) - load(points.bonus, tile) * most_bonus
        any_enters |= lane_bits(floor <= 0.0)
        limit = load(points.scale, tile) / floor
        store(limits, tile, limit)
        slopes_p += load(points.fit_p, tile) * limit
        slopes_q += load(points.fit_q, tile) * limit
    level = slope_p = slope_q = 0.0
    for i in range(LANES):
        slope_p, slope_q = slope_p + lane(slopes_p, i), slope_q + lane(slopes_q, i)
    for tile in range(len(floors)):
        gaps = load(limits, tile) - load(points.p, tile) * slope_p - load(points.q, tile) * slope_q
        levels = where(gaps > levels, gaps, levels)
    for i in range(LANES):
        level = lane(levels, i) if lane(levels, i) > level else level
    widest = points.corners[3, 0] + points.corners[3, 1]
    level += 1e-12 * (level + (abs(slope_p) + abs(slope_q)) * widest)  # for rounding
    for corner in range(4):
        p, q = points.corners[corner, 0], points.corners[corner, 1]
        height = level + slope_p * p + slope_q * q
        out[corner] = 0 if any_enters else (1 + p + q) / height if height > 0 else np.inf


@inlined
def find_needs(
    blocks: Blocks, floors: np.ndarray, enough: np.float32, maxima: np.ndarray, out: np.ndarray
) -> None:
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
        need = part * low + tiny if part <= one else UNREACHABLE
        out[0, block] = enough if (enough <= low) & (enough < need) else need
        out[1, block] = part * high + tiny if part <= one else UNREACHABLE


@inlined
def find_open_tiles(
    blocks: Blocks,
    points: Points,
    document: Posted,
    floors: np.ndarray,
    margin: float,
    out: np.ndarray,
) -> int:
    """Write the tiles in which a document's bound reaches a floor, and return how many."""
    x_low, x_high = blocks.x_low[document.block], blocks.x_high[document.block]
    start = (1 + x_low) / document.low
    slope, n_open = ((1 + x_high) / document.high - start) / (x_high - x_low), 0
    penalty = document.penalty / margin**2
    for tile in range(len(floors)):
        x = load(points.p, tile) + load(points.q, tile) * document.length
        floor = load(floors, tile) - load(points.bonus, tile) * document.low
        # Is scale · (1 / chord − penalty / (1 + x)) at least the floor?
        scale = load(points.scale, tile)
        needed = floor * (1 + x) + scale * penalty
        out[np.uint64(n_open)] = tile
        n_open += lane_bits((start + slope * (x - x_low)) * needed <= scale * (1 + x)) != 0
    return n_open
