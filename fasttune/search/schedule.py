"""Taking the plan through every split: in what jobs, and on which workers."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sklearn.base import clone

from fasttune.search.evaluate import Evaluated, SearchData, SplitJob, evaluate
from fasttune.search.plan import Branch
from fasttune.search.workers import Mapper, Workers
from fasttune.sweeps.groups import partition
from fasttune.sweeps.protocol import N_WORKERS, SPREAD, one_after_another

_JOBS_PER_WORKER = 4
# While the workers search one split's index, the next is built. More would only take memory.
_PREPARED_SPLITS_AT_ONCE = 2

type Numbered = list[tuple[int, Branch]]


class Schedule:
    """`splits` are jobs with no branches yet. `advance` hears of each fit, or share of one."""

    def __init__(
        self,
        data: SearchData,
        splits: list[SplitJob],
        workers: Workers,
        advance: Callable[[float], Any],
    ) -> None:
        self.data, self.splits, self.workers, self.advance = data, splits, workers, advance

    def run(self, branches: list[Branch]) -> Generator[Evaluated]:
        """A pass for every candidate on every split."""
        memo: dict[Any, Any] = {}
        others: Numbered = []
        for number, branch in enumerate(branches):
            if branch.group.sweep and branch.group.sweep.prepare and not branch.steps:
                yield from self._prepared(number, branch, memo)
            else:
                others.append((number, branch))
        memo.clear()
        for evaluated in self._in_turn(others) if self.workers.size == 1 else self._divided(others):
            self.advance(len(evaluated.done.candidates))
            yield evaluated

    def _in_turn(self, branches: Numbered) -> Iterator[Evaluated]:
        for split in self.splits:
            yield from evaluate(split._replace(branches=branches), self.data)

    def _divided(self, branches: Numbered) -> Iterator[Evaluated]:
        """Sweeps that free the GIL run on threads, and the rest where scikit-learn would run it."""
        n_jobs, size = len(self.splits) * len(branches), self.workers.size
        threaded: Numbered = []
        others: Numbered = []
        for number, branch in branches:
            on_threads = (
                self.workers.has_threads and branch.group.sweep and branch.group.sweep.threads
            )
            (threaded if on_threads else others).extend(
                (number, p) for p in _parts(branch, n_jobs, size)
            )
        declined = defaultdict[int, Numbered](list)
        by_number = dict(branches)
        for mapper, parts in (self._on_threads, threaded), (self.workers.on_backend, others):
            jobs = [split._replace(branches=parts, defers=True) for split in self.splits]
            for evaluated in self._results(mapper, jobs if parts else []):
                done, branch = evaluated.done, by_number[evaluated.branch]
                if done.found is None and done.error is None:
                    singles = _only(branch, done.candidates).group.one_by_one(done.note)
                    declined[evaluated.split] += [
                        (evaluated.branch, branch._replace(group=g)) for g in singles
                    ]
                else:
                    yield evaluated
        # Left in their sweeps' few jobs, these fits would keep only a few workers busy.
        jobs = [self.splits[split]._replace(branches=left) for split, left in declined.items()]
        yield from self._results(self.workers.on_backend, jobs)

    def _results(self, mapper: Mapper, splits: list[SplitJob]) -> Iterator[Evaluated]:
        if splits:
            n_batches = math.ceil(_JOBS_PER_WORKER * self.workers.size / len(splits))
            jobs = (job for split in splits for job in _batches(split, n_batches))
            for results in mapper(_evaluate_all, jobs, self.data):
                yield from results

    def _on_threads(self, function: Any, jobs: Any, *shared: Any, n_threads: int = 0) -> Any:
        with (
            self.workers.for_sweeps() as spread,
            self.workers.threads(n_threads or self.workers.size) as on_threads,
        ):

            def call(*arguments: Any) -> Any:
                with SPREAD.set(spread), N_WORKERS.set(self.workers.size):
                    return function(*arguments)

            yield from on_threads(call, jobs, *shared)

    def _prepared(self, number: int, branch: Branch, memo: dict[Any, Any]) -> Iterator[Evaluated]:
        """A sweep that prepares the rows once. It runs here, and workers get what it spreads."""
        (learner, settings, sweep, _), prepared = branch.group, None
        assert sweep and sweep.prepare
        with suppress(Exception):  # The sweep meets the error again, where the runner can judge it.
            prepared = sweep.prepare(
                clone(learner), [*settings.values()], self.data.X, self.data.y, memo
            )
        jobs = [s._replace(branches=[(number, branch)], prepared=prepared) for s in self.splits]
        if self.workers.size == 1:
            results = one_after_another(self._evaluate_in_steps, jobs)
        else:
            results = self._on_threads(
                self._evaluate_in_steps, jobs, n_threads=_PREPARED_SPLITS_AT_ONCE
            )
        for passes in results:
            yield from passes

    def _evaluate_in_steps(self, job: SplitJob) -> list[Evaluated]:
        """One pass may be most of a search, so each item that it spreads counts as progress."""
        spread = SPREAD.get()
        left = float(len(job.branches[0][1].group.settings))
        share = left / len(self.data.scored)

        def reporting(function: Any, items: Iterable[Any], *shared: Any) -> Iterator[Any]:
            nonlocal left
            items = list(items)
            for result in spread(function, items, *shared):
                step = min(share / len(items), left)
                left -= step
                self.advance(step)
                yield result

        with SPREAD.set(reporting):
            passes = _evaluate_all(job, self.data)
        self.advance(left)
        return passes


def _evaluate_all(job: SplitJob, data: SearchData) -> list[Evaluated]:
    return list(evaluate(job, data))


def _batches(job: SplitJob, n_batches: int) -> Iterator[SplitJob]:
    """Each batch fits its pipeline steps again, so with steps there are only `n_batches`."""
    has_steps = any(branch.steps for _, branch in job.branches)
    runs = _runs(job.branches, n_batches if has_steps else len(job.branches))
    return (job._replace(branches=list(run)) for run in runs)


def _parts(branch: Branch, n_jobs: int, n_workers: int) -> Iterator[Branch]:
    """The branch in parts, if `n_jobs` jobs are too few for the workers."""
    _, settings, sweep, _ = branch.group
    units, n_parts = [[number] for number in settings], n_workers // n_jobs
    if sweep and sweep.divide_by:
        together = [list(members) for _, members in partition(settings, sweep.divide_by)]
        if len(together) >= n_parts or sweep.threads:
            units, n_parts = together, math.ceil(_JOBS_PER_WORKER * n_workers / n_jobs)
    elif sweep and sweep.threads:  # It can spread its own work.
        n_parts = 1
    for run in _runs(units, max(n_parts, 1)):
        yield _only(branch, [number for unit in run for number in unit])


def _only(branch: Branch, candidates: list[int]) -> Branch:
    settings = {number: branch.group.settings[number] for number in candidates}
    return branch._replace(group=branch.group._replace(settings=settings))


def _runs[T](items: Sequence[T], n_runs: int) -> Iterator[Sequence[T]]:
    """Consecutive items, in at most `n_runs` lists of about one length."""
    n_runs = min(n_runs, len(items))
    return (items[len(items) * i // n_runs : len(items) * (i + 1) // n_runs] for i in range(n_runs))
