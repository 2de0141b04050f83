"""SMAC's racing: a challenger runs fold after fold, and is dropped once it trails the incumbent."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf
from typing import Any

import numpy as np

from fasttune.bandit.play import Step
from fasttune.bandit.smac import SMAC
from fasttune.bandit.space import Setting


class TrialFailed(Exception):
    """Raised by an evaluation to end its trial. The arguments are a status and a cause."""


@dataclass(eq=False)
class Trial:
    """One setting. A sweep covers several variants of it at once, and the best one counts."""

    setting: Setting
    risks: dict[int, np.ndarray] = field(default_factory=dict)  # by fold, one for each variant
    cost: float = 0.0
    status: str = "running"  # then "complete", "raced out", or the status of a failure
    cause: str = ""

    @property
    def variant(self) -> int:
        return int(sum(self.risks.values(), np.zeros(1)).argmin())

    @property
    def risk(self) -> float:
        return self.risk_on(list(self.risks)) if self.risks else inf

    def risk_on(self, folds: list[int]) -> float:
        variant = self.variant
        return float(sum(self.risks[fold][variant] for fold in sorted(folds)) / len(folds))


Evaluate = Callable[[Trial, int], Any]  # the risk on one fold, or one risk for each variant


class Race:
    """One arm's SMAC process. It keeps its state between pulls, even in the middle of a trial.

    With `slack` at 0 a challenger must never trail. Otherwise it may trail by that many standard
    deviations of the incumbent's folds, divided by the root of the number of folds that it has run.
    """

    def __init__(self, smac: SMAC, n_folds: int, slack: float = 0.0) -> None:
        self.smac, self.n_folds, self.slack = smac, n_folds, slack
        self.trials: list[Trial] = []
        self.incumbent: Trial | None = None
        self._incumbent_point = np.empty(0)

    def steps(
        self, evaluate: Evaluate, clock: Callable[[], float] = time.perf_counter
    ) -> Iterator[Step]:
        """One step for each fold, until the space runs out. Its cost includes choosing a trial."""
        started = clock()
        while asked := self.smac.ask():
            point, trial = asked[0], Trial(asked[1])
            self.trials.append(trial)
            # In a fixed order, one lucky fold of the incumbent's would stop every challenger.
            for fold in self.smac.rng.permutation(self.n_folds).tolist():
                self._run(evaluate, trial, fold)
                if ended := trial.status != "running":
                    self._conclude(trial, point)
                risks = self._incumbent_risks()
                cost = clock() - started
                trial.cost += cost
                yield Step(cost, *risks, ended)
                started = clock()
                if ended:
                    break

    def _run(self, evaluate: Evaluate, trial: Trial, fold: int) -> None:
        try:
            trial.risks[fold] = np.atleast_1d(evaluate(trial, fold))
        except TrialFailed as failure:
            trial.status, trial.cause = failure.args
            return
        if len(trial.risks) == self.n_folds:
            trial.status = "complete"
        elif self.incumbent and self.slack < inf:
            spread = np.std([self.incumbent.risk_on([fold]) for fold in range(self.n_folds)])
            if self._lag(trial) > self.slack * spread / len(trial.risks) ** 0.5 + 1e-12:
                trial.status = "raced out"

    def _lag(self, trial: Trial) -> float:
        assert self.incumbent
        return trial.risk - self.incumbent.risk_on(list(trial.risks))

    def _conclude(self, trial: Trial, point: np.ndarray) -> None:
        risk = trial.risk if trial.status == "complete" else inf
        if self.incumbent and trial.status == "raced out":
            risk = self.incumbent.risk + self._lag(trial)  # Its own folds may be the easy ones.
        elif risk < (self.incumbent.risk if self.incumbent else inf):
            self.incumbent, self._incumbent_point = trial, point
        self.smac.tell(point, risk)

    def _incumbent_risks(self) -> tuple[float, float]:
        if self.incumbent is None:
            return inf, inf
        expected = self.smac.expected_risk(self._incumbent_point)
        return self.incumbent.risk, self.incumbent.risk if expected is None else expected
