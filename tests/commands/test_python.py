"""`tune`, `select`, `predict` and `evaluate` from Python, and what their reports say."""

import html

import numpy as np
import pandas as pd
import pytest
from command_line import TOPICS, save_csv, tickets
from command_line import fasttune as command
from sklearn.dummy import DummyClassifier

import fasttune
from fasttune.bandit.arm import Arm
from fasttune.commands import select
from fasttune.commands.evaluate import _training_rows

GRID = {"k1": 1.2, "b": 0.75, "n_neighbors": [1, 5], "focus": 0, "variant": "bm25"}
GRID |= {"analyzer": "word", "ngram_range": (1, 1)}
MISLABELLED = [20, 61, 100]


def plain_tickets(n_rows=180, seed=0, fillers=("the", "my", "le", "mon")):
    """Texts of nothing but their topic's words, and a few that every topic uses."""
    rng, labels = np.random.default_rng(seed), [*TOPICS] * (n_rows // 3)
    words = ([*rng.choice(TOPICS[label].split(), 4), *rng.choice(fillers, 3)] for label in labels)
    subjects = [f"about {TOPICS[label].split()[0]}" for label in rng.permutation(labels)]
    return pd.DataFrame({"subject": subjects, "body": [*map(" ".join, words)], "team": labels})


def customers(n_rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"id": range(n_rows), "age": rng.integers(18, 90, n_rows)})
    table["plan"] = rng.choice(["01", "02"], n_rows)
    table["noise"] = rng.random(n_rows).round(3)
    return table.assign(left=(table["age"] > 60) | (table["plan"] == "01") & (table["age"] > 40))


@pytest.fixture(scope="module")
def table():
    """With an index of its own, gaps, unlabelled rows and three wrong labels."""
    table = plain_tickets().set_axis(range(1000, 1180))
    table.iloc[MISLABELLED, 2] = np.roll(table["team"], 1)[MISLABELLED]
    table.iloc[[0, 7], 2], table.iloc[[3, 9], 0] = None, None
    return table


@pytest.fixture(scope="module")
def tuned(table):
    grid = GRID | {"n_neighbors": 5}
    return fasttune.tune(table, text=["subject", "body"], label="team", grid=grid)


@pytest.fixture(scope="module")
def selected():
    data = customers(400, 0).astype({"left": object})
    data.loc[:4, "left"] = None
    return data, fasttune.select(data, label="left", budget=2, n_jobs=1)


def test_python_and_the_command_give_one_table(tuned, tmp_path):
    tuned.save(tmp_path)
    new = plain_tickets(30, 1).iloc[:, ::-1]
    new.loc[2, "subject"] = None
    data, model = save_csv(new, tmp_path / "new.csv"), fasttune.load_model(tmp_path)
    options = "--top", 2, "--probabilities", "--explain", "--out", tmp_path / "out.parquet"
    assert command("predict", tmp_path, data, *options).status == 0
    written = pd.read_parquet(tmp_path / "out.parquet")
    for given, rows in (tmp_path, data), (model, [data]), (tuned, pd.read_csv(data)):
        found = fasttune.predict(given, rows, top=2, probabilities=True, explain=True)
        pd.testing.assert_frame_equal(found.iloc[:, 3:], written.iloc[:, 3:], check_dtype=False)
    assert model.predict(pd.read_csv(data)).tolist() == written["prediction"].tolist()
    shares = written[[f"probability_{name}" for name in model.classes_]]
    np.testing.assert_allclose(shares, model.predict_proba(new), atol=1e-6)
    np.testing.assert_array_equal(written["top_2_probability"], np.sort(shares)[:, -2])
    assert written["top_1"].equals(written["prediction"])


def test_a_table_model_reads_a_raw_frame_as_the_command_reads_the_file(selected, tmp_path):
    selected[1].save(tmp_path)
    new = customers(200, 1)
    data = save_csv(new.drop(columns=["id", "left"]), tmp_path / "new.csv")
    predicted = fasttune.load_model(tmp_path).predict(pd.read_csv(data))
    assert predicted.dtype == bool and (predicted == new["left"]).mean() > 0.9
    assert command("predict", tmp_path, data).table["prediction"].str.title().tolist() == [
        *map(str, predicted)
    ]


def test_further_neighbours_rank_the_classes_without_a_vote():
    texts, labels = ["red apple", "red cherry pie", "bank loan"], ["a", "c", "b"]
    model = fasttune.BM25KNNClassifier(n_neighbors=1).fit(texts, labels)
    with pytest.warns(UserWarning, match="no calibration"):
        found = fasttune.predict(model, pd.Series(["red apple"]), top=9)
    assert found.filter(regex=r"top_\d$").iloc[0].tolist() == ["a", "c", "b"]


