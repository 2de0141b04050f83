"""Which rows count as copies, and which columns give the label away."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fasttune.tables.columns import Columns
from fasttune.tables.copies import find_copies
from fasttune.tables.leaks import leaking_columns

WORDS = [a + b + c for a in "bdgkmprstz" for b in "aeiou" for c in "bdgkmprstz"]


def copies_in(X):
    columns, table = Columns.learn(X)
    return find_copies(table, columns)


def same_sets(found, expected):
    return (pd.factorize(found)[0] == pd.factorize(np.array(expected))[0]).all()


def messages(rng, n_texts, n_words):
    return [" ".join(rng.choice(WORDS, n_words, replace=False)) for _ in range(n_texts)]


def test_texts_with_the_same_words_share_a_number():
    texts = ["Log in, please", "please LOG in!", "log in in please", "??", " ??", "!!", "", " "]
    assert same_sets(copies_in(texts), [0, 0, 1, 2, 2, 3, 4, 5])


@pytest.mark.parametrize(("n_words", "tail"), [(9, "{0}"), (25, "order {0}"), (40, "{1} {0} {2}")])
def test_a_resent_message_is_one_set(n_words, tail):
    rng, originals = np.random.default_rng(0), np.arange(1000) // 5
    sent = messages(rng, 200, n_words)
    texts = [
        f"{sent[i]} {tail.format(rng.integers(10**9), *rng.choice(WORDS, 2))}" for i in originals
    ]
    assert same_sets(copies_in(texts), originals)


def test_stock_phrases_and_footers_chain_nothing():
    rng = np.random.default_rng(0)
    phrases = [f"thank you very much for your help with my {word}" for word in WORDS[:100]]
    footer = messages(rng, 1, 60)[0]
    others = messages(rng, 2000, 12) + [f"about {word}" for word in WORDS[:100]]
    for texts in (phrases + others, [f"{text} {footer}" for text in messages(rng, 300, 4)]):
        assert len(set(copies_in(texts))) == len(texts)


@pytest.mark.parametrize("times", [2, 6, 50])
def test_copied_rows_are_found_beside_columns_that_differ(times):
    rng, originals = np.random.default_rng(0), np.arange(40 * times) % 40
    rows = pd.DataFrame(rng.normal(size=(40, 3))[originals], columns=[*"abc"])
    own = rng.choice(10**9, len(rows), replace=False)
    notes = np.where(originals == 0, "please call me back", "")
    for beside in ({}, {"ref": own}, {"seen": pd.to_datetime(own, unit="s")}, {"comment": notes}):
        assert same_sets(copies_in(rows.assign(**beside)), originals)
    assert same_sets(copies_in(sparse.csr_array(rows)), originals)


def test_rows_that_agree_by_chance_are_not_copies():
    rng = np.random.default_rng(0)
    answers, town = rng.integers(2, size=(1000, 6)), rng.integers(30, size=1000)
    assert copies_in(answers) is None and copies_in(sparse.csr_array(answers)) is None
    assert copies_in(pd.DataFrame({"town": town, "country": town // 5}).astype("category")) is None
    assert copies_in(rng.integers(2, size=(100, 9)).repeat(6, axis=0)) is not None


def test_columns_that_give_the_label_away_are_named():
    rng = np.random.default_rng(0)
    labels, noise = rng.integers(3, size=600), rng.random(600)
    leaks = {
        "renamed": 2 - labels,
        "finer": labels + 3 * rng.integers(10, size=600),
        "measured": labels + noise,
        "nearly": np.where(np.arange(600) < 3, 0, labels),
        "filled in later": np.where(labels == 0, np.nan, labels + noise),
    }
    honest = {
        "noise": noise,
        "telling": labels + rng.normal(scale=0.4, size=600),
        "constant": np.zeros(600),
        "pairs": np.arange(600) // 2,
        "one class": np.where(labels == 0, 0, noise),
    }
    assert leaking_columns(leaks | honest, labels, None) == list(leaks)
    copies = np.arange(600) // 60
    assert not leaking_columns({"noise": noise[copies]}, labels[copies], copies)
