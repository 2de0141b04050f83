"""The default arms, sized for the data and the budget. Each starts from a strong, cheap setting."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import loguniform, uniform
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from fasttune.bandit.arm import Arm, as_arm
from fasttune.bandit.folds import TrainingRows
from fasttune.bandit.talk_arms import talk_arms
from fasttune.bandit.text_arms import arms_for_text_beside_columns, text_arms
from fasttune.tables.columns import Table

_FOREST_BYTES = 2e8
_NODE_BYTES = 96  # in scikit-learn's trees


def choose_arms(
    given: Any, data: TrainingRows, seconds: float, has_encoder: bool = False
) -> dict[str, Arm]:
    """The arms that `BanditSearchCV`'s argument `arms` stands for."""
    if given is None and data.columns.is_text:
        arms = text_arms(len(data.y), has_encoder)
    elif given is None:
        arms = table_arms(data.table, len(data.classes), seconds, data.y[0].size)
        if data.columns.has_text:
            arms |= arms_for_text_beside_columns(has_encoder)
    elif given == "talk":
        arms = talk_arms()
    elif isinstance(given, Mapping) and given:
        arms = {name: as_arm(name, arm) for name, arm in given.items()}
    else:
        raise ValueError(f"arms must be None, 'talk' or a dict of arms, not {given!r}.")
    if data.has_independent_rows and data.y.ndim == 1:
        return arms
    return {name: replace(arm, out_of_bag=False) for name, arm in arms.items()}


def table_arms(table: Table, n_classes: int, seconds: float, n_outputs: int = 1) -> dict[str, Arm]:
    """With sets of labels, each label is an output that adds to a forest's or an SVM's time."""
    forest_size = table, n_classes * min(n_outputs, 2), seconds / n_outputs
    n_rows, n_sparse = table.wide.shape
    n_dense, is_wide = table.numbers.shape[1] + table.codes.shape[1], n_sparse > 1000
    width = n_dense + table.wide.nnz / n_rows + 1
    smooth = ["scaled", "top"] if is_wide else ["squashed", "scaled"]
    arms = {
        "linear": Arm(
            LogisticRegression(max_iter=100),
            {"alpha": loguniform(1e-4, 1e3), "preparation": smooth},
            first=[{"alpha": 1 / 30 if n_sparse else 1 / 0.3}],
        ),
        "extra trees": _forest(ExtraTreesClassifier(bootstrap=True), *forest_size),
        "boosting": _boosting(table, width, n_classes, seconds),
    }
    if is_wide and not n_dense and table.wide.data.min(initial=0) >= 0:
        arms["naive Bayes"] = _naive_bayes(["scaled", "top", "counts"])
    svm_room = 8e8 if seconds > 20 else 0 if is_wide else 4e8  # A short budget cannot wait for it.
    if n_rows**2 * (width + 200) * n_outputs < svm_room * seconds:
        # With standardised columns, squared distances are about twice the number of columns.
        spread = table.numbers.shape[1] + 0.5 * table.codes.shape[1] + bool(n_sparse) or 1
        arms["SVM"] = Arm(
            SVC(decision_function_shape="ovo", max_iter=50 * n_rows + 1000),
            {"gamma": loguniform(0.02 / spread, 10 / spread), "preparation": smooth},
            first=[{"gamma": 0.7 / spread}],
            swept={"C": [0.5, 3, 20, 150]},
        )
    arms["random forest"] = _forest(RandomForestClassifier(), *forest_size)
    if n_rows * (width + 50) < 4e4 * (seconds - 10) and not is_wide:
        arms["perceptron"] = Arm(
            MLPClassifier(max_iter=100, n_iter_no_change=5, tol=1e-3),
            {
                "hidden_layer_sizes": [16, 32, 64, 128, 256],
                "alpha": loguniform(1e-4, 10),
                "learning_rate_init": loguniform(2e-3, 3e-2),
                "preparation": smooth,
            },
            first=[{"hidden_layer_sizes": 64, "alpha": 0.03, "learning_rate_init": 0.01}],
        )
    return arms


def _naive_bayes(preparations: list[str]) -> Arm:
    first = [{"preparation": preparations[0]}]
    alphas = {"alpha": [0.003, 0.01, 0.03, 0.1, 0.3, 1]}
    return Arm(MultinomialNB(), {"preparation": preparations}, first=first, swept=alphas)


def _forest(forest: Any, table: Table, n_classes: int, seconds: float) -> Arm:
    n_rows, n_sparse = table.wide.shape
    n_columns = table.numbers.shape[1] + table.codes.shape[1] + n_sparse
    narrow = n_columns <= 100
    features = ["sqrt", 0.3, 0.5, 0.8] if narrow else ["sqrt", "log2", 0.03 if n_sparse else 0.15]
    tree_seconds = 7e-4 + n_rows * (5e-7 + 5e-8 * min(n_columns, 2000) ** 0.5)
    # A node holds a number for each class, and there is about one node for every two rows.
    tree_bytes = n_rows / 2 * (_NODE_BYTES + 8 * n_classes)
    affordable = min(0.12 * seconds / tree_seconds, _FOREST_BYTES / tree_bytes)
    n_trees = int(np.clip(affordable, 30, min(100 + 10 * seconds, 400)))
    least = int(np.ceil(n_trees * tree_bytes / _FOREST_BYTES))
    space: dict[str, list[Any]] = {
        "max_features": features,
        "min_samples_leaf": [least * size for size in (1, 2, 3, 5, 10)],
        "criterion": ["entropy", "gini"],
        "preparation": ["ordinal", "plain"] if table.codes.shape[1] else ["plain"],
    }
    # Random thresholds need more columns to choose from.
    first = {"max_features": 0.5 if narrow and isinstance(forest, ExtraTreesClassifier) else "sqrt"}
    first |= {name: values[0] for name, values in space.items() if name not in first}
    return Arm(forest.set_params(n_estimators=n_trees), space, first=[first], out_of_bag=True)


def _boosting(table: Table, width: float, n_classes: int, seconds: float) -> Arm:
    n_rows, n_sparse = table.wide.shape
    # On codes it is several times quicker than on one-hot columns, and about as good.
    forms = ["ordinal", "dense"] if table.codes.shape[1] and not n_sparse else ["dense"]
    trees_a_round = n_classes if n_classes > 2 else 1
    tree_seconds = 1e-3 + 3e-5 * width + 3e-9 * n_rows * (width + 10)
    rounds = int(np.clip(0.02 * seconds / (tree_seconds * trees_a_round), 15, 400))
    rate = float(np.clip(10 / rounds, 0.05, 0.3))
    return Arm(
        HistGradientBoostingClassifier(early_stopping=False),
        {
            "learning_rate": loguniform(rate / 4, min(4 * rate, 0.7)),
            "max_leaf_nodes": [3, 4, 6, 8, 12, 16, 24, 32, 64],
            "min_samples_leaf": [1, 2, 5, 10, 20, 50],
            "l2_regularization": loguniform(0.01, 30),
            "max_features": uniform(0.1, 0.9),
            "preparation": forms,
        },
        first=[
            {
                "learning_rate": rate,
                "max_leaf_nodes": 12 if n_rows < 5000 else 24,
                "min_samples_leaf": 5,
                "l2_regularization": 0.5,
                "max_features": 0.6,
                "preparation": forms[0],
            }
        ],
        swept={"max_iter": np.geomspace(rounds / 8, rounds, 5).round().astype(int).tolist()},
    )
