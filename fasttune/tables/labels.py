"""From a classifier's `y`, or labels as people type them, to classes."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from fasttune.options import option
from fasttune.tables.cells import Cells
from fasttune.tables.parsing import as_text, commonest_spellings, spelling_key
from fasttune.wording import listing


def number_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's place among them."""
    refuse_missing_labels(y)
    y = column_or_1d(y, warn=True)
    codes, distinct = pd.factorize(y)
    distinct = distinct.astype(y.dtype)
    assert_all_finite(distinct, input_name="y")
    # Checking all of y would sort it. Each class twice passes for labels, not measurements.
    check_classification_targets(np.repeat(distinct, 2))
    classes, places = np.unique(distinct, return_inverse=True)
    return classes, places.astype(np.int32)[codes]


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


def labelled_rows(table: Cells, label: str, known: Iterable[str] = ()) -> tuple[Cells, np.ndarray]:
    """The rows that have a label, and their labels with one spelling for each class.

    That is the class's spelling in `known`, such as the training classes, or else its commonest.
    """
    typed = as_text(table.frame[label]).tolist()
    if spelling_key(typed[-1]) in ("total", "grand total") and typed.count(typed[-1]) == 1:
        table.note(f"Left out the last row, which is labelled {typed[-1]!r}.")
        table, typed = table[:-1], typed[:-1]
    counts = Counter(typed)
    spellings = commonest_spellings(counts) | {spelling_key(name): name for name in known}
    cleaned = {text: spellings.get(spelling_key(text), "") for text in counts}
    labels = np.array([cleaned[text] for text in typed], dtype=object)
    if changed := [f"{old!r} as {new!r}" for old, new in cleaned.items() if new and new != old]:
        more = f" and {len(changed) - 5:,} more" if len(changed) > 5 else ""
        table.note(f"Gave each class one spelling: read {', '.join(changed[:5])}{more}.")

    has_label = labels != ""
    if not has_label.any():
        raise ValueError(
            f"the label column {label!r} is empty; name another with {option('label')}"
        )
    if has_label.all():
        return table, labels
    rows = table.frame.index[~has_label]
    count = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    table.note(
        f"Left out {count} with no label (row {listing(rows[:5].tolist())}{'…' * (len(rows) > 5)})."
    )
    return table[has_label], labels[has_label]
