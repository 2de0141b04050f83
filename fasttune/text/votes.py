"""From lists of neighbours to classes and probabilities."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fasttune.compiling import aligned_zeros, inlined, kernel
from fasttune.text.lanes import LANES, convert, lane_bits, load, repeated, store, where
from fasttune.text.similarity import NO_NEIGHBOUR, key_row, key_similarity
from fasttune.text.spares import Spares


class Ballots(NamedTuple):
    """Which votes to take.

    A poll counts down one tile's lists once, at one power. It stops to note the result at each
    `n_neighbors` that a candidate asks for.
    """

    depth: int  # the largest `n_neighbors`
    tiles: np.ndarray  # (polls,) rising
    powers: np.ndarray  # (polls,) 0 for uniform votes
    starts: np.ndarray  # (polls + 1,) where each poll's stops start
    n_neighbors: np.ndarray  # (stops,) rising within a poll
    places: np.ndarray  # (candidates,) stop × LANES + lane
    columns: np.ndarray  # (candidates,) where the answer goes


class _Count(NamedTuple):
    commonest: int  # the class for a query with no neighbour
    sums: np.ndarray  # (classes × LANES,) 0 between polls
    voted_for: np.ndarray  # (rank × LANES,)
    totals: np.ndarray  # (rank × LANES,) each vote, then its class's sum so far
    leaders: np.ndarray  # (rank × LANES,)
    winners: np.ndarray  # (stops × LANES,)


def make_ballots(
    points: np.ndarray, n_neighbors: np.ndarray, powers: np.ndarray, columns: np.ndarray
) -> Ballots:
    """From one value of each for every candidate. No `n_neighbors` may outrun the lists."""
    tiles, lanes = np.divmod(points, LANES)
    order = np.lexsort((n_neighbors, powers, tiles))
    tiles, powers, n_neighbors = tiles[order], powers[order], n_neighbors[order]
    opens_poll, opens_stop = np.ones((2, len(order)), bool)
    opens_poll[1:] = (tiles[1:] != tiles[:-1]) | (powers[1:] != powers[:-1])
    opens_stop[1:] = opens_poll[1:] | (n_neighbors[1:] != n_neighbors[:-1])
    stops = opens_stop.cumsum() - 1
    lanes[order] += stops * LANES
    return Ballots(
        int(n_neighbors.max()),
        tiles[opens_poll],
        powers[opens_poll],
        np.append(stops[opens_poll], stops[-1] + 1),
        n_neighbors[opens_stop],
        lanes.astype(np.uint32),
        columns.astype(np.uint32),
    )


@inlined
def vote_weight(similarity: Any, nearest: Any, power: float) -> Any:
    """The votes of neighbours, given the nearest one's similarity, as lanes."""
    if power == 0:
        return repeated(1.0)
    votes = where(similarity > 0.0, similarity, 0.0)
    if power != 1:
        base, exponent = votes / nearest, int(power)  # No power of this ratio can overflow.
        votes = repeated(1.0) if exponent == power else base ** (power - exponent)
        while exponent:
            votes = votes * base if exponent & 1 else votes
            base, exponent = base * base, exponent >> 1
    return where(nearest > 0.0, votes, 1.0)


@inlined
def cast_votes(keys: np.ndarray, n_voters: int, power: float, out: np.ndarray) -> None:
    """Write the votes of the first ranks of a tile."""
    nearest = convert(key_similarity(load(keys, 0)), np.float64)
    for rank in range(n_voters):
        similarity = convert(key_similarity(load(keys, rank)), np.float64)
        store(out, rank, vote_weight(similarity, nearest, power))


@inlined
def count_voters(keys: np.ndarray, depth: int) -> int:
    """How long a tile's lists are. It is the same at every point."""
    while depth and keys[np.uint64(depth - 1), 0] == NO_NEIGHBOUR:
        depth -= 1
    return depth


class Election:
    """Takes one set of ballots among the same training rows, for any queries, on any threads."""

    def __init__(self, labels: np.ndarray, ballots: Ballots) -> None:
        self.labels, self.ballots = labels, ballots
        class_sizes = np.bincount(labels)
        self._n_classes, self._commonest = len(class_sizes), int(class_sizes.argmax())
        self._counts = Spares[_Count]()

    def elect(self, lists: Iterable[np.ndarray], out: np.ndarray) -> None:
        """Write the (queries, columns) winning class numbers, for `Searcher.search`'s lists."""
        count = self._counts.take() or self._make_count()
        for run in lists:
            _elect(run, self.labels, self.ballots, count, out)
            out = out[len(run) :]
        self._counts.append(count)

    def _make_count(self) -> _Count:
        size = self.ballots.depth * LANES
        return _Count(
            self._commonest,
            aligned_zeros(self._n_classes * LANES),
            aligned_zeros(size, np.int32),
            aligned_zeros(size),
            aligned_zeros(size, np.int32),
            aligned_zeros(len(self.ballots.n_neighbors) * LANES, np.int32),
        )


