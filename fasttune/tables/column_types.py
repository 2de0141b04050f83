"""The type of one column: found once in training, and applied to all later rows."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fasttune.options import option
from fasttune.tables import parsing
from fasttune.tables.cells import Cells
from fasttune.tables.dates import date_order, parse_dates, parse_months
from fasttune.tables.names import TEXT_NAMES, filled_sample, is_prose, mean_words, name_key
from fasttune.tables.numbers import EITHER_MARK, common_unit, marks_shown, parse_numbers
from fasttune.wording import quoted

COUNTER, EMPTY, _IDENTIFIERS = "a counter", "empty", "identifiers"

_MOST_UNREADABLE = 0.1  # of the cells of a column of numbers or dates
_FEWEST_IDENTIFIERS = 20
_FEWEST_UNSEEN = 5  # cells, before a column is reported as mostly unseen
_ROWS_FOR_MARK = 2000
_USUAL_MARK = {";": ",", ",": "."}  # by a file's separator
_DIGIT = re.compile(r"\d")
_FRACTION = re.compile(r"[.,](?!0$)")  # pandas may write 7 as 7.0
_CODE = r"^0\d\d+$"  # such as 007
_IDENTIFIER_NAME = re.compile(
    r"(?i:^(id|index|row|no\.?|#|column 1|unnamed: 0|file|filename|path)$"
    r"|[\s_-](id|no\.?)$|^id[\s_-])|[a-z]I[Dd]$"
)
# pandas reads these as gaps. As categories, they would make a file and its DataFrame differ.
_READ_AS_GAPS = {
    "", "NA", "N/A", "n/a", "#N/A", "#NA", "#N/A N/A", "<NA>", "NULL", "null", "None",
    "NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN",
}  # fmt: skip


@dataclass
class Column:
    name: str
    kind: str  # "number", "date", "category", "text" or "unused"
    categories: list[str] = field(default_factory=list)  # the commonest first
    decimal: str = "."
    grouped: bool = False  # whether training's numbers had marks between thousands
    separator: str | None = None  # of the file in which they had that decimal mark
    unit: str = ""
    day_first: bool | None = None  # how training read 01/02/2024, if it met such dates
    reason: str = ""  # why the column is unused

    @property
    def description(self) -> str:
        if self.kind == "number":
            unit = f" in {self.unit}" if self.unit else ""
            return f"numbers{unit}{' with a decimal comma' * (self.decimal == ',')}"
        if self.kind == "date":
            first = "day" if self.day_first else "month"
            return "dates" if self.day_first is None else f"dates with the {first} first"
        if self.kind == "category":
            return f"categories ({len(self.categories):,})"
        return "text" if self.kind == "text" else f"left out: {self.reason}"

    def read(self, column: pd.Series, cells: Cells) -> Any:
        """The column's values, as a DataFrame holds them. Reading them again changes nothing."""
        if self.categories:
            codes = self.codes(column, cells)
            return pd.Categorical.from_codes(codes, dtype=self._dtype, validate=False)
        if self.kind == "text":
            return parsing.as_text(column)
        if self.kind == "number":
            parsed = parse_numbers(column, self._mark_in(column, cells.separator), self.unit)
        else:
            day_first = date_order(column) if self.day_first is None else self.day_first
            parsed = parse_dates(column, bool(day_first))
        if parsed.unreadable.any():
            topic = f"Cells of {quoted(self.name)} that are not {self.description}"
            cells.note_cells(f"{topic} count as missing", column[parsed.unreadable])
        return parsed.values

    def codes(self, column: pd.Series, cells: Cells) -> np.ndarray:
        """Each cell's place in `categories`, or -1."""
        codes, texts = parsing.distinct(column)
        known = [self._code(text) for text in texts]
        places = np.array([*known, -1], np.int32)[codes]
        new = [c < 0 and t.strip() not in _READ_AS_GAPS for c, t in zip(known, texts, strict=True)]
        if any(new):
            unseen = np.array([*new, False])[codes]
            if unseen.sum() >= max(_FEWEST_UNSEEN, (places >= 0).sum()):
                topic = f"Most cells of {quoted(self.name)} are categories that training never saw"
                cells.note_cells(f"{topic}, which count as missing", column[unseen])
        return places

    def _code(self, text: str) -> int:
        if text in self._code_of:
            return self._code_of[text]
        if text.strip() in _READ_AS_GAPS and _READ_AS_GAPS.isdisjoint(self._code_of):
            return -1  # NA is not the category "na". Only format 1 has categories such as NA.
        found = (code_of.get(key(text)) for key, code_of in self._codes_by_key)
        return next((code for code in found if code is not None), -1)

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.categories)}

    @cached_property
    def _codes_by_key(self) -> list[tuple[Callable[[str], str], dict[str, int]]]:
        """Ever looser keys, and for each key the commonest category that has it."""
        keys = parsing.tidy, parsing.spelling_key, parsing.resaved_key
        rarest_first = [*self._code_of.items()][::-1]
        return [(key, {key(name): code for name, code in rarest_first}) for key in keys]

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(pd.Index(self.categories, dtype=object))

    def _mark_in(self, column: pd.Series, separator: str | None) -> str:
        """Training's decimal mark, unless the column or the file's separator shows the other."""
        other = "," if self.decimal == "." else "."
        by_separator = separator != self.separator and _USUAL_MARK.get(separator or "") == other
        if column.dtype.kind in "biufm":
            return self.decimal
        if isinstance(column.dtype, pd.StringDtype) and not by_separator:
            head = pa.array(column.array)[:_ROWS_FOR_MARK]
            if not pc.any(pc.match_substring(head, other)).as_py():
                return self.decimal
        texts = [cell for cell in column.iloc[:_ROWS_FOR_MARK].tolist() if isinstance(cell, str)]
        shown = marks_shown(texts, self.unit)
        # Where training grouped no thousands, its own mark cannot have come to mean that.
        if shown[other] > max(shown[self.decimal], len(texts) / 20):
            return other if self.grouped else EITHER_MARK
        if by_separator and not shown[self.decimal]:
            return other if self.grouped and self.separator else EITHER_MARK
        return self.decimal


