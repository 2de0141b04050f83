"""What `tune` and `select` share: the rows, their splits, the baselines and the calibration."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from fasttune.commands import baselines
from fasttune.commands.assessment import HeldOut, are_right, check_scoring_name, predictions
from fasttune.commands.confidence import (
    Calibration,
    Predictions,
    confidence,
    fit_vague_share,
    fit_weights,
)
from fasttune.commands.examples import Examples, Source, load_examples
from fasttune.commands.model import Classifier, TrainingTask, row_hashes
from fasttune.commands.splits import split_examples
from fasttune.commands.stopwatch import timed_step
from fasttune.commands.words import ClassWords, class_words
from fasttune.metrics.intervals import Answers
from fasttune.options import option
from fasttune.report.contents import Report
from fasttune.tables.grams import count_grams
from fasttune.tables.label_sets import number_sets
from fasttune.tables.splits import Plan
from fasttune.tables.tokens import count_terms
from fasttune.wording import listing, quoted

type Baseline = Callable[[np.ndarray, np.ndarray], Answers | None]  # from rows to fit and to label


class TrainingRun:
    """Labelled rows, tokenised and split once, and what is learnt about a model of them."""

    def __init__(
        self,
        source: Source,
        scoring: str | None,
        folds: int,
        seed: int,
        texts_only: bool,
        stop_words: str | None = None,
    ) -> None:
        check_scoring_name(scoring)
        if not (isinstance(folds, Integral) and folds >= 2):
            raise ValueError(f"{option('folds')} must be 2 or more, not {quoted(folds)}.")
        examples = timed_step("Reading", load_examples, source, texts_only)
        self.examples: Examples = examples
        self.counts: Any = None
        self.words: list[str] = []
        if texts := examples.texts:
            counting = "Counting words", count_terms, texts, None, stop_words
            self.counts, self.words = timed_step(*counting)
        plan, notes = timed_step("Splitting", split_examples, examples, self.counts, folds, seed)
        train = examples.labels[plan.train]
        left = examples.classes[examples.sizes(plan.train) > 0]
        if len(left) < 2 or not np.ptp(number_sets(train)):
            raise ValueError(
                f"Once rows are held out, only {listing(left, 5)} is left to "
                "learn from. Each class needs several different rows, in several groups."
            )
        parts = (plan.train[rows] for fold in plan.folds for rows in fold)
        self.plan: Plan = plan
        self.held_out: HeldOut = HeldOut(examples, plan.test, plan.units, scoring, parts)
        self.held_out.note(notes)  # They come last, so that a refusal stands alone.
        self.calibration: Calibration | None = None
        self.rows_a_tree: int | None = None  # of the baseline forest; None is all
        self._out_of_fold: pd.DataFrame | None = None
        self._class_words: ClassWords | None = None
        if self.words:
            n_classes = len(examples.classes)
            self._class_words = class_words(self.counts[plan.train], self.words, train, n_classes)

    def labels(self, rows: np.ndarray) -> np.ndarray | pd.DataFrame:
        """The classes of these examples, as a model is fitted on them."""
        classes, labels = self.examples.classes, self.examples.labels[rows]
        if labels.ndim == 1:
            return classes[labels]
        occurs = labels.any(axis=0)
        return pd.DataFrame(labels[:, occurs].astype(np.int8), columns=classes[occurs])

    def baselines(self, n_jobs: int | None) -> dict[str, Baseline]:
        """The untuned models that suit the data."""
        examples, every_class = self.examples, self.held_out.every_class

        def run(baseline: Any, X: Any, fitted: np.ndarray, scored: np.ndarray) -> Answers | None:
            return baseline(X[fitted], examples.labels[fitted], X[scored], every_class, n_jobs)

        if not examples.columns.is_text:
            forest = partial(baselines.forest, drawn=self.rows_a_tree)
            return {baselines.UNTUNED_FOREST: partial(run, forest, examples.X)}
        return {
            baselines.UNTUNED_KNN: partial(run, baselines.nearest_neighbours, self.counts),
            baselines.LINEAR: partial(run, baselines.linear, self.counts),
        }

    def limit_forest(self, seconds: float) -> None:
        """Let each tree of the baseline forest draw only the rows that this time allows."""
        examples, train = self.examples, self.plan.train
        if examples.columns.is_text:
            return
        n_sparse = len(self.words) + len(examples.columns.sparse_names)
        n_columns = len(examples.columns.names) + n_sparse**0.5  # Those cells are mostly empty.
        self.rows_a_tree = baselines.rows_to_draw(examples.labels[train], n_columns, seconds)
        if self.rows_a_tree:
            note = (
                f"To save time, each tree of the {baselines.in_sentence(baselines.UNTUNED_FOREST)} "
                f"draws only {self.rows_a_tree:,} of the {len(train):,} training rows."
            )
            self.held_out.note([note])

    def score_baselines(self, n_jobs: int | None) -> None:
        """Score the untuned models, and the majority class, on the held-out rows."""
        held_out, train, test = self.held_out, self.plan.train, self.plan.test
        for method, baseline in self.baselines(n_jobs).items():
            if answers := timed_step(method, baseline, train, test):
                held_out.baselines[method] = held_out.estimate(answers)
            else:
                held_out.note([f"{method} is not shown: so many classes would take too long."])
        majority = baselines.majority(self.examples.labels[train], len(test), held_out.n_classes)
        held_out.baselines[baselines.MAJORITY] = held_out.estimate(majority)

    def calibrate(
        self, rows: np.ndarray, found: Predictions, predicted: np.ndarray, knn: Any = None
    ) -> None:
        """Learn confidence from out-of-fold predictions, and their class numbers, for `rows`.

        Pass the model as `knn` if it is a BM25-kNN, whose terms may not be words.
        """
        right, vague = are_right(predicted, self.examples.labels[rows]), None
        n_classes = int(np.count_nonzero(self.examples.sizes(self.plan.train)))
        self.calibration = Calibration(weights=fit_weights(found, right))
        if self._class_words and self.examples.columns.is_text:
            texts, common, _ = self._class_words
            # A word of a single training text is unknown to the folds that lack that text.
            is_known = texts > 1
            if knn and knn.analyzer != "word":
                self.calibration["pieces"] = knn.ngram_range
                pieces = count_grams(self.words, "char_wb", knn.ngram_range)[0].astype(bool)
                is_known = pieces @ ((texts * ~common) @ pieces > 1)
            vague = self.counts[rows] @ (is_known & ~common).astype(np.float64) == 0
            judged = vague & ~found.unrelated
            promised = confidence(found, self.calibration)[judged]
            self.calibration["vague_share"] = fit_vague_share(promised, right[judged], n_classes)
            self.calibration["common_words"] = [
                self.words[column] for column in np.flatnonzero(common & (texts > 0))
            ]
            if knn and (knn.analyzer != "word" or knn.ngram_range[0] > 1):
                is_own = self.counts[: self.examples.n_own].sum(axis=0) > 0
                telling = np.flatnonzero(is_own & ~(common & (texts > 0)))
                self.calibration["telling_words"] = [self.words[column] for column in telling]
        sure = confidence(found, self.calibration, vague, n_classes)
        self._out_of_fold = predictions(rows, predicted, sure)

    def judge(self, method: str, model: Any, seconds: float = np.inf) -> None:
        """Score a model of the training rows on the held-out ones."""
        model.confidence_ = self.calibration
        self.held_out.judge(method, Classifier(model), seconds)

    def report(self, model: Any, **search: Any) -> Report:
        """Give the final model what `predict` and `evaluate` need, and describe it."""
        examples, words = self.examples, None
        own = examples.own_classes
        model.confidence_ = self.calibration
        model.task_ = TrainingTask(
            label=examples.label_column,
            class_names=[examples.class_names[number] for number in own],
            scoring=self.held_out.scoring,
            row_hashes=row_hashes(examples)[: examples.n_own],
        )
        if examples.is_multilabel:
            model.task_["label_separator"] = examples.source.label_separator
        if self._class_words:
            words = pd.DataFrame({"class": examples.classes, "words": self._class_words.markers})
            words = words.iloc[own].reset_index(drop=True)
        n_rows = len(self.plan.train)
        return self.held_out.report(
            model, self._out_of_fold, train_rows=n_rows, words=words, **search
        )
