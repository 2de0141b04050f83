"""Predictions with their confidence: the estimated chance that each is right.

A share of votes cannot serve, for one neighbour always has them all. So a small logistic model
learns, from out-of-fold predictions, how often predictions with the same evidence were right.
Saved models hold its weights: the columns of evidence are part of the file format.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np
from scipy.special import expit, logit

from fasttune.text.classifier import BM25KNNClassifier
from fasttune.text.votes import vote_shares

_NEIGHBOURS_SEEN = 10  # Evidence reads at least this many neighbours, however few of them vote.
_MOST_CELLS = 2_000_000  # Rows × classes, or rows × neighbours, at a time.
_MOST_ROWS = 10_000
_IMAGINED_GUESSES = 5


class Calibration(TypedDict):
    """A model's `confidence_`."""

    weights: list[float]  # the intercept, then one for each column of evidence
    # A text is vague if it shares no other words with the training texts. It keeps only this share
    # of its confidence above a blind guess.
    common_words: NotRequired[list[str]]
    telling_words: NotRequired[list[str]]  # the others, where the model's vocabulary lacks them
    pieces: NotRequired[tuple[int, int]]  # To share so many characters of such a word is enough.
    vague_share: NotRequired[float]


class Predictions(NamedTuple):
    """What a model said about some rows."""

    labels: np.ndarray  # (rows,) from the model's `classes_`, or (rows, classes) booleans
    evidence: np.ndarray  # (rows, features), where a row of zeros stands for a toss-up
    shares: np.ndarray  # (rows,) the model's own probability of the predicted class or set
    unrelated: np.ndarray  # (rows,) True where no training text shares a word
    probabilities: np.ndarray  # (rows, classes), or no columns unless asked for
    tie_breaks: np.ndarray  # the same shape; it orders classes of equal probability

    @classmethod
    def join(cls, parts: Iterable[Predictions]) -> Predictions:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def vocabulary_of(model: Any) -> list[str] | None:
    """The training words of a model that reads nothing but texts."""
    if isinstance(model, BM25KNNClassifier):
        return model.vocabulary_
    columns = model.model_.columns if hasattr(model, "model_") else None
    return columns.vocabulary if columns and columns.is_text else None


def is_multilabel(model: Any) -> bool:
    """Whether the model gives each row a set of labels."""
    if isinstance(model, BM25KNNClassifier):
        return model.labels_.ndim == 2
    return hasattr(model, "thresholds_")


