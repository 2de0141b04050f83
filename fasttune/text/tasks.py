"""What the paper's algorithms in `core` work on: training sets, queries, tasks and threads."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fasttune.compiling import allocating_kernel
from fasttune.text.index import Documents, as_documents, as_matrix, build_index, take
from fasttune.text.parameters import check_parameters
from fasttune.text.weights import term_idf


class TrainingSet(NamedTuple):
    """D_train, indexed. A group is the words that one document holds the same number of times."""

    idf: np.ndarray  # (terms,)
    relative_lengths: np.ndarray  # (rows,) |d| ÷ avgdl
    starts: np.ndarray  # (rows + 1,)
    terms: np.ndarray  # (entries,) the words of each document, row by row
    counts: np.ndarray  # (entries,) c(w, d2)
    group_starts: np.ndarray  # (rows + 1,)
    group_counts: np.ndarray  # (groups,) v, rising within a row
    posting_starts: np.ndarray  # (terms + 1,)
    posting_rows: np.ndarray  # (entries,) the documents that hold the term
    posting_groups: np.ndarray  # (entries,) its group in each
    categories: np.ndarray  # (rows,) class numbers
    category_sizes: np.ndarray  # (classes,)


class ValidationSet(NamedTuple):
    """D_valid, row by row. Terms rise within a row, which gives the package's order of summing."""

    starts: np.ndarray
    terms: np.ndarray
    counts: np.ndarray
    n_terms: int


class Query(NamedTuple):
    """d: one validation document."""

    terms: np.ndarray  # its words
    counts: np.ndarray  # (all terms,) c(w, d), so that any word is looked up in one step


class Task(NamedTuple):
    """δ in section 5: one training set, one validation set and its true categories."""

    D_train: TrainingSet
    D_valid: ValidationSet
    G_valid: np.ndarray
    match_in_related: bool = False  # True divides the work as the last section of `core` does.


def make_tasks(
    counts: Any, labels: Any, splits: Iterable[tuple[np.ndarray, np.ndarray]]
) -> list[Task]:
    """Δ: a task for each (training rows, validation rows) of a matrix of term counts."""
    documents = as_documents(counts)
    categories = np.unique(labels, return_inverse=True)[1].astype(np.int32)
    if len(categories) != len(documents.lengths):
        raise ValueError(f"{len(documents.lengths)} documents have {len(categories)} labels.")
    return [
        Task(
            _training_set(take(documents, train), categories[train]),
            _validation_set(take(documents, valid)),
            categories[valid],
        )
        for train, valid in splits
    ]


def _training_set(documents: Documents, categories: np.ndarray) -> TrainingSet:
    index = build_index(documents)
    rows = np.repeat(np.arange(len(categories)), np.diff(documents.starts))
    opens_group = (np.diff(rows, prepend=-1) != 0) | (np.diff(documents.counts, prepend=0) != 0)
    groups_before = np.concatenate([[0], np.cumsum(opens_group)])
    by_term = as_matrix(documents._replace(counts=groups_before[1:] - 1)).tocsc()
    return TrainingSet(
        term_idf(index, "robertson"),
        index.relative_lengths,
        documents.starts.astype(np.uint64),
        documents.terms.astype(np.uint32),
        documents.counts,
        groups_before[documents.starts].astype(np.uint64),
        documents.counts[opens_group],
        by_term.indptr.astype(np.uint64),
        by_term.indices.astype(np.uint32),
        by_term.data.astype(np.uint32),
        categories,
        np.bincount(categories),
    )


def _validation_set(documents: Documents) -> ValidationSet:
    if not len(documents.lengths):
        raise ValueError("A validation set is empty.")
    matrix = as_matrix(documents).sorted_indices()
    terms = matrix.indices.astype(np.uint32)
    return ValidationSet(documents.starts, terms, matrix.data, matrix.shape[1])


def check_sets(K: Sequence, B: Sequence, T: Sequence) -> None:
    """Raise a ValueError for an empty set or an invalid value, which compiled code cannot do."""
    for name, values in {"k1": K, "b": B, "n_neighbors": T}.items():
        if not len(values):
            raise ValueError(f"The set of values for {name} is empty.")
        for value in values:
            check_parameters({name: value})


@allocating_kernel
def query(D_valid: ValidationSet, row: int, last: Query | None = None) -> Query:
    """One row of the validation set. Given the `last` query, it overwrites that one's array."""
    if last is None:
        counts = np.zeros(D_valid.n_terms)
    else:
        counts = last.counts
        for w in last.terms:
            counts[w] = 0
    start, end = D_valid.starts[row], D_valid.starts[row + 1]
    for entry in range(start, end):
        counts[D_valid.terms[entry]] = D_valid.counts[entry]
    return Query(D_valid.terms[start:end], counts)


class Threads(ThreadPoolExecutor):
    """A fixed pool, as in section 6.2. joblib would add milliseconds to every `apply_knn`."""

    def __init__(self, count: int) -> None:
        super().__init__(count)
        self.count = count

    def share(self, n_rows: int, job: Callable[..., None], *arguments: Any) -> None:
        """Call `job(start, end, *arguments)` on an equal run of the rows in each thread."""
        ends = [n_rows * thread // self.count for thread in range(1, self.count + 1)]
        others = [self.submit(job, *run, *arguments) for run in pairwise(ends)]
        job(0, ends[0], *arguments)
        for other in others:
            other.result()
