"""The searches that are timed: 25 such as people write, and long grids of one or two parameters."""

from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import randint
from sklearn import ensemble, linear_model, svm
from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fasttune.c45.classifier import C45Classifier


class TimedSearch(NamedTuple):
    """An estimator, its grid, and the data sets to time it on, each written `name:rows`.

    Rows are one-hot and filled, unless `form` is "gaps" (not filled), "raw" or "text".
    With `n_iter`, the grid is sampled at random.
    """

    estimator: Any
    grid: dict[str, Any]
    datasets: str
    form: str = "filled"
    scoring: str | None = None
    n_iter: int | None = None


def _after(*steps: Any, **grid: Any) -> tuple[Pipeline, dict[str, Any]]:
    """A pipeline, and a grid whose plain names belong to its last step."""
    names = [*("first", "second")[: len(steps) - 1], "last"]
    pipeline = Pipeline(list(zip(names, steps, strict=True)))
    return pipeline, {(n if "__" in n else f"last__{n}"): values for n, values in grid.items()}


def _scaled(learner: Any, **grid: Any) -> tuple[Pipeline, dict[str, Any]]:
    return _after(StandardScaler(), learner, **grid)


_FOREST = ensemble.RandomForestClassifier(random_state=0)
_FOREST_REGRESSOR = ensemble.RandomForestRegressor(random_state=0)
_EXTRA_TREES = ensemble.ExtraTreesClassifier(random_state=0)
_BOOSTING = ensemble.GradientBoostingClassifier(random_state=0)
_DRAWN_FOREST = {
    "n_estimators": randint(50, 401),
    "max_depth": randint(3, 31),
    "min_samples_split": randint(2, 11),
    "min_samples_leaf": randint(1, 5),
    "bootstrap": [True, False],
}
_COLUMNS = ColumnTransformer(
    [("numbers", SimpleImputer(), make_column_selector(dtype_include="number"))],
    remainder=OneHotEncoder(handle_unknown="ignore"),
)
_TFIDF = {
    "first__ngram_range": [(1, 1), (1, 2)],
    "first__min_df": [1, 2, 5],
    "first__max_df": [0.5, 1.0],
    "first__use_idf": [True, False],
}
_WEIGHTS = ["uniform", "distance"]
_ROUNDS = {"n_estimators": [100, 200, 400], "max_depth": [3, 5, 7], "learning_rate": [0.01, 0.1]}

