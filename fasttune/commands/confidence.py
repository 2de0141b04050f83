"""Confidence: the estimated chance that a prediction is right.

A share of votes cannot serve, for one neighbour always has them all. So a small logistic model
learns, from out-of-fold predictions, how often predictions with the same evidence were right.
Saved models hold its weights: the columns of evidence are part of the file format.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

NEIGHBOURS_SEEN = 10  # Evidence reads at least this many neighbours, however few of them vote.
ENOUGH_ROWS = 5_000  # More out-of-fold rows than this would not change a handful of weights.


class Evidence(NamedTuple):
    """What is known of some predictions. A row of zeros stands for a toss-up."""

    features: np.ndarray  # (rows, features)
    shares: np.ndarray  # (rows,) the model's own probability of the predicted class
    unrelated: np.ndarray  # (rows,) True where no training text shares a word


def neighbour_evidence(
    similarities: np.ndarray, agrees: np.ndarray, shares: np.ndarray
) -> Evidence:
    """Evidence from NaN-padded neighbour lists, where `agrees` marks the predicted class."""
    found = ~np.isnan(similarities)
    positive = np.nan_to_num(similarities.astype(np.float64)).clip(min=1e-9) * found
    nearest = positive[:, :1].clip(min=1e-9)
    relative = positive / nearest
    lead = (relative * agrees).max(axis=1) - (relative * ~agrees).max(axis=1)
    support = (relative**2 * agrees).sum(axis=1) / (relative**2).sum(axis=1).clip(min=1)
    strength = np.log1p(nearest[:, 0])
    features = np.column_stack([2 * shares - 1, 2 * support - 1, lead, lead * strength])
    return Evidence(features, shares, ~found[:, 0])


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
