"""Twenty learners with wide spaces. Poor learners and poor settings are there on purpose."""

from collections.abc import Callable
from typing import Any

from scipy.stats import loguniform, uniform
from sklearn import ensemble, linear_model, naive_bayes, neighbors, svm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import MinMaxScaler, Normalizer, QuantileTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fasttune.bandit.arm import Arm
from fasttune.bandit.talk_arms import log_spaced
from fasttune.c45.classifier import C45Classifier

SCALERS: dict[str, Callable[[], Any]] = {
    "standard": StandardScaler,
    "unit range": MinMaxScaler,
    "unit rows": Normalizer,
    "quantiles": lambda: QuantileTransformer(n_quantiles=20, subsample=None),
}


def wide_arms() -> dict[str, Arm]:
    """Every space also chooses a scaling, and what share of the best columns to keep."""
    flag, weights = [True, False], {"class_weight": [None, "balanced"]}
    tree = {
        "criterion": ["gini", "entropy"],
        "max_depth": log_spaced(1, 32),
        "min_samples_leaf": log_spaced(1, 64),
        "max_features": uniform(0.02, 0.98),
    }
    forest = tree | {"n_estimators": log_spaced(2, 64), "bootstrap": flag}
    spaces: dict[str, tuple[Any, dict[str, Any]]] = {
        "kNN": (
            neighbors.KNeighborsClassifier(algorithm="brute"),
            {"n_neighbors": log_spaced(1, 64), "weights": ["uniform", "distance"], "p": [1, 2]},
        ),
        "SVM": (
            svm.SVC(max_iter=20_000),
            {
                "kernel": ["rbf", "poly", "sigmoid"],
                "C": loguniform(2**-5, 2**15),
                "gamma": loguniform(2**-15, 2**3),
                "degree": [1, 2, 3, 4, 5],
                "coef0": uniform(-1, 2),
                **weights,
            },
        ),
        "random forest": (ensemble.RandomForestClassifier(), forest),
        "logistic regression": (
            linear_model.LogisticRegression(),
            {"alpha": loguniform(1e-6, 1e4), "max_iter": log_spaced(4, 128), **weights},
        ),
        "perceptron": (
            MLPClassifier(),
            {
                "hidden_layer_sizes": log_spaced(2, 128),
                "activation": ["relu", "tanh", "logistic"],
                "solver": ["adam", "sgd"],
                "learning_rate_init": loguniform(1e-4, 1),
                "alpha": loguniform(1e-7, 10),
                "max_iter": log_spaced(4, 64),
            },
        ),
        "C4.5": (
            C45Classifier(),
            {
                "min_samples_leaf": log_spaced(1, 64),
                "confidence": uniform(0.001, 0.499),
                "pruning": flag,
                "subtree_raising": flag,
            },
        ),
        "extra trees": (ensemble.ExtraTreesClassifier(), forest),
        "CART": (DecisionTreeClassifier(), tree | {"ccp_alpha": loguniform(1e-5, 0.1), **weights}),
        "gradient boosting": (
            ensemble.GradientBoostingClassifier(),
            {
                "n_estimators": log_spaced(2, 64),
                "learning_rate": loguniform(0.01, 1),
                "max_depth": [1, 2, 3, 4, 6, 8],
                "min_samples_leaf": log_spaced(1, 64),
                "max_features": loguniform(0.02, 1),
                "subsample": uniform(0.3, 0.7),
            },
        ),
        "AdaBoost": (
            ensemble.AdaBoostClassifier(DecisionTreeClassifier()),
            {
                "n_estimators": log_spaced(2, 64),
                "learning_rate": loguniform(0.01, 2),
                "estimator__max_depth": [1, 2, 3, 4, 6, 8],
                "estimator__max_features": loguniform(0.02, 1),
            },
        ),
        "bagging": (
            ensemble.BaggingClassifier(DecisionTreeClassifier()),
            {
                "n_estimators": log_spaced(2, 32),
                "max_samples": uniform(0.1, 0.9),
                "max_features": uniform(0.1, 0.9),
                "estimator__min_samples_leaf": log_spaced(1, 64),
            },
        ),
        "linear SVM": (
            svm.LinearSVC(max_iter=100),
            {"C": loguniform(2**-15, 2**10), "tol": loguniform(1e-4, 0.1), **weights},
        ),
        "SGD": (
            linear_model.SGDClassifier(max_iter=30),
            {
                "loss": ["hinge", "log_loss", "modified_huber", "perceptron"],
                "penalty": ["l2", "l1", "elasticnet"],
                "alpha": loguniform(1e-7, 1),
                "learning_rate": ["optimal", "constant", "invscaling"],
                "eta0": loguniform(1e-6, 1),
                "average": flag,
            },
        ),
        "ridge": (linear_model.RidgeClassifier(), {"alpha": loguniform(1e-5, 1e5), **weights}),
        "LDA": (LinearDiscriminantAnalysis(solver="lsqr"), {"shrinkage": loguniform(1e-5, 1)}),
        "QDA": (
            QuadraticDiscriminantAnalysis(solver="eigen", tol=0),
            {"shrinkage": loguniform(1e-5, 1)},
        ),
        "Gaussian Bayes": (naive_bayes.GaussianNB(), {"var_smoothing": loguniform(1e-12, 10)}),
        "Bernoulli Bayes": (
            naive_bayes.BernoulliNB(),
            {"alpha": loguniform(1e-3, 100), "binarize": uniform(0, 1), "fit_prior": flag},
        ),
        "nearest centroid": (
            neighbors.NearestCentroid(),
            {"shrink_threshold": loguniform(1e-3, 10), "priors": ["uniform", "empirical"]},
        ),
        "stump": (
            DecisionTreeClassifier(max_depth=1),
            {"criterion": ["gini", "entropy"], "max_features": uniform(0.02, 0.98), **weights},
        ),
    }
    shared = {"scaling": list(SCALERS), "columns": [0.1, 0.25, 0.5, 0.75, 1.0]}
    return {name: Arm(learner, space | shared) for name, (learner, space) in spaces.items()}
