"""One text a line: plain, or with fastText's `__label__` words."""

import re
from collections.abc import Iterator
from typing import TextIO

from fasttune.files.dialect import SEPARATORS
from fasttune.files.header import FAMILIAR_NAMES, Row
from fasttune.files.opening import ReadOptions, in_batches, lines_of
from fasttune.files.sheets import frame_of_rows
from fasttune.tables.cells import Cells
from fasttune.tables.names import name_key
from fasttune.wording import quoted

_LABEL = re.compile(r"__label__(?<!\S__label__)(\S+)")


def is_fasttext(lines: list[str]) -> bool:
    # In a CSV file whose labels have the prefix, a separator follows it with no space.
    marked = (
        bool(label and not re.search("[,;].", label[1])) for label in map(_LABEL.search, lines)
    )
    return next(marked) and 2 * (1 + sum(marked)) > len(lines)


def is_plain(lines: list[str], options: ReadOptions) -> bool:
    """Whether these are texts to label, with no header, and with commas only as prose has them."""
    if not options.predicting or len(options.columns) > 1:
        return False
    expected = {name_key(name) for name in options.columns}
    is_sentence = len(lines[0].split(None, 4)) > 3
    for number, line in enumerate(lines[:10]):
        keys = {name_key(cell.strip('" ')) for cell in re.split(f"[{SEPARATORS}]", line[:1000])}
        if (number == 0 or len(keys) > 1) and keys & expected:
            return False
        if number == 0 and not is_sentence and keys & FAMILIAR_NAMES:
            return False
    if 2 * sum(bool(re.search(r"[\t|]|[,;]\S", line)) for line in lines) > len(lines):
        return False
    if options.suffix in (".csv", ".tsv"):
        return is_sentence and not any(line.startswith('"') for line in lines)
    # A model of one column of numbers takes a table.
    return any(re.search(r"[^\W\d]", line) for line in lines[1:] or lines)


def line_batches(stream: TextIO, options: ReadOptions, labelled: bool) -> Iterator[Cells]:
    name = options.columns[0] if options.predicting and len(options.columns) == 1 else "text"
    notes = [] if labelled else [f"Found no header, and read each line as a text, {quoted(name)}."]
    rows = _lines(stream, options.predicting)
    if labelled:
        rows = ((number, _text_and_label(line)) for number, [line] in rows)
    for batch in in_batches(rows, options.size):
        frame = frame_of_rows(batch, [name, "label"] if labelled else [name])
        yield Cells(frame, notes=notes, usual_label="label" if labelled else None)


def _lines(stream: TextIO, keep_blanks: bool) -> Iterator[Row]:
    """Blank lines at the end are never rows."""
    stream.seek(0)
    previous = 0
    for number, line in enumerate(lines_of(stream), 1):
        if line.strip():
            if keep_blanks:
                yield from ((blank, [""]) for blank in range(previous + 1, number))
            yield (previous := number), [line.rstrip("\r\n")]


def _text_and_label(line: str) -> list[str]:
    """Several labels are joined by bars."""
    return [_LABEL.sub("", line).strip(), "|".join(sorted(set(_LABEL.findall(line))))]
