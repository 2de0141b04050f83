"""Searches over BM25KNNClassifier give what scikit-learn's give."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from command_line import tickets
from scipy import sparse
from scipy.stats import randint, uniform
from sklearn import model_selection as selection
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import cohen_kappa_score, make_scorer
from sklearn.pipeline import make_pipeline

from fasttune import BM25KNNClassifier, FastGridSearchCV, FastRandomizedSearchCV
from fasttune.sweeps import bm25
from fasttune.text import classifier
from fasttune.text.neighbors import Searcher

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
KNN = BM25KNNClassifier()
TEXTS, LABELS = (column.tolist() for _, column in tickets(60).items())
SETS = np.array(
    [[y == "login", "card" in x, len(x) % 3 == 0] for x, y in zip(TEXTS, LABELS, strict=True)], int
)
GRID = {"k1": [0, 2.0], "b": [0.2, 1], "n_neighbors": [1, 4], "weights": ["uniform", "similarity"]}
COUNTED = ["accuracy", "balanced_accuracy", "matthews_corrcoef"] + [
    f"{kind}_{average}"
    for kind in ("precision", "recall", "f1")
    for average in ("micro", "macro", "weighted")
]


def assert_same(ours, theirs):
    assert list(ours.cv_results_) == list(theirs.cv_results_)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key in theirs.cv_results_:
        if "_test_" in key or "_train_" in key:
            np.testing.assert_allclose(ours.cv_results_[key], theirs.cv_results_[key], 0, 1e-12)
    assert getattr(ours, "best_index_", None) == getattr(theirs, "best_index_", None)


def compare(grid, X=TEXTS, y=LABELS, groups=None, learner=KNN, n_jobs=None, **options):
    options = {"cv": 3} | options
    ours = FastGridSearchCV(learner, grid, n_jobs=n_jobs, **options).fit(X, y, groups=groups)
    assert_same(ours, selection.GridSearchCV(learner, grid, **options).fit(X, y, groups=groups))
    return ours


@pytest.mark.parametrize("seed", range(12))
def test_random_data_grids_splitters_and_scorers(seed):
    rng = np.random.default_rng(seed)
    texts = [" ".join(rng.choice(list("abcdefgh"), rng.integers(5))) for _ in range(40)]
    labels = np.append(rng.choice(["x", "y", "z"], 39, p=[0.6, 0.3, 0.1]), "lone")
    grid = {
        "k1": rng.choice([0, 0.5, 3, 100], 2),
        "b": rng.choice([0, 0.4, 1], 2),
        "n_neighbors": [int(rng.integers(1, 9)), 1000],
        ["weights", "idf"][seed % 2]: [GRID["weights"], ["robertson", "atire"]][seed % 2],
    }
    cv = [selection.KFold(3), selection.GroupKFold(2), selection.ShuffleSplit(2, random_state=0)]
    compare(
        grid,
        texts,
        labels,
        rng.integers(5, size=40),
        cv=cv[seed % 3],
        scoring=COUNTED[seed % 4 :: 4],
        refit=COUNTED[seed],
        return_train_score=seed % 4 == 0,
        n_jobs=1 + seed % 3,
    )


def test_odd_grids():
    compare({"k1": np.array([3, 0.5, 3], np.float32), "n_neighbors": range(7, 0, -3)})
    compare([{"n_neighbors": [np.int8(3)]}, {}, {"stop_words": [None, ["card"]], "b": [0, 1]}])


WIDE = {"variant": ["bm25", "bm25+", "bm25l"], "focus": [0, 2], "power": [0.5, 4]}


@pytest.mark.parametrize("scoring", ["f1_macro", "neg_log_loss"])
def test_variants_focus_and_power_share_one_pass(scoring, monkeypatch):
    monkeypatch.setattr(bm25, "_KEPT_NEIGHBORS", 1)
    assert compare(WIDE | {"b": [0, 1]}, scoring=scoring, cv=2).sharing_["swept"].tolist() == [True]


def test_each_kind_of_term_is_counted_once(monkeypatch):
    grid = {"analyzer": ["word", "char_wb"], "ngram_range": [(1, 2), (3, 3)], "focus": [0, 1]}
    compare(grid, cv=2)
    calls, count = [], classifier.count_terms
    monkeypatch.setattr(classifier, "count_terms", lambda *a: calls.append(a[3:]) or count(*a))
    assert FastGridSearchCV(KNN, grid, refit=False).fit(TEXTS, LABELS).sharing_["swept"].all()
    assert len(calls) == len(set(calls)) == 4


def test_powers_and_thresholds_cost_no_further_search(monkeypatch):
    calls, search = [], Searcher.search
    monkeypatch.setattr(Searcher, "search", lambda *a: calls.append(1) or search(*a))
    grid = WIDE | {"threshold": [0.2, 0.5]}
    for y in LABELS, SETS:
        FastGridSearchCV(KNN, grid, cv=3, refit=False).fit(TEXTS, y)
    assert len(calls) == 2 * 3 * len(WIDE["focus"])


@pytest.mark.parametrize(
    ("form", "scoring"),
    [
        (np.array, ["f1_micro", "f1_samples", "accuracy"]),
        (sparse.csr_array, ["f1_macro", "jaccard_samples"]),
        (pd.DataFrame, ["f1_weighted", "average_precision"]),
    ],
)
def test_sets_of_labels(form, scoring, monkeypatch):
    monkeypatch.setattr(bm25, "_PREDICTIONS_PER_JOB", 4000)
    grid = {"threshold": [0.2, 0.5], "n_neighbors": [2, 10], "power": [0, 2], "focus": [0, 1]}
    search = compare(grid, y=form(SETS), scoring=scoring, refit=scoring[0], cv=2, n_jobs=2)
    assert search.sharing_["swept"].all() and search.predict(TEXTS).shape == SETS.shape


@pytest.mark.parametrize("scoring", ["f1", "precision", "roc_auc", "average_precision"])
def test_two_classes(scoring):
    compare(GRID, y=[int(label == "login") for label in LABELS], scoring=scoring)


@pytest.mark.parametrize(
    "scoring",
    [None, "neg_log_loss", "roc_auc_ovr", "jaccard_macro", make_scorer(cohen_kappa_score)],
)
def test_one_tokenising_and_one_search_for_each_fold(scoring, monkeypatch):
    compare(GRID, scoring=scoring)
    calls = []

    def counting(function):
        return lambda *arguments: calls.append(function.__name__) or function(*arguments)

    monkeypatch.setattr(classifier, "count_terms", counting(classifier.count_terms))
    monkeypatch.setattr(Searcher, "search", counting(Searcher.search))
    search = FastGridSearchCV(KNN, GRID, scoring=scoring, cv=3, refit=False).fit(TEXTS, LABELS)
    assert search.sharing_["swept"].all()
    assert calls == ["count_terms", "search", "search", "search"]


def test_any_other_scorer_gets_a_real_model_and_the_texts():
    compare(GRID, scoring=lambda model, X, y: model.score(X, y) - len(X[0]) * model.k1 / 1e3)


def test_after_a_vectoriser():
    grid = {"countvectorizer__binary": [True, False], "bm25knnclassifier__n_neighbors": [1, 5]}
    compare(grid, learner=make_pipeline(CountVectorizer(), KNN))


def test_rows_in_many_jobs(monkeypatch):
    monkeypatch.setattr(bm25, "_PREDICTIONS_PER_JOB", 40)
    compare(GRID, scoring="f1_macro", return_train_score=True, n_jobs=2)


@pytest.mark.parametrize("y", [LABELS, SETS])
def test_random_search(y):
    space = {"k1": uniform(0, 3), "b": uniform(), "n_neighbors": randint(1, 9)}
    space |= {"power": uniform(0, 4), "focus": uniform(), "threshold": uniform()}
    assert_same(
        *(
            search(KNN, space, n_iter=15, random_state=0, cv=2).fit(TEXTS, y)
            for search in (FastRandomizedSearchCV, selection.RandomizedSearchCV)
        )
    )


def test_nesting_refitting_and_pickling():
    ours, theirs = (kind(KNN, GRID, cv=2) for kind in (FastGridSearchCV, selection.GridSearchCV))
    nested = [selection.cross_val_score(search, TEXTS, LABELS, cv=2) for search in (ours, theirs)]
    assert (nested[0] == nested[1]).all()
    copy = pickle.loads(pickle.dumps(ours.fit(TEXTS, LABELS)))
    assert (copy.predict_proba(TEXTS) == theirs.fit(TEXTS, LABELS).predict_proba(TEXTS)).all()


@pytest.mark.parametrize("error_score", [np.nan, -1])
def test_failures_get_the_error_score(error_score):
    compare({"k1": [-1, 1], "n_neighbors": [0, 2]}, error_score=error_score)
    only_empty_texts = [([0, 1], [2, 3]), ([2, 3], [0, 1])]
    compare(GRID, ["", "", "a", "b"], [0, 1] * 2, cv=only_empty_texts, error_score=error_score)


@pytest.mark.parametrize(
    ("grid", "X", "y", "message"),
    [
        ({"k1": [-1]}, TEXTS, LABELS, "k1 must"),
        ({"b": [np.nan]}, TEXTS, LABELS, "b must"),
        ({"neighbours": [1]}, TEXTS, LABELS, "neighbours"),
        ({"k1": []}, TEXTS, LABELS, "k1"),
        ([], TEXTS, LABELS, "param_grid"),
        ({"k1": range(10**6), "n_neighbors": range(1, 10**6)}, TEXTS, LABELS, "1,000,000"),
        (GRID, "one text", LABELS, r"\[text\]"),
        (GRID, TEXTS, [None, *LABELS[1:]], r"rows \[0\]"),
        (GRID, [""] * 60, LABELS, "Every training text is empty"),
    ],
)
def test_bad_input_is_named(grid, X, y, message):
    with pytest.raises(ValueError, match=message):
        FastGridSearchCV(KNN, grid).fit(X, y)


def scores(_=None):
    search = FastGridSearchCV(KNN, GRID, n_jobs=2).fit(TEXTS, LABELS)
    return search.cv_results_["mean_test_score"].tolist()


def test_several_threads_at_once_and_a_forked_child():
    expected = scores()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(scores, range(8))) == [expected] * 8
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(scores).get(60) == expected
