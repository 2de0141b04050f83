"""BM25-kNN by brute force, written from the rules in docs/how-it-works.md and nothing else."""

import numpy as np
from scipy import sparse


def similarities(train, queries, k1, b, idf):
    """(queries, rows) rounded similarities, and which pairs share a word."""
    train, queries = sparse.csr_array(train, dtype=float), sparse.csr_array(queries, dtype=float)
    n, lengths, df = train.shape[0], train.sum(axis=1), (train > 0).sum(axis=0)
    with np.errstate(divide="ignore"):
        weight = {
            "lucene": np.log(1 + (n - df + 0.5) / (df + 0.5)),
            "robertson": np.log((n - df + 0.5) / (df + 0.5)),
            "atire": np.log(n / df),
        }[idf]
    cells = train.tocoo()
    norm = 1 - b + b * lengths[cells.row] / lengths.mean()
    terms = weight[cells.col] * (k1 + 1) * cells.data / (cells.data + k1 * norm)
    exact = (queries @ sparse.csr_array((terms, cells.coords), shape=train.shape).T).toarray()
    rounded = (np.rint(exact * 2**30) / 2**30 + 0.0).astype(np.float32)
    return rounded.astype(float), (queries @ train.T).toarray() > 0


def neighbours(train, queries, k1, b, idf):
    """For each query, its related rows and their similarities, nearest first."""
    found = []
    for scores, related in zip(*similarities(train, queries, k1, b, idf), strict=True):
        rows = np.flatnonzero(related)
        rows = rows[np.lexsort((rows, -scores[rows]))]
        found.append((rows, scores[rows]))
    return found


def votes(found, labels, n_neighbors, weights):
    """(queries, classes) sums of votes, for labels that are class numbers."""
    sums = np.zeros((len(found), labels.max() + 1))
    for query, (rows, scores) in enumerate(found):
        rows, cast = rows[:n_neighbors], scores[:n_neighbors].clip(min=0)
        if weights == "uniform" or not cast.any():
            cast = np.ones(len(rows))
        if not len(rows):
            rows, cast = np.arange(len(labels)), np.ones(len(labels))
        np.add.at(sums[query], labels[rows], cast)
    return sums
