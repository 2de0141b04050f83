"""Scores from array arithmetic, against scikit-learn's scorers."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from fasttune.metrics.scores import score_recorded


class Known(ClassifierMixin, BaseEstimator):
    """A classifier whose X is its probabilities."""

    def __init__(self, classes):
        self.classes = self.classes_ = classes

    def predict(self, X):
        return self.classes_[X.argmax(axis=1)]

    def predict_proba(self, X):
        return X


def answers(seed, n_classes):
    """Classes, truth and three models' probabilities. Few levels give ties, zeros and ones."""
    rng = np.random.default_rng(seed)
    n_rows, levels = rng.choice([2 * n_classes, 30, 700]), rng.choice([2, 5, 10**6])
    votes = rng.integers(levels, size=(3, n_rows, n_classes)) * 1.0
    votes[votes.sum(axis=2) == 0] = 1
    truth = rng.permutation(np.resize(np.arange(n_classes), n_rows))
    return np.array(list("abcdefghijkl"))[:n_classes], truth, votes / votes.sum(2, keepdims=True)


def scores(name, classes, truth, shares):
    return score_recorded(name, classes, truth, shares.argmax(axis=2), shares).tolist()


@pytest.mark.parametrize(
    ("name", "n_classes"),
    [
        ("roc_auc", 2),
        ("jaccard_macro", 3),
        *((name, n) for name in ("neg_log_loss", "roc_auc_ovr", "f1_macro") for n in (2, 3, 12)),
    ],
)
def test_scores_are_equal_to_the_last_bit(name, n_classes):
    for seed in range(6):
        classes, truth, shares = answers(seed, n_classes)
        expected = [get_scorer(name)(Known(classes), own, classes[truth]) for own in shares]
        assert scores(name, classes, truth, shares) == expected


def test_what_is_unusual_goes_to_scikit_learn():
    classes, truth, shares = answers(0, 3)
    with pytest.raises(ValueError, match="different number of classes"):
        scores("neg_log_loss", classes, truth % 2, shares)
    with pytest.raises(ValueError, match="multi_class"):
        scores("roc_auc", classes, truth, shares)
    shares[1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        scores("neg_log_loss", classes, truth, shares)
