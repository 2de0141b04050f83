"""What several models say about the same rows, in a form that scorers can read."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, get_tags

_METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function"


@dataclass
class Winners:
    """Many classifiers' predictions, as places in `classes`. Iterating gives each one's labels."""

    classes: np.ndarray
    blocks: Iterable[np.ndarray]  # int32 (rows, models), for one run of rows after another

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.classes[column] for column in np.concatenate(list(self.blocks)).T)


@dataclass
class LabelSets:
    """Many classifiers' sets of labels. Iterating gives each one's indicator matrix.

    A block covers a run of rows, and lists the pairs of a row and a label that some model may
    give: where each row's pairs start, their labels, and (pairs, models) booleans.
    """

    n_labels: int
    dtype: Any
    blocks: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]

    def __iter__(self) -> Iterator[np.ndarray]:
        starts, labels, given = zip(*self.blocks, strict=True)
        sizes = np.concatenate([*map(np.diff, starts)])
        pairs = np.repeat(np.arange(len(sizes)), sizes), np.concatenate(labels)
        for own in np.concatenate(given).T:
            indicators = np.zeros((len(sizes), self.n_labels), self.dtype)
            indicators[pairs] = own
            yield indicators


class Responses:
    """Looks to a scorer like one model after another, each with the methods and tags of `like`.

    `respond(method)` gives each model's answer for the rows `X`. Only the latest is held.
    """

    score = ClassifierMixin.score

    def __init__(
        self,
        like: Any,
        n_models: int,
        respond: Callable[[str], Iterable[np.ndarray]],
        classes: Any,
        X: Any = None,
    ) -> None:
        self.like, self.n_models, self.respond, self.X = like, n_models, respond, X
        self.classes_, self.current = classes, 0
        self._latest: dict[str, tuple[int, Any, Iterator[np.ndarray]]] = {}

    def answer(self, method: str) -> Any:
        """That of the `current` model, whose number may only rise."""
        number, answer, rest = self._latest.get(method) or (-1, None, iter(self.respond(method)))
        while number < self.current:
            number, answer = number + 1, next(rest)
        self._latest[method] = number, answer, rest
        return answer

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.like)

    def __getattr__(self, method: str) -> Callable[[Any], np.ndarray]:
        if method not in _METHODS or not hasattr(self.like, method):
            raise AttributeError(method)

        def respond(X: Any) -> np.ndarray:
            if X is not self.X:
                raise ValueError(
                    "scoring must predict on the X that it is given, unchanged. To score some of "
                    "the rows, select them from the predictions."
                )
            return self.answer(method)

        respond.__name__ = method  # Scorers go by the name.
        return respond
