"""The talk's experiments: records, policies played on them, other tools and the statistics."""

import time
from itertools import count
from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from sklearn.dummy import DummyClassifier

from fasttune import BanditSearchCV
from fasttune.bandit.arm import Arm
from fasttune.bandit.policies import RoundRobin
from fasttune.bandit.racing import TrialFailed
from fasttune.experiments.store import Store, Study, case_id
from fasttune.experiments.talk import comparison, ours, statistics
from fasttune.experiments.talk.__main__ import main
from fasttune.experiments.talk.contests import tiny_twenty
from fasttune.experiments.talk.datasets import load_holdout
from fasttune.experiments.talk.own_policy import OwnPolicy
from fasttune.experiments.talk.problem import SixLearners, TwentyLearners
from fasttune.experiments.talk.recording import JOINT_SEARCHES, ArmRecord, LiveRecord, Progress
from fasttune.experiments.talk.replay import ORACLE, POLICIES, ROUND_ROBIN, Rules
from fasttune.experiments.talk.studies import (
    RECORDED,
    RECORDS,
    STUDIES,
    TIMED,
    TWENTY,
    Protocol,
    choose,
    timed_rows,
)

GREEDY = """
class Greedy:
    reward = "expected"

    def choose(self, arms, left, rng):
        return max(range(len(arms)), key=lambda place: arms[place].value)
"""


def record(*steps):
    """From (seconds, risk) pairs."""
    return ArmRecord(Progress(t, risk, risk, None) for t, risk in [(0, inf), *steps])


def counting(learners, dataset="wine"):
    """A problem in which every fit costs one second."""
    return learners(load_holdout(dataset), 0, inf, count().__next__)


