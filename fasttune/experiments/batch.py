"""Runs one notebook for many parameters side by side, and gathers a table from all the runs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import effective_n_jobs

from fasttune.experiments import DEFAULT_OUT
from fasttune.experiments.intervals import mean_interval
from fasttune.experiments.runner import reproduce


def run_batch(
    notebook: str,
    varied: Mapping[str, Sequence[Any]],
    parameters: Mapping[str, Any] | None = None,
    out: str | Path = DEFAULT_OUT,
    profile: str = "quick",
    n_jobs: int = -1,
) -> list[Path]:
    """Run the notebook for every combination of the `varied` values; return the executed copies.

    Each run has a numbered folder in `out`, and running again resumes. Runs that are side by side
    disturb each other's timings, though not their scores: for timings, set `n_jobs=1`.
    """
    for name, values in varied.items():
        if isinstance(values, str) or not isinstance(values, Iterable) or not len(values):
            raise ValueError(f"{name} must be a list of one or more values, not {values!r}.")
        if len(set(map(repr, values))) < len(values):
            raise ValueError(f"{name} repeats a value, which would count one run twice.")

    def run(number: int, values: tuple) -> Path:
        own = {**(parameters or {}), **dict(zip(varied, values, strict=True))}
        folder = Path(out, f"run-{number:02}")
        return reproduce([notebook], profile, folder, own, say=lambda line: None)[0]

    combinations = list(product(*varied.values()))
    with ThreadPoolExecutor(effective_n_jobs(n_jobs)) as pool:  # Each thread waits on a kernel.
        return list(pool.map(run, range(1, len(combinations) + 1), combinations))


def gather(notebooks: Iterable[str | Path], table: str, over: str = "seed") -> pd.DataFrame:
    """Each number of a table, as its mean over the parameter `over`, with a 95% t interval.

    The notebooks were run through papermill, with `out` set. The result has a column for each other
    parameter in which they differ, the table's own keys, `quantity`, `runs`, `mean`, `low`, `high`.
    """
    runs = [_read(Path(notebook), table) for notebook in notebooks]
    if not runs:
        raise ValueError("There is no notebook to gather from.")
    given = pd.DataFrame([own for own, _ in runs], dtype=object).drop(columns="out")
    given = given.map(lambda value: value if isinstance(value, int | float | str) else str(value))
    if over not in given:
        raise ValueError(f"The runs were not given {over!r}, but: {', '.join(given)}.")
    if given.duplicated().any():
        raise ValueError("Two of the runs have the same parameters, and would count twice.")
    differing = [name for name in given if name != over and given[name].nunique() > 1]
    parts = [
        rows.assign(**own[differing])
        for (_, rows), (_, own) in zip(runs, given.iterrows(), strict=True)
    ]
    every = pd.concat(parts).dropna(subset="value")
    keys = [name for name in dict.fromkeys([*differing, *every]) if name not in (over, "value")]
    groups = every.groupby(keys, sort=False, dropna=False)["value"]
    mean, low, high = mean_interval(groups)
    return pd.DataFrame(
        {"runs": groups.size(), "mean": mean, "low": low, "high": high}
    ).reset_index()


def _read(notebook: Path, table: str) -> tuple[dict[str, Any], pd.DataFrame]:
    """A run's parameters, and a row for each number in its table."""
    contents = json.loads(notebook.read_bytes())
    outputs = (output for cell in contents["cells"] for output in cell.get("outputs", []))
    saved = (output.get("metadata", {}).get("fasttune") for output in outputs)
    tables = {found["table"]: found for found in saved if found}
    if table not in tables:
        has = f"It has: {', '.join(tables)}" if tables else "It has none: was `out` set?"
        raise ValueError(f"{notebook} has no table {table!r}. {has}")
    found = tables[table]
    rows = pd.DataFrame(found["data"], columns=found["columns"])
    rows = (rows.set_index(found["keys"]) if found["keys"] else rows).select_dtypes("number")
    numbers = rows.melt(var_name="quantity", ignore_index=False).reset_index()
    return contents["metadata"]["papermill"]["parameters"], numbers
