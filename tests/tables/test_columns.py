"""The one typer: what each column is, and how later rows are read."""

import numpy as np
import pandas as pd
import pytest

from fasttune.files.reading import read_table
from fasttune.tables.columns import Columns


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="table.csv"):
        (tmp_path / name).write_text(content, encoding="utf-8", newline="")
        return read_table(tmp_path / name)

    return save_and_read


def typed(table):
    del table.frame["label"]
    return Columns.infer(table).read(table).frame


def column(cells):
    return "value;label\n" + "".join(f"{cell};{'ab'[i % 2]}\n" for i, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "2", "-0,25"], [1.5, 2, -0.25]),
        (["1.234,5", "2.000", "7"], [1234.5, 2000, 7]),
        (["1,234.5", "2,000", "1e3"], [1234.5, 2000, 1000]),
        (["$5.50", "(2.25)", "50%", "−3"], [5.5, -2.25, 0.5, -3]),
        (["1", "NA", "", "?", "#DIV/0!", "2"], [1, *[np.nan] * 4, 2]),
    ],
)
def test_numbers(read, cells, numbers):
    np.testing.assert_array_equal(typed(read(column(cells)))["value"], numbers)


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-01-31"],
        ["01/02/2024", "31/01/2024"],
        ["2/1/24", "1/31/24"],
        ["1.2.2024", "31.1.2024"],
        ["1 Feb 2024", "Jan 31, 2024"],
    ],
)
def test_dates(read, cells):
    found = typed(read(column(cells)))["value"]
    assert found.dt.strftime("%Y-%m-%d").tolist() == ["2024-02-01", "2024-01-31"]


def test_later_files_are_read_as_training_was(read):
    training = "when;size;code\n31/01/2024;1,5;007\n15/03/2024;2,25;010\n"
    columns = Columns.infer(read(training))
    later = columns.read(read("CODE;Size;when\n010;1,250;01/02/2024\n8;;02/02/2024\n")).frame
    assert later.iloc[0].tolist() == [pd.Timestamp("2024-02-01"), 1.25, "010"]
    assert later.iloc[1].isna().tolist() == [False, True, True]
    with pytest.raises(ValueError, match="no column 'size'"):
        columns.read(read("code;when\n010;01/02/2024\n"))


def test_a_date_that_could_be_either_is_not_guessed(read):
    table = read("when,size,label\n01/02/2024,1,a\n03/04/2024,2,b\n")
    assert list(typed(table)) == ["size"]
    assert "day first or month first" in " ".join(table.notes)


@pytest.mark.parametrize(("ending", "kept"), [("", []), (".0", []), (".5", ["id"])])
def test_identifiers_are_left_out_even_if_saved_with_a_decimal_point(ending, kept, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("id,size\n" + "".join(f"{i}{ending},{i % 2}\n" for i in range(1, 9)))
    assert Columns.infer(read_table(path)).names == [*kept, "size"]
