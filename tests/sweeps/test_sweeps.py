"""Each sweep against its learner, bit for bit, and the searches against scikit-learn's."""

import os
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import loguniform, randint
from sklearn import config_context, ensemble, model_selection
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import Lasso, LogisticRegression, Ridge, SGDClassifier
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import GridSearchCV, ParameterGrid, RandomizedSearchCV
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC, SVR, LinearSVC, NuSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import shuffle
from threadpoolctl import threadpool_limits

from fasttune import C45Classifier, FastGridSearchCV, FastRandomizedSearchCV
from fasttune.experiments.sweeps import assert_same_scores
from fasttune.sweeps.protocol import CannotShare, find_sweep

# For a longer run: FASTTUNE_TEST_SEEDS=100 pytest tests/test_sweeps.py
SEEDS = int(os.environ.get("FASTTUNE_TEST_SEEDS", "6"))
METHODS = "predict", "predict_proba", "decision_function"

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


def pick(rng, *options):
    return options[rng.integers(len(options))]


def some(rng, options, n=4):
    return [options[i] for i in rng.integers(len(options), size=n)]


def random_data(rng, n=None, may_be_sparse=True):
    """Non-negative columns, often full of ties and duplicates, and noisy labels."""
    shape = n or rng.integers(50, 130), pick(rng, 2, 6, 20, 37)
    X = pick(
        rng,
        rng.random(shape),
        rng.random(shape).round(1),
        rng.integers(0, 2, shape) * 1.0,
        rng.integers(0, 3, shape) * 0.37,
        rng.poisson(0.4, shape),
        rng.random(shape).astype(np.float32),
    )
    X = X[rng.integers(len(X), size=len(X))] if rng.random() < 0.3 else X
    n_classes = pick(rng, 2, 2, 3, 9)
    signal = X @ rng.normal(size=shape[1])
    y = (signal + rng.normal(0, signal.std() / 2, len(X))).argsort().argsort() * n_classes // len(X)
    y = pick(rng, y, y * 2 - 1, np.array(list("qwertyuio"))[y])
    form = pick(rng, np.asarray, np.asfortranarray, pd.DataFrame, sparse.csr_array)
    return (form(X) if may_be_sparse or form is not sparse.csr_array else X), y


def neighbors(rng, X):
    metric = pick(rng, "minkowski", "minkowski", "euclidean", "manhattan", "cosine")
    trees = [] if metric == "cosine" or sparse.issparse(X) else ["kd_tree", "ball_tree"]
    learner = KNeighborsClassifier(metric=metric, algorithm=pick(rng, "auto", "brute", *trees))
    learner.p = 2 if sparse.issparse(X) else pick(rng, 2, 2, 1, 3)
    return learner, {"n_neighbors": some(rng, range(1, 24), 6), "weights": ["uniform", "distance"]}


def forest(rng, X):
    kind = pick(rng, ensemble.RandomForestClassifier, ensemble.ExtraTreesClassifier)
    learner = kind(
        bootstrap=pick(rng, True, False),
        class_weight=pick(rng, None, "balanced", "balanced_subsample"),
        max_depth=pick(rng, None, 3),
        random_state=pick(rng, 0, np.random.RandomState(1)),
    )
    return learner, {"n_estimators": some(rng, range(1, 9), 3)}


def boosting(rng, X):
    learner = ensemble.GradientBoostingClassifier(
        learning_rate=pick(rng, 0.1, 1.0),
        subsample=pick(rng, 1.0, 0.7),
        n_iter_no_change=pick(rng, None, 1),
        validation_fraction=0.4,
        max_features=pick(rng, None, "sqrt"),
        random_state=0,
    )
    return learner, {"n_estimators": some(rng, range(1, 8), 3)}


