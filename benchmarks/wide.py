"""Every feature beside its peer, through Python and the command line, at three sizes.

    python benchmarks/wide.py [PART]...

Each figure is the peer's time ÷ ours, on one thread. It needs the extras `benchmarks` and `peers`.
`sweeps.py` times the searches of other learners, and `scale.py` the largest inputs of `tune`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import bm25s
import files
import joblib
import numpy as np
import optuna
import pandas as pd
from scipy.stats import uniform
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.inspection import permutation_importance
from sklearn.metrics import classification_report
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneOut,
    ParameterGrid,
    ParameterSampler,
    cross_val_score,
)
from sklearn.tree import DecisionTreeClassifier
from text import PAPER_GRID
from text_peers import Bm25sClassifier, expert_loop, plain_report
from threadpoolctl import threadpool_limits
from timing import best_times, describe_machine, report
from wide_inputs import table, tagged_texts, texts

import fasttune
from fasttune import (
    BanditSearchCV,
    BM25KNNClassifier,
    C45Classifier,
    FastGridSearchCV,
    FastRandomizedSearchCV,
)
from fasttune.experiments.talk.peers import FLAML_LEARNERS
from fasttune.report.page import render_page
from fasttune.tables.tokens import count_terms

SIZES = SMALL, LARGE, HUGE = 1000, 20_000, 200_000
BUDGET = 6  # seconds
RANDOM_SPACE = PAPER_GRID | {"k1": uniform(0.2, 2.8), "b": uniform(0, 1)}


def text_rows(n_rows, kind="short"):
    return pd.DataFrame(dict(zip(["text", "label"], texts(n_rows, kind), strict=True)))


def table_rows(n_rows):
    X, y = table(n_rows)
    return X.assign(label=y)


def one_split(y):
    """The last fifth is scored, or of a huge input as many rows as of a large one."""
    return np.split(np.arange(len(y)), [len(y) - min(len(y), LARGE) // 5])


def compare(name, peer, theirs, ours, scale=1):
    """`scale` multiplies the peer's time, where it does only a sample of the work."""
    show(name, peer, *best_times(theirs, ours, seconds=0.2), scale)


def show(name, peer, slow, fast, scale=1):
    detail = f"{peer} {slow * scale:.3g} s{' (scaled)' * (scale != 1)} ÷ {fast:.3g} s"
    report(name, detail, slow * scale / fast, goal=0.5)


def tokenising():
    for n_rows, kind in (SMALL, "short"), (LARGE, "short"), (HUGE, "short"), (SMALL, "long"):
        X = texts(n_rows, kind)[0]
        theirs, ours = partial(CountVectorizer().fit_transform, X), partial(count_terms, X)
        compare(f"Tokenise {n_rows:,} {kind} texts", "CountVectorizer", theirs, ours)


def classifier():
    queries = texts(HUGE + 10_000)[0][HUGE:]
    for n_rows in SIZES:
        X, y = texts(n_rows)
        peer, ours = Bm25sClassifier(), BM25KNNClassifier()

        def first_answer(model, X=X, y=y):  # Ours builds its index at the first prediction.
            model.fit(X, y).predict(X[:1])

        calls = (partial(first_answer, model) for model in (peer, ours))
        compare(f"Fit {n_rows:,} texts", "bm25s", *calls)
        for method, asked in ("predict", 1), ("predict", 10_000), ("explain", 1), ("explain", 1000):
            theirs = partial(peer.predict, queries[:asked])
            mine = partial(getattr(ours, method), queries[:asked])
            compare(f"{method} {asked:,}, of {n_rows:,}", "bm25s predict", theirs, mine)


