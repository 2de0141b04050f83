"""The one store of measurements: tidy rows in CSV files, each of which says where it came from.

Rows are compared only within a *run*: the rows of one machine and one digest.
"""

import hashlib
import json
import math
import platform
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import Parallel, cpu_count, delayed
from locket import lock_file
from platformdirs import user_cache_path

from fasttune.cluster import on_cluster
from fasttune.experiments import PROJECT, RESULTS
from fasttune.files.atomic import atomic_path
from fasttune.progress import progress_bar
from fasttune.wording import listed

type Case = Mapping[str, Any]
RUN = ["machine", "digest"]
ORIGIN = ["commit", "versions", *RUN]
LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn")
_version = cache(version)  # Looking them up takes as long as a small measurement.


@dataclass(frozen=True)
class Study:
    """One kind of measurement.

    file: where its rows are kept; a name that ends in .csv or .csv.gz.
    function: takes a case's parameters, and returns at least one row, as a DataFrame or dicts.
    tiny_run: a quick run of the same code, whose output holds no times and never varies. Its hash
        is the study's digest, and rows with another digest are outdated.
    packages: the optional libraries that it needs.
    """

    file: str
    function: Callable[..., Any]
    tiny_run: Callable[[], Any]
    packages: Sequence[str] = ()

    @property
    def digest(self) -> str:
        return _digest(self.tiny_run)

    def lacking(self) -> list[str]:
        return [package for package in self.packages if find_spec(package) is None]

    def origin(self) -> dict[str, str]:
        """What a row that is measured here and now carries."""
        versions = [f"python {platform.python_version()}"]
        versions += [f"{name} {_version(name)}" for name in (*LIBRARIES, *self.packages)]
        values = commit(), ", ".join(versions), machine(), self.digest
        return dict(zip(ORIGIN, values, strict=True))

    def stored(self, cases: Sequence[Case], folder: Path = PROJECT) -> pd.DataFrame | None:
        """These cases' rows from the latest run in `folder` that has them all."""
        wanted = list(dict.fromkeys(map(case_id, cases)))
        runs = read_rows(folder / RESULTS / self.file).groupby(RUN, sort=False)
        whole = [run for _, run in runs if set(wanted) <= set(run["case"])]
        return _in_order(whole[-1], wanted) if whole else None

    def announce(self, rows: pd.DataFrame) -> None:
        """Say that these rows are redrawn, where they come from, and whether they are outdated."""
        if lacking := self.lacking():
            state = f"were not checked against this code, for lack of {', '.join(lacking)}"
        elif (rows["digest"] == self.digest).all():
            state = "are current"
        else:
            state = "are OUTDATED: the code no longer behaves as it did. measure=True renews them"
        print(f"Redrawn from {len(rows):,} stored rows of {self.file}, which {state}.")
        print(f"  {_describe(rows)}")

    def drop_older_runs(self, folder: Path = PROJECT) -> None:
        """Keep only the run that the file's last row belongs to."""
        path = folder / RESULTS / self.file
        _update(path, lambda stored: _of_run(stored, stored.iloc[-1]))


@dataclass(frozen=True)
class Store:
    """A notebook's source of rows, from its parameters of the same names.

    measure: False takes the rows that come with the package, if they cover every case asked for.
    out: new rows go to `out`/data/results/, where an interrupted run finds them again. None is
        the user's cache folder. Several runs may write to one folder at once.
    scheduler: the address of a Dask scheduler, whose workers then measure a case each.
    """

    measure: bool = False
    out: str | Path | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.measure, bool):  # papermill passes `-p measure false` as text.
            raise ValueError(f"measure must be True or False, not {self.measure!r}.")

    def rows(self, study: Study, cases: Sequence[Case], n_jobs: int | None = None) -> pd.DataFrame:
        """The study's rows for each case, all from one run. Each parameter becomes a column."""
        if not cases:
            raise ValueError("These parameters leave nothing to measure.")
        if not self.measure:
            if (rows := study.stored(cases, PROJECT)) is not None:
                study.announce(rows)
                return rows
            print(f"The stored rows of {study.file} do not cover this, so it is measured now.")
        path = Path(self.out or user_cache_path("fasttune")) / RESULTS / study.file
        with on_cluster(self.scheduler):
            rows = _measure_missing(study, {case_id(case): case for case in cases}, path, n_jobs)
        print(f"  {_describe(rows)}")
        return rows


def case_id(case: Case) -> str:
    """A hash of the parameters. A `Path` counts by its contents, so an edited file is new."""
    return short_hash(json.dumps(case, sort_keys=True, default=_contents))


def short_hash(text: str) -> str:
    """Twelve characters that no spreadsheet reads as a number."""
    return "h" + hashlib.sha256(text.encode()).hexdigest()[:11]


