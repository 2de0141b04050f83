"""Training and test rows: Auto-WEKA's splits of the ten, or scikit-learn's bundled data."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split

from fasttune.files.datasets import load_dataset

# In the order of the talk's table.
TEN = (
    "car", "yeast", "kr-vs-kp", "semeion", "shuttle",
    "dexter", "waveform", "secom", "dorothea", "german-credit",
)  # fmt: skip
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

    def errors(self, predicted: np.ndarray) -> int:
        return int((np.asarray(predicted) != self.y_test).sum())


@cache
def load_holdout(name: str) -> Holdout:
    if name in BUNDLED:
        X, y = BUNDLED[name](return_X_y=True)
        train, test = train_test_split(np.arange(len(y)), test_size=0.3, stratify=y, random_state=0)
    else:
        bunch = load_dataset(name)
        X, train, test = bunch.data, bunch.train, bunch.test
        y = np.unique(bunch.target, return_inverse=True)[1]
    rows = getattr(X, "iloc", X)
    return Holdout(rows[train], y[train], rows[test], y[test])
