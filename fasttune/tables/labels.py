"""Labels as people type them, made into classes."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from fasttune.tables.cells import Cells
from fasttune.tables.names import listing
from fasttune.tables.parsing import as_text, commonest_spellings, spelling_key


def labelled_rows(table: Cells, label: str, known: Iterable[str] = ()) -> tuple[Cells, np.ndarray]:
    """The rows that have a label, and their labels with one spelling for each class.

    That is the class's spelling in `known`, such as the training classes, or else its commonest.
    """
    typed = as_text(table.frame[label]).tolist()
    if spelling_key(typed[-1]) in ("total", "grand total") and typed.count(typed[-1]) == 1:
        table.note(f"Left out the last row, which is labelled {typed[-1]!r}.")
        table, typed = table.take(np.arange(len(typed) - 1)), typed[:-1]
    counts = Counter(typed)
    spellings = commonest_spellings(counts) | {spelling_key(name): name for name in known}
    cleaned = {text: spellings.get(spelling_key(text), "") for text in counts}
    labels = np.array([cleaned[text] for text in typed], dtype=object)
    if changed := [f"{old!r} as {new!r}" for old, new in cleaned.items() if new and new != old]:
        more = f" and {len(changed) - 5:,} more" if len(changed) > 5 else ""
        table.note(f"Gave each class one spelling: read {', '.join(changed[:5])}{more}.")

    has_label = labels != ""
    if not has_label.any():
        raise ValueError(f"the label column {label!r} is empty; name another with --label")
    if has_label.all():
        return table, labels
    rows = table.frame.index[~has_label]
    count = "1 row" if len(rows) == 1 else f"{len(rows):,} rows"
    table.note(
        f"Left out {count} with no label (row {listing(rows[:5].tolist())}{'…' * (len(rows) > 5)})."
    )
    return table.take(has_label), labels[has_label]
