"""BM25-kNN by brute force, written from the rules in docs/how-it-works.md and nothing else."""

import numpy as np
from scipy import sparse, stats


def purity(train, labels):
    """For each word, 1 − the entropy of its texts' classes ÷ the most possible."""
    members = labels if labels.ndim == 2 else labels[:, None] == np.unique(labels)
    members = np.column_stack([members, ~members.any(axis=1)])
    held = (train > 0).T @ members.astype(float)
    held[~held.any(axis=1)] = 1
    most = np.log(max(members.any(axis=0).sum(), 2))
    return (1 - stats.entropy(held, axis=1) / most).round(12).clip(min=0)


def similarities(train, queries, k1, b, idf, variant="bm25", delta=None, focus=0, labels=None):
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
    weight = weight[cells.col] * (purity(train, labels)[cells.col] ** focus if focus else 1)
    norm = 1 - b + b * lengths[cells.row] / lengths.mean()
    terms = weight * (k1 + 1) * cells.data / (cells.data + k1 * norm)
    if variant == "bm25+":
        terms += weight * (1 if delta is None else delta)
    if variant == "bm25l":
        shifted = cells.data / norm + (0.5 if delta is None else delta)
        terms = weight * (k1 + 1) * shifted / (k1 + shifted)
    exact = (queries @ sparse.csr_array((terms, cells.coords), shape=train.shape).T).toarray()
    rounded = (np.rint(exact * 2**30) / 2**30 + 0.0).astype(np.float32)
    return rounded.astype(float), (queries @ train.T).toarray() > 0


def neighbours(train, queries, k1, b, idf, **options):
    """For each query, its related rows and their similarities, nearest first."""
    found = []
    for scores, related in zip(*similarities(train, queries, k1, b, idf, **options), strict=True):
        rows = np.flatnonzero(related)
        rows = rows[np.lexsort((rows, -scores[rows]))]
        found.append((rows, scores[rows]))
    return found


def _cast(rows, scores, n_rows, n_neighbors, weights, power):
    rows, cast = rows[:n_neighbors], scores[:n_neighbors].clip(min=0)
    if not len(rows):
        return np.arange(n_rows), np.ones(n_rows)
    if weights == "uniform" or not power or not cast.any():
        return rows, np.ones(len(rows))
    return rows, cast if power == 1 else (cast / cast[0]) ** power


def votes(found, labels, n_neighbors, weights, power=1):
    """(queries, classes) sums of votes, for labels that are class numbers."""
    sums = np.zeros((len(found), labels.max() + 1))
    for query, own in enumerate(found):
        rows, cast = _cast(*own, len(labels), n_neighbors, weights, power)
        np.add.at(sums[query], labels[rows], cast)
    return sums


def label_shares(found, indicators, n_neighbors, weights, power=1):
    """(queries, labels) shares of the vote."""
    votes = (_cast(*own, len(indicators), n_neighbors, weights, power) for own in found)
    return np.array([cast @ indicators[rows] / cast.sum() for rows, cast in votes])
