"""Predictions with their confidence: the estimated chance that each is right.

A share of votes cannot serve, for one neighbour always has them all. So a small logistic model
learns, from out-of-fold predictions, how often predictions with the same evidence were right.
Saved models hold its weights: the columns of evidence are part of the file format.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from fasttune.text.classifier import BM25KNNClassifier
from fasttune.text.votes import probabilities

_NEIGHBOURS_SEEN = 10  # Evidence reads at least this many neighbours, however few of them vote.
ENOUGH_ROWS = 5_000  # More out-of-fold rows than this would not change a handful of weights.
_MOST_CELLS = 2_000_000  # Rows × classes, or rows × neighbours, at a time.
_MOST_ROWS = 10_000


class Evidence(NamedTuple):
    """What is known of some predictions. A row of zeros stands for a toss-up."""

    features: np.ndarray  # (rows, features)
    shares: np.ndarray  # (rows,) the model's own probability of the predicted class
    unrelated: np.ndarray  # (rows,) True where no training text shares a word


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
    for start in range(0, X.shape[0] if hasattr(X, "shape") else len(X), step):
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
    depth = min(max(model.n_neighbors, _NEIGHBOURS_SEEN), len(model.labels_))
    similarities, rows = model.kneighbors(X, depth)
    voters = np.s_[:, : model.n_neighbors]
    weighted = model.weights == "similarity"
    shares = probabilities(similarities[voters], rows[voters], model.labels_, weighted)
    winners, share = shares.argmax(axis=1), shares.max(axis=1)
    agrees = model.labels_[rows] == winners[:, np.newaxis]
    found = ~np.isnan(similarities)
    positive = np.nan_to_num(similarities.astype(np.float64)).clip(min=1e-9) * found
    nearest = positive[:, :1].clip(min=1e-9)
    relative = positive / nearest
    lead = (relative * agrees).max(axis=1) - (relative * ~agrees).max(axis=1)
    support = (relative**2 * agrees).sum(axis=1) / (relative**2).sum(axis=1).clip(min=1)
    strength = np.log1p(nearest[:, 0])
    features = np.column_stack([2 * share - 1, 2 * support - 1, lead, lead * strength])
    return winners, Evidence(features, share, ~found[:, 0])


def probability_evidence(probabilities: np.ndarray) -> Evidence:
    """Evidence from any model's (rows, classes) probabilities."""
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    features = np.column_stack([logit(first.clip(1e-3, 1 - 1e-3)), first - second])
    return Evidence(features, first, np.zeros(len(first), bool))


def join_evidence(parts: list[Evidence]) -> Evidence:
    """The evidence of several batches as one."""
    return Evidence(*map(np.concatenate, zip(*parts, strict=True)))


def fit_confidence(evidence: Evidence, right: np.ndarray) -> list[float]:
    """The intercept and weights that predict `right` from out-of-fold evidence."""
    from sklearn.linear_model import LogisticRegression

    features, right = evidence.features[~evidence.unrelated], right[~evidence.unrelated]
    # Two imagined toss-ups, one right and one wrong, keep a flawless record from claiming
    # certainty about everything.
    toss_ups = np.zeros((2, features.shape[1]))
    model = LogisticRegression(alpha=1 / 3, solver="newton-cholesky")
    model.fit(np.vstack([features, toss_ups]), np.append(right, [True, False]))
    return [*model.intercept_.tolist(), *model.coef_[0].tolist()]


def confidence(evidence: Evidence, weights: list[float] | None) -> np.ndarray:
    """Each prediction's confidence, to four places; without weights, the model's own probability.

    A text with no neighbour gets the most frequent class, so its confidence is that class's share.
    """
    if weights is None:
        return evidence.shares.round(4)
    fitted = expit(weights[0] + evidence.features @ weights[1:])
    return np.where(evidence.unrelated, evidence.shares, fitted).round(4)
