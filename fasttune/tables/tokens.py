"""From texts to a matrix of term counts, whose terms are spelt out: words, or n-grams."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from fasttune.compiling import kernel
from fasttune.tables.grams import Grams, tally
from fasttune.tables.words import StopWords, Tokenizer, plain_words, split_words


def count_terms(
    texts: Sequence[str],
    tokenizer: Tokenizer | None = None,
    stop_words: StopWords = None,
    analyzer: str = "word",
    ngram_range: tuple[int, int] = (1, 1),
) -> tuple[sparse.csr_array, list[str]]:
    """The (texts, terms) matrix of counts, and its terms.

    The terms are sorted, so that a sum over them runs in the same order whichever other texts
    were counted alongside.
    """
    if _are_words(analyzer, ngram_range):
        words, runs = split_words(texts, tokenizer, stop_words)
        terms, columns = _sort(plain_words(words, tokenizer))
        return sort_rows(tally(runs, columns, len(terms))), terms
    grams = Grams(texts, analyzer, ngram_range, tokenizer, stop_words)
    terms, columns = _sort(grams.spellings())
    return sort_rows(grams.count(columns, len(terms))), terms


def count_known_terms(
    texts: Sequence[str],
    tokenizer: Tokenizer | None,
    column_of: Mapping[str, int],
    stop_words: StopWords = None,
    analyzer: str = "word",
    ngram_range: tuple[int, int] = (1, 1),
) -> sparse.csr_array:
    """The (texts, terms) matrix of counts of the terms in `column_of`."""
    if not _are_words(analyzer, ngram_range):
        grams = Grams(texts, analyzer, ngram_range, tokenizer, stop_words)
        columns = [column_of.get(gram, -1) for gram in grams.spellings()]
        return sort_rows(grams.count(np.array(columns, np.int32), len(column_of)))
    words, runs = split_words(texts, tokenizer)  # Stop words have no column.
    if (plain := plain_words(words, tokenizer)) is words:
        columns = [column_of.get(word, -1) for word in words]
    else:  # The vocabulary of a model in format 1 has such words as they were typed.
        pairs = zip(words, plain, strict=True)
        columns = [column_of.get(typed, column_of.get(word, -1)) for typed, word in pairs]
    return sort_rows(tally(runs, np.array(columns, np.int32), len(column_of)))


def _are_words(analyzer: str, ngram_range: tuple[int, int]) -> bool:
    return analyzer == "word" and ngram_range[1] == 1


def _sort(spellings: list[str]) -> tuple[list[str], np.ndarray]:
    """The distinct terms in order, and each spelling's place among them."""
    order = np.array(sorted(range(len(spellings)), key=spellings.__getitem__), np.intp)
    ordered = np.fromiter(spellings, object, len(spellings))[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = ordered[1:] != ordered[:-1]
    columns = np.empty(len(order), np.int32)
    columns[order] = is_new.cumsum() - 1
    return ordered[is_new].tolist(), columns


def sort_rows(counts: sparse.csr_array) -> sparse.csr_array:
    """The counts with each row in the order of the columns, and no column twice in it."""
    if counts.nnz > counts.shape[1]:  # Transposing twice then costs less than sorting each row.
        counts = counts.tocsc().tocsr()
    counts.sum_duplicates()
    return counts


def document_frequencies(terms: np.ndarray, n_terms: int, dtype: type = np.int32) -> np.ndarray:
    """How many entries each term has. `np.bincount` would first widen a copy of them all."""
    frequencies: np.ndarray = np.zeros(n_terms, dtype)
    _count_entries(terms, frequencies)
    return frequencies


@kernel
def _count_entries(terms: np.ndarray, frequencies: np.ndarray) -> None:
    for term in terms:
        frequencies[np.uint64(term)] += 1
