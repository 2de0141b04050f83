"""What a user should know about the data before trusting a score."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fasttune.commands.examples import Examples
from fasttune.commands.wording import count
from fasttune.tables.names import listing
from fasttune.tables.splits import Plan

_SHOWN = 5
FEW_ROWS = 100  # Held-out rows, below which a score is rough.


def notes_on_wordless(examples: Examples, wordless: np.ndarray) -> Iterator[str]:
    """The rows, marked in `wordless`, whose text gives nothing to learn from."""
    if len(rows := examples.file_rows[np.flatnonzero(wordless[: examples.n_own])]):
        yield f"No words in {count(len(rows), 'text')} ({_rows(rows)})."


def notes_on_copies(examples: Examples, copies: np.ndarray) -> Iterator[str]:
    """Duplicates and conflicting labels, from numbers that copies share."""
    rows = examples.file_rows[: examples.n_own]
    copies, labels = copies[: examples.n_own], examples.labels[: examples.n_own]
    if repeats := pd.Series(copies).duplicated().sum():
        yield (
            f"Duplicates: {count(repeats, 'row')} with the same "
            f"{'words' if examples.text_columns else 'values'} as an earlier row. "
            "They are kept, but never on both sides of a split."
        )
        versions = pd.Series(labels).groupby(copies).transform("nunique").to_numpy()
        if len(torn := copies[versions > 1]):
            yield (
                f"Conflicting labels: {count(len(np.unique(torn)), 'set')} of duplicates with more "
                f"than one label, such as {_rows(rows[copies == torn[0]])}."
            )


def notes_on_split(examples: Examples, plan: Plan, n_folds: int) -> Iterator[str]:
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
