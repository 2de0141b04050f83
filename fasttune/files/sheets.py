"""What a CSV file and a worksheet share: from the rows under a header to batches of cells."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks

from fasttune.files.header import Header, Row, is_blank
from fasttune.files.opening import ReadOptions
from fasttune.tables.cells import Cells

TEXT = pd.StringDtype("pyarrow", np.nan)
_REPEATED = "Skipped rows that repeat the header."


def is_data(cells: list[Any], header: Header) -> bool:
    """Whether a row is neither blank nor the header again. A lone text may well read "text"."""
    is_header = len(cells) > 1 and cells == header.cells and not is_blank(cells)
    if is_header and _REPEATED not in header.notes:
        header.notes.append(_REPEATED)
    return not is_header and not is_blank(cells)


def column_of(cells: Sequence[Any]) -> Any:
    """Strings in Arrow's memory; any other cells as they are."""
    if {*map(type, cells)} - {type(None)} == {str}:
        return pd.array(cells, TEXT)
    return np.fromiter(cells, object, len(cells))


def frame_of(columns: Sequence[Any], names: Sequence[str], rows: pd.Index) -> pd.DataFrame:
    """A frame of exactly these arrays. The constructor would guess types, and takes far longer."""
    blocks = [
        (cells[None] if isinstance(cells, np.ndarray) else cells, np.array([place]))
        for place, cells in enumerate(columns)
    ]
    return create_dataframe_from_blocks(blocks, rows, pd.Index(names, TEXT))


def frame_of_rows(rows: Sequence[Row], names: Sequence[str]) -> pd.DataFrame:
    columns = [column_of([cells[i] for _, cells in rows]) for i in range(len(names))]
    return frame_of(columns, names, pd.Index([number for number, _ in rows], np.int64))


def sheet_batches(
    blocks: Iterator[pd.DataFrame], header: Header, options: ReadOptions
) -> Iterator[Cells]:
    """Columns with neither a name nor, in the first batch, a cell are left out."""
    left_out = None
    for frame in rebatched(blocks, options.size):
        empty = [name for name in header.unnamed if is_blank(frame[name].dropna().unique())]
        left_out = empty if left_out is None else left_out
        table = Cells(frame.drop(columns=left_out) if left_out else frame, notes=header.notes)
        if not set(left_out) <= set(empty):
            table.note("Left out stray cells in a column that has no name.")
        yield table
    if left_out is None:
        raise ValueError("it has a header but no rows")


def rebatched(frames: Iterator[pd.DataFrame], size: int | None) -> Iterator[pd.DataFrame]:
    """The same rows, at most `size` at a time, or all at once."""
    if size:
        yield from (
            frame.iloc[i : i + size] for frame in frames for i in range(0, len(frame), size)
        )
    elif filled := list(filter(len, frames)):
        yield pd.concat(filled) if len(filled) > 1 else filled[0]
