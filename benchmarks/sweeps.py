"""GridSearchCV against FastGridSearchCV for each sweep, and C4.5 against scikit-learn's tree.

    python benchmarks/sweeps.py FOLDER [ROW]... [--size small|large]

FOLDER holds `data/`, the package's data folder, and `tables/{adult,letter,spambase}.parquet`:
the UCI tables of those names, with the label in a column `class`.
"""

import argparse
import os
import time
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import shuffle
from threadpoolctl import threadpool_limits
from timing import best_times, describe_machine, report

from fasttune import C45Classifier, FastGridSearchCV, load_dataset
from fasttune.experiments.sweeps import SEARCHES, assert_same_scores


class Row(NamedTuple):
    """A data set is written `name[:rows][ form]`."""

    estimator: Any
    grid: dict
    target: float
    small: str
    large: str


def listed(name, target, small, large):
    return Row(*SEARCHES[name], target, small, large)


ROWS = {
    "knn": listed("kNN", 20, "waveform:1000", "waveform"),
    "knn-tree": listed("kNN", 20, "yeast scaled", "shuttle:10000 scaled"),
    "knn-ties": listed("kNN", 3, "car", "letter:10000"),
    "knn-scaled-ties": listed("kNN", 3, "car scaled", "spambase scaled"),
    "knn-tfidf": listed("kNN on TF-IDF", 20, "ag-news:300", "ag-news:2000"),
    "forest": listed("random forest", 4, "car", "waveform"),
    "extra-trees": listed("extra trees", 4, "car", "letter"),
    "boosting": listed("boosting", 4, "german-credit", "spambase"),
    "hist-boosting": listed("histogram boosting", 4, "german-credit", "adult"),
    "multinomial-nb": listed("multinomial NB", 15, "ag-news:1000", "ag-news"),
    "complement-nb": listed("complement NB", 15, "ag-news:1000", "ag-news"),
    "svc": listed("SVC", 3, "semeion:400", "semeion"),
    "svc-few-vectors": Row(
        SVC(),
        {"C": [1e2, 1e3, 1e4], "gamma": [0.1, 1]},
        0.95,
        *(f"shuttle:{n} scaled" for n in (1000, 10000)),
    ),
    "c45": listed("C4.5", 5, "german-credit raw", "letter"),
    "c45-gaps": listed("C4.5", 5, "secom:400", "adult raw"),
    "other": listed("decision tree, no sweep", 0.95, "car", "letter"),
    "other-linear": Row(
        LogisticRegression(), {"C": np.logspace(-3, 0, 10)}, 0.95, "car", "adult scaled"
    ),
    "other-regressor": Row(
        Ridge(), {"alpha": np.logspace(-3, 1, 20)}, 0.95, "waveform:500 numbered", "adult numbered"
    ),
}


@cache
def load(folder, description):
    """Shuffled rows. Categories are one-hot unless the form is `raw`."""
    source, _, form = description.partition(" ")
    name, _, n_rows = source.partition(":")
    if (path := folder / "tables" / f"{name}.parquet").exists():
        X = pd.read_parquet(path)
        y = X.pop("class").to_numpy(str)
    else:
        data = load_dataset(name, download=False)
        X, y = data.data, data.target
    if isinstance(X, pd.DataFrame) and form != "raw":
        X = np.ascontiguousarray(pd.get_dummies(X), float)
    X = scale(X) if form == "scaled" else X
    y = np.unique(y, return_inverse=True)[1] * 1.0 if form == "numbered" else y
    return shuffle(X, y, random_state=0, n_samples=int(n_rows) if n_rows else None)


def compare_searches(name, row, description, folder, clock):
    X, y = load(folder, description)
    results = {}

    def search(kind, **options):
        results[kind] = kind(row.estimator, row.grid, cv=5, refit=False, **options).fit(X, y)

    fast = partial(search, FastGridSearchCV, progress=False)
    theirs, ours = best_times(partial(search, GridSearchCV), fast, seconds=1.5, clock=clock)
    assert_same_scores(results[FastGridSearchCV], results[GridSearchCV])
    detail = f"{description}, {len(y):,} rows: {theirs:.3g} s ÷ {ours:.3g} s"
    report(name, detail, theirs / ours, must=row.target)


def compare_fits(description, folder, clock):
    X, y = load(folder, description)
    trees = DecisionTreeClassifier(criterion="entropy", random_state=0), C45Classifier()
    theirs, ours = best_times(*(partial(tree.fit, X, y) for tree in trees), clock=clock)
    detail = f"{description}, {len(y):,} rows: {theirs:.3g} s ÷ {ours:.3g} s"
    report("c45-fit", detail, theirs / ours, must=1)


def warm_up():
    """Load the compiled loops, which a process does once."""
    X = np.random.default_rng(0).random((60, 20))
    for name in "knn", "svc", "c45":
        FastGridSearchCV(ROWS[name].estimator, ROWS[name].grid, cv=3).fit(X, X[:, 0] > 0.5)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", help=f"default: all of {', '.join(ROWS)}, c45-fit")
    parser.add_argument("--size", choices=["small", "large"])
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    options = parser.parse_args()
    if unknown := set(options.rows) - {*ROWS, "c45-fit"}:
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    os.environ["FASTTUNE_DATA"] = str(options.folder / "data")
    clock = time.process_time if options.cpu_time else time.perf_counter
    describe_machine("scikit-learn", "numba", "numpy")
    warm_up()
    with threadpool_limits(1):
        for name in options.rows or [*ROWS, "c45-fit"]:
            if name == "c45-fit":
                for description in "yeast", "shuttle", "letter":
                    compare_fits(description, options.folder, clock)
                continue
            for size in [options.size] if options.size else ["small", "large"]:
                row = ROWS[name]
                compare_searches(name, row, getattr(row, size), options.folder, clock)


if __name__ == "__main__":
    main()
