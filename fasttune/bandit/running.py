"""One search from start to end: its processes and threads, the progress bar, and Ctrl-C."""

from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from math import inf
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from fasttune.bandit.final_fit import FinalFits, quick_model
from fasttune.bandit.fitting import Fitter
from fasttune.bandit.folds import Folds
from fasttune.bandit.model import Member
from fasttune.bandit.play import Bandit
from fasttune.bandit.setting_up import Data
from fasttune.bandit.trials import FAULTS, Trials
from fasttune.bandit.workers import Worker, host
from fasttune.progress import progress_bar


class Found(NamedTuple):
    members: list[Member]
    class_weights: np.ndarray
    best_params: dict[str, Any]
    best_score: float
    proba: np.ndarray  # out of fold, for the judge's rows; empty if no trial ended
    interrupted: bool
    notes: list[str]


def run(
    trials: Trials, bandit: Bandit, data: Data, n_workers: int, seed: int, progress: bool | None
) -> Found:
    budget, arms, judge = trials.budget, trials.arms, trials.judge
    modules = [Fitter.__module__, *(type(arm.learner).__module__ for arm in arms.values())]
    interrupted, end = False, 1.05 * budget.seconds + 0.4
    with ExitStack() as stack:
        socket = stack.enter_context(host(set(modules) - {"__main__"}))
        wants_raw = any("raw" in [arm.preparation, *_searched(arm.space)] for arm in arms.values())
        folds = Folds(
            data.table if wants_raw else data.table._replace(raw=None), data.y, judge.splits
        )
        served = cloudpickle.dumps(Fitter(arms, folds, len(data.classes), seed))
        workers = [Worker(socket, served, budget.clock) for _ in range(n_workers)]
        for worker in workers:
            stack.callback(worker.stop)
        bar = stack.enter_context(progress_bar(1, "Selecting", progress))
        tick = partial(_show, trials, bar)

        def stop_trials() -> None:
            trials.is_stopped = True

        def stop_final_fits() -> None:
            nonlocal end
            end = -inf

        try:
            _on_threads(partial(trials.play, bandit), workers, tick, stop_trials)
        except KeyboardInterrupt:
            best_cost = sum(best.cost for best in trials.pool.usable(inf)[:1])
            interrupted, end = True, min(end, budget.clock() + 1 + 2 * best_cost)
        fits = FinalFits(trials.pool, trials.blends, lambda: end - budget.clock())
        try:
            _on_threads(fits.work, workers, tick, stop_final_fits)
        except KeyboardInterrupt:
            interrupted = True
    notes = ["Stopped early by Ctrl-C; the best model so far is kept."] * interrupted
    if finished := fits.result():
        best, blend = finished.best, finished.blend
        return Found(
            finished.members,
            blend.class_weights,
            {"learner": best.arm, **best.setting},
            float(judge.perfect - best.risk),
            blend.proba(),
            interrupted,
            notes + finished.notes,
        )
    _refuse_if_all_failed(trials)
    name, member = quick_model(data.table, data.y, data.columns.is_text, seed)
    notes.append(f"No trial left a model in time, so an untuned {name} predicts. Allow more time.")
    nothing = np.empty((0, len(data.classes)))
    return Found(
        [member], np.ones(len(data.classes)), {"learner": name}, np.nan, nothing, interrupted, notes
    )


def _searched(space: Any) -> list[str]:
    branches = space if isinstance(space, list | tuple) else [space]
    return [kind for branch in branches for kind in branch.get("preparation", ())]


def _on_threads(
    work: Callable[[Worker], None],
    workers: list[Worker],
    tick: Callable[[], None],
    stop: Callable[[], None],
) -> None:
    """A thread for each worker, while this one listens for Ctrl-C."""
    with ThreadPoolExecutor(len(workers)) as threads:
        try:
            pending = {threads.submit(work, worker) for worker in workers}
            while pending:
                done, pending = wait(pending, 0.2, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                tick()
        except BaseException:
            stop()
            raise


def _show(trials: Trials, bar: Any) -> None:
    if not bar.disable:
        for best in trials.pool.usable(inf)[:1]:
            score = trials.judge.perfect - best.risk
            bar.set_postfix_str(f"best {score:.4f} ({best.arm})", refresh=False)
        bar.update(trials.share_spent() - bar.n)


def _refuse_if_all_failed(trials: Trials) -> None:
    history = trials.history()
    faults = history[history["status"].isin(FAULTS)]
    lacked_time = history["status"].isin(["timeout", "complete"]).any()
    if faults["arm"].nunique() == len(trials.arms) and not lacked_time:
        first = faults.iloc[0]
        raise ValueError(f"Every trial failed. The first, of {first['arm']}: {first['cause']}")
