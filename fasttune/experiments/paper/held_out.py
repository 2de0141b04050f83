"""Scores each method's chosen setting on documents that had no part in choosing it.

The corpus is dealt into parts that share no document, so each part is an independent repetition.
Within a part, several samples are drawn and their scores averaged, which only lessens the noise.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from fasttune.core import Tuned, best_of
from fasttune.experiments.paper.samples import Corpus, Sample, disjoint_parts, draw_sample
from fasttune.experiments.paper.searches import best_within, grid_search, random_search, scores_of

UNTUNED = [1.2], [0.75], [5]
_VALIDATION, _HELD_OUT = 0, 1  # The two splits of a sample.

type Choices = Iterator[tuple[dict[str, Any], Tuned, Any]]  # labels, a choice, and its search


def full_grid_or_two_steps(
    dataset: Corpus, size: int, held_out: int, K: list, B: list, T: list, seeds: list, parts: int
) -> pd.DataFrame:
    """For each part: the full grid, no tuning, and two steps with every t of T in the first."""

    def choices(sample: Sample, seed: int) -> Choices:
        search, untuned = grid_search(sample, K, B, T), grid_search(sample, *UNTUNED)
        scores = scores_of(search, _VALIDATION)
        yield {"method": "Full grid"}, best_within(scores, K, B, T), search
        yield {"method": "Untuned"}, best_of(scores_of(untuned, _VALIDATION)), untuned
        for t in T:
            _, k, b, *_ = best_within(scores, K, B, [t])
            yield {"method": "Two-step", "first_t": t}, best_within(scores, [k], [b], T), search

    return _by_part(choices, dataset, size, held_out, seeds, parts)


def grid_or_random(
    dataset: Corpus, size: int, held_out: int, K: list, B: list, T: list, seeds: list, parts: int
) -> pd.DataFrame:
    """For each part: the grid, and as many random settings in its range."""

    def choices(sample: Sample, seed: int) -> Choices:
        grid = grid_search(sample, K, B, T)
        chosen = best_within(scores_of(grid, _VALIDATION), K, B, T)
        any_t = list(range(min(T), max(T) + 1))
        drawn = random_search(sample, K, B, any_t, len(chosen.scores), seed)
        yield {"method": "Grid"}, chosen, grid
        yield {"method": "Random"}, best_of(scores_of(drawn, _VALIDATION)), drawn

    return _by_part(choices, dataset, size, held_out, seeds, parts)


def _by_part(
    choices: Callable[[Sample, int], Choices],
    dataset: Corpus,
    size: int,
    held_out: int,
    seeds: list,
    parts: int,
) -> pd.DataFrame:
    rows = []
    for part, among in enumerate(disjoint_parts(dataset, parts, seeds[0])):
        for seed in (seed * parts + part for seed in seeds):
            sample = draw_sample(dataset, size, seed, held_out=held_out, among=among)
            sample.splits.append((sample.splits[0][0], np.arange(size, size + held_out)))
            for labels, (f, k, b, t, _), search in choices(sample, seed):
                place = search.cv_results_["params"].index({"k1": k, "b": b, "n_neighbors": t})
                tested = search.cv_results_[f"split{_HELD_OUT}_test_score"][place]
                rows.append({"part": part, **labels, "validation_f1": f, "held_out_f1": tested})
    table = pd.DataFrame(rows)
    labels = table.columns.difference(["validation_f1", "held_out_f1"], sort=False).tolist()
    return table.groupby(labels, dropna=False, sort=False).mean().round(8).reset_index()
