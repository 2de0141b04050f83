"""The commands, where a row may have several labels."""

import numpy as np
import pandas as pd
import pytest

import fasttune
from fasttune.commands.assessment import confusions
from fasttune.commands.examples import Source, load_examples
from fasttune.tables.label_sets import as_tuples, hint_at_separator
from fasttune.tables.splits import plan_splits

SETS = [["a"], ["a", "b c"], [], ["b c"], ["a", "d"], ["d"]]


def read(labels, separator=None):
    table = pd.DataFrame({"text": [f"text {n}" for n in range(len(labels))], "tags": labels})
    examples = load_examples(Source(table, "text", "tags", label_separator=separator), True)
    if not examples.is_multilabel:
        return examples.classes[examples.labels].tolist(), examples.notes
    return [examples.classes[row].tolist() for row in examples.labels], examples.notes


@pytest.mark.parametrize(
    ("labels", "separator"),
    [
        (SETS, None),
        ([*map(set, SETS)], None),
        ([*map(np.array, SETS)], None),
        ([*map(str, SETS)], None),
        ([str(np.array(labels, object)) for labels in SETS], None),
        (["a", ["a", "b c"], [], "b c", ["a", "d"], "d"], None),
        (["a", "B  C; a;", "[]", "b c;b c", "d ;a", "d"], ";"),
    ],
)
def test_every_way_to_write_sets_gives_the_same(labels, separator):
    found, _ = read(labels, separator)
    assert [[label.lower() for label in labels] for labels in found] == SETS


def test_blank_cells_are_unlabelled_and_labels_keep_their_type():
    found, notes = read([[1, 2], None, [2], [1], [], ""])
    assert found == [[1, 2], [2], [1], []] and "2 rows with no label" in notes[0]
    assert read([["1", "2"], ["2"], ["1"]])[0] == [["1", "2"], ["2"], ["1"]]


@pytest.mark.parametrize("classes", [["[0, 5]", "[5, 10]"], ["[deleted]", "(none)"]])
def test_ranges_and_brackets_are_ordinary_classes(classes):
    assert read(classes * 2) == (classes * 2, [])


@pytest.mark.parametrize(
    ("labels", "separator"),
    [
        ("a#b#a|b", "|"),
        ("Bug#UI#Bug, ui#Crash", ","),
        ("a;b#b;c#c;a", ";"),
        ("World#Sports#Business#Sci/Tech", None),
        ("Food, Drink#Food#Travel", None),
        ("IT#IT/Printer#IT/Other#HR/Other#HR/Pay", None),
        ("North#East#South#North East#South East", None),
        ("A#A+#B#B+#C++#C#R&D", None),
    ],
)
def test_labels_that_look_like_lists_are_told_from_ordinary_ones(labels, separator):
    hint = hint_at_separator(labels.split("#"))
    assert f"label_separator={separator!r}" in hint if separator else not hint


def test_a_missing_or_wrong_separator_is_pointed_out():
    labels = ["a|b", "a", "b"] * 2
    assert "label_separator='|'" in read(labels)[1][0]
    first, second = read(labels, ",")[1]
    assert "No row has two labels" in first and "label_separator='|'" in second
    with pytest.raises(ValueError, match=r"of their own.*label_separator='\|'"):
        read(labels[:3])
    with pytest.raises(ValueError, match="holds only 'a', 'b'"):
        read(["a|b", "b|a"], "|")


def test_splits_spread_rare_labels_and_keep_a_lone_one_for_training():
    labels = np.zeros((100, 3), bool)
    labels[:, 0], labels[:5, 1], labels[50, 2] = True, True, True
    for seed in range(5):
        assert labels[plan_splits(labels, seed=seed).test].sum(axis=0)[1:].tolist() == [1, 0]


def test_confusions_pair_what_was_missed_with_what_was_given():
    truth = np.array([[1, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]], bool)
    given = np.array([[0, 0, 1], [0, 0, 1], [1, 0, 0], [0, 1, 1]], bool)
    table = confusions(truth, given, np.array([0, 1, 2])).fillna(0)
    assert table.to_numpy().tolist() == [[0, 2, 2, 2 / 3], [1, "", 1, 0.5], ["", 2, 1, 0]]
    assert as_tuples(given).tolist() == [(2,), (2,), (0,), (1, 2)]


def test_select_on_a_table_of_lists_predicts_lists(tmp_path):
    X = np.random.default_rng(0).normal(size=(260, 3)).round(2)
    table = pd.DataFrame(X, columns=["p", "q", "r"])
    table["labels"] = [np.flatnonzero(row > 0).tolist() for row in X]
    table[:200].to_parquet(tmp_path / "train.parquet")
    result = fasttune.select(tmp_path / "train.parquet", budget=1, n_jobs=1)
    assert result.summary()["scoring"] == "f1_micro" and result.summary()["test_score"] > 0.85
    fasttune.save_model(result.model, tmp_path / "model.fasttune")
    found = fasttune.predict(tmp_path / "model.fasttune", table[200:])
    right = found["prediction"] == found["labels"]
    scores = fasttune.evaluate(result, table, scoring="accuracy").summary()
    assert scores["test_rows"] == 60 and scores["test_score"] == right.mean() > 0.7
