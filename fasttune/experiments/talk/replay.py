"""Plays a policy on recorded arms, through the loop that plays live ones."""

from collections.abc import Iterator, Mapping
from math import inf
from typing import NamedTuple

import pandas as pd

from fasttune.bandit.play import Bandit, Pull, Step
from fasttune.bandit.policies import TALK_VARIANTS, MaxUCB, Policy, RisingBandits, RoundRobin
from fasttune.experiments.talk.problem import LEARNERS
from fasttune.experiments.talk.recording import JOINT_SMAC, RANDOM_SEARCH, TICKS_PER_SECOND

Method = tuple[Policy, str]  # a policy and its reward
Record = list[tuple[Step, int]]  # each fold, and the test errors of the incumbent after it

POLICIES: dict[str, Method] = {
    **TALK_VARIANTS,
    "round-robin": (RoundRobin(), "best"),
    "MaxUCB": (MaxUCB(), "best"),
    "MaxUCB, seconds": (MaxUCB(seconds=True), "best"),
    "Rising Bandits": (RisingBandits(), "best"),
}


class Best(NamedTuple):
    """The best setting so far, of any arm."""

    elapsed: float
    risk: float
    test_errors: int


class Replay(NamedTuple):
    pulls: list[Pull]
    bests: list[Best]
    spent: dict[str, float]  # each arm's seconds inside the budget


class Replays(NamedTuple):
    """Tidy tables, each with the columns dataset, seed and method. Errors are in percent."""

    curves: pd.DataFrame  # elapsed, validation, test: from 0 s, and at each improvement
    time: pd.DataFrame  # learner, share: of a policy's seconds

    @property
    def finals(self) -> pd.DataFrame:
        return self.curves.groupby(["dataset", "seed", "method"], sort=False).tail(1)


def unpack(rows: pd.DataFrame) -> Record:
    """One search's rows, fold by fold."""
    columns = (rows[name].tolist() for name in ("risk", "expected_risk", "test_errors", "folds"))
    return [
        (Step(int(fold.rstrip(";")) / TICKS_PER_SECOND, risk, expected, fold[-1] == ";"), errors)
        for risk, expected, errors, folds in zip(*columns, strict=True)
        for fold in str(folds).split()
    ]


def replay(records: Mapping[str, Record], bandit: Bandit, budget: float) -> Replay:
    """A fold that ends after the budget is charged, but its result does not count."""
    elapsed, bests, spent = 0.0, [Best(0, inf, 0)], dict.fromkeys(records, 0.0)

    def arm(name: str) -> Iterator[Step]:
        nonlocal elapsed
        for step, test_errors in records[name]:
            spent[name] += min(step.cost, budget - elapsed)
            elapsed += step.cost
            if step.risk < bests[-1].risk and elapsed <= budget + 1e-9:
                bests.append(Best(elapsed, step.risk, test_errors))
            yield step

    pulls = list(bandit.play({name: arm(name) for name in records}, lambda: budget - elapsed))
    return Replay(pulls, bests[1:], spent)


def replay_all(
    rows: pd.DataFrame,
    slices: int = 360,
    max_risk: float | None = None,
    policies: Mapping[str, Method] = POLICIES,
) -> Replays:
    """Every policy on each data set and seed of the recorded `rows`, and the two joint searches.

    `max_risk` is the talk's Qmax; by default the error of always answering the commonest class.
    """
    if slices < 1:
        raise ValueError(f"slices must be 1 or more, not {slices!r}.")
    plays = {name: (LEARNERS, method) for name, method in policies.items()}
    plays |= {name: ((name,), POLICIES["round-robin"]) for name in (RANDOM_SEARCH, JOINT_SMAC)}
    curves, time = [], []
    for _, block in rows.groupby(["dataset", "seed"], sort=False):
        records = {str(search): unpack(own) for search, own in block.groupby("search")}
        run = block.iloc[0]
        budget, limit = float(run["budget"]), max_risk or float(run["majority_risk"])
        # Until a trial has finished, the answer is the commonest class.
        guess = Best(0, run["majority_risk"], run["majority_test_errors"])
        for name, (arms, method) in plays.items():
            bandit = Bandit(arms, *method, budget / slices, limit, int(run["seed"]))
            played = replay({arm: records[arm] for arm in arms}, bandit, budget)
            labels = run["dataset"], run["seed"], name
            curves += [
                (*labels, best.elapsed, 100 * best.risk, 100 * best.test_errors / run["test_rows"])
                for best in (guess, *played.bests)
            ]
            if name in policies:
                total = sum(played.spent.values())
                time += [(*labels, arm, spent / total) for arm, spent in played.spent.items()]
    keys = ["dataset", "seed", "method"]
    return Replays(
        pd.DataFrame(curves, columns=[*keys, "elapsed", "validation", "test"]),
        pd.DataFrame(time, columns=[*keys, "learner", "share"]),
    )


def best_learners(rows: pd.DataFrame) -> pd.Series:
    """For each data set, the arm that ends lowest, on average, when it has the whole budget."""
    lowest = (
        rows[rows["search"].isin(LEARNERS)].groupby(["dataset", "search", "seed"])["risk"].min()
    )
    return lowest.groupby(["dataset", "search"]).mean().unstack().idxmin(axis="columns")
