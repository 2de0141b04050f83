"""What these learners share: classes or sets of labels as targets, and scores as probabilities."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags


class ScoringLearner(ClassifierMixin, BaseEstimator):
    """A fit leaves `arrays_`, whose `sums` score each class or label. Two classes share one."""

    def fit(self, X: Any, y: np.ndarray) -> Self:
        """`y` holds class numbers, or is an indicator matrix."""
        self.is_multilabel_ = y.ndim == 2
        self.classes_ = np.arange(y.shape[1]) if self.is_multilabel_ else np.unique(y)
        self.compete_ = not self.is_multilabel_ and len(self.classes_) > 2
        if not self.is_multilabel_:
            y = y[:, None] == (self.classes_ if self.compete_ else self.classes_[-1:])
        rng = np.random.default_rng(self.get_params()["random_state"])
        order = rng.permutation(len(y))  # Any run of the rows is then a fair sample.
        self.arrays_ = self._learn(dense(X)[order], y[order].astype(np.float32), rng)
        return self

    def _learn(self, X: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Any:
        raise NotImplementedError

    def chances(self, scores: np.ndarray) -> np.ndarray:
        """The link, from (outputs, rows) scores. NumPy's is several times quicker than SciPy's."""
        if not self.compete_:
            return 0.5 + 0.5 * np.tanh(0.5 * scores)
        raised = np.exp(scores - scores.max(axis=0))
        return raised / raised.sum(axis=0)

    def proba_of(self, sums: np.ndarray) -> np.ndarray:
        """What `predict_proba` gives for these (rows, outputs) scores."""
        proba = self.chances(np.ascontiguousarray(sums.T)).T
        if self.compete_ or self.is_multilabel_:
            return proba
        return np.hstack([1 - proba, proba])[:, -len(self.classes_) :]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def dense(X: Any) -> np.ndarray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, np.float32)
