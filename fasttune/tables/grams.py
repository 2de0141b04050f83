"""Counting n-grams of words or characters, each known by a 64-bit hash in place of a string.

Among three million n-grams, the chance that any two share a hash is one in four million. Saved
models hold the hashes, so `_extend` and `_EMPTY` must never change.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fasttune.compiling import inlined, kernel
from fasttune.tables.words import (
    Runs,
    StopWords,
    Tokenizer,
    code_points,
    plain_words,
    split_words,
    starts_of,
)

ANALYZERS = ("word", "char", "char_wb")
_EMPTY = 0x243F6A8885A308D3  # the hash of no symbols
_FIRST_SLOTS = 2**23  # at most; a table that fills is tried again at four times the size


class _Pieces(NamedTuple):
    """The stretches of words or characters that no n-gram crosses."""

    symbols: np.ndarray  # int64 hashes of words, or code points
    starts: np.ndarray
    shortest: np.ndarray  # for each piece, the length of its shortest n-gram
    longest: int


class _GramTable(NamedTuple):
    """A hash table that numbers n-grams as they first appear."""

    slots: np.ndarray  # number + 1, or 0 where free
    keys: np.ndarray
    spans: np.ndarray  # (n-grams, 2) where each first starts and ends among the symbols


class Grams:
    """The n-grams of some texts, as scikit-learn's analyzers of the same names cut them.

    Characters come from the case-folded text, punctuation included. With a tokenizer or stop words
    they come from the tokens that remain, so that nothing of a stop word is counted.
    """

    def __init__(
        self,
        texts: Sequence[str],
        analyzer: str,
        ngram_range: tuple[int, int],
        tokenizer: Tokenizer | None = None,
        stop_words: StopWords = None,
    ) -> None:
        at_spaces = analyzer != "word" and stop_words is None
        words, runs = split_words(texts, tokenizer, stop_words, at_spaces)
        self._words, self._tokens = plain_words(words, tokenizer), runs.numbers
        self._characters: str | None = None
        self._pieces_of_texts = None
        if analyzer == "word":
            symbols, starts = _hash_words(self._words)[runs.numbers], runs.starts
        else:
            if analyzer == "char_wb":  # Each distinct word is cut only once.
                pieces, self._pieces_of_texts = [f" {word} " for word in self._words], runs
            else:
                tokens = self._spelt_tokens()
                pieces = [" ".join(tokens[a:b]) for a, b in pairwise(runs.starts.tolist())]
            self._characters = "".join(pieces)
            symbols = code_points(self._characters).astype(np.int64)
            starts = starts_of([*map(len, pieces)])
        low, high = (int(min(n, len(symbols) + 1)) for n in ngram_range)
        sizes = starts[1:] - starts[:-1]
        # A word that is shorter than every n-gram counts whole.
        shortest = np.minimum(sizes, low) if analyzer == "char_wb" else np.full(len(sizes), low)
        self._runs, self.keys, self._spans = _number(_Pieces(symbols, starts, shortest, high))

    def spellings(self) -> list[str]:
        """The n-gram behind each of `keys`."""
        spans = zip(*self._spans.T.tolist(), strict=True)
        if (characters := self._characters) is not None:
            return [characters[start:end] for start, end in spans]
        tokens = self._spelt_tokens()
        return [" ".join(tokens[start:end]) for start, end in spans]

    def count(self, columns: np.ndarray, n_columns: int) -> sparse.csr_array:
        """The counts, given a column for each of `keys`, or -1 to leave it out."""
        return tally(self._runs, columns, n_columns, self._pieces_of_texts)

    def _spelt_tokens(self) -> list[str]:
        return np.array(self._words, object)[self._tokens].tolist()


def count_grams(
    texts: Sequence[str],
    analyzer: str,
    ngram_range: tuple[int, int],
    tokenizer: Tokenizer | None = None,
    stop_words: StopWords = None,
) -> tuple[sparse.csr_array, np.ndarray]:
    """The (texts, n-grams) matrix of counts, and the sorted hashes of its n-grams."""
    grams = Grams(texts, analyzer, ngram_range, tokenizer, stop_words)
    keys, columns = np.unique(grams.keys, return_inverse=True)
    return grams.count(columns, len(keys)), keys


def count_known_grams(
    texts: Sequence[str],
    keys: np.ndarray,
    analyzer: str,
    ngram_range: tuple[int, int],
    tokenizer: Tokenizer | None = None,
    stop_words: StopWords = None,
) -> sparse.csr_array:
    """The (texts, keys) matrix of counts of the n-grams with these sorted hashes."""
    grams = Grams(texts, analyzer, ngram_range, tokenizer, stop_words)
    columns = np.full(len(grams.keys), -1)
    if len(keys):
        order = grams.keys.argsort()  # Searching in order stays in the cache.
        columns[order] = keys.searchsorted(grams.keys[order])
        columns[keys.take(columns, mode="clip") != grams.keys] = -1
    return grams.count(columns, len(keys))


def tally(
    terms: Runs, columns: np.ndarray, n_columns: int, pieces: Runs | None = None
) -> sparse.csr_array:
    """How often each text holds each term. `columns` gives a term's column, or -1 for none.

    A text is one run of `terms`, or else the runs that its `pieces` name. Each row is in order of
    first appearance, because sorting it would take longer than counting.
    """
    if pieces is None:
        n_texts, room = len(terms.starts) - 1, len(terms.numbers)
        pieces = Runs(np.arange(n_texts, dtype=np.int32), np.arange(n_texts + 1))
    else:
        room = int(np.diff(terms.starts).take(pieces.numbers).sum())
    indices, counts = np.empty(room, np.int32), np.empty(room, np.int32)
    starts, places = np.zeros_like(pieces.starts), np.full(len(columns), -1)
    columns = columns.astype(np.int32, copy=False)
    _tally(pieces, terms, columns, places, Runs(indices, starts), counts)
    for entries in indices, counts:  # SciPy would copy a slice.
        entries.resize(starts[-1], refcheck=False)
    starts = starts.astype(np.int32) if len(counts) < 2**31 else starts
    return sparse.csr_array((counts, indices, starts), shape=(len(starts) - 1, n_columns))


@kernel
def _tally(
    pieces: Runs,
    terms: Runs,
    columns: np.ndarray,
    places: np.ndarray,
    rows: Runs,
    counts: np.ndarray,
) -> None:
    """`places` remembers where each term was last written, which may be in an earlier row."""
    size = 0
    for text in range(len(pieces.starts) - 1):
        first = size
        for token in range(pieces.starts[text], pieces.starts[text + 1]):
            piece = pieces.numbers[token]
            for at in range(np.uint64(terms.starts[piece]), np.uint64(terms.starts[piece + 1])):
                term = np.uint32(terms.numbers[at])
                if places[term] >= first:
                    counts[np.uint64(places[term])] += 1
                elif columns[term] >= 0:
                    places[term] = size
                    rows.numbers[np.uint64(size)], counts[np.uint64(size)] = columns[term], 1
                    size += 1
        rows.starts[text + 1] = size


def _number(pieces: _Pieces) -> tuple[Runs, np.ndarray, np.ndarray]:
    """Each piece's n-grams as numbers, and the hash and first span of each number."""
    starts = np.zeros_like(pieces.starts)
    _place_grams(pieces, starts)
    runs = Runs(np.empty(starts[-1], np.int32), starts)
    n_slots = min(2 ** (2 * len(runs.numbers) + 1).bit_length(), _FIRST_SLOTS)
    while True:
        keys, spans = np.empty(n_slots // 2, np.int64), np.empty((n_slots // 2, 2), np.int64)
        table = _GramTable(np.zeros(n_slots, np.uint32), keys, spans)
        if (n_grams := _number_grams(pieces, table, runs.numbers)) >= 0:
            return runs, keys[:n_grams], spans[:n_grams]
        n_slots *= 4


@kernel
def _place_grams(pieces: _Pieces, starts: np.ndarray) -> None:
    """Where each piece's n-grams will start. A piece of s symbols has s − n + 1 of length n."""
    for piece in range(len(pieces.shortest)):
        size = pieces.starts[piece + 1] - pieces.starts[piece]
        low, high = pieces.shortest[piece], min(pieces.longest, size)
        n_lengths = max(high - low + 1, 0)
        starts[piece + 1] = starts[piece] + n_lengths * (2 * size + 2 - low - high) // 2


@kernel
def _number_grams(pieces: _Pieces, table: _GramTable, numbers: np.ndarray) -> int:
    """Returns how many distinct n-grams there are, or -1 if the table is too small."""
    n_grams, written, mask = 0, 0, len(table.slots) - 1
    for piece in range(len(pieces.shortest)):
        stop, shortest = pieces.starts[piece + 1], pieces.shortest[piece]
        for start in range(pieces.starts[piece], stop - shortest + 1):
            key = _EMPTY
            for end in range(start + 1, min(start + pieces.longest, stop) + 1):
                key = _extend(key, pieces.symbols[np.uint64(end - 1)])
                if end - start < shortest:
                    continue
                slot = np.uint64(key & mask)
                while table.slots[slot] and table.keys[np.uint32(table.slots[slot] - 1)] != key:
                    slot = np.uint64((np.int64(slot) + 1) & mask)
                if not table.slots[slot]:
                    if n_grams == len(table.keys):
                        return -1
                    table.keys[n_grams] = key
                    table.spans[n_grams, 0], table.spans[n_grams, 1] = start, end
                    n_grams += 1
                    table.slots[slot] = n_grams
                numbers[np.uint64(written)] = table.slots[slot] - 1
                written += 1
    return n_grams


def _hash_words(words: list[str]) -> np.ndarray:
    keys = np.empty(len(words), np.int64)
    _hash_runs(code_points("".join(words)), starts_of([*map(len, words)]), keys)
    return keys


@kernel
def _hash_runs(characters: np.ndarray, starts: np.ndarray, keys: np.ndarray) -> None:
    for word in range(len(keys)):
        key = _EMPTY
        for at in range(starts[word], starts[word + 1]):
            key = _extend(key, np.int64(characters[at]))
        keys[word] = key


@inlined
def _extend(key: int, symbol: Any) -> int:
    """The hash of a sequence, from that of all but its last symbol."""
    mixed = (key + symbol) * 0x5851F42D4C957F2D
    mixed = (mixed ^ ((mixed >> 32) & 0xFFFFFFFF)) * 0x2545F4914F6CDD1D
    return mixed ^ ((mixed >> 29) & 0x7FFFFFFFF)
