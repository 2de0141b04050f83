"""Lets a scikit-learn scorer read answers that exist already."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


@dataclass(repr=False, eq=False)
class Recorded(ClassifierMixin, BaseEstimator):
    """A classifier that gave these answers for the rows `X`, and can answer for no others."""

    classes_: np.ndarray
    winners: np.ndarray  # (rows,) places in `classes_`
    probabilities: Any = None  # (rows, classes), where a score needs them
    X: Any = None

    def take(self, rows: np.ndarray) -> Recorded:
        probabilities = None if self.probabilities is None else self.probabilities[rows]
        return Recorded(self.classes_, self.winners[rows], probabilities)

    def predict(self, X: Any) -> np.ndarray:
        self._check(X)
        return self.classes_[self.winners]

    def predict_proba(self, X: Any) -> np.ndarray:
        self._check(X)
        return self.probabilities

    def _check(self, X: Any) -> None:
        if X is not self.X:
            raise ValueError(
                "scoring must predict on the X that it is given, unchanged. To score some of the "
                "rows, select them from the predictions."
            )