def histogram_boosting(rng, X):
    stops = pick(rng, True, False)
    learner = ensemble.HistGradientBoostingClassifier(
        learning_rate=pick(rng, 0.1, 1.0),
        early_stopping=stops,
        n_iter_no_change=1,
        validation_fraction=0.4,
        min_samples_leaf=5,
        max_bins=16,
        class_weight=pick(rng, None, "balanced"),
        random_state=0,
    )
    return learner, {"max_iter": some(rng, range(1, 8), 3)}


def naive_bayes(rng, X):
    learner = pick(
        rng,
        MultinomialNB(),
        MultinomialNB(fit_prior=False),
        ComplementNB(),
        ComplementNB(norm=True),
    )
    return learner, {"alpha": some(rng, [1e-9, 0.01, np.float32(0.3), 1, 2.5, 100])}


def svm(rng, X):
    shape = pick(rng, "ovr", "ovr", "ovo")
    learner = SVC(
        class_weight=pick(rng, None, "balanced"),
        shrinking=pick(rng, True, False),
        decision_function_shape=shape,
        break_ties=shape == "ovr" and pick(rng, True, False),
        max_iter=pick(rng, 20_000, 20_000, 25),
        degree=pick(rng, 1, 2, 3),
        coef0=pick(rng, 0, 0, 1.5, -1),
    )
    gammas = some(rng, ["scale", "auto", 1e-3, 0.1, 1, 30.0], 2)
    kernels = some(rng, ["linear", "poly", "rbf", "sigmoid"], 2)
    return learner, {"C": [0.1, 10, 1e3], "gamma": gammas, "kernel": kernels}


def iterations(rng, X):
    learner = pick(
        rng,
        LogisticRegression(),
        LogisticRegression(l1_ratio=1),
        LogisticRegression(solver="saga", tol=0.01, random_state=0),
        LinearSVC(random_state=0, dual=pick(rng, True, False)),
        SGDClassifier(random_state=0),
        MLPClassifier(3, tol=0.1, n_iter_no_change=2, random_state=0),
    )
    return learner, {"max_iter": [*some(rng, range(1, 20), 2), 30]}


def xgboost(rng, X):
    learner = pytest.importorskip("xgboost").XGBClassifier(
        subsample=pick(rng, 1, 0.7),
        colsample_bytree=pick(rng, 1, 0.6),
        num_parallel_tree=pick(rng, None, 2),
        tree_method=pick(rng, None, "exact", "approx"),
        random_state=pick(rng, None, 3),
        n_jobs=1,
    )
    return learner, {"n_estimators": [*some(rng, range(1, 9), 2), 9]}


def lightgbm(rng, X):
    learner = pytest.importorskip("lightgbm").LGBMClassifier(
        subsample=pick(rng, 1, 0.7),
        subsample_freq=1,
        min_child_samples=pick(rng, 3, 35),  # With 35, it may stop for lack of a split.
        class_weight=pick(rng, None, "balanced"),
        n_jobs=1,
        verbose=-1,
    )
    return learner, {"n_estimators": [*some(rng, range(1, 9), 2), 9]}


def c45(rng, X):
    grid = {"confidence": some(rng, [1e-4, 0.05, 0.25, 0.5], 3), "subtree_raising": [True, False]}
    return C45Classifier(min_samples_leaf=pick(rng, 1, 2)), grid | {
        "pruning": [pick(rng, True, False)]
    }


def unswept(rng, X):
    return pick(
        rng,
        (LogisticRegression(), {"alpha": [0.1, 1.0, -1]}),
        (DecisionTreeClassifier(random_state=0), {"max_leaf_nodes": [2, 4, None]}),
        (NuSVC(kernel="linear"), {"nu": [0.1, 0.3]}),
    )


SWEPT = [neighbors, forest, boosting, histogram_boosting, naive_bayes, svm, c45]
SWEPT += [iterations, xgboost, lightgbm]


def random_problem(make, seed, n=None):
    rng = np.random.default_rng([seed, len(make.__name__)])
    X, y = random_data(rng, n, may_be_sparse=make is not histogram_boosting)
    y = np.unique(y, return_inverse=True)[1] if make is xgboost else y
    X = X.astype(float) if make is lightgbm else X
    weighted = make is not neighbors and rng.random() < 0.4
    fit_params = {"sample_weight": rng.uniform(0.5, 2, len(y))} if weighted else {}
    return rng, X, y, *make(rng, X), fit_params


