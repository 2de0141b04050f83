"""C4.5 as a scikit-learn classifier."""

from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length
from sklearn.utils.metadata_routing import AutoRequestMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from fasttune.c45.growing import grow
from fasttune.c45.pruning import prune
from fasttune.c45.rows import Training
from fasttune.c45.table import (
    ColumnValues,
    count_categories,
    encode,
    find_categories,
    find_gaps,
    make_table,
)
from fasttune.c45.tree import probabilities, tree_lines
from fasttune.tables.labels import number_classes

_NUMBERS = {"accept_sparse": "csc", "dtype": np.float64, "ensure_all_finite": False}


class C45Classifier(AutoRequestMixin, ClassifierMixin, BaseEstimator):
    """Quinlan's C4.5 decision tree, release 8.

    In a DataFrame, a column of categories, strings or booleans is split one branch per value.
    Arrays and sparse matrices hold numbers. Any column may have missing values.

    Parameters
    ----------
    confidence : float in (0, 0.5], default=0.25
        The confidence level of the error estimates. Smaller values prune more.
    min_samples_leaf : int, default=2
        A test must send at least this weight of rows down each of two branches.
    pruning : bool, default=True
        Whether to prune the grown tree.
    subtree_raising : bool, default=True
        Whether pruning may replace a subtree by its largest branch, as well as by a leaf.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    categories_ : list with, for each column, a list of its categories, or None for numbers
    tree_ : fasttune.c45.tree.Tree
    """

    def __init__(
        self,
        confidence: float = 0.25,
        min_samples_leaf: int = 2,
        pruning: bool = True,
        subtree_raising: bool = True,
    ) -> None:
        self.confidence = confidence
        self.min_samples_leaf = min_samples_leaf
        self.pruning = pruning
        self.subtree_raising = subtree_raising

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow and prune the tree. A row of weight 3 counts as three rows."""
        if fault := find_fault(self.get_params()):
            raise ValueError(fault)
        training = self._read_training(X, y, sample_weight)
        grown = grow(training, self.min_samples_leaf)
        self.tree_ = prune(grown, training, self.confidence, self.pruning, self.subtree_raising)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The class shares in each row's leaf, of shape (n_rows, n_classes)."""
        check_is_fitted(self, "tree_")
        return probabilities(self.tree_, self._read_queries(X))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row; of equals, the first in `classes_`."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def export_text(self) -> str:
        """The tree, a branch to a line. A leaf shows (its training rows/those it gets wrong)."""
        check_is_fitted(self, "tree_")
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return "\n".join(tree_lines(self.tree_, names, self.categories_, self.classes_))

    def _read_training(self, X: Any, y: Any, sample_weight: Any = None) -> Training:
        """Check the data, and set every fitted attribute but the tree."""
        validate_data(self, X, y, skip_check_array=True)
        if isinstance(X, pd.DataFrame):
            self.categories_ = find_categories(X)
            X = check_array(encode(X, self.categories_), **_NUMBERS)
        else:
            X = check_array(X, **_NUMBERS)
            self.n_features_in_, self.categories_ = X.shape[1], [None] * X.shape[1]
        check_consistent_length(X, y)
        self.classes_, labels = number_classes(y)
        weights = _check_weights(sample_weight, len(labels))
        if not weights.all():
            X, labels, weights = X[weights > 0], labels[weights > 0], weights[weights > 0]
        table, n_categories = make_table(X), count_categories(self.categories_)
        return Training(table, labels, weights, len(self.classes_), n_categories, find_gaps(table))

    def _read_queries(self, X: Any) -> ColumnValues:
        if isinstance(X, pd.DataFrame):
            names = list(getattr(self, "feature_names_in_", []))
            if names and names != list(X.columns) and set(names) <= set(X.columns):
                X = X[names]
        elif all(names is None for names in self.categories_):
            return make_table(validate_data(self, X, reset=False, **_NUMBERS))
        else:
            X = pd.DataFrame(check_array(X, dtype=object, ensure_all_finite=False))
        validate_data(self, X, reset=False, skip_check_array=True)
        return make_table(check_array(encode(X, self.categories_), **_NUMBERS))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags


def find_fault(params: dict[str, Any]) -> str | None:
    """What is wrong with these parameters, if anything."""
    confidence, leaf = params["confidence"], params["min_samples_leaf"]
    if not (isinstance(confidence, Real) and 0 < float(confidence) <= 0.5):
        return f"confidence must be above 0 and at most 0.5, not {confidence!r}."
    if not (isinstance(leaf, Integral) and int(leaf) >= 1):
        return f"min_samples_leaf must be a whole number of at least 1, not {leaf!r}."
    for name in ("pruning", "subtree_raising"):
        if not isinstance(params[name], bool | np.bool_):
            return f"{name} must be True or False, not {params[name]!r}."
    return None


def _check_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, copy=True, input_name="sample_weight"
    )
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must not be negative, nor all weights zero.")
    return weights
