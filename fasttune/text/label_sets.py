"""From lists of neighbours to sets of labels, for many candidates at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fasttune.compiling import aligned_zeros, inlined, kernel
from fasttune.text.lanes import LANES, lane_bits, load, repeated, store
from fasttune.text.similarity import key_row
from fasttune.text.votes import Ballots, cast_votes, count_voters


class Labelling(NamedTuple):
    """Which labels each of some rows has."""

    starts: np.ndarray  # (rows + 1,)
    labels: np.ndarray  # rising within a row
    shares: np.ndarray  # (labels,) of the rows that have each


class _Tests(NamedTuple):
    """The candidates of some ballots, in the order of their stops."""

    starts: np.ndarray  # (stops + 1,)
    lanes: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    lowest: float


class _Tally(NamedTuple):
    votes: np.ndarray  # (rank, LANES)
    sums: np.ndarray  # (labels, LANES)
    shares: np.ndarray  # (labels, LANES) of the contenders
    contenders: np.ndarray  # (labels,) the pairs whose share reaches some threshold


def as_labelling(indicators: np.ndarray) -> Labelling:
    """From (rows, labels) booleans."""
    rows, labels = np.nonzero(indicators)
    shares = np.bincount(labels, minlength=indicators.shape[1]) / len(indicators)
    return Labelling(rows.searchsorted(np.arange(len(indicators) + 1)), labels.copy(), shares)


def give_labels(
    lists: Sequence[np.ndarray],
    ballots: Sequence[Ballots],
    thresholds: np.ndarray,
    training: Labelling,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One block of `LabelSets`, from several searches for the same queries and their ballots."""
    n_labels, lowest = len(training.shares), thresholds.min()
    offered = np.full((len(lists[0]), n_labels), lowest <= 0)
    offered[key_row(lists[0][:, 0, 0, 0]) < 0] = training.shares >= lowest
    for keys, each in zip(lists, ballots, strict=True):
        _mark_offered(keys, each.depth, training, np.full(len(training.starts), -1), offered)
    pairs = as_labelling(offered)
    given = np.zeros((len(pairs.labels), len(thresholds)), bool)
    for keys, each in zip(lists, ballots, strict=True):
        sums, shares = aligned_zeros((2, n_labels, LANES))
        tally = _Tally(aligned_zeros((each.depth, LANES)), sums, shares, np.empty(n_labels, int))
        order = each.places.argsort()
        places, columns = each.places[order], each.columns[order]
        starts = places.searchsorted(np.arange(len(each.n_neighbors) + 1) * LANES).astype(np.uint64)
        tests = _Tests(starts, places % LANES, columns, thresholds[columns], lowest)
        _give(keys, each, tests, training, pairs, tally, given)
    return pairs.starts, pairs.labels.astype(np.int32), given


@kernel
def _mark_offered(
    lists: np.ndarray, depth: int, training: Labelling, seen_by: np.ndarray, out: np.ndarray
) -> None:
    """Mark the labels that any of a query's neighbours has."""
    for query in range(len(lists)):
        n_voters = count_voters(lists[query, 0], depth)
        for keys in lists[query]:
            for voter in range(n_voters * LANES):
                row = key_row(keys.flat[voter])
                if seen_by[row] != query:
                    seen_by[row] = query
                    for entry in range(training.starts[row], training.starts[row + 1]):
                        out[query, training.labels[entry]] = True


@kernel
def _give(
    lists: np.ndarray,
    ballots: Ballots,
    tests: _Tests,
    training: Labelling,
    pairs: Labelling,
    tally: _Tally,
    out: np.ndarray,
) -> None:
    for query in range(len(lists)):
        n_voters = count_voters(lists[query, 0], ballots.depth)
        first, end = pairs.starts[query], pairs.starts[query + 1]
        for poll in range(len(ballots.tiles)):
            keys = lists[query, ballots.tiles[poll]]
            cast_votes(keys, n_voters, ballots.powers[poll], tally.votes)
            # With no voters, the training set's shares stand in for the sums.
            total, counted = repeated(0.0 if n_voters else 1.0), 0
            for label in pairs.labels[first:end]:
                store(tally.sums, label, training.shares[label] * (n_voters == 0))
            for stop in range(ballots.starts[poll], ballots.starts[poll + 1]):
                while counted < min(ballots.n_neighbors[stop], n_voters):
                    _add_votes(keys, counted, training, tally)
                    total, counted = total + load(tally.votes, counted), counted + 1
                n_contenders = 0
                for pair in range(first, end):
                    shares = load(tally.sums, pairs.labels[pair]) / total
                    store(tally.shares, n_contenders, shares)
                    tally.contenders[n_contenders] = pair
                    n_contenders += lane_bits(shares >= tests.lowest) != 0
                for j in range(n_contenders):
                    own, given = tally.shares[j], out[tally.contenders[j]]
                    for i in range(tests.starts[stop], tests.starts[stop + 1]):
                        given[tests.columns[i]] = own[tests.lanes[i]] >= tests.thresholds[i]


@inlined
def _add_votes(keys: np.ndarray, rank: int, training: Labelling, tally: _Tally) -> None:
    for place in range(LANES):
        row = key_row(keys[rank, place])
        for entry in range(training.starts[row], training.starts[row + 1]):
            tally.sums[training.labels[entry], place] += tally.votes[rank, place]
