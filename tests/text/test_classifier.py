"""BM25KNNClassifier and its tokens, on ordinary, awkward and bad input."""

import os
import pickle
import shutil
import subprocess
import sys
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

import fasttune
from fasttune import BM25KNNClassifier
from fasttune.tables import tokens
from fasttune.tables.tokens import count_terms

TEXTS = ["red fox", "red hen hen", "red deer", "blue jay", "grey heron"]
LABELS = ["warm", "warm", "warm", "cold", "dull"]


def fitted(texts=TEXTS, labels=LABELS, **params):
    return BM25KNNClassifier(**params).fit(texts, labels)


def words(text, **options):
    counts, vocabulary = count_terms([text], **options)
    return dict(zip(vocabulary, counts.toarray()[0].tolist(), strict=True))


# A share of the vote may be exactly 0 or 1, as in scikit-learn's own neighbours and trees.
EXEMPT = {"check_classifiers_multilabel_output_format_predict_proba": "wants 0 < share < 1"}


@parametrize_with_checks([BM25KNNClassifier()], expected_failed_checks=lambda _: EXEMPT)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", ["similarity", "uniform"])
def test_unrelated_texts_do_not_vote(weights):
    model = fitted(weights=weights)
    assert model.predict(["a jay"]).tolist() == ["cold"]
    assert model.predict_proba(["a jay"]).tolist() == [[1, 0, 0]]


@pytest.mark.parametrize("query", ["", "xyzzy", "?!", None, np.nan])
def test_a_query_with_no_known_word_gets_the_class_shares(query):
    assert fitted().predict([query]).tolist() == ["warm"]
    assert fitted().predict_proba([query]).tolist() == [[0.2, 0.2, 0.6]]


def test_only_the_neighbours_that_exist_are_given():
    similarities, rows = fitted(n_neighbors=7).kneighbors(["red"])
    assert rows.tolist() == [[0, 2, 1, -1, -1, -1, -1]]
    assert np.isnan(similarities[0]).tolist() == [False] * 3 + [True] * 4


@pytest.mark.parametrize(
    ("idf", "query", "related"),
    [
        ("robertson", "half", [2, 3]),
        ("robertson", "all", [0, 1, 2, 3]),
        ("atire", "all", [0, 1, 2, 3]),
    ],
)
def test_words_of_zero_or_negative_idf_still_relate(idf, query, related):
    model = fitted(["all a", "all b", "all half", "all half"], [0, 0, 1, 1], idf=idf)
    rows = model.kneighbors([query])[1][0]
    assert rows[rows >= 0].tolist() == related
    assert model.predict_proba([query]).tolist() == [[0, 1] if query == "half" else [0.5, 0.5]]


@pytest.mark.parametrize("params", [{"k1": 0}, {"b": 1}, {"k1": 0, "b": 1}])
def test_similarities_are_finite_at_the_extremes(params):
    similarities, rows = fitted(["", None, "a b", "a"], [0, 0, 1, 1], **params).kneighbors(["a"], 2)
    assert np.isfinite(similarities).all() and sorted(rows[0]) == [2, 3]


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_of_identical_texts_the_first_are_nearest(n_jobs):
    model = fitted(["same text"] * 12, [0, 1] * 6, n_jobs=n_jobs)
    assert (model.kneighbors(["same"] * 2000, 3)[1] == [0, 1, 2]).all()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("తెలుగు భాష", ["తెలుగు", "భాష"]),
        (f"café {unicodedata.normalize('NFD', 'CAFÉ')}", ["café", "café"]),
        ("我爱北京", list("我爱北京")),
        ("東京へ行く2回", list("東京へ行く2回")),
        ("good👍🏽👍 ❤️❤ 5° ©", ["good", "👍", "👍", "❤", "❤", "5"]),
        ("go🇹🇷🇫🇷now \U0001faff", ["go", "🇹🇷", "🇫🇷", "now", "\U0001faff"]),
        ("İstanbul ISTANBUL istanbul IĞDIR ığdır", ["istanbul"] * 3 + ["iğdir"] * 2),
        ("I can not log in", ["i", "can", "not", "log", "in"]),
        ("Straße STRASSE ＡＢＣ co\u00adop", ["strasse", "strasse", "abc", "coop"]),
        ("half \ud83d emoji\0nul", ["half", "emoji", "nul"]),
    ],
)
def test_default_tokens(text, expected):
    assert words(text) == Counter(expected)


def test_a_turkish_word_is_found_in_any_case_and_in_a_vocabulary_of_format_1():
    for stored in ("istanbul", "i\u0307stanbul"):
        assert tokens.count_known_terms(["İSTANBUL"], None, {stored: 0}).sum() == 1


def test_tokens_do_not_depend_on_blocks_or_the_size_of_the_lexicon(monkeypatch):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"{n:x}" for n in rng.integers(9000, size=size)) for size in range(200)]
    expected, vocabulary = count_terms(texts, tokenizer=str.split)
    for block in (2**21, 500):
        monkeypatch.setattr("fasttune.tables.words._BLOCK_CHARACTERS", block)
        counts, found = count_terms(texts)
        assert found == vocabulary and (counts != expected).nnz == 0


