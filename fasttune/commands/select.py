"""`fasttune select`: the best learner, or blend of learners, that a time budget can find."""

import json
import logging
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from fasttune.bandit.search import BanditSearchCV
from fasttune.commands.confidence import confidence, fit_confidence, probability_evidence
from fasttune.commands.examples import Source
from fasttune.commands.result import Result
from fasttune.commands.stopwatch import timed_step
from fasttune.commands.study import Study
from fasttune.files.opening import AnyPath
from fasttune.options import option
from fasttune.wording import count

log = logging.getLogger("fasttune")


def select(
    data: AnyPath,
    *,
    text: str | Sequence[str] = (),
    label: str | None = None,
    group: str | None = None,
    test: AnyPath | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    budget: float = 60,
    scoring: str = "f1_macro",
    folds: int = 5,
    n_jobs: int | None = -1,
    seed: int = 0,
) -> Result:
    """Search on the training rows for `budget` seconds, judge on held-out rows, and refit on all.

    Ctrl-C ends the search early, and the best so far is judged and refitted.
    """
    if not 0 < budget < math.inf:
        raise ValueError(f"{option('budget')} must be above 0 seconds, not {budget:g}.")
    source = Source(data, text, label, group, test, encoding, sheet)
    study = Study(source, scoring, folds, seed, texts_only=False)
    examples, plan = study.examples, study.plan
    names = examples.classes[examples.labels]
    log.info(
        "Searching for %g s on %s; %s more are held out. Ctrl-C keeps the best so far.",
        budget,
        count(len(plan.train), "row"),
        f"{len(plan.test):,}",
    )
    # Where no rows are tied together, the search's own folds let it score forests out of bag.
    untied = len(np.unique(plan.units)) == len(names) and examples.groups is None and folds == 5
    search = BanditSearchCV(
        budget, scoring=scoring, cv=None if untied else plan.folds, n_jobs=n_jobs, random_state=seed
    )
    with warnings.catch_warnings(record=True, action="default", category=UserWarning) as raised:
        search.fit(examples.take(plan.train), names[plan.train])
    study.note(str(warning.message) for warning in raised or ())

    log.info("Scoring the result and the baselines on the held-out rows, and refitting on all.")
    search.confidence_ = weights = _calibrate(search, names[plan.train])
    predicted, evidence = study.score_model(_describe(search), search, examples.take(plan.test))
    study.score_baselines(n_jobs)
    if len(plan.train) < examples.n_own:
        own = np.arange(examples.n_own)
        timed_step("Fitting on all rows", search.refit, examples.take(own), names[own])
    report = study.report(
        predicted,
        confidence(evidence, weights),
        best_params={name: _plain(value) for name, value in search.best_params_.items()},
        cv_score=float(search.best_score_),
        search=search,
        searched=count(len(search.history_), "trial"),
    )
    return Result(search, _results(search.history_), report)


def _calibrate(search: BanditSearchCV, names: np.ndarray) -> list[float] | None:
    """Learn confidence from the search's out-of-fold probabilities, if it had time for any."""
    if not len(search.validation_rows_):
        return None
    right = (
        search.classes_[search.validation_proba_.argmax(axis=1)] == names[search.validation_rows_]
    )
    return fit_confidence(probability_evidence(search.validation_proba_), right)


def _describe(search: BanditSearchCV) -> str:
    members = len(search.model_.members)
    return "Selected model" if members == 1 else f"Selected blend of {members} models"


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float | tuple | None) else str(value)


def _results(history: pd.DataFrame) -> pd.DataFrame:
    """One row for each trial, in the order in which they ran."""
    return history.assign(
        params=[json.dumps(params, default=_plain) for params in history["params"]]
    )
