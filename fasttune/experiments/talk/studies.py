"""Which measurements there are, at which scale, and where their rows are kept.

The rows of one data set and seed, a *block*, always come from one machine and one code. So a long
study can be finished on another day, a block at a time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from fasttune.experiments import PROFILES, PROJECT, RESULTS
from fasttune.experiments import store as stores
from fasttune.experiments.store import RUN, Store, case_id, read_rows
from fasttune.experiments.talk.flaml_peer import run_flaml
from fasttune.experiments.talk.ours import SIX, WITHOUT, run_ours
from fasttune.experiments.talk.recording import SEARCHES, record
from fasttune.experiments.talk.splits import BUNDLED, TEN
from fasttune.experiments.talk.tuners import run_tuner


@dataclass(frozen=True)
class Protocol:
    """`seeds` counts the runs on each data set, and `budget` is the seconds of each."""

    datasets: Sequence[str]
    seeds: int
    budget: float

    def __post_init__(self) -> None:
        known = (*TEN, *BUNDLED)
        if isinstance(self.datasets, str) or not self.datasets or set(self.datasets) - set(known):
            raise ValueError(
                f"datasets must be a list of some of {', '.join(known)}, not {self.datasets!r}."
            )
        if not isinstance(self.seeds, int) or self.seeds < 1:
            raise ValueError(f"seeds must be a count of 1 or more, not {self.seeds!r}.")
        if not isinstance(self.budget, int | float) or not 0 < self.budget < float("inf"):
            raise ValueError(f"budget must be a positive number of seconds, not {self.budget!r}.")


_QUICK = ("wine", "breast-cancer", "digits")
PAPER = Protocol(TEN, seeds=3, budget=60)
RECORDED = {"quick": Protocol(_QUICK, 2, 2), "paper": PAPER, "talk": Protocol(TEN, 12, 10_800)}
# The talk has no such comparison, so its profile is the paper's.
TIMED = {"quick": Protocol(_QUICK, 1, 10), "paper": PAPER, "talk": PAPER}


def choose(protocols: dict[str, Protocol], profile: str, **changes: Any) -> Protocol:
    """A profile's protocol, with those of a notebook's parameters that are not None."""
    if profile not in protocols:
        raise ValueError(f"profile must be one of {', '.join(PROFILES)}, not {profile!r}.")
    return replace(protocols[profile], **{k: v for k, v in changes.items() if v is not None})


@dataclass(frozen=True)
class Study:
    """function: called with a data set, a seed, a budget and each of `variants`.
    file: may hold {seed}, for a file per seed.
    code: the source files that the rows depend on.
    """

    function: Callable[..., pd.DataFrame]
    file: str
    code: Sequence[str]
    variants: Sequence[dict[str, Any]] = ({},)
    budget_divisor: int = 1
    one_seed: bool = False
    packages: Sequence[str] = ()

    def seeds(self, protocol: Protocol) -> range:
        return range(1 if self.one_seed else protocol.seeds)

    def cases(self, protocol: Protocol, seed: int, datasets: Sequence[str]) -> list[dict[str, Any]]:
        budget = protocol.budget / self.budget_divisor
        common = {"seed": seed, "budget": int(budget) if budget.is_integer() else budget}
        return [{"dataset": d, **common, **variant} for d in datasets for variant in self.variants]

    def lacking(self) -> list[str]:
        return [package for package in self.packages if find_spec(package) is None]

    def blocks(self, protocol: Protocol, seed: int, folder: Path) -> dict[str, pd.DataFrame]:
        """For each data set, the latest whole block that `folder` holds."""
        stored = read_rows(folder / RESULTS / self.file.format(seed=seed))
        found = {}
        for dataset in protocol.datasets:
            cases = self.cases(protocol, seed, [dataset])
            wanted = {case_id(case) for case in cases}
            for _, run in stored[stored["case"].isin(wanted)].groupby(RUN, sort=False):
                if set(run["case"]) == wanted:
                    found[dataset] = run
        return found

    def measure(
        self, store: Store, protocol: Protocol, seed: int, datasets: Sequence[str]
    ) -> pd.DataFrame:
        """One case on each core, or on each worker of the store's cluster."""
        cases, file = self.cases(protocol, seed, datasets), self.file.format(seed=seed)
        study = stores.Study(file, self.function, list, self.packages)
        return replace(store, measure=True).rows(study, cases, n_jobs=-1)

    def packaged(self, protocol: Protocol) -> pd.DataFrame:
        """The rows that come with the package: every seed that has all the data sets. While no seed
        has, and the protocol is the paper's, the data sets that the first seed has."""
        seeds = [self.blocks(protocol, seed, PROJECT) for seed in self.seeds(protocol)]
        whole = [blocks for blocks in seeds if len(blocks) == len(protocol.datasets)]
        used = whole or (seeds[:1] if protocol == PAPER else [])
        parts = [block for blocks in used for block in blocks.values()]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def rows(self, store: Store, protocol: Protocol) -> pd.DataFrame:
        """The packaged rows if the store allows and there are any, and otherwise new ones."""
        if not store.measure and len(rows := self.packaged(protocol)):
            print(f"Redrawn from {len(rows):,} stored rows of {self.file.format(seed='*')}.")
            return rows
        if lacking := self.lacking():
            print(f"Left out for lack of {', '.join(lacking)}: install fasttune's extra 'peers'.")
            return pd.DataFrame()
        parts = [self.measure(store, protocol, s, protocol.datasets) for s in self.seeds(protocol)]
        return pd.concat(parts, ignore_index=True)


