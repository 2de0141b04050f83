"""Fitting and scoring groups of candidates on one split, for any estimator."""

import pickle
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from time import perf_counter
from traceback import format_exc
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable  # The first is public, despite its name.

from fasttune.search.plan import Group, Step, configured, one_by_one, reassembled
from fasttune.search.results import Outcome
from fasttune.search.scoring import Rows, Scoring, SweepFailed
from fasttune.sweeps.protocol import CannotShare, SweepFit


class Split(NamedTuple):
    number: int
    train: np.ndarray
    test: np.ndarray


@dataclass(frozen=True, eq=False)
class Problem:
    """What every candidate is fitted to, and how it is scored."""

    X: Any
    y: Any
    fit_params: dict[str, Any]
    score_weights: Any
    scoring: Scoring
    sides: tuple[str, ...]  # "test", and perhaps "train"
    defers: bool = False  # whether to hand back the candidates of a sweep that cannot share

    def failure(self, candidates: list[int], split: int, started: float) -> Outcome:
        """The outcome of the exception that is being handled."""
        if self.scoring.error_score == "raise":
            raise
        return Outcome(candidates, split, {}, perf_counter() - started, error=format_exc())


class Fold(NamedTuple):
    """A split's data, after the pipeline steps so far."""

    X: Any
    y: Any
    fit_params: dict[str, Any]
    scored: dict[str, Rows]


def evaluate_split(
    problem: Problem, split: Split, groups: list[Group], folds: list[Fold]
) -> Iterator[Outcome]:
    """The groups' outcomes. Meanwhile `folds[i]` holds the data after i pipeline steps."""
    if len(groups) == 1 and not groups[0].prefix and groups[0].sweep is None:
        started = perf_counter()
        yield _fit_one(problem, _cut(problem, split), groups[0], split.number, started)
        return
    steps: list[Step | None] = []  # None for a step that drew at random, and so is not shared
    folds.append(_cut(problem, split))
    pending = deque(groups)
    while pending:
        group, started = pending.popleft(), perf_counter()
        shared = takewhile(lambda pair: pair[0] is pair[1], zip(steps, group.steps, strict=False))
        del steps[len(list(shared)) :], folds[len(steps) + 1 :]
        try:
            for step in group.steps[len(steps) :]:
                before = _global_random_state()
                folds.append(_transform(folds[-1], step))
                steps.append(step if _global_random_state() == before else None)
        except Exception:
            # The whole pipeline tells whether that fails the fit, or the scoring of one side.
            group, fold = reassembled(group), folds[0]
        else:
            fold = folds[-1]._replace(fit_params=_meant_for(group.prefix, folds[-1].fit_params))
            if None in steps:
                group, *others = one_by_one(group)
                pending.extendleft(reversed(others))
        yield from _evaluate_group(problem, fold, group, split.number, started)


def _global_random_state() -> bytes:
    return pickle.dumps(np.random.get_state(legacy=False))  # noqa: NPY002


def _evaluate_group(
    problem: Problem, fold: Fold, group: Group, split: int, started: float
) -> Iterator[Outcome]:
    """One outcome from the group's sweep or, failing that, one from each candidate's own fit."""
    fault = None
    if group.sweep and len(group.settings) > 1 and np.shape(fold.y)[1:] in ((), (1,)):
        try:
            swept = _sweep(problem, fold, group, group.sweep, split, started)
        except (Exception, SweepFailed) as error:
            cause = error.__cause__ if isinstance(error, SweepFailed) else error
            if problem.defers and isinstance(cause, CannotShare):
                yield Outcome(list(group.settings), split, {}, 0.0, deferred=True)
                return
            fault = None if isinstance(cause, CannotShare | ValueError) else repr(cause)
        else:
            yield swept
            return
    for single in one_by_one(group):
        outcome = _fit_one(problem, _own_fold(fold), single, split, started)
        fault = None if outcome.error else fault  # Then the candidate is to blame, not the sweep.
        yield outcome
        started = perf_counter()
    if fault:
        warnings.warn(f"The sweep for {group.learner} failed: {fault}", stacklevel=2)


