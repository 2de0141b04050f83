"""Conditions that several sweeps put on sharing."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config

from fasttune.sweeps.protocol import CannotShare


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def is_number(value: Any, at_least: float) -> bool:
    return isinstance(value, Real) and at_least <= float(value) < np.inf


def require(condition: Any, reason: str) -> bool:
    """True, for `covers` to return, or else decline for this reason."""
    if not condition:
        raise CannotShare(reason)
    return True


def require_method(method: str, *offered: str) -> None:
    require(method in offered, f"{method} is not swept")


def working_memory() -> float:
    """The bytes that scikit-learn's settings allow for temporary arrays."""
    return get_config()["working_memory"] * 2**20


def in_column_order(X: Any) -> Any:
    """X, with a sparse matrix's indices sorted, as the kernels expect them."""
    if issparse(X):
        X = X.sorted_indices()
        require(X.has_canonical_format, "the sparse matrix names a cell twice")
    return X
