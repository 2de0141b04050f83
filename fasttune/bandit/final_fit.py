"""From the trials to the model that predicts, in the time that is left."""

from contextlib import suppress
from dataclasses import replace
from math import inf
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.naive_bayes import MultinomialNB

from fasttune.bandit.budget import Clock
from fasttune.bandit.ensemble import Blend, Candidate, Pool
from fasttune.bandit.folds import MANY_CLASSES, TrainingRows, draw_rows
from fasttune.bandit.learners.nearest_mean import NearestMean
from fasttune.bandit.model import Member, Thresholds
from fasttune.bandit.multilabel import fit_member
from fasttune.bandit.racing import TrialFailed
from fasttune.bandit.space import Setting
from fasttune.bandit.workers import Worker
from fasttune.tables.encoders import Preparation
from fasttune.tables.labels import indicators
from fasttune.text.classifier import BM25KNNClassifier

_QUICK_ROWS = 2000


class Selection(NamedTuple):
    """What a search chose."""

    members: list[Member]
    class_weights: np.ndarray
    sources: list[tuple[str, Setting, float]]  # the arm, setting and weight of each blended trial
    best_params: dict[str, Any]
    best_score: float
    proba: np.ndarray  # out of fold, for the risk's rows; empty if no trial ended
    notes: list[str]
    thresholds: Thresholds | None
    interrupted: bool = False


class FinalFits:
    """Chooses the members and fits them on all rows.

    One whose fit fails uses its fold models or, if it has none, makes way for other candidates.
    """

    def __init__(self, pool: Pool, blends: bool, clock: Clock, deadline: float) -> None:
        self.pool, self.blends, self.clock, self.deadline = pool, blends, clock, deadline
        self.is_stopped = False
        self._tried: set[Candidate] = set()
        self._turn = Lock()
        self._choose()

    def patience(self) -> float:
        return -inf if self.is_stopped else self.deadline - self.clock()

    def stop(self) -> None:
        self.is_stopped = True

    def _choose(self) -> None:
        # The costs are only estimates. The best candidate alone is worth the whole of the time.
        leader_cost = sum(best.cost for best in self.pool.usable(self.patience())[:1])
        seconds = max(0.8 * self.patience(), min(leader_cost, self.patience()), 0)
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
                if not self._has_diverged(candidate, answers):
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

    def _has_diverged(self, candidate: Candidate, answers: np.ndarray) -> bool:
        """Whether it does clearly worse on rows that it has seen than its trial did without them.

        Boosting or a perceptron can diverge on all rows although it did not on any fold.
        """
        risk, n_rows = self.pool.risk, len(answers)
        truth = indicators(risk.y[risk.rows[:n_rows]], len(risk.classes))
        now, before = truth[np.arange(n_rows), [answers, candidate.proba[:n_rows].argmax(axis=1)]]
        lost, gained = np.sum(before & ~now), np.sum(now & ~before)
        return bool(lost - gained > 2 * np.sqrt(lost + gained))  # McNemar's test

    def selection(self) -> Selection | None:
        """None if no trial left a model."""
        fitted = [candidate for candidate in self.pool.usable(inf) if candidate.models]
        if not fitted:
            return None
        kept = {c: weight for c, weight in self._weights.items() if c.models} or {fitted[0]: 1.0}
        weights = {c: weight / sum(kept.values()) for c, weight in kept.items()}
        blend = Blend(weights, np.ones(len(self.pool.risk.classes)))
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
        best = self.pool.usable(inf)[0] if self.blends else next(iter(weights))
        if self.blends or self.pool.risk.y.ndim == 2:
            blend = self.pool.with_class_weights(weights)[0]
        risk = best.risk
        if blend.thresholds:  # In its trial, each fold had thresholds of its own.
            risk = self.pool.with_class_weights({best: 1.0})[1].mean()
        return Selection(
            members,
            blend.class_weights,
            [(c.arm, c.setting, weight) for c, weight in weights.items()],
            {"learner": best.arm, **best.setting},
            float(self.pool.risk.perfect_score - risk),
            blend.proba(),
            notes,
            blend.thresholds,
        )


def quick_selection(data: TrainingRows, seed: int) -> Selection:
    """An untuned model that takes a fraction of a second, for a search that left none."""
    rows = draw_rows(data.y, _QUICK_ROWS, seed)
    table, y = data.table._replace(raw=None).take(rows), data.y[rows]
    # Naive Bayes and trees keep a number for each class at every word or node.
    has_many_classes = len(data.classes) > MANY_CLASSES
    learner: Any
    if data.columns.is_text and has_many_classes:
        name, kind, learner = "BM25-kNN", "counts", BM25KNNClassifier()
    elif data.columns.is_text:
        name, kind, learner = "naive Bayes", "counts", MultinomialNB(alpha=0.1)
    elif has_many_classes and y.ndim == 2:
        name, kind, learner = "ridge classifier", "dense", RidgeClassifier()
    elif has_many_classes:
        name, kind, learner = "nearest mean", "dense", NearestMean()
    else:
        name, kind = "small forest", "ordinal"
        learner = RandomForestClassifier(10, max_depth=12, random_state=seed)
    preparation = Preparation.learn(kind, table, y)
    return Selection(
        [fit_member(learner, preparation, preparation.apply(table, y), y)],
        np.ones(len(data.classes)),
        [(name, {}, 1.0)],
        {"learner": name},
        np.nan,
        np.empty((0, len(data.classes))),
        [f"No trial left a model in time, so an untuned {name} predicts. Allow more time."],
        Thresholds(np.full(len(data.classes), 0.5), bool(data.y.any(axis=1).all()))
        if y.ndim == 2
        else None,
    )
