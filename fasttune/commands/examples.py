"""From a user's files or DataFrames to labelled rows that are ready to be split and learnt from."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from fasttune.files.reading import read_table
from fasttune.options import option
from fasttune.tables import labels as labelling
from fasttune.tables.cells import Cells
from fasttune.tables.column_types import COUNTER, infer_column, sortable_times
from fasttune.tables.columns import Columns, TypedCells
from fasttune.tables.dates import date_order
from fasttune.tables.label_sets import are_lists, as_matrix, hint_at_separator, join_labels
from fasttune.tables.names import choose_label, choose_texts, find_column, find_columns
from fasttune.tables.parsing import as_text, distinct, resaved_key
from fasttune.wording import count, listing, quoted

type Input = str | os.PathLike[str] | pd.DataFrame
type Data = Input | Sequence[Input]


@dataclass(frozen=True, eq=False)
class Source:
    """Where the rows are and what their columns mean. Each field is a command-line option."""

    data: Data
    text: str | Sequence[str] = ()
    label: str | None = None
    group: str | None = None
    test: Data | None = None
    encoding: str | None = None
    sheet: str | None = None
    drop: str | Sequence[str] = ()
    time: str | None = None
    label_separator: str | None = None

    def __post_init__(self) -> None:
        if not _listed(self.data):
            raise ValueError("Name at least one file, or pass a DataFrame.")
        for part in _listed(self.data) + _listed(self.test):
            if not isinstance(part, str | os.PathLike | pd.DataFrame):
                raise TypeError(f"Pass a path or a DataFrame, not a {type(part).__name__}.")
        if not (isinstance(mark := self.label_separator, str | None) and mark != ""):
            raise ValueError(
                f"{option('label_separator')} must be a text such as '|', not {mark!r}."
            )
        for role in ("label", "group", "time"):
            if len(names := _listed(getattr(self, role))) > 1:
                raise ValueError(f"{option(role)} takes one column, but got {listing(names)}.")

    @property
    def name(self) -> str:
        first, *others = _listed(self.data)
        name = "DataFrame" if isinstance(first, pd.DataFrame) else os.fspath(first)
        return f"{name} and {len(others):,} more" if others else name

    def names(self, role: str) -> list[str]:
        """The columns that an option names."""
        return [*map(str, _listed(getattr(self, role)))]


@dataclass
class Examples:
    """The labelled rows of the data, followed by those of the test files if there are any."""

    source: Source
    label_column: str
    X: TypedCells
    labels: np.ndarray  # places in `classes`, or (rows, classes) booleans for sets of labels
    classes: np.ndarray  # sorted; integers or booleans if the labels are
    class_names: list[str]  # as the data spell them
    groups: np.ndarray | None  # numbered from 0
    times: np.ndarray | None  # numbers that grow with time
    # Each row's "file", its "row" there, and its "position" among all rows, unlabelled ones too.
    places: pd.DataFrame
    as_typed: pd.DataFrame
    n_own: int  # how many rows are not from a test file
    notes: list[str]

    @property
    def is_test(self) -> np.ndarray | None:
        return np.arange(len(self.labels)) >= self.n_own if self.n_own < len(self.labels) else None

    @property
    def is_multilabel(self) -> bool:
        return self.labels.ndim == 2

    def sizes(self, rows: np.ndarray | slice) -> np.ndarray:
        """How many of these rows have each class."""
        return labelling.class_sizes(self.labels[rows], len(self.classes))

    @property
    def own_classes(self) -> np.ndarray:
        """The numbers of those that the data have, and not only a test file."""
        return np.flatnonzero(self.sizes(slice(self.n_own)))

    def written(self, labels: Any) -> np.ndarray:
        """Class numbers, or tuples of them, as the label column would hold them."""
        if self.is_multilabel:
            return join_labels(labels, self.classes, self.source.label_separator)
        return self.classes[labels]

    @property
    def columns(self) -> Columns:
        return self.X.columns

    @cached_property
    def texts(self) -> list[str] | None:
        """Each row's free text, if the data have any."""
        return self.columns.texts(self.X) if self.columns.has_text else None

    def take(self, rows: np.ndarray) -> TypedCells:
        return self.X[rows]

    def cells(self, rows: np.ndarray) -> pd.DataFrame:
        """These rows as the user typed them, with every column."""
        return self.as_typed.iloc[rows]


