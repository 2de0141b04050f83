"""Weka's ARFF format: dense or sparse, with numeric, nominal, string and date attributes."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple, TextIO

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from fasttune.files.opening import (
    AnyPath,
    as_text_stream,
    check_gaps,
    in_batches,
    lines_of,
    naming,
    open_bytes,
)
from fasttune.tables.cells import Cells, SparseColumns
from fasttune.wording import quoted

# A sparse file with no more attributes than this is read like a dense one.
MAX_DENSE_ATTRIBUTES = 1000

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# A quote opens a value only at its start. That also keeps the search for its end linear.
_VALUE_IN_QUOTES = rf"(?<![^\s,{{])(?:{_QUOTED})"
_ATTRIBUTE = re.compile(rf"@attribute\s*+({_QUOTED}|[^\s{{]++)\s*+(\S.*)", re.IGNORECASE)
# Weka starts a comment at any bare %, but other programs write values such as 50% unquoted.
_COMMENT = re.compile(rf"({_VALUE_IN_QUOTES})|(?<=[\s'\"}}])%.*|%[^,}}%]++$")
_BETWEEN_COMMAS = re.compile(rf"(?:^|,)\s*+((?:\d++\s++)?(?:{_QUOTED})(?=\s*+(?:,|$))|[^,]*+)")
_WORD = re.compile(rf"{_VALUE_IN_QUOTES}|[^\s,]+")
_WEIGHT = re.compile(r"(?<=[\s,}])\{\s*+[\d.eE+-]++\s*+\}$")
_ESCAPE = re.compile(r"\\([0-3]?[0-7]{1,2}|u(?!d[89a-f])[0-9a-f]{4}|.)", re.IGNORECASE)
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
# By a letter of Java's SimpleDateFormat, or by a run of them where its length matters.
_JAVA_DATE_PARTS = {
    "y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j", "H": "%H",
    "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p", "E": "%a", "EEEE": "%A", "Z": "%z",
    "X": "%z", "z": "%Z", "%": "%%", "''": "'",
}  # fmt: skip

type Line = tuple[int, str]


class Attribute(NamedTuple):
    name: str
    kind: str
    categories: tuple[str, ...] = ()
    date_format: str = "ISO8601"


def read_arff(path: AnyPath, encoding: str | None = None) -> Cells:
    """Nominal attributes become categories in their declared order."""
    with naming(path), as_text_stream(open_bytes(path), encoding) as stream:
        return next(arff_batches(stream, None))


def arff_batches(stream: TextIO, size: int | None) -> Iterator[Cells]:
    lines = _content_lines(stream)
    attributes = _read_header(lines)
    first = next(lines, None)
    if first is None:
        raise ValueError("it has a header but no rows after @data")
    wide = first[1].startswith("{") and len(attributes) > MAX_DENSE_ATTRIBUTES
    notes: list[str] = []
    for batch in in_batches(_without_weights(chain([first], lines), notes), size):
        if not wide:
            check_gaps(len(batch) * len(attributes), sum(len(text) for _, text in batch))
        table = (_sparse_table if wide else _dense_table)(batch, attributes)
        table.notes = notes
        if attributes[-1].kind == "nominal":
            table.usual_label = attributes[-1].name
        yield table


def _content_lines(stream: TextIO) -> Iterator[Line]:
    for number, line in enumerate(lines_of(stream), 1):
        line = line.strip()
        if line and line[0] != "%":
            yield number, _COMMENT.sub(r"\1", line).rstrip() if "%" in line else line


def _without_weights(lines: Iterator[Line], notes: list[str]) -> Iterator[Line]:
    for number, text in lines:
        if text[-1] == "}" and (weight := _WEIGHT.search(text)):
            text = text[: weight.start()].rstrip(", \t") or ","
            if not notes:
                notes.append(f"Left out the rows' weights, as on line {number}: each counts once.")
        yield number, text


def _read_header(lines: Iterator[Line]) -> list[Attribute]:
    attributes = []
    for number, line in lines:
        if match := _ATTRIBUTE.match(line):
            attributes.append(_attribute(_unquote(match[1]), match[2], number))
        elif line.lower().rstrip(",") == "@data" and attributes:
            if len({attribute.name for attribute in attributes}) < len(attributes):
                raise ValueError("two attributes have the same name")
            return attributes
        elif not line.lower().startswith("@relation"):
            raise ValueError(f"line {number} should be an ARFF @attribute: {quoted(line)}")
    raise ValueError("it has no @data line, so it is empty, cut off or not ARFF")


def _attribute(name: str, declared: str, number: int) -> Attribute:
    if declared[0] == "{" and "}" in declared:  # A weight may follow the values.
        listed = _WEIGHT.sub("", declared).rpartition("}")[0][1:].strip()
        values = map(_unquote, filter(None, _split(listed)))
        return Attribute(name, "nominal", tuple(dict.fromkeys(values)))
    kind, *rest = re.split(r"[\s\[(,]+", declared, maxsplit=1)
    kind = _unquote(kind).lower()
    if kind in ("numeric", "real", "integer"):
        return Attribute(name, "numeric")
    if kind == "date" and any(rest):
        return Attribute(name, kind, date_format=_strptime_format(_unquote(rest[0])))
    if kind in ("string", "date"):
        return Attribute(name, kind)
    raise ValueError(
        f"line {number}: the type {quoted(kind)} is not numeric, nominal, string or date"
    )


def _strptime_format(java_format: str) -> str:
    def translate(part: re.Match[str]) -> str:
        return part[1] or _JAVA_DATE_PARTS.get(part[0]) or _JAVA_DATE_PARTS.get(part[0][0], part[0])

    return re.sub(r"''|'([^']*+)'|([A-Za-z])\2*|%", translate, java_format)


def _split(line: str) -> list[str]:
    """The values between commas, which some programs let hold spaces."""
    if "," not in line:
        return _WORD.findall(line)
    if "'" in line or '"' in line:
        return [value.strip() for value in _BETWEEN_COMMAS.findall(line)]
    values = line.split(",")
    return [value.strip() for value in values] if " " in line or "\t" in line else values


def _unquote(value: str) -> str:
    if len(value) < 2 or value[0] not in "'\"" or value[-1] != value[0]:
        return value
    return _ESCAPE.sub(_unescape, value[1:-1])


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    if code[0] in "01234567":
        return chr(int(code, 8))
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPES.get(code, code)


def _omitted(attribute: Attribute) -> str:
    """What a sparse row means by leaving an attribute out: 0, or the first declared value."""
    if attribute.categories:
        return "'" + attribute.categories[0].replace("\\", "\\\\") + "'"
    return "0" if attribute.kind == "numeric" else "?"


def _sparse_entries(line: Line, n_attributes: int) -> tuple[np.ndarray, list[str]]:
    number, text = line
    try:
        if text[0] != "{" or text[-1] != "}":
            raise ValueError
        if "'" in text or '"' in text:
            parts = _WORD.findall(text[1:-1])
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
    # To Weka any run of spaces and commas parts two values.
    if len(row) != len(attributes) and len(words := _WORD.findall(text)) == len(attributes):
        return words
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
        _refuse_any(
            np.isnan(values) & [text.lower() != "nan" for text in texts], texts, numbers, "a number"
        )
        return values


def _column(cells: np.ndarray, attribute: Attribute, numbers: np.ndarray) -> Any:
    if attribute.kind == "numeric":
        return _floats(cells, numbers)
    codes, distinct = pd.factorize(cells)
    texts = pd.Index([None if cell == "?" else _unquote(cell) for cell in distinct], dtype=object)
    if attribute.kind == "string":
        return texts.to_numpy()[codes]
    if attribute.kind == "date":
        try:
            dates = pd.to_datetime(texts, format=attribute.date_format, errors="coerce", utc=True)
        except ValueError, re.PatternError:
            raise ValueError(f"the date format of {quoted(attribute.name)} is not valid") from None
        values, expected = dates.tz_localize(None).array[codes], "a date in the format"
    else:
        declared = pd.Index(attribute.categories)
        values = pd.Categorical.from_codes(declared.get_indexer(texts)[codes], declared)
        expected = "a declared value"
    _refuse_any(
        values.isna() & (cells != "?"), cells, numbers, f"{expected} of {quoted(attribute.name)}"
    )
    return values


def _refuse_any(
    bad: np.ndarray, cells: Sequence[str] | np.ndarray, numbers: np.ndarray, expected: str
) -> None:
    if bad.any():
        first = int(bad.argmax())
        raise ValueError(f"line {numbers[first]}: {quoted(cells[first])} is not {expected}")