def infer_column(column: pd.Series, cells: Cells) -> Column:
    """The type of one of the columns of `cells`. It never sees the labels."""
    name = str(column.name)
    if column.dtype.kind in "bmM":
        return Column(name, "date" if column.dtype.kind == "M" else "number")
    if column.dtype.kind in "iuf":
        some = np.asarray(column.array[:_ROWS_FOR_MARK], float)
        return _number_or_counter(Column(name, "number"), column, some, cells)
    sample = filled_sample(column)
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    if not is_declared and (parsed := _plain_numbers(sample, cells.separator)):
        plain = Column(name, "number", separator=cells.separator)
        return _number_or_counter(plain, column, parsed.values, cells)
    counts = Counter(sample.tolist())
    if counts.keys() <= _READ_AS_GAPS:
        return Column(name, "unused", reason=EMPTY)
    if not is_declared and (measured := _number_or_date(column, sample, counts, cells)):
        return measured
    all_differ = len(counts) >= max(0.98 * len(sample), 5)
    if all_differ and _IDENTIFIER_NAME.search(name):
        return Column(name, "unused", reason=_IDENTIFIERS)
    if _is_text(column, counts, all_differ, is_alone=cells.shape[1] == 1):
        return Column(name, "text")
    counts = parsing.tally(*parsing.distinct(column))
    filled = counts.total() - counts[""]
    if all_differ and filled >= _FEWEST_IDENTIFIERS and len(counts) >= 0.9 * filled:
        return Column(name, "unused", reason=_IDENTIFIERS)
    categories = _categories(counts)
    return (
        Column(name, "category", categories) if categories else Column(name, "unused", reason=EMPTY)
    )


