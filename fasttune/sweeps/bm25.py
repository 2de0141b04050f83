"""BM25-kNN: one index for each split, and one neighbour search per query and weighting of words."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from fasttune.metrics.responses import LabelSets, Winners
from fasttune.sweeps.checks import require_method
from fasttune.sweeps.protocol import Predictor, Setting, count_workers, register_sweep, spread
from fasttune.text.bounds import Points, make_points
from fasttune.text.classifier import BM25KNNClassifier
from fasttune.text.index import Documents, as_documents, build_index, divide, take
from fasttune.text.label_sets import Labelling, as_labelling, give_labels
from fasttune.text.lanes import LANES
from fasttune.text.neighbors import Searcher
from fasttune.text.parameters import PREDICTING, check_parameters, is_valid
from fasttune.text.ranking import count_places
from fasttune.text.similarity import Constants, constants_of, key_row, key_similarity
from fasttune.text.votes import Ballots, Election, make_ballots, vote_shares
from fasttune.text.weights import TermWeights

_KEPT_NEIGHBORS = 2**23  # At 8 bytes each. Probabilities for a larger grid come a part at a time.
# A job is small enough to end soon after Ctrl-C, and to return its predictions in a few megabytes.
_STEPS_PER_JOB = 2**28
_PREDICTIONS_PER_JOB = 2**20


class _Candidates(NamedTuple):
    """The settings, with one value in each array for each of them."""

    weightings: list[tuple[str, float]]  # the distinct idf and focus
    constants: list[Constants]  # distinct, with those that rank alike side by side
    points: Points  # the same
    weighting: np.ndarray  # a place in `weightings`
    point: np.ndarray  # a place in `constants`
    n_neighbors: np.ndarray
    power: np.ndarray
    threshold: np.ndarray


class _Walk(NamedTuple):
    """The candidates that weigh words alike, and so share a walk through the postings."""

    idf: str
    focus: float
    points: Points
    candidates: np.ndarray  # their numbers
    point: np.ndarray  # each one's place in `points`
    ballots: Ballots


class _Search(NamedTuple):
    """What the workers share for one split."""

    searcher: Searcher
    weights: TermWeights
    walks: list[_Walk]

    def narrowed(self, queries: Documents, walk: _Walk) -> tuple[Searcher, np.ndarray]:
        """The walk's searcher, and the weights of the queries' words."""
        weights = self.weights.weigh(queries.terms, queries.counts, walk.idf, walk.focus)
        return self.searcher.narrowed(walk.points), weights

    def lists(self, queries: Documents, walk: _Walk) -> Iterator[np.ndarray]:
        searcher, weights = self.narrowed(queries, walk)
        return searcher.search(queries, weights)

    def divide(self, queries: Documents, size: int) -> list[Documents]:
        """Runs of queries, each one job. A query's answers take as much room as `size` numbers."""
        index, depth = self.searcher.index, self.searcher.n_neighbors
        n_queries, n_documents = len(queries.lengths), len(index.relative_lengths)
        typical_postings = np.square(index.df, dtype=np.float64).sum() / n_documents
        listing = (depth + 30) * depth * sum(walk.points.k.size for walk in self.walks) / 4
        steps = n_queries * ((typical_postings + n_documents) * len(self.walks) + listing)
        room = _PREDICTIONS_PER_JOB
        if count_workers() == 1:  # Jobs are then cheap, and small ones reuse the same memory.
            room = min(room, max(room // 8, 128 * size))
        n_parts = max(steps / _STEPS_PER_JOB, n_queries * size / room)
        # Equal parts, as many for each worker, so that none idles at the end.
        n_parts = min(count_workers() * int(np.ceil(n_parts / count_workers())), n_queries)
        return divide(queries, max(n_parts, 1))


@dataclass(frozen=True)
class _Counted:
    """Texts whose words are counted, with their labels and the grid. It is cut like an array."""

    documents: Documents
    classes: np.ndarray
    labels: np.ndarray
    candidates: _Candidates

    @property
    def shape(self) -> tuple[int]:
        return (len(self.labels),)

    def __getitem__(self, key: tuple[np.ndarray, Any]) -> _Counted:
        return replace(self, documents=take(self.documents, key[0]), labels=self.labels[key[0]])


def _count_words(
    learner: BM25KNNClassifier, settings: list[Setting], X: Any, y: Any, memo: dict[Any, Any]
) -> _Counted:
    """Words of other splits get no weight in a split's index, so counting them leaks nothing."""
    check_parameters(learner.set_params(**settings[0]).get_params(deep=False))
    words = learner.stop_words
    words = words if words is None or isinstance(words, str) else tuple(words)
    way = id(learner.tokenizer), words, learner.analyzer, tuple(learner.ngram_range)
    if way not in memo:
        model = learner.fit_sharing(X, y)
        memo[way] = as_documents(model.counts_), model.classes_, model.labels_
        memo[way[0]] = learner.tokenizer  # Holding it keeps its id from being used again.
    documents, classes, labels = memo[way]
    return _Counted(documents, classes, labels, _tabulate(settings))


def _number(settings: list[Setting], *names: str) -> tuple[list[Any], np.ndarray]:
    """The distinct choices for these parameters, and each setting's place among them."""
    number_of = defaultdict[Any, int](count().__next__)
    choices = map(itemgetter(*names), settings)
    numbers = np.fromiter(map(number_of.__getitem__, choices), np.intp, len(settings))
    return list(number_of), numbers


def _tabulate(settings: list[Setting]) -> _Candidates:
    weightings, weighting = _number(settings, "idf", "focus")
    choices, choice = _number(settings, "k1", "b", "variant", "delta")
    chosen = [constants_of(*values) for values in choices]
    # A short text's similarity falls with its length at the rate k·b / (1 + k).
    constants = sorted(set(chosen), key=lambda c: (c.bonus > 0, c.k * c.b / (1 + c.k), c))
    place_of = {each: place for place, each in enumerate(constants)}
    point = np.array([place_of[each] for each in chosen])[choice]
    votes, vote = _number(settings, "n_neighbors", "weights", "power", "threshold")
    rows = [(min(int(n), 2**31), p if how != "uniform" else 0, t) for n, how, p, t in votes]
    n_neighbors, power, threshold = np.array(rows, np.float64)[vote].T
    each = weighting, point, n_neighbors.astype(np.int64), power, threshold
    return _Candidates(weightings, constants, make_points(constants), *each)


def _plan_walks(candidates: _Candidates, n_rows: int, chosen: np.ndarray) -> Iterator[_Walk]:
    for weighting in np.flatnonzero(np.bincount(candidates.weighting[chosen])):
        own = chosen[candidates.weighting[chosen] == weighting]
        is_used = np.bincount(candidates.point[own], minlength=len(candidates.constants)) > 0
        points = candidates.points
        if not is_used.all():
            points = make_points([candidates.constants[i] for i in np.flatnonzero(is_used)])
        point = (is_used.cumsum() - 1)[candidates.point[own]]
        depths = np.minimum(candidates.n_neighbors[own], n_rows)
        ballots = make_ballots(point, depths, candidates.power[own], own)
        yield _Walk(*candidates.weightings[weighting], points, own, point, ballots)


@register_sweep(
    BM25KNNClassifier,
    parameters=PREDICTING,
    known=["stop_words", "tokenizer", "analyzer", "ngram_range", "n_jobs"],
    accepts=is_valid,
    alone=True,
    threads=True,
    prepare=_count_words,
    multilabel=True,
)
def sweep_bm25(learner: BM25KNNClassifier, settings: list[Setting], X: Any, y: Any) -> Predictor:
    training = X if isinstance(X, _Counted) else _count_words(learner, settings, X, y, {})
    classes, labels, candidates = training.classes, training.labels, training.candidates
    if labels.ndim == 1:
        is_present = np.bincount(labels, minlength=len(classes)) > 0
        classes, labels = classes[is_present], (is_present.cumsum(dtype=np.int32) - 1)[labels]
    weights = TermWeights(build_index(training.documents), labels)

    def predictor(X: Any, method: str) -> Winners | LabelSets | Iterator[np.ndarray]:
        require_method(method, "predict", "predict_proba")
        queries = X.documents if isinstance(X, _Counted) else learner.as_documents(X)
        if method == "predict_proba":
            return _probabilities(weights, candidates, queries)
        walks = list(_plan_walks(candidates, len(labels), np.arange(len(settings))))
        depth = max(walk.ballots.depth for walk in walks)
        search = _Search(Searcher.build(weights.index, candidates.points, depth), weights, walks)
        if labels.ndim == 1:
            parts = search.divide(queries, len(settings))
            elections = [Election(labels, walk.ballots) for walk in walks]
            return Winners(classes, spread(_elect, parts, search, elections))
        keys = sum(walk.points.k.size for walk in walks) * count_places(depth)
        booleans = len(settings) * min(len(classes), 4 * depth)
        parts = search.divide(queries, keys + booleans // 8)
        blocks = spread(_give, parts, search, candidates.threshold, as_labelling(labels))
        return LabelSets(len(classes), int, blocks)

    return predictor


def _elect(queries: Documents, search: _Search, elections: list[Election]) -> np.ndarray:
    n_candidates = sum(len(walk.ballots.columns) for walk in search.walks)
    winners = np.empty((len(queries.lengths), n_candidates), np.int32)
    for walk, election in zip(search.walks, elections, strict=True):
        election.elect(search.lists(queries, walk), winners)
    return winners


def _give(
    queries: Documents, search: _Search, thresholds: np.ndarray, training: Labelling
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    lists = [np.concatenate([*map(np.copy, search.lists(queries, w))]) for w in search.walks]
    return give_labels(lists, [walk.ballots for walk in search.walks], thresholds, training)


def _find_keys(queries: Documents, search: _Search) -> list[np.ndarray]:
    narrowed = (search.narrowed(queries, walk) for walk in search.walks)
    return [searcher.find_keys(queries, weights) for searcher, weights in narrowed]


def _probabilities(
    weights: TermWeights, candidates: _Candidates, queries: Documents
) -> Iterator[np.ndarray]:
    depth = min(int(candidates.n_neighbors.max()), len(weights.labels))
    searcher = Searcher.build(weights.index, candidates.points, depth)
    most_lists = max(LANES, _KEPT_NEIGHBORS // (depth * len(queries.lengths)))
    for run in _runs(candidates, most_lists):
        walks = list(_plan_walks(candidates, depth, run))
        search = _Search(searcher, weights, walks)
        found = spread(_find_keys, search.divide(queries, 1), search)
        nearest = {}
        for walk, keys in zip(walks, map(np.concatenate, zip(*found, strict=True)), strict=True):
            for number, point in zip(walk.candidates.tolist(), walk.point.tolist(), strict=True):
                nearest[number] = keys[:, : candidates.n_neighbors[number], point]
        for number in run.tolist():
            neighbors = key_similarity(nearest[number]), key_row(nearest[number])
            yield vote_shares(*neighbors, weights.labels, candidates.power[number])


def _runs(candidates: _Candidates, most_lists: int) -> list[np.ndarray]:
    """Consecutive candidates that need at most so many lists of neighbours for a query."""
    starts, needed = [], set[tuple[int, int]]()
    for number, own in enumerate(zip(candidates.weighting, candidates.point, strict=True)):
        needed.add(own)
        if len(needed) > most_lists:
            starts.append(number)
            needed = {own}
    return np.split(np.arange(len(candidates.point)), starts)
