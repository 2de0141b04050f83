"""Times this package's searches, from term counts to `cv_results_`: indexing is on the clock.

These rows are kept apart from those of `algorithm_times`, so that a change to the searches does not
call for the slow conventional runs again. `results` checks that the scores of both are equal.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from fasttune.experiments.paper.samples import draw_sample
from fasttune.experiments.paper.searches import grid_search, random_search, scores_of
from fasttune.experiments.paper.stopwatch import alone, digest, timed


@alone()
def time_grid_search(
    dataset: str,
    size: int,
    folds: int,
    K: list,
    B: list,
    T: list,
    seed: int,
    threads: int,
    repeats: int,
) -> list[dict[str, Any]]:
    """One row for `FastGridSearchCV`."""
    sample = draw_sample(dataset, size, seed, folds)
    grid_search(sample, K[:2], B[:2], T[:2], threads)  # Compiles, off the clock.
    return _row(partial(grid_search, sample, K, B, T, threads), repeats)


@alone()
def time_random_search(
    dataset: str,
    size: int,
    n_settings: int,
    K: list,
    B: list,
    T: list,
    seed: int,
    threads: int,
    repeats: int,
) -> list[dict[str, Any]]:
    """One row for `FastRandomizedSearchCV`."""
    sample = draw_sample(dataset, size, seed)
    random_search(sample, K, B, T, 8, seed, threads)
    return _row(partial(random_search, sample, K, B, T, n_settings, seed, threads), repeats)


def _row(fit: Callable[[], Any], repeats: int) -> list[dict[str, Any]]:
    search, times = timed(fit, repeats)
    return [{"method": type(search).__name__, **times, "scores": digest(scores_of(search))}]
