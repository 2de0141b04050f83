"""A table as it was read, before any column is given a meaning."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import pandas as pd
from scipy.sparse import csr_array

from fasttune.wording import count, quoted


class SparseColumns(NamedTuple):
    values: csr_array
    names: list[str]


class _CountedNote(str):
    """A note that the next batch of a file can add to."""

    n_cells: int
    example: str


@dataclass
class Cells:
    """Rows of a file or a DataFrame.

    `frame` holds the cells as typed: strings from CSV, the file's own types otherwise. Its index
    is each row's place in the file. The numbers of a wide sparse ARFF file are in `sparse`
    instead. `notes` are sentences for the user; functions that take cells add to them.
    """

    frame: pd.DataFrame
    sparse: SparseColumns | None = None
    notes: list[str] = field(default_factory=list)
    usual_label: str | None = None  # the column that holds the class by the format's own custom
    separator: str | None = None  # of a delimited file
    source: str = ""  # the path as the user gave it

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """A user's DataFrame, with strings for column names."""
        if frame.columns.inferred_type != "string":
            frame = frame.set_axis([*map(str, frame)], axis=1)
        if frame.columns.has_duplicates:
            repeated = list(frame.columns[frame.columns.duplicated()])
            raise ValueError(f"The table repeats column names: {repeated}.")
        return cls(frame)

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.frame.shape[1] + len(self.sparse.names if self.sparse else ())

    def __getitem__(self, rows: Any) -> Self:
        """The rows at these positions, or under this mask. The list of notes is shared."""
        rows = rows[0] if isinstance(rows, tuple) else rows  # scikit-learn asks for [rows, ...].
        sparse = self.sparse and self.sparse._replace(values=self.sparse.values[rows])
        return replace(self, frame=self.frame.iloc[rows], sparse=sparse)

    def note(self, sentence: str, topic: str | None = None) -> None:
        """Add a note, unless one begins with `topic` already: batches must not repeat it."""
        if not any(note.startswith(topic or sentence) for note in self.notes):
            self.notes.append(sentence)

    def note_cells(self, topic: str, cells: pd.Series) -> None:
        """Note how many of a column's cells `topic` concerns, over all batches, and the first."""
        n_cells, example = len(cells), f"{quoted(cells.iloc[0])} in row {cells.index[0]}"
        for earlier in self.notes:
            if isinstance(earlier, _CountedNote) and earlier.startswith(topic):
                n_cells, example = n_cells + earlier.n_cells, earlier.example
                self.notes.remove(earlier)
                break
        note = _CountedNote(f"{topic}: {count(n_cells, 'cell')}, first {example}.")
        note.n_cells, note.example = n_cells, example
        self.notes.append(note)
