"""How many folds, and how much of each text, a budget can afford."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from fasttune.linear.lanes import CLASSES_AT_ONCE
from fasttune.tables.grams import Grams
from fasttune.tables.text_features import GramVocabulary, gram_kinds

# For each second of budget. One trial, on all its folds, then takes about a tenth of the budget.
_READINGS_A_SECOND = 3_500_000
_BEFORE_CUTTING = 1.6  # times as long, since whole texts are worth more than further trials
_NEW_GRAM = 3  # readings that a column costs, beyond those of its entries
_MOST_CHARACTERS = 20_000_000  # Each worker needs up to 100 bytes for each.
_MOST_WEIGHTS, _MOST_COLUMNS = 12_000_000, 1_500_000
_SAMPLED_CHARACTERS, _LONGEST_SAMPLE = 100_000, 2000


def affordable_folds(texts: Sequence[str], n_classes: int, seconds: float) -> int:
    """Folds are given up before any text is cut short."""
    total = _affordable_characters(texts, n_classes, seconds)
    return max(int(total / (sum(map(len, texts)) + 1)), 1)


def affordable_grams(
    texts: Sequence[str], n_classes: int, seconds: float, n_folds: int
) -> tuple[list[GramVocabulary], int]:
    """The kinds of n-gram to count, and the most columns for them together."""
    total = _BEFORE_CUTTING * _affordable_characters(texts, n_classes, seconds) / n_folds
    total = min(total, _MOST_CHARACTERS)
    kinds = gram_kinds(texts, characters_each(texts, total))
    return kinds, min(_MOST_WEIGHTS // n_classes, _MOST_COLUMNS)


def _affordable_characters(texts: Sequence[str], n_classes: int, seconds: float) -> float:
    """A character of Chinese brings many more n-grams than one of English, so a sample is cut."""
    starts = [text[:_LONGEST_SAMPLE] for text in texts[:: ceil(len(texts) / 2000)]]
    sample = starts[:: sum(map(len, starts)) // _SAMPLED_CHARACTERS + 1]
    kind = gram_kinds(texts, _MOST_CHARACTERS)[-1]
    grams = Grams(sample, kind.analyzer, kind.ngram_range)
    n_grams = len(grams.keys)
    entries = grams.count(np.arange(n_grams), n_grams).nnz + _NEW_GRAM * n_grams
    # A fit reads each entry once to weigh it, and again for every sixteen classes.
    readings = (1 + ceil(n_classes / CLASSES_AT_ONCE)) * (entries + 1) / (sum(map(len, sample)) + 1)
    return _READINGS_A_SECOND * seconds / readings


def characters_each(texts: Sequence[str], total: float) -> int:
    """The most characters of each text that keep all of them together within `total`."""
    lengths = np.sort([len(text) for text in texts])
    shares = (total - lengths.cumsum() + lengths) / np.arange(len(lengths), 0, -1)
    return int(shares[shares < lengths][0] if (shares < lengths).any() else total)
