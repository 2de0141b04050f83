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
import pyarrow as pa
import pyarrow.compute as pc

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
_TRUTH = {"true": 1.0, "false": 0.0}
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
    if isinstance(value, float | np.floating) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def as_text(column: pd.Series) -> pd.Series:
    """Each cell as a string, and gaps as empty ones."""
    if isinstance(column.dtype, pd.StringDtype):
        return column.fillna("")
    cells = column.to_numpy(dtype=object)
    if pd.api.types.infer_dtype(cells, skipna=False) != "string":
        cells = np.array([cell_text(cell) for cell in cells], dtype=object)
    return pd.Series(cells, index=column.index, name=column.name, dtype=object)


def distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """A code for each cell, or -1 where there is none, and the cells' texts by code."""
    if column.dtype != object and column.dtype.type not in (list, dict):
        codes, values = column.array.factorize()
        return codes, [*map(cell_text, values.tolist())]
    # On objects, pandas would stop reading a string at a NUL, and refuse a list.
    code_of = defaultdict[str, int](count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, as_text(column).tolist()), np.intp, len(column))
    return np.where(column.isna(), -1, codes), list(code_of)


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


def category_key(text: str) -> str:
    """As `spelling_key`, and a truth value is the same as its number."""
    key = spelling_key(text)
    return f"{_TRUTH[key]:.0f}" if key in _TRUTH else key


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
        value = float(text) if infinite else _TRUTH.get(text.lower())
        return {} if value is None else dict.fromkeys(_DIGITS, value)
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


def _spread(values: np.ndarray, codes: np.ndarray, texts: list[str]) -> Parsed:
    """From a value for each of the `distinct` texts to one for each cell."""
    pairs = zip(pd.isna(values), texts, strict=True)
    unreadable = [gap and not _GAP.fullmatch(text.strip()) for gap, text in pairs]
    missing = np.array([None]).astype(values.dtype)
    return Parsed(np.append(values, missing)[codes], np.array([*unreadable, False])[codes])


def _cast(column: pd.Series, to: pa.DataType) -> Parsed | None:
    """Arrow's quick reading of a column of strings, if every cell is in the standard form."""
    if isinstance(column.dtype, pd.StringDtype):
        texts = pa.array(column.array)
        with suppress(pa.ArrowInvalid):
            values = pc.if_else(pc.equal(texts, ""), None, texts).cast(to)
            return Parsed(np.asarray(values), np.zeros(len(column), bool))
    return None


def parse_numbers(column: pd.Series, decimal: str) -> Parsed:
    """`decimal` decides between the two readings of 1,234 or 1.234."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "biuf":
        return Parsed(column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool))
    if decimal == "." and (parsed := _cast(column, pa.float64())):
        return parsed
    if not isinstance(column.dtype, pd.StringDtype):
        # A spreadsheet's own number must not be mistaken for 1.234 with a thousands mark.
        column = column.astype(object).map(lambda c: f"{c:.17e}" if isinstance(c, float) else c)
    codes, texts = distinct(column)
    values = [r.get(decimal, next(iter(r.values()), np.nan)) for r in map(_readings, texts)]
    return _spread(np.array(values, float), codes, texts)


def date_order(column: pd.Series) -> bool | None:
    """Whether days come before months, or None if no cell depends on it.

    Raises ValueError where some do, and no cell shows the order.
    """
    if column.dtype.kind == "M" or _cast(column, pa.timestamp("us")):
        return None
    either = [m for text in distinct(column)[1] if (m := _YEAR_LAST.fullmatch(_plain(text[:60])))]
    days = sum(int(match[1]) > 12 or match[2] == "." for match in either)
    months = sum(int(match[3]) > 12 for match in either)
    if days or months:
        return days > months
    if doubtful := next((match[0] for match in either if int(match[1]) != int(match[3])), None):
        raise ValueError(
            f"{doubtful!r} in {column.name!r} could be day first or month first; "
            "write dates as 2024-01-31"
        )
    return None


def parse_dates(column: pd.Series, day_first: bool) -> Parsed:
    """`day_first` decides the reading of 01/02/2024. Times are UTC."""
    if column.dtype.kind == "M":
        return Parsed(_to_dates(column, None), np.zeros(len(column), bool))
    if parsed := _cast(column, pa.timestamp("us")):
        return parsed
    codes, texts = distinct(column)
    standard = pd.Series([_year_first(_plain(t[:60]), day_first) for t in texts], dtype=object)
    dates = _to_dates(standard, "ISO8601")
    if (others := np.isnat(dates) & standard.notna().to_numpy()).any():
        dates[others] = _to_dates(standard[others], "mixed")
    return _spread(dates, codes, texts)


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


def _to_dates(column: pd.Series, form: str | None) -> np.ndarray:
    dates = pd.to_datetime(column, format=form, errors="coerce", utc=True)
    return dates.dt.tz_localize(None).to_numpy("datetime64[us]", copy=True)
