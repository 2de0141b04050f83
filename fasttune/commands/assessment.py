"""How a model does on rows that it did not learn from, as the tidy tables of a report."""

import logging
import warnings
from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from fasttune.commands.baselines import MAJORITY, in_sentence
from fasttune.commands.confidence import Predictions, is_multilabel, label_rows
from fasttune.commands.examples import Examples
from fasttune.commands.importance import permutation_importance
from fasttune.commands.model import Classifier
from fasttune.commands.stopwatch import timed_step, wait_for
from fasttune.metrics.intervals import (
    FOR_ONE_CLASS,
    Answers,
    Estimate,
    clearly_ahead,
    estimate,
    needs_probabilities,
    score_sets,
    scoring_names,
)
from fasttune.metrics.scores import score_recorded
from fasttune.options import on_command_line, option
from fasttune.progress import progress_bar
from fasttune.report.contents import SUSPECT_CONFIDENCE, Assessment, Report, settings_line
from fasttune.tables.columns import TypedCells
from fasttune.tables.label_sets import as_tuples
from fasttune.tables.labels import class_sizes
from fasttune.tables.names import name_key
from fasttune.tables.parsing import as_text
from fasttune.wording import count, quoted

THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_LISTED = 15
log = logging.getLogger("fasttune")


def check_scoring_name(scoring: str | None) -> None:
    """Refuse a name that is not one of scikit-learn's scores for classifiers."""
    if scoring not in (None, *scoring_names(), *scoring_names(multilabel=True)):
        names = ", ".join(scoring_names())
        raise ValueError(f"Unknown {option('scoring', scoring)}. Choose from: {names}.")


def default_scoring(examples: Examples) -> str:
    """Sets of labels tend to have many rare ones, which would make a macro average mostly noise."""
    return "f1_micro" if examples.is_multilabel else "f1_macro"


