"""Taking groups of candidates through every split: in what order, and on which workers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from scipy import sparse

from fasttune.search.fitting import Fold, Problem, Split, count_rows, evaluate_split
from fasttune.search.jobs import Job, Workers
from fasttune.search.plan import Group, one_by_one
from fasttune.search.results import Outcome

# Up to this many values of X in all, the splits are held in memory side by side.
_VALUES_SIDE_BY_SIDE = 2**24
_JOBS_PER_WORKER = 4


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
        has_steps = any(group.steps for group in groups)
        for batch in [groups] if has_steps else [[group] for group in groups]:
            yield from _in_turns(problem, splits, batch)
        return
    parts = [part for g in groups for part in _divide(g, len(splits) * len(groups), workers.size)]
    deferred: set[tuple[int, int]] = set()
    jobs = _jobs(replace(problem, defers=True), [(split, parts) for split in splits], workers.size)
    for _, outcomes in workers.run(jobs, prefer):
        for outcome in outcomes:
            if outcome.deferred:
                deferred.update((outcome.split, number) for number in outcome.candidates)
            else:
                yield outcome
    if deferred:  # Left in their sweeps' few jobs, these fits would keep only a few workers busy.
        singles = [single for group in groups for single in one_by_one(group)]
        left = [
            (split, [one for one in singles if (split.number, *one.settings) in deferred])
            for split in splits
        ]
        for _, outcomes in workers.run(_jobs(problem, left, workers.size), prefer):
            yield from outcomes


def _jobs(problem: Problem, work: list[tuple[Split, list[Group]]], n_workers: int) -> Iterator[Job]:
    for split, groups in work:
        # Each batch fits its pipeline steps again, so make only enough to keep the workers busy.
        enough = math.ceil(_JOBS_PER_WORKER * n_workers / len(work))
        n_batches = enough if any(group.steps for group in groups) else len(groups)
        for batch in _runs(groups, n_batches):
            yield Job(None, _list_outcomes, (problem, split, batch))


def _divide(group: Group, n_jobs: int, n_workers: int) -> Iterator[Group]:
    """The group in parts, if `n_jobs` jobs are too few for the workers."""
    items, n_parts, name = list(group.settings.items()), n_workers // n_jobs, group.divide_by
    if name:
        items.sort(key=lambda item: str(item[1][name]))
        n_parts = math.ceil(_JOBS_PER_WORKER * n_workers / n_jobs)
    return (group._replace(settings=dict(part)) for part in _runs(items, max(n_parts, 1)))


def _runs(items: list[Any], n_runs: int) -> Iterator[list[Any]]:
    """Consecutive items, in at most `n_runs` lists of about one length."""
    n_runs = min(n_runs, len(items))
    return (items[len(items) * i // n_runs : len(items) * (i + 1) // n_runs] for i in range(n_runs))


def _in_turns(problem: Problem, splits: list[Split], groups: list[Group]) -> Iterator[Outcome]:
    """Candidate by candidate while memory allows, and otherwise split by split.

    The first is scikit-learn's order, so unseeded fits get the same draws after `np.random.seed`.
    """
    held: list[Fold] = []
    others = [evaluate_split(problem, split, groups, []) for split in splits[1:]]
    for outcome in evaluate_split(problem, splits[0], groups, held):
        yield outcome
        tables = [fold.X for fold in held] + [r.X for fold in held for r in fold.scored.values()]
        if len(splits) * sum(map(_n_values, tables)) <= _VALUES_SIDE_BY_SIDE:
            for run in others:
                yield from islice(run, 1)
    held.clear()
    for run in others:
        yield from run


def _n_values(X: Any) -> int:
    return X.nnz if sparse.issparse(X) else math.prod(getattr(X, "shape", [count_rows(X) or 0]))


def _list_outcomes(problem: Problem, split: Split, groups: list[Group]) -> list[Outcome]:
    return list(evaluate_split(problem, split, groups, []))
