"""Algorithms 1-7 of Ghawi and Pfeffer (2019), as printed and under the paper's names.

    k, b    BM25's parameters, from the sets K and B    d, d2   a validation, a training document
    t       the number of neighbours, from the set T    σ, c    a similarity, a category
    P, G    predicted and true categories               f       their F-measure

Conventional and fast tuning stand on the same primitives and the same threads. They differ only in
where the loops over K, B and T are: outside `apply_knn`, or inside `classify`.

The work is divided as in the paper: `related` finds documents, and `bm25` matches their words. The
last section divides it another way, which changes no prediction but does change the speed-up.

A pair (d2, σ) is held as one integer, its `rank_key`, which is larger for the nearer neighbour.
"""

from collections.abc import Callable, Sequence
from itertools import product
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fasttune.compiling import allocating_kernel, inlined
from fasttune.text.similarity import damping, finish, key_row, rank_key, share
from fasttune.text.tasks import Query, Task, Threads, TrainingSet, check_sets, query

Setting = tuple[float, float, int]  # (k, b, t)


class Tuned(NamedTuple):
    """The best score and its setting, then the score of every setting that was tried."""

    f: float
    k: float
    b: float
    t: int
    scores: dict[Setting, float]


# Section 3: the procedures that the paper assumes -------------------------------------------------


@allocating_kernel
def related(d: Query, D_train: TrainingSet) -> np.ndarray:
    """R_d: the rows of the training documents that share a word with d."""
    is_related = np.zeros(len(D_train.categories), np.uint8)
    for w in d.terms:
        for entry in range(D_train.posting_starts[w], D_train.posting_starts[w + 1]):
            is_related[D_train.posting_rows[entry]] = 1
    return _marked(is_related)


@allocating_kernel
def _marked(is_related: np.ndarray) -> np.ndarray:
    rows, size = np.empty(len(is_related), np.uint32), 0
    for row in range(len(is_related)):
        rows[size] = row  # Written always and kept only if related, which is faster than an `if`.
        size += is_related[row]
    return rows[:size]


@inlined
def bm25(d: Query, d2: int, D_train: TrainingSet, k: float, b: float) -> np.float32:
    """σ: equation 2, summed over the words of d2. A word that d lacks adds nothing."""
    x = damping(k, b, D_train.relative_lengths[d2])  # k · (1 − b + b · |d2| ÷ avgdl)
    total = 0.0
    for entry in range(D_train.starts[d2], D_train.starts[d2 + 1]):
        w, count = D_train.terms[entry], D_train.counts[entry]
        total += d.counts[w] * D_train.idf[w] * count / (count + x)
    return finish(total, k)  # times k + 1, and rounded


@allocating_kernel
def top(S: np.ndarray, t: int) -> np.ndarray:
    """The t nearest of the pairs in S, nearest first. The rest of S is never sorted."""
    best = np.full(min(t, len(S)), np.iinfo(np.int64).min)
    for pair in S:
        if pair > best[-1]:
            for place in range(len(best)):
                best[place], pair = max(best[place], pair), min(best[place], pair)
    return best


@inlined
def vote(S: np.ndarray, D_train: TrainingSet) -> int:
    """The commonest category in S, the first of equals. For an empty S, that of all D_train."""
    winner, most = 0, -1
    for c, size in enumerate(D_train.category_sizes):  # Faster than making an array of counts.
        votes = 0 if len(S) else size
        for pair in S:
            votes += D_train.categories[key_row(pair)] == c
        if votes > most:
            winner, most = c, votes
    return winner


@allocating_kernel
def evaluate(P: np.ndarray, G: np.ndarray) -> float:
    """The paper's `eval`: F1, averaged over the categories that occur in P or G."""
    hits, mentions = np.zeros((2, max(P.max(), G.max()) + 1))
    for i in range(len(G)):
        hits[G[i]] += P[i] == G[i]
        mentions[G[i]] += 1
        mentions[P[i]] += 1
    return (2 * hits[mentions > 0] / mentions[mentions > 0]).mean()


def best_of(scores: dict[Setting, float]) -> Tuned:
    """The `if f > f̂` of Algorithms 3, 6 and 7: of equal scores, the first stays."""
    k, b, t = max(scores, key=scores.__getitem__)
    return Tuned(scores[k, b, t], k, b, t, scores)


# Section 3: conventional tuning -------------------------------------------------------------------


def apply_knn(task: Task, k: float, b: float, t: int, threads: Threads) -> np.ndarray:
    """Algorithm 1. P: a category for each validation document."""
    P = np.empty_like(task.G_valid)
    threads.share(len(P), _classify_rows, task, float(k), float(b), int(t), P)
    return P


@allocating_kernel
def _classify_rows(
    start: int, end: int, task: Task, k: float, b: float, t: int, P: np.ndarray
) -> None:
    d = query(task.D_valid, start)
    for row in range(start, end):
        d = query(task.D_valid, row, d)
        if task.match_in_related:
            P[row] = classify_matched(d, task.D_train, k, b, t)
        else:
            P[row] = classify(d, task.D_train, k, b, t)