def start_sweep(learner, grid, X, y, **fit_params):
    sweep, params = find_sweep(learner), learner.get_params()
    settings = [
        {name: params[name] for name in sweep.parameters & params.keys()} | s
        for s in ParameterGrid(grid)
    ]
    assert not sweep.covers or all(sweep.covers(params | setting) for setting in settings)
    return settings, sweep.fit(clone(learner), settings, X, y, **fit_params)


def assert_sweep_is_exact(learner, grid, X, y, queries, **fit_params):
    asked = (
        {"queries": [queries]} if "queries" in signature(find_sweep(learner).fit).parameters else {}
    )
    settings, predictor = start_sweep(learner, grid, X, y, **fit_params, **asked)
    models = [clone(learner).set_params(**s).fit(X, y, **fit_params) for s in settings]
    for method in filter(lambda name: hasattr(learner, name), METHODS):
        for model, swept in zip(models, predictor(queries, method), strict=True):
            np.testing.assert_array_equal(swept, getattr(model, method)(queries), strict=True)


def assert_searches_agree(estimator, grid, X, y, fit_params=None, randomized=False, **options):
    kinds = (RandomizedSearchCV, FastRandomizedSearchCV)
    results = []
    for kind in kinds if randomized else (GridSearchCV, FastGridSearchCV):
        np.random.seed(0)  # noqa: NPY002 - the state that unseeded learners draw on
        search = kind(estimator, grid, refit=False, **options).fit(X, y, **(fit_params or {}))
        results.append(search.cv_results_)
    theirs, ours = results
    assert list(ours) == list(theirs)
    for key in theirs:
        if "_test_" in key or "_train_" in key:
            np.testing.assert_array_equal(ours[key], theirs[key], err_msg=key)
    return ours


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("make", SWEPT)
def test_a_sweep_answers_as_separate_fits_do(make, seed):
    _, X, y, learner, grid, fit_params = random_problem(make, seed, n=120)
    fit_params = {name: value[:80] for name, value in fit_params.items()}
    assert_sweep_is_exact(learner, grid, X[:80], y[:80], X[70:], **fit_params)


