"""Evaluating groups of candidates on each split, for any estimator."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from time import perf_counter
from traceback import format_exc
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import _safe_indexing  # Documented as public, despite its name.

from fasttune.search.jobs import Job, Workers
from fasttune.search.plan import Group, Step, configured, one_by_one
from fasttune.search.results import Outcome
from fasttune.search.scoring import Rows, Scoring, SweepFailed
from fasttune.search.sweep import CannotShare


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
    if workers.size == 1:
        for split in splits:
            yield from _evaluate_split(problem, split, groups)
        return
    spare = workers.size // (len(splits) * len(groups))
    groups = [part for group in groups for part in _divide(group, spare)]
    # Each batch fits its pipeline steps again, so make only enough to keep the workers busy.
    n_batches = -(-4 * workers.size // len(splits)) if groups[0].steps else len(groups)
    batches = np.array_split(np.arange(len(groups)), min(n_batches, len(groups)))
    jobs = (
        Job(None, _list_outcomes, (problem, split, [groups[i] for i in batch]))
        for batch in batches
        for split in splits
    )
    for _, outcomes in workers.run(jobs, prefer):
        yield from outcomes


def _divide(group: Group, n_parts: int) -> Iterator[Group]:
    numbers = list(group.settings)
    for part in np.array_split(numbers, np.clip(n_parts, 1, len(numbers))):
        yield group._replace(settings={number: group.settings[number] for number in part.tolist()})


def _list_outcomes(problem: Problem, split: Split, groups: list[Group]) -> list[Outcome]:
    return list(_evaluate_split(problem, split, groups))


def _evaluate_split(problem: Problem, split: Split, groups: list[Group]) -> Iterator[Outcome]:
    steps: list[Step] = []
    folds = [_cut(problem, split)]  # folds[i] has been through steps[:i]
    for group in groups:
        started = perf_counter()
        shared = takewhile(lambda pair: pair[0] is pair[1], zip(steps, group.steps, strict=False))
        del steps[len(list(shared)) :], folds[len(steps) + 1 :]
        try:
            for step in group.steps[len(steps) :]:
                folds.append(_transform(folds[-1], step))
                steps.append(step)
        except Exception:
            yield problem.failure(list(group.settings), split.number, started)
            continue
        fold = folds[-1]._replace(fit_params=_meant_for(group.prefix, folds[-1].fit_params))
        swept = _sweep(problem, fold, group, split.number, started)
        if swept:
            yield swept
            continue
        for single in one_by_one(group):
            yield _fit_one(problem, fold, single, split.number, started)
            started = perf_counter()


def _cut(problem: Problem, split: Split) -> _Fold:
    n_rows = _n_rows(problem.X)

    def pick(values: Any, rows: np.ndarray) -> Any:
        if _n_rows(values) != n_rows:
            return values
        return _safe_indexing(values.tocsr() if sparse.issparse(values) else values, rows)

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
    is_sequence = hasattr(values, "__len__") and not isinstance(values, str | dict | np.ndarray)
    return len(values) if is_sequence else None


def _meant_for(prefix: str, fit_params: dict[str, Any]) -> dict[str, Any]:
    return {n.removeprefix(prefix): _own(v) for n, v in fit_params.items() if n.startswith(prefix)}


def _own(data: Any) -> Any:
    """A copy, since estimators with `copy=False` write into what the next candidate needs."""
    if isinstance(data, np.ndarray):
        return data.copy(order="K")
    return data.copy() if hasattr(data, "copy") else data


def _transform(fold: _Fold, step: Step) -> _Fold:
    transformer, params = clone(step.transformer), _meant_for(f"{step.name}__", fold.fit_params)
    if hasattr(transformer, "fit_transform"):
        X = transformer.fit_transform(_own(fold.X), fold.y, **params)
    else:
        X = transformer.fit(_own(fold.X), fold.y, **params).transform(_own(fold.X))
    # Training rows go through `transform` too, which for some steps differs from `fit_transform`.
    scored = {
        side: rows._replace(X=transformer.transform(_own(rows.X)))
        for side, rows in fold.scored.items()
    }
    return fold._replace(X=X, scored=scored)


def _sweep(
    problem: Problem, fold: _Fold, group: Group, split: int, started: float
) -> Outcome | None:
    """The group's outcome, or None if its candidates have to be fitted one by one."""
    settings = list(group.settings.values())
    if group.sweep is None or len(settings) == 1 or np.shape(fold.y)[1:] not in ((), (1,)):
        return None
    try:
        learner = clone(group.learner)
        predictor = group.sweep.fit(learner, settings, _own(fold.X), fold.y, **fold.fit_params)
        fitted = perf_counter()
        scores = {
            side: problem.scoring.of_sweep(group.learner, predictor, len(settings), fold.y, rows)
            for side, rows in fold.scored.items()
        }
    except (Exception, SweepFailed) as error:
        # The single fits tell which candidates are at fault, with the learner's own message.
        cause = error.__cause__ if isinstance(error, SweepFailed) else error
        if not isinstance(cause, CannotShare | ValueError):
            warnings.warn(f"The sweep for {group.learner} failed: {cause!r}", stacklevel=2)
        return None
    return Outcome(list(group.settings), split, scores, fitted - started, perf_counter() - fitted)


def _fit_one(problem: Problem, fold: _Fold, group: Group, split: int, started: float) -> Outcome:
    ((number, setting),) = group.settings.items()
    learner = configured(group.learner, setting)
    data = (fold.X,) if fold.y is None else (fold.X, fold.y)
    try:
        learner.fit(*map(_own, data), **_meant_for("", fold.fit_params))
    except Exception:
        return problem.failure([number], split, started)
    fitted = perf_counter()
    scores = {
        side: problem.scoring.of_estimator(learner, rows._replace(X=_own(rows.X)))
        for side, rows in fold.scored.items()
    }
    return Outcome([number], split, scores, fitted - started, perf_counter() - fitted)
