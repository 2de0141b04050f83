"""The indices that scikit-learn's compiled code follows without looking.

These checks must read private attributes. They also run when saving, so a renamed attribute shows
as a refusal to save.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import ensemble, neighbors, svm, tree

from fasttune.persistence.checks import check_sparse, require, within

_BOOSTING = ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor
_HISTOGRAMS = ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor
_SVMS = svm.SVC, svm.NuSVC, svm.SVR, svm.NuSVR, svm.OneClassSVM
_VOTERS = neighbors.KNeighborsClassifier, neighbors.RadiusNeighborsClassifier


def objects_in(model: Any) -> Iterator[Any]:
    """Each object that the model holds, at any depth, once."""
    pending, seen = [model], set()
    while pending:
        value = pending.pop()
        if isinstance(value, str | int | float | np.generic | type | None) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple | set):
            pending += value
        elif isinstance(value, np.ndarray):
            pending += value.ravel().tolist() if value.dtype == object else []
        elif isinstance(value, partial):
            pending += [value.func, value.args, value.keywords]
        else:
            yield value
            pending += getattr(value, "__dict__", {}).values()


def check_foreign(part: Any) -> None:
    """Raise ValueError if predicting with this part of a model could read outside its arrays."""
    state = getattr(part, "__dict__", {})
    if sparse.issparse(part) and part.format in ("csr", "csc", "bsr"):
        check_sparse(part)
    elif isinstance(part, tree.BaseDecisionTree) and "tree_" in state:
        _check_tree(part.tree_, part.n_features_in_)
    elif isinstance(part, _BOOSTING) and "estimators_" in state:
        _check_boosting(part)
    elif isinstance(part, _HISTOGRAMS) and "_predictors" in state:
        _check_histogram_boosting(part)
    elif isinstance(part, _SVMS) and "support_" in state:
        _check_svm(part)
    elif isinstance(part, neighbors.KDTree | neighbors.BallTree):
        _check_search_tree(part)
    elif "_fit_X" in state:
        _check_neighbors(part)


def _check_links(inner: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Children come after their parent, so every path ends."""
    parents = np.flatnonzero(inner)
    children = np.stack([left[parents], right[parents]])
    linked = len(inner) and (children > parents).all() and within(children, 0, len(inner))
    require(linked, "a tree's child is")


def _check_tree(nodes: Any, width: int) -> None:
    # The arrays are views of `node_count` nodes, whether or not there are as many.
    require(0 < nodes.node_count <= nodes.capacity, "a tree's size is")
    inner = nodes.children_left != -1
    _check_links(inner, nodes.children_left, nodes.children_right)
    require(within(nodes.feature[inner], 0, width), "a tree's column is")


def _check_boosting(model: Any) -> None:
    require(model.estimators_.shape[1:] == (model.n_trees_per_iteration_,), "boosting's shape is")
    n_classes = len(getattr(model, "classes_", ()))
    require(model.n_trees_per_iteration_ == (n_classes if n_classes > 2 else 1), "a class is")
    require(len(getattr(model.init_, "classes_", range(n_classes))) == n_classes, "a class is")
    for stage in model.estimators_.flat:
        _check_tree(stage.tree_, model.n_features_in_)


def _check_histogram_boosting(model: Any) -> None:
    categorical, width = model._bin_mapper.is_categorical_, model.n_features_in_
    require(len(categorical) == width and not getattr(model, "_in_fit", 0), "the width is")
    for column in np.flatnonzero(categorical):
        require(within(model._bin_mapper.bin_thresholds_[column], 0, 256), "a category is")
    for predictor in (predictor for stage in model._predictors for predictor in stage):
        nodes, sets = predictor.nodes, predictor.raw_left_cat_bitsets
        _check_links(nodes["is_leaf"] == 0, nodes["left"], nodes["right"])
        tests = nodes[nodes["is_leaf"] == 0]
        require(within(tests["feature_idx"], 0, width), "a tree's column is")
        tests = tests[tests["is_categorical"] != 0]
        known = categorical[tests["feature_idx"]].all() and sets.shape[1] == 8
        require(known and within(tests["bitset_idx"], 0, len(sets)), "a set of categories is")


def _check_svm(model: Any) -> None:
    sizes, n_vectors = model._n_support, len(model.support_)
    n_classes, n_pairs = len(sizes), len(sizes) * (len(sizes) - 1) // 2
    if hasattr(model, "classes_"):
        fits = n_classes == len(model.classes_) and within(sizes, 0, np.inf)
        require(fits and sizes.sum() == n_vectors, "a class's number of support vectors is")
    weights = model._dual_coef_
    stored = weights.data.size if sparse.issparse(weights) else weights.size
    fits = weights.shape == (n_classes - 1, n_vectors) and stored == (n_classes - 1) * n_vectors
    require(fits and model._intercept_.shape == (n_pairs,), "the number of weights is")
    require(len(model._probA) == len(model._probB) in (0, n_pairs), "the number of sigmoids is")
    if model.kernel == "precomputed" or callable(model.kernel):
        require(within(model.support_, 0, model.shape_fit_[0]), "a support vector is")
    else:
        fits = model.support_vectors_.shape == (n_vectors, model.n_features_in_)
        require(fits, "the support vectors' shape is")


def _check_search_tree(search_tree: Any) -> None:
    rows, order, nodes, bounds = search_tree.get_arrays()
    state = search_tree.__getstate__()
    n_nodes, metric = state[6], state[11]
    require(order.shape == rows.shape[:1] and within(order, 0, len(rows)), "a neighbour's row is")
    sides = 2 if isinstance(search_tree, neighbors.KDTree) else 1
    fits = bounds.shape == (sides, len(nodes), rows.shape[1]) and n_nodes == len(nodes)
    weights = metric.__getstate__()[1] if "Minkowski" in type(metric).__name__ else ()
    require(fits and len(weights) in (0, rows.shape[1]), "a tree's shape is")
    require(within([nodes["idx_start"], nodes["idx_end"]], 0, len(rows) + 1), "a tree's row is")
    left = 2 * np.arange(len(nodes)) + 1
    _check_links(nodes["is_leaf"] == 0, left, left + 1)


def _check_neighbors(model: Any) -> None:
    n_rows, width = model._fit_X.shape
    fits = n_rows == model.n_samples_fit_ and width == model.n_features_in_
    require(fits, "the neighbours' shape is")
    if isinstance(model, _VOTERS) and not model.outputs_2d_:
        fits = model._y.shape == (n_rows,) and within(model._y, 0, len(model.classes_))
        require(fits, "a neighbour's label is")
