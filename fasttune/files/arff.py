"""Weka's ARFF format: dense or sparse, with numeric, nominal, string and date attributes."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fasttune.files.opening import AnyPath, as_text_stream, in_batches, lines_of, naming, open_bytes
from fasttune.tables.cells import Cells, SparseColumns

# A sparse file with no more attributes than this is read like a dense one.
MAX_DENSE_ATTRIBUTES = 1000

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_COMMENT = re.compile(rf"({_QUOTED})|\s%.*")
_BETWEEN_COMMAS = re.compile(rf"(?:^|,)\s*((?:\d+\s+)?(?:{_QUOTED})(?=\s*(?:,|$))|[^,]*)")
_BETWEEN_SPACES = re.compile(rf"{_QUOTED}|\S+")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_JAVA_DATE_PARTS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d",
    "d": "%d", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f",
    "a": "%p", "EEE": "%a", "Z": "%z", "X": "%z", "XXX": "%z", "z": "%Z",
}  # fmt: skip

type Line = tuple[int, str]


class Attribute(NamedTuple):
    name: str
    kind: str
    categories: tuple[str, ...] = ()
    date_format: str = "ISO8601"


def read_arff(path: AnyPath, encoding: str | None = None) -> pd.DataFrame:
    """Read an ARFF file. Nominal attributes become categories in their declared order.

    A wide sparse file has no quick form as a DataFrame: `read_arff_table` gives its matrix.
    """
    table = read_arff_table(path, encoding)
    if table.sparse is not None:
        raise ValueError(f"{path} is wide and sparse: read it with read_arff_table")
    return table.frame.reset_index(drop=True)


def read_arff_table(path: AnyPath, encoding: str | None = None) -> Cells:
    with naming(path), as_text_stream(open_bytes(path), encoding) as stream:
        return next(arff_batches(stream, None))


def arff_batches(stream: TextIO, size: int | None) -> Iterator[Cells]:
    lines = _content_lines(stream)
    attributes = _read_header(lines)
    first = next(lines, None)
    if first is None:
        raise ValueError("it has a header but no rows after @data")
    wide = first[1].startswith("{") and len(attributes) > MAX_DENSE_ATTRIBUTES
    for batch in in_batches(chain([first], lines), size):
        table = (_sparse_table if wide else _dense_table)(batch, attributes)
        if attributes[-1].kind == "nominal":
            table.usual_label = attributes[-1].name
        yield table


def _content_lines(stream: TextIO) -> Iterator[Line]:
    for number, line in enumerate(lines_of(stream), 1):
        line = line.strip()
        if line and line[0] != "%":
            yield number, _COMMENT.sub(r"\1", line).rstrip() if "%" in line else line


def _read_header(lines: Iterator[Line]) -> list[Attribute]:
    attributes = []
    for number, line in lines:
        if match := _ATTRIBUTE.match(line):
            attributes.append(_attribute(_unquote(match[1]), match[2], number))
        elif line.lower() == "@data" and attributes:
            if len({attribute.name for attribute in attributes}) < len(attributes):
                raise ValueError("two attributes have the same name")
            return attributes
        elif not line.lower().startswith("@relation"):
            raise ValueError(f"line {number} should be an ARFF @attribute: {line[:40]!r}")
    raise ValueError("it has no @data line, so it is empty, cut off or not ARFF")


def _attribute(name: str, declared: str, number: int) -> Attribute:
    if declared[0] == "{" and declared[-1] == "}":
        values = map(_unquote, _split(declared[1:-1].strip()))
        return Attribute(name, "nominal", tuple(dict.fromkeys(values)))
    kind, *rest = declared.split(None, 1)
    kind = kind.lower()
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, "numeric")
    if kind == "date" and rest:
        return Attribute(name, kind, date_format=_strptime_format(_unquote(rest[0])))
    if kind in ("string", "date"):
        return Attribute(name, kind)
    raise ValueError(f"line {number}: the type {kind!r} is not numeric, nominal, string or date")


def _strptime_format(java_format: str) -> str:
    return re.sub(
        r"'([^']*)'|([A-Za-z])\2*",
        lambda part: part[1] or _JAVA_DATE_PARTS.get(part[0], part[0]),
        java_format,
    )


def _split(line: str) -> list[str]:
    if "," not in line:
        return _BETWEEN_SPACES.findall(line)
    if "'" in line or '"' in line:
        return [value.strip() for value in _BETWEEN_COMMAS.findall(line)]
    values = line.split(",")
    return [value.strip() for value in values] if " " in line or "\t" in line else values


def _unquote(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), value[1:-1])


def _omitted(attribute: Attribute) -> str:
    """What a sparse row means by leaving an attribute out: 0, or the first declared value."""
    if attribute.categories:
        return "'" + attribute.categories[0].replace("\\", "\\\\") + "'"
    return "0" if attribute.kind == "numeric" else "?"


def _sparse_entries(line: Line, n_attributes: int) -> tuple[np.ndarray, list[str]]:
    number, text = line
    try:
        if text[0] != "{" or text[-1] != "}" or text.endswith("}", 0, text.rfind(",")):
            raise ValueError
        if "'" in text or '"' in text:
            entries = _BETWEEN_COMMAS.findall(text[1:-1])
            parts = [part for entry in entries for part in entry.strip().split(None, 1)]
        else:
            parts = text[1:-1].replace(",", " ").split()
        columns = np.array(parts[::2], dtype=np.int64)
        distinct = np.unique(columns)
        if 2 * len(distinct) != len(parts) or ((distinct < 0) | (distinct >= n_attributes)).any():
            raise ValueError
    except ValueError, OverflowError:
        raise ValueError(
            f"line {number} is cut off, or not a sparse row {{index value, ...}} with each index "
            f"once and under {n_attributes}"
        ) from None
    return columns, parts[1::2]


def _dense_row(line: Line, attributes: list[Attribute]) -> list[str]:
    number, text = line
    if text[0] == "{":
        row = [_omitted(attribute) for attribute in attributes]
        for column, value in zip(*_sparse_entries(line, len(row)), strict=True):
            row[column] = value
        return row
    row = _split(text)
    if len(row) != len(attributes):
        raise ValueError(f"line {number} has {len(row)} values for {len(attributes)} attributes")
    return row


def _dense_table(lines: Sequence[Line], attributes: list[Attribute]) -> Cells:
    numbers = np.array([number for number, _ in lines])
    cells = np.array([_dense_row(line, attributes) for line in lines], dtype=object)
    columns = {a.name: _column(cells[:, i], a, numbers) for i, a in enumerate(attributes)}
    return Cells(pd.DataFrame(columns, index=numbers))


def _sparse_table(lines: Sequence[Line], attributes: list[Attribute]) -> Cells:
    numbers = np.array([number for number, _ in lines])
    entries = [_sparse_entries(line, len(attributes)) for line in lines]
    rows = np.repeat(np.arange(len(lines), dtype=np.int32), [len(v) for _, v in entries])
    columns = np.concatenate([columns for columns, _ in entries])
    values = np.array(list(chain.from_iterable(values for _, values in entries)), dtype=object)

    in_matrix = np.array([a.kind == "numeric" or a.categories == ("0", "1") for a in attributes])
    for end in (0, -1):  # where Weka puts the class
        in_matrix[end] = attributes[end].kind == "numeric"
    others = {}
    for column in np.flatnonzero(~in_matrix):
        attribute, given = attributes[column], columns == column
        cells = np.full(len(lines), _omitted(attribute), dtype=object)
        cells[rows[given]] = values[given]
        others[attribute.name] = _column(cells, attribute, numbers)

    kept = in_matrix[columns]
    positions = (np.cumsum(in_matrix, dtype=np.int32) - 1)[columns[kept]]
    matrix = csr_array(
        (_floats(values[kept], numbers[rows[kept]]), (rows[kept], positions)),
        shape=(len(lines), int(in_matrix.sum())),
    )
    names = [attributes[column].name for column in np.flatnonzero(in_matrix)]
    return Cells(pd.DataFrame(others, index=numbers), SparseColumns(matrix, names))


def _floats(cells: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    cells = np.where(cells == "?", "nan", cells)
    try:
        return cells.astype(float)
    except ValueError:
        texts = [_unquote(cell) for cell in cells]
        values = pd.to_numeric(np.array(texts, dtype=object), errors="coerce").astype(float)
        _refuse_any(np.isnan(values) & (cells != "nan"), texts, numbers, "a number")
        return values


def _column(cells: np.ndarray, attribute: Attribute, numbers: np.ndarray) -> Any:
    if attribute.kind == "numeric":
        return _floats(cells, numbers)
    codes, distinct = pd.factorize(cells)
    texts = pd.Index([None if cell == "?" else _unquote(cell) for cell in distinct], dtype=object)
    if attribute.kind == "string":
        return texts.to_numpy()[codes]
    if attribute.kind == "date":
        dates = pd.to_datetime(texts, format=attribute.date_format, errors="coerce", utc=True)
        values, expected = dates.tz_localize(None).array[codes], "a date in the format"
    else:
        declared = pd.Index(attribute.categories)
        values = pd.Categorical.from_codes(declared.get_indexer(texts)[codes], declared)
        expected = "a declared value"
    _refuse_any(values.isna() & (cells != "?"), cells, numbers, f"{expected} of {attribute.name!r}")
    return values


def _refuse_any(
    bad: np.ndarray, cells: Sequence[str] | np.ndarray, numbers: np.ndarray, expected: str
) -> None:
    if bad.any():
        first = int(bad.argmax())
        raise ValueError(f"line {numbers[first]}: {cells[first][:40]!r} is not {expected}")
