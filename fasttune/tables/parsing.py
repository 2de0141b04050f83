"""What a cell says: as text, as a number or as a date."""

import datetime
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

# Among numbers or dates these mean a gap. As a text, a label or a category they are kept.
_GAP = re.compile(r"|[-–—?.]+|n/?a|nan|nat|null|none|#[a-z/0]+[!?]?", re.IGNORECASE)
_NUMBER = re.compile(
    r"(?P<before>[-+(]?[$€£¥₹]? ?-?)(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>e[-+]?\d+)?"
    r" ?(?P<after>[$€£¥₹%]?[-)]?)",
    re.IGNORECASE,
)
_DIGITS = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:(?:[,' ]\d{3})+|(?:,\d\d)+,\d{3}))(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?"),
}
_ONES = str.maketrans("23456789", "1" * 8)
_TIME = r"(?P<time>(?:[T ,] ?\d\d?:\d\d.{0,22})?)"
_YEAR_FIRST = re.compile(rf"(\d{{4}})[-/.](\d\d?)[-/.](\d\d?){_TIME}")
_YEAR_LAST = re.compile(rf"(\d\d?)([-/]|\.(?=\d\d?\.\d{{4}}))(\d\d?)\2(\d{{4}}|\d\d){_TIME}")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_MONTH_NAMED = re.compile(
    rf"(?:[a-z]{{3,9}}, )?(?:\d\d?[- ]{_MONTH}|{_MONTH} \d\d?),?[- ]\d\d(?:\d\d)?{_TIME}",
    re.IGNORECASE,
)


class Parsed(NamedTuple):
    """A column read as numbers or dates."""

    values: np.ndarray  # NaN or NaT for a gap, and for what could not be read
    unreadable: np.ndarray  # True where a cell holds something else
    shown: Any = None  # the decimal mark, or whether days come first, if the cells show it
    doubtful: str | None = None  # a cell whose meaning depended on the caller's default


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | dict | tuple | np.ndarray):
        plain = value.tolist() if isinstance(value, np.ndarray) else value
        return json.dumps(plain, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def as_text(column: pd.Series) -> pd.Series:
    """Each cell as a string, and gaps as empty ones."""
    cells = column.to_numpy(dtype=object)
    if pd.api.types.infer_dtype(cells, skipna=False) != "string":
        cells = np.array([cell_text(cell) for cell in cells], dtype=object)
    return pd.Series(cells, index=column.index, name=column.name, dtype=object)


def distinct(cells: list[str]) -> tuple[np.ndarray, list[str]]:
    """A code for each string, and the strings by code. (`pd.factorize` stops reading at a NUL.)"""
    code_of = defaultdict[str, int](count().__next__)
    return np.fromiter(map(code_of.__getitem__, cells), np.intp, len(cells)), list(code_of)


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def spelling_key(text: str) -> str:
    """What all the spellings of one label or category share. Single letters keep their case."""
    text = tidy(re.sub("[\u200b\ufeff]", "", text))
    text = re.sub("[！-～]", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
    text = re.sub(r"^'(?=[-+=@])", "", text.replace("’", "'"))  # how CSV keeps a formula text
    if whole := re.fullmatch(r"(-?\d+)\.0", text):
        return whole[1]
    return text if len(text) == 1 else text.casefold()


def commonest_spellings(counts: Counter[str]) -> dict[str, str]:
    """The commonest spelling for each `spelling_key`; of equals, the first seen."""
    tidied: Counter[str] = Counter()
    for text, times in counts.items():
        tidied[tidy(text)] += times
    spellings = {spelling_key(text): text for text, _ in reversed(tidied.most_common())}
    spellings.pop("", None)
    return spellings


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The decimal mark of most of the numbers that can be read in one way only."""
    short = (cell for cell in cells if isinstance(cell, str) and len(cell) < 40)
    # Only a cell's shape counts, and a column of numbers has few shapes.
    shapes = Counter(cell.translate(_ONES) for cell in short if "." in cell or "," in cell)
    shown: Counter[str] = Counter()
    for shape, times in shapes.items():
        if len(readings := _readings(shape)) == 1:
            shown[next(iter(readings))] += times
    return shown.most_common(1)[0][0] if shown else None


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("−", "-").replace("’", "'").strip()


def _readings(text: str) -> dict[str, float]:
    """The number that `text` stands for, under each decimal mark that allows it."""
    text = _plain(text)
    match = _NUMBER.fullmatch(text) if len(text) < 400 else None
    if match is None:
        infinite = re.fullmatch(r"[-+]?inf(inity)?", text, re.IGNORECASE)
        return dict.fromkeys(_DIGITS, float(text)) if infinite else {}
    around = match["before"] + match["after"]
    if ("(" in around) != (")" in around):
        return {}
    scale = (-1 if "-" in around or "(" in around else 1) * (100 if "%" in around else 1)
    return {
        mark: float(
            re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(mark, ".") + (match["power"] or "")
        )
        / scale
        for mark, pattern in _DIGITS.items()
        if pattern.fullmatch(match["digits"])
    }


def _unreadable(missing: np.ndarray, texts: list[str]) -> np.ndarray:
    pairs = zip(missing, texts, strict=True)
    return np.array([bool(gap) and not _GAP.fullmatch(text.strip()) for gap, text in pairs], bool)


def parse_numbers(column: pd.Series, decimal: str) -> Parsed:
    """`decimal` decides between the readings of 1,234 or 1.234 where the column does not."""
    if column.dtype.kind in "iuf":
        return Parsed(column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool))
    cells = column.to_numpy(dtype=object).tolist()
    if {*map(type, cells)} != {str}:
        # A spreadsheet's own number must not be mistaken for 1.234 with a thousands mark.
        cells = [f"{c:.17e}" if isinstance(c, float) else cell_text(c) for c in cells]
    if decimal == "." and "_" not in "".join(cells):  # Python would take 1_2 for 12
        with suppress(ValueError):
            values = np.fromiter(map(float, [cell or "nan" for cell in cells]), float, len(cells))
            return Parsed(values, np.zeros(len(cells), bool))
    codes, texts = distinct(cells)
    readings = [_readings(text) for text in texts]
    marks = Counter(mark for reading in readings if len(reading) == 1 for mark in reading)
    shown = marks.most_common(1)[0][0] if marks else None
    mark = shown or decimal
    values = np.array([r.get(mark, next(iter(r.values()), np.nan)) for r in readings])
    grouped = (
        text
        for text, reading in zip(texts, readings, strict=True)
        if len(set(reading.values())) > 1 and mark not in text
    )
    doubtful = None if shown else next(grouped, None)
    return Parsed(values[codes], _unreadable(np.isnan(values), texts)[codes], shown, doubtful)


def parse_dates(column: pd.Series, day_first: bool) -> Parsed:
    """`day_first` decides the reading of 01/02/2024 where the column does not. Times are UTC."""
    codes, texts = distinct(as_text(column).tolist())
    texts = [_plain(text) if len(text) < 60 else "long" for text in texts]
    either = [match for text in texts if (match := _YEAR_LAST.fullmatch(text))]
    days = sum(int(match[1]) > 12 or match[2] == "." for match in either)
    months = sum(int(match[3]) > 12 for match in either)
    shown = days > months if days or months else None
    standard = [_year_first(text, day_first if shown is None else shown) for text in texts]
    dates = _to_dates(standard, "ISO8601")
    if others := [i for i in np.flatnonzero(np.isnat(dates)) if standard[i]]:
        dates[others] = _to_dates([standard[i] for i in others], "mixed")
    swappable = (match[0] for match in either if int(match[1]) != int(match[3]))
    doubtful = next(swappable, None) if shown is None else None
    return Parsed(dates[codes], _unreadable(np.isnat(dates), texts)[codes], shown, doubtful)


def _year_first(text: str, day_first: bool) -> str | None:
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day, time = match.groups()
    elif match := _YEAR_LAST.fullmatch(text):
        month, _, day, year, time = match.groups()
        if day_first:
            day, month = month, day
        if len(year) == 2:
            year = ("19" if int(year) > 68 else "20") + year
    else:
        return text if _MONTH_NAMED.fullmatch(text) else None
    return f"{year}-{month:0>2}-{day:0>2}{time}" if int(month) <= 12 else None


def _to_dates(texts: list[Any], form: str) -> np.ndarray:
    dates = pd.to_datetime(pd.Index(texts, dtype=object), format=form, errors="coerce", utc=True)
    return dates.tz_localize(None).to_numpy("datetime64[us]", copy=True)
