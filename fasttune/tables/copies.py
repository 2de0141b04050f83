"""Rows that are copies of one another, and so must stay on one side of a split.

Copies share a number. The numbers follow hashes of the rows, so the order of the rows does not
change a split. Everything here takes about linear time.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import sparse

from fasttune.tables.columns import Columns, Table

_FEWEST_ORIGINALS = 10  # Fewer different rows are the few values that the columns can take.
_LONG_TEXT, _SHORT_TEXT = 12, 8  # different words
_LEAST_OVERLAP = 0.7
_FULL_WEIGHT = 2  # the idf of a word in one text of seven; rarer words weigh no more
_BANDS, _HASHES_IN_BAND = 10, 3
_FORM_LETTER_SHARE = 1 / 8
_PAIRS_AT_ONCE = 20_000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def find_copies(table: Table, columns: Columns) -> np.ndarray | None:
    """A number for each row, from 0, that its copies share. None for a table without copies."""
    if columns.layout == "sparse":
        return _copies_in_matrix(table.wide)
    values = list(columns.values(table).values())
    by_values = _copies_by_values(values) if values else None
    if not columns.has_text:
        return by_values
    by_text = number_texts(table.raw if columns.layout == "texts" else None, table.wide)
    return by_text if by_values is None else _linked(by_text, by_values)


def number_texts(texts: list[str] | None, counts: sparse.csr_array) -> np.ndarray:
    """One number per row, shared by texts with the same words, or long ones with nearly the same.

    Texts with no words must match as typed, and blank ones match nothing.
    """
    hashes = counts.astype(np.uint64) @ _salts(counts.shape[1])
    wordless = np.flatnonzero(np.diff(counts.indptr) == 0)
    typed = [texts[row].strip().encode(errors="replace") if texts else b"" for row in wordless]
    hashes[wordless] = np.where(
        [not text for text in typed],
        wordless.astype(np.uint64),
        pd.util.hash_array(np.array(typed, object)),
    )
    _, first, numbers = np.unique(hashes, return_index=True, return_inverse=True)
    sets = _components(len(first), *_near_pairs(counts[first]))[numbers]
    # Texts that share a footer or a form are told apart by their few other words. So large a set
    # could never be held out.
    is_form = np.bincount(sets)[sets] > max(_FORM_LETTER_SHARE * len(sets), _FEWEST_ORIGINALS)
    return _numbered(np.where(is_form, len(first) + numbers, sets))


def _near_pairs(counts: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of texts that share most of their words, where common words count for little."""
    frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
    weights = np.log((counts.shape[0] + 1) / frequencies.clip(1)).clip(max=_FULL_WEIGHT)
    rows = np.flatnonzero(np.diff(counts.indptr) >= _SHORT_TEXT)
    if len(rows) < 2:
        return rows[:0], rows[:0]
    words = counts[rows].astype(bool)
    first, second = _likely_pairs(words, np.where(frequencies > 1, weights, 0))
    totals, recurring = words @ weights, words @ (frequencies > 1).astype(int)
    is_long, is_near = np.diff(words.indptr) >= _LONG_TEXT, np.zeros(len(first), bool)
    for start in range(0, len(first), _PAIRS_AT_ONCE):
        some = slice(start, start + _PAIRS_AT_ONCE)
        a, b = first[some], second[some]
        both = words[a].multiply(words[b])
        shared = both @ weights
        overlaps = shared >= _LEAST_OVERLAP * (totals[a] + totals[b] - shared)
        # A shorter text must match but for words that occur nowhere else, such as order numbers.
        is_twin = np.diff(both.indptr) == np.maximum(recurring[a], recurring[b])
        is_near[some] = overlaps & (is_twin | (is_long[a] & is_long[b]))
    return rows[first[is_near]], rows[second[is_near]]


