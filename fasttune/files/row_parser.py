"""Splitting delimited text into cells a row at a time, with quotes as people really use them."""

import re
from collections.abc import Iterator
from typing import TextIO

from fasttune.files.dialect import SPACES, Dialect
from fasttune.files.header import Row
from fasttune.files.window import BLOCK_CHARACTERS, TextWindow

_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n)?")
_MOST_LINES = 10  # that a text in quotes is taken to span, where nothing else can tell

type _Split = tuple[list[str] | None, int]  # the cells, or None for a fault, and where they end


class RowParser:
    def __init__(self, stream: TextIO, dialect: Dialect) -> None:
        self.window, self.dialect = TextWindow(stream), dialect
        self.number = self.start = 0  # the latest row, and its offset in the stream
        self.width = 0  # the most cells in a row so far
        self.usual, self.backslashes, self.lone_quotes = _cell_patterns(dialect.separator)
        if dialect.declared:
            next(self.rows())
            self.number = self.width = 0  # A spreadsheet does not show that line.

    def rows(self) -> Iterator[Row]:
        window = self.window
        while True:
            cells, end = self._split(window.text, window.position)
            at_end = end == len(window.text)
            if at_end and window.has_more:
                window.read_on()
                continue
            if window.position == len(window.text):
                return
            self.start, window.position = window.dropped + window.position, end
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

    def is_empty_line(self) -> bool:
        return self.window.text[self.start - self.window.dropped] in "\r\n"

    def ends_in_line_break(self) -> bool:
        return self.window.text[self.window.position - 1] in "\r\n"

    def _split(self, text: str, start: int) -> _Split:
        end = _LINE.match(text, start).end()  # type: ignore[union-attr]
        if text.find('"', start, end) < 0:
            line, separator = text[start:end].rstrip("\r\n"), self.dialect.separator
            return line.split() or [""] if separator == SPACES else line.split(separator), end
        cells, end = self._cells(self.usual, text, start)
        if cells is None or len(cells) != self.width:
            # R and Spark write a quote inside quotes as \".
            other, other_end = self._cells(self.backslashes, text, start)
            is_open = other is None and other_end == len(text)
            if (other and len(other) == self.width) or (cells is None and (other or is_open)):
                cells, end = other, other_end
        # Many tab-separated files have no quoting: each line is a row, and a quote is a character.
        if self.dialect.lone_quotes:
            is_malformed = cells is None and end < len(text)
            if is_malformed or self._are_whole_rows(text[start:end], cells):
                return self._cells(self.lone_quotes, text, start)
        return cells, end

    def _cells(self, pattern: re.Pattern[str], text: str, position: int) -> _Split:
        cells = []
        while match := pattern.match(text, position):
            if match.end(1) == len(text):  # the quote is still open
                return None, len(text)
            (cell, bare, separator), position = match.groups(), match.end()
            if cell is None:
                cells.append(bare)
            elif pattern is self.backslashes:
                cells.append(re.sub(r'\\(["\\])|"(")', r"\1\2", cell))
            else:
                cells.append(cell.replace('""', '"'))
            if not separator:
                return cells, position
        return None, position

    def _are_whole_rows(self, span: str, cells: list[str] | None) -> bool:
        """Whether the lines that a quote joins, or leaves open, are each as wide as the table."""
        separator = self.dialect.separator
        widths = [line.count(separator) + 1 for line in _LINE.findall(span) if line.strip()]
        width = self.width or (len(cells) if cells else widths[0])
        if len(widths) == 1 and cells and len(cells) == width:
            return False
        if width == 1 and cells:
            # Widths tell nothing here. A doubled quote shows quoting, and 12" shows inches.
            return '""' not in span and (cells[0][-1:].isdigit() or len(widths) > _MOST_LINES)
        if width == 1:  # The closing quote may be yet to come.
            return len(span) > BLOCK_CHARACTERS or not self.window.has_more
        if len(widths) == 1 and cells is None and '"' in span.rpartition(separator)[2]:
            return span.endswith(("\r", "\n"))  # or else it is cut off in its last cell
        ends = {widths[0], widths[-1] if cells else width}
        return ends == {width} and 2 * widths.count(width) > len(widths)


def _cell_patterns(separator: str) -> list[re.Pattern[str]]:
    """For usual quoting, backslashes and lone quotes. Each matches one cell, and its groups are
    the cell if it is quoted, the cell if it is bare, and the separator if one follows."""
    if separator == SPACES:
        mark, before, after = r" \t", r"[ \t]*+", ""
        end = r"(?:[ \t]*+(?:\r\n?|\n|\Z)|([ \t]))"
        bare = rf'{before}(?!")([^{mark}\r\n]*+)'
    else:
        mark, before, after = re.escape(separator), " *+", " *+"
        end = rf"(?:({mark})|\r\n?|\n|\Z)"
        bare = rf'(?!")([^{mark}\r\n]*+)'
    cells = [
        rf'{before}"((?:[^"]++|"")*+)(?:"{after}|\Z)|{bare}',
        rf'{before}"((?:[^"\\]++|""|\\.)*+)(?:"{after}|\Z)|{bare}',
        rf'{before}"((?:[^"{mark}\r\n]++|"")*+)"{after}|([^{mark}\r\n]*+)',
    ]
    return [re.compile(f"(?:{cell}){end}", re.DOTALL) for cell in cells]
