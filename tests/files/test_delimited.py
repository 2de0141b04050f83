"""CSV and its kin: Arrow's blocks and the row parser must find the same cells."""

import csv
import io
import os
import random
import threading

import pandas as pd
import pytest

from fasttune.files import delimited
from fasttune.files.reading import read_batches, read_table

PIECES = ["word", "é", "😀", " ", ",", ";", "\t", '"', '""', "\n", "\r\n", "\\", "'", "NA", "007"]


def lines(table):
    return [list(table.frame), *table.frame.to_numpy().tolist()]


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
        ("a\nd,e\n", "has 1 cells, not 2"),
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
