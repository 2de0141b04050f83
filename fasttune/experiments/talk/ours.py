"""`BanditSearchCV` as users get it, on the talk's six learners, and with one ingredient removed."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from fasttune.bandit.arm import Arm
from fasttune.bandit.default_arms import choose_arms
from fasttune.bandit.folds import training_rows
from fasttune.bandit.policies import MaxUCB, RisingBandits, RoundRobin
from fasttune.bandit.search import BanditSearchCV
from fasttune.experiments.talk.comparison import Finished, run_rows
from fasttune.experiments.talk.datasets import Holdout, load_holdout
from fasttune.experiments.talk.isolation import isolated
from fasttune.experiments.talk.own_policy import OwnPolicy
from fasttune.experiments.talk.problem import SixLearners
from fasttune.tables.labels import encode_labels

type Arms = dict[str, Arm]
SIX = "six learners"


def _unswept(arm: Arm) -> Arm:
    assert isinstance(arm.space, dict)
    middle = {name: values[len(values) // 2] for name, values in arm.swept.items()}
    first = [setting | middle for setting in arm.first]
    return replace(arm, space=arm.space | dict(arm.swept), first=first, swept={})


def _each(change: Callable[[Arm], Arm]) -> Callable[[Arms], dict[str, Any]]:
    return lambda arms: {"arms": {name: change(arm) for name, arm in arms.items()}}


def _without(*names: str) -> Callable[[Arms], dict[str, Any]]:
    return lambda arms: {"arms": {name: arm for name, arm in arms.items() if name not in names}}


# From the default arms, the arguments that take one ingredient away.
WITHOUT: dict[str, Callable[[Arms], dict[str, Any]]] = {
    "no ensemble": lambda arms: {"ensemble": False},
    "no first settings": _each(lambda arm: replace(arm, first=())),
    "no sweeps": _each(_unswept),
    "no boosting": _without("boosting"),
    "no kernel ridge or perceptron": _without("kernel ridge", "perceptron"),
    "round-robin": lambda arms: {"policy": RoundRobin()},
    "MaxUCB": lambda arms: {"policy": MaxUCB()},
    "MaxUCB, seconds": lambda arms: {"policy": MaxUCB(seconds=True)},
    "Rising Bandits": lambda arms: {"policy": RisingBandits()},
}


def run_ours(
    dataset: str | Path,
    seed: int,
    budget: float,
    variant: str,
    label: str | None = None,
    policy: OwnPolicy | None = None,
) -> pd.DataFrame:
    data = load_holdout(dataset, label)
    return isolated(search, data, seed, budget, variant, policy, own_core=True)


def search(
    data: Holdout, seed: int, budget: float, variant: str, policy: OwnPolicy | None = None
) -> pd.DataFrame:
    """The clock covers all of `fit`: the workers' start, the folds and the final fit."""
    options = _options(variant, data, seed, budget)
    if policy:
        options["policy"], options["reward"] = policy.load()
    start = perf_counter()
    found = BanditSearchCV(budget, random_state=seed, **options).fit(data.X, data.y)
    wall = perf_counter() - start
    done = found.history_[found.history_["status"] == "complete"]
    trials = map(Finished, done["elapsed"], 1 - done["score"], done["arm"], strict=True)
    return run_rows(trials, wall, data.errors(found.predict(data.X_test)), data)


def tiny_search(variant: str) -> tuple[pd.DataFrame, np.ndarray]:
    """A few trials in place of a time budget, so that they never vary.

    They go past the arms' first settings, since only later trials show a change in a space.
    """
    data = load_holdout("iris")
    options = _options(variant, data, 0, 1)
    found = BanditSearchCV(None, max_trials=14, random_state=0, progress=False, **options)
    history = found.fit(data.X, data.y).history_
    return history[["arm", "params", "score", "folds"]], found.predict(data.X_test)


def _options(variant: str, data: Holdout, seed: int, budget: float) -> dict[str, Any]:
    if variant == "default":
        return {}
    if variant == SIX:
        return {"arms": "talk", "cv": data.folds(SixLearners.n_folds, seed), "ensemble": False}
    rows = training_rows(data.X, *encode_labels(data.y), None, None, budget, seed)
    return WITHOUT[variant](choose_arms(None, rows, budget))
