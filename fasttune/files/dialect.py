"""How a delimited file is written, judged by its first lines."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, TextIO

from fasttune.files.opening import lines_of
from fasttune.options import option
from fasttune.tables.names import name_key

NO_SEPARATOR = "\x1f"  # for one column, whose texts may hold anything
_SEPARATORS = ",;\t|"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 30_000
# The sample may end in the middle of a quoted cell.
_QUOTED = re.compile(
    rf'"(?<![^\n {_SEPARATORS}]")(?:[^"]++|"")*+(?:"(?= *+(?:[\n{_SEPARATORS}]|\Z))|\Z)'
)


class Dialect(NamedTuple):
    separator: str
    padded: bool  # spaces round a cell are no part of it
    declared: bool  # the first line is Excel's `sep=;`


def detect_dialect(stream: TextIO, expected: Sequence[str]) -> Dialect:
    lines = _sample(stream)
    text = "\n".join(lines)
    if (
        sum(text.count(code) for code in map(chr, range(9)) if code in text)
        > max(3, len(text) / 50)
        or "\0" in text[:2]
    ):
        raise ValueError(
            f"it is a binary file, or UTF-16 text that needs {option('encoding', 'utf-16-le')}"
        )
    if re.match(r"\s*<(!doctype|html|\?xml)", text, re.IGNORECASE):
        raise ValueError("it is a web page or XML, not a table; save it as CSV or .xlsx")
    declared = re.match(r'"?sep=([\t !#-~])"? *\n', text)
    separator = declared[1] if declared else _separator(lines, expected)
    # Spaces belong to the cells, unless the header is padded with them too.
    header = next((line for line in lines if _splits(line, separator)), "")
    padded = header.count(separator) == header.count(separator + " ") > 0
    return Dialect(separator, padded or header.endswith(" "), bool(declared))


def _sample(stream: TextIO) -> list[str]:
    lines, size = [], 0
    for line in islice(filter(str.strip, lines_of(stream)), _SAMPLE_LINES):
        lines.append(line.rstrip("\r\n"))
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(lines) > 3:
            break
    return lines


def _splits(line: str, separator: str) -> bool:
    return separator in line.strip(separator + " ") and not line.startswith(("# ", "sep="))


def _separator(lines: list[str], expected: Sequence[str]) -> str:
    if lines and [name_key(lines[0].strip('"'))] == [name_key(name) for name in expected]:
        return NO_SEPARATOR
    # Quoted text says nothing of the separator.
    rows = _QUOTED.sub("text", "\n".join(lines)).split("\n")
    # The separator is in most lines. Usually that settles it, and spares an import.
    likely = [mark for mark in _SEPARATORS if 2 * sum(mark in row for row in rows) >= len(rows)]
    likely = likely or [mark for mark in _SEPARATORS if mark in rows[0]]
    if len(likely) < 2:
        return likely[0] if likely else ","
    from clevercsv import Detector

    sample = re.sub(r"[\"'\\]", "", "\n".join(row[:_SAMPLE_CHARACTERS] for row in rows))
    dialect = Detector().detect(sample, delimiters=likely)
    return (dialect and dialect.delimiter) or likely[0]
