"""From the trials to the model that predicts, in the time that is left."""

from contextlib import suppress
from dataclasses import replace
from threading import Lock
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import MultinomialNB

from fasttune.bandit.ensemble import Blend, Candidate, Pool
from fasttune.bandit.folds import sample_rows
from fasttune.bandit.model import Member
from fasttune.bandit.racing import TrialFailed
from fasttune.bandit.workers import Patience, Worker
from fasttune.tables.columns import Table
from fasttune.tables.encoders import Preparation

_QUICK_ROWS = 2000


class Finished(NamedTuple):
    best: Candidate
    blend: Blend
    members: list[Member]
    notes: list[str]


class FinalFits:
    """Chooses the members and fits them on all rows.

    One whose fit fails uses its fold models or, if it has none, makes way for other candidates.
    """

    def __init__(self, pool: Pool, blends: bool, patience: Patience) -> None:
        self.pool, self.blends, self.patience = pool, blends, patience
        self._tried: set[Candidate] = set()
        self._turn = Lock()
        self._choose()

    def _choose(self) -> None:
        seconds = max(0.7 * self.patience(), 0)  # The costs are only estimates.
        self._weights = dict.fromkeys(self.pool.usable(seconds)[:1], 1.0)
        if self.blends and self._weights:
            self._weights = self.pool.choose(seconds).weights
        self._affordable = [c for c in self._weights if c.cost <= seconds and not c.is_final]

    def work(self, worker: Worker) -> None:
        """Each worker has a thread that calls this."""
        while self.patience() > 0 and (candidate := self._next()):
            with suppress(TrialFailed):
                asked = candidate.arm, candidate.setting
                member, answers = worker.call(self.patience, "fit_finally", *asked)
                if not self._went_astray(candidate, answers):
                    candidate.models, candidate.is_final = [member], True
            if not candidate.models and self.patience() > 0:
                with self._turn:
                    self.pool.candidates.remove(candidate)
                    self._choose()

    def _next(self) -> Candidate | None:
        with self._turn:
            for candidate in self._affordable:
                if candidate not in self._tried:
                    self._tried.add(candidate)
                    return candidate
        return None

    def _went_astray(self, candidate: Candidate, answers: np.ndarray) -> bool:
        """Whether it does clearly worse on rows that it has seen than its trial did without them.

        Boosting or a perceptron can diverge on all rows although it did not on any fold.
        """
        judge, n_rows = self.pool.judge, len(answers)
        truth = judge.y[judge.rows[:n_rows]]
        now, before = answers == truth, candidate.proba[:n_rows].argmax(axis=1) == truth
        lost, gained = np.sum(before & ~now), np.sum(now & ~before)
        return bool(lost - gained > 2 * np.sqrt(lost + gained))  # McNemar's test

    def result(self) -> Finished | None:
        """None if no trial left a model."""
        fitted = [candidate for candidate in self.pool.usable(np.inf) if candidate.models]
        if not fitted:
            return None
        kept = {c: weight for c, weight in self._weights.items() if c.models} or {fitted[0]: 1.0}
        weights = {c: weight / sum(kept.values()) for c, weight in kept.items()}
        blend = Blend(weights, np.ones(len(self.pool.judge.classes)))
        members = [
            replace(model, weight=weight / len(c.models), temperature=c.temperature)
            for c, weight in weights.items()
            for model in c.models
        ]
        notes = [
            f"The final fit of {c.arm} failed or ran late, so its fold models predict."
            for c in weights
            if not c.is_final
        ]
        if self.blends:
            return Finished(self.pool.usable(np.inf)[0], self.pool.tilt(weights)[0], members, notes)
        return Finished(next(iter(weights)), blend, members, notes)


def quick_model(table: Table, y: np.ndarray, is_text: bool, seed: int) -> tuple[str, Member]:
    """A first model that takes a fraction of a second, and its name."""
    rows = sample_rows(y, _QUICK_ROWS, seed)
    table, y = table._replace(raw=None).take(rows), y[rows]
    preparation = Preparation.learn("counts" if is_text else "ordinal", table, y)
    forest = RandomForestClassifier(10, max_depth=12, random_state=seed)
    name, learner = (
        ("naive Bayes", MultinomialNB(alpha=0.1)) if is_text else ("small forest", forest)
    )
    return name, Member(1, preparation, learner.fit(preparation.apply(table), y), 1)
