"""The two searches against scikit-learn's, in everything that does not depend on the learner."""

import os
import pickle
import signal
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy import sparse
from scipy.stats import loguniform, randint
from sklearn import config_context, metrics, model_selection
from sklearn.base import clone
from sklearn.callback import FitCallback
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
)
from sklearn.exceptions import FitFailedWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, RandomizedSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KernelDensity, KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
    TargetEncoder,
)
from sklearn.random_projection import GaussianRandomProjection
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import estimator_checks_generator

from fasttune import C45Classifier, FastGridSearchCV, FastRandomizedSearchCV
from fasttune.metrics.regression import FORMULAS

SEEDS = int(os.environ.get("FASTTUNE_TEST_SEEDS", "6"))
_rng = np.random.default_rng(0)
X = _rng.random((60, 5))
y = (X[:, 0] + _rng.normal(0, 0.3, 60) > 0.5).astype(int)
WEIGHTS, GROUPS = _rng.uniform(0.1, 3, 60), np.arange(60) % 7
KNN = KNeighborsClassifier(), {"n_neighbors": [1, 3, 8]}
BAYES = MultinomialNB(), {"alpha": [0.1, 1, 30]}
LOGISTIC = LogisticRegression(), {"C": [0.1, 10]}
NOTICES = "fits failed", "Scoring failed", "non-finite", "support sample_weight"
ATTRIBUTES = "best_index_", "best_score_", "n_splits_", "multimetric_", "n_features_in_"


def run(search, X, y, fit_params):
    """The fitted search or its exception, and the warnings that are the search's own."""
    np.random.seed(0)  # noqa: NPY002 - the state that unseeded learners draw on
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            search = search.fit(X, y, **fit_params)
        except Exception as error:
            search = error
    return search, {(w.category, n) for w in caught for n in NOTICES if n in str(w.message)}


def agree(estimator, grid, X=X, y=y, fit_params=None, raises=None, tolerance=0, **options):
    """Assert that our search does all that scikit-learn's does, to the last bit, and return it."""
    kinds = GridSearchCV, FastGridSearchCV
    kinds = (RandomizedSearchCV, FastRandomizedSearchCV) if "n_iter" in options else kinds
    (theirs, their_notices), (ours, our_notices) = (
        run(kind(estimator, grid, **{"cv": 3} | options), X, y, fit_params or {}) for kind in kinds
    )
    if raises:
        assert isinstance(theirs, raises) and isinstance(ours, raises), (theirs, ours)
        return ours
    for search in theirs, ours:
        if isinstance(search, Exception):
            raise search
    assert our_notices == their_notices
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    for key, expected in theirs.cv_results_.items():
        found = ours.cv_results_[key]
        if key.startswith("param"):
            assert repr(found) == repr(expected)
        elif key.endswith("_time"):
            assert found.shape == expected.shape and (found >= 0).all()
        else:
            np.testing.assert_allclose(
                found, expected, tolerance, tolerance, err_msg=key, strict=True
            )
    assert public(ours) - {"progress", "sharing_"} == public(theirs)
    for name in ATTRIBUTES:
        np.testing.assert_equal(getattr(ours, name, None), getattr(theirs, name, None))
    for name in "best_params_", "best_estimator_", "scorer_", "feature_names_in_":
        assert repr(getattr(ours, name, None)) == repr(getattr(theirs, name, None))
    return ours


def public(search):
    return {name for name in vars(search) if not name.startswith("_")}


def pick(rng, *options):
    return options[rng.integers(len(options))]


def two_scores(model, X, y):
    return {"score": model.score(X, y), "steps": len(getattr(model, "steps", ""))}


