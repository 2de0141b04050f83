"""Any of scikit-learn's classification scores of recorded predictions, with an interval."""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit
from sklearn import config_context
from sklearn.metrics import get_scorer_names

from fasttune.metrics.indicators import COUNTED_SCORES, count_scores
from fasttune.metrics.scores import score_recorded

FOR_ONE_CLASS = ("f1", "precision", "recall", "jaccard")
_OF_LABELS = ("accuracy", "balanced_accuracy", "matthews", *FOR_ONE_CLASS)
_OF_PROBABILITIES = ("roc_auc", "average_precision", "neg_log_loss", "neg_brier_score")
_NOT_SHARES = ("matthews", "neg_")  # All the others lie between 0 and 1.
_BLOCKS = 20


class Answers(NamedTuple):
    """What a model said about some rows."""

    labels: np.ndarray  # (rows,) class numbers, or (rows, classes) booleans for sets of labels
    probabilities: np.ndarray | None = None  # (rows, classes), where the score needs them


class Estimate(NamedTuple):
    """A score, its 95% interval, and the scores without each block of rows in turn."""

    score: float
    low: float
    high: float
    replicates: np.ndarray


def needs_probabilities(scoring: str) -> bool:
    """Whether the named score reads probabilities, not labels."""
    return scoring.startswith(_OF_PROBABILITIES)


def scoring_names(multilabel: bool = False) -> list[str]:
    """scikit-learn's scores for classifiers that give a row one label, or a set of labels."""
    if multilabel:
        return [*COUNTED_SCORES]
    return [
        name
        for name in get_scorer_names()
        if name.startswith(_OF_LABELS + _OF_PROBABILITIES) and not name.endswith("_samples")
    ]


def estimate(
    scoring: str, answers: Answers, truth: np.ndarray, units: np.ndarray, n_classes: int
) -> Estimate:
    """Score the answers, with a jackknife interval over blocks of whole `units`.

    Rows of one unit (a group, or copies of a text) are not independent, so they leave together.
    A score between 0 and 1 gets Wilson's interval at the sample size that its variance implies,
    which stays in range and is not empty at a perfect score.
    """
    score_on = partial(_score, scoring, np.arange(n_classes), answers, truth)
    unique, numbers = np.unique(units, return_inverse=True)
    n_blocks = min(_BLOCKS, len(unique))
    score = score_on(np.arange(len(truth)))
    kept = (np.flatnonzero(numbers % n_blocks != block) for block in range(n_blocks))
    replicates = np.array([score_on(rows) for rows in kept])
    margin = _margin(replicates)
    if scoring.startswith(_NOT_SHARES) or np.isnan(margin):
        return Estimate(score, score - margin, score + margin, replicates)
    spread = score * (1 - score)
    z2_over_n = margin**2 / spread if min(margin, spread) > 1e-12 else 1.96**2 / len(unique)
    centre = (score + z2_over_n / 2) / (1 + z2_over_n)
    half = np.sqrt(z2_over_n * spread + z2_over_n**2 / 4) / (1 + z2_over_n)
    return Estimate(score, max(centre - half, 0.0), min(centre + half, 1.0), replicates)


def clearly_ahead(first: Estimate, second: Estimate) -> bool:
    """Whether, on the same rows, `first` leads by more than chance would explain."""
    return bool(first.score - second.score > _margin(first.replicates - second.replicates))


def score_sets(scoring: str, given: np.ndarray, truth: np.ndarray) -> float:
    """One of `COUNTED_SCORES`, over the labels that some row has or was given.

    Any other would count as 0 in a macro average, so that a few rows could never score well.
    """
    occurs = (given | truth).any(axis=0)
    occurs[0] |= not occurs.any()
    return float(count_scores([scoring], truth[:, occurs], [given[:, occurs]], 1)[scoring][0])


def _margin(replicates: np.ndarray) -> float:
    n = len(replicates)
    return float(stdtrit(n - 1, 0.975) * np.sqrt((n - 1) * replicates.var()))


def _score(
    scoring: str, classes: np.ndarray, answers: Answers, truth: np.ndarray, rows: np.ndarray
) -> float:
    """The score on some rows, or NaN where they leave it undefined."""
    if truth.ndim == 2:
        return score_sets(scoring, answers.labels[rows], truth[rows])
    own = [None if part is None else [part[rows]] for part in answers]
    with warnings.catch_warnings(action="ignore"), config_context(skip_parameter_validation=True):
        try:
            return float(score_recorded(scoring, classes, truth[rows], *own)[0])
        except ValueError:
            return np.nan
