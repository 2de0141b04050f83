"""Recording and replaying the talk's arms, and the statistics of its notebooks."""

from itertools import count, islice

import numpy as np
import pandas as pd
import pytest

from fasttune.bandit.play import Bandit
from fasttune.experiments.store import Store, Study
from fasttune.experiments.talk import statistics
from fasttune.experiments.talk.datasets import load_holdout
from fasttune.experiments.talk.problem import Problem
from fasttune.experiments.talk.records import POLICIES, as_record, events, replay, unpack
from fasttune.experiments.talk.studies import TIMED, Scale, timed_rows

ARMS = {"logistic regression": 0.0173, "SVM": 0.0311, "C4.5": 0.0097}  # seconds for a fold
BUDGET = 1.0


def live(name):
    problem = Problem(load_holdout("wine"), 0, [name])
    return problem, events(problem, name, count(step=ARMS[name]).__next__)


@pytest.fixture(scope="module")
def records():
    runs = {name: live(name) for name in ARMS}
    return {
        name: unpack(as_record(islice(seen, 200), BUDGET, problem))
        for name, (problem, seen) in runs.items()
    }


@pytest.mark.parametrize("policy", POLICIES)
def test_a_replay_makes_the_choices_of_a_live_run(policy, records):
    spent = []

    def arm(name):
        for step, _ in live(name)[1]:
            spent.append(step.cost)
            yield step

    def bandit():
        return Bandit(ARMS, *POLICIES[policy], slice_seconds=0.05, max_risk=0.6, seed=3)

    pulls = list(bandit().play({name: arm(name) for name in ARMS}, lambda: BUDGET - sum(spent)))
    replayed = replay(records, bandit(), BUDGET).pulls
    assert len(pulls) > 12
    assert [(p.arm, p.steps, p.reward) for p in replayed] == [
        (p.arm, p.steps, p.reward) for p in pulls
    ]


def test_holms_correction():
    np.testing.assert_allclose(statistics.holm([0.04, 0.01, 0.03, 0.6]), [0.09, 0.04, 0.09, 0.6])


def test_paired_tests_count_wins_and_leave_out_ties():
    table = pd.DataFrame({"a": np.zeros(8), "b": [0, 1, 2, 3, 4, 5, 6, 7]})
    tests = statistics.paired_tests(table, [("a", "b")])
    assert tests.iloc[0].tolist() == [7, 1, 0, -3.5, 2 / 2**7, 2 / 2**7]
    assert "significantly better: a" in statistics.verdict(tests)


def test_error_ratios_and_speed_ups():
    rows = pd.DataFrame(
        [
            ("x", "ours", 2, 0.3, 1),
            ("x", "ours", 10, 0.2, 1),
            ("x", "ours", 30, 0.1, 1),
            ("x", "theirs", 50, 0.2, 7),
            ("y", "ours", 1, 0.5, 3),
            ("y", "theirs", 1, 0.4, 3),
        ],
        columns=["dataset", "method", "elapsed", "validation_error", "test_errors"],
    ).assign(seed=0, budget=60, test_rows=10)
    ratios = statistics.ratio_table(
        statistics.finals(rows), {"r": ("ours", "theirs"), "s": ("ours", "?")}
    )
    assert statistics.summary(ratios).to_numpy().tolist() == [[1, 1, 0, 0.5]]
    sooner = statistics.speed_up_table(rows, "ours", ["theirs", "?"])
    assert sooner.to_dict() == {"theirs": {"x": 6, "y": 0, "median": 3}}


def test_a_spread_is_shown_where_there_are_several_seeds():
    runs = pd.DataFrame({"method": ["a", "a", "a", "b"], "seed": [0, 1, 2, 0], "x": [1, 2, 3, 5]})
    table = statistics.with_spread(runs.assign(dataset="d"), "x")
    assert table.loc["d"].to_dict() == {"a": "2 ± 1", "b": "5"}


@pytest.mark.parametrize(
    ("arguments", "name"),
    [(("car", 1, 1), "datasets"), ((["car"], 0, 1), "seeds"), ((["car"], 1, 0), "budget")],
)
def test_a_bad_scale_is_named(arguments, name):
    with pytest.raises(ValueError, match=name):
        Scale(*arguments)


@pytest.mark.parametrize("name", ["flaml", "optuna", "smac3"])
def test_a_peer_learns_something(name):
    study = TIMED[name].study
    if study.lacking():
        pytest.skip("The extra 'peers' is not installed.")
    (case,) = TIMED[name].cases(Scale(["wine"], 1, 3))
    last = study.function(**case).iloc[-1]
    assert last["trials"] > 0
    assert last["test_errors"] < 0.5 * last["test_rows"]


def test_without_the_peers_their_rows_are_redrawn_but_not_measured(monkeypatch, capsys):
    monkeypatch.setattr(Study, "lacking", lambda study: list(study.packages))
    assert set(timed_rows(["optuna"], Store(), "paper")["method"]) == {"Optuna"}
    with pytest.raises(ValueError, match="peers"):
        timed_rows(["optuna"], Store(measure=True), "quick")
    assert "Left out for lack of optuna" in capsys.readouterr().out
