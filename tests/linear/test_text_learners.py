"""The text learners against scikit-learn's, and against their formulas."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.svm import LinearSVC

from fasttune.linear import solver
from fasttune.linear.classifiers import TextNaiveBayes, TextSVM
from fasttune.linear.naive_bayes import column_scales
from fasttune.tables.encoders import TextRows

RANDOM = np.random.default_rng(0)
Y = np.arange(190) % 19  # more classes than one pass trains
COUNTS = [
    sparse.csr_array(RANDOM.poisson(RANDOM.gamma(0.3, size=(19, width))[Y]).astype(np.uint8))
    for width in (30, 50, 70)
]
DENSE = RANDOM.normal(size=(190, 4)).astype(np.float32)
TFIDF = sparse.hstack(
    [
        length * TfidfTransformer(sublinear_tf=True).fit_transform(counts)
        for length, counts in zip((0.7, 0.7, 1), COUNTS, strict=True)
    ]
).toarray()
MEMBERS = (Y[:, None] == np.arange(16)).astype(np.float32)


def rows(which=slice(None), dense=DENSE[:, :0]):
    return TextRows([counts[which] for counts in COUNTS], dense[which] / 4, DENSE[which, :0])


@pytest.fixture
def converging(monkeypatch):
    monkeypatch.setattr(solver, "_TOLERANCE", 1e-10)
    monkeypatch.setattr(solver, "_MOST_PASSES", 300)


def reference(X, y):
    return (
        LinearSVC(C=0.7, dual=False, intercept_scaling=0.3, tol=1e-8).fit(X, y).decision_function(X)
    )


@pytest.mark.parametrize("y", [Y, 5 + 2 * (Y % 2)], ids=["nineteen", "two"])
def test_the_svm_converges_to_linear_svc(y, converging):
    model = TextSVM().fit(rows(dense=DENSE), y)
    expected = reference(np.hstack([TFIDF, (DENSE - DENSE.mean(axis=0)) / 4]), y)
    np.testing.assert_allclose(model.decision_function(rows(dense=DENSE)), expected, atol=0.004)
    assert model.classes_.tolist() == sorted(set(y))
    assert model.score(rows(dense=DENSE), y) > 0.97


def test_it_stops_close_to_that():
    found = TextSVM().fit(rows(), Y).decision_function(rows())
    assert np.abs(found - reference(TFIDF, Y)).mean() < 0.06


def test_each_label_is_a_problem_of_its_own(converging):
    labels = np.column_stack([Y % 2, Y % 3 == 0, np.zeros(190)]).astype(np.int8)
    model = TextSVM().fit(rows(), labels)
    found = model.decision_function(rows())
    assert (model.predict(rows()) == labels).mean() > 0.97
    for label in 0, 1:
        np.testing.assert_allclose(found[:, label], reference(TFIDF, labels[:, label]), atol=0.004)
    assert found[:, 2].max() < -0.5


def test_each_class_sees_columns_scaled_by_its_own_log_ratios(converging):
    present, inside = TFIDF > 0, Y == 3
    ratios = (present[inside].mean(axis=0) + 2 / 190) / (present[~inside].mean(axis=0) + 2 / 190)
    expected = np.abs(np.log(ratios))
    expected /= np.average(expected, weights=present.sum(axis=0))
    ones = sparse.csr_array(present.astype(np.float32))
    scales = column_scales(ones, MEMBERS, present.sum(axis=0), 0.5, 2)
    np.testing.assert_allclose(scales[:, 3], expected, atol=0.005)
    found = TextSVM(ratio_power=0.5).fit(rows(), Y).decision_function(rows())
    np.testing.assert_allclose(found[:, 3], reference(TFIDF * expected**0.5, inside), atol=0.006)


def test_naive_bayes_gives_a_quarter_of_the_log_odds():
    inside, total = Y == 17, TFIDF.sum()
    sides = [TFIDF[side].sum(axis=0) * total / TFIDF[side].sum() for side in (inside, ~inside)]
    odds = TFIDF @ np.log((sides[0] + 0.3) / (sides[1] + 0.3)) + np.log(1 / 18)
    found = TextNaiveBayes(0.3).fit(rows(), Y).decision_function(rows())
    np.testing.assert_allclose(found[:, 17], odds / 4, atol=0.004)


def test_a_row_gets_the_same_margins_in_any_batch():
    model = TextSVM(ratio_power=0.5).fit(rows(dense=DENSE), Y)
    together = model.decision_function(rows(dense=DENSE))
    for which in [7], [3, 189, 3]:
        assert np.array_equal(model.decision_function(rows(which, DENSE)), together[which])


def test_weights_that_do_not_fit_the_counts_are_refused():
    model = TextSVM().fit(rows(), Y)
    model.idfs_[1] = model.idfs_[1][:-1]
    with pytest.raises(ValueError, match="do not have the columns"):
        model.decision_function(rows())


def test_a_fitted_model_owns_its_intercepts_column(monkeypatch):
    model = TextSVM().fit(rows(), Y)
    before = model.decision_function(rows())
    monkeypatch.setattr("fasttune.linear.classifiers._INTERCEPT", 1.0)
    np.testing.assert_array_equal(model.decision_function(rows()), before)
