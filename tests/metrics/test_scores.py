"""Scores from array arithmetic, against scikit-learn's scorers."""

from itertools import product

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer

from fasttune.metrics.regression import FORMULAS
from fasttune.metrics.responses import Responses
from fasttune.metrics.scores import score_all, score_recorded
from fasttune.metrics.truth import Truth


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


class Told(RegressorMixin, BaseEstimator):
    """A regressor whose X is its predictions."""

    def predict(self, X):
        return X


class Margins(Known):
    def decision_function(self, X):
        return X


def by_formula(name, model, answer, y):
    models = Responses(model, 1, lambda method: [answer], getattr(model, "classes_", None))
    return score_all({name: name}, models, Truth(y), lambda _: pytest.fail("no formula"))[name][0]


@pytest.mark.parametrize("name", FORMULAS)
def test_regression_scores_are_equal_to_the_last_bit(name):
    rng = np.random.default_rng(0)
    for n_rows, y_type, answer_type in product((2, 999, 9001), "dfl", "df"):
        y = rng.normal(3, 50, n_rows).astype(y_type)
        for answer in y + rng.normal(size=n_rows), y:
            for truth in y, y * 0:
                answer = answer.astype(answer_type)
                assert by_formula(name, Told(), answer, truth) == get_scorer(name)(
                    Told(), answer, truth
                )


@pytest.mark.parametrize("dtype", "df")
def test_the_roc_area_of_decision_values_keeps_ties(dtype):
    rng, model = np.random.default_rng(0), Margins(np.array([-1, 1]))
    for digits in 0, 1, 9:
        y = rng.choice([-1, 1], 700)
        margins = (y + rng.normal(size=700)).round(digits).astype(dtype)
        assert by_formula("roc_auc", model, margins, y) == get_scorer("roc_auc")(model, margins, y)
