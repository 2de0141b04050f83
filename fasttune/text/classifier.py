"""The nearest-neighbour classifier on BM25 similarity."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from numbers import Integral, Real
from typing import Any, Self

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
from fasttune.tables.labels import number_classes
from fasttune.tables.tokens import Tokenizer, count_known_terms, count_terms
from fasttune.text.index import IDF, Documents, as_documents, build_index, shared_terms, take
from fasttune.text.inputs import as_texts
from fasttune.text.neighbors import Searcher
from fasttune.text.similarity import damping, key_row, key_similarity, share
from fasttune.text.votes import Ballots, elect, probabilities

LARGEST_COUNT = 1e12  # Beyond this the bounds, which are float32, could overflow.

_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "k1": (lambda k1: isinstance(k1, Real) and 0 <= float(k1) <= 1e100, "a number from 0 to 1e100"),
    "b": (lambda b: isinstance(b, Real) and 0 <= float(b) <= 1, "a number from 0 to 1"),
    "n_neighbors": (lambda n: isinstance(n, Integral) and int(n) >= 1, "an integer of at least 1"),
    "weights": (lambda name: name in ("similarity", "uniform"), "'similarity' or 'uniform'"),
    "idf": (lambda name: name in tuple(IDF), "'lucene', 'robertson' or 'atire'"),
    "stop_words": (lambda w: w is None or isinstance(w, Iterable), "'english', a list or None"),
    "tokenizer": (lambda split: split is None or callable(split), "a function or None"),
    "n_jobs": (lambda n: n is None or (isinstance(n, Integral) and n != 0), "an integer or None"),
}


def check_parameters(params: Mapping[str, Any]) -> None:
    """Raise a ValueError that names the first parameter with an invalid value."""
    for name, value in params.items():
        is_valid, expected = _RULES[name]
        if not is_valid(value):
            raise ValueError(f"{name} must be {expected}, not {value!r}.")


class BM25KNNClassifier(ClassifierMixin, BaseEstimator):
    """Label a text by the vote of the training texts that are most similar to it under BM25.

    X is a list, array, Series or one-column DataFrame of texts, or a matrix of term counts. Only
    training texts that share a word with the query vote; with none, the class shares decide.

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

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
    labels_ : ndarray of shape (rows,), each training row's place in `classes_`
    counts_ : sparse array of shape (rows, terms)
    vocabulary_ : sorted list of the terms, or None if fitted on counts

    `fasttune.tune` also sets these, which `fit` clears:

    columns_ : the columns of a table that are joined into each text
    confidence_ : what turns a vote into the chance that it is right
    task_ : the label column and the score, for `fasttune.evaluate`
    positions_ : each training row's position in the user's data, which may hold unlabelled rows
    excerpts_, file_rows_ : the start of each training text, and its place in the user's file
    """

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
        stop_words: str | Iterable[str] | None = None,
        tokenizer: Tokenizer | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.k1 = k1
        self.b = b
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.idf = idf
        self.stop_words = stop_words
        self.tokenizer = tokenizer
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Count the training texts' words. The index is built at the first prediction."""
        check_parameters({name: getattr(self, name) for name in _RULES})
        classes, labels = number_classes(y)
        for stale in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, stale)
        texts = as_texts(X)
        if texts is None:
            counts, vocabulary = self._check_counts(X, reset=True), None
        else:
            counts, vocabulary = count_terms(texts, self.tokenizer, self.stop_words)
        if not counts.data.any():
            raise ValueError("Every training text is empty or holds only stop words.")
        check_consistent_length(counts, labels)
        self.classes_, self.labels_ = classes, labels
        self.counts_, self.vocabulary_, self._built = counts, vocabulary, {}
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The class with the most votes; of equals, the first in `classes_`."""
        queries, searcher = self.as_documents(X), self._searcher(self.n_neighbors)
        ballots = Ballots(
            np.array([0]), np.array([searcher.n_neighbors]), np.array([self.weights != "uniform"])
        )
        winners = self._in_parts(partial(find_winners, searcher, self.labels_, ballots), queries)
        return self.classes_[winners[:, 0]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the vote, as an array of shape (queries, classes)."""
        neighbors = self.nearest(self.as_documents(X), self.n_neighbors)
        return probabilities(*neighbors, self.labels_, self.weights != "uniform")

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
        column number.
        """
        queries = self.as_documents(X)
        n_neighbors = self.n_neighbors if n_neighbors is None else n_neighbors
        similarities, rows = self.nearest(queries, n_neighbors)
        index = self._searcher(n_neighbors).index
        query, rank = np.nonzero(rows >= 0)
        neighbor = rows[query, rank]
        pair, term, held, asked = shared_terms(queries, query, index.documents, neighbor)
        x = damping(self.k1, self.b, index.relative_lengths[neighbor[pair]])
        shares = (self.k1 + 1) * share(held, asked * index.idf[term], x)
        order = np.lexsort((term, -shares, pair))
        pair, term, words = pair[order], term[order], self.vocabulary_
        columns = {
            "query": query[pair],
            "rank": rank[pair] + 1,
            "neighbor": self._positions(neighbor[pair]),
            "label": self.classes_[self.labels_[neighbor[pair]]],
            "similarity": similarities[query, rank][pair],
            "word": term if words is None else [words[column] for column in term.tolist()],
            "share": shares[order],
        }
        return pd.DataFrame(columns, copy=False)

    def _check_counts(self, X: Any, reset: bool) -> sparse.csr_array:
        options = {"accept_sparse": "csr", "dtype": np.float64, "copy": sparse.issparse(X)}
        counts = sparse.csr_array(validate_data(self, X, reset=reset, **options))
        counts.sum_duplicates()
        if counts.data.min(initial=0) < 0:
            raise ValueError("Negative values in data passed as X: term counts cannot be negative.")
        if counts.data.max(initial=0) > LARGEST_COUNT:
            raise ValueError(f"X holds a term count above the limit of {LARGEST_COUNT:g}.")
        return counts

    def as_documents(self, X: Any) -> Documents:
        """Texts or counts as the compiled search takes them, without the unknown words."""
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
        return as_documents(count_known_terms(texts, self.tokenizer, self._built["columns"]))

    @cached_property
    def _built(self) -> dict[str, Any]:
        """What prediction derives from the fitted attributes. It is never stored."""
        return {}

    def _searcher(self, n_neighbors: int) -> Searcher:
        """The index for the present parameters, which may have been set since `fit`."""
        setting = {"k1": self.k1, "b": self.b, "n_neighbors": n_neighbors, "idf": self.idf}
        check_parameters(setting | {"weights": self.weights})
        built_for, searcher = self._built.get("searcher", (None, None))
        if built_for != setting:
            index = build_index(as_documents(self.counts_), self.idf)
            k1, b = np.array([self.k1], float), np.array([self.b], float)
            searcher = Searcher.build(index, k1, b, int(n_neighbors))
            self._built["searcher"] = setting, searcher
        return searcher

    def _positions(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.positions_ is None else np.where(rows < 0, -1, self.positions_[rows])

    def nearest(self, queries: Documents, n_neighbors: int) -> tuple[np.ndarray, np.ndarray]:
        """As `kneighbors`, but unpadded, and with rows that always index `labels_`."""
        keys = self._in_parts(partial(find_keys, self._searcher(n_neighbors)), queries)[:, :, 0]
        rows = key_row(keys).astype(np.intp)
        return np.where(rows < 0, np.nan, key_similarity(keys).astype(np.float64)), rows

    def _in_parts(self, work: Callable[[Documents], np.ndarray], queries: Documents) -> np.ndarray:
        n_queries = len(queries.lengths)
        n_parts = min(4 * effective_n_jobs(self.n_jobs), n_queries // 256)
        if n_parts <= 4:
            return work(queries)
        parts = (take(queries, rows) for rows in np.array_split(np.arange(n_queries), n_parts))
        return np.concatenate(Parallel(self.n_jobs, prefer="threads")(map(delayed(work), parts)))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {name: state[name] for name in state if name != "_built"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True  # The checks' blobs are not word counts.
        return tags


def _is_table(X: Any, columns: Columns) -> bool:
    """A lone column under another name holds texts that are already joined."""
    if isinstance(X, pd.DataFrame):
        return X.shape[1] != 1 or X.columns[0] in columns.names
    return isinstance(X, Cells)


def find_keys(searcher: Searcher, queries: Documents) -> np.ndarray:
    """All the queries' lists, as one (queries, rank, point) array."""
    none = np.empty((0, searcher.n_neighbors, len(searcher.points.k1)), np.int64)
    return np.concatenate([none, *map(np.copy, searcher.search(queries))])


def find_winners(
    searcher: Searcher, labels: np.ndarray, ballots: Ballots, queries: Documents
) -> np.ndarray:
    """The (queries, candidates) predicted class numbers."""
    return elect(searcher.search(queries), len(queries.lengths), labels, ballots)
