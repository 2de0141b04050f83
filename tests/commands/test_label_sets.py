"""The commands, where a row may have several labels."""

import numpy as np
import pandas as pd
import pytest
from command_line import assert_refused, save_csv, tagged_tickets, tickets, tune
from command_line import fasttune as command
from sklearn.metrics import f1_score

import fasttune
from fasttune.commands.assessment import confusions
from fasttune.commands.examples import Source, load_examples
from fasttune.commands.tune import _select_call
from fasttune.metrics.intervals import Answers, estimate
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


def test_a_label_that_no_scored_row_has_does_not_lower_a_macro_average():
    truth = np.eye(40, 3, dtype=bool) | [True, False, False]
    truth[:, 2] = False
    assert estimate("f1_macro", Answers(truth), truth, np.arange(40), 3).score == 1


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


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("sets"), tagged_tickets()
    table.loc[0, "labels"] += "|<rare>"
    done = tune(save_csv(table, folder / "train.csv"), folder / "out", "--label-separator", "|")
    return folder, done


def test_tune_searches_the_threshold_and_reports_on_sets(trained):
    folder, done = trained
    summary = done.json
    assert summary["classes"] == ["<rare>", "billing", "login", "shipping"]
    assert summary["overall"]["f1_micro"] == summary["test_score"] > 0.9
    assert "threshold" in summary["best_params"] and "Rare labels" in done.err
    assert summary["baselines"]["Commonest set of labels"] < 0.8
    page = (folder / "out" / "report.html").read_text(encoding="utf-8")
    assert "Labels, weakest first" in page and "&lt;rare&gt;" in page and "<rare>" not in page


def test_predict_and_evaluate_follow_the_saved_separator(trained):
    folder, new = trained[0], tagged_tickets(40, 1)
    new.loc[0, "labels"] = "login|unseen"
    path, options = save_csv(new, folder / "new.csv"), ["--top", 2, "--probabilities", "--explain"]
    found = command("predict", folder / "out", path, *options).table
    truth = new["labels"].str.get_dummies()
    given = found["prediction"].str.get_dummies().reindex(columns=truth.columns, fill_value=0)
    model = fasttune.load_model(folder / "out")
    reached = found.filter(regex="^probability_").astype(float) >= model.threshold
    assert np.array_equal(reached, model.predict(new["text"]))
    for row in found[found["prediction"] != ""].itertuples():
        assert row.top_1 in row.prediction.split("|") and row.nearest_1.startswith("Row ")
        assert {*row.deciding_words.split(", ")} <= {*row.text.split()}
    score = f1_score(truth, given, average="micro")
    assert command("evaluate", folder / "out", path, "--json").json["test_score"] == score > 0.85
    new["labels"] = new["labels"].str.replace("|", "; ")
    assert fasttune.evaluate(model, new, label_separator=";").summary()["test_score"] == score
    assert "flatters" in fasttune.evaluate(model, folder / "train.csv").report.warning


def test_the_advised_command_keeps_the_separator():
    examples = load_examples(Source(tagged_tickets(20), label_separator="|"), True)
    advised = "fasttune.select(data, text='text', label_separator='|')"
    assert _select_call(examples, "f1_micro") == advised


def test_options_that_do_not_suit_the_labels_are_refused(trained, tmp_path):
    sets, single = trained[0] / "train.csv", save_csv(tickets(), tmp_path / "single.csv")
    done = tune(sets, tmp_path, "--label-separator", "|", "--scoring", "balanced_accuracy")
    assert_refused(done, "does not score sets of labels")
    assert_refused(tune(single, tmp_path, "--scoring", "f1_samples"), "one label a row")
    assert_refused(tune(sets, tmp_path, "--label-separator", ""), "--label-separator")
    with pytest.raises(ValueError, match="label_separator="):
        fasttune.tune(single, grid={"threshold": 0.3})
