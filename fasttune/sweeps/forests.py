"""Forests: with one seed, a smaller forest is the first trees of a larger one."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.utils import check_array

from fasttune.sweeps.checks import is_count, require, require_method
from fasttune.sweeps.protocol import Predictor, Setting, register_sweep


@register_sweep(
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    parameters=["n_estimators"],
    # Not categorical_features, under which the forest encodes the rows before its trees see them.
    known=[
        *("bootstrap", "ccp_alpha", "class_weight", "criterion", "max_depth", "max_features"),
        *("max_leaf_nodes", "max_samples", "min_impurity_decrease", "min_samples_leaf", "n_jobs"),
        *("min_samples_split", "min_weight_fraction_leaf", "monotonic_cst", "oob_score"),
        *("random_state", "verbose", "warm_start"),
    ],
    covers=lambda params: require(is_count(params["n_estimators"]), "n_estimators is invalid"),
)
def sweep_sizes(
    forest: Any, settings: list[Setting], X: Any, y: Any, sample_weight: Any = None
) -> Predictor:
    sizes = [setting["n_estimators"] for setting in settings]
    forest.set_params(n_estimators=max(sizes)).fit(X, y, sample_weight)
    averaged = "predict_proba" if is_classifier(forest) else "predict"

    def predictor(X: Any, method: str) -> list[np.ndarray]:
        require_method(method, "predict", averaged)
        X = check_array(X, dtype=np.float32, accept_sparse="csr", ensure_all_finite=False)
        answers: dict[int, Any] = dict.fromkeys(sizes)
        total: Any = 0.0
        for size, tree in enumerate(forest.estimators_, 1):
            total += getattr(tree, averaged)(X, check_input=size == 1)
            if size in answers:
                mean = total / size
                answers[size] = mean if method == averaged else forest.classes_[mean.argmax(axis=1)]
        return [answers[size] for size in sizes]

    return predictor
