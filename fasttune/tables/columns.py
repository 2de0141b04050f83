"""From whatever a user passes to three blocks of numbers, without looking at the labels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing

_LARGEST = 1e100  # Its square is still finite.
_ISO_DATE = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?"


class Table(NamedTuple):
    """The same rows in each block. Any block may have no columns."""

    numbers: np.ndarray  # NaN where missing
    codes: np.ndarray  # categories, numbered from the commonest; -1 where missing
    wide: sparse.csr_array  # a sparse matrix as given, or the term counts of the texts
    raw: Any = None  # the input itself, for learners that prepare it themselves

    def take(self, rows: np.ndarray) -> Table:
        raw = None if self.raw is None else _safe_indexing(self.raw, rows)
        return Table(self.numbers[rows], self.codes[rows], self.wide[rows], raw)


@dataclass
class Column:
    name: str
    kind: str  # "number", "date", "category", "text", or "empty" if it tells nothing
    categories: list[str]


@dataclass
class Columns:
    """What the training table looked like, so that later rows are read in the same way."""

    layout: str  # "named", "positional", "sparse" or "texts"
    width: int
    columns: list[Column]
    vocabulary: list[str]

    @classmethod
    def learn(cls, X: Any) -> tuple[Columns, Table]:
        if sparse.issparse(X):
            learnt = cls("sparse", X.shape[1], [], [])
            return learnt, learnt.encode(X)
        frame, layout = _as_frame(X)
        if layout == "texts":
            columns = [Column("text", "text", [])]
        else:
            lone = frame.shape[1] == 1
            columns = [_describe(str(name), values, lone) for name, values in frame.items()]
        learnt = cls(layout, len(columns), columns, [])
        counts, learnt.vocabulary = learnt._count_terms(frame)
        if layout == "texts" and not learnt.vocabulary:
            raise ValueError("Every training text is empty.")
        return learnt, Table(*learnt._dense_blocks(frame), counts, X)

    @property
    def is_text(self) -> bool:
        return {column.kind for column in self.columns} - {"empty"} == {"text"}

    def encode(self, X: Any) -> Table:
        if self.layout == "sparse":
            wide = sparse.csr_array(X, dtype=np.float64, copy=True)
            self._check_width(wide.shape[-1])
            wide.sum_duplicates()
            wide.data = np.nan_to_num(_finite(wide.data))
            nothing = np.empty((wide.shape[0], 0), np.int32)
            return Table(nothing.astype(float), nothing, wide, sparse.csr_array(X))
        frame = self._aligned(X.toarray() if sparse.issparse(X) else X)
        counts, words = self._count_terms(frame)
        places = pd.Index(self.vocabulary).get_indexer(words)
        known = counts[:, np.flatnonzero(places >= 0)]
        counts = sparse.csr_array(
            (known.data, places[places >= 0][known.indices], known.indptr),
            shape=(len(frame), len(self.vocabulary)),
        )
        return Table(*self._dense_blocks(frame), counts, frame if self.layout == "named" else X)

    def _aligned(self, X: Any) -> pd.DataFrame:
        frame, layout = _as_frame(X, texts_expected=self.width == 1 and self.is_text)
        if self.layout != "named" or layout != "named":
            self._check_width(frame.shape[1])
            return frame
        names = [column.name for column in self.columns]
        if missing := [name for name in names if name not in frame.columns]:
            raise ValueError(f"X lacks columns that the model was fitted on: {missing[:20]}.")
        return frame[names]

    def _check_width(self, width: int) -> None:
        if width != self.width:
            raise ValueError(
                f"X has {width} features, but BanditSearchCV is expecting {self.width} features "
                "as input."
            )

    def _places(self, kind: str) -> list[int]:
        return [place for place, column in enumerate(self.columns) if column.kind == kind]

    def _dense_blocks(self, frame: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        numbers = [_numbers(frame.iloc[:, self._places("number")])]
        numbers += [_date_parts(frame.iloc[:, place]) for place in self._places("date")]
        places = self._places("category")
        codes = np.empty((len(frame), len(places)), np.int32)
        for i, place in enumerate(places):
            own_codes, names = _named_codes(frame.iloc[:, place])
            known = pd.Index(self.columns[place].categories).get_indexer(names)
            codes[:, i] = np.append(known, -1)[own_codes]
        return _finite(np.hstack(numbers)), codes

    def _count_terms(self, frame: pd.DataFrame) -> tuple[sparse.csr_array, list[str]]:
        texts = [_texts(frame.iloc[:, place]) for place in self._places("text")]
        if not texts:
            return sparse.csr_array((len(frame), 0)), []
        from fasttune.text.tokens import count_terms  # Tables without text never load Numba.

        return count_terms([" ".join(parts) for parts in zip(*texts, strict=True)])


def _as_frame(X: Any, texts_expected: bool = False) -> tuple[pd.DataFrame, str]:
    if isinstance(X, str | bytes):
        raise ValueError("X is a single string: pass a list of texts, such as [text].")
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        # As objects, a list's numbers stay numbers beside its strings.
        X = np.array(X, dtype=object) if isinstance(X, list | tuple) else np.asarray(X)
        if X.ndim == 1 and (texts_expected or any(isinstance(value, str) for value in X)):
            return pd.DataFrame({"text": X}), "texts"
        if X.ndim != 2:
            raise ValueError(
                f"X must be a table or a list of texts, but its shape is {X.shape}. "
                "Reshape your data with X.reshape(-1, 1) for one column or (1, -1) for one row."
            )
        X = pd.DataFrame(X)
    if not X.shape[1]:
        raise ValueError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if any(dtype.kind == "c" for dtype in X.dtypes):
        raise ValueError("Complex data not supported.")
    if X.columns.equals(pd.RangeIndex(X.shape[1])):
        return X, "positional"
    X = X.rename(columns=str) if X.columns.nlevels == 1 else X.set_axis([*map(str, X)], axis=1)
    if X.columns.has_duplicates:
        raise ValueError(f"X repeats column names: {list(X.columns[X.columns.duplicated()])}.")
    return X, "named"


def _describe(name: str, values: pd.Series, lone: bool) -> Column:
    if values.dtype.kind in "biufm":
        return Column(name, "number", [])
    if values.dtype.kind == "M":
        return Column(name, "date", [])
    codes, names = _named_codes(values)
    tally = pd.Series(np.bincount(codes + 1)[1:], names).groupby(level=0).sum()
    kind = _kind_of_strings(tally, isinstance(values.dtype, pd.CategoricalDtype), lone)
    commonest = tally.sort_values(ascending=False, kind="stable").index
    return Column(name, kind, list(commonest) if kind == "category" else [])


def _kind_of_strings(tally: pd.Series, declared_category: bool, lone: bool) -> str:
    """`tally` says how often each distinct string occurs."""
    if tally.empty:
        return "empty"
    strings = tally.index.to_series()
    sample = strings.iloc[:: len(strings) // 500 + 1]
    if not declared_category and all(
        pd.to_numeric(some, errors="coerce").notna().all() for some in (sample, strings)
    ):
        return "number"
    if sample.str.fullmatch(_ISO_DATE).all():
        return "date"
    varied = lone or len(tally) > min(100, tally.sum() / 2)
    words = _mean_words(sample)
    if (varied and words >= 1.5) or words >= 8:
        return "text"
    return "empty" if tally.max() == 1 and len(tally) > 20 else "category"  # identifiers


def _mean_words(strings: pd.Series) -> float:
    # Scripts without spaces take three bytes a character, and a word is about two characters.
    return float(
        np.mean([len(s.split()) + sum(c >= "\u0e00" for c in s[:50]) / 2 for s in strings])
    )


def _named_codes(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    try:
        codes, distinct = pd.factorize(values)
    except TypeError as error:
        raise TypeError(
            f"In column {values.name!r}, each argument must be a string or a number: {error}."
        ) from None
    return codes, [_category_name(value) for value in distinct]


def _category_name(value: Any) -> str:
    # One gap turns a column of integers into floats, and 1.0 must still be the category 1.
    if isinstance(value, float | np.floating | bool | np.bool_) and float(value).is_integer():
        return str(int(value))
    return str(value)


def _texts(values: pd.Series) -> list[str]:
    gaps = values.isna().tolist()
    return ["" if gap else str(text) for text, gap in zip(values.tolist(), gaps, strict=True)]


def _numbers(frame: pd.DataFrame) -> np.ndarray:
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        return frame.to_numpy(np.float64, na_value=np.nan)
    return np.column_stack([_number_column(values) for _, values in frame.items()])


def _number_column(values: pd.Series) -> np.ndarray:
    if values.dtype.kind == "m":
        values = values.dt.total_seconds()
    elif values.dtype.kind not in "biuf":
        values = values.astype(object).where(values.notna() & (values != ""), np.nan)
    try:
        return values.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {values.name!r} held numbers in training: {error}.") from None


def _date_parts(values: pd.Series) -> np.ndarray:
    if values.dtype.kind != "M":
        values = values.astype(object)
    dates = pd.to_datetime(values, utc=True, format="ISO8601", errors="coerce")
    seconds = (dates - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
    parts = seconds, dates.dt.month, dates.dt.day_of_week, dates.dt.hour
    return np.column_stack([part.to_numpy(np.float64, na_value=np.nan) for part in parts])


def _finite(numbers: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(numbers), numbers.clip(-_LARGEST, _LARGEST), np.nan)
