"""Writing tables a batch at a time, atomically, with users' text kept as text."""

import csv
import datetime
import gzip
import json
import math
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np
import pandas as pd

from fasttune.files.atomic import atomic_path
from fasttune.files.opening import AnyPath
from fasttune.tables.parsing import as_text, cell_text

Write = Callable[[pd.DataFrame], None]

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
_FORMULA_START = tuple("=+-@\t\r ")
_FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.,]*(?:[eE][-+]?\d+)?%?\s*\Z|inf\Z))")


@contextmanager
def open_writer(path: AnyPath | None) -> Iterator[Write]:
    """Give a function that appends a DataFrame's rows to `path`, in the format of its suffix.

    The file appears when the block succeeds. With no path, CSV goes to standard output.
    """
    if path is None:
        sys.stdout.flush()
        yield _csv_writer(_to_standard_output, ",")
        return
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    is_stream = Path(path).exists() and not Path(path).is_file()
    text_writer = _TEXT_WRITERS.get(suffix or (".csv" if is_stream else ""))
    if text_writer is None and Path(name).suffix not in _BINARY_WRITERS:
        choices = ", ".join([*_TEXT_WRITERS, *_BINARY_WRITERS])
        raise ValueError(f"cannot tell which format to write {path} in; end it in one of {choices}")
    with atomic_path(path) as temporary, open(temporary, "wb") as file:
        if text_writer is None:
            with _BINARY_WRITERS[suffix](file) as write:
                yield write
        elif name.endswith(".gz"):
            with gzip.GzipFile("", "wb", 6, file, mtime=0) as packed:
                yield text_writer(lambda text: packed.write(text.encode(errors="replace")))
        else:
            yield text_writer(lambda text: file.write(text.encode(errors="replace")))


def write_table(frame: pd.DataFrame, path: AnyPath | None) -> None:
    with open_writer(path) as write:
        write(frame)


def _to_standard_output(text: str) -> None:
    # UTF-8 whatever the terminal's encoding. A notebook's output takes no bytes.
    if hasattr(sys.stdout, "buffer"):
        sys.stdout.buffer.write(text.encode(errors="replace"))
    else:
        sys.stdout.write(text)
    sys.stdout.flush()


def _inert(text: str) -> str:
    """A spreadsheet runs whatever in a CSV file looks like a formula, unless it is marked."""
    return "'" + text if text.startswith(_FORMULA_START) and _FORMULA.match(text) else text


def _csv_writer(emit: Callable[[str], object], separator: str) -> Write:
    started = False

    def write(frame: pd.DataFrame) -> None:
        nonlocal started
        lines: list[str] = []
        writer = csv.writer(SimpleNamespace(write=lines.append), delimiter=separator)
        if not started:
            writer.writerow(_inert(str(name)) for name in frame.columns)
        columns = (map(_inert, as_text(column).tolist()) for _, column in frame.items())
        writer.writerows(zip(*columns, strict=True))
        # The writer quotes only the line ends that it uses itself, so it uses both.
        emit("".join(line[:-2] + "\n" for line in lines))
        started = True

    return write


