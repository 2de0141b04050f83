"""Nearest neighbours: one long list per query holds the list for every smaller `n_neighbors`.

That fails where neighbours tie at the cut, since scikit-learn's choice among them depends on
`n_neighbors`. Wherever that choice could change an answer, scikit-learn is asked to make it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import clone, is_classifier
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.utils import check_array
from sklearn.utils.extmath import weighted_mode

from fasttune.compiling import inlined, kernel
from fasttune.sweeps.checks import is_count, require, require_method
from fasttune.sweeps.protocol import Predictor, Setting, register_sweep

# Metrics on which every search is exact, and a distance depends on its two rows alone.
_METRICS = (
    *("minkowski", "euclidean", "l2", "manhattan", "cityblock", "l1"),
    *("chebyshev", "cosine", "hamming"),
)
_WEIGHTS = ("uniform", "distance")
# Distances, or sums of votes, this close in ratio count as tied.
_CLOSE = 1e-10
# How far to look past the largest cut, to see where a tie ends.
_LOOK_AHEAD = 8


class Lists(NamedTuple):
    """Each query's neighbours, nearest first, in arrays of shape (queries, neighbours)."""

    distances: np.ndarray
    labels: np.ndarray  # class numbers, or targets
    closeness: np.ndarray  # the vote under `weights="distance"`


class Poll(NamedTuple):
    """The votes at one setting."""

    votes: np.ndarray  # (queries, classes)
    winners: np.ndarray
    doubtful: np.ndarray  # per query: whether scikit-learn's own list could answer otherwise


def _covers(params: Setting) -> bool:
    require(params["metric"] in _METRICS and not params["metric_params"], "the metric is unusual")
    require(params["weights"] in _WEIGHTS, "weights is neither 'uniform' nor 'distance'")
    return require(is_count(params["n_neighbors"]), "n_neighbors is invalid")


@register_sweep(
    KNeighborsClassifier,
    KNeighborsRegressor,
    parameters=["n_neighbors", "weights"],
    known=["algorithm", "leaf_size", "metric", "metric_params", "n_jobs", "p"],
    covers=_covers,
    threads=True,
)
def sweep_neighbors(learner: Any, settings: list[Setting], X: Any, y: Any) -> Predictor:
    X = check_array(X, accept_sparse="csr", order="C")
    most = max(setting["n_neighbors"] for setting in settings)
    require(most <= X.shape[0], "there are fewer rows than neighbours")
    # Settings that scikit-learn would search differently round differently, so they part ways.
    kinds = [_uses_tree(learner, X, setting["n_neighbors"]) for setting in settings]
    answering = _Votes if is_classifier(learner) else _Means
    groups = {
        kind: answering(
            learner, [s for s, k in zip(settings, kinds, strict=True) if k == kind], X, y
        )
        for kind in set(kinds)
    }

    def predictor(X: Any, method: str) -> Iterator[np.ndarray]:
        require_method(method, "predict", "predict_proba")
        X = check_array(X, accept_sparse="csr", order="C")
        answers = {kind: group.answers(X, method) for kind, group in groups.items()}
        return (next(answers[kind]) for kind in kinds)

    return predictor


def _uses_tree(learner: Any, X: Any, n_neighbors: int) -> bool:
    """scikit-learn's documented choice, for a metric that a tree supports."""
    if sparse.issparse(X) or learner.metric == "cosine":
        return False
    if learner.algorithm == "auto":
        return X.shape[1] <= 15 and n_neighbors < X.shape[0] // 2
    return learner.algorithm != "brute"


type AskAgain = Callable[[np.ndarray | None], tuple[np.ndarray, Lists]]