def _likely_pairs(words: sparse.csr_array, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Candidates by MinHash: at most one for each text and band, however many texts are alike.

    Each word draws a waiting time at the rate of its weight. Two texts have the same earliest word
    with a chance equal to their weighted overlap.
    """
    random, n_texts = np.random.default_rng(0), words.shape[0]
    indices = words.indices.astype(np.intp)
    earliest = np.empty((_BANDS * _HASHES_IN_BAND, n_texts), np.float32)
    for hashes in earliest:
        waits = (random.exponential(size=len(weights)) / weights.clip(1e-9)).astype(np.float32)
        np.minimum.reduceat(waits.take(indices), words.indptr[:-1], out=hashes)
    bands = np.split(earliest.view(np.uint32), _BANDS)
    keys = [_row_hashes(band) >> np.uint64(32) for band in bands]
    signatures, pairs = earliest.T.copy(), []
    for key, next_key in zip(keys, [*keys[1:], keys[0]], strict=True):
        # Within a bucket, texts that agree in the next band too come side by side.
        order = np.argsort(key << np.uint64(32) | next_key, kind="stable")
        same = key[order[1:]] == key[order[:-1]]
        a, b = order[:-1][same], order[1:][same]
        alike = (signatures[a] == signatures[b]).mean(axis=1) >= _LEAST_OVERLAP - 0.25
        pairs.append((np.minimum(a, b) * n_texts + np.maximum(a, b))[alike])
    return np.divmod(np.unique(np.concatenate(pairs)), n_texts)


def _copies_by_values(columns: list[np.ndarray]) -> np.ndarray | None:
    """Equal rows, unless they are equal by chance, as among a few yes-or-no columns.

    New rows will agree with those too. Shuffling each column shows how many chance would give.
    """
    n_rows = len(columns[0])
    rest = [values for values in columns if not _may_name_rows(values)]
    if 0 < len(rest) < len(columns):
        numbers = _numbered(_row_hashes(rest))
        repeats = n_rows - numbers.max() - 1
        if repeats and n_rows - _different_by_chance(rest) < min(repeats / 3, n_rows / 10):
            return numbers
    numbers = _numbered(_row_hashes(columns))
    different = numbers.max() + 1
    if not _FEWEST_ORIGINALS <= different < n_rows:
        return None
    if any(map(_is_continuous, columns)):
        return numbers
    by_chance = _different_by_chance(columns)
    is_unlikely = by_chance > 0.9 * n_rows or (
        by_chance > n_rows / 4 and different < by_chance / 1.3
    )
    return numbers if is_unlikely else None


def _may_name_rows(values: np.ndarray) -> bool:
    """Whole numbers, dates or codes that hardly ever recur: a copy may have been given its own."""
    for some in (values[:100], values):
        if (some % 1).any() or len(pd.unique(some)) < 0.95 * len(some):
            return False
    return True


def _is_continuous(values: np.ndarray) -> bool:
    return bool((values % 1 > 0).any()) and len(pd.unique(values)) >= _FEWEST_ORIGINALS


def _different_by_chance(columns: list[np.ndarray]) -> int:
    # Sorting first makes the answer the same for any order of the rows.
    shuffle = np.random.default_rng(0).permutation
    return len(pd.unique(_row_hashes(shuffle(np.sort(values)) for values in columns)))


def _copies_in_matrix(matrix: sparse.csr_array) -> np.ndarray | None:
    entries = _row_hashes([matrix.indices, matrix.data])
    hashed = sparse.csr_array((entries, matrix.indices, matrix.indptr), matrix.shape)
    numbers = _numbered(hashed @ np.ones(matrix.shape[1], np.uint64))
    n_rows, different = len(numbers), numbers.max() + 1
    # A few one-hot columns have few patterns.
    is_rich = matrix.nnz >= 3 * n_rows and (matrix.shape[1] >= 50 or different >= n_rows / 5)
    is_rich = is_rich or _is_continuous(matrix.data)
    return numbers if is_rich and _FEWEST_ORIGINALS <= different < n_rows else None


def _salts(size: int) -> np.ndarray:
    return np.random.default_rng(0).integers(2**64, size=size, dtype=np.uint64)


def _row_hashes(columns: Iterable[np.ndarray]) -> np.ndarray:
    hashes = np.zeros(1, np.uint64)
    for values in columns:
        if values.dtype.kind == "f":  # Equal values must have equal bits.
            values = np.where(np.isnan(values), np.inf, values + 0.0)
        hashes = hashes * _MIXER + pd.util.hash_array(values)
    return hashes


def _numbered(keys: np.ndarray) -> np.ndarray:
    return np.unique(keys, return_inverse=True)[1]


def _components(size: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of `size` things, the number of the set that these pairs link it into."""
    if not len(first):
        return np.arange(size)
    from scipy.sparse.csgraph import connected_components

    links = sparse.coo_array((np.ones(len(first), bool), (first, second)), (size, size))
    return connected_components(links, directed=False)[1]


def _linked(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Numbers that rows share if either numbering links them."""
    offset = first.max() + 1
    return _numbered(_components(offset + second.max() + 1, first, offset + second)[first])
