"""Collecting scores, and the `cv_results_` table."""

import warnings
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from joblib.logger import short_format_time
from sklearn.exceptions import FitFailedWarning

from fasttune.search.scoring import SINGLE
from fasttune.sweeps.protocol import Setting
from fasttune.sweeps.runner import Pass


class Results:
    """The scores, times and errors of the passes so far."""

    def __init__(self, candidates: list[Setting], n_splits: int, error_score: Any) -> None:
        self.candidates, self.error_score = candidates, error_score
        self.shape = (len(candidates), n_splits)
        self.times = {"fit_time": np.zeros(self.shape), "score_time": np.zeros(self.shape)}
        self.scores: dict[tuple[str, str], np.ndarray] = {}
        self.named: dict[str, None] = {}  # the metrics that came by name, in order
        self.errors: Counter[str] = Counter()

    def add(self, done: Pass, split: int) -> None:
        cells = np.array(done.all_candidates), split
        places = np.r_[: len(done.candidates), [*done.twins.values()]].astype(int)
        for name, times in self.times.items():
            times[cells] += getattr(done, name) / len(places)
        if done.error:
            self.errors[done.error] += len(places)
        for side, found in (done.found or {}).items():
            if isinstance(found, dict):
                self.named |= dict.fromkeys(found)
            for metric, scores in (found if isinstance(found, dict) else {SINGLE: found}).items():
                self._scores_of(side, metric)[cells] = scores[places] if np.ndim(scores) else scores

    def _scores_of(self, side: str, metric: str) -> np.ndarray:
        if (side, metric) not in self.scores:
            failed = np.nan if self.error_score == "raise" else self.error_score
            self.scores[side, metric] = np.full(self.shape, failed, np.float64)
        return self.scores[side, metric]

    def leader(self, metric: str, n_splits: int) -> Setting:
        """The best candidate on the first splits."""
        means = self._scores_of("test", metric)[:, :n_splits].mean(axis=1)
        return self.candidates[np.argsort(-means, kind="stable")[0]]

    def describe(self, candidate: int, split: int, with_scores: bool, sides: Sequence[str]) -> str:
        """The line for one finished fit that `verbose` asks for, in scikit-learn's form."""
        cell, setting = (candidate, split), self.candidates[candidate]
        text = ", ".join(f"{name}={setting[name]}" for name in sorted(setting))
        text += ";" if setting else ""
        for metric in (sorted(self.named) or [SINGLE]) if with_scores else ():
            scores = [f"{side}={self._scores_of(side, metric)[cell]:.3f}" for side in sides[::-1]]
            if self.named:
                text += f" {metric}: ({', '.join(scores)})"
            elif len(scores) > 1:
                text += f", score=({', '.join(scores)})"
            else:
                text += f", score={scores[0].removeprefix('test=')}"
        text += f" total time={short_format_time(sum(t[cell] for t in self.times.values()))}"
        start = f"[CV {split + 1}/{self.shape[1]}] END " if with_scores else "[CV] END "
        return start + text.rjust(80 - len(start), ".")

    def report_failures(self) -> None:
        """Warn if some fits failed, and raise if all did. Programs match scikit-learn's words."""
        failed, total = self.errors.total(), self.shape[0] * self.shape[1]
        causes = "error_score='raise' stops at the first.\n" + "\n".join(
            f"{n} fits failed with the following error:\n{error}"
            for error, n in self.errors.items()
        )
        if failed == total:
            raise ValueError(
                f"All the {total} fits failed. Perhaps your model is misconfigured; {causes}"
            )
        if failed:
            warnings.warn(
                f"{failed} fits failed out of a total of {total}. The score on these train-test "
                f"partitions for these parameters will be set to {self.error_score}; {causes}",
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
    for name in dict.fromkeys(chain.from_iterable(candidates)):
        given = [setting[name] for setting in candidates if name in setting]
        present = np.ones(len(candidates), bool)
        if len(given) < len(candidates):
            present[:] = [name in setting for setting in candidates]
        are_numbers = all(
            issubclass(kind, int | float | np.number | np.bool_) for kind in {*map(type, given)}
        )
        values = np.array(given) if are_numbers else np.fromiter(given, object, len(given))
        column = np.empty(len(candidates), values.dtype)
        column[present] = values
        columns[f"param_{name}"] = np.ma.MaskedArray(column, ~present)
    return columns