def sortable_times(column: pd.Series, cells: Cells) -> np.ndarray:
    """A number for each row that grows with its date or number. Rows with neither come first."""
    parsed = parse_numbers(column) if column.dtype.kind != "M" else None
    if parsed is not None and (months := parse_months(column)):
        parsed = months
    elif parsed is None or parsed.unreadable.mean() > 0.5:
        parsed = parse_dates(column, bool(date_order(column)))
    name, blank = quoted(column.name), pd.isna(parsed.values)
    if parsed.unreadable.any() or blank.all():
        found = quoted(column[parsed.unreadable].iloc[0]) if parsed.unreadable.any() else "none"
        raise ValueError(f"{option('time')} needs dates or numbers, but {name} has {found}.")
    if blank.any():
        cells.note_cells(f"Rows with no {name} count as the earliest", column[blank])
    return np.where(blank, -1, np.unique(parsed.values, return_inverse=True)[1])


def _plain_numbers(sample: pd.Series, separator: str | None) -> parsing.Parsed | None:
    """The usual case, told without a loop over cells."""
    parsed = parsing.cast(sample, pa.float64())
    if not parsed or np.isnan(parsed.values).all():
        return None
    if separator not in (None, ",") and sample.str.contains(r"\.\d{3}$").any():
        return None  # 1.234 may be over a thousand.
    return parsed if _has_fractions(parsed.values) or not _has_codes(sample) else None


def _has_fractions(values: np.ndarray) -> bool:
    return bool((np.floor(values) < values).any())


def _has_codes(sample: pd.Series) -> bool:
    texts = pa.array(sample.array)
    if not pc.any(pc.match_substring_regex(texts, _CODE)).as_py():
        return False
    return not any(map(_FRACTION.search, sample.tolist()))


def _number_or_date(
    column: pd.Series, sample: pd.Series, counts: Counter[str], cells: Cells
) -> Column | None:
    name = str(column.name)
    with_digits = [text for text in counts if len(text) <= 80 and _DIGIT.search(text)]
    if not with_digits or len(counts) - len(with_digits) > max(10, len(counts) / 2):
        return None
    unit = common_unit(with_digits)
    numbers = parse_numbers(sample, ".", unit)
    if not _has_codes(sample) and _mostly_readable(numbers, sample):
        decimal = _decimal_mark(with_digits, unit, cells)
        grouped = any(re.search(rf"\d[^\d{decimal}]\d{{3}}\b", text) for text in with_digits)
        number = Column(name, "number", [], decimal, grouped, cells.separator, unit)
        return _number_or_counter(number, column, numbers.values, cells)
    if not any(_mostly_readable(parse_dates(sample, order), sample) for order in (False, True)):
        return None
    try:
        return Column(name, "date", day_first=date_order(column))
    except ValueError as doubt:
        return Column(name, "unused", reason=str(doubt))


def _mostly_readable(parsed: parsing.Parsed, sample: pd.Series) -> bool:
    read, others = parsed.values[~pd.isna(parsed.values)], sample[parsed.unreadable]
    variety = len(np.unique(read))
    # A few words, such as "refused", may stand for any number of gaps among varied values.
    if variety > 10 and others.nunique() <= 3 and not others.str.contains(r"\d").any():
        return True
    # One stray cell does not make a short column of varied values into categories.
    strays = max(variety > 3, _MOST_UNREADABLE * (len(read) + len(others)))
    return len(read) > 0 and len(others) <= strays


