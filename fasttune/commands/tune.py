"""`tune`: the best BM25-kNN for labelled texts."""

import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fasttune.commands.assessment import default_scoring
from fasttune.commands.baselines import LINEAR, UNTUNED_KNN
from fasttune.commands.confidence import Predictions, label_rows
from fasttune.commands.examples import Data, Examples, Source
from fasttune.commands.grid import complete_grid, notes_on_edges, with_thresholds
from fasttune.commands.paths import paths_in
from fasttune.commands.result import Result
from fasttune.commands.stages import StagedSearch, Tuning, check_repeats
from fasttune.commands.stopwatch import timed_step
from fasttune.commands.training import TrainingRun
from fasttune.metrics.intervals import clearly_ahead
from fasttune.options import on_command_line, option
from fasttune.text.classifier import BM25KNNClassifier
from fasttune.text.parameters import check_parameters

_EXCERPT = 200  # characters
# Predicting a row again costs a tenth of what the default grid spent on it. Past this many rows
# the others are left unchecked, so that the cost grows only in line with the data.
_MOST_OUT_OF_FOLD = 80_000
log = logging.getLogger("fasttune")


def tune(
    data: Data,
    *,
    text: str | Sequence[str] = (),
    label: str | None = None,
    label_separator: str | None = None,
    group: str | None = None,
    time: str | None = None,
    drop: str | Sequence[str] = (),
    test: Data | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    grid: Mapping[str, Any] | None = None,
    stop_words: str | None = None,
    scoring: str | None = None,
    folds: int = 5,
    repeats: int | None = None,
    seed: int = 0,
    n_jobs: int | None = -1,
) -> Result:
    """Search a grid on the training rows, judge the winner on held-out ones, and refit on all.

    `data` is a path, several paths, a DataFrame or the name of a data set. `text` and `label` name
    its columns, where they are not plain. Rows that share a `group` stay on one side of each split.
    With `time`, a column of dates, the latest rows are held out; with `test`, those rows are.
    `drop` names columns to leave out. `grid` replaces the default values of the parameters that it
    names: k1, b, n_neighbors, weights, power, focus, variant, delta, idf, analyzer, ngram_range
    and, for sets of labels, threshold. `scoring` is the name of a scikit-learn score. `repeats` is
    how many times the rows are dealt into folds; by default, more than once if they are few.
    """
    grid = complete_grid(grid)
    check_parameters({"stop_words": stop_words, "n_jobs": n_jobs})
    check_repeats(repeats, time)
    source = Source(data, text, label, group, test, encoding, sheet, drop, time, label_separator)
    training = TrainingRun(source, scoring, folds, seed, texts_only=True, stop_words=stop_words)
    plan, note = training.plan, training.held_out.note
    grid = with_thresholds(grid, training.examples.is_multilabel)
    tuning = StagedSearch(training, grid, stop_words, repeats, seed, n_jobs).run()
    note([*tuning.notes, *notes_on_edges(grid, tuning.results)])

    log.info("Scoring the best setting and the baselines on the held-out rows.")
    model = BM25KNNClassifier(**tuning.best_params, stop_words=stop_words, n_jobs=n_jobs)
    timed_step("Checking the labels", _calibrate, model, training, tuning.counts)
    timed_step("Fitting", _fit, model, training, plan.train)
    training.judge("Tuned BM25-kNN", model)
    timed_step("Fitting on all rows", _fit_finally, model, training)
    training.score_baselines(n_jobs)
    note(_notes_on_gain(training, tuning))
    report = training.report(
        model,
        best_params=tuning.best_params,
        cv_score=tuning.score,
        untuned_cv_score=tuning.untuned_score,
        search=tuning.search,
        searched=tuning.searched,
        early_stages=tuning.early_stages,
        **_advice(training),
    )
    return Result(model, report, paths_in(data, test), tuning.results)


