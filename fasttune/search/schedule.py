"""Taking the plan through every split: in what jobs, and on which workers."""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from sklearn.base import clone

from fasttune.search.evaluate import Evaluated, Evaluator, SearchData, SplitJob
from fasttune.search.plan import Branch
from fasttune.search.workers import Workers
from fasttune.sweeps.groups import partition
from fasttune.sweeps.protocol import SPREAD

_JOBS_PER_WORKER, _PARTS_PER_WORKER = 4, 2
# While the workers search one split's index, the next is built. More would only take memory.
_PREPARED_SPLITS_AT_ONCE = 2


class Schedule(NamedTuple):
    """`splits` are jobs with no branches yet. `advance` hears of each fit, or share of one."""

    data: SearchData
    splits: list[SplitJob]
    workers: Workers
    advance: Callable[[float], Any]

    def run(self, branches: list[Branch]) -> Generator[Evaluated]:
        """A pass for every candidate on every split."""
        memo: dict[Any, Any] = {}
        for branch in filter(_prepares, branches):
            yield from self._prepared(branch, memo)
        memo.clear()
        others = [branch for branch in branches if not _prepares(branch)]
        in_turn = (e for job in self._jobs(others) for e in _evaluate(job, self.data))
        for evaluated in in_turn if self.workers.size == 1 else self._divided(others):
            self.advance(len(evaluated.done.all_candidates))
            yield evaluated

    def _jobs(self, branches: list[Branch], **fields: Any) -> list[SplitJob]:
        return [split._replace(branches=branches, **fields) for split in self.splits if branches]

    def _divided(self, branches: list[Branch]) -> Iterator[Evaluated]:
        """What frees the GIL runs on threads, and the rest where scikit-learn would run it."""
        jobs, size = self._jobs(branches, defers=True), self.workers.size
        # Parts of a group repeat its shared work, so only splits that would leave workers idle
        # are divided.
        last = jobs[-(len(jobs) % size or 1) :]
        parts = [part for b in branches for part in _parts(b, len(last) * len(branches), size)]
        jobs[len(jobs) - len(last) :] = [job._replace(branches=parts) for job in last]
        declined, by_number = defaultdict[int, list[Branch]](list), {b.number: b for b in branches}
        for evaluated in self._on_workers(jobs):
            split, number, _, done = evaluated
            if done.found is None and done.error is None:
                branch = _only(by_number[number], done.candidates)
                singles = branch.group.one_by_one(done.note)
                declined[split] += [branch._replace(group=single) for single in singles]
            else:
                yield evaluated
        # Left in their sweeps' few jobs, these fits would keep only a few workers busy.
        yield from self._on_workers(
            [self.splits[i]._replace(branches=b) for i, b in declined.items()]
        )

    def _on_workers(self, jobs: list[SplitJob]) -> Iterator[Evaluated]:
        def those(on_threads: bool) -> list[SplitJob]:
            own = ([b for b in job.branches if self.is_threaded(b) == on_threads] for job in jobs)
            return [job._replace(branches=b) for job, b in zip(jobs, own, strict=True) if b]

        yield from self._on_threads(those(True), _list_passes, self.workers.size)
        yield from self._on_backend(those(False))

    def is_threaded(self, branch: Branch) -> bool:
        """Whether the branch runs on threads, one split after another."""
        return self.workers.has_threads and branch.group.threads and not _prepares(branch)

    def _on_backend(self, jobs: list[SplitJob]) -> Iterator[Evaluated]:
        if jobs:
            # The last split comes in smaller batches, so that the workers end together.
            most = _JOBS_PER_WORKER * self.workers.size
            sizes = [math.ceil(most / len(jobs))] * (len(jobs) - 1) + [most]
            batches = chain.from_iterable(map(_batches, jobs, sizes, strict=True))
            yield from chain.from_iterable(self.workers.on_backend(_list_all, batches, self.data))

    def _on_threads(self, jobs: list[SplitJob], run: Any, n_threads: int) -> Iterator[Evaluated]:
        evaluators = (Evaluator(job, self.data) for job in jobs)
        items = ((each, branch) for each in evaluators for branch in each.job.branches)
        return chain.from_iterable(self.workers.on_threads(run, items, n_threads) if jobs else ())

    def _prepared(self, branch: Branch, memo: dict[Any, Any]) -> Iterator[Evaluated]:
        """A sweep that prepares the rows once. It runs here, and workers get what it spreads."""
        group, prepared = branch.group, None
        assert group.sweep and group.sweep.prepare
        with suppress(Exception):  # The sweep meets the error again, where the runner can judge it.
            given = clone(group.learner), list(group.settings.values()), self.data.X, self.data.y
            prepared = group.sweep.prepare(*given, memo)
        jobs = self._jobs([branch], prepared=prepared)
        return self._on_threads(jobs, self._with_progress, _PREPARED_SPLITS_AT_ONCE)

    def _with_progress(self, item: tuple[Evaluator, Branch]) -> list[Evaluated]:
        """One pass may be most of a search, so each item that it spreads counts as progress."""
        spread, left = SPREAD.get(), float(len(item[1].group.settings))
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
            passes = _list_passes(item)
        self.advance(left)
        return passes


def _prepares(branch: Branch) -> bool:
    return bool(branch.group.sweep and branch.group.sweep.prepare and not branch.steps)


def _evaluate(job: SplitJob, data: SearchData) -> Iterator[Evaluated]:
    return chain.from_iterable(map(Evaluator(job, data).run, job.branches))


def _list_all(job: SplitJob, data: SearchData) -> list[Evaluated]:
    return list(_evaluate(job, data))


def _list_passes(item: tuple[Evaluator, Branch]) -> list[Evaluated]:
    evaluator, branch = item
    return list(evaluator.run(branch))


def _batches(job: SplitJob, n_batches: int) -> Iterator[SplitJob]:
    """Each batch fits its pipeline steps again, so with steps there are only `n_batches`."""
    has_steps = any(branch.steps for branch in job.branches)
    runs = _runs(job.branches, n_batches if has_steps else len(job.branches))
    return (job._replace(branches=list(run)) for run in runs)


def _parts(branch: Branch, n_jobs: int, n_workers: int) -> Iterator[Branch]:
    """The branch in parts, if `n_jobs` jobs are too few for the workers."""
    settings, sweep = branch.group.settings, branch.group.sweep
    units, n_parts = [[number] for number in settings], n_workers // n_jobs
    if sweep and sweep.divide_by:
        together = [list(members) for _, members in partition(settings, sweep.divide_by)]
        if len(together) >= n_parts or branch.group.threads:
            units, n_parts = together, math.ceil(_PARTS_PER_WORKER * n_workers / n_jobs)
    elif branch.group.threads:  # It can spread its own work.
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
