"""What is written reads back the same, in another library."""

import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from tables_read import lines

from fasttune.files.reading import read_table
from fasttune.files.writing import write_table

TEXTS = ["plain", "", 'a, "b"\r\nc\td', "é😀\u2028\\\x01", "NA", "-1.5"]


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.csv.gz", "t.jsonl", "t.parquet"])
def test_batches_read_back(name, tmp_path):
    frame = pd.DataFrame({"a,b": TEXTS, "n": range(6), "x": [0.1 + 0.2, 1e-9, 1e12, -2, 0, 5]})
    write_table([frame[:2], frame[2:2], frame[2:]], path := tmp_path / name)
    if name == "t.jsonl":
        found = pd.DataFrame(map(json.loads, path.read_text("utf-8").splitlines()))
    elif name == "t.parquet":
        found = pd.read_parquet(path)
    else:
        separator = "\t" if name == "t.tsv" else ","
        found = pd.read_csv(path, sep=separator, na_filter=False)
    pd.testing.assert_frame_equal(found, frame, check_exact=True)


def test_csv_marks_formulas_and_keeps_empty_rows(capsys):
    write_table(pd.DataFrame({"=a": ["=1+1", " @x", "-5", "+a,b", "", None]}), None)
    assert capsys.readouterr().out == '\'=a\n\'=1+1\n\' @x\n-5\n"\'+a,b"\n""\n""\n'


def test_json_has_no_nan(tmp_path):
    frame = pd.DataFrame({"x": [np.nan, np.inf], "y": [[np.nan], None], "z": [np.nan, 0.5]})
    write_table(frame, path := tmp_path / "t.jsonl")
    assert (
        path.read_text()
        == '{"x": null, "y": [null], "z": null}\n{"x": "inf", "y": null, "z": 0.5}\n'
    )


def test_excel_keeps_types_and_goes_on_in_a_new_sheet(tmp_path, monkeypatch):
    monkeypatch.setattr("fasttune.files.writing.EXCEL_ROWS", 2)
    day = pd.Timestamp("2024-02-01 10:30")
    rows = [(7, True, day, "=1+1", 0.5), (10**16, False, pd.NaT, "<r>a</r>", np.inf)]
    write_table(pd.DataFrame(rows, columns=list("abcde")), path := tmp_path / "t.xlsx")
    first, second = (list(sheet.values) for sheet in openpyxl.load_workbook(path))
    assert first == [tuple("abcde"), rows[0]] and first[1][1] is True
    assert second[1] == (str(10**16), False, None, "<r>a</r>", "inf")


@pytest.mark.parametrize("text", ["a" * 32_768, "😀" * 16_384], ids=["letters", "emoji"])
def test_excel_never_cuts_a_text(text, tmp_path):
    with pytest.raises(ValueError, match="32,767"):
        write_table(pd.DataFrame({"text": [text]}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["t.parquet", "t.json", "t.jsonl", "t.xlsx"])
@pytest.mark.parametrize("dtype", [None, object, "category"])
def test_integers_and_truth_values_keep_their_type(dtype, name, tmp_path):
    frame = pd.DataFrame({"n": [1, 0, 7], "b": [True, False, True], "code": ["1", "0", "007"]})
    given = frame.astype(dtype) if dtype else frame
    write_table([given[:1], given[1:]], tmp_path / name)
    found = lines(read_table(tmp_path / name))[1:]
    assert found == frame.to_numpy().tolist() and {*map(type, found[0])} == {int, bool, str}


def test_parquet_takes_a_type_that_holds_every_batch(tmp_path):
    rows = [[1, None, 1, True], [None, 2, 2.5, "x"]]
    write_table([pd.DataFrame([row], dtype=object) for row in rows], tmp_path / "t.parquet")
    assert lines(read_table(tmp_path / "t.parquet"))[1:] == [[1, None, 1, "true"], rows[1]]
