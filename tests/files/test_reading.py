"""The values that the reader finds in files as people save them."""

import gzip
import io
import json
import random
import shutil
import zipfile

import pandas as pd
import pytest
from tables_read import lines

from fasttune.files.reading import read_batches, read_table
from fasttune.options import on_command_line
from fasttune.tables.columns import Columns

ARFF = """% a comment
@RELATION 'a b'
@attribute 'the size' real
@attribute note string
@attribute day date 'dd/MM/yyyy'
@attribute label {no, 'yes, sir'}
@data
"""


def test_arff_dense_and_sparse(read):
    dense = read(ARFF + "1.5,'it\\'s, 5%',01/02/2024,'yes, sir'\n0,?,?,no % end\n", "t.arff")
    thin = read(ARFF + "{0 1.5, 1 'it\\'s, 5%', 2 01/02/2024, 3 'yes, sir'}\n{}\n", "t.arff")
    pd.testing.assert_frame_equal(dense.frame, thin.frame)
    assert dense.frame.iloc[0].tolist() == [1.5, "it's, 5%", pd.Timestamp("2024-02-01"), "yes, sir"]
    assert dense.frame.iloc[1].dropna().tolist() == [0, "no"]


@pytest.mark.parametrize("row", ["1,a,?", "x,a,?,no", "1,a,?,maybe", "{0 1, 9 2}", "{0 1"])
def test_a_bad_arff_row_is_named(read, row):
    with pytest.raises(ValueError, match="line 8"):
        read(ARFF + row, "t.arff")


def test_batches_hold_what_the_whole_holds(tmp_path):
    frame = pd.DataFrame(
        {"text": [f"line\n{i}" for i in range(25)], "label": ["a", None] * 12 + ["b"]}
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_json(tmp_path / "t.json", orient="records")
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    for path in tmp_path.iterdir():
        batches = [batch.frame for batch in read_batches(path, size=10)]
        assert list(map(len, batches)) == [10, 10, 5]
        pd.testing.assert_frame_equal(pd.concat(batches), read_table(path).frame)


def test_tightly_packed_archives_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fasttune.files.opening.SMALL_ARCHIVE_BYTES", 2**21)
    content = b"a,b\n" * 2**21
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(content))
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", content)
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="200 times its size"):
            read_table(path)


def test_public_files(shared):
    tables = (read_table(shared / f"formats/bank-additional{end}.csv") for end in ("", "-bom"))
    plain, resaved = (Columns.infer(table).read(table).frame for table in tables)
    in_order = (frame.sort_values(list(frame), ignore_index=True) for frame in (plain, resaved))
    pd.testing.assert_frame_equal(*in_order)
    expected = pd.read_csv(shared / "formats/bank-additional.csv", sep=";").select_dtypes("number")
    pd.testing.assert_frame_equal(
        plain.select_dtypes("number"), expected.astype(float).set_axis(plain.index)
    )
    assert read_table(shared / "formats/sick.arff").shape == (3772, 30)
    dates = read_table(shared / "formats/scipy-dates.arff").frame
    assert dates.iloc[0, 0] == pd.Timestamp("1999")
    assert len(read_table(shared / "formats/News_Final_sample500.csv")) == 500


def test_a_loosely_packed_start_excuses_nothing(save, monkeypatch):
    monkeypatch.setattr("fasttune.files.opening.SMALL_ARCHIVE_BYTES", 2**21)
    path = save(
        gzip.compress(random.Random(0).randbytes(2**18).hex().encode() + b"a" * 2**24), "t.gz"
    )
    for reader in read_table, lambda path: next(read_batches(path)):
        with pytest.raises(ValueError, match="200 times its size"):
            reader(path)


@pytest.mark.parametrize("name", ["t.jsonl", "t.csv", "t.arff"])
def test_a_record_past_the_limit_is_refused(name, read, monkeypatch):
    monkeypatch.setattr("fasttune.files.opening.MAX_LINE_CHARACTERS", 1000)
    with pytest.raises(ValueError, match="limit of 1,000 characters"):
        read('{"text": "%s"}\n' % ("a" * 1001), name)


@pytest.mark.parametrize(
    "row",
    [
        "1.5,'a b',?,no,{2}",
        "{0 1.5, 1 'a b'}, {0.5}",
        "1.5 'a b',?\tno",
        "1.5,'a b',?,no,",
        "1.5,'a\\u0020b',?,no% a comment",
        "1.5,\"a\\040b\",?,'no'%, a comment",
        "{ 0,1.5 1 'a b' }",
    ],
)
def test_arff_rows_that_weka_reads(row, read):
    table = read(ARFF + row, "t.arff")
    assert lines(table)[1] == [1.5, "a b", None, "no"]
    assert ("weights" in "".join(table.notes)) == (", {" in row or ",{" in row)


