"""Fast Tuning where a text has several labels: its speed, and its scores beside a linear SVM's."""

import hashlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, ParameterSampler
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.svm import LinearSVC

from fasttune.commands.examples import Examples, Source, load_examples
from fasttune.commands.splits import split_examples
from fasttune.experiments.parameters import check_count
from fasttune.experiments.store import Store, Study
from fasttune.experiments.timing import alone, timed
from fasttune.metrics.intervals import Answers, clearly_ahead, estimate
from fasttune.report.theme import COLORS, METHOD_COLORS
from fasttune.search.cv import FastGridSearchCV
from fasttune.tables.splits import Plan
from fasttune.tables.tokens import count_terms
from fasttune.text.classifier import BM25KNNClassifier

GRID: dict[str, list[Any]] = {
    "k1": [0.4, 1.2, 3.0, 8.0],
    "b": [0.25, 0.5, 0.75, 1.0],
    "n_neighbors": [1, 3, 5, 9, 15, 25, 51],
    "threshold": [0.1, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7],
    "power": [1, 2, 4],
    "focus": [0, 1],
}
# Each is the best of the grid's candidates that have these values.
UNTUNED, RECIPE = "Untuned BM25-kNN", "Linear SVM for each label"
TUNED: dict[str, dict[str, float]] = {
    "k, b and t tuned": {"power": 1, "focus": 0, "threshold": 0.5},
    "and the threshold": {"power": 1, "focus": 0},
    "and power and focus": {},
}
STAND_IN = "a generated stand-in"
_REUTERS = {"corpus": "reuters21578.csv.gz", "checksum": "1623687d41fc"}
_STAND_IN_ROWS = 300


def recipe(is_multilabel: bool = True) -> Pipeline:
    """What a practitioner would write: TF-IDF of words, pairs and letters, and a linear SVM."""
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    svm = LinearSVC(random_state=0)
    return make_pipeline(
        make_union(words, letters), OneVsRestClassifier(svm) if is_multilabel else svm
    )


def stand_in(n_rows: int) -> pd.DataFrame:
    """Generated texts, each on up to three of six topics."""
    random, rows = np.random.default_rng(0), []
    for _ in range(n_rows):
        topics = random.geometric(0.35, random.integers(1, 4)) % 6
        words = random.normal(20 * random.choice(topics, 20), 15).astype(int) % 120
        rows.append((" ".join(f"w{word}" for word in words), [f"topic {t}" for t in topics]))
    return pd.DataFrame(rows, columns=["text", "labels"])


def study_rows(
    store: Store, corpus: str | None, separator: str, size: int | None, compared: int, seed: int
) -> pd.DataFrame:
    """Rows whose `kind` is "search", "threshold" or "score".

    They are for the file `corpus`, or else for `size` generated texts. With neither they are the
    stored ones of Reuters or, when measuring, a stand-in's.
    """
    if not (size is None or (isinstance(size, int) and 100 <= size <= 100_000 and not corpus)):
        raise ValueError(f"size must be None or, with no corpus, from 100 to 100,000: {size!r}.")
    check_count("compared", compared)
    data: Any = corpus
    if corpus:
        checksum = hashlib.sha256(Path(corpus).read_bytes()).hexdigest()[:12]
        case = {"corpus": Path(corpus).name, "checksum": checksum}
    elif size or store.measure:
        data = stand_in(size or _STAND_IN_ROWS)
        case = {"corpus": STAND_IN, "checksum": str(len(data))}
    else:
        case = _REUTERS
    study = Study("multi-label.csv", partial(_measure, data), _tiny_run)
    return store.rows(study, [case | {"separator": separator, "compared": compared, "seed": seed}])


