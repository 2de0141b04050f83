"""Cells that hold several labels: as lists, or with a separator between them."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pandas as pd

from fasttune.options import option
from fasttune.tables.parsing import cell_text, spelling_key, tidy
from fasttune.wording import quoted

MOST_CELLS = 500_000_000  # rows × labels
_NUMBER = r"-?\d++(?:\.\d++)?"
# A list as Python or NumPy prints it, which is what pandas writes into a CSV file.
_ITEM = re.compile(rf"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)"|({_NUMBER})""")
_ITEMS = rf"\s*+(?:(?:{_ITEM.pattern})[,\s]*+)*+"
_PRINTED_LIST = re.compile(rf"\[{_ITEMS}\]|\({_ITEMS}\)|\{{{_ITEMS}\}}|set\(\)")
# How many different joined labels make each mark a likely separator. "North East" is one label.
_SEPARATORS = {"|": 1, ";": 1, ",": 1, "/": 2, "+": 2, "&": 2, " ": 9}


def split_labels(text: str, separator: str | None) -> list[str] | None:
    """The labels in a cell. None if it is blank, while `[]` says that no label applies."""
    if (items := _as_list(text)) is not None:
        return items
    if not tidy(text):
        return None
    return text.split(separator) if separator else [text]


def _as_list(text: str) -> list[str] | None:
    text = text.strip()
    if text.startswith("["):
        with suppress(ValueError, RecursionError):
            return [*map(cell_text, json.loads(text))]
    if not _PRINTED_LIST.fullmatch(text):
        return None
    return [re.sub(r"\\(.)", r"\1", "".join(item)) for item in _ITEM.findall(text)]


def are_lists(texts: Iterable[str]) -> bool:
    """Whether these cells are lists of labels. Numbers, always as many, are a range or a code."""
    cells = [_as_list(text) for text in texts if text.strip()]
    lists = [items for items in cells if items is not None]
    are_numbers = all(re.fullmatch(_NUMBER, item) for item in chain(*lists))
    if are_numbers and len({*map(len, lists)}) < 2:
        return False
    return len(lists) == len(cells) or (not are_numbers and max(map(len, lists)) > 1)


def hint_at_separator(names: Iterable[str]) -> str:
    """A sentence, if these different labels look like lists of other labels.

    A part counts as a label if it also stands alone, or both first and later. The halves of
    "Sci/Tech", or the levels of "Hardware/Printer", do neither.
    """
    names = list(names)
    for separator, fewest in _SEPARATORS.items():
        parts = {
            name: [key for part in name.split(separator) if (key := spelling_key(part))]
            for name in names
            if separator in name
        }
        joined = {name: keys for name, keys in parts.items() if len({*keys}) > 1}
        if len(joined) < fewest:
            continue
        later = {key for keys in joined.values() for key in keys[1:]}
        labels = {*map(spelling_key, names)} | (later & {keys[0] for keys in joined.values()})
        lists = [name for name, keys in joined.items() if labels.issuperset(keys)]
        if len(lists) >= max(fewest, len(joined) / 3):
            return (
                f"Labels such as {quoted(lists[0])} look like lists. If a row can have several "
                f"labels, pass {option('label_separator', separator)}."
            )
    return ""


def as_matrix(sets: np.ndarray, places: np.ndarray, n_labels: int) -> np.ndarray:
    """(rows, labels) booleans. `places` numbers the labels of one set after another."""
    if len(sets) * n_labels > MOST_CELLS:
        raise ValueError(
            f"{len(sets):,} rows of {n_labels:,} labels pass the limit of {MOST_CELLS:,} rows × "
            "labels. Leave out the rarest labels."
        )
    matrix = np.zeros((len(sets), n_labels), bool)
    matrix[np.repeat(np.arange(len(sets)), [*map(len, sets)]), places] = True
    return matrix


def as_tuples(matrix: np.ndarray) -> np.ndarray:
    """For each row of an indicator matrix, a tuple of its labels' numbers."""
    rows, labels = np.nonzero(matrix)
    ends, numbers = np.searchsorted(rows, np.arange(len(matrix) + 1)).tolist(), labels.tolist()
    return np.fromiter((tuple(numbers[a:b]) for a, b in pairwise(ends)), object, len(matrix))


def number_sets(labels: np.ndarray) -> np.ndarray:
    """Class numbers as they are; for an indicator matrix, a number for each different row."""
    return labels if labels.ndim == 1 else pd.factorize(as_tuples(labels))[0]


def join_labels(sets: Iterable[tuple[int, ...]], names: Any, separator: str | None) -> np.ndarray:
    """Cells as the user wrote them: each set's names joined by the separator, or else as a list."""
    names = np.asarray(names).tolist()
    lists = ([names[label] for label in labels] for labels in sets)
    return np.fromiter(
        (separator.join(map(str, own)) for own in lists) if separator else lists, object
    )
