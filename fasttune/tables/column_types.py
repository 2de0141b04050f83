"""The type of one column: found once in training, and applied to all later rows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fasttune.tables import parsing
from fasttune.tables.cells import Cells
from fasttune.tables.names import TEXT_NAMES, filled_sample, is_prose, mean_words, name_key

# A column is numbers or dates if no more than this share of its cells is something else.
_MOST_UNREADABLE = 0.1
_FRACTION = re.compile(r"[.,](?!0$)")  # pandas may write 7 as 7.0
_CODE = re.compile(r"0\d\d+|true|false", re.IGNORECASE)  # such as 007
_IDENTIFIER_NAME = re.compile(
    r"(?i:^(id|index|row|no\.?|#|column 1|unnamed: 0|file|filename|path)$"
    r"|[\s_-](id|no\.?)$|^id[\s_-])|[a-z]I[Dd]$"
)


@dataclass
class Column:
    name: str
    kind: str  # "number", "date", "category", "text" or "unused"
    categories: list[str] = field(default_factory=list)
    decimal: str = "."  # how training read 1,234
    day_first: bool | None = None  # how training read 01/02/2024, if it met such dates
    reason: str = ""  # why the column is unused

    @property
    def description(self) -> str:
        plural = f"{len(self.categories):,} categories" if self.categories else f"{self.kind}s"
        return f"left out: {self.reason}" if self.reason else plural

    def read(self, column: pd.Series, cells: Cells) -> Any:
        """The column's values, as a DataFrame holds them. Reading them again changes nothing."""
        if self.kind == "category" or self.categories:
            return pd.Categorical.from_codes(self.codes(column), self.categories)
        if self.kind == "text":
            return parsing.as_text(column).array
        if self.kind == "number":
            shown = None if column.dtype.kind in "biufm" else parsing.decimal_mark(column[:2000])
            parsed = parsing.parse_numbers(column, shown or cells.decimal or self.decimal)
        else:
            day_first = parsing.date_order(column) if self.day_first is None else self.day_first
            parsed = parsing.parse_dates(column, bool(day_first))
        if parsed.unreadable.any():
            self._report_unreadable(column[parsed.unreadable], cells)
        return parsed.values

    def codes(self, column: pd.Series) -> np.ndarray:
        """Each cell's place in `categories`, or -1."""
        codes, texts = parsing.distinct(column)
        exact, loose = self._code_of
        known = [exact[t] if t in exact else loose.get(parsing.category_key(t), -1) for t in texts]
        return np.array([*known, -1], np.int32)[codes]

    @cached_property
    def _code_of(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {name: code for code, name in enumerate(self.categories)}
        return exact, {parsing.category_key(name): exact[name] for name in reversed(exact)}

    def _report_unreadable(self, bad: pd.Series, cells: Cells) -> None:
        example = f"{parsing.cell_text(bad.iloc[0])[:40]!r} in row {bad.index[0]}"
        if len(bad) > max(10, len(cells) / 2):
            raise ValueError(f"{self.name!r} held {self.kind}s in training, but now has {example}")
        topic = f"Cells of {self.name!r} that are not {self.kind}s count as missing"
        cells.note(f"{topic}, such as {example}.", topic=topic)


def infer_column(name: str, dtype: Any, cells: Cells) -> Column:
    """The type of one of the columns of `cells`. It never sees the labels."""
    stored_kind = {"M": "date"}.get(dtype.kind, "number" if dtype.kind in "biufm" else None)
    if stored_kind and not _IDENTIFIER_NAME.search(name):
        return Column(name, stored_kind)
    column = cells.frame[name]
    if not (texts := filled_sample(column)):
        return Column(name, "unused", reason="empty")
    all_differ = len(set(texts)) >= max(0.98 * len(texts), 5)
    whole = not any(map(_FRACTION.search, texts))
    if all_differ and _IDENTIFIER_NAME.search(name) and (whole or not texts[0][-1].isdigit()):
        return Column(name, "unused", reason="identifiers")
    if stored_kind:
        return Column(name, stored_kind)
    is_code = isinstance(dtype, pd.CategoricalDtype) or (whole and any(map(_CODE.fullmatch, texts)))
    if not is_code and (measured := _number_or_date(column, texts, cells)):
        return measured
    if _is_text(name, texts, all_differ, is_alone=cells.shape[1] == 1):
        return Column(name, "text")
    if all_differ and len(texts) >= 20:
        return Column(name, "unused", reason="identifiers")
    return Column(name, "category", _categories(column))


def _number_or_date(column: pd.Series, texts: list[str], cells: Cells) -> Column | None:
    name, sample = str(column.name), pd.Series(texts)
    shown = parsing.decimal_mark(texts) or cells.decimal
    if _mostly_readable(parsing.parse_numbers(sample, shown or ".")):
        if not shown and (grouped := next((text for text in texts if "," in text), None)):
            cells.note(
                f"Read the mark in {grouped!r} as grouping thousands, as nothing in the "
                "file shows it to be a decimal mark.",
                topic="Read the mark in",
            )
        return Column(name, "number", decimal=shown or ".")
    if not any(_mostly_readable(parsing.parse_dates(sample, order)) for order in (False, True)):
        return None
    try:
        return Column(name, "date", day_first=parsing.date_order(column))
    except ValueError as doubt:
        return Column(name, "unused", reason=str(doubt))


def _mostly_readable(parsed: parsing.Parsed) -> bool:
    read, unreadable = parsed.values[~pd.isna(parsed.values)], parsed.unreadable.sum()
    # One stray cell does not make a short column of varied numbers into categories.
    varied = len(set(read[:50])) > 3
    return len(read) > 0 and unreadable <= max(varied, _MOST_UNREADABLE * (len(read) + unreadable))


def _is_text(name: str, texts: list[str], all_differ: bool, is_alone: bool) -> bool:
    varied = len(set(texts)) > len(texts) / 2
    if name_key(name) in TEXT_NAMES and (varied or is_alone):
        return True
    # Short phrases that never recur, beside other columns, are names.
    if is_alone or (varied and not all_differ):
        return mean_words(texts) >= 1.5
    return is_prose(texts)


def _categories(column: pd.Series) -> list[str]:
    """One spelling of each value, the commonest value first."""
    codes, texts = parsing.distinct(column)
    counts = Counter[str]()
    for text, times in zip(texts, np.bincount(codes[codes >= 0]), strict=True):
        counts[text] += times
    spellings = parsing.commonest_spellings(counts)
    return sorted(spellings.values(), key=lambda text: (-counts[text], text))
