"""The exact nearest neighbours of each query at every point of a grid.

For each query: walk its postings once, score the most promising documents exactly, and then score
only those whose bound reaches the end of some point's list.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple

import numpy as np

from fasttune.compiling import aligned_zeros, inlined, kernel, prefetch
from fasttune.text.bounds import (
    UNREACHABLE,
    Blocks,
    Points,
    find_corner_floors,
    find_enough,
    find_needs,
    find_open_tiles,
    make_blocks,
)
from fasttune.text.index import Documents, Index
from fasttune.text.lanes import LANES, load, note_lanes
from fasttune.text.postings import Postings, Sums, arrange, clear, look_up, make_sums, walk
from fasttune.text.ranking import (
    BATCH,
    Ranking,
    count_places,
    end_lists,
    make_ranking,
    merge_waiting,
    offer,
    start_lists,
)
from fasttune.text.similarity import Overlap, damping, find_overlap, rank_key, rounded, share
from fasttune.text.spares import Spares

# Each call of the kernel fills at most this many places, so that its lists stay in the cache.
_PLACES_PER_CALL = 2**16
_KINDS = 64
_GRADES = 64
_AHEAD = 16  # how many documents are fetched from memory together
_NO_ROW = 2**31 - 1


class _Kinds(NamedTuple):
    """A small hash table. Documents of one kind share the same words with the query, each once."""

    bits: np.ndarray  # of their sum, or 0 for a free slot
    loser: np.ndarray  # the row of one that entered no list
    weight: np.ndarray  # their A_1, or 0 until one of them is scored


class _Scratch(NamedTuple):
    lists: np.ndarray  # (queries, tile, rank, lane)
    sums: Sums
    limits: np.ndarray  # (tiles, LANES)
    tiles: np.ndarray  # (tiles,) those at which to score a document
    corner_floors: np.ndarray
    needs: np.ndarray  # (2, blocks)
    promises: np.ndarray  # (blocks,)
    passed: np.ndarray  # (blocks + LANES,) blocks to look through
    grades: np.ndarray  # (_GRADES + 1,) for sorting them
    queue: np.ndarray  # positions to score
    kinds: _Kinds
    overlap: Overlap
    ranking: Ranking


@dataclass(frozen=True, eq=False)
class Searcher:
    """An index laid out for one grid. Any number of threads may search it at once."""

    index: Index
    points: Points
    blocks: Blocks
    postings: Postings
    n_neighbors: int
    most_terms: int
    _spare: Spares[_Scratch] = field(default_factory=Spares, init=False)

    @classmethod
    def build(cls, index: Index, points: Points, n_neighbors: int) -> Searcher:
        """Prepare to find up to `n_neighbors` neighbours at each point."""
        n_neighbors = min(n_neighbors, len(index.relative_lengths))
        most_terms = int(np.diff(index.documents.starts).max())
        return cls(index, points, *arrange(index, points, n_neighbors), n_neighbors, most_terms)

    def narrowed(self, points: Points) -> Searcher:
        """A searcher for some of this one's points, which shares its postings."""
        if points is self.points:
            return self
        return replace(self, points=points, blocks=make_blocks(points, *self.blocks[:3]))

    def search(self, queries: Documents, weights: np.ndarray) -> Iterator[np.ndarray]:
        """Yield (queries, tile, rank, lane) arrays of `rank_key`s, for one run after another.

        `weights` has one for each entry of the queries. Each array overwrites the one before.
        Short lists end in `NO_NEIGHBOUR`, and ranks past `n_neighbors` mean nothing.
        """
        scratch = self._spare.take() or self._make_scratch()
        n_queries = len(queries.lengths)
        grid = self.index, self.points, self.blocks, self.postings
        for first in range(0, n_queries, len(scratch.lists)):
            run = scratch.lists[: n_queries - first]
            _search(*grid, queries, weights, first, scratch, run)
            yield run
        self._spare.append(scratch)

    def find_keys(self, queries: Documents, weights: np.ndarray) -> np.ndarray:
        """All the queries' lists, as one (queries, rank, point) array."""
        keys = np.empty((len(queries.lengths), self.n_neighbors, self.points.size), np.int64)
        tiles, lanes = np.divmod(np.arange(self.points.size), LANES)
        done = 0
        for run in self.search(queries, weights):
            by_rank = run[:, :, : self.n_neighbors].swapaxes(1, 2)
            keys[done : done + len(run)] = by_rank[:, :, tiles, lanes]
            done += len(run)
        return keys

    def _make_scratch(self) -> _Scratch:
        n_blocks, n_tiles = len(self.blocks.x_low), len(self.points.k)
        shape = n_tiles, count_places(self.n_neighbors), LANES
        return _Scratch(
            lists=aligned_zeros((max(1, _PLACES_PER_CALL // prod(shape)), *shape), np.int64),
            sums=make_sums(self.postings),
            limits=aligned_zeros((n_tiles, LANES)),
            tiles=np.empty(n_tiles, np.uint32),
            corner_floors=np.empty(4, np.float32),
            needs=aligned_zeros((2, n_blocks), np.float32),
            promises=aligned_zeros(n_blocks, np.int32),
            passed=np.empty(n_blocks + LANES, np.uint32),
            grades=np.empty(_GRADES + 1, np.uint32),
            queue=np.empty(len(self.postings.row_at) + 1, np.uint32),
            kinds=_Kinds(np.empty(_KINDS, np.int32), np.empty(_KINDS, np.int32), np.empty(_KINDS)),
            overlap=Overlap._make(np.empty((2, self.most_terms + 1))),
            ranking=make_ranking(n_tiles, self.n_neighbors),
        )


@kernel
def _search(
    index: Index,
    points: Points,
    blocks: Blocks,
    postings: Postings,
    queries: Documents,
    weights: np.ndarray,
    first: int,
    scratch: _Scratch,
    out: np.ndarray,
) -> None:
    ranking, pairs, kinds, tiles = scratch.ranking, scratch.sums.pairs, scratch.kinds, scratch.tiles
    for query in range(first, first + len(out)):
        lists = out[query - first]
        is_signed = walk(index, postings, queries, weights, query, scratch.sums)
        # Covers float32's error in a sum of this many terms, and the rounding of a similarity.
        margin = np.exp((queries.starts[query + 1] - queries.starts[query] + 32) * 2.0**-23)
        start_lists(ranking, lists)
        for slot in range(_KINDS):
            kinds.bits[slot] = 0
        for tile in range(len(tiles)):
            tiles[tile] = tile
        for stage in range(2):
            if stage == 0:
                queued = _queue_promising(blocks, lists.shape[1] - BATCH, scratch)
            else:
                queued = _queue_survivors(blocks, points, scratch)
            for i in range(queued):
                if not (i % _AHEAD or is_signed & stage):
                    _fetch(index.documents, postings, scratch.queue[i : min(i + _AHEAD, queued)])
                position = scratch.queue[i]
                row, at = postings.row_at[position], np.uint64(2 * position)
                slot = _find_kind(kinds, pairs[at], pairs[at + np.uint64(1)], is_signed)
                # Survivors come shortest first, so one loses if an earlier row of its kind lost.
                # The bound could not tell, since such documents tie wherever k1·b is 0.
                if kinds.loser[slot] < row:
                    continue
                length, n_open = index.relative_lengths[np.uint64(row)], len(lists)
                if stage == 0:
                    pairs[at] = pairs[at + np.uint64(1)] = 0  # so as not to be met again
                else:
                    posted = look_up(postings, scratch.sums, position, length)
                    n_open = find_open_tiles(blocks, points, posted, ranking.floors, margin, tiles)
                enters = False
                if n_open:
                    merge_waiting(ranking, lists, BATCH, margin)
                    size = _match(index.documents, row, slot, scratch)
                    enters = _score(points, tiles[:n_open], size, row, length, scratch)
                kinds.loser[slot] = kinds.loser[slot] if enters else row
            merge_waiting(ranking, lists, 1, margin)
        end_lists(ranking, lists)
        clear(index, postings, queries, query, scratch.sums)


@inlined
def _fetch(documents: Documents, postings: Postings, positions: np.ndarray) -> None:
    for i in range(len(positions)):
        start = documents.starts[np.uint32(postings.row_at[positions[i]])]
        prefetch(documents.terms, start)
        prefetch(documents.counts, start)
        prefetch(documents.counts, start + 8)


@inlined
def _find_kind(kinds: _Kinds, low: float, high: float, is_signed: bool) -> np.integer:
    """The slot of the document's kind. Unless its sums tell its words, it is a kind of its own."""
    bits = np.float32(low).view(np.int32) * (is_signed & (low == high))
    slot = np.uint64(((bits * 0x9E3779B1) >> 26) & (_KINDS - 1))
    if (bits == 0) | (kinds.bits[slot] != bits):
        kinds.bits[slot], kinds.weight[slot], kinds.loser[slot] = bits, 0, _NO_ROW
    return slot


@inlined
def _queue_promising(blocks: Blocks, wanted: int, scratch: _Scratch) -> int:
    """Queue the best document from each of the best blocks, roughly best first."""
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
    n_passed, grades = 0, scratch.grades
    for part in range(len(promises) // LANES):
        n_passed = note_lanes(load(promises, part) > floor, part * LANES, passed, n_passed)
    for grade in range(len(grades)):
        grades[grade] = 0
    for i in range(n_passed):  # A counting sort.
        grades[_grade(promises[passed[i]], floor) + np.uint64(1)] += 1
    total = np.uint32(0)
    for grade in range(_GRADES):
        total = grades[grade] = np.uint32(total + grades[grade])
    for i in range(n_passed):
        grade = _grade(promises[passed[i]], floor)
        queue[grades[grade]] = passed[i]
        grades[grade] += 1
    queued = min(n_passed, wanted)
    for i in range(queued):
        best, block = np.int64(0), queue[i]
        for member in range(len(by_member)):
            total = by_member[member, 2 * block] + by_member[member, 2 * block + 1]
            key = (np.int64(np.float32(total).view(np.int32)) << 16) | (0xFFFF - member)
            best = key if key > best else best
        queue[i] = block + (0xFFFF - (best & 0xFFFF)) * len(promises)
    return queued


@inlined
def _grade(promise: int, floor: int) -> np.uint64:
    """0 for the best. Each grade is a step of about 2% in the float whose bits these are."""
    return np.uint64(max(_GRADES - 1 - ((promise - floor) >> 18), 0))


@inlined
def _queue_survivors(blocks: Blocks, points: Points, scratch: _Scratch) -> int:
    """Queue every related document that a test at the four corners of the grid cannot rule out."""
    needs, passed, sums = scratch.needs, scratch.passed, scratch.sums.pairs
    enough = find_enough(points, scratch.ranking.floors)
    find_corner_floors(
        points, scratch.ranking.floors, enough, scratch.limits, scratch.corner_floors
    )
    find_needs(blocks, scratch.corner_floors, enough, scratch.sums.maxima, needs)
    n_passed = queued = 0
    for part in range(needs.shape[1] // LANES):
        n_passed = note_lanes(load(needs, part) < UNREACHABLE, part * LANES, passed, n_passed)
    for i in range(n_passed):
        position = passed[i]
        low, high = needs[0, position], needs[1, position]
        for _ in range(len(scratch.sums.by_member)):
            scratch.queue[np.uint64(queued)] = position
            queued += (sums[2 * position] >= low) | (sums[2 * position + 1] >= high)
            position = np.uint32(position + len(blocks.x_low))
    return queued


@inlined
def _match(documents: Documents, row: int, slot: int, scratch: _Scratch) -> int:
    """As `find_overlap`, which it spares if another document of the same kind has been through."""
    overlap, kinds = scratch.overlap, scratch.kinds
    if kinds.weight[slot]:
        overlap.counts[0], overlap.weights[0] = 1, kinds.weight[slot]
        return 1
    size = find_overlap(scratch.sums.query_weights, documents, row, overlap)
    kinds.weight[slot] = overlap.weights[0] * (size == 1)
    return size


@inlined
def _score(
    points: Points, tiles: np.ndarray, size: int, row: int, length: float, scratch: _Scratch
) -> bool:
    """Offer the row's exact key to these tiles' lists. Returns whether it may enter any."""
    counts, weights = scratch.overlap
    count, weight, enters = counts[0], weights[0], False  # Most short texts have only the first.
    whole = weight
    for i in range(1, size):
        whole += weights[np.uint64(i)]
    for place in range(len(tiles)):
        tile = np.int64(tiles[place])
        x = damping(load(points.k, tile), load(points.b, tile), length)
        total = share(count, weight, x)
        for i in range(1, size):
            total += share(counts[np.uint64(i)], weights[np.uint64(i)], x)
        similarity = load(points.scale, tile) * total + load(points.bonus, tile) * whole
        enters |= offer(scratch.ranking, tile, rank_key(rounded(similarity), row))
    return enters
