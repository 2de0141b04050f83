"""How a delimited file is written, judged by its first lines."""

import re
from collections import Counter
from itertools import islice
from typing import NamedTuple, TextIO

from fasttune.files.header import FAMILIAR_NAMES
from fasttune.files.opening import ReadOptions, lines_of
from fasttune.options import option
from fasttune.tables.names import TEXT_NAMES, name_key

NO_SEPARATOR = "\x1f"  # for one column, whose texts may hold anything
SPACES = " "  # any run of spaces and tabs
SEPARATORS = ",;\t|"
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 100, 30_000
# The sample may end in the middle of a quoted cell.
_QUOTED = re.compile(
    rf'"(?<![^\n {SEPARATORS}]")(?:[^"\\]++|""|\\"(?![\n{SEPARATORS}])|\\)*+'
    rf'(?:"(?=[\n {SEPARATORS}]|\Z)|\Z)'
)
_NUMBER = re.compile(r"[-+]?\.?\d[\d.]*+(?:[eE][-+]?\d+)?")


class Dialect(NamedTuple):
    separator: str
    padded: bool  # spaces round a cell are no part of it
    declared: bool  # the first line is Excel's `sep=;`
    lone_quotes: bool  # a quote may be only a character, even at the start of a cell


def sample_lines(stream: TextIO) -> list[str]:
    """The first lines that are not blank. A file that is no table at all is refused."""
    lines, size = [], 0
    for line in islice(filter(str.strip, lines_of(stream)), _SAMPLE_LINES):
        lines.append(line.rstrip("\r\n"))
        size += len(line)
        if size > _SAMPLE_CHARACTERS and len(lines) > 3:
            break
    text = "\n".join(lines)
    controls = sum(text.count(code) for code in map(chr, range(9)) if code in text)
    if controls > max(3, len(text) / 50) or "\0" in text[:2]:
        raise ValueError(
            f"it is a binary file, or UTF-16 text that needs {option('encoding', 'utf-16-le')}"
        )
    if re.match(r"\s*+<(!doctype|html|\?xml)", text, re.IGNORECASE):
        raise ValueError("it is a web page or XML, not a table; save it as CSV or .xlsx")
    if not lines:
        raise ValueError("it is empty")
    return lines


def detect_dialect(lines: list[str], options: ReadOptions) -> Dialect:
    declared = re.fullmatch(r'"?sep=([\t !#-~])"?[ ,;]*', lines[0])
    separator = declared[1] if declared else _separator(lines, options)
    # Spaces belong to the cells, unless the header is padded with them too.
    header = next((line for line in lines if _splits(line, separator)), "")
    padded = header.count(separator) == header.count(separator + " ") > 0 or header.endswith(" ")
    lone_quotes = separator == "\t" or (separator == NO_SEPARATOR and options.suffix != ".csv")
    return Dialect(separator, padded, bool(declared), lone_quotes)


def _splits(line: str, separator: str) -> bool:
    return separator in line.strip(separator + " ") and not line.startswith(("# ", "sep="))


def _separator(lines: list[str], options: ReadOptions) -> str:
    if _is_one_column(lines, options):
        return NO_SEPARATOR
    text = "\n".join(lines)
    # Quoted text says nothing of the separator.
    rows = _QUOTED.sub('"text"', text).split("\n")
    if options.suffix in (".tsv", ".tab"):
        marks = [] if "\t" in text else [mark for mark in ";|" if all(mark in row for row in rows)]
        if "\t" not in text and len(FAMILIAR_NAMES.intersection(lines[0].lower().split(","))) > 1:
            raise ValueError("a .tsv file is split on tabs, but this has commas; rename it to .csv")
        return marks[0] if marks else "\t"
    # The separator is in most lines. Usually that settles it, and spares an import.
    likely = [mark for mark in SEPARATORS if 2 * sum(mark in row for row in rows) >= len(rows)]
    if likely in ([], ["\t"]) and _is_spaced(rows, bool(likely), options.suffix):
        return SPACES
    likely = likely or [mark for mark in SEPARATORS if mark in rows[0]]
    if len(likely) < 2:
        return likely[0] if likely else ","
    # Texts hold commas by chance, but not the same number of tabs each.
    if "\t" in likely and len({row.count("\t") for row in rows}) == 1:
        return "\t"
    from clevercsv import Detector

    sample = re.sub(r"[\"'\\]", "", "\n".join(row[:1000] for row in rows[:_SAMPLE_LINES]))
    dialect = Detector().detect(sample, delimiters=likely)
    return (dialect and dialect.delimiter) or likely[0]


def _is_one_column(lines: list[str], options: ReadOptions) -> bool:
    """Whether the first line is only the name of the one column, and not a title."""
    names = {name_key(name) for name in options.columns}
    if options.predicting:
        names |= TEXT_NAMES
    if len(options.columns) > 1 or name_key(lines[0].strip('" ')) not in names:
        return False
    below = [re.split(f"[{SEPARATORS}]", line[:1000]) for line in lines[1:3]]
    return not any(len(row) > 1 and name_key(c.strip('"')) in names for row in below for c in row)


def _is_spaced(rows: list[str], has_tabs: bool, suffix: str) -> bool:
    """Whether spaces part the rows evenly, into more than the words of a text."""
    split = [row.split() for row in rows[1:] if not row.startswith("#")]
    width, n_rows = Counter(map(len, split)).most_common(1)[0] if split else (0, 0)
    if width < 2 or n_rows < 0.9 * len(split):
        return False
    if has_tabs:  # Tabs that pad the columns, or stand between only some of them.
        return suffix in (".data", ".dat") and any(row.count("\t") != width - 1 for row in rows[1:])
    columns = zip(*(row for row in split if len(row) == width), strict=True)
    has_cells = any(all(c == '"text"' or _NUMBER.fullmatch(c) for c in cells) for cells in columns)
    return suffix in (".data", ".dat") or (has_cells and len(rows[0].split()) >= max(2, width - 1))
