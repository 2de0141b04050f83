"""`select`: the best learner, or blend of learners, that a time budget can find."""

import json
import logging
import math
import warnings
from collections.abc import Sequence
from numbers import Real
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs

from fasttune.bandit.budget import Clock
from fasttune.bandit.folds import affordable_splits
from fasttune.bandit.search import BanditSearchCV
from fasttune.bandit.workers import one_host
from fasttune.commands.baselines import MAJORITY, baseline_arm, in_sentence
from fasttune.commands.confidence import from_probabilities
from fasttune.commands.examples import Data, Source
from fasttune.commands.paths import paths_in
from fasttune.commands.result import Result
from fasttune.commands.stopwatch import timed_step
from fasttune.commands.training import Baseline, TrainingRun
from fasttune.compiling import Watcher
from fasttune.files.opening import AnyPath
from fasttune.metrics.intervals import Answers, clearly_ahead
from fasttune.options import option
from fasttune.tables.sentence_encoder import SentenceEncoder
from fasttune.tables.splits import Split
from fasttune.wording import count, quoted

_WHOLE, _FOREST, _FURTHER_FOLDS, _IMPORTANCE = 1.5, 0.1, 0.02, 0.05  # shares of the budget
# Shares of the search's time, for scoring the held-out rows and for the fit on all rows.
_REFIT, _REFIT_OF_TEXTS = 0.4, 0.6
_START_AND_REPORT = 2.5  # seconds to import the libraries, and to draw and write the report
_SHORTEST_SEARCH = 2  # seconds; a shorter one does little but start its workers
_SEARCH_MODULES = [
    "fasttune.bandit.fitter",
    "fasttune.bandit.default_arms",
    "fasttune.linear.classifiers",  # Naming it makes the host start Numba.
]
_MOST_COMPARED = 5_000  # rows of a fold
log = logging.getLogger("fasttune")


def select(
    data: Data,
    *,
    text: str | Sequence[str] = (),
    label: str | None = None,
    label_separator: str | None = None,
    group: str | None = None,
    time: str | None = None,
    drop: str | Sequence[str] = (),
    test: Data | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    budget: float = 60,
    encoder: AnyPath | None = None,
    scoring: str | None = None,
    folds: int = 5,
    seed: int = 0,
    n_jobs: int | None = -1,
) -> Result:
    """Search on the training rows for `budget` seconds, judge on held-out rows, and refit on all.

    The search gives up to two thirds of its time, to end the whole within 1.5 times the budget.
    The other arguments are those of `tune`, but without `text` every column is used. Ctrl-C ends
    the search early, and the best so far is judged and refitted.

    `encoder` is a pretrained sentence encoder, by its name on the Hugging Face hub or its folder.
    Each text is encoded once, before the budget starts, and the folds decide whether that helps.
    """
    if not (isinstance(budget, Real) and 0 < budget < math.inf):
        raise ValueError(f"{option('budget')} must be above 0 seconds, not {quoted(budget)}.")
    fetched = None if encoder is None else SentenceEncoder.fetch(encoder)
    source = Source(data, text, label, group, test, encoding, sheet, drop, time, label_separator)
    with one_host(_SEARCH_MODULES):
        with Watcher((clock := Clock()).hold).listening():
            training = TrainingRun(source, scoring, folds, seed, texts_only=False)
            examples, plan, held_out = training.examples, training.plan, training.held_out
            if fetched:
                clock.hold(True)
                _encode(fetched, examples.texts, n_jobs)
                clock.hold(False)
            reading = clock()
            training.limit_forest(_FOREST * budget)
            training.score_baselines(n_jobs)
        # The baselines run once more, in a fold.
        seconds = _search_seconds(budget, reading + 2 * (clock() - reading), bool(examples.texts))
        log.info(
            "Searching for %.3g s on %s; %s more are held out. Ctrl-C keeps the best so far.",
            seconds,
            count(len(plan.train), "row"),
            f"{len(plan.test):,}",
        )
        cv = _search_folds(training, seconds) if folds == 5 else plan.folds
        shared: Any = {"scoring": held_out.scoring, "n_jobs": n_jobs, "random_state": seed}
        model = search = BanditSearchCV(seconds, cv=cv, encoder=fetched, **shared)
        notes = _fit(search, training)

        log.info("Comparing the result with the baselines, and refitting on all rows.")
        if better := _better_baseline(search, training, _FURTHER_FOLDS * budget, n_jobs):
            arms = {better: baseline_arm(better, held_out.every_class, training.rows_a_tree)}
            model = BanditSearchCV(arms=arms, max_trials=1, cv=plan.folds[:1], **shared)
            notes = _fit(model, training)
    held_out.note(notes)
    validated = plan.train[model.validation_rows_]
    if len(validated):
        found = from_probabilities(model, model.validation_proba_, held_out.every_class)
        training.calibrate(validated, found, held_out.answers(found, model.classes_).labels)
    n_members = len(model.members_)
    method = "Selected model" if n_members == 1 else f"Selected blend of {n_members} models"
    training.judge(method, model, _IMPORTANCE * budget)
    own = np.arange(examples.n_own)
    if len(plan.train) < len(own):
        timed_step("Fitting on all rows", model.refit, examples.take(own), training.labels(own))
    if fetched:
        fetched.forget()
        search.encoder = fetched.name
        held_out.note([_note_on_encoder(fetched, model)])
    model.validation_rows_ = examples.places["position"].to_numpy()[validated]
    report = training.report(
        model,
        best_params={name: _plain(value) for name, value in search.best_params_.items()},
        cv_score=float(search.best_score_),
        search=search,
        searched=count(len(search.history_), "trial"),
    )
    return Result(model, report, paths_in(data, test), _results(search.history_))


