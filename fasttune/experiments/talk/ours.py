"""`BanditSearchCV` as users get it, on the talk's six learners, and with one ingredient removed."""

from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from time import perf_counter
from typing import Any

import pandas as pd

from fasttune.bandit.arm import Arm
from fasttune.bandit.default_arms import table_arms
from fasttune.bandit.folds import stratified_splits
from fasttune.bandit.policies import MaxUCB, RisingBandits, RoundRobin
from fasttune.bandit.search import BanditSearchCV
from fasttune.experiments.talk.isolation import isolated
from fasttune.experiments.talk.problem import N_FOLDS
from fasttune.experiments.talk.runs import Finished, run_rows
from fasttune.experiments.talk.splits import Split, load_split
from fasttune.tables.columns import Columns

Arms = dict[str, Arm]
SIX = "six learners"


def _unswept(arm: Arm) -> Arm:
    assert isinstance(arm.space, dict)
    middle = {name: values[len(values) // 2] for name, values in arm.swept.items()}
    first = [setting | middle for setting in arm.first]
    return replace(arm, space=arm.space | dict(arm.swept), first=first, swept={})


def _each(change: Callable[[Arm], Arm]) -> Callable[[Arms], dict[str, Any]]:
    return lambda arms: {"arms": {name: change(arm) for name, arm in arms.items()}}


# From the default arms, the arguments that take one ingredient away.
WITHOUT: dict[str, Callable[[Arms], dict[str, Any]]] = {
    "no ensemble": lambda arms: {"ensemble": False},
    "no first settings": _each(lambda arm: replace(arm, first=())),
    "no sweeps": _each(_unswept),
    "no out-of-bag scores": _each(lambda arm: replace(arm, out_of_bag=False)),
    "no boosting or extra trees": lambda arms: {
        "arms": {name: arms[name] for name in arms if name not in ("boosting", "extra trees")}
    },
    "round-robin": lambda arms: {"policy": RoundRobin()},
    "MaxUCB": lambda arms: {"policy": MaxUCB()},
    "MaxUCB, seconds": lambda arms: {"policy": MaxUCB(seconds=True)},
    "Rising Bandits": lambda arms: {"policy": RisingBandits()},
}


def run_ours(dataset: str, seed: int, budget: float, variant: str) -> pd.DataFrame:
    return isolated(search, load_split(dataset), seed, budget, variant, own_core=True)


def search(split: Split, seed: int, budget: float, variant: str) -> pd.DataFrame:
    """The clock covers all of `fit`: the workers' start, the folds and the final fit."""
    options: dict[str, Any] = {}
    if variant == SIX:
        folds = stratified_splits(split.y, N_FOLDS, seed)
        options = {"arms": "talk", "cv": folds, "ensemble": False}
    elif variant != "default":
        arms = table_arms(Columns.learn(split.X)[1], len(set(split.y)), budget)
        options = WITHOUT[variant](arms)
    start = perf_counter()
    found = BanditSearchCV(budget, random_state=seed, **options).fit(split.X, split.y)
    wall = perf_counter() - start
    done = found.history_[found.history_["status"] == "complete"]
    trials = map(Finished, done["elapsed"], 1 - done["score"], done["arm"], strict=False)
    return run_rows(
        trials, wall, found.predict(split.X_test), split, f"fasttune {version('fasttune')}"
    )
