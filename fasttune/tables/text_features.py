"""What is read from texts besides their words, once for all folds and learners."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from fasttune.tables.columns import Table
from fasttune.tables.encoders import NEED_ENCODER, NEED_GRAMS, as_bytes
from fasttune.tables.grams import Grams, count_known_grams
from fasttune.tables.sentence_encoder import SentenceEncoder

# They mark a text's start and end. ASCII keeps the fast way of folding case.
_EDGE_WORD, _EDGE_CHARACTER = "0edge0", "\x02"
_PAIRS_REACH = 4  # A text has far fewer pairs than character n-grams, so more of it is read.
_PAIRS_SHARE = 1 / 3  # of the columns, at most
_SHORT_TEXT = 150  # characters; in such texts, n-grams that cross words are worth their time


@dataclass
class GramVocabulary:
    """One kind of n-gram, as read from the start and the end of each text."""

    analyzer: str
    ngram_range: tuple[int, int]
    most_characters: int  # A longer text loses its middle.
    keys: np.ndarray  # Each column's hash. In order of appearance, a text's columns lie close.

    def learn(self, texts: Sequence[str], most_columns: int) -> tuple[Self, sparse.csr_array]:
        """That of these texts, less the rarest n-grams if there are too many, and the counts."""
        grams = Grams(self._marked(texts), self.analyzer, self.ngram_range)
        keys, counts = grams.keys.copy(), grams.count(np.arange(len(grams.keys)), len(grams.keys))
        if len(keys) > most_columns:
            frequencies = np.bincount(counts.indices)
            is_kept = frequencies > np.partition(frequencies, -most_columns - 1)[-most_columns - 1]
            keys = keys[is_kept]
            counts = grams.count(np.where(is_kept, is_kept.cumsum() - 1, -1), len(keys))
        return replace(self, keys=keys), as_bytes(counts)

    def count(self, texts: Sequence[str]) -> sparse.csr_array:
        keys, columns = self._sorted
        counts = count_known_grams(self._marked(texts), keys, self.analyzer, self.ngram_range)
        counts.indices = columns[counts.indices]
        return as_bytes(counts)

    @cached_property
    def _sorted(self) -> tuple[np.ndarray, np.ndarray]:
        order = self.keys.argsort().astype(np.int32)
        return self.keys[order], order

    def _marked(self, texts: Sequence[str]) -> list[str]:
        edge = _EDGE_WORD if self.analyzer == "word" else _EDGE_CHARACTER
        most, end = self.most_characters, self.most_characters // 3
        kept = (t if len(t) <= most else f"{t[: most - end]} {t[len(t) - end :]}" for t in texts)
        return [f"{edge} {text} {edge}" for text in kept]


def gram_kinds(texts: Sequence[str], most_characters: int) -> list[GramVocabulary]:
    """Word pairs and character 2-5-grams, with no vocabulary yet."""
    lengths = np.array([*map(len, texts)])
    is_short = lengths.mean() <= _SHORT_TEXT and lengths.max() <= most_characters
    none = np.zeros(0, np.int64)
    return [
        GramVocabulary("word", (2, 2), _PAIRS_REACH * most_characters, none),
        GramVocabulary("char" if is_short else "char_wb", (2, 5), most_characters, none),
    ]


@dataclass
class TextFeatures:
    """It adds `grams` and `embeddings` to a table that has just been encoded."""

    vocabularies: list[GramVocabulary]  # those of `gram_kinds`, or none
    most_columns: int  # for them together
    encoder: SentenceEncoder | None

    def learn(self, table: Table) -> tuple[Self, Table]:
        """The same features with the vocabularies of this table, and the table with them."""
        vocabularies, counts, room = [], [], int(_PAIRS_SHARE * self.most_columns)
        for kind in self.vocabularies:
            vocabulary, own = kind.learn(table.texts or [], room)
            vocabularies.append(vocabulary)
            counts.append(own)
            room = self.most_columns - own.shape[1]
        return replace(self, vocabularies=vocabularies), self._with(table, counts)

    def add_to(self, table: Table) -> Table:
        return self._with(table, [one.count(table.texts or []) for one in self.vocabularies])

    def _with(self, table: Table, counts: list[sparse.csr_array]) -> Table:
        embeddings = self.encoder.encode(table.texts or []) if self.encoder else None
        return table._replace(grams=tuple(counts), embeddings=embeddings)

    def needed_by(self, preparations: Collection[str]) -> TextFeatures | None:
        """Only what these preparations read, so that a model needs no encoder it does not use."""
        vocabularies = self.vocabularies if NEED_GRAMS.intersection(preparations) else []
        encoder = self.encoder if NEED_ENCODER.intersection(preparations) else None
        is_needed = vocabularies or encoder
        return TextFeatures(vocabularies, self.most_columns, encoder) if is_needed else None
