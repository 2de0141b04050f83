"""What has changed inside scikit-learn's objects since a file was saved."""

import io
import json
import zipfile
from inspect import signature
from typing import Any

import numpy as np
import sklearn
from sklearn import ensemble, linear_model, tree
from sklearn.tree._tree import NODE_DTYPE

_FORESTS = (
    ensemble.RandomForestClassifier | ensemble.RandomForestRegressor
    | ensemble.ExtraTreesClassifier | ensemble.ExtraTreesRegressor | ensemble.RandomTreesEmbedding
)  # fmt: skip


def migrate_archive(content: bytes) -> bytes:
    """Change what skops could not build as it is."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def migrate(node: dict[str, Any]) -> dict[str, Any]:
        if "_sklearn_version" in node:  # The migrations take the place of its warning.
            node["_sklearn_version"]["content"] = json.dumps(sklearn.__version__)
        if node.get("__loader__") == "TreeNode":
            _add_categories(node, members)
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
    if len(arguments) > 3:
        return
    width = json.loads(arguments[0]["content"])
    counts = f"categories-{width}.npy"
    members[counts] = _as_npy(np.full(width, -1, np.intp))
    arguments.append(arguments[1] | {"file": counts, "__id__": counts})
    file = node["content"]["content"]["nodes"]["file"]
    old = np.load(io.BytesIO(members[file]))
    new = np.zeros(len(old), NODE_DTYPE)
    new[list(old.dtype.names)] = old
    new["split_kind"][old["left_child"] == -1] = -1
    members[file] = _as_npy(new)


def _as_npy(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def migrate_object(part: Any) -> None:
    """Give an estimator the parameters and the state that today's methods read."""
    if not hasattr(part, "get_params"):
        return
    state = vars(part)
    if isinstance(part, linear_model.LogisticRegression):
        state.pop("penalty", None)
    if isinstance(part, tree.BaseDecisionTree | _FORESTS) and "n_features_in_" in state:
        for name in ("is_categorical_", "_preprocessor", "_categorical_encoder"):
            state.setdefault(name, None)
    if isinstance(part, tree.BaseDecisionTree):
        state.setdefault("categorical_features", None)
    for name, parameter in signature(type(part)).parameters.items():
        if parameter.default is not parameter.empty:
            state.setdefault(name, parameter.default)