def test_stop_words_and_own_tokens():
    assert words("The cat is not in", stop_words="english") == {"cat": 1}
    assert words("The cat", stop_words=["THE"]) == {"cat": 1}
    assert words("C++ c++ C++", tokenizer=str.split) == {"C++": 2, "c++": 1}


@pytest.mark.parametrize(
    "form",
    [
        tuple,
        np.array,
        lambda texts: pd.Series(texts, index=[9, 9, 3, 0, 1]),
        lambda texts: pd.Series(texts, dtype="category"),
        lambda texts: pd.DataFrame({"body": texts}),
    ],
)
def test_any_container_of_texts_gives_the_same_result(form):
    expected = fitted().predict_proba(TEXTS)
    assert (fitted(form(TEXTS)).predict_proba(form(TEXTS)) == expected).all()


def test_counts_give_what_their_texts_give():
    counts, _ = count_terms(TEXTS)
    for X in (counts, counts.toarray(), counts.tocoo()):
        assert (fitted(X).predict_proba(X) == fitted().predict_proba(TEXTS)).all()


@pytest.mark.parametrize("labels", [[True, False], [7, -1], ["b", "a"], [2.0, 1.0]])
def test_labels_come_back_as_given(labels):
    predicted = fitted(["x", "y"], labels).predict(["x", "y"]).tolist()
    assert predicted == labels and type(predicted[0]) is type(labels[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fitted().predict("red fox"), r"\[text\]"),
        (lambda: fitted(pd.DataFrame({"a": TEXTS, "b": TEXTS})), "one column"),
        (lambda: fitted(labels=["a", None, "b", np.nan, "a"]), r"rows \[1, 3\]"),
        (lambda: fitted(labels=[1, 2, np.nan, 1, 2]), r"rows \[2\]"),
        (lambda: fitted(["", None, " ", "!", np.nan]), "Every training text is empty"),
        (lambda: fitted(k1=-1), "k1"),
        (lambda: fitted(k1=np.nan), "k1"),
        (lambda: fitted(b=5), "b must"),
        (lambda: fitted(n_neighbors=0), "n_neighbors"),
        (lambda: fitted(weights="distance"), "weights"),
        (lambda: fitted(power=-1), "power"),
        (lambda: fitted(focus=np.nan), "focus"),
        (lambda: fitted(variant="bm25f"), r"'bm25\+' or 'bm25l'"),
        (lambda: fitted(delta=-1), "delta"),
        (lambda: fitted(analyzer=str.split), "analyzer"),
        (lambda: fitted(ngram_range=(2, 1)), "ngram_range"),
        (lambda: fitted(ngram_range=2), "ngram_range"),
        (lambda: fitted(threshold=50), "threshold"),
        (lambda: fitted().set_params(power="2").predict(TEXTS), "power"),
        (lambda: fitted(labels=2 * np.eye(5)), "matrix of 0 and 1"),
        (lambda: fitted(stop_words="german"), "stop_words"),
        (lambda: fitted().set_params(neighbours=3), "neighbours"),
        (lambda: fitted(-np.eye(5)), "counts cannot be negative"),
        (lambda: fitted().predict(np.eye(5)), "fitted on texts"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_no_counter_overflows():
    texts = [f"w{i}" for i in range(40_000)]
    assert fitted(texts, range(40_000)).predict(texts[-3:]).tolist() == [39_997, 39_998, 39_999]
    model = fitted(["a " * 100_000, "a " * 34_464, "b"], [0, 1, 2], k1=1e5, b=0)
    expected = np.log(1.6) * (1e5 + 1) * np.array([0.5, 34_464 / 134_464])
    np.testing.assert_allclose(model.kneighbors(["a"], 2)[0][0], expected, rtol=1e-6)


@pytest.mark.parametrize(
    "params", [{}, {"idf": "robertson"}, {"variant": "bm25+", "focus": 1}, {"variant": "bm25l"}]
)
def test_an_explanation_adds_up(params):
    model, queries = fitted(**params), ["red hen red jay", "", "heron"]
    table = model.explain(queries)
    similarities, rows = model.kneighbors(queries)
    totals = table.groupby(["query", "rank"]).agg({"share": "sum", "neighbor": "first"})
    np.testing.assert_allclose(totals["share"], similarities[rows >= 0], rtol=1e-6)
    assert totals["neighbor"].tolist() == rows[rows >= 0].tolist()
    assert table.loc[table["neighbor"] == 1, "word"].tolist() == ["hen", "red"]


def test_a_higher_power_lets_the_nearest_outvote_the_rest():
    texts, labels = ["red fox", "red hen", "red deer", "red kite"], ["fox"] + ["other"] * 3
    texts += ["a fox den"] * 2
    labels += ["other"] * 2
    assert fitted(texts, labels).predict(["red fox"]).tolist() == ["other"]
    assert fitted(texts, labels, power=8).predict(["red fox"]).tolist() == ["fox"]
    shares = fitted(texts, labels, power=1000).predict_proba(["red fox " * 9999])
    np.testing.assert_allclose(shares, [[1, 0]], atol=1e-99)


def test_focus_silences_a_word_that_all_classes_share():
    model = fitted(["please pay", "please enter"], ["billing", "login"], focus=1)
    table = model.explain(["please pay"], n_neighbors=1)
    assert dict(zip(table["word"], table["share"] > 0, strict=True)) == {"pay": 1, "please": 0}


def test_ngrams_relate_texts_and_explain_them():
    model = fitted(analyzer="char_wb", ngram_range=(4, 4))
    assert set(model.explain(["herons"], 1)["word"]) == {" her", "hero", "eron"}
    model = fitted(
        ["dog bites a man", "man bites dog"], [0, 1], ngram_range=(2, 2), stop_words=["a"]
    )
    assert model.explain(["bites a man"])[["label", "word"]].to_numpy().tolist() == [
        [0, "bites man"]
    ]


SETS = pd.DataFrame({"bird": [0, 1, 0, 1, 1], "red": [1, 1, 1, 0, 0], "fish": 0})


@pytest.mark.parametrize("form", [pd.DataFrame, np.array, sparse.csr_array, sparse.coo_matrix])
def test_labels_are_given_where_their_share_reaches_the_threshold(form):
    model, queries = fitted(labels=form(SETS), weights="uniform"), ["red", "jay deer", "?"]
    assert model.predict_proba(queries).tolist() == [[1 / 3, 1, 0], [0.5, 0.5, 0], [0.6, 0.6, 0]]
    assert model.predict(queries).tolist() == [[0, 1, 0], [1, 1, 0], [1, 1, 0]]
    assert model.set_params(threshold=0.7).predict(queries).sum(axis=1).tolist() == [1, 0, 0]
    names = ("bird", "red") if form is pd.DataFrame else (0, 1)
    assert model.explain(["hen"])["label"].tolist() == [names]


@pytest.mark.parametrize("labels", [LABELS, SETS])
def test_every_parameter_survives_a_model_file(labels, tmp_path):
    params = {"power": 3, "focus": 1, "variant": "bm25l", "delta": 0.3, "threshold": 0.3}
    model = fitted(labels=labels, analyzer="char", ngram_range=(2, 3), **params)
    fasttune.save_model(model, tmp_path / "model")
    loaded, queries = fasttune.load_model(tmp_path / "model"), ["red heron", "a fox"]
    assert loaded.get_params() == model.get_params()
    assert (loaded.predict(queries) == model.predict(queries)).all()
    pd.testing.assert_frame_equal(loaded.explain(queries), model.explain(queries))


@pytest.mark.parametrize(
    "change",
    [{"power": 4}, {"focus": 2}, {"idf": "atire"}, {"variant": "bm25+"}, {"n_neighbors": 1}],
)
def test_a_fitted_model_can_be_changed_without_a_new_fit(change):
    model, queries = fitted(labels=list("abacb")), ["red hen jay heron", "red fox"]
    before = model.predict_proba(queries)
    expected = fitted(labels=list("abacb"), **change).predict_proba(queries)
    assert (model.set_params(**change).predict_proba(queries) == expected).all()
    assert (expected != before).any()


def test_the_model_and_the_given_counts_leave_each_other_alone():
    repeated = sparse.csr_array(([1.0, 2, 0, 1], [1, 1, 0, 0], [0, 3, 4]), shape=(2, 2))
    for counts in repeated, sparse.csr_array(repeated.toarray()):
        given = counts.data.tolist()
        model = fitted(counts, [0, 1])
        assert counts.data.tolist() == given
        counts.data[:] = 7
        assert model.counts_.toarray().tolist() == [[0, 3], [1, 0]]
        counts.data[:] = given


def test_parameters_set_after_a_prediction_take_effect_and_survive_pickling():
    model = fitted()
    model.predict(TEXTS)
    copy = pickle.loads(pickle.dumps(model.set_params(k1=9, b=0)))
    for each in (model, copy):
        assert (each.kneighbors(["hen"], 1)[0] == fitted(k1=9, b=0).kneighbors(["hen"], 1)[0]).all()


def test_it_works_where_no_folder_can_hold_the_compile_cache(tmp_path):
    package = shutil.copytree(
        Path(fasttune.__file__).parent,
        tmp_path / "fasttune",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    # A file in the place of a folder stops even an administrator from writing there.
    for folder in [package, *(path for path in package.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("NUMBA_", "XDG_"))}
    code = "import fasttune as f; print(f.__file__, *f.BM25KNNClassifier().fit(['a', 'b'], [4, 5]).predict(['b']))"  # noqa: E501
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=kept | {"HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == [str(package / "__init__.py"), "5"], done.stderr
    assert done.stderr.count("Compiling") == 1 and not list(tmp_path.rglob("*.nbi"))


def test_explaining_texts_without_a_known_word_gives_no_rows():
    model = BM25KNNClassifier().fit(["red fox", "blue jay"], ["a", "b"])
    assert model.explain(["", "green"]).empty
    assert model.explain(["green", "jay"])[["query", "word"]].to_numpy().tolist() == [[1, "jay"]]