@dataclass
class _Part:
    """One file or DataFrame."""

    cells: Cells
    title: str  # what its notes and refusals begin with, where there are several parts
    is_test: bool

    @contextmanager
    def named(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.title}{error}") from None


def load_examples(
    source: Source,
    texts_only: bool,
    columns: Columns | None = None,
    known: Any = None,
    as_sets: bool | None = None,
) -> Examples:
    """Read and clean the data. Unless `texts_only`, or texts are named, every column is used.

    To score a fitted model, pass its `columns`, its classes as `known`, and as `as_sets`
    whether it gives sets of labels. Otherwise a separator, or cells that are lists, say so.
    """
    parts = _read(source, columns.names if columns else [])
    first = parts[0].cells
    with parts[0].named():
        label, named = _find_roles(source, first)
    for part in parts[1:]:
        _rename_like(part, first, [label, *named["group"], *named["time"]])
    separator = source.label_separator
    if as_sets is None:
        columns_of_labels = (part.cells.frame[label] for part in parts if not part.is_test)
        as_sets = bool(separator) or any(are_lists(distinct(c)[1]) for c in columns_of_labels)
    names, places = _keep_labelled(parts, label, known, as_sets, separator)
    own = [part for part in parts if not part.is_test]
    together, notes = _stack([part.cells for part in own]), list[str]()
    together = replace(together, notes=notes)
    if known is None:
        labelling.check_classes(names[: len(together)], together.frame[label])
    exclude = [label, *named["group"], *named["time"], *named["drop"]]
    if columns is None and (texts_only or named["text"]):
        columns = Columns.of_texts(choose_texts(together, named["text"], exclude))
    elif columns is None:
        columns = _infer(own, replace(together, frame=together.frame.drop(columns=exclude)))
    typed = []
    for part in parts:
        with part.named():
            typed.append(columns.read(part.cells))
    whole = replace(_stack([part.cells for part in parts]), notes=notes)
    labels, classes, spelt = labelling.typed_classes(
        labelling.single_names(names), own[0].cells, label, known
    )
    if as_sets:
        labels = as_matrix(names, labels, len(classes))
    if known is None and separator and max(map(len, names)) < 2:
        notes.append(f"No row has two labels with {quoted(separator)} between them.")
    if (known is None or as_sets) and (hint := hint_at_separator(spelt)):
        notes.append(hint)
    groups = _number_groups(whole, *named["group"]) if named["group"] else None
    times = sortable_times(whole.frame[named["time"][0]], whole) if named["time"] else None
    notes[:0] = [part.title + note for part in parts for note in part.cells.notes]
    X, n_own = _stack(typed), len(together)
    return Examples(
        source, label, X, labels, classes, spelt, groups, times, places, whole.frame, n_own, notes
    )


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _read(source: Source, expected: list[str]) -> list[_Part]:
    roles = "text", "label", "group", "time"
    expected = [*expected, *(name for role in roles for name in source.names(role))]
    parts, several = list[_Part](), len(_listed(source.data)) > 1
    for is_test, inputs in ((False, source.data), (True, source.test)):
        for number, given in enumerate(_listed(inputs), 1):
            if isinstance(given, pd.DataFrame):
                cells, name = Cells.of(given), f"DataFrame {number}"
                if not len(cells):
                    raise ValueError("The DataFrame has no rows.")
            else:
                sheet = None if is_test else source.sheet
                cells, name = read_table(given, source.encoding, sheet, expected), os.fspath(given)
            title = f"In the test data, {name}: " if is_test else f"In {name}: " * several
            parts.append(_Part(cells, title, is_test))
    return parts


def _find_roles(source: Source, cells: Cells) -> tuple[str, dict[str, list[str]]]:
    """The label column, and the columns that each other option names."""
    named = {
        role: list(dict.fromkeys(find_columns(cells, source.names(role))))
        for role in ("text", "group", "time", "drop")
    }
    taken = [name for names in named.values() for name in names]
    label = choose_label(cells, next(iter(source.names("label")), None), exclude=taken)
    for role, names in named.items():
        if label in names:
            raise ValueError(
                f"The label column {quoted(label)} cannot also be given as {option(role)}."
            )
    return label, named


