"""Parquet as Spark, Arrow and pandas write it."""

import datetime
import shutil
import uuid
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables_read import lines

from fasttune.files.reading import read_batches, read_table

FAR, KEY = datetime.datetime(9999, 12, 31), uuid.UUID(int=7)


@pytest.mark.parametrize(
    ("stored", "value"),
    [
        (pa.array([FAR, None]), FAR),
        (pa.array([Decimal("1.500"), None]), 1.5),
        (pa.array([Decimal(2**60 + 1), None], pa.decimal128(38)), 2**60 + 1),
        (pa.array([Decimal(10**30), None]), str(10**30)),
        (pa.array([KEY.bytes, None], pa.uuid()), str(KEY)),
        (pa.array(["a", None], pa.string_view()), "a"),
        (pa.array(['{"a": 1}', None], pa.json_()), '{"a": 1}'),
        (pa.array([[2**60 + 1, None], None]), [2**60 + 1, None]),
        (pa.array([{"id": 2**60 + 1}, None]), 2**60 + 1),
        (pa.array(["a", None]).dictionary_encode(), "a"),
    ],
    ids=str,
)
def test_each_type_keeps_its_value(stored, value, tmp_path):
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"x": stored}), path, use_deprecated_int96_timestamps=True)
    for table in read_table(path), *read_batches(path):
        [found], [gap] = lines(table[[0, 1]])[1:]
        assert found == value and isinstance(found, type(value)) and gap is None


@pytest.mark.parametrize(
    ("index", "column"),
    [
        (pd.Index([5, 5, 2]), {}),
        (pd.Index(["a", "b", "c"]), {"index": ["a", "b", "c"]}),
        (pd.Index([5, 5, 2], name="label"), {"label": [5, 5, 2]}),
        (pd.RangeIndex(10, 16, 2, name="id"), {"id": [10, 12, 14]}),
    ],
)
def test_a_stored_index_is_a_column_unless_it_only_numbers_the_rows(index, column, tmp_path):
    pd.DataFrame({"x": [1, 2, 3]}, index).to_parquet(path := tmp_path / "t.parquet")
    found = pd.concat(batch.frame for batch in read_batches(path, size=2))
    assert found.to_dict("list") == {"x": [1, 2, 3]} | column


def test_a_folder_of_parts(tmp_path):
    frame = pd.DataFrame({"text": list("abcd"), "label": ["007", "007", "a/b c", "a/b c"]})
    frame.to_parquet(folder := tmp_path / "t.parquet", partition_cols=["label"])
    (folder / "_SUCCESS").touch()
    for path in folder, shutil.make_archive(tmp_path / "t", "zip", folder):
        assert read_table(path).frame.to_dict("list") == frame.to_dict("list")
        assert [list(b.frame.index) for b in read_batches(path, size=3)] == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("second", "cause"), [("test", "name one of"), ("z", "its columns are not")]
)
def test_other_tables_are_not_joined(second, cause, tmp_path):
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "train.parquet")
    pd.DataFrame({"b": [1]}).to_parquet(tmp_path / f"{second}.parquet")
    with pytest.raises(ValueError, match=cause):
        read_table(tmp_path)
