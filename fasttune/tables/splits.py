"""Stratified splits that keep a text, and a group, on one side. All take about linear time."""

from typing import Any, NamedTuple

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


def number_texts(texts: list[str], counts: Any) -> np.ndarray:
    """One number per row, shared by texts that hold the same words the same number of times.

    Texts with no words must match as typed, and blank ones match nothing. The numbers follow a
    hash of the words, so the order of the rows does not change a split.
    """
    salt = np.random.default_rng(0).integers(2**64, size=counts.shape[1], dtype=np.uint64)
    hashes = counts.astype(np.uint64) @ salt
    wordless = np.flatnonzero(np.diff(counts.indptr) == 0)
    typed = np.array([texts[row].strip() for row in wordless.tolist()], dtype=object)
    hashes[wordless] = np.where(typed == "", wordless.astype(np.uint64), pd.util.hash_array(typed))
    return np.unique(hashes, return_inverse=True)[1]


def number_rows(X: Any) -> np.ndarray | None:
    """One number per row of a table, shared by rows that agree in every column.

    None where no rows agree, or where most must, as among a few yes-or-no columns. Those are not
    copies, and new rows will agree with them too.
    """
    if isinstance(X, pd.DataFrame):
        hashes = pd.util.hash_pandas_object(X, index=False).to_numpy()
    else:
        hashes = X @ np.random.default_rng(0).random(X.shape[1])
    distinct, numbers = np.unique(hashes, return_inverse=True)
    return numbers if len(hashes) / 5 <= len(distinct) < len(hashes) else None


def plan_splits(
    labels: np.ndarray,
    copies: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    is_test: np.ndarray | None = None,
    n_folds: int = 5,
    seed: int = 0,
) -> Plan:
    """Hold out a fifth of the rows, or those of `is_test`, and cut the rest into folds.

    `labels`, `copies` and `groups` number each row's class, text and group from 0. Whole groups are
    dealt, or without groups whole texts. A text that still lands on both sides leaves the training
    side: joining its groups instead would let one stock phrase chain every customer together.
    """
    ties = [numbers for numbers in (groups, copies) if numbers is not None]
    units = ties[0] if ties else np.arange(len(labels))
    units = np.random.default_rng(seed).permutation(units.max() + 1)[units]
    if is_test is None:
        is_test = _hold_out(units, labels)
    train, test = _separate(is_test, ties)
    parts = _deal(units[train], labels[train], n_folds)
    ties = [numbers[train] for numbers in ties]
    folds = [_separate(parts == part, ties) for part in np.unique(parts)]
    if not (len(test) and folds and all(len(fitted) for fitted, _ in folds)):
        kind = "rows" if groups is None else "groups"
        raise ValueError(
            f"There are too few different {kind} to train on some and score on others. "
            "Give each class several, and none that a test file repeats."
        )
    return Plan(train, test, folds, units, len(labels) - len(train) - len(test))


def stratified_splits(labels: np.ndarray, n_folds: int, seed: int) -> list[Split]:
    """Deal each class's rows round the folds. Unlike `StratifiedKFold`, any class may be tiny."""
    parts = _deal(np.random.default_rng(seed).permutation(len(labels)).argsort(), labels, n_folds)
    return [_separate(parts == part, []) for part in np.unique(parts)]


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
