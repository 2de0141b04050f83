"""CSV and its kin. CleverCSV finds the separator, and the standard library parses."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TextIO

from fasttune.files.grid import Row
from fasttune.files.opening import MAX_LINE_CHARACTERS, lines_of
from fasttune.tables.names import name_key

_SEPARATORS = ",;\t|"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 30_000


def delimited_rows(stream: TextIO, expected: Sequence[str]) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    lines = lines_of(stream)
    head = _sample(lines)
    text = "".join(head)
    if len(re.findall("[\0-\x08]", text)) > max(3, len(text) / 50) or "\0" in text[:2]:
        raise ValueError("it is a binary file, or UTF-16 text that needs --encoding utf-16-le")
    if re.match(r"\s*<(!doctype|html|\?xml)", text, re.IGNORECASE):
        raise ValueError("it is a web page or XML, not a table; save it as CSV or .xlsx")
    hint = re.match(r'"?sep=(.)"?\s*\n', text.replace("\r", "\n"))
    separator = hint[1] if hint else _separator(head, expected)
    dialect: dict[str, Any] = {"delimiter": separator, "strict": True}
    if separator == "\t" and stream.seekable():
        if _quotes_are_text(stream):
            dialect["quoting"] = csv.QUOTE_NONE
        lines, head = _from_start(stream), []
    lines = chain(head, lines)
    # Spaces belong to the cells, unless the header is padded with them too.
    header = next((line for line in text.splitlines() if _splits(line, separator)), "")
    dialect["skipinitialspace"] = header.count(separator) == header.count(separator + " ") > 0 or (
        f'"{separator} "' in text
    )
    if header.endswith(" "):
        lines = (line.rstrip("\r\n").rstrip(" ") + "\n" for line in lines)
    rows = _parse(lines, dialect)
    if hint:
        next(rows)
    return rows


def _splits(line: str, separator: str) -> bool:
    return separator in line.strip(separator + " ") and not line.startswith(("# ", "sep="))


def _sample(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in lines:
        head.append(line)
        size += len(line)
        if len(head) >= _SAMPLE_LINES or (size > _SAMPLE_CHARACTERS and len(head) > 3):
            break
    return head


def _separator(head: list[str], expected: Sequence[str]) -> str:
    lines = [line.rstrip("\r\n") for line in head if line.strip()]
    if lines and [name_key(lines[0].strip('"'))] == [name_key(name) for name in expected]:
        return "\x1f"  # one column, whose texts may hold anything
    # Quoted text says nothing of the separator, and the sample may end in the middle of some.
    quoted = rf'(?<![^\n{_SEPARATORS}]) ?"(?:[^"]|"")*+(?:"(?= *(?:[\n{_SEPARATORS}]|\Z))|\Z)'
    sample = re.sub(quoted, "text", "\n".join(lines)).replace('"', "").replace("'", "")
    sample = "\n".join(line[:_SAMPLE_CHARACTERS] for line in sample.replace("\\", "").split("\n"))
    # The separator is in most lines. Usually that settles it, and spares an import.
    rows = sample.split("\n")
    likely = [mark for mark in _SEPARATORS if 2 * sum(mark in row for row in rows) >= len(rows)]
    likely = likely or [mark for mark in _SEPARATORS if mark in rows[0]]
    if len(likely) < 2:
        return likely[0] if likely else ","
    from clevercsv import Detector

    dialect = Detector().detect(sample, delimiters=likely)
    return (dialect and dialect.delimiter) or likely[0]


def _from_start(stream: TextIO) -> Iterator[str]:
    stream.seek(0)
    return lines_of(stream)


def _quotes_are_text(stream: TextIO) -> bool:
    """Many tab-separated files have no quoting: each line is a row, and a quote is a character."""
    try:
        for _ in csv.reader(_from_start(stream), delimiter="\t", strict=True):
            pass
    except csv.Error:
        tabs, quotes_all, last = set(), True, ""
        for line in filter(str.strip, _from_start(stream)):
            tabs.add(line.count("\t"))
            quotes_all, last = quotes_all and '"' in line, line
        cut_off = not last.endswith(("\n", "\r")) and last.count('"') % 2
        return len(tabs) == 1 and not quotes_all and not cut_off
    return False


def _parse(lines: Iterable[str], dialect: dict[str, Any]) -> Iterator[Row]:
    """Rows, each with the line on which it starts."""
    reader, number = csv.reader(lines, **dialect), 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        cause = (
            'has text after its closing quote: write a quote inside quotes as ""'
            if "expected after" in str(error)
            else "never ends: the file is cut off, or a quote is missing"
        )
        raise ValueError(f"a quoted cell in the row at line {number} {cause}") from None
