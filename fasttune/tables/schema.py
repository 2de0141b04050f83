"""The types of a table's columns: found once in training, and applied to every later file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fasttune.tables import parsing
from fasttune.tables.cells import Cells
from fasttune.tables.names import (
    TEXT_NAMES,
    filled_sample,
    find_columns,
    is_prose,
    listing,
    name_key,
    other_columns,
    sample_of,
)

# A column is numbers or dates if no more than this share of its cells is something else.
_MOST_UNREADABLE = 0.1
_FRACTION = re.compile(r"[.,](?!0$)")  # pandas may write 7 as 7.0
_CODE = re.compile(r"0\d\d+")  # such as 007
_IDENTIFIER_NAME = re.compile(
    r"(?i:^(id|index|row|no\.?|#|column 1|unnamed: 0|file|filename|path)$"
    r"|[\s_-](id|no\.?)$|^id[\s_-])|[a-z]I[Dd]$"
)


@dataclass
class Column:
    name: str
    kind: str  # number, date, category or text
    categories: list[str] = field(default_factory=list)
    # How training read 1,234 and 01/02/2024, for later files that do not show it themselves.
    decimal: str = "."
    day_first: bool | None = None

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {parsing.spelling_key(name): code for code, name in enumerate(self.categories)}

    def read(self, column: pd.Series, table: Cells) -> Any:
        if self.kind == "text":
            return parsing.as_text(column).astype(str).array
        if self.kind == "category":
            codes, texts = parsing.distinct(parsing.as_text(column).tolist())
            known = np.array(
                [self._codes.get(parsing.spelling_key(text), -1) for text in texts], int
            )
            return pd.Categorical.from_codes(known[codes], self.categories)
        parsed = self._numbers(column, table) if self.kind == "number" else self._dates(column)
        if parsed.unreadable.any():
            self._report_unreadable(column[parsed.unreadable], table)
        return parsed.values

    def _numbers(self, column: pd.Series, table: Cells) -> parsing.Parsed:
        parsed = parsing.parse_numbers(column, table.decimal or self.decimal)
        if parsed.doubtful and not table.decimal:
            table.note(
                f"Read the mark in {parsed.doubtful!r} as grouping thousands, as nothing in the "
                "file shows it to be a decimal mark.",
                topic="Read the mark in",
            )
        return parsed

    def _dates(self, column: pd.Series) -> parsing.Parsed:
        parsed = parsing.parse_dates(column, bool(self.day_first))
        if parsed.doubtful and self.day_first is None:
            raise ValueError(_doubtful_date(self.name, parsed.doubtful))
        return parsed

    def _report_unreadable(self, bad: pd.Series, table: Cells) -> None:
        example = f"{parsing.cell_text(bad.iloc[0])[:40]!r} in row {bad.index[0]}"
        if len(bad) > max(10, len(table) / 2):
            raise ValueError(f"{self.name!r} held {self.kind}s in training, but now has {example}")
        topic = f"Cells of {self.name!r} that are not {self.kind}s count as missing"
        table.note(f"{topic}, such as {example}.", topic=topic)


@dataclass
class Schema:
    """The columns that a model reads. Its JSON form is stored in model files: only add to it."""

    columns: list[Column]
    joined: bool = False  # the columns are one text
    sparse_names: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Schema:
        try:
            return cls(**{**stored, "columns": [Column(**c) for c in stored["columns"]]})
        except KeyError, TypeError:
            raise ValueError("the model's description of its columns is damaged") from None

    def apply(self, table: Cells) -> Any:
        """What an estimator takes: a list of texts, a DataFrame, or a sparse matrix."""
        found = [table.frame[name] for name in find_columns(table, self.names)]
        if self.joined:
            rows = zip(*(parsing.as_text(column).tolist() for column in found), strict=True)
            return ["\n".join(filter(None, parts)) for parts in rows]
        typed = {c.name: c.read(v, table) for c, v in zip(self.columns, found, strict=True)}
        frame = pd.DataFrame(typed, index=pd.RangeIndex(len(table)))
        if not self.sparse_names:
            return frame
        matrix = self._matrix(table)
        if not typed:
            return matrix
        return sparse.hstack([matrix, sparse.csr_array(pd.get_dummies(frame, dtype=float))], "csr")

    def _matrix(self, table: Cells) -> sparse.csr_array:
        if table.sparse is None:
            raise ValueError("the model was trained on a sparse ARFF file, and needs one")
        if table.sparse.names == self.sparse_names:
            return table.sparse.values
        positions = pd.Index(table.sparse.names).get_indexer(self.sparse_names)
        if missing := [self.sparse_names[i] for i in np.flatnonzero(positions < 0)]:
            raise ValueError(f"there is no column {listing(missing)}")
        return table.sparse.values[:, positions]


def text_schema(names: Sequence[str]) -> Schema:
    return Schema([Column(name, "text") for name in names], joined=True)


def infer_schema(table: Cells, exclude: Iterable[str | None] = ()) -> Schema:
    """Type every column but those in `exclude`, leaving out the ones with nothing to learn from."""
    columns, left_out = [], dict[str, list[str]]()
    for name in other_columns(table, exclude):
        typed = _infer(table.frame[name], table)
        if table.sparse and isinstance(typed, Column) and typed.kind in ("text", "date"):
            typed = "texts or dates beside a sparse matrix"
        if isinstance(typed, Column):
            columns.append(typed)
        else:
            left_out.setdefault(typed, []).append(name)
    reasons = [f"{listing(names, 8)} ({reason})" for reason, names in left_out.items()]
    if not columns and not table.sparse:
        raise ValueError("; ".join(["there is no column to learn from but the label", *reasons]))
    for reason in reasons:
        table.note(f"Left out {reason}.")
    return Schema(columns, sparse_names=table.sparse.names if table.sparse else [])


def _doubtful_date(name: str, example: str) -> str:
    return f"{example!r} in {name!r} could be day first or month first; write dates as 2024-01-31"


def _mostly_readable(parsed: parsing.Parsed) -> bool:
    read, unreadable = (~pd.isna(parsed.values)).sum(), parsed.unreadable.sum()
    # One stray cell does not make a short column of varied numbers into categories.
    varied = len(set(parsed.values[~pd.isna(parsed.values)][:50])) > 3
    return read > 0 and unreadable <= max(varied, _MOST_UNREADABLE * (read + unreadable))


def _infer(column: pd.Series, table: Cells) -> Column | str:
    """The column's type, or the reason to leave it out."""
    name, texts = str(column.name), filled_sample(column)
    if not texts:
        return "empty"
    all_differ = len(set(texts)) >= max(0.98 * len(texts), 5)
    whole = not any(map(_FRACTION.search, texts))
    if all_differ and _IDENTIFIER_NAME.search(name) and (whole or not texts[0][-1].isdigit()):
        return "identifiers"
    if not isinstance(column.dtype, pd.CategoricalDtype):
        sample = sample_of(column[parsing.as_text(column) != ""] if len(texts) < 200 else column)
        decimal = table.decimal or "."
        codes = whole and any(map(_CODE.fullmatch, texts))
        if not codes and _mostly_readable(numbers := parsing.parse_numbers(sample, decimal)):
            return Column(name, "number", decimal=numbers.shown or decimal)
        if _mostly_readable(parsing.parse_dates(sample, False)):
            dates = parsing.parse_dates(column, False)
            if dates.doubtful:
                return _doubtful_date(name, dates.doubtful)
            return Column(name, "date", day_first=dates.shown)
        if is_prose(column) or (name_key(name) in TEXT_NAMES and len(set(texts)) > len(texts) / 2):
            return Column(name, "text")
    spellings = parsing.commonest_spellings(Counter(parsing.as_text(column).tolist()))
    if all_differ and len(texts) >= 20 and len(spellings) >= 0.9 * len(texts):
        return "identifiers"
    return Column(name, "category", sorted(spellings.values()))
