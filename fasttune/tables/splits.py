"""Splits that keep copies, and groups, on one side: stratified, or forward in time."""

from typing import NamedTuple

import numpy as np
import pandas as pd

HELD_OUT_PARTS = 5  # One part in five is held out.
type Split = tuple[np.ndarray, np.ndarray]  # training rows, validation rows


class Plan(NamedTuple):
    """Which rows choose the model and which judge it."""

    train: np.ndarray  # row positions
    test: np.ndarray
    folds: list[Split]  # positions within `train`
    units: np.ndarray  # (rows,) the group or text of each row, numbered in random order
    withheld: int  # rows left out of `train` because their text or group is also in `test`
    is_tied: bool  # whether copies, groups or time forbid other folds than these
    ties: list[np.ndarray]  # the groups and the copies of `train`, where there are any


def plan_splits(
    labels: np.ndarray,
    copies: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    is_test: np.ndarray | None = None,
    n_folds: int = 5,
    seed: int = 0,
    times: np.ndarray | None = None,
) -> Plan:
    """Hold out a fifth of the rows, or those of `is_test`, and cut the rest into folds.

    `labels`, `copies` and `groups` number each row's class, text and group from 0. Whole groups are
    dealt, or without groups whole texts. A text that still lands on both sides leaves the training
    side: joining its groups instead would let one stock phrase chain every customer together.

    `labels` may also be an indicator matrix; see `strata`.

    With `times`, the latest rows are held out, and each fold trains on the rows before its own.
    """
    labels = strata(labels)
    ties = [numbers for numbers in (groups, copies) if numbers is not None]
    units = ties[0] if ties else np.arange(len(labels))
    units = np.random.default_rng(seed).permutation(units.max() + 1)[units]
    if is_test is None:
        is_test = (
            _hold_out(units, labels) if times is None else _periods(times, HELD_OUT_PARTS) == 0
        )
    train, test = _separate(is_test, ties)
    ties = [numbers[train] for numbers in ties]
    if times is None:
        folds = _folds(_deal(units[train], labels[train], n_folds), ties)
    else:
        folds = _forward_folds(times[train], labels[train], ties, n_folds)
    if not (len(test) and folds and all(len(fitted) for fitted, _ in folds)):
        kind = "times" if times is not None else "rows" if groups is None else "groups"
        raise ValueError(
            f"There are too few different {kind} to train on some and score on others. "
            "Give each class several, and none that a test file repeats."
        )
    is_tied = times is not None or groups is not None or len(np.unique(units)) < len(units)
    return Plan(train, test, folds, units, len(labels) - len(train) - len(test), is_tied, ties)


def redeal_folds(plan: Plan, labels: np.ndarray, random: np.random.Generator) -> list[Split]:
    """Other folds of the plan's training rows, under the same rules. They ignore time."""
    units = random.permutation(plan.units.max() + 1)[plan.units[plan.train]]
    return _folds(_deal(units, strata(labels)[plan.train], len(plan.folds)), plan.ties)


def sample_rows(rows: np.ndarray, labels: np.ndarray, size: int, seed: int) -> np.ndarray:
    """About `size` of the rows, with the classes in proportion and none left out."""
    shuffled = np.random.default_rng(seed).permutation(rows)
    classes = pd.Series(strata(labels[shuffled]))
    by_class = classes.groupby(classes)
    is_drawn = by_class.cumcount() * len(rows) < by_class.transform("size") * size
    return np.sort(shuffled[is_drawn])


def stratified_splits(
    labels: np.ndarray, n_folds: int, seed: int, copies: np.ndarray | None = None
) -> list[Split]:
    """Deal each class's rows round the folds. Unlike `StratifiedKFold`, any class may be tiny.

    Rows with the same number in `copies` are dealt as one.
    """
    units = np.arange(len(labels)) if copies is None else copies
    shuffled = np.random.default_rng(seed).permutation(units.max() + 1).argsort()
    return _folds(_deal(shuffled[units], strata(labels), n_folds), [])


def strata(labels: np.ndarray) -> np.ndarray:
    """Class numbers as they are. A row of an indicator matrix counts as its rarest label."""
    if labels.ndim == 1:
        return labels
    rarest_first = np.argsort(labels.sum(axis=0), kind="stable")
    rarest = rarest_first[labels[:, rarest_first].argmax(axis=1)]
    return np.where(labels.any(axis=1), rarest, labels.shape[1])


def _folds(parts: np.ndarray, ties: list[np.ndarray]) -> list[Split]:
    return [_separate(parts == part, ties) for part in np.unique(parts)]


def _periods(times: np.ndarray, n_periods: int) -> np.ndarray:
    """Each row's period, counted back from 0 for the latest. Equal times share theirs."""
    _, places, sizes = np.unique(-times, return_inverse=True, return_counts=True)
    middles = sizes.cumsum() - sizes / 2
    periods = (middles * n_periods / len(times)).astype(int)
    return np.unique(periods, return_inverse=True)[1][places]


def _forward_folds(
    times: np.ndarray, labels: np.ndarray, ties: list[np.ndarray], n_folds: int
) -> list[Split]:
    """The latest fold first. A fold whose past holds a single class is left out."""
    if not len(times):
        return []
    periods, folds = _periods(times, n_folds + 1), []
    for period in range(periods.max()):
        others, scored = _separate(periods == period, ties)
        past = others[periods[others] > period]
        if len(np.unique(labels[past])) > 1:
            folds.append((past, scored))
    return folds


def _deal(units: np.ndarray, labels: np.ndarray, n_parts: int) -> np.ndarray:
    """Each row's part. Units go round the parts class by class, the largest first."""
    _, first, unit_of_row, sizes = np.unique(
        units, return_index=True, return_inverse=True, return_counts=True
    )
    parts = np.empty(len(sizes), np.int64)
    parts[np.lexsort((-sizes, labels[first]))] = np.arange(len(sizes)) % n_parts
    return parts[unit_of_row]


def _hold_out(units: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Mark the part that is nearest to its due size, less any class's only unit."""
    parts = _deal(units, labels, HELD_OUT_PARTS)
    spread = pd.Series(units).groupby(labels).transform("nunique").to_numpy()
    can_leave = np.isin(units, units[spread > 1])
    sizes = np.bincount(parts[can_leave], minlength=HELD_OUT_PARTS)
    misfit = np.where(sizes > 0, np.abs(sizes - len(units) / HELD_OUT_PARTS), np.inf)
    return can_leave & (parts == misfit.argmin())


def _separate(scored: np.ndarray, ties: list[np.ndarray]) -> Split:
    """The rows that share no tie with a scored row, and the scored rows."""
    barred = scored.copy()
    for numbers in ties:
        barred |= np.isin(numbers, numbers[scored])
    return np.flatnonzero(~barred), np.flatnonzero(scored)
