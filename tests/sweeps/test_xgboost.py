"""Our kernel against XGBoost, bit for bit."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GridSearchCV

from fasttune import FastGridSearchCV
from fasttune.experiments.sweeps import assert_same_scores
from fasttune.sweeps import xgboost_fold
from fasttune.sweeps.xgboost_fold import XGBoostFold

xgboost = pytest.importorskip("xgboost")
SEEDS = int(os.environ.get("FASTTUNE_TEST_SEEDS", "24"))


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_table(rng, n_rows):
    """Columns that are smooth, coarse, mostly one value, constant, or full of gaps."""
    kinds = (
        lambda: rng.normal(size=n_rows),
        lambda: rng.integers(-2, 3, n_rows),
        lambda: (rng.random(n_rows) < 0.1) * rng.integers(1, pick(rng, 2, 50), n_rows),
        lambda: np.full(n_rows, pick(rng, 3, 3, np.nan)),
        lambda: np.where(rng.random(n_rows) < 0.4, np.nan, rng.random(n_rows).round(1)),
    )[: pick(rng, 3, 5)]
    return np.column_stack([pick(rng, *kinds)() for _ in range(rng.integers(1, 30))]).astype(float)


def random_setting(rng):
    return {
        "n_estimators": int(rng.integers(1, 40)),
        "max_depth": pick(rng, None, 1, 3, 12),
        "learning_rate": pick(rng, None, 1, rng.random()),
        "gamma": pick(rng, None, None, rng.random()),
        "min_child_weight": pick(rng, None, 0, 0, 3),
        "reg_lambda": pick(rng, None, 0, 5 * rng.random()),
        "reg_alpha": pick(rng, None, None, rng.random()),
        "subsample": pick(rng, None, 1.0, rng.uniform(0.3, 1)),
        "colsample_bytree": pick(rng, None, 0.7, rng.random()),
    }


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_kernel_predicts_as_xgboost_does(seed):
    rng, n_classes = np.random.default_rng(seed), (0, 2, 2, 4)[seed % 4]
    X = random_table(rng, n := int(rng.integers(60, 700)))
    y = np.nan_to_num(X) @ rng.normal(size=X.shape[1]) + pick(rng, 0.01, 1) * rng.normal(size=n)
    options = {"random_state": pick(rng, None, 7), "max_bin": pick(rng, None, 16), "n_jobs": 1}
    learner = xgboost.XGBRegressor(**options)
    if n_classes:
        y = y.argsort().argsort() * n_classes // n
        two, many = {"scale_pos_weight": 2.7}, {"objective": "multi:softmax"}
        learner = xgboost.XGBClassifier(**options, **pick(rng, {}, two if n_classes == 2 else many))
    X = pick(rng, X, X, pd.DataFrame(X), sparse.csr_matrix(X))
    (X, queries), y = (X[20:], 1.5 * X[:40]), y[20:]
    # Weights of many sizes make sums that are rounded.
    weights = pick(rng, None, None, rng.integers(3, size=len(y)), 10 ** rng.uniform(-9, 1, len(y)))
    settings = [random_setting(rng) for _ in range(3)]
    predictor = XGBoostFold(learner, settings, X, y, [queries], weights).predictor()
    models = [clone(learner).set_params(**s).fit(X, y, sample_weight=weights) for s in settings]
    for method in ("predict", "predict_proba")[: 1 + bool(n_classes)]:
        for model, ours in zip(models, predictor(queries, method), strict=True):
            np.testing.assert_array_equal(ours, getattr(model, method)(queries), strict=True)


def searched(learner, grid, **options):
    rng = np.random.default_rng(0)
    X, y = rng.random((90, 5)), rng.integers(2, size=90)
    options |= {"cv": 2, "scoring": "neg_log_loss", "return_train_score": True}
    ours = FastGridSearchCV(learner, grid, **options).fit(X, y)
    assert_same_scores(ours, GridSearchCV(learner, grid, **options | {"n_jobs": None}).fit(X, y))
    return ours.sharing_


@pytest.mark.parametrize("options", [{"n_jobs": 1}, {"n_jobs": None, "seed": 3, "eta": 0.05}])
@pytest.mark.parametrize("n_jobs", [None, 2])
def test_a_search_runs_on_the_kernel(options, n_jobs):
    grid = {"n_estimators": [2, 9], "max_depth": [2, 4], "subsample": [0.5, 1]}
    sharing = searched(xgboost.XGBClassifier(**options), grid, n_jobs=n_jobs)
    assert sharing["swept"].all() and not sharing["note"].any()


@pytest.mark.parametrize(
    "change", [{"colsample_bynode": 0.5}, {"max_depth": 0}, {"missing": 0}, {"max_leaves": 3}]
)
def test_what_the_kernel_lacks_still_shares_rounds(change):
    grid = {"n_estimators": [2, 5], "learning_rate": [0.1, 0.5]}
    sharing = searched(xgboost.XGBClassifier(n_jobs=1, **change), grid)
    assert sharing["swept"].all() and sharing["note"].str.contains("XGBoost's own trees").all()


def test_another_release_is_left_to_grow_its_own_trees(monkeypatch):
    monkeypatch.setattr(xgboost, "__version__", "3.6.0")
    sharing = searched(xgboost.XGBClassifier(n_jobs=1), {"n_estimators": [2, 5]})
    assert sharing["note"].str.contains("follows XGBoost 3.5").all()


def test_a_build_that_draws_other_columns_is_noticed(monkeypatch):
    boost = xgboost_fold.boost_rounds

    def with_other_columns(data, loss, boosters, seeds, *rest):
        boost(data, loss, boosters, np.where(seeds < 0, seeds, seeds ^ [0, 1]), *rest)

    monkeypatch.setattr(xgboost_fold, "boost_rounds", with_other_columns)
    grid = [{"subsample": [0.5]}, {"colsample_bytree": [0.5]}]  # No candidate draws both.
    sharing = searched(xgboost.XGBClassifier(n_estimators=5, n_jobs=1), grid)
    assert sharing["note"].str.contains("boosted both ways differed").all()


def test_an_invalid_value_fails_alone():
    with pytest.warns(FitFailedWarning), pytest.warns(UserWarning, match="non-finite"):
        searched(xgboost.XGBClassifier(n_estimators=3, n_jobs=1), {"subsample": [0.5, 2]})
