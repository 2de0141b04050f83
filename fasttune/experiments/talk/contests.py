"""The two measurements of the talk's claim: six learners recorded, and twenty played live.

Each runs in a process of its own, since its clock counts the CPU time of all threads.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count, groupby
from math import inf
from pathlib import Path
from typing import Any

import pandas as pd

from fasttune.bandit.space import Space
from fasttune.experiments.talk.datasets import Holdout, load_holdout
from fasttune.experiments.talk.isolation import isolated
from fasttune.experiments.talk.own_policy import OwnPolicy, with_own
from fasttune.experiments.talk.problem import Problem, SixLearners, TwentyLearners
from fasttune.experiments.talk.recording import (
    JOINT_SEARCHES,
    JOINT_SMAC,
    ArmRecord,
    LiveRecord,
    Progress,
)
from fasttune.experiments.talk.replay import ORACLE, POLICIES, SLICES, Method, Rules

FIT_SHARE = 1 / 30  # of the budget, after which a fit of one of the twenty is stopped


def record_six(
    dataset: str | Path, seed: int, budget: float, label: str | None = None
) -> pd.DataFrame:
    return isolated(_record_six, load_holdout(dataset, label), seed, budget)


def _record_six(data: Holdout, seed: int, budget: float) -> pd.DataFrame:
    """Each search for the whole budget: a row whenever its incumbent or expected risk changes."""
    problem = SixLearners(data, seed, budget)
    problem.warm_up()
    rows = []
    for search in (*problem.arms, *JOINT_SEARCHES):
        for _, alike in groupby(LiveRecord(problem, search).until(budget), lambda now: now[1:]):
            *numbers, incumbent = next(alike)
            rows.append((search, *numbers, problem.test_errors(incumbent)))
    columns = ["search", "elapsed", "risk", "expected_risk", "test_errors"]
    constants = {"test_rows": len(problem.data.y_test), "majority_risk": problem.majority_risk}
    return pd.DataFrame(rows, columns=columns).assign(**constants).round(8)


def play_twenty(
    dataset: str | Path,
    seed: int,
    budget: float,
    label: str | None = None,
    policy: OwnPolicy | None = None,
) -> pd.DataFrame:
    return isolated(_play_twenty, load_holdout(dataset, label), seed, budget, policy)


def _play_twenty(data: Holdout, seed: int, budget: float, policy: OwnPolicy | None) -> pd.DataFrame:
    return contest(TwentyLearners(data, seed, FIT_SHARE * budget), budget, with_own(policy))


def contest(problem: Problem, budget: float, policies: Mapping[str, Method]) -> pd.DataFrame:
    """A row for each improvement of each method, with the test errors of the method's last."""
    records = {name: LiveRecord(problem, name) for name in (*problem.arms, *JOINT_SEARCHES)}
    games = Rules(budget, SLICES, problem.majority_risk, problem.seed).compete(records, policies)
    (best_arm,) = games[ORACLE].seconds
    rows = []
    for method, (bests, seconds) in games.items():
        shares = _shares(records[method] if method in JOINT_SEARCHES else seconds)
        totals = {
            "test_errors": problem.test_errors(bests[-1].incumbent),
            "test_rows": len(problem.data.y_test),
            "fits": sum(len(records[name].until(spent)) - 1 for name, spent in seconds.items()),
            "best_arm": best_arm,
            "best_arm_share": round(shares.get(best_arm, 0), 4),
            "largest_share": round(max(shares.values()), 4),
        }
        for best in bests:
            risk = round(best.risk if best.incumbent else problem.majority_risk, 8)
            learner = best.incumbent["learner"] if best.incumbent else ""
            found = {"elapsed": round(best.elapsed, 4), "risk": risk, "learner": learner}
            rows.append({"method": method} | found | totals)
    return pd.DataFrame(rows)


def _shares(spent: Mapping[str, float] | LiveRecord) -> dict[str, float]:
    """Each learner's share of a policy's seconds, or of a joint search's."""
    if isinstance(spent, LiveRecord):
        trials, spent = spent.race.trials, defaultdict(float)
        for trial in trials:
            spent[trial.setting["learner"]] += trial.cost
    return {name: seconds / sum(spent.values()) for name, seconds in spent.items()}


def tiny_six() -> list[Any]:
    """Each learner's first trial, and then SMAC's model at work, on a clock that counts fits."""
    problem = SixLearners(load_holdout("iris"), 0, inf, count().__next__)
    return [LiveRecord(problem, JOINT_SMAC).until(12), LiveRecord(problem, "SVM").until(20)]


def tiny_twenty() -> list[Any]:
    """One fit of each learner, SMAC's model at work, and each policy on made-up records."""
    problem = TwentyLearners(load_holdout("iris"), 0, inf, count().__next__)
    middles = [Space(problem.space([name])) for name in problem.arms]
    settings = [space.decode(space.encode({})) for space in middles]
    made_up = {str(arm): ArmRecord(_made_up_progress(arm)) for arm in (1, 2, 3)}
    return [
        [(setting, problem.error(setting, 0)) for setting in settings],
        LiveRecord(problem, "ridge").until(20),
        [Rules(30, 30, 1, 0).play(made_up, method) for method in POLICIES.values()],
    ]


def _made_up_progress(arm: int) -> Iterator[Progress]:
    """Risks that fall unevenly, and in another way for each arm, so that the policies part ways."""
    for seconds in count():
        risk = 1 / (2 + seconds * arm % 7 + seconds) if seconds else inf
        yield Progress(seconds, risk, risk, None)
