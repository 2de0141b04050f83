"""The trials' rows, stored or newly measured, and the paper's own, in one shape.

A table of times has a line for each trial: experiment, documents, corpus and x, and then a column
of seconds for each method.
"""

from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Any

import pandas as pd

from fasttune.experiments.paper import algorithm_times, held_out, search_times
from fasttune.experiments.paper.costs import measure_costs
from fasttune.experiments.paper.design import NAMES, Trial, sets
from fasttune.experiments.paper.memory import measure_memory
from fasttune.experiments.store import Store

KEYS = ["experiment", "documents", "corpus", "x"]
_HERE = "experiments/paper/"
_SAMPLES = ["text/preprocessing.py", f"{_HERE}samples.py"]
_CORE = ["core.py", "text/tasks.py", "text/similarity.py", f"{_HERE}stopwatch.py", *_SAMPLES]
_SEARCH = [
    *(f"text/{name}.py" for name in ("bounds", "index", "neighbors", "postings")),
    *(f"text/{name}.py" for name in ("similarity", "votes")),
    *(f"search/{name}.py" for name in ("counted", "jobs", "text_folds", "sweeps/bm25")),
    *(f"{_HERE}{name}.py" for name in ("searches", "stopwatch")),
    *_SAMPLES,
]
# For each measuring function: its file of rows, and the code beside its own that they depend on.
SOURCES: dict[Callable[..., Any], tuple[str, list[str]]] = {
    algorithm_times.time_grid: ("paper-grid-times.csv", _CORE),
    algorithm_times.time_random: ("paper-random-times.csv", _CORE),
    search_times.time_grid_search: ("paper-grid-search-times.csv", _SEARCH),
    search_times.time_random_search: ("paper-random-search-times.csv", _SEARCH),
    measure_costs: ("paper-costs.csv", _CORE),
    measure_memory: ("paper-memory.csv", _CORE + _SEARCH),
    held_out.full_grid_or_two_steps: ("paper-two-step-scores.csv.gz", _CORE),
    held_out.grid_or_random: ("paper-random-scores.csv.gz", _CORE),
}


def rows_of(store: Store, function: Callable[..., Any], trials: list[Trial]) -> pd.DataFrame:
    """The function's rows for each trial. A case that several trials share is measured once."""
    file, code = SOURCES[function]
    own_file = f"{_HERE}{function.__module__.rpartition('.')[2]}.py"
    taken = signature(function).parameters
    cases = [{name: trial.case[name] for name in taken if name in trial.case} for trial in trials]
    rows = store.rows(file, function, cases, [*code, own_file])
    labels = pd.DataFrame(
        [(t.experiment, t.documents, NAMES[t.case["dataset"]], t.x) for t in trials], columns=KEYS
    )
    return labels.assign(case=[store.identify(function, case) for case in cases]).merge(rows)


def timing_rows(store: Store, trials: list[Trial]) -> pd.DataFrame:
    """A row for each trial and method, checked to come from one machine with the same scores."""
    functions: list[Any]
    if "n_settings" in trials[0].case:
        functions = [algorithm_times.time_random, search_times.time_random_search]
    else:
        functions = [algorithm_times.time_grid, search_times.time_grid_search]
    rows = pd.concat([rows_of(store, each, trials) for each in functions])
    if rows["machine"].nunique() > 1:
        raise ValueError(f"These times come from unlike machines: {set(rows['machine'])}.")
    kinds = rows[rows["method"] != "Two-step"].groupby(KEYS)["scores"].nunique()
    if (kinds > 1).any():
        raise AssertionError(f"The methods' scores differ in {kinds.index[kinds > 1].tolist()}.")
    print(f"The three methods give the same score at every setting of all {len(kinds)} trials.")
    return rows.reset_index(drop=True)


def as_times(rows: pd.DataFrame) -> pd.DataFrame:
    """A table of times from `timing_rows`."""
    times = rows.pivot(index=KEYS, columns="method", values="seconds")
    return times[rows["method"].unique()].rename_axis(columns=None).reset_index()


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
