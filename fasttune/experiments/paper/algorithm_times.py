"""Times the paper's algorithms, from an indexed training set to the best setting."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fasttune import core
from fasttune.experiments.paper.samples import draw_sample, draw_settings
from fasttune.experiments.paper.stopwatch import alone, digest, timed
from fasttune.text.tasks import make_tasks


@alone()
def time_grid(
    dataset: str,
    size: int,
    folds: int,
    K: list,
    B: list,
    T: list,
    seed: int,
    threads: int,
    repeats: int,
    first_t: int | None = None,
) -> list[dict[str, Any]]:
    """A row for conventional tuning and Fast Tuning; with `first_t`, for two-step tuning too."""
    tasks = make_tasks(*draw_sample(dataset, size, seed, folds))
    methods: dict[str, Callable[..., core.Tuned]] = {
        "Conventional": partial(core.tuning, tasks[0]),
        "Fast Tuning": partial(core.fast_tuning, tasks[0]),
    }
    if folds > 1:
        methods["Conventional"] = partial(core.cross_validation, core.tuning, tasks)
        methods["Fast Tuning"] = partial(core.cross_validation, core.fast_tuning, tasks)
    if first_t is not None:
        methods["Two-step"] = partial(core.two_step_tuning, tasks[0], first_t=first_t)
    return _race(methods, (K, B, T), threads, repeats)


@alone()
def time_random(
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
    """A row for each side of Figure 10."""
    (task,) = make_tasks(*draw_sample(dataset, size, seed))
    methods: dict[str, Callable[..., core.Tuned]] = {
        "Conventional": partial(core.random_search, task),
        "Fast Tuning": partial(core.fast_random_search, task),
    }
    return _race(methods, (draw_settings(K, B, T, n_settings, seed),), threads, repeats)


def _race(
    methods: dict[str, Callable[..., core.Tuned]], sets: tuple, threads: int, repeats: int
) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = []
    seen: dict[core.Setting, float] = {}
    for name, method in methods.items():
        method(*(values[:1] for values in sets), threads)  # Compiles, off the clock.
        tuned, times = timed(partial(method, *sets, threads), repeats)
        for setting, f in tuned.scores.items():
            if seen.setdefault(setting, f) != f:
                raise AssertionError(f"{name} scores {f} at {setting}, not {seen[setting]}.")
        best = {"best_k": tuned.k, "best_b": tuned.b, "best_t": tuned.t, "f1": tuned.f}
        rows.append({"method": name, **times, **best, "scores": digest(tuned.scores)})
    return rows
