"""The exact nearest neighbours of each query at every (k1, b) of a grid.

For each query: walk its postings once, score the most promising documents exactly, and then score
only those whose bound reaches the end of some point's list.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fasttune.compiling import aligned_zeros, inlined, kernel
from fasttune.text.bounds import (
    UNREACHABLE,
    Blocks,
    Points,
    find_corner_floors,
    find_limits,
    find_needs,
    make_points,
    may_enter,
)
from fasttune.text.index import Documents, Index
from fasttune.text.postings import Postings, Sums, arrange, clear, glimpse, make_sums, walk
from fasttune.text.similarity import (
    NO_NEIGHBOUR,
    Overlap,
    damping,
    find_overlap,
    finish,
    rank_key,
    share,
)

# Each call of the kernel fills at most this many places, so that its lists stay in the cache.
_PLACES_PER_CALL = 2**15
_CEILING = 4  # rows of the largest key above the lists, so that `_insert` needs no last case
_KINDS = 64
_NO_ROW = 2**31 - 1


class _Kinds(NamedTuple):
    """A small hash table. Documents of one kind share the same words with the query, each once."""

    bits: np.ndarray  # of their sum, or 0 for a free slot
    example: np.ndarray  # the row of one of them
    loser: np.ndarray  # the row of one that entered no list


class _Scratch(NamedTuple):
    sums: Sums
    needs: np.ndarray  # (2 × blocks,)
    floors: np.ndarray  # (corners,)
    promises: np.ndarray  # (blocks,)
    passed: np.ndarray  # (blocks + 1,) blocks to look through
    queue: np.ndarray  # positions to score
    kinds: _Kinds
    overlap: Overlap
    totals: np.ndarray  # (points,)
    keys: np.ndarray  # (points,)
    lists: np.ndarray  # (ceiling + rank, point)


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
    def build(cls, index: Index, k1: np.ndarray, b: np.ndarray, n_neighbors: int) -> Searcher:
        """Prepare to find up to `n_neighbors` neighbours at each (k1[i], b[i])."""
        points = make_points(k1, b)
        n_neighbors = min(n_neighbors, len(index.relative_lengths))
        most_terms = int(np.diff(index.documents.starts).max())
        return cls(index, points, *arrange(index, points, n_neighbors), n_neighbors, most_terms)

    def search(self, queries: Documents) -> Iterator[np.ndarray]:
        """Yield (queries, rank, point) arrays of `rank_key`s for one run of queries after another.

        Each overwrites the one before. Short lists end in `NO_NEIGHBOUR`. There may be more points
        than were asked for.
        """
        scratch, n_queries = self._scratch(), len(queries.lengths)
        shape = (self.n_neighbors, len(self.points.k1))
        step = max(1, min(_PLACES_PER_CALL // (shape[0] * shape[1]), 256, n_queries))
        lists = aligned_zeros((step, *shape), np.int64)
        for first in range(0, n_queries, step):
            run = lists[: n_queries - first]
            _search(
                self.index, self.points, self.blocks, self.postings, queries, first, scratch, run
            )
            yield run

    def _scratch(self) -> _Scratch:
        n_blocks, n_points = len(self.blocks.x_low), len(self.points.k1)
        lists = aligned_zeros((_CEILING + self.n_neighbors, n_points), np.int64)
        lists[:_CEILING] = np.iinfo(np.int64).max
        return _Scratch(
            sums=make_sums(self.postings),
            needs=aligned_zeros(2 * n_blocks, np.float32),
            floors=np.empty(4, np.float32),
            promises=aligned_zeros(n_blocks, np.int32),
            passed=np.empty(n_blocks + 1, np.uint32),
            queue=np.empty(len(self.postings.row_at) + 1, np.uint32),
            kinds=_Kinds._make(np.empty((3, _KINDS), np.int32)),
            overlap=Overlap._make(np.empty((2, self.most_terms + 1))),
            totals=aligned_zeros(n_points),
            keys=aligned_zeros(n_points, np.int64),
            lists=lists,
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
    lists, pairs, kinds = scratch.lists, scratch.sums.pairs, scratch.kinds
    for query in range(first, first + len(out)):
        is_signed = walk(index, postings, queries, query, scratch.sums)
        # Covers float32's error in a sum of this many terms, and the rounding of a similarity.
        margin = np.exp((queries.starts[query + 1] - queries.starts[query] + 32) * 2.0**-23)
        bottom = _start_lists(scratch)
        for stage in range(2):
            if stage == 0:
                queued = _queue_promising(blocks, out.shape[1], scratch)
            else:
                queued = _queue_survivors(blocks, points, margin, scratch)
            for i in range(queued):
                position = scratch.queue[i]
                row = postings.row_at[position]
                slot = _find_kind(
                    kinds, pairs[2 * position], pairs[2 * position + 1], is_signed, row
                )
                # Survivors come shortest first, so one loses if an earlier row of its kind lost.
                # The bound could not tell, since such documents tie wherever k1·b is 0.
                if kinds.loser[slot] < row:
                    continue
                enters = True
                if stage == 0:
                    pairs[2 * position] = pairs[2 * position + 1] = 0  # so as not to be met again
                else:
                    seen = glimpse(postings, scratch.sums, position, index.relative_lengths[row])
                    enters = may_enter(blocks, points, seen, lists[-1], margin)
                if enters:
                    enters = _score(index, points, kinds.example[slot], row, scratch)
                if enters:
                    _insert(lists, bottom, scratch.keys)
                    bottom += bottom < len(lists) - 1
                else:
                    kinds.loser[slot] = row
        for rank in range(out.shape[1]):
            for point in range(out.shape[2]):
                out[query - first, rank, point] = lists[_CEILING + rank, point]
        clear(index, postings, queries, query, scratch.sums)


@inlined
def _start_lists(scratch: _Scratch) -> int:
    """Forget the last query. Returns the first place to fill."""
    for rank in range(_CEILING, len(scratch.lists)):
        for point in range(len(scratch.keys)):
            scratch.lists[rank, point] = NO_NEIGHBOUR
    for slot in range(_KINDS):
        scratch.kinds.bits[slot] = 0
    return _CEILING


@inlined
def _find_kind(kinds: _Kinds, low: float, high: float, is_signed: bool, row: int) -> np.integer:
    """The slot of the document's kind. Unless its sums tell its words, it is a kind of its own."""
    bits = np.float32(low).view(np.int32) * (is_signed & (low == high))
    slot = ((bits * 0x9E3779B1) >> 26) & (_KINDS - 1)
    if (bits == 0) | (kinds.bits[slot] != bits):
        kinds.bits[slot], kinds.example[slot], kinds.loser[slot] = bits, row, _NO_ROW
    return slot


