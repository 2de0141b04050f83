"""From lists of neighbours to classes and probabilities."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fasttune.compiling import aligned_zeros, inlined, kernel
from fasttune.text.similarity import key_row, key_similarity


class Ballots(NamedTuple):
    """Which votes to take: for each candidate, the list to read, how far, and how to weigh it."""

    point: np.ndarray
    n_neighbors: np.ndarray
    weighted: np.ndarray


class _Count(NamedTuple):
    sums: np.ndarray  # (classes × points,) 0 between queries
    touched: np.ndarray  # (rank, point) places in `sums`
    totals: np.ndarray  # (rank, point) each vote, then its class's sum so far
    voted_for: np.ndarray  # (rank, point)
    lead: np.ndarray  # (points,) the leader's sum
    leaders: np.ndarray  # (weighted, 1 + rank, point)


@inlined
def vote_weight(similarity: np.ndarray, nearest: np.ndarray, weighted: bool) -> np.ndarray:
    """A neighbour's vote, given the nearest one's similarity. An empty place has −∞: no vote."""
    by_similarity = weighted & (nearest > 0)
    return np.maximum(similarity, by_similarity * 0.0) * by_similarity + (
        (similarity > -np.inf) > by_similarity
    )


def elect(
    lists: Iterable[np.ndarray], n_queries: int, labels: np.ndarray, ballots: Ballots
) -> np.ndarray:
    """The (queries, candidates) winning class numbers, for lists from `Searcher.search`."""
    winners = np.empty((n_queries, len(ballots.point)), np.int32)
    class_sizes, done = np.bincount(labels), 0
    weightings = np.unique(ballots.weighted).astype(np.intp)
    for run in lists:
        if not done:
            _, depth, n_points = run.shape
            count = _Count(
                np.zeros(len(class_sizes) * n_points),
                aligned_zeros((depth, n_points), np.uint64),
                aligned_zeros((depth, n_points)),
                aligned_zeros((depth, n_points), np.int32),
                aligned_zeros(n_points),
                aligned_zeros((2, 1 + depth, n_points), np.int32),
            )
            count.leaders[:, 0] = class_sizes.argmax()
            place = ballots.weighted, np.minimum(ballots.n_neighbors, depth), ballots.point
            read = np.ravel_multi_index(place, count.leaders.shape).astype(np.uint64)
        _elect(run, labels, weightings, read, count, winners[done:])
        done += len(run)
    return winners


@kernel
def _elect(
    lists: np.ndarray,
    labels: np.ndarray,
    weightings: np.ndarray,
    read: np.ndarray,
    count: _Count,
    out: np.ndarray,
) -> None:
    for query in range(len(lists)):
        _read_labels(lists[query], labels, count)
        for i in range(len(weightings)):
            _count_down(lists[query], weightings[i], count)
        for candidate in range(len(read)):
            out[query, candidate] = count.leaders.flat[read[candidate]]


@inlined
def _read_labels(lists: np.ndarray, labels: np.ndarray, count: _Count) -> None:
    depth, n_points = lists.shape
    for rank in range(depth):
        for point in range(n_points):
            row = key_row(lists[rank, point])
            label = count.voted_for[rank, point] = labels[np.uint32(row if row > 0 else 0)]
            count.touched[rank, point] = label * n_points + point


@inlined
def _count_down(lists: np.ndarray, weighted: int, count: _Count) -> None:
    """Note the leading class after each rank. Of classes with equal sums, the first leads."""
    depth, n_points = lists.shape
    leaders, totals = count.leaders[weighted], count.totals
    # Adding to the sums has a loop to itself, so that the compiler can vectorise the others.
    for rank in range(depth):
        for point in range(n_points):
            similarity, nearest = (
                key_similarity(lists[rank, point]),
                key_similarity(lists[0, point]),
            )
            totals[rank, point] = vote_weight(similarity, nearest, weighted > 0)
    for i in range(totals.size):
        place = count.touched.flat[i]
        totals.flat[i] = count.sums[place] = count.sums[place] + totals.flat[i]
    for i in range(totals.size):
        count.sums[count.touched.flat[i]] = 0
    for point in range(n_points):
        count.lead[point] = 0
    for rank in range(depth):
        for point in range(n_points):
            total, label = totals[rank, point], count.voted_for[rank, point]
            lead, leader = count.lead[point], leaders[rank, point]
            takes_over = (total > lead) | ((total == lead) & (total > 0) & (label < leader))
            leaders[rank + 1, point] = label if takes_over else leader
            count.lead[point] = total if takes_over else lead


def probabilities(
    similarities: np.ndarray, rows: np.ndarray, labels: np.ndarray, weighted: bool
) -> np.ndarray:
    """The (queries, classes) shares of the vote, for (queries, rank) arrays from `kneighbors`."""
    class_sizes = np.bincount(labels)
    similarities = np.where(rows < 0, -np.inf, similarities)
    votes = vote_weight(similarities, similarities[:, :1], weighted)
    places = np.arange(len(rows))[:, np.newaxis] * len(class_sizes) + labels[rows]
    sums = np.bincount(places.ravel(), votes.ravel(), len(rows) * len(class_sizes))
    sums = sums.reshape(len(rows), len(class_sizes))
    sums[rows[:, 0] < 0] = class_sizes
    return sums / sums.sum(axis=1, keepdims=True)
