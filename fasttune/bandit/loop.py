"""One search from start to end: trials until the budget is spent, and then the final fits."""

from functools import partial
from math import inf
from typing import Any

from joblib import effective_n_jobs

from fasttune.bandit.budget import Budget
from fasttune.bandit.default_arms import choose_arms
from fasttune.bandit.final_fit import FinalFits, Selection, quick_selection
from fasttune.bandit.fitter import Fitter
from fasttune.bandit.folds import Folds, TrainingRows
from fasttune.bandit.play import Bandit
from fasttune.bandit.risk import LabelRisk, Risk
from fasttune.bandit.text_budget import affordable_grams
from fasttune.bandit.trials import Trials
from fasttune.bandit.workers import on_threads, start_workers
from fasttune.progress import progress_bar
from fasttune.tables.encoders import NEED_ENCODER, NEED_GRAMS
from fasttune.tables.sentence_encoder import SentenceEncoder
from fasttune.tables.text_features import TextFeatures

_TALK_SLACK, _SLACK = 0.0, 0.5  # See `Race`.


def plan_trials(search: Any, data: TrainingRows, budget: Budget, seed: int) -> Trials:
    """The trials that a `BanditSearchCV`'s arguments ask for. None has run yet."""
    arms = choose_arms(search.arms, data, budget.planned_seconds, search.encoder is not None)
    kind = Risk if data.y.ndim == 1 else LabelRisk
    risk = kind(search.scoring, data.classes, data.table.raw, data.y, data.splits)
    bandit = Bandit.named(
        arms, search.policy, search.reward, search.slice_seconds, risk.of_guessing, seed
    )
    slack = _TALK_SLACK if search.arms == "talk" else _SLACK
    return Trials(arms, bandit, risk, budget, search.ensemble, slack, seed)


def read_texts(
    search: Any, trials: Trials, data: TrainingRows
) -> tuple[TextFeatures | None, TrainingRows]:
    """Add the n-grams and embeddings that the arms ask for. The encoder works off the clock."""
    asked = set[str]().union(*(arm.preparations() for arm in trials.arms.values()))
    texts, encoder, budget = data.table.texts, search.encoder, trials.budget
    if not texts and (encoder is not None or asked & (NEED_GRAMS | NEED_ENCODER)):
        asker = "An arm's preparation" if encoder is None else "encoder="
        raise ValueError(f"{asker} needs a column of texts, and X has none.")
    if (encoder is None) == bool(asked & NEED_ENCODER):
        kinds = " or ".join(map(repr, sorted(NEED_ENCODER)))
        raise ValueError(f"encoder= and an arm with the preparation {kinds} need each other.")
    if not (texts and asked & (NEED_GRAMS | NEED_ENCODER)):
        return None, data
    if encoder is not None:
        budget.clock.hold(True)
        if not isinstance(encoder, SentenceEncoder):  # `fasttune.select` has fetched its own.
            encoder = SentenceEncoder.fetch(encoder)
        encoder.remember(texts, effective_n_jobs(search.n_jobs), search.progress)
        budget.clock.hold(False)
    sizes = len(data.classes), budget.planned_seconds, len(trials.risk.splits)
    grams, most_columns = affordable_grams(texts, *sizes) if asked & NEED_GRAMS else ([], 0)
    features, table = TextFeatures(grams, most_columns, encoder).learn(data.table)
    if encoder is not search.encoder:
        encoder.forget()
    return features, data._replace(table=table)


def select(
    trials: Trials, data: TrainingRows, n_workers: int, seed: int, progress: bool | None
) -> Selection:
    """Run the trials, and fit what they chose. Ctrl-C cuts either part short."""
    budget, arms = trials.budget, trials.arms
    wants_raw = any("raw" in arm.preparations() for arm in arms.values())
    table = data.table._replace(raw=data.table.raw if wants_raw else None, texts=None)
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
