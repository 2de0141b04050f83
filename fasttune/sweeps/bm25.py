"""BM25-kNN: one neighbour search per query covers k1, b, n_neighbors and weights."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fasttune.metrics.responses import Winners
from fasttune.sweeps.checks import require, require_method
from fasttune.sweeps.protocol import Predictor, Setting, count_workers, register_sweep, spread
from fasttune.text.classifier import BM25KNNClassifier, check_parameters, find_keys, find_winners
from fasttune.text.index import Documents, Index, as_documents, build_index, take
from fasttune.text.neighbors import Searcher
from fasttune.text.similarity import key_row, key_similarity
from fasttune.text.votes import Ballots, probabilities

_SWEPT = ("k1", "b", "n_neighbors", "weights")
_KEPT_NEIGHBORS = 2**23  # At 8 bytes each. Probabilities for a larger grid come a part at a time.
# A job is small enough to end soon after Ctrl-C, and to return its predictions in a few megabytes.
_STEPS_PER_JOB = 2**28
_PREDICTIONS_PER_JOB = 2**20


class _Layout(NamedTuple):
    """The distinct k1 and b to search at, and the vote that each setting takes."""

    k1: np.ndarray
    b: np.ndarray
    ballots: Ballots


@dataclass(frozen=True)
class _Counted:
    """Texts whose words are counted, with their labels and the grid. It is cut like an array."""

    documents: Documents
    classes: np.ndarray
    labels: np.ndarray
    layout: _Layout

    @property
    def shape(self) -> tuple[int]:
        return (len(self.labels),)

    def __getitem__(self, key: tuple[np.ndarray, Any]) -> _Counted:
        return replace(self, documents=take(self.documents, key[0]), labels=self.labels[key[0]])


@lru_cache(maxsize=4096, typed=True)  # A grid holds few distinct values, many times over.
def _is_valid(name: str, value: Any) -> bool:
    try:
        check_parameters({name: value})
    except ValueError:
        return False
    return True


def _covers(params: Setting) -> bool:
    try:
        is_valid = all(map(_is_valid, _SWEPT, map(params.get, _SWEPT), strict=False))
    except TypeError:  # unhashable, so not a number or a name
        is_valid = False
    return is_valid or require(False, "k1, b, n_neighbors or weights is invalid")


def _count_words(
    learner: BM25KNNClassifier, settings: list[Setting], X: Any, y: Any, memo: dict[Any, Any]
) -> _Counted:
    """Words of other splits get no weight in a split's index, so counting them leaks nothing."""
    check_parameters(learner.set_params(**settings[0]).get_params())
    words = learner.stop_words
    way = id(learner.tokenizer), words if words is None or isinstance(words, str) else tuple(words)
    if way not in memo:
        model = learner.fit(X, y)
        memo[way] = as_documents(model.counts_), model.classes_, model.labels_
        memo[way[0]] = learner.tokenizer  # Holding it keeps its id from being used again.
    documents, classes, labels = memo[way]
    return _Counted(documents, classes, labels, _lay_out(settings))


def _lay_out(settings: list[Setting]) -> _Layout:
    number_of: dict[tuple[float, float], int] = {}
    point = [  # At k1 = 0, b has no effect.
        number_of.setdefault((s["k1"], s["b"] if s["k1"] else 0), len(number_of)) for s in settings
    ]
    n_neighbors = np.array([setting["n_neighbors"] for setting in settings], float).clip(max=2**31)
    weighted = np.array([setting["weights"] != "uniform" for setting in settings])
    k1, b = np.array(list(number_of), np.float64).T
    return _Layout(k1, b, Ballots(np.array(point), n_neighbors.astype(np.int64), weighted))


@register_sweep(
    BM25KNNClassifier,
    parameters=_SWEPT,
    known=["idf", "stop_words", "tokenizer", "n_jobs"],
    covers=_covers,
    alone=True,
    threads=True,
    prepare=_count_words,
)
def sweep_bm25(learner: BM25KNNClassifier, settings: list[Setting], X: Any, y: Any) -> Predictor:
    training = X if isinstance(X, _Counted) else _count_words(learner, settings, X, y, {})
    index, (k1, b, ballots) = build_index(training.documents, learner.idf), training.layout
    is_present = np.bincount(training.labels, minlength=len(training.classes)) > 0
    labels = (is_present.cumsum(dtype=np.int32) - 1)[training.labels]

    def predictor(X: Any, method: str) -> Winners | Iterator[np.ndarray]:
        require_method(method, "predict", "predict_proba")
        queries = X.documents if isinstance(X, _Counted) else learner.as_documents(X)
        if method == "predict_proba":
            return _probabilities(index, labels, training.layout, queries)
        searcher = Searcher.build(index, k1, b, int(ballots.n_neighbors.max()))
        parts = _divide(queries, searcher, len(settings))
        return Winners(
            training.classes[is_present], spread(_vote, parts, searcher, labels, ballots)
        )

    return predictor


def _vote(queries: Documents, searcher: Searcher, labels: np.ndarray, ballots: Ballots) -> Any:
    return find_winners(searcher, labels, ballots, queries)


def _find_keys(queries: Documents, searcher: Searcher) -> np.ndarray:
    return find_keys(searcher, queries)


def _divide(queries: Documents, searcher: Searcher, n_settings: int) -> list[Documents]:
    """Runs of queries, each one job."""
    n_queries, n_documents = len(queries.lengths), len(searcher.index.relative_lengths)
    typical_postings = np.square(searcher.index.df.astype(np.float64)).sum() / n_documents
    listing = (searcher.n_neighbors + 30) * searcher.n_neighbors * len(searcher.points.k1) / 4
    steps = n_queries * (typical_postings + n_documents + listing)
    n_parts = max(steps / _STEPS_PER_JOB, n_queries * n_settings / _PREDICTIONS_PER_JOB)
    # Equal parts, as many for each worker, so that none idles at the end.
    n_parts = min(count_workers() * int(np.ceil(n_parts / count_workers())), n_queries)
    if n_parts <= 1:
        return [queries]
    return [take(queries, rows) for rows in np.array_split(np.arange(n_queries), n_parts)]


def _probabilities(
    index: Index, labels: np.ndarray, layout: _Layout, queries: Documents
) -> Iterator[np.ndarray]:
    k1, b, ballots = layout
    depth = min(int(ballots.n_neighbors.max()), len(labels))
    step = max(8, _KEPT_NEIGHBORS // (depth * len(queries.lengths)) // 8 * 8)
    loaded = range(0)
    for point, n_neighbors, weighted in zip(*ballots, strict=True):
        if int(point) not in loaded:
            loaded = range(point, min(point + step, len(k1)))
            searcher = Searcher.build(index, k1[loaded], b[loaded], depth)
            keys = np.concatenate([*spread(_find_keys, _divide(queries, searcher, 1), searcher)])
        nearest = keys[:, :n_neighbors, point - loaded.start]
        yield probabilities(key_similarity(nearest), key_row(nearest), labels, weighted)
