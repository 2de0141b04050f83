"""What a report says, as plain values and tidy tables."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

SUSPECTS_FILE = "suspect-labels.csv"
SUSPECT_CONFIDENCE = 0.7  # A label is suspect where another is predicted at least this surely.

_MEANINGS = {
    "accuracy": "the share of rows that were labelled right",
    "balanced_accuracy": "the share of a class's rows that were found, averaged over the classes",
    "matthews_corrcoef": "the correlation of predictions with labels, where guessing gives 0",
    "average_precision": "the precision along the ranking of rows by probability, averaged",
    "neg_log_loss": "the mean logarithm of the probability given to the right class",
    "neg_brier_score": "minus the mean squared error of the probabilities",
    "roc_auc": "the chance that a row of a class is ranked above a row of another, where guessing "
    "gives 0.5",
    "f1": "the balance between finding all of a class's rows and claiming only those",
    "precision": "the share of a class's predictions that were right",
    "recall": "the share of a class's rows that were found",
    "jaccard": "the share of right predictions among the rows that have a class or were given it",
}
_AVERAGES = {
    "macro": ", averaged so that a rare class counts as much as a common one",
    "micro": ", counted over the rows of all classes together",
    "samples": ", taken over each row's labels and averaged over the rows",
    "weighted": ", averaged with each class counting by its size",
}
_OVERVIEW = (
    "It gave a row {predicted_a_row:.2f} labels on average; the data have {labels_a_row:.2f}.\n"
    "Precision {precision_micro:.3f}, recall {recall_micro:.3f}, micro F1 {f1_micro:.3f}, macro F1 "
    "{f1_macro:.3f}; {accuracy:.1%} of the rows got exactly their labels."
)


class Assessment(NamedTuple):
    """Tidy tables of a model's results on rows that it did not learn from."""

    scores: pd.DataFrame  # method, score, low, high; the chosen model first
    coverage: pd.DataFrame  # confidence, rows, kept, accuracy, promised
    thresholds: pd.DataFrame  # the same, at round confidences
    per_class: pd.DataFrame  # class, rows, precision, recall, f1
    confusions: pd.DataFrame  # label, prediction, rows, share
    mistakes: pd.DataFrame  # file, row, position, label, prediction, confidence, content


@dataclass
class Report:
    """All that the page shows."""

    name: str
    label_column: str
    columns: list[str]  # those that the model reads
    rows: int
    classes: list[Any]
    test_rows: int
    scoring: str
    assessment: Assessment
    importance: pd.DataFrame  # column, read_as, importance; the last is NaN if not measured
    members: pd.DataFrame  # learner, settings, weight
    suspects: pd.DataFrame  # as `mistakes`
    checked_rows: int  # how many rows had their label checked
    notes: list[str]
    warning: str = ""  # where a baseline does as well or better
    overall: dict[str, float] | None = None  # further scores, only for sets of labels
    # The rest describes the training, which `evaluate` does not see.
    train_rows: int = 0
    words: pd.DataFrame | None = None  # class, words
    search: Any = None
    searched: str = ""  # "1,980 settings in 5 folds"
    early_stages: pd.DataFrame | None = None  # stage, parameter, value, score, is_chosen
    best_params: dict[str, Any] | None = None
    cv_score: float = float("nan")
    untuned_cv_score: float | None = None  # of BM25-kNN at its defaults, in the same folds
    advice: str = ""
    command: str = ""  # what the advice says to run

    @property
    def meaning(self) -> str:
        """One sentence on what the score measures."""
        name = next(name for name in _MEANINGS if self.scoring.startswith(name))
        average = _AVERAGES.get(self.scoring.rpartition("_")[2], "")
        best = 0 if name.startswith("neg_") else 1
        meaning = _MEANINGS[name] + average
        if self.overall:
            meaning = meaning.replace("classes", "labels").replace("class", "label")
        return f"{self.scoring} is {meaning}; the best possible is {best}."

    @property
    def overview(self) -> str:
        """How sets of labels came out, in a few sentences. It is empty for single labels."""
        return _OVERVIEW.format_map(self.overall) if self.overall else ""


def settings_line(settings: dict[str, Any]) -> str:
    """Such as `k1=1.2, weights=uniform`."""
    return ", ".join(
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in settings.items()
    )