def coverage(rows: pd.DataFrame, study: Study, protocol: Protocol) -> dict[str, Any]:
    """How much of the protocol these rows hold, and where they come from."""
    return {
        "seeds": f"{rows['seed'].nunique()} of {len(study.seeds(protocol))}",
        "data sets": f"{rows['dataset'].nunique()} of {len(protocol.datasets)}",
        "budget (s)": rows["budget"].iloc[0],
        "machine": "; ".join(rows["machine"].unique()),
        "commit": "; ".join(rows["commit"].unique()),
    }


_HERE = "experiments/talk"
_SEARCH = [f"bandit/{name}.py" for name in ("racing", "smac", "space", "talk_arms")]
_TUNERS = [f"{_HERE}/tuners.py", "bandit/talk_arms.py"]
_OURS, _DEFAULT = ["bandit/*.py", f"{_HERE}/ours.py"], [{"variant": "default"}]

RECORDS = Study(
    record,
    "talk-records-{seed}.csv.gz",
    [*_SEARCH, f"{_HERE}/recording.py"],
    [{"search": search} for search in SEARCHES],
)
STUDIES = {
    "records": RECORDS,
    "ours-short": Study(run_ours, "talk-ours-short.csv", _OURS, _DEFAULT, budget_divisor=10),
    "ours": Study(run_ours, "talk-ours.csv", _OURS, _DEFAULT),
    "ours-six": Study(run_ours, "talk-ours-six.csv", _OURS, [{"variant": SIX}], one_seed=True),
    "ingredients": Study(
        run_ours,
        "talk-ingredients.csv",
        _OURS,
        [{"variant": variant} for variant in WITHOUT],
        budget_divisor=10,
        one_seed=True,
    ),
    "flaml": Study(
        run_flaml,
        "talk-flaml.csv",
        [f"{_HERE}/flaml_peer.py"],
        packages=["flaml", "lightgbm", "xgboost"],
    ),
    "optuna": Study(
        run_tuner,
        "talk-optuna.csv",
        _TUNERS,
        [{"tool": "Optuna"}],
        one_seed=True,
        packages=["optuna"],
    ),
    "smac3": Study(
        run_tuner, "talk-smac3.csv", _TUNERS, [{"tool": "SMAC3"}], one_seed=True, packages=["smac"]
    ),
}


def timed_rows(names: Sequence[str], store: Store, protocol: Protocol) -> dict[str, pd.DataFrame]:
    """The rows of each of these studies, but for those whose packages are not installed."""
    known = [name for name, study in STUDIES.items() if study is not RECORDS]
    if isinstance(names, str) or not names or set(names) - set(known):
        raise ValueError(f"studies must be a list of some of {', '.join(known)}, not {names!r}.")
    found = {name: STUDIES[name].rows(store, protocol) for name in names}
    return {name: rows for name, rows in found.items() if len(rows)}
