"""CSV and its kin.

Arrow reads each block of well-formed rows. It would take a cut-off quote without a word and knows
no line numbers, so any other block is read a row at a time, to mend its fault or to name the line.
"""

from collections.abc import Iterator
from typing import NoReturn, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fasttune.files.dialect import NO_SEPARATOR, SPACES, Dialect, detect_dialect
from fasttune.files.header import Header, Row, find_header, is_blank, texts_of, votes_for_names
from fasttune.files.opening import ReadOptions, check_gaps
from fasttune.files.row_parser import RowParser
from fasttune.files.sheets import TEXT, frame_of, frame_of_rows, is_data, sheet_batches
from fasttune.files.window import BLOCK_CHARACTERS, PIECE_SIZE
from fasttune.tables.cells import Cells
from fasttune.wording import count

_OMITTED = "Some rows end early, and the cells that they lack count as empty."


def delimited_batches(stream: TextIO, lines: list[str], options: ReadOptions) -> Iterator[Cells]:
    """`lines` are the first of the stream."""
    dialect = detect_dialect(lines, options)
    header = find_header(RowParser(stream, dialect).rows(), options)
    blocks = _blocks(RowParser(stream, dialect), header, options.predicting)
    for cells in sheet_batches(blocks, header, options):
        cells.separator = None if dialect.separator == NO_SEPARATOR else dialect.separator
        yield cells


def _blocks(parser: RowParser, header: Header, predicting: bool) -> Iterator[pd.DataFrame]:
    window, size = parser.window, BLOCK_CHARACTERS + 100 * len(header.names)
    while parser.number < header.first_row - 1:
        next(parser.rows())
    while data := window.take(size):
        end = _end_of_sound_rows(data, parser.dialect)
        if (table := _read_with_arrow(data[:end], parser.dialect, header)) is None:
            window.put_back(data)
            yield frame_of_rows(_mended_rows(parser, header, predicting), header.names)
            continue
        columns = [pd.arrays.ArrowStringArray(column, dtype=TEXT) for column in table.columns]
        rows = pd.RangeIndex(parser.number + 1, parser.number + 1 + len(table))
        window.put_back(data[end:])
        parser.number = rows[-1]
        yield frame_of(columns, header.names, rows)


def _end_of_sound_rows(data: bytes, dialect: Dialect) -> int:
    """Where the last whole row ends; or 0, if some quote before that is out of place."""
    line_end = b"\n" if b"\n" in data else b"\r"
    end = data.rfind(line_end) + 1
    if data.find(b'"', 0, end) < 0:
        return end
    codes, is_edge = np.frombuffer(data, np.uint8), np.zeros(256, bool)
    is_edge[list(f'{dialect.separator}\r\n"'.encode())] = True
    quotes = _places_of(b'"', codes[:end])
    # Quotes are only characters where none starts a cell. Index -1 gives the last line end.
    before = codes[:end][quotes - 1 - (codes[:end][quotes - 1] == ord(" "))]
    if not (is_edge[before] | (before == ord(" "))).any():
        return end
    while len(quotes) % 2:
        end = data.rfind(line_end, 0, quotes[-1]) + 1
        quotes = quotes[: quotes.searchsorted(end)]
    # Otherwise they open and close in turn, each beside the edge of a cell or beside its double.
    beside = codes[:end][np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]
    if dialect.lone_quotes:  # Two of them with the edge of a cell between them look like a pair.
        edge = b"\t" if dialect.separator == "\t" and b"\t" in data else line_end
        if end and (quotes.searchsorted(_places_of(edge, codes[:end])) % 2).any():
            return 0
    return end if is_edge[beside].all() else 0


def _places_of(mark: bytes, codes: np.ndarray) -> np.ndarray:
    """Compared a piece at a time, which stays in the processor's cache."""
    pieces = ((i, codes[i : i + PIECE_SIZE]) for i in range(0, len(codes), PIECE_SIZE))
    return np.concatenate([i + (piece == ord(mark)).nonzero()[0] for i, piece in pieces])


