import numpy as np
import pytest
from sklearn.feature_extraction.text import CountVectorizer

from fasttune.tables import grams, words
from fasttune.tables.grams import count_grams, count_known_grams
from fasttune.tables.tokens import count_known_terms, count_terms

WAYS = [(name, sizes) for name in grams.ANALYZERS for sizes in [(1, 1), (1, 2), (2, 5), (6, 6)]]


def random_texts(seed):
    rng = np.random.default_rng(seed)
    pool = ["".join(rng.choice([*"abcéж1"], rng.integers(1, 7))) for _ in range(40)]
    return [" ".join(rng.choice(pool, rng.integers(12))) for _ in range(30)]


def terms_of(text, analyzer, ngram_range, **options):
    return count_terms([text], analyzer=analyzer, ngram_range=ngram_range, **options)[1]


@pytest.mark.parametrize(("analyzer", "ngram_range"), WAYS)
def test_counts_are_scikit_learns(analyzer, ngram_range, monkeypatch):
    monkeypatch.setattr(grams, "_FIRST_SLOTS", 4)
    monkeypatch.setattr(words, "_BLOCK_CHARACTERS", 200)
    texts, way = random_texts(0), {"analyzer": analyzer, "ngram_range": ngram_range}
    new = texts[:5] + random_texts(1)
    pattern = {"token_pattern": r"\w+"} if analyzer == "word" else {}
    reference = CountVectorizer(**way, **pattern)
    expected, expected_new = reference.fit_transform(texts), reference.transform(new)

    counts, terms = count_terms(texts, **way)
    assert terms == reference.get_feature_names_out().tolist()
    assert counts.has_canonical_format
    assert np.array_equal(counts.toarray(), expected.toarray())
    known = count_known_terms(new, None, reference.vocabulary_, **way)
    assert np.array_equal(known.toarray(), expected_new.toarray())

    hashed, keys = count_grams(texts, **way)
    found = np.vstack([hashed.toarray(), count_known_grams(new, keys, **way).toarray()])
    both = np.vstack([expected.toarray(), expected_new.toarray()])
    assert sorted(found.T.tolist()) == sorted(both.T.tolist())
    some = count_known_grams(texts, keys[::3], **way)
    assert np.array_equal(some.toarray(), hashed.toarray()[:, ::3])


@pytest.mark.parametrize("analyzer", grams.ANALYZERS)
def test_a_row_is_the_same_alone_as_in_a_batch(analyzer):
    texts = random_texts(2)
    counts, keys = count_grams(texts, analyzer, (1, 3))
    for row, text in enumerate(texts):
        alone = count_known_grams([text], keys, analyzer, (1, 3))
        assert alone.indices.tolist() == counts[[row]].indices.tolist()


@pytest.mark.parametrize("analyzer", grams.ANALYZERS)
@pytest.mark.parametrize("texts", [[], [""], [" \n", ""]])
def test_texts_without_a_word_have_no_grams(analyzer, texts):
    counts, keys = count_grams(texts, analyzer, (2, 10**30))
    assert counts.shape == (len(texts), 0)
    assert count_known_grams(["some words"], keys, analyzer, (2, 3)).shape == (1, 0)


def test_any_script_and_any_character():
    assert terms_of("北京大学", "word", (2, 2)) == ["京 大", "北 京", "大 学"]
    assert terms_of("北京，大", "char", (2, 2)) == [",大", "京,", "北京"]
    assert terms_of("Ａ\u00adb!\t\n c", "char", (4, 4)) == ["ab! ", "b! c"]
    assert terms_of("İŞ ış", "char_wb", (4, 4)) == [" iş "]
    assert terms_of("ı\0\ud800", "char", (3, 3)) == ["i\0\ud800"]


def test_nothing_of_a_stop_word_is_counted():
    assert terms_of("Tea, the cup", "word", (2, 2), stop_words=["The"]) == ["tea cup"]
    assert terms_of("(the) cup", "char_wb", (4, 4), stop_words=["the"]) == [" cup", "cup "]
    known = count_known_terms(["tea the cup"], None, {"tea cup": 0}, ["the"], "word", (2, 2))
    assert known.sum() == 1


def test_tokens_that_spell_a_pair_share_its_column():
    counts, terms = count_terms(["a b|a|b"], lambda text: text.split("|"), ngram_range=(1, 2))
    assert counts[0, terms.index("a b")] == 2
    assert len(set(terms)) == len(terms)


def test_the_hashes_that_models_hold_never_change():
    assert count_grams(["ab"], "char", (2, 2))[1].tolist() == [-8764598881629557486]
    assert count_grams(["ab 北"], "word", (2, 2))[1].tolist() == [-5814676949516174134]
