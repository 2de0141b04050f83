"""Parquet, as one file or a folder of parts, with each column in the type that it was given."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from fasttune.files.header import distinct_names
from fasttune.files.opening import MAX_NESTING, naming
from fasttune.files.sheets import column_of, frame_of, rebatched
from fasttune.tables.cells import Cells
from fasttune.wording import listing

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def parquet_batches(stream: IO[bytes], size: int | None) -> Iterator[Cells]:
    return _numbered(_frames(stream, size), size)


def part_batches(
    names: list[str], open_file: Callable[[str], IO[bytes]], size: int | None
) -> Iterator[Cells]:
    """Parts, as Spark and Arrow write them. A folder named `key=value` gives its rows a column."""

    def frames() -> Iterator[pd.DataFrame]:
        columns = None
        for name in names:
            folders = re.findall(r"([^/=]+)=([^/]*)/", PurePosixPath(name).as_posix())
            values = {unquote(k): "" if v == _NO_VALUE else unquote(v) for k, v in folders}
            with naming(name), closing(open_file(name)) as stream:
                for frame in _frames(stream, size):
                    for key in values.keys() - set(frame):
                        frame[key] = values[key]
                    columns = columns or [c for c in frame if c not in values] + list(values)
                    if set(frame) != set(columns):
                        raise ValueError(
                            f"its columns are not the first part's, {listing(columns)}"
                        )
                    yield frame[columns]

    return _numbered(frames(), size)


def _numbered(frames: Iterator[pd.DataFrame], size: int | None) -> Iterator[Cells]:
    done = 0
    for frame in rebatched(frames, size):
        frame.index = pd.RangeIndex(done + 1, done + 1 + len(frame))
        done += len(frame)
        yield Cells(frame)
    if not done:
        raise ValueError("it has a header but no rows")


def _frames(stream: IO[bytes], size: int | None) -> Iterator[pd.DataFrame]:
    import pyarrow.parquet as pq

    try:
        # In nanoseconds, Spark's INT96 times would overflow outside the years 1677 to 2262.
        file = pq.ParquetFile(
            stream, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        counter, done = _named_counter(file.schema_arrow), 0
        for batch in [file.read()] if size is None else file.iter_batches(size):
            pairs = [
                p
                for n, c in zip(batch.column_names, batch.columns, strict=True)
                for p in _columns(n, c)
            ]
            if counter:
                start = counter["start"] + done * counter["step"]
                numbers = pa.arange(start, start + len(batch) * counter["step"], counter["step"])
                pairs += _columns(str(counter["name"]), numbers)
            names, done = distinct_names([name for name, _ in pairs]), done + len(batch)
            yield frame_of([cells for _, cells in pairs], names, pd.RangeIndex(len(batch)))
    except (pa.ArrowException, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise ValueError(f"the Parquet file is cut off or damaged ({reason})") from None


def _named_counter(schema: pa.Schema) -> dict[str, Any] | None:
    """pandas stores an index that counts evenly as its name, start and step, with no column."""
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    return next((i for i in indexes if isinstance(i, dict) and i.get("name") is not None), None)


def _columns(name: str, cells: Any, depth: int = 1) -> Iterator[tuple[str, Any]]:
    """A stored column as pandas' arrays. Nested keys become columns, as they do from JSON."""
    kind = cells.type
    if _UNNAMED_INDEX.fullmatch(name):
        if not pa.types.is_integer(kind):  # Integers there only number the rows.
            yield from _columns("index", cells)
    elif pa.types.is_struct(kind) and depth < MAX_NESTING:
        for field, member in zip(kind, cells.flatten(), strict=True):
            yield from _columns(f"{name}.{field.name}", member, depth + 1)
    elif isinstance(kind, pa.UuidType):
        yield name, column_of([value and str(value) for value in cells.to_pylist()])
    elif isinstance(kind, pa.BaseExtensionType):
        yield from _columns(name, cells.cast(kind.storage_type), depth)
    elif pa.types.is_nested(kind) or pa.types.is_null(kind):
        # Through NumPy, the integers in a list with a gap would become floats.
        yield name, column_of(cells.to_pylist())
    elif pa.types.is_dictionary(kind):
        yield name, cells.to_pandas().array
    else:  # Arrow's own types keep integers with gaps whole.
        yield name, pd.arrays.ArrowExtensionArray(_plain(cells))


def _plain(cells: Any) -> Any:
    """The same values, in a type that pandas can compute with."""
    if pa.types.is_string_view(cells.type):
        return cells.cast(pa.large_string())
    if pa.types.is_binary_view(cells.type):
        return cells.cast(pa.large_binary())
    if not pa.types.is_decimal(cells.type):
        return cells
    # Arrow's direct cast is not always the nearest float.
    digits = cells.cast(pa.large_string())
    try:
        return digits.cast(pa.float64() if cells.type.scale else pa.int64())
    except pa.ArrowInvalid:  # an identifier that is too long for 64 bits
        return digits
