"""From probabilities to risks, under any scorer."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from fasttune.metrics.scores import score_recorded
from fasttune.tables.splits import Split


class Risk:
    """A risk is how far a score falls short of that of perfect answers.

    `splits` keeps those on which the score is defined: AUC, for one, needs both classes.
    """

    def __init__(
        self, scoring: Any, classes: np.ndarray, X: Any, y: np.ndarray, splits: Sequence[Split]
    ) -> None:
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be one scorer or its name, not {scoring!r}.")
        scoring = scoring or "accuracy"
        get_scorer(scoring)  # Names a misspelt one.
        self.classes, self.X, self.y, self._scoring = classes, X, y, scoring
        self._wants_rows, self.is_accuracy = not isinstance(scoring, str), scoring == "accuracy"
        self.shares = np.bincount(y, minlength=len(classes)) / len(y)
        self.splits, ends, errors = [], [], []
        for split in splits:
            perfect = y[split[1], None] == np.arange(len(classes))
            extremes = np.array([perfect, np.broadcast_to(self.shares, perfect.shape)], np.float32)
            try:
                scores = self._scores(extremes, split[1])
            except ValueError as error:
                errors.append(error)
                continue
            if np.isfinite(scores).all():
                self.splits.append(split)
                ends.append(scores)
        if not ends:
            raise errors[0] if errors else ValueError(f"{scoring} is undefined on every fold.")
        self.perfect_score, guessing = np.mean(ends, axis=0)
        self.of_guessing = (
            float(self.perfect_score - guessing) if guessing < self.perfect_score else 1.0
        )
        self.rows = np.concatenate([valid for _, valid in self.splits])

    def on_fold(self, variants: np.ndarray, fold: int) -> np.ndarray:
        """One for each of the (variants, the fold's validation rows, classes) probabilities."""
        risks = self.perfect_score - self._scores(variants, self.splits[fold][1])
        return np.where(np.isfinite(risks), risks, self.of_guessing)

    def by_fold(self, variants: np.ndarray) -> np.ndarray:
        """(folds, variants) risks, of probabilities for all of `rows`."""
        ends = np.cumsum([len(valid) for _, valid in self.splits])
        parts = np.split(variants, ends[:-1], axis=1)
        return np.array([self.on_fold(part, fold) for fold, part in enumerate(parts)])

    def _scores(self, variants: np.ndarray, rows: np.ndarray) -> np.ndarray:
        X = _safe_indexing(self.X, rows) if self._wants_rows else None
        exact = (own / own.sum(axis=1, keepdims=True, dtype=np.float64) for own in variants)
        answers = variants.argmax(axis=2), exact
        with warnings.catch_warnings(action="ignore"):
            return score_recorded(self._scoring, self.classes, self.y[rows], *answers, X)
