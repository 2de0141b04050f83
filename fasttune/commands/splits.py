"""The splits of a user's examples, and what to know about them before trusting a score."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fasttune.commands.examples import Examples
from fasttune.options import option
from fasttune.tables.splits import Plan, number_rows, number_texts, plan_splits
from fasttune.wording import count, listing

_SHOWN = 5
FEW_ROWS = 100  # Held-out rows, below which a score is rough.


def split_examples(
    examples: Examples, counts: Any, n_folds: int, seed: int
) -> tuple[Plan, list[str]]:
    """The splits, and every note on the data. `counts` are the term counts of `examples.texts`."""
    notes = list(examples.notes)
    if examples.columns.is_text:
        wordless = np.diff(counts.indptr)[: examples.n_own] == 0
        if wordless.all():
            raise ValueError(f"No text holds a word. Name the texts with {option('text')}.")
        if len(rows := examples.file_rows[np.flatnonzero(wordless)]):
            notes.append(f"No words in {count(len(rows), 'text')} ({_rows(rows)}).")
    if examples.texts is not None:
        copies: np.ndarray | None = number_texts(examples.texts, counts)
    else:
        X = examples.X
        copies = number_rows(examples.columns.encode(X).wide if X.sparse else X.frame)
    plan = plan_splits(examples.labels, copies, examples.groups, examples.is_test, n_folds, seed)
    if copies is not None:
        notes += _notes_on_copies(examples, copies)
    return plan, [*notes, *_notes_on_split(examples, plan, n_folds)]


def _notes_on_copies(examples: Examples, copies: np.ndarray) -> Iterator[str]:
    """Duplicates and conflicting labels, from numbers that copies share."""
    rows = examples.file_rows[: examples.n_own]
    copies, labels = copies[: examples.n_own], examples.labels[: examples.n_own]
    if repeats := pd.Series(copies).duplicated().sum():
        yield (
            f"Duplicates: {count(repeats, 'row')} with the same "
            f"{'words' if examples.texts else 'values'} as an earlier row. "
            "They are kept, but never on both sides of a split."
        )
        versions = pd.Series(labels).groupby(copies).transform("nunique").to_numpy()
        if len(torn := copies[versions > 1]):
            yield (
                f"Conflicting labels: {count(len(np.unique(torn)), 'set')} of duplicates with more "
                f"than one label, such as {_rows(rows[copies == torn[0]])}."
            )


def _notes_on_split(examples: Examples, plan: Plan, n_folds: int) -> Iterator[str]:
    """Rare and unseen classes, and whatever else weakens the scores."""
    sizes = np.bincount(examples.labels[: examples.n_own], minlength=len(examples.classes))
    if (rare := (sizes > 0) & (sizes < n_folds)).any():
        yield (
            f"Rare classes, with fewer rows than the {n_folds} folds: "
            f"{listing(examples.classes[rare].tolist(), _SHOWN)}. The scores say little about them."
        )
    unseen = np.setdiff1d(examples.labels[plan.test], examples.labels[plan.train])
    if len(unseen):
        yield (
            f"Only the held-out rows have {listing(examples.classes[unseen].tolist(), _SHOWN)}, "
            "so those rows count as mistakes."
        )
    if plan.withheld:
        yield (
            f"The held-out score is of a model trained without {count(plan.withheld, 'row')} "
            "whose text or group is also held out. The saved model has them all."
        )
    if len(plan.folds) < n_folds:
        yield f"There are only enough different rows for {len(plan.folds)} folds."
    if len(plan.test) < FEW_ROWS:
        yield f"With only {count(len(plan.test), 'held-out row')}, the scores are rough."


def _rows(rows: np.ndarray) -> str:
    return ("row " if len(rows) == 1 else "rows ") + listing(rows.tolist(), _SHOWN)
