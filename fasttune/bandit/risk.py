"""From probabilities to risks, under any scorer."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit
from sklearn.metrics import get_scorer
from sklearn.utils import _safe_indexing

from fasttune.bandit.model import Thresholds
from fasttune.metrics.intervals import needs_probabilities
from fasttune.metrics.scores import score_recorded
from fasttune.tables.labels import class_sizes, indicators
from fasttune.tables.splits import Split

# Of thresholds that score alike, the earlier is chosen.
_LEVELS = (0.5, 0.45, 0.4, 0.35, 0.3, 0.25, 0.2, 0.15, 0.1, 0.05, 0.6, 0.7, 0.8)
_SHARE_POWERS = (0, 0.15, 0.3, 0.5)  # A threshold's odds go with its label's share to this power.


class Risk:
    """A risk is how far a score falls short of that of perfect answers.

    `splits` keeps those on which the score is defined: AUC, for one, needs both classes.
    """

    def __init__(
        self, scoring: Any, classes: np.ndarray, X: Any, y: np.ndarray, splits: Sequence[Split]
    ) -> None:
        if not (scoring is None or isinstance(scoring, str) or callable(scoring)):
            raise ValueError(f"scoring must be one scorer or its name, not {scoring!r}.")
        scoring = scoring or ("accuracy" if y.ndim == 1 else "f1_micro")
        get_scorer(scoring)  # Names a misspelt one.
        self.classes, self.X, self.y, self._scoring = classes, X, y, scoring
        self._wants_rows, self.is_accuracy = not isinstance(scoring, str), scoring == "accuracy"
        self.shares = class_sizes(y, len(classes)) / len(y)
        self.splits, ends, errors = [], [], []
        for split in splits:
            perfect = indicators(y[split[1]], len(classes))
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
        exact = (own / own.sum(axis=1, keepdims=True, dtype=np.float64) for own in variants)
        return self._score(self._scoring, rows, variants.argmax(axis=2), exact)

    def _score(self, scoring: Any, rows: np.ndarray, winners: Any, proba: Any) -> np.ndarray:
        X = _safe_indexing(self.X, rows) if self._wants_rows else None
        with warnings.catch_warnings(action="ignore"):
            return score_recorded(scoring, self.classes, self.y[rows], winners, proba, X)


class LabelRisk(Risk):
    """For an indicator matrix. Probabilities are judged at the threshold that suits them best."""

    def best_thresholds(self, proba: np.ndarray) -> tuple[Thresholds, np.ndarray]:
        """The thresholds for probabilities of all of `rows`, and the risk on each fold."""
        tried = [rule for power in _SHARE_POWERS for rule in self._thresholds(power)]
        scoring = "f1_micro" if self._ignores_thresholds else self._scoring
        ends = np.cumsum([len(valid) for _, valid in self.splits])
        parts = zip(np.split(proba, ends[:-1]), self.splits, strict=True)
        scores = np.array([self._at(tried, scoring, part, valid) for part, (_, valid) in parts])
        best = np.nan_to_num(scores, nan=-np.inf).mean(axis=0).argmax()
        if self._ignores_thresholds:
            return tried[best], self.by_fold(proba[None])[:, 0]
        return tried[best], self.perfect_score - scores[:, best]

    @property
    def _ignores_thresholds(self) -> bool:
        return isinstance(self._scoring, str) and needs_probabilities(self._scoring)

    def _thresholds(self, power: float) -> list[Thresholds]:
        """One for each level, which is the threshold of a label of typical share."""
        sizes = np.log(self.shares.clip(1 / len(self.y)))
        shifts = power * (sizes - np.average(sizes, weights=self.shares))
        at_least_one = bool(self.y.any(axis=1).all())
        return [
            Thresholds(expit(logit(level) + shifts).round(4), at_least_one) for level in _LEVELS
        ]

    def _scores(self, variants: np.ndarray, rows: np.ndarray) -> np.ndarray:
        tried = self._thresholds(0)[: 1 if self._ignores_thresholds else None]
        return np.array([self._at(tried, self._scoring, own, rows).max() for own in variants])

    def _at(
        self, tried: list[Thresholds], scoring: Any, proba: np.ndarray, rows: np.ndarray
    ) -> Any:
        given = [thresholds.give(proba) for thresholds in tried]
        return self._score(scoring, rows, given, [proba] * len(tried))