@pytest.mark.parametrize("seed", range(6 * SEEDS))
def test_random_searches(seed):
    rng = np.random.default_rng(seed)
    estimator, grid = pick(
        rng,
        KNN,
        BAYES,
        LOGISTIC,
        (MultinomialNB(), {"alpha": [1, -1, 2]}),
        (SVC(), {"C": [1, 5, 9], "kernel": ["rbf", "linear"]}),
        (ExtraTreesClassifier(random_state=0), {"n_estimators": [3, 1]}),
    )
    fit_params = {"sample_weight": WEIGHTS} if estimator is not KNN[0] and seed % 3 == 0 else {}
    data = pick(rng, np.asarray, np.ndarray.tolist, pd.DataFrame, sparse.coo_array)(X)
    if rng.random() < 0.5:
        scale = StandardScaler(with_mean=False)
        estimator = Pipeline([("scale", scale), ("last", estimator)])
        grid = {f"last__{name}": values for name, values in grid.items()}
        grid = pick(
            rng,
            grid,
            grid | {"scale": [None, scale, "passthrough"]},
            [grid, {"scale__with_std": [False]}, {"last": [DummyClassifier()]}, {}],
        )
        fit_params = {f"last__{name}": value for name, value in fit_params.items()}
    labels = pick(rng, y, y.tolist(), y > 0, pd.Series(y, index=range(60, 0, -1)), y[:, None])
    labels = pick(rng, labels, labels, pd.Series(np.array(["a", "b"])[y], dtype="category"))
    scoring, refit = pick(
        rng,
        (None, True),
        ("f1", False),
        ("roc_auc", True),
        ("f1_weighted", lambda table: len(table["params"]) - 1),
        (("accuracy", "average_precision"), "accuracy"),
        ({"a": "recall_macro", "b": make_scorer(metrics.cohen_kappa_score)}, False),
        (two_scores, False),
    )
    cv = pick(
        rng,
        2,
        GroupKFold(2),
        model_selection.TimeSeriesSplit(2),
        [(np.arange(60) < 40, np.arange(60) >= 40), ([*range(30, 60)] * 2, [5, 1, 1, 2, 3, 4])],
    )
    options = {"n_iter": 3, "random_state": seed} if rng.random() < 0.3 else {}
    options |= {"error_score": pick(rng, np.nan, 0), "return_train_score": rng.random() < 0.5}
    refit = False if callable(refit) and "-1" in repr(grid) else refit
    fit_params |= {"groups": GROUPS} if isinstance(cv, GroupKFold) else {}
    agree(estimator, grid, data, labels, fit_params, scoring=scoring, refit=refit, cv=cv, **options)


def test_every_named_scorer():
    names = metrics.get_scorer_names()
    for fit_params in {}, {"sample_weight": WEIGHTS}:
        agree(
            MultinomialNB(), {"alpha": [1, 99]}, X, y, fit_params, scoring=names, refit=False, cv=2
        )


@pytest.mark.parametrize("seed", range(4 * SEEDS))
def test_random_regressions_and_tables_with_gaps(seed):
    rng = np.random.default_rng(seed)
    learner, grid = pick(
        rng,
        (Ridge(), {"alpha": [0.1, 3, 3]}),
        (KNeighborsRegressor(), {"n_neighbors": [1, 4], "weights": ["uniform", "distance"]}),
        (ExtraTreesRegressor(random_state=0), {"n_estimators": [1, 3], "max_depth": [2, None]}),
        (DecisionTreeRegressor(random_state=0), {"min_samples_leaf": [1, 9]}),
        (DummyRegressor(), {"strategy": ["mean", "median"]}),
    )
    data = np.where(rng.random(X.shape) < pick(rng, 0, 0.1), np.nan, X).astype(pick(rng, "f", "d"))
    target = pick(
        rng, X[:, 0] * 9, (X[:, 0] * 9).astype(int), pd.Series(X[:, 1]), X[:, :1], X[:, :2]
    )
    can_weigh = "n_neighbors" not in grid and rng.random() < 0.4
    fit_params = {"last__sample_weight": WEIGHTS} if can_weigh else {}
    fill = SimpleImputer(add_indicator=pick(rng, True, False))
    scoring = pick(
        rng, None, *FORMULAS, "neg_mean_squared_log_error", ["r2", "d2_absolute_error_score"]
    )
    agree(
        Pipeline([("fill", fill), ("last", learner)]),
        {f"last__{name}": grid[name] for name in grid} | {"fill__strategy": ["mean", "median"]},
        pick(rng, np.asarray, pd.DataFrame)(data),
        target,
        fit_params,
        tolerance=1e-12,
        scoring=scoring,
        refit=False,
        cv=pick(
            rng,
            2,
            model_selection.ShuffleSplit(2, test_size=1, random_state=0),
            model_selection.TimeSeriesSplit(2),
        ),
        return_train_score=rng.random() < 0.3,
    )


