"""Trees, forests and boosting on our kernel give scikit-learn's very answers."""

import numpy as np
import pytest
from scipy import sparse
from sklearn import config_context, ensemble, tree
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, KFold, ParameterSampler

from fasttune import FastGridSearchCV
from fasttune.sweeps import tree_folds
from fasttune.sweeps.protocol import REMARKS, find_sweep
from fasttune.trees import columns, grower

TREES = [tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, tree.ExtraTreeClassifier]
FORESTS = [
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
]
BOOSTERS = [ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor]
GROWTH = {
    "max_depth": [None, None, 2, 5, 30],
    "max_features": [None, "sqrt", "log2", 0.5, 1, 50],
    "min_samples_leaf": [1, 1, 2, 5, 0.03],
    "min_samples_split": [2, 2, 4, 9, 0.1],
    "min_impurity_decrease": [0, 0, 0, 0.002],
    "ccp_alpha": [0, 0, 0, 0.001, 0.01],
}


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_column(rng, n):
    return pick(
        rng,
        rng.normal(size=n),
        rng.normal(size=n).round(1),
        rng.integers(0, 4, n),
        rng.random(n) < 0.5,
        rng.random(n) < 0.03,
        rng.random(n) < 0.9,
        rng.normal(size=n) * (rng.random(n) < 0.25),
        rng.integers(-3, 9, n) * 4e-8,  # closer than scikit-learn will cut
        np.minimum(np.arange(n), np.arange(n)[::-1]),  # drives its quicksort to heapsort
        np.full(n, 2.0),
    )