@pytest.mark.parametrize("seed", range(100, 100 + 8 * SEEDS))
def test_neighbours_tied_at_the_cut(seed):
    _, X, y, learner, grid, _ = random_problem(neighbors, seed, n=400)
    n_train = 30 if seed % 4 == 0 else 300
    assert_sweep_is_exact(learner, grid, X[:n_train], y[:n_train], X[290:])


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("make", [*SWEPT, unswept])
def test_search_results_equal_scikit_learns(make, seed):
    rng, X, y, estimator, grid, fit_params = random_problem(make, 1000 + seed)
    if rng.random() < 0.5:
        first = pick(rng, "passthrough", StandardScaler(with_mean=False, copy=False))
        estimator = Pipeline([("scale", first), ("keep", SelectKBest()), ("last", estimator)])
        grid = {f"last__{name}": values for name, values in grid.items()}
        grid["keep__k"] = pick(rng, [1, "all"], [2])
        fit_params = {f"last__{name}": value for name, value in fit_params.items()}
    cv = pick(
        rng,
        2,
        model_selection.KFold(3),
        model_selection.ShuffleSplit(2, test_size=0.3, random_state=0),
        model_selection.GroupKFold(2),
        model_selection.PredefinedSplit(np.arange(len(y)) % 4 // 3 - 1),
    )
    if isinstance(cv, model_selection.GroupKFold):
        fit_params["groups"] = rng.integers(5, size=len(y))
    scoring = pick(
        rng,
        None,
        "f1_macro",
        "balanced_accuracy",
        "neg_log_loss",
        ["roc_auc", "matthews_corrcoef", "precision_weighted"],
        make_scorer(fbeta_score, beta=2, average="macro"),
        lambda model, X, y: model.score(X, y) ** 2,
    )
    on_training_rows = rng.random() < 0.3
    options = {"cv": cv, "scoring": scoring, "return_train_score": on_training_rows}
    assert_searches_agree(estimator, grid, X, y, fit_params, **options)


@pytest.mark.parametrize(
    ("learner", "space"),
    [
        (SVC(), {"C": loguniform(0.1, 100), "gamma": loguniform(0.01, 10)}),
        (KNeighborsClassifier(), {"n_neighbors": randint(1, 20), "p": [1, 2]}),
    ],
)
def test_random_search(learner, space):
    X, y = random_data(np.random.default_rng(0))
    assert_searches_agree(learner, space, X, y, randomized=True, cv=2, random_state=0)


@pytest.mark.parametrize(
    ("pipeline", "grid"),
    [
        (
            make_pipeline(TfidfVectorizer(), KNeighborsClassifier(metric="cosine")),
            {"kneighborsclassifier__n_neighbors": [1, 2, 5, 12]},
        ),
        (
            make_pipeline(CountVectorizer(), MultinomialNB()),
            {"multinomialnb__alpha": [0, 0.1, 1], "countvectorizer__binary": [True, False]},
        ),
        (make_pipeline(CountVectorizer(), SVC()), {"svc__C": [0.3, 1, 3, 10, 30]}),
        (make_pipeline(TfidfVectorizer(), SVC()), {"svc__C": [0.3, 1, 3, 10, 30]}),
    ],
)
def test_text(pipeline, grid):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{w}" for w in rng.zipf(1.3, rng.integers(5))) for _ in range(120)]
    y = [("w1" in text) ^ (rng.random() < 0.2) for text in texts]
    assert_searches_agree(pipeline, grid, texts, y, cv=3, scoring=["roc_auc", "accuracy"])


@pytest.mark.parametrize(
    ("learner", "grid"),
    [
        (ensemble.RandomForestRegressor(random_state=0), {"n_estimators": [4, 1]}),
        (ensemble.ExtraTreesRegressor(random_state=0), {"n_estimators": [4, 1]}),
        (ensemble.GradientBoostingRegressor(random_state=0), {"n_estimators": [4, 1]}),
        (ensemble.HistGradientBoostingRegressor(loss="poisson"), {"max_iter": [4, 1]}),
        (make_pipeline(PCA(), Ridge()), {"pca__n_components": [1, 3], "ridge__alpha": [0.1, 9]}),
    ],
)
def test_regressors(learner, grid):
    X = np.random.default_rng(0).random((90, 4))
    assert_searches_agree(learner, grid, X, X.sum(axis=1), cv=2)
    if "Boosting" not in repr(learner):
        assert_searches_agree(learner, grid, X, X[:, :2], cv=2)
    if find_sweep(learner):
        assert_sweep_is_exact(learner, grid, X, X.sum(axis=1), X[:1])


@pytest.mark.parametrize("make", [boosting, histogram_boosting])
def test_rounds_past_an_early_stop(make):
    rng = np.random.default_rng(0)
    X, y = rng.random((100, 3)), rng.integers(2, size=100)
    learner, (name,) = make(rng, X)
    learner.set_params(n_iter_no_change=2, learning_rate=1.0, random_state=0)
    if make is histogram_boosting:
        learner.set_params(early_stopping=True)
    assert len(list(clone(learner).set_params(**{name: 30}).fit(X, y).staged_predict(X))) < 20
    assert_sweep_is_exact(learner, {name: [30, 1, 2, 3, 20]}, X, y, X[:1])


@pytest.mark.parametrize(
    ("learner", "grid", "reason"),
    [
        (
            ensemble.RandomForestClassifier(categorical_features=[0], random_state=0),
            {"n_estimators": [2, 5]},
            "categorical_features",
        ),
        (SVC(probability=True, random_state=0), {"C": [1, 2, 3]}, "inner cross-validation"),
    ],
)
def test_what_a_sweep_does_not_know_is_declined(learner, grid, reason):
    X = np.random.default_rng(0).integers(5, size=(60, 3)) * 10
    assert_searches_agree(learner, grid, X, X[:, 0] % 20, cv=2, scoring="neg_log_loss")
    assert reason in FastGridSearchCV(learner, grid).fit(X, X[:, 0] % 20).sharing_["note"].item()


@pytest.mark.parametrize("make", SWEPT)
def test_each_sweep_really_runs_in_a_pipeline(make):
    rng = np.random.default_rng(0)
    X, y = rng.random((80, 4)), rng.integers(2, size=80)
    learner, grid = make(rng, X)
    pipeline = Pipeline([("scale", MinMaxScaler()), ("last", learner)])
    search = FastGridSearchCV(pipeline, {f"last__{name}": grid[name] for name in grid}, cv=2)
    assert search.fit(X, y).sharing_["swept"].all()


@pytest.mark.parametrize(
    ("learner", "grid"),
    [
        (KNeighborsClassifier(), {"n_neighbors": [0, 3, 5, 2.0, 1000]}),
        (KNeighborsClassifier(), {"weights": ["uniform", None, np.exp, "nearest"]}),
        (ensemble.ExtraTreesClassifier(random_state=0), {"n_estimators": [0, 2, 3, 2.0]}),
        (MultinomialNB(force_alpha=False), {"alpha": [-1, 0, 1e-12, 1, 2, np.ones(4)]}),
        (SVC(), {"C": [0, 1, 2], "gamma": [-1, 0, 1, "large"]}),
        (C45Classifier(), {"confidence": [0, 0.1, 0.2, 0.9]}),
    ],
)
def test_odd_and_invalid_values(learner, grid):
    X = np.random.default_rng(0).random((60, 4))
    results = assert_searches_agree(learner, grid, X, X[:, 0] > 0.5, cv=2)
    assert np.isnan(results["mean_test_score"]).any()


@pytest.mark.parametrize("seed", range(2 * SEEDS))
@pytest.mark.parametrize("family", ["kNN", "SVR", "ridge", "lasso"])
def test_regressors_answer_as_separate_fits_do(family, seed):
    rng = np.random.default_rng([seed, len(family)])
    X = random_data(rng, 150, may_be_sparse=family != "ridge")[0]
    y = 1e4 * (X @ rng.normal(size=X.shape[1]) + rng.normal(size=150))
    learner, grid = {
        "kNN": (KNeighborsRegressor(p=pick(rng, 1, 2)), neighbors(rng, X)[1]),
        "SVR": (SVR(max_iter=5000), svm(rng, X)[1] | {"epsilon": [0, 3e3]}),
        "ridge": (Ridge(fit_intercept=pick(rng, True, False)), {"alpha": [0.01, 1, 300.0]}),
        "lasso": (Lasso(100), {"max_iter": [2, 5, 9, 500]}),
    }[family]
    weighted = family != "kNN" and rng.random() < 0.4
    fit_params = {"sample_weight": rng.uniform(0.5, 2, 100)} if weighted else {}
    assert_sweep_is_exact(learner, grid, X[:100], y[:100], X[90:], **fit_params)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_neighbours_that_tie_may_be_added_in_any_order_if_their_targets_are_whole(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(60, 20))[rng.integers(60, size=150)], rng.integers(10**6, size=150)
    y = pick(rng, y, y.astype(float), (100 * y).astype(np.float32))
    grid = {"n_neighbors": range(1, 9)}
    assert_sweep_is_exact(KNeighborsRegressor(), grid, X[:140], y[:140], X[140:])


@pytest.mark.parametrize("width", [8, 120])
def test_svm_through_many_rounds_of_shrinking(width):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(500, width)), rng.integers(2, size=500)
    grid = {"C": [0.1, 0.7], "kernel": ["linear", "rbf", "poly", "sigmoid"]}
    assert_sweep_is_exact(SVC(), grid, X[:400], y[:400], X[400:])
    assert_sweep_is_exact(SVR(), grid, X[:200], X[:200, 0] + y[:200], X[400:])


