"""Collecting scores, and the `cv_results_` table."""

import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import FitFailedWarning

from fasttune.search.scoring import SINGLE
from fasttune.sweeps.protocol import Setting


class Outcome(NamedTuple):
    """What some candidates scored on one split. The times are for all of them together."""

    candidates: list[int]
    split: int
    scores: dict[str, Any]  # "test" and perhaps "train" -> {metric: scores}, or a bare score
    fit_time: float
    score_time: float = 0.0
    error: str | None = None
    deferred: bool = False  # The sweep could not share, and the candidates are still to be fitted.


class Results:
    """The outcomes so far."""

    def __init__(self, candidates: list[Setting], n_splits: int, error_score: Any) -> None:
        self.candidates, self.error_score = candidates, error_score
        self.shape = (len(candidates), n_splits)
        self.times = {"fit_time": np.zeros(self.shape), "score_time": np.zeros(self.shape)}
        self.scores: dict[tuple[str, str], np.ndarray] = {}
        self.named: dict[str, None] = {}  # the metrics that came by name, in order
        self.errors: Counter[str] = Counter()

    def add(self, outcome: Outcome) -> None:
        cells = np.array(outcome.candidates), outcome.split
        for name, times in self.times.items():
            times[cells] += getattr(outcome, name) / len(outcome.candidates)
        if outcome.error:
            self.errors[outcome.error] += len(outcome.candidates)
        for side, found in outcome.scores.items():
            if isinstance(found, dict):
                self.named |= dict.fromkeys(found)
            for metric, scores in (found if isinstance(found, dict) else {SINGLE: found}).items():
                self._scores_of(side, metric)[cells] = scores

    def _scores_of(self, side: str, metric: str) -> np.ndarray:
        if (side, metric) not in self.scores:
            failed = np.nan if self.error_score == "raise" else self.error_score
            self.scores[side, metric] = np.full(self.shape, failed, np.float64)
        return self.scores[side, metric]

    def describe(self, candidate: int, split: int, with_scores: bool) -> str:
        """The line for one finished fit that `verbose` asks for."""
        cell, setting = (candidate, split), self.candidates[candidate]
        parts = [", ".join(f"{name}={setting[name]}" for name in sorted(setting))]
        if with_scores:
            parts += [f"{side} {name}={x[cell]:.3f}" for (side, name), x in self.scores.items()]
        parts.append(f"total time={sum(times[cell] for times in self.times.values()):.1f}s")
        place = f" {split + 1}/{self.shape[1]}" if with_scores else ""
        return f"[CV{place}] END {'; '.join(parts)}"

    def report_failures(self) -> None:
        """Warn if some fits failed, and raise if all did."""
        failed, total = self.errors.total(), self.shape[0] * self.shape[1]
        causes = "\n".join(f"{n} fits failed with:\n{error}" for error, n in self.errors.items())
        if failed == total:
            raise ValueError(f"All the {total} fits failed.\n{causes}")
        if failed:
            warnings.warn(
                f"{failed} fits failed out of a total of {total}. Their scores are set to "
                f"{self.error_score}; error_score='raise' stops at the first.\n{causes}",
                FitFailedWarning,
                stacklevel=3,
            )

    def table(self, metrics: list[str], sides: tuple[str, ...]) -> dict[str, Any]:
        """`cv_results_`, with scikit-learn's columns in scikit-learn's order."""
        table: dict[str, Any] = {}
        for name, times in self.times.items():
            table |= {f"mean_{name}": times.mean(axis=1), f"std_{name}": times.std(axis=1)}
        table |= _parameter_columns(self.candidates) | {"params": self.candidates}
        for metric in metrics:
            for side in sides:
                table |= _score_columns(side, metric, self._scores_of(side, metric))
        return table


def _score_columns(side: str, metric: str, scores: np.ndarray) -> dict[str, np.ndarray]:
    columns = {f"split{i}_{side}_{metric}": column for i, column in enumerate(scores.T)}
    means = scores.mean(axis=1)
    if not np.isfinite(means).all():
        warnings.warn(f"One or more of the {side} scores are non-finite: {means}", stacklevel=4)
    columns |= {f"mean_{side}_{metric}": means, f"std_{side}_{metric}": scores.std(axis=1)}
    if side == "test":  # NumPy sorts NaN last, which is the rank that a failure gets.
        columns[f"rank_test_{metric}"] = np.sort(-means).searchsorted(-means).astype(np.int32) + 1
    return columns


def _parameter_columns(candidates: list[Setting]) -> dict[str, np.ma.MaskedArray]:
    columns = {}
    for name in dict.fromkeys(name for setting in candidates for name in setting):
        present = np.array([name in setting for setting in candidates])
        given = [setting[name] for setting in candidates if name in setting]
        values = np.fromiter(given, object, len(given))
        if all(
            issubclass(kind, int | float | np.number | np.bool_) for kind in {*map(type, given)}
        ):
            values = np.array(given)
        column = np.empty(len(candidates), values.dtype)
        column[present] = values
        columns[f"param_{name}"] = np.ma.MaskedArray(column, ~present)
    return columns
