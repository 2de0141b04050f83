"""Running the arms' trials on workers, within the budget, and keeping their record."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
from threading import Lock
from typing import Any

import numpy as np
import pandas as pd

from fasttune.bandit.arm import Arm
from fasttune.bandit.budget import Budget
from fasttune.bandit.ensemble import Candidate, Pool
from fasttune.bandit.model import answering_method
from fasttune.bandit.play import Bandit, Step
from fasttune.bandit.racing import Race, Trial, TrialFailed
from fasttune.bandit.risk import Risk
from fasttune.bandit.smac import SMAC
from fasttune.bandit.space import Space
from fasttune.bandit.workers import Patience, Worker

_FAULTS = ("failed", "crashed")
_FAULTS_TO_GIVE_UP = 10  # on an arm that has finished no trial
_SHORTEST_LIMIT = 0.5  # seconds for a fold, which may have to load a library
_FINAL_SHARE = 0.2  # of the budget, at most, to fit a blend's members on all rows


@dataclass(eq=False)
class _Run:
    arm: str
    trial: Trial
    proba: dict[int, np.ndarray] = field(default_factory=dict)  # by fold
    fold_costs: list[float] = field(default_factory=list)
    ended_at: float = 0.0


class Trials:
    """Each worker has a thread that calls `play`. They take turns at everything but waiting."""

    def __init__(
        self,
        arms: Mapping[str, Arm],
        bandit: Bandit,
        risk: Risk,
        budget: Budget,
        blends: bool,
        slack: float,
        seed: int,
    ) -> None:
        self.arms, self.bandit, self.risk, self.budget = arms, bandit, risk, budget
        self.blends, self.pool = blends, Pool(risk)
        self.races = {
            name: Race(
                SMAC(Space(arm.space), np.random.default_rng([seed, number]), arm.first),
                len(risk.splits),
                inf if arm.out_of_bag else slack,  # One fit gives every fold, so none is saved.
            )
            for number, (name, arm) in enumerate(arms.items())
        }
        self.is_stopped = False
        self._runs: list[_Run] = []
        self._outcomes: Counter[tuple[str, str]] = Counter()
        self._n_ended, self._reserve = 0, 0.0
        self._turn = Lock()

    def play(self, worker: Worker) -> None:
        with suppress(TrialFailed):  # No arm is charged for the start.
            worker.prepare(self._seconds_left)
        arms = {name: self._steps(name, worker) for name in self.arms}
        with self._turn:
            for _ in self.bandit.play(arms, self._left):
                pass

    def stop(self) -> None:
        self.is_stopped = True

    def refuse_if_all_failed(self) -> None:
        """Quote the first cause, if the arms are to blame and not the budget."""
        faults = [run for run in self._runs if run.trial.status in _FAULTS]
        lacked_time = any(run.trial.status in ("timeout", "complete") for run in self._runs)
        if len({run.arm for run in faults}) == len(self.arms) and not lacked_time:
            first = faults[0]
            raise ValueError(f"Every trial failed. The first, of {first.arm}: {first.trial.cause}")

    def history(self) -> pd.DataFrame:
        rows = [
            (
                run.arm,
                self._setting(run, run.trial.variant) if run.trial.risks else run.trial.setting,
                self.risk.perfect_score - run.trial.risk if run.trial.risks else np.nan,
                len(run.trial.risks),
                run.trial.cost if self.budget.is_timed else 1.0,
                run.ended_at,
                "stopped" if run.trial.status == "running" else run.trial.status,
                run.trial.cause,
            )
            for run in self._runs
        ]
        names = ["arm", "params", "score", "folds", "cost", "elapsed", "status", "cause"]
        return pd.DataFrame(rows, columns=names)

    def share_spent(self) -> float:
        by_trials = self._n_ended / self.budget.trials
        return min(max(self.budget.clock() / self.budget.seconds, by_trials), 1)

    def _seconds_left(self) -> float:
        return 0 if self.is_stopped else self.budget.left() - self._reserve

    def _left(self) -> float:
        return min(self._seconds_left(), self.budget.trials - self._n_ended)

    def _steps(self, name: str, worker: Worker) -> Iterator[Step]:
        race, current = self.races[name], list[_Run]()

        def evaluate(trial: Trial, fold: int) -> np.ndarray:
            if not current:
                current.append(_Run(name, trial))
                self._runs += current
            return self._evaluate(current[0], fold, worker)

        for step in race.steps(evaluate, self.budget.clock):
            current[0].ended_at = self.budget.clock()
            if step.ends_trial:
                self._conclude(current.pop(), worker)
            yield step if self.budget.is_timed else step._replace(cost=float(step.ends_trial))
            faults = sum(self._outcomes[name, fault] for fault in _FAULTS)
            if race.incumbent is None and faults >= _FAULTS_TO_GIVE_UP:
                return

    def _evaluate(self, run: _Run, fold: int, worker: Worker) -> np.ndarray:
        splits, clock = self.risk.splits, self.budget.clock
        if fold not in run.proba:
            to_go = len(splits) - len(run.proba)
            if run.fold_costs and min(run.fold_costs) * to_go > self._seconds_left():
                raise TrialFailed("stopped", "Its folds would not have ended in time.")
            started, out_of_bag = clock(), self.arms[run.arm].out_of_bag
            end = started + self._limit(run.arm, 1 if out_of_bag else len(splits))

            def patience() -> float:
                return min(end - clock(), self._seconds_left())

            asked = worker, patience, run.arm, run.trial.setting
            if out_of_bag:
                proba = self._call("validate_out_of_bag", *asked)
                run.proba = {number: proba[:, rows] for number, (_, rows) in enumerate(splits)}
            else:
                run.proba[fold] = self._call("validate", *asked, fold, not run.proba)
            run.fold_costs.append(clock() - started)
        return self.risk.on_fold(run.proba[fold], fold)

    def _limit(self, name: str, n_fits: int) -> float:
        """It doubles each time that it cuts short an arm with no result."""
        doublings = 0 if self.races[name].incumbent else min(self._outcomes[name, "timeout"], 9)
        seconds = self.arms[name].trial_share * self.budget.seconds
        return max(seconds / n_fits, _SHORTEST_LIMIT) * 2**doublings

    def _call(self, method: str, worker: Worker, patience: Patience, *arguments: Any) -> Any:
        self._turn.release()
        try:
            return worker.call(patience, method, *arguments)
        except TrialFailed as failure:
            if failure.args[0] == "timeout" and self._seconds_left() <= 0:
                raise TrialFailed("stopped", "The search ended.") from None
            raise
        finally:
            self._turn.acquire()

    def _conclude(self, run: _Run, worker: Worker) -> None:
        self._outcomes[run.arm, run.trial.status] += 1
        self._n_ended += 1
        by_fold, run.proba = run.proba, {}
        if run.trial.status != "complete":
            return
        arm, variants = self.arms[run.arm], np.hstack([by_fold[f] for f in sorted(by_fold)])
        risks = np.mean(list(run.trial.risks.values()), axis=0)
        has_margins = answering_method(arm.learner_at(run.trial.setting, 0)) == "decision_function"
        # The variant that is most often right need not be the one with the best probabilities.
        smoothest = int(self.pool.losses(variants).argmin())
        for variant in dict.fromkeys([run.trial.variant, smoothest][: 2 - has_margins]):
            setting, cost = self._setting(run, variant), self._refit_cost(run)
            candidate = Candidate(run.arm, setting, risks[variant], variants[variant].copy(), cost)
            self.pool.add(candidate, has_margins, self.blends)
        if not arm.swept:
            self._keep_models(candidate, worker)
        self._reserve = self._time_for_final_fits()

    def _setting(self, run: _Run, variant: int) -> dict[str, Any]:
        return run.trial.setting | self.arms[run.arm].variants()[variant]

    def _refit_cost(self, run: _Run) -> float:
        if not self.budget.is_timed:  # What is chosen must not depend on the clock.
            return 0.0
        more_rows = len(self.risk.y) / np.mean([len(train) for train, _ in self.risk.splits])
        growth = 1 if self.arms[run.arm].out_of_bag else more_rows**1.5
        return float(np.median(run.fold_costs) * growth) + 0.005

    def _keep_models(self, new: Candidate, worker: Worker) -> None:
        """Hold the models of each arm's leader, to fall back on. A forest's is already final."""
        rivals = [c for c in self.pool.usable(inf) if c.arm == new.arm]
        if rivals[0] is new:
            with suppress(TrialFailed):
                models = self._call("take", worker, self._patience_for_models, new.arm)
                for rival in rivals:
                    rival.models, rival.is_final = [], False
                new.models, new.is_final = models, bool(models) and self.arms[new.arm].out_of_bag

    def _patience_for_models(self) -> float:
        return 0 if self.is_stopped else self.budget.left()

    def _time_for_final_fits(self) -> float:
        members = self.pool.usable(inf)[:1]
        if self.blends:
            members = list(
                self.pool.weigh(max(_FINAL_SHARE * self.budget.seconds, members[0].cost))
            )
        return sum(member.cost for member in members)
