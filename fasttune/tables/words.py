"""Splitting texts into words.

By default a word is a run of letters and digits with their marks, after NFKC normalisation and
case folding. An emoji is a word, and so is each character in scripts that have no spaces.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from fasttune.compiling import inlined, kernel

type Tokenizer = Callable[[str], Iterable[str]]
type StopWords = str | Iterable[str] | None

_UNSEEN, _BREAK, _ALONE, _SILENT, _MARK, _LETTER = range(6)
_UNSPACED = ("CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_EMOJI = re.compile("[\u2300-\u23ff\u25a0-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]")
_FLAG = re.compile("[\U0001f1e6-\U0001f1ff]{1,2}")  # two letters that spell a country
# By code point, filled in as characters are met. In the second row only white space ends a word.
_KINDS = np.zeros((2, 0x110000), np.uint8)
_BLOCK_CHARACTERS = 2**21


class Runs(NamedTuple):
    """Lists of numbers, laid end to end."""

    numbers: np.ndarray  # int32
    starts: np.ndarray  # (lists + 1,) int64


class Tokens(NamedTuple):
    words: list[str]  # distinct
    runs: Runs  # for each text, its tokens' places in `words`


class _Lexicon(NamedTuple):
    """A hash table of words, whose characters lie in `spellings` with a space after each."""

    slots: np.ndarray  # word number + 1, or 0 where free
    starts: np.ndarray
    spellings: np.ndarray


def split_words(
    texts: Sequence[str],
    tokenizer: Tokenizer | None = None,
    stop_words: StopWords = None,
    at_spaces: bool = False,
) -> Tokens:
    """The texts' tokens, less the stop words. With `at_spaces`, only white space parts them."""
    stop_set = _stop_set(stop_words, fold_case=tokenizer is None)
    blocks = (
        _own_tokens(block, tokenizer) if tokenizer else _default_tokens(block, at_spaces)
        for block in _blocks(texts)
    )
    tokens = next(blocks) if len(texts) == 1 else _join(blocks)
    if not stop_set:
        return tokens
    words, (numbers, starts) = tokens
    is_kept = np.array([word not in stop_set for word in plain_words(words, tokenizer)], bool)
    places = np.flatnonzero(is_kept[numbers])
    renumbered = (is_kept.cumsum(dtype=np.int32) - 1)[numbers[places]]
    return Tokens([*compress(words, is_kept)], Runs(renumbered, places.searchsorted(starts)))


def plain_words(words: list[str], tokenizer: Tokenizer | None = None) -> list[str]:
    """Turkish pairs İ with i and I with ı, so only one letter for all four ignores their case.

    What a user's tokenizer gives is left as it is.
    """
    if tokenizer:
        return words
    joined = "\n".join(words)
    plain = joined.replace("ı", "i").replace("i\u0307", "i")
    return words if plain == joined else plain.split("\n")


def code_points(text: str) -> np.ndarray:
    """The characters of a text, as uint32."""
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def starts_of(sizes: Any) -> np.ndarray:
    """Where runs of these sizes start when laid end to end, and where the last one ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    starts[1:] = sizes
    return starts.cumsum()


def _join(blocks: Iterable[Tokens]) -> Tokens:
    number_of: dict[str, int] = {}
    numbers, sizes = [np.zeros(0, np.int32)], [np.zeros(0, np.int64)]
    for words, runs in blocks:
        renumbered = [number_of.setdefault(word, len(number_of)) for word in words]
        numbers.append(np.array(renumbered, np.int32).take(runs.numbers))
        sizes.append(np.diff(runs.starts))
    return Tokens(list(number_of), Runs(np.concatenate(numbers), starts_of(np.concatenate(sizes))))


def _stop_set(stop_words: StopWords, fold_case: bool) -> frozenset[str]:
    if stop_words is None:
        return frozenset()
    if not isinstance(stop_words, str):
        return frozenset(plain_words([*map(_fold, stop_words)]) if fold_case else stop_words)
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


def _own_tokens(texts: Sequence[str], tokenizer: Tokenizer) -> Tokens:
    number_of: dict[str, int] = {}
    rows = [[number_of.setdefault(word, len(number_of)) for word in tokenizer(t)] for t in texts]
    numbers = np.array([number for row in rows for number in row], np.int32)
    return Tokens(list(number_of), Runs(numbers, starts_of([*map(len, rows)])))


def _fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    # NFKC would spell a trade mark sign as two more letters of the word before it.
    folded = unicodedata.normalize("NFKC", text.replace("™", " ")).casefold()
    return _FLAG.sub(r" \g<0> ", folded)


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


def _learn_kinds(characters: np.ndarray) -> None:
    for code in np.unique(characters[_KINDS[1].take(characters) == _UNSEEN]).tolist():
        kind = _kind(chr(code))
        is_space = chr(code).isspace() or chr(code) == "\N{ZERO WIDTH SPACE}"
        # A variation selector is no part of a word, but it is one of the text's characters.
        is_silent = kind == _SILENT and unicodedata.category(chr(code)) == "Cf"
        _KINDS[:, code] = kind, _BREAK if is_space else _SILENT if is_silent else _LETTER


def _default_tokens(texts: Sequence[str], at_spaces: bool) -> Tokens:
    folded = [_fold(text) for text in texts]
    ends = np.array([len(text) + 1 for text in folded]).cumsum()
    characters, kinds = code_points(" ".join([*folded, ""])), _KINDS[int(at_spaces)]
    runs = Runs(np.empty(len(characters), np.int32), np.zeros(len(texts) + 1, np.int64))
    spellings = np.empty(2 * len(characters), np.uint32)
    n_slots = 2 ** max(10, (len(characters) // 16).bit_length())
    while True:
        lexicon = _Lexicon(np.zeros(n_slots, np.uint32), np.zeros(n_slots, np.uint32), spellings)
        n_words, all_known = _scan(characters, ends, kinds, lexicon, *runs)
        if not all_known:
            _learn_kinds(characters)
        elif n_words < 0:
            n_slots *= 4
        else:
            spelt = spellings[: lexicon.starts[n_words]].tobytes()
            words = spelt.decode("utf-32-le", "surrogatepass").split()
            return Tokens(words, Runs(runs.numbers[: runs.starts[-1]], runs.starts))


@kernel
def _scan(
    characters: np.ndarray,
    ends: np.ndarray,
    kinds: np.ndarray,
    lexicon: _Lexicon,
    numbers: np.ndarray,
    starts: np.ndarray,
) -> tuple[int, bool]:
    """Number every token. Returns how many words there are, or -1 if the lexicon is too small, and
    False if a character has no kind yet."""
    n_words = n_tokens = at = 0
    for text in range(len(ends)):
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
        starts[text + 1] = n_tokens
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
