"""The one typer: what each column is, and how later rows are read."""

import numpy as np
import pandas as pd
import pytest

from fasttune.files.reading import read_batches, read_table
from fasttune.tables.cells import Cells
from fasttune.tables.column_types import sortable_times
from fasttune.tables.columns import Columns

RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=300).round(3)


@pytest.fixture
def read(tmp_path):
    def save_and_read(content):
        (tmp_path / "table.csv").write_text(content, encoding="utf-8", newline="")
        return read_table(tmp_path / "table.csv")

    return save_and_read


def cells(**columns):
    return Cells(pd.DataFrame(columns).astype(str))


def typed(values):
    table = cells(value=values, other=1)
    return Columns.infer(table).read(table).frame["value"]


def kind_of(values, name="value"):
    column = Columns.infer(cells(**{name: values}, x=NOISE[: len(values)])).columns[0]
    return column.reason or column.kind


@pytest.mark.parametrize(
    ("written", "numbers"),
    [
        (["1,5", "2", "-0,25"], [1.5, 2, -0.25]),
        (["1.234,5", "2.000", "7"], [1234.5, 2000, 7]),
        (["1,234.5", "2,000", "1e3"], [1234.5, 2000, 1000]),
        (["$5.50", "(2.25)", "50%", "−3", "USD 7"], [5.5, -2.25, 0.5, -3, 7]),
        (["1", "NA", "", "?", "#DIV/0!", "n.a.", "2"], [1, *[np.nan] * 5, 2]),
        (["<10", "> 90", "≤0.5", ">=7", "65+", "12"], [9.99, 90.09, 0.5, 7, 65, 12]),
        (["12 kg", "1.5kg", "3 KG", "0"], [12, 1.5, 3, 0]),
        (["1 year", "2 years", "10 years"], [1, 2, 10]),
        (["-4 °C", "21,5 °C"], [-4, 21.5]),
        (["80 m²", "55 m²"], [80, 55]),
    ],
)
def test_numbers(written, numbers):
    np.testing.assert_allclose(typed(written), numbers)


@pytest.mark.parametrize("gap", ["?", "unknown", "refused"])
def test_numbers_stay_numbers_however_many_are_missing(gap):
    expected = np.where(np.arange(300) % 10, np.nan, NOISE)
    np.testing.assert_array_equal(typed([gap if np.isnan(x) else x for x in expected]), expected)


@pytest.mark.parametrize(
    "written", [["5 mW", "5 MW"], ["10k", "500"], ["1st", "2nd", "3rd"], ["007", "12"], ["1.2.24"]]
)
def test_what_only_looks_like_numbers(written):
    assert kind_of(written * 10) == "category"


@pytest.mark.parametrize(
    "written",
    [
        "2024-03-25 14:02:00", "2024-03-25T15:02:00+01:00", "2024-03-25T14:02:00.000Z",
        "20240325T140200Z", "2024/03/25 14:02 UTC", "25/03/2024 14:02", "3/25/24, 2:02 PM",
        "25.3.2024 14:02", "25.03.24 14:02", "25/Mar/24 2:02 PM", "Mon Mar 25 14:02:00 +0000 2024",
        "Mon Mar 25 14:02:00 2024", "Mon, 25 Mar 2024 09:02:00 -0500", "25/Mar/2024:07:02:00 -0700",
        "Monday, March 25th, 2024 at 2:02 p.m.", "25MAR24:14:02:00", "2024-Mar-25 14:02",
        "Mon Mar 25 2024 15:02:00 GMT+0100 (Central European Time)", "2024年3月25日 14:02",
    ],
)  # fmt: skip
def test_dates(written):
    assert typed([written, "", written]).tolist()[::2] == [pd.Timestamp("2024-03-25 14:02")] * 2


def test_a_date_that_could_be_either_is_not_guessed():
    assert "day first or month first" in kind_of(["01/02/2024", "03/04/2024"])


@pytest.mark.parametrize(
    "values",
    [
        np.arange(300),
        np.arange(300.0)[::-1],
        RANDOM.permutation(300) + 7000,
        np.arange(300) * 10,
        RANDOM.integers(1, 20, 300).cumsum(),
        [f"{n:,}" for n in range(900, 1200)],
    ],
)
def test_a_counter_is_left_out_whatever_its_name(values):
    assert kind_of(values, "Lfd. Nr") == "a counter"