class HeldOut:
    """The examples that judge a model, and what it and the baselines scored on them.

    `units` number all the examples so that copies, or the rows of a group, share a number.
    `folds` are further sets of rows on which the score must be defined.
    """

    def __init__(
        self,
        examples: Examples,
        rows: np.ndarray,
        units: np.ndarray,
        scoring: str | None,
        folds: Iterable[np.ndarray] = (),
    ) -> None:
        scoring = scoring or default_scoring(examples)
        self.examples, self.rows, self.units, self.scoring = examples, rows, units, scoring
        self.truth, self.n_classes = examples.labels[rows], len(examples.classes)
        self.every_class = needs_probabilities(scoring)
        self.baselines: dict[str, Estimate] = {}
        self.notes: list[str] = []
        asked = option("scoring", scoring)
        if scoring not in (names := scoring_names(examples.is_multilabel)):
            kind = "sets of labels" if examples.is_multilabel else "one label a row"
            raise ValueError(f"{asked} does not score {kind}. Choose from: {', '.join(names)}.")
        if scoring in (*FOR_ONE_CLASS, "roc_auc") and self.n_classes > 2:
            remedy = "roc_auc_ovr" if scoring == "roc_auc" else f"{scoring}_macro"
            raise ValueError(f"{asked} is for two classes, not {self.n_classes}. Use {remedy}.")
        parts = (np.unique(examples.labels[part]) for part in (rows, *folds))
        if self.every_class and any(len(part) < self.n_classes for part in parts):
            raise ValueError(
                f"{asked} needs every class in each set of rows that is scored, "
                "and some classes are too rare for that. Use f1_macro or accuracy."
            )
        if scoring in (*FOR_ONE_CLASS, "average_precision") and self.n_classes == 2:
            self.note([f"{scoring} takes {quoted(examples.classes[-1])} as the positive class."])

    def note(self, sentences: Iterable[str]) -> None:
        """Keep these for the report. The command line also says them at once."""
        for sentence in sentences:
            self.notes.append(sentence)
            if on_command_line.get():
                log.info("Note: %s", sentence)

    def answers(self, predictions: Predictions, classes: np.ndarray) -> Answers:
        """The predictions of a model with these `classes_`, in the examples' class numbers."""
        every = pd.Index(self.examples.classes)
        if self.examples.is_multilabel:
            given = np.zeros((len(predictions.labels), self.n_classes), bool)
            given[:, every.get_indexer(classes)] = predictions.labels
            return Answers(given)
        shares = None
        if self.every_class:
            shares = np.zeros((len(predictions.labels), self.n_classes))
            shares[:, every.get_indexer(classes)] = predictions.probabilities
        return Answers(every.get_indexer(predictions.labels), shares)

    def estimate(self, answers: Answers, rows: np.ndarray | None = None) -> Estimate:
        """The score of answers for some examples; by default, for the held-out ones."""
        rows = self.rows if rows is None else rows
        truth = self.examples.labels[rows]
        return estimate(self.scoring, answers, truth, self.units[rows], self.n_classes)

    def judge(self, method: str, model: Classifier, seconds: float) -> None:
        """Score the model, and spend at most about `seconds` on its columns' importance."""
        X, estimator = model.inputs(self.examples.take(self.rows)), model.estimator
        with progress_bar(len(self.rows), method) as bar:
            found = wait_for(bar, label_rows, estimator, X, self.every_class, bar.update)
        answers = self.answers(found, estimator.classes_)
        self.method, self.score, self.predicted = method, self.estimate(answers), answers.labels
        self.confidence = model.confidence(found, X)
        self.importance = timed_step("Shuffling columns", self._importance, model, answers, seconds)

    def _importance(self, model: Classifier, answers: Answers, seconds: float) -> dict[str, float]:
        X = self.examples.X

        def score(versions: TypedCells, rows: np.ndarray) -> np.ndarray:
            found = label_rows(model.estimator, model.inputs(versions), self.every_class)
            return self._scores(self.answers(found, model.estimator.classes_), rows)

        if not X.columns.names:
            return {}
        if len(X.columns.names) > 1 or X.sparse:
            return permutation_importance(score, X, self.rows, seconds)
        # To shuffle the only column is to shuffle the predictions.
        random, (labels, shares) = np.random.default_rng(0), answers
        order = np.concatenate([random.permutation(len(self.rows)) for _ in range(5)])
        shuffled = Answers(labels[order], None if shares is None else shares[order])
        return {X.columns.names[0]: self.score.score - self._scores(shuffled, self.rows).mean()}

    def _scores(self, answers: Answers, rows: np.ndarray) -> np.ndarray:
        """The score of each of several runs through these rows."""
        truth, classes = self.examples.labels[rows], np.arange(self.n_classes)
        winners, shares = answers.labels.reshape(-1, *truth.shape), answers.probabilities
        if truth.ndim == 2:
            return np.array([score_sets(self.scoring, given, truth) for given in winners])
        shares = None if shares is None else shares.reshape(*winners.shape, -1)
        if self.every_class and len(np.unique(truth)) < self.n_classes:
            return np.full(len(winners), np.nan)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of absent classes
            return score_recorded(self.scoring, classes, truth, winners, shares)

    def report(self, model: Any, checked: pd.DataFrame | None = None, **training: Any) -> Report:
        """All that the page shows. `checked` are further predictions, as from `predictions`."""
        examples, estimates = self.examples, {self.method: self.score} | self.baselines
        renamed = {MAJORITY: "Commonest set of labels"} if examples.is_multilabel else {}
        scores = pd.DataFrame(
            [
                (renamed.get(method, method), *estimate[:3])
                for method, estimate in estimates.items()
            ],
            columns=["method", "score", "low", "high"],
        )
        curve = coverage(self.confidence, are_right(self.predicted, self.truth))
        held_out = predictions(self.rows, self.predicted, self.confidence)
        checked = pd.concat([held_out, checked])
        assessment = Assessment(
            scores,
            curve,
            at_thresholds(curve),
            per_class(self.truth, self.predicted, examples.classes),
            confusions(self.truth, self.predicted, examples.classes),
            _mistakes(examples, held_out, _LISTED),
        )
        if skipped := len(examples.columns.names) - len(self.importance):
            self.note(
                [f"There was no time to measure the importance of {count(skipped, 'column')}."]
            )
        return Report(
            name=examples.source.name,
            label_column=examples.label_column,
            columns=examples.columns.names,
            rows=examples.n_own,
            classes=examples.classes[examples.own_classes].tolist(),
            test_rows=len(self.rows),
            scoring=self.scoring,
            assessment=assessment,
            importance=_columns(examples, self.importance),
            members=_members(model),
            suspects=_mistakes(examples, checked[checked["confidence"] >= SUSPECT_CONFIDENCE]),
            checked_rows=len(checked),
            notes=self.notes,
            warning=self._warning(),
            overall=self._overall() if examples.is_multilabel else None,
            **training,
        )

    def _overall(self) -> dict[str, float]:
        """What one score cannot tell about sets of labels."""
        names = "precision_micro", "recall_micro", "f1_micro", "f1_macro", "accuracy"
        found = {name: score_sets(name, self.predicted, self.truth) for name in names}
        sizes = {"labels_a_row": self.truth, "predicted_a_row": self.predicted}
        return found | {name: float(sets.sum(axis=1).mean()) for name, sets in sizes.items()}

    def _warning(self) -> str:
        commonest = "set of labels" if self.examples.is_multilabel else "class"
        ours = self.score
        ahead = [item for item in self.baselines.items() if clearly_ahead(item[1], ours)]
        if ahead:
            method, best = max(ahead, key=lambda item: item[1].score)
            return (
                f"This model is clearly worse than a baseline: it scores {ours.score:.3f}, "
                f"and the {in_sentence(method)} scores {best.score:.3f}."
            )
        if not clearly_ahead(ours, self.baselines[MAJORITY]):
            return (
                f"This model is not clearly better than always answering the commonest {commonest}."
            )
        return ""


