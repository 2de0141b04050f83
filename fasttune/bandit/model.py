"""What a search leaves behind: weighted learners, and how their answers become probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier

from fasttune.tables.columns import Columns, Table
from fasttune.tables.encoders import Preparation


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


@dataclass
class Model:
    columns: Columns
    members: list[Member]
    class_weights: np.ndarray  # one per class; they tilt the answer towards rare classes

    def predict_proba(self, X: Any) -> np.ndarray:
        table, n_classes = self.columns.encode(X), len(self.class_weights)
        if not len(table.numbers):
            return np.empty((0, n_classes))
        blend = sum(
            member.weight * member.predict_proba(table, n_classes) for member in self.members
        )
        return tilted(blend, self.class_weights)


def tilted(proba: Any, class_weights: np.ndarray) -> np.ndarray:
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
    is_forest = type(learner) in (ExtraTreesClassifier, RandomForestClassifier)
    if is_forest and isinstance(X, np.ndarray) and X.shape[1] == learner.n_features_in_:
        # A forest spends 30 µs on handing rows to each tree, which is most of a short prediction.
        rows = np.ascontiguousarray(X, np.float32)
        return np.divide(sum(tree.tree_.predict(rows) for tree in learner), len(learner))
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
    if getattr(learner, "decision_function_shape", None) != "ovo":
        return decisions
    # A class's narrowest duel says how sure it is. A count of duels won does not.
    narrowest = np.full((n_seen, len(decisions)), np.inf)
    for first, second, duel in zip(*np.triu_indices(n_seen, 1), decisions.T, strict=True):
        np.minimum(narrowest[first], duel, out=narrowest[first])
        np.minimum(narrowest[second], -duel, out=narrowest[second])
    return narrowest.T
