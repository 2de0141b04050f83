"""Every feature beside its peer, through Python and the command line, on a small and a large input.

    python benchmarks/wide.py [PART]...

Each figure is the peer's time ÷ ours, on one thread. It needs the extras `benchmarks` and `peers`.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import optuna
import pandas as pd
import startup
from scipy.stats import uniform
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import (
    GridSearchCV,
    LeaveOneOut,
    ParameterGrid,
    ParameterSampler,
    cross_val_score,
)
from sklearn.tree import DecisionTreeClassifier
from text import PAPER_GRID, four_to_one
from text_peers import Bm25sClassifier, expert_loop, plain_report
from threadpoolctl import threadpool_limits
from timing import best_times, describe_machine, report
from wide_inputs import table, texts

from fasttune import (
    BanditSearchCV,
    BM25KNNClassifier,
    C45Classifier,
    FastGridSearchCV,
    FastRandomizedSearchCV,
)
from fasttune.commands.tune import tune
from fasttune.report.page import render_page
from fasttune.tables.tokens import count_terms

SMALL, LARGE = 1000, 20_000


def compare(name, peer, theirs, ours, scale=1):
    """`scale` multiplies the peer's time, where it does only a sample of the work."""
    slow, fast = best_times(theirs, ours, seconds=0.3)
    detail = f"{peer} {slow * scale:.3g} s{' (scaled)' * (scale != 1)} ÷ {fast:.3g} s"
    report(name, detail, slow * scale / fast)


def tokenising():
    for n_rows, kind in (SMALL, "short"), (100_000, "short"), (SMALL, "long"):
        X = texts(n_rows, kind)[0]
        theirs, ours = partial(CountVectorizer().fit_transform, X), partial(count_terms, X)
        compare(f"Tokenise {n_rows:,} {kind} texts", "CountVectorizer", theirs, ours)


def classifier():
    queries = texts(LARGE + 100_000)[0][LARGE:]
    for n_rows in SMALL, LARGE:
        X, y = texts(n_rows)
        peer, ours = Bm25sClassifier(), BM25KNNClassifier()

        def first_answer(model, X=X, y=y):  # Ours builds its index at the first prediction.
            model.fit(X, y).predict(X[:1])

        calls = (partial(first_answer, model) for model in (peer, ours))
        compare(f"Fit {n_rows:,} texts", "bm25s", *calls)
        for method, asked in (
            ("predict", 1),
            ("predict", 100_000),
            ("explain", 1),
            ("explain", 1000),
        ):
            theirs = partial(peer.predict, queries[:asked])
            mine = partial(getattr(ours, method), queries[:asked])
            compare(f"{method} {asked:,}, of {n_rows:,}", "bm25s predict", theirs, mine)


def against_expert(name, X, y, search):
    """The peer is timed at three of the (k1, b)."""
    counts, (train, test) = count_terms(X)[0], four_to_one(y)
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
    space = PAPER_GRID | {"k1": uniform(0.2, 2.8), "b": uniform(0, 1)}
    cases = {
        "Grid, short texts": ("short", LARGE, FastGridSearchCV(knn, PAPER_GRID)),
        "Grid, long texts": ("long", 3000, FastGridSearchCV(knn, PAPER_GRID)),
        "Grid, a class for 40 texts": ("many", LARGE, FastGridSearchCV(knn, PAPER_GRID)),
        "Grid, to 500 neighbours": ("short", LARGE, FastGridSearchCV(knn, deep)),
        "Random": ("short", LARGE, FastRandomizedSearchCV(knn, space, n_iter=1000, random_state=0)),
    }
    for name, (kind, large, search) in cases.items():
        for n_rows in SMALL, large:
            against_expert(f"{name}, {n_rows:,}", *texts(n_rows, kind), search)


def against_wrapped(name, X, y, search):
    """The peer is timed on two candidates."""
    sample = [
        {k: [v] for k, v in s.items()} for s in ParameterSampler(PAPER_GRID, 2, random_state=0)
    ]
    options = {"scoring": search.scoring, "cv": search.cv, "refit": False, "error_score": "raise"}
    theirs = partial(GridSearchCV(Bm25sClassifier(), sample, **options).fit, X, y)
    scale = getattr(search, "n_iter", len(ParameterGrid(PAPER_GRID))) / len(sample)
    ours = partial(search.set_params(**options).fit, X, y)
    compare(name, "GridSearchCV round bm25s", theirs, ours, scale)


def uncounted():
    knn = BM25KNNClassifier()
    space = PAPER_GRID | {"k1": uniform(0.2, 2.8), "b": uniform(0, 1)}
    for n_rows in SMALL, LARGE:
        X, y = texts(n_rows)
        split = [four_to_one(y)]
        for scoring in "neg_log_loss", "roc_auc_ovr":
            search = FastGridSearchCV(knn, PAPER_GRID, scoring=scoring, cv=split)
            against_wrapped(f"Grid, {scoring}, {n_rows:,}", X, y, search)
        search = FastRandomizedSearchCV(knn, space, n_iter=200, scoring="neg_log_loss", cv=split)
        against_wrapped(f"Random, neg_log_loss, {n_rows:,}", X, y, search)
    for n_rows in 50, 300:
        search = FastGridSearchCV(knn, PAPER_GRID, scoring="accuracy", cv=LeaveOneOut())
        against_wrapped(f"Grid, LeaveOneOut, {n_rows:,}", *texts(n_rows), search)


