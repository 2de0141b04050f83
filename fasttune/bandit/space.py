"""A search space, declared as for `RandomizedSearchCV`, seen as rows of a NumPy array."""

from collections.abc import Mapping, Sequence
from math import inf, prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from fasttune.sweeps.protocol import Setting

Declaration = Mapping[str, Any] | Sequence[Mapping[str, Any]]

_INACTIVE = -1.0
_STEP = 0.2  # The standard deviation of a move in local search, as in SMAC.
_MAX_LISTED = 1024


class _Axis(NamedTuple):
    branch: int
    name: str
    values: Any  # a list, or a distribution
    edges: np.ndarray | None  # for a list, each value's cumulative probability
    ordered: bool


class Space:
    """Column 0 of a point picks one of the declared dicts, and each parameter has one column.

    A coordinate is a quantile of the parameter's distribution, or -1 in another dict's columns.
    """

    def __init__(self, declaration: Declaration) -> None:
        self.branches = [declaration] if isinstance(declaration, Mapping) else list(declaration)
        if not self.branches or not all(isinstance(branch, Mapping) for branch in self.branches):
            raise ValueError("A space is a dict of lists or distributions, or a list of such.")
        self.axes = [_axis(-1, "", range(len(self.branches)))._replace(ordered=False)] + [
            _axis(number, name, values)
            for number, branch in enumerate(self.branches)
            for name, values in branch.items()
        ]
        self._branch_of = np.array([axis.branch for axis in self.axes])
        self._ordered = np.array([axis.ordered for axis in self.axes])
        self._movable = np.array([axis.edges is None or len(axis.edges) > 1 for axis in self.axes])

    @property
    def size(self) -> float:
        return sum(
            prod(inf if a.edges is None else len(a.edges) for a in self.axes if a.branch == number)
            for number in range(len(self.branches))
        )

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return self._snapped(rng.random((n, len(self.axes))))

    def neighbors(self, points: np.ndarray, n: int, rng: np.random.Generator) -> np.ndarray:
        """For each point in turn, `n` points that differ from it in at most one parameter."""
        moved = np.repeat(points, n, axis=0)
        fresh, rows = rng.random(moved.shape), np.arange(len(moved))
        axes = (rng.random(moved.shape) * (self._movable & (moved >= 0))).argmax(axis=1)
        stepped = 1 - np.abs(1 - np.abs(moved[rows, axes] + rng.normal(0, _STEP, len(rows))))
        moved[rows, axes] = np.where(self._ordered[axes], stepped, fresh[rows, axes])
        return self._snapped(np.where(moved < 0, fresh, moved))

    def decode(self, point: np.ndarray) -> Setting:
        pairs = zip(self.axes[1:], point[1:], strict=True)
        return {axis.name: _value(axis, quantile) for axis, quantile in pairs if quantile >= 0}

    def encode(self, setting: Setting) -> np.ndarray:
        """The point of a setting. What it leaves out is a list's first value, or a median."""
        for number, branch in enumerate(self.branches):
            point = np.zeros(len(self.axes))
            point[0] = (number + 0.5) / len(self.branches)
            for column, axis in enumerate(self.axes):
                if axis.branch == number:
                    point[column] = _quantile(axis, setting)
            if set(setting) <= set(branch) and not np.isnan(point).any():
                return self._snapped(point[None])[0]
        raise ValueError(f"The setting {setting} is not in its arm's space.")

    def _snapped(self, points: np.ndarray) -> np.ndarray:
        """Give each setting a single point: the middle of its values' intervals."""
        points = points.clip(1e-6, 1 - 1e-6)
        for column, axis in enumerate(self.axes):
            if axis.edges is not None:
                middles = (np.append(0, axis.edges[:-1]) + axis.edges) / 2
                points[:, column] = middles[axis.edges.searchsorted(points[:, column])]
        branches = (points[:, :1] * len(self.branches)).astype(int)
        return np.where((self._branch_of == branches) | (self._branch_of < 0), points, _INACTIVE)


def _axis(branch: int, name: str, values: Any) -> _Axis:
    if hasattr(values, "pmf") and np.ptp(values.support()) < _MAX_LISTED:
        low, high = values.support()
        listed = [n for n in range(int(low), int(high) + 1) if values.pmf(n) > 0]
        return _Axis(branch, name, listed, values.cdf(listed), True)
    if hasattr(values, "ppf"):
        return _Axis(branch, name, values, None, True)
    if hasattr(values, "rvs"):
        random_state = np.random.RandomState(0)
        values = [values.rvs(random_state=random_state) for _ in range(_MAX_LISTED)]
    if isinstance(values, str) or not isinstance(values, Sequence | np.ndarray) or not len(values):
        raise ValueError(f"{name!r} needs a non-empty list or a distribution, not {values!r}.")
    numeric = all(isinstance(value, Real) for value in values)
    listed = sorted(values) if numeric else list(values)
    edges = np.arange(1, len(listed) + 1) / len(listed)
    return _Axis(branch, name, listed, edges, numeric and len(listed) > 4)


def _value(axis: _Axis, quantile: float) -> Any:
    if axis.edges is not None:
        value = axis.values[axis.edges.searchsorted(quantile)]
        return value.item() if isinstance(value, np.generic) else value
    return (int if hasattr(axis.values, "pmf") else float)(axis.values.ppf(quantile))


def _quantile(axis: _Axis, setting: Setting) -> float:
    if axis.name not in setting:
        return 0.5 if axis.edges is None else 0.0
    value = setting[axis.name]
    if axis.edges is None:
        return float(axis.values.cdf(value))
    return axis.edges[axis.values.index(value)] - 1e-9 if value in axis.values else np.nan
