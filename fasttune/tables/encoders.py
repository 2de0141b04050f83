"""The forms in which learners get a table. Each is learnt from training rows alone."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.extmath import row_norms

from fasttune.tables.columns import Table
from fasttune.tables.splits import strata

PREPARATIONS = {
    "scaled": "standardised numbers, one-hot categories, TF-IDF",
    "squashed": "as scaled, after asinh has pulled in long tails",
    "top": "as squashed, with only the sparse columns that tell most about the label",
    "unit": "every column between 0 and 1",
    "plain": "numbers on a robust scale, one-hot categories, sparse columns unweighted",
    "ordinal": "as plain, with one column of codes for each category",
    "dense": "as plain, with the few sparse columns that tell most about the label, made dense",
    "mixed": "gaps and categories as they are, in a DataFrame",
    "counts": "the term counts alone",
    "text": "counts of words, pairs and character n-grams, and other columns as squashed",
    "encoded text": "as text, with the sentence encoder's vectors",
    "embedding": "the sentence encoder's vectors alone",
    "raw": "the input as it was given",
}
NEED_GRAMS, NEED_ENCODER = {"text", "encoded text"}, {"encoded text", "embedding"}
MAX_LEVELS = 64
_MOST_SHARES = 16  # columns of class shares for one column of categories
_PRIOR_ROWS = 1  # how many rows the overall shares count as, in those of a category
_TOP_COLUMNS = 1000
DENSE_COLUMNS = 200
_LIMIT = 1e6  # far inside float32, even squared and summed


@dataclass
class TextRows:
    """What the preparations "text" and "encoded text" give."""

    counts: list[sparse.csr_array]  # uint8: words, word pairs and character n-grams
    embeddings: np.ndarray  # with no columns for "text"
    others: np.ndarray  # the columns that are not texts

    @classmethod
    def of_words(cls, counts: sparse.csr_array) -> TextRows:
        nothing = np.empty((counts.shape[0], 0), np.float32)
        return cls([as_bytes(counts)], nothing, nothing)

    @property
    def nbytes(self) -> int:
        return sum(5 * block.nnz for block in self.counts) + self.embeddings.nbytes


@dataclass
class Preparation:
    kind: str
    varying: np.ndarray  # the number columns that are used
    gappy: np.ndarray  # the number columns that also get a column "is missing"
    medians: np.ndarray
    spreads: np.ndarray
    offsets: np.ndarray
    scales: np.ndarray
    levels: list[np.ndarray]  # for each category column, the codes that get a column
    wide_columns: np.ndarray
    wide_weights: np.ndarray
    tfidf: bool
    # For each category column, from a code to its rank by frequency in the training rows, or -1.
    # Each ends with a -1 for codes past its end. Format 1 has none, and uses the codes.
    ranks: list[np.ndarray] = field(default_factory=list)
    # For each category column with too many values for one-hot, each rank's shares of the classes.
    # The last row is for a missing or unseen value. Other columns have an array of no columns.
    shares: list[np.ndarray] = field(default_factory=list)

    @classmethod
    def learn(cls, kind: str, table: Table, y: np.ndarray) -> Preparation:
        gaps = np.isnan(table.numbers)
        gap_counts = gaps.sum(axis=0)
        ordered = np.sort(table.numbers, axis=0)  # Gaps come last.
        last, every = np.maximum(len(y) - gap_counts - 1, 0), np.arange(gaps.shape[1])
        varying = np.flatnonzero(ordered[0] < ordered[last, every])
        medians = ordered[last // 2, every][varying]
        deviations = np.nan_to_num(table.numbers[:, varying] - medians)
        spreads = (ordered[last - last // 4, every] - ordered[last // 4, every])[varying]
        spreads = np.where(spreads > 0, spreads, np.abs(deviations).mean(axis=0))
        offsets, scales = _offsets_and_scales(kind, _bounded(kind, deviations / spreads))
        ranks = [_ranks(codes) for codes in table.codes.T]
        ranked = _ranked(table.codes, ranks).T
        return cls(
            kind,
            varying,
            np.flatnonzero((gap_counts > 0) & (gap_counts < len(y))),
            medians,
            spreads,
            offsets,
            scales,
            [_levels(kind, codes) for codes in ranked],
            *_weigh_wide(kind, table.wide, y),
            ranks,
            [_class_shares(kind, codes, y) for codes in ranked],
        )

    def apply(self, table: Table, y: np.ndarray | None = None) -> Any:
        """Pass `y` with the training rows, so that no row is encoded with its own label."""
        if self.kind == "raw":
            return table.raw
        if self.kind == "counts":
            return _narrow_indices(table.wide)
        if self.kind == "embedding":
            return table.embeddings
        table = table._replace(codes=_ranked(table.codes, self.ranks))
        if self.kind == "mixed" and not len(self.wide_columns):
            return self._frame(table)
        blocks = [*self._numbers(table), *self._categories(table), *self._shares(table, y)]
        dense = np.hstack(blocks, dtype=np.float32)
        if self.kind in NEED_GRAMS:
            return self._text_rows(table, dense)
        if not len(self.wide_columns):
            return dense if dense.shape[1] else np.zeros((len(dense), 1), np.float32)
        wide = self._wide(table)
        if self.kind == "dense":
            return np.hstack([dense, wide.toarray()])
        return _narrow_indices(sparse.hstack([dense, wide], "csr") if dense.shape[1] else wide)

    def _numbers(self, table: Table) -> list[np.ndarray]:
        deviations = table.numbers[:, self.varying] - self.medians
        deviations[np.isnan(deviations)] = 0
        values = (_bounded(self.kind, deviations / self.spreads) - self.offsets) / self.scales
        if self.kind == "unit":
            values = values.clip(0, 1)
        return [values, np.isnan(table.numbers[:, self.gappy])]

    def _categories(self, table: Table) -> list[np.ndarray]:
        if self.kind == "ordinal":
            return [table.codes]
        blocks = []
        for codes, levels in zip(table.codes.T, self.levels, strict=True):
            blocks.append(codes[:, None] == levels)
            if len(levels) == MAX_LEVELS:  # Trees can still tell the rarer ones apart.
                blocks.append(1 / np.log2(codes[:, None] + 3))
        return blocks

    def _shares(self, table: Table, y: np.ndarray | None) -> list[np.ndarray]:
        return [
            shares[codes] if y is None else _shares_so_far(codes, y)
            for codes, shares in zip(table.codes.T, self.shares, strict=False)
            if shares.size
        ]

    def _wide(self, table: Table) -> sparse.csr_array:
        wide = table.wide[:, self.wide_columns].astype(np.float64)
        if self.tfidf:
            wide.data = np.log1p(wide.data)
        wide.data = (wide.data * self.wide_weights[wide.indices]).clip(-_LIMIT, _LIMIT)
        if self.tfidf:  # Importing scikit-learn's `normalize` would take half a second.
            lengths = row_norms(wide)
            wide.data /= np.repeat(np.where(lengths > 0, lengths, 1), np.diff(wide.indptr))
        return wide.astype(np.float32)

    def _text_rows(self, table: Table, others: np.ndarray) -> TextRows:
        embeddings = others[:, :0] if self.kind == "text" else np.asarray(table.embeddings)
        return TextRows([as_bytes(table.wide), *table.grams], embeddings, others)

    def _frame(self, table: Table) -> pd.DataFrame:
        categories = [
            pd.Series(pd.Categorical.from_codes(pd.Index(levels).get_indexer(codes), levels))
            for codes, levels in zip(table.codes.T, self.levels, strict=True)
        ]
        return pd.concat([pd.DataFrame(table.numbers), *categories], axis=1, ignore_index=True)


def _bounded(kind: str, values: np.ndarray) -> np.ndarray:
    is_squashed = kind in ("squashed", "top", *NEED_GRAMS)
    return np.arcsinh(values) if is_squashed else values.clip(-_LIMIT, _LIMIT)


def _offsets_and_scales(kind: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if kind == "unit":
        return values.min(axis=0), np.ptp(values, axis=0)
    if kind in ("plain", "ordinal", "dense"):
        return np.zeros(values.shape[1]), np.ones(values.shape[1])
    return values.mean(axis=0), values.std(axis=0)


def _ranks(codes: np.ndarray) -> np.ndarray:
    sizes = np.bincount(codes + 1, minlength=1)[1:]
    # Ties fall at random. In the order of their names, values that occur once would pass for a
    # scale, out of bag, though no new row will have them.
    shuffled = np.random.default_rng(0).permutation(len(sizes))
    ranks = shuffled[np.argsort(-sizes[shuffled], kind="stable")].argsort()
    return np.append(np.where(sizes > 0, ranks, -1), -1).astype(np.int32)


def _ranked(codes: np.ndarray, ranks: list[np.ndarray]) -> np.ndarray:
    ranked = codes.copy()
    for column, rank_of in zip(ranked.T, ranks, strict=False):
        column[:] = rank_of[np.minimum(column, len(rank_of) - 1)]
    return ranked


def _class_marks(y: np.ndarray) -> np.ndarray:
    """(rows, marks) ones and zeros that tell the classes apart: one-hot, or random for many."""
    if y.ndim == 2:  # Sets of labels: the commonest ones.
        return y[:, np.argsort(-y.sum(axis=0), kind="stable")[:_MOST_SHARES]].astype(int)
    n_classes = y.max() + 1
    if n_classes > _MOST_SHARES:
        return np.random.default_rng(0).integers(2, size=(n_classes, _MOST_SHARES))[y]
    return (y[:, None] == np.arange(n_classes == 2, n_classes)).astype(int)


def _class_shares(kind: str, ranks: np.ndarray, y: np.ndarray) -> np.ndarray:
    n_levels = ranks.max(initial=-1) + 1
    if n_levels <= MAX_LEVELS or kind in ("raw", "counts"):
        return np.zeros((0, 0), np.float32)
    marks, places = _class_marks(y), ranks % (n_levels + 1)
    sums = np.column_stack([np.bincount(places, mark, n_levels + 1) for mark in marks.T])
    sizes = np.bincount(places, minlength=n_levels + 1)
    return _smoothed(sums, sizes, marks).astype(np.float32)


def _shares_so_far(ranks: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each row, the class shares among the earlier rows of its category, in a random order.

    With all the other rows instead, a tree could work out a row's label from what is missing.
    This is CatBoost's ordered encoding (Prokhorenkova and others, 2018).
    """
    marks, shuffled = _class_marks(y), np.random.default_rng(0).permutation(len(y))
    order = shuffled[np.argsort(ranks[shuffled], kind="stable")]
    starts = np.searchsorted(ranks[order], ranks[order])
    before = marks[order].cumsum(axis=0) - marks[order]
    return _smoothed(before - before[starts], np.arange(len(y)) - starts, marks)[order.argsort()]


