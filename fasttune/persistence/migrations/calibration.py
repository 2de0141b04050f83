"""Calibrators from before scikit-learn 1.10, which learnt from other scores than today's get.

They took the decision function before the probabilities, and the probabilities as they were.
Files name this module, so it cannot move.
"""

from copy import copy
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import _CalibratedClassifier


class EarlierCalibration(_CalibratedClassifier):
    def predict_proba(self, X: Any) -> np.ndarray:
        on_scores = copy(self)
        on_scores.estimator = _EarlierScores(self.estimator, self.method)
        return _CalibratedClassifier.predict_proba(on_scores, X)


class _EarlierScores(ClassifierMixin, BaseEstimator):
    """Offers the scores as a decision function, which reaches the calibrators unchanged."""

    def __init__(self, estimator: Any, method: str) -> None:
        self.estimator, self.method, self.classes_ = estimator, method, estimator.classes_

    def decision_function(self, X: Any) -> np.ndarray:
        if hasattr(self.estimator, "decision_function"):
            return self.estimator.decision_function(X)
        proba = self.estimator.predict_proba(X)
        return proba[:, 1] if proba.shape[1] == 2 and self.method != "temperature" else proba
