"""The trials' rows, stored or newly measured, and the paper's own, in one shape.

A table of times has a line for each trial: experiment, documents, corpus and x, and then a column
of seconds for each method. Its column `timed` is the share of the settings that conventional tuning
was timed on; where that is under 1, its seconds are an estimate.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd

from fasttune.experiments.paper.complexity import measure_costs
from fasttune.experiments.paper.design import KEYS, NAMES, Design, PaperTrial, name_of, sets
from fasttune.experiments.paper.held_out import full_grid_or_two_steps, grid_or_random
from fasttune.experiments.paper.memory import measure_memory
from fasttune.experiments.paper.samples import MADE_UP
from fasttune.experiments.paper.timings import time_algorithms, time_search
from fasttune.experiments.store import Store, Study, case_id
from fasttune.files.datasets import load_dataset

_TINY: dict[str, Any] = {"dataset": MADE_UP, "size": 45}
_TINY |= {"K": [0.3, 2.0], "B": [0.0, 0.8], "T": [2, 5]}


def _untimed(function: Any, *variants: dict[str, Any]) -> list:
    """A tiny run of a timing: its scores. It needs no machine to itself."""
    run = partial(function.__wrapped__, **_TINY, seed=0, threads=1, repeats=1)
    return [pd.DataFrame(run(**variant)).filter(like="f1") for variant in variants]


_VARIANTS: list[dict[str, Any]] = [{"first_t": 2}, {"folds": 2}, {"n_settings": 3}]
_MATCHED = {"match_in_related": True}
_ALGORITHMS = partial(_untimed, time_algorithms, *_VARIANTS, *(v | _MATCHED for v in _VARIANTS))
_SEARCHES = partial(_untimed, time_search, *_VARIANTS[1:])
_TWO_STEPS = partial(full_grid_or_two_steps, **_TINY, held_out=30, seeds=[0], parts=2)
_RANDOM = partial(grid_or_random, **_TINY, held_out=30, seeds=[0], parts=2)
STUDIES = {
    study.function: study
    for study in (
        Study("paper-algorithm-times.csv", time_algorithms, _ALGORITHMS),
        Study("paper-search-times.csv", time_search, _SEARCHES),
        Study("paper-costs.csv", measure_costs, _ALGORITHMS),
        Study("paper-memory.csv", measure_memory, lambda: [_ALGORITHMS(), _SEARCHES()]),
        Study("paper-two-step-scores.csv", full_grid_or_two_steps, _TWO_STEPS),
        Study("paper-random-scores.csv", grid_or_random, _RANDOM),
    )
}


def with_data_at_hand(design: Design, store: Store, *experiments: list[PaperTrial]) -> Design:
    """The design to go on with, so that no download starts unannounced.

    Trials that must be measured may need a data set that is not on this machine. If the user asked
    for it, or for fresh measurements, it is downloaded. Otherwise BBC's leads take its place.
    """
    asked_for = design.long_documents, design.short_documents, design.corpus
    for trials in experiments:
        resampled = full_grid_or_two_steps if trials[0].experiment == "5" else grid_or_random
        function = resampled if "parts" in trials[0].case else time_algorithms
        if not store.measure and STUDIES[function].stored(_cases(function, trials)) is not None:
            continue
        for name in sorted({t.case["dataset"] for t in trials} & {"ag-news", "news-popularity"}):
            try:
                load_dataset(name, download=False)
            except FileNotFoundError:
                if store.measure or name in asked_for:
                    print(f"{NAMES[name]} is not on this machine, so it is downloaded now.")
                    load_dataset(name)
                else:
                    print(
                        f"These parameters need new measurements, and {NAMES[name]} is not on this "
                        f"machine. BBC's leads stand in; short_documents={name!r} downloads it."
                    )
                    return replace(design, short_documents="bbc-leads")
    return design


def _cases(function: Callable[..., Any], trials: list[PaperTrial]) -> list[dict[str, Any]]:
    taken = signature(function).parameters
    return [{name: trial.case[name] for name in taken if name in trial.case} for trial in trials]


def rows_of(store: Store, function: Callable[..., Any], trials: list[PaperTrial]) -> pd.DataFrame:
    """The function's rows for each trial. A case that several trials share is measured once."""
    cases = _cases(function, trials)
    rows = store.rows(STUDIES[function], cases)
    labels = pd.DataFrame(
        [(t.experiment, t.documents, name_of(t.case["dataset"]), t.x) for t in trials], columns=KEYS
    )
    return labels.assign(case=[case_id(case) for case in cases]).merge(rows)


def timing_rows(store: Store, trials: list[PaperTrial]) -> pd.DataFrame:
    """A row for each trial and method, checked to come from one machine with the same scores."""
    rows = pd.concat([rows_of(store, each, trials) for each in (time_algorithms, time_search)])
    if rows["machine"].nunique() > 1:
        raise ValueError(f"These times come from unlike machines: {set(rows['machine'])}.")
    if not same_scores(rows):
        raise AssertionError("The methods' scores differ.")
    return rows.reset_index(drop=True)


def as_times(rows: pd.DataFrame) -> pd.DataFrame:
    """A table of times from `timing_rows`."""
    times = rows.pivot_table("seconds", KEYS, "method", sort=False).sort_index()
    timed = rows.groupby(KEYS)["timed"].min()
    return times.assign(timed=timed).rename_axis(columns=None).reset_index()


def matched(trials: list[PaperTrial]) -> list[PaperTrial]:
    """The same trials with the words matched in `related`, which is quick enough to run in full."""
    cases = ({k: v for k, v in trial.case.items() if k != "time_limit"} for trial in trials)
    return [t._replace(case=case | _MATCHED) for t, case in zip(trials, cases, strict=True)]


def matched_rows(store: Store, trials: list[PaperTrial]) -> pd.DataFrame:
    """Like `timing_rows`, for the paper's methods under the other division of the work."""
    return rows_of(store, time_algorithms, matched(trials))


def same_scores(*rows: pd.DataFrame) -> bool:
    """Whether, in each trial, all methods that tried every setting agree on every score."""
    whole = pd.concat(rows).query("method != 'Two-step'")
    return bool(whole.groupby(KEYS)["scores"].nunique().eq(1).all())


def cost_rows(store: Store, trials: list[PaperTrial]) -> pd.DataFrame:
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
