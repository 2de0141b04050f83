"""CSV and its kin: Arrow's blocks and the row parser must find the same cells."""

import csv
import io
import os
import random
import threading
import tracemalloc

import pandas as pd
import pyarrow as pa
import pytest
from tables_read import joined, lines

from fasttune.files import delimited
from fasttune.files.reading import read_batches, read_table

PIECES = ["word", "é", "😀", " ", ",", ";", "\t", '"', '""', "\n", "\r\n", "\\", "'", "NA", "007"]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 100)


@pytest.mark.parametrize("seed", range(12))
def test_whatever_a_csv_writer_wrote_is_read_back(seed, save, small_blocks, monkeypatch):
    draw = random.Random(seed)
    separator, ending = ",;|\t"[seed % 4], draw.choice(["\n", "\r\n"])
    pieces = [piece for piece in PIECES if piece != "\t" or separator != "\t"]
    texts = ["".join(draw.choices(pieces, k=draw.randrange(6))) for _ in range(1200)]
    rows = [["text", "id", "label"], *([a, str(i), "ab"[i % 2]] for i, a in enumerate(texts))]
    quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator=ending, quoting=quoting).writerows(rows)
    path = save(out.getvalue().removesuffix(ending * (seed % 3)))
    table = read_table(path)
    assert lines(table) == rows and list(table.frame.index) == list(range(2, 1202))
    batches = [batch.frame for batch in read_batches(path, size=500)]
    pd.testing.assert_frame_equal(pd.concat(batches), table.frame, check_index_type=False)
    monkeypatch.setattr(delimited, "_read_with_arrow", lambda *_: None)
    assert lines(read_table(path)) == rows


@pytest.mark.parametrize("row", ["a b,x", '"a, ""b""\nc","x"', 'a 12" box,x', ",x"])
def test_arrow_reads_a_sound_file(row, read, small_blocks, monkeypatch):
    monkeypatch.delattr(delimited, "_mended_rows")
    table = read("text,label\n" + f"{row}\n" * 2000)
    assert len(table) == 2000 and set(table.frame.dtypes) == {pd.Series(["a"]).dtype}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("a,b,c\nd,e\n", "has 3 cells, not 2"),
        ("a\nd,e\n", "has 1 cell, not 2"),
        ('d,"cut', "never ends"),
        ('d,"cut\noff\n', "never ends"),
        ('"a" b,c\n', "text after its closing quote"),
    ],
)
def test_a_late_fault_is_refused_with_its_line(fault, cause, ending, read, small_blocks):
    content = "text,label\n" + '"two\nlines",x\n' * 1500 + fault
    with pytest.raises(ValueError, match=f"line 3002 .*{cause}"):
        read(content.replace("\n", ending))


def test_rows_are_numbered_as_in_a_spreadsheet(read):
    table = read('Tickets\n\ntext,label\n"a\nb",x\n\n,\nc,y\ntext,label\nd,x\n')
    assert table.frame["text"].to_dict() == {4: "a\nb", 7: "c", 9: "d"}
    assert len(table.notes) == 2


@pytest.mark.parametrize(
    "content",
    [
        "sep=;\ntext;label\na b;x\nc;y\n",
        "text,label,\na b,x\nc,y\n",
        "text,label\na b,x,\nc,y,\n",
        'text, label\na b, x\n"c", "y"\n',
        "text ,label \na b ,x \nc ,y \n",
        "text,label\r\r\na b,x\r\r\nc,y\r\r\n",
    ],
)
def test_untidy_files_read_as_the_clean_one(content, read):
    assert lines(read(content)) == [["text", "label"], ["a b", "x"], ["c", "y"]]


def test_repeated_names_are_numbered(read):
    assert list(read("a,a,a_2,a\n1,2,3,4\n").frame) == ["a", "a_3", "a_2", "a_4"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_text, args=["text,label\na,x\n"])
    writer.start()
    assert lines(read_table(pipe)) == [["text", "label"], ["a", "x"]]
    writer.join()


CLEAN = [
    ["text", "size", "label"],
    *([f"text {i} of a few", f"{i}.5", "ab"[i % 2]] for i in range(20)),
]


def changed(place, text):
    rows = [row.copy() for row in CLEAN]
    rows[place][0] = text
    return rows


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 1, 0)])
@pytest.mark.parametrize(
    "strays",
    [
        {3: '"hello there', 15: 'a box of 12"'},
        {3: '"hello there', 4: 'a box of 12"'},
        {1: '"never closed'},
        {20: '"never closed'},
        {2: '"Great," he said', 5: '"', 9: 'say "a" twice'},
    ],
)
def test_a_lone_quote_between_tabs_is_a_character(strays, order, read):
    rows = [[strays.get(i, row[0]), *row[1:]] for i, row in enumerate(CLEAN)]
    rows = [[row[i] for i in order] for row in rows]
    assert lines(read(joined(rows, "\t"), "t.tsv")) == rows


def test_a_tsv_is_never_split_on_commas(read):
    rows = [["hello, well", "a, b"], ["one, two", "x, y"], ["three, four", "x, z"]]
    assert lines(read(joined(rows, "\t"), "t.tsv")) == rows
    assert lines(read("a,b\n1,2\n", "t.tsv")) == [["a,b"], ["1,2"]]
    with pytest.raises(ValueError, match="has commas; rename"):
        read("text,label\na,b\n", "t.tsv")


