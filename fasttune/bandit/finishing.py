"""From the trials to the model that predicts, in the time that is left."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import MultinomialNB

from fasttune.bandit.ensemble import Blend, Candidate, Pool
from fasttune.bandit.folds import sample_rows
from fasttune.bandit.model import Member
from fasttune.bandit.preparation import Preparation
from fasttune.bandit.racing import TrialFailed
from fasttune.bandit.table import Table
from fasttune.bandit.workers import Patience, Worker

_QUICK_ROWS = 2000


class Finished(NamedTuple):
    best: Candidate
    blend: Blend
    members: list[Member]
    notes: list[str]


class FinalFits:
    """Chooses the members and fits them on all rows. One that fails uses its fold models."""

    def __init__(self, pool: Pool, blends: bool, patience: Patience) -> None:
        self.pool, self.blends, self.patience = pool, blends, patience
        seconds = 0.7 * patience()  # The costs are only estimates.
        self._chosen = pool.usable(seconds)[:1]
        self._weights = dict.fromkeys(self._chosen, 1.0)
        if blends and self._chosen:
            self._weights = pool.choose(seconds).weights
        self._waiting: Iterator[Candidate] = iter(
            [c for c in self._weights if c.cost <= seconds and not c.is_final]
        )

    def work(self, worker: Worker) -> None:
        """Each worker has a thread that calls this."""
        for candidate in self._waiting:
            with suppress(TrialFailed):
                if self.patience() > 0:
                    member = worker.call(self.patience, "fit", candidate.arm, candidate.setting)
                    candidate.models, candidate.is_final = [member], True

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
            f"The final fit of {c.arm} failed or would have overrun, so its fold models predict."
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
