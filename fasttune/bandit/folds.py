"""The rows that a search learns from, and the folds that all arms share, each prepared once."""

import warnings
from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import _safe_indexing, indexable

from fasttune.bandit.text_budget import affordable_folds
from fasttune.tables.columns import Columns, Table
from fasttune.tables.copies import find_copies
from fasttune.tables.encoders import Preparation
from fasttune.tables.leaks import leaking_columns, note_on_leaks
from fasttune.tables.splits import Split, strata, stratified_splits

MANY_CLASSES = 100
_FOLDS = 5
_PROBABILITIES_A_SECOND = 300_000
_CELLS_A_SECOND = 500_000  # Beyond this, not even one trial of each arm would end.
_ALWAYS_USED_ROWS = 50_000
_WORDS_OF_A_TEXT = 30
_RARE_ROWS = 100
_CACHE_BYTES = 2**29


class TrainingRows(NamedTuple):
    columns: Columns
    table: Table
    classes: np.ndarray
    y: np.ndarray  # class numbers, or an indicator matrix
    rows: np.ndarray  # those of X that are used
    splits: list[Split]
    has_independent_rows: bool  # whether any row may validate a model fitted on any other

    @property
    def allows_out_of_bag(self) -> bool:
        return self.has_independent_rows and self.y.ndim == 1


class PreparedFold(NamedTuple):
    preparation: Preparation
    X: Any
    y: np.ndarray
    X_valid: Any
    y_valid: np.ndarray


def training_rows(
    X: Any, classes: np.ndarray, y: np.ndarray, groups: Any, cv: Any, seconds: float, seed: int
) -> TrainingRows:
    """Type and split the rows, or a sample of them if there are too many for the time."""
    if not isinstance(X, str | bytes):
        X, y, groups = indexable(X, y, groups)
    rows, most = np.arange(len(y)), max(_ALWAYS_USED_ROWS, _CELLS_A_SECOND * seconds / _width(X))
    if cv is None and len(y) > most:
        rows = draw_rows(y, int(most), seed)
        note = f"The time budget is enough for only {len(rows):,} of the {len(y):,} rows."
        warnings.warn(note, stacklevel=3)
        X, y = _safe_indexing(X, rows), y[rows]
        groups = None if groups is None else _safe_indexing(groups, rows)
    columns, table = Columns.learn(X)
    is_ours = cv is None and groups is None
    copies = _copies(table, columns) if is_ours else None
    splits = _split(X, y, groups, copies, cv, seed)
    if cv is None:
        texts = table.texts if columns.is_text else None
        splits = affordable_splits(splits, y, texts, len(classes), seconds)
    has_names = isinstance(X, pd.DataFrame) and len(columns.names) > 1
    if has_names and (names := leaking_columns(columns.values(table), y, copies)):
        warnings.warn(note_on_leaks(names, "leave it out of X"), stacklevel=3)
    # The calling process weighs every probability, and unlike a worker it cannot be cut short.
    room = ceil(_PROBABILITIES_A_SECOND * seconds / len(classes) / len(splits))
    is_cut = len(classes) > MANY_CLASSES and any(len(valid) > room for _, valid in splits)
    if is_cut:
        rng = np.random.default_rng(seed)
        splits = [(train, np.sort(rng.permutation(valid)[:room])) for train, valid in splits]
    is_independent = is_ours and copies is None and not is_cut
    return TrainingRows(columns, table, classes, y, rows, splits, is_independent)


def _copies(table: Table, columns: Columns) -> np.ndarray | None:
    """Numbers that copies share, if there are copies, and enough different rows to fill folds."""
    copies = find_copies(table, columns)
    return copies if copies is not None and 2 * _FOLDS <= copies.max() + 1 < len(copies) else None


def _width(X: Any) -> float:
    if sparse.issparse(X):
        return X.nnz / X.shape[0] + 1
    return max(X.shape[1], 1) if len(getattr(X, "shape", ())) == 2 else _WORDS_OF_A_TEXT


def _split(
    X: Any, y: np.ndarray, groups: Any, copies: np.ndarray | None, cv: Any, seed: int
) -> list[Split]:
    if groups is not None and (cv is None or isinstance(cv, int | np.integer)):
        n_folds = min(_FOLDS, len(set(groups))) if cv is None else cv
        splits = list(GroupKFold(n_folds, shuffle=True, random_state=seed).split(X, y, groups))
    elif cv is None:
        splits = stratified_splits(y, _FOLDS, seed, copies)
    elif y.ndim == 2 and isinstance(cv, int | np.integer):  # scikit-learn would not stratify.
        splits = stratified_splits(y, check_cv(cv).get_n_splits(), seed)
    else:
        splits = list(check_cv(cv, y, classifier=True).split(X, y, groups))
    every = np.arange(len(y))
    if not splits or not all(len(every[part]) for split in splits for part in split):
        raise ValueError("cv gave no splits, or a split with no rows on one side.")
    return [(every[train], every[valid]) for train, valid in splits]


def affordable_splits(
    splits: list[Split], y: np.ndarray, texts: Sequence[str] | None, n_classes: int, seconds: float
) -> list[Split]:
    """The first of the splits. Past so many, more trials are worth more than more folds.

    A rare class calls for more, or a long search would be choosing on a handful of its rows.
    """
    to_see_the_rarest = _RARE_ROWS * len(y) / np.unique(strata(y), return_counts=True)[1].min()
    n_rows = max(600 * seconds**0.5, min(to_see_the_rarest, 600 * seconds))
    splits = splits[: ceil(n_rows / len(splits[0][1]))]
    return splits[: affordable_folds(texts, n_classes, seconds)] if texts else splits


def draw_rows(y: np.ndarray, n_rows: int, seed: int) -> np.ndarray:
    """About `n_rows` of the rows, in order, with every class among them."""
    if n_rows >= len(y):
        return np.arange(len(y))
    drawn = np.random.default_rng(seed).choice(len(y), n_rows, replace=False)
    firsts = y.argmax(axis=0) if y.ndim == 2 else np.unique(y, return_index=True)[1]
    return np.union1d(drawn, firsts)


class Folds:
    """A table, its class numbers and their splits."""

    def __init__(self, table: Table, y: np.ndarray, splits: Sequence[Split]) -> None:
        self.table, self.y, self.splits = table, y, splits
        self._cache: dict[tuple[str, int | None], PreparedFold] = {}

    def prepared(self, kind: str, fold: int | None) -> PreparedFold:
        """A split in one of `PREPARATIONS`. With None, all rows train and none validate."""
        found = self._cache.pop((kind, fold), None) or self._prepare(kind, fold)
        while sum(_bytes(kept.X) for kept in self._cache.values()) > _CACHE_BYTES:
            del self._cache[next(iter(self._cache))]  # the one that was used longest ago
        self._cache[kind, fold] = found
        return found

    def _prepare(self, kind: str, fold: int | None) -> PreparedFold:
        if fold is None:
            preparation = Preparation.learn(kind, self.table, self.y)
            return PreparedFold(
                preparation, preparation.apply(self.table, self.y), self.y, None, self.y[:0]
            )
        train, valid = self.splits[fold]
        training = self.table.take(train)
        preparation = Preparation.learn(kind, training, self.y[train])
        X = preparation.apply(training, self.y[train])
        X_valid = preparation.apply(self.table.take(valid))
        return PreparedFold(preparation, X, self.y[train], X_valid, self.y[valid])


def _bytes(X: Any) -> int:
    if sparse.issparse(X):
        return 12 * X.nnz
    return getattr(X, "nbytes", None) or 8 * getattr(X, "size", len(X))
