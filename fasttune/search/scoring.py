"""Scoring a fitted estimator, or a sweep's predictions, as scikit-learn's searches would."""

import warnings
from collections.abc import Callable, Iterator
from inspect import signature
from numbers import Number
from traceback import format_exc
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, check_scoring, make_scorer
from sklearn.utils import Tags, get_tags

from fasttune.metrics.counted import Metric, Tally, counted_metric
from fasttune.metrics.direct import direct_scorer
from fasttune.sweeps.protocol import CannotShare, Predictor

SINGLE = "score"  # scikit-learn's name for the only metric
_MadeScorer = type(make_scorer(accuracy_score))


class Rows(NamedTuple):
    """Rows to score on."""

    X: Any
    y: Any
    sample_weight: Any = None


class Scoring:
    """A search's `scoring` and `error_score`."""

    def __init__(self, estimator: Any, scoring: Any, error_score: Any) -> None:
        self.error_score = error_score
        self._call = check_scoring(estimator, scoring, raise_exc=error_score == "raise")
        self.is_multiple = isinstance(scoring, list | tuple | set | dict)
        if not self.is_multiple:
            scoring = {SINGLE: scoring}
        self.given = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
        self.scorers = {name: check_scoring(estimator, how) for name, how in self.given.items()}
        # Any other callable may look inside the estimator, so it must get the real thing.
        self.needs_only_predictions = scoring == {SINGLE: None} or all(
            type(scorer) is _MadeScorer for scorer in self.scorers.values()
        )

    def takes_weights(self, estimator: Any) -> bool:
        """Whether to pass `sample_weight` on. Warns of each scorer that would ignore it."""
        takes = []
        for name, scorer in self.scorers.items():
            if isinstance(scorer, _MadeScorer):
                arguments = scorer.get_metadata_routing().score.requests
            else:
                arguments = signature(scorer if self.given[name] else estimator.score).parameters
            takes.append("sample_weight" in arguments)
            if not takes[-1]:
                warnings.warn(f"The scoring {scorer} does not support sample_weight.", stacklevel=2)
        return any(takes)

    def for_sweep(self, learner: Any) -> dict[str, Any] | None:
        """Each metric as a scorer or its name, or None if predictions are not enough."""
        if self.given != {SINGLE: None}:
            return self.given if self.needs_only_predictions else None
        score = getattr(type(learner), "score", None)
        # KNeighborsClassifier overrides `score` only to restate its documentation.
        if score is ClassifierMixin.score or type(learner).__name__ == "KNeighborsClassifier":
            return {SINGLE: "accuracy"}
        return {SINGLE: "r2"} if score is RegressorMixin.score else None

    def counted(self, learner: Any, classes: np.ndarray) -> dict[str, Metric]:
        """Those of the metrics that a `Tally` gives."""
        metrics = {
            name: counted_metric(how, classes)
            for name, how in (self.for_sweep(learner) or {}).items()
            if isinstance(how, str) and is_classifier(learner)
        }
        return {name: metric for name, metric in metrics.items() if metric}

    def of_estimator(self, estimator: Any, rows: Rows) -> dict[str, float] | float:
        """A dict of scores, or one number if there is a single metric."""
        return self._guarded(self._call, estimator, rows, self.is_multiple)

    def of_sweep(
        self, learner: Any, predictor: Predictor, n_settings: int, y_train: Any, rows: Rows
    ) -> dict[str, np.ndarray]:
        """Each metric at each of a sweep's settings."""
        stand_in = _StandIn(learner, y_train, predictor)
        scores, scorers = {}, self.for_sweep(learner) or {}
        if is_classifier(learner) and rows.sample_weight is None:
            truth = np.ravel(rows.y)
            classes = np.union1d(stand_in.classes_, truth)
            if metrics := self.counted(learner, classes):
                predictions = np.empty((len(truth), n_settings), np.int32)
                for i, labels in zip(range(n_settings), predictor(rows.X, "predict"), strict=True):
                    predictions[:, i] = classes.searchsorted(labels)
                tally = Tally(len(classes), n_settings)
                tally.add(predictions, classes.searchsorted(truth))
                scores = {name: tally.score(metric) for name, metric in metrics.items()}
            scorers = {
                name: direct_scorer(how, learner, stand_in.classes_, np.asarray(rows.y))
                for name, how in scorers.items()
            }
        rest = {name: how for name, how in scorers.items() if name not in scores}
        if rest:
            scorer = check_scoring(learner, rest, raise_exc=self.error_score == "raise")
            each = [
                self._guarded(scorer, stand_in, rows, True) for _ in stand_in.settings(n_settings)
            ]
            scores |= {name: np.array([found[name] for found in each]) for name in rest}
        return scores

    def _guarded(
        self, scorer: Callable[..., Any], estimator: Any, rows: Rows, several: bool
    ) -> Any:
        data = (rows.X,) if rows.y is None else (rows.X, rows.y)
        weights = {} if rows.sample_weight is None else {"sample_weight": rows.sample_weight}
        try:
            found = scorer(estimator, *data, **weights)
        except Exception:
            if self.error_score == "raise":
                raise
            return self._failed(format_exc())
        if not isinstance(found, dict):
            return _as_number(found)
        return {  # Several scorers in one report a failure as its traceback.
            name: self._failed(score) if several and isinstance(score, str) else _as_number(score)
            for name, score in found.items()
        }

    def _failed(self, details: str) -> float:
        warnings.warn(
            "Scoring failed. The score on this train-test partition for these parameters will be "
            f"set to {self.error_score}. Details: \n{details}",
            stacklevel=2,
        )
        return self.error_score


def _as_number(score: Any) -> Any:
    if not (isinstance(score, Number) or (hasattr(score, "item") and np.size(score) == 1)):
        raise ValueError(f"scoring must return a number, got {score!r}.")
    return score.item() if hasattr(score, "item") else score


class SweepFailed(BaseException):
    """Carries a predictor's exception past the scorers, which would take it for their own."""


class _StandIn:
    """Looks to a scorer like the learner, fitted at one of a sweep's settings after another."""

    def __init__(self, learner: Any, y_train: Any, predictor: Predictor) -> None:
        self._learner, self._predictor, self._tags = learner, predictor, get_tags(learner)
        self._streams: dict[str, Iterator[tuple[int, np.ndarray]]] = {}
        self._latest: dict[str, tuple[int, Any]] = {}
        if is_classifier(learner):
            self.classes_ = np.unique(y_train)

    def settings(self, n_settings: int) -> Iterator[None]:
        for self._setting in range(n_settings):
            yield

    def __sklearn_tags__(self) -> Tags:
        return self._tags

    def __getattr__(self, method: str) -> Callable[[Any], np.ndarray]:
        if method.startswith("_") or not callable(getattr(self._learner, method, None)):
            raise AttributeError(method)

        def respond(X: Any) -> np.ndarray:
            try:
                if not method.startswith(("predict", "decision")):
                    raise CannotShare(f"{method} is not swept")
                if method not in self._streams:
                    self._streams[method] = enumerate(self._predictor(X, method))
                    self._latest[method] = (-1, None)
                while self._latest[method][0] < self._setting:
                    self._latest[method] = next(self._streams[method])
            except Exception as error:
                raise SweepFailed from error
            return self._latest[method][1]

        respond.__name__ = method  # Scorers go by the name.
        return respond