@pytest.mark.parametrize("n_rows", [0, 1, 5])
def test_a_frame_comes_back_with_its_index_and_its_types(n_rows, tuned, selected, table):
    for result, data in (tuned, table), selected[::-1]:
        rows = data.head(n_rows).set_axis([7] * n_rows)
        found = fasttune.predict(result, rows, top=2)
        pd.testing.assert_frame_equal(found[rows.columns], rows)
        assert found["prediction"].tolist() == result.model.predict(data)[:n_rows].tolist()


def test_row_numbers_index_the_users_own_data(tuned, selected, table):
    rows = tuned.model.kneighbors(table.iloc[10:], 1)[1][:, 0]
    texts = table[["subject", "body"]].fillna("").agg(" ".join, axis=1).str.split().map(set)
    assert (texts.iloc[rows].to_numpy() == texts.iloc[10:].to_numpy()).mean() > 0.8
    explained = tuned.model.explain(table.iloc[10:])
    assert table["team"].iloc[explained["neighbor"]].tolist() == explained["label"].tolist()
    nearest = fasttune.predict(tuned, table.iloc[10:11], explain=True)["nearest_1"].item()
    assert nearest.startswith(f"Row {table.index[rows[0]]} ")
    assert nearest.endswith(table["body"].iloc[rows[0]])

    data, search = selected[0], selected[1].model
    winners = search.classes_[search.validation_proba_.argmax(axis=1)]
    assert (data["left"].iloc[search.validation_rows_] == winners).mean() > 0.9


def test_wrong_labels_are_found_and_listed_whole(tuned, table, tmp_path):
    suspects = tuned.suspects.sort_values("position")
    assert suspects["position"].tolist() == MISLABELLED and tuned.report.checked_rows == 178
    assert suspects["row"].tolist() == table.index[MISLABELLED].tolist()
    assert suspects["body"].tolist() == table["body"].iloc[MISLABELLED].tolist()
    assert suspects["prediction"].tolist() == plain_tickets()["team"][MISLABELLED].tolist()
    tuned.save(tmp_path)
    assert sorted(pd.read_csv(tmp_path / "suspect-labels.csv")["row"]) == suspects["row"].tolist()


def test_a_mistake_names_its_file_and_its_spreadsheet_row(tmp_path):
    first, second, test = (tickets(60, seed) for seed in range(3))
    test.loc[5, "text"] = "parcel\ncourier\n" + "box " * 100 + "the very end"
    test.loc[5, "label"] = "login"
    paths = [save_csv(part, tmp_path / f"{i}.csv") for i, part in enumerate([first, second, test])]
    result = fasttune.tune(paths[:2], test=paths[2], grid=GRID)
    mistakes = result.report.assessment.mistakes
    assert mistakes["file"].str.endswith("2.csv").all() and 7 in mistakes["row"].tolist()
    texts = [content["text"] for content in mistakes["content"]]
    assert texts == test["text"][mistakes["row"] - 2].tolist()
    assert "the very end" in result._repr_html_()
    assert result.model.kneighbors(second["text"][9:10], 1)[1].item() == 69
    nearest = fasttune.predict(result, second[9:10], explain=True)["nearest_1"].item()
    assert "1.csv, row 11 (" in nearest


def test_the_report_says_what_was_saved_and_what_matters(tuned, selected):
    assert tuned.report.importance["column"].tolist() == ["body", "subject", "team"]
    body, subject, _ = tuned.report.importance["importance"]
    assert body > 0.4 and abs(subject) < 0.05
    for name, words in tuned.report.words.itertuples(index=False):
        assert len(words) > 4 and set(words) <= set(TOPICS[name].split())

    report, members = selected[1].report, selected[1].model.members_
    columns = report.importance.set_index("column")
    assert columns.index[:3].tolist() == ["age", "plan", "noise"]
    assert columns["importance"]["plan"] > 0.03 > abs(columns["importance"]["noise"])
    assert "left out" in columns["read_as"]["id"] and columns["read_as"]["left"] == "the label"
    assert sorted(report.members["weight"]) == sorted(members["weight"])
    assert report.members["weight"].sum() == pytest.approx(1)
    page = html.unescape(selected[1]._repr_html_())
    assert all(settings in page for settings in report.members["settings"])
    assert all(settings in str(selected[1]) for settings in report.members["settings"])


@pytest.mark.parametrize("learn", ["tune", "select"])
def test_common_words_alone_give_low_confidence(learn):
    table = plain_tickets()
    table.loc[table["team"] == "login", "body"] += " of"
    options = {"grid": GRID} if learn == "tune" else {"budget": 1, "n_jobs": 1}
    result = getattr(fasttune, learn)(table, text="body", label="team", **options)
    texts = pd.Series(["the zebra ate my hat", "le zèbre et mon chapeau", "of", "my refund card"])
    *vague, plain = fasttune.predict(result, texts)["confidence"]
    assert max(vague) < 0.4 and plain > 0.8


