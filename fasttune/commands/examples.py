"""From a user's files to labelled rows that are ready to be split and learnt from."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fasttune.files.reading import read_table
from fasttune.tables.cells import Cells
from fasttune.tables.labels import labelled_rows
from fasttune.tables.names import choose_label, choose_texts, find_column
from fasttune.tables.parsing import as_text
from fasttune.tables.schema import Schema, infer_schema, text_schema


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
        for option in ("text", "label", "group", "test", "encoding", "sheet"):
            for value in map(str, _listed(getattr(self, option))):
                words += [f"--{option}={value}"] if value[:1] == "-" else [f"--{option}", value]
        return shlex.join(words)


@dataclass
class Examples:
    """The labelled rows of the data, followed by those of the test file if there is one."""

    source: Source
    schema: Schema
    label_column: str
    X: Any  # a list of texts, a DataFrame or a sparse matrix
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
    def text_columns(self) -> list[str]:
        return [column.name for column in self.schema.columns if column.kind == "text"]

    def texts(self) -> list[str] | None:
        """Each row's free text, if the data have any."""
        if self.schema.joined:
            return self.X
        columns = [self.X[name].tolist() for name in self.text_columns]
        return [" ".join(cells) for cells in zip(*columns, strict=True)] if columns else None

    def take(self, rows: np.ndarray) -> Any:
        """The part of X at these positions."""
        if isinstance(self.X, list):
            return [self.X[row] for row in rows.tolist()]
        return self.X.iloc[rows] if isinstance(self.X, pd.DataFrame) else self.X[rows]


def load_examples(source: Source, texts_only: bool) -> Examples:
    """Read and clean the files. Unless `texts_only`, or texts are named, every column is used."""
    expected = [*_listed(source.text), source.label, source.group]
    table = read_table(source.data, source.encoding, source.sheet, expected)
    named = [find_column(table, name) for name in _listed(source.text)]
    group = [find_column(table, name) for name in _listed(source.group)]
    label = choose_label(table, source.label, exclude=[*named, *group])
    if label in named + group:
        raise ValueError(f"The label column {label!r} cannot also be given as --text or --group.")
    table, names = labelled_rows(table, label)
    _check_classes(names, label)
    if texts_only or named:
        schema = text_schema(choose_texts(table, named, exclude=[label, *group]))
    else:
        schema = infer_schema(table, exclude=[label, *group])
        if not table.sparse and all(column.kind == "text" for column in schema.columns):
            schema = text_schema(schema.names)
    tables, X, n_own = [table], schema.apply(table), len(table)
    if source.test is not None:
        try:
            test = read_table(source.test, source.encoding, None, [*schema.names, label, *group])
            test, test_names = labelled_rows(test, find_column(test, label), known=pd.unique(names))
            X = _stack(X, schema.apply(test))
        except ValueError as error:
            raise ValueError(f"In the --test file: {error}") from None
        tables, names = [table, test], np.concatenate([names, test_names])
        table.notes += [f"Test file: {note}" for note in test.notes]
    labels, classes = pd.factorize(names, sort=True)
    groups = _number_groups(tables, group[0]) if group else None
    file_rows = np.concatenate([part.frame.index.to_numpy() for part in tables])
    return Examples(
        source, schema, label, X, labels, classes, groups, file_rows, n_own, table.notes
    )


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _check_classes(names: np.ndarray, column: str) -> None:
    sizes = pd.Series(names).value_counts()
    if len(sizes) == 1:
        raise ValueError(
            f"Every row has the same {column!r}, {names[0]!r}, so there is nothing to learn. "
            "Name a column with two or more classes with --label."
        )
    if (sizes == 1).sum() > len(names) / 2:
        raise ValueError(
            f"Most rows have a {column!r} of their own ({len(sizes):,} values in {len(names):,} "
            "rows), so it does not hold classes. Name the column that does with --label."
        )


def _stack(first: Any, second: Any) -> Any:
    if isinstance(first, list):
        return first + second
    if sparse.issparse(first):
        return sparse.vstack([first, second], format="csr")
    # pandas turns categories into plain strings unless both parts have the same ones.
    categories = dict.fromkeys(first.select_dtypes("category"), "category")
    return pd.concat([first, second], ignore_index=True).astype(categories)


def _number_groups(tables: list[Cells], column: str) -> np.ndarray:
    """Number the groups, whatever their case. A row that names none is a group by itself."""
    try:
        cells = pd.concat([as_text(part.frame[find_column(part, column)]) for part in tables])
    except ValueError as error:
        raise ValueError(f"In the --test file: {error}") from None
    names = cells.str.strip().str.lower()
    groups = pd.factorize(names.where(names != ""), sort=True)[0]
    alone = groups < 0
    groups[alone] = groups.max() + 1 + np.arange(alone.sum())
    if alone.any():
        tables[0].note(f"{alone.sum():,} rows have no {column!r}; each is a group by itself.")
    return groups
