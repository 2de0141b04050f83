"""Evaluating groups of candidates on each split, for any estimator."""

import math
import pickle
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from time import perf_counter
from traceback import format_exc
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable  # The first is public, despite its name.

from fasttune.search.jobs import Job, Workers
from fasttune.search.plan import Group, Step, configured, one_by_one, reassembled
from fasttune.search.results import Outcome
from fasttune.search.scoring import Rows, Scoring, SweepFailed
from fasttune.search.sweep import CannotShare, SweepFit

# Up to this many values of X in all, the splits are held in memory side by side.
_VALUES_SIDE_BY_SIDE = 2**24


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

    def failure(self, candidates: list[int], split: int, started: float) -> Outcome:
        """The outcome of the exception that is being handled."""
        if self.scoring.error_score == "raise":
            raise
        return Outcome(candidates, split, {}, perf_counter() - started, error=format_exc())


class _Fold(NamedTuple):
    """A split's data, after the pipeline steps so far."""

    X: Any
    y: Any
    fit_params: dict[str, Any]
    scored: dict[str, Rows]


def evaluate(
    problem: Problem,
    splits: list[Split],
    groups: list[Group],
    workers: Workers,
    prefer: str | None = None,
) -> Iterator[Outcome]:
    """An outcome for every candidate on every split."""
    if not groups:
        return
    has_steps = any(group.steps for group in groups)
    if workers.size == 1:
        for batch in [groups] if has_steps else [[group] for group in groups]:
            yield from _in_turns(problem, splits, batch)
        return
    spare = workers.size // (len(splits) * len(groups))
    groups = [part for group in groups for part in _divide(group, spare)]
    # Each batch fits its pipeline steps again, so make only enough to keep the workers busy.
    n_batches = -(-4 * workers.size // len(splits)) if has_steps else len(groups)
    batches = np.array_split(np.arange(len(groups)), min(n_batches, len(groups)))
    jobs = (
        Job(None, _list_outcomes, (problem, split, [groups[i] for i in batch]))
        for batch in batches
        for split in splits
    )
    for _, outcomes in workers.run(jobs, prefer):
        yield from outcomes


def _in_turns(problem: Problem, splits: list[Split], groups: list[Group]) -> Iterator[Outcome]:
    """Candidate by candidate while memory allows, and otherwise split by split.

    The first is scikit-learn's order, so unseeded fits get the same draws after `np.random.seed`.
    """
    held: list[_Fold] = []
    others = [_evaluate_split(problem, split, groups, []) for split in splits[1:]]
    for outcome in _evaluate_split(problem, splits[0], groups, held):
        yield outcome
        tables = [rows.X for fold in held for rows in (fold, *fold.scored.values())]
        if len(splits) * sum(map(_n_values, tables)) <= _VALUES_SIDE_BY_SIDE:
            for run in others:
                yield from islice(run, 1)
    held.clear()
    for run in others:
        yield from run


def _n_values(X: Any) -> int:
    return X.nnz if sparse.issparse(X) else math.prod(getattr(X, "shape", [_n_rows(X) or 0]))


def _divide(group: Group, n_parts: int) -> Iterator[Group]:
    numbers = list(group.settings)
    for part in np.array_split(numbers, np.clip(n_parts, 1, len(numbers))):
        yield group._replace(settings={number: group.settings[number] for number in part.tolist()})


def _list_outcomes(problem: Problem, split: Split, groups: list[Group]) -> list[Outcome]:
    return list(_evaluate_split(problem, split, groups, []))


def _evaluate_split(
    problem: Problem, split: Split, groups: list[Group], folds: list[_Fold]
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
    problem: Problem, fold: _Fold, group: Group, split: int, started: float
) -> Iterator[Outcome]:
    """One outcome from the group's sweep or, failing that, one from each candidate's own fit."""
    fault = None
    if group.sweep and len(group.settings) > 1 and np.shape(fold.y)[1:] in ((), (1,)):
        try:
            swept = _sweep(problem, fold, group, group.sweep, split, started)
        except (Exception, SweepFailed) as error:
            cause = error.__cause__ if isinstance(error, SweepFailed) else error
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


def _cut(problem: Problem, split: Split) -> _Fold:
    n_rows = _n_rows(problem.X)

    def pick(values: Any, rows: np.ndarray) -> Any:
        if _n_rows(values) != n_rows:
            return values
        return _safe_indexing(indexable(values)[0], rows)

    data = (problem.X, problem.y, problem.score_weights)
    return _Fold(
        pick(problem.X, split.train),
        pick(problem.y, split.train),
        {name: pick(value, split.train) for name, value in problem.fit_params.items()},
        {
            side: Rows(*(pick(part, getattr(split, side)) for part in data))
            for side in problem.sides
        },
    )


def _n_rows(values: Any) -> int | None:
    if getattr(values, "shape", ()):
        return values.shape[0]
    if hasattr(values, "__array__") and not hasattr(values, "__len__"):
        return _n_rows(np.asarray(values))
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


def _own_fold(fold: _Fold) -> _Fold:
    scored = {side: rows._replace(X=_own(rows.X)) for side, rows in fold.scored.items()}
    return _Fold(_own(fold.X), _own(fold.y), _meant_for("", fold.fit_params), scored)


def _transform(fold: _Fold, step: Step) -> _Fold:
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
    problem: Problem, fold: _Fold, group: Group, sweep: SweepFit, split: int, started: float
) -> Outcome:
    settings, own = list(group.settings.values()), _own_fold(fold)
    predictor = sweep(clone(group.learner), settings, own.X, own.y, **own.fit_params)
    fitted = perf_counter()
    scores = {
        side: problem.scoring.of_sweep(group.learner, predictor, len(settings), fold.y, rows)
        for side, rows in own.scored.items()
    }
    return Outcome(list(group.settings), split, scores, fitted - started, perf_counter() - fitted)


def _fit_one(problem: Problem, fold: _Fold, group: Group, split: int, started: float) -> Outcome:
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