def test_tied_candidates_rank_and_win_as_in_scikit_learn():
    grid = {"n_neighbors": range(1, 30), "weights": ["uniform", "distance"]}
    means = agree(KNeighborsClassifier(), grid, cv=6).cv_results_["mean_test_score"]
    assert len(set(means.round(12))) < len(set(means)) < len(means)  # some ties, some all but


def test_random_search_draws_the_same_candidates():
    space = [{"C": loguniform(0.1, 99), "degree": randint(1, 4)}, {"gamma": ["scale", 0.5]}]
    for seed in 3, None:
        agree(SVC(), space, n_iter=5, random_state=seed, cv=model_selection.KFold(2, shuffle=True))


def test_an_unseeded_learner_gets_one_seed_for_each_split_from_the_global_generator():
    grid, splits = {"n_estimators": [2, 3]}, list(model_selection.KFold(3).split(X))
    options = {"scoring": "neg_log_loss", "refit": False}
    search = run(FastGridSearchCV(ExtraTreesClassifier(), grid, cv=splits, **options), X, y, {})[0]
    assert search.sharing_["swept"].all()
    for i, seed in enumerate(np.random.RandomState(0).randint(2**30, size=3)):
        seeded = GridSearchCV(
            ExtraTreesClassifier(random_state=seed), grid, cv=[splits[i]], **options
        )
        expected = seeded.fit(X, y).cv_results_["split0_test_score"]
        assert (search.cv_results_[f"split{i}_test_score"] == expected).all()


def test_an_unseeded_step_is_shared_and_repeats_on_any_number_of_workers():
    pipeline = make_pipeline(GaussianRandomProjection(2), KNeighborsClassifier())
    grid = {"kneighborsclassifier__n_neighbors": [1, 3, 5]}
    with parallel_config("threading"):
        one, two = (run(FastGridSearchCV(pipeline, grid, n_jobs=n), X, y, {})[0] for n in (1, 2))
    assert (one.cv_results_["mean_test_score"] == two.cv_results_["mean_test_score"]).all()
    assert one.sharing_["swept"].all()


def test_the_global_generator_is_left_alone_if_nothing_is_unseeded():
    run(FastGridSearchCV(*BAYES), X, y, {})
    assert np.random.random() == np.random.RandomState(0).random()  # noqa: NPY002


@pytest.mark.parametrize(
    ("estimator", "grid", "target"),
    [
        (Ridge(), {"alpha": [0.1, 1]}, X[:, 0] ** 2),
        (Ridge(), {"alpha": [[1, 2], np.array([3, 4])]}, X[:, :2] ** 2),
        (*KNN, np.c_[y, 1 - y, X[:, 1] > 0.5]),
        (KNN[0], KNN[1], sparse.csr_array(np.c_[y, X[:, 1] > 0.5])),
        (KMeans(n_init=1, random_state=0), {"n_clusters": [2, 3]}, None),
        (KernelDensity(), {"bandwidth": [0.3, "scott"]}, None),
        (make_pipeline(StandardScaler(), PCA()), {"pca__n_components": [1, 2]}, None),
        (DecisionTreeClassifier(random_state=0), {"class_weight": [{0: 1, 1: 5}, None]}, y),
    ],
)
def test_other_targets(estimator, grid, target):
    agree(estimator, grid, X, target)


