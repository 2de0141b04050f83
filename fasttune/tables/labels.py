"""From a classifier's `y`, or labels as people type them, to classes."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from fasttune.metrics.truth import as_indicators
from fasttune.options import option
from fasttune.tables.cells import Cells
from fasttune.tables.label_sets import hint_at_separator, split_labels
from fasttune.tables.numbers import common_unit, parse_numbers
from fasttune.tables.parsing import (
    TRUTH,
    as_text,
    cell_text,
    commonest_spellings,
    distinct,
    resaved_key,
    spelling_key,
    tally,
)
from fasttune.wording import count, listing, quoted

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0)?")  # not 007
_NOT_INDICATORS = (
    "For several labels a row, y must be a matrix of 0 and 1 with a column for each label. "
    "scikit-learn's MultiLabelBinarizer makes one from lists of labels."
)
_MOST_GRADES = 20  # So few different numbers may be classes, as marks and ratings are.
_CLASS_WORD = re.compile(r"class|categ|code|type|intent|topic|group|cluster|(\b|_)id\b", re.I)
_QUANTITY_WORD = re.compile(
    r"(?<![a-z])(age|years?|months|days|hours|minutes|price|cost|amount|income|salary|count|"
    r"quantity|total|score|weight|height|size|duration)(?![a-z])",
    re.IGNORECASE,
)


def encode_labels(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """As `number_classes`, but an indicator matrix gives its columns and itself as booleans.

    The columns of a DataFrame keep their names. Those of any other matrix are numbered.
    """
    if isinstance(y, list | tuple | pd.Series) and isinstance(
        next(iter(y), None), set | frozenset | list | tuple | np.ndarray
    ):
        is_table = not isinstance(y, pd.Series) and len({*map(np.shape, y)}) == 1
        if not is_table or not np.ndim(y[0]):
            raise ValueError(_NOT_INDICATORS)
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    if len(shape) != 2 or shape[1] < 2:
        return number_classes(y)
    if (indicators := as_indicators(y)) is None:
        refuse_missing_labels(y)
        raise ValueError(_NOT_INDICATORS)
    names = y.columns.to_numpy() if isinstance(y, pd.DataFrame) else np.arange(shape[1])
    return names, np.ascontiguousarray(indicators)


def number_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them."""
    refuse_missing_labels(y)
    y = column_or_1d(y, warn=True)
    codes, found = pd.factorize(y)
    found = found.astype(y.dtype)
    if found.dtype.kind not in "biuU":
        assert_all_finite(found, input_name="y")
        # Checking all of y would sort it. Each class twice passes for labels, not measurements.
        check_classification_targets(np.repeat(found, 2))
    classes, places = np.unique(found, return_inverse=True)
    return classes, places.astype(np.int32)[codes]


