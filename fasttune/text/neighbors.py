"""The exact nearest neighbours of each query at every (k1, b) of a grid.

For each query: walk its postings once (see `bounds`), score the most promising documents exactly,
and then score only those whose bound reaches the end of some point's list.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fasttune.compiling import inlined, kernel
from fasttune.text.bounds import Blocks, Points, Postings, add_term, arrange, chord, make_points
from fasttune.text.index import Documents, Index
from fasttune.text.similarity import (
    NO_NEIGHBOUR,
    QUANTUM,
    Overlap,
    damping,
    find_overlap,
    finish,
    key_similarity,
    rank_key,
    share,
)

# Each call of the kernel fills at most this many places, so that its lists stay in the cache.
_PLACES_PER_CALL = 2**16


class _Scratch(NamedTuple):
    query_weights: np.ndarray  # (terms,)
    sums: np.ndarray  # (positions, 2)
    sum_bits: np.ndarray  # the same memory, as (block size, 2 × blocks) integers
    maxima: np.ndarray  # (blocks, 2)
    maximum_bits: np.ndarray  # the same memory, as integers
    marks: np.ndarray  # (blocks,) first each block's promise, then whether it passes
    queue: np.ndarray  # positions to score
    overlap: Overlap
    totals: np.ndarray  # (points,)
    keys: np.ndarray  # (points,)


@dataclass(frozen=True, eq=False)
class Searcher:
    """An index laid out for one grid. Any number of threads may search it at once."""

    index: Index
    points: Points
    blocks: Blocks
    postings: Postings
    n_neighbors: int
    most_terms: int

    @classmethod
    def build(cls, index: Index, k1: np.ndarray, b: np.ndarray, n_neighbors: int) -> "Searcher":
        """Prepare to find up to `n_neighbors` neighbours at each (k1[i], b[i])."""
        points = make_points(k1, b)
        n_neighbors = min(n_neighbors, len(index.relative_lengths))
        most_terms = int(np.diff(index.documents.starts).max())
        return cls(index, points, *arrange(index, points, n_neighbors), n_neighbors, most_terms)

    def search(self, queries: Documents) -> Iterator[np.ndarray]:
        """Yield (queries, rank, point) arrays of `rank_key`s for one run of queries after another.

        Short lists end in `NO_NEIGHBOUR`. There may be more points than were asked for.
        """
        scratch, n_queries = self._scratch(), len(queries.lengths)
        shape = (self.n_neighbors, len(self.points.k1))
        step = max(1, min(_PLACES_PER_CALL // (shape[0] * shape[1]), 256))
        for first in range(0, n_queries, step):
            lists = np.empty((min(step, n_queries - first), *shape), np.int64)
            layout = (self.index, self.points, self.blocks, self.postings)
            _search(*layout, queries, first, scratch, lists)
            yield lists

    def _scratch(self) -> _Scratch:
        n_positions, n_blocks = len(self.postings.row_at), len(self.blocks.x_low)
        sums, maxima = np.zeros((n_positions, 2), np.float32), np.empty((n_blocks, 2), np.float32)
        return _Scratch(
            query_weights=np.zeros(len(self.index.idf)),
            sums=sums,
            sum_bits=sums.view(np.int32).reshape(-1, 2 * n_blocks),
            maxima=maxima,
            maximum_bits=maxima.view(np.int32).ravel(),
            marks=np.empty(n_blocks, np.int32),
            queue=np.empty(n_positions + 1, np.uint64),
            overlap=Overlap(np.empty(self.most_terms + 1), np.empty(self.most_terms + 1)),
            totals=np.empty(len(self.points.k1)),
            keys=np.empty(len(self.points.k1), np.int64),
        )


@kernel
def _search(
    index: Index,
    points: Points,
    blocks: Blocks,
    postings: Postings,
    queries: Documents,
    first: int,
    scratch: _Scratch,
    out: np.ndarray,
) -> None:
    for query in range(len(out)):
        lists = out[query]
        start, end = queries.starts[first + query], queries.starts[first + query + 1]
        for entry in range(start, end):
            term = queries.terms[entry]
            scratch.query_weights[term] = queries.counts[entry] * index.idf[term]
            add_term(postings, term, scratch.query_weights[term], scratch.sums)
        _find_maxima(scratch.sum_bits, scratch.maximum_bits)
        for rank in range(lists.shape[0]):
            for point in range(lists.shape[1]):
                lists[rank, point] = NO_NEIGHBOUR
        # Covers float32's error in a sum of this many terms, and the rounding of a similarity.
        margin = np.exp((end - start + 32) * 2.0**-23)
        filled = 0
        for stage in range(2):
            if stage == 0:
                queued = _queue_promising(blocks, len(lists), scratch)
            else:
                queued = _queue_survivors(blocks, points, lists[-1], margin, scratch)
            for i in range(queued):
                position = scratch.queue[i]
                row = postings.row_at[position]
                length = index.relative_lengths[row]
                if _may_enter(blocks, points, position, length, lists[-1], margin, scratch.sums):
                    _score(index, points, row, scratch)
                    _insert(lists, filled, scratch.keys)
                    filled += filled < len(lists) - 1
                scratch.sums[position, 0] = scratch.sums[position, 1] = 0
        for entry in range(start, end):
            scratch.query_weights[queries.terms[entry]] = 0
        for member in range(scratch.sum_bits.shape[0]):
            for column in range(scratch.sum_bits.shape[1]):
                scratch.sum_bits[member, column] = 0


@inlined
def _find_maxima(sum_bits: np.ndarray, out: np.ndarray) -> None:
    # The bits of non-negative floats are in the floats' order, and have no NaN to allow for.
    for column in range(len(out)):
        out[column] = 0
    for member in range(len(sum_bits)):
        for column in range(len(out)):
            bits = sum_bits[member, column]
            out[column] = bits if bits > out[column] else out[column]


@inlined
def _queue_promising(blocks: Blocks, wanted: int, scratch: _Scratch) -> int:
    """Queue the best document from each of the best blocks, best first."""
    marks, queue, sums = scratch.marks, scratch.queue, scratch.sums
    for block in range(len(marks)):
        promise = (scratch.maxima[block, 0] + scratch.maxima[block, 1]) * blocks.promise[block]
        marks[block] = np.float32(promise).view(np.int32)
    floor = np.int32(0)  # Settle its bits from the top, so that just enough blocks are above it.
    for bit in range(30, 18, -1):
        trial, above = np.int32(floor | (1 << bit)), np.int32(0)
        for block in range(len(marks)):
            above = np.int32(above + (marks[block] > trial))
        floor = trial if above >= wanted else floor
    queued = 0
    for block in range(len(marks)):
        if marks[block] > floor:
            place = queued
            while place and marks[queue[place - 1]] < marks[block]:
                queue[place] = queue[place - 1]
                place -= 1
            queue[place] = block
            queued += queued < wanted
    for i in range(queued):
        best = np.float32(0)
        for position in range(queue[i], np.uint64(len(sums)), np.uint64(len(marks))):
            total = sums[position, 0] + sums[position, 1]
            queue[i] = position if total > best else queue[i]
            best = total if total > best else best
    return queued


@inlined
def _queue_survivors(
    blocks: Blocks, points: Points, last: np.ndarray, margin: float, scratch: _Scratch
) -> int:
    """Queue every related document that a test at the four corners of the grid cannot rule out."""
    plane = _plane_above_limits(points, last, margin, scratch.totals)
    marks, maxima, sums = scratch.marks, scratch.maxima, scratch.sums
    for block in range(len(marks)):
        marks[block] = _dips_below(plane, points, blocks, block, maxima[block, 0], maxima[block, 1])
    queued = 0
    for block in range(len(marks)):
        if marks[block]:
            for position in range(np.uint64(block), np.uint64(len(sums)), np.uint64(len(marks))):
                scratch.queue[queued] = position
                queued += _dips_below(
                    plane, points, blocks, block, sums[position, 0], sums[position, 1]
                )
    return queued


@inlined
def _plane_above_limits(
    points: Points, last: np.ndarray, margin: float, limits: np.ndarray
) -> tuple[float, float, float]:
    """A plane over (p, q) that lies above the largest 1/f that could enter each point's list."""
    level = slope_p = slope_q = 0.0
    for point in range(len(limits)):
        floor = key_similarity(last[point]) - QUANTUM
        if not floor > 0:
            return np.inf, 0.0, 0.0
        limits[point] = (points.k1[point] + 1) * margin / floor
        slope_p += points.least_squares[1, point] * limits[point]
        slope_q += points.least_squares[2, point] * limits[point]
    for point in range(len(limits)):
        gap = limits[point] - slope_p * points.p[point] - slope_q * points.q[point]
        level = gap if gap > level else level
    widest = points.corners[3, 0] + points.corners[3, 1]
    rounding = 1e-12 * (level + (abs(slope_p) + abs(slope_q)) * widest)
    return level + rounding, slope_p, slope_q