@inlined
def _queue_promising(blocks: Blocks, wanted: int, scratch: _Scratch) -> int:
    """Queue the best document from each of the best blocks, best first."""
    promises, passed, queue = scratch.promises, scratch.passed, scratch.queue
    maxima, by_member = scratch.sums.maxima, scratch.sums.by_member
    for block in range(len(promises)):
        promise = (maxima[2 * block] + maxima[2 * block + 1]) * blocks.promise[block]
        promises[block] = np.float32(promise).view(np.int32)
    floor, bit = np.int32(0), 1 << 30  # Settle its bits so that just enough blocks are above it.
    while bit > 1 << 18:
        trial, above = np.int32(floor | bit), np.int32(0)
        for block in range(len(promises)):
            above = np.int32(above + (promises[block] > trial))
        floor = trial if above >= wanted else floor
        bit = 0 if above == wanted else bit >> 1
    n_passed = queued = 0
    for block in range(len(promises)):
        passed[np.uint64(n_passed)] = block
        n_passed += promises[block] > floor
    for i in range(n_passed):
        place = queued
        while place and promises[queue[place - 1]] < promises[passed[i]]:
            queue[place] = queue[place - 1]
            place -= 1
        queue[place] = passed[i]
        queued += queued < wanted
    for i in range(queued):
        best, block = np.int64(0), queue[i]
        for member in range(len(by_member)):
            total = by_member[member, 2 * block] + by_member[member, 2 * block + 1]
            key = (np.int64(np.float32(total).view(np.int32)) << 16) | (0xFFFF - member)
            best = key if key > best else best
        queue[i] = block + (0xFFFF - (best & 0xFFFF)) * len(promises)
    return queued


@inlined
def _queue_survivors(blocks: Blocks, points: Points, margin: float, scratch: _Scratch) -> int:
    """Queue every related document that a test at the four corners of the grid cannot rule out."""
    needs, passed, sums = scratch.needs, scratch.passed, scratch.sums.pairs
    if find_limits(points, scratch.lists[-1], margin, scratch.totals):
        find_corner_floors(points, scratch.totals, scratch.floors)
    else:
        for corner in range(4):
            scratch.floors[corner] = 0
    find_needs(blocks, scratch.floors, scratch.sums.maxima, needs)
    n_passed = queued = 0
    for block in range(len(blocks.x_low)):
        passed[np.uint64(n_passed)] = block
        n_passed += needs[2 * block] < UNREACHABLE
    for i in range(n_passed):
        position = passed[i]
        low, high = needs[2 * position], needs[2 * position + 1]
        for _ in range(len(scratch.sums.by_member)):
            scratch.queue[np.uint64(queued)] = position
            queued += (sums[2 * position] >= low) | (sums[2 * position + 1] >= high)
            position = np.uint32(position + len(blocks.x_low))
    return queued


@inlined
def _score(index: Index, points: Points, example: int, row: int, scratch: _Scratch) -> bool:
    """Write the row's exact key at every point. Returns whether it enters any list.

    `example` is of the same kind, and more likely to be in the cache.
    """
    totals, length, last = scratch.totals, index.relative_lengths[row], scratch.lists[-1]
    for point in range(len(totals)):
        totals[point] = 0
    weights = scratch.sums.query_weights
    for i in range(find_overlap(weights, index.documents, example, scratch.overlap)):
        count, weight = scratch.overlap.counts[i], scratch.overlap.weights[i]
        for point in range(len(totals)):
            x = damping(points.k1[point], points.b[point], length)
            totals[point] += share(count, weight, x)
    enters = False
    for point in range(len(totals)):
        key = scratch.keys[point] = rank_key(finish(totals[point], points.k1[point]), row)
        enters |= key > last[point]
    return enters


@inlined
def _insert(lists: np.ndarray, bottom: int, keys: np.ndarray) -> None:
    """Insert into every point's list at once, from the bottom up until no key climbs further."""
    climbs = True
    while climbs:
        # Four ranks at a time, each under a name of its own, which lets the compiler vectorise.
        above, first, second = lists[bottom - 4], lists[bottom - 3], lists[bottom - 2]
        third, fourth, climbs = lists[bottom - 1], lists[bottom], False
        for point in range(len(keys)):
            key, w, x, y, z = keys[point], above[point], first[point], second[point], third[point]
            fourth[point] = _clip(key, fourth[point], z)
            third[point] = _clip(key, z, y)
            second[point] = _clip(key, y, x)
            first[point] = _clip(key, x, w)
            climbs |= key > w
        bottom -= 4


@inlined
def _clip(key: int, least: int, most: int) -> int:
    lower = key if key < most else most
    return lower if lower > least else least
