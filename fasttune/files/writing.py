"""Writing tables a batch at a time, atomically, with users' text kept as text."""

import datetime
import gzip
import json
import math
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fasttune.files.atomic import atomic_path
from fasttune.files.opening import AnyPath
from fasttune.tables.parsing import as_text, cell_text

EXCEL_ROWS, EXCEL_COLUMNS, EXCEL_CHARACTERS = 1_048_576, 16_384, 32_767
_FORMULA = re.compile(r"\s*+(?:[=@]|[-+](?![\d.,]*+(?:[eE][-+]?\d++)?%?\s*+\Z|inf\Z))")
_OWN_TYPES = {"integer", "floating", "mixed-integer-float", "boolean", "date", "datetime"}
_encode = json.JSONEncoder(ensure_ascii=False, default=cell_text).encode
_large = partial(pa.scalar, type=pa.large_string())

type Frames = Iterable[pd.DataFrame]


def write_table(table: pd.DataFrame | Frames, path: AnyPath | None) -> None:
    """Write a table, or its batches as they come, in the format of the path's suffix.

    The file appears once it is whole. With no path, CSV goes to standard output.
    """
    frames = [table] if isinstance(table, pd.DataFrame) else table
    if path is None:
        return _print(_csv(frames, ","))
    name = Path(path).name.lower()
    is_stream = Path(path).exists() and not Path(path).is_file()
    as_lines = _TEXT_FORMATS.get(Path(name.removesuffix(".gz")).suffix or ".csv" * is_stream)
    if as_lines is None and Path(name).suffix not in _BINARY_FORMATS:
        choices = ", ".join([*_TEXT_FORMATS, *_BINARY_FORMATS])
        raise ValueError(f"cannot tell which format to write {path} in; end it in one of {choices}")
    with atomic_path(path) as temporary, open(temporary, "wb") as file:
        if as_lines is None:
            return _BINARY_FORMATS[Path(name).suffix](frames, file)
        is_packed = name.endswith(".gz")
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if is_packed else nullcontext(file) as out:
            out.writelines(as_lines(frames))


def _print(blocks: Iterator[memoryview]) -> None:
    for block in blocks:
        sys.stdout.flush()
        # UTF-8 whatever the terminal's encoding. A notebook's output takes no bytes.
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.buffer.write(block)
        else:
            sys.stdout.write(str(block, "utf-8"))
    sys.stdout.flush()


def _is_plain(column: pd.Series, limit: float = 1e10) -> bool:
    """Whether it holds numbers under `limit`. Arrow writes a larger float with an exponent."""
    kind = column.dtype.kind
    return kind in "biu" or (
        kind == "f" and not (abs(np.asarray(column.array, float)) >= limit).any()
    )


def _texts(column: pd.Series) -> pa.Array:
    """Each cell as a string, and a gap as null."""
    if not _is_plain(column) and not isinstance(column.dtype, pd.StringDtype):
        column = as_text(column).mask(column.isna())
    return pa.chunked_array(pa.array(column)).cast(pa.large_string()).combine_chunks()


def _escaped(texts: pa.Array, special: str, escape: Callable[[str], str]) -> pa.Array:
    """Only the texts that match the pattern `special` pass through Python."""
    matches = pc.match_substring_regex(texts, special)
    escaped = pa.array(map(escape, texts.filter(matches).to_pylist()), texts.type)
    return pc.replace_with_mask(texts, matches, escaped) if len(escaped) else texts


def _joined(*parts: pa.Array | pa.Scalar) -> memoryview:
    """The parts of the first row, then those of the second, and so on, as UTF-8."""
    rows = pc.binary_join_element_wise(*parts, _large(""), null_handling="replace")
    return memoryview(rows.buffers()[2])[: pc.sum(pc.binary_length(rows)).as_py() or 0]


def _csv(frames: Frames, separator: str) -> Iterator[memoryview]:
    def escape(text: str) -> str:
        # A spreadsheet runs whatever looks like a formula, unless it is marked.
        text = "'" + text if _FORMULA.match(text) else text
        is_quoted = not text or separator in text or '"' in text or "\n" in text or "\r" in text
        return '"' + text.replace('"', '""') + '"' if is_quoted else text

    for number, frame in enumerate(frames):
        if number == 0:
            header = separator.join(str(name) and escape(str(name)) for name in frame.columns)
            yield memoryview(f"{header}\n".encode())
        # An empty line would not read as a row.
        special = rf'[{separator}"\r\n]|^[\s\pZ]*[-+=@]' + "|^$" * (frame.shape[1] == 1)
        parts = []
        for _, column in frame.items():
            texts = _texts(column).fill_null("")
            is_safe = column.dtype.kind in "biuf" and frame.shape[1] > 1
            parts += [texts if is_safe else _escaped(texts, special, escape), _large(separator)]
        yield _joined(*parts[:-1], _large("\n"))


def _json_array(frames: Frames) -> Iterator[memoryview]:
    yield memoryview(b"[")
    for number, block in enumerate(filter(None, _json_lines(frames, ",\n{", "}"))):
        yield block if number else block[1:]  # No comma comes before the first record.
    yield memoryview(b"\n]\n")


