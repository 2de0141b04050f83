"""Times the paper's algorithms, and this package's searches, on the same samples.

They are two studies, so that timing the searches again does not call for the slow conventional
runs. `results` checks that the scores of both are equal.
"""

from collections.abc import Callable
from functools import partial
from math import inf, prod
from statistics import fmean
from typing import Any

from fasttune import core
from fasttune.experiments.paper.samples import Corpus, draw_sample, draw_settings
from fasttune.experiments.paper.searches import Scores, grid_search, random_search, scores_of
from fasttune.experiments.store import short_hash
from fasttune.experiments.timing import alone, timed
from fasttune.text.tasks import make_tasks

_ENOUGH_SECONDS = 0.25  # A run that is longer than this is not repeated.


@alone()
def time_algorithms(
    dataset: Corpus,
    size: int,
    K: list,
    B: list,
    T: list,
    seed: int,
    threads: int,
    repeats: int,
    folds: int = 1,
    first_t: int | None = None,
    n_settings: int | None = None,
    time_limit: float = inf,
    match_in_related: bool = False,
) -> list[dict[str, Any]]:
    """A row for conventional tuning and Fast Tuning, from an indexed training set.

    `first_t` adds two-step tuning. `n_settings` makes both a random search. Conventional tuning
    evaluates each setting from scratch, so past `time_limit` it is timed on a part of them.
    """
    tasks = make_tasks(*draw_sample(dataset, size, seed, folds))
    tasks = [task._replace(match_in_related=match_in_related) for task in tasks]
    pair: list[Callable[..., core.Tuned]]
    sets: tuple = (K, B, T)
    if n_settings is not None:
        pair = [partial(f, tasks[0]) for f in (core.random_search, core.fast_random_search)]
        sets = (draw_settings(K, B, T, n_settings, seed),)
    else:
        pair = [partial(core.cross_validation, f, tasks) for f in (core.tuning, core.fast_tuning)]
    methods = dict(zip(("Conventional", "Fast Tuning"), pair, strict=True))
    if first_t is not None:
        methods["Two-step"] = partial(core.two_step_tuning, tasks[0], first_t=first_t)
    rows: list[dict[str, Any]] = []
    seen: Scores = {}
    for name, method in methods.items():
        method(*(values[:1] for values in sets), threads)  # Compiles, off the clock.
        part = sets
        if name == "Conventional" and time_limit < inf:
            pilot = _first(sets, 10)
            seconds = timed(partial(method, *pilot, threads), 1)[1]["seconds"]
            part = _first(sets, max(10, int(_count(pilot) * time_limit / seconds)))
        tuned, times = timed(partial(method, *part, threads), repeats, _ENOUGH_SECONDS)
        for setting, f in tuned.scores.items():
            if seen.setdefault(setting, f) != f:
                raise AssertionError(f"{name} scores {f} at {setting}, not {seen[setting]}.")
        if (share := _count(part) / _count(sets)) < 1:
            seconds = round(times["seconds"] / share, 8)
            rows.append({"method": name, "seconds": seconds, "runs": times["runs"], "timed": share})
        else:
            best = {"best_k": tuned.k, "best_b": tuned.b, "best_t": tuned.t, "f1": tuned.f}
            rows.append({"method": name, **times, "timed": 1.0, **best, **_summary(tuned.scores)})
    return rows


def _count(sets: tuple) -> int:
    return prod(map(len, sets))


def _first(sets: tuple, most: int) -> tuple:
    """About `most` of the settings. A grid keeps every t, since only t changes a setting's cost."""
    if len(sets) == 1:
        return (sets[0][:most],)
    K, B, T = sets
    pairs = max(1, most // len(T))
    return K[:pairs], B[: max(1, pairs // len(K))], T


@alone()
def time_search(
    dataset: Corpus,
    size: int,
    K: list,
    B: list,
    T: list,
    seed: int,
    threads: int,
    repeats: int,
    folds: int = 1,
    n_settings: int | None = None,
) -> list[dict[str, Any]]:
    """A row for one of the two searches, from term counts: indexing is on the clock."""
    sample = draw_sample(dataset, size, seed, folds)
    grid_search(sample, K[:2], B[:2], T[:2], threads)  # Compiles, off the clock.
    fit = partial(grid_search, sample, K, B, T, threads)
    if n_settings is not None:
        fit = partial(random_search, sample, K, B, T, n_settings, seed, threads)
    search, times = timed(fit, repeats, _ENOUGH_SECONDS)
    return [{"method": type(search).__name__, **times, **_summary(scores_of(search))}]


def _summary(scores: Scores) -> dict[str, Any]:
    """`scores` is a hash of every setting and its score, by which methods are compared."""
    lines = (f"{k:.12f} {b:.12f} {t:d} {f:.12f}" for (k, b, t), f in sorted(scores.items()))
    return {"mean_f1": fmean(scores.values()), "scores": short_hash("\n".join(lines))}
