"""A blend's learners as plain arrays, against scikit-learn's own."""

import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from sklearn import ensemble, svm
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC

from fasttune import BanditSearchCV, load_model, save_model
from fasttune.bandit.arm import Arm
from fasttune.bandit.array_learners import ArrayLearner, as_arrays
from fasttune.bandit.folds import training_rows
from fasttune.bandit.learners.kernel_ridge import KernelRidge
from fasttune.bandit.model import Member, Model, answer_of, probabilities
from fasttune.bandit.table_arms import table_arms
from fasttune.tables.columns import Columns
from fasttune.tables.encoders import Preparation

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RANDOM = np.random.default_rng(0)
NUMBERS = (RANDOM.random((200, 6)) * (RANDOM.random((200, 6)) < 0.7)).astype(np.float32)
CLASSES = (NUMBERS[:, :2].sum(axis=1) * 2).astype(int)
COLUMNS, TABLE = Columns.learn(NUMBERS)
ARMS = table_arms(training_rows(NUMBERS, np.arange(4), CLASSES, None, None, 60, 0), 60) | {
    "histogram boosting": Arm(ensemble.HistGradientBoostingClassifier(max_iter=5), {}, first=[{}]),
    "their perceptron": Arm(MLPClassifier(max_iter=5), {}, first=[{}]),
    "experts": Arm(KernelRidge(expert_rows=70, whitening=3), {}, first=[{}]),
    "naive Bayes": Arm(MultinomialNB(), {}, first=[{}]),
    "linear SVM": Arm(LinearSVC(), {}, first=[{}]),
}


def small(name):
    arm = ARMS[name]
    learner = arm.learner_at(arm.first[0], 0)
    sizes = learner.get_params().keys() & {"n_estimators", "n_rounds", "n_steps"}
    return learner.set_params(**dict.fromkeys(sizes, 5))


@pytest.mark.parametrize("class_weights", [[1, 1, 1, 1], [1, 0.2, 5, 30]])
@pytest.mark.parametrize("weights", [[0.6, 0.25, 0.15], [0.5, 0.25, 0.25], [0.1, 0.6, 0.3]])
def test_a_blend_skips_only_answers_that_change_no_class(weights, class_weights, monkeypatch):
    preparation = Preparation.learn("scaled", TABLE, CLASSES)
    X = preparation.apply(TABLE)[:60]
    learners = [ensemble.ExtraTreesClassifier(2, random_state=n) for n in range(3)]
    fitted = [learner.fit(X, CLASSES[:60]) for learner in learners]
    members = [Member(w, preparation, f, 1) for w, f in zip(weights, fitted, strict=True)]
    model = Model(COLUMNS, members, np.array(class_weights, float))
    expected, asked, answer = model.predict_proba(NUMBERS).argmax(axis=1), [], Member.predict_proba

    def counted(member, table, n_classes):
        asked.append(len(table.numbers))
        return answer(member, table, n_classes)

    monkeypatch.setattr(Member, "predict_proba", counted)
    np.testing.assert_array_equal(model.likeliest(NUMBERS), expected)
    assert asked[0] == len(NUMBERS) > asked[-1]
    assert model.likeliest(NUMBERS[:0]).shape == (0,)


def own_probabilities(learner, X):
    return probabilities(learner, answer_of(learner, X), learner.classes_, len(learner.classes_))


