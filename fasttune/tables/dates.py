"""Dates as people and programs write them. Times with an offset become UTC."""

import datetime
import re
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from fasttune.tables.parsing import Parsed, cast, distinct, plain, spread
from fasttune.wording import quoted

_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_CLOCK = re.compile(
    r"[t:]?(?<!\d)(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?+(?![:\d]) ?(?:(?P<half>[ap])\.?m\b\.?)? ?"
    r"(?:z\b|utc|(?!oct|sept|sat)[a-z]{1,3}t\b)?"
    r" ?(?:(?P<sign>[-+])(?P<hours>\d\d?):?(?P<minutes>\d\d)?\b(?: [a-z]{3,4}$)?)?"
)
_COMPACT = re.compile(r"^(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)")
_PADDING = re.compile(
    r"\(.*\)|\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b\.?|at|of)\b"
    r"|(?<=\d)(?:st|nd|rd|th)\b"
)
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)日?|-(\d\d))")
# 1.2.24 is more likely a version than a date.
_YEAR_LAST = re.compile(
    r"(\d\d?)([-/]|\.(?=\d\d?\.\d{4})|(?<=\d\d)\.(?=\d\d\.))(\d\d?)\2(\d{4}|\d\d)"
)
_MONTH = r"(?P<month>0?[1-9]|1[0-2])"
# As a number, 1.2020 has lost its last zero.
_MONTHS_AS_NUMBERS = (
    re.compile(rf"{_MONTH}[./](?P<year>2|(?:19|20)\d{{0,2}})"),
    re.compile(rf"(?P<year>(?:19|20)\d\d)[./]{_MONTH}"),
)
_LONGEST = 80
_EPOCH = datetime.date(1970, 1, 1)


def parse_dates(column: pd.Series, day_first: bool) -> Parsed:
    """`day_first` decides the reading of 01/02/2024. A date in the other order is unreadable."""
    if column.dtype.kind == "M":
        dates = pd.to_datetime(column, utc=True).dt.tz_localize(None)
        return Parsed(dates.to_numpy("datetime64[us]"), np.zeros(len(column), bool))
    if parsed := cast(column, pa.timestamp("us")):
        return parsed
    codes, texts = distinct(column)
    moments = [_microseconds(text, day_first) for text in texts]
    return spread(np.array(moments, "datetime64[us]"), codes, texts)


def parse_months(column: pd.Series) -> Parsed | None:
    """If every cell is a month that passes for a number, such as 03.2024, 3/2024 or 2024.3."""
    codes, texts = distinct(column)
    filled = [text.strip() for text in texts if text.strip()]
    pattern = next((one for one in _MONTHS_AS_NUMBERS if all(map(one.fullmatch, filled))), None)
    if pattern is None or not any(re.search(r"\d{4}", text) for text in filled):
        return None
    found = [pattern.fullmatch(text.strip()) for text in texts]
    shown = {match["month"] for match in found if match}
    if pattern is _MONTHS_AS_NUMBERS[1] and "1" in shown and "10" not in shown:
        if any(month.startswith("0") for month in shown):
            return None  # 2024.1 is October, and they sort as numbers.
        if {"9", "11"} <= shown:
            raise ValueError(
                f"{quoted(column.name)} has one number for January and October; "
                "write months as 2024-01"
            )
    months = [match and f"{match['year']:0<4}-{match['month']:0>2}" for match in found]
    return spread(np.array(months, "datetime64[us]"), codes, texts)


def date_order(column: pd.Series) -> bool | None:
    """Whether days come before months, or None if no cell depends on it.

    Raises ValueError where some do, and no cell shows the order.
    """
    if column.dtype.kind == "M" or cast(column, pa.timestamp("us")):
        return None
    days = dict.fromkeys(_day_and_time(text)[0] for text in distinct(column)[1])
    either = [match for day in days if (match := _YEAR_LAST.fullmatch(day))]
    first, second = (sum(int(match[part]) > 12 for match in either) for part in (1, 3))
    if first != second:
        return first > second
    if any(match[2] == "." for match in either):
        return True
    if doubtful := next((match[0] for match in either if int(match[1]) != int(match[3])), None):
        raise ValueError(
            f"{quoted(doubtful)} in {quoted(column.name)} could be day first or month first; "
            "write dates as 2024-01-31"
        )
    return None


def _microseconds(text: str, day_first: bool) -> int | None:
    day, seconds = _day_and_time(text)
    days = _days(day, day_first)
    return None if days is None else days * 86_400_000_000 + round(seconds * 1e6)


def _day_and_time(text: str) -> tuple[str, float]:
    """The words for the day, and the seconds since its midnight."""
    if len(text) > _LONGEST:
        return "", 0
    text, seconds = _COMPACT.sub(r"\1-\2-\3 \4:\5:\6", plain(text).lower()), 0.0
    if clock := _CLOCK.search(text):
        hour = int(clock["hour"])
        if clock["half"]:
            hour = hour % 12 + 12 * (clock["half"] == "p")
        ahead = 60 * int(clock["hours"] or 0) + int(clock["minutes"] or 0)
        minutes = 60 * hour + int(clock["minute"]) + (ahead if clock["sign"] == "-" else -ahead)
        seconds = 60 * minutes + float((clock["second"] or "0").replace(",", "."))
        text = f"{text[: clock.start()]} {text[clock.end() :]}"
    return _PADDING.sub("", text).strip(" ,."), seconds


@lru_cache(2**14)
def _days(text: str, day_first: bool) -> int | None:
    """The days since 1970."""
    if match := _YEAR_FIRST.fullmatch(text):
        year, month, day = match[1], int(match[2] or match[4]), match[3] or "1"
    elif match := _YEAR_LAST.fullmatch(text):
        year, month, day = match[4], int(match[3 if day_first else 1]), match[1 if day_first else 3]
    else:
        words, numbers = re.findall(r"[^\d\s,./-]+", text), re.findall(r"\d+", text)
        if len(numbers) == 1 and len(numbers[0]) == 4:
            numbers.append("1")
        if len(words) != 1 or len(numbers) != 2:
            return None
        day, year = sorted(numbers, key=lambda number: len(number) > 2)
        month = _MONTH_OF.get(words[0], 0)
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 1900 if int(year) > 68 else 2000
    try:
        return (datetime.date(century + int(year), month, int(day)) - _EPOCH).days
    except ValueError:
        return None
