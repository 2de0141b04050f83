"""Which measurements there are, at which scale, and where their rows are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import Path
from typing import Any

import pandas as pd
from joblib import parallel_config

from fasttune.experiments import PROFILES
from fasttune.experiments.parameters import check_count, check_profile
from fasttune.experiments.store import Case, Store, Study
from fasttune.experiments.talk.contests import play_twenty, record_six, tiny_six, tiny_twenty
from fasttune.experiments.talk.datasets import BUNDLED, load_holdout
from fasttune.experiments.talk.ours import SIX, WITHOUT, run_ours, tiny_search
from fasttune.experiments.talk.own_policy import OwnPolicy
from fasttune.experiments.talk.peers import TUNERS, run_flaml, run_tuner, tiny_flaml, tiny_tuner
from fasttune.files.datasets import TALK_DATASETS


def _check_names(parameter: str, names: Any, known: Sequence[str]) -> None:
    listed = isinstance(names, list | tuple) and all(name in known for name in names)
    if not listed or not names or len(set(names)) < len(names):
        raise ValueError(
            f"{parameter} must be a list of some of {', '.join(known)}, not {names!r}."
        )


@dataclass(frozen=True)
class Protocol:
    """`seeds` counts the runs on each data set, and `budget` is the seconds of each."""

    datasets: Sequence[str | Path]  # names, and the paths of a user's tables
    seeds: int
    budget: float
    label: str | None = None  # the column of classes in those tables

    def __post_init__(self) -> None:
        check_count("seeds", self.seeds)
        if type(self.budget) not in (int, float) or not 0 < self.budget < inf:
            raise ValueError(f"budget must be a positive number of seconds, not {self.budget!r}.")


_QUICK = ("wine", "breast-cancer", "digits")
RECORDED = {
    "quick": Protocol(_QUICK, 2, 2),
    "paper": Protocol(TALK_DATASETS, 3, 30),
    "talk": Protocol(TALK_DATASETS, 12, 10_800),
}
# The talk has neither of these experiments, so its profile is the paper's.
LIVE = dict.fromkeys(PROFILES, Protocol(TALK_DATASETS, 3, 8)) | {"quick": Protocol(_QUICK, 2, 2)}
TIMED = dict.fromkeys(PROFILES, Protocol(TALK_DATASETS, 1, 60)) | {"quick": Protocol(_QUICK, 1, 10)}


def choose(
    protocols: Mapping[str, Protocol],
    profile: str,
    datasets: Any = None,
    tables: Any = None,
    **changes: Any,
) -> Protocol:
    """A profile's protocol, with those of a notebook's parameters that are not None."""
    check_profile(profile)
    if datasets is not None:
        _check_names("datasets", datasets, (*TALK_DATASETS, *BUNDLED))
    if tables is None and changes.get("label") is not None:
        raise ValueError("label names a column of your own tables, so it needs tables.")
    changes["datasets"] = [*(datasets or ()), *_paths(tables, changes.get("label"))] or None
    return replace(protocols[profile], **{k: v for k, v in changes.items() if v is not None})


def _paths(tables: Any, label: str | None) -> list[Path]:
    """The tables are read once here, so that a bad one is refused before any is measured."""
    if tables is None:
        return []
    given = tables if isinstance(tables, list | tuple) else [tables]
    if not given or not all(isinstance(table, str | Path) for table in given):
        raise ValueError(f"tables must be a path or a list of paths, not {tables!r}.")
    paths = [Path(table).expanduser().resolve() for table in given]
    if len({path.name for path in paths}) < len(paths):
        raise ValueError("Results go by a table's file name, so no two of tables may share one.")
    for path in paths:
        if not path.exists():
            raise ValueError(f"tables names {path}, which does not exist.")
        load_holdout(path, label)
    return paths


@dataclass(frozen=True)
class Experiment:
    """A study whose cases are each of `variants` on each data set and seed of a protocol."""

    study: Study
    variants: Sequence[Case] = ({},)
    method: str = ""  # its name in tables, where its variants are not the methods
    budget_divisor: int = 1
    budgets_a_case: int = 1  # about how many budgets it takes to measure one case

    def cases(self, protocol: Protocol, policy: OwnPolicy | None = None) -> list[Case]:
        """Seed by seed, so that an unfinished measurement is still balanced."""
        budget = protocol.budget / self.budget_divisor
        budget = int(budget) if budget.is_integer() else budget
        own = {"label": protocol.label, "policy": policy}
        given = {name: value for name, value in own.items() if value is not None}
        return [
            {"dataset": dataset, "seed": seed, "budget": budget, **variant, **given}
            for seed in range(protocol.seeds)
            for dataset in protocol.datasets
            for variant in self.variants
        ]

    def rows(
        self, store: Store, protocol: Protocol, policy: OwnPolicy | None = None
    ) -> pd.DataFrame:
        """None at all, if they would have to be measured with a package that is missing."""
        cases = self.cases(protocol, policy)
        if store.measure or self.study.stored(cases) is None:
            if lacking := self.study.lacking():
                print(
                    f"Left out for lack of {', '.join(lacking)}: install fasttune's extra 'peers'."
                )
                return pd.DataFrame()
            if (minutes := self.budgets_a_case * sum(case["budget"] for case in cases) / 60) > 5:
                print(f"Measuring {self.study.file} takes about {minutes:,.0f} core-minutes.")
        return self.rows_of(store, cases)

    def rows_of(self, store: Store, cases: Sequence[Case]) -> pd.DataFrame:
        # Each case starts a process of its own, so threads are enough to fill the cores.
        with parallel_config("threading"):
            return store.rows(self.study, cases, n_jobs=-1)


def _ours(name: str, variants: Sequence[str], method: str = "", **design: Any) -> Experiment:
    study = Study(f"talk-{name}.csv", run_ours, _tiny_six if SIX in variants else _tiny_default)
    return Experiment(study, [{"variant": variant} for variant in variants], method, **design)


def _tuner(tool: str) -> Experiment:
    study = Study(
        f"talk-{tool.lower()}.csv", run_tuner, partial(tiny_tuner, tool), TUNERS[tool][:1]
    )
    return Experiment(study, [{"tool": tool}], tool)


_tiny_default, _tiny_six = partial(tiny_search, "default"), partial(tiny_search, SIX)
RECORDS = Experiment(Study("talk-records.csv.gz", record_six, tiny_six), budgets_a_case=8)
TWENTY = Experiment(Study("talk-twenty.csv.gz", play_twenty, tiny_twenty), budgets_a_case=7)
STUDIES = {
    "ours-short": _ours("ours-short", ["default"], "ours, a tenth", budget_divisor=10),
    "ours": _ours("ours", ["default"], "ours"),
    "ours-six": _ours("ours-six", [SIX], "ours, six learners"),
    "ingredients": _ours("ingredients", list(WITHOUT), budget_divisor=10),
    "flaml": Experiment(
        Study("talk-flaml.csv", run_flaml, tiny_flaml, ("flaml", "lightgbm", "xgboost")),
        method="FLAML",
    ),
    "optuna": _tuner("Optuna"),
    "smac3": _tuner("SMAC3"),
}


def timed_rows(
    names: Sequence[str], store: Store, protocol: Protocol, policy: OwnPolicy | None = None
) -> dict[str, pd.DataFrame]:
    """The rows of these of `STUDIES`. "ours-short" is also run with a user's `policy`."""
    _check_names("studies", names, list(STUDIES))
    found = {}
    for name in dict.fromkeys([*names, "ours-short"] if policy else names):
        if len(rows := STUDIES[name].rows(store, protocol)):
            found[name] = rows.assign(method=STUDIES[name].method or rows["variant"])
    if policy:
        rows = STUDIES["ours-short"].rows(store, protocol, policy)
        found[policy.name] = rows.assign(method=policy.name)
    if not found:
        raise ValueError("Each of these studies needs fasttune's extra 'peers'.")
    return found


def recorded_arms() -> pd.DataFrame:
    """The first seed of the six learners' records that come with the package."""
    rows = RECORDS.study.stored(RECORDS.cases(replace(RECORDED["paper"], seeds=1)))
    assert rows is not None
    return rows


def coverage(rows: pd.DataFrame, experiment: Experiment, protocol: Protocol) -> dict[str, Any]:
    """How much of the protocol these rows hold."""
    return {
        "data sets": rows["dataset"].nunique(),
        "seeds": f"{rows['seed'].nunique()} of {protocol.seeds}",
        "budget (s)": protocol.budget / experiment.budget_divisor,
    }
