"""Timed runs of whole tools: FLAML, and `BanditSearchCV` with and without each ingredient."""

import json
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fasttune.bandit.arm import Arm
from fasttune.bandit.default_arms import table_arms
from fasttune.bandit.policies import MaxUCB, RisingBandits, RoundRobin
from fasttune.bandit.search import BanditSearchCV
from fasttune.experiments.talk.datasets import Holdout, load_holdout
from fasttune.experiments.talk.isolation import isolated
from fasttune.experiments.talk.problem import N_FOLDS
from fasttune.tables.columns import Columns
from fasttune.tables.splits import stratified_splits

type Arms = dict[str, Arm]
SIX = "six learners"
# FLAML's default learners but lrl1, which crashes on scikit-learn 1.10.
FLAML_LEARNERS = ["lgbm", "rf", "xgboost", "extra_tree", "xgb_limitdepth", "sgd"]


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


class Finished(NamedTuple):
    """A trial that has been scored on all of its validation rows."""

    elapsed: float
    validation_error: float
    learner: str


def run_rows(
    trials: Iterable[Finished], wall: float, predicted: np.ndarray, data: Holdout
) -> pd.DataFrame:
    """A row for each trial that beat all before it, or one blank row if none finished."""
    every = pd.DataFrame(trials, columns=Finished._fields).sort_values("elapsed", kind="stable")
    errors = every["validation_error"].astype(float).round(8)
    better = every.assign(validation_error=errors)[
        errors < errors.cummin().shift(fill_value=np.inf)
    ]
    rows = better.round({"elapsed": 3}) if len(better) else better.reindex([0])
    return rows.assign(
        trials=len(every),
        wall=round(wall, 3),
        test_errors=data.errors(predicted),
        test_rows=len(data.y_test),
    )


def run_ours(dataset: str, seed: int, budget: float, variant: str) -> pd.DataFrame:
    return isolated(search, load_holdout(dataset), seed, budget, variant, own_core=True)


def search(data: Holdout, seed: int, budget: float, variant: str) -> pd.DataFrame:
    """The clock covers all of `fit`: the workers' start, the folds and the final fit."""
    options = _options(variant, data, seed, budget)
    start = perf_counter()
    found = BanditSearchCV(budget, random_state=seed, **options).fit(data.X, data.y)
    wall = perf_counter() - start
    done = found.history_[found.history_["status"] == "complete"]
    trials = map(Finished, done["elapsed"], 1 - done["score"], done["arm"], strict=True)
    return run_rows(trials, wall, found.predict(data.X_test), data)


def tiny_search(variant: str) -> tuple[pd.DataFrame, np.ndarray]:
    """A few trials in place of a time budget, so that they never vary."""
    data = load_holdout("iris")
    options = _options(variant, data, 0, 1)
    found = BanditSearchCV(None, max_trials=8, random_state=0, progress=False, **options)
    history = found.fit(data.X, data.y).history_
    return history[["arm", "params", "score", "folds"]], found.predict(data.X_test)


def _options(variant: str, data: Holdout, seed: int, budget: float) -> dict[str, Any]:
    if variant == "default":
        return {}
    if variant == SIX:
        return {"arms": "talk", "cv": stratified_splits(data.y, N_FOLDS, seed), "ensemble": False}
    return WITHOUT[variant](table_arms(Columns.learn(data.X)[1], len(set(data.y)), budget))


def run_flaml(dataset: str, seed: int, budget: float) -> pd.DataFrame:
    return isolated(_flaml, load_holdout(dataset), seed, {"time_budget": budget}, own_core=True)


def tiny_flaml() -> pd.DataFrame:
    rows = isolated(_flaml, load_holdout("iris"), 0, {"max_iter": 3})
    return rows.drop(columns=["elapsed", "wall"])


def _flaml(data: Holdout, seed: int, limit: dict[str, float]) -> pd.DataFrame:
    """FLAML at its defaults, but for the metric and one thread."""
    import flaml

    automl = flaml.AutoML(
        metric="accuracy", estimator_list=FLAML_LEARNERS, n_jobs=1, verbose=0, log_type="all"
    )
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        start = perf_counter()
        automl.fit(data.X, data.y, seed=seed, log_file_name=str(log), **limit)
        wall = perf_counter() - start
        trials = [
            Finished(trial["wall_clock_time"], trial["validation_loss"], trial["learner"])
            for trial in map(json.loads, log.read_text().splitlines())
            if "learner" in trial
        ]
    return run_rows(trials, wall, automl.predict(data.X_test), data)