def batch_size(model: Any) -> int:
    """How many rows the model can label at a time in little memory."""
    width = max(getattr(model, "n_neighbors", 1), len(model.classes_))
    return max(1, min(_MOST_ROWS, _MOST_CELLS // width))


def label_rows(
    model: Any, X: Any, every_class: bool = False, advance: Callable[[int], Any] = int
) -> Predictions:
    """Predict, and keep every class's probability if asked. `advance` hears of each batch."""
    label, step = _vote if isinstance(model, BM25KNNClassifier) else _blend, batch_size(model)
    parts = []
    for start in range(0, max(X.shape[0] if hasattr(X, "shape") else len(X), 1), step):
        parts.append(label(model, X[start : start + step], every_class))
        advance(len(parts[-1].labels))
    return Predictions.join(parts)


def _blend(search: Any, X: Any, every_class: bool) -> Predictions:
    found = from_probabilities(search, search.predict_proba(X), every_class)
    if vocabulary_of(search) is None:
        return found
    return found._replace(unrelated=np.diff(search.model_.columns.encode(X).wide.indptr) == 0)


def from_probabilities(model: Any, shares: np.ndarray, every_class: bool) -> Predictions:
    """Predictions from a model's (rows, classes) probabilities."""
    kept = shares if every_class else np.empty((len(shares), 0))
    if is_multilabel(model):
        given = model.model_.thresholds.give(shares)
        chance, evidence = _evidence_for_sets(given, shares)
        return Predictions(given, evidence, chance, np.zeros(len(given), bool), kept, kept)
    second, first = np.partition(shares, -2, axis=1)[:, -2:].T.copy()
    evidence = np.column_stack([logit(first.clip(1e-3, 1 - 1e-3)), first - second])
    labels = model.classes_[shares.argmax(axis=1)]
    return Predictions(labels, evidence, first, np.zeros(len(first), bool), kept, kept)


def _evidence_for_sets(given: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The chance that a whole set is right if its labels are independent, and the evidence."""
    right = np.where(given, shares, 1 - shares)
    chance, is_empty = right.prod(axis=1), ~given.any(axis=1)
    odds = logit(chance.clip(1e-3, 1 - 1e-3))
    return chance, np.column_stack([odds, 2 * right.min(axis=1) - 1, is_empty])


def _vote(model: BM25KNNClassifier, X: Any, every_class: bool) -> Predictions:
    depth = min(max(model.n_neighbors, _NEIGHBOURS_SEEN), len(model.labels_))
    similarities, rows = model.nearest(model.as_documents(X), depth)
    voters = np.s_[:, : model.n_neighbors]
    shares = model.vote_shares(similarities[voters], rows[voters])
    if is_multilabel(model):  # A neighbour agrees if it has exactly the labels that are given.
        labels = shares >= model.threshold
        share = _evidence_for_sets(labels, shares)[0]
        agrees = np.column_stack([(model.labels_[own] == labels).all(axis=1) for own in rows.T])
    else:
        winners, share = shares.argmax(axis=1), shares.max(axis=1)
        labels, agrees = model.classes_[winners], model.labels_[rows] == winners[:, np.newaxis]
    found = rows >= 0
    positive = np.nan_to_num(similarities).clip(min=1e-9) * found
    nearest = positive[:, :1].clip(min=1e-9)
    relative = positive / nearest
    lead = (relative * agrees).max(axis=1) - (relative * ~agrees).max(axis=1)
    support = (relative**2 * agrees).sum(axis=1) / (relative**2).sum(axis=1).clip(min=1)
    strength = np.log1p(nearest[:, 0])
    evidence = np.column_stack([2 * share - 1, 2 * support - 1, lead, lead * strength])
    if every_class:
        wider_vote = vote_shares(similarities, rows, model.labels_, power=1)
    else:
        shares = wider_vote = np.empty((len(rows), 0))
    return Predictions(labels, evidence, share, ~found[:, 0], shares, wider_vote)


def fit_weights(predictions: Predictions, right: np.ndarray) -> list[float]:
    """The intercept and weights that predict `right` from out-of-fold evidence."""
    from sklearn.linear_model import LogisticRegression

    evidence, right = predictions.evidence[~predictions.unrelated], right[~predictions.unrelated]
    # Two imagined toss-ups, one right and one wrong, keep a flawless record from claiming
    # certainty about everything.
    toss_ups = np.zeros((2, evidence.shape[1]))
    model = LogisticRegression(alpha=1 / 3, solver="newton-cholesky")
    model.fit(np.vstack([evidence, toss_ups]), np.append(right, [True, False]))
    return [*model.intercept_.tolist(), *model.coef_[0].tolist()]


def fit_vague_share(promised: np.ndarray, right: np.ndarray, n_classes: int) -> float:
    """How much of their promised lead over guessing the vague texts kept, out of fold.

    Most training sets hold too few of them to tell, so a few imagined ones keep none.
    """
    chance = 1 / n_classes
    lead = (promised - chance).clip(min=0).sum() + _IMAGINED_GUESSES * (1 - chance)
    return float(np.clip((right - chance).sum() / lead, 0, 1))


def confidence(
    predictions: Predictions,
    calibration: Calibration | None,
    vague: np.ndarray | None = None,
    n_classes: int = 2,
) -> np.ndarray:
    """Each prediction's confidence, to four places; uncalibrated, the model's own probability.

    A text with no neighbour gets the most frequent class, so its confidence is that class's share.
    """
    if calibration is None:
        return predictions.shares.round(4)
    intercept, *weights = calibration["weights"]
    fitted = expit(intercept + predictions.evidence @ weights)
    if vague is not None:
        fitted -= vague * (1 - calibration["vague_share"]) * (fitted - 1 / n_classes).clip(min=0)
    return np.where(predictions.unrelated, predictions.shares, fitted).round(4)
