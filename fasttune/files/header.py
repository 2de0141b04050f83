"""Finding the header among the first rows of a CSV file or a worksheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, takewhile, zip_longest
from typing import Any, NamedTuple

from fasttune.files.opening import ReadOptions
from fasttune.tables.names import LABEL_NAMES, LIKELY_LABEL_NAMES, TEXT_NAMES, name_key
from fasttune.tables.parsing import cell_text, tidy

MAX_COLUMNS = 200_000
FAMILIAR_NAMES = LABEL_NAMES | LIKELY_LABEL_NAMES | TEXT_NAMES | {"id", "name", "date"}
_FEW_ROWS, _HEAD_ROWS, _MOST_TITLE_ROWS, _MOST_HEADER_ROWS = 12, 200, 50, 3
_NUMBER_OR_DATE = re.compile(r"[-+]?\.?\d[-\d.,:/ T]*+(?:[eE][-+]?\d+)?")
_WORD = re.compile(
    r"(?!(?:n/?a|nan|nat|null|none|unknown|missing|inf)$)(?:[(\[°]?[^\W\d]|%$)", re.I
)

type Row = tuple[int, list[Any]]  # its number, as a spreadsheet counts, and its cells
type Texts = list[str]  # a row's cells as short strings


class Header(NamedTuple):
    names: list[str]
    unnamed: list[str]  # those of the names that we gave, and that nobody expects
    cells: list[Any]  # as the file has them
    first_row: int  # the number of the row under it
    notes: list[str]


def is_blank(cells: Iterable[Any]) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def texts_of(cells: list[Any]) -> Texts:
    return [cell_text(cell)[:500].strip() for cell in cells]


def find_header(rows: Iterator[Row], options: ReadOptions) -> Header:
    head = _head(rows)
    numbers, texts = [number for number, _ in head], [texts_of(cells) for _, cells in head]
    expected = {name_key(name) for name in options.columns}
    wanted = {key for key in expected if not re.fullmatch(r"column\d+", key)}
    notes = []
    if (place := _header_without_row_names([cells for _, cells in head])) is not None:
        texts[place].insert(0, "")
        notes.append("The header lacks one name, so the first column is taken for row names.")
    start, n_rows = _header_rows(texts, numbers, wanted, options.predicting)
    if start:
        notes.append(f"Skipped what stands above row {numbers[start]}, where the table starts.")
    if n_rows > 1:
        notes.append(f"Took {n_rows} rows for the header, from row {numbers[start]} on.")
    below = texts[start + n_rows :]
    if n_rows:
        given = _fitted(_merged(texts[start : start + n_rows], wanted), below)
        cells, first_row = head[start][1], numbers[start + n_rows - 1] + 1
    else:
        given, cells, first_row = [""] * _width(below), [], numbers[start] if start else 1
        if options.predicting and len(given) == len(options.columns) == 1:
            given = list(options.columns)
            notes.append("Found no header, and read every row as a text.")
        else:
            notes.append("Found no header, and named the columns 'column 1', 'column 2' and so on.")
    names = distinct_names([tidy(name) or f"column {n}" for n, name in enumerate(given, 1)])
    unnamed = [
        name
        for name, own in zip(names, given, strict=True)
        if not own and name_key(name) not in expected
    ]
    return Header(names, unnamed, (cells + [""] * len(names))[: len(names)], first_row, notes)


def distinct_names(names: Sequence[str]) -> list[str]:
    """A name that comes again gets a number."""
    taken, uses, distinct = set(names), Counter[str](), []
    for name in names:
        uses[name] += 1
        while uses[name] > 1 and f"{name}_{uses[name]}" in taken:
            uses[name] += 1
        distinct.append(name if uses[name] == 1 else f"{name}_{uses[name]}")
    return distinct


def votes_for_names(row: Texts, below: list[Texts]) -> list[int]:
    """For each filled cell: 2 if it is surely the name of the cells below it, 1 if it is unlike
    them, -1 if it is like them, and 0 if they cannot tell."""
    others = [other for other in below if other != row]
    return [
        _vote(cell, [other[i] for other in others if len(other) > i and other[i]])
        for i, cell in enumerate(row)
        if cell
    ]


def _vote(cell: str, values: Texts) -> int:
    if cell in values:
        return -1
    if name_key(cell) in FAMILIAR_NAMES:
        return 2
    if not values:
        return 0
    if _are_numbers(values):
        # A year may name a column, but a fraction does not.
        return 2 if _WORD.match(cell) else -bool(re.fullmatch(r"-?\d*[.,]\d+", cell))
    # A new value is a surprise only where hardly any other stands alone.
    if list(Counter(values).values()).count(1) <= len(values) / 30:
        return 1
    if cell.isidentifier() and all(" " in value for value in values):
        return int(len(values) >= _FEW_ROWS - 1)
    # A sentence is a name only as a survey's question.
    return -(len(cell.split()) >= 5 and not cell.endswith(("?", ":")))


def _are_numbers(values: Texts) -> bool:
    n_numbers = len([*filter(_NUMBER_OR_DATE.fullmatch, values)])
    return n_numbers > 5 * len([*filter(_WORD.match, values)])


def _count_among(row: Texts, keys: set[str]) -> int:
    return len(keys.intersection(map(name_key, row))) if keys else 0


def _head(rows: Iterator[Row]) -> list[Row]:
    filled = (row for row in rows if not is_blank(row[1]))
    head = []
    for row in islice(filled, _HEAD_ROWS):
        if len(row[1]) > MAX_COLUMNS:
            raise ValueError(f"it has more than the limit of {MAX_COLUMNS:,} columns")
        head.append(row)
        if len(head) == _FEW_ROWS and _starts_plainly(head):
            break
    if not head:
        raise ValueError("it is empty")
    return head


def _starts_plainly(head: list[Row]) -> bool:
    """Most files show at once that their first row is the header, and need no longer look."""
    first, second = texts_of(head[0][1]), texts_of(head[1][1])
    if head[-1][0] > len(head) or not all(first) or any(len(r) != len(first) for _, r in head):
        return False
    return any(_vote(name, [cell]) == 2 for name, cell in zip(first, second, strict=True))


def _header_without_row_names(rows: list[list[str]]) -> int | None:
    """The place of a header as R writes it, with no cell above the names of the rows."""
    width = len(rows[-1])
    place = next((i for i, row in enumerate(rows) if len(row) == width), 0) - 1
    if place < 0 or len(rows[place]) != width - 1 or not all(rows[place]):
        return None
    below = rows[place + 1 :]
    names = {row[0] for row in below if len(row) == width}
    if len(names) < len(below) or not any(row[-1] for row in below):
        return None
    if all(map(str.isdigit, names)):
        return place
    # Otherwise it could be a title above the header, or each row could have a comma too many.
    if width == 2 or any(row[1].startswith(" ") for row in below):
        return None
    return place if sum(votes_for_names(below[0], below[1:])) < 0 else None


def _header_rows(
    rows: list[Texts], numbers: list[int], wanted: set[str], predicting: bool
) -> tuple[int, int]:
    """Where the table starts, and how many rows of names it has."""
    start = _first_full_row(rows, numbers, wanted)
    is_named = _is_header(rows[start], rows[start + 1 :], wanted)
    if not is_named:
        # The rows above have gaps. They may be data, and then a header, and then titles.
        data = rows[start:]
        while start and len(above := rows[start - 1]) == len(rows[start]):
            votes = votes_for_names(above, data)
            touches = numbers[start - 1] + 1 == numbers[start]
            if sum(votes) > 0 and len(votes) > 1 and touches:
                is_named = True
            elif is_named or _is_title(above) or not (sum(votes) <= 0 and (touches or any(votes))):
                break
            start -= 1
    if not is_named:
        return start, 0
    # A row that is taken for a header gets no prediction, so there the signs must be stronger.
    least = 4 if predicting and _count_among(rows[start], wanted) == len(wanted) else 3
    end = start + 1
    while end < start + _MOST_HEADER_ROWS and _continues_header(rows[end:], least):
        end += 1
    return start, end - start


def _is_title(row: Texts) -> bool:
    return bool(re.match(r"# |#\w+:", row[0])) or next(filter(None, row), "").endswith(":")


def _first_full_row(rows: list[Texts], numbers: list[int], wanted: set[str]) -> int:
    """The first row that is as wide as the table, under any titles."""
    top = rows[:_MOST_TITLE_ROWS]
    # A title may have a column's name, and a cell may too: the header has most of them.
    matches = [_count_among(row, wanted) for row in top]
    filled = [{i for i, cell in enumerate(row) if cell} for row in rows]
    lower = filled[len(filled) // 2 :]
    used = sorted(i for i, n in Counter(chain(*lower)).items() if 2 * n > len(lower))
    least = min(2, max(map(len, filled)))

    def spans_table(i: int) -> bool:
        # A first column of row numbers often has no name.
        is_full = len(filled[i]) >= least and filled[i].issuperset(used[1:] or used)
        return (is_full and not _is_title(top[i])) or _count_among(top[i], FAMILIAR_NAMES) >= 2

    first = next(filter(spans_table, range(len(top))), 0)
    if 2 * max(matches) > len(wanted):
        best = [i for i, count in enumerate(matches) if count == max(matches)]
        if best[0] <= first or max(matches) > 1:
            return first if first in best else best[0]
    if _count_among(top[first], FAMILIAR_NAMES) >= 2:
        return first
    # Export details can be as wide as a narrow table. Then an empty row sets them apart.
    for i in range(first + 1, min(len(top), 11)):
        is_apart = numbers[i] > numbers[i - 1] + 1 and spans_table(i)
        if is_apart and _count_among(top[i], FAMILIAR_NAMES | wanted) and _is_new(i, rows):
            return i
    return first


def _is_new(i: int, rows: list[Texts]) -> bool:
    """Whether row `i` reads as names: short, no numbers, and none of them found below."""
    plain = all(len(cell) < 40 and not _NUMBER_OR_DATE.fullmatch(cell) for cell in rows[i])
    return plain and min(votes_for_names(rows[i], rows[i + 1 :])) >= 0


def _is_header(row: Texts, below: list[Texts], wanted: set[str]) -> bool:
    """A first row is data if it looks like the rows below, in the columns that can tell."""
    if _count_among(row, wanted) or _counts_columns(row, below):
        return True
    votes = votes_for_names(row, below)
    return 2 in votes or sum(votes) >= 0


def _counts_columns(row: Texts, below: list[Texts]) -> bool:
    """Whether the row is 0, 1, 2 and so on, as pandas names columns, and then only words."""
    first = int(not row[0])  # the index has no name
    n_counted = len(list(takewhile(lambda pair: pair[1] == str(pair[0]), enumerate(row[first:]))))
    end = first + n_counted
    words = [""] * end + row[end:]
    if n_counted < 2 or not all(map(_WORD.match, row[end:])):
        return False
    if sum(votes_for_names(words, below)) < 0:
        return False
    are_digits = all(cell.isdigit() for other in below for cell in other[first:end] if cell)
    return bool(first) or n_counted > 2 or not are_digits


def _continues_header(rows: list[Texts], least: int) -> bool:
    """Whether the first of these rows holds more names, or units: nothing in it is like data."""
    if len(rows) < 3 or len(rows[0]) < 2 or any(map(_NUMBER_OR_DATE.fullmatch, rows[0])):
        return False
    votes = votes_for_names(rows[0], rows[1:])
    return 2 in votes and -1 not in votes and sum(votes) + ("" in rows[0]) >= least


def _merged(rows: list[Texts], wanted: set[str]) -> Texts:
    """One name for each column: from the upper row, unless that names groups of columns."""
    names = rows[0]
    for lower in rows[1:]:
        pairs = list(zip_longest(names, lower, fillvalue=""))
        groups = [upper for upper, name in pairs if name]
        known = [_count_among(row, wanted or FAMILIAR_NAMES) for row in (names, lower)]
        if known[1] > known[0] or "" in groups or len(set(groups)) < len(groups):
            names = [name or upper for upper, name in pairs]
    return names


def _fitted(names: Texts, below: list[Texts]) -> Texts:
    """Some programs end only the header, or only the rows, with a separator."""
    width = _width(below or [names])
    if not any(names[width:]) and not any(any(row[len(names) : width]) for row in below):
        return (names + [""] * width)[:width]
    return names


def _width(rows: list[Texts]) -> int:
    """The usual length of a row, or a greater one that is not rare: rows may omit empty cells."""
    lengths = Counter(map(len, rows))
    common = [length for length, n in lengths.items() if n > max(1, len(rows) / 10)]
    return max([lengths.most_common(1)[0][0], *common])