# fmt: off
_ON_SCIKIT_LEARN = {
    "1 random forest": TimedSearch(
        _FOREST,
        {"n_estimators": [100, 200, 300], "max_depth": [None, 10, 20],
         "min_samples_split": [2, 5, 10], "min_samples_leaf": [1, 2, 4]},
        "segment:400 bank:250",
    ),
    "2 random forest, no seed": TimedSearch(
        ensemble.RandomForestClassifier(),
        {"n_estimators": [50, 100, 200], "max_depth": [4, 6, 8],
         "max_features": ["sqrt", "log2"], "criterion": ["gini", "entropy"]},
        "spambase:2000 letter:600",
    ),
    "3 random forest after encoding": TimedSearch(
        *_after(_COLUMNS, _FOREST, n_estimators=[100, 200], max_depth=[5, 15, None],
                class_weight=[None, "balanced"]),
        "adult:2000 bank:1000", "raw", "roc_auc",
    ),
    "4 random forest, 30 draws": TimedSearch(
        _FOREST, _DRAWN_FOREST, "bank:1000 segment:400", n_iter=30
    ),
    "5 random forest with gaps": TimedSearch(
        _FOREST, {"n_estimators": [100, 200], "min_samples_leaf": [1, 3, 5]},
        "sick:3772 adult:6000", "gaps",
    ),
    "6 random forest on TF-IDF": TimedSearch(
        *_after(TfidfVectorizer(), _FOREST, n_estimators=[50, 100], max_depth=[30, None]),
        "sms_spam:5574 ag_news:2000", "text",
    ),
    "7 forest regression": TimedSearch(
        _FOREST_REGRESSOR, {"n_estimators": [30, 60, 120], "max_features": [2, 4, 8]},
        "california:2000 diamonds:4000", scoring="neg_root_mean_squared_error",
    ),
    "8 forest regression, 20 draws": TimedSearch(
        _FOREST_REGRESSOR, _DRAWN_FOREST, "ames:150 concrete:500", n_iter=20
    ),
    "9 extra trees": TimedSearch(
        _EXTRA_TREES,
        {"n_estimators": [100, 300], "max_depth": [None, 12], "min_samples_split": [2, 6]},
        "letter:3000 spambase:1500",
    ),
    "14 RBF SVM": TimedSearch(
        *_scaled(svm.SVC(), C=[0.1, 1, 10, 100], gamma=[1, 0.1, 0.01, 0.001]),
        "segment:2310 bank:3000",
    ),
    "15 SVM, four kernels": TimedSearch(
        *_scaled(svm.SVC(), C=[0.1, 1, 10], kernel=["linear", "rbf", "poly", "sigmoid"],
                 gamma=["scale", "auto"]),
        "spambase:2500 letter:2000",
    ),
    "16 PCA and SVM": TimedSearch(
        *_after(StandardScaler(), PCA(), svm.SVC(), second__n_components=[5, 10, 15], C=[1, 10],
                gamma=[0.01, 0.1]),
        "letter:3000 spambase:4601",
    ),
    "17 SVM regression": TimedSearch(
        *_scaled(svm.SVR(), C=[1, 10, 100], epsilon=[0.1, 0.5], kernel=["rbf", "linear"]),
        "concrete:1030 diamonds:2500",
    ),
    "18 logistic regression": TimedSearch(
        *_scaled(linear_model.LogisticRegression(), alpha=np.logspace(-3, 3, 7), l1_ratio=[0, 1],
                 max_iter=[100, 1000]),
        "spambase:4601 adult:10000",
    ),
    "19 TF-IDF, logistic regression": TimedSearch(
        *_after(TfidfVectorizer(), linear_model.LogisticRegression(), **_TFIDF, alpha=[0.1, 1, 10]),
        "ag_news:500 sms_spam:1500", "text",
    ),
    "19 TF-IDF, linear SVM": TimedSearch(
        *_after(TfidfVectorizer(), svm.LinearSVC(random_state=0), **_TFIDF, C=[0.1, 1, 10]),
        "ag_news:700 sms_spam:1500", "text",
    ),
    "20 ridge": TimedSearch(
        *_scaled(linear_model.Ridge(), alpha=np.logspace(-2, 3, 20)), "ames:2930 diamonds:53940"
    ),
    "20 lasso": TimedSearch(
        *_scaled(linear_model.Lasso(), alpha=np.logspace(0, 4, 20)), "ames:2930 california:20640"
    ),
    "21 kNN": TimedSearch(
        *_scaled(KNeighborsClassifier(), n_neighbors=[3, 5, 7, 9, 11], weights=_WEIGHTS,
                 metric=["euclidean", "manhattan"]),
        "letter:10000 spambase:4601",
    ),
    "22 kNN regression": TimedSearch(
        *_scaled(KNeighborsRegressor(), n_neighbors=range(1, 21)), "california:12000 ames:2930"
    ),
    "23 decision tree": TimedSearch(
        DecisionTreeClassifier(random_state=0),
        {"criterion": ["gini", "entropy"], "max_depth": [3, 5, 10, None],
         "min_samples_split": [2, 10], "min_samples_leaf": [1, 5]},
        "adult:15000 letter:20000",
    ),
    "24 pruned tree regression": TimedSearch(
        DecisionTreeRegressor(random_state=0), {"ccp_alpha": np.logspace(0, 5, 15)},
        "diamonds:8000 ames:2930",
    ),
    "25 gradient boosting": TimedSearch(
        _BOOSTING, {"n_estimators": [100, 200], "learning_rate": [0.05, 0.1], "max_depth": [3, 5]},
        "sick:2500 spambase:1200",
    ),
}

