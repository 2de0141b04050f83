"""The splits of a user's examples, and what to know about them before trusting a score."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fasttune.commands.examples import Examples
from fasttune.options import option
from fasttune.tables.columns import Table
from fasttune.tables.copies import find_copies
from fasttune.tables.label_sets import number_sets
from fasttune.tables.leaks import leaking_columns, note_on_leaks
from fasttune.tables.parsing import distinct
from fasttune.tables.splits import Plan, plan_splits
from fasttune.tables.tokens import count_terms
from fasttune.wording import count, listing

_SHOWN = 5
FEW_ROWS = 100  # Held-out rows, below which a score is rough.


def split_examples(
    examples: Examples, counts: Any, n_folds: int, seed: int
) -> tuple[Plan, list[str]]:
    """The splits, and every note on the data. `counts` are the term counts of `examples.texts`."""
    notes = [*map(str, examples.notes)]
    if examples.columns.is_text:
        wordless = np.diff(counts.indptr)[: examples.n_own] == 0
        if wordless.all():
            raise ValueError(f"No text holds a word. Name the texts with {option('text')}.")
        if len(rows := np.flatnonzero(wordless)):
            notes.append(f"No words in {count(len(rows), 'text')} ({_rows(examples, rows)}).")
    table = examples.columns.with_counts(examples.X, counts, examples.texts)
    copies = find_copies(table, examples.columns)
    plan = plan_splits(
        examples.labels, copies, examples.groups, examples.is_test, n_folds, seed, examples.times
    )
    notes += _notes_on_leaks(examples, table, copies)
    if copies is not None:
        notes += _notes_on_copies(examples, copies)
    return plan, [*notes, *_notes_on_split(examples, plan, n_folds)]


def number_units(examples: Examples) -> np.ndarray:
    """A number for each row that its group, or else its copies, share. They count as one."""
    if examples.groups is not None:
        return examples.groups
    counts = count_terms(examples.texts)[0] if examples.texts else None
    table = examples.columns.with_counts(examples.X, counts, examples.texts)
    copies = find_copies(table, examples.columns)
    return np.arange(len(examples.labels)) if copies is None else copies


def _notes_on_leaks(examples: Examples, table: Table, copies: np.ndarray | None) -> Iterator[str]:
    if len(examples.columns.names) + bool(examples.X.sparse) < 2:
        return  # Without its only column there would be no model.
    values = examples.columns.values(table)
    for name, column in examples.X.frame.items():
        if name not in values:
            values[str(name)] = distinct(column)[0]
    if names := leaking_columns(values, examples.labels, copies):
        remedy = (
            f"of {option('text')}" if examples.source.text else f"with {option('drop', names[0])}"
        )
        yield note_on_leaks(names, f"leave it out {remedy}")


def _notes_on_copies(examples: Examples, copies: np.ndarray) -> Iterator[str]:
    """Duplicates and conflicting labels, from numbers that copies share."""
    copies, labels = copies[: examples.n_own], number_sets(examples.labels[: examples.n_own])
    same = "values or text" if examples.texts else "values"
    same = "words, or nearly," if examples.columns.is_text else same
    if repeats := pd.Series(copies).duplicated().sum():
        yield (
            f"Duplicates: {count(repeats, 'row')} with the same {same} as an earlier row. "
            "They are kept, but never on both sides of a split."
        )
        versions = pd.Series(labels).groupby(copies).transform("nunique").to_numpy()
        if len(torn := copies[versions > 1]):
            differ = "whose labels differ" if examples.is_multilabel else "with more than one label"
            yield (
                f"Conflicting labels: {count(len(np.unique(torn)), 'set')} of duplicates "
                f"{differ}, such as {_rows(examples, np.flatnonzero(copies == torn[0]))}."
            )


def _notes_on_split(examples: Examples, plan: Plan, n_folds: int) -> Iterator[str]:
    """Rare and unseen classes, and whatever else weakens the scores."""
    sizes = examples.sizes(slice(examples.n_own))
    kind = "labels" if examples.is_multilabel else "classes"
    if (rare := (sizes > 0) & (sizes < n_folds)).any():
        yield (
            f"Rare {kind}, with fewer rows than the {n_folds} folds: "
            f"{listing(examples.classes[rare].tolist(), _SHOWN)}. The scores say little about them."
        )
    unseen = np.flatnonzero((examples.sizes(plan.test) > 0) & (examples.sizes(plan.train) == 0))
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
    if examples.times is not None:
        held_out = "The latest rows are held out, and each" if examples.is_test is None else "Each"
        yield f"{held_out} fold is scored on rows that come after those that it learns from."
    if len(plan.folds) < n_folds:
        yield f"There are only enough different rows for {len(plan.folds)} folds."
    if len(plan.test) < FEW_ROWS:
        yield f"With only {count(len(plan.test), 'held-out row')}, the scores are rough."


def _rows(examples: Examples, rows: np.ndarray) -> str:
    """Where these rows are, with their files if there are several."""
    places = examples.places.iloc[rows[:_SHOWN]]
    several = examples.places["file"].iloc[: examples.n_own].nunique() > 1
    shown = [f"{row} of {file}" if several else str(row) for file, row, _ in places.to_numpy()]
    more = f" and {len(rows) - _SHOWN:,} more" if len(rows) > _SHOWN else ""
    return f"row{'s' * (len(rows) > 1)} {', '.join(shown)}{more}"
