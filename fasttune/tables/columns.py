"""From whatever a user passes to three blocks of numbers, without looking at the labels."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

from fasttune.tables.cells import Cells, SparseColumns
from fasttune.tables.column_types import COUNTER, EMPTY, Column, infer_column
from fasttune.tables.names import find_columns
from fasttune.tables.parsing import as_text
from fasttune.wording import listing

_LARGEST = 1e100  # Its square is still finite.
_NOT_THE_CALLER = (str(Path(__file__).parents[1]), contextlib.__file__.removesuffix(".py"))
_DATE_PARTS = 4  # seconds since 1970, month, weekday and hour


class Table(NamedTuple):
    """The same rows in each block. Any block may have no columns."""

    numbers: np.ndarray  # NaN where missing
    codes: np.ndarray  # places among each column's categories; -1 where missing
    wide: sparse.csr_array  # a sparse matrix as given, or the term counts of the texts
    raw: Any = None  # the input itself, for learners that prepare it themselves
    texts: list[str] | None = None  # for `TextFeatures`, which makes the next two from them
    grams: tuple[sparse.csr_array, ...] = ()  # counts of word pairs and of character n-grams
    embeddings: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> Table:
        raw = None if self.raw is None else _safe_indexing(self.raw, rows)
        blocks = self.numbers[rows], self.codes[rows], self.wide[rows]
        embeddings = None if self.embeddings is None else self.embeddings[rows]
        return Table(*blocks, raw, None, tuple(counts[rows] for counts in self.grams), embeddings)


@dataclass(kw_only=True)
class TypedCells(Cells):
    """Cells that `columns` has read. A model that is fitted on them keeps those column types."""

    columns: Columns


@dataclass
class Columns:
    """What the training table looked like, so that later rows are read in the same way.

    X may be `Cells`, a DataFrame, an array, a sparse matrix or texts. `Cells` collect the notes on
    how they were read. For any other X the notes are warnings.
    """

    layout: str  # "named", "positional", "sparse" or "texts"
    width: int
    columns: list[Column]  # none for a bare sparse matrix or a list of texts
    vocabulary: list[str] = field(default_factory=list)
    sparse_names: list[str] = field(default_factory=list)  # of a sparse ARFF file

    @classmethod
    def of_texts(cls, names: Sequence[str] = ()) -> Columns:
        """Columns that are joined into one text."""
        return cls("texts", 1, [Column(name, "text") for name in names])

    @classmethod
    def infer(cls, X: Any, known: Mapping[str, Column] | None = None) -> Columns:
        """Type every column that is not `known`, leaving out those with nothing to learn from."""
        if isinstance(X, TypedCells):
            used = X.columns._used
            width = len(used) if X.columns.layout == "named" else X.columns.width
            return replace(X.columns, width=width, columns=used)
        if sparse.issparse(X):
            return cls("sparse", X.shape[1], [])
        with _as_cells(X) as (cells, layout):
            if layout == "texts":
                return cls.of_texts()
            columns = [
                (known or {}).get(str(name)) or infer_column(values, cells)
                for name, values in cells.frame.items()
            ]
            if layout == "positional" and all(column.reason == COUNTER for column in columns):
                columns = [Column(column.name, "number") for column in columns]
            for column in columns:
                if cells.sparse and column.kind in ("text", "date"):
                    column.kind, column.reason = "unused", "texts or dates beside a sparse matrix"
            _report_unused(columns, cells, even_empty=isinstance(X, Cells))
        if cells.sparse:
            dense = sum(len(c.categories) or 1 for c in columns if c.kind != "unused")
            return cls("sparse", len(cells.sparse.names) + dense, columns, [], cells.sparse.names)
        learnt = cls(layout, len(columns), columns)
        return cls("texts", 1, columns) if learnt.is_text and isinstance(X, Cells) else learnt

    @classmethod
    def learn(cls, X: Any) -> tuple[Columns, Table]:
        learnt = cls.infer(X)
        table = learnt._encode(X, learning=True)
        if learnt.layout == "texts" and not learnt.vocabulary:
            raise ValueError("Every training text is empty.")
        return learnt, table

    @cached_property
    def _used(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "unused"]

    @cached_property
    def names(self) -> list[str]:
        """The columns that are read."""
        return [column.name for column in self._used]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """For each kind, where its columns stand among those that are read."""
        kinds = "number", "date", "category", "text"
        return {k: [i for i, c in enumerate(self._used) if c.kind == k] for k in kinds}

    @property
    def is_text(self) -> bool:
        return self.layout == "texts" or 0 < len(self._places["text"]) == len(self.names)

    @property
    def has_text(self) -> bool:
        return self.layout == "texts" or bool(self._places["text"])

    def read(self, X: Any) -> TypedCells:
        """The columns that are used, as numbers, dates, categories and texts."""
        with self._found(X) as (frame, cells):
            found = zip(self._used, frame.items(), strict=True)
            typed = {column.name: column.read(values, cells) for column, (_, values) in found}
        frame = pd.DataFrame(typed, frame.index, copy=False)
        return TypedCells(frame, self._sparse_part(cells), cells.notes, columns=self)

    def texts(self, X: Any) -> list[str]:
        """Each row's text columns, joined."""
        with self._found(X) as (frame, cells):
            return self._texts(frame, cells)

    def encode(self, X: Any) -> Table:
        return self._encode(X, learning=False)

    def _encode(self, X: Any, learning: bool) -> Table:
        if type(X) is Cells:
            X = self.read(X)
        if self.layout == "sparse":
            return self._encode_sparse(X)
        if _is_matrix(X) and len(self._places["number"]) == len(self.columns) == X.shape[1]:
            codes, wide = np.empty((len(X), 0), np.int32), sparse.csr_array((len(X), 0))
            return Table(_finite(X.astype(np.float64)), codes, wide, X)
        with self._found(X) as (frame, cells):
            numbers, places = self._numbers(frame, cells), self._places["category"]
            codes = np.empty((len(frame), len(places)), np.int32)
            for i, place in enumerate(places):
                codes[:, i] = self._used[place].codes(frame[frame.columns[place]], cells)
            texts = self._texts(frame, cells) if self.has_text else None
        wide = sparse.csr_array((len(frame), 0)) if texts is None else self._count(texts, learning)
        raw = texts if self.layout == "texts" else self._raw(X, cells)
        return Table(numbers, codes, wide, raw, texts)

    def with_counts(self, X: TypedCells, counts: Any, texts: list[str] | None) -> Table:
        """As `encode`, for a caller who has counted the words of the texts already."""
        if texts is None:
            return self.encode(X)
        others = [column for column in self._used if column.kind != "text"]
        if not others:
            nothing = np.empty((len(X), 0), np.int32)
            return Table(nothing.astype(float), nothing, counts, texts)
        return Columns("named", len(others), others).encode(X)._replace(wide=counts)

    def values(self, table: Table) -> dict[str, np.ndarray]:
        """Each column of numbers, dates or categories in an encoded table, as one array."""
        n_numbers = len(self._places["number"])
        blocks = {
            "number": table.numbers[:, :n_numbers],
            "date": table.numbers[:, n_numbers::_DATE_PARTS],
            "category": table.codes,
        }
        return {
            self._used[place].name: values
            for kind, block in blocks.items()
            for place, values in zip(self._places[kind], block.T, strict=False)
        }

    def _raw(self, X: Any, cells: Cells) -> Any:
        """X with training's columns in training's order, unused ones included."""
        if self.layout != "named" or not isinstance(X, pd.DataFrame | Cells):
            return X
        names, frame = [column.name for column in self.columns], cells.frame
        return frame if frame.columns.tolist() == names else frame.filter(names)

    @contextlib.contextmanager
    def _found(self, X: Any) -> Iterator[tuple[pd.DataFrame, Cells]]:
        """The columns of X that are read, in training's order, and the cells that take notes."""
        with _as_cells(X.toarray() if sparse.issparse(X) else X, self.is_text) as (cells, layout):
            frame = cells.frame
            by_name = layout == "named" and self.layout != "positional" and bool(self.columns)
            # A DataFrame of one column stands for a list of texts, whatever the column's name.
            one_text = self.layout == "texts" and frame.shape[1] == 1 and not isinstance(X, Cells)
            if layout == "texts" and self.is_text:
                yield frame, cells
            elif (by_name and not (one_text and len(self.names) == 1)) or self.sparse_names:
                same = frame.columns.tolist() == self.names
                yield frame if same else frame[find_columns(cells, self.names)], cells
            else:
                self._check_width(frame.shape[1])
                used = [column.kind != "unused" for column in self.columns]
                yield frame if all(used) or self.layout == "texts" else frame.loc[:, used], cells

    def _check_width(self, width: int) -> None:
        if width != self.width:
            raise ValueError(
                f"X has {width} features, but BanditSearchCV is expecting {self.width} features "
                "as input."
            )

    def _numbers(self, frame: pd.DataFrame, cells: Cells) -> np.ndarray:
        def read(place: int) -> np.ndarray:
            return self._used[place].read(frame.iloc[:, place], cells)

        places = self._places["number"]
        part = frame if len(places) == frame.shape[1] else frame.take(places, axis=1)
        if all(dtype.kind in "biuf" for dtype in part.dtypes):
            blocks = [part.to_numpy(np.float64, na_value=np.nan)]
        else:
            blocks = [*map(read, places)]
        blocks += [_date_parts(read(place)) for place in self._places["date"]]
        return _finite(np.column_stack(blocks))

    def _texts(self, frame: pd.DataFrame, cells: Cells) -> list[str]:
        if frame.shape[1] == 1 and (self.layout == "texts" or len(self.names) > 1):
            return as_text(frame.iloc[:, 0]).tolist()
        read = (self._used[i].read(frame.iloc[:, i], cells) for i in self._places["text"])
        rows = zip(*(as_text(pd.Series(values)).tolist() for values in read), strict=True)
        return ["\n".join(filter(None, parts)) for parts in rows]

    def _count(self, texts: list[str], learning: bool) -> sparse.csr_array:
        from fasttune.tables import tokens  # Tables without text never load Numba.

        if not learning:
            return tokens.count_known_terms(texts, None, self._column_of_word)
        counts, self.vocabulary = tokens.count_terms(texts)
        return counts

    @cached_property
    def _column_of_word(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.vocabulary)}

    def _sparse_part(self, cells: Cells) -> SparseColumns | None:
        if self.layout != "sparse" or (cells.sparse and cells.sparse.names == self.sparse_names):
            return cells.sparse
        if not (cells.sparse and self.sparse_names):
            raise ValueError("the model was trained on a sparse matrix or ARFF file, and needs one")
        positions = pd.Index(cells.sparse.names).get_indexer(self.sparse_names)
        if missing := [self.sparse_names[i] for i in np.flatnonzero(positions < 0)]:
            raise ValueError(f"there is no column {listing(missing)}")
        return SparseColumns(cells.sparse.values[:, positions], self.sparse_names)

    def _encode_sparse(self, X: Any) -> Table:
        if isinstance(X, Cells) and X.sparse:
            dense = [sparse.csr_array(pd.get_dummies(X.frame, dtype=float))] if self.names else []
            X = sparse.hstack([X.sparse.values, *dense], "csr")
        wide = sparse.csr_array(X, dtype=np.float64, copy=True)
        self._check_width(wide.shape[-1])
        wide.sum_duplicates()
        wide.data = np.nan_to_num(_finite(wide.data))
        nothing = np.empty((wide.shape[0], 0), np.int32)
        return Table(nothing.astype(float), nothing, wide, sparse.csr_array(X))


