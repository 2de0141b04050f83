"""Documents as arrays, and the statistics that BM25 takes from a training set."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fasttune.compiling import kernel


class Documents(NamedTuple):
    """Term counts, row by row. A row is ordered by count, then term: the one order of summing."""

    starts: np.ndarray  # (rows + 1,) int64
    terms: np.ndarray  # (entries,) uint32
    counts: np.ndarray  # (entries,) float64, all positive
    lengths: np.ndarray  # (rows,) float64
    n_terms: int


class Index(NamedTuple):
    """Training documents, with the statistics that come from them alone."""

    documents: Documents
    df: np.ndarray  # (terms,) how many documents hold each
    idf: np.ndarray  # (terms,) 0 for a term that no training document holds
    relative_lengths: np.ndarray  # (rows,) length ÷ average length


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


def as_documents(counts: Any) -> Documents:
    """Documents from a dense or sparse (rows, terms) matrix of non-negative counts."""
    matrix = sparse.csr_array(counts)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.copy()
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    values = matrix.data.astype(np.float64)
    small = values.clip(max=2**16 - 1).astype(np.uint16)  # These sort by radix, in linear time.
    by_count = np.argsort(small if np.array_equal(small, values) else values, kind="stable")
    starts = matrix.indptr.astype(np.int64)
    rows = np.repeat(np.arange(len(starts) - 1, dtype=np.uint32), np.diff(starts))
    documents = Documents(
        starts,
        np.empty(len(values), np.uint32),
        np.empty(len(values)),
        np.zeros(len(starts) - 1),
        int(matrix.shape[1]),
    )
    _deal_to_rows(
        by_count, rows, matrix.indices.astype(np.uint32), values, starts.copy(), documents
    )
    return documents


@kernel
def _deal_to_rows(
    order: np.ndarray,
    rows: np.ndarray,
    terms: np.ndarray,
    counts: np.ndarray,
    free: np.ndarray,
    out: Documents,
) -> None:
    for i in range(len(order)):
        entry = order[i]
        row = rows[entry]
        out.terms[free[row]] = terms[entry]
        out.counts[free[row]] = counts[entry]
        out.lengths[row] += counts[entry]
        free[row] += 1


def as_matrix(documents: Documents) -> sparse.csr_array:
    """A SciPy view of the documents. Sorting its indices in place would break their order."""
    small = len(documents.terms) < 2**31
    starts = documents.starts.astype(np.int32) if small else documents.starts
    return sparse.csr_array(
        (documents.counts, documents.terms.view(np.int32), starts),
        shape=(len(documents.lengths), documents.n_terms),
    )


def take(documents: Documents, rows: np.ndarray) -> Documents:
    """The given rows, in the given order."""
    part = as_matrix(documents)[rows]
    return Documents(
        part.indptr.astype(np.int64),
        part.indices.astype(np.int32, copy=False).view(np.uint32),
        part.data,
        documents.lengths[rows],
        documents.n_terms,
    )


def build_index(documents: Documents, idf: str) -> Index:
    """Index training documents under one of the formulas in `IDF`."""
    if not len(documents.terms):
        raise ValueError("Every training text is empty or holds only stop words.")
    df = np.bincount(documents.terms, minlength=documents.n_terms)
    weights = np.zeros(documents.n_terms)
    weights[df > 0] = IDF[idf](len(documents.lengths), df[df > 0])
    return Index(documents, df, weights, documents.lengths / documents.lengths.mean())
