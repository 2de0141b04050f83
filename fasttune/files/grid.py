"""From rows of cells, as a CSV file or a worksheet holds them, to a table with a header."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd

from fasttune.tables.cells import Cells
from fasttune.tables.names import (
    LABEL_NAMES,
    LIKELY_LABEL_NAMES,
    TEXT_NAMES,
    free_name,
    name_key,
)
from fasttune.tables.parsing import cell_text, tidy

MAX_COLUMNS = 200_000
_HEAD_ROWS, _MOST_TITLE_ROWS = 200, 50
_FAMILIAR_NAMES = LABEL_NAMES | LIKELY_LABEL_NAMES | TEXT_NAMES | {"id", "name", "date"}
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[-\d.,:/ T]*")

Row = tuple[int, list[Any]]  # its number in the file, and its cells


def grid_batches(rows: Iterator[Row], size: int | None, expected: Sequence[str]) -> Iterator[Cells]:
    head = list(islice((row for row in rows if not _is_blank(row[1])), _HEAD_ROWS))
    if not head:
        raise ValueError("it is empty")
    if max(len(cells) for _, cells in head) > MAX_COLUMNS:
        raise ValueError(f"it has more than the limit of {MAX_COLUMNS:,} columns")
    texts = [[tidy(cell_text(cell)[:500]) for cell in cells] for _, cells in head]
    wanted = {name_key(name) for name in expected}
    start = _first_row(texts, [number for number, _ in head], wanted)
    notes = [f"Skipped what stands above row {head[start][0]}, where the table starts."] * (
        start > 0
    )
    if _is_header(texts[start], texts[start + 1 :], wanted):
        header, header_cells, head = texts[start], head[start][1], head[start + 1 :]
    else:
        notes.append("Found no header, and named the columns 'column 1', 'column 2' and so on.")
        header, header_cells, head = [""] * len(texts[start]), None, head[start:]
    if not head:
        raise ValueError("it has a header but no rows")

    # Some programs end only the header, or only the rows, with a separator.
    usual = Counter(len(cells) for _, cells in head).most_common(1)[0][0]
    body, kept = _body(chain(head, rows), header_cells, notes), None
    while True:
        # Kept as a list for each row, a long file spends half its time in the garbage collector.
        numbers, flat = [], list[Any]()
        for number, row in islice(body, size):
            numbers.append(number)
            flat += row if len(row) == len(header) else _fitted(number, row, header, usual)
        if not numbers:
            break
        cells = np.fromiter(flat, object, len(flat)).reshape(len(numbers), -1)
        in_use = [i for i, name in enumerate(header) if name or not _is_blank(cells[:, i])]
        kept = kept or in_use
        frame = pd.DataFrame(cells[:, kept], np.array(numbers), _names(header, kept), dtype=object)
        table = Cells(frame, notes=notes)
        if not set(in_use) <= set(kept):
            table.note("Left out stray cells in a column that has no name.")
        yield table
    if kept is None:
        raise ValueError("it has a header but no rows")


def _body(rows: Iterator[Row], header_cells: list[Any] | None, notes: list[str]) -> Iterator[Row]:
    """The rows that are neither blank nor the header again."""
    for row in rows:
        if _is_blank(row[1]):
            continue
        if row[1] != header_cells:
            yield row
        elif (note := "Skipped rows that repeat the header.") not in notes:
            notes.append(note)


def _is_blank(cells: Any) -> bool:
    for cell in cells:
        if cell is not None and (not isinstance(cell, str) or cell.strip()):
            return False
    return True


def _fitted(number: int, cells: list[Any], header: list[str], usual: int) -> list[Any]:
    if len(cells) == usual and _is_blank(cells[len(header) :]) and not any(header[usual:]):
        return (cells + [""] * len(header))[: len(header)]
    cause = (
        "put quotes round any cell that holds the separator"
        if len(cells) > len(header)
        else "the file is cut off, or a cell with a line break lacks its quotes"
    )
    raise ValueError(f"line {number} has {len(cells)} cells, not {len(header)}: {cause}")


def _names(header: list[str], kept: list[int]) -> list[str]:
    names: dict[str, None] = {}
    for position in kept:
        name = header[position] or f"column {position + 1}"
        names[free_name([*header, *names], name) if name in names else name] = None
    return list(names)


def _count_among(row: list[str], keys: set[str]) -> int:
    return len(keys.intersection(map(name_key, row)))


def _first_row(rows: list[list[str]], numbers: list[int], wanted: set[str]) -> int:
    """Where the table starts, under any titles."""
    top = rows[:_MOST_TITLE_ROWS]
    # A title may have a column's name, and a cell may too: the header has most of them.
    matches = [_count_among(row, wanted) for row in top] if wanted else [0]
    filled = [{i for i, cell in enumerate(row) if cell} for row in rows]
    lower = filled[len(filled) // 2 :]
    used = sorted(i for i, n in Counter(chain(*lower)).items() if 2 * n > len(lower))
    least = min(2, max(map(len, filled)))

    def spans_table(i: int) -> bool:
        # A first column of row numbers often has no name.
        needed = used[1:] or used
        named = _count_among(top[i], _FAMILIAR_NAMES) >= 2
        titled = re.match(r"# |#\w+:", top[i][0]) or top[i][min(filled[i], default=0)][-1:] == ":"
        return named or (not titled and len(filled[i]) >= least and filled[i].issuperset(needed))

    starts = [i for i in range(len(top)) if spans_table(i)] or [0]
    if 2 * max(matches) > len(wanted):
        best = [i for i, count in enumerate(matches) if count == max(matches)]
        if best[0] <= starts[0] or max(matches) > 1:
            return starts[0] if starts[0] in best else best[0]
    if _count_among(top[starts[0]], _FAMILIAR_NAMES) >= 2:
        return starts[0]
    # Export details can be as wide as a narrow table. Then an empty row sets them apart.
    for i in starts[1:]:
        after_gap = i <= 10 and numbers[i] > numbers[i - 1] + 1
        if after_gap and _count_among(top[i], _FAMILIAR_NAMES | wanted) and _is_new(i, rows):
            return i
    return starts[0]


def _is_new(i: int, rows: list[list[str]]) -> bool:
    """Whether row `i` reads as names: short, no numbers, and none of them found below."""
    names = {(place, cell) for place, cell in enumerate(rows[i]) if cell}
    below = {pair for row in rows[i + 1 :] for pair in enumerate(row)}
    plain = all(len(cell) < 40 and not _NUMBER_OR_DATE.fullmatch(cell) for _, cell in names)
    return plain and not names & below


def _is_header(first: list[str], below: list[list[str]], wanted: set[str]) -> bool:
    """A first row is data if it looks like the rows below, in the columns that can tell."""
    if _count_among(first, wanted or _FAMILIAR_NAMES - {"y"}):
        return True
    if wanted and all(re.fullmatch(r"column\d+", key) for key in wanted):
        return bool(_count_among(first, _FAMILIAR_NAMES - {"y"}))
    below = [row for row in below if row != first and len(row) == len(first)]
    like_data = 0
    for name, *cells in zip(first, *below, strict=True):
        values = [cell for cell in cells if cell]
        if not name or not values:
            continue
        if all(map(_NUMBER_OR_DATE.fullmatch, values)):
            if name[0].isalpha() and name.casefold() not in ("na", "nan", "null"):
                return True
            like_data += name in values
        elif len(set(values)) <= len(values) / 2:
            like_data += 1 if name in values else -1
    return like_data <= 0
