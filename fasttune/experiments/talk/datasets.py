"""Training and test rows: of the talk's ten, scikit-learn's bundled data or a user's table."""

from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from fasttune.commands.examples import Source, load_examples
from fasttune.commands.splits import split_examples
from fasttune.files.datasets import load_dataset
from fasttune.tables.splits import Split, stratified_splits
from fasttune.tables.tokens import count_terms

BUNDLED = {
    "iris": datasets.load_iris,
    "wine": datasets.load_wine,
    "breast-cancer": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
}


class Holdout(NamedTuple):
    """A data set's training rows and its test rows. Labels are class numbers."""

    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray
    copies: np.ndarray | None = None  # a number for each training row, which its copies share

    def errors(self, predicted: Any) -> int:
        return int((np.asarray(predicted) != self.y_test).sum())

    def folds(self, n_folds: int, seed: int) -> list[Split]:
        return stratified_splits(self.y, n_folds, seed, self.copies)

    def training_on(self, rows: np.ndarray) -> Holdout:
        copies = None if self.copies is None else self.copies[rows]
        return self._replace(X=_safe_indexing(self.X, rows), y=self.y[rows], copies=copies)


def load_holdout(dataset: str | Path, label: str | None = None) -> Holdout:
    """A path is a table of the user's, in which the column `label` holds the classes."""
    return _own_table(dataset, label) if isinstance(dataset, Path) else _named(dataset)


@cache
def _named(name: str) -> Holdout:
    if name in BUNDLED:
        X, y = BUNDLED[name](return_X_y=True)
        train, test = train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=0)
    else:
        bunch = load_dataset(name)
        X, train, test = bunch.data, bunch.train, bunch.test
        y = np.unique(bunch.target, return_inverse=True)[1]
    return Holdout(X, y, _safe_indexing(X, test), y[test]).training_on(train)


def _own_table(path: Path, label: str | None) -> Holdout:
    """Read and split as by `fasttune select`, so copies of a row stay on one side."""
    examples = load_examples(Source(path, label=label), texts_only=False)
    counts = None if examples.texts is None else count_terms(examples.texts)[0]
    plan, _ = split_examples(examples, counts, n_folds=5, seed=0)
    X, y = examples.X.sparse.values if examples.X.sparse else examples.X.frame, examples.labels
    whole = Holdout(X, y, _safe_indexing(X, plan.test), y[plan.test], plan.units)
    return whole.training_on(plan.train)
