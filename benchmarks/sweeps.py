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
from sklearn import ensemble
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import scale
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import shuffle
from threadpoolctl import threadpool_limits
from timing import best_times, describe_machine, report

from fasttune import C45Classifier, FastGridSearchCV, load_dataset


class Row(NamedTuple):
    """A data set is written `name[:rows][ form]`."""

    estimator: Any
    grid: dict
    target: float
    small: str
    large: str


def after(vectorizer, learner, grid):
    pipeline = Pipeline([("words", vectorizer), ("learner", learner)])
    return pipeline, {f"learner__{name}": values for name, values in grid.items()}


NEIGHBORS = {"n_neighbors": range(1, 31), "weights": ["uniform", "distance"]}
TREES = {"n_estimators": range(5, 51, 5)}
ALPHAS = {"alpha": np.logspace(-3, 1, 20)}
C_AND_GAMMA = {"C": np.logspace(-1, 4, 6), "gamma": np.logspace(-4, -1, 6)}
CONFIDENCES = {"confidence": np.linspace(0.05, 0.5, 10)}
DEPTHS = {"max_depth": range(1, 21)}
KNN = KNeighborsClassifier()
ROWS = {
    "knn": Row(KNN, NEIGHBORS, 20, "waveform:1000", "waveform"),
    "knn-tree": Row(KNN, NEIGHBORS, 20, "yeast scaled", "shuttle:20000 scaled"),
    "knn-ties": Row(KNN, NEIGHBORS, 3, "car", "letter:10000"),
    "knn-scaled-ties": Row(KNN, NEIGHBORS, 3, "car scaled", "spambase scaled"),
    "knn-tfidf": Row(
        *after(TfidfVectorizer(), KNeighborsClassifier(metric="cosine"), NEIGHBORS),
        *(20, "ag-news:300", "ag-news:2000"),
    ),
    "forest": Row(ensemble.RandomForestClassifier(random_state=0), TREES, 4, "car", "waveform"),
    "extra-trees": Row(ensemble.ExtraTreesClassifier(random_state=0), TREES, 4, "car", "letter"),
    "boosting": Row(
        ensemble.GradientBoostingClassifier(random_state=0), TREES, 4, "german-credit", "spambase"
    ),
    "hist-boosting": Row(
        ensemble.HistGradientBoostingClassifier(random_state=0),
        *({"max_iter": range(10, 101, 10)}, 4, "german-credit", "adult"),
    ),
    "multinomial-nb": Row(
        *after(CountVectorizer(), MultinomialNB(), ALPHAS), 15, "ag-news:1000", "ag-news"
    ),
    "complement-nb": Row(
        *after(TfidfVectorizer(), ComplementNB(), ALPHAS), 15, "ag-news:1000", "ag-news"
    ),
    "svc": Row(SVC(), C_AND_GAMMA, 3, "semeion:400", "semeion"),
    "svc-few-vectors": Row(
        SVC(),
        {"C": [1e2, 1e3, 1e4], "gamma": [0.1, 1]},
        0.95,
        *(f"shuttle:{n} scaled" for n in (1000, 10000)),
    ),
    "c45": Row(C45Classifier(), CONFIDENCES, 5, "german-credit raw", "letter"),
    "c45-gaps": Row(C45Classifier(), CONFIDENCES, 5, "secom:400", "adult raw"),
    "other": Row(DecisionTreeClassifier(random_state=0), DEPTHS, 0.95, "car", "letter"),
    "other-linear": Row(
        LogisticRegression(), {"C": np.logspace(-3, 0, 10)}, 0.95, "car", "adult scaled"
    ),
    "other-regressor": Row(Ridge(), ALPHAS, 0.95, "waveform:500 numbered", "adult numbered"),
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
        fitted = kind(row.estimator, row.grid, cv=5, refit=False, **options).fit(X, y)
        results[kind] = fitted.cv_results_

    fast = partial(search, FastGridSearchCV, progress=False)
    theirs, ours = best_times(partial(search, GridSearchCV), fast, seconds=1.5, clock=clock)
    for key in filter(lambda key: "_test_" in key, results[GridSearchCV]):
        np.testing.assert_array_equal(results[FastGridSearchCV][key], results[GridSearchCV][key])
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
