"""The default arms for tables, sized for the data and the budget.

Each starts from a few strong settings that differ, since a blend gains most from those. The costs
in seconds were measured on one core of a server, and a trial may overrun them before it is cut.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.stats import loguniform, uniform
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import SVC

from fasttune.bandit.arm import Arm
from fasttune.bandit.folds import TrainingRows
from fasttune.bandit.learners.boosting import BoostedTrees
from fasttune.bandit.learners.kernel_ridge import OVERLAP, KernelRidge
from fasttune.bandit.learners.perceptron import Perceptron
from fasttune.bandit.space import Setting
from fasttune.tables.columns import Table
from fasttune.tables.encoders import DENSE_COLUMNS, MAX_LEVELS

_FOREST_BYTES = 2e8
_NODE_BYTES = 96  # in scikit-learn's trees
_TRIAL_SHARE = 0.4  # On a slow machine, these arms' first trials are still the best bet.
_LEAF_VALUES = 2e4  # Boosting's rounds times its outputs. Each takes 8 bytes in each leaf.


class _Size(NamedTuple):
    n_rows: int
    n_columns: int  # with a category as one, and as many sparse columns as are made dense
    n_inputs: int  # with a column for each value of a category, and every sparse column
    n_outputs: int
    fit_seconds: float


def table_arms(data: TrainingRows, seconds: float) -> dict[str, Arm]:
    """In the order in which they are first tried."""
    table, n_classes = data.table, len(data.classes)
    n_rows, n_sparse = table.wide.shape
    n_dense, is_wide = table.numbers.shape[1] + table.codes.shape[1], n_sparse > 1000
    n_levels = np.minimum(table.codes.max(axis=0, initial=0) + 1, MAX_LEVELS).sum()
    n_labels, is_long = data.y[0].size, seconds > 20
    # A longer budget buys both larger trials and more of them.
    trial_seconds = 0.25 * seconds**0.7
    size = _Size(
        n_rows,
        n_columns=max(n_dense + min(n_sparse, DENSE_COLUMNS), 1),
        n_inputs=int(table.numbers.shape[1] + n_levels + n_sparse),
        n_outputs=n_classes if n_classes > 2 else n_labels,
        # A trial fits its folds, on four fifths of the rows, and may then be fitted on all.
        fit_seconds=trial_seconds / (0.8 * len(data.splits) + 1),
    )
    smooth = ["scaled", "top"] if is_wide else ["squashed", "scaled"]
    arms = {"linear": _linear(smooth, 0.03 if n_sparse else 3), "boosting": _boosting(size, table)}
    if not is_wide:
        arms |= _kernel_ridge(size) | {"perceptron": _perceptron(size)}
    elif not n_dense and table.wide.data.min(initial=0) >= 0:
        arms["naive Bayes"] = _naive_bayes(["scaled", "top", "counts"])
    # A short budget cannot wait for an SVM on many rows, and on dense ones has no time for forests.
    svm_room = 8e8 if is_long else 0 if is_wide else 2e8
    if n_rows**2 * (n_dense + table.wide.nnz / n_rows + 200) * n_labels < svm_room * seconds:
        arms["SVM"] = _svm(table, smooth)
    if is_long or is_wide:
        fit_seconds = trial_seconds if data.allows_out_of_bag else size.fit_seconds
        forest_seconds = 0.8 * fit_seconds / n_labels
        forest_size = table, n_classes * min(n_labels, 2), forest_seconds
        arms["extra trees"] = _forest(ExtraTreesClassifier(bootstrap=True), *forest_size)
        arms["random forest"] = _forest(RandomForestClassifier(), *forest_size)
    return arms


def _linear(preparations: list[str], first_alpha: float) -> Arm:
    # So few settings run out, and leave the time to arms that have more to gain from it.
    space = {"alpha": [0.001, 0.03, 0.3, 3, 10, 30, 200], "preparation": preparations}
    return Arm(LogisticRegression(max_iter=100), space, first=[{"alpha": first_alpha}])


def _boosting(size: _Size, table: Table) -> Arm:
    # On codes it is several times quicker than on one-hot columns, and about as good.
    forms = ["ordinal", "dense"] if table.codes.size and not table.wide.shape[1] else ["dense"]
    share = min(0.5, 3 / size.n_columns**0.5)
    n_drawn = max(share * size.n_columns, 2)
    round_seconds = 1e-4 + 1e-8 * size.n_rows * (size.n_outputs + n_drawn) + 1e-5 * n_drawn
    most = min(300 + size.n_rows / 4, _LEAF_VALUES / size.n_outputs)
    rounds = int(max(min(size.fit_seconds / round_seconds, most), 16))
    rate = float(np.clip(35 / rounds, 0.03, 0.5))
    usual: Setting = {"learning_rate": rate, "depth": 6, "symmetric": True, "n_bins": 8}
    usual |= {"column_share": share, "penalty": 0.5, "preparation": forms[0]}
    return Arm(
        BoostedTrees(),
        {
            "learning_rate": loguniform(rate / 4, min(3 * rate, 0.7)),
            "depth": [2, 3, 4, 5, 6, 7, 8],
            "symmetric": [True, False],
            "n_bins": [4, 8, 16, 32, 64],
            "column_share": loguniform(share / 3, 2 * share),
            "penalty": loguniform(0.03, 10),
            "preparation": forms,
        },
        first=[
            usual,
            usual | {"symmetric": False, "n_bins": 16},
            usual | {"depth": 3, "n_bins": 32, "preparation": forms[-1]},
            usual | {"depth": 8},
        ],
        swept={"n_rounds": np.geomspace(rounds / 10, rounds, 6).round().astype(int).tolist()},
        trial_share=_TRIAL_SHARE,
    )


def _kernel_ridge(size: _Size) -> dict[str, Arm]:
    """No arm, if there is no time even for small experts."""

    def seconds(rows: int) -> float:
        n_experts = 1 if rows >= size.n_rows else OVERLAP * size.n_rows / rows
        rows, pair = min(rows, size.n_rows), 7e-9 + 3e-11 * size.n_inputs
        return n_experts * (rows**2 * (pair + 4.5e-12 * rows) + 2 * pair * size.n_rows)

    affordable = [rows for rows in range(250, 6001, 250) if seconds(rows) < size.fit_seconds]
    if not affordable:
        return {}
    usual: Setting = {"alpha": 0.03, "bandwidth": 0.5, "smooth": True, "whitening": 0}
    usual |= {"focus": 0.5, "preparation": "squashed"}
    space = {
        "alpha": loguniform(2e-3, 3),
        "bandwidth": loguniform(0.1, 3),
        "smooth": [True, False],
        "whitening": [0, 0.3, 1, 3, 10, 30],
        "focus": [0, 0.25, 0.5, 0.75, 1],
        "preparation": ["squashed", "scaled"],
    }
    first = [
        usual,
        usual | {"whitening": 10, "preparation": "scaled"},
        usual | {"alpha": 0.3, "bandwidth": 2, "smooth": False, "focus": 1},
        usual | {"alpha": 0.003, "focus": 0, "preparation": "scaled"},
    ]
    learner = KernelRidge(expert_rows=affordable[-1])
    return {"kernel ridge": Arm(learner, space, first=first, trial_share=_TRIAL_SHARE)}


def _perceptron(size: _Size) -> Arm:
    n_weights = 128 * (size.n_inputs + 128 + size.n_outputs)
    batch = 64 if size.fit_seconds < 0.3 or size.n_rows < 2000 else 128
    step_seconds = 7e-5 + n_weights * (2.3e-9 + 4.4e-11 * batch) + 9e-7 * batch
    steps = int(np.clip(size.fit_seconds / step_seconds, 50, 300 + 1.5 * size.n_rows))
    usual: Setting = {"n_steps": steps, "width": 128, "learning_rate": 0.015, "dropout": 0.1}
    usual |= {"sparsity": 0, "preparation": "scaled"}
    return Arm(
        Perceptron(batch_size=batch),
        {
            "n_steps": [steps // 4, steps // 2, steps],
            "width": [32, 64, 128, 192],
            "learning_rate": loguniform(3e-3, 4e-2),
            "dropout": uniform(0, 0.4),
            "sparsity": [0, 0.01, 0.03, 0.1, 0.3],
            "preparation": ["squashed", "scaled"],
        },
        first=[
            usual,
            usual
            | {"n_steps": steps // 2, "width": 64, "sparsity": 0.1, "preparation": "squashed"},
        ],
    )


def _svm(table: Table, preparations: list[str]) -> Arm:
    # With standardised columns, squared distances are about twice the number of columns.
    spread = table.numbers.shape[1] + 0.5 * table.codes.shape[1] + bool(table.wide.shape[1]) or 1
    return Arm(
        SVC(decision_function_shape="ovo", max_iter=50 * len(table.numbers) + 1000),
        {"gamma": loguniform(0.02 / spread, 10 / spread), "preparation": preparations},
        first=[{"gamma": 0.7 / spread}],
        swept={"C": [0.5, 3, 20, 150]},
    )


def _naive_bayes(preparations: list[str]) -> Arm:
    first = [{"preparation": preparations[0]}]
    alphas = {"alpha": [0.003, 0.01, 0.03, 0.1, 0.3, 1]}
    return Arm(MultinomialNB(), {"preparation": preparations}, first=first, swept=alphas)


def _forest(forest: Any, table: Table, n_classes: int, seconds: float) -> Arm:
    n_rows, n_sparse = table.wide.shape
    n_dense = table.numbers.shape[1] + table.codes.shape[1]
    narrow = n_dense + n_sparse <= 100
    features = ["sqrt", 0.3, 0.5, 0.8] if narrow else ["sqrt", "log2", 0.03 if n_sparse else 0.15]
    tree_seconds = 7e-4 + n_rows * (5e-7 + 5e-7 * n_dense**0.5 + 5e-8 * min(n_sparse, 2000) ** 0.5)
    # A node holds a number for each class, and there is about one node for every two rows.
    tree_bytes = n_rows / 2 * (_NODE_BYTES + 8 * n_classes)
    affordable = min(seconds / tree_seconds, _FOREST_BYTES / tree_bytes)
    n_trees = int(np.clip(affordable, 30, 300))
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
