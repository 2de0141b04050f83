"""A model's answers with the evidence for each: one path for held-out rows and for new ones."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fasttune.commands.confidence import (
    NEIGHBOURS_SEEN,
    Evidence,
    join_evidence,
    neighbour_evidence,
    probability_evidence,
)
from fasttune.text.classifier import BM25KNNClassifier
from fasttune.text.votes import probabilities

_MOST_CELLS = 2_000_000  # Rows × classes, or rows × neighbours, at a time.
_MOST_ROWS = 10_000


def reads_texts(model: Any) -> bool:
    """Whether this is a BM25-kNN or a `BanditSearchCV` that was fitted on a list of texts."""
    if isinstance(model, BM25KNNClassifier):
        return model.vocabulary_ is not None
    return hasattr(model, "model_") and model.model_.columns.layout == "texts"


def label_rows(
    model: Any, X: Any, advance: Callable[[int], Any] = int
) -> tuple[np.ndarray, Evidence]:
    """The model's prediction for each row, and the evidence from which confidence is read.

    `advance` hears how many rows each batch held.
    """
    label = _vote if isinstance(model, BM25KNNClassifier) else _blend
    width = max(getattr(model, "n_neighbors", 1), len(model.classes_))
    step = max(1, min(_MOST_ROWS, _MOST_CELLS // width))
    winners, evidence = [], []
    for start in range(0, len(X) if isinstance(X, list) else X.shape[0], step):
        numbers, found = label(model, X[start : start + step])
        winners.append(numbers)
        evidence.append(found)
        advance(len(numbers))
    return model.classes_[np.concatenate(winners)], join_evidence(evidence)


def _blend(search: Any, X: Any) -> tuple[np.ndarray, Evidence]:
    shares = search.predict_proba(X)
    evidence = probability_evidence(shares)
    if reads_texts(search):
        known_words = np.diff(search.model_.columns.encode(X).wide.indptr)
        evidence = evidence._replace(unrelated=known_words == 0)
    return shares.argmax(axis=1), evidence


def _vote(model: BM25KNNClassifier, X: Any) -> tuple[np.ndarray, Evidence]:
    depth = min(max(model.n_neighbors, NEIGHBOURS_SEEN), len(model.labels_))
    similarities, rows = model.kneighbors(X, depth)
    voters = np.s_[:, : model.n_neighbors]
    weighted = model.weights == "similarity"
    shares = probabilities(similarities[voters], rows[voters], model.labels_, weighted)
    winners = shares.argmax(axis=1)
    agrees = model.labels_[rows] == winners[:, np.newaxis]
    return winners, neighbour_evidence(similarities, agrees, shares.max(axis=1))
