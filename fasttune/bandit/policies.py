"""Which arm to pull next. A policy sees only rewards and costs, so it can run on a record too."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np


@dataclass
class ArmHistory:
    """What is known of one arm: a reward and a cost for each pull so far."""

    name: str
    rewards: list[float] = field(default_factory=list)
    costs: list[float] = field(default_factory=list)
    value: float = 0.0  # the average reward, or what the talk's proposal puts in its place
    best: float = -np.inf
    spent: float = 0.0

    def add(self, reward: float, cost: float, averaged: bool = True) -> None:
        self.rewards.append(reward)
        self.costs.append(cost)
        self.value += (reward - self.value) / (len(self.rewards) if averaged else 1)
        self.best = max(self.best, reward)
        self.spent += cost


class Policy(Protocol):
    def choose(self, arms: Sequence[ArmHistory], left: float, rng: np.random.Generator) -> int:
        """A position in `arms`, all of which have been pulled. `left` is the remaining budget."""


@dataclass
class RoundRobin:
    """The arm with the fewest pulls."""

    def choose(self, arms: Sequence[ArmHistory], left: float, rng: np.random.Generator) -> int:
        return int(_pulls(arms).argmin())


@dataclass
class EpsilonGreedy:
    """A random arm with probability `epsilon`, otherwise the most valuable."""

    epsilon: float = 0.4

    def choose(self, arms: Sequence[ArmHistory], left: float, rng: np.random.Generator) -> int:
        if rng.random() < self.epsilon:
            return int(rng.integers(len(arms)))
        return _highest(_values(arms), rng)


@dataclass
class UCB1:
    """The highest value + c·√(2 ln t / n), after t pulls of which n were the arm's."""

    c: float = 1.0

    def choose(self, arms: Sequence[ArmHistory], left: float, rng: np.random.Generator) -> int:
        pulls = _pulls(arms)
        return _highest(_values(arms) + self.c * np.sqrt(2 * np.log(pulls.sum()) / pulls), rng)


@dataclass
class Softmax:
    """An arm drawn with probability proportional to exp(value / temperature)."""

    temperature: float = 0.05

    def choose(self, arms: Sequence[ArmHistory], left: float, rng: np.random.Generator) -> int:
        return _highest(_values(arms) / self.temperature + rng.gumbel(size=len(arms)), rng)


@dataclass
class MaxUCB:
    """The highest best reward + (α·ln t / n)², with the best rewards rescaled to [0.01, 0.99].

    After Balef et al. (2025). With `seconds`, n counts an arm's time, in average pulls.
    """

    alpha: float = 0.5
    seconds: bool = False

    def choose(self, arms: Sequence[ArmHistory], left: float, rng: np.random.Generator) -> int:
        pulls, best = _pulls(arms), np.array([arm.best for arm in arms])
        n = _spent(arms) / _spent(arms).sum() * pulls.sum() if self.seconds else pulls
        rescaled = 0.01 + 0.98 * (best - best.min()) / (np.ptp(best) or 1)
        return _highest(rescaled + (self.alpha * np.log(pulls.sum()) / n) ** 2, rng)


@dataclass
class RisingBandits:
    """Goes round the arms, and drops one that cannot catch up at its recent rate of progress.

    After Li et al. (2020).
    """

    window: int = 7
    dropped: set[str] = field(default_factory=set, init=False, repr=False)

    def choose(self, arms: Sequence[ArmHistory], left: float, rng: np.random.Generator) -> int:
        leader = max(arms, key=lambda arm: arm.best)
        pulls_left = left / (_spent(arms).sum() / _pulls(arms).sum())
        for arm in arms:
            if arm.name not in self.dropped and len(arm.rewards) > self.window:
                slope = (arm.best - max(arm.rewards[: -self.window])) / self.window
                if min(arm.best + slope * pulls_left, 1) <= leader.best:
                    self.dropped.add(arm.name)
        self.dropped.discard(leader.name)
        return int(np.where([a.name in self.dropped for a in arms], np.inf, _pulls(arms)).argmin())


@dataclass
class TimeShare:
    """Shares out seconds in proportion to 1 / (an arm's lowest risk) ** `greed`."""

    greed: float = 4.0

    def choose(self, arms: Sequence[ArmHistory], left: float, rng: np.random.Generator) -> int:
        risks = np.array([1.001 - arm.best for arm in arms])
        return int((np.log(_spent(arms)) + self.greed * np.log(risks)).argmin())


def _values(arms: Sequence[ArmHistory]) -> np.ndarray:
    return np.array([arm.value for arm in arms])


def _pulls(arms: Sequence[ArmHistory]) -> np.ndarray:
    return np.array([len(arm.rewards) for arm in arms])


def _spent(arms: Sequence[ArmHistory]) -> np.ndarray:
    return np.array([arm.spent for arm in arms]) + 1e-9


def _highest(scores: np.ndarray, rng: np.random.Generator) -> int:
    tied = np.flatnonzero(scores == scores.max())
    return int(tied[0] if len(tied) == 1 else rng.choice(tied))


# The talk's six variants, each a policy and a reward.
TALK_VARIANTS: dict[str, tuple[Policy, str]] = {
    "UCB1": (UCB1(), "naive"),
    "0.4-greedy": (EpsilonGreedy(0.4), "naive"),
    "0.6-greedy": (EpsilonGreedy(0.6), "naive"),
    "Softmax": (Softmax(), "naive"),
    "UCB1 E(Q)": (UCB1(), "expected"),
    "Softmax E(Q)": (Softmax(), "expected"),
}