def read_rows(path: Path, dtype: Any = None) -> pd.DataFrame:
    """A file of stored rows; none if it does not exist."""
    if not path.exists():
        return pd.DataFrame(columns=["case", *ORIGIN])
    return pd.read_csv(path, dtype=dtype or {"commit": str}, keep_default_na=False, na_values=[""])


def machine() -> str:
    """The kind of machine, with no host name."""
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    processor = model[1] if model else platform.processor() or platform.machine()
    return f"{processor}, {cpu_count()} cores, {platform.system()}"


@cache  # What a process has imported stays as it was.
def commit() -> str:
    """A clone's commit, marked if the package differs from it; else the installed version."""
    if not (PROJECT / ".git").exists():
        return f"v{version('fasttune')}"

    def git(*arguments: str) -> str:
        return subprocess.check_output(["git", *arguments], cwd=PROJECT, text=True).strip()

    edited = git("status", "--porcelain", "fasttune")
    return git("rev-parse", "--short", "HEAD") + ("-edited" if edited else "")


def _contents(path: Path) -> list[str]:
    if not isinstance(path, Path):
        raise TypeError(f"A case holds what JSON can, and paths, but not {path!r}.")
    files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    return [f"{f.relative_to(path)} {hashlib.sha256(f.read_bytes()).hexdigest()}" for f in files]


@cache
def _digest(tiny_run: Callable[[], Any]) -> str:
    return short_hash(json.dumps(_coarse(tiny_run())))


def _coarse(value: Any) -> Any:
    """Plain lists, with floats cut to 16 bits, since their last bits differ between machines."""
    match value:
        case pd.DataFrame():
            return _coarse(value.to_numpy(object))
        case _ if hasattr(value, "tolist"):
            return _coarse(value.tolist())
        case Mapping():
            return _coarse(list(value.items()))
        case list() | tuple():
            return [_coarse(item) for item in value]
        case float() if math.isfinite(value):
            mantissa, exponent = math.frexp(value if abs(value) > 1e-9 else 0)
            return math.ldexp(round(mantissa * 2**16), exponent - 16)
    return value


def _measure_missing(
    study: Study, wanted: dict[str, Case], path: Path, n_jobs: int | None
) -> pd.DataFrame:
    # On a cluster, the machine that matters is a worker's.
    (origin,) = Parallel()([delayed(study.origin)()])
    done = wanted.keys() & set(_of_run(read_rows(path), origin)["case"])
    if done:
        print(f"Resuming: {len(done)} of {len(wanted)} cases are already in {path.name}.")
    jobs = [delayed(_measure)(study, case) for key, case in wanted.items() if key not in done]
    with progress_bar(len(jobs), path.name) as bar:
        for rows in Parallel(n_jobs, batch_size=1, return_as="generator_unordered")(jobs):
            if _of_run(rows, origin).empty:
                raise ValueError(
                    "Rows that are compared must come from like machines and like code, "
                    f"but {origin} is not {rows[ORIGIN].iloc[0].to_dict()}."
                )
            _append(rows, path)
            bar.update()
    return _in_order(_of_run(read_rows(path), origin), list(wanted))


def _measure(study: Study, case: Case) -> pd.DataFrame:
    rows = pd.DataFrame(study.function(**case))
    labels = {name: _cell(value) for name, value in case.items() if name not in rows}
    return rows.assign(**labels, case=case_id(case), **study.origin())


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=_cell)
    return value.name if isinstance(value, Path) else value


def _append(rows: pd.DataFrame, path: Path) -> None:
    def with_rows(stored: pd.DataFrame) -> pd.DataFrame:
        if rows["case"].iloc[0] in set(_of_run(stored, rows.iloc[0])["case"]):
            return stored  # Another writer has measured the same case meanwhile.
        return pd.concat([stored, rows.astype(object)]) if len(stored) else rows

    _update(path, with_rows)


def _update(path: Path, change: Callable[[pd.DataFrame], pd.DataFrame]) -> None:
    """Read, change and write under one lock, so that no other writer's rows are lost."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with lock_file(path.with_name(".lock")), atomic_path(path) as temporary:
        change(read_rows(path, dtype=str)).to_csv(temporary, index=False, lineterminator="\n")


def _of_run(rows: pd.DataFrame, origin: Any) -> pd.DataFrame:
    return rows[(rows["machine"] == origin["machine"]) & (rows["digest"] == origin["digest"])]


def _in_order(run: pd.DataFrame, cases: list[str]) -> pd.DataFrame:
    return run.set_index("case").loc[cases].reset_index()[run.columns]


def _describe(rows: pd.DataFrame) -> str:
    machines, commits, versions = (
        listed(rows[name].unique()) for name in ("machine", "commit", "versions")
    )
    return f"Measured on {machines}, at {commits}, with {versions}."
