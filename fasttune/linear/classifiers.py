"""Linear classifiers of `TextRows`. They weigh the counts themselves, and keep plain arrays."""

from collections.abc import Callable
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from fasttune.linear.lanes import CLASSES_AT_ONCE
from fasttune.linear.naive_bayes import column_scales, naive_bayes_weights
from fasttune.linear.solver import solve
from fasttune.linear.tfidf import joined_tfidf
from fasttune.tables.encoders import TextRows
from fasttune.tables.tokens import document_frequencies

# Weights are kept as 16-bit multiples of a unit. This one moves a margin by about 0.0005.
_FINEST_UNIT = 2**-10
_INTERCEPT = 0.3  # its column; at 1 it takes much of each step, and the descent needs more passes
type _Trainer = Callable[[np.ndarray], np.ndarray]  # from 16 classes' members to their weights


class _TextLinear(ClassifierMixin, BaseEstimator):
    """One class against the rest, or one label of an indicator matrix.

    Each kind of count becomes sublinear TF-IDF, with rows as long as its parameter says.
    """

    words: float
    pairs: float
    characters: float
    idf_power = 1.0

    def fit(self, X: TextRows, y: np.ndarray) -> Self:
        self.is_multilabel_, self.intercept_scaling_ = y.ndim == 2, _INTERCEPT
        self.classes_ = np.arange(y.shape[1]) if y.ndim == 2 else np.unique(y)
        frequencies = [document_frequencies(b.indices, b.shape[1]) for b in self._blocks(X)[0]]
        self.idfs_ = [
            ((df > 0) * (1 + np.log((1 + len(y)) / (1 + df))) ** self.idf_power).astype(np.float32)
            for df in frequencies
        ]
        self.means_ = self._dense(X).mean(axis=0)  # Centred columns converge sooner.
        rows = self._rows(X)
        train = self._trainer(rows, np.concatenate([np.zeros(0, np.int32), *frequencies]))
        is_binary = y.ndim == 1 and len(self.classes_) == 2
        wanted = self.classes_[1:] if is_binary else self.classes_
        self.weights_ = np.empty((rows.shape[1], len(wanted)), np.int16)
        self.units_ = np.empty(len(wanted))
        for start in range(0, len(wanted), CLASSES_AT_ONCE):
            some = slice(start, start + CLASSES_AT_ONCE)
            lanes = np.resize(wanted[some], CLASSES_AT_ONCE)  # Spare lanes repeat a class.
            members = y[:, lanes] if y.ndim == 2 else y[:, None] == lanes
            weights = train(np.ascontiguousarray(members, np.float32))
            unit = max(_FINEST_UNIT, float(max(weights.max(), -weights.min())) / 32_000)
            weights /= unit
            self.weights_[:, some] = np.rint(weights, out=weights)[:, : len(wanted[some])]
            self.units_[some] = unit
        return self

    def decision_function(self, X: TextRows) -> np.ndarray:
        """(rows, classes) margins, or only the second's of two classes."""
        rows, weights = self._rows(X), self.weights_
        if rows.nnz < len(weights):  # The same sums, without converting every weight.
            entries = rows.data, np.arange(rows.nnz), rows.indptr
            rows, weights = (
                sparse.csr_array(entries, (rows.shape[0], rows.nnz)),
                weights[rows.indices],
            )
        margins = rows @ weights.astype(np.float32) * self.units_
        return margins[:, 0] if margins.shape[1] < len(self.classes_) else margins

    def predict(self, X: TextRows) -> np.ndarray:
        margins = self.decision_function(X)
        if self.is_multilabel_:
            return (margins > 0).astype(int)
        return self.classes_[margins.argmax(axis=1) if margins.ndim == 2 else 1 * (margins > 0)]

    def _blocks(self, X: TextRows) -> tuple[list[sparse.csr_array], list[float]]:
        lengths = self.words, self.pairs, self.characters
        used = [place for place, length in enumerate(lengths) if length]
        return [X.counts[place] for place in used], [lengths[place] for place in used]

    def _rows(self, X: TextRows) -> sparse.csr_array:
        """The last column is the intercept's."""
        (blocks, lengths), dense = self._blocks(X), self._dense(X) - self.means_
        dense = np.column_stack([dense, np.full(len(dense), self.intercept_scaling_, np.float32)])
        return joined_tfidf(blocks, self.idfs_, lengths, dense)

    def _dense(self, X: TextRows) -> np.ndarray:
        return X.others[:, :0]

    def _trainer(self, rows: sparse.csr_array, frequencies: np.ndarray) -> _Trainer:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class TextSVM(_TextLinear):
    """A linear SVM with squared hinge loss, as `LinearSVC(intercept_scaling=0.3)`.

    Parameters
    ----------
    C : float
    words, pairs, characters, embedding, others : float
        The length of a row in each kind of column. At 0 those columns are left out.
    idf_power : float
    ratio_power : float
        Each class sees an n-gram multiplied by its naive Bayes log-ratio to this power, after Wang
        and Manning (2012). At 0 it is a plain SVM.
    smoothing : float
        The texts that are imagined on each side of that ratio.
    """

    def __init__(
        self,
        C: float = 0.7,
        words: float = 0.7,
        pairs: float = 0.7,
        characters: float = 1.0,
        embedding: float = 1.0,
        others: float = 1.0,
        idf_power: float = 1.0,
        ratio_power: float = 0.0,
        smoothing: float = 2.0,
    ) -> None:
        self.C = C
        self.words = words
        self.pairs = pairs
        self.characters = characters
        self.embedding = embedding
        self.others = others
        self.idf_power = idf_power
        self.ratio_power = ratio_power
        self.smoothing = smoothing

    def _dense(self, X: TextRows) -> np.ndarray:
        others = self.others / max(X.others.shape[1], 1) ** 0.5
        return np.hstack([self.embedding * X.embeddings, others * X.others])

    def _trainer(self, rows: sparse.csr_array, frequencies: np.ndarray) -> _Trainer:
        if not self.ratio_power:
            return lambda members: solve(rows, members, self.C)
        present = sparse.csr_array((np.ones_like(rows.data), rows.indices, rows.indptr), rows.shape)
        settings = frequencies, self.ratio_power, self.smoothing
        return lambda members: solve(
            rows, members, self.C, column_scales(present, members, *settings)
        )


class TextNaiveBayes(_TextLinear):
    """Multinomial naive Bayes on TF-IDF, of each class against its complement."""

    def __init__(
        self, alpha: float = 0.1, words: float = 0.7, pairs: float = 0.7, characters: float = 1.0
    ) -> None:
        self.alpha = alpha
        self.words = words
        self.pairs = pairs
        self.characters = characters

    def _trainer(self, rows: sparse.csr_array, frequencies: np.ndarray) -> _Trainer:
        totals = np.ones(rows.shape[0], np.float32) @ rows
        return lambda members: naive_bayes_weights(rows, members, totals, self.alpha)
