"""Any learner on an indicator matrix, where each label has a probability of its own."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.base import clone
from sklearn.utils import get_tags

from fasttune.bandit.array_learners import ArrayLearner, as_arrays
from fasttune.bandit.model import Member, answer_of, answering_method
from fasttune.tables.columns import Table
from fasttune.tables.encoders import Preparation

_LEAST = 1e-6  # No probability is nearer to 0 or 1, so that its odds are finite.


@dataclass
class LabelMember(Member):
    """`learner` is a list with one for each of `label_groups`."""

    groups: list[np.ndarray]
    shares: np.ndarray  # each label's share of the training rows

    def predict_proba(self, table: Table, n_classes: int) -> np.ndarray:
        proba = self.answer(self.preparation.apply(table), len(table.numbers))
        return tempered_odds(proba, self.temperature)

    def answer(self, X: Any, n_rows: int) -> np.ndarray:
        """(rows, labels) probabilities for prepared rows."""
        proba = np.tile(self.shares, (n_rows, 1))
        for learner, group in zip(self.learner, self.groups, strict=True):
            if len(group) > 1 and isinstance(learner, ArrayLearner) and not learner.is_forest:
                proba[:, group] = expit(learner.arrays.sums(X))  # Labels do not compete.
            else:
                proba[:, group] = label_probabilities(learner, answer_of(learner, X), len(group))
        return proba

    def with_arrays(self) -> Self:
        return replace(self, learner=[*map(as_arrays, self.learner)])

    def unfitted(self) -> Any:
        return Member(1, self.preparation, self.learner[0], 1).unfitted()


def fit_member(learner: Any, preparation: Preparation, X: Any, y: np.ndarray) -> Member:
    """Fit on prepared rows, and on their class numbers or indicator matrix."""
    if y.ndim == 1:
        learner.fit(X, y)
        return Member(1, preparation, learner, 1)
    groups = label_groups(learner, y)
    learners = [clone(learner).fit(X, target(y, group)) for group in groups]
    return LabelMember(1, preparation, learners, 1, groups, y.mean(axis=0))


def label_groups(learner: Any, y: np.ndarray) -> list[np.ndarray]:
    """The labels for each fit: all at once if the learner can, or else one against the rest.

    A label that every row has, or none, is in no group, and its share is its probability.
    """
    varying = np.flatnonzero(y.any(axis=0) & ~y.all(axis=0))
    tags = get_tags(learner).classifier_tags
    return [varying] if tags and tags.multi_label and len(varying) else [*varying[:, None]]


def target(y: np.ndarray, group: np.ndarray) -> np.ndarray:
    """What a learner of these labels is fitted on."""
    return y[:, group if len(group) > 1 else group[0]].astype(np.int8)


def label_probabilities(learner: Any, answer: Any, n_labels: int) -> np.ndarray:
    """(rows, labels), from what `answering_method` returned after a fit on `target`."""
    answer = np.stack(answer, axis=1) if isinstance(answer, list) else np.asarray(answer)
    # Where a label is a pair of classes, the second says that the row has it.
    of_labels = answer.reshape(len(answer), n_labels, -1)[:, :, -1]
    return expit(2 * of_labels) if answering_method(learner) == "decision_function" else of_labels


def tempered_odds(proba: np.ndarray, temperature: float) -> np.ndarray:
    """As `tempered`, for each label by itself."""
    proba = proba.clip(_LEAST, 1 - _LEAST)
    return proba if temperature == 1 else expit(logit(proba) / temperature).clip(_LEAST, 1 - _LEAST)
