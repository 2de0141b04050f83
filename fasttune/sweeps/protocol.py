"""What a sweep is, what it may call, and which learner has which."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from joblib import Parallel, delayed, effective_n_jobs

type Setting = dict[str, Any]
# (X, "predict" | "predict_proba" | "decision_function" | ...) -> one array per setting, in order
type Predictor = Callable[[Any, str], Iterable[Any]]
# (learner, settings, X, y, **fit_params) -> Predictor
type SweepFit = Callable[..., Predictor]


class CannotShare(Exception):
    """Says why sharing could change an answer. The candidates are then fitted one by one."""


class Sweep(NamedTuple):
    """One pass that stands for a fit at each of many settings. See `register_sweep`."""

    fit: SweepFit
    parameters: frozenset[str]
    known: frozenset[str] | None
    covers: Callable[[Setting], bool] | None
    canonical: Callable[[Setting], Setting] | None
    divide_by: tuple[str, ...]
    alone: bool
    threads: bool | Callable[[Setting], bool]
    prepare: Callable[..., Any] | None
    multilabel: bool
    accepts: Callable[[str, Any], bool] | None


_SWEEPS: dict[type | str, Sweep] = {}


def register_sweep(
    *learners: type | str,
    parameters: Iterable[str],
    known: Iterable[str] | None = None,
    covers: Callable[[Setting], bool] | None = None,
    canonical: Callable[[Setting], Setting] | None = None,
    divide_by: str | tuple[str, ...] | None = None,
    alone: bool = False,
    threads: bool | Callable[[Setting], bool] = False,
    prepare: Callable[..., Any] | None = None,
    multilabel: bool = False,
    accepts: Callable[[str, Any], bool] | None = None,
) -> Callable[[SweepFit], SweepFit]:
    """Decorate `sweep(learner, settings, X, y, **fit_params)`, for the searches and the bandit.

    `learner` is an unfitted clone that holds all the other parameters, and each of `settings`
    gives a value to every name in `parameters`. The sweep does the shared work and returns
    `predictor(X, method)`, which gives, for each setting in turn, what that method of the learner
    would return had it been fitted with that setting. A sweep with the optional argument `queries`
    gets there a list of each X that the predictor will be given.

    Either may raise `CannotShare`, and the predictor may give one in place of a single answer.
    A fit parameter that the sweep's signature lacks declines too, as does a `y` of several columns
    without `multilabel`.

    Parameters
    ----------
    learners : classes, or their paths, such as "xgboost.XGBClassifier"
        Subclasses are not swept, since they may behave differently.
    parameters : names
        Those that the sweep covers.
    known : names, or None for all
        The other parameters that it allows for. Any further one must be at its default.
    covers : function of all the parameters of one candidate
        It raises `CannotShare`, or returns False, for a candidate to be fitted by itself.
    canonical : function of all the parameters of one candidate
        It returns values to put in their place, so that equal models have equal settings and are
        fitted once. It sees only candidates that are covered.
    divide_by : a name or several
        Workers may divide the settings, keeping together those that are equal in these.
    alone : bool
        Whether the sweep beats the learner's own fit even for a single candidate.
    threads : bool, or a function of all the parameters of one candidate
        Whether the sweep, and the learner's own fit, free the GIL and are safe on threads. The
        sweep may then call `spread`.
    prepare : function (learner, settings, X, y, memo)
        Work on each row by itself, done once for all splits. The sweep gets `result[rows, ...]` in
        place of X, unless it follows a pipeline step. `memo` is a dict that lasts for the search.
        Such a sweep stays on the calling machine, and a cluster gets what it spreads.
    multilabel : bool
        Whether the sweep also takes an indicator matrix as `y`. It gets it as a boolean array.
    accepts : function (name, value)
        Whether a swept parameter's value is valid. Unlike `covers`, it is asked once for each
        value, and not for each candidate. A candidate with an invalid one is fitted by itself.
    """
    names = (divide_by,) if isinstance(divide_by, str) else divide_by or ()
    heard_of = None if known is None else frozenset(known)

    def register(fit: SweepFit) -> SweepFit:
        options = covers, canonical, names, alone, threads, prepare, multilabel, accepts
        for learner in learners:
            # Our own sweeps load late, and must not replace a user's.
            if learner not in _SWEEPS or not fit.__module__.startswith(f"{__package__}."):
                _SWEEPS[learner] = Sweep(fit, frozenset(parameters), heard_of, *options)
        return fit

    return register


def find_sweep(learner: Any) -> Sweep | None:
    """The sweep for exactly this learner's class, if there is one."""
    kind = type(learner)
    _import_sweeps_that_name(kind.__name__)
    for path in [path for path in _SWEEPS if isinstance(path, str) and kind not in _SWEEPS]:
        module, _, name = path.rpartition(".")
        if name == kind.__name__ and getattr(sys.modules.get(module), name, None) is kind:
            return _SWEEPS[path]
    return _SWEEPS.get(kind)


@cache
def _import_sweeps_that_name(class_name: str) -> None:
    """Importing all of them would load every family of learners, which outlasts a small search."""
    for file in Path(__file__).parent.glob("[a-z]*.py"):
        if class_name.encode() in file.read_bytes():
            import_module(f"{__package__}.{file.stem}")


def one_after_another(function: Callable[..., Any], items: Iterable[Any], *shared: Any) -> Any:
    return (function(item, *shared) for item in items)


# Whoever runs a sweep sets these.
SPREAD: ContextVar[Callable[..., Iterator[Any]]] = ContextVar("spread", default=one_after_another)
N_WORKERS: ContextVar[int] = ContextVar("n_workers", default=1)
REMARKS: ContextVar[dict[str, None]] = ContextVar("remarks")


def spread[T](function: Callable[..., T], items: Iterable[Any], *shared: Any) -> Iterator[T]:
    """`function(item, *shared)` for each item in order, computed by the search's workers."""
    return SPREAD.get()(function, items, *shared)


def spread_on_own_threads[T](
    function: Callable[..., T], items: Iterable[Any], n_jobs: int | None
) -> Iterator[T]:
    """Like `spread`, but on the learner's own `n_jobs` threads if the search has only one."""
    if count_workers() == 1 < effective_n_jobs(n_jobs):
        threads = Parallel(n_jobs, require="sharedmem", return_as="generator")
        return threads(map(delayed(function), items))
    return spread(function, items)


def count_workers() -> int:
    """How many items `spread` computes at once."""
    return N_WORKERS.get()


def remark(text: str) -> None:
    """Add a note to the running sweep's row of `sharing_`."""
    REMARKS.get({})[text] = None
