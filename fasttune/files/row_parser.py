"""Splitting delimited text into cells a row at a time, with quotes as people really use them."""

import re
from collections.abc import Iterator
from typing import TextIO

from fasttune.files.dialect import Dialect
from fasttune.files.header import Row
from fasttune.files.window import TextWindow

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)?")

type _Split = tuple[list[str] | None, int]  # the cells, or None for a fault, and where they end


class RowParser:
    def __init__(self, stream: TextIO, dialect: Dialect) -> None:
        self.window, self.dialect = TextWindow(stream), dialect
        self.number = self.start = 0  # of the latest row
        self.width = 0  # the most cells in a row so far
        mark = re.escape(dialect.separator)
        bare, end = rf"([^{mark}\r\n]*+)", rf"({mark}|\r\n?|\n|\Z)"
        # The groups are a quoted cell, a bare cell, and what follows either.
        self.usual = re.compile(rf'(?: *+"((?:[^"]++|"")*+)(?:" *+|\Z)|(?!"){bare}){end}')
        self.lone_quotes = re.compile(rf'(?: *+"((?:[^"{mark}\r\n]++|"")*+)" *+|{bare}){end}')
        if dialect.declared:
            next(self.rows())

    def rows(self) -> Iterator[Row]:
        window = self.window
        while True:
            cells, end = self._split(window.text, window.position)
            at_end = end == len(window.text)
            if at_end and window.read_on():
                continue
            if window.position == len(window.text):
                return
            self.start, window.position = window.position, end
            if cells is None:
                cause = (
                    "never ends: the file is cut off, or a quote is missing"
                    if at_end
                    else 'has text after its closing quote: write a quote inside quotes as ""'
                )
                raise ValueError(f"a quoted cell in the row at line {self.line()} {cause}")
            self.number, self.width = self.number + 1, max(self.width, len(cells))
            yield self.number, [cell.strip(" ") for cell in cells] if self.dialect.padded else cells

    def line(self) -> int:
        """The line on which the latest row starts."""
        return self.window.line(self.start)

    def _split(self, text: str, start: int) -> _Split:
        end = _LINE.match(text, start).end()  # type: ignore[union-attr]
        if text.find('"', start, end) < 0:
            return text[start:end].rstrip("\r\n").split(self.dialect.separator), end
        cells, end = self._cells(self.usual, text, start)
        # Many tab-separated files have no quoting: each line is a row, and a quote is a character.
        if self.dialect.separator == "\t":
            is_malformed = cells is None and end < len(text)
            if is_malformed or self._are_whole_rows(text[start:end], cells):
                return self._cells(self.lone_quotes, text, start)
        return cells, end

    def _cells(self, pattern: re.Pattern[str], text: str, position: int) -> _Split:
        cells = []
        while match := pattern.match(text, position):
            if match.end(1) == len(text):  # the quote is still open
                return None, len(text)
            (quoted, bare, end), position = match.groups(), match.end()
            cells.append(bare if quoted is None else quoted.replace('""', '"'))
            if end != self.dialect.separator:
                return cells, position
        return None, position

    def _are_whole_rows(self, span: str, cells: list[str] | None) -> bool:
        """Whether the lines that a quote joins, or leaves open, are each as wide as the table."""
        widths = [line.count("\t") + 1 for line in _LINE.findall(span) if line.strip()]
        width = self.width or (len(cells) if cells else widths[0])
        if cells is None and len(widths) == 1 and '"' in span.rpartition("\t")[2]:
            return span.endswith(("\r", "\n"))  # or else it is cut off in its last cell
        ends = {widths[0], widths[-1] if cells else width}
        return width > 1 and ends == {width} and 2 * widths.count(width) > len(widths)
