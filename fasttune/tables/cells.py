"""A table as it was read, before any column is given a meaning."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array


class SparseColumns(NamedTuple):
    values: csr_array
    names: list[str]


@dataclass
class Cells:
    """Rows of a file.

    `frame` holds the cells as typed: strings from CSV, the file's own types otherwise. Its index
    is each row's line or row number in the file. The numbers of a wide sparse ARFF file are in
    `sparse` instead. `notes` are sentences for the user; functions that take a table add to them.
    """

    frame: pd.DataFrame
    sparse: SparseColumns | None = None
    notes: list[str] = field(default_factory=list)
    # The decimal mark, if the file's first rows show it.
    decimal: str | None = None
    # The column that holds the class by the format's own custom.
    usual_label: str | None = None

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: np.ndarray) -> Cells:
        """The rows at these positions, or under this mask. The list of notes is shared."""
        sparse = self.sparse and self.sparse._replace(values=self.sparse.values[rows])
        return replace(self, frame=self.frame.iloc[rows], sparse=sparse)

    def note(self, sentence: str, topic: str | None = None) -> None:
        """Add a note, unless one begins with `topic` already: batches must not repeat it."""
        if not any(note.startswith(topic or sentence) for note in self.notes):
            self.notes.append(sentence)
