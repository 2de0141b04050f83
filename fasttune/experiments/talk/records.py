"""Records of what a policy would see of each SMAC process, and policies replayed on them.

A record has a row for each stretch of folds during which the incumbent and its expected risk stayed
the same. `folds` lists their costs in ticks of CPU time, with a semicolon where a trial ended.
"""

import json
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import count, groupby, islice
from math import inf
from typing import NamedTuple

import numpy as np
import pandas as pd

from fasttune.bandit.play import Bandit, Pull, Step
from fasttune.bandit.policies import TALK_VARIANTS, MaxUCB, Policy, RisingBandits, RoundRobin
from fasttune.bandit.racing import Race
from fasttune.bandit.smac import SMAC
from fasttune.bandit.space import Setting, Space
from fasttune.experiments.talk.datasets import Holdout, load_holdout
from fasttune.experiments.talk.isolation import isolated, until
from fasttune.experiments.talk.problem import LEARNERS, N_FOLDS, Problem

JOINT_SMAC, RANDOM_SEARCH = "joint SMAC", "random search"
SEARCHES = (*LEARNERS, JOINT_SMAC, RANDOM_SEARCH)
TICKS_PER_SECOND = 10_000

Event = tuple[Step, Setting | None]  # a fold, and the incumbent after it


def record(dataset: str, seed: int, budget: float, search: str) -> pd.DataFrame:
    """`search` is one of `SEARCHES`. Its incumbents are scored on the test rows afterwards."""
    return isolated(_watch, load_holdout(dataset), seed, budget, search)


def tiny_record() -> pd.DataFrame:
    """The first trial of each learner, on a clock that only counts."""
    problem = Problem(load_holdout("iris"), 0)
    return as_record(islice(events(problem, JOINT_SMAC, count().__next__), 12), 12, problem)


def events(problem: Problem, search: str, clock: Callable[[], float]) -> Iterator[Event | None]:
    """A live search of the problem's space. None says that it has tried every setting."""
    rng = np.random.default_rng([problem.seed, zlib.crc32(search.encode())])
    smac = SMAC(Space(problem.space()), rng, problem.first_settings())
    if search == RANDOM_SEARCH:
        smac.random_share = 1
    race = Race(smac, N_FOLDS)
    for step in race.steps(lambda trial, fold: problem.error(trial.setting, fold), clock):
        yield step, race.incumbent.setting if race.incumbent else None
    yield None


def as_record(seen: Iterable[Event | None], budget: float, problem: Problem) -> pd.DataFrame:
    rows, errors = [], {}
    for (risk, expected, setting), stretch in groupby(_in_ticks(seen, budget), lambda f: f[0]):
        if (text := json.dumps(setting)) not in errors:
            errors[text] = problem.data.errors(problem.predict_test(setting))
        folds = " ".join(cost for _, cost in stretch)
        rows.append((text, risk, expected, errors[text], folds))
    y = problem.data.y
    columns = ["incumbent", "risk", "expected_risk", "test_errors", "folds"]
    return pd.DataFrame(rows, columns=columns).assign(
        test_rows=len(problem.data.y_test),
        majority_risk=1 - np.bincount(y).max() / len(y),
        majority_test_errors=problem.data.errors(problem.predict_test(None)),
    )


def _watch(data: Holdout, seed: int, budget: float, search: str) -> pd.DataFrame:
    problem = Problem(data, seed, [search] if search in LEARNERS else LEARNERS)
    problem.warm_up()
    # The margin covers the moments between folds, which no fold is charged for.
    seen = until(1.01 * budget, time.process_time, events(problem, search, time.process_time))
    return as_record(seen, budget, Problem(data, seed))


def _in_ticks(
    seen: Iterable[Event | None], budget: float
) -> Iterator[tuple[tuple[float, float, Setting | None], str]]:
    """Each fold's outcome and cost. The fold that passes the budget is cut off just beyond it."""
    state: tuple[float, float, Setting | None] = inf, inf, None
    elapsed, ticks, last_tick = 0.0, 0, round(budget * TICKS_PER_SECOND)
    for event in seen:
        if event is None:
            return
        step, incumbent = event
        elapsed += step.cost
        if (now := round(elapsed * TICKS_PER_SECOND)) > last_tick:
            break
        state = step.risk, step.expected_risk, incumbent
        yield state, f"{now - ticks}{';' if step.ends_trial else ''}"
        ticks = now
    yield state, str(last_tick + 1 - ticks)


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