def test_an_iteration_limit_that_was_not_reached_is_fitted_once(monkeypatch):
    limits, fit = [], Lasso.fit
    monkeypatch.setattr(
        Lasso, "fit", lambda s, *a, **k: limits.append(s.max_iter) or fit(s, *a, **k)
    )
    X = np.random.default_rng(0).random((60, 4))
    start_sweep(Lasso(0.001), {"max_iter": [1, 100, 1000]}, X, X.sum(axis=1))
    assert limits == [1000, 1]


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (xgboost, {"booster": "dart"}),
        (xgboost, {"rate_drop": 0.5}),
        (lightgbm, {"boosting_type": "dart"}),
        (lightgbm, {"num_iterations": 2}),
    ],
)
def test_boosting_whose_first_rounds_do_not_stand_alone_is_declined(make, change):
    rng = np.random.default_rng(0)
    X, y = rng.random((80, 4)), rng.integers(2, size=80)
    learner, grid = make(rng, X)
    search = FastGridSearchCV(learner.set_params(**change), grid, cv=2).fit(X, y)
    assert not search.sharing_["swept"].any()


def test_svm_keeps_within_working_memory():
    rng = np.random.default_rng(0)
    X, y, grid = rng.normal(size=(2400, 20)), rng.integers(3, size=2400), {"C": [1, 2, 3, 4]}
    with config_context(working_memory=1):
        assert_sweep_is_exact(SVC(), grid, X[:250], y[:250], X)  # The queries go in batches.
        with pytest.raises(CannotShare, match="working_memory"):
            start_sweep(SVC(), grid, X, y)