def _json_lines(frames: Frames, start: str = "{", end: str = "}\n") -> Iterator[memoryview]:
    for frame in frames:
        parts: list[Any] = []
        for name, column in frame.items():
            parts += [
                _large(f"{', ' if parts else start}{_json(str(name))}: "),
                _json_cells(column),
            ]
        yield _joined(*parts, _large(end))


def _json_cells(column: pd.Series) -> pa.Array:
    if isinstance(column.dtype, pd.StringDtype):
        special = '[\\x00-\\x1f"\\\\\x85\u2028\u2029]'
        texts = _escaped(_texts(column), special, lambda text: _json(text)[1:-1])
        cells = pc.binary_join_element_wise(_large('"'), texts, _large('"'), _large(""))
    elif _is_plain(column, math.inf):
        cells = _texts(column)
    else:
        cells = pa.array(map(_json, _values(column)), pa.large_string())
    return cells.fill_null("null")


def _json(value: Any) -> str:
    # Some readers take these characters for line ends.
    return re.sub("[\x85\u2028\u2029]", lambda m: f"\\u{ord(m[0]):04x}", _encode(_plain(value)))


def _values(column: pd.Series) -> list[Any]:
    return column.to_numpy(dtype=object, na_value=None).tolist()


def _plain(value: Any) -> Any:
    """Python's own types for NumPy's, and nothing that JSON or Excel has no number for."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _parquet(frames: Frames, file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    # A file has one type for each column, and that is known only after the last batch.
    with tempfile.TemporaryFile() as scratch:
        schemas = []
        for frame in frames:
            table = pa.table({str(name): _typed(cells) for name, cells in frame.items()})
            with pa.ipc.new_stream(scratch, table.schema) as stream:
                stream.write_table(table)
            schemas.append(table.schema)
        schema = pa.schema(map(_common_field, zip(*schemas, strict=True)))
        scratch.seek(0)
        with pq.ParquetWriter(file, schema) as writer:
            for _ in schemas:
                writer.write_table(pa.ipc.open_stream(scratch).read_all().cast(schema, safe=False))


def _typed(column: pd.Series) -> pa.Array:
    """Numbers, truth values and dates keep their type. A mixture becomes text."""
    if column.dtype not in (object, "category"):
        return pa.array(column)
    cells = _values(column)
    if pd.api.types.infer_dtype(cells) in _OWN_TYPES:
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells)
    return _texts(column) if column.notna().any() else pa.nulls(len(column))


def _common_field(fields: tuple[pa.Field, ...]) -> pa.Field:
    types = {field.type for field in fields} - {pa.null()}
    if types == {pa.int64(), pa.float64()}:
        types = {pa.float64()}
    return fields[0].with_type(types.pop() if len(types) == 1 else pa.large_string())


def _excel(frames: Frames, file: IO[bytes]) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        book = Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        try:
            _fill_sheets(book, frames)
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None
        finally:
            for sheet in book.worksheets():
                sheet.row_data_fh.close()


def _fill_sheets(book: Any, frames: Frames) -> None:
    """Write rows down a worksheet, and go on in a new one when that is full."""
    day, moment = (book.add_format({"num_format": f"yyyy-mm-dd{t}"}) for t in ("", " hh:mm:ss"))
    row = EXCEL_ROWS
    for frame in frames:
        if frame.shape[1] > EXCEL_COLUMNS:
            raise ValueError(f"Excel holds {EXCEL_COLUMNS:,} columns; write .csv or .parquet")
        for values in zip(*(_values(column) for _, column in frame.items()), strict=True):
            if row == EXCEL_ROWS:
                sheet, row = book.add_worksheet(), 1
                sheet.freeze_panes(1, 0)
                sheet.set_column(0, len(values) - 1, 19)
                sheet.set_row(0, None, book.add_format({"bold": True}))
                for column, name in enumerate(frame.columns):
                    _write_text(sheet, 0, column, str(name))
            for column, value in enumerate(map(_plain, values)):
                if _excel_keeps(value):
                    style = moment if isinstance(value, datetime.datetime) else day
                    sheet.write(row, column, value, style if hasattr(value, "year") else None)
                elif text := cell_text(value):
                    _write_text(sheet, row, column, text)
            row += 1


def _excel_keeps(value: Any) -> bool:
    """Excel has 15 digits, no time zones, and no dates before 1900."""
    if isinstance(value, datetime.date):
        return value.year > 1900 and getattr(value, "tzinfo", None) is None
    return abs(value) < 10**15 if isinstance(value, int) else isinstance(value, float)


def _write_text(sheet: Any, row: int, column: int, text: str) -> None:
    if len(text.encode("utf-16-le")) > 2 * EXCEL_CHARACTERS:
        raise ValueError(
            f"a text in row {row + 1} is longer than the {EXCEL_CHARACTERS:,} characters that an "
            "Excel cell holds (an emoji counts as two); write .csv, .jsonl or .parquet"
        )
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for XML
        sheet.write_rich_string(row, column, "<", "r", text[2:])
    else:
        sheet.write_string(row, column, text)


_TEXT_FORMATS: dict[str, Callable[[Frames], Iterator[memoryview]]] = {
    ".csv": partial(_csv, separator=","),
    ".tsv": partial(_csv, separator="\t"),
    ".json": _json_array,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
}
_BINARY_FORMATS = {".xlsx": _excel, ".parquet": _parquet}