def test_a_counter_is_left_out_of_arrays_and_of_rows_copied_with_it():
    rows = np.column_stack([np.arange(100), NOISE.reshape(100, 3)])
    for X in (rows, rows.repeat(6, axis=0)):
        with pytest.warns(UserWarning, match="a counter"):
            columns, table = Columns.learn(X)
        np.testing.assert_array_equal(table.numbers, X[:, 1:])
        np.testing.assert_array_equal(columns.encode(X[:1]).numbers, X[:1, 1:])


@pytest.mark.parametrize(
    "values",
    [
        np.sort(RANDOM.integers(18, 90, 300)),
        np.sort(RANDOM.choice(200_000, 300, replace=False)),
        RANDOM.integers(1000, size=300),
        np.sort(NOISE),
    ],
)
def test_a_measurement_is_kept_even_if_the_file_is_sorted_by_it(values):
    assert kind_of(values) == "number"


@pytest.mark.parametrize(
    ("ending", "kind"), [("", "identifiers"), (".0", "identifiers"), (".5", "number")]
)
def test_identifiers_are_left_out_even_if_saved_with_a_decimal_point(ending, kind):
    assert kind_of([f"{i}{ending}" for i in range(1, 9)], "id") == kind


def test_identifiers_alone_are_refused():
    with pytest.raises(ValueError, match=r"nothing to learn from.*'ticket'.*'n'"):
        Columns.infer(cells(ticket=[f"T-{i:05}" for i in range(50)], n=range(50)))


def test_recurring_names_are_categories_and_sentences_are_text():
    words = [a + b for a in "bcdfg" for b in "aeiou"]
    shops = [" ".join(RANDOM.choice(words, 3)) for _ in range(600)]
    table = cells(shop=shops * 5, about=[" ".join(RANDOM.choice(words, 6)) for _ in range(3000)])
    assert [column.kind for column in Columns.infer(table).columns] == ["category", "text"]


def test_only_a_rare_spelling_joins_a_common_one():
    written = ["mW"] * 40 + ["MW"] * 60 + ["mw", "mW ", "\u200fmW"] + ["İzmir", "izmir"] * 20
    found = typed(written)
    assert found.value_counts().to_dict() == {"MW": 61, "mW": 42, "izmir": 40}


def test_later_files_are_read_as_training_was(read):
    columns = Columns.infer(read("when;size;code\n31/01/2024;1,5;007\n15/03/2024;2,25;010\n"))
    later = columns.read(read("CODE;Size;when\n010;1,250;01/02/2024\n8;;02/02/2024\n")).frame
    assert later.iloc[0].tolist() == [pd.Timestamp("2024-02-01"), 1.25, "010"]
    assert later.iloc[1].isna().tolist() == [False, True, True]
    with pytest.raises(ValueError, match="no column 'size'"):
        columns.read(read("code;when\n010;01/02/2024\n"))


def test_odd_dates_flip_nothing_and_are_counted_over_all_batches(tmp_path):
    columns = Columns.infer(cells(when=["31/01/2024", "01/03/2024"]))
    (tmp_path / "new.csv").write_text("when,x\n" + "01/02/2024,1\n02/28/2024,1\n" * 3)
    for batch in read_batches(tmp_path / "new.csv", size=2):
        assert columns.read(batch).frame["when"].tolist() == [pd.Timestamp("2024-02-01"), pd.NaT]
    [note] = batch.notes
    assert "'when'" in note and "3 cells, first '02/28/2024' in row 3" in note


@pytest.mark.parametrize(
    ("training", "later", "first"),
    [
        ("w,x\n1.25,1\n", 'w,shelves\n4.027,"1,2"\n', 4.027),
        ("w,x\n1.25,1\n", "w;shelves\n4.027;1,2\n", 4.027),
        ("w,x\n1.25,1\n", 'w,x\n4.027,1\n"1,5",1\n', 4.027),
        ("w,x\n1.25,1\n", "w;x\n4,027;1\n", 4.027),
        ("w,x\n1.25,1\n", "w\tx\n4,027\t1\n1,5\t1\n", 4.027),
        ("w,x\n1.25,1\n", 'w,x\n"4,027",1\n', 4027),
        ("w;x\n1,25;1\n", "w,x\n4.027,1\n", 4.027),
        ("w;x\n1.000,25;1\n", "w;x\n4.027;1\n", 4027),
        ('w,x\n"1,000.25",1\n', "w;x\n4.027;1\n", 4027),
        ('w,shelves\n1.125,"1,2"\n', "w,shelves\n4.027,1\n", 4.027),
        ("w;x\n1.125;1,5\n", "w;x\n4.027;1\n", 4027),
    ],
)
def test_trainings_mark_holds_unless_the_column_or_separator_shows_another(
    read, training, later, first
):
    table = read(training)
    learnt = Columns.infer(table).columns[:1]
    assert Columns("named", 1, learnt).read(read(later)).frame["w"].iloc[0] == first