def indicators(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """(rows, classes) booleans, from class numbers or from such booleans."""
    return labels if labels.ndim == 2 else labels[:, None] == np.arange(n_classes)


def class_sizes(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """How many rows have each class, from class numbers or an indicator matrix."""
    return labels.sum(axis=0) if labels.ndim == 2 else np.bincount(labels, minlength=n_classes)


def refuse_missing_labels(y: Any) -> None:
    """Name the first rows that have no label."""
    # NumPy would turn a NaN in a list of strings into the class "nan".
    values = np.asarray(y, dtype=object if isinstance(y, list | tuple) else None)
    rows = np.nonzero(np.atleast_1d(pd.isna(values)))[0]
    if y is not None and len(rows):
        raise ValueError(
            f"{len(rows)} of the labels in y are None or NaN, first in rows {rows[:5].tolist()}. "
            "Label those rows or leave them out."
        )


def names_of(classes: np.ndarray) -> list[str]:
    return [str(c) if isinstance(c, bool) else cell_text(c) for c in np.asarray(classes).tolist()]


def labelled_rows(
    table: Cells,
    label: str,
    known: Iterable[str] = (),
    as_sets: bool = False,
    separator: str | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows that have a label, and their labels in one spelling a class.

    That is the class's spelling in `known`, such as the training classes, or else its commonest.
    With `as_sets`, each row has a tuple of labels, from a list or from between separators.
    """
    column = table.frame[label]
    codes, texts = distinct(as_text(column))
    if _type_of(column) == "boolean":
        texts = [text.title() for text in texts]
    last = texts[codes[-1]]
    is_total = spelling_key(last) in ("total", "grand total") and np.sum(codes == codes[-1]) == 1
    if is_total:
        table.note(f"Left out the last row, which is labelled {quoted(last)}.")
        codes = codes[:-1]
    sizes = tally(codes, texts)
    if as_sets:
        parts = {text: split_labels(text, separator) for text in texts}
        sizes = Counter(part.strip() for text in sizes.elements() for part in parts[text] or ())
    cleaned = _one_spelling(sizes, list(known))
    changed = [(old, new) for old, new in cleaned.items() if new and new != old]
    if changed:
        pairs = (f"{quoted(old)} as {quoted(new)}" for old, new in changed[:5])
        more = f" and {len(changed) - 5:,} more" if len(changed) > 5 else ""
        table.note(f"Gave each class one spelling: read {', '.join(pairs)}{more}.")

    def spelt(text: str) -> str | tuple[str, ...]:
        if not as_sets or (own := parts[text]) is None:
            return cleaned.get(text, "")
        return tuple(sorted({cleaned.get(part.strip(), "") for part in own} - {""}))

    labels = np.fromiter(map(spelt, texts), object, len(texts))[codes]
    kept, blank = np.flatnonzero(labels != ""), np.flatnonzero(labels == "")
    if not any(labels):
        raise ValueError(
            f"the label column {quoted(label)} is empty; name another with {option('label')}"
        )
    if len(blank):
        rows = listing(table.frame.index[blank[:5]]) + "…" * (len(blank) > 5)
        remedy = (
            " To keep a row to which none of the labels applies, write [] in its cell." * as_sets
        )
        table.note(f"Left out {count(len(blank), 'row')} with no label (row {rows}).{remedy}")
    return kept, labels[kept]


def single_names(names: np.ndarray) -> np.ndarray:
    """What `labelled_rows` gave, with the labels of each set one after another."""
    return np.fromiter(chain(*names), object) if isinstance(names[0], tuple) else names


def _one_spelling(counts: Mapping[str, int], known: list[str]) -> dict[str, str]:
    own = commonest_spellings(counts)
    of_known = {spelling_key(name): name for name in known} | {name: name for name in known}
    # A known class that is absent as spelt may be here as a spreadsheet has saved it again.
    resaved = {resaved_key(name): name for name in known if spelling_key(name) not in own}
    return {
        text: of_known.get(text)
        or of_known.get(spelling_key(text))
        or resaved.get(resaved_key(text))
        or own.get(spelling_key(text), "")
        for text in counts
    }


def _type_of(column: pd.Series) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.dtype.categories.inferred_type
    if column.dtype == object:  # A spreadsheet's blank cells are empty strings.
        cells = column.explode().tolist()
        return pd.api.types.infer_dtype([cell for cell in cells if cell_text(cell)])
    return {"b": "boolean", "i": "integer", "u": "integer", "f": "floating"}.get(
        column.dtype.kind, "string"
    )


def typed_classes(
    names: np.ndarray, table: Cells, label: str, known: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Each row's place among the sorted classes, those classes, and how they are spelt.

    Classes are integers or booleans if the file stores them so, or if it stores no types and they
    read so. With `known`, a model's classes, they are those and any new ones in the same type.
    """
    value_of = {} if known is None else dict(zip(names_of(known), known.tolist(), strict=True))
    new = [name for name in pd.unique(names) if name not in value_of]
    if known is None:
        stays_text = table.separator is None and _type_of(table.frame[label]) == "string"
    else:
        stays_text = isinstance(known[0], str)
    values: list[Any] = new
    if not stays_text and all(map(_INTEGER.fullmatch, new)):
        values = [int(name.removesuffix(".0")) for name in new]
    elif not stays_text and all(name.lower() in TRUTH for name in new):
        values = [name.lower() == "true" for name in new]
    kinds = {(isinstance(v, str), isinstance(v, bool)) for v in [*value_of.values(), *values]}
    if len(kinds) > 1:
        raise ValueError(
            f"The model has the classes {listing(value_of, 5)}, but {quoted(label)} also holds "
            f"{listing(new, 5)}."
        )
    value_of |= dict(zip(new, values, strict=True))
    spelt = sorted(value_of, key=value_of.__getitem__)
    classes = [value_of[name] for name in spelt]
    dtype = object if isinstance(classes[0], str) else None
    return pd.Index(spelt, dtype=object).get_indexer(names), np.array(classes, dtype), spelt


def check_classes(names: np.ndarray, column: pd.Series) -> None:
    """Refuse labels that are not classes: all the same, quantities, or all different."""
    are_sets, n_kinds, names = isinstance(names[0], tuple), len(set(names)), single_names(names)
    sizes, name = pd.Series(names, dtype=object).value_counts(), quoted(column.name)
    if are_sets and min(n_kinds, len(sizes)) < 2:
        raise ValueError(
            f"{name} holds only {listing(sizes.index, 5)}. To learn sets of labels, it needs two "
            "labels or more, and rows that differ in them."
        )
    if len(sizes) == 1:
        raise ValueError(
            f"Every row has the same {name}, {quoted(names[0])}, so there is nothing to learn. "
            f"Name a column with two or more classes with {option('label')}."
        )
    if _are_quantities(sizes, column):
        raise ValueError(
            f"{name} holds quantities ({len(sizes):,} different numbers), and fasttune predicts "
            f"classes. Group them into ranges, or name another column with {option('label')}. "
            "If the numbers are codes, put 'class' in the column's name."
        )
    if (sizes == 1).sum() > len(names) / 2:
        remedy = (
            hint_at_separator(sizes.index) or f"Name the column that does with {option('label')}."
        )
        raise ValueError(
            f"Most rows have a {name} of their own ({len(sizes):,} values in {len(names):,} "
            f"rows), so it does not hold classes. {remedy}"
        )


def _are_quantities(sizes: pd.Series, column: pd.Series) -> bool:
    texts, name = sizes.index.tolist(), str(column.name)
    if len(texts) <= _MOST_GRADES or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    unit = common_unit(texts)
    values = parse_numbers(pd.Series(texts, dtype=object), unit=unit).values
    ordered = np.unique(values[np.isfinite(values)])
    if len(ordered) < 0.9 * len(texts) or any(re.match(r"0\d", text) for text in texts):
        return False
    if _CLASS_WORD.search(name):
        return False
    if unit or _QUANTITY_WORD.search(name) or (ordered % 1).any():
        return True
    if ordered[0] in (-1, 0, 1) and ordered[-1] <= 1.1 * len(ordered):
        return False  # Classes that someone has numbered.
    # Codes lie at uneven distances and recur. Measurements fill a scale, or hardly recur.
    gaps = pd.Series(np.diff(ordered))
    is_scale = gaps.median() <= 2 or gaps.value_counts(normalize=True).max() > 1 / 3
    return bool(is_scale or (sizes == 1).mean() > 0.2)
