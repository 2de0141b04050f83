"""The trials' rows, stored or newly measured, and the paper's own, in one shape.

A table of times has a line for each trial: experiment, documents, corpus and x, and then a column
of seconds for each method.
"""

from collections.abc import Callable
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd

from fasttune.experiments.paper.complexity import measure_costs
from fasttune.experiments.paper.design import KEYS, NAMES, Trial, sets
from fasttune.experiments.paper.held_out import full_grid_or_two_steps, grid_or_random
from fasttune.experiments.paper.memory import measure_memory
from fasttune.experiments.paper.samples import MADE_UP
from fasttune.experiments.paper.timings import time_algorithms, time_search
from fasttune.experiments.store import Store, Study, case_id

_TINY: dict[str, Any] = {"dataset": MADE_UP, "size": 100}
_TINY |= {"K": [0.3, 2.0], "B": [0.0, 0.8], "T": [2, 5]}


def _untimed(function: Any, *variants: dict[str, Any]) -> list:
    """A tiny run of a timing: its scores. It needs no machine to itself."""
    run = partial(function.__wrapped__, **_TINY, seed=0, threads=1, repeats=1)
    return [pd.DataFrame(run(**variant)).filter(like="f1") for variant in variants]


_ALGORITHMS = partial(_untimed, time_algorithms, {"first_t": 2}, {"folds": 2}, {"n_settings": 3})
_SEARCHES = partial(_untimed, time_search, {"folds": 2}, {"n_settings": 3})
_TWO_STEPS = partial(full_grid_or_two_steps, **_TINY, held_out=50, first_t=2, seeds=[0])
_RANDOM = partial(grid_or_random, **_TINY, held_out=50, seeds=[0])
STUDIES = {
    study.function: study
    for study in (
        Study("paper-algorithm-times.csv", time_algorithms, _ALGORITHMS),
        Study("paper-search-times.csv", time_search, _SEARCHES),
        Study("paper-costs.csv", measure_costs, _ALGORITHMS),
        Study("paper-memory.csv", measure_memory, lambda: [_ALGORITHMS(), _SEARCHES()]),
        Study("paper-two-step-scores.csv.gz", full_grid_or_two_steps, _TWO_STEPS),
        Study("paper-random-scores.csv.gz", grid_or_random, _RANDOM),
    )
}


def rows_of(store: Store, function: Callable[..., Any], trials: list[Trial]) -> pd.DataFrame:
    """The function's rows for each trial. A case that several trials share is measured once."""
    taken = signature(function).parameters
    cases = [{name: trial.case[name] for name in taken if name in trial.case} for trial in trials]
    rows = store.rows(STUDIES[function], cases)
    labels = pd.DataFrame(
        [(t.experiment, t.documents, NAMES[t.case["dataset"]], t.x) for t in trials], columns=KEYS
    )
    return labels.assign(case=[case_id(case) for case in cases]).merge(rows)


def timing_rows(store: Store, trials: list[Trial]) -> pd.DataFrame:
    """A row for each trial and method, checked to come from one machine with the same scores."""
    rows = pd.concat([rows_of(store, each, trials) for each in (time_algorithms, time_search)])
    if rows["machine"].nunique() > 1:
        raise ValueError(f"These times come from unlike machines: {set(rows['machine'])}.")
    kinds = rows[rows["method"] != "Two-step"].groupby(KEYS)["scores"].nunique()
    if (kinds > 1).any():
        raise AssertionError(f"The methods' scores differ in {kinds.index[kinds > 1].tolist()}.")
    print(f"The three methods give the same score at every setting of all {len(kinds)} trials.")
    return rows.reset_index(drop=True)


def as_times(rows: pd.DataFrame) -> pd.DataFrame:
    """A table of times from `timing_rows`."""
    times = rows.pivot_table("seconds", KEYS, "method", sort=False)
    return times.sort_index().rename_axis(columns=None).reset_index()


def cost_rows(store: Store, trials: list[Trial]) -> pd.DataFrame:
    """For each trial: α, β and γ, and the measured costs on its sample with experiment 1's T."""
    on_sample = [trial._replace(case=trial.case | {"T": sets()["T"]}) for trial in trials]
    sizes = [[len(trial.case[name]) for name in "KBT"] for trial in trials]
    costs = rows_of(store, measure_costs, on_sample)
    return costs.join(pd.DataFrame(sizes, columns=["alpha", "beta", "gamma"]))


def published_times(experiment: str) -> pd.DataFrame:
    """The paper's table of times for an experiment; "2" gives its three parts."""
    rows = pd.read_csv(Path(__file__).with_name("published-timings.csv"), dtype={"experiment": str})
    rows = rows[rows["experiment"].str.startswith(experiment)]
    baseline = "Two-step" if experiment == "5" else "Conventional"
    times = rows.rename(columns={"size": "x", "baseline_s": baseline, "fast_s": "Fast Tuning"})
    times["documents"] = rows["dataset"].map({"bbc": "long", "news_popularity": "short"})
    times["corpus"] = rows["dataset"].str.replace("_", "-").map(NAMES)
    return times[[*KEYS, baseline, "Fast Tuning"]].sort_values(KEYS, ignore_index=True)


def published_choices() -> pd.DataFrame:
    """The paper's Table 5, with the columns of `timing_rows`."""
    table = pd.read_csv(Path(__file__).with_name("published-table5.csv"), index_col="size")
    parts = {
        method: table.filter(like=prefix).set_axis(["best_k", "best_b", "best_t", "f1"], axis=1)
        for method, prefix in {"Two-step": "two_step_", "Fast Tuning": "fast_"}.items()
    }
    return pd.concat(parts, names=["method", "x"]).reset_index().assign(corpus="News Popularity")
