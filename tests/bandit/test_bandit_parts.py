"""Spaces, SMAC, racing, preparation, policies and the play loop."""

from itertools import count, islice, repeat
from math import inf

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import loguniform, randint, uniform

from fasttune.bandit.budget import Clock
from fasttune.bandit.ensemble import Candidate, Pool
from fasttune.bandit.final_fit import FinalFits
from fasttune.bandit.folds import Folds, training_rows
from fasttune.bandit.play import Bandit, Step
from fasttune.bandit.policies import (
    TALK_VARIANTS,
    UCB1,
    ArmHistory,
    EpsilonGreedy,
    MaxUCB,
    RisingBandits,
    RoundRobin,
    Softmax,
)
from fasttune.bandit.racing import Race, TrialFailed
from fasttune.bandit.risk import Risk
from fasttune.bandit.smac import SMAC
from fasttune.bandit.space import Space
from fasttune.tables.columns import Columns
from fasttune.tables.encoders import NEED_ENCODER, NEED_GRAMS, PREPARATIONS, Preparation
from fasttune.tables.splits import stratified_splits

BRANCHED = [
    {"kernel": ["rbf"], "gamma": loguniform(1e-4, 1), "C": uniform(0.5, 1)},
    {"kernel": ["poly"], "degree": randint(1, 6), "shrink": [True, False]},
]


def rng(seed=0):
    return np.random.default_rng(seed)


def test_settings_follow_the_declaration_and_survive_encoding():
    space = Space(BRANCHED)
    points = space.sample(400, rng())
    settings = [space.decode(point) for point in points]
    assert {frozenset(setting) for setting in settings} == set(map(frozenset, BRANCHED))
    assert {s["degree"] for s in settings if "degree" in s} == {1, 2, 3, 4, 5}
    assert 3e-3 < np.median([s["gamma"] for s in settings if "gamma" in s]) < 3e-2
    np.testing.assert_allclose([space.encode(s) for s in settings[:40]], points[:40])


def test_neighbors_differ_in_one_parameter():
    space = Space({"a": uniform(), "b": list(range(9)), "c": ["x", "y", None]})
    point = space.sample(1, rng())
    changed = space.neighbors(point, 200, rng()) != point
    assert changed.sum(axis=1).max() == 1
    assert changed[:, 1:].any(axis=0).all()


@pytest.mark.parametrize("values", [[], "rbf", 3])
def test_a_bad_space_names_its_parameter(values):
    with pytest.raises(ValueError, match="'kernel'"):
        Space({"kernel": values})


def lowest_risk(seed, random_share):
    smac = SMAC(Space(dict.fromkeys("abcd", uniform())), rng(seed), random_share=random_share)
    for _ in range(50):
        point, setting = smac.ask()
        smac.tell(point, sum((value - 0.3) ** 2 for value in setting.values()))
    return min(smac.risks)


def test_smac_beats_random_search():
    guided, blind = ([lowest_risk(seed, share) for seed in range(6)] for share in (0.25, 1))
    assert np.median(guided) < np.median(blind) / 2


def test_smac_starts_as_told_and_tries_a_finite_space_once():
    smac = SMAC(Space({"a": [1, 2, 3, 4], "b": ["x", "y", "z"]}), rng(), [{"a": 3, "b": "y"}])
    tried = []
    while asked := smac.ask():
        smac.tell(asked[0], inf if asked[1]["a"] == 1 else asked[1]["a"])
        tried.append(tuple(asked[1].values()))
    assert tried[0] == (3, "y")
    assert len(tried) == len(set(tried)) == 12


def test_racing_drops_a_trailing_challenger_and_records_failures():
    def evaluate(trial, fold):
        if trial.setting["x"] == 0:
            raise TrialFailed("failed", "no zeros")
        return trial.setting["x"] / 10 + fold / 100

    order = [{"x": x} for x in (2, 3, 0, 1)]
    race = Race(SMAC(Space({"x": [0, 1, 2, 3]}), rng(), order), n_folds=3)
    steps = list(race.steps(evaluate, count().__next__))
    assert [t.status for t in race.trials] == ["complete", "raced out", "failed", "complete"]
    assert [t.cost for t in race.trials] == [3, 1, 1, 3]
    assert race.trials[2].cause == "no zeros"
    assert [step.risk for step in steps] == pytest.approx([inf] * 2 + [0.21] * 5 + [0.11])
    assert race.smac.risks == pytest.approx([0.21, 0.31, inf, 0.11])


def test_a_swept_trial_counts_its_best_variant_over_all_folds():
    race = Race(SMAC(Space({}), rng()), n_folds=2)
    list(race.steps(lambda trial, fold: [[0.0, 0.2], [0.5, 0.2]][fold]))
    assert (race.incumbent.variant, race.incumbent.risk) == (1, 0.2)


def test_splits_cover_each_row_once_and_spread_each_class():
    y = np.repeat([0, 1, 2], [50, 10, 1])
    splits = stratified_splits(y, 5, seed=0)
    assert sorted(np.concatenate([valid for _, valid in splits])) == list(range(61))
    for train, valid in splits:
        assert np.bincount(y[valid])[:2].tolist() == [10, 2]
        assert sorted([*train, *valid]) == list(range(61))


@pytest.mark.parametrize(
    "kind", sorted(set(PREPARATIONS) - {"raw", "counts", "mixed"} - NEED_GRAMS - NEED_ENCODER)
)
def test_preparations_give_finite_numbers_and_keep_sparse_sparse(kind):
    y = np.arange(6) % 2
    frame = pd.DataFrame(
        {"x": [1, np.inf, 3, None, -1e300, 2], "c": [*"abcab", None], "flat": 1, "no": np.nan}
    )
    table = Columns.learn(frame)[1]
    assert np.isfinite(Preparation.learn(kind, table, y).apply(table)).all()
    table = Columns.learn(sparse.random_array((6, 3000), density=0.3, rng=0))[1]
    prepared = Preparation.learn(kind, table, y).apply(table)
    assert prepared.shape[1] <= 300 if kind == "dense" else sparse.issparse(prepared)