def test_categories_survive_being_saved_again():
    training = cells(code=["01001", "02134"], member=[True, False], size=["1.50", "big"])
    columns, table = Columns.learn(training)
    resaved = pd.DataFrame({"code": [1001.0, 2134], "member": [1, 0], "size": [1.5, "BIG"]})
    for later in (resaved, cells(**resaved)):
        np.testing.assert_array_equal(columns.encode(later).codes, table.codes)
    assert table.codes.min() == 0


def test_a_column_that_is_mostly_unseen_or_unreadable_is_reported():
    columns = Columns.infer(cells(plan=["free", "pro"], spend=[1.5, 2]))
    later = cells(plan=["gold"] * 20 + ["pro"], spend=["much"] * 20 + ["1"])
    columns.read(later)
    assert ["20 cells" in note for note in later.notes] == [True, True]
    with pytest.warns(UserWarning, match="'plan'|'spend'") as warned:
        columns.encode(later.frame)
    assert (str(warned[0].message), warned[0].filename) == (later.notes[1], __file__)
    columns.read(few := cells(plan=["gold"] + ["pro"] * 20, spend=1))
    assert not few.notes


def test_the_quick_path_for_arrays_leaves_the_input_alone():
    X = np.array([[np.inf, 1e300], [np.nan, 2]])
    for given in (X.copy(), pd.DataFrame(X.copy())):
        np.testing.assert_array_equal(
            Columns.learn(given)[1].numbers, [[np.nan, 1e100], [np.nan, 2]]
        )
        np.testing.assert_array_equal(given, X)


PIECES = [
    *"0123456789" * 3, *".,:/-+ ()<>%$eETZ'", "1e999", "2024", "12", "31", "Mar", "Tue", "kg", "pm",
    "inf", "İnf", "²", "٣", "１", "①", "−", "\0", "\ud800", "\u200f", "\n", "年", "true", "9" * 30,
]  # fmt: skip


@pytest.mark.parametrize("seed", range(8))
def test_any_cells_are_typed_and_read(seed):
    rng = np.random.default_rng(seed)

    def garbled(text):
        at = rng.integers(len(text) + 1)
        noise = "".join(PIECES[i] for i in rng.integers(len(PIECES), size=rng.integers(4)))
        return text[:at] + noise + text[at + rng.integers(3) :]

    forms = ["", "1,234.5", "<12 kg", "25/03/2024 14:02", "Tue Mar 05 14:02:11 +0100 2024", "007"]
    clean = Cells(pd.DataFrame({str(i): [form or "a"] * 2 for i, form in enumerate(forms)}))
    odd = {str(i): [garbled(form) for _ in range(150)] for i, form in enumerate(forms)}
    for piece, column in zip("1 (,0:", odd.values(), strict=True):
        column[0] = piece * 100_000
    odd = Cells(pd.DataFrame(odd, dtype=object))
    for training in (clean, odd):
        table = Columns.infer(training).read(odd)
        assert len(table) == 150 and not any("\\u" in note or "\n" in note for note in odd.notes)


@pytest.mark.parametrize(
    "times",
    [
        ["11.2023", "12.2023", "01.2024", "02.2024"],
        ["9/2019", "12/2019", "1/2020", "10/2020"],
        [9.2019, 12.2019, 1.202, 10.202],
        ["2023.1", "2023.9", "2023.10", "2023.11"],
        [2023.01, 2023.09, 2023.1, 2023.11],
        [2023.25, 2023.5, 2023.75, 2024.0],
        [1.2, 1.2019, 1.25, 2.19],
    ],
)
def test_months_that_pass_for_numbers_are_put_in_the_order_of_time(times):
    assert sortable_times(pd.Series(times, name="month"), None).tolist() == [0, 1, 2, 3]


def test_an_october_that_has_become_january_is_refused():
    with pytest.raises(ValueError, match="January and October"):
        sortable_times(pd.Series([2023.1, 2023.9, 2023.10, 2023.11], name="month"), None)
