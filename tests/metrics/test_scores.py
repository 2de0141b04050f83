"""Scores from array arithmetic, against scikit-learn's scorers."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import average_precision_score, get_scorer

from fasttune.metrics.indicators import COUNTED_SCORES
from fasttune.metrics.regression import FORMULAS
from fasttune.metrics.responses import LabelSets, Responses
from fasttune.metrics.scores import score_all, score_recorded
from fasttune.metrics.truth import Truth, as_indicators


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


class Echo(ClassifierMixin, BaseEstimator):
    """A classifier whose X is its sets of labels."""

    classes_ = np.arange(3)

    def predict(self, X):
        return X


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
@pytest.mark.parametrize(
    ("n_rows", "n_labels", "share"), [(9, 2, 0), (300, 64, 0.02), (40, 300, 0.9)]
)
def test_scores_of_label_sets_are_equal_to_the_last_bit(n_rows, n_labels, share):
    rng = np.random.default_rng(n_rows)
    truth = rng.random((n_rows, n_labels)) < share
    given = np.array([truth ^ (rng.random(truth.shape) < 0.01), ~truth[::-1], truth & False])
    blocks = []
    for part in np.array_split(given, 3, axis=1):
        pairs = sparse.csr_array(part.any(axis=0))
        blocks.append((pairs.indptr, pairs.indices, part[:, *pairs.nonzero()].T.copy()))
    as_pairs = LabelSets(n_labels, int, blocks)
    assert np.array_equal(list(as_pairs), given)
    names = {name: name for name in COUNTED_SCORES}
    expected = {name: [get_scorer(name)(Echo(), own, truth) for own in given] for name in names}
    for answers in given.astype(int), as_pairs:
        models = Responses(Echo(), len(given), lambda _, answers=answers: answers, Echo.classes_)
        found = score_all(names, models, Truth(sparse.csr_array(truth)), pytest.fail)
        assert {name: own.tolist() for name, own in found.items()} == expected


def test_two_labels_are_not_taken_for_two_classes():
    shares = np.random.default_rng(0).random((2, 50, 2))
    truth = shares[1] < 0.5
    found = score_recorded("average_precision", np.arange(2), truth, [truth], shares[:1])
    assert found.tolist() == [average_precision_score(truth, shares[0])]


def test_only_zeros_and_ones_are_indicators():
    mixed = pd.DataFrame({"a": [True, False], "b": pd.array([0, 1], "Int64")})
    assert as_indicators(mixed).tolist() == [[True, False], [False, True]]
    for y in [0, 1], [[0], [1]], [[0, 2]], [[0, np.nan]], [["0", "1"]], mixed.shift():
        assert as_indicators(y) is None