def random_problem(rng, kind, whole, gaps):
    """X, y and weights. Columns have ties, and some are mirrored so that equal splits abound."""
    n = pick(rng, 30, 150, 600)
    X = np.column_stack([random_column(rng, n) for _ in range(pick(rng, 2, 5, 12))]).astype(float)
    X = np.hstack([X, -X[:, :2]])
    signal = X @ rng.normal(size=X.shape[1]) % 3 + rng.normal(size=n) / 2
    if is_classifier(kind()):
        y = np.array(list("abcdefg"))[signal.argsort().argsort() * pick(rng, 2, 2, 3, 7) // n]
    else:
        y = signal.round() if whole else signal.round(pick(rng, 1, 9))
    if gaps:
        X[rng.random(X.shape) < rng.choice([0, 0.1, 0.8, 1], X.shape[1])] = np.nan
    weights = rng.integers(0, 4, n) if whole else rng.integers(0, 9, n) / pick(rng, 3, 10)
    return X, y, pick(rng, None, weights)


def random_learner(rng, kind, whole):
    learner, space = kind(random_state=int(rng.integers(99))), dict(GROWTH)
    if not whole:
        space["min_weight_fraction_leaf"] = [0, 0, 0.05]
    if kind in BOOSTERS:
        space |= {"n_estimators": [1, 4], "learning_rate": [0.1, 1], "subsample": [1.0, 0.6]}
        return learner.set_params(init=pick(rng, None, "zero")), space
    if kind in FORESTS:
        space["n_estimators"] = [1, 3]
        if rng.random() < 0.6:
            learner.set_params(bootstrap=True, max_samples=pick(rng, None, 25, 1.5))
    if is_classifier(learner):
        space["criterion"] = ["gini", "entropy"]
        balanced = ["balanced", "balanced_subsample"] if kind in FORESTS else ["balanced"]
        learner.set_params(class_weight=pick(rng, None, *[{"a": 2}] if whole else balanced))
    return learner, space


def assert_same_answers(learner, variants, X, y, weights, X_new):
    sweep = find_sweep(learner)
    fixed = {name: v for name, v in learner.get_params().items() if name in sweep.parameters}
    settings = [fixed | variant for variant in variants]
    with REMARKS.set({}):
        predictor = sweep.fit(clone(learner), settings, X, y, [X_new], weights)
        assert not REMARKS.get(), "the kernel did not run"
    models = [clone(learner).set_params(**setting).fit(X, y, weights) for setting in settings]
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(learner, method):
            for ours, model in zip(predictor(X_new, method), models, strict=True):
                np.testing.assert_array_equal(ours, getattr(model, method)(X_new), strict=True)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", TREES + FORESTS + BOOSTERS)
def test_drawn_settings_give_the_same_answers_to_the_last_bit(kind, seed, monkeypatch):
    rng = np.random.default_rng([seed, *kind.__name__.encode()])
    whole, gaps = seed % 2 == 0, seed % 3 == 0 and kind not in BOOSTERS
    X, y, weights = random_problem(rng, kind, whole, gaps)
    learner, space = random_learner(rng, kind, whole)
    if kind is BOOSTERS[0] and len(set(y)) == 2:
        learner.set_params(loss=pick(rng, "log_loss", "exponential"))
    X_new = rng.permuted(X, axis=0)
    if whole and not gaps and kind not in BOOSTERS and rng.random() < 0.6:
        X, X_new = sparse.csr_array(X), sparse.csr_array(X_new)
        # What only large matrices meet: columns left out of the table, and sparse queries.
        monkeypatch.setattr(columns, "_CELLS_IN_TABLE", 1)
        monkeypatch.setattr(grower, "_CELLS_TO_EXPAND", pick(rng, 0, 2**22))
    elif not gaps and kind not in BOOSTERS:
        X_new[rng.random(X.shape) < 0.1] = np.nan
    # Each variant differs little from the first, so that they share nodes and whole trees.
    first, *others = ParameterSampler(space, 7, random_state=seed)
    variants = [first | {name: o[name] for name in rng.choice(list(o), 2)} for o in others]
    assert_same_answers(learner, [first, *variants], X, y, weights, X_new)


def test_ranks_and_sums_too_large_for_the_usual_types():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 2))
    y = rng.integers(0, 10**9, len(X))
    variants = [{"max_depth": 9}, {"min_samples_leaf": 3}]
    assert_same_answers(tree.DecisionTreeRegressor(random_state=0), variants, X, y, None, X[::-1])
    learner = tree.DecisionTreeClassifier(criterion="entropy", random_state=0)
    assert_same_answers(learner, variants, X, y % 3, y // 1000, X[::-1])
    X = rng.random((70_000, 1))
    assert_same_answers(learner, [{"max_depth": 3}], X, X[:, 0] * 99 // 1 % 2, None, X[:999])


def searched(learner, grid, X, y, **options):
    """Our fitted search, once it has agreed with scikit-learn's."""
    options = {"cv": KFold(3, shuffle=True, random_state=0), "return_train_score": True} | options
    ours = FastGridSearchCV(learner, grid, **options).fit(X, y)
    theirs = GridSearchCV(learner, grid, **options | {"n_jobs": None}).fit(X, y)
    for key in theirs.cv_results_:
        if "_test_" in key or "_train_" in key:
            np.testing.assert_array_equal(ours.cv_results_[key], theirs.cv_results_[key])
    return ours


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 6, (90, 4)).astype(float)
    return X, (X.sum(axis=1) + rng.normal(size=90) > 10).astype(int)


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("kind", TREES + FORESTS + BOOSTERS)
def test_searches_run_on_the_kernel(kind, n_jobs, table):
    grid = {"max_depth": [2, None], "min_samples_leaf": [1, 3]}
    if kind not in TREES:
        grid["n_estimators"] = [2, 5]
    scoring = ["roc_auc", "f1"] if is_classifier(kind()) else ["r2"]
    search = searched(
        kind(random_state=0), grid, *table, scoring=scoring, refit=False, n_jobs=n_jobs
    )
    assert search.sharing_["swept"].all()
    assert set(search.sharing_["note"]) == {""}


def test_little_working_memory_and_a_forests_own_threads_change_nothing(table):
    forest = ensemble.RandomForestClassifier(random_state=np.random.RandomState(1), n_jobs=2)
    with config_context(working_memory=0.01):
        search = searched(forest, {"max_depth": [2, 3, None], "n_estimators": [1, 2]}, *table)
    assert search.sharing_["swept"].all()


@pytest.mark.parametrize(
    ("learner", "reason"),
    [
        (ensemble.RandomForestClassifier(max_leaf_nodes=4), "max_leaf_nodes"),
        (ensemble.RandomForestClassifier(categorical_features=[0]), "categorical_features"),
        (ensemble.ExtraTreesRegressor(monotonic_cst=[1, 0, 0, 0]), "monotonic_cst"),
        (ensemble.RandomForestRegressor(criterion="poisson"), "criterion"),
        (ensemble.GradientBoostingRegressor(loss="huber"), "loss"),
        (ensemble.GradientBoostingClassifier(n_iter_no_change=1, tol=1), "stop early"),
    ],
)
def test_what_the_kernel_lacks_still_shares_prefixes(learner, reason, table):
    grid = {"n_estimators": [4, 1], "max_depth": [2, 3], "random_state": [0]}
    sharing = searched(learner, grid, *table).sharing_
    assert sharing["swept"].all()
    assert sharing["note"].str.contains(f"own trees.*{reason}").all()


def test_sparse_rows_with_fractional_targets_go_to_the_library(table):
    X, y = sparse.csr_array(table[0]), table[1] / 3
    search = searched(FORESTS[1](random_state=0), {"n_estimators": [3, 1]}, X, y)
    assert search.sharing_["note"].str.contains("own trees.*sparse").all()


@pytest.mark.parametrize("kind", [TREES[0], FORESTS[0], BOOSTERS[0]])
def test_a_library_that_grows_other_trees_is_noticed(kind, table, monkeypatch):
    assert tree_folds._rounds_as_we_do()
    grow = grower.Grower.grow
    monkeypatch.setattr(
        grower.Grower, "grow", lambda *given: grow(*given[:3], given[3] + 1, *given[4:])
    )
    grid = {"max_depth": [4, 5]} | ({} if kind in TREES else {"n_estimators": [3, 1]})
    search = searched(kind(max_features=1, random_state=0), grid, *table)
    assert search.sharing_["note"].str.contains("both ways differed").all()


@pytest.mark.filterwarnings("ignore:(?s).*(fits failed|non-finite)")
@pytest.mark.parametrize("kind", [TREES[0], FORESTS[0], BOOSTERS[0]])
def test_invalid_settings_fail_as_they_do_in_scikit_learn(kind, table):
    grid = [{"max_depth": [0, 2, 3, 2.0]}, {"min_samples_split": [1]}, {"max_features": ["auto"]}]
    learner = kind(random_state=0) if kind in TREES else kind(n_estimators=2, random_state=0)
    search = searched(learner, grid, *table)
    assert np.isnan(search.cv_results_["mean_test_score"]).sum() == 4
    assert search.sharing_["swept"].any()
