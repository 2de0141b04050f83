"""From texts to a matrix of term counts.

By default a token is a run of letters and digits with their marks, after NFKC normalisation and
case folding. An emoji is a token, and so is each character in scripts that have no spaces.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fasttune.compiling import inlined, kernel

Tokenizer = Callable[[str], Iterable[str]]

_UNSEEN, _BREAK, _ALONE, _SILENT, _MARK, _LETTER = range(6)
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_EMOJI = re.compile("[\u2300-\u23ff\u25a0-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]")
_FLAG = re.compile("[\U0001f1e6-\U0001f1ff]{1,2}")  # two letters that spell a country
_KINDS = np.zeros(0x110000, np.uint8)  # By code point, filled in as characters are met.
_BLOCK_CHARACTERS = 2**21


class _Tokens(NamedTuple):
    words: list[str]  # distinct
    numbers: np.ndarray  # each token's place in `words`, text after text
    per_text: np.ndarray


class _Lexicon(NamedTuple):
    """A hash table of words, whose characters lie in `spellings` with a space after each."""

    slots: np.ndarray  # word number + 1, or 0 where free
    starts: np.ndarray
    spellings: np.ndarray


def count_terms(
    texts: Sequence[str],
    tokenizer: Tokenizer | None = None,
    stop_words: str | Iterable[str] | None = None,
) -> tuple[sparse.csr_array, list[str]]:
    """The (texts, words) matrix of counts, and its words.

    The words are sorted, so that a sum over them runs in the same order whichever other texts
    were counted alongside.
    """
    number_of: dict[str, int] = {}

    def number(words: list[str]) -> list[int]:
        words = words if tokenizer else _with_plain_i(words)
        return [number_of.setdefault(word, len(number_of)) for word in words]

    columns, starts = _number_tokens(texts, tokenizer, number)
    stop_set = _stop_set(stop_words, fold_case=tokenizer is None)
    words = sorted(word for word in number_of if word not in stop_set)
    by_word = sparse.csr_array(
        (np.ones(len(columns), np.int32), columns, starts), shape=(len(texts), len(number_of))
    ).tocsc()  # Transposing puts repeats side by side, so nothing has to be sorted.
    by_word.sum_duplicates()
    return by_word[:, np.array([number_of[word] for word in words], np.intp)].tocsr(), words


def count_known_terms(
    texts: Sequence[str], tokenizer: Tokenizer | None, column_of: Mapping[str, int]
) -> sparse.csr_array:
    """The (texts, words) matrix of counts of the words in `column_of`."""

    def number(words: list[str]) -> list[int]:
        plain = words if tokenizer else _with_plain_i(words)
        if plain is words:
            return [column_of.get(word, -1) for word in words]
        # The vocabulary of a model in format 1 has such words as they were typed.
        return [column_of.get(w, column_of.get(p, -1)) for w, p in zip(words, plain, strict=True)]

    columns, starts = _number_tokens(texts, tokenizer, number)
    entries = (columns >= 0).astype(np.int32), columns.clip(min=0), starts
    counts = sparse.csr_array(entries, shape=(len(texts), len(column_of)))
    if len(columns) > len(column_of):  # Transposing twice then costs less than sorting each row.
        counts = counts.tocsc().tocsr()
    counts.sum_duplicates()
    counts.eliminate_zeros()
    return counts


def _number_tokens(
    texts: Sequence[str], tokenizer: Tokenizer | None, number: Callable[[list[str]], list[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Each token's number, and where each text's tokens start."""
    numbers, per_text = [np.zeros(0, np.int32)], [np.zeros(1, np.int64)]
    for block in _blocks(texts):
        tokens = _default_tokens(block) if tokenizer is None else _own_tokens(block, tokenizer)
        numbers.append(np.array(number(tokens.words), np.int32).take(tokens.numbers))
        per_text.append(tokens.per_text)
    starts = np.concatenate(per_text).cumsum()
    return np.concatenate(numbers), starts.astype(sparse.get_index_dtype(maxval=starts[-1]))


def _stop_set(stop_words: str | Iterable[str] | None, fold_case: bool) -> frozenset[str]:
    if stop_words is None:
        return frozenset()
    if not isinstance(stop_words, str):
        return frozenset(_with_plain_i([*map(_fold, stop_words)]) if fold_case else stop_words)
    if stop_words != "english":
        raise ValueError(f"stop_words must be 'english', a list or None, not {stop_words!r}.")
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    return ENGLISH_STOP_WORDS