@pytest.mark.parametrize("y", [CLASSES, CLASSES % 2], ids=["four", "two"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", ARMS)
def test_each_default_arm_answers_alike_and_in_any_batch(name, form, y):
    X = NUMBERS if name == "histogram boosting" else form(NUMBERS)
    learner = small(name).fit(X[:150], y[:150])
    arrays = as_arrays(learner)
    assert isinstance(arrays, ArrayLearner)
    found = arrays.predict_proba(X)
    np.testing.assert_allclose(found, own_probabilities(learner, X), atol=1e-5)
    for rows in [7], [3, 199, 3], np.arange(12_000) % 200:
        np.testing.assert_array_equal(arrays.predict_proba(X[rows]), found[rows])
    assert arrays.unfitted().get_params() == learner.get_params()


@pytest.mark.parametrize(
    "learner",
    [
        ensemble.RandomForestClassifier(9, random_state=0),
        ensemble.ExtraTreesClassifier(9, min_samples_leaf=999),
        ensemble.HistGradientBoostingClassifier(max_iter=4, min_samples_leaf=1),
    ],
)
def test_trees_send_gaps_and_neighbouring_numbers_the_same_way(learner):
    steps = np.random.default_rng(1).integers(4, size=NUMBERS.shape)
    X = np.where(NUMBERS > 0, 1000 + steps * np.spacing(np.float32(1000)), np.nan).astype("f4")
    learner.fit(X, (steps[:, 0] + np.isnan(X[:, 1])) % 3)
    np.testing.assert_allclose(as_arrays(learner).predict_proba(X), learner.predict_proba(X))


@pytest.mark.parametrize(
    "learner",
    [
        ensemble.RandomForestClassifier(3, categorical_features=[0]),
        ensemble.HistGradientBoostingClassifier(max_iter=1, categorical_features=[0]),
        MLPClassifier(3, activation="tanh", max_iter=1),
        svm.SVC(kernel="poly", decision_function_shape="ovo"),
        svm.SVC(),
        type("LogisticRegression", (LogisticRegression,), {})(),
    ],
)
def test_a_learner_with_anything_unknown_is_kept_as_it_is(learner):
    assert as_arrays(learner.fit(NUMBERS.round(), CLASSES % 2)) is learner


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_forest_with_categories_does_its_own_encoding(dtype):
    shops = np.arange(200) % 10
    X = np.column_stack([100 + 7 * shops, NUMBERS[:, 0]]).astype(dtype)
    forest = ensemble.RandomForestClassifier(5, categorical_features=[0], random_state=0)
    assert (answer_of(forest.fit(X, shops % 2), X).argmax(axis=1) == shops % 2).all()


def test_duels_are_read_as_duels_inside_a_pipeline():
    learner = make_pipeline(StandardScaler(), svm.SVC(C=10, decision_function_shape="ovo"))
    y = CLASSES.clip(max=2)
    assert (own_probabilities(learner.fit(NUMBERS, y), NUMBERS).argmax(axis=1) == y).mean() > 0.9


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("steps", lambda steps: steps + len(steps)),
        ("steps", lambda steps: -np.abs(steps) - 999),
        ("steps", lambda steps: steps[:, :1]),
        ("roots", lambda roots: roots + 10**6),
        ("columns", lambda columns: -columns.astype(int)),
        ("columns", lambda columns: columns + 6),
        ("n_busy", lambda counts: counts + 999),
        ("thresholds", lambda thresholds: thresholds[1:]),
        ("values", lambda values: values[:1]),
        ("start", lambda start: start[:2]),
    ],
)
def test_a_tree_that_leads_outside_its_arrays_is_an_error(field, change):
    trees = as_arrays(small("random forest").fit(NUMBERS, CLASSES)).arrays
    with pytest.raises(ValueError, match=r"out of range|columns"):
        replace(trees, **{field: change(getattr(trees, field))}).sums(NUMBERS)


@pytest.mark.parametrize(
    ("field", "change"),
    [
        ("columns", lambda columns: -columns.astype(int)),
        ("columns", lambda columns: columns + 6),
        ("thresholds", lambda thresholds: thresholds[1:]),
        ("values", lambda values: values[:, :, :32]),
        ("values", lambda values: values[:, :, :63]),
        ("values", lambda values: values[:, :1]),
        ("start", lambda start: start[:2]),
    ],
)
def test_a_complete_tree_that_leads_outside_its_arrays_is_an_error(field, change):
    trees = small("boosting").fit(NUMBERS, CLASSES).arrays_
    with pytest.raises(ValueError, match=r"out of range|columns"):
        replace(trees, **{field: change(getattr(trees, field))}).sums(NUMBERS)


def test_a_saved_blend_needs_no_learner_of_scikit_learn_but_to_refit(tmp_path):
    preparation = Preparation.learn("unit", TABLE, CLASSES)
    X = preparation.apply(TABLE)
    members = [Member(1, preparation, small(name).fit(X, CLASSES), 1) for name in ARMS]
    search = BanditSearchCV()
    search.model_, search.classes_ = Model(COLUMNS, members, np.ones(4)), np.arange(4)
    save_model(search, path := tmp_path / "model.fasttune")
    assert zipfile.ZipFile(path).namelist() == ["manifest.json", "model.json", "arrays.bin"]
    loaded, expected = load_model(path), search.predict_proba(NUMBERS)
    np.testing.assert_array_equal(loaded.predict_proba(NUMBERS), expected)
    np.testing.assert_array_equal(loaded.refit(NUMBERS, CLASSES).predict_proba(NUMBERS), expected)

    script = f"import sys, fasttune; fasttune.load_model({str(path)!r}); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"skops", "sklearn.ensemble", "sklearn.svm", "scipy.stats"}.intersection(modules)
