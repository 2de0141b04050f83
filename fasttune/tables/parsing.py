"""What a cell says as text, which spellings mean the same, and what numbers and dates share."""

import datetime
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

TRUTH = {"true": 1.0, "false": 0.0}
# Among numbers or dates these mean a gap.
_GAP = re.compile(
    r"|[-–—?.*_]+|n[/.]?a\.?|<na>|\\n|nan|nat|null|nil|none|unknown|missing|#[a-z/0]+[!?]?",
    re.IGNORECASE,
)
# Soft hyphens, zero-width spaces and marks of direction. The joiners are part of some spellings.
INVISIBLE = "\0\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff"
_INVISIBLE = re.compile(f"[{INVISIBLE}]")
_TRIED_FIRST = 8
_FLOATS = float, np.floating


class Parsed(NamedTuple):
    """A column read as numbers or dates."""

    values: np.ndarray  # NaN or NaT for a gap, and for what could not be read
    unreadable: np.ndarray  # True where a cell holds something else


def cell_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, _FLOATS):
        is_whole = value.is_integer() and -(2**53) < value < 2**53
        return str(int(value)) if is_whole else str(value) if value == value else ""
    if type(value) is int:
        return str(value)
    if isinstance(value, list | dict | tuple | np.ndarray):
        nested = value.tolist() if isinstance(value, np.ndarray) else value
        return json.dumps(nested, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def as_text(column: pd.Series) -> pd.Series:
    """Each cell as a string, and gaps as empty ones."""
    if isinstance(column.dtype, pd.StringDtype):
        return column.fillna("") if column.hasnans else column
    cells = column.to_numpy(dtype=object)
    if pd.api.types.infer_dtype(cells, skipna=False) != "string":
        cells = np.array([cell_text(cell) for cell in cells], dtype=object)
    return pd.Series(cells, index=column.index, name=column.name, dtype=object)


def distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """A code for each cell, or -1 where there is none, and the cells' texts by code."""
    if column.dtype != object and column.dtype.type not in (list, dict):
        codes, values = column.array.factorize()
        are_texts = isinstance(column.dtype, pd.StringDtype)
        return codes, values.tolist() if are_texts else [*map(cell_text, values.tolist())]
    # On objects, pandas would stop reading a string at a NUL, and refuse a list.
    code_of = defaultdict[str, int](count().__next__)
    codes = np.fromiter(map(code_of.__getitem__, as_text(column).tolist()), np.intp, len(column))
    return np.where(column.isna(), -1, codes), list(code_of)


def tally(codes: np.ndarray, texts: list[str]) -> Counter[str]:
    """How many cells have each of the `distinct` texts."""
    counts: Counter[str] = Counter()
    sizes = np.bincount(codes + 1, minlength=len(texts) + 1)[1:]
    for text, times in zip(texts, sizes.tolist(), strict=True):
        counts[text] += times
    return +counts


def tidy(text: str) -> str:
    """The text as it looks: composed, with single spaces and no invisible marks."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def fold_case(text: str) -> str:
    """Without case, in Turkish too, whose capitals pair with the other i."""
    return text.casefold().replace("i\u0307", "i").replace("\u0131", "i")


def spelling_key(text: str) -> str:
    """What all the spellings of one label or category share. Single letters keep their case."""
    text = re.sub("[！-～]", lambda wide: unicodedata.normalize("NFKC", wide[0]), tidy(text))
    text = re.sub(r"^'(?=[-+=@])", "", text.replace("’", "'"))  # how CSV keeps a formula text
    text = text.replace("\ufe0f", "")  # It only asks for an emoji in colour.
    if whole := re.fullmatch(r"(-?\d+)\.0", text):
        return whole[1]
    return text if len(text) == 1 else fold_case(text)


def resaved_key(text: str) -> str:
    """As `spelling_key`, after what a spreadsheet or pandas may do: 01001 to 1001, True to 1."""
    key = spelling_key(text)
    if number := re.fullmatch(r"(?:\+|(-))?0*(\d{1,40})(?:\.(\d{0,40}?)0*)?", key):
        return f"{number[1] or ''}{number[2]}.{number[3] or ''}"
    return f"{TRUTH[key]:.0f}." if key in TRUTH else key


def commonest_spellings(counts: Mapping[str, int]) -> dict[str, str]:
    """The commonest spelling for each `spelling_key`; of equals, the first seen."""
    tidied: Counter[str] = Counter()
    for text, times in counts.items():
        tidied[tidy(text)] += times
    spellings = {spelling_key(text): text for text, _ in reversed(tidied.most_common())}
    spellings.pop("", None)
    return spellings


def plain(text: str) -> str:
    """With the usual forms of digits, signs and spaces."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", text))
    return text.replace("−", "-").replace("’", "'").strip()


def is_gap(text: str) -> bool:
    return bool(_GAP.fullmatch(text.strip()))


def spread(values: np.ndarray, codes: np.ndarray, texts: list[str]) -> Parsed:
    """From a value for each of the `distinct` texts to one for each cell."""
    pairs = zip(pd.isna(values).tolist(), texts, strict=True)
    unreadable = [missing and not is_gap(text) for missing, text in pairs]
    nothing = np.array([None]).astype(values.dtype)
    return Parsed(np.append(values, nothing)[codes], np.array([*unreadable, False])[codes])


def cast(column: pd.Series, to: pa.DataType) -> Parsed | None:
    """Arrow's quick reading of a column of strings, if every cell is in the standard form."""
    if not isinstance(column.dtype, pd.StringDtype):
        return None
    texts = pa.array(column.array)
    if not pc.min(lengths := pc.binary_length(texts)).as_py():
        texts = pc.if_else(lengths.cast(pa.bool_()), texts, None)
    with suppress(pa.ArrowInvalid):
        texts[:_TRIED_FIRST].cast(to)  # Arrow goes on after a failure, and each one is slow.
        return Parsed(np.asarray(texts.cast(to)), np.zeros(len(column), bool))
    return None
