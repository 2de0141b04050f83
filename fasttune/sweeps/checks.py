"""Conditions that several sweeps put on sharing."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from fasttune.sweeps.protocol import CannotShare


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= 1


def is_number(value: Any, at_least: float) -> bool:
    return isinstance(value, Real) and at_least <= float(value) < np.inf


def require_one_target(y: Any) -> None:
    if np.ndim(y) != 1:
        raise CannotShare("y is not a single column")


def require_method(method: str, *offered: str) -> None:
    if method not in offered:
        raise CannotShare(f"{method} is not swept")
