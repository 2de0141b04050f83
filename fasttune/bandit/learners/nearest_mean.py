"""A learner whose fit takes no longer with thousands of classes than with two."""

from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator


class NearestMean(BaseEstimator):
    """Scores each class by minus the squared distance to its mean, which is a linear model."""

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.classes_, places, sizes = np.unique(y, return_inverse=True, return_counts=True)
        means = sparse.csr_array((1 / sizes[places], (places, np.arange(len(y))))) @ X
        self.coef_, self.intercept_ = 2 * means, -np.square(means).sum(axis=1)
        return self