def _read_with_arrow(data: bytes, dialect: Dialect, header: Header) -> pa.Table | None:
    """The rows, or None if any of them needs a closer look."""
    width = len(header.names)
    if dialect.separator == SPACES:
        return None
    # Arrow gives an empty line as many cells as any other, which could fill the memory.
    if width > 100 and width * (data.count(b"\n") + data.count(b"\r")) > 4 * len(data):
        return None
    try:
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=header.names),
            # In a single block, quoted line breaks need no option.
            csv.ParseOptions(delimiter=dialect.separator, ignore_empty_lines=False),
            csv.ConvertOptions(check_utf8=False, default_column_type=pa.large_string()),
        )
    except pa.ArrowInvalid:
        return None
    if dialect.padded:
        table = pa.table([pc.utf8_trim(cells, " ") for cells in table.columns], header.names)
    return table if _is_all_data(table, header) else None


def _is_all_data(table: pa.Table, header: Header) -> bool:
    """Whether it is certain that no row is blank, and that none repeats the header."""
    suspects = None
    pairs = zip(table.columns, header.cells, strict=True)
    for cells, name in sorted(pairs, key=lambda pair: pair[0].get_total_buffer_size()):
        matches = pc.is_in(pc.utf8_trim_whitespace(cells), pa.array(["", name.strip()], cells.type))
        suspects = matches if suspects is None else pc.and_(suspects, matches)
        if not pc.any(suspects).as_py():
            return True
    return False


def _mended_rows(parser: RowParser, header: Header, predicting: bool) -> list[Row]:
    """The next rows of data, each as wide as the header."""
    window, width = parser.window, len(header.names)
    rows, first_short = list[Row](), None
    for number, cells in _next_rows(parser, header, predicting):
        is_short = 0 < len(cells) < width
        if len(cells) > width or (is_short and not parser.ends_in_line_break()):
            _refuse_width(parser.line(), len(cells), width)
        if is_short and not first_short:
            first_short = parser.start, len(cells)
        rows.append((number, cells))
    if first_short and _OMITTED not in header.notes:
        # Between spaces there is no telling which cell a row lacks.
        if parser.dialect.separator == SPACES or not _omit_cells(rows, width):
            _refuse_width(window.line(first_short[0]), first_short[1], width)
        header.notes.append(_OMITTED)
    check_gaps(len(rows) * width, sum(len(cells) for _, cells in rows))
    return [(number, cells + [""] * (width - len(cells))) for number, cells in rows]


def _next_rows(parser: RowParser, header: Header, predicting: bool) -> Iterator[Row]:
    """The rows that count, up to the one that makes the window move. A blank row has no cells."""
    text, previous, is_one_column = parser.window.text, parser.number, len(header.names) == 1
    for number, cells in parser.rows():
        if predicting and is_one_column:
            # In one column an empty line is a row, unless no other follows it.
            if parser.is_empty_line():
                continue
            yield from ((skipped, []) for skipped in range(previous + 1, number))
            previous = number
        if not is_blank(cells):
            if predicting or is_data(cells, header):
                yield number, cells
        elif predicting and (len(cells) > 1 or is_one_column):
            yield number, []
        if parser.window.text is not text:
            return


def _omit_cells(rows: list[Row], width: int) -> bool:
    """Whether the short rows only lack empty last cells, and are not pieces of broken ones."""
    short = [cells for _, cells in rows if 0 < len(cells) < width]
    full = [cells for _, cells in rows if len(cells) == width]
    # A program that omits them does so always, and one short row alone shows no habit.
    is_habit = len(short) >= len(rows) / 10 or all(cells[-1] for cells in full)
    if len(short) < 2 or not is_habit or (width > 2 and max(map(len, short)) == 1):
        return False
    sample = [texts_of(cells) for cells in full[:100]]
    votes = [votes_for_names(texts_of(cells), sample) for cells in short[:20]]
    return sum(sum(row) > 0 for row in votes) < len(votes) / 3


def _refuse_width(line: int, found: int, width: int) -> NoReturn:
    cause = (
        "put quotes round any cell that holds the separator"
        if found > width
        else "the file is cut off, or a cell with a line break lacks its quotes"
    )
    raise ValueError(f"line {line} has {count(found, 'cell')}, not {width}: {cause}")
