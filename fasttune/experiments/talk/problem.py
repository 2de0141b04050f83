"""The talk's six learners on one data set's folds, as every search in these experiments sees them.

A setting names its learner under "learner", so one arm's space is a part of the joint space.
"""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fasttune.bandit.folds import Folds
from fasttune.bandit.space import Setting
from fasttune.bandit.talk_arms import error_rate, talk_arms
from fasttune.experiments.talk.datasets import Holdout
from fasttune.tables.columns import Columns
from fasttune.tables.splits import stratified_splits

N_FOLDS = 5
LEARNERS = tuple(talk_arms())


class Problem:
    def __init__(self, data: Holdout, seed: int, learners: Iterable[str] = LEARNERS) -> None:
        self.data, self.seed = data, seed
        self.arms = {name: arm for name, arm in talk_arms().items() if name in learners}
        self.columns, table = Columns.learn(data.X)
        self.folds = Folds(table, data.y, stratified_splits(data.y, N_FOLDS, seed))

    def space(self) -> list[dict[str, Any]]:
        return [
            {"learner": [name], **branch}
            for name, arm in self.arms.items()
            for branch in ([arm.space] if isinstance(arm.space, Mapping) else arm.space)
        ]

    def first_settings(self) -> list[Setting]:
        return [
            {"learner": name, **first} for name, arm in self.arms.items() for first in arm.first
        ]

    def warm_up(self) -> None:
        """Prepare the folds and load compiled code, so that no search is charged for either."""
        for arm in self.arms.values():
            for fold in range(N_FOLDS):
                data = self.folds.prepared(arm.preparation, fold)
            few = np.unique(data.y, return_index=True)[1].repeat(3)
            X = getattr(data.X, "iloc", data.X)[few]
            with warnings.catch_warnings(action="ignore"):
                arm.learner_at(arm.first[0], self.seed).fit(X, data.y[few]).predict(X)

    def error(self, setting: Setting, fold: int) -> float:
        own = dict(setting)
        return error_rate(self.arms[own.pop("learner")], own, self.folds, fold, self.seed)

    def predict_test(self, setting: Setting | None) -> np.ndarray:
        """Fit on all training rows. With no setting, or if that fails, the commonest class."""
        commonest = np.full(len(self.data.y_test), np.bincount(self.data.y).argmax())
        if setting is None:
            return commonest
        own = dict(setting)
        arm = self.arms[own.pop("learner")]
        data = self.folds.prepared(arm.preparation, None)
        X_test = data.preparation.apply(self.columns.encode(self.data.X_test))
        try:
            with warnings.catch_warnings(action="ignore"):
                return arm.learner_at(own, self.seed).fit(data.X, data.y).predict(X_test)
        except ValueError:  # A perceptron's weights can diverge.
            return commonest