def _smoothed(sums: np.ndarray, sizes: np.ndarray, marks: np.ndarray) -> np.ndarray:
    return (sums + _PRIOR_ROWS * marks.mean(axis=0)) / (sizes[:, None] + _PRIOR_ROWS)


def _levels(kind: str, codes: np.ndarray) -> np.ndarray:
    seen = np.unique(codes)
    if kind == "mixed":
        return seen[seen >= 0]
    return seen[1:] if len(seen) <= 2 else seen[:MAX_LEVELS]  # Of two, one column says it all.


def _weigh_wide(
    kind: str, wide: sparse.csr_array, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The sparse columns to keep, their weights, and whether they are treated as term counts."""
    if kind in NEED_GRAMS | NEED_ENCODER:
        return np.zeros(0, np.intp), np.zeros(0), False
    frequencies = np.bincount(wide.indices[wide.data != 0], minlength=wide.shape[1])
    kept = np.flatnonzero(frequencies)
    if kind in ("plain", "ordinal") and len(kept) > _TOP_COLUMNS and frequencies.max() > 2:
        kept = np.flatnonzero(frequencies > 2)  # A tree would mostly draw columns of zeros.
    room = {"top": _TOP_COLUMNS, "mixed": _TOP_COLUMNS, "dense": DENSE_COLUMNS}.get(kind)
    if room and len(kept) > room:
        kept = np.sort(kept[np.argsort(-_chi_squared(wide[:, kept], strata(y)))[:room]])
    if not len(kept):
        return kept, np.zeros(0), False
    if kind in ("scaled", "squashed", "top") and wide.data.min() >= 0 and wide.shape[1] > 100:
        return kept, 1 + np.log((1 + len(y)) / (1 + frequencies[kept])), True
    return kept, 1 / abs(wide).max(axis=0).toarray().ravel()[kept], False


def _chi_squared(wide: sparse.csr_array, y: np.ndarray) -> np.ndarray:
    """For each column, how unevenly its entries fall among the classes."""
    by_class = sparse.csr_array((np.ones(len(y)), (y, np.arange(len(y))))) @ (wide != 0)
    totals = by_class.sum(axis=0)
    return (len(y) / np.bincount(y).clip(1)) @ by_class.power(2) / totals - totals


def as_bytes(counts: sparse.csr_array) -> sparse.csr_array:
    """Counts stop at 255, where their logarithm has all but stopped rising."""
    parts = counts.data.clip(max=255).astype(np.uint8), counts.indices, counts.indptr
    return sparse.csr_array(parts, shape=counts.shape)


def _narrow_indices(matrix: Any) -> sparse.csr_array:
    """scikit-learn's trees and SVMs take only 32-bit indices."""
    parts = matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return sparse.csr_array(parts, shape=matrix.shape)
