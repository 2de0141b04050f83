"""One search from start to end: trials until the budget is spent, and then the final fits."""

from functools import partial
from math import inf
from typing import Any

from fasttune.bandit.budget import Budget
from fasttune.bandit.default_arms import choose_arms
from fasttune.bandit.final_fit import FinalFits, Selection, quick_selection
from fasttune.bandit.fitter import Fitter
from fasttune.bandit.folds import Folds, TrainingRows
from fasttune.bandit.play import Bandit
from fasttune.bandit.risk import LabelRisk, Risk
from fasttune.bandit.trials import Trials
from fasttune.bandit.workers import on_threads, start_workers
from fasttune.progress import progress_bar

_TALK_SLACK, _SLACK = 0.0, 0.5  # See `Race`.


def plan_trials(search: Any, data: TrainingRows, budget: Budget, seed: int) -> Trials:
    """The trials that a `BanditSearchCV`'s arguments ask for. None has run yet."""
    arms = choose_arms(search.arms, data, budget.planned_seconds)
    kind = Risk if data.y.ndim == 1 else LabelRisk
    risk = kind(search.scoring, data.classes, data.table.raw, data.y, data.splits)
    bandit = Bandit.named(
        arms, search.policy, search.reward, search.slice_seconds, risk.of_guessing, seed
    )
    slack = _TALK_SLACK if search.arms == "talk" else _SLACK
    return Trials(arms, bandit, risk, budget, search.ensemble, slack, seed)


def select(
    trials: Trials, data: TrainingRows, n_workers: int, seed: int, progress: bool | None
) -> Selection:
    """Run the trials, and fit what they chose. Ctrl-C cuts either part short."""
    budget, arms = trials.budget, trials.arms
    wants_raw = any("raw" in arm.preparations() for arm in arms.values())
    table = data.table if wants_raw else data.table._replace(raw=None)
    fitter = Fitter(arms, Folds(table, data.y, trials.risk.splits), len(data.classes), seed)
    modules = {type(arm.learner).__module__ for arm in arms.values()}
    with (
        start_workers(fitter, modules, n_workers, budget.clock) as workers,
        progress_bar(1, "Selecting", progress) as bar,
    ):
        show, deadline = partial(_show, trials, bar), 1.05 * budget.seconds + 0.4
        if on_threads(trials.play, workers, show, trials.stop):
            best_cost = sum(best.cost for best in trials.pool.usable(inf)[:1])
            deadline = min(deadline, budget.clock() + 1 + 2 * best_cost)
        fits = FinalFits(trials.pool, trials.blends, budget.clock, deadline)
        on_threads(fits.work, workers, show, fits.stop)
    selection = fits.selection()
    if selection is None:
        trials.refuse_if_all_failed()
        selection = quick_selection(data, seed)
    return selection._replace(interrupted=trials.is_stopped or fits.is_stopped)


def _show(trials: Trials, bar: Any) -> None:
    if not bar.disable:
        for best in trials.pool.usable(inf)[:1]:
            score = trials.risk.perfect_score - best.risk
            bar.set_postfix_str(f"best {score:.4f} ({best.arm})", refresh=False)
        bar.update(trials.share_spent() - bar.n)