@pytest.mark.parametrize("name", ["t.tsv", "t.txt"])
def test_lone_quotes_in_one_column(name, read):
    texts = ["text", '"hello, you', "plain", 'a box of 12"', '"never closed', "last"]
    table = read("\n".join(texts) + "\n", name, columns=["text"], predicting=True)
    assert lines(table) == [[text] for text in texts]


@pytest.mark.parametrize(
    "content", ['label\ttext\na\tb\nc\t"cut', 'text\tlabel\na\tb\n"cut\noff\n']
)
def test_a_cut_off_tsv_is_refused(content, read):
    with pytest.raises(ValueError, match=r"line 3 .*cut off"):
        read(content, "t.tsv")


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
@pytest.mark.parametrize("text", ['the "box", twice', '12"', '"', 'a ", b', 'two\nlines "here"'])
def test_backslash_quotes(text, separator, read):
    rows = changed(4, text)
    written = [['"' + cell.replace('"', '\\"') + '"' for cell in row] for row in rows]
    assert lines(read(joined(written, separator), "t.txt")) == rows


@pytest.mark.parametrize("header", ["text,size,label", "text, size, label"])
def test_a_space_before_a_quoted_cell(header, read):
    table = read(f'{header}\n"a, b", "1", "x, y"\nc, "2", "z"\n')
    assert lines(table)[1:] == [["a, b", "1", "x, y"], ["c", "2", "z"]]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("1.5 2 a\n3.5 4 b\n5.5 6 a\n", "t.data"),
        ("  1.5   2  a \n  3.5   4  b \n  5.5   6  a \n", "t.txt"),
        ('1.5  2\t"a"\n3.5  4\t"b"\n5.5  6\t"a"\n', "t.data"),
    ],
)
def test_spaces_as_separators(content, name, read):
    assert lines(read(content, name))[1:] == [
        ["1.5", "2", "a"],
        ["3.5", "4", "b"],
        ["5.5", "6", "a"],
    ]


@pytest.mark.parametrize("has_note", [lambda i: i % 3 == 0, lambda i: i > 2, lambda i: False])
def test_rows_may_omit_their_empty_last_cells(has_note, read):
    rows = [[*row, "note" if i == 0 or has_note(i) else ""] for i, row in enumerate(CLEAN)]
    content = joined(rows).replace(",\n", "\n")
    table = read(content)
    assert lines(table) == rows and "end early" in table.notes[0]
    with pytest.raises(ValueError, match=r"line 22 .*cut off"):
        read(content + "text,2.")


def test_line_breaks_without_quotes_are_not_taken_for_omitted_cells(read):
    rows = [[row[1], row[0] + "\nand more" * (i % 4 == 3), row[2]] for i, row in enumerate(CLEAN)]
    with pytest.raises(ValueError, match="line 4 has 2 cells, not 3"):
        read(joined(rows))


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\na\n""\nb\n', ["a", "", "b"]),
        ('text\n\na, b\n\n \ntext\n""\n\n\n', ["", "a, b", "", "", "text", ""]),
        ("id,text\n1,a\n,\n\n3,text\nid,text\n", ["a", "", "text", "text"]),
    ],
)
def test_each_row_is_kept_when_predicting(content, texts, save):
    for size in 1, 100:
        batches = read_batches(save(content), columns=["text"], size=size)
        assert [text for batch in batches for text in batch.frame["text"]] == texts


@pytest.mark.parametrize(
    ("name", "expected"), [("t.txt", ["body"]), ("t.csv", ["body"]), ("t", [])]
)
def test_plain_lines_are_texts(name, expected, read):
    texts = ["hello, my parcel is late", "", 'sorry, my "password', "text", "well, refund; now"]
    table = read("\r\n".join(texts) + "\r\n\r\n", name, columns=expected, predicting=True)
    assert lines(table) == [expected or ["text"], *([text] for text in texts)]


def test_a_table_with_other_names_is_not_taken_for_plain_lines(read):
    for content in "Subject,Team\nhello you,a\n", "message\nhello, you\n":
        table = read(content.replace(", ", " "), "t.txt", columns=["text"], predicting=True)
        assert len(table) == 1 and "text" not in table.frame


def test_fasttext_lines(read):
    table = read('__label__a one, "two\n\nthree __label__b\n__label__b __label__a\tfour\n', "t.txt")
    assert lines(table) == [["text", "label"], ['one, "two', "a"], ["three", "b"], ["four", "a|b"]]
    assert lines(read("__label__a,one two\n__label__a,three\n"))[1] == ["__label__a", "one two"]


def test_batches_take_no_more_memory_for_a_longer_file(save, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 20_000)
    peaks = []
    for n_rows in 1000, 1000, 10_000:  # The first run also imports.
        path = save("text,label\n" + f'"{"word, " * 20}",a\n' * n_rows)
        tracemalloc.start()
        before = pa.total_allocated_bytes()
        arrow = max(pa.total_allocated_bytes() - before for _ in read_batches(path, size=100))
        peaks.append(arrow + tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]
