"""Learners on one data set's folds, as every search in these experiments sees them.

A setting names its learner under "learner", so one arm's space is a part of the joint space.
"""

import signal
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from math import inf
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.feature_selection import f_classif

from fasttune.bandit.arm import Arm
from fasttune.bandit.folds import Folds, draw_rows
from fasttune.bandit.racing import TrialFailed
from fasttune.bandit.space import Setting
from fasttune.bandit.talk_arms import talk_arms
from fasttune.c45.classifier import C45Classifier
from fasttune.experiments.talk.datasets import Holdout
from fasttune.experiments.talk.wide_arms import SCALERS, wide_arms
from fasttune.tables.columns import Columns, Table
from fasttune.tables.encoders import Preparation


class Problem:
    """`seconds` adds up the CPU time of the fits. One that takes more than `limit` fails."""

    arms: dict[str, Arm]
    n_folds: int

    def __init__(
        self,
        data: Holdout,
        seed: int,
        limit: float = inf,
        clock: Callable[[], float] = time.process_time,
    ) -> None:
        self.data, self.seed, self.limit, self.clock = data, seed, limit, clock
        self.seconds = 0.0
        self._test_errors: dict[str, int] = {}

    @property
    def majority_risk(self) -> float:
        """The error of always answering the commonest class."""
        return float(1 - np.bincount(self.data.y).max() / len(self.data.y))

    def space(self, learners: Iterable[str]) -> list[dict[str, Any]]:
        spaces = {name: self.arms[name].space for name in learners}
        return [
            {"learner": [name], **branch}
            for name, space in spaces.items()
            for branch in ([space] if isinstance(space, Mapping) else space)
        ]

    def first_settings(self, learners: Iterable[str]) -> list[Setting]:
        return [{"learner": name, **first} for name in learners for first in self.arms[name].first]

    def error(self, setting: Setting, fold: int) -> float:
        start = self.clock()
        try:
            with _stopped_after(self.limit):
                error = float(self._mistakes(setting, fold).mean())
        except (Exception, _OutOfTime) as cause:
            raise TrialFailed("failed", repr(cause)) from cause
        finally:
            self.seconds += min(cost := self.clock() - start, self.limit)
        if cost > self.limit:
            raise TrialFailed("failed", "It ended after its time limit.")
        return error

    def test_errors(self, setting: Setting | None) -> int:
        """After a fit on all training rows. With no model, the answer is the commonest class."""
        if (key := repr(setting)) not in self._test_errors:
            self._test_errors[key] = self.data.errors(np.bincount(self.data.y).argmax())
            if setting is not None:
                with suppress(ValueError):  # A perceptron's weights can diverge.
                    self._test_errors[key] = int(self._mistakes(setting, None).sum())
        return self._test_errors[key]

    def _mistakes(self, setting: Setting, fold: int | None) -> np.ndarray:
        own = dict(setting)
        arm = self.arms[own.pop("learner")]
        X, y, X_scored, y_scored = self._rows(arm, own, fold)
        with (
            warnings.catch_warnings(action="ignore"),  # A search is bound to try poor settings.
            config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            return arm.learner_at(own, self.seed).fit(X, y).predict(X_scored) != y_scored

    def _rows(self, arm: Arm, setting: Setting, fold: int | None) -> tuple[Any, ...]:
        """X and y to fit on and to score: a fold's, or with None the training and test rows.

        It takes the parameters of the preparation out of `setting`.
        """
        raise NotImplementedError


class SixLearners(Problem):
    """The talk's learners, on all the training rows."""

    n_folds = 5

    def __init__(self, data: Holdout, seed: int, *timing: Any) -> None:
        super().__init__(data, seed, *timing)
        self.arms = talk_arms()
        self.columns, table = Columns.learn(data.X)
        self.folds = Folds(table, data.y, data.folds(self.n_folds, seed))

    def warm_up(self) -> None:
        """Prepare the folds and load compiled code, so that no search is charged for either."""
        for arm in self.arms.values():
            for fold in range(self.n_folds):
                prepared = self.folds.prepared(arm.preparation, fold)
            few = np.unique(prepared.y, return_index=True)[1].repeat(3)
            X = getattr(prepared.X, "iloc", prepared.X)[few]
            with warnings.catch_warnings(action="ignore"):
                arm.learner_at(arm.first[0], self.seed).fit(X, prepared.y[few]).predict(X)

    def _rows(self, arm: Arm, setting: Setting, fold: int | None) -> tuple[Any, ...]:
        prepared = self.folds.prepared(arm.preparation, fold)
        if fold is not None:
            return prepared.X, prepared.y, prepared.X_valid, prepared.y_valid
        X_test = prepared.preparation.apply(self.columns.encode(self.data.X_test))
        return prepared.X, prepared.y, X_test, self.data.y_test


class TwentyLearners(Problem):
    """Wide spaces on a sample of the training rows, so that a fit takes milliseconds."""

    n_folds, max_rows, max_columns = 3, 600, 64

    def __init__(self, data: Holdout, seed: int, *timing: Any) -> None:
        data = data.training_on(draw_rows(data.y, self.max_rows, seed))
        super().__init__(data, seed, *timing)
        self.arms = wide_arms()
        (columns, table), y = Columns.learn(data.X), data.y
        self._scaled: dict[int | None, dict[str, tuple[np.ndarray, ...]]] = {
            fold: self._scale(table.take(train), y[train], table.take(valid), y[valid])
            for fold, (train, valid) in enumerate(data.folds(self.n_folds, seed))
        }
        self._scaled[None] = self._scale(table, y, columns.encode(data.X_test), data.y_test)
        X = self._scaled[None]["standard"][0]
        C45Classifier().fit(X, y).predict(X)  # No search is charged for loading compiled code.

    def _scale(
        self, table: Table, y: np.ndarray, scored: Table, y_scored: np.ndarray
    ) -> dict[str, tuple[np.ndarray, ...]]:
        """The rows under each scaling, with the columns that tell most about the label first."""
        preparation = Preparation.learn("dense", table, y)
        X, X_scored = (
            preparation.apply(table, y).astype(float),
            preparation.apply(scored).astype(float),
        )
        with warnings.catch_warnings(action="ignore"):  # A constant column has no F statistic.
            best = np.argsort(-np.nan_to_num(f_classif(X, y)[0]), kind="stable")[: self.max_columns]
        scalers = {name: scaler().fit(X[:, best]) for name, scaler in SCALERS.items()}
        return {
            name: (scaler.transform(X[:, best]), y, scaler.transform(X_scored[:, best]), y_scored)
            for name, scaler in scalers.items()
        }

    def _rows(self, arm: Arm, setting: Setting, fold: int | None) -> tuple[Any, ...]:
        X, y, X_scored, y_scored = self._scaled[fold][setting.pop("scaling")]
        width = max(1, round(setting.pop("columns") * X.shape[1]))
        X, X_scored = (np.ascontiguousarray(part[:, :width]) for part in (X, X_scored))
        return X, y, X_scored, y_scored


_RETRY_SECONDS = 0.001


class _OutOfTime(BaseException):
    """Not an `Exception`, so that no learner catches it."""


@contextmanager
def _stopped_after(cpu_seconds: float) -> Iterator[None]:
    """A limit needs the main thread, and acts as soon as the learner's own Python code runs."""
    if cpu_seconds == inf:
        yield
        return

    def stop(_: int, frame: Any) -> None:
        # Other code, such as threadpoolctl's, may just have taken a lock that it would then keep.
        if frame.f_globals.get("__name__", "").startswith(("sklearn.", "scipy.", "numpy.")):
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise _OutOfTime

    signal.signal(signal.SIGPROF, stop)
    try:
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds, _RETRY_SECONDS)
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
