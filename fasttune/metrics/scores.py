"""The one place that turns scorers into arithmetic on many models' answers.

Checking the same labels for every model is most of scikit-learn's time. The formulas do its
operations in its order, so tied models stay tied, and whatever is unusual goes to its own scorer.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from sklearn.dummy import DummyClassifier
from sklearn.metrics import get_scorer

from fasttune.metrics.counted import ClassCounts, counted_metric
from fasttune.metrics.direct import direct_formula
from fasttune.metrics.indicators import COUNTED_SCORES, count_scores
from fasttune.metrics.responses import LabelSets, Responses, Winners
from fasttune.metrics.truth import Truth, as_indicators, is_array


def score_all(
    names: Mapping[str, str | None],
    models: Responses,
    truth: Truth,
    by_scorer: Callable[[str], float],
) -> dict[str, np.ndarray]:
    """Each metric's score for each model.

    `names` gives scikit-learn's name for a metric, if it has one. Where there is no formula for
    it, `by_scorer(metric)` scores the current one of `models`.
    """
    try:
        scores = _counted_scores(names, models, truth)
    except _OddLabels:
        scores = {}
    formulas = {
        m: direct_formula(name, models, truth) for m, name in names.items() if m not in scores
    }
    scores |= {metric: np.empty(models.n_models) for metric in formulas}
    for number in range(models.n_models if formulas else 0):
        models.current = number
        for metric, formula in formulas.items():
            score = formula() if formula else None
            scores[metric][number] = by_scorer(metric) if score is None else score
    return {metric: scores[metric] for metric in names}


def score_recorded(
    scoring: Any,
    classes: np.ndarray,
    truth: np.ndarray,
    winners: Any,
    probabilities: Any = None,
    X: Any = None,
) -> np.ndarray:
    """A scorer, or its name, applied to each of several classifiers' answers for the rows `X`.

    `truth` is (rows,) and `winners` (models, rows), both places in `classes`. `probabilities` is
    each model's (rows, classes), where the score needs them. For sets of labels, `truth` and each
    model's `winners` are (rows, classes) booleans.
    """
    are_sets, name = truth.ndim == 2, scoring if isinstance(scoring, str) else None
    if are_sets and scoring in COUNTED_SCORES:
        return count_scores([scoring], truth, winners, len(winners))[scoring]
    if not are_sets and name and (metric := counted_metric(name, classes, classes)):
        counts = ClassCounts(truth, len(classes), len(winners))
        counts.add_each(winners)
        return counts.score(metric)

    def respond(method: str) -> Iterable[np.ndarray]:
        if method == "predict":
            return (own.astype(int) if are_sets else classes[own] for own in winners)
        return probabilities if method == "predict_proba" else map(np.log, probabilities)

    labels = truth.astype(int) if are_sets else classes[truth]
    scorer = cache(lambda: get_scorer(scoring))
    # Two classes for each label, or a scorer would take two labels for the two classes of one.
    shown = np.tile([0, 1], (len(classes), 1)) if are_sets else classes
    models = Responses(DummyClassifier(), len(winners), respond, shown, X)
    found = score_all({"score": name}, models, Truth(labels), lambda _: scorer()(models, X, labels))
    return found["score"]


def _counted_scores(
    names: Mapping[str, str | None], models: Responses, truth: Truth
) -> dict[str, np.ndarray]:
    """Those of the metrics that follow from each class's counts of predictions and hits."""
    if truth.indicators is not None:
        return _counted_label_scores(names, models, truth.indicators)
    classes = truth.classes_with(models.classes_)
    if classes is None:
        return {}
    found = {m: counted_metric(name, classes, models.classes_) for m, name in names.items() if name}
    metrics = {metric: formula for metric, formula in found.items() if formula}
    if not metrics:
        return {}
    places = _finder(classes)
    numbers = classes.searchsorted(truth.classes)[truth.numbers]
    counts = ClassCounts(numbers, len(classes), models.n_models)
    predictions = models.respond("predict")
    if isinstance(predictions, Winners):
        renumber = classes.searchsorted(predictions.classes).astype(np.int32)
        is_same = np.array_equal(renumber, np.arange(len(renumber)))
        counts.add_blocks(b if is_same else renumber[b] for b in predictions.blocks)
    else:
        counts.add_each(places(labels, len(truth.y)) for labels in predictions)
    return {metric: counts.score(formula) for metric, formula in metrics.items()}


def _counted_label_scores(
    names: Mapping[str, str | None], models: Responses, truth: np.ndarray
) -> dict[str, np.ndarray]:
    def checked(predicted: Any) -> np.ndarray:
        given = as_indicators(predicted)
        if given is None or given.shape != truth.shape:
            raise _OddLabels
        return given

    counted = {metric: name for metric, name in names.items() if name and name in COUNTED_SCORES}
    if not counted:
        return {}
    answers = models.respond("predict")
    predictions = answers if isinstance(answers, LabelSets) else map(checked, answers)
    scores = count_scores(counted.values(), truth, predictions, models.n_models)
    return {metric: scores[name] for metric, name in counted.items()}


class _OddLabels(Exception):
    """A model's predictions are not one of the classes for each row."""


def _finder(classes: np.ndarray) -> Callable[[Any, int], np.ndarray]:
    """A function from so many labels to their places. Hashing strings beats comparing them."""
    index = pd.Index(classes, dtype=object) if classes.dtype == object else None
    kinds = "OU" if classes.dtype.kind in "OU" else "biuf"

    def places(labels: Any, size: int) -> np.ndarray:
        if not is_array(labels, (size,), kinds):
            raise _OddLabels
        if index is None:
            found = classes.searchsorted(labels)
            are_known = (classes.take(found, mode="clip") == labels).all()
        else:
            found = index.get_indexer(pd.Index(labels, dtype=object, copy=False))
            are_known = found.min() >= 0
        if not are_known:
            raise _OddLabels
        return found

    return places
