"""Which measurements there are, at which scale, and where their rows are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from math import inf
from typing import Any

import pandas as pd
from joblib import parallel_config

from fasttune.experiments import PROFILES
from fasttune.experiments.store import Case, Store, Study
from fasttune.experiments.talk.datasets import BUNDLED, TEN
from fasttune.experiments.talk.records import SEARCHES, record, tiny_record
from fasttune.experiments.talk.tools import (
    SIX,
    WITHOUT,
    run_flaml,
    run_ours,
    tiny_flaml,
    tiny_search,
)
from fasttune.experiments.talk.tuners import TUNERS, run_tuner, tiny_tuner


def check_count(name: str, value: Any, least: int) -> None:
    if type(value) is not int or value < least:
        raise ValueError(f"{name} must be a whole number of {least} or more, not {value!r}.")


def _check_names(parameter: str, names: Any, known: Sequence[str]) -> None:
    listed = isinstance(names, list | tuple) and all(name in known for name in names)
    if not listed or not names or len(set(names)) < len(names):
        raise ValueError(
            f"{parameter} must be a list of some of {', '.join(known)}, not {names!r}."
        )


@dataclass(frozen=True)
class Scale:
    """`seeds` counts the runs on each data set, and `budget` is the seconds of each."""

    datasets: Sequence[str]
    seeds: int
    budget: float

    def __post_init__(self) -> None:
        _check_names("datasets", self.datasets, (*TEN, *BUNDLED))
        check_count("seeds", self.seeds, least=1)
        if type(self.budget) not in (int, float) or not 0 < self.budget < inf:
            raise ValueError(f"budget must be a positive number of seconds, not {self.budget!r}.")


@dataclass(frozen=True)
class Experiment:
    """A study and its scale in each profile. Every variant runs on every data set and seed."""

    study: Study
    scales: Mapping[str, Scale]
    variants: Sequence[Case] = ({},)
    method: str = ""  # its name in tables, where its variants are not the methods
    budget_divisor: int = 1

    def scale(self, profile: str, **changes: Any) -> Scale:
        """The profile's scale, with those of a notebook's parameters that are not None."""
        if profile not in PROFILES:
            raise ValueError(f"profile must be one of {', '.join(PROFILES)}, not {profile!r}.")
        return replace(self.scales[profile], **{k: v for k, v in changes.items() if v is not None})

    def cases(self, scale: Scale) -> list[Case]:
        """Seed by seed, so that an unfinished measurement is still balanced."""
        budget = scale.budget / self.budget_divisor
        budget = int(budget) if budget.is_integer() else budget
        return [
            {"dataset": dataset, "seed": seed, "budget": budget, **variant}
            for seed in range(scale.seeds)
            for dataset in scale.datasets
            for variant in self.variants
        ]

    def study_of(self, case: Case) -> Study:
        return replace(self.study, file=self.study.file.format_map(case))

    def rows(self, store: Store, cases: Sequence[Case]) -> pd.DataFrame:
        # Each case starts a process of its own, so threads are enough to fill the cores.
        with parallel_config("threading"):
            files = groupby(cases, self.study_of)
            parts = [store.rows(study, list(own), n_jobs=-1) for study, own in files]
        return pd.concat(parts, ignore_index=True)


_QUICK = ("wine", "breast-cancer", "digits")
RECORDS = Experiment(
    Study("talk-records-{seed}.csv.gz", record, tiny_record),
    {"quick": Scale(_QUICK, 2, 2), "paper": Scale(TEN, 3, 60), "talk": Scale(TEN, 12, 10_800)},
    [{"search": search} for search in SEARCHES],
)


# The talk has no comparison of tools, so its profile is the paper's.
_THREE_SEEDS, _ONE_SEED = (
    dict.fromkeys(PROFILES, Scale(TEN, seeds, 60)) | {"quick": Scale(_QUICK, 1, 10)}
    for seeds in (3, 1)
)
_tiny_default = partial(tiny_search, "default")
TIMED = {
    "ours-short": Experiment(
        Study("talk-ours-short.csv", run_ours, _tiny_default),
        _THREE_SEEDS,
        [{"variant": "default"}],
        "ours, a tenth",
        budget_divisor=10,
    ),
    "ours": Experiment(
        Study("talk-ours.csv", run_ours, _tiny_default),
        _THREE_SEEDS,
        [{"variant": "default"}],
        "ours",
    ),
    "ours-six": Experiment(
        Study("talk-ours-six.csv", run_ours, partial(tiny_search, SIX)),
        _ONE_SEED,
        [{"variant": SIX}],
        "ours, six learners",
    ),
    "ingredients": Experiment(
        Study("talk-ingredients.csv", run_ours, _tiny_default),
        _ONE_SEED,
        [{"variant": variant} for variant in WITHOUT],
        budget_divisor=10,
    ),
    "flaml": Experiment(
        Study("talk-flaml.csv", run_flaml, tiny_flaml, ("flaml", "lightgbm", "xgboost")),
        _THREE_SEEDS,
        method="FLAML",
    ),
} | {
    tool.lower(): Experiment(
        Study(f"talk-{tool.lower()}.csv", run_tuner, partial(tiny_tuner, tool), (package,)),
        _ONE_SEED,
        [{"tool": tool}],
        tool,
    )
    for tool, (package, _) in TUNERS.items()
}


def timed_rows(names: Sequence[str], store: Store, profile: str, **changes: Any) -> pd.DataFrame:
    """The rows of these of `TIMED`, but for those that would need a package that is missing."""
    _check_names("studies", names, list(TIMED))
    parts = []
    for experiment in (TIMED[name] for name in names):
        cases, study = experiment.cases(experiment.scale(profile, **changes)), experiment.study
        if (lacking := study.lacking()) and (store.measure or study.stored(cases) is None):
            print(f"Left out for lack of {', '.join(lacking)}: install fasttune's extra 'peers'.")
        else:
            rows = experiment.rows(store, cases)
            parts.append(rows.assign(method=experiment.method or rows["variant"]))
    if not parts:
        raise ValueError("Each of these studies needs fasttune's extra 'peers'.")
    return pd.concat(parts, ignore_index=True)
