"""BanditSearchCV with an indicator matrix as y."""

import numpy as np
import pandas as pd
import pytest
from command_line import tagged_tickets
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from fasttune import BanditSearchCV, load_model, save_model
from fasttune.bandit.arm import Arm
from fasttune.bandit.final_fit import quick_selection
from fasttune.bandit.folds import training_rows
from fasttune.bandit.multilabel import fit_member
from fasttune.bandit.risk import LabelRisk
from fasttune.tables.splits import stratified_splits


def signs(n_rows, seed=0):
    """Labels that say which columns are large, and one that no row has."""
    X = np.random.default_rng(seed).normal(size=(n_rows, 4)).astype(np.float32)
    return X, np.column_stack([X[:, :3] > 0.3, np.zeros(n_rows, bool)])


def test_a_table_with_named_labels_is_learnt_saved_and_refitted(tmp_path):
    (X, y), (new, truth) = signs(150), signs(200, 1)
    y = pd.DataFrame(y, columns=["z", "y", "x", "never"])
    arms = {
        "linear": (LogisticRegression(), {}),
        "forest": Arm(ExtraTreesClassifier(), {}, swept={"n_estimators": [5, 10]}),
    }
    search = BanditSearchCV(max_trials=2, arms=arms, cv=2, random_state=0).fit(X, y)
    assert set(search.history_["status"]) == {"complete"}
    given, proba = search.predict(new), search.predict_proba(new)
    assert search.classes_.tolist() == ["z", "y", "x", "never"]
    assert f1_score(truth, given, average="micro") > 0.9
    assert np.array_equal(given, proba >= search.thresholds_) and not given.any(axis=1).all()
    save_model(search, tmp_path / "model.fasttune")
    loaded = load_model(tmp_path / "model.fasttune")
    assert np.array_equal(loaded.predict_proba(new), proba)
    loaded.refit(X, y[["x", "z"]])
    assert f1_score(truth[:, [2, 0]], loaded.predict(new), average="micro") > 0.9
    with pytest.raises(ValueError, match="same kind"):
        loaded.refit(X, y["x"])


def test_every_arm_for_texts_takes_sets_and_the_blend_is_saved(tmp_path):
    table = tagged_tickets(120)
    texts, y = table["text"].tolist(), table["labels"].str.get_dummies()
    search = BanditSearchCV(max_trials=4, cv=2, random_state=0).fit(texts[:90], y[:90])
    assert search.history_["arm"].nunique() == 4 and (search.history_["score"] > 0.8).all()
    save_model(search, tmp_path / "model.fasttune")
    loaded = load_model(tmp_path / "model.fasttune")
    assert np.array_equal(loaded.predict_proba(texts), search.predict_proba(texts))
    assert f1_score(y[90:], loaded.predict(texts[90:]), average="micro") > 0.95


@pytest.mark.parametrize(
    "learner",
    [
        LogisticRegression(),
        RidgeClassifier(),
        SVC(decision_function_shape="ovo"),
        ExtraTreesClassifier(5, random_state=0),
        HistGradientBoostingClassifier(max_iter=10, learning_rate=0.5),
        MLPClassifier(8, solver="lbfgs", tol=0.01, random_state=0),
    ],
    ids=lambda learner: type(learner).__name__,
)
def test_a_member_answers_as_its_learner_does_also_as_plain_arrays(learner):
    (X, y), (new, _) = signs(100), signs(30, 1)
    member = fit_member(learner, None, X, y)
    proba = member.answer(new, len(new))
    is_joint = len(member.groups) == 1
    reference = (learner if is_joint else OneVsRestClassifier(learner)).fit(X, y[:, :3] * 1)
    assert np.array_equal(proba[:, :3] > 0.5, reference.predict(new)) and not proba[:, 3].any()
    np.testing.assert_allclose(member.with_arrays().answer(new, len(new)), proba, atol=1e-5)


def test_the_threshold_suits_the_score():
    rng = np.random.default_rng(0)
    proba = rng.beta(1, 4, (3000, 3))
    y = rng.random(proba.shape) < proba

    def thresholds(scoring):
        risk = LabelRisk(scoring, np.arange(3), None, y, stratified_splits(y, 2, 0))
        return risk.best_thresholds(proba[risk.rows])[0].values

    # With true probabilities, the best threshold for F1 is half the F1 that it gives.
    best = f1_score(y, proba >= thresholds(None), average="micro")
    assert thresholds(None) == pytest.approx(best / 2, abs=0.05)
    assert thresholds("accuracy") == pytest.approx(0.5, abs=0.11)
    assert np.array_equal(thresholds("roc_auc"), thresholds("f1_micro"))


def test_if_every_training_row_has_a_label_so_does_every_prediction():
    X, y = signs(200)
    X, y = X[y.any(axis=1)], y[y.any(axis=1)]
    chosen = quick_selection(training_rows(X, np.arange(4), y, None, None, 1, 0), 0)
    assert chosen.thresholds.give(np.array([[0.1, 0.2, 0, 0]])).tolist() == [[0, 1, 0, 0]]
    arms = {"linear": (LogisticRegression(), {})}
    search = BanditSearchCV(max_trials=1, arms=arms, ensemble=False).fit(X, sparse.csr_array(y))
    assert search.predict(np.full((1, 4), -3.0)).sum() == 1


@pytest.mark.parametrize(
    ("y", "words"),
    [
        ([["a"], ["a", "b"], []], "MultiLabelBinarizer"),
        ([{"a"}, {"b"}, {"a"}], "MultiLabelBinarizer"),
        (pd.Series([["a", "b"], ["b", "c"], ["a", "c"]]), "MultiLabelBinarizer"),
        ([[0, 2], [1, 0], [1, 1]], "matrix of 0 and 1"),
        ([[0, np.nan], [1, 0], [1, 1]], "None or NaN"),
        ([[0, 1]] * 3, "same labels"),
    ],
)
def test_other_shapes_of_y_are_refused(y, words):
    with pytest.raises(ValueError, match=words):
        BanditSearchCV(1).fit(np.eye(3), y)


def test_the_best_score_is_that_of_one_set_of_thresholds_in_every_fold():
    X, y = signs(100)[0], np.random.default_rng(1).random((100, 4)) < 0.3
    arms, folds = {"linear": (LogisticRegression(), {})}, stratified_splits(y, 5, 0)
    found = BanditSearchCV(arms=arms, max_trials=1, cv=folds, random_state=0).fit(X, y)
    given = found.model_.thresholds.give(found.validation_proba_)[found.validation_rows_.argsort()]
    scores = [f1_score(y[valid], given[valid], average="micro") for _, valid in folds]
    assert found.best_score_ == pytest.approx(np.mean(scores))
    assert found.best_score_ < found.history_["score"][0]
