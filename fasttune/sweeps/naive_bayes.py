"""Naive Bayes: the counts are the whole fit, and `alpha` only smooths them."""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.utils.validation import validate_data

from fasttune.sweeps.checks import is_number, require
from fasttune.sweeps.protocol import Predictor, Setting, register_sweep


@register_sweep(
    MultinomialNB,
    ComplementNB,
    parameters=["alpha"],
    known=["class_prior", "fit_prior", "force_alpha", "norm"],
    threads=True,
    covers=lambda params: require(
        is_number(params["alpha"], at_least=1e-10), "scikit-learn may clip or refuse this alpha"
    ),
)
def sweep_alpha(
    learner: Any, settings: list[Setting], X: Any, y: Any, sample_weight: Any = None
) -> Predictor:
    learner.set_params(**settings[0]).fit(X, y, sample_weight)
    weigh = _complement_weights if isinstance(learner, ComplementNB) else _multinomial_weights

    def predictor(X: Any, method: str) -> Iterator[np.ndarray]:
        X, used = _drop_unused_columns(validate_data(learner, X, accept_sparse="csr", reset=False))
        model = copy(learner)
        vars(model).pop("feature_names_in_", None)
        model.n_features_in_ = X.shape[1]
        for setting in settings:
            model.feature_log_prob_ = weigh(learner, setting["alpha"], used)
            yield getattr(model, method)(X)

    return predictor


def _drop_unused_columns(X: Any) -> tuple[Any, np.ndarray | slice]:
    """Words that no query holds need no logarithm. Each row keeps its order, and so its sum."""
    if not sparse.issparse(X) or not X.nnz:
        return X, slice(None)
    is_used = np.bincount(X.indices, minlength=X.shape[1]) > 0
    columns = (np.cumsum(is_used) - 1).astype(X.indices.dtype)[X.indices]
    narrow = sparse.csr_array((X.data, columns, X.indptr), shape=(X.shape[0], is_used.sum()))
    return narrow, np.flatnonzero(is_used)


def _multinomial_weights(learner: Any, alpha: float, used: np.ndarray | slice) -> np.ndarray:
    smoothed = learner.feature_count_ + alpha
    return np.log(smoothed[:, used]) - np.log(smoothed.sum(axis=1, keepdims=True))


def _complement_weights(learner: Any, alpha: float, used: np.ndarray | slice) -> np.ndarray:
    elsewhere = learner.feature_all_ + alpha - learner.feature_count_
    totals = elsewhere.sum(axis=1, keepdims=True)
    if not learner.norm:
        return -np.log(elsewhere[:, used] / totals)
    logs = np.log(elsewhere / totals)
    return logs[:, used] / logs.sum(axis=1, keepdims=True)
