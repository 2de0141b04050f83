"""The bandit beside AutoGluon and FLAML, on ten tables that no default was chosen on.

    python benchmarks/bandit_peers.py [TOOL]... [--autogluon PYTHON] [--jobs N]

It measures the tools that are named, from wherever they stopped, and with none it prints the stored
results. PYTHON is that of an environment of Python 3.13 with these, of which fastai needs the last:

    pip install "autogluon.tabular[lightgbm,catboost,xgboost,fastai]" "plum-dispatch<2.6"
"""

import argparse
import json
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
from joblib import parallel_config
from public_tables import SET_ASIDE, holdout, public_table
from scipy.stats import quantile_test

from fasttune.experiments import PROJECT, RESULTS
from fasttune.experiments.store import Store, Study, read_rows
from fasttune.experiments.talk import comparison, ours, peers
from fasttune.experiments.talk.isolation import isolated

SEEDS = 3
SCRIPT = Path(__file__).with_name("autogluon_run.py")
TARGETS = {  # ours, the peer, and the most that the ratio of their errors may be
    "6 s ÷ AutoGluon": ("ours-6", "autogluon-60", 1.0),
    "60 s ÷ AutoGluon": ("ours-60", "autogluon-60", 0.95),
    "6 s ÷ FLAML": ("ours-6", "flaml-60", 0.9),
    "60 s ÷ FLAML": ("ours-60", "flaml-60", None),
}


def run_ours(data, seed, budget):
    return isolated(ours.search, data, seed, budget, "default", own_core=True)


def run_flaml(data, seed, budget):
    limit = {"time_budget": budget}
    return comparison.run_rows(*isolated(peers.fit_flaml, data, seed, limit, own_core=True), data)


def run_autogluon(python, data, seed, budget):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        data.X.assign(label=data.y).to_parquet(folder / "train")
        data.X_test.to_parquet(folder / "test")
        command = [python, "-E", SCRIPT, folder, str(budget), str(seed)]
        isolated(subprocess.check_call, command, own_core=True)
        found = json.loads((folder / "found").read_text())
    rows = comparison.run_rows([], found["wall"], data.errors(found["labels"]), data)
    return rows.assign(learner=" ".join(found["learners"]), trials=len(found["learners"]))


def autogluon_version(python):
    asked = "from importlib.metadata import version; print(version('autogluon.tabular'))"
    return subprocess.check_output([python, "-c", asked], text=True).strip()


def file_of(tool):
    return f"set-aside-{tool}.csv"


def measure(tool, python, n_jobs):
    run, tiny_run, packages = {
        "ours": (run_ours, partial(ours.tiny_search, "default"), ()),
        "flaml": (run_flaml, peers.tiny_flaml, ("flaml", "lightgbm", "xgboost")),
        "autogluon": (partial(run_autogluon, python), partial(autogluon_version, python), ()),
    }[tool]

    def one(dataset, seed, budget):
        return run(holdout(*public_table(dataset), seed), seed, budget)

    cases = [
        {"dataset": dataset, "seed": seed, "budget": budget}
        for budget in ((6, 60) if tool == "ours" else (60,))
        for seed in range(SEEDS)
        for dataset in SET_ASIDE
    ]
    study = Study(file_of(tool), one, tiny_run, packages)
    with parallel_config("threading"):
        Store(True, PROJECT).rows(study, cases, n_jobs)
    study.drop_older_runs()


def report(tools):
    stored = {tool: read_rows(PROJECT / RESULTS / file_of(tool)) for tool in tools}
    rows = [
        own.assign(method=f"{tool}-" + own["budget"].astype(str)) for tool, own in stored.items()
    ]
    runs = comparison.finals(pd.concat(rows))
    print("Test errors in percent, as means over the seeds:")
    print(runs.pivot_table("test", "dataset", "method").round(2).to_string())
    print("\nSeconds:")
    print(runs.groupby("method")["wall"].agg(["median", "max"]).round(1).to_string())
    ratios = comparison.ratio_table(runs, {name: both[:2] for name, both in TARGETS.items()})
    musts = pd.Series({name: both[2] for name, both in TARGETS.items()})
    print(f"\n{ratios.round(2).to_string()}\n")
    print(comparison.summary(ratios).assign(must=musts).to_string())
    medians = {
        name: [own.median(), *quantile_test(own).confidence_interval()]
        for name, own in ratios.items()
    }
    print(f"\n{pd.DataFrame(medians, ['median', 'low', 'high']).T.round(3).to_string()}")


if __name__ == "__main__":
    tools = ["ours", "flaml", "autogluon"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", nargs="*", choices=tools)
    parser.add_argument("--autogluon", metavar="PYTHON")
    parser.add_argument("--jobs", type=int, default=-1, help="runs at once, each on its own core")
    given = parser.parse_args()
    if "autogluon" in given.tool and not given.autogluon:
        parser.error("autogluon needs --autogluon PYTHON")
    for tool in given.tool:
        measure(tool, given.autogluon, given.jobs)
    if not given.tool:
        report(tools)
