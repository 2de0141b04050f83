"""Documents as arrays, and the statistics that BM25 takes from a training set."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fasttune.compiling import inlined, kernel
from fasttune.tables.tokens import document_frequencies
from fasttune.tables.words import starts_of

# Counts of any other type become the first. Each copy of a corpus costs more than a pass over it.
COUNT_TYPES = [np.float64, np.int32]
_LARGEST_LEVEL = 255


class Documents(NamedTuple):
    """Term counts, row by row, in the one order of summing.

    A row is ordered by the whole part of the count, up to 255, and then by term.
    """

    starts: np.ndarray  # (rows + 1,) int64
    terms: np.ndarray  # (entries,) uint32
    counts: np.ndarray  # (entries,) float64, all positive
    lengths: np.ndarray  # (rows,) float64
    n_terms: int


class Index(NamedTuple):
    """Training documents, with the statistics that come from them alone."""

    documents: Documents
    df: np.ndarray  # (terms,) how many documents hold each
    relative_lengths: np.ndarray  # (rows,) length ÷ average length


def as_canonical(counts: Any) -> sparse.csr_array:
    """The matrix with its rows in order and no entry 0 or repeated. It is copied only for that."""
    matrix = counts if isinstance(counts, sparse.csr_array) else sparse.csr_array(counts)
    if matrix.has_canonical_format and matrix.data.all():
        return matrix
    # Transposing twice costs less than sorting each row, unless most columns are empty.
    matrix = matrix.tocsc().tocsr() if matrix.nnz > matrix.shape[1] else matrix.copy()
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def as_documents(counts: Any) -> Documents:
    """Documents from a dense or sparse (rows, terms) matrix of non-negative counts."""
    matrix = as_canonical(counts)
    starts, size = matrix.indptr.astype(np.int64), matrix.nnz
    documents = Documents(
        starts,
        np.empty(size, np.uint32),
        np.empty(size),
        np.empty(len(starts) - 1),
        int(matrix.shape[1]),
    )
    terms = np.require(matrix.indices, np.int32, ["C", "W"]).view(np.uint32)
    values = np.require(
        matrix.data, matrix.dtype if matrix.dtype in COUNT_TYPES else float, ["C", "W"]
    )
    _order_rows(terms, values, np.zeros(_LARGEST_LEVEL + 1, np.uint64), documents)
    return documents


@kernel
def _order_rows(terms: np.ndarray, counts: np.ndarray, free: np.ndarray, out: Documents) -> None:
    """A counting sort of each row."""
    for row in range(len(out.lengths)):
        start, end = np.uint64(out.starts[row]), np.uint64(out.starts[row + 1])
        length, highest = 0.0, np.uint8(0)
        for entry in range(start, end):
            level = _level(counts[entry])
            free[level] += np.uint64(1)
            highest = level if level > highest else highest
            length += counts[entry]
        out.lengths[row], place = length, start
        for level in range(highest + 1):
            free[level], place = place, place + free[level]
        for entry in range(start, end):
            level = _level(counts[entry])
            out.terms[free[level]], out.counts[free[level]] = terms[entry], counts[entry]
            free[level] += np.uint64(1)
        for level in range(highest + 1):
            free[level] = 0


@inlined
def _level(count: float) -> np.uint8:
    return np.uint8(count if count < _LARGEST_LEVEL else _LARGEST_LEVEL)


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
    rows = np.arange(len(documents.lengths))[rows]  # The kernel checks no index.
    starts = starts_of(documents.starts[rows + 1] - documents.starts[rows])
    entries = np.empty(starts[-1], np.uint32), np.empty(starts[-1])
    part = Documents(starts, *entries, documents.lengths[rows], documents.n_terms)
    _copy_rows(documents, rows, part)
    return part


@kernel
def _copy_rows(documents: Documents, rows: np.ndarray, out: Documents) -> None:
    for row in range(len(rows)):
        source, target = np.uint64(documents.starts[rows[row]]), np.uint64(out.starts[row])
        for i in range(np.uint64(out.starts[row + 1] - out.starts[row])):
            out.terms[target + i] = documents.terms[source + i]
            out.counts[target + i] = documents.counts[source + i]


def divide(documents: Documents, n_parts: int) -> list[Documents]:
    """Runs of about as many rows each, which share the documents' memory."""
    starts, terms, counts, lengths, n_terms = documents
    parts = []
    for first, end in pairwise(len(lengths) * part // n_parts for part in range(n_parts + 1)):
        own, entries = starts[first : end + 1] - starts[first], slice(starts[first], starts[end])
        parts.append(Documents(own, terms[entries], counts[entries], lengths[first:end], n_terms))
    return parts


def shared_terms(
    queries: Documents, query: np.ndarray, documents: Documents, row: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For each term that the i-th `query` and the i-th `row` share: i, the term, and its count in
    the document and in the query."""
    sizes = documents.starts[row + 1] - documents.starts[row]
    pair = np.arange(len(row)).repeat(sizes)
    entry = np.arange(len(pair)) + (documents.starts[row] - sizes.cumsum() + sizes)[pair]
    owner = np.arange(len(queries.lengths)).repeat(np.diff(queries.starts))
    keys = owner * queries.n_terms + queries.terms
    wanted, order = query[pair] * queries.n_terms + documents.terms[entry], keys.argsort()
    match = order.take(keys[order].searchsorted(wanted), mode="clip")
    found = np.flatnonzero(keys[match] == wanted)
    terms, counts = documents.terms[entry[found]], documents.counts[entry[found]]
    return pair[found], terms.astype(np.int32), counts, queries.counts[match[found]]


def build_index(documents: Documents) -> Index:
    """Index training documents."""
    if not len(documents.terms):
        raise ValueError("Every training text is empty or holds only stop words.")
    df = document_frequencies(documents.terms, documents.n_terms, np.int64)
    return Index(documents, df, documents.lengths / documents.lengths.mean())
