"""What has changed inside scikit-learn's objects since 1.8."""

import io
import json
import zipfile
from functools import cache
from inspect import signature
from typing import Any

import numpy as np
import sklearn
from sklearn import ensemble, linear_model, svm, tree
from sklearn.tree._tree import NODE_DTYPE

from fasttune.persistence.checks import require
from fasttune.persistence.migrations.calibration import EarlierCalibration

_signature: Any = cache(signature)
_SGD = "sklearn.linear_model._stochastic_gradient"
# Each class's old name, and its new module and name.
_REPLACED = {
    "PassiveAggressiveClassifier": (_SGD, "SGDClassifier"),
    "PassiveAggressiveRegressor": (_SGD, "SGDRegressor"),
    "_CalibratedClassifier": (EarlierCalibration.__module__, EarlierCalibration.__name__),
}
# What a parameter meant while its default was "warn".
_WARNED = {"alphas": 100, "copy": False, "init": "random", "n_init": 4, "quantile_method": "linear"}


def migrate_archive(content: bytes, saved_with: str) -> bytes:
    """Change what skops could not build as it is."""
    before_1_10 = tuple(map(int, saved_with.split(".")[:2])) < (1, 10)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def migrate(node: dict[str, Any]) -> dict[str, Any]:
        if "_sklearn_version" in node:  # The migrations take the place of its warning.
            node["_sklearn_version"]["content"] = json.dumps(sklearn.__version__)
        if node.get("__module__") == "_loss":
            node["__module__"] = "sklearn._loss._loss"
        if before_1_10 and node.get("__loader__") == "TreeNode":
            _add_categories(node, members)
        if before_1_10 and "__loader__" in node and node["__class__"] in _REPLACED:
            node["__module__"], node["__class__"] = _REPLACED[node["__class__"]]
        return node

    schema = json.loads(members["schema.json"], object_hook=migrate)
    members["schema.json"] = json.dumps(schema).encode()
    with zipfile.ZipFile(migrated := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return migrated.getvalue()


def _add_categories(node: dict[str, Any], members: dict[str, bytes]) -> None:
    """Since 1.10 a tree knows which columns are categories, and each node its kind of split."""
    arguments = node["__reduce__"]["args"]["content"]
    width = json.loads(arguments[0]["content"])
    require(width < 2**27, "a tree's width is")
    counts, nodes = f"categories-{width}.npy", node["content"]["content"]["nodes"]["file"]
    arguments.append(arguments[1] | {"file": counts, "__id__": counts})
    old = np.load(io.BytesIO(members[nodes]))
    new = np.zeros(len(old), NODE_DTYPE)
    new[list(old.dtype.names)] = old
    new["split_kind"][old["left_child"] == -1] = -1
    for name, array in (counts, np.full(width, -1, np.intp)), (nodes, new):
        np.save(file := io.BytesIO(), array)
        members[name] = file.getvalue()


def migrate_estimator(estimator: Any) -> None:
    """Give it the parameters and the state that today's methods read."""
    state = vars(estimator)
    if isinstance(estimator, linear_model.LogisticRegression) and "penalty" in state:
        _logistic_regression(state)
    if isinstance(estimator, linear_model.SGDClassifier | linear_model.SGDRegressor):
        _passive_aggressive(state)
    if isinstance(estimator, svm._base.BaseLibSVM) and "_probA" in state:
        state.setdefault("_effective_probability", bool(len(state["_probA"])))
    if isinstance(estimator, tree.BaseDecisionTree) and "tree_" in state:
        state.setdefault("is_categorical_", None)
    if isinstance(estimator, ensemble._forest.BaseForest) and "estimators_" in state:
        state.setdefault("_sample_weight", None)
    if isinstance(estimator, ensemble._gb.BaseGradientBoosting):
        state.pop("criterion", None)  # It has no effect since 1.9.
    for name, parameter in _signature(type(estimator)).parameters.items():
        if parameter.default is not parameter.empty:
            value = state.setdefault(name, parameter.default)
            if name in _WARNED and isinstance(value, str) and value == "warn" != parameter.default:
                state[name] = _WARNED[name]


def _logistic_regression(state: dict[str, Any]) -> None:
    """1.10 has `alpha` in the place of `C`, and `l1_ratio` in the place of `penalty`."""
    penalty = state.pop("penalty")
    ratio = {"l1": 1.0, "l2": 0.0, None: 0.0}.get(penalty)
    if "Cs" in state:
        given, ratios = state.pop("Cs"), state["l1_ratios"] if ratio is None else (ratio,)
        state["alphas"] = given if np.isscalar(given) else 1 / np.asarray(given)
        state["l1_ratios"] = (0.0,) if isinstance(ratios, str | None) else ratios
        if state["use_legacy_attributes"] in ("warn", False):
            del state["use_legacy_attributes"]
        for old, new in ("C_", "alpha_"), ("Cs_", "alphas_"):
            if old in state:
                state[f"_{old}"], state[new] = state[old], 1 / state.pop(old)
    else:
        state["alpha"] = 1 / state.pop("C") * (penalty is not None)
        state["l1_ratio"] = (state["l1_ratio"] or 0.0) if ratio is None else ratio
    for name, default in ("dual", False), ("intercept_scaling", 1):
        if state[name] == default:
            del state[name]
    if "coef_" in state:
        state["solver_"] = state["solver"]


def _passive_aggressive(state: dict[str, Any]) -> None:
    """These became a learning rate of stochastic gradient descent."""
    if "C" in state:
        state["learning_rate"] = "pa2" if state["loss"].startswith("squared") else "pa1"
        state["eta0"], state["loss"] = state.pop("C"), state["loss"].removeprefix("squared_")
