"""The folds that all arms share, each prepared once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fasttune.tables.columns import Table
from fasttune.tables.encoders import Preparation

Split = tuple[np.ndarray, np.ndarray]  # training rows, validation rows

_CACHE_BYTES = 2**29


class Fold(NamedTuple):
    preparation: Preparation
    X: Any
    y: np.ndarray
    X_valid: Any
    y_valid: np.ndarray


def stratified_splits(y: np.ndarray, n_folds: int, seed: int) -> list[Split]:
    """Deal each class's rows round the folds. Unlike `StratifiedKFold`, any class may be tiny."""
    shuffled = np.random.default_rng(seed).permutation(len(y))
    fold_of = np.empty(len(y), int)
    fold_of[shuffled[np.argsort(y[shuffled], kind="stable")]] = np.arange(len(y)) % n_folds
    return [
        (np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold))
        for fold in range(min(n_folds, len(y)))
    ]


def sample_rows(y: np.ndarray, n_rows: int, seed: int) -> np.ndarray:
    """About `n_rows` of the rows, in order, with every class among them."""
    if n_rows >= len(y):
        return np.arange(len(y))
    drawn = np.random.default_rng(seed).choice(len(y), n_rows, replace=False)
    return np.union1d(drawn, np.unique(y, return_index=True)[1])


class Folds:
    """A table, its class numbers and their splits."""

    def __init__(self, table: Table, y: np.ndarray, splits: Sequence[Split]) -> None:
        self.table, self.y, self.splits = table, y, splits
        self._cache: dict[tuple[str, int | None], Fold] = {}

    def prepared(self, kind: str, fold: int | None) -> Fold:
        """A split in one of `PREPARATIONS`. With None, all rows train and none validate."""
        found = self._cache.pop((kind, fold), None) or self._prepare(kind, fold)
        while sum(_bytes(kept.X) for kept in self._cache.values()) > _CACHE_BYTES:
            del self._cache[next(iter(self._cache))]  # the one that was used longest ago
        self._cache[kind, fold] = found
        return found

    def _prepare(self, kind: str, fold: int | None) -> Fold:
        if fold is None:
            preparation = Preparation.learn(kind, self.table, self.y)
            return Fold(preparation, preparation.apply(self.table), self.y, None, self.y[:0])
        train, valid = self.splits[fold]
        training = self.table.take(train)
        preparation = Preparation.learn(kind, training, self.y[train])
        X, X_valid = preparation.apply(training), preparation.apply(self.table.take(valid))
        return Fold(preparation, X, self.y[train], X_valid, self.y[valid])


def _bytes(X: Any) -> int:
    if sparse.issparse(X):
        return 12 * X.nnz
    return getattr(X, "nbytes", None) or 8 * getattr(X, "size", len(X))
