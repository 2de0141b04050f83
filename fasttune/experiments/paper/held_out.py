"""Scores each method's chosen setting on documents that had no part in choosing it."""

from typing import Any

import numpy as np

from fasttune import core
from fasttune.experiments.paper.samples import Sample, draw_sample
from fasttune.experiments.paper.searches import best_within, grid_search, random_search, scores_of
from fasttune.text.tasks import make_tasks

UNTUNED = (1.2, 0.75, 5)


def full_grid_or_two_steps(
    dataset: str, size: int, held_out: int, K: list, B: list, T: list, first_t: int, seeds: list
) -> list[dict[str, Any]]:
    """For each seed: the choices of the full grid, of two steps, and of no tuning."""
    rows = []
    for seed in seeds:
        sample = draw_sample(dataset, size, seed, held_out=held_out)
        scores = scores_of(grid_search(sample, K, B, sorted({*T, first_t})))
        _, k, b, *_ = best_within(scores, K, B, [first_t])
        choices = {
            "Full grid": best_within(scores, K, B, T),
            "Two-step": best_within(scores, [k], [b], T),
            "Untuned": core.random_search(make_tasks(*sample)[0], [UNTUNED]),
        }
        rows += _tested(sample, seed, choices)
    return rows


def grid_or_random(
    dataset: str, size: int, held_out: int, K: list, B: list, T: list, seeds: list
) -> list[dict[str, Any]]:
    """For each seed: the choices of the grid, and of as many random settings in its range."""
    rows, any_t = [], list(range(min(T), max(T) + 1))
    for seed in seeds:
        sample = draw_sample(dataset, size, seed, held_out=held_out)
        grid = best_within(scores_of(grid_search(sample, K, B, T)), K, B, T)
        drawn = scores_of(random_search(sample, K, B, any_t, len(grid.scores), seed))
        rows += _tested(sample, seed, {"Grid": grid, "Random": core.best_of(drawn)})
    return rows


def _tested(sample: Sample, seed: int, choices: dict[str, core.Tuned]) -> list[dict[str, Any]]:
    ((train, valid),) = sample.splits
    rest = np.arange(len(train) + len(valid), len(sample.labels))
    (test,) = make_tasks(sample.counts, sample.labels, [(train, rest)])
    return [
        {"seed": seed, "method": method, "best_k": k, "best_b": b, "best_t": t}
        | {"validation_f1": f, "held_out_f1": core.random_search(test, [(k, b, t)]).f}
        for method, (f, k, b, t, _) in choices.items()
    ]
