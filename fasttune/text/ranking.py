"""The lists of the nearest neighbours so far: one for each point, in tiles of `LANES` points.

Keys wait until a tile has a batch of them. A sorting network then merges the batch into all the
tile's lists at once.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttune.compiling import aligned_zeros, inlined
from fasttune.text.bounds import find_floor
from fasttune.text.lanes import LANES, lane_bits, load, merge_rows, sort_rows, store
from fasttune.text.similarity import NO_NEIGHBOUR

BATCH = 8


class Ranking(NamedTuple):
    """One query's state, beside its (tiles, places, LANES) lists of keys."""

    depth: int  # how many neighbours are wanted
    last: np.ndarray  # (tiles, LANES) the key to beat
    floors: np.ndarray  # the same, as what a bound must reach
    waiting: np.ndarray  # (tiles, BATCH, LANES)
    n_waiting: np.ndarray  # (tiles,)
    n_batches: np.ndarray  # (tiles,) how many are in the lists


def make_ranking(n_tiles: int, depth: int) -> Ranking:
    return Ranking(
        depth,
        aligned_zeros((n_tiles, LANES), np.int64),
        aligned_zeros((n_tiles, LANES)),
        aligned_zeros((n_tiles, BATCH, LANES), np.int64),
        np.zeros(n_tiles, np.int64),
        np.zeros(n_tiles, np.int64),
    )


def count_places(depth: int) -> int:
    """The length of a list: whole batches, and one more for the keys that drop out."""
    return (-(-depth // BATCH) + 1) * BATCH


@inlined
def start_lists(ranking: Ranking, lists: np.ndarray) -> None:
    for tile in range(len(lists)):
        ranking.n_batches[np.uint64(tile)] = 0
        store(ranking.last, tile, NO_NEIGHBOUR)
        store(ranking.floors, tile, -np.inf)


@inlined
def end_lists(ranking: Ranking, lists: np.ndarray) -> None:
    """Mark the places that no key reached."""
    for tile in range(len(lists)):
        for rank in range(ranking.n_batches[np.uint64(tile)] * BATCH, ranking.depth):
            store(lists, tile * lists.shape[1] + rank, NO_NEIGHBOUR)


@inlined
def offer(ranking: Ranking, tile: int, keys: Any) -> bool:
    """Let the keys wait if any beats its list's last, and say so. The batch must not be full."""
    n_waiting = ranking.n_waiting[np.uint64(tile)]
    store(ranking.waiting, tile * BATCH + n_waiting, keys)
    enters = lane_bits(keys > load(ranking.last, tile)) != 0
    ranking.n_waiting[np.uint64(tile)] = n_waiting + enters
    return enters


@inlined
def merge_waiting(ranking: Ranking, lists: np.ndarray, least: int, margin: float) -> None:
    """Merge each batch of at least so many keys into its lists, from the bottom up."""
    for tile in range(len(lists)):
        n_waiting = ranking.n_waiting[np.uint64(tile)]
        if n_waiting < least:
            continue
        for place in range(n_waiting, BATCH):
            store(ranking.waiting, tile * BATCH + place, NO_NEIGHBOUR)
        rising = sort_rows(_load_batch(ranking.waiting, tile * BATCH))
        n_batches, top = ranking.n_batches[np.uint64(tile)], tile * lists.shape[1]
        place = top + n_batches * BATCH
        while place > top and lane_bits(rising[0] > load(lists, place - 1)):
            rising, lower = merge_rows(_load_batch(lists, place - BATCH), rising)
            _store_batch(lists, place, lower)
            place -= BATCH
        _store_batch(lists, place, rising)
        n_batches += n_batches * BATCH < ranking.depth
        ranking.n_batches[np.uint64(tile)], ranking.n_waiting[np.uint64(tile)] = n_batches, 0
        if n_batches * BATCH >= ranking.depth:
            last = load(lists, top + ranking.depth - 1)
            store(ranking.last, tile, last)
            store(ranking.floors, tile, find_floor(last, margin))


@inlined
def _load_batch(keys: np.ndarray, at: int) -> Any:
    return (
        load(keys, at), load(keys, at + 1), load(keys, at + 2), load(keys, at + 3),
        load(keys, at + 4), load(keys, at + 5), load(keys, at + 6), load(keys, at + 7),
    )  # fmt: skip


@inlined
def _store_batch(keys: np.ndarray, at: int, batch: Any) -> None:
    for i in range(BATCH):
        store(keys, at + i, batch[i])
