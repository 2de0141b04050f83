"""The values that the reader finds in files as people save them."""

import gzip
import zipfile

import pandas as pd
import pytest

from fasttune.files.arff import read_arff
from fasttune.files.reading import read_batches, read_table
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
    assert read_arff(shared / "formats/sick.arff").shape == (3772, 30)
    assert read_arff(shared / "formats/scipy-dates.arff").iloc[0, 0] == pd.Timestamp("1999")
    assert len(read_table(shared / "formats/News_Final_sample500.csv")) == 500