def test_common_words_that_decide_keep_their_confidence():
    kinds = {"person": "who is", "place": "where is", "date": "when was"}
    rows = [(f"{start} x{kind}{n}", kind) for kind, start in kinds.items() for n in range(50)]
    result = fasttune.tune(pd.DataFrame(rows, columns=["text", "label"]), grid=GRID)
    found = fasttune.predict(result, pd.Series(["where is Oslo"])).iloc[0]
    assert found["prediction"] == "place" and found["confidence"] > 0.85


def test_a_model_under_a_baseline_is_said_to_be():
    table = plain_tickets(300)
    table["body"] = [f"{team} c{row // 6} d{row // 6}" for row, team in enumerate(table["team"])]
    result = fasttune.tune(table, text="body", label="team", grid=GRID | {"n_neighbors": 3})
    assert "clearly worse than a baseline" in result.summary()["warning"] in str(result)
    assert result.report.command == "fasttune.select(data, text='body', label='team')"


def test_select_saves_a_baseline_that_wins_in_the_folds(monkeypatch, tmp_path):
    def poor_search(*budget, **options):
        poor = {"arms": {"guess": Arm(DummyClassifier(), {})}, "max_trials": 1}
        return fasttune.BanditSearchCV(*budget, **poor | options)

    monkeypatch.setattr(select, "BanditSearchCV", poor_search)
    result = fasttune.select(customers(300, 0), label="left", n_jobs=1, budget=1)
    assert result.report.members["learner"].tolist() == ["Untuned random forest"]
    assert any("beat the search in the folds" in note for note in result.report.notes)
    result.save(tmp_path)
    assert fasttune.evaluate(tmp_path, customers(200, 1)).summary()["test_score"] > 0.9


def test_evaluate_counts_a_new_class_and_knows_the_training_rows(tuned, table):
    later = plain_tickets(30, 5)
    later.loc[:2, "team"], later.loc[3, "team"] = "legal", "Billing "
    result = fasttune.evaluate(tuned, later, scoring="accuracy")
    assert result.summary()["test_score"] == 0.9 and "no class 'legal'" in str(result)
    grown = fasttune.evaluate(tuned, pd.concat([table, later]), scoring="accuracy").summary()
    assert (grown["test_rows"], grown["test_score"]) == (30, 0.9)
    assert "flatters" in fasttune.evaluate(tuned, table).report.warning
    assert "flatters" in fasttune.evaluate(tuned, table[::3]).report.warning


def test_training_rows_are_told_from_rows_that_equal_them_by_chance():
    rng = np.random.default_rng(0)
    learnt, new = rng.integers(2**63, size=(2, 400), dtype=np.uint64)
    mixed = rng.permutation(np.append(learnt[:20], new))
    np.testing.assert_array_equal(_training_rows(mixed, learnt), np.isin(mixed, learnt))
    for n_kinds in 10, 400, 5000:
        kinds = rng.integers(2**63, size=n_kinds, dtype=np.uint64)
        learnt, new = rng.choice(kinds, (2, 400))
        assert not _training_rows(new, learnt).any()
        assert _training_rows(np.append(new, learnt), learnt).tolist() == [0] * 400 + [1] * 400


def test_a_thinned_baseline_forest_is_noted():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 3))).add_prefix("x")
    report = fasttune.select(table.assign(label=table["x0"] > table["x1"]), budget=0.5).report
    assert any("draws only 2,000 of the 2,400 training rows" in note for note in report.notes)


@pytest.mark.parametrize("as_texts", [True, False])
def test_a_short_search_by_time_validates_on_the_latest_rows(as_texts, monkeypatch):
    limit = "affordable_folds" if as_texts else "ceil"  # Either then allows only one fold.
    monkeypatch.setattr(f"fasttune.bandit.folds.{limit}", lambda *_: 1)
    table = plain_tickets(120)[["body", "team"]].assign(day=np.arange(120))
    table["body"] = table["body"] if as_texts else np.random.default_rng(0).random(120)
    model = fasttune.select(table, label="team", time="day", budget=1).model
    assert model.cv[0][1].min() > 70 and len(model.cv) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"folds": 1}, "folds= must be"),
        ({"scoring": "f1"}, "scoring='f1' is for two classes"),
        ({"grid": [1]}, "grid= must be"),
        ({"text": ()}, "text="),
    ],
)
def test_messages_name_arguments_and_not_flags(arguments, cause, tuned):
    table = plain_tickets().assign(subject=lambda table: table["body"])
    with pytest.raises(ValueError, match=cause) as raised:
        fasttune.tune(table, **{"text": "body", "label": "team"} | arguments)
    assert "--" not in str(raised.value) + str(tuned)