_NEIGHBORS = {"n_neighbors": range(1, 31), "weights": _WEIGHTS}
_TREES = {"n_estimators": range(5, 51, 5)}
_ALPHAS = np.logspace(-3, 1, 20)
_CONFIDENCES = {"confidence": np.linspace(0.05, 0.5, 10)}
LONG_GRIDS = {
    "kNN": TimedSearch(KNeighborsClassifier(), _NEIGHBORS, "waveform:5000 yeast:1484"),
    "kNN, many ties": TimedSearch(KNeighborsClassifier(), _NEIGHBORS, "car:1728 letter:10000"),
    "kNN on TF-IDF": TimedSearch(
        *_after(TfidfVectorizer(), KNeighborsClassifier(metric="cosine"), **_NEIGHBORS),
        "ag_news:300", "text",
    ),
    "random forest": TimedSearch(_FOREST, _TREES, "car:1728"),
    "extra trees": TimedSearch(_EXTRA_TREES, _TREES, "car:1728"),
    "boosting": TimedSearch(_BOOSTING, _TREES, "german-credit:1000"),
    "histogram boosting": TimedSearch(
        ensemble.HistGradientBoostingClassifier(random_state=0), {"max_iter": range(10, 101, 10)},
        "german-credit:1000",
    ),
    "multinomial NB": TimedSearch(
        *_after(CountVectorizer(), MultinomialNB(), alpha=_ALPHAS), "ag_news:1000", "text"
    ),
    "complement NB": TimedSearch(
        *_after(TfidfVectorizer(), ComplementNB(), alpha=_ALPHAS), "ag_news:1000", "text"
    ),
    "SVC": TimedSearch(
        svm.SVC(), {"C": np.logspace(-1, 4, 6), "gamma": np.logspace(-4, -1, 6)}, "semeion:400"
    ),
    "SVC, few support vectors": TimedSearch(
        *_scaled(svm.SVC(), C=[1e2, 1e3, 1e4], gamma=[0.1, 1]), "shuttle:1000 shuttle:10000"
    ),
    "C4.5": TimedSearch(C45Classifier(), _CONFIDENCES, "german-credit:1000 adult:10000", "raw"),
    "no sweep": TimedSearch(
        ensemble.AdaBoostClassifier(n_estimators=10, random_state=0),
        {"learning_rate": [0.1, 0.3, 1]}, "car:1728 adult:10000",
    ),
}
# fmt: on


@cache
def everyday_searches() -> dict[str, TimedSearch]:
    """The 25, in order, but for those whose library is not installed. Two have two learners."""
    searches = dict(_ON_SCIKIT_LEARN)
    if find_spec("xgboost"):
        from xgboost import XGBClassifier, XGBRegressor

        samples = {"subsample": [0.6, 0.8, 1.0], "colsample_bytree": [0.6, 0.8, 1.0]}
        drawn = _ROUNDS | samples | {"min_child_weight": [1, 3, 5]}
        few = {"n_estimators": [100, 500], "max_depth": [3, 6], "learning_rate": [0.05, 0.2]}
        classifier, regressor = XGBClassifier(n_jobs=1), XGBRegressor(n_jobs=1)
        searches |= {
            "10 XGBoost": TimedSearch(classifier, _ROUNDS, "spambase:1500 sick:3772", "gaps"),
            "11 XGBoost, 25 draws": TimedSearch(
                classifier, drawn, "adult:2000 bank:1200", "gaps", None, 25
            ),
            "12 XGBoost regression": TimedSearch(
                regressor, few, "concrete:1030 california:2000", "gaps"
            ),
        }
    if find_spec("lightgbm"):
        from lightgbm import LGBMClassifier

        grid = {"n_estimators": [100, 300], "num_leaves": [15, 63], "learning_rate": [0.03, 0.1]}
        learner = LGBMClassifier(n_jobs=1, verbose=-1)
        searches["13 LightGBM"] = TimedSearch(learner, grid, "bank:4119 spambase:2000", "gaps")
    return dict(sorted(searches.items(), key=lambda item: number_of(item[0])))


def number_of(name: str) -> int:
    return int(name.split()[0])