def test_a_frame_of_mixed_columns():
    frame = pd.DataFrame({"size": X[:, 0], "kind": np.array(list("abc"))[GROUPS % 3]})
    encode = make_column_transformer(
        (TargetEncoder(cv=model_selection.KFold(3)), ["kind"]), remainder="passthrough"
    )
    pipeline = make_pipeline(encode, KNeighborsClassifier()).set_output(transform="pandas")
    grid = {"kneighborsclassifier__n_neighbors": [1, 4]}
    agree(pipeline, grid, frame, return_train_score=True)


@pytest.mark.parametrize("order", "CF")
def test_a_frames_memory_order_is_kept(order):
    frame = pd.DataFrame(np.array(np.tile(X, 8), order=order), copy=False)
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    agree(pipeline, {"logisticregression__C": [1, 99]}, frame, scoring="neg_log_loss")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtypes", [{}, {0: int}, {0: bool, 1: np.float32}])
def test_a_frame_of_numbers_gives_the_same_bits_as_an_array(order, dtypes):
    frame = pd.DataFrame(np.array(np.tile(X * 9, 8), order=order), copy=False)
    frame = frame.astype(dtypes) if dtypes else frame
    agree(Ridge(), {"solver": ["lsqr", "svd"]}, frame, X[:, 0], return_train_score=True)
    agree(GaussianNB(), {"var_smoothing": [0.1, 1]}, frame, scoring="neg_log_loss")


def test_estimators_that_overwrite_their_input():
    pipeline = make_pipeline(StandardScaler(copy=False), Ridge(copy_X=False))
    grid = {"standardscaler__with_mean": [True, False], "ridge__alpha": [1, 2]}
    assert agree(pipeline, grid, refit=False).sharing_["swept"].all()
    agree(pipeline, grid, pd.DataFrame(X), refit=False, return_train_score=True)
    search = agree(pipeline, grid, refit=False, return_train_score=True)
    assert "in place" in search.sharing_["note"].item()


@pytest.mark.parametrize("error_score", [np.nan, -1, "raise"])
def test_a_step_that_fails_on_the_test_rows_fails_only_their_scoring(error_score):
    pipeline, grid = (
        make_pipeline(OneHotEncoder(), MultinomialNB()),
        {"multinomialnb__alpha": [1, 2]},
    )
    raises = ValueError if error_score == "raise" else None
    agree(pipeline, grid, error_score=error_score, return_train_score=True, raises=raises)


@pytest.mark.parametrize(
    "grid",
    [
        {"pca__n_components": [2, 99], "svc__C": [1, 2]},
        {"svc": [SVC(), "passthrough"]},
        {"pca": [PCA(), SVC()]},
        {"steps": [[("svc", SVC())]]},
        {"memory": [None]},
    ],
)
def test_odd_pipelines(grid):
    agree(make_pipeline(PCA(), SVC()), grid, scoring="accuracy")


def test_failed_fits_are_counted_and_explained():
    with (
        pytest.warns(UserWarning, match="non-finite"),
        pytest.warns(FitFailedWarning, match=r"(?s)3 fits failed out of a total of 9.*'alpha'"),
    ):
        FastGridSearchCV(MultinomialNB(), {"alpha": [1, -1, 2]}, cv=3).fit(X, y)


