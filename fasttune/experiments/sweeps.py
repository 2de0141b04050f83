"""`GridSearchCV` beside `FastGridSearchCV` for each sweep, and for a learner with none."""

from functools import partial
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn import ensemble
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import shuffle
from threadpoolctl import threadpool_limits

from fasttune.c45.classifier import C45Classifier
from fasttune.experiments.paper.samples import lead
from fasttune.experiments.store import Store, Study
from fasttune.experiments.timing import alone, timed
from fasttune.files.datasets import load_dataset
from fasttune.report.theme import METHOD_COLORS
from fasttune.search.cv import FastGridSearchCV

Search = tuple[Any, dict[str, Any]]  # an estimator and its grid


def _after(vectorizer: Any, learner: Any, grid: dict[str, Any]) -> Search:
    pipeline = Pipeline([("words", vectorizer), ("learner", learner)])
    return pipeline, {f"learner__{name}": values for name, values in grid.items()}


_NEIGHBORS = {"n_neighbors": range(1, 31), "weights": ["uniform", "distance"]}
_TREES = {"n_estimators": range(5, 51, 5)}
_ALPHAS = {"alpha": np.logspace(-3, 1, 20)}
SEARCHES: dict[str, Search] = {
    "kNN": (KNeighborsClassifier(), _NEIGHBORS),
    "kNN on TF-IDF": _after(TfidfVectorizer(), KNeighborsClassifier(metric="cosine"), _NEIGHBORS),
    "random forest": (ensemble.RandomForestClassifier(random_state=0), _TREES),
    "extra trees": (ensemble.ExtraTreesClassifier(random_state=0), _TREES),
    "boosting": (ensemble.GradientBoostingClassifier(random_state=0), _TREES),
    "histogram boosting": (
        ensemble.HistGradientBoostingClassifier(random_state=0),
        {"max_iter": range(10, 101, 10)},
    ),
    "multinomial NB": _after(CountVectorizer(), MultinomialNB(), _ALPHAS),
    "complement NB": _after(TfidfVectorizer(), ComplementNB(), _ALPHAS),
    "SVC": (SVC(), {"C": np.logspace(-1, 4, 6), "gamma": np.logspace(-4, -1, 6)}),
    "C4.5": (C45Classifier(), {"confidence": np.linspace(0.05, 0.5, 10)}),
    "decision tree, no sweep": (
        DecisionTreeClassifier(random_state=0),
        {"max_depth": range(1, 21)},
    ),
}


def assert_same_scores(ours: Any, theirs: Any) -> int:
    """Compare two fitted searches to the last bit. Returns how many scores of folds that was."""
    for key in filter(lambda key: "_test_" in key, theirs.cv_results_):
        np.testing.assert_array_equal(ours.cv_results_[key], theirs.cv_results_[key])
    return len(theirs.cv_results_["params"]) * theirs.n_splits_


def sweep_times(store: Store, learners: list[str], size: int, seed: int) -> pd.DataFrame:
    """A line for each learner: both searches' seconds, and their ratio."""
    if isinstance(learners, str) or set(learners) - set(SEARCHES):
        raise ValueError(f"learners must be a list of some of: {', '.join(SEARCHES)}.")
    cases = [{"learner": name, "size": size, "seed": seed} for name in learners]
    rows = store.rows(Study("sweep-times.csv", time_searches, _tiny_run), cases).set_index(
        "learner"
    )
    times = rows[["equal scores", "GridSearchCV", "FastGridSearchCV"]]
    return times.assign(**{"speed-up": times["GridSearchCV"] / times["FastGridSearchCV"]})


def _tiny_run() -> np.ndarray:
    X, y = load_digits(return_X_y=True)
    search = FastGridSearchCV(*SEARCHES["kNN"], cv=2, refit=False, progress=False)
    return search.fit(X[:100], y[:100] % 2).cv_results_["mean_test_score"]


@alone()
def time_searches(learner: str, size: int, seed: int) -> list[dict[str, Any]]:
    """On one thread. Pipelines get BBC's leads, and the others tell odd digits from even ones."""
    estimator, grid = SEARCHES[learner]
    if isinstance(estimator, Pipeline):
        bbc = load_dataset("bbc")
        X, y = [lead(article) for article in bbc.data], bbc.target
    else:
        X, y = load_digits(return_X_y=True)
        y %= 2
    X, y = shuffle(X, y, n_samples=size, random_state=seed)
    ours = FastGridSearchCV(estimator, grid, refit=False, progress=False)
    theirs = GridSearchCV(estimator, grid, refit=False)
    with threadpool_limits(1):
        ours.fit(X, y)  # Compiles, off the clock.
        seconds = {
            type(search).__name__: timed(partial(search.fit, X, y), 3)[1]["seconds"]
            for search in (theirs, ours)
        }
    return [seconds | {"equal scores": assert_same_scores(ours, theirs)}]


def plot_speed_ups(times: pd.DataFrame) -> Figure:
    """A bar for each line of `sweep_times`."""
    ratios = times["speed-up"].sort_values()
    figure, ax = plt.subplots(figsize=(7, 1 + 0.3 * len(ratios)))
    bars = ax.barh(ratios.index, ratios, color=METHOD_COLORS["FastGridSearchCV"])
    ax.bar_label(bars, fmt="%.1f", padding=3)
    ax.axvline(1, color=".15", linewidth=1)
    ax.set(xlabel="GridSearchCV's time ÷ FastGridSearchCV's", xlim=(0, 1.1 * ratios.max()))
    return figure
