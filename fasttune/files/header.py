"""Finding the header among the first rows of a CSV file or a worksheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from fasttune.tables.names import LABEL_NAMES, LIKELY_LABEL_NAMES, TEXT_NAMES, name_key
from fasttune.tables.parsing import cell_text, tidy

MAX_COLUMNS = 200_000
_FEW_ROWS, _HEAD_ROWS, _MOST_TITLE_ROWS = 12, 200, 50
_FAMILIAR_NAMES = LABEL_NAMES | LIKELY_LABEL_NAMES | TEXT_NAMES | {"id", "name", "date"}
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[-\d.,:/ T]*")

type Row = tuple[int, list[Any]]  # its number, as a spreadsheet counts, and its cells


class Header(NamedTuple):
    names: list[str]
    unnamed: list[str]  # those of the names that we gave
    cells: list[Any]  # as the file has them
    first_row: int  # the number of the row under it
    notes: list[str]


def is_blank(cells: Iterable[Any]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def find_header(rows: Iterator[Row], expected: Sequence[str]) -> Header:
    filled = (row for row in rows if not is_blank(row[1]))
    head = list(islice(filled, _FEW_ROWS))
    if len(head) == _FEW_ROWS and not _starts_plainly(head):
        head += islice(filled, _HEAD_ROWS - _FEW_ROWS)
    if not head:
        raise ValueError("it is empty")
    if max(len(cells) for _, cells in head) > MAX_COLUMNS:
        raise ValueError(f"it has more than the limit of {MAX_COLUMNS:,} columns")
    texts = [[cell_text(cell)[:500].strip() for cell in cells] for _, cells in head]
    wanted = {name_key(name) for name in expected}
    start = _first_row(texts, [number for number, _ in head], wanted)
    (number, cells), below = head[start], texts[start + 1 :]
    notes = [f"Skipped what stands above row {number}, where the table starts."] if start else []
    if _is_header(texts[start], below, wanted):
        number += 1
    else:
        notes.append("Found no header, and named the columns 'column 1', 'column 2' and so on.")
        cells = [""] * len(cells)
    # Some programs end only the header, or only the rows, with a separator.
    width = Counter(map(len, below or [cells])).most_common(1)[0][0]
    if is_blank(cells[width:]) and not any(any(row[len(cells) : width]) for row in below):
        cells = (cells + [""] * width)[:width]
    given = [tidy(cell_text(cell)[:500]) for cell in cells]
    names = _distinct([name or f"column {place}" for place, name in enumerate(given, 1)])
    unnamed = [name for name, own in zip(names, given, strict=True) if not own]
    return Header(names, unnamed, cells, number, notes)


def _starts_plainly(head: list[Row]) -> bool:
    """Most files show at once that their first row is the header, and need no longer look."""
    first, second = ([cell_text(cell)[:500].strip() for cell in cells] for _, cells in head[:2])
    if head[-1][0] > len(head) or not all(first) or any(len(r) != len(first) for _, r in head):
        return False
    return bool(_count_among(first, _FAMILIAR_NAMES)) or any(
        map(_names_number, first, second, strict=True)
    )


def _names_number(name: str, cell: str) -> bool:
    is_word = name[0].isalpha() and name.casefold() not in ("na", "nan", "null")
    return is_word and bool(_NUMBER_OR_DATE.fullmatch(cell))


def _distinct(names: list[str]) -> list[str]:
    """A name that comes again gets a number."""
    taken, uses, distinct = set(names), Counter[str](), []
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name}_{uses[name]}" in taken:
            uses[name] += 1
        distinct.append(name if uses[name] == 1 else f"{name}_{uses[name]}")
    return distinct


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
        titled = re.match(r"# |#\w+:", top[i][0]) or top[i][min(filled[i], default=0)][-1:] == ":"
        is_full = not titled and len(filled[i]) >= least and filled[i].issuperset(needed)
        return is_full or _count_among(top[i], _FAMILIAR_NAMES) >= 2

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
            if _names_number(name, values[0]):
                return True
            like_data += name in values
        elif len(set(values)) <= len(values) / 2:
            like_data += 1 if name in values else -1
    return like_data <= 0