@pytest.mark.parametrize(
    ("estimator", "grid", "options", "error"),
    [
        (KNN[0], {"neighbours": [1]}, {}, ValueError),
        (make_pipeline(PCA(), SVC()), {"svc__c": [1]}, {}, ValueError),
        (make_pipeline(PCA(), SVC()), {"pca": [None], "pca__whiten": [True]}, {}, AttributeError),
        (KNN[0], {"n_neighbors": 3}, {}, TypeError),
        (KNN[0], {"n_neighbors": []}, {}, ValueError),
        (KNN[0], [], {}, ValueError),
        (KNN[0], {"n_neighbors": [0, -1]}, {}, ValueError),
        (KNN[0], {"n_neighbors": [1, 0]}, {"error_score": "raise"}, ValueError),
        (MinMaxScaler(), {"clip": [True]}, {}, TypeError),
        ("knn", {}, {}, TypeError),
        (*KNN, {"fit_params": {"sample_weight": WEIGHTS}}, ValueError),
        (*KNN, {"error_score": "ignore"}, ValueError),
        (*KNN, {"scoring": "acuracy"}, ValueError),
        (*KNN, {"scoring": ["f1", "accuracy"]}, ValueError),
        (*KNN, {"scoring": two_scores}, ValueError),
        (*KNN, {"scoring": lambda *_: "good"}, ValueError),
        (*KNN, {"scoring": lambda *_: {"a": "good"}, "refit": False}, ValueError),
        (*KNN, {"refit": lambda table: 0.5}, TypeError),
        (*KNN, {"refit": lambda table: 3}, IndexError),
        (*KNN, {"refit": None}, ValueError),
        (*KNN, {"cv": 1}, ValueError),
        (*KNN, {"cv": []}, ValueError),
        (*KNN, {"cv": GroupKFold(2)}, ValueError),
        (*KNN, {"n_jobs": 0}, ValueError),
        (*KNN, {"n_iter": 0}, ValueError),
        (*KNN, {"y": y[1:]}, ValueError),
    ],
)
def test_refusals(estimator, grid, options, error):
    agree(estimator, grid, raises=error, **options)


@pytest.mark.parametrize(
    "scoring",
    [
        None,
        lambda model, X, y: model.alpha,
        lambda model, X, y, sample_weight: sample_weight.sum(),
        make_scorer(lambda truth, found: np.mean(truth == found)),
        make_scorer(lambda truth, found, sample_weight=None: sample_weight @ found),
        make_scorer(lambda truth, found: found.sum(), response_method=["predict_log_proba"]),
        {"a": "accuracy", "b": make_scorer(lambda truth, found: np.mean(truth == found))},
    ],
)
def test_scorers_get_sample_weights_if_they_take_them(scoring):
    agree(
        *BAYES,
        X,
        y,
        {"sample_weight": WEIGHTS.tolist() if scoring is None else WEIGHTS},
        scoring=scoring,
        refit=False,
    )


def test_a_step_that_changes_with_the_candidate():
    pipeline = make_pipeline(PolynomialFeatures(), Ridge())
    agree(pipeline, {"polynomialfeatures__degree": [1, 3, 2], "ridge__alpha": [1, 2]})


def test_validation_rows_are_not_cut_by_split():
    booster = HistGradientBoostingClassifier(
        early_stopping=True, n_iter_no_change=1, min_samples_leaf=5, random_state=0
    )
    given = {"X_val": X[::-1], "y_val": y, "sample_weight_val": WEIGHTS}
    agree(booster, {"max_iter": [2, 9]}, X, y, given, scoring="neg_log_loss")
    with config_context(enable_metadata_routing=True):
        pipeline = Pipeline([("scale", StandardScaler()), ("boost", booster)])
        search = agree(pipeline, {"boost__max_iter": [2, 9]}, X, y, given, scoring="neg_log_loss")
    assert search.sharing_["note"].tolist() == ["the pipeline transforms X_val"]


@pytest.mark.parametrize("grid", [{"n_neighbors": [3]}, {"n_neighbors": [3, 9]}])
def test_training_scores_are_for_the_very_array_that_was_fitted(grid):
    # scikit-learn sets the cosine distances of an array to itself to exactly 0.
    learner = KNeighborsClassifier(metric="cosine", weights="distance")
    agree(learner, grid, scoring="neg_log_loss", return_train_score=True)


@pytest.mark.parametrize("scoring", ["f1", "precision", "recall", "f1_macro"])
@pytest.mark.parametrize("learner", [BAYES, (DummyClassifier(), {"strategy": ["prior"]})])
def test_scores_where_a_split_lacks_the_positive_class(learner, scoring):
    negative, positive = np.flatnonzero(y == 0), np.flatnonzero(y == 1)
    everything = np.arange(60)
    for cv in (negative, everything), (positive, everything), (everything, negative):
        agree(*learner, scoring=scoring, cv=[cv], refit=False)


def test_precomputed_kernels():
    agree(SVC(kernel="precomputed"), {"C": [1, 2]}, X @ X.T)
    agree(SVC(), {"C": [1, 2], "kernel": ["precomputed", "rbf"]}, X @ X.T)


