"""Runs one SMAC process for a whole budget, and keeps what a policy would have seen of it.

A record has a row for each stretch of folds during which the incumbent and its expected risk stayed
the same. `folds` lists their costs in ticks of CPU time, with a semicolon where a trial ended.
"""

import json
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from math import inf

import numpy as np
import pandas as pd

from fasttune.bandit.play import Step
from fasttune.bandit.racing import Race
from fasttune.bandit.smac import SMAC
from fasttune.bandit.space import Setting, Space
from fasttune.experiments.talk.isolation import isolated, until
from fasttune.experiments.talk.problem import LEARNERS, N_FOLDS, Problem
from fasttune.experiments.talk.splits import Split, load_split

JOINT_SMAC, RANDOM_SEARCH = "joint SMAC", "random search"
SEARCHES = (*LEARNERS, JOINT_SMAC, RANDOM_SEARCH)
TICKS_PER_SECOND = 10_000

Event = tuple[Step, Setting | None]  # a fold, and the incumbent after it


def record(dataset: str, seed: int, budget: float, search: str) -> pd.DataFrame:
    """`search` is one of `SEARCHES`. Its incumbents are scored on the test rows afterwards."""
    split = load_split(dataset)
    seen = isolated(_watch, split, seed, budget, search)
    return as_record(seen, budget, Problem(split, seed))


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
            errors[text] = problem.split.errors(problem.predict_test(setting))
        folds = " ".join(cost for _, cost in stretch)
        rows.append((text, risk, expected, errors[text], folds))
    y = problem.split.y
    columns = ["incumbent", "risk", "expected_risk", "test_errors", "folds"]
    return pd.DataFrame(rows, columns=columns).assign(
        test_rows=len(problem.split.y_test),
        majority_risk=1 - np.bincount(y).max() / len(y),
        majority_test_errors=problem.split.errors(problem.predict_test(None)),
    )


def _watch(split: Split, seed: int, budget: float, search: str) -> list[Event | None]:
    problem = Problem(split, seed, [search] if search in LEARNERS else LEARNERS)
    problem.warm_up()
    # The margin covers the moments between folds, which no fold is charged for.
    return until(1.01 * budget, time.process_time, events(problem, search, time.process_time))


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