def against_expert(name, X, y, search):
    """The peer is timed at three of the (k1, b)."""
    counts, (train, test) = count_terms(X)[0], one_split(y)
    search.set_params(cv=[(train, test)], scoring="f1_macro", refit=False)
    settings = search.fit(counts, y).cv_results_["params"]
    points = list(dict.fromkeys((setting["k1"], setting["b"]) for setting in settings))
    timed = points[len(points) // 6 :: len(points) // 3 + 1]
    sample = [setting for setting in settings if (setting["k1"], setting["b"]) in timed]
    theirs = partial(expert_loop, counts[train], y[train], counts[test], y[test], sample, "lucene")
    compare(name, "expert loop", theirs, partial(search.fit, counts, y), len(points) / len(timed))


def counted():
    knn = BM25KNNClassifier(weights="uniform")
    deep = PAPER_GRID | {"n_neighbors": range(50, 501, 50)}
    random = FastRandomizedSearchCV(knn, RANDOM_SPACE, n_iter=1000, random_state=0)
    cases = {
        "Grid, short texts": ("short", SIZES, FastGridSearchCV(knn, PAPER_GRID)),
        "Grid, long texts": ("long", [SMALL, 3000], FastGridSearchCV(knn, PAPER_GRID)),
        "Grid, a class for 40 texts": ("many", [SMALL, LARGE], FastGridSearchCV(knn, PAPER_GRID)),
        "Grid, to 500 neighbours": ("short", [SMALL, LARGE], FastGridSearchCV(knn, deep)),
        "Random": ("short", [SMALL, LARGE], random),
    }
    for name, (kind, sizes, search) in cases.items():
        for n_rows in sizes:
            against_expert(f"{name}, {n_rows:,}", *texts(n_rows, kind), search)


def against_wrapped(name, X, y, search, peer=Bm25sClassifier):
    """The peer is timed on two candidates."""
    sample = [
        {k: [v] for k, v in s.items()} for s in ParameterSampler(PAPER_GRID, 2, random_state=0)
    ]
    options = {"scoring": search.scoring, "cv": search.cv, "refit": False, "error_score": "raise"}
    theirs = partial(GridSearchCV(peer(), sample, **options).fit, X, y)
    scale = getattr(search, "n_iter", len(ParameterGrid(PAPER_GRID))) / len(sample)
    ours = partial(search.set_params(**options).fit, X, y)
    compare(name, "GridSearchCV round bm25s", theirs, ours, scale)


def uncounted():
    knn = BM25KNNClassifier()
    for n_rows in SMALL, LARGE:
        X, y = texts(n_rows)
        split = [one_split(y)]
        for scoring in "neg_log_loss", "roc_auc_ovr":
            search = FastGridSearchCV(knn, PAPER_GRID, scoring=scoring, cv=split)
            against_wrapped(f"Grid, {scoring}, {n_rows:,}", X, y, search)
        search = FastRandomizedSearchCV(
            knn, RANDOM_SPACE, n_iter=200, scoring="neg_log_loss", cv=split
        )
        against_wrapped(f"Random, neg_log_loss, {n_rows:,}", X, y, search)
    for n_rows in 50, 300:
        search = FastGridSearchCV(knn, PAPER_GRID, scoring="accuracy", cv=LeaveOneOut())
        against_wrapped(f"Grid, LeaveOneOut, {n_rows:,}", *texts(n_rows), search)


class Bm25sTagger(Bm25sClassifier):
    """Gives each label that has half of the vote."""

    def fit(self, X, y):
        self.tags_ = y
        return super().fit(X, y[:, 0])

    def predict(self, X):
        tokens = bm25s.tokenize(X, stopwords=None, return_ids=False, show_progress=False)
        rows, scores = self.index_.retrieve(
            tokens, k=self.n_neighbors, n_threads=1, show_progress=False
        )
        votes = np.einsum("qk,qkl->ql", scores, self.tags_[rows])
        return (2 * votes > scores.sum(axis=1, keepdims=True)).astype(int)


def multi_label():
    for n_rows in SIZES:
        X, y = tagged_texts(n_rows)
        split = [one_split(y)]
        cut = len(split[0][0])

        def fit_and_predict(model, X=X, y=y, cut=cut):
            model.fit(X[:cut], y[:cut]).predict(X[cut:])

        calls = (partial(fit_and_predict, kind()) for kind in (Bm25sTagger, BM25KNNClassifier))
        compare(f"Several labels, fit and predict, {n_rows:,}", "bm25s", *calls)
        search = FastGridSearchCV(BM25KNNClassifier(), PAPER_GRID, scoring="f1_micro", cv=split)
        against_wrapped(f"Several labels, grid, {n_rows:,}", X, y, search, Bm25sTagger)


def c45():
    for n_rows in SIZES:
        X, y = table(n_rows)
        trees = DecisionTreeClassifier(criterion="entropy"), C45Classifier()
        peer = "DecisionTreeClassifier"
        compare(f"C4.5 fit {n_rows:,}", peer, *(partial(tree.fit, X, y) for tree in trees))
        compare(f"C4.5 predict {n_rows:,}", peer, *(partial(tree.predict, X) for tree in trees))


def bandit():
    """The overhead is that of 200 trials of a learner that does nothing, start-up included."""
    optuna.logging.disable_default_handler()
    for n_rows in SMALL, LARGE:
        X, y = table(n_rows)

        def objective(trial, X=X, y=y):
            trial.suggest_int("random_state", 0, 10_000)
            return cross_val_score(DummyClassifier(), X, y).mean()

        arms = {"nothing": (DummyClassifier(), {"random_state": range(10_000)})}
        ours = partial(BanditSearchCV(arms=arms, max_trials=200, cv=5).fit, X, y)
        compare(
            f"Bandit's overhead, {n_rows:,}",
            "Optuna",
            lambda: optuna.create_study().optimize(objective, 200),
            ours,
        )


def formats():
    files.every_format(Path(), SIZES, text_rows, table_rows)


@cache
def model_of(kind):
    """What a command makes of a small input, and a file that holds it."""
    if kind == "texts":
        result = fasttune.tune(text_rows(SMALL), n_jobs=1)
    else:
        result = fasttune.select(table_rows(SMALL), budget=BUDGET, n_jobs=1)
    fasttune.save_model(result.model, f"{kind}.fasttune")
    return result.model


def saving():
    """The peer stores the same object."""
    models = {f"BM25-kNN, {n:,}": BM25KNNClassifier().fit(*texts(n)) for n in SIZES}
    for n_rows in SMALL, LARGE:
        models[f"C4.5, {n_rows:,}"] = C45Classifier().fit(*table(n_rows))
        forest = RandomForestClassifier(random_state=0).fit(*table(n_rows))
        models[f"scikit-learn's forest, {n_rows:,}"] = forest
    models |= {"tune's model": model_of("texts"), "select's model": model_of("table")}
    for name, model in models.items():
        fasttune.save_model(model, "ours")  # It may import skops.
        calls = partial(joblib.dump, model, "theirs"), partial(fasttune.save_model, model, "ours")
        compare(f"Save {name}", "joblib", *calls)
        calls = partial(joblib.load, "theirs"), partial(fasttune.load_model, "ours")
        compare(f"Load {name}", "joblib", *calls)


def plain_predict(model, rows):
    shares = model.predict_proba(rows.drop(columns="label"))
    return rows.assign(prediction=model.classes_[shares.argmax(1)], confidence=shares.max(1))


def plain_evaluate(model, rows):
    X, y = rows.drop(columns="label"), rows["label"]
    classification_report(y, model.predict(X), zero_division=0)
    if X.shape[1] > 1:
        permutation_importance(model, X, y, n_repeats=1, max_samples=min(len(y), 2000))


def new_rows(kind, n_rows):
    return (text_rows if kind == "texts" else table_rows)(SMALL + n_rows)[SMALL:]


def functions():
    """`predict` and `evaluate` on a DataFrame, beside the few lines that use the same model."""
    for kind in "texts", "table":
        for rows in (new_rows(kind, n_rows) for n_rows in SIZES):
            for ours, theirs in (
                (fasttune.predict, plain_predict),
                (fasttune.evaluate, plain_evaluate),
            ):
                calls = (partial(call, model_of(kind), rows) for call in (theirs, ours))
                compare(f"fasttune.{ours.__name__}, {kind}, {len(rows):,}", "by hand", *calls)


def python(*arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    options = {"env": environment, "check": True, "capture_output": True}
    return partial(subprocess.run, [sys.executable, *arguments], **options)


def command(*arguments):
    return python("-m", "fasttune", *arguments, "--jobs", "1")


PEER_PREDICTS = """
import pandas as pd
from text_peers import Bm25sClassifier
train, new = (pd.read_csv(f"{name}.csv", keep_default_na=False) for name in ("train", "new"))
model = Bm25sClassifier().fit(train["text"].tolist(), train["label"])
new.assign(prediction=model.predict(new["text"].tolist())).to_csv("out.csv")
"""
PEER_EVALUATES = """
import sys, pandas as pd
from sklearn.metrics import classification_report
from fasttune import load_model
rows = pd.read_csv("new.csv", keep_default_na=False)
print(classification_report(rows.pop("label"), load_model(sys.argv[1]).predict(rows)))
"""


def commands():
    """Whole processes. `tune` writes the model and the report too, and its peer does neither."""
    for n_rows, n_new in (SMALL, 10), (LARGE, LARGE):
        rows = text_rows(n_rows + n_new)
        rows[:n_rows].to_csv("train.csv", index=False)
        rows[n_rows:].to_csv("new.csv", index=False)
        one = partial(cross_val_score, Bm25sClassifier(n_neighbors=11), *texts(n_rows * 4 // 5))
        times = best_times(one, command("tune", "train.csv"), seconds=0.2)
        stages = pd.read_csv("fasttune-out/results.csv")["stage"]
        n_settings = int((stages == stages.max()).sum())  # The peer is spared the early stages.
        show(f"fasttune tune, {n_rows:,}", "GridSearchCV round bm25s", *times, n_settings)
        predict = partial(command, "predict", "fasttune-out", "new.csv", "--out", "out.csv")
        slow, *ours = best_times(
            python("-c", PEER_PREDICTS), predict(), predict("--explain"), seconds=0.2
        )
        for name, fast in zip(["predict", "predict --explain"], ours, strict=True):
            show(f"fasttune {name}, {n_new:,} of {n_rows:,}", "bm25s script", slow, fast)
    for kind in "texts", "table":
        model_of(kind)
        for n_rows in SMALL, LARGE:
            new_rows(kind, n_rows).to_csv("new.csv", index=False)
            theirs = python("-c", PEER_EVALUATES, f"{kind}.fasttune")
            ours = command("evaluate", f"{kind}.fasttune", "new.csv")
            compare(f"fasttune evaluate, {kind}, {n_rows:,}", "a script", theirs, ours)


PEER_SELECTS = f"""
import joblib, pandas as pd
from flaml import AutoML
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split
table = pd.read_csv("table.csv")
X, X_test, y, y_test = train_test_split(table.drop(columns="label"), table["label"], test_size=0.2)
learners = {FLAML_LEARNERS}
model = AutoML(metric="macro_f1", n_jobs=1, verbose=0, estimator_list=learners)
model.fit(X, y, time_budget={BUDGET})
print(classification_report(y_test, model.predict(X_test)))
joblib.dump(model, "model.joblib")
"""


def selecting():
    """Whole processes with one budget. Ours also fits a baseline, refits and reports."""
    model_of("table")  # It compiles.
    for n_rows in SIZES:
        table_rows(n_rows).to_csv("table.csv", index=False)
        ours = command("select", "table.csv", "--budget", str(BUDGET))
        slow, fast = best_times(python("-c", PEER_SELECTS), ours)
        show(f"fasttune select, {n_rows:,}", "FLAML script", slow, fast)
        detail = f"{fast:.1f} s ÷ {BUDGET} s"
        report(f"select ÷ budget, {n_rows:,}", detail, fast / BUDGET, 1.5, lower_is_better=True)


def reporting():
    """The peer is what a notebook would show: two figures and two tables, as HTML."""
    for n_rows in SMALL, LARGE:
        outcome = fasttune.tune(text_rows(n_rows, "many"), n_jobs=1)
        theirs, ours = partial(plain_report, outcome), partial(render_page, outcome.report)
        for first_call in theirs, ours:  # It imports seaborn, or loads fonts.
            first_call()
        show(f"Report, {n_rows:,}", "seaborn", *best_times(theirs, ours))


def warm_up():
    """Compile, or load what was compiled, in both libraries."""
    X, y = texts(100)
    FastGridSearchCV(BM25KNNClassifier(), {"k1": [1, 2]}, cv=2).fit(X, y).best_estimator_.explain(X)
    Bm25sClassifier().fit(X, y).predict(X)
    X, y = tagged_texts(100)
    FastGridSearchCV(BM25KNNClassifier(), {"k1": [1, 2]}, scoring="f1_micro").fit(X, y).predict(X)
    C45Classifier().fit(*table(100)).predict(table(100)[0])


if __name__ == "__main__":
    every = [tokenising, classifier, counted, uncounted, multi_label, c45, bandit, formats, saving]
    parts = {part.__name__: part for part in [*every, functions, commands, selecting, reporting]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    describe_machine("numba", "scikit-learn", "bm25s", "flaml", "optuna")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
        warm_up()
        for part in chosen:
            started = time.perf_counter()
            parts[part]()
            print(f"{part}: {time.perf_counter() - started:.0f} s", file=sys.stderr)
