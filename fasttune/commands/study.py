"""What `tune` and `select` share: the rows, their splits, the scores and the report."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from fasttune.commands import baselines
from fasttune.commands.assessment import assess
from fasttune.commands.confidence import Evidence, label_rows
from fasttune.commands.examples import Source, load_examples
from fasttune.commands.splits import split_examples
from fasttune.commands.stopwatch import timed_step, wait_for
from fasttune.metrics.intervals import (
    FOR_ONE_CLASS,
    Answers,
    Estimate,
    estimate,
    needs_probabilities,
    scoring_names,
)
from fasttune.options import option
from fasttune.progress import progress_bar
from fasttune.report.page import Report
from fasttune.text.classifier import BM25KNNClassifier
from fasttune.text.tokens import count_terms

log = logging.getLogger("fasttune")


class Study:
    """Labelled rows, tokenised and split once, and what each method scored on the held-out ones."""

    def __init__(
        self,
        source: Source,
        scoring: str,
        folds: int,
        seed: int,
        texts_only: bool,
        stop_words: str | None = None,
    ) -> None:
        if scoring not in scoring_names():
            names = ", ".join(scoring_names())
            raise ValueError(f"Unknown {option('scoring', scoring)}. Choose from: {names}.")
        if folds < 2:
            raise ValueError(f"{option('folds')} must be 2 or more, not {folds}.")
        self.scoring = scoring
        self.notes: list[str] = []
        self.estimates: dict[str, Estimate] = {}
        self.examples = examples = timed_step("Reading", load_examples, source, texts_only)
        self.labels, self.n_classes = examples.labels, len(examples.classes)
        self.counts: Any = None
        if texts := examples.texts:
            self.counts = timed_step("Counting words", count_terms, texts, None, stop_words)[0]
        self.plan, notes = split_examples(examples, self.counts, folds, seed)
        train, test = self.labels[self.plan.train], self.labels[self.plan.test]
        if train.min() == train.max():
            raise ValueError(
                f"Once rows are held out, only {examples.classes[train[0]]!r} is left to learn "
                "from. Each class needs several different rows, in several groups."
            )
        parts = (train[rows] for fold in self.plan.folds for rows in fold)
        check_scorable(scoring, [test, *parts], self.n_classes)
        # The notes come last, so that a refusal stands alone.
        self.note(notes)
        if scoring in (*FOR_ONE_CLASS, "average_precision") and self.n_classes == 2:
            self.note([f"{scoring} takes {examples.classes[-1]!r} as the positive class."])

    def note(self, sentences: Iterable[str]) -> None:
        """Say these now, and again in the report."""
        for sentence in sentences:
            self.notes.append(sentence)
            log.info("Note: %s", sentence)

    def score(self, method: str, answers: Answers) -> None:
        """Record a method's answers for the held-out rows."""
        test = self.plan.test
        self.estimates[method] = estimate(
            self.scoring, answers, self.labels[test], self.plan.units[test], self.n_classes
        )

    def score_model(self, method: str, model: Any, X: Any) -> tuple[np.ndarray, Evidence]:
        """Record a fitted model's answers for X, the held-out rows, and return them."""
        with progress_bar(len(self.plan.test), method) as bar:
            predicted, evidence = wait_for(bar, label_rows, model, X, bar.update)
            wanted = needs_probabilities(self.scoring)
            shares = wait_for(bar, model.predict_proba, X) if wanted else None
        if hasattr(model, "model_"):  # The others are fitted on class numbers.
            predicted = np.searchsorted(self.examples.classes, predicted)
        self.score(method, Answers(predicted, shares))
        return predicted, evidence

    def score_baselines(self, n_jobs: int | None) -> None:
        """Record the untuned models that suit the data, and the majority class."""
        train, test = self.plan.train, self.plan.test
        labels = self.labels[train]
        if self.examples.columns.is_text:
            counts, queries = self.counts[train], self.counts[test]
            untuned = BM25KNNClassifier(n_jobs=n_jobs)
            self.score_model(baselines.UNTUNED_KNN, untuned.fit(counts, labels), queries)
            del untuned
            method, wanted = baselines.LINEAR, needs_probabilities(self.scoring)
            answers = timed_step(method, baselines.linear, counts, labels, queries, wanted)
        else:
            method, take = baselines.UNTUNED_FOREST, self.examples.take
            answers = timed_step(method, baselines.forest, take(train), labels, take(test), n_jobs)
        if answers:
            self.score(method, answers)
        else:
            self.note([f"{method} is not shown: with so many classes it would take too long."])
        self.score(baselines.MAJORITY, baselines.majority(labels, len(test), self.n_classes))

    def report(self, predicted: np.ndarray, confidence: np.ndarray, **found: Any) -> Report:
        """Everything that the page shows, given the chosen model's held-out predictions."""
        examples, test = self.examples, self.plan.test
        return Report(
            name=str(examples.source.data),
            label_column=examples.label_column,
            columns=examples.columns.names,
            rows=examples.n_own,
            classes=examples.classes[np.unique(self.labels[: examples.n_own])].tolist(),
            train_rows=len(self.plan.train),
            test_rows=len(test),
            scoring=self.scoring,
            assessment=assess(examples, test, predicted, confidence, self.estimates),
            notes=self.notes,
            **found,
        )


def check_scorable(scoring: str, parts: list[np.ndarray], n_classes: int) -> None:
    """Refuse, before any search, a score that is undefined on one of these sets of labels."""
    if scoring in (*FOR_ONE_CLASS, "roc_auc") and n_classes > 2:
        remedy = "roc_auc_ovr" if scoring == "roc_auc" else f"{scoring}_macro"
        raise ValueError(
            f"{option('scoring', scoring)} is for two classes, not {n_classes}. Use {remedy}."
        )
    if needs_probabilities(scoring) and any(len(np.unique(part)) < n_classes for part in parts):
        raise ValueError(
            f"{option('scoring', scoring)} needs every class in each fold and the held-out rows, "
            "and some classes are too rare for that. Use f1_macro or accuracy."
        )
