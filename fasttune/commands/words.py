"""Which words tell the classes apart, and which are too common to."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fasttune.tables.labels import class_sizes
from fasttune.text.preprocessing import STOP_WORDS

_MARKERS = 8  # for each class
_COMMON_SHARE, _COMMON_TEXTS = 0.02, 5  # A common word is in at least so many of the texts.


class ClassWords(NamedTuple):
    """How the words of some labelled texts are spread over the classes."""

    texts: np.ndarray  # (words,) how many texts hold the word
    common: np.ndarray  # (words,) True for English stop words, and their like in any language
    markers: list[list[str]]  # for each class, its most telling words


def class_words(
    counts: sparse.csr_array, words: list[str], labels: np.ndarray, n_classes: int
) -> ClassWords:
    """Count, for each word and class, the texts that hold it.

    `labels` are class numbers, or an indicator matrix.
    """
    shares = class_sizes(labels, n_classes) / len(labels)
    pairs = np.nonzero(labels.T) if labels.ndim == 2 else (labels, np.arange(len(labels)))
    members = sparse.csr_array((np.ones(len(pairs[0])), pairs), (n_classes, len(labels)))
    held = (members @ counts.astype(bool)).tocoo()
    texts = np.bincount(counts.indices, minlength=len(words))
    expected = texts[held.col] * shares[held.row]
    excess = (held.data - expected).clip(min=0)

    # How far a word moves the class shares (their total variation). One that is found in a single
    # class moves them by 1 − Σ shares² on average, and a common word by under a quarter of that.
    shift = np.bincount(held.col, excess, len(words)) / texts.clip(min=1)
    frequent = texts >= max(_COMMON_TEXTS, _COMMON_SHARE * len(labels))
    common = frequent & (shift < (1 - shares @ shares / shares.sum()) / 4)
    common |= np.fromiter(map(STOP_WORDS.__contains__, words), bool, len(words))

    # A word marks a class if it is there three standard deviations more often than by chance.
    spread = np.sqrt(expected * (1 - shares[held.row]) * (1 - texts[held.col] / len(labels)))
    marks = np.flatnonzero((held.data > 1) & (excess > 3 * spread) & ~common[held.col])
    strength = held.data[marks] * np.log(held.data[marks] / expected[marks])
    marks = marks[np.lexsort((-strength, held.row[marks]))]
    by_class = np.split(held.col[marks], np.searchsorted(held.row[marks], range(1, n_classes)))
    return ClassWords(texts, common, [[words[i] for i in top[:_MARKERS]] for top in by_class])
