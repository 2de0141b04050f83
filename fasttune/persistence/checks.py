"""Compiled code checks no index, so a model from a file is checked before it is used."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse


def check_estimator(model: Any) -> None:
    """Raise ValueError if one of our learners could read outside its arrays."""
    check = _CHECKS.get(type(model).__name__)
    if check and any(name.endswith("_") for name in vars(model)):
        check(model)


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"{what} out of range")


def within(numbers: Any, low: float, end: float) -> bool:
    """Whether all the numbers are at least `low` and less than `end`."""
    return not np.size(numbers) or bool(low <= np.min(numbers) and np.max(numbers) < end)


def check_sparse(matrix: Any) -> None:
    # SciPy does not look at the starts of a matrix whose last start is 0.
    require(within(np.diff(matrix.indptr), 0, np.inf), "a sparse matrix's rows are")
    matrix.check_format(full_check=True)


def _check_bm25(model: Any) -> None:
    from fasttune.text.classifier import LARGEST_COUNT
    from fasttune.text.parameters import check_parameters

    check_parameters(model.get_params())
    counts, labels, words = model.counts_, model.labels_, model.vocabulary_
    require(isinstance(counts, sparse.csr_array) and counts.ndim == 2, "the counts' type is")
    require(within(counts.data, 0, LARGEST_COUNT + 1) and counts.data.any(), "a count is")
    distinct = words is None or len(words) == len(set(words)) == counts.shape[1]
    require(distinct, "the number of words is")
    require(words is not None or model.n_features_in_ == counts.shape[1], "the width is")
    shapes = {"int32": counts.shape[:1], "bool": (counts.shape[0], len(model.classes_))}
    require(labels.shape == shapes.get(str(labels.dtype)), "the labels' shape is")
    require(model.classes_.ndim == 1 and within(labels, 0, len(model.classes_)), "a label is")
    counts.sum_duplicates()


def _check_c45(model: Any) -> None:
    from fasttune.c45.tree import check_tree

    require(model.n_features_in_ == len(model.categories_), "the number of columns is")
    check_tree(model.tree_, model.categories_, len(model.classes_))


_CHECKS: dict[str, Callable[[Any], None]] = {
    "BM25KNNClassifier": _check_bm25,
    "C45Classifier": _check_c45,
}
