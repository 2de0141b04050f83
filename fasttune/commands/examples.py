"""From a user's files to labelled rows that are ready to be split and learnt from."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fasttune.files.reading import read_table
from fasttune.options import option
from fasttune.tables.cells import Cells
from fasttune.tables.columns import Columns, TypedCells
from fasttune.tables.labels import labelled_rows
from fasttune.tables.names import choose_label, choose_texts, find_column
from fasttune.tables.parsing import as_text


@dataclass(frozen=True)
class Source:
    """Where the rows are and what their columns mean. Each field is a command-line option."""

    data: str | os.PathLike[str]
    text: str | Sequence[str] = ()
    label: str | None = None
    group: str | None = None
    test: str | os.PathLike[str] | None = None
    encoding: str | None = None
    sheet: str | None = None

    def as_arguments(self) -> str:
        """The same, as it would be typed in a shell."""
        words = [os.fspath(self.data)]
        for name in ("text", "label", "group", "test", "encoding", "sheet"):
            for value in map(str, _listed(getattr(self, name))):
                words += [f"--{name}={value}"] if value[:1] == "-" else [f"--{name}", value]
        return shlex.join(words)


@dataclass
class Examples:
    """The labelled rows of the data, followed by those of the test file if there is one."""

    source: Source
    label_column: str
    X: TypedCells
    labels: np.ndarray  # places in `classes`
    classes: np.ndarray  # sorted names
    groups: np.ndarray | None  # numbered from 0
    file_rows: np.ndarray  # each row's line or row number in its file
    n_own: int  # how many rows are not from the test file
    notes: list[str]

    @property
    def is_test(self) -> np.ndarray | None:
        return None if self.source.test is None else np.arange(len(self.labels)) >= self.n_own

    @property
    def columns(self) -> Columns:
        return self.X.columns

    @cached_property
    def texts(self) -> list[str] | None:
        """Each row's free text, if the data have any."""
        return self.columns.texts(self.X) if self.columns.has_text else None

    def take(self, rows: np.ndarray) -> TypedCells:
        return self.X[rows]


def load_examples(source: Source, texts_only: bool) -> Examples:
    """Read and clean the files. Unless `texts_only`, or texts are named, every column is used."""
    expected = [*_listed(source.text), source.label, source.group]
    table = read_table(source.data, source.encoding, source.sheet, expected)
    named = [find_column(table, name) for name in _listed(source.text)]
    group = [find_column(table, name) for name in _listed(source.group)]
    label = choose_label(table, source.label, exclude=[*named, *group])
    if label in named + group:
        also = option("text" if label in named else "group")
        raise ValueError(f"The label column {label!r} cannot also be given as {also}.")
    table, names = labelled_rows(table, label)
    _check_classes(names, label)
    if texts_only or named:
        columns = Columns.of_texts(choose_texts(table, named, exclude=[label, *group]))
    else:
        columns = Columns.infer(replace(table, frame=table.frame.drop(columns=[label, *group])))
    X, n_own, groups = columns.read(table), len(table), [table.frame[name] for name in group]
    if source.test is not None:
        try:
            test = read_table(source.test, source.encoding, None, [*columns.names, label, *group])
            test, test_names = labelled_rows(test, find_column(test, label), known=pd.unique(names))
            X = _stack(X, columns.read(test))
            groups += [test.frame[find_column(test, name)] for name in group]
        except ValueError as error:
            raise ValueError(f"In the {option('test')} file: {error}") from None
        names = np.concatenate([names, test_names])
        table.notes += [f"Test file: {note}" for note in test.notes]
    labels, classes = pd.factorize(names, sort=True)
    numbers = _number_groups(pd.concat(map(as_text, groups)), table) if group else None
    file_rows = X.frame.index.to_numpy()
    return Examples(source, label, X, labels, classes, numbers, file_rows, n_own, table.notes)


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _check_classes(names: np.ndarray, column: str) -> None:
    sizes = pd.Series(names).value_counts()
    if len(sizes) == 1:
        raise ValueError(
            f"Every row has the same {column!r}, {names[0]!r}, so there is nothing to learn. "
            f"Name a column with two or more classes with {option('label')}."
        )
    if (sizes == 1).sum() > len(names) / 2:
        raise ValueError(
            f"Most rows have a {column!r} of their own ({len(sizes):,} values in {len(names):,} "
            f"rows), so it does not hold classes. Name the column that does with {option('label')}."
        )


def _stack(first: TypedCells, second: TypedCells) -> TypedCells:
    both = replace(first, frame=pd.concat([first.frame, second.frame]))
    if first.sparse and second.sparse:
        values = sparse.vstack([first.sparse.values, second.sparse.values], format="csr")
        both.sparse = first.sparse._replace(values=values)
    return both


def _number_groups(cells: pd.Series, table: Cells) -> np.ndarray:
    """Number the groups, whatever their case. A row that names none is a group by itself."""
    names = cells.str.strip().str.lower()
    groups = pd.factorize(names.where(names != ""), sort=True)[0]
    alone = groups < 0
    groups[alone] = groups.max() + 1 + np.arange(alone.sum())
    if alone.any():
        table.note(f"{alone.sum():,} rows name no group; each is a group by itself.")
    return groups
