"""Which rows are titles, which are the header, and which are data."""

import pytest
from tables_read import joined, lines

NAMES = ["What happened", "Weight", "Team"]
ROWS = [[f"this is text {i} of many", f"{i}.5", ["question", "answer"][i % 2]] for i in range(30)]
NUMBERED = ["column 1", "column 2", "column 3"]


@pytest.mark.parametrize("expected", [[], ["Team"]])
@pytest.mark.parametrize(
    ("above", "under"),
    [
        ("", ""),
        ("Tickets of March\n", ""),
        ("Tickets,,\n,,\n", ""),
        ("# made by a program\nExported:,2024-01-31\n\n", ""),
        ("Ticket,,Outcome\n", ""),
        ("Ticket,Ticket,Outcome\n", ""),
        ("", ",kg,\n"),
        ("", "(free text),[kg],(one of two)\n"),
        ("", "Can you tell us what happened?,Its weight,Who took it\nq1,q2,q3\n"),
    ],
)
def test_titles_and_further_header_rows(above, under, expected, read):
    table = read(above + joined([NAMES]) + under + joined(ROWS), columns=expected)
    assert lines(table) == [NAMES, *ROWS] and len(table.notes) == bool(above or under)


def test_names_spread_over_two_rows(read):
    assert lines(read("Ticket,,Team\nWhat happened,Weight,\n" + joined(ROWS))) == [NAMES, *ROWS]


@pytest.mark.parametrize("predicting", [False, True])
@pytest.mark.parametrize(
    "first", [["text", "", "answer"], ["hi", "unknown", "rare"], ["a", "<2", "b"]]
)
def test_an_odd_first_row_is_data(first, predicting, read):
    table = read(joined([NAMES, first, *ROWS]), columns=NAMES[:2], predicting=predicting)
    assert lines(table) == [NAMES, first, *ROWS]


@pytest.mark.parametrize("expected", [[], ["column 3"]])
@pytest.mark.parametrize(
    "first",
    [
        [],
        [["", "7.5", "answer"]],
        [["a text with no more cells", "", ""], ["short", "", "question"], ["", "?", "answer"]],
        [["and this has a rare class", "7.25", "rare"]],
    ],
)
def test_a_file_with_no_header_keeps_its_first_rows(first, expected, read):
    assert lines(read(joined(first + ROWS), columns=expected)) == [NUMBERED, *first, *ROWS]


def test_a_title_above_no_header_is_skipped(read):
    rows = [row[::-1] for row in ROWS]
    assert lines(read("Tickets,,\n" + joined(rows))) == [NUMBERED, *rows]


@pytest.mark.parametrize("expected", [[], ["column 2"], ["answer"]])
@pytest.mark.parametrize("answers", [["yes", "no"], ["question", "answer"]])
def test_common_words_as_names(answers, expected, read):
    rows = [["question", "answer"], *([row[0], answers[i % 2]] for i, row in enumerate(ROWS))]
    assert lines(read(joined(rows), columns=expected)) == rows


@pytest.mark.parametrize("names", [["prompt", "answer"], ["What the customer wrote us", "Team"]])
def test_names_that_resemble_cells(names, read):
    rows = [names, *(row[::2] for row in ROWS)]
    assert lines(read(joined(rows))) == rows


@pytest.mark.parametrize("header", [",0,1", "0,1", "0,1,2", ",0,1,Team", "Team,2019,2020"])
def test_numbers_as_names(header, read):
    names = header.split(",")
    cells = {"": str, "Team": lambda i: "ab"[i % 2], "0": lambda i: f"{i}.5"}
    rows = [[cells.get(name, lambda i: str(i % 2))(i) for name in names] for i in range(30)]
    assert lines(read(joined([names, *rows]))) == [[name or "column 1" for name in names], *rows]


def test_a_row_of_small_numbers_is_not_a_header(read):
    rows = [["0", "1", "a"], ["1", "1", "b"], ["0", "0", "a"], ["1", "0", "b"]]
    assert lines(read(joined(rows))) == [NUMBERED, *rows]


@pytest.mark.parametrize("separator", [",", "\t", " "])
@pytest.mark.parametrize("name", ["{}", "Car {}"])
def test_row_names_as_r_writes_them(name, separator, read):
    rows = [[name.format(i + 1), *row] for i, row in enumerate(ROWS)]
    table = read(joined([[f'"{c}"' for c in row] for row in [NAMES, *rows]], separator), "t.txt")
    assert lines(table) == [["column 1", *NAMES], *rows] and "row names" in table.notes[0]


def test_a_comma_too_many_in_every_row_is_refused(read):
    with pytest.raises(ValueError, match="line 2 has 3 cells, not 2"):
        read("text,label\n" + "".join(f"hello {i}, my parcel,{i % 2}\n" for i in range(20)))
