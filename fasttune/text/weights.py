"""How much a query's word counts: its idf, and how well it tells the classes apart."""

from functools import cached_property

import numpy as np
from scipy import sparse

from fasttune.text.index import Documents, Index, as_matrix


def lucene_idf(n: int, df: np.ndarray) -> np.ndarray:
    """Lucene's idf, which is always positive."""
    return np.log(1 + (n - df + 0.5) / (df + 0.5))


def robertson_idf(n: int, df: np.ndarray) -> np.ndarray:
    """The paper's equation 1, which is negative for a word in more than half the documents."""
    return np.log((n - df + 0.5) / (df + 0.5))


def atire_idf(n: int, df: np.ndarray) -> np.ndarray:
    """ATIRE's idf, which is 0 for a word in every document."""
    return np.log(n / df)


IDF = {"lucene": lucene_idf, "robertson": robertson_idf, "atire": atire_idf}


def term_idf(index: Index, name: str) -> np.ndarray:
    """Each term's idf under one of the formulas in `IDF`; 0 if no training document holds it."""
    by_df = IDF[name](len(index.relative_lengths), np.arange(1, index.df.max() + 1))
    return np.append(0, by_df)[index.df]


def term_purity(documents: Documents, labels: np.ndarray) -> np.ndarray:
    """1 − the entropy of the classes of the documents that hold each term ÷ the most possible.

    `labels` are class numbers or indicators. A row counts once for each of its labels, and having
    none is a class of its own.
    """
    if labels.ndim == 2:
        rows, classes = np.nonzero(np.column_stack([labels, ~labels.any(axis=1)]))
    else:
        rows, classes = np.arange(len(labels)), labels
    members = sparse.csr_array((np.ones(len(rows), np.float32), (classes, rows)))
    presence = as_matrix(documents._replace(counts=np.ones(len(documents.terms), np.float32)))
    held = members @ presence
    totals = np.bincount(held.indices, held.data, documents.n_terms)
    shares = held.data / totals[held.indices]
    entropy = np.bincount(held.indices, -shares * np.log(shares), documents.n_terms)
    most = np.log(max(int(np.count_nonzero(np.bincount(classes))), 2))
    # A small `focus` would magnify the rounding error of a term that is spread evenly.
    return (1 - entropy / most).round(12).clip(min=0)


class TermWeights:
    """What a training set says of its terms. Each part is computed when it is first needed."""

    def __init__(self, index: Index, labels: np.ndarray) -> None:
        self.index, self.labels = index, labels
        self._idf: dict[str, np.ndarray] = {}

    @cached_property
    def _purity(self) -> np.ndarray:
        return term_purity(self.index.documents, self.labels)

    def weigh(self, terms: np.ndarray, counts: np.ndarray, idf: str, focus: float) -> np.ndarray:
        """The weight of each of these terms in a query that holds it so many times."""
        if idf not in self._idf:
            self._idf[idf] = term_idf(self.index, idf)
        weights = self._idf[idf].take(terms)
        if focus:
            weights *= self._purity.take(terms) ** float(focus)
        return counts * weights
