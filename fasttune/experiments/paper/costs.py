"""Measures what one call of each of Table 7's procedures costs."""

from functools import partial
from typing import Any

import numpy as np
from numba import njit

from fasttune.core import bm25, related, top, vote
from fasttune.experiments.paper.samples import draw_sample
from fasttune.experiments.paper.stopwatch import alone, timed
from fasttune.text.similarity import rank_key
from fasttune.text.tasks import Task, make_tasks, query

_VOTES = 200  # One vote is too short to show beside the other steps.


@alone()
def measure_costs(
    dataset: str, size: int, T: list, seed: int, repeats: int
) -> list[dict[str, Any]]:
    """η, and the seconds for one call on one thread: what each step adds to a pass of `classify`.

    c3 is `top` plus `vote`, each at the average t. `longest_top` is `top` at the largest t.
    """
    (task,) = make_tasks(*draw_sample(dataset, size, seed))
    run, every_t = partial(_first_steps, task, 0.5, 0.5), np.array(T, np.int64)
    n_related, n_valid = run(every_t, 1)[0], len(task.G_valid)

    def seconds(steps: int, T: np.ndarray = every_t) -> float:
        return timed(partial(run, T, steps), 6 * repeats)[1]["fastest"]

    found, scored, sorted_, voted = map(seconds, (1, 2, 3, 4))
    costs = {
        "c1": found / n_valid,
        "c2": (scored - found) / max(n_related, 1),
        "top": (sorted_ - scored) / n_valid,
        "longest_top": (seconds(3, every_t.max(keepdims=True)) - scored) / n_valid,
        "vote": (voted - sorted_) / (n_valid * _VOTES),
    }
    return [{"words": task.D_valid.counts.sum() / n_valid, "eta": n_related / n_valid, **costs}]


@njit(error_model="numpy")  # Not cached: Numba's cache would miss a reader's changes to `core`.
def _first_steps(task: Task, k: float, b: float, T: np.ndarray, steps: int) -> tuple[int, int]:
    """`classify`, cut short. The results are returned so that the compiler keeps the work."""
    n_related = checksum = 0
    for row in range(len(task.G_valid)):
        R_d, A = related(query(task.D_valid, row), task.D_train)
        n_related += len(R_d)
        if steps >= 2:
            S = np.empty(len(R_d), np.int64)
            for i, d2 in enumerate(R_d):
                S[i] = rank_key(bm25(A, d2, task.D_train, k, b), d2)
            if steps >= 3:
                S = top(S, T[row % len(T)])
            checksum ^= S[-1] if len(S) else 0
            for i in range(_VOTES if steps >= 4 else 0):
                checksum += vote(S[i & 1 :], task.D_train)  # Never the same call twice running.
    return n_related, checksum
