"""The nearest-neighbour classifier on BM25 similarity."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from operator import is_
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed, effective_n_jobs
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    validate_data,
)

from fasttune.tables.cells import Cells
from fasttune.tables.columns import Columns
from fasttune.tables.labels import encode_labels
from fasttune.tables.tokens import count_known_terms, count_terms
from fasttune.tables.words import StopWords, Tokenizer
from fasttune.text.bounds import make_points
from fasttune.text.index import (
    COUNT_TYPES,
    Documents,
    as_canonical,
    as_documents,
    build_index,
    divide,
    shared_terms,
)
from fasttune.text.inputs import as_texts
from fasttune.text.neighbors import Searcher
from fasttune.text.parameters import PREDICTING, check_parameters
from fasttune.text.similarity import (
    Constants,
    constants_of,
    damping,
    key_row,
    key_similarity,
    share,
)
from fasttune.text.votes import Election, make_ballots, vote_shares
from fasttune.text.weights import TermWeights

LARGEST_COUNT = 1e12  # Beyond this the bounds, which are float32, could overflow.


class _Prepared(NamedTuple):
    """The index and the vote for one setting."""

    constants: Constants
    searcher: Searcher
    weights: TermWeights
    election: Election | None  # None with several labels a text


class BM25KNNClassifier(ClassifierMixin, BaseEstimator):
    """Label a text by the vote of the training texts that are most similar to it under BM25.

    X is a list, array, Series or one-column DataFrame of texts, or a matrix of term counts. Only
    training texts that share a word with the query vote; with none, the class shares decide.
    y is a column of classes or, for several labels a text, a (rows, labels) matrix of 0 and 1.

    Parameters
    ----------
    k1 : float, default=1.2
        How slowly repeats of a word stop adding to the similarity. At 0 only presence counts.
    b : float, default=0.75
        How much a long text is discounted, from 0 to 1.
    n_neighbors : int, default=5
        How many texts vote.
    weights : {"similarity", "uniform"}, default="similarity"
        Whether a vote counts as much as the voter's similarity, or 1.
    idf : {"lucene", "robertson", "atire"}, default="lucene"
        The inverse document frequency. "robertson" is negative for very common words, so it needs
        a stop list.
    stop_words : "english", list of str or None, default=None
        Tokens to leave out.
    tokenizer : callable or None, default=None
        Turns one text into its tokens, in place of the default's splitting and case folding.
    n_jobs : int or None, default=None
        Threads for prediction.
    power : float, default=1
        A vote counts as the voter's similarity to this power, so a larger one favours the nearest.
        0 is the same as `weights="uniform"`, under which it has no effect.
    focus : float, default=0
        A word's idf is multiplied by (1 − the entropy of its classes ÷ the most possible) to this
        power, so a larger one favours the words that tell the classes apart.
    variant : {"bm25", "bm25+", "bm25l"}, default="bm25"
        The last two give each shared word a least worth, however long the training text is.
    delta : float or None, default=None
        How much. None is 1 for "bm25+" and 0.5 for "bm25l". It has no effect on "bm25".
    analyzer : {"word", "char", "char_wb"}, default="word"
        Whether a term is a run of words, of characters, or of characters within one word.
    ngram_range : (int, int), default=(1, 1)
        The least and the most words or characters in a term.
    threshold : float, default=0.5
        With several labels a text, the share of the vote that gives a label.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        For a matrix y, the numbers of its columns, or their names in a DataFrame.
    labels_ : ndarray of shape (rows,), each training row's place in `classes_`
        For a matrix y, booleans of shape (rows, classes).
    counts_ : sparse array of shape (rows, terms)
    vocabulary_ : sorted list of the terms, or None if fitted on counts

    `fasttune.tune` also sets these, which `fit` clears:

    columns_ : the columns of a table that are joined into each text
    confidence_ : what turns a vote into the chance that it is right
    task_ : the label column and the score, for `fasttune.evaluate`
    positions_ : each training row's position in the user's data, which may hold unlabelled rows
    excerpts_, file_rows_ : the start of each training text, and its place in the user's file
    """

    counts_: sparse.csr_array
    vocabulary_: list[str] | None
    columns_: Columns | None = None
    confidence_: Any = None
    task_: Any = None
    positions_: np.ndarray | None = None
    excerpts_: list[str] | None = None
    file_rows_: np.ndarray | None = None

    def __init__(
        self,
        k1: float = 1.2,
        b: float = 0.75,
        n_neighbors: int = 5,
        weights: str = "similarity",
        idf: str = "lucene",
        stop_words: StopWords = None,
        tokenizer: Tokenizer | None = None,
        n_jobs: int | None = None,
        *,
        power: float = 1,
        focus: float = 0,
        variant: str = "bm25",
        delta: float | None = None,
        analyzer: str = "word",
        ngram_range: tuple[int, int] = (1, 1),
        threshold: float = 0.5,
    ) -> None:
        self.k1 = k1
        self.b = b
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.idf = idf
        self.stop_words = stop_words
        self.tokenizer = tokenizer
        self.n_jobs = n_jobs
        self.power = power
        self.focus = focus
        self.variant = variant
        self.delta = delta
        self.analyzer = analyzer
        self.ngram_range = ngram_range
        self.threshold = threshold

    def fit(self, X: Any, y: Any) -> Self:
        """Count the training texts' words. The index is built at the first prediction."""
        self.fit_sharing(X, y)
        if self.vocabulary_ is None:
            self.counts_ = self.counts_.copy()
        return self

    def fit_sharing(self, X: Any, y: Any) -> Self:
        """As `fit`, but `counts_` may share memory with X, which then must not change."""
        check_parameters(self.get_params(deep=False))
        classes, labels = encode_labels(y)
        for stale in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, stale)
        texts = as_texts(X)
        if texts is None:
            counts, vocabulary = self._check_counts(X, reset=True), None
        else:
            counts, vocabulary = count_terms(texts, self.tokenizer, *self._terms)
        if not counts.data.any():
            raise ValueError("Every training text is empty or holds only stop words.")
        check_consistent_length(counts, labels)
        self.classes_, self.labels_ = classes, labels.copy()
        self.counts_, self.vocabulary_, self._built = counts, vocabulary, {}
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes; of equals, the first in `classes_`.

        After a fit to a matrix y, a (queries, labels) matrix with 1 where a label's share of the
        vote reaches `threshold`.
        """
        queries = self.as_documents(X)
        if self.labels_.ndim == 2:
            shares = self.vote_shares(*self.nearest(queries, self.n_neighbors))
            return (shares >= float(self.threshold)).astype(int)
        prepared = self._prepare(self.n_neighbors)
        return self.classes_[self._in_parts(partial(self._find_winners, prepared), queries)]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's or label's share of the vote, as an array of shape (queries, classes)."""
        return self.vote_shares(*self.nearest(self.as_documents(X), self.n_neighbors))

    def vote_shares(self, similarities: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """As `predict_proba`, for neighbours that `nearest` has found."""
        return vote_shares(similarities, rows, self.labels_, self._vote_power)

    def kneighbors(self, X: Any, n_neighbors: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Similarities and training rows, nearest first, each of shape (queries, n_neighbors).

        Where fewer texts are related, the similarities end in NaN and the rows in -1. A row is a
        position in the data that `fit`, or `fasttune.tune`, was given.
        """
        n_neighbors = self.n_neighbors if n_neighbors is None else n_neighbors
        similarities, rows = self.nearest(self.as_documents(X), n_neighbors)
        missing = ((0, 0), (0, n_neighbors - rows.shape[1]))
        return (
            np.pad(similarities, missing, constant_values=np.nan),
            np.pad(self._positions(rows), missing, constant_values=-1),
        )

    def explain(self, X: Any, n_neighbors: int | None = None) -> pd.DataFrame:
        """One row for each query, neighbour and shared word, with the largest shares first.

        The columns are query, rank, neighbor (its training row), label, similarity, word and
        share. A neighbour's shares add up to its similarity. After a fit on counts, a word is a
        column number. With several labels a text, a label is a tuple of them.
        """
        queries = self.as_documents(X)
        n_neighbors = self.n_neighbors if n_neighbors is None else n_neighbors
        similarities, rows = self.nearest(queries, n_neighbors)
        (k, b, scale, bonus), searcher, weights, _ = self._prepare(n_neighbors)
        index = searcher.index
        query, rank = np.nonzero(rows >= 0)
        neighbor = rows[query, rank]
        pair, term, held, asked = shared_terms(queries, query, index.documents, neighbor)
        weight = weights.weigh(term, asked, self.idf, self.focus)
        x = damping(k, b, index.relative_lengths[neighbor[pair]])
        shares = scale * share(held, weight, x) + bonus * weight
        order = np.lexsort((term, -shares, pair))
        pair, term, words = pair[order], term[order], self.vocabulary_
        columns = {
            "query": query[pair],
            "rank": rank[pair] + 1,
            "neighbor": self._positions(neighbor[pair]),
            "label": self._labels_of(neighbor)[pair],
            "similarity": similarities[query, rank][pair],
            "word": term if words is None else [words[column] for column in term.tolist()],
            "share": shares[order],
        }
        return pd.DataFrame(columns, copy=False)

    def _check_counts(self, X: Any, reset: bool) -> sparse.csr_array:
        options = {"accept_sparse": "csr", "dtype": COUNT_TYPES}
        counts = as_canonical(validate_data(self, X, reset=reset, **options))
        if counts.data.min(initial=0) < 0:
            raise ValueError("Negative values in data passed as X: term counts cannot be negative.")
        if counts.data.max(initial=0) > LARGEST_COUNT:
            raise ValueError(f"X holds a term count above the limit of {LARGEST_COUNT:g}.")
        return counts

    def as_documents(self, X: Any) -> Documents:
        """Texts or counts as the compiled search takes them, without the unknown words."""
        if not hasattr(self, "counts_"):
            check_is_fitted(self)
        if self.columns_ and _is_table(X, self.columns_):
            X = self.columns_.texts(X)
        texts = as_texts(X)
        if (texts is None) != (self.vocabulary_ is None):
            expected = "term counts" if self.vocabulary_ is None else "texts"
            raise ValueError(f"This model was fitted on {expected}, so X must hold {expected}.")
        if texts is None:
            return as_documents(self._check_counts(X, reset=False))
        if "columns" not in self._built:
            self._built["columns"] = {word: i for i, word in enumerate(self.vocabulary_ or ())}
        columns = self._built["columns"]
        return as_documents(count_known_terms(texts, self.tokenizer, columns, *self._terms))

    @property
    def _terms(self) -> tuple[StopWords, str, tuple[int, int]]:
        least, most = map(int, self.ngram_range)
        return self.stop_words, self.analyzer, (least, most)

    @cached_property
    def _built(self) -> dict[str, Any]:
        """What prediction derives from the fitted attributes. It is never stored."""
        return {}

    @property
    def _vote_power(self) -> float:
        return 0.0 if self.weights == "uniform" else float(self.power)

    def _prepare(self, n_neighbors: int) -> _Prepared:
        """For the present parameters, which may have been set since `fit`."""
        setting = {name: getattr(self, name) for name in PREDICTING} | {"n_neighbors": n_neighbors}
        built_for, prepared = self._built.get("prepared", ((), None))
        if prepared is None or not all(map(is_, built_for, setting.values(), strict=True)):
            check_parameters(setting)
            prepared = self._build(int(n_neighbors), prepared)
            self._built["prepared"] = list(setting.values()), prepared
        return prepared

    def _build(self, n_neighbors: int, last: _Prepared | None) -> _Prepared:
        constants = constants_of(self.k1, self.b, self.variant, self.delta)
        depth = min(n_neighbors, len(self.labels_))
        if last:
            weights = last.weights
        else:
            weights = TermWeights(build_index(as_documents(self.counts_)), self.labels_)
        if last and (last.constants, last.searcher.n_neighbors) == (constants, depth):
            searcher = last.searcher
        else:
            searcher = Searcher.build(weights.index, make_points([constants]), depth)
        ballots = make_ballots(*(np.array([value]) for value in (0, depth, self._vote_power, 0)))
        election = Election(self.labels_, ballots) if self.labels_.ndim == 1 else None
        return _Prepared(constants, searcher, weights, election)

    def _find_keys(self, prepared: _Prepared, queries: Documents) -> np.ndarray:
        weights = prepared.weights.weigh(queries.terms, queries.counts, self.idf, self.focus)
        return prepared.searcher.find_keys(queries, weights)[:, :, 0]

    def _find_winners(self, prepared: _Prepared, queries: Documents) -> np.ndarray:
        weights = prepared.weights.weigh(queries.terms, queries.counts, self.idf, self.focus)
        winners = np.empty((len(queries.lengths), 1), np.int32)
        assert prepared.election
        prepared.election.elect(prepared.searcher.search(queries, weights), winners)
        return winners[:, 0]

    def _labels_of(self, rows: np.ndarray) -> np.ndarray:
        if self.labels_.ndim == 1:
            return self.classes_[self.labels_[rows]]
        sets = (tuple(self.classes_[has].tolist()) for has in self.labels_[rows])
        return np.fromiter(sets, object, len(rows))

    def _positions(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.positions_ is None else np.where(rows < 0, -1, self.positions_[rows])

    def nearest(self, queries: Documents, n_neighbors: int) -> tuple[np.ndarray, np.ndarray]:
        """As `kneighbors`, but unpadded, and with rows that always index `labels_`."""
        keys = self._in_parts(partial(self._find_keys, self._prepare(n_neighbors)), queries)
        rows = key_row(keys).astype(np.intp)
        return np.where(rows < 0, np.nan, key_similarity(keys).astype(np.float64)), rows

    def _in_parts(self, work: Callable[[Documents], np.ndarray], queries: Documents) -> np.ndarray:
        n_queries = len(queries.lengths)
        n_parts = n_queries // 256 and min(4 * effective_n_jobs(self.n_jobs), n_queries // 256)
        if n_parts <= 4:
            return work(queries)
        parts = divide(queries, n_parts)
        return np.concatenate(Parallel(self.n_jobs, prefer="threads")(map(delayed(work), parts)))

    @classmethod
    @cache  # Reading the signature at every clone adds a tenth to a small search.
    def _get_param_names(cls) -> list[str]:
        return super()._get_param_names()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: state[name] for name in state if name != "_built"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.classifier_tags.multi_label = True
        tags.classifier_tags.poor_score = True  # The checks' blobs are not word counts.
        return tags


def _is_table(X: Any, columns: Columns) -> bool:
    """A lone column under another name holds texts that are already joined."""
    if isinstance(X, pd.DataFrame):
        return X.shape[1] != 1 or X.columns[0] in columns.names
    return isinstance(X, Cells)