@alone()
def _measure(
    data: Any, corpus: str, checksum: str, separator: str, compared: int, seed: int
) -> list[dict[str, Any]]:
    if data is None:
        raise ValueError("To measure this, set corpus to a file, or size for a stand-in.")
    examples = load_examples(Source(data, label_separator=separator), texts_only=True)
    counts = count_terms(examples.texts or [])[0]
    plan = split_examples(examples, counts, 5, seed)[0]
    X, y = counts[plan.train], examples.labels[plan.train]
    options: dict[str, Any] = {"cv": plan.folds, "refit": False, "error_score": "raise"}
    fast: Any = partial(
        FastGridSearchCV, BM25KNNClassifier(), scoring="f1_micro", progress=False, **options
    )
    drawn = [*ParameterSampler(GRID, compared, random_state=seed)]
    few = [{name: [value] for name, value in setting.items()} for setting in drawn]
    fast(few[:2]).fit(X, y)  # Compiling happens once, and is off the clock.
    BM25KNNClassifier().fit(X, y).predict(X[:1])
    ours, our_time = timed(partial(fast(GRID).fit, X, y), 1)
    scorer = make_scorer(f1_score, average="micro", zero_division=0)
    plain = GridSearchCV(BM25KNNClassifier(), few, scoring=scorer, **options)
    theirs, their_time = timed(partial(plain.fit, X, y), 1)
    places = [ours.cv_results_["params"].index(setting) for setting in drawn]
    for key in (f"split{fold}_test_score" for fold in range(len(plan.folds))):
        np.testing.assert_array_equal(ours.cv_results_[key][places], theirs.cv_results_[key])
    tried = pd.DataFrame(ours.cv_results_["params"]).assign(
        score=ours.cv_results_["mean_test_score"]
    )
    search = {
        "kind": "search",
        "texts": len(examples.labels),
        "held_out": len(plan.test),
        "labels": len(examples.classes),
        "several": (examples.labels.sum(axis=1) > 1).mean(),
        "candidates": len(tried),
        "seconds": our_time["seconds"],
        "seconds_each": their_time["seconds"] / len(drawn),
    }
    plain_votes = tried.query("power == 1 and focus == 0")
    curves = plain_votes.groupby(["n_neighbors", "threshold"], as_index=False)["score"].max()
    rows = [search, *curves.assign(kind="threshold").to_dict("records")]
    return [*rows, *_held_out_scores(examples, counts, plan, tried)]


def _held_out_scores(
    examples: Examples, counts: Any, plan: Plan, tried: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    y, texts = examples.labels, np.array(examples.texts, object)
    settings: dict[str, dict[str, Any]] = {UNTUNED: {}}
    for method, fixed in TUNED.items():
        allowed = tried[tried[list(fixed)].eq(pd.Series(fixed)).all(axis=1)]
        settings[method] = allowed.nlargest(1, "score")[list(GRID)].to_dict("records")[0]
    models = {method: (BM25KNNClassifier(**own), counts) for method, own in settings.items()}
    given = {
        method: Answers(model.fit(X[plan.train], y[plan.train]).predict(X[plan.test]) == 1)
        for method, (model, X) in (models | {RECIPE: (recipe(), texts)}).items()
    }
    for scoring in "f1_micro", "f1_macro":
        found = {
            method: estimate(scoring, answers, y[plan.test], plan.units[plan.test], y.shape[1])
            for method, answers in given.items()
        }
        for method, own in found.items():
            lead = clearly_ahead(own, found[RECIPE]) - clearly_ahead(found[RECIPE], own)
            row = {"kind": "score", "method": method, "scoring": scoring, "clear_lead": lead}
            interval = {"score": own.score, "low": own.low, "high": own.high}
            yield row | interval | settings.get(method, {})


def _tiny_run() -> np.ndarray:
    examples = load_examples(Source(stand_in(60)), texts_only=True)
    grid = {"threshold": [0.2, 0.5], "power": [1, 4], "focus": [0, 1]}
    search = FastGridSearchCV(BM25KNNClassifier(), grid, scoring="f1_micro", cv=2, progress=False)
    return search.fit(examples.texts, examples.labels).cv_results_["mean_test_score"]


def plot_thresholds(rows: pd.DataFrame) -> Figure:
    """Cross-validated micro F1 against the threshold, for a few numbers of neighbours."""
    figure, ax = plt.subplots()
    curves = rows[(rows["kind"] == "threshold") & rows["n_neighbors"].isin([1, 5, 15, 51])]
    for n_neighbors, curve in curves.groupby("n_neighbors"):
        ax.plot(curve["threshold"], curve["score"], "o-", label=f"{n_neighbors:g}")
    ax.set(xlabel="Threshold: the share of the vote that gives a label")
    ax.set(ylabel="Cross-validated micro F1, at the best k and b")
    ax.legend(title="Neighbours, t")
    return figure


def plot_scores(rows: pd.DataFrame) -> Figure:
    """Each method's held-out scores, with their 95% intervals."""
    figure, axes = plt.subplots(1, 2, sharey=True, figsize=(8, 2.8))
    scores = rows[rows["kind"] == "score"]
    for ax, average in zip(axes, ("micro", "macro"), strict=True):
        for row in scores[scores["scoring"] == f"f1_{average}"].itertuples():
            color = METHOD_COLORS["Fast Tuning"] if row.method in TUNED else COLORS["grey"]
            ax.plot([row.low, row.high], [row.method] * 2, color=color)
            ax.plot(row.score, row.method, "o", color=color, markersize=7)
        ax.set(xlabel=f"Held-out {average} F1", ylim=(len(scores) / 2 - 0.5, -0.5))
    return figure