def _blocks(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    first = size = 0
    for last, text in enumerate(texts, start=1):
        size += len(text)
        if size >= _BLOCK_CHARACTERS or last == len(texts):
            yield texts[first:last]
            first, size = last, 0


def _own_tokens(texts: Sequence[str], tokenizer: Tokenizer) -> _Tokens:
    number_of: dict[str, int] = {}
    rows = [[number_of.setdefault(word, len(number_of)) for word in tokenizer(t)] for t in texts]
    numbers = np.array([number for row in rows for number in row], np.int32)
    return _Tokens(list(number_of), numbers, np.array([len(row) for row in rows]))


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    # NFKC would spell a trade mark sign as two more letters of the word before it.
    folded = unicodedata.normalize("NFKC", text.replace("™", " ")).casefold()
    return _FLAG.sub(r" \g<0> ", folded)


def _with_plain_i(words: list[str]) -> list[str]:
    """Turkish pairs İ with i and I with ı, so only one letter for all four ignores their case."""
    joined = "\0".join(words)
    plain = joined.replace("ı", "i").replace("i\u0307", "i")
    return words if plain == joined else plain.split("\0")


def _kind(character: str) -> int:
    category, name = unicodedata.category(character), unicodedata.name(character, "")
    if (category == "Cf" and name != "ZERO WIDTH SPACE") or name.startswith("VARIATION SELECTOR"):
        return _SILENT
    if _FLAG.match(character):
        return _LETTER
    # One that is newer than this Python's Unicode has the category Cn. Skin tones are left out.
    if _EMOJI.match(character) and category in ("So", "Sm", "Cn"):
        return _ALONE
    if category[0] == "M":
        return _MARK
    if category[0] == "L" and name.startswith(_UNSPACED):
        return _ALONE
    return _LETTER if category[0] in "LN" else _BREAK


def _default_tokens(texts: Sequence[str]) -> _Tokens:
    folded = [_fold(text) for text in texts]
    ends = np.cumsum([len(text) + 1 for text in folded])
    joined = " ".join([*folded, ""]).encode("utf-32-le", "surrogatepass")
    characters = np.frombuffer(joined, np.uint32)
    numbers, per_text = np.empty(len(characters), np.int32), np.empty(len(texts), np.int64)
    spellings = np.empty(2 * len(characters), np.uint32)
    n_slots = 2 ** max(10, (len(characters) // 16).bit_length())
    while True:
        lexicon = _Lexicon(np.zeros(n_slots, np.uint32), np.zeros(n_slots, np.uint32), spellings)
        n_words, all_known = _scan(characters, ends, _KINDS, lexicon, numbers, per_text)
        if not all_known:
            for code in np.unique(characters[_KINDS.take(characters) == _UNSEEN]):
                _KINDS[code] = _kind(chr(code))
        elif n_words < 0:
            n_slots *= 4
        else:
            words = spellings[: lexicon.starts[n_words]].tobytes().decode("utf-32-le").split()
            return _Tokens(words, numbers[: per_text.sum()], per_text)


@kernel
def _scan(
    characters: np.ndarray,
    ends: np.ndarray,
    kinds: np.ndarray,
    lexicon: _Lexicon,
    numbers: np.ndarray,
    per_text: np.ndarray,
) -> tuple[int, bool]:
    """Number every token. Returns how many words there are, or -1 if the lexicon is too small, and
    False if a character has no kind yet."""
    n_words = n_tokens = at = 0
    for text in range(len(ends)):
        before = n_tokens
        while at < ends[text]:
            first = kinds[characters[np.uint64(at)]]
            if first == _UNSEEN:
                return 0, False
            if first != _LETTER and first != _ALONE:
                at += 1
                continue
            # The token is spelt after the last word, where it stays if it turns out to be new.
            end, digest, kind = np.int64(lexicon.starts[n_words]), 0, _LETTER
            highest = _LETTER if first == _LETTER else _MARK
            while _SILENT <= kind <= _LETTER:
                if kind != _SILENT:
                    lexicon.spellings[np.uint64(end)] = characters[np.uint64(at)]
                    digest = (digest + characters[np.uint64(at)]) * 0x5851F42D4C957F2D
                    end += 1
                at += 1
                kind = kinds[characters[np.uint64(at)]]
                if kind > highest:
                    break
            lexicon.spellings[end] = ord(" ")
            numbers[n_tokens] = _look_up(lexicon, n_words, end + 1, digest)
            n_words += numbers[n_tokens] == n_words
            n_tokens += 1
            if 2 * n_words > len(lexicon.slots):
                return -1, True
        per_text[text] = n_tokens - before
    return n_words, True


@inlined
def _look_up(lexicon: _Lexicon, n_words: int, end: int, digest: int) -> Any:
    """The number of the word that was just spelt, which is `n_words` if it is new."""
    start, mask = np.int64(lexicon.starts[n_words]), len(lexicon.slots) - 1
    slot = (digest >> 36) & mask
    while lexicon.slots[slot]:
        word = np.int64(lexicon.slots[slot]) - 1
        other, differs = np.int64(lexicon.starts[word]), False
        for i in range(end - start):
            differs |= (
                lexicon.spellings[np.uint64(start + i)] != lexicon.spellings[np.uint64(other + i)]
            )
        if not differs:
            return word
        slot = (slot + 1) & mask
    lexicon.slots[slot] = n_words + 1
    lexicon.starts[n_words + 1] = end
    return n_words
