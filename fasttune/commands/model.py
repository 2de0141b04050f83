"""A fitted model as `predict` and `evaluate` use it, whichever estimator it is."""

import os
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import compress
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from fasttune.commands.confidence import Predictions, confidence, is_multilabel, vocabulary_of
from fasttune.commands.examples import Examples
from fasttune.options import command, option
from fasttune.persistence import load_model
from fasttune.tables.columns import Columns, TypedCells
from fasttune.tables.grams import count_grams, count_known_grams
from fasttune.tables.label_sets import as_tuples, join_labels
from fasttune.tables.tokens import count_known_terms
from fasttune.text.classifier import BM25KNNClassifier


class TrainingTask(TypedDict):
    """A model's `task_`: what `tune` or `select` was asked to learn."""

    label: str  # the column
    class_names: list[str]  # `classes_` as the data spelt them
    scoring: str
    row_hashes: np.ndarray  # so that `evaluate` can recognise the training rows
    label_separator: NotRequired[str | None]  # Without one, sets of labels are lists.


class Classifier:
    """Takes an estimator, a result of `tune` or `select`, or the path of a saved model."""

    def __init__(self, model: Any, n_jobs: int | None = None) -> None:
        if isinstance(model, str | os.PathLike):
            model = load_model(model)
        model = model.model if hasattr(model, "report") else model
        if not hasattr(model, "fit"):
            raise TypeError(f"Pass a model or its path first, not a {type(model).__name__}.")
        check_is_fitted(model)
        model = getattr(model, "best_estimator_", model)
        self.is_knn = isinstance(model, BM25KNNClassifier)
        if self.is_knn and n_jobs is not None:
            model = copy(model).set_params(n_jobs=n_jobs)
        self.estimator = model
        self.reads_texts = vocabulary_of(model) is not None
        self.task: TrainingTask | None = getattr(model, "task_", None)
        self.is_multilabel = is_multilabel(model)
        self.label_separator = self.task.get("label_separator") if self.task else None
        columns = getattr(model, "columns_", None)
        if hasattr(model, "model_") and model.model_.columns.layout != "positional":
            columns = model.model_.columns
        # None for a model of texts that does not know their column's name.
        self.columns = columns if columns and (columns.names or columns.sparse_names) else None
        if not (self.columns or self.reads_texts):
            raise ValueError(
                f"This {type(model).__name__} does not say how to read a file's columns. Call its "
                f"own predict in Python, or make the model with `{command('select')}`."
            )

    def columns_for(self, text: str | Sequence[str] | None) -> Columns | None:
        """The columns to read, or None where the texts must be looked for in the data."""
        if text and not self.reads_texts:
            raise ValueError(
                f"{option('text')} is for a model of texts. This one finds its columns by name."
            )
        return None if text else self.columns

    def inputs(self, X: TypedCells) -> Any:
        """What the estimator takes: these cells, or the list of their texts."""
        return X.columns.texts(X) if self.reads_texts else X

    def confidence(self, predictions: Predictions, X: Any) -> np.ndarray:
        """The confidence of the predictions for X, as from `inputs`."""
        calibration, vague = getattr(self.estimator, "confidence_", None), None
        if calibration and "common_words" in calibration:
            known = count_known_terms(X, None, self._telling_words)
            vague = np.diff(known.indptr) == 0
            if "pieces" in calibration and vague.any():
                texts, cut = [*compress(X, vague)], ("char_wb", calibration["pieces"])
                common = calibration["common_words"]
                known = count_known_grams(texts, self._telling_pieces, *cut, None, common)
                vague[vague] = np.diff(known.indptr) == 0
        return confidence(predictions, calibration, vague, len(self.estimator.classes_))

    @cached_property
    def _telling_words(self) -> dict[str, int]:
        calibration = self.estimator.confidence_
        common = set(calibration["common_words"])
        words = calibration.get("telling_words", vocabulary_of(self.estimator))
        # Most of a vocabulary may be pairs, which no single word matches.
        telling = (word for word in words if " " not in word and word not in common)
        return {word: column for column, word in enumerate(telling)}

    @cached_property
    def _telling_pieces(self) -> np.ndarray:
        return count_grams([*self._telling_words], "char_wb", self.estimator.confidence_["pieces"])[
            1
        ]


def row_hashes(examples: Examples) -> np.ndarray:
    """A number for each example, from its label and the cells that a model reads."""
    frame = examples.X.frame.reset_index(drop=True)
    if examples.is_multilabel:
        labels = pd.Series(join_labels(as_tuples(examples.labels), examples.class_names, "\n"))
    else:
        labels = pd.Series(examples.class_names).take(examples.labels).reset_index(drop=True)
    both = pd.concat([labels, frame], axis=1, ignore_index=True)
    return pd.util.hash_pandas_object(both, index=False).to_numpy()