def _search_seconds(budget: float, spent: float, has_texts: bool) -> float:
    """The budget, less what the whole command needs in order to end within half as much again."""
    left = (_WHOLE - _IMPORTANCE) * budget - _START_AND_REPORT - spent
    if left < 0:  # The limit is out of reach, and a short search would lose to a slow baseline.
        return budget
    left /= 1 + (_REFIT_OF_TEXTS if has_texts else _REFIT)
    return min(max(left, budget / 3, _SHORTEST_SEARCH), budget)


def _search_folds(training: TrainingRun, seconds: float) -> list[Split] | None:
    """None where no rows are tied together: the search's own folds let it score out of bag."""
    examples, plan = training.examples, training.plan
    if not plan.is_tied:
        return None
    texts = examples.texts if examples.columns.is_text else None
    texts = texts and [texts[row] for row in plan.train]
    labels = examples.labels[plan.train]
    return affordable_splits(plan.folds, labels, texts, len(examples.classes), seconds)


def _encode(encoder: SentenceEncoder, texts: list[str] | None, n_jobs: int | None) -> None:
    if not texts:
        raise ValueError(
            f"{option('encoder')} needs a column of texts, and the data has none. "
            f"Name one with {option('text')}."
        )
    log.info("Encoding %s with %s.", count(len(texts), "text"), encoder)
    encoder.remember(texts, effective_n_jobs(n_jobs))


def _note_on_encoder(encoder: SentenceEncoder, model: BanditSearchCV) -> str:
    if (features := model.model_.text_features) and features.encoder:
        return f"The model uses {encoder}. Its file does not hold it, so predicting needs it too."
    return "The folds chose no learner that uses the encoder, so the model does without it."


def _fit(search: BanditSearchCV, training: TrainingRun) -> list[str]:
    """Fit on the training rows, and return the search's warnings."""
    train = training.plan.train
    with warnings.catch_warnings(record=True, action="default", category=UserWarning) as raised:
        search.fit(training.examples.take(train), training.labels(train))
    return [str(warning.message) for warning in raised or ()]


def _better_baseline(
    search: BanditSearchCV, training: TrainingRun, seconds: float, n_jobs: int | None
) -> str | None:
    """The baseline that most clearly beats the search in the folds, if any does.

    A short budget can end before the search has tried anything as good.
    """
    train, validated, held_out = training.plan.train, search.validation_rows_, training.held_out
    folds = [(fitted, np.intersect1d(scored, validated)) for fitted, scored in training.plan.folds]
    if search.cv is None and len(validated) < len(train) / 3:  # It used one fold of its own.
        folds = [(np.setdiff1d(np.arange(len(train)), validated), validated)]
    folds = [(train[fitted], train[scored]) for fitted, scored in folds if len(scored)]
    if not folds:
        # No trial ended. The search's quick first model is only a cut-down last baseline.
        *_, last = (method for method in held_out.baselines if method != MAJORITY)
        if not search.interrupted_:
            held_out.note([f"No trial ended in time, so the {in_sentence(last)} was selected."])
        return None if search.interrupted_ else last
    leads = {}
    for method, baseline in training.baselines(n_jobs).items():
        if method in held_out.baselines:
            rows, theirs = timed_step(method, _out_of_fold, baseline, folds, seconds)
            shares = search.validation_proba_[pd.Index(train[validated]).get_indexer(rows)]
            found = from_probabilities(search, shares, held_out.every_class)
            ours = held_out.estimate(held_out.answers(found, search.classes_), rows)
            if clearly_ahead(other := held_out.estimate(theirs, rows), ours):
                leads[method] = other.score - ours.score, other.score, ours.score
    if not leads:
        return None
    best = max(leads, key=leads.__getitem__)
    note = (
        f"A baseline, the {in_sentence(best)}, beat the search in the folds, by "
        f"{leads[best][1]:.3f} to {leads[best][2]:.3f}, so it is the model that was selected. "
        f"A larger {option('budget')} may find a better one."
    )
    held_out.note([note])
    return best


def _out_of_fold(baseline: Baseline, folds: list[Split], seconds: float) -> tuple[Any, Answers]:
    """Rows of the first fold, and of further ones while there is time, with their answers."""
    started, rows, parts = perf_counter(), [], []
    for fitted, scored in folds:
        rows.append(np.random.default_rng(0).permutation(scored)[:_MOST_COMPARED])
        parts.append(baseline(fitted, rows[-1]))
        if perf_counter() - started > seconds:
            break
    joined: Any = (
        None if one[0] is None else np.concatenate(one) for one in zip(*parts, strict=True)
    )
    return np.concatenate(rows), Answers(*joined)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | tuple | None) else str(value)


def _results(history: pd.DataFrame) -> pd.DataFrame:
    """One row for each trial, in the order in which they ran."""
    return history.assign(
        params=[json.dumps(params, default=_plain) for params in history["params"]]
    )