def _calibrate(model: BM25KNNClassifier, training: TrainingRun, counts: Any) -> None:
    """Predict each training row by the fold that lacks it. `counts` are those rows' terms."""
    train, labels = training.plan.train, training.examples.labels
    rows, parts, room = [], [], _MOST_OUT_OF_FOLD
    for fitted, scored in training.plan.folds:
        drawn = np.random.default_rng(0).permutation(scored)[:room]
        model.fit(counts[fitted], labels[train[fitted]])
        rows.append(train[drawn])
        parts.append(label_rows(model, counts[drawn]))
        if not (room := room - len(rows[-1])):
            break
    found = Predictions.join(parts)
    training.calibrate(np.concatenate(rows), found, found.labels, model)


def _fit(model: BM25KNNClassifier, training: TrainingRun, rows: np.ndarray) -> None:
    texts = training.examples.texts or []
    model.fit([texts[row] for row in rows.tolist()], training.labels(rows))
    model.columns_ = training.examples.columns


def _fit_finally(model: BM25KNNClassifier, training: TrainingRun) -> None:
    """Fit on all the data's rows, but not a test file's, and keep where each one stands."""
    examples, own = training.examples, training.examples.n_own
    _fit(model.set_params(n_jobs=None), training, np.arange(own))
    places = examples.places.iloc[:own]
    model.positions_, rows = places["position"].to_numpy(), places["row"]
    if places["file"].nunique() > 1:
        rows = places["file"].astype(str) + ", row " + rows.astype(str)
    model.file_rows_ = (
        rows.to_numpy() if rows.dtype.kind in "iu" else np.array([*map(str, rows)], "O")
    )
    model.excerpts_ = [_excerpt(text) for text in (examples.texts or [])[:own]]


def _excerpt(text: str) -> str:
    """The start of a text, on one line."""
    start = " ".join(text[: 4 * _EXCERPT].split())
    return start if len(start) <= _EXCERPT else start[: _EXCERPT - 1] + "…"


def _notes_on_gain(training: TrainingRun, tuning: Tuning) -> Iterator[str]:
    tuned, untuned = training.held_out.score, training.held_out.baselines[UNTUNED_KNN]
    if untuned.score > tuned.score:
        lead = "clearly ahead" if clearly_ahead(untuned, tuned) else "ahead by no more than chance"
        yield (
            f"On the held-out rows the untuned setting is {lead}. "
            f"In the folds it scored {tuning.untuned_score:.4f}, against {tuning.score:.4f}."
        )


def _advice(training: TrainingRun) -> dict[str, str]:
    ours, linear = training.held_out.score, training.held_out.baselines.get(LINEAR)
    if linear is None or not linear.score > ours.score:
        return {}
    lead = "does better" if clearly_ahead(linear, ours) else "is ahead, perhaps by chance"
    return {
        "advice": f"Here a linear model {lead}. To tune and blend several learners, run:",
        "command": _select_call(training.examples, training.held_out.scoring),
    }


def _select_call(examples: Examples, scoring: str) -> str:
    """The same job for `select`, as the user would type it."""
    source = examples.source
    given = {"data": source.names("data"), "text": examples.columns.names}
    for name in "label", "label_separator", "group", "time", "test", "encoding", "sheet":
        given[name] = source.names(name)
    given["scoring"] = [scoring] * (scoring != default_scoring(examples))
    if on_command_line.get():
        data = shlex.join(given.pop("data"))
        flags = (option(name, value) for name, values in given.items() for value in values)
        return " ".join(["fasttune select", data, *flags])
    typed = {name: repr(v[0] if len(v) == 1 else v) for name, v in given.items() if v}
    for name in typed.keys() & {"data", "test"}:
        if len(paths_in(getattr(source, name))) < len(given[name]):
            typed[name] = name  # A DataFrame, whose variable we cannot know.
    return f"fasttune.select({', '.join([typed.pop('data'), *map('='.join, typed.items())])})"
