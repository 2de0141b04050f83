"""Upper bounds on a document's similarity at every (k1, b) of a grid, from one walk of the postings.

Write the similarity as (k1 + 1) · f(x), as in `similarity`. Without its words of negative idf, 1/f
is concave in x, so the chord between its values at the two ends of x's range lies under it.

Documents of about the same length form a block and share that range. A block's largest sums then
bound all its documents at once. Block j holds the positions j, j + blocks, j + 2·blocks, ..., so
that those maxima are taken down columns, which the compiler vectorises.
"""

from typing import NamedTuple

import numpy as np

from fasttune.compiling import inlined, kernel
from fasttune.text.index import Documents, Index
from fasttune.text.similarity import damping

# Raising a factor keeps the bound valid, and a positive sum marks a document as related.
SMALLEST_FACTOR = 1e-10


class Points(NamedTuple):
    """The (k1, b) of a grid. x = p + q·L, so a chord is a plane over (p, q)."""

    k1: np.ndarray
    b: np.ndarray
    p: np.ndarray
    q: np.ndarray
    least_squares: np.ndarray  # (3, points): from heights to a plane's constant and two slopes
    corners: np.ndarray  # (4, 2): the p and q of the box round the points


class Blocks(NamedTuple):
    """What the documents of a block have in common."""

    shortest: np.ndarray  # relative length
    x_low: np.ndarray
    x_high: np.ndarray
    promise: np.ndarray  # turns the two sums into a guess at the similarity mid-grid


class Postings(NamedTuple):
    """For each term, the documents that hold it and what it adds to their two sums."""

    starts: np.ndarray  # (terms + 1,)
    positions: np.ndarray  # (entries,) uint32
    factors: np.ndarray  # (entries, 2) float32: (1 + x) · v/(v + x) at x_low and x_high
    row_at: np.ndarray  # (positions,) the training row, or -1 for padding


def make_points(k1: np.ndarray, b: np.ndarray) -> Points:
    """Points from two parallel arrays. The last is repeated to fill the processor's vectors."""
    padded = np.minimum(np.arange(len(k1) if len(k1) < 4 else -(-len(k1) // 8) * 8), len(k1) - 1)
    k1, b = k1[padded], b[padded]
    p, q = k1 * (1 - b), k1 * b
    box = [(k * (1 - side), k * side) for k in (k1.min(), k1.max()) for side in (b.min(), b.max())]
    least_squares = np.linalg.pinv(np.column_stack([np.ones_like(p), p, q]))
    return Points(k1, b, p, q, np.ascontiguousarray(least_squares), np.array(box))


def arrange(index: Index, points: Points, n_neighbors: int) -> tuple[Blocks, Postings]:
    """Lay an index out for searching at these points."""
    n_rows = len(index.relative_lengths)
    # Larger blocks make fewer to test, but more to look through in each that passes.
    block_size = max(1, int(np.sqrt(n_rows / (4 * n_neighbors + 16))))
    n_blocks = -(-n_rows // block_size) | 1  # Odd, so that a block spreads over the cache's sets.
    by_length = np.full(n_blocks * block_size, -1)
    by_length[:n_rows] = np.argsort(index.relative_lengths, kind="stable")
    members = by_length.reshape(n_blocks, block_size)
    lengths = np.where(members < 0, index.relative_lengths.max(), index.relative_lengths[members])
    shortest, longest = lengths[:, 0].copy(), lengths[:, -1]
    p, q = points.corners.T[:, :, np.newaxis]
    k1, b = np.median(points.k1), points.b.mean()
    blocks = Blocks(
        shortest,
        x_low=(p + q * shortest).min(axis=0),
        x_high=(p + q * longest).max(axis=0) * 1.001 + 0.01,  # The two ends must not meet.
        promise=((1 + k1) / (1 + damping(k1, b, shortest))).astype(np.float32),
    )
    starts = np.concatenate([[0], np.cumsum(index.df)])
    postings = Postings(
        starts,
        np.empty(starts[-1], np.uint32),
        np.empty((starts[-1], 2), np.float32),
        members.T.flatten(),
    )
    _post(index.documents, blocks, starts.copy(), postings)
    return blocks, postings


@kernel
def _post(documents: Documents, blocks: Blocks, free: np.ndarray, out: Postings) -> None:
    for position in range(len(out.row_at)):
        row, block = out.row_at[position], position % len(blocks.x_low)
        if row < 0:
            continue
        low, high = blocks.x_low[block], blocks.x_high[block]
        for entry in range(documents.starts[row], documents.starts[row + 1]):
            term, count = documents.terms[entry], documents.counts[entry]
            out.positions[free[term]] = position
            out.factors[free[term], 0] = (1 + low) * count / (count + low) + SMALLEST_FACTOR
            out.factors[free[term], 1] = (1 + high) * count / (count + high) + SMALLEST_FACTOR
            free[term] += 1


@inlined
def add_term(postings: Postings, term: int, weight: float, sums: np.ndarray) -> None:
    """Add a query term, of weight query count × idf, to the (positions, 2) sums."""
    factor = np.float32(weight if weight > SMALLEST_FACTOR else SMALLEST_FACTOR)
    for entry in range(np.uint64(postings.starts[term]), np.uint64(postings.starts[term + 1])):
        position = postings.positions[entry]
        low = sums[position, 0] + factor * postings.factors[entry, 0]
        high = sums[position, 1] + factor * postings.factors[entry, 1]
        sums[position, 0], sums[position, 1] = low, high


@inlined
def chord(blocks: Blocks, block: int, low: float, high: float) -> tuple[float, float]:
    """The height at x_low, and the slope, of a line under 1/f. The slope is NaN for sums of 0."""
    x_low, x_high = blocks.x_low[block], blocks.x_high[block]
    start = (1 + x_low) / low
    return start, ((1 + x_high) / high - start) / (x_high - x_low)