@inlined
def _dips_below(
    plane: tuple[float, float, float],
    points: Points,
    blocks: Blocks,
    block: int,
    low: float,
    high: float,
) -> bool:
    start, slope = chord(blocks, block, low, high)
    dips = False
    for corner in range(4):
        p, q = points.corners[corner, 0], points.corners[corner, 1]
        height = start + slope * (p + q * blocks.shortest[block] - blocks.x_low[block])
        dips |= height <= plane[0] + plane[1] * p + plane[2] * q
    return dips


@inlined
def _may_enter(
    blocks: Blocks,
    points: Points,
    position: int,
    length: float,
    last: np.ndarray,
    margin: float,
    sums: np.ndarray,
) -> bool:
    """Whether the document's bound reaches the last neighbour at any point."""
    block = np.uint32(position) % np.uint32(len(blocks.x_low))
    start, slope = chord(blocks, block, sums[position, 0], sums[position, 1])
    x_low, reaches = blocks.x_low[block], False
    for point in range(len(last)):
        height = start + slope * (points.p[point] + points.q[point] * length - x_low)
        floor = key_similarity(last[point]) - QUANTUM
        reaches |= height * floor <= (points.k1[point] + 1) * margin
    return reaches


@inlined
def _score(index: Index, points: Points, row: int, scratch: _Scratch) -> None:
    """Write the document's exact key at every point."""
    totals, length = scratch.totals, index.relative_lengths[row]
    for point in range(len(totals)):
        totals[point] = 0
    for i in range(find_overlap(scratch.query_weights, index.documents, row, scratch.overlap)):
        count, weight = scratch.overlap.counts[i], scratch.overlap.weights[i]
        for point in range(len(totals)):
            x = damping(points.k1[point], points.b[point], length)
            totals[point] += share(count, weight, x)
    for point in range(len(totals)):
        scratch.keys[point] = rank_key(finish(totals[point], points.k1[point]), row)


@inlined
def _insert(lists: np.ndarray, bottom: int, keys: np.ndarray) -> None:
    """Insert into every point's list at once, from the bottom up until no key climbs further."""
    for rank in range(bottom, 0, -1):
        here, above, climbs = lists[rank], lists[rank - 1], False
        for point in range(len(keys)):
            climbs |= keys[point] > above[point]
            lower = keys[point] if keys[point] < above[point] else above[point]
            here[point] = lower if lower > here[point] else here[point]
        if not climbs:
            return
    for point in range(len(keys)):
        lists[0, point] = keys[point] if keys[point] > lists[0, point] else lists[0, point]