class _Group(ABC):
    """Settings that share one fitted index."""

    def __init__(self, learner: Any, settings: list[Setting], X: Any, y: Any) -> None:
        self.settings, self.X = settings, X
        self.model = clone(learner).set_params(**settings[0]).fit(X, y)
        y = np.asarray(y)
        self.labels = np.searchsorted(self.model.classes_, y) if is_classifier(learner) else y

    def answers(self, X: Any, method: str) -> Iterator[np.ndarray]:
        most = max(setting["n_neighbors"] for setting in self.settings)
        lists = self._find(X, min(most + _LOOK_AHEAD, len(self.labels)))
        rows_stand_alone = lru_cache(lambda: self._rows_stand_alone(X))
        # A row with many copies makes a tie that outlasts the list. If only a few are in doubt
        # for that, a longer list is cheaper than a search at every cut.
        endless = lists.distances[:, -1] <= lists.distances[:, most - 1] * (1 + _CLOSE)
        if 0 < endless.mean() < 0.1 and not rows_stand_alone():
            lists = self._find(X, min(4 * (most + _LOOK_AHEAD), len(self.labels)))

        @lru_cache(maxsize=1)
        def answers_at(k: int) -> dict[str, np.ndarray]:
            def ask_again(rows: np.ndarray | None) -> tuple[np.ndarray, Lists]:
                """scikit-learn's own lists for at least these rows. None stands for all."""
                if rows is not None and rows_stand_alone():
                    return rows, self._find(X[rows], k)
                return np.arange(X.shape[0]), self._find(X, k)

            wanted = {s["weights"] for s in self.settings if s["n_neighbors"] == k}
            return self._answers_at(lists, k, wanted, method, ask_again)

        return (answers_at(s["n_neighbors"])[s["weights"]] for s in self.settings)

    @abstractmethod
    def _answers_at(
        self, lists: Lists, k: int, wanted: set[str], method: str, ask_again: AskAgain
    ) -> dict[str, np.ndarray]:
        """The answers of the nearest k, under each of the wanted weights."""

    def _find(self, X: Any, k: int) -> Lists:
        distances, rows = self.model.kneighbors(X, k)
        require(np.isfinite(distances).all(), "a distance overflows")
        with np.errstate(divide="ignore", over="ignore"):
            closeness = 1 / distances
        # Where some neighbours coincide with the query, only they vote.
        coincide = np.isinf(closeness)
        closeness = np.where(coincide[:, :1], coincide, closeness)
        return Lists(distances.astype(float), self.labels[rows], closeness)

    def _orders_ties_by_batch(self, k: int, n_queries: int) -> bool:
        """Without a tree, scikit-learn orders equal neighbours in another way for a large batch."""
        large = min(4 * get_config()["pairwise_dist_chunk_size"], len(self.labels))
        return n_queries > large and not _uses_tree(self.model, self.X, k)

    def _rows_stand_alone(self, X: Any) -> bool:
        """Whether a query's distances are the same to the last bit among any other queries.

        A dense matrix product may round a row by its place in the batch, unless nothing rounds.
        """
        metric = self.model.effective_metric_
        if sparse.issparse(X) or sparse.issparse(self.X):
            return True
        if metric in ("euclidean", "l2"):
            tree = _uses_tree(self.model, self.X, self.model.n_neighbors)
            return tree or (_small_whole_numbers(X) and _small_whole_numbers(self.X))
        return metric != "cosine"


class _Means(_Group):
    """Regression. Any tie may change a mean, if only in its last bit, by the order of the sum."""

    def _answers_at(
        self, lists: Lists, k: int, wanted: set[str], method: str, ask_again: AskAgain
    ) -> dict[str, np.ndarray]:
        targets, closeness = lists.labels[:, :k].copy(), lists.closeness[:, :k].copy()
        # Whole numbers give one sum in any order, so then only a tie at the cut matters.
        is_exact = wanted == {"uniform"} and targets.itemsize == 8 and _are_whole(targets)
        distances = lists.distances[:, (k - 1) * is_exact : k + 1]
        rows = np.flatnonzero((distances[:, 1:] <= distances[:, :-1] * (1 + _CLOSE)).any(axis=1))
        if len(rows):
            rows, own = ask_again(None if self._orders_ties_by_batch(k, len(targets)) else rows)
            targets[rows], closeness[rows] = own.labels, own.closeness
        targets = targets[:, :, None]  # scikit-learn's shape, which decides the order of a sum
        return {
            weights: targets.mean(axis=1).ravel()
            if weights == "uniform"
            else np.einsum("ijk,ij->ik", targets, closeness).ravel() / closeness.sum(axis=1)
            for weights in wanted
        }


class _Votes(_Group):
    """Classification. Most ties cannot change the winner."""

    def _answers_at(
        self, lists: Lists, k: int, wanted: set[str], method: str, ask_again: AskAgain
    ) -> dict[str, np.ndarray]:
        polls = {weights: self._poll(lists, k, weights, method) for weights in wanted}
        rows = np.flatnonzero(np.any([poll.doubtful for poll in polls.values()], axis=0))
        if len(rows):
            rows, own = ask_again(rows)
            sums_fractions = "distance" in polls and method == "predict"
            n_queries = len(lists.labels)
            if sums_fractions and len(rows) < n_queries and self._order_matters(own, n_queries):
                rows, own = ask_again(None)
            self._settle(polls, rows, own, method)
        return {weights: self._answer(poll, method) for weights, poll in polls.items()}

    def _poll(self, lists: Lists, k: int, weights: str, method: str) -> Poll:
        n_queries, n_classes = len(lists.labels), len(self.model.classes_)
        votes, winners = np.zeros((n_queries, n_classes)), np.empty(n_queries, np.int64)
        poll = Poll(votes, winners, np.empty(n_queries, bool))
        weighted, complete = weights == "distance", lists.labels.shape[1] == len(self.labels)
        lists = lists._replace(closeness=lists.closeness.astype(float, copy=False))
        _count(lists, int(k), weighted, complete, method == "predict", np.empty(n_classes), poll)
        return poll

    def _settle(self, polls: dict[str, Poll], rows: np.ndarray, own: Lists, method: str) -> None:
        """Vote again in these rows, on the lists that scikit-learn itself would use."""
        for weights, poll in polls.items():
            if weights == "distance" and method == "predict":
                winners, _ = weighted_mode(own.labels, own.closeness.astype(float), axis=1)
                poll.winners[rows] = winners.ravel()
            else:
                again = self._poll(own, own.labels.shape[1], weights, method)
                poll.votes[rows], poll.winners[rows] = again.votes, again.winners

    def _order_matters(self, own: Lists, n_queries: int) -> bool:
        """Whether the order of equal neighbours, in a sum of three or more, could decide a vote."""
        k = own.labels.shape[1]
        if not self._orders_ties_by_batch(k, n_queries):
            return False
        voters, votes = (self._poll(own, k, weights, "predict").votes for weights in _WEIGHTS)
        leads = votes >= votes.max(axis=1, keepdims=True) * (1 - _CLOSE)
        is_close = (leads.sum(axis=1) > 1) & (own.distances[:, 0] > 0)
        return bool(((voters * leads)[is_close] >= 3).any())

    def _answer(self, poll: Poll, method: str) -> np.ndarray:
        if method == "predict":
            return self.model.classes_[poll.winners]
        return poll.votes / poll.votes.sum(axis=1, keepdims=True)


