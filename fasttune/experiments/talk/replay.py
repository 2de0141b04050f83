"""Plays policies on the arms' records, through the loop that plays live arms."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import count
from math import inf
from typing import NamedTuple

import numpy as np
import pandas as pd

from fasttune.bandit.play import Bandit, Step
from fasttune.bandit.policies import TALK_VARIANTS, MaxUCB, Policy, RisingBandits, RoundRobin
from fasttune.experiments.talk.recording import JOINT_SEARCHES, ArmRecord, Progress
from fasttune.experiments.talk.statistics import last_rows

type Method = tuple[Policy, str]  # a policy and its reward

ROUND_ROBIN, ORACLE = "round-robin", "oracle"
SLICES = 360  # The talk's 3 hours, in slices of 30 s.
POLICIES: dict[str, Method] = {
    **TALK_VARIANTS,
    ROUND_ROBIN: (RoundRobin(), "best"),
    "MaxUCB": (MaxUCB(), "best"),
    "Rising Bandits": (RisingBandits(), "best"),
}


class Game(NamedTuple):
    """How one method spent its budget."""

    bests: list[Progress]  # the start, and each improvement on the best risk of any arm
    seconds: dict[str, float]  # for each arm that it pulled


class Rules(NamedTuple):
    """What all the methods of one comparison share. `max_risk` is the talk's Qmax."""

    budget: float
    slices: int
    max_risk: float
    seed: int

    def play(self, arms: Mapping[str, ArmRecord], method: Method) -> Game:
        """A pull is exactly one slice: a fit that spans its end goes on at the arm's next pull.

        In the talk a slice is long enough for a first result. So an arm's first pull goes on until
        it has one, for at most the arm's equal share of the budget, and is charged in full.
        """
        spent, bests = Counter[str](), [next(iter(arms.values())).at(0)]

        def pulls(name: str) -> Iterator[Step]:
            for pull in count():
                before = spent[name]
                for _ in range(1 if pull else max(1, self.slices // len(arms))):
                    spent[name] += 1
                    now = arms[name].at(self._seconds(spent[name]))
                    if now.risk < bests[-1].risk:
                        bests.append(now._replace(elapsed=self._seconds(spent.total())))
                    if now.risk < inf:
                        break
                yield Step(spent[name] - before, now.risk, now.expected_risk, True)

        # The naive reward favours the arms that come first, so each seed has its own order.
        order = np.random.default_rng(self.seed).permutation(list(arms)).tolist()
        bandit = Bandit(order, *method, None, self.max_risk, self.seed)
        for _ in bandit.play({n: pulls(n) for n in order}, lambda: self.slices - spent.total()):
            pass
        return Game(bests, {name: self._seconds(slices) for name, slices in spent.items()})

    def compete(
        self, records: Mapping[str, ArmRecord], policies: Mapping[str, Method]
    ) -> dict[str, Game]:
        """Each policy on the arms, the joint searches, and the oracle.

        The oracle gives all its time to the arm with the lowest risk that is known afterwards.
        """
        arms = {name: record for name, record in records.items() if name not in JOINT_SEARCHES}
        games = {name: self.play(arms, method) for name, method in policies.items()}
        best_arm = min(arms, key=lambda name: arms[name].at(arms[name].known).risk)
        for method, name in [*zip(JOINT_SEARCHES, JOINT_SEARCHES, strict=True), (ORACLE, best_arm)]:
            games[method] = self.play({name: records[name]}, POLICIES[ROUND_ROBIN])
        return games

    def _seconds(self, slices: int) -> float:
        return slices * self.budget / self.slices


class Replays(NamedTuple):
    """Tidy tables, each with the columns dataset, seed and method. Errors are in percent."""

    curves: pd.DataFrame  # elapsed, validation, test: from 0 s, and at each improvement
    time: pd.DataFrame  # learner, share: of the seconds of a policy or the oracle

    @property
    def finals(self) -> pd.DataFrame:
        return last_rows(self.curves)


def replay_all(
    rows: pd.DataFrame,
    slices: int = SLICES,
    max_risk: float | None = None,
    policies: Mapping[str, Method] = POLICIES,
) -> Replays:
    """Every method on each data set and seed of stored records.

    By default `max_risk` is the error of always answering the commonest class.
    """
    curves, time = [], []
    for (dataset, seed), block in rows.groupby(["dataset", "seed"], sort=False):
        budget, majority_risk, test_rows = block[["budget", "majority_risk", "test_rows"]].iloc[0]
        columns = ["elapsed", "risk", "expected_risk", "test_errors"]
        records = {
            str(search): ArmRecord(map(Progress._make, own[columns].to_numpy().tolist()), budget)
            for search, own in block.groupby("search", sort=False)
        }
        rules = Rules(budget, slices, max_risk or majority_risk, int(seed))
        for method, game in rules.compete(records, policies).items():
            labels = dataset, seed, method
            for best in game.bests:
                risk = best.risk if best.risk < inf else majority_risk
                curves.append((*labels, best.elapsed, 100 * risk, 100 * best.incumbent / test_rows))
            if method not in JOINT_SEARCHES:
                time += [(*labels, arm, spent / budget) for arm, spent in game.seconds.items()]
    keys = ["dataset", "seed", "method"]
    return Replays(
        pd.DataFrame(curves, columns=[*keys, "elapsed", "validation", "test"]),
        pd.DataFrame(time, columns=[*keys, "learner", "share"]),
    )


def best_learners(rows: pd.DataFrame) -> pd.Series:
    """For each data set, the arm that ends lowest, on average, when it has the whole budget."""
    arms = rows[~rows["search"].isin(JOINT_SEARCHES)]
    lowest = arms.groupby(["dataset", "search", "seed"])["risk"].min()
    return lowest.groupby(["dataset", "search"]).mean().unstack().idxmin(axis="columns")
