"""Splits that keep copies and groups on one side."""

import numpy as np
import pytest

from fasttune.tables.copies import number_texts
from fasttune.tables.splits import plan_splits
from fasttune.tables.tokens import count_terms


def every_split(plan):
    yield plan.train, plan.test
    for fitted, scored in plan.folds:
        yield plan.train[fitted], plan.train[scored]


@pytest.mark.parametrize("seed", range(30))
def test_no_text_or_group_is_on_both_sides(seed):
    rng = np.random.default_rng(seed)
    labels, texts = rng.integers(4, size=200), rng.integers(150, size=200)
    groups = rng.integers(40, size=200) if seed % 2 else None
    is_test = np.arange(200) >= 170 if seed % 3 == 0 else None
    plan = plan_splits(labels, texts, groups, is_test, seed=seed)
    for fitted, scored in every_split(plan):
        assert len(fitted) and len(scored)
        for numbers in [texts] if groups is None else [texts, groups]:
            assert not set(numbers[fitted]) & set(numbers[scored])
    scored = np.concatenate([scored for _, scored in plan.folds])
    assert sorted(scored) == list(range(len(plan.train)))
    if is_test is not None:
        assert plan.test.tolist() == list(range(170, 200))
    elif groups is None:
        assert plan.withheld == 0


def test_splits_are_stratified_and_a_lone_row_is_learnt_from():
    labels = np.repeat([0, 1, 2, 3, 4, 5, 6, 7], [500, 50, 5, 1, 1, 1, 1, 1])
    plan = plan_splits(labels)
    assert np.bincount(labels[plan.test]).tolist() == [100, 10, 1]
    for _, scored in plan.folds:
        assert np.bincount(labels[plan.train[scored]])[:2].tolist() == [80, 8]


def test_a_stock_phrase_does_not_chain_groups_together():
    groups = np.repeat(np.arange(100), 5)
    texts = np.where(np.arange(500) % 5, np.arange(500), 0)
    plan = plan_splits(groups % 2, texts, groups)
    assert (len(plan.test), len(plan.train), plan.withheld) == (100, 320, 80)


def test_a_huge_group_is_not_held_out():
    groups = np.append(np.zeros(600, int), np.arange(1, 401))
    assert 70 <= len(plan_splits(np.arange(1000) % 2, groups=groups).test) <= 90


def test_too_few_groups_are_refused():
    with pytest.raises(ValueError, match="too few different groups"):
        plan_splits(np.arange(40) % 2, groups=np.arange(40) % 2)


def test_the_order_of_rows_does_not_change_the_split():
    texts, labels = [f"word{i} other{i % 7}" for i in range(100)], np.arange(100) % 3

    def held_out(texts, labels):
        plan = plan_splits(labels, number_texts(texts, count_terms(texts)[0]))
        return {texts[row] for row in plan.test}

    assert held_out(texts, labels) == held_out(texts[::-1], labels[::-1])