def test_a_fold_is_prepared_once_and_from_its_training_rows_alone():
    X, y = rng().normal(size=(20, 2)), np.arange(20) % 2
    X[15:] += 100
    folds = Folds(Columns.learn(X)[1], y, [(np.arange(15), np.arange(15, 20))])
    fold = folds.prepared("scaled", 0)
    np.testing.assert_allclose(fold.X.mean(axis=0), 0, atol=1e-6)
    assert fold.X_valid.min() > 50
    assert folds.prepared("scaled", 0) is fold


def histories(*rewards, costs=None):
    arms = [ArmHistory(str(number)) for number in range(len(rewards))]
    for arm, own, cost in zip(arms, rewards, costs or repeat(1), strict=False):
        for reward in own:
            arm.add(reward, cost)
    return arms


def share_of_first(policy, arms):
    random = rng()
    return np.mean([policy.choose(arms, 100, random) == 0 for _ in range(2000)])


def test_random_policies_draw_at_their_stated_rates():
    arms = histories([0.6], [0.5])
    assert share_of_first(EpsilonGreedy(0.4), arms) == pytest.approx(0.8, abs=0.03)
    assert share_of_first(Softmax(0.1), arms) == pytest.approx(1 / (1 + np.exp(-1)), abs=0.03)


def test_ucb1_weighs_the_mean_against_its_bonus():
    arms = histories([0.9] * 9, [0.1])  # The bonuses differ by 1.43 c.
    assert [UCB1(c).choose(arms, 1, rng()) for c in (0.55, 0.57)] == [0, 1]


def test_maxucb_goes_by_the_best_reward_and_can_count_seconds():
    arms = histories([0.0] * 9 + [0.9], [0.8] * 10, costs=[100, 1])
    assert MaxUCB().choose(arms, 1, rng()) == 0
    assert MaxUCB(seconds=True).choose(arms, 1, rng()) == 1


def test_rising_bandits_drops_only_the_arm_that_cannot_catch_up():
    policy = RisingBandits()
    arms = histories([0.5] * 8, np.linspace(0.1, 0.4, 9), [0.8] * 10)
    assert policy.choose(arms, 100, rng()) == 1
    assert policy.dropped == {"0"}


def play(policy, reward, risks, n_pulls, slice_seconds=1):
    arms = {name: (Step(1, r, r + 0.05, True) for r in own) for name, own in risks.items()}
    bandit = Bandit(arms, policy, reward, slice_seconds, max_risk=0.5, seed=0)
    return bandit, list(islice(bandit.play(arms, lambda: 1), n_pulls))


def test_the_two_rewards():
    risks = {"a": [0.4, 0.1, 0.1], "b": [0.3, 0.2, 0.2]}
    _, pulls = play(RoundRobin(), "naive", risks, 4)
    assert [pull.reward for pull in pulls] == pytest.approx([0.2, 0.2, 0.4, 0])
    bandit, _ = play(RoundRobin(), "expected", risks, 4)
    assert [arm.value for arm in bandit.open.values()] == pytest.approx([0.7, 0.5])


def test_an_overrun_is_charged_in_full_and_a_spent_arm_is_closed():
    _, pulls = play(RoundRobin(), "best", {"a": [0.1] * 2, "b": [0.2] * 5}, 99, slice_seconds=1.5)
    assert [(pull.arm, pull.cost) for pull in pulls] == [("a", 2), ("b", 2), ("b", 2), ("b", 1)]


@pytest.mark.parametrize("variant", TALK_VARIANTS)
def test_the_talks_variants_favour_the_better_arm(variant):
    risks = {"poor": repeat(0.45), "good": np.linspace(0.05, 0, 99)}
    _, pulls = play(*TALK_VARIANTS[variant], risks, 60)
    assert sum(pull.arm == "good" for pull in pulls) > 30


def test_thousands_of_classes_are_validated_on_fewer_rows():
    X, y = rng().random((20_000, 2)), np.arange(20_000) % 5000
    data = training_rows(X, np.arange(5000), y, None, None, 5, 0)
    assert [(len(train), len(valid)) for train, valid in data.splits] == [(16_000, 300)]
    assert not data.has_independent_rows


@pytest.mark.parametrize(
    ("n_rare", "seconds", "n_folds"), [(5000, 6, 1), (5000, 60, 1), (50, 6, 1), (50, 60, 5)]
)
def test_a_rare_class_gets_more_folds_where_the_budget_allows(n_rare, seconds, n_folds):
    y = np.arange(40_000) < n_rare
    X = rng().random((len(y), 2))
    assert len(training_rows(X, np.arange(2), y * 1, None, None, seconds, 0).splits) == n_folds


@pytest.mark.parametrize(("cost", "chosen"), [(99, "good"), (101, "poor")])
def test_the_best_candidate_may_take_all_the_time_that_is_left(cost, chosen):
    y = np.arange(100) % 2
    pool = Pool(Risk(None, np.arange(2), None, y, [(np.arange(100), np.arange(100))]))
    pool.add(Candidate("good", {}, 0.0, np.eye(2)[y], cost), False, True)
    pool.add(Candidate("poor", {}, 0.5, np.full((100, 2), 0.5), 1), False, True)
    assert FinalFits(pool, True, Clock(), 100)._next().arm == chosen
