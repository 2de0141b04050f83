"""Simple models to hold a tuned one against."""

__lazy_modules__ = [
    "sklearn.feature_extraction.text",
    "sklearn.linear_model",
    "sklearn.svm",
]

import warnings
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from fasttune.commands.confidence import label_rows
from fasttune.linear.classifiers import TextSVM
from fasttune.metrics.intervals import Answers
from fasttune.sweeps import runner
from fasttune.tables.columns import Columns
from fasttune.tables.encoders import Preparation, TextRows
from fasttune.tables.label_sets import number_sets
from fasttune.tables.labels import class_sizes
from fasttune.tables.splits import sample_rows
from fasttune.text.classifier import BM25KNNClassifier

MAJORITY = "Majority class"
UNTUNED_KNN = "Untuned BM25-kNN"
UNTUNED_FOREST = "Untuned random forest"
LINEAR = "Linear model on TF-IDF"
# A linear model's pass visits every stored count once for each class, so large inputs get few.
_VISITS, _FEWEST_PASSES, _MOST_PASSES = 10**8, 5, 100
_MOST_WEIGHTS = 20_000_000  # Classes × words; past it the rarest words are left out.
_MOST_LEAF_CELLS = 200_000  # Rows × classes per tree; past it each tree draws fewer rows.
_DRAWS_A_SECOND = 40_000  # A tree's rows × the columns tried at a split, in a second of forest.
_FEWEST_DRAWN = 2_000
_POOL, _SMALLEST_POOL = 4, 20_000  # The trees draw from so many times the rows that each takes.
_BATCH = 10_000


def majority(labels: np.ndarray, n_rows: int, n_classes: int) -> Answers:
    """The most frequent training class for every row, with the class shares as probabilities.

    Of sets of labels, it is the most frequent set.
    """
    if labels.ndim == 2:
        sets = number_sets(labels)
        return Answers(np.tile(labels[np.argmax(sets == np.bincount(sets).argmax())], (n_rows, 1)))
    shares = np.bincount(labels, minlength=n_classes) / len(labels)
    return Answers(np.full(n_rows, shares.argmax()), np.broadcast_to(shares, (n_rows, n_classes)))


def in_sentence(baseline: str) -> str:
    """Its name without the capital."""
    return baseline[0].lower() + baseline[1:]


def baseline_arm(baseline: str, every_class: bool, drawn: int | None) -> Any:
    """A baseline as an arm with one setting, so that `select` can fit and save it as any other."""
    from fasttune.bandit.arm import Arm

    if baseline == UNTUNED_FOREST:
        return Arm(_forest(drawn), {}, "ordinal")
    if baseline == UNTUNED_KNN:
        return Arm(BM25KNNClassifier(), {}, "counts")
    if every_class:
        return Arm(_logistic(_MOST_PASSES), {})
    return Arm(LinearSVC(tol=0.1, dual=True, max_iter=_MOST_PASSES, random_state=0), {})


def nearest_neighbours(
    counts: Any, labels: np.ndarray, queries: Any, every_class: bool, n_jobs: int | None
) -> Answers:
    """BM25-kNN at its defaults. With `every_class`, a baseline also gives its probabilities."""
    model = BM25KNNClassifier(n_jobs=n_jobs).fit(counts, labels)
    found = label_rows(model, queries, every_class)
    return Answers(found.labels, found.probabilities if every_class else None)


def linear(
    counts: Any, labels: np.ndarray, queries: Any, every_class: bool, n_jobs: int | None
) -> Answers | None:
    """An untuned linear SVM on TF-IDF, or logistic regression where probabilities are scored.

    None where it would outlast the search, whose time grows with the rows and not the classes.
    """
    n_classes = int(np.count_nonzero(class_sizes(labels, 0)))
    visits = counts.nnz * n_classes
    if visits > 2 * _VISITS and n_classes > len(labels) / 2_000:
        return None
    # L-BFGS keeps some twenty copies of the weights.
    room = _MOST_WEIGHTS // (10 if every_class else 1) // n_classes
    df = np.bincount(counts.indices, minlength=counts.shape[1])
    words = np.sort(np.argsort(-df, kind="stable")[: min(room, np.count_nonzero(df))])
    counts, queries = counts[:, words], queries[:, words]
    model: Any = TextSVM(C=1, words=1, pairs=0, characters=0)
    prepared: Any = TextRows.of_words
    if every_class:
        model = _logistic(min(max(_VISITS // visits, _FEWEST_PASSES), _MOST_PASSES))
        prepared = TfidfTransformer(sublinear_tf=True).fit(counts).transform
    with warnings.catch_warnings(action="ignore"):
        model.fit(prepared(counts), labels)
    batches = (queries[start : start + _BATCH] for start in range(0, queries.shape[0], _BATCH))
    predicted = np.concatenate([model.predict(prepared(batch)) for batch in batches])
    shares = model.predict_proba(prepared(queries)) if every_class else None
    return Answers(predicted.astype(labels.dtype), shares)


def _logistic(passes: int) -> Any:
    return LogisticRegression(alpha=0.1, max_iter=10 * passes, random_state=0)


def rows_to_draw(labels: np.ndarray, n_columns: float, seconds: float) -> int | None:
    """How many rows each tree can take, for a forest to grow in about this time. None is all."""
    in_time = max(int(_DRAWS_A_SECOND * seconds / n_columns**0.5), _FEWEST_DRAWN)
    drawn = min(in_time, max(_MOST_LEAF_CELLS // int(np.count_nonzero(class_sizes(labels, 0))), 1))
    return drawn if drawn < len(labels) else None


def forest(
    X: Any,
    labels: np.ndarray,
    queries: Any,
    every_class: bool,
    n_jobs: int | None,
    drawn: int | None = None,
) -> Answers:
    """scikit-learn's default random forest, on any table that the bandit can read."""
    if drawn:  # Each tree would visit all the rows, to find the few that it drew.
        pool = sample_rows(np.arange(len(labels)), labels, max(_POOL * drawn, _SMALLEST_POOL), 0)
        X, labels = X[pool], labels[pool]
    columns, table = Columns.learn(X)
    preparation = Preparation.learn("ordinal", table, labels)
    rows = preparation.apply(table, labels), labels, preparation.apply(columns.encode(queries))
    method = "predict_proba" if every_class else "predict"
    # The sweep grows the same trees several times sooner, and keeps none of them.
    [found] = runner.answers(_forest(drawn).set_params(n_jobs=n_jobs), [{}], *rows, method)
    return (
        Answers(np.unique(labels)[found.argmax(axis=1)], found) if every_class else Answers(found)
    )


def _forest(drawn: int | None) -> Any:
    from sklearn.ensemble import RandomForestClassifier  # `tune` need not wait for this import.

    return RandomForestClassifier(max_samples=drawn, random_state=0)