@allocating_kernel
def classify(d: Query, D_train: TrainingSet, k: float, b: float, t: int) -> int:
    """Algorithm 2. c: the category of d at one setting."""
    R_d = related(d, D_train)
    S = np.empty(len(R_d), np.int64)
    for i, d2 in enumerate(R_d):
        S[i] = rank_key(bm25(d, d2, D_train, k, b), d2)
    return vote(top(S, t), D_train)


def tuning(task: Task, K: Sequence, B: Sequence, T: Sequence, n_threads: int = 1) -> Tuned:
    """Algorithm 3. Every setting classifies the validation set from scratch."""
    check_sets(K, B, T)
    scores = {}
    with Threads(n_threads) as threads:
        for k, b, t in product(K, B, T):
            P = apply_knn(task, k, b, t, threads)
            scores[k, b, t] = evaluate(P, task.G_valid)
    return best_of(scores)


# Section 4: Fast Tuning ---------------------------------------------------------------------------


def fast_apply_knn(
    task: Task, K: Sequence, B: Sequence, T: Sequence, threads: Threads
) -> np.ndarray:
    """Algorithm 4. Ω: for each place in K × B × T, a category for each validation document."""
    Omega = np.empty((len(K), len(B), len(T), len(task.G_valid)), np.int32)
    threads.share(len(task.G_valid), _fast_classify_rows, task, _as_arrays(K, B, T), Omega)
    return Omega


@allocating_kernel
def _fast_classify_rows(start: int, end: int, task: Task, sets: tuple, Omega: np.ndarray) -> None:
    d = query(task.D_valid, start)
    for row in range(start, end):
        d = query(task.D_valid, row, d)
        if task.match_in_related:
            Z = fast_classify_matched(d, task.D_train, *sets)
        else:
            Z = fast_classify(d, task.D_train, *sets)
        for k, b, t in np.ndindex(Z.shape):
            Omega[k, b, t, row] = Z[k, b, t]


@allocating_kernel
def fast_classify(
    d: Query, D_train: TrainingSet, K: np.ndarray, B: np.ndarray, T: np.ndarray
) -> np.ndarray:
    """Algorithm 5. Z: the category of d at every setting. Here k, b and t count places."""
    R_d = related(d, D_train)
    Q = np.empty((len(K), len(B), len(R_d)), np.int64)
    for i, d2 in enumerate(R_d):
        for k in range(len(K)):
            for b in range(len(B)):
                Q[k, b, i] = rank_key(bm25(d, d2, D_train, K[k], B[b]), d2)
    return votes_from(Q, T, D_train)


@allocating_kernel
def votes_from(Q: np.ndarray, T: np.ndarray, D_train: TrainingSet) -> np.ndarray:
    """The second half of Algorithm 5, from its line 9."""
    Z, most = np.empty((*Q.shape[:2], len(T)), np.int32), T.max()
    for k, b in np.ndindex(Q.shape[:2]):
        S = top(Q[k, b], most)  # One sort for each (k, b), as section 4.2 says.
        for t in range(len(T)):
            Z[k, b, t] = vote(S[: T[t]], D_train)
    return Z


def fast_tuning(task: Task, K: Sequence, B: Sequence, T: Sequence, n_threads: int = 1) -> Tuned:
    """Algorithm 6. One pass over the validation set, and then only scoring."""
    check_sets(K, B, T)
    with Threads(n_threads) as threads:
        Omega = fast_apply_knn(task, K, B, T, threads)
    scores = {}
    for setting, P in zip(product(K, B, T), Omega.reshape(-1, len(task.G_valid)), strict=True):
        scores[setting] = evaluate(P, task.G_valid)
    return best_of(scores)


# Section 5: cross-validation ----------------------------------------------------------------------


def cross_validation(
    tuning: Callable[..., Tuned],
    tasks: Sequence[Task],
    K: Sequence,
    B: Sequence,
    T: Sequence,
    n_threads: int = 1,
) -> Tuned:
    """Algorithm 7 with `fast_tuning`, and its baseline with `tuning`.

    X keeps each task's scores and not its Ω, which is the same work in less memory.
    """
    X = [tuning(task, K, B, T, n_threads).scores for task in tasks]
    return best_of({setting: fmean(scores[setting] for scores in X) for setting in X[0]})


# Section 6.4.5: two-step tuning -------------------------------------------------------------------


def two_step_tuning(
    task: Task,
    K: Sequence,
    B: Sequence,
    T: Sequence,
    n_threads: int = 1,
    first_t: int | None = None,
) -> Tuned:
    """Tune k and b at one t, by default the first of T; then tune t at the best k and b."""
    first = tuning(task, K, B, T[:1] if first_t is None else [first_t], n_threads)
    second = tuning(task, [first.k], [first.b], T, n_threads)
    return second._replace(scores=first.scores | second.scores)


# Section 7, Figure 10: random search over a list Y of settings ------------------------------------


