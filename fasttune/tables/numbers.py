"""Numbers as people write them: 1.234,5, $5, 50%, (3), <12 and 12 kg."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from fasttune.tables.parsing import TRUTH, Parsed, cast, distinct, plain, spread

EITHER_MARK = ".,"  # As a decimal mark, this reads both 1.234 and 1,234 as a little over one.

_CURRENCY = r"(?:[$€£¥₹]|[A-Z]{1,2}\$|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|Rs\.?)"
_NUMBER = re.compile(
    rf"(?P<bound>[<>]=?|[≤≥~≈]|) ?(?P<before>[-+(]?{_CURRENCY}? ?-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>[eE][-+]?\d+)?"
    r" ?(?P<after>[$€£¥₹%]?[-+)]?) ?(?P<unit>(?:°|/?[^\W\d_])(?:[^\W\d_]|[/. ]){0,11}[23]?)?"
)
_DIGITS = {
    ".": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:(?:[,' ]\d{3})+|(?:,\d\d)+,\d{3}))(?:\.\d*)?"),
    ",": re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d+)?"),
}
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE | re.ASCII)
_ONES = str.maketrans("23456789", "1" * 8)
_LONGEST = 400
_PAST_BOUND = 1e-3  # <12 is read this much under 12, so that a tree can tell the two apart.


def parse_numbers(column: pd.Series, decimal: str = ".", unit: str = "") -> Parsed:
    """`decimal` decides between the two readings of 1,234 or 1.234. Other units are unreadable."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "biuf":
        return Parsed(column.to_numpy(float, na_value=np.nan), np.zeros(len(column), bool))
    if "." in decimal and (parsed := cast(column, pa.float64())):
        return parsed
    if not isinstance(column.dtype, pd.StringDtype):
        # A spreadsheet's own number must not be mistaken for 1.234 with a thousands mark.
        cells = [f"{c:.17e}" if isinstance(c, float | np.floating) else c for c in column.tolist()]
        column = pd.Series(cells, dtype=object)
    codes, texts = distinct(column)
    return spread(np.array([_value(text, decimal, unit) for text in texts], float), codes, texts)


def marks_shown(texts: Iterable[str], unit: str = "") -> Counter[str]:
    """How many cells can be read with one decimal mark only, and under "" how many in two ways."""
    # Only a cell's shape counts, and a column of numbers has few shapes.
    shapes = Counter(t.translate(_ONES) for t in texts if len(t) < 40 and ("." in t or "," in t))
    shown: Counter[str] = Counter()
    for shape, times in shapes.items():
        if readings := _readings(shape, unit.translate(_ONES)):
            shown[next(iter(readings)) if len(readings) == 1 else ""] += times
    return shown


def common_unit(texts: list[str]) -> str:
    """The unit that most of the numbers have, or ""."""
    matches = [match for text in texts if (match := _match(text))]
    units = Counter(match["unit"] for match in matches if match["unit"])
    if not units:
        return ""
    unit = units.most_common(1)[0][0]
    bearers = sum(times for other, times in units.items() if _is_same_unit(other, unit))
    # Among bare numbers, the k of 10k multiplies, and the A of 12A makes a code.
    enough = 0.9 if len(unit) == 1 or unit in ("bn", "mn") else 0.1
    return unit if bearers >= enough * len(matches) else ""


def _match(text: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(plain(text)) if len(text) < _LONGEST else None


def _is_same_unit(first: str, second: str) -> bool:
    """A plural is the same unit. Case matters only to a prefix, as in mW and MW."""
    first, second = (u.rstrip(".") for u in (first, second))
    first, second = (u.removesuffix("s") if len(u) > 2 else u for u in (first, second))
    return first.lower() == second.lower() and {first[0], second[0]} != {"m", "M"}


def _value(text: str, decimal: str, unit: str) -> float:
    readings = _readings(text, unit)
    if decimal == EITHER_MARK:
        decimal = "," if "," in text else "."
    return readings.get(decimal, next(iter(readings.values()), np.nan))


def _readings(text: str, unit: str) -> dict[str, float]:
    """The number that `text` stands for, under each decimal mark that allows it."""
    if not (match := _match(text)):
        word = plain(text[:_LONGEST])
        value = float(word) if _INFINITY.fullmatch(word) else TRUTH.get(word.lower())
        return {} if value is None else dict.fromkeys(_DIGITS, value)
    around = match["before"] + match["after"]
    if ("(" in around) != (")" in around):
        return {}
    if match["unit"] and not (unit and _is_same_unit(match["unit"], unit)):
        return {}
    scale = (-1 if "-" in around or "(" in around else 1) * (100 if "%" in around else 1)
    side = {"<": -1, ">": 1}.get(match["bound"], 0)
    readings = {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(match["digits"]):
            digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(mark, ".")
            value = float(digits + (match["power"] or "")) / scale
            readings[mark] = value + side * _PAST_BOUND * (abs(value) or 1) if side else value
    return readings
