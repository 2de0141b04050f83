"""`fasttune tune`: the best BM25-kNN for a file of labelled texts."""

import logging
import math
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fasttune.commands.assessment import excerpt
from fasttune.commands.baselines import LINEAR, UNTUNED_KNN
from fasttune.commands.confidence import (
    ENOUGH_ROWS,
    confidence,
    fit_confidence,
    join_evidence,
    label_rows,
)
from fasttune.commands.examples import Source
from fasttune.commands.grid import complete_grid, notes_on_edges
from fasttune.commands.result import Result
from fasttune.commands.stopwatch import timed_step
from fasttune.commands.study import Study
from fasttune.files.opening import AnyPath
from fasttune.metrics.intervals import clearly_ahead
from fasttune.options import option
from fasttune.search.cv import FastGridSearchCV
from fasttune.tables.splits import Split
from fasttune.text.classifier import BM25KNNClassifier
from fasttune.wording import count

TUNED = "Tuned BM25-kNN"
log = logging.getLogger("fasttune")


def tune(
    data: AnyPath,
    *,
    text: str | Sequence[str] = (),
    label: str | None = None,
    group: str | None = None,
    test: AnyPath | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    grid: Mapping[str, Any] | None = None,
    scoring: str = "f1_macro",
    folds: int = 5,
    stop_words: str | None = None,
    n_jobs: int | None = -1,
    seed: int = 0,
) -> Result:
    """Search the grid on the training rows, judge the winner on held-out ones, and refit on all.

    `grid` replaces the default values of the parameters that it names.
    """
    grid = complete_grid(grid)
    source = Source(data, text, label, group, test, encoding, sheet)
    study = Study(source, scoring, folds, seed, texts_only=True, stop_words=stop_words)
    plan = study.plan
    counts, labels = study.counts[plan.train], study.labels[plan.train]
    settings = count(math.prod(map(len, grid.values())), "setting")
    log.info(
        "Trying %s in %d folds of %s; %s more are held out.",
        settings,
        len(plan.folds),
        count(len(plan.train), "row"),
        f"{len(plan.test):,}",
    )
    search = FastGridSearchCV(
        BM25KNNClassifier(),
        grid,
        scoring=scoring,
        cv=plan.folds,
        refit=False,
        n_jobs=n_jobs,
        error_score="raise",
    ).fit(counts, labels)
    study.note(notes_on_edges(grid, search.cv_results_, search.best_index_))

    log.info("Scoring the best setting and the baselines on the held-out rows.")
    model = BM25KNNClassifier(**search.best_params_, stop_words=stop_words, n_jobs=n_jobs)
    weights = timed_step("Calibrating", _calibrate, model, counts, labels, plan.folds)
    held_out = study.counts[plan.test]
    predicted, evidence = study.score_model(TUNED, model.fit(counts, labels), held_out)
    timed_step("Fitting on all rows", _refit, model, study)
    model.confidence_ = weights
    study.score_baselines(n_jobs)
    study.note(_notes_on_gain(study, search))
    report = study.report(
        predicted,
        confidence(evidence, weights),
        best_params={name: search.best_params_[name] for name in grid},
        cv_score=search.best_score_,
        search=search,
        searched=f"{settings} in {len(plan.folds)} folds",
        **_advice(study),
    )
    return Result(model, _results(search.cv_results_, list(grid)), report)


def _calibrate(
    model: BM25KNNClassifier, counts: Any, labels: np.ndarray, folds: list[Split]
) -> list[float]:
    """Learn confidence from the training rows, each predicted by the folds that lack it."""
    evidence, right, room = [], [], ENOUGH_ROWS
    for fitted, scored in folds:
        scored = np.random.default_rng(0).permutation(scored)[:room]
        predicted, found = label_rows(model.fit(counts[fitted], labels[fitted]), counts[scored])
        evidence.append(found)
        right.append(predicted == labels[scored])
        if not (room := room - len(scored)):
            break
    return fit_confidence(join_evidence(evidence), np.concatenate(right))


def _refit(model: BM25KNNClassifier, study: Study) -> None:
    """Fit on all the data's rows, but not a test file's."""
    examples, own = study.examples, study.examples.n_own
    texts = (examples.texts or [])[:own]
    model.set_params(n_jobs=None).fit(texts, examples.classes[study.labels[:own]])
    model.columns_, model.file_rows_ = examples.columns, examples.places["row"].to_numpy()[:own]
    model.excerpts_ = [excerpt(text) for text in texts]


def _notes_on_gain(study: Study, search: FastGridSearchCV) -> Iterator[str]:
    tuned, untuned = study.estimates[TUNED], study.estimates[UNTUNED_KNN]
    if not untuned.score > tuned.score:
        return
    lead = "clearly ahead" if clearly_ahead(untuned, tuned) else "ahead by no more than chance"
    note = f"On the held-out rows the untuned setting is {lead}."
    defaults, results = BM25KNNClassifier().get_params(), search.cv_results_
    for setting, score in zip(results["params"], results["mean_test_score"], strict=True):
        if setting.items() <= defaults.items():
            note += f" In the folds it scored {score:.4f}, against {search.best_score_:.4f}."
    yield note


def _arguments(source: Source) -> str:
    names = "text", "label", "group", "test", "encoding", "sheet"
    flags = [option(name, value) for name in names for value in source.names(name)]
    return " ".join([shlex.join(source.names("data")), *flags])


def _advice(study: Study) -> dict[str, str]:
    ours, linear = study.estimates[TUNED], study.estimates.get(LINEAR)
    if linear is None or not linear.score > ours.score:
        return {}
    lead = "does better" if clearly_ahead(linear, ours) else "is ahead, perhaps by chance"
    scoring = "" if study.scoring == "f1_macro" else f" --scoring {study.scoring}"
    return {
        "advice": f"Here a linear model {lead}. To tune and blend several learners, run:",
        "command": f"fasttune select {_arguments(study.examples.source)}{scoring}",
    }


def _results(results: dict[str, Any], names: list[str]) -> pd.DataFrame:
    """One row for each setting, best first."""
    columns = {"rank": results["rank_test_score"]}
    columns |= {name: np.asarray(results[f"param_{name}"]) for name in names}
    columns |= {"mean_score": results["mean_test_score"], "std_score": results["std_test_score"]}
    folds = (results[key] for key in results if key.startswith("split"))
    columns |= {f"fold_{number}": scores for number, scores in enumerate(folds, 1)}
    return pd.DataFrame(columns).sort_values("rank", kind="stable", ignore_index=True)
