"""From files and DataFrames to labelled rows, their places and their splits."""

import numpy as np
import pandas as pd
import pytest

from fasttune.commands.examples import Source, load_examples
from fasttune.commands.splits import number_units, split_examples

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.normal(size=(120, 2)).round(4), columns=["a", "b"]).assign(
    label=RANDOM.choice(["yes", "no"], 120)
)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(table, name="t.csv", **how):
    table.to_csv(name, index=False, **how)
    return name


def load(data, known=None, **options):
    return load_examples(Source(data, **options), False, known=known)


def test_several_files_are_one_table_and_each_row_knows_its_place():
    first = TABLE[:70].assign(n=range(70), label=["", *TABLE["label"][1:70]])
    second = TABLE[70:].assign(n=range(50)).rename(columns=str.upper).iloc[:, ::-1]
    found = load([saved(first, "a.csv"), saved(second, "b.csv", sep=";", decimal=",")])
    np.testing.assert_array_equal(found.X.frame, TABLE[["a", "b"]][1:])
    assert found.places.iloc[[0, 69]].to_numpy().tolist() == [["a.csv", 3, 1], ["b.csv", 2, 70]]
    assert "In a.csv: Left out 1 row with no label (row 2)." in found.notes
    with pytest.raises(ValueError, match=r"In b\.csv: there is no column 'b'"):
        load(["a.csv", saved(TABLE.drop(columns="b"), "b.csv")])


def test_files_with_different_date_orders_are_refused():
    parts = [TABLE.assign(day=day) for day in ("31/01/2024", "01/31/2024")]
    with pytest.raises(ValueError, match="DataFrame 2: 'day' has day and month in another order"):
        load(parts)


def test_a_dataframe_keeps_its_index_and_is_left_alone():
    frame = TABLE.set_axis([f"k{i % 60}" for i in range(120)]).assign(
        label=[None, *TABLE["label"][1:]]
    )
    before, found = frame.copy(), load(frame, test=frame.rename(columns=str.upper)[:9])
    assert found.places.iloc[0].tolist() == ["", "k1", 1] and found.is_test.sum() == 8
    pd.testing.assert_frame_equal(found.cells(np.arange(3)), frame[1:4])
    pd.testing.assert_frame_equal(frame, before)


def test_a_copy_of_the_label_is_named_and_can_be_dropped():
    table = TABLE.assign(Outcome=TABLE["label"].map({"yes": "won", "no": "lost"}))
    assert any("drop='Outcome'" in note for note in split_examples(load(table), None, 5, 0)[1])
    dropped = load(table, drop="outcome")
    assert dropped.columns.names == ["a", "b"]
    assert not any("drop" in note for note in split_examples(dropped, None, 5, 0)[1])


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%Y%m%d", "%b %d, %Y"])
def test_time_holds_out_the_latest_rows_and_validates_forward(form):
    days = pd.Timestamp("2024") + pd.to_timedelta(RANDOM.integers(40, size=120) * 9, "D")
    examples = load(saved(TABLE.assign(day=days.strftime(form))), time="Day")
    plan, _ = split_examples(examples, None, 4, 0)
    assert examples.columns.names == ["a", "b"] and plan.is_tied and len(plan.folds) == 4
    assert days[plan.train].max() < days[plan.test].min() and 18 <= len(plan.test) <= 30
    for fitted, scored in plan.folds:
        assert days[plan.train[fitted]].max() < days[plan.train[scored]].min()


@pytest.mark.parametrize(
    ("labels", "in_a_csv", "in_a_frame"),
    [
        ([2, 10], [2, 10], [2, 10]),
        ([2.0, 10.0, None], [2, 10], [2, 10]),
        ([True, False, None], [False, True], [False, True]),
        (["2", "10"], [2, 10], ["10", "2"]),
        (["007", "7"], ["007", "7"], ["007", "7"]),
        (["İstanbul", "istanbul", "istanbul", "\u200fحيفا", "حيفا"], ["istanbul", "حيفا"], None),
    ],
)
def test_labels_keep_their_own_type(labels, in_a_csv, in_a_frame):
    table = TABLE.assign(label=labels * (120 // len(labels)))
    for data, expected in ((saved(table), in_a_csv), (table, in_a_frame or in_a_csv)):
        found = load(data)
        assert repr(found.classes.tolist()) == repr(expected)
        assert not any("\\" in note for note in found.notes)


def test_a_models_classes_are_recognised_when_saved_again():
    found = load(saved(TABLE.assign(label=[1, 0] * 60)), known=np.array([False, True]))
    assert found.classes[found.labels].tolist() == [True, False] * 60
    found = load(TABLE.assign(label=[7, 8] * 60), known=np.array(["007", "x"], object))
    assert found.classes.tolist() == ["007", "8", "x"]
    with pytest.raises(ValueError, match="also holds 'no'"):
        load(TABLE.assign(label="no"), known=np.array([1, 2]))


@pytest.mark.parametrize(
    ("name", "labels", "is_refused"),
    [
        ("label", RANDOM.integers(18, 70, 1200), True),
        ("target", RANDOM.integers(150, 250, 1200) * 100, True),
        ("age", RANDOM.integers(0, 70, 1200), True),
        ("label", RANDOM.normal(size=1200).round(1), True),
        ("label", [f"{n} kg" for n in RANDOM.integers(40, size=1200)], True),
        ("label", RANDOM.integers(77, size=1200), False),
        ("label", RANDOM.choice(RANDOM.integers(3000, size=27), 1200), False),
        ("class", RANDOM.integers(101, 140, 1200), False),
        ("score", RANDOM.integers(1, 11, 1200) / 2, False),
    ],
)
def test_quantities_are_not_classes(name, labels, is_refused):
    table = pd.DataFrame({"a": RANDOM.normal(size=1200), name: labels})
    if is_refused:
        with pytest.raises(ValueError, match=f"'{name}' holds quantities"):
            load(table, label=name)
    else:
        assert len(load(table, label=name).classes) == len(set(labels))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"label": ["label", "a"]}, "label= takes one column"),
        ({"label": "label", "drop": "label"}, "cannot also be given as drop="),
        ({"drop": ["a", "b"]}, "nothing to learn"),
        ({"drop": "c"}, "no column 'c'"),
        ({"time": "when"}, "time= needs dates or numbers, but 'when' has 'soon'"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        load(TABLE.assign(when="soon") if "time" in options else TABLE, **options)


def test_groups_or_else_copies_are_the_units():
    twice = pd.concat([TABLE, TABLE]).assign(who=["Ann", "ann ", "Bo", ""] * 60)
    assert len(set(number_units(load(twice, drop="who")))) == 120
    assert len(set(number_units(load(twice, group="who")))) == 2 + 60