def test_metadata_routing():
    with config_context(enable_metadata_routing=True):
        learner = MultinomialNB().set_fit_request(sample_weight="trust")
        scorer = metrics.get_scorer("accuracy").set_score_request(sample_weight=True)
        metadata = {"trust": WEIGHTS, "sample_weight": WEIGHTS[::-1], "groups": GROUPS}
        weights = {"sample_weight": WEIGHTS}
        scale = StandardScaler(with_mean=False).set_fit_request(sample_weight=True)
        pipeline, grid = Pipeline([("scale", scale), ("nb", learner)]), {"nb__alpha": [1, 30]}
        several = {"scoring": {"a": scorer, "b": "roc_auc"}, "refit": "a", "cv": GroupKFold(2)}
        searches = [
            agree(learner, BAYES[1], X, y, metadata, scoring=scorer, cv=GroupKFold(2)),
            agree(pipeline, grid, X, y, metadata, **several),
            agree(*BAYES, X, y, weights),
            agree(C45Classifier(), {"confidence": [0.1, 0.5]}, X, y, weights),
            agree(
                make_pipeline(MinMaxScaler(), BAYES[0]),
                {"multinomialnb__alpha": [1, 2]},
                X,
                y,
                weights,
            ),
            agree(*BAYES, X, y, {"groups": GROUPS}, cv=GroupKFold(2)),
        ]
    assert all(search.sharing_["swept"].all() for search in searches)


def test_callbacks_hear_of_every_fit():
    tasks = []

    class Listener(FitCallback):
        def on_fit_task_end(self, estimator, context):
            tasks.append(context.task_name)

    search = FastGridSearchCV(*KNN, cv=2).set_callbacks(Listener()).fit(X, y)
    assert tasks.count("candidate-split-evaluation") == 6
    assert "callbacks" in search.sharing_["note"].item()
    pipeline = make_pipeline(PCA(), LogisticRegression(solver="lbfgs").set_callbacks(Listener()))
    search = FastGridSearchCV(pipeline, {"logisticregression__max_iter": [99, 999]}, cv=2)
    assert "callbacks" in search.fit(X, y).sharing_["note"].item()


@pytest.mark.parametrize("verbose", [0, 1, 2, 3])
def test_verbose(verbose, capsys):
    lines = []
    for kind in GridSearchCV, FastGridSearchCV:
        kind(*KNN, cv=2, verbose=verbose, return_train_score=True).fit(X, y)
        lines.append(capsys.readouterr().out.splitlines())
    assert lines[0][:1] == lines[1][:1]
    theirs, ours = (sorted(line.split("time=")[0] for line in each) for each in lines)
    assert ours == theirs


def test_nesting_cloning_and_pickling():
    scores = [
        model_selection.cross_val_score(kind(*KNN, cv=2), X, y, cv=3)
        for kind in (GridSearchCV, FastGridSearchCV)
    ]
    np.testing.assert_array_equal(*scores)
    agree(FastGridSearchCV(*KNN, cv=2), {"estimator__p": [1, 2]})
    search = clone(FastRandomizedSearchCV(*KNN, n_iter=2, progress=False)).fit(X, y)
    again = pickle.loads(pickle.dumps(search))
    np.testing.assert_array_equal(again.predict_proba(X), search.predict_proba(X))
    assert again.score(X, y) == search.best_estimator_.score(X, y)
    assert again.get_params()["progress"] is False


def test_workers_that_start_afresh_for_each_search():
    with parallel_config("multiprocessing"):
        agree(*BAYES, n_jobs=2, pre_dispatch=1)


