"""The pruned search against brute force."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import reference
from scipy import sparse
from sklearn.model_selection import ParameterGrid, ParameterSampler

from fasttune import BM25KNNClassifier
from fasttune.sweeps.bm25 import sweep_bm25
from fasttune.tables.tokens import count_terms
from fasttune.text.bounds import make_points
from fasttune.text.index import as_documents, build_index
from fasttune.text.neighbors import Searcher
from fasttune.text.parameters import PREDICTING
from fasttune.text.similarity import constants_of, key_row
from fasttune.text.weights import term_idf

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")

IDFS = ["lucene", "robertson", "atire"]


def awkward_counts(rng, n_rows):
    """Few words, so ties abound; with duplicates, empty rows and words in most rows."""
    n_terms = int(rng.choice([2, 6, 30, 300]))
    rates = rng.choice([0.3, 1, 5]) / np.arange(1, n_terms + 1) ** rng.choice([0.3, 1])
    counts = rng.poisson(rates * rng.choice([0, 0.3, 1, 1, 8], (n_rows, 1))).astype(float)
    if rng.random() < 0.3:
        counts = counts.clip(max=1)
    elif rng.random() < 0.2:
        counts *= rng.choice([0.01, 0.5, 1.5], counts.shape)
    copies = rng.integers(n_rows, size=(2, n_rows // 3))
    counts[copies[0]] = counts[copies[1]]
    counts[0, 0] += 1
    return counts


def sweep(settings, train, labels):
    defaults = {name: getattr(BM25KNNClassifier(), name) for name in PREDICTING}
    return sweep_bm25(BM25KNNClassifier(), [defaults | each for each in settings], train, labels)


def assert_sweep_is_exact(train, labels, queries, idf, k1s, bs, depths):
    names, rest = ("k1", "b", "n_neighbors", "weights"), (depths, ["similarity", "uniform"])
    settings = [dict(zip(names, values, strict=True)) for values in product(k1s, bs, *rest)]
    predictor = sweep([setting | {"idf": idf} for setting in settings], train, labels)
    answers = zip(predictor(queries, "predict"), predictor(queries, "predict_proba"), strict=True)
    for k1, b in product(k1s, bs):
        found = reference.neighbours(train, queries, k1, b, idf)
        for n_neighbors, weights in product(*rest):
            sums = reference.votes(found, labels, n_neighbors, weights)
            predicted, shares = next(answers)
            np.testing.assert_array_equal(predicted, sums.argmax(axis=1))
            np.testing.assert_array_equal(shares, sums / sums.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("seed", range(60))
def test_a_grid_agrees_on_awkward_corpora(seed):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([1, 7, 60, 900]))
    counts = awkward_counts(rng, n_rows + 15)
    # With a class for each row, a wrong neighbour cannot hide behind a right label.
    labels = np.arange(n_rows) % (n_rows if seed % 2 and n_rows < 20 else min(n_rows, 3 + seed))
    k1s = rng.choice([0, 0, 1e-6, 0.1, 0.5, 1.2, 2, 12, 1e3, 1e9], rng.integers(1, 5))
    bs = rng.choice([0, 0.1, 0.5, 0.75, 1], rng.integers(1, 4))
    depths = rng.choice([1, 2, 3, 8, 21, 1000], 2)
    assert_sweep_is_exact(counts[:n_rows], labels, counts[n_rows:], IDFS[seed % 3], k1s, bs, depths)


@pytest.mark.parametrize("idf", IDFS)
def test_queries_of_rare_words_agree_between_queries_of_common_ones(idf):
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.01, (1540, 250)) * rng.integers(1, 4, (1540, 250))
    counts[::3, 0] = 1
    labels = np.arange(1500) % 40
    assert_sweep_is_exact(counts[:1500], labels, counts[1500:], idf, [0, 1.2, 9], [0, 1], [1, 7])


@pytest.mark.parametrize("seed", range(30))
def test_one_setting_finds_the_same_rows(seed):
    rng = np.random.default_rng(seed)
    counts = awkward_counts(rng, 500)
    k1, b, idf = rng.choice([0, 0.5, 1.2, 50]), rng.choice([0, 0.75, 1]), IDFS[seed % 3]
    model = BM25KNNClassifier(k1, b, 7, idf=idf).fit(counts[:470], np.arange(470) % 3)
    expected = reference.neighbours(counts[:470], counts[470:], k1, b, idf)
    for scores, rows, (all_rows, all_scores) in zip(
        *model.kneighbors(counts[470:]), expected, strict=True
    ):
        assert rows[rows >= 0].tolist() == all_rows[:7].tolist()
        assert scores[rows >= 0].tolist() == all_scores[:7].tolist()
    sums = reference.votes(expected, model.labels_, 7, "similarity")
    np.testing.assert_array_equal(model.predict(counts[470:]), sums.argmax(axis=1))


@pytest.mark.parametrize("seed", range(24))
def test_masses_of_ties_give_the_same_rows(seed):
    """Short texts on few words: hundreds tie at k1=0 or b=0, and only the row number decides."""
    rng = np.random.default_rng(seed)
    n_terms = int(rng.choice([4, 12, 40]))
    counts = rng.poisson(rng.choice([0.4, 1]) / np.arange(1, n_terms + 1), (3020, n_terms))
    counts = counts.clip(max=rng.choice([1, 9])) * rng.choice([1, 1, 1, 0.5])
    filler = rng.integers(0, 6, (3020, 1)) * (np.arange(3020) >= 20)[:, np.newaxis]
    counts, idf = np.hstack([counts, filler]), IDFS[seed % 3]
    variant = ["bm25", "bm25", "bm25+", "bm25l"][seed % 4]
    grid = list(product([0, 0.3, 1.2, 9], [0, 0.5, 1]))
    index, queries = build_index(as_documents(counts[20:])), as_documents(counts[:20])
    searcher = Searcher.build(index, make_points([constants_of(*p, variant) for p in grid]), 21)
    rows = key_row(
        searcher.find_keys(queries, queries.counts * term_idf(index, idf)[queries.terms])
    )
    for point, (k1, b) in enumerate(grid):
        expected = reference.neighbours(counts[20:], counts[:20], k1, b, idf, variant=variant)
        for found, (all_rows, _) in zip(rows[:, :, point], expected, strict=True):
            assert found[found >= 0].tolist() == all_rows[:21].tolist()


SPACE = {
    "k1": [0, 1e-6, 0.3, 1.2, 12, 1e6],
    "b": [0, 0.3, 0.75, 1],
    "variant": ["bm25", "bm25+", "bm25l"],
    "delta": [None, 0, 0.2, 3, 1000],
    "idf": IDFS,
    "focus": [0, 0.5, 1, 2],
    "n_neighbors": [1, 2, 8, 9, 30, 1000],
    "power": [0, 0.5, 1, 2, 3, 8, 2.5],
    "threshold": [0, 0.1, 0.25, 0.5, 1],
}


def some_settings(rng):
    """A small grid, or random settings, whose weightings of words then differ in their points."""
    if rng.random() < 0.4:
        return list(ParameterSampler(SPACE, 24, random_state=int(rng.integers(1000))))
    varied = rng.choice(list(SPACE), 5, replace=False)
    picks = {name: rng.permutation(len(SPACE[name]))[: 1 + (name in varied)] for name in SPACE}
    return list(ParameterGrid({name: [SPACE[name][i] for i in picks[name]] for name in SPACE}))


def neighbours_at(setting, train, labels, queries):
    used = {name: setting[name] for name in ("k1", "b", "idf", "variant", "delta", "focus")}
    return reference.neighbours(train, queries, labels=labels, **used)


@pytest.mark.parametrize("seed", range(30))
def test_variants_focus_and_power_agree(seed):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([7, 60, 600]))
    train, queries = np.split(awkward_counts(rng, n_rows + 12), [n_rows])
    labels, settings = np.arange(n_rows) % min(n_rows, 1 + 3 * seed), some_settings(rng)
    predictor = sweep(settings, train, labels)
    answers = settings, predictor(queries, "predict"), predictor(queries, "predict_proba")
    for setting, predicted, shares in zip(*answers, strict=True):
        found = neighbours_at(setting, train, labels, queries)
        sums = reference.votes(
            found, labels, setting["n_neighbors"], "similarity", setting["power"]
        )
        np.testing.assert_allclose(shares, sums / sums.sum(axis=1, keepdims=True), 1e-12, 1e-15)
        assert (shares[np.arange(12), predicted] == shares.max(axis=1)).all()
    model = BM25KNNClassifier(**setting).fit(train, labels)
    assert (model.predict(queries) == predicted).all()
    assert (model.predict_proba(queries) == shares).all()
    for rows, (all_rows, _) in zip(model.kneighbors(queries, 9)[1], found, strict=True):
        assert rows[rows >= 0].tolist() == all_rows[:9].tolist()


@pytest.mark.parametrize("seed", range(15))
def test_sets_of_labels_agree(seed):
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([7, 60, 400]))
    train, queries = np.split(awkward_counts(rng, n_rows + 12), [n_rows])
    rates = rng.choice([0, 0.05, 0.3, 0.9], int(rng.choice([2, 5, 70])))
    labels, settings = rng.random((n_rows, len(rates))) < rates, some_settings(rng)
    predictor = sweep(settings, train, labels)
    answers = settings, predictor(queries, "predict"), predictor(queries, "predict_proba")
    for setting, given, shares in zip(*answers, strict=True):
        found = neighbours_at(setting, train, labels, queries)
        vote = setting["n_neighbors"], "similarity", setting["power"]
        expected = reference.label_shares(found, labels, *vote)
        np.testing.assert_allclose(shares, expected, 1e-12, 1e-15)
        np.testing.assert_array_equal(given, shares >= setting["threshold"])
    assert (BM25KNNClassifier(**setting).fit(train, labels).predict(queries) == given).all()


def test_near_ties_among_thousands_of_shared_words():
    rng = np.random.default_rng(0)
    counts = np.tile(rng.integers(1, 3, 15_000), (64, 1))
    counts[np.arange(64), rng.integers(15_000, size=64)] += 1
    counts[30:60, 200:] = 0
    train, queries = sparse.csr_array(counts[:60]), sparse.csr_array(counts[60:])
    assert_sweep_is_exact(train, np.arange(60) % 29, queries, "lucene", [0, 1.2], [0, 1], [1, 3])


@pytest.mark.parametrize(
    ("corpus", "n_rows", "idf", "stop_words"),
    [
        ("20newsgroups", 1000, "robertson", None),
        ("ag_news", 3000, "robertson", "english"),
        ("banking77", 6000, "lucene", "english"),
        ("sms_spam", 5000, "atire", None),
        ("tweeteval_emoji", 8000, "lucene", None),
    ],
)
def test_a_grid_agrees_on_real_text(shared, corpus, n_rows, idf, stop_words):
    table = pd.read_csv(shared / "corpora" / f"{corpus}.csv.gz", keep_default_na=False)
    table = table.sample(n_rows, random_state=0)
    counts, _ = count_terms(table["text"].tolist(), stop_words=stop_words)
    labels = pd.factorize(table["label"][100:])[0]
    assert_sweep_is_exact(
        counts[100:], labels, counts[:100], idf, [0, 0.9, 12], [0, 0.5, 1], [1, 4, 21]
    )


@pytest.mark.parametrize(("corpus", "analyzer"), [("sms_spam", "char_wb"), ("ohsumed", "word")])
def test_variants_agree_on_real_text(shared, corpus, analyzer):
    table = pd.read_csv(shared / "corpora" / f"{corpus}.csv.gz", keep_default_na=False)
    table, sizes = table.sample(1000, random_state=0), (4, 4) if analyzer != "word" else (1, 1)
    counts, _ = count_terms(table["text"].tolist(), analyzer=analyzer, ngram_range=sizes)
    train, queries, labels = counts[40:], counts[:40], pd.factorize(table["label"][40:])[0]
    grid = {"k1": [0.3, 8], "b": [0, 1], "variant": SPACE["variant"], "focus": [0, 2]}
    settings = list(ParameterGrid(grid | {"idf": ["lucene"], "delta": [None], "n_neighbors": [21]}))
    answers = sweep(settings, train, labels)(queries, "predict_proba")
    for setting, shares in zip(settings, answers, strict=True):
        found = neighbours_at(setting, train, labels, queries)
        sums = reference.votes(found, labels, 21, "similarity")
        np.testing.assert_array_equal(shares, sums / sums.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(("idf", "scale"), [("lucene", 1 / 2.2), ("atire", 1)])
def test_similarities_agree_with_bm25s(idf, scale):
    bm25s = pytest.importorskip("bm25s")
    rng = np.random.default_rng(0)
    words = [[f"w{n}" for n in rng.zipf(1.5, rng.integers(3, 30)) % 40] for _ in range(60)]
    peer = bm25s.BM25(k1=1.2, b=0.75, method=idf)
    peer.index(words[5:], show_progress=False)
    texts = [" ".join(text) for text in words]
    model = BM25KNNClassifier(idf=idf).fit(texts[5:], np.arange(55) % 2)
    for query, scores, rows in zip(words, *model.kneighbors(texts[:5]), strict=False):
        np.testing.assert_allclose(scores * scale, peer.get_scores(query)[rows], rtol=1e-5)
