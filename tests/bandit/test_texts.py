"""The bandit on texts: what it counts, what it can afford, and what it saves."""

import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from command_line import tickets
from sklearn.feature_extraction.text import CountVectorizer

from fasttune import BanditSearchCV, load_model, save_model
from fasttune.bandit.arm import Arm
from fasttune.bandit.default_arms import choose_arms
from fasttune.bandit.folds import training_rows
from fasttune.bandit.text_budget import affordable_folds, affordable_grams, characters_each
from fasttune.linear.classifiers import TextSVM
from fasttune.tables.text_features import gram_kinds

SVM = {"svm": Arm(TextSVM(ratio_power=0.5), {}, "text")}


def fitted(X, y, arms=SVM, max_trials=1):
    return BanditSearchCV(arms=arms, max_trials=max_trials, random_state=0).fit(X, y)


@pytest.mark.parametrize(
    "pair",
    [
        ("dog bites man", "man bites dog"),
        ("really?", "really!"),
        ("see you \N{VARIATION SELECTOR-16}", "see you"),
    ],
    ids=["order", "punctuation", "variation selector"],
)
def test_it_learns_what_the_words_alone_do_not_tell(pair):
    texts, y = [f"w{row // 2} {pair[row % 2]}" for row in range(60)], np.arange(60) % 2
    assert fitted(texts, y).predict([f"new {text}" for text in pair]).tolist() == [0, 1]


def test_the_rarest_n_grams_make_room_and_new_texts_are_counted_alike():
    texts = tickets(40)["text"].tolist()
    kind = replace(gram_kinds(texts, 99)[1], most_characters=24)
    vocabulary, counts = kind.learn(texts, 200)
    starts = [" ".join(f"\x02 {text[:16]} {text[-8:]} \x02".split()) for text in texts]
    expected = CountVectorizer(analyzer="char", ngram_range=(2, 5)).fit_transform(starts).toarray()
    frequencies = (expected > 0).sum(axis=0)
    expected = expected[:, frequencies > np.sort(frequencies)[-201]]
    assert 100 < counts.shape[1] <= 200
    assert sorted(counts.toarray().T.tolist()) == sorted(expected.T.tolist())
    assert np.array_equal(vocabulary.count(texts[::-1]).toarray(), counts.toarray()[::-1])


def test_folds_are_given_up_before_texts_are_cut():
    texts = tickets(600)["text"].tolist()
    longest, seen = max(map(len, texts)), set()
    for seconds in np.geomspace(0.01, 1, 15):
        n_folds = min(affordable_folds(texts, 3, seconds), 5)
        is_cut = affordable_grams(texts, 3, seconds, n_folds)[0][1].most_characters < longest
        seen.add((min(n_folds, 2), is_cut))
    assert seen == {(1, True), (1, False), (2, False)}
    assert characters_each(["a" * 2, "a" * 10, "a" * 50], 20) == 9


def test_the_default_model_is_plain_arrays_and_refits(tmp_path):
    train, test = tickets(), [*tickets(20, seed=1)["text"], "", "\ud83d", "字" * 300]
    search = fitted(train["text"], train["label"], None, 4)
    assert set(search.history_["status"]) == {"complete"}
    assert "hashes of the texts' n-grams" in save_model(search, tmp_path / "model")
    assert not any("skops" in name for name in zipfile.ZipFile(tmp_path / "model").namelist())
    loaded, expected = load_model(tmp_path / "model"), search.predict_proba(test)
    assert np.array_equal(loaded.predict_proba(test), expected)
    assert np.array_equal(loaded.predict_proba(test[3:4]), expected[3:4])
    loaded.refit(["uno dos", "tres cuatro", "cinco seis"] * 3, list("abc") * 3)
    assert loaded.predict(["tres cuatro", "uno dos"]).tolist() == ["b", "a"]


def test_the_svm_reads_the_columns_beside_a_text():
    X = tickets()[["text"]].assign(hours=np.arange(150) % 7, plan=["free", "pro"] * 75)
    y = np.where(X["plan"] == "pro", "pro", tickets()["label"])
    assert fitted(X, y).score(X, y) > 0.95
    data = training_rows(X, *np.unique(y, return_inverse=True), None, None, 60, 0)
    assert {"NB-weighted linear", "boosting"} <= choose_arms(None, data, 60).keys()


def test_an_arm_of_texts_needs_texts():
    with pytest.raises(ValueError, match="needs a column of texts"):
        fitted(pd.DataFrame({"x": np.arange(20) % 7}), np.arange(20) % 2)