def are_right(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """For each row, whether it got its class, or exactly its set of labels."""
    return (predicted == truth).all(axis=tuple(range(1, truth.ndim)))


def _one_a_row(labels: np.ndarray) -> np.ndarray:
    return as_tuples(labels) if labels.ndim == 2 else labels


def predictions(rows: np.ndarray, predicted: np.ndarray, confidence: np.ndarray) -> pd.DataFrame:
    """Some examples' predicted class numbers, or tuples of them, with their confidence."""
    return pd.DataFrame({"prediction": _one_a_row(predicted), "confidence": confidence}, rows)


def coverage(confidence: np.ndarray, right: np.ndarray) -> pd.DataFrame:
    """For each confidence, highest first: the rows that reach it, and how accurate they are."""
    rows = pd.DataFrame({"rows": 1, "right": right, "promised": confidence})
    totals = rows.groupby(pd.Index(confidence)).sum().iloc[::-1].cumsum()
    return pd.DataFrame(
        {
            "confidence": totals.index,
            "rows": totals["rows"],
            "kept": totals["rows"] / len(right),
            "accuracy": totals["right"] / totals["rows"],
            "promised": totals["promised"] / totals["rows"],
        }
    ).reset_index(drop=True)


def at_thresholds(curve: pd.DataFrame) -> pd.DataFrame:
    """The points of `coverage` at round thresholds that some row reaches."""
    reached = np.searchsorted(-curve["confidence"].to_numpy(), -np.array(THRESHOLDS), "right")
    points = curve.take(reached[reached > 0] - 1).reset_index(drop=True)
    return points.assign(confidence=THRESHOLDS[: len(points)])


def per_class(truth: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> pd.DataFrame:
    """Precision, recall and F1 of each class that is held out or predicted, the weakest first."""
    found = truth & predicted if truth.ndim == 2 else truth[truth == predicted]
    rows, claims, hits = (
        pd.Series(class_sizes(labels, len(classes))) for labels in (truth, predicted, found)
    )
    table = pd.DataFrame(
        {
            "class": classes,
            "rows": rows,
            "precision": hits / claims,
            "recall": hits / rows,
            "f1": 2 * hits / (rows + claims),
        }
    )
    table = table[rows + claims > 0]
    return table.sort_values(["f1", "rows"], ascending=[True, False], ignore_index=True)


def confusions(truth: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> pd.DataFrame:
    """The commonest pairs of a label and a wrong prediction, with their share of that label.

    For sets, each missed label is paired with each that was wrongly given. "" stands for none.
    """
    sizes = class_sizes(truth, len(classes))
    if truth.ndim == 2:
        errors = zip(as_tuples(truth & ~predicted), as_tuples(predicted & ~truth), strict=True)
        both = [pair for missed, given in errors for pair in product(missed or [-1], given or [-1])]
        truth, predicted = np.transpose(both)
        classes, sizes = np.array([*classes.tolist(), ""], object), np.append(sizes, np.nan)
    pairs = pd.DataFrame({"label": truth, "prediction": predicted})[truth != predicted]
    table = pairs.value_counts().head(_LISTED).rename("rows").reset_index()
    table["share"] = table["rows"] / sizes[table["label"]]
    return table.assign(label=classes[table["label"]], prediction=classes[table["prediction"]])


def _mistakes(examples: Examples, found: pd.DataFrame, most: int | None = None) -> pd.DataFrame:
    """The wrong predictions, the surest first, each with its place and its whole row."""
    wrong = found[found["prediction"] != _one_a_row(examples.labels[found.index])].sort_index()
    wrong = wrong.sort_values("confidence", ascending=False, kind="stable").iloc[:most]
    rows = wrong.index.to_numpy()
    cells = examples.cells(rows).drop(columns=examples.label_column)
    texts = {name: as_text(column).tolist() for name, column in cells.items()}
    return (
        examples.places.iloc[rows]
        .reset_index(drop=True)
        .assign(
            label=examples.written(_one_a_row(examples.labels[rows])),
            prediction=examples.written(wrong["prediction"]),
            confidence=wrong["confidence"].to_numpy(),
            content=[{name: texts[name][i] for name in texts} for i in range(len(rows))],
        )
    )


def _columns(examples: Examples, importance: dict[str, float]) -> pd.DataFrame:
    """Every column of the data, the most important first and the unused ones last."""
    read_as = {column.name: column.description for column in examples.columns.columns}
    if sparse := examples.X.sparse:
        read_as[count(len(sparse.names), "sparse column")] = "numbers"
    roles = {name_key(examples.label_column): "the label"}
    for role, meaning in {"group": "the group", "time": "the time", "drop": "dropped"}.items():
        roles |= dict.fromkeys(map(name_key, examples.source.names(role)), meaning)
    for name in examples.as_typed:
        read_as.setdefault(name, roles.get(name_key(name), "not used"))
    table = pd.DataFrame({"column": list(read_as), "read_as": list(read_as.values())})
    table["importance"] = table["column"].map(importance).astype(float)
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def _members(model: Any) -> pd.DataFrame:
    """The learners that predict, the heaviest first."""
    if not hasattr(model, "model_"):
        settings = model.get_params().items()
        idle = {"n_jobs"} if is_multilabel(model) else {"n_jobs", "threshold"}
        shown = {name: value for name, value in settings if value is not None and name not in idle}
        rows = [("BM25-kNN", shown, 1.0)]
    elif hasattr(model, "members_"):
        rows = model.members_.to_numpy().tolist()
    else:  # Format 1 kept no record of the trials that were blended.
        learners = ((member.unfitted(), member.weight) for member in model.model_.members)
        rows = [(type(one).__name__, one.get_params(), weight) for one, weight in learners]
    table = pd.DataFrame(rows, columns=["learner", "settings", "weight"])
    table["settings"] = table["settings"].map(settings_line)
    return table.sort_values("weight", ascending=False, kind="stable", ignore_index=True)
