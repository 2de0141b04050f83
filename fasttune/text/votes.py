"""From lists of neighbours to classes and probabilities."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fasttune.compiling import inlined, kernel
from fasttune.text.similarity import key_row, key_similarity


class Ballots(NamedTuple):
    """Which votes to take: for each candidate, the list to read, how far, and how to weigh it."""

    point: np.ndarray
    n_neighbors: np.ndarray
    weighted: np.ndarray


class _Count(NamedTuple):
    sums: np.ndarray  # (classes × points,) 0 between queries
    touched: np.ndarray  # (rank, point) places in `sums`
    lead: np.ndarray  # (points,) the leader's sum
    leaders: np.ndarray  # (weighted, rank, point)


@inlined
def vote_weight(similarity: np.ndarray, nearest: np.ndarray, weighted: bool) -> np.ndarray:
    """A neighbour's vote, given the nearest one's similarity. An empty place has −∞, and no vote."""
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
    commonest, weightings = int(class_sizes.argmax()), np.unique(ballots.weighted).astype(np.intp)
    for run in lists:
        if not done:
            _, depth, n_points = run.shape
            count = _Count(
                np.zeros(len(class_sizes) * n_points),
                np.empty((depth, n_points), np.uint64),
                np.empty(n_points),
                np.empty((2, depth, n_points), np.int32),
            )
            rank = np.minimum(ballots.n_neighbors, depth) - 1
            read = ((ballots.weighted * depth + rank) * n_points + ballots.point).astype(np.uint64)
        _elect(run, labels, commonest, weightings, read, count, winners[done:])
        done += len(run)
    return winners


@kernel
def _elect(
    lists: np.ndarray,
    labels: np.ndarray,
    commonest: int,
    weightings: np.ndarray,
    read: np.ndarray,
    count: _Count,
    out: np.ndarray,
) -> None:
    for query in range(len(lists)):
        for i in range(len(weightings)):
            _count_down(lists[query], labels, commonest, weightings[i], count)
        for candidate in range(len(read)):
            out[query, candidate] = count.leaders.flat[read[candidate]]


@inlined
def _count_down(
    lists: np.ndarray, labels: np.ndarray, commonest: int, weighted: int, count: _Count
) -> None:
    """Note the leading class after each rank. Of classes with equal sums, the first leads."""
    depth, n_points = lists.shape
    leaders = count.leaders[weighted]
    for rank in range(depth):
        for point in range(n_points):
            key = lists[rank, point]
            vote = vote_weight(key_similarity(key), key_similarity(lists[0, point]), weighted > 0)
            label = labels[key_row(key)]
            place = count.touched[rank, point] = np.uint64(label * n_points + point)
            total = count.sums[place] = count.sums[place] + vote
            leader = leaders[rank - 1, point] if rank else commonest
            lead = count.lead[point] if rank else 0.0
            takes_over = (vote > 0) & ((total > lead) | ((total == lead) & (label < leader)))
            leaders[rank, point] = label if takes_over else leader
            count.lead[point] = total if takes_over else lead
    for rank in range(depth):
        for point in range(n_points):
            count.sums[count.touched[rank, point]] = 0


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
    sums /= sums.sum(axis=1, keepdims=True)
    return sums
