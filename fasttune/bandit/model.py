"""What a search leaves behind: weighted learners, and how their answers become probabilities."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from fasttune.bandit.array_learners import ArrayLearner, as_arrays, is_plain_forest, narrowest_duels
from fasttune.tables.columns import Columns, Table
from fasttune.tables.encoders import Preparation

if TYPE_CHECKING:  # A model of a table predicts without Numba.
    from fasttune.tables.text_features import TextFeatures

_ROUNDING = 1e-6


@dataclass
class Member:
    weight: float
    preparation: Preparation
    learner: Any  # fitted on class numbers
    temperature: float  # see `tempered`

    def predict_proba(self, table: Table, n_classes: int) -> np.ndarray:
        answer = answer_of(self.learner, self.preparation.apply(table))
        seen = getattr(self.learner, "classes_", None)
        return tempered(probabilities(self.learner, answer, seen, n_classes), self.temperature)

    def with_arrays(self) -> Self:
        return replace(self, learner=as_arrays(self.learner))

    def unfitted(self) -> Any:
        learner = self.learner
        return learner.unfitted() if isinstance(learner, ArrayLearner) else clone(learner)


@dataclass
class Thresholds:
    """How probabilities become sets of labels."""

    values: np.ndarray  # (labels,) the probability at which each is given
    at_least_one: bool  # whether a row that reaches none gets its likeliest

    def give(self, proba: np.ndarray) -> np.ndarray:
        """(rows, labels) booleans."""
        given = proba >= self.values.astype(proba.dtype)
        if self.at_least_one:
            empty = np.flatnonzero(~given.any(axis=1))
            given[empty, proba[empty].argmax(axis=1)] = True
        return given


@dataclass
class Model:
    columns: Columns
    members: list[Member]
    class_weights: np.ndarray  # one per class; they can favour the rare ones
    thresholds: Thresholds | None = None  # for sets of labels, in place of those weights
    text_features: TextFeatures | None = None

    def __post_init__(self) -> None:
        # These two preparations leave the input to the learner's own checks and encoding.
        self.members = [
            m if m.preparation.kind in ("raw", "mixed") else m.with_arrays() for m in self.members
        ]
        if self.text_features:
            kinds = [member.preparation.kind for member in self.members]
            self.text_features = self.text_features.needed_by(kinds)

    def predict_proba(self, X: Any) -> np.ndarray:
        table, n_classes = self._table(X), len(self.class_weights)
        if not len(table.numbers):
            return np.empty((0, n_classes))
        blend: Any = sum(
            member.weight * member.predict_proba(table, n_classes) for member in self.members
        )
        return blend if self.thresholds else reweighted(blend, self.class_weights)

    def likeliest(self, X: Any) -> np.ndarray:
        """Each row's class number. A member is asked only about rows that it could still turn."""
        table, n_classes = self._table(X), len(self.class_weights)
        blend, rows = np.zeros((len(table.numbers), n_classes)), np.arange(len(table.numbers))
        if all(member.preparation.kind != "raw" for member in self.members):
            table = table._replace(raw=None)  # Taking rows of a DataFrame is slow.
        for place, member in enumerate(self.members):
            rest = sum(later.weight for later in self.members[place:])
            if place and rest < 0.5:  # No lead is safe before that.
                is_open = _could_turn(blend[rows], rest, self.class_weights)
                rows, table = rows[is_open], table.take(np.flatnonzero(is_open))
            if not len(rows):
                break
            blend[rows] += member.weight * member.predict_proba(table, n_classes)
        return reweighted(blend, self.class_weights).argmax(axis=1)

    def _table(self, X: Any) -> Table:
        table = self.columns.encode(X)
        if self.text_features and len(table.numbers):
            return self.text_features.add_to(table)
        return table


def _could_turn(blend: np.ndarray, rest: float, class_weights: np.ndarray) -> np.ndarray:
    """Whether a class other than the leader would reach it, given all of the weight `rest`."""
    by_class, weights = np.ascontiguousarray(blend.T), class_weights[:, None]
    reach = (by_class + rest + _ROUNDING) * weights >= (by_class * weights).max(axis=0)
    return reach.sum(axis=0) != 1


def reweighted(proba: Any, class_weights: np.ndarray) -> np.ndarray:
    weighted = proba * class_weights
    return weighted / weighted.sum(axis=1, keepdims=True)


def tempered(proba: np.ndarray, temperature: float) -> np.ndarray:
    """Surer under 1, and less sure over it: the softmax of the logarithms ÷ temperature."""
    if temperature == 1:
        return proba
    raised = (proba / proba.max(axis=1, keepdims=True)) ** (1 / temperature)
    return raised / raised.sum(axis=1, keepdims=True)


def answering_method(learner: Any) -> str:
    methods = "predict_proba", "decision_function"
    return next((method for method in methods if hasattr(learner, method)), "predict")


def answer_of(learner: Any, X: Any) -> np.ndarray:
    """What `answering_method` returns."""
    is_prepared = isinstance(X, np.ndarray) and X.dtype == np.float32
    if is_prepared and is_plain_forest(learner) and X.shape[1:] == (learner.n_features_in_,):
        # A forest spends 30 µs on handing rows to each tree, which is most of a short prediction.
        return np.divide(sum(tree.tree_.predict(X) for tree in learner), len(learner))
    return getattr(learner, answering_method(learner))(X)


def probabilities(learner: Any, answer: np.ndarray, seen: Any, n_classes: int) -> np.ndarray:
    """From what `answering_method` returned for the classes `seen`, one column for every class."""
    method = answering_method(learner)
    proba = np.zeros((len(answer), n_classes))
    if method == "predict":
        proba[np.arange(len(answer)), np.asarray(answer, np.intp)] = 1
    elif method == "predict_proba":
        proba[:, seen] = answer
    else:
        proba[:, seen] = softmax(margins(learner, answer, len(seen)), axis=1)
    return proba


def margins(learner: Any, decisions: np.ndarray, n_seen: int) -> np.ndarray:
    """One column for each class that the learner saw."""
    if decisions.ndim == 1:
        return np.column_stack([-decisions, decisions])
    while hasattr(learner, "steps"):
        learner = learner[-1]
    in_duels = getattr(learner, "decision_function_shape", None) == "ovo"
    return narrowest_duels(decisions, n_seen) if in_duels else decisions