def _values(column: pd.Series) -> list[Any]:
    """Python's own values, with None for a gap."""
    cells = column.to_numpy(dtype=object, na_value=None).tolist()
    if any(issubclass(kind, np.generic) for kind in {*map(type, cells)}):
        return [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    return cells


def _json_value(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, dict):
        return {key: _json_value(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return _json_value(value.tolist())
    return [_json_value(item) for item in value] if isinstance(value, list) else value


def _json_writer(emit: Callable[[str], object]) -> Write:
    encode = json.JSONEncoder(ensure_ascii=False, default=cell_text).encode

    def members(name: Any, column: pd.Series) -> Iterator[str]:
        values = _values(column)
        if {*map(type, values)} == {str}:
            cells = list(map(json.encoder.encode_basestring, values))
        elif values and column.dtype.kind in "biuf":  # One call, and no number holds a comma.
            cells = encode(_json_value(values))[1:-1].split(", ")
        else:
            cells = [encode(_json_value(value)) for value in values]
        return map(f"{encode(str(name))}: ".__add__, cells)

    def write(frame: pd.DataFrame) -> None:
        rows = zip(*starmap(members, frame.items()), strict=True)
        text = "".join([f"{{{line}}}\n" for line in map(", ".join, rows)])
        for mark in "\x85\u2028\u2029":  # Some readers take these for line ends.
            text = text.replace(mark, f"\\u{ord(mark):04x}")
        emit(text)

    return write


@contextmanager
def _parquet_writer(file: IO[bytes]) -> Iterator[Write]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    writer = None

    def column_of(cells: pd.Series) -> Any:
        # Cells of no fixed type are written as text, since a later batch may hold anything.
        if cells.dtype == object or isinstance(cells.dtype, pd.CategoricalDtype):
            return pa.array(as_text(cells).to_numpy(), pa.string(), mask=cells.isna().to_numpy())
        return pa.array(cells)

    def write(frame: pd.DataFrame) -> None:
        nonlocal writer
        table = pa.table({str(name): column_of(cells) for name, cells in frame.items()})
        writer = writer or pq.ParquetWriter(file, table.schema)
        writer.write_table(table.cast(writer.schema))

    try:
        yield write
    finally:
        if writer is not None:
            writer.close()


@contextmanager
def _excel_writer(file: IO[bytes]) -> Iterator[Write]:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        book = Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        try:
            yield _Sheets(book).write
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for sheet in book.worksheets():
                sheet.row_data_fh.close()


class _Sheets:
    """Writes rows down a worksheet, and goes on in a new one when that is full."""

    def __init__(self, book: Any) -> None:
        self.book, self.row = book, EXCEL_ROWS
        self.bold = book.add_format({"bold": True})
        self.day = book.add_format({"num_format": "yyyy-mm-dd"})
        self.moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

    def write(self, frame: pd.DataFrame) -> None:
        if frame.shape[1] > EXCEL_COLUMNS:
            raise ValueError(f"Excel holds {EXCEL_COLUMNS:,} columns; write .csv or .parquet")
        for values in zip(*(_values(column) for _, column in frame.items()), strict=True):
            if self.row == EXCEL_ROWS:
                self._start_sheet(frame.columns)
            for column, value in enumerate(values):
                self._write_cell(column, value)
            self.row += 1

    def _start_sheet(self, names: pd.Index) -> None:
        self.sheet, self.row = self.book.add_worksheet(), 0
        self.sheet.freeze_panes(1, 0)
        self.sheet.set_column(0, len(names) - 1, 19)
        self.sheet.set_row(0, None, self.bold)
        for column, name in enumerate(names):
            self._write_text(column, str(name))
        self.row = 1

    def _write_cell(self, column: int, value: Any) -> None:
        if isinstance(value, bool):
            self.sheet.write_boolean(self.row, column, value)
        elif isinstance(value, int | float) and _excel_keeps(value):
            self.sheet.write_number(self.row, column, value)
        elif isinstance(value, datetime.date) and _excel_keeps(value):
            style = self.moment if isinstance(value, datetime.datetime) else self.day
            self.sheet.write_datetime(self.row, column, value, style)
        elif text := cell_text(value):
            self._write_text(column, text)

    def _write_text(self, column: int, text: str) -> None:
        if len(text) > EXCEL_CHARACTERS:
            raise ValueError(
                f"a text in row {self.row + 1} is longer than the {EXCEL_CHARACTERS:,} characters "
                "that an Excel cell holds; write .csv, .jsonl or .parquet"
            )
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for XML
            self.sheet.write_rich_string(self.row, column, "<", "r", text[2:])
        else:
            self.sheet.write_string(self.row, column, text)


def _excel_keeps(value: float | datetime.date) -> bool:
    """Excel has 15 digits, no infinity, no time zones, and no dates before 1900."""
    if isinstance(value, datetime.date):
        return value.year > 1900 and getattr(value, "tzinfo", None) is None
    return abs(value) < 10**15 if isinstance(value, int) else math.isfinite(value)


_TEXT_WRITERS: dict[str, Callable[[Callable[[str], object]], Write]] = {
    ".csv": partial(_csv_writer, separator=","),
    ".tsv": partial(_csv_writer, separator="\t"),
    ".jsonl": _json_writer,
    ".ndjson": _json_writer,
}
_BINARY_WRITERS = {".xlsx": _excel_writer, ".parquet": _parquet_writer}