def c45():
    for n_rows in SMALL, LARGE:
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


PEER_PREDICTS = """
import pandas as pd
from text_peers import Bm25sClassifier
train, new = (pd.read_csv(f"{name}.csv", keep_default_na=False) for name in ("train", "new"))
model = Bm25sClassifier().fit(train["text"].tolist(), train["label"])
new.assign(prediction=model.predict(new["text"].tolist())).to_csv("out.csv")
"""


def python_in(folder, *arguments):
    command = [sys.executable, *arguments]
    return partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)


def commands():
    """Whole processes. `tune` writes the model and the report too, and its peer does neither."""
    with tempfile.TemporaryDirectory() as folder:
        run = partial(python_in, folder)
        script = f"import sys; sys.path.append({str(Path(__file__).parent)!r})\n{PEER_PREDICTS}"
        for n_rows, n_new in (SMALL, 10), (LARGE, 100_000):
            X, y = texts(n_rows + n_new)
            rows = pd.DataFrame({"text": X, "label": y})
            rows[:n_rows].to_csv(Path(folder, "train.csv"), index=False)
            rows[n_rows:].to_csv(Path(folder, "new.csv"), index=False)
            chosen_on = X[: n_rows * 4 // 5], y[: n_rows * 4 // 5]
            one = partial(cross_val_score, Bm25sClassifier(n_neighbors=11), *chosen_on)
            ours = run("-m", "fasttune", "tune", "train.csv", "--jobs", "1")
            compare(f"fasttune tune, {n_rows:,}", "GridSearchCV round bm25s", one, ours, 2940)
            for options in [], ["--explain"]:
                predict = ["predict", "fasttune-out", "new.csv", "--out", "out.csv", *options]
                name = f"fasttune {' '.join(['predict', *options])}, {n_new:,} of {n_rows:,}"
                compare(name, "bm25s script", run("-c", script), run("-m", "fasttune", *predict))


PEER_SELECTS = """
import joblib, pandas as pd
from flaml import AutoML
from sklearn.metrics import classification_report
from sklearn.model_selection import train_test_split
table = pd.read_csv("table.csv")
X, X_test, y, y_test = train_test_split(table.drop(columns="label"), table["label"], test_size=0.2)
model = AutoML(metric="macro_f1", n_jobs=1, verbose=0, time_budget=6)
model.fit(X, y)
print(classification_report(y_test, model.predict(X_test)))
joblib.dump(model, "model.joblib")
"""


def selecting():
    """Whole processes that search for 6 s. Ours also fits a baseline, refits and reports."""
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in SMALL, LARGE:
            X, y = table(n_rows)
            X.assign(label=y).to_csv(Path(folder, "table.csv"), index=False)
            select = ["-m", "fasttune", "select", "table.csv", "--budget", "6", "--jobs", "1"]
            calls = python_in(folder, "-c", PEER_SELECTS), python_in(folder, *select)
            compare(f"fasttune select, {n_rows:,}", "FLAML script", *calls)


def reporting():
    """The peer is what a notebook would show: two figures and two tables, as HTML."""
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in SMALL, LARGE:
            X, y = texts(n_rows, "many")
            pd.DataFrame({"text": X, "label": y}).to_csv(Path(folder, "train.csv"), index=False)
            outcome = tune(Path(folder, "train.csv"), n_jobs=1)
            theirs, ours = partial(plain_report, outcome), partial(render_page, outcome.report)
            for first_call in theirs, ours:  # It imports seaborn, or loads fonts.
                first_call()
            compare(f"Report, {n_rows:,}", "seaborn", theirs, ours)


def start_up():
    startup.main()


def warm_up():
    """Compile, or load what was compiled, in both libraries."""
    X, y = texts(100)
    FastGridSearchCV(BM25KNNClassifier(), {"k1": [1, 2]}, cv=2).fit(X, y).best_estimator_.explain(X)
    Bm25sClassifier().fit(X, y).predict(X)
    C45Classifier().fit(*table(100)).predict(table(100)[0])


if __name__ == "__main__":
    every = [tokenising, classifier, counted, uncounted, c45, bandit, commands, selecting]
    parts = {part.__name__: part for part in [*every, reporting, start_up]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; by default all")
    chosen = parser.parse_args().parts or parts
    if unknown := set(chosen) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    describe_machine("numba", "scikit-learn", "bm25s", "flaml", "optuna")
    with threadpool_limits(1):
        warm_up()
        for part in chosen:
            parts[part]()
