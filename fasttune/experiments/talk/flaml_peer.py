"""FLAML at its defaults, but for the metric and one thread."""

import json
import tempfile
from pathlib import Path
from time import perf_counter

import pandas as pd

from fasttune.experiments.talk.isolation import isolated
from fasttune.experiments.talk.runs import Finished, run_rows
from fasttune.experiments.talk.splits import Split, load_split


def run_flaml(dataset: str, seed: int, budget: float) -> pd.DataFrame:
    return isolated(_search, load_split(dataset), seed, budget, own_core=True)


def _search(split: Split, seed: int, budget: float) -> pd.DataFrame:
    import flaml
    import lightgbm
    import xgboost

    automl = flaml.AutoML(metric="accuracy", n_jobs=1, verbose=0, log_type="all")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        start = perf_counter()
        automl.fit(split.X, split.y, time_budget=budget, seed=seed, log_file_name=str(log))
        wall = perf_counter() - start
        trials = [
            Finished(trial["wall_clock_time"], trial["validation_loss"], trial["learner"])
            for trial in map(json.loads, log.read_text().splitlines())
            if "learner" in trial
        ]
    versions = ", ".join(f"{m.__name__} {m.__version__}" for m in (flaml, lightgbm, xgboost))
    return run_rows(trials, wall, automl.predict(split.X_test), split, versions)