def _rename_like(part: _Part, first: Cells, needed: list[str]) -> None:
    """Spell a later part's columns as the first part does."""
    spellings = {}
    for name in first.frame.columns:
        try:
            spellings[find_column(part.cells, name)] = name
        except ValueError as error:
            if name in needed:  # The columns that a model reads are looked for when it does.
                raise ValueError(f"{part.title}{error}") from None
    part.cells.frame = part.cells.frame.rename(columns=spellings)
    extra = [name for name in part.cells.frame.columns if name not in first.frame.columns]
    if extra and not part.is_test:
        part.cells.note(f"Left out {listing(extra, 8)}, which the first file lacks.")
    part.cells.frame = part.cells.frame.drop(columns=extra)


def _keep_labelled(
    parts: list[_Part], label: str, known: Any, as_sets: bool, separator: str | None
) -> tuple[np.ndarray, pd.DataFrame]:
    """Take the rows without a label out of each part. Returns the labels and their rows' places."""
    spelt = [] if known is None else labelling.names_of(known)
    names, places, start = [], [], 0
    for part in parts:
        with part.named():
            kept, found = labelling.labelled_rows(part.cells, label, spelt, as_sets, separator)
        size, part.cells = len(part.cells), part.cells[kept]
        rows = part.cells.frame.index.to_flat_index()
        places.append(
            pd.DataFrame({"file": part.cells.source, "row": rows, "position": start + kept})
        )
        names.append(found)
        spelt, start = [*spelt, *pd.unique(labelling.single_names(found))], start + size
    return np.concatenate(names), pd.concat(places, ignore_index=True)


def _infer(parts: list[_Part], together: Cells) -> Columns:
    """Type the columns of all parts as one, and mind what only a single part shows."""
    if len(parts) == 1:
        return Columns.infer(together)
    # A counter starts again in each file.
    largest = replace(max((part.cells for part in parts), key=len), notes=[])
    shared = [name for name in together.frame.columns if name in largest.frame.columns]
    types = [infer_column(largest.frame[name], largest) for name in shared]
    for column in types:
        if column.day_first is not None:
            _check_date_order(parts, column.name, column.day_first)
    return Columns.infer(together, {c.name: c for c in types if c.reason == COUNTER})


def _check_date_order(parts: list[_Part], name: str, day_first: bool) -> None:
    for part in (part for part in parts if name in part.cells.frame.columns):
        try:
            order = date_order(part.cells.frame[name])
        except ValueError:  # Its dates fit either order, so the other files decide.
            continue
        if order not in (None, day_first):
            raise ValueError(
                f"{part.title}{quoted(name)} has day and month in another order than in the "
                "other files; write dates as 2024-01-31"
            )


def _stack[T: Cells](parts: list[T]) -> T:
    if len(parts) == 1:
        return parts[0]
    whole = replace(parts[0], frame=pd.concat([part.frame for part in parts]))
    if first := parts[0].sparse:
        if not all(part.sparse and part.sparse.names == first.names for part in parts):
            raise ValueError("Sparse ARFF files must all have the same attributes.")
        blocks = [part.sparse.values for part in parts if part.sparse]
        whole.sparse = first._replace(values=sparse.vstack(blocks, format="csr"))
    return whole


def _number_groups(cells: Cells, column: str) -> np.ndarray:
    """Number the groups, however spelt. A row that names none is a group by itself."""
    codes, names = distinct(as_text(cells.frame[column]))
    keys = pd.Series([resaved_key(name).lower() or None for name in names], dtype=object)
    groups = pd.factorize(keys, sort=True)[0][codes]
    alone = groups < 0
    groups[alone] = groups.max() + 1 + np.arange(alone.sum())
    if alone.any():
        rows = count(alone.sum(), "row")
        cells.note(f"No {quoted(column)} in {rows}; each is a group by itself.")
    return groups
