"""What a sweep is, and which learner has which."""

from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

Setting = dict[str, Any]
# (X, "predict" | "predict_proba" | "decision_function" | ...) -> one array per setting, in order
Predictor = Callable[[Any, str], Iterable[np.ndarray]]
# (learner, settings, X, y, **fit_params) -> Predictor
SweepFit = Callable[..., Predictor]


class CannotShare(Exception):
    """Raised by a sweep, or its predictor, where sharing could change an answer."""


class Sweep(NamedTuple):
    """One pass that stands for a fit at each of many settings of `parameters`."""

    parameters: frozenset[str]
    fit: SweepFit
    covers: Callable[[Setting], bool]
    divide_by: str | None


_SWEEPS: dict[type, Sweep] = {}
# Our own sweeps load only when their learner is searched: its class name -> module in `sweeps`.
_BUILT_IN: dict[str, str] = {
    "C45Classifier": "c45",
    "ComplementNB": "naive_bayes",
    "ExtraTreesClassifier": "forests",
    "ExtraTreesRegressor": "forests",
    "GradientBoostingClassifier": "boosting",
    "GradientBoostingRegressor": "boosting",
    "HistGradientBoostingClassifier": "boosting",
    "HistGradientBoostingRegressor": "boosting",
    "KNeighborsClassifier": "neighbors",
    "MultinomialNB": "naive_bayes",
    "RandomForestClassifier": "forests",
    "RandomForestRegressor": "forests",
    "SVC": "svm",
    "BM25KNNClassifier": "bm25",
}


def register_sweep(
    *learners: type,
    parameters: Iterable[str],
    covers: Callable[[Setting], bool] = lambda params: True,
    divide_by: str | None = None,
) -> Callable[[SweepFit], SweepFit]:
    """Decorate `sweep(learner, settings, X, y, **fit_params)` to make the searches use it.

    `learner` is an unfitted clone that holds all the other parameters, and each of `settings`
    gives a value to every name in `parameters`. The sweep does the shared work and returns
    `predictor(X, method)`, which gives, for each setting in turn, what that method of the learner
    would return had it been fitted with that setting.

    `covers` sees all the learner's parameters for one candidate. Candidates that it turns down,
    such as those with invalid values, are fitted one by one. So is the whole group if the sweep or
    its predictor raises `CannotShare`. Subclasses of `learners` are not swept, since they may
    behave differently.

    `divide_by` suits a sweep that leaves each setting much work of its own. Several workers then
    divide the settings between them, keeping those with one value of that parameter together.
    """

    def register(fit: SweepFit) -> SweepFit:
        sweep = Sweep(frozenset(parameters), fit, covers, divide_by)
        _SWEEPS.update(dict.fromkeys(learners, sweep))
        return fit

    return register


def find_sweep(learner: Any) -> Sweep | None:
    """The sweep for exactly this learner's class, if there is one."""
    kind = type(learner)
    if kind not in _SWEEPS and kind.__name__ in _BUILT_IN:
        import_module(f"fasttune.sweeps.{_BUILT_IN[kind.__name__]}")
    return _SWEEPS.get(kind)
