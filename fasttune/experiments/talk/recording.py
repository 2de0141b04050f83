"""What a tuner has found after each amount of time.

An arm's tuner never sees the other arms, so its first n seconds are the same under any policy. One
record of it therefore serves every policy, whether it is stored or is still being made.
"""

import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from math import inf
from typing import Any, NamedTuple

import numpy as np

from fasttune.bandit.racing import Race
from fasttune.bandit.smac import SMAC
from fasttune.bandit.space import Space
from fasttune.experiments.talk.problem import Problem

JOINT_SMAC, RANDOM_SEARCH = "joint SMAC", "random search"
JOINT_SEARCHES = (JOINT_SMAC, RANDOM_SEARCH)


class Progress(NamedTuple):
    """A tuner after `elapsed` seconds. Its risks are infinite while it has no incumbent."""

    elapsed: float
    risk: float
    expected_risk: float
    incumbent: Any  # its setting in a live record, and its test errors in a stored one


class ArmRecord:
    """A tuner's progress, read only as far as it is asked for. `known` seconds have been."""

    def __init__(self, progress: Iterable[Progress], known: float = 0.0) -> None:
        self._rest, self.known = iter(progress), known
        self._read = [next(self._rest)]
        self._times = [self._read[0].elapsed]

    def until(self, seconds: float) -> list[Progress]:
        return self._read[: self._count(seconds)]

    def at(self, seconds: float) -> Progress:
        return self._read[self._count(seconds) - 1]

    def _count(self, seconds: float) -> int:
        self.known = max(self.known, seconds)
        while self._times[-1] <= seconds and (progress := next(self._rest, None)):
            self._read.append(progress)
            self._times.append(progress.elapsed)
        return bisect_right(self._times, seconds)


class LiveRecord(ArmRecord):
    """A SMAC process on one of the problem's learners, or one of `JOINT_SEARCHES` on them all.

    Only its fits are charged. Beside fits of milliseconds, SMAC's own work would weigh far more
    than it does in the talk.
    """

    def __init__(self, problem: Problem, search: str) -> None:
        learners = list(problem.arms) if search in JOINT_SEARCHES else [search]
        rng = np.random.default_rng([problem.seed, zlib.crc32(search.encode())])
        smac = SMAC(Space(problem.space(learners)), rng, problem.first_settings(learners))
        if search == RANDOM_SEARCH:
            smac.random_share = 1
        self.race = Race(smac, problem.n_folds)
        super().__init__(self._run(problem))

    def _run(self, problem: Problem) -> Iterator[Progress]:
        yield Progress(elapsed := 0.0, inf, inf, None)
        for step in self.race.steps(
            lambda trial, fold: problem.error(trial.setting, fold), lambda: problem.seconds
        ):
            elapsed += step.cost
            setting = self.race.incumbent.setting if self.race.incumbent else None
            yield Progress(elapsed, step.risk, step.expected_risk, setting)
