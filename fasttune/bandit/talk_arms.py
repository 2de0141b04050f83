"""The talk's six learners, with Auto-WEKA's spaces as far as scikit-learn has their parameters."""

import numpy as np
from scipy.stats import loguniform, uniform
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from fasttune.bandit.arm import Arm
from fasttune.c45.classifier import C45Classifier


def talk_arms() -> dict[str, Arm]:
    """Each arm starts from the setting that is nearest to Weka's default."""
    cost = uniform(0.5, 1.0)
    return {
        "kNN": Arm(
            KNeighborsClassifier(),
            {"n_neighbors": log_spaced(1, 64), "weights": ["uniform", "distance"]},
            "unit",
            [{"n_neighbors": 1, "weights": "uniform"}],
        ),
        "SVM": Arm(
            SVC(max_iter=100_000),
            [
                {"kernel": ["poly"], "C": cost, "degree": [1, 2, 3, 4, 5], "coef0": [0.0, 1.0]},
                {"kernel": ["rbf"], "C": cost, "gamma": loguniform(1e-4, 1)},
            ],
            "unit",
            [{"kernel": "poly", "C": 1.0, "degree": 1, "coef0": 0.0}],
        ),
        "random forest": Arm(
            RandomForestClassifier(),
            {
                "n_estimators": log_spaced(2, 256),
                "max_features": log_spaced(1, 32),
                "max_depth": [None, 1, 2, 3, 5, 8, 12, 16, 20],
            },
            "plain",
            [{"n_estimators": 10, "max_features": 6, "max_depth": None}],
        ),
        "logistic regression": Arm(
            LogisticRegression(),
            {"alpha": loguniform(2e-12, 20)},  # twice Weka's ridge
            "scaled",
            [{"alpha": 2e-8}],
        ),
        "perceptron": Arm(
            MLPClassifier(activation="logistic", solver="sgd", max_iter=100),
            {
                "learning_rate_init": uniform(0.1, 0.9),
                "momentum": uniform(0.1, 0.9),
                "hidden_layer_sizes": [4, 8, 16, 32],
            },
            "scaled",
            [{"learning_rate_init": 0.3, "momentum": 0.2, "hidden_layer_sizes": 16}],
        ),
        "C4.5": Arm(
            C45Classifier(),
            {
                "min_samples_leaf": log_spaced(1, 64),
                "confidence": uniform(0.001, 0.499),
                "pruning": [True, False],
                "subtree_raising": [True, False],
            },
            "mixed",
            [{"min_samples_leaf": 2, "confidence": 0.25, "pruning": True, "subtree_raising": True}],
        ),
    }


def log_spaced(low: int, high: int) -> list[int]:
    """Whole numbers, three to each doubling."""
    steps = 3 * round(np.log2(high / low)) + 1
    return np.unique(np.geomspace(low, high, steps).round()).astype(int).tolist()