def test_svm_far_from_the_origin_rounds_as_libsvm_does():
    rng = np.random.default_rng(0)
    X, y = rng.normal(1e5, 1, size=(200, 70)), rng.integers(3, size=200)
    assert_sweep_is_exact(SVC(), {"C": [1, 3, 9], "gamma": [0.01, 0.1]}, X[:150], y[:150], X[150:])


@pytest.mark.parametrize("make", SWEPT[1:])
def test_weightless_rows(make):
    rng = np.random.default_rng(0)
    X, y = rng.random((80, 4)), rng.integers(2, size=80)
    weights = {"sample_weight": rng.integers(3, size=80)}
    assert_searches_agree(*make(rng, X), X, y, weights, cv=2, scoring="roc_auc")


def test_a_pipelines_early_steps_are_fitted_once_per_fold_and_setting(monkeypatch):
    fits, fit = [], MinMaxScaler.fit
    monkeypatch.setattr(MinMaxScaler, "fit", lambda *a: fits.append(1) or fit(*a))
    X = np.random.default_rng(0).random((60, 4))
    grid = {"minmaxscaler__clip": [True, False], "svc__C": [1, 2], "svc__kernel": ["rbf", "poly"]}
    search = FastGridSearchCV(make_pipeline(MinMaxScaler(), SVC()), grid, cv=3, refit=False)
    search.fit(X, X[:, 0] > 0.5)
    assert len(fits) == 3 * 2


def test_a_weighted_vote_that_only_its_last_bit_decides(shared):
    # With over a thousand queries at once, scikit-learn orders equal neighbours in another way.
    letter = pd.read_parquet(shared / "tables/letter.parquet")
    letter = shuffle(letter, random_state=0, n_samples=10_000)
    y, X = letter.pop("class").to_numpy(str), letter.to_numpy(float)
    grid = {"n_neighbors": [10, 11, 12], "weights": ["distance"]}
    searches = (kind(KNeighborsClassifier(), grid) for kind in (FastGridSearchCV, GridSearchCV))
    assert_same_scores(*(search.fit(X, y) for search in searches))