def _decimal_mark(texts: list[str], unit: str, cells: Cells) -> str:
    shown = marks_shown(texts, unit)
    in_doubt = shown.pop("", 0) and not shown
    # In a comma-separated file, a cell such as "1,2" is a list, and says nothing of other columns.
    if not shown and cells.separator not in (None, ","):
        head = cells.frame.head(_ROWS_FOR_MARK * 10 // cells.frame.shape[1] + 1)
        shown = marks_shown(c for c in head.to_numpy(object).flat if isinstance(c, str))
        shown.pop("", 0)
    if shown:
        return "," if shown[","] > shown["."] else "."
    if not (in_doubt and (example := next((text for text in texts if "," in text), None))):
        return "."
    if cells.separator == ";":
        return ","
    cells.note(
        f"Read the mark in {quoted(example)} as grouping thousands, as nothing shows it to be a "
        "decimal mark.",
        topic="Read the mark in",
    )
    return "."


def _number_or_counter(number: Column, column: pd.Series, some: np.ndarray, cells: Cells) -> Column:
    """`number`, unless the column, of whose values these are `some`, only numbers the rows."""
    if number.unit or _has_fractions(some):
        return number
    values = parse_numbers(column, number.decimal).values
    filled = values[np.isfinite(values)]
    if not len(filled) or filled.max() / 2 - filled.min() / 2 < len(filled) / 200:
        return number
    if _IDENTIFIER_NAME.search(number.name) and len(pd.unique(filled)) >= max(
        0.98 * len(filled), 5
    ):
        return Column(number.name, "unused", reason=_IDENTIFIERS)
    if _counts_rows(filled) or _counts_copied_rows(values, cells):
        return Column(number.name, "unused", reason=COUNTER)
    return number


def _counts_rows(values: np.ndarray) -> bool:
    """Whether whole numbers lie so close together that, as measurements, many would be equal."""
    ordered = np.unique(values)
    if len(ordered) < _FEWEST_IDENTIFIERS or _has_fractions(ordered) or abs(ordered).max() > 2**53:
        return False
    gaps = np.diff(ordered).astype(np.int64)
    gap = np.median(gaps // np.gcd.reduce(gaps))
    ties, ties_by_chance = len(values) - len(ordered), len(values) / (3 * gap)
    steps = np.diff(values)
    in_order = (steps > 0).all() or (steps < 0).all()
    enough = 2 if in_order or gap == 1 else 10
    return bool(ties_by_chance >= max(enough, 10 * ties))


def _counts_copied_rows(values: np.ndarray, cells: Cells) -> bool:
    """Whether the values are a counter once rows that were copied, number and all, are gone."""
    frame, repeated = cells.frame, pd.Index(values).duplicated() & np.isfinite(values)
    if not repeated.any():
        return False
    for value in values[repeated][:: repeated.sum() // 20 + 1]:
        first, *_, last = np.flatnonzero(values == value)
        for _, column in frame.items():
            if parsing.cell_text(column.array[first]) != parsing.cell_text(column.array[last]):
                return False
    # A few other columns may just follow from a number, as a shop's town does from its number.
    originals = frame.iloc[np.flatnonzero(~repeated)[:100]].astype(object).map(parsing.cell_text)
    is_varied = (originals.nunique() > len(originals) / 2).sum() >= 3
    return is_varied and _counts_rows(values[~repeated & np.isfinite(values)])


def _is_text(column: pd.Series, counts: Counter[str], all_differ: bool, is_alone: bool) -> bool:
    varied = len(counts) > counts.total() / 2
    if name_key(str(column.name)) in TEXT_NAMES and (varied or is_alone):
        return True
    # Short phrases that never recur, beside other columns, are names.
    if is_alone or (varied and not all_differ):
        is_wordy = mean_words(counts) >= 1.5
    else:
        is_wordy = is_prose(counts)
    if is_alone or not is_wordy or mean_words(counts) >= 5:
        return is_wordy
    # Short phrases that keep recurring, such as the names of shops, are categories.
    return len(parsing.distinct(column)[1]) > len(column) / 3


def _categories(counts: Counter[str]) -> list[str]:
    """The values, the commonest first. Only a rare spelling joins a common one: mW is not MW."""
    tidied: Counter[str] = Counter()
    for text, times in counts.items():
        tidied[parsing.tidy(text)] += times
    commonest: dict[str, str] = {}
    categories = []
    for text in sorted(tidied.keys() - _READ_AS_GAPS, key=lambda text: (-tidied[text], text)):
        usual = commonest.setdefault(parsing.spelling_key(text), text)
        is_rare = tidied[text] < max(tidied[usual] / 20, min(10, tidied[usual] / 5))
        if text == usual or (text.lower() == usual.lower() and not is_rare):
            categories.append(text)
    return categories
