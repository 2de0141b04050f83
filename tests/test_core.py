from itertools import product

import numpy as np
import pytest
import reference
from scipy import sparse
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold

from fasttune import core
from fasttune.text.preprocessing import STOP_WORDS, preprocess
from fasttune.text.tasks import Threads, make_tasks, query

K, B, T = [0.0, 0.9, 2.0], [0.0, 0.6, 1.0], [4, 1, 50]
each_division = pytest.mark.parametrize("matched", [False, True])


def corpus(seed):
    """Few words, so that ties, duplicates, empty texts and negative idf are all common."""
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rng.uniform(0.05, 1.2, 7) * rng.uniform(0, 1.5, (40, 1)))
    return (
        sparse.csr_array(counts),
        rng.permutation(np.arange(40) % 3),
        list(KFold(4).split(counts)),
    )


def expected(counts, labels, split, k, b, t):
    train, valid = split
    found = reference.neighbours(counts[train], counts[valid], k, b, "robertson")
    return reference.votes(found, labels[train], t, "uniform").argmax(axis=1)


@each_division
@pytest.mark.parametrize("seed", range(12))
def test_both_forms_predict_as_brute_force_does(seed, matched):
    counts, labels, splits = corpus(seed)
    task = make_tasks(counts, labels, splits)[0]._replace(match_in_related=matched)
    with Threads(1 + seed % 3) as threads:
        Omega = core.fast_apply_knn(task, K, B, T, threads).reshape(27, -1)
        for setting, fast in zip(product(K, B, T), Omega, strict=True):
            right = expected(counts, labels, splits[0], *setting)
            np.testing.assert_array_equal(core.apply_knn(task, *setting, threads), right)
            np.testing.assert_array_equal(fast, right)


def test_related_and_bm25_are_equation_2():
    counts, labels, splits = corpus(0)
    (train, valid), task = splits[0], make_tasks(counts, labels, splits)[0]
    sigma, shares = reference.similarities(counts[train], counts[valid], 1.2, 0.75, "robertson")
    for row in range(len(valid)):
        d, D_train = query(task.D_valid, row), task.D_train
        R_d, (also, A) = core.related(d, D_train), core.related_and_matched(d, D_train)
        assert R_d.tolist() == also.tolist() == np.flatnonzero(shares[row]).tolist()
        assert [core.bm25(d, d2, D_train, 1.2, 0.75) for d2 in R_d] == list(sigma[row, R_d])
        matched = [core.bm25_of_matched(A, d2, D_train, 1.2, 0.75) for d2 in R_d]
        assert matched == list(sigma[row, R_d])


@pytest.mark.parametrize("tuning", [core.tuning, core.fast_tuning])
def test_cross_validation_keeps_the_first_best_mean_macro_f1(tuning):
    counts, labels, splits = corpus(1)
    tuned = core.cross_validation(tuning, make_tasks(counts, labels, splits), K, B, T, 2)
    assert list(tuned.scores) == list(product(K, B, T))
    for setting, f in tuned.scores.items():
        pairs = [(labels[s[1]], expected(counts, labels, s, *setting)) for s in splits]
        assert f == pytest.approx(
            np.mean([f1_score(*p, average="macro") for p in pairs]), abs=1e-12
        )
    best = [setting for setting, f in tuned.scores.items() if f == max(tuned.scores.values())]
    assert len(best) > 1
    assert tuned[1:4] == best[0]


@pytest.mark.parametrize("first_t", [None, 1])
def test_two_steps_see_one_plane_and_one_line_of_the_grid(first_t):
    task = make_tasks(*corpus(2))[0]
    full = core.fast_tuning(task, K, B, T).scores
    two = core.two_step_tuning(task, K, B, T, first_t=first_t)
    plane = list(product(K, B, [first_t or T[0]]))
    k, b, _ = max(plane, key=full.get)
    line = [(k, b, t) for t in T]
    assert two.scores == {setting: full[setting] for setting in plane + line}
    assert two[1:4] == max(line, key=full.get)


@each_division
def test_random_search_scores_as_the_grid_does(matched):
    task = make_tasks(*corpus(3))[0]._replace(match_in_related=matched)
    full = core.tuning(task, K, B, T).scores
    Y = list(full)[::-4]
    for search in (core.random_search, core.fast_random_search):
        assert search(task, Y, 2).scores == {y: full[y] for y in Y}


def test_more_threads_than_documents():
    task = make_tasks(*corpus(4))[0]
    assert core.fast_tuning(task, K, B, T, 16) == core.tuning(task, K, B, T)


@pytest.mark.parametrize("tuning", [core.tuning, core.fast_tuning])
@pytest.mark.parametrize(
    ("sets", "name"),
    [(([-1], B, T), "k1"), ((K, [2], T), "b"), ((K, B, [0]), "n_neighbors"), (([], B, T), "k1")],
)
def test_invalid_sets_are_named(tuning, sets, name):
    with pytest.raises(ValueError, match=name):
        tuning(make_tasks(*corpus(0))[0], *sets)


def test_preprocessing_follows_section_6_2():
    text = "We'll SELL Bob's 25 cafés, won't we? Well: 3.5 G8 mini-markets."
    assert preprocess(text) == ["sell", "bobs", "well", "g8", "mini", "markets"]


def test_the_stop_list_is_that_of_ranks_nl(shared):
    assert set((shared / "papers/ranks-nl-stopwords.txt").read_text().split()) == STOP_WORDS