def _are_whole(targets: np.ndarray) -> bool:
    targets = targets.astype(float, copy=False)
    return bool((np.rint(targets) == targets).all() and np.abs(targets).sum() < 2**52)


def _small_whole_numbers(X: np.ndarray) -> bool:
    X = X.astype(float, copy=False)
    return bool((np.rint(X) == X).all() and np.abs(X).max() ** 2 * X.shape[1] < 2**50)


@kernel
def _count(
    lists: Lists,
    k: int,
    weighted: bool,
    complete: bool,
    winner_only: bool,
    tied: np.ndarray,
    poll: Poll,
) -> None:
    """Add up the first k votes, nearest first as scikit-learn does, and mark the doubtful rows."""
    for query in range(len(poll.winners)):
        votes, distances, labels = poll.votes[query], lists.distances[query], lists.labels[query]
        for rank in range(k):
            votes[labels[rank]] += lists.closeness[query, rank] if weighted else 1.0
        winner = 0
        for label in range(len(votes)):
            winner = label if votes[label] > votes[winner] else winner
        # Whole votes add up exactly, but `predict` adds fractions in an order of its own.
        slack = _CLOSE * votes[winner] if weighted and distances[0] > 0 else 0.0
        doubtful = winner_only and slack > 0 and _is_rivalled(votes, winner, slack)

        first, end = _tie_round(distances, k)
        endless = end == len(distances) and not complete
        vote = lists.closeness[query, k - 1] if weighted else 1.0
        if not doubtful and (end > k or endless) and vote > 0:
            doubtful = endless or _is_mixed(labels[first:end])
            if doubtful and winner_only:
                seats = labels[first:k]
                lead = _least_lead(votes, winner, vote, seats, labels[first:end], endless, tied)
                doubtful = lead <= slack
        poll.winners[query], poll.doubtful[query] = winner, doubtful


@inlined
def _is_rivalled(votes: np.ndarray, winner: int, slack: float) -> bool:
    n_leaders = 0
    for label in range(len(votes)):
        n_leaders += votes[label] >= votes[winner] - slack
    return n_leaders > 1


@inlined
def _tie_round(distances: np.ndarray, k: int) -> tuple[int, int]:
    """The ranks that are as far away as the k-th neighbour."""
    first, end, cut = k - 1, k, distances[k - 1]
    while first > 0 and distances[first - 1] >= cut * (1 - _CLOSE):
        first -= 1
    while end < len(distances) and distances[end] <= cut * (1 + _CLOSE):
        end += 1
    return first, end


@inlined
def _is_mixed(labels: np.ndarray) -> bool:
    mixed = False
    for rank in range(len(labels)):
        mixed |= labels[rank] != labels[0]
    return mixed


@inlined
def _least_lead(
    votes: np.ndarray,
    winner: int,
    vote: float,
    seated: np.ndarray,
    candidates: np.ndarray,
    endless: bool,
    gains: np.ndarray,
) -> float:
    """A lower bound on the winner's lead, whichever tied candidates take the seats."""
    for label in range(len(votes)):
        gains[label] = len(seated) if endless else 0
    for rank in range(len(candidates)):
        gains[candidates[rank]] += 1
    rivals = len(seated) if endless else len(candidates) - gains[winner]
    for label in range(len(votes)):
        gains[label] = min(gains[label], len(seated))
    gains[winner] = max(0, len(seated) - rivals)
    for rank in range(len(seated)):
        gains[seated[rank]] -= 1
    lead, worst = np.inf, votes[winner] + vote * gains[winner]
    for label in range(len(votes)):
        if label != winner:
            lead = min(lead, worst - votes[label] - vote * gains[label])
    return lead
