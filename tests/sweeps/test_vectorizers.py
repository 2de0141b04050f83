"""Vectorisers that share one count give scikit-learn's very matrices."""

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import Pipeline
from sklearn.svm import LinearSVC

from fasttune import FastGridSearchCV
from fasttune.sweeps.vectorizers import share_counts

SENTENCE = "the of Café cafe a bb ccc dog Dog cat cats x1 zebra and über mouse"
WORDS = SENTENCE.split()
ANALYSES = [
    {},
    {"stop_words": "english", "strip_accents": "unicode"},
    {"stop_words": ["dog"], "lowercase": False},
    {"analyzer": "char"},
    {"analyzer": "char_wb"},
    {"token_pattern": r"\w+ ?\w"},
    {"tokenizer": str.split, "token_pattern": None},
]


def texts(rng, n=60):
    return [
        " ".join(WORDS[(w - 1) % 16] for w in rng.zipf(1.2, rng.integers(12))) for _ in range(n)
    ]


def draw(rng, analysis):
    def pick(*options):
        return options[rng.integers(len(options))]

    vectorizer = pick(
        CountVectorizer(dtype=pick(np.int64, np.float32)),
        TfidfVectorizer(
            dtype=pick(np.float64, np.float32),
            norm=pick("l2", "l1", None),
            use_idf=pick(True, False),
            smooth_idf=pick(True, False),
            sublinear_tf=pick(True, False),
        ),
    )
    return vectorizer.set_params(
        ngram_range=pick((1, 1), (1, 2), (2, 2), (2, 4)),
        min_df=pick(1, 2, 0.03),
        max_df=pick(1.0, 0.5, 20),
        max_features=pick(None, None, 7, 40),
        binary=pick(False, False, True),
        **analysis,
    )


def assert_identical(found, expected):
    assert type(found) is type(expected)
    assert found.shape == expected.shape
    for part in "data", "indices", "indptr":
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part), strict=True)


@pytest.mark.parametrize("seed", range(2 * len(ANALYSES)))
def test_matrices_are_equal_in_every_bit_and_in_order(seed):
    rng = np.random.default_rng(seed)
    X, (train, test) = np.array(texts(rng, 120), object), np.split(rng.permutation(120), [90])
    vectorizers = [draw(rng, ANALYSES[seed // 2]) for _ in range(6)]
    with config_context(sparse_interface=["spmatrix", "sparray"][seed % 2]):
        for vectorizer, (counts, parts) in zip(
            vectorizers, share_counts(vectorizers, X), strict=True
        ):
            fitted, others = counts[train], counts[test]
            for part in map(clone, parts):
                fitted, others = part.fit_transform(fitted), part.transform(others)
            assert_identical(fitted, vectorizer.fit_transform(X[train]))
            assert_identical(others, vectorizer.transform(X[test]))


def compare(steps, grid, X, y):
    options = {"cv": 2, "scoring": "roc_auc", "return_train_score": True, "refit": False}
    searches = (kind(Pipeline(steps), grid, **options) for kind in (FastGridSearchCV, GridSearchCV))
    ours, theirs = (search.fit(X, y) for search in searches)
    for key in "mean_test_score", "mean_train_score":
        np.testing.assert_array_equal(ours.cv_results_[key], theirs.cv_results_[key])
    return ours.sharing_


X = texts(np.random.default_rng(0))
y = np.arange(60) % 2


def test_a_search_analyses_each_text_once():
    calls = []

    def lower(text):
        calls.append(text)
        return text.lower()

    steps = [("count", CountVectorizer(preprocessor=lower)), ("idf", TfidfTransformer())]
    steps += [("svm", LinearSVC(random_state=0))]
    grid = {
        "count__ngram_range": [(1, 1), (1, 2)],
        "count__min_df": [1, 3],
        "idf__use_idf": [True, False],
    }
    assert compare(steps, grid, pd.Series(X), y)["shared"].str.contains("counted once").all()
    calls.clear()
    FastGridSearchCV(Pipeline(steps), grid, refit=False).fit(X, y)
    assert calls == X[:20] + X


def test_what_cannot_be_shared_says_why():
    steps = [("words", TfidfVectorizer()), ("bayes", MultinomialNB())]
    table = compare(steps, {"words__vocabulary": [["dog", "the"]]}, X, y)
    assert "vocabulary is set" in table["shared"].item()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning", "ignore:One or more")
def test_invalid_settings_fail_as_in_scikit_learn():
    steps = [("words", TfidfVectorizer()), ("bayes", MultinomialNB())]
    grid = [
        {"words__min_df": [1, 0, 1.5, 999]},
        {"words__norm": ["l3"]},
        {"words__lowercase": ["no"]},
    ]
    compare(steps, grid, X, y)