@kernel
def _elect(
    lists: np.ndarray, labels: np.ndarray, ballots: Ballots, count: _Count, out: np.ndarray
) -> None:
    for query in range(len(lists)):
        n_voters = count_voters(lists[query, 0], ballots.depth)
        tile, are_divided = -1, False
        for poll in range(len(ballots.tiles)):
            keys = lists[query, ballots.tiles[poll]]
            if tile != ballots.tiles[poll]:
                tile, are_divided = ballots.tiles[poll], _read_labels(keys, n_voters, labels, count)
            if are_divided:
                cast_votes(keys, n_voters, ballots.powers[poll], count.totals)
                _count_down(n_voters, count)
            elif n_voters:
                store(count.leaders, 0, load(count.voted_for, 0))
            else:
                store(count.leaders, 0, count.commonest)
            counted = n_voters if are_divided else 1
            for stop in range(ballots.starts[poll], ballots.starts[poll + 1]):
                rank = min(ballots.n_neighbors[np.uint64(stop)], counted) - 1
                store(count.winners, stop, load(count.leaders, rank))
        winners = out[query]
        for candidate in range(len(ballots.places)):
            winners[ballots.columns[candidate]] = count.winners[ballots.places[candidate]]


@inlined
def _read_labels(keys: np.ndarray, n_voters: int, labels: np.ndarray, count: _Count) -> bool:
    """Returns whether any list holds more than one class."""
    for rank in range(n_voters):
        for i in range(LANES):
            row = np.uint32(key_row(keys[rank, i]))
            count.voted_for[np.uint64(rank * LANES + i)] = labels[row]
    differing, first = 0, load(count.voted_for, 0)
    for rank in range(1, n_voters):
        differing |= lane_bits(load(count.voted_for, rank) != first)
    return differing != 0


@inlined
def _count_down(n_voters: int, count: _Count) -> None:
    """Note the leading class after each rank. Of classes with equal sums, the first leads."""
    sums, totals, voted_for = count.sums, count.totals, count.voted_for
    for rank in range(n_voters):
        for i in range(LANES):
            voter = np.uint64(rank * LANES + i)
            place = np.uint64(voted_for[voter] * LANES + i)
            totals[voter] = sums[place] = sums[place] + totals[voter]
    if len(sums) <= 4 * n_voters * LANES:
        for label in range(len(sums) // LANES):
            store(sums, label, 0.0)
    else:
        for i in range(n_voters * LANES):
            sums[np.uint64(voted_for[i] * LANES + i % LANES)] = 0
    lead, leader = repeated(0.0), load(voted_for, 0)
    for rank in range(n_voters):
        total, label = load(totals, rank), load(voted_for, rank)
        leader = where((total > lead) | ((total == lead) & (leader > label)), label, leader)
        lead = where(total > lead, total, lead)
        store(count.leaders, rank, leader)


def vote_shares(
    similarities: np.ndarray, rows: np.ndarray, labels: np.ndarray, power: float
) -> np.ndarray:
    """The (queries, classes) shares of the vote, for (queries, rank) arrays from `kneighbors`.

    `labels` are the training rows' class numbers, or their indicators.
    """
    (n_queries, depth), unrelated = rows.shape, rows[:, 0] < 0
    votes = np.zeros((n_queries, depth + -depth % LANES))
    votes[:, :depth] = similarities
    _weigh(votes, float(power))
    votes = votes[:, :depth] * (rows >= 0)
    if labels.ndim == 2:
        voters, places = np.unique(rows, return_inverse=True)
        by_voter = votes.ravel(), places.ravel(), np.arange(n_queries + 1) * depth
        # Both sums run in the order of rank, as they do in a search.
        sums = sparse.csr_array(by_voter, (n_queries, len(voters))) @ labels[voters]
        totals = votes.cumsum(axis=1)[:, -1:]
        if unrelated.any():
            sums[unrelated], totals[unrelated] = labels.sum(axis=0), len(labels)
        return sums / totals
    class_sizes = np.bincount(labels)
    places = np.arange(n_queries)[:, np.newaxis] * len(class_sizes) + labels[rows]
    sums = np.bincount(places.ravel(), votes.ravel(), n_queries * len(class_sizes))
    sums = sums.reshape(n_queries, len(class_sizes))
    sums[unrelated] = class_sizes
    return sums / sums.sum(axis=1, keepdims=True)


@kernel
def _weigh(similarities: np.ndarray, power: float) -> None:
    for own in similarities:
        nearest = repeated(own[0])
        for part in range(len(own) // LANES):
            store(own, part, vote_weight(load(own, part), nearest, power))
