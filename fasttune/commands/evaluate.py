"""`evaluate`: how a saved model does on further labelled rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from fasttune.commands.assessment import HeldOut, check_scoring_name
from fasttune.commands.baselines import MAJORITY, majority
from fasttune.commands.examples import Data, Source, load_examples
from fasttune.commands.model import Classifier, row_hashes
from fasttune.commands.paths import paths_in
from fasttune.commands.result import Result
from fasttune.commands.splits import number_units
from fasttune.commands.stopwatch import timed_step
from fasttune.options import option
from fasttune.wording import count, listing

_IMPORTANCE_SECONDS = 5


def evaluate(
    model: Any,
    data: Data,
    *,
    text: str | Sequence[str] = (),
    label: str | None = None,
    label_separator: str | None = None,
    group: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    scoring: str | None = None,
    n_jobs: int | None = None,
) -> Result:
    """Score a model on labelled rows, with intervals and a report. Nothing is fitted.

    `model` is as for `predict`, and `data` as for `tune`. `text`, `label`, `label_separator` and
    `scoring` are by default those of the training. Rows that share a `group` count as one in the
    intervals.
    """
    model = Classifier(model, n_jobs)
    task, classes = model.task, model.estimator.classes_
    scoring = scoring or (task["scoring"] if task else None)
    check_scoring_name(scoring)
    label = task["label"] if task and label is None else label
    if label_separator and not model.is_multilabel:
        raise ValueError(
            f"This model gives one label a row, so {option('label_separator')} does not apply."
        )
    separator = model.label_separator if label_separator is None else label_separator
    source = Source(
        data, text, label, group, encoding=encoding, sheet=sheet, label_separator=separator
    )
    columns = model.columns_for(text)
    examples = timed_step(
        "Reading", load_examples, source, model.reads_texts, columns, classes, model.is_multilabel
    )
    is_known = np.zeros(examples.n_own, bool)
    if task:
        is_known = _training_rows(row_hashes(examples)[: examples.n_own], task["row_hashes"])
    rows = np.flatnonzero(is_known if is_known.all() else ~is_known)
    held_out = HeldOut(examples, rows, number_units(examples), scoring)
    held_out.note(examples.notes)
    if n_known := examples.n_own - len(rows):
        held_out.note([f"Left out the {count(n_known, 'row')} that the model learnt from."])
    known = set(classes.tolist())
    if unseen := [name for name in examples.classes.tolist() if name not in known]:
        held_out.note([f"The model has no class {listing(unseen, 5)}: those rows are mistakes."])
    truth = held_out.truth
    held_out.baselines[MAJORITY] = held_out.estimate(
        majority(truth, len(truth), held_out.n_classes)
    )
    held_out.judge("This model", model, _IMPORTANCE_SECONDS)
    report = held_out.report(model.estimator)
    if is_known.all():
        report.warning = (
            "These are rows that the model learnt from, so the score flatters it. "
            "Quote the held-out score of its training, or evaluate it on new rows."
        )
    return Result(model.estimator, report, paths_in(data))


def _training_rows(hashes: np.ndarray, learnt: np.ndarray) -> np.ndarray:
    """Which rows the model has learnt from. A new row may equal one of those by chance."""
    is_known, size = np.zeros(len(hashes), bool), len(learnt)
    totals = np.cumulative_sum(hashes, include_initial=True)
    for start in np.flatnonzero(totals[size:] - totals[:-size] == learnt.sum()):
        is_known[start : start + size] = True  # They stand in one block, as in a file that grew.
        return is_known
    # A new row repeats a training row about as often as one of those repeats another.
    counts = pd.Series(learnt).value_counts()
    repeats = counts[counts > 1].sum()
    chance = min((repeats + 3 * repeats**0.5 + 1) / size, 1)
    nth_copy = pd.Series(hashes).groupby(hashes).cumcount().to_numpy()
    is_equal = nth_copy < counts.reindex(hashes, fill_value=0).to_numpy()
    is_chance = not is_equal.any() or bdtrc(is_equal.sum() - 1, len(hashes), chance) > 1e-3
    return is_known if is_chance else is_equal