@pytest.mark.parametrize(
    ("declared", "cell", "value"),
    [
        ("integer[1,10]", "3", 3),
        ("numeric {0.5}", "NaN", None),
        ("{a b}% a comment", "b", "b"),
        ("{50%,100%,} {2}", "50%", "50%"),
        ("date \"EEEE d MMMM y 'at' H:m\"", "'Thursday 1 February 2024 at 0:0'", "2024-02-01"),
    ],
)
def test_arff_attributes_that_weka_reads(declared, cell, value, read):
    [found] = lines(read(f"@relation r\n@attribute'x' {declared}\n@data\n{cell}\n", "t"))[1]
    assert found == (pd.Timestamp(value) if "date" in declared else value)


@pytest.mark.parametrize("name", ["t.jsonl", "t.json"])
def test_one_record_is_not_unwrapped(name, read):
    table = read('{"text": "a", "label": "b", "spans": [{"start": 1}, {"start": 2}]}\n', name)
    assert lines(table) == [["text", "label", "spans"], ["a", "b", [{"start": 1}, {"start": 2}]]]


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table", "list"])
def test_json_as_pandas_lays_it_out(orient, read):
    frame = pd.DataFrame({"text": ["a", "b"], "label": [1, 2]})
    content = (
        json.dumps(frame.to_dict("list")) if orient == "list" else frame.to_json(orient=orient)
    )
    assert read(content, "t.json").frame[list(frame)].to_dict("list") == frame.to_dict("list")


def test_an_empty_record_is_kept_only_when_predicting(read):
    content = '{"text": "a"}\n{}\n{"text": "b"}\n'
    assert list(read(content, "t.jsonl").frame.index) == [1, 3]
    assert lines(read(content, "t.jsonl", predicting=True)) == [["text"], ["a"], [None], ["b"]]


def archive_of(names):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "a text")
    return packed.getvalue()


@pytest.mark.parametrize("stored", ["cafe\u0301".encode(), "café".encode("cp437")])
def test_documents_go_by_their_names_in_any_zip(stored, read):
    stand_in = "x" * len(stored)
    content = archive_of([f"{stand_in}/1.txt", "z/2.txt"]).replace(stand_in.encode(), stored)
    assert read(content, "t.zip").frame["label"].to_dict() == {"café/1.txt": "café", "z/2.txt": "z"}


def test_deflate64_is_refused_by_name(read):
    content = bytearray(archive_of(["t.csv"]))
    content[8] = content[content.index(b"PK\x01\x02") + 10] = 9
    with pytest.raises(ValueError, match=r"Deflate64.*unpack it"):
        read(content, "t.zip")


def test_a_refusal_names_the_argument_or_the_flag(read):
    with pytest.raises(ValueError, match="encoding="):
        read(b"text\ncaf\xe9\n")
    with on_command_line.set(True), pytest.raises(ValueError, match="--encoding"):
        read(b"text\ncaf\xe9\n")


def test_half_an_emoji_is_replaced(read):
    table = read('{"text": "\\ud83d\\ude00 \\ud83d", "\\uDE00": ["\\ud83d"]}', "t.jsonl")
    assert lines(table) == [["text", "?"], ["😀 ?", ["?"]]]


def test_half_an_emoji_is_found_after_a_backslash_of_the_texts_own(read):
    table = read('{"text": "\\\\ud83d\\ude00"}\n{"text": "\\uD83D\\uDE00"}\n', "t.jsonl")
    assert lines(table) == [["text"], ["\\ud83d?"], ["😀"]]


@pytest.mark.parametrize("content", ['{"a": 1},{"a": 2}\n', '{"a": [1\n2]}\n', '{"a": 1\n"b": 2}'])
def test_json_lines_are_not_mended_by_being_read_together(content, read):
    with pytest.raises(ValueError, match="not valid JSON"):
        read(content, "t.jsonl")


@pytest.mark.parametrize("in_zip", [False, True])
def test_a_long_text_in_a_folder_is_read_whole(tmp_path, in_zip):
    texts = ["é word\r\n" * 3000, "x" * 2**13]
    for name, text in zip("ab", texts, strict=True):
        (tmp_path / "texts" / name).mkdir(parents=True)
        (tmp_path / "texts" / name / "1.txt").write_bytes(text.encode("utf-8-sig"))
    path = tmp_path / "texts"
    path = shutil.make_archive(path, "zip", path) if in_zip else path
    assert read_table(path).frame["text"].tolist() == texts