@pytest.mark.parametrize(("backend", "n_jobs"), [("threading", 2), ("threading", 9), ("loky", 2)])
def test_workers(backend, n_jobs):
    pipeline = make_pipeline(MinMaxScaler(), MultinomialNB())
    grid = {"minmaxscaler__clip": [True, False], "multinomialnb__alpha": [1, -1, 2]}
    with parallel_config(backend):
        agree(*BAYES, n_jobs=n_jobs, pre_dispatch=1)
        agree(SVC(), {"C": [1, 2, 3], "gamma": ["scale", 2]}, n_jobs=n_jobs)
        # The first split has too few rows for the sweep, so only its fits are handed back.
        uneven = model_selection.TimeSeriesSplit(2)
        agree(KNN[0], {"n_neighbors": [1, 3, 25]}, n_jobs=n_jobs, cv=uneven)
        agree(
            *LOGISTIC,
            n_jobs=n_jobs,
            scoring=two_scores if backend == "threading" else None,
            refit=False,
        )
        agree(pipeline, grid, n_jobs=n_jobs, return_train_score=True)
        agree(pipeline, grid, n_jobs=n_jobs, error_score="raise", raises=ValueError)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "search",
    [
        FastGridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=2, error_score="raise"),
        FastRandomizedSearchCV(
            Ridge(), {"alpha": [1, 2]}, n_iter=2, cv=2, error_score="raise", random_state=0
        ),
    ],
)
def test_estimator_checks_pass_wherever_scikit_learns_search_does(search):
    def passes(check, estimator):
        try:
            check(estimator)
        except Exception, pytest.skip.Exception:
            return False
        return True

    arguments = search.get_params(deep=False)
    del arguments["progress"]
    theirs = type(search).__bases__[-1](**arguments)
    failed = [
        check for ours, check in estimator_checks_generator(search) if not passes(check, ours)
    ]
    assert [check for check in failed if passes(check, theirs)] == []
    assert len([check for check in failed if "array_api" not in repr(check)]) < 5


def test_sharing_tells_which_candidates_shared_what_and_why_others_did_not():
    pipeline = Pipeline([("scale", MinMaxScaler()), ("last", MultinomialNB())])
    grid = [
        {"last__alpha": [1, 1e-11, 2], "last__fit_prior": [True, False]},
        {"last": [DummyClassifier()]},
    ]
    table = agree(pipeline, grid, cv=2).sharing_
    assert table.to_numpy().tolist() == [
        [[0, 4], [0, 1], "MultinomialNB", True, "step scale, alpha", ""],
        [[1, 5], [0, 1], "MultinomialNB", True, "step scale, alpha", ""],
        [
            [2, 3],
            [0, 1],
            "MultinomialNB",
            False,
            "step scale",
            "scikit-learn may clip or refuse this alpha",
        ],
        [[6], [0, 1], "DummyClassifier", False, "step scale", "the learner has no sweep"],
    ]


@pytest.mark.parametrize("progress", [None, False, True])
def test_the_bar_shows_in_a_pipe_only_if_asked(progress, capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    FastGridSearchCV(*KNN, progress=progress).fit(X, y)
    assert ("Tuning" in capsys.readouterr().err) == bool(progress)


SLOW_SEARCH = """
import time
from sklearn.dummy import DummyClassifier
from fasttune import C45Classifier, FastGridSearchCV
grid = {"random_state": range(%d)}
search = FastGridSearchCV(DummyClassifier(), grid, scoring=lambda *_: time.sleep(0.05) or 1, cv=2)
search.fit([[0]] * 8, [0, 1] * 4)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_the_bar_shows_in_a_terminal_and_ctrl_c_stops_the_search():
    import termios

    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    start = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = subprocess.Popen([sys.executable, "-c", start + SLOW_SEARCH % 600], stderr=terminal)
    os.close(terminal)
    try:
        shown = b""
        while b"%|" not in shown:
            shown += os.read(screen, 999)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == -signal.SIGINT
    finally:
        process.kill()
        os.close(screen)
    assert b"Tuning" in shown


def test_the_bar_shows_in_jupyter():
    nbformat, nbclient = pytest.importorskip("nbformat"), pytest.importorskip("nbclient")
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(SLOW_SEARCH % 15)])
    outputs = nbclient.execute(notebook).cells[0].outputs
    assert any("Tuning" in str(output) for output in outputs)
