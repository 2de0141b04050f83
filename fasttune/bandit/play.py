"""The bandit's loop and its rewards. Live arms and recorded ones go through the same code."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import deepcopy
from math import inf
from typing import NamedTuple, Self

import numpy as np

from fasttune.bandit.policies import TALK_VARIANTS, ArmHistory, Policy, TimeShare

REWARDS = ("naive", "expected", "best")


class Step(NamedTuple):
    """An arm's state after a piece of work that cannot be interrupted, such as one fold."""

    cost: float
    risk: float  # of the arm's incumbent; infinite while it has none
    expected_risk: float  # the same, as its SMAC model sees it
    ends_trial: bool


class Pull(NamedTuple):
    arm: str
    steps: int
    cost: float
    reward: float


class Bandit:
    """Pulls every arm once, in order, and then as the policy says.

    A pull lasts `slice_seconds`, and is charged in full if it overruns. With None it is one trial.
    """

    def __init__(
        self,
        names: Iterable[str],
        policy: Policy,
        reward: str,
        slice_seconds: float | None,
        max_risk: float,
        seed: int,
    ) -> None:
        self.policy, self.reward = deepcopy(policy), reward
        self.slice_seconds, self.max_risk = slice_seconds, max_risk
        self.open = {name: ArmHistory(name) for name in names}
        self.best_risk = max_risk
        self._running: Counter[str] = Counter()
        self._rng = np.random.default_rng(seed)

    @classmethod
    def named(
        cls,
        names: Iterable[str],
        policy: Policy | str | None,
        reward: str | None,
        slice_seconds: float | None,
        max_risk: float,
        seed: int,
    ) -> Self:
        """As the constructor, where a policy may be one of the talk's variants, with its reward."""
        usual = "best"
        if isinstance(policy, str) and policy in TALK_VARIANTS:
            policy, usual = TALK_VARIANTS[policy]
        policy = TimeShare() if policy is None else policy
        if isinstance(policy, str | type) or not hasattr(policy, "choose"):
            variants = ", ".join(TALK_VARIANTS)
            raise ValueError(
                f"policy must be an object with a method choose, or one of {variants}."
            )
        if reward not in (None, *REWARDS):
            raise ValueError(f"reward must be one of {', '.join(REWARDS)}, not {reward!r}.")
        return cls(names, policy, reward or usual, slice_seconds, max_risk, seed)

    def play(self, arms: Mapping[str, Iterator[Step]], left: Callable[[], float]) -> Iterator[Pull]:
        """Pull until `left()` is 0 or every arm has run out. Each worker calls this for itself."""
        while self.open and left() > 0:
            history = self._choose(left())
            self._running[history.name] += 1
            steps = self._pull(history.name, arms[history.name], left)
            self._running[history.name] -= 1
            if steps:
                reward, cost = self._reward(steps[-1]), sum(step.cost for step in steps)
                history.add(reward, cost, averaged=self.reward != "expected")
                yield Pull(history.name, len(steps), cost, reward)

    def _choose(self, left: float) -> ArmHistory:
        idlest = min(self.open.values(), key=lambda a: len(a.rewards) + self._running[a.name])
        pulled = [history for history in self.open.values() if history.rewards]
        if not pulled or not (idlest.rewards or self._running[idlest.name]):
            return idlest
        return pulled[self.policy.choose(pulled, left, self._rng)]

    def _pull(self, name: str, arm: Iterator[Step], left: Callable[[], float]) -> list[Step]:
        steps, spent = [], 0.0
        for step in arm:
            steps.append(step)
            spent += step.cost
            if spent >= (self.slice_seconds or (0 if step.ends_trial else inf)):
                return steps
            if self.slice_seconds and left() <= 0:
                return steps
        self.open.pop(name, None)
        return steps

    def _reward(self, step: Step) -> float:
        risk = step.expected_risk if self.reward == "expected" else step.risk
        risk = min(max(risk, 0), self.max_risk)
        if self.reward != "naive":
            return (self.max_risk - risk) / self.max_risk
        before, self.best_risk = self.best_risk, min(self.best_risk, risk)
        return (before - self.best_risk) / self.max_risk
