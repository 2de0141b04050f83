"""A search's `scoring` and `error_score`, applied to the models of one pass."""

import warnings
from collections.abc import Callable
from functools import partial
from inspect import signature
from numbers import Number
from traceback import format_exc
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import accuracy_score, check_scoring, get_scorer, make_scorer
from sklearn.utils.metadata_routing import process_routing

from fasttune.metrics.responses import Responses
from fasttune.metrics.scores import score_all
from fasttune.metrics.truth import Truth
from fasttune.sweeps.runner import Fitted

SINGLE = "score"  # scikit-learn's name for the only metric
_MadeScorer = type(make_scorer(accuracy_score))


class Scoring:
    """The scorers by name, and which of the search's parameters each one takes."""

    def __init__(self, estimator: Any, scoring: Any, error_score: Any) -> None:
        self.error_score, self._all = error_score, check_scoring(estimator, scoring)
        self.is_multiple = isinstance(scoring, list | tuple | set | dict)
        if not self.is_multiple:
            scoring = {SINGLE: scoring}
        self._given = scoring if isinstance(scoring, dict) else {name: name for name in scoring}
        self.scorers = {name: check_scoring(estimator, how) for name, how in self._given.items()}
        self._routes: dict[str, dict[str, str]] = {name: {} for name in self.scorers}
        # Any other callable may look inside the estimator, so it must get the real thing.
        self.reads_only_answers = all(
            self._given[name] is None or type(scorer) is _MadeScorer
            for name, scorer in self.scorers.items()
        )

    def route(self, params: dict[str, Any]) -> None:
        """Note where metadata routing sends each of these parameters."""
        keys = {key: key for key in params}
        routed = process_routing(self._all, "score", **keys) if self.is_multiple else None
        self._routes = {name: dict(routed[name].score) if routed else keys for name in self.scorers}

    def route_weights(self, estimator: Any) -> None:
        """Without routing, `sample_weight` goes to each scorer that takes it."""
        for name, scorer in self.scorers.items():
            if isinstance(scorer, _MadeScorer):
                arguments = scorer.get_metadata_routing().score.requests
            else:
                arguments = signature(scorer if self._given[name] else estimator.score).parameters
            if "sample_weight" in arguments:
                self._routes[name] = {"sample_weight": "sample_weight"}
            else:
                shown = f"{name}={scorer}" if self.is_multiple else scorer
                warnings.warn(f"The scoring {shown} does not support sample_weight.", stacklevel=3)

    @property
    def own_score_params(self) -> set[str]:
        """Those that go to the estimator's own `score`."""
        return {key for name, own in self._routes.items() if not self._given[name] for key in own}

    def can_score_sweep(self, learner: Any) -> bool:
        uses_own_score = None in self._given.values()
        return self.reads_only_answers and (not uses_own_score or bool(_own_score(learner)))

    def score(self, fitted: Fitted, side: str, truth_of: Callable[[str], Truth]) -> Any:
        """Each metric's score for each model. A single metric's comes without its name."""
        (X, y, params), learner = fitted.sides[side], fitted.learner
        data = (X,) if y is None else (X, y)
        if not fitted.is_swept:
            classes = getattr(learner, "classes_", None)
        elif not is_classifier(learner):
            classes = None
        elif (indicators := truth_of("fit").indicators) is not None:
            classes = np.arange(indicators.shape[1])
        elif (classes := truth_of("fit").classes) is None:
            classes = np.unique(truth_of("fit").y)
        models = Responses(learner, fitted.n_models, partial(fitted.respond, side), classes, X)
        given = {name: how or _own_score(learner) for name, how in self._given.items()}

        def by_scorer(name: str) -> Any:
            scorer = self.scorers[name]
            if fitted.is_swept and not self._given[name]:
                scorer = get_scorer(given[name])
            arguments = {argument: params[key] for argument, key in self._routes[name].items()}
            model = models if type(scorer) is _MadeScorer else learner
            return self._guarded(partial(scorer, model, *data, **arguments))

        names = {
            name: how if isinstance(how, str) and not self._routes[name] else None
            for name, how in given.items()
        }
        found: dict[str, Any] = {}
        if fitted.is_swept:
            found = score_all(names, models, truth_of(side), by_scorer)
        elif any(names.values()) and y is not None:
            found = _of_one(names, models, truth_of(side))
        found = {name: found[name] if name in found else by_scorer(name) for name in given}
        return found if self.is_multiple else found[SINGLE]

    def _guarded(self, call: Callable[[], Any]) -> Any:
        try:
            found = call()
        except Exception:
            if self.error_score == "raise":
                raise
            warnings.warn(
                "Scoring failed. The score on this train-test partition for these parameters will "
                f"be set to {self.error_score}. Details: \n{format_exc()}",
                stacklevel=2,
            )
            return self.error_score
        if isinstance(found, dict) and not self.is_multiple:
            return {name: _as_number(score) for name, score in found.items()}
        return _as_number(found)


def _of_one(names: dict[str, str | None], model: Responses, truth: Truth) -> dict[str, float]:
    """Those of a real model's scores that formulas give. The scorers report any failure."""
    try:
        found = score_all(names, model, truth, lambda name: np.nan)
    except Exception:
        return {}
    return {name: score.item() for name, score in found.items() if not np.isnan(score.item())}


def _own_score(learner: Any) -> str | None:
    """The name of the scorer that does what the learner's `score` does, if that is known."""
    score = getattr(type(learner), "score", None)
    # This one overrides `score` only to restate its documentation.
    is_restated = getattr(score, "__qualname__", "") == "KNeighborsClassifier.score"
    if score is ClassifierMixin.score or is_restated:
        return "accuracy"
    return "r2" if score is RegressorMixin.score else None


def _as_number(score: Any) -> Any:
    if not (isinstance(score, Number) or (hasattr(score, "item") and np.size(score) == 1)):
        raise ValueError(f"scoring must return a number, got {score!r}.")
    return score.item() if hasattr(score, "item") else score