def random_search(task: Task, Y: Sequence[Setting], n_threads: int = 1) -> Tuned:
    """The loop over Y is outside `apply_knn`."""
    check_sets(*zip(*Y, strict=True))
    with Threads(n_threads) as threads:
        return best_of({y: evaluate(apply_knn(task, *y, threads), task.G_valid) for y in Y})


def fast_random_search(task: Task, Y: Sequence[Setting], n_threads: int = 1) -> Tuned:
    """The loop over Y is inside `classify`. No two settings share a (k, b), so none share a σ."""
    K, B, T = zip(*Y, strict=True)
    check_sets(K, B, T)
    Omega = np.empty((len(Y), len(task.G_valid)), np.int32)
    with Threads(n_threads) as threads:
        threads.share(len(task.G_valid), _classify_rows_at_each, task, _as_arrays(K, B, T), Omega)
    return best_of({y: evaluate(P, task.G_valid) for y, P in zip(Y, Omega, strict=True)})


@allocating_kernel
def _classify_rows_at_each(start: int, end: int, task: Task, Y: tuple, Omega: np.ndarray) -> None:
    d = query(task.D_valid, start)
    for row in range(start, end):
        d = query(task.D_valid, row, d)
        if task.match_in_related:
            Q = _pairs_matched(d, task.D_train, Y[0], Y[1])
        else:
            Q = _pairs(d, task.D_train, Y[0], Y[1])
        for y, t in enumerate(Y[2]):
            Omega[y, row] = vote(top(Q[y], t), task.D_train)


@allocating_kernel
def _pairs(d: Query, D_train: TrainingSet, K: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Q for a list of settings, whose y-th has K[y] and B[y]."""
    R_d = related(d, D_train)
    Q = np.empty((len(K), len(R_d)), np.int64)
    for i, d2 in enumerate(R_d):
        for y in range(len(K)):
            Q[y, i] = rank_key(bm25(d, d2, D_train, K[y], B[y]), d2)
    return Q


def _as_arrays(K: Sequence, B: Sequence, T: Sequence) -> tuple[np.ndarray, ...]:
    return np.array(K, np.float64), np.array(B, np.float64), np.array(T, np.int64)


# Not in the paper: the words are matched in `related` ---------------------------------------------
#
# Which words two documents share depends on no hyperparameter, so `related` can note them on its
# way through the index. Both tunings then get faster. Fast Tuning gains more, because a larger part
# of the work now lies in the step that it shares. Ask for it by a task's `match_in_related`.


@allocating_kernel
def related_and_matched(d: Query, D_train: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    """R_d, and A: the sum of c(w, d) · idf(w) over words that one document holds equally often."""
    is_related = np.zeros(len(D_train.categories), np.uint8)
    A = np.zeros(len(D_train.group_counts))
    for w in d.terms:
        weight = d.counts[w] * D_train.idf[w]
        for entry in range(D_train.posting_starts[w], D_train.posting_starts[w + 1]):
            is_related[D_train.posting_rows[entry]] = 1
            A[D_train.posting_groups[entry]] += weight
    return _marked(is_related), A


@inlined
def bm25_of_matched(A: np.ndarray, d2: int, D_train: TrainingSet, k: float, b: float) -> np.float32:
    """The same σ as (k + 1) · Σ A · v / (v + x): a term for each count v in d2, not each word."""
    x = damping(k, b, D_train.relative_lengths[d2])
    total = 0.0
    for group in range(D_train.group_starts[d2], D_train.group_starts[d2 + 1]):
        total += share(D_train.group_counts[group], A[group], x)
    return finish(total, k)


@allocating_kernel
def classify_matched(d: Query, D_train: TrainingSet, k: float, b: float, t: int) -> int:
    """Algorithm 2, divided this way."""
    R_d, A = related_and_matched(d, D_train)
    S = np.empty(len(R_d), np.int64)
    for i, d2 in enumerate(R_d):
        S[i] = rank_key(bm25_of_matched(A, d2, D_train, k, b), d2)
    return vote(top(S, t), D_train)


@allocating_kernel
def fast_classify_matched(
    d: Query, D_train: TrainingSet, K: np.ndarray, B: np.ndarray, T: np.ndarray
) -> np.ndarray:
    """Algorithm 5, divided this way."""
    R_d, A = related_and_matched(d, D_train)
    Q = np.empty((len(K), len(B), len(R_d)), np.int64)
    for i, d2 in enumerate(R_d):
        for k in range(len(K)):
            for b in range(len(B)):
                Q[k, b, i] = rank_key(bm25_of_matched(A, d2, D_train, K[k], B[b]), d2)
    return votes_from(Q, T, D_train)


@allocating_kernel
def _pairs_matched(d: Query, D_train: TrainingSet, K: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Random search's Q, divided this way."""
    R_d, A = related_and_matched(d, D_train)
    Q = np.empty((len(K), len(R_d)), np.int64)
    for i, d2 in enumerate(R_d):
        for y in range(len(K)):
            Q[y, i] = rank_key(bm25_of_matched(A, d2, D_train, K[y], B[y]), d2)
    return Q
