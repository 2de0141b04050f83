"""The fastest ways that we found to do the same jobs with other libraries."""

from collections import defaultdict
from io import BytesIO

import bm25s
import numpy as np
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassifierMixin
from sparse_dot_topn import sp_matmul_topn


def expert_loop(train, labels, queries, truth, candidates, idf):
    """Macro F1 of uniform votes: one top-n product per (k1, b), shared by all `n_neighbors`."""
    n_rows, n_queries, n_classes = train.shape[0], len(truth), labels.max() + 1
    postings, queries = csr_matrix(train.T, dtype=np.float32), csr_matrix(queries, dtype=np.float32)
    df, lengths, counts = np.diff(postings.indptr), train.sum(axis=1), postings.data
    odds = (n_rows - df + 0.5) / (df + 0.5)
    weighted = counts * np.repeat(np.log(odds + (idf == "lucene")), df).astype(np.float32)
    relative = (lengths / lengths.mean()).astype(np.float32)[postings.indices]
    actual, commonest = np.bincount(truth, minlength=n_classes), np.bincount(labels).argmax()
    wanted, scores = defaultdict(dict), np.empty(len(candidates))
    for number, setting in enumerate(candidates):
        wanted[float(setting["k1"]), float(setting["b"])][setting["n_neighbors"]] = number
    for (k1, b), number_of in wanted.items():
        postings.data = (k1 + 1) * weighted / (counts + k1 * (1 - b) + k1 * b * relative)
        top = sp_matmul_topn(queries, postings, top_n=int(max(number_of)), sort=True)
        found, voters = np.diff(top.indptr), labels[top.indices]
        votes = np.zeros((n_queries, n_classes), np.int16)
        votes[found == 0, commonest] = 1
        for rank in range(max(number_of)):
            rows = np.flatnonzero(found > rank)
            votes[rows, voters[top.indptr[rows] + rank]] += 1
            if rank + 1 in number_of:
                predicted = votes.argmax(axis=1)
                hits = np.bincount(truth[predicted == truth], minlength=n_classes)
                either = actual + np.bincount(predicted, minlength=n_classes)
                scores[number_of[rank + 1]] = np.mean(2 * hits[either > 0] / either[either > 0])
    return scores


class Bm25sClassifier(ClassifierMixin, BaseEstimator):
    """Similarity-weighted votes on bm25s's Numba back end, from raw text."""

    def __init__(self, k1=1.2, b=0.75, n_neighbors=5):
        self.k1, self.b, self.n_neighbors = k1, b, n_neighbors

    def fit(self, X, y):
        self.classes_, self.labels_ = np.unique(y, return_inverse=True)
        self.index_ = bm25s.BM25(k1=self.k1, b=self.b, backend="numba")
        self.index_.index(
            bm25s.tokenize(X, stopwords=None, show_progress=False), show_progress=False
        )
        return self

    def predict(self, X):
        return self.classes_[self._votes(X).argmax(axis=1)]

    def predict_proba(self, X):
        votes = self._votes(X) + 1e-12
        return votes / votes.sum(axis=1, keepdims=True)

    def _votes(self, X):
        tokens = bm25s.tokenize(X, stopwords=None, return_ids=False, show_progress=False)
        rows, scores = self.index_.retrieve(
            tokens, k=self.n_neighbors, n_threads=1, show_progress=False
        )
        votes = np.zeros((len(rows), len(self.classes_)))
        np.add.at(votes, (np.arange(len(rows))[:, np.newaxis], self.labels_[rows]), scores)
        return votes


def plain_report(outcome):
    """A heat map of the grid, accuracy against coverage, and the tables of scores and classes."""
    import seaborn as sns  # A script that only predicts should not wait for it.
    from matplotlib.figure import Figure

    tables, grid, curve = outcome.report.assessment, Figure(), Figure()
    best = outcome.results.pivot_table("mean_score", "k1", "b", aggfunc="max")
    sns.heatmap(best, annot=True, fmt=".3f", ax=grid.subplots())
    sns.lineplot(tables.coverage, x="kept", y="accuracy", errorbar=None, ax=curve.subplots())
    for figure in grid, curve:
        figure.savefig(BytesIO(), dpi=150)
    return tables.scores.to_html() + tables.per_class.to_html()
