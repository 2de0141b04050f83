"""CSV and its kin.

Arrow reads each block of well-formed rows. It would take a cut-off quote without a word and knows
no line numbers, so any other block is read a row at a time, to mend its fault or to name the line.
"""

from collections.abc import Iterator
from typing import TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fasttune.files.dialect import Dialect, detect_dialect
from fasttune.files.header import Header, Row, find_header
from fasttune.files.opening import ReadOptions
from fasttune.files.row_parser import RowParser
from fasttune.files.sheets import TEXT, frame_of, frame_of_rows, is_data, sheet_batches
from fasttune.files.window import BLOCK_CHARACTERS
from fasttune.tables.cells import Cells


def delimited_batches(stream: TextIO, options: ReadOptions) -> Iterator[Cells]:
    dialect = detect_dialect(stream, options.columns)
    header = find_header(RowParser(stream, dialect).rows(), options.columns)
    for cells in sheet_batches(_blocks(RowParser(stream, dialect), header), header, options):
        cells.separator = dialect.separator
        yield cells


def _blocks(parser: RowParser, header: Header) -> Iterator[pd.DataFrame]:
    window, size = parser.window, BLOCK_CHARACTERS + 100 * len(header.names)
    while parser.number < header.first_row - 1:
        next(parser.rows())
    while len(window.text) - window.position > size or window.read_on(size) or window.rest():
        data = window.rest().encode()
        end = _end_of_sound_rows(data, parser.dialect.separator)
        if (table := _read_with_arrow(data[:end], parser.dialect, header)) is None:
            yield frame_of_rows(list(_mended_rows(parser, header)), header.names)
            continue
        columns = [pd.arrays.ArrowStringArray(column, dtype=TEXT) for column in table.columns]
        rows = pd.RangeIndex(parser.number + 1, parser.number + 1 + len(table))
        window.position, parser.number = len(window.text) - len(data[end:].decode()), rows[-1]
        yield frame_of(columns, header.names, rows)


def _end_of_sound_rows(data: bytes, separator: str) -> int:
    """Where the last whole row ends; or 0, if some quote before that is out of place."""
    line_end = b"\n" if b"\n" in data else b"\r"
    end = data.rfind(line_end) + 1
    if data.find(b'"', 0, end) < 0:
        return end
    codes, is_edge = np.frombuffer(data, np.uint8), np.zeros(256, bool)
    is_edge[list(f'{separator}\r\n"'.encode())] = True
    quotes = np.flatnonzero(codes[:end] == ord('"'))
    # Quotes are only characters where none starts a cell. Index -1 gives the last line end.
    before = codes[:end][quotes - 1 - (codes[:end][quotes - 1] == ord(" "))]
    if not (is_edge[before] | (before == ord(" "))).any():
        return end
    while len(quotes) % 2:
        end = data.rfind(line_end, 0, quotes[-1]) + 1
        quotes = quotes[: quotes.searchsorted(end)]
    # Otherwise they open and close in turn, each beside the edge of a cell or beside its double.
    beside = codes[:end][np.concatenate([quotes[::2] - 1, quotes[1::2] + 1])]
    # A tab between two quotes may as well be a separator between two lone ones.
    tabs = np.flatnonzero(codes[:end] == ord("\t")) if separator == "\t" else quotes[:0]
    return end if is_edge[beside].all() and not (quotes.searchsorted(tabs) % 2).any() else 0


def _read_with_arrow(data: bytes, dialect: Dialect, header: Header) -> pa.Table | None:
    """The rows, or None if any of them needs a closer look."""
    width = len(header.names)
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
        values = pa.array(["", name.strip()], pa.large_string())
        matches = pc.is_in(pc.utf8_trim_whitespace(cells), values)
        suspects = matches if suspects is None else pc.and_(suspects, matches)
        if not pc.any(suspects).as_py():
            return True
    return False


def _mended_rows(parser: RowParser, header: Header) -> Iterator[Row]:
    """The rows of data, up to the one that makes the window move."""
    text, width = parser.window.text, len(header.names)
    for number, cells in parser.rows():
        if is_data(cells, header):
            if len(cells) != width:
                cause = (
                    "put quotes round any cell that holds the separator"
                    if len(cells) > width
                    else "the file is cut off, or a cell with a line break lacks its quotes"
                )
                raise ValueError(
                    f"line {parser.line()} has {len(cells)} cells, not {width}: {cause}"
                )
            yield number, cells
        if parser.window.text is not text:
            return