@pytest.fixture
def table(tmp_path):
    """Three copies of each row, whose class is the sign of x."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60), "colour": rng.choice(["red", "blue"], 60)})
    frame.insert(0, "side", np.where(frame["x"] > 0, "up", "down"))
    pd.concat([frame] * 3).to_csv(path := tmp_path / "a_$1.csv", index=False)
    return path


def test_a_long_fit_gains_its_arm_no_time():
    arms = {"quick": record((0.5, 0.4)), "slow": record((0.5, 0.3), (9.5, 0.1))}
    short, long = (
        Rules(budget, budget, 1, 0).play(arms, (RoundRobin(), "best")) for budget in (18, 20)
    )
    assert short.seconds == {"quick": 9, "slow": 9}
    assert (short.bests[-1].risk, long.bests[-1].risk) == (0.3, 0.1)


@pytest.mark.parametrize(("first_result", "seconds"), [(2.5, 3), (50, 5)])
def test_a_first_pull_waits_for_a_result_but_only_for_an_equal_share(first_result, seconds):
    class NeverSlow:
        def choose(self, arms, left, rng):
            return [arm.name for arm in arms].index("quick")

    arms = {"quick": record((0.5, 0.4)), "slow": record((first_result, 0.3))}
    game = Rules(10, 10, 1, 0).play(arms, (NeverSlow(), "best"))
    assert game.seconds == {"slow": seconds, "quick": 10 - seconds}


def test_the_oracle_gives_all_its_time_to_the_arm_that_was_seen_to_end_lowest():
    records = {"early": record((1, 0.2)), "late": record((1, 0.5), (4, 0.15), (9, 0.05))}
    records |= {name: record((1, 0.3)) for name in JOINT_SEARCHES}
    games = Rules(10, 10, 1, 0).compete(records, {ROUND_ROBIN: POLICIES[ROUND_ROBIN]})
    assert games[ORACLE].seconds == {"late": 10}
    assert [game.bests[-1].risk for game in games.values()] == [0.15, 0.3, 0.3, 0.05]


def test_sharing_the_arms_changes_no_policy_s_game():
    def arms():
        problem = counting(TwentyLearners)
        return {name: LiveRecord(problem, name) for name in ("LDA", "Gaussian Bayes", "stump")}

    shared, rules = arms(), Rules(30, 10, 0.6, 3)
    for method in ("0.6-greedy", "Softmax E(Q)", "MaxUCB"):
        game = rules.play(shared, POLICIES[method])
        assert game == rules.play(arms(), POLICIES[method])
        assert sum(game.seconds.values()) == 30


@pytest.mark.parametrize("learners", [SixLearners, TwentyLearners])
def test_every_learner_beats_the_commonest_class(learners):
    problem = counting(learners)
    for name in problem.arms:
        search = LiveRecord(problem, name)
        assert any(search.at(fits).risk < 0.5 for fits in range(30)), name
        assert not [trial.cause for trial in search.race.trials if trial.cause]


class Endless(DummyClassifier):
    def fit(self, X, y):
        """It passes the limit outside the libraries, where a lock could be left taken."""
        end = time.process_time() + 0.1
        while time.process_time() < end:
            pass
        Endless.was_left_alone = True
        while True:
            super().fit(X, y)


def test_a_fit_is_stopped_at_its_limit_and_charged_no_more():
    problem = SixLearners(load_holdout("iris"), 0, 0.05)
    problem.arms["endless"] = Arm(Endless(), {})
    with pytest.raises(TrialFailed, match="OutOfTime"):
        problem.error({"learner": "endless"}, 0)
    assert problem.seconds == pytest.approx(0.05, abs=0.02)
    assert Endless.was_left_alone


def test_copies_in_a_users_table_stay_on_one_side(table):
    data = load_holdout(table, "side")
    assert len(data.y) + len(data.y_test) == 180
    assert not set(data.X["x"]) & set(data.X_test["x"])
    for train, valid in data.folds(3, seed=1):
        assert not set(data.X["x"].iloc[train]) & set(data.X["x"].iloc[valid])


def test_an_edited_policy_is_a_new_case(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (file := tmp_path / "edited_policy.py").write_text(GREEDY)
    policy = OwnPolicy.find("edited_policy:Greedy")
    assert policy.load()[1] == "expected"
    (case,) = TWENTY.cases(Protocol(["wine"], 1, 1), policy)
    before = case_id(case)
    file.write_text(GREEDY.replace("max", "min"))
    assert case_id(case) != before


def test_a_users_policy_shares_out_the_timed_search(tmp_path, monkeypatch):
    def untimed(budget, **options):
        return BanditSearchCV(None, max_trials=12, **options)

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(ours, "BanditSearchCV", untimed)
    (tmp_path / "asked_policy.py").write_text(GREEDY.replace("return max", "raise KeyError  # "))
    with pytest.raises(KeyError):
        ours.search(load_holdout("iris"), 0, 1, "default", OwnPolicy.find("asked_policy:Greedy"))


def test_the_tiny_run_tells_the_policies_apart():
    games = tiny_twenty()[-1]
    assert len({str(sorted(game.seconds.items())) for game in games}) > len(games) / 2


def test_more_seeds_than_are_stored_are_measured(monkeypatch, tmp_path, capsys):
    study = Study(RECORDS.study.file, lambda **case: [{"risk": 0}], list)
    experiment = type(RECORDS)(study)
    protocol = choose(RECORDED, "paper", ["car"], seeds=20)
    assert experiment.rows(Store(out=tmp_path), protocol)["seed"].tolist() == list(range(20))
    assert "about 10 core-minutes" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("experiment", "dataset"),
    [(RECORDS, "german-credit"), (TWENTY, "dexter")],
    ids=["six", "twenty"],
)
def test_the_talks_data_sets_are_measured_afresh(
    experiment, dataset, shared, monkeypatch, tmp_path
):
    monkeypatch.setenv("FASTTUNE_DATA", str(shared / "data"))
    rows = experiment.rows(Store(True, tmp_path), Protocol([dataset], 1, 0.4))
    data = load_holdout(dataset)
    assert (rows["test_rows"] == len(data.y_test)).all()
    assert rows["risk"].min() < 1 - np.bincount(data.y).max() / len(data.y) - 0.01
    assert (rows["digest"] == experiment.study.digest).all()


def test_the_command_says_what_is_missing(capsys):
    main(["records", "--status", "--seeds", "100"])
    left = int(capsys.readouterr().out.removeprefix("records: ").removesuffix(" cases to go\n"))
    assert 970 <= left <= 1000


@pytest.mark.parametrize("name", ["flaml", "optuna", "smac3"])
def test_a_peer_learns_something(name):
    if (study := STUDIES[name].study).lacking():
        pytest.skip("The extra 'peers' is not installed.")
    (case,) = STUDIES[name].cases(Protocol(["wine"], 1, 2))
    last = study.function(**case).iloc[-1]
    assert last["trials"] > 0
    assert last["test_errors"] < 0.5 * last["test_rows"]


def test_without_the_peers_their_rows_are_redrawn_but_not_measured(monkeypatch, capsys):
    monkeypatch.setattr(Study, "lacking", lambda study: list(study.packages))
    assert set(timed_rows(["optuna"], Store(), TIMED["paper"])["optuna"]["method"]) == {"Optuna"}
    with pytest.raises(ValueError, match="peers"):
        timed_rows(["optuna"], Store(measure=True), TIMED["quick"])
    assert "Left out for lack of optuna" in capsys.readouterr().out


def test_holms_correction():
    np.testing.assert_allclose(statistics.holm([0.04, 0.01, 0.03, 0.6]), [0.09, 0.04, 0.09, 0.6])


def test_paired_tests_give_an_interval_and_leave_ties_out_of_the_ranks():
    table = pd.DataFrame({"a": np.zeros(8), "b": [0, 1, 2, 3, 4, 5, 6, 7]})
    tests = statistics.paired_tests(table, [("a", "b")])
    interval = ttest_rel(table["a"], table["b"]).confidence_interval()
    assert tests.iloc[0].tolist() == pytest.approx([-3.5, *interval, 7, 1, 0, 2 / 2**7, 2 / 2**7])


@pytest.mark.parametrize(
    ("gaps", "verdict", "support", "power"),
    [
        ([-1, -1.1, -0.9], "a is ahead", "This run supports", "had room"),
        ([1, 1.1, 0.9], "a is behind", "does not support", "no power"),
        ([1, -1, 0], "includes zero", "does not support", "no power"),
        ([-1], "no interval", "does not support", "no power"),
    ],
)
def test_the_sentences_follow_the_result(gaps, verdict, support, power):
    tests = statistics.paired_tests(pd.DataFrame({"a": gaps, "b": 0}), [("a", "b")])
    assert verdict in statistics.verdict(tests)
    assert support in statistics.support({"test": tests})
    assert power in statistics.power({"test": tests})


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
    ratios = comparison.ratio_table(
        comparison.finals(rows), {"r": ("ours", "theirs"), "s": ("ours", "?")}
    )
    assert comparison.summary(ratios).drop(columns=["low", "high"]).to_numpy().tolist() == [
        [0.5, 1, 1, 0]
    ]
    sooner = comparison.speed_up_table(rows, "ours", ["theirs", "?"])
    assert sooner.to_dict() == {"theirs": {"x": 6, "y": 0, "median": 3}}


def test_a_spread_is_shown_where_there_are_several_seeds():
    runs = pd.DataFrame({"method": ["a", "a", "a", "b"], "seed": [0, 1, 2, 0], "x": [1, 2, 3, 5]})
    table = statistics.with_spread(runs.assign(dataset="d"), "x")
    assert table.loc["d"].to_dict() == {"a": "2 ± 1", "b": "5"}
