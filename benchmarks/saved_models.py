"""A saved blend against FLAML's saved model: loading, and predicting one row and all rows.

Both search for the same time. `--models FOLDER` keeps what they found, for the next run.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from flaml import AutoML
from threadpoolctl import threadpool_limits
from timing import best_times, describe_machine, report
from wide_inputs import table

from fasttune import BanditSearchCV, load_model, save_model
from fasttune.experiments.talk.peers import FLAML_LEARNERS

SCRIPT = "import pandas, {0}; {0}.{1}({2!r}).predict(pandas.read_csv({3!r}))"


def fit(X, y, seconds, ours, theirs):
    peer = AutoML(metric="accuracy", n_jobs=1, verbose=0, estimator_list=FLAML_LEARNERS)
    peer.fit(X, y, time_budget=seconds)
    theirs.write_bytes(pickle.dumps(peer))
    joblib.dump(peer, theirs.with_suffix(".joblib"))
    save_model(BanditSearchCV(seconds, random_state=0).fit(X, y), ours)


def compare(name, ours, *peers):
    """The peer is the fastest of its ways."""
    ours()
    fast, *others = best_times(ours, *peers, seconds=0.3)
    detail = f"FLAML {1000 * min(others):.3g} ms ÷ {1000 * fast:.3g} ms"
    report(name, detail, min(others) / fast, must=1)


def measure(folder, n_rows, seconds):
    X, y = table(n_rows)
    # Our blend asks fewer members about rows that it is sure of, as it is of those that it learnt.
    unseen = X + np.random.default_rng(0).normal(0, 1, X.shape).round(3)
    ours, theirs = (folder / f"{n_rows}-{seconds}.{kind}" for kind in ("fasttune", "pickle"))
    if not ours.exists():
        fit(X, y, seconds, ours, theirs)
    load = partial(load_model, ours)
    peer_loads = (
        lambda: pickle.loads(theirs.read_bytes()),
        partial(joblib.load, theirs.with_suffix(".joblib")),
    )
    model, peer = load(), peer_loads[0]()
    members = ", ".join(type(member.unfitted()).__name__ for member in model.model_.members)
    print(f"\n{n_rows:,} rows. Ours, {ours.stat().st_size / 1e6:.2f} MB: {members}.")
    print(f"FLAML's, {theirs.stat().st_size / 1e6:.2f} MB: {peer.best_estimator}.")
    compare("Load", load, *peer_loads)
    for rows in X.head(1), X:
        compare(f"Predict {len(rows):,}", *(partial(m.predict, rows) for m in (model, peer)))
        calls = (lambda f=f, rows=rows: f().predict(rows) for f in (load, *peer_loads))
        compare(f"Load and predict {len(rows):,}", *calls)
    compare(f"Predict {n_rows:,} with noise", *(partial(m.predict, unseen) for m in (model, peer)))
    calls = (partial(m.predict_proba, X) for m in (model, peer))
    compare(f"Probabilities of {n_rows:,}", *calls)
    X.to_csv(new := folder / "new.csv", index=False)
    scripts = (
        SCRIPT.format("fasttune", "load_model", str(ours), str(new)),
        SCRIPT.format("joblib", "load", str(theirs), str(new)),
    )
    processes = (partial(subprocess.run, [sys.executable, "-c", s], check=True) for s in scripts)
    compare(f"A new process loads and predicts {n_rows:,}", *processes)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[1000, 20_000])
    parser.add_argument("--seconds", type=int, default=6, help="of each search")
    parser.add_argument("--models", type=Path)
    options = parser.parse_args()
    describe_machine("numba", "scikit-learn", "flaml", "lightgbm", "xgboost")
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        (folder := options.models or Path(scratch)).mkdir(exist_ok=True)
        for n_rows in options.rows:
            measure(folder, n_rows, options.seconds)