def _cut(problem: Problem, split: Split) -> Fold:
    n_rows = count_rows(problem.X)

    def pick(values: Any, rows: np.ndarray) -> Any:
        if count_rows(values) != n_rows:
            return values
        return _safe_indexing(indexable(values)[0], rows)

    data = (problem.X, problem.y, problem.score_weights)
    return Fold(
        pick(problem.X, split.train),
        pick(problem.y, split.train),
        {name: pick(value, split.train) for name, value in problem.fit_params.items()},
        {
            side: Rows(*(pick(part, getattr(split, side)) for part in data))
            for side in problem.sides
        },
    )


def count_rows(values: Any) -> int | None:
    if getattr(values, "shape", ()):
        return values.shape[0]
    if hasattr(values, "__array__") and not hasattr(values, "__len__"):
        return count_rows(np.asarray(values))
    is_sequence = hasattr(values, "__len__") and not isinstance(values, str | dict | np.ndarray)
    return len(values) if is_sequence else None


def _meant_for(prefix: str, fit_params: dict[str, Any]) -> dict[str, Any]:
    return {n.removeprefix(prefix): _own(v) for n, v in fit_params.items() if n.startswith(prefix)}


def _own(data: Any) -> Any:
    """A copy, since estimators with `copy=False` write into what the next candidate needs."""
    if isinstance(data, np.ndarray):
        return data.copy(order="K")
    if hasattr(data, "iloc") and data.ndim == 2 and all(t.kind in "biuf" for t in data.dtypes):
        # DataFrame.copy changes the memory order, and with it the last bits of a fit.
        return pickle.loads(pickle.dumps(data, pickle.HIGHEST_PROTOCOL))
    return (
        data.copy()
        if isinstance(data, list) or (hasattr(data, "shape") and hasattr(data, "copy"))
        else data
    )


def _own_fold(fold: Fold) -> Fold:
    scored = {side: rows._replace(X=_own(rows.X)) for side, rows in fold.scored.items()}
    return Fold(_own(fold.X), _own(fold.y), _meant_for("", fold.fit_params), scored)


def _transform(fold: Fold, step: Step) -> Fold:
    transformer, params = clone(step.transformer), _meant_for(f"{step.name}__", fold.fit_params)
    if hasattr(transformer, "fit_transform"):
        X = transformer.fit_transform(_own(fold.X), fold.y, **params)
    else:
        own = _own(fold.X)
        X = transformer.fit(own, fold.y, **params).transform(own)
    # Training rows go through `transform` too, which for some steps differs from `fit_transform`.
    scored = {
        side: rows._replace(X=transformer.transform(_own(rows.X)))
        for side, rows in fold.scored.items()
    }
    return fold._replace(X=X, scored=scored)


def _sweep(
    problem: Problem, fold: Fold, group: Group, sweep: SweepFit, split: int, started: float
) -> Outcome:
    settings, own = list(group.settings.values()), _own_fold(fold)
    predictor = sweep(clone(group.learner), settings, own.X, own.y, **own.fit_params)
    fitted = perf_counter()
    scores = {
        side: problem.scoring.of_sweep(group.learner, predictor, len(settings), fold.y, rows)
        for side, rows in own.scored.items()
    }
    return Outcome(list(group.settings), split, scores, fitted - started, perf_counter() - fitted)


def _fit_one(problem: Problem, fold: Fold, group: Group, split: int, started: float) -> Outcome:
    ((number, setting),) = group.settings.items()
    learner = configured(group.learner, setting)
    data = (fold.X,) if fold.y is None else (fold.X, fold.y)
    try:
        learner.fit(*data, **fold.fit_params)
    except Exception:
        return problem.failure([number], split, started)
    fitted = perf_counter()
    scores = {
        side: problem.scoring.of_estimator(learner, rows) for side, rows in fold.scored.items()
    }
    return Outcome([number], split, scores, fitted - started, perf_counter() - fitted)
