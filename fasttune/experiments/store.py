"""Measurements as tidy rows in CSV files: stored as they arrive, resumed, and never mixed."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, delayed

from fasttune.cluster import on_cluster
from fasttune.experiments import DEFAULT_OUT, PROJECT, RESULTS
from fasttune.experiments.provenance import fingerprint, provenance, short_hash
from fasttune.files.atomic import atomic_path
from fasttune.progress import progress_bar

Case = Mapping[str, Any]
ORIGIN = ["machine", "versions", "code"]


@dataclass(frozen=True)
class Store:
    """A notebook's source of rows, from its parameters of the same names.

    measure: False takes the rows that come with the package, if they cover every case asked for.
    out: new rows go to `out`/data/results/, where an interrupted run finds them again.
    scheduler: the address of a Dask scheduler, whose workers then measure a case each.
    """

    measure: bool = False
    out: str | Path | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.measure, bool):  # papermill passes `-p measure false` as text.
            raise ValueError(f"measure must be True or False, not {self.measure!r}.")

    def rows(
        self,
        file: str,
        function: Callable[..., Any],
        cases: Sequence[Case],
        code: Sequence[str],
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """The rows of `function(**case)` for each case, all from one machine and one code.

        file: a name that ends in .csv or .csv.gz.
        function: returns a DataFrame or a list of dicts, with at least one row.
        cases: every value that the rows depend on, as JSON can hold it. Each becomes a column.
        code: globs, inside the package, of the source files that the rows depend on.
        """
        wanted = {self.identify(function, case): case for case in cases}
        if not wanted:
            raise ValueError("These parameters leave nothing to measure.")
        if not self.measure:
            rows = _covering(read_rows(PROJECT / RESULTS / file), list(wanted))
            if rows is not None:
                _say_redrawn(rows, file, code)
                return rows
            print("The stored rows do not cover these parameters, so they are measured.")
        path = Path(self.out or DEFAULT_OUT) / RESULTS / file
        with on_cluster(self.scheduler):
            return _measure_missing(path, function, wanted, code, n_jobs)

    def holds(self, file: str, function: Callable[..., Any], cases: Sequence[Case]) -> bool:
        """Whether one run among the rows that come with the package covers every case."""
        wanted = [self.identify(function, case) for case in cases]
        return _covering(read_rows(PROJECT / RESULTS / file), wanted) is not None

    @staticmethod
    def identify(function: Callable[..., Any], case: Case) -> str:
        """What the column `case` holds for this call."""
        return short_hash(json.dumps([function.__name__, case], sort_keys=True))


def keep_latest_run(file: str) -> None:
    """Drop a clone's stored rows that come from an earlier machine or code than the last row."""
    path = PROJECT / RESULTS / file
    stored = read_rows(path, dtype=str)
    _write(_from(stored[ORIGIN].iloc[-1].to_dict(), stored), path)


def _write(rows: pd.DataFrame, path: Path) -> None:
    with atomic_path(path) as temporary:
        rows.to_csv(temporary, index=False, lineterminator="\n")


def read_rows(path: Path, dtype: Any = None) -> pd.DataFrame:
    """A file of stored rows; none if it does not exist."""
    if not path.exists():
        return pd.DataFrame(columns=["case", *ORIGIN])
    return pd.read_csv(path, dtype=dtype, keep_default_na=False, na_values=[""])


def _covering(stored: pd.DataFrame, cases: list[str]) -> pd.DataFrame | None:
    """The latest run that holds every case."""
    for _, run in reversed(list(stored.groupby(ORIGIN, sort=False))):
        if set(cases) <= set(run["case"]):
            return _in_order(run, cases)
    return None


def _in_order(run: pd.DataFrame, cases: list[str]) -> pd.DataFrame:
    return run.set_index("case").loc[cases].reset_index()[run.columns]


def _from(origin: dict[str, str], stored: pd.DataFrame) -> pd.DataFrame:
    return stored[(stored[ORIGIN] == pd.Series(origin)).all(axis="columns")]


def _say_redrawn(rows: pd.DataFrame, file: str, code: Sequence[str]) -> None:
    first = rows.iloc[0]
    print(f"Redrawn from {len(rows):,} stored rows of {file}; nothing is measured now.")
    print(f"They come from: {first['machine']}; {first['versions']}.")
    if first["code"] != fingerprint(code):
        logging.getLogger("fasttune").warning("The code has changed since %s was stored.", file)


def _measure_missing(
    path: Path,
    function: Callable[..., Any],
    wanted: dict[str, Case],
    code: Sequence[str],
    n_jobs: int | None,
) -> pd.DataFrame:
    # On a cluster, the machine that matters is a worker's.
    (origin,) = Parallel()([delayed(provenance)(code)])
    stored = read_rows(path, dtype=str)
    missing = wanted.keys() - set(_from(origin, stored)["case"])
    if len(missing) < len(wanted):
        print(f"Resuming: {len(wanted) - len(missing)} of {len(wanted)} cases are in {path.name}.")
    parallel = Parallel(n_jobs, batch_size=1, return_as="generator_unordered")
    jobs = (delayed(_measure)(function, case, code) for k, case in wanted.items() if k in missing)
    with progress_bar(len(missing), path.name) as bar:
        for rows in parallel(jobs):
            if _from(origin, rows).empty:
                raise ValueError(
                    "Rows that are compared must come from like machines and the same code, "
                    f"but {origin} is not {rows[ORIGIN].iloc[0].to_dict()}."
                )
            stored = (
                pd.concat([stored, rows.astype(object)]) if len(stored) else rows.astype(object)
            )
            _write(stored, path)
            bar.update()
    print(f"Measured on: {origin['machine']}; {origin['versions']}.")
    return _in_order(_from(origin, read_rows(path)), list(wanted))


def _measure(function: Callable[..., Any], case: Case, code: Sequence[str]) -> pd.DataFrame:
    rows = pd.DataFrame(function(**case))
    parameters = {
        name: json.dumps(value) if isinstance(value, list | tuple | dict) else value
        for name, value in case.items()
    }
    labels = parameters | {"case": Store.identify(function, case)} | provenance(code)
    return rows.assign(**{name: value for name, value in labels.items() if name not in rows})
