"""What a worker does: fit one setting on one fold, or on all rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fasttune.bandit.arm import Arm
from fasttune.bandit.folds import Folds, PreparedFold
from fasttune.bandit.model import Member, answer_of, answering_method, probabilities
from fasttune.bandit.multilabel import (
    LabelMember,
    fit_member,
    label_groups,
    label_probabilities,
    target,
)
from fasttune.bandit.space import Setting
from fasttune.sweeps import runner


class Fitter:
    """The arms and the folds. It keeps the models of each arm's latest trial until `take`."""

    def __init__(self, arms: Mapping[str, Arm], folds: Folds, n_classes: int, seed: int) -> None:
        self.arms, self.folds, self.n_classes, self.seed = arms, folds, n_classes, seed
        self._models: dict[str, list[Member]] = {}

    def validate(self, name: str, setting: Setting, fold: int, is_first: bool) -> np.ndarray:
        """Probabilities of shape (variants, the fold's validation rows, classes)."""
        if is_first:
            self.take(name)
        arm = self.arms[name]
        data = self.folds.prepared(arm.preparation_at(setting), fold)
        learner = arm.learner_at(setting, self.seed)
        if arm.swept and data.y.ndim == 2:
            return _checked(_sweep_labels(learner, arm.variants(), data))
        if arm.swept:
            rows, method = (data.X, data.y, data.X_valid), answering_method(learner)
            answers = runner.answers(learner, arm.variants(), *rows, method)
        else:
            member = fit_member(learner, data.preparation, data.X, data.y)
            self._models.setdefault(name, []).append(member)
            if isinstance(member, LabelMember):
                return _checked([member.answer(data.X_valid, len(data.y_valid))])
            answers = [answer_of(learner, data.X_valid)]
        seen = np.unique(data.y)
        return _checked([probabilities(learner, a, seen, self.n_classes) for a in answers])

    def validate_out_of_bag(self, name: str, setting: Setting) -> np.ndarray:
        """Probabilities of shape (1, all rows, classes), each from the trees that lack its row."""
        self.take(name)
        forest = self._fit(name, setting | {"oob_score": True})
        self._models[name] = [forest]
        shares = np.nan_to_num(vars(forest.learner).pop("oob_decision_function_")) + 1e-9
        forest.learner.set_params(oob_score=False)
        return _checked([shares / shares.sum(axis=1, keepdims=True)])

    def take(self, name: str) -> list[Member]:
        return self._models.pop(name, [])

    def fit_finally(self, name: str, setting: Setting) -> tuple[Member, np.ndarray]:
        """The model of all rows, and its classes for the first fold's validation rows."""
        member, rows = self._fit(name, setting), self.folds.table.take(self.folds.splits[0][1])
        return member, _checked([member.predict_proba(rows, self.n_classes)])[0].argmax(axis=1)

    def _fit(self, name: str, setting: Setting) -> Member:
        arm = self.arms[name]
        data = self.folds.prepared(arm.preparation_at(setting), None)
        return fit_member(arm.learner_at(setting, self.seed), data.preparation, data.X, data.y)


def _sweep_labels(learner: Any, variants: list[Setting], data: PreparedFold) -> list[np.ndarray]:
    found = [np.tile(data.y.mean(axis=0), (len(data.y_valid), 1)) for _ in variants]
    for group in label_groups(learner, data.y):
        rows = data.X, target(data.y, group), data.X_valid
        answers = runner.answers(learner, variants, *rows, answering_method(learner))
        for proba, answer in zip(found, answers, strict=True):
            proba[:, group] = label_probabilities(learner, answer, len(group))
    return found


def _checked(variants: list[np.ndarray]) -> np.ndarray:
    stacked = np.array(variants, np.float32)
    if not np.isfinite(stacked).all():
        raise ValueError("its answers are not finite")
    return stacked
