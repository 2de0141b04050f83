"""What the checks add to `tune`, and how far `select` runs past its budget.

    python benchmarks/commands.py CORPUS.csv.gz [TABLE]... [--rows 25000 100000] [--budget 60]

The checks are those on the data (copies, leaks), the words that mark each class, the out-of-fold
predictions that find wrong labels and calibrate confidence, and the columns' importance.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from unittest.mock import patch

import pandas as pd
from timing import describe_machine, report

from fasttune.commands import assessment, model, training, tune

CHECKS = [
    (training, "split_examples"),
    (training, "class_words"),
    (tune, "_calibrate"),
    (model.Classifier, "confidence"),
    (assessment.HeldOut, "_importance"),
    (training.TrainingRun, "report"),
]


def time_checks(rows):
    """CPU seconds of `tune` with its files, and of each check within it."""
    spent = Counter()

    def timed(function):
        def call(*arguments, **options):
            started = time.process_time()
            result = function(*arguments, **options)
            spent[function.__name__] += time.process_time() - started
            return result

        return call

    with ExitStack() as stack, tempfile.TemporaryDirectory() as folder:
        for owner, name in CHECKS:
            stack.enter_context(patch.object(owner, name, timed(getattr(owner, name))))
        started = time.process_time()
        tune.tune(rows, n_jobs=1).save(folder)
        return time.process_time() - started, spent


def time_select(data, budget):
    with tempfile.TemporaryDirectory() as folder:
        command = ["-m", "fasttune", "select", data, "--budget", str(budget), "--out", folder]
        started = time.perf_counter()
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        return time.perf_counter() - started


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--rows", nargs="*", type=int, default=[25_000, 100_000])
    parser.add_argument("--budget", type=float, default=60)
    given = parser.parse_args()
    describe_machine("numba", "pandas", "scikit-learn")
    corpus = pd.read_csv(given.corpus, keep_default_na=False).sample(frac=1, random_state=0)
    time_checks(corpus.head(1000))  # It imports and compiles.
    for n_rows in given.rows:
        whole, spent = time_checks(corpus.head(n_rows))
        rest = whole - spent.total()
        parts = " + ".join(f"{name.strip('_')} {seconds:.1f}" for name, seconds in spent.items())
        name, must = f"checks ÷ the rest of tune, {n_rows:,}", 0.25 if n_rows >= 100_000 else None
        report(
            name, f"({parts}) s ÷ {rest:.1f} s", spent.total() / rest, must, lower_is_better=True
        )
    for data in given.tables:
        seconds = time_select(data, given.budget)
        detail = f"{seconds:.1f} s ÷ {given.budget:g} s"
        report(
            f"select ÷ budget, {data}", detail, seconds / given.budget, 1.5, lower_is_better=True
        )