def _is_matrix(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf"


@contextlib.contextmanager
def _as_cells(X: Any, texts_expected: bool = False) -> Iterator[tuple[Cells, str]]:
    """X as cells, and its layout. Notes that the caller could not see become warnings."""
    if isinstance(X, Cells):
        yield X, "named"
        return
    frame, layout = _as_frame(X, texts_expected)
    yield (cells := Cells.of(frame)), layout
    for note in cells.notes:
        warnings.warn(str(note), skip_file_prefixes=_NOT_THE_CALLER)


def _as_frame(X: Any, texts_expected: bool) -> tuple[pd.DataFrame, str]:
    if isinstance(X, str | bytes):
        raise ValueError("X is a single string: pass a list of texts, such as [text].")
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        # As objects, a list's numbers stay numbers beside its strings.
        X = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
        if X.ndim == 1 and (texts_expected or any(isinstance(value, str) for value in X)):
            return pd.DataFrame({"text": X}, dtype=object), "texts"
        if X.ndim != 2:
            raise ValueError(
                f"X must be a table or a list of texts, but its shape is {X.shape}. "
                "Reshape your data with X.reshape(-1, 1) for one column or (1, -1) for one row."
            )
        X = pd.DataFrame(X, copy=False).infer_objects()
    if not X.shape[1]:
        raise ValueError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if any(dtype.kind == "c" for dtype in X.dtypes):
        raise ValueError("Complex data not supported.")
    return X, "positional" if X.columns.equals(pd.RangeIndex(X.shape[1])) else "named"


def _report_unused(columns: list[Column], cells: Cells, even_empty: bool) -> None:
    left_out: dict[str, list[str]] = {}
    for column in columns:
        if column.kind == "unused":
            left_out.setdefault(column.reason, []).append(column.name)
    reasons = [f"{listing(names, 8)} ({reason})" for reason, names in left_out.items()]
    if not cells.sparse and all(column.kind == "unused" for column in columns):
        found = "; ".join(reasons) or "the label is the only column"
        raise ValueError(f"There is nothing to learn from: {found}.")
    for reason, sentence in zip(left_out, reasons, strict=True):
        if even_empty or reason != EMPTY:  # Nothing is lost with it, so it earns no warning.
            cells.note(f"Left out {sentence}.")


def _date_parts(dates: np.ndarray) -> np.ndarray:
    index = pd.DatetimeIndex(dates)
    seconds = (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return np.column_stack([seconds, index.month, index.day_of_week, index.hour])


def _finite(numbers: np.ndarray) -> np.ndarray:
    """Turn infinities into gaps and cap the rest, in place."""
    if not (np.abs(numbers) <= _LARGEST).all():
        numbers[np.isinf(numbers)] = np.nan
        numbers.clip(-_LARGEST, _LARGEST, out=numbers)
    return numbers
