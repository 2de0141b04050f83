"""The postings, and the walk that adds up each document's two sums for `bounds`.

Block j holds the positions j, j + blocks, j + 2·blocks, ..., so that the blocks' largest sums are
taken down columns, which the compiler vectorises. Position i has its sums at 2i and 2i + 1.
"""

from typing import NamedTuple

import numpy as np

from fasttune.compiling import aligned_zeros, inlined, kernel
from fasttune.text.bounds import Blocks, Points, Posted, make_blocks, x_range
from fasttune.text.index import Documents, Index

# Raising a factor keeps the bound valid, and a positive sum marks a document as related.
_SMALLEST_FACTOR = 1e-10
# A term in more than this share of the documents is cheaper to add to every position.
_COMMON = 0.1
# With fewer postings than this share, a query revisits them and spares two passes over all sums.
_LIGHT = 0.6 * _COMMON  # It must stay under _COMMON, since a common term has no postings.
_SIGNED_TERMS = 12


class Postings(NamedTuple):
    """For each term, the documents that hold it, shortest first, and what it adds to their sums."""

    starts: np.ndarray  # (terms + 1,)
    positions: np.ndarray  # (entries,) uint32
    factors: np.ndarray  # (2 × entries,) float32: (1 + x) · v/(v + x) at x_low and x_high
    common_row: np.ndarray  # (terms,) a common term's row in `common`, or -1; it has no entries
    common: np.ndarray  # (common terms, block size, 2 × blocks) factors, as a float32's upper half
    row_at: np.ndarray  # (positions,) the training row, or -1 for padding
    least_count: float  # or 1, if that is less


class Sums(NamedTuple):
    """What `walk` writes. Each thread has its own."""

    query_weights: np.ndarray  # (terms,) query count × idf
    pairs: np.ndarray  # (2 × positions,) each document's sums at x_low and x_high
    by_member: np.ndarray  # the same memory, as (block size, 2 × blocks)
    maxima: np.ndarray  # (2 × blocks,)
    maximum_bits: np.ndarray  # the same memory, as integers
    common_rows: np.ndarray  # the query's common terms
    common_weights: np.ndarray
    negative_rows: np.ndarray  # those of negative idf, then -1
    penalties: np.ndarray


def make_sums(postings: Postings) -> Sums:
    """Room for `walk`."""
    n_common, *shape = postings.common.shape
    by_member, maxima = aligned_zeros(tuple(shape), np.float32), aligned_zeros(shape[1], np.float32)
    return Sums(
        np.zeros(len(postings.common_row)),
        by_member.ravel(),
        by_member,
        maxima,
        maxima.view(np.int32),
        np.empty(n_common + 1, np.int32),
        np.empty(n_common + 1, np.float32),
        np.empty(n_common + 1, np.int32),
        np.empty(n_common + 1),
    )


def arrange(index: Index, points: Points, n_neighbors: int) -> tuple[Blocks, Postings]:
    """Lay an index out for searching at these points."""
    n_rows = len(index.relative_lengths)
    # Larger blocks make fewer to test, but more to look through in each that passes.
    block_size = max(1, int(np.sqrt(n_rows / (4 * n_neighbors + 16))))
    # Whole cache lines, and an odd number of them, so that a block spreads over the cache's sets.
    n_blocks = 8 * (-(-n_rows // (8 * block_size)) | 1)
    by_length = np.full(n_blocks * block_size, -1, np.int32)
    by_length[:n_rows] = np.argsort(index.relative_lengths, kind="stable")
    members = by_length.reshape(n_blocks, block_size)
    ends = members[:, [0, -1]].T
    lengths = np.where(ends < 0, index.relative_lengths.max(), index.relative_lengths[ends])
    blocks = make_blocks(points, lengths[0], *x_range(points, *lengths))
    is_common = index.df > _COMMON * len(by_length)
    starts = np.concatenate([[0], np.cumsum(index.df * ~is_common)]).astype(np.uint64)
    postings = Postings(
        starts,
        np.empty(starts[-1], np.uint32),
        np.empty(2 * starts[-1], np.float32),
        (is_common.cumsum() * is_common - 1).astype(np.int32),
        aligned_zeros((is_common.sum(), block_size, 2 * n_blocks), np.uint16),
        members.T.flatten(),
        float(index.documents.counts.min(initial=1)),
    )
    _post(index.documents, blocks, starts.copy(), postings)
    return blocks, postings


@kernel
def _post(documents: Documents, blocks: Blocks, free: np.ndarray, out: Postings) -> None:
    for block in range(len(blocks.x_low)):
        x_low, x_high = blocks.x_low[block], blocks.x_high[block]
        for member in range(out.common.shape[1]):
            position = member * len(blocks.x_low) + block
            row = out.row_at[position]
            if row < 0:
                return
            start, end = np.uint64(documents.starts[row]), np.uint64(documents.starts[row + 1])
            count = low = high = 1.0
            for entry in range(start, end):
                if documents.counts[entry] != count:
                    count = documents.counts[entry]
                    low, high = _factors(count, x_low, x_high)
                term = documents.terms[entry]
                common = out.common_row[term]
                if common >= 0:
                    out.common[common, member, 2 * block] = _upper_half(low)
                    out.common[common, member, 2 * block + 1] = _upper_half(high)
                else:
                    place = np.int64(free[term])
                    out.positions[place] = position
                    out.factors[2 * place], out.factors[2 * place + 1] = low, high
                    free[term] = place + 1


@inlined
def _factors(count: float, x_low: float, x_high: float) -> tuple[float, float]:
    if count == 1:
        return 1.0, 1.0
    low = (1 + x_low) * count / (count + x_low) + _SMALLEST_FACTOR
    high = (1 + x_high) * count / (count + x_high)
    apart = 1.01 * low + 0.01  # so that a document's two sums are equal only if its counts are 1
    return low, high if high > apart else apart


@inlined
def _upper_half(factor: float) -> np.uint16:
    """The first 16 bits of a float32, rounded up."""
    return np.uint16((np.float32(factor).view(np.uint32) + 0xFFFF) >> 16)


@inlined
def walk(
    index: Index, postings: Postings, queries: Documents, weights: np.ndarray, query: int, out: Sums
) -> bool:
    """Set a query's weights, and add up the sums and their maxima. `clear` undoes it.

    Returns whether the weights were signed, which makes equal sums the sums of the same terms.
    """
    start, end = queries.starts[query], queries.starts[query + 1]
    total, all_positive, n_negative = 0.0, True, 0
    for entry in range(start, end):
        term = queries.terms[entry]
        weight = out.query_weights[term] = weights[entry]
        total += weight
        all_positive &= (weight > 0) | (index.df[term] == 0)
        if weight < 0 and postings.common_row[term] >= 0:
            out.negative_rows[n_negative] = postings.common_row[term]
            out.penalties[n_negative] = -weight * postings.least_count
            n_negative += 1
    out.negative_rows[n_negative] = -1
    is_signed, n_common = all_positive & (end - start <= _SIGNED_TERMS), 0
    for entry in range(start, end):
        term = queries.terms[entry]
        weight = out.query_weights[term]
        weight = _signed(weight, entry - start, total) if is_signed else weight
        factor = np.float32(weight if weight > _SMALLEST_FACTOR else _SMALLEST_FACTOR)
        _add_rare(postings, term, factor, out.pairs)
        out.common_rows[n_common], out.common_weights[n_common] = postings.common_row[term], factor
        n_common += postings.common_row[term] >= 0
    for column in range(len(out.maxima)):
        out.maxima[column] = 0
    if _is_light(postings, index, queries, query):
        _take_maxima(postings, queries, query, out)
    else:
        _add_common(postings, n_common, out)
    return is_signed


@inlined
def _signed(weight: float, place: int, total: float) -> float:
    """The weight, raised a little so that the last bits of a float32 sum have a 1 at `place`."""
    exponent = np.float64(1.01 * total + 1e-3).view(np.int64) >> 52
    last_bit = np.int64((exponent - 23) << 52).view(np.float64)
    step = last_bit * 2**_SIGNED_TERMS
    return np.ceil(weight / step) * step + last_bit * (1 << place)


@inlined
def _add_rare(postings: Postings, term: int, weight: float, pairs: np.ndarray) -> None:
    one, two = np.uint64(1), np.uint64(2)  # Unsigned, so that no index is tested for a sign.
    for entry in range(postings.starts[term], postings.starts[term + 1]):
        place = two * postings.positions[entry]
        low = pairs[place] + weight * postings.factors[two * entry]
        high = pairs[place + one] + weight * postings.factors[two * entry + one]
        pairs[place], pairs[place + one] = low, high


@inlined
def _is_light(postings: Postings, index: Index, queries: Documents, query: int) -> bool:
    n_postings = 0
    for term in queries.terms[queries.starts[query] : queries.starts[query + 1]]:
        n_postings += index.df[term]
    return n_postings < _LIGHT * len(postings.row_at)


@inlined
def _take_maxima(postings: Postings, queries: Documents, query: int, out: Sums) -> None:
    maxima, pairs, n_blocks = out.maxima, out.pairs, np.uint32(len(out.maxima) // 2)
    one, two = np.uint64(1), np.uint64(2)
    for term in queries.terms[queries.starts[query] : queries.starts[query + 1]]:
        for entry in range(postings.starts[term], postings.starts[term + 1]):
            position = postings.positions[entry]
            place, block = two * position, two * np.uint32(position % n_blocks)
            maxima[block] = max(maxima[block], pairs[place])
            maxima[block + one] = max(maxima[block + one], pairs[place + one])


@inlined
def _add_common(postings: Postings, n_common: int, out: Sums) -> None:
    """Add the common terms and take the maxima, a row at a time while it is in the cache."""
    maxima = out.maximum_bits
    for member in range(len(out.by_member)):
        sums = out.by_member[member]
        for i in range(n_common):
            factors, weight = postings.common[out.common_rows[i], member], out.common_weights[i]
            for column in range(len(sums)):
                sums[column] += weight * np.uint32(factors[column] << 16).view(np.float32)
        for column in range(len(sums)):
            # The bits of non-negative floats are in the floats' order, with no NaN to allow for.
            bits = np.float32(sums[column]).view(np.int32)
            maxima[column] = bits if bits > maxima[column] else maxima[column]


@inlined
def look_up(postings: Postings, sums: Sums, position: int, length: float) -> Posted:
    """What `walk` found for the document at a position."""
    n_blocks = np.uint32(len(sums.maxima) // 2)
    member, block = position // n_blocks, position % n_blocks
    penalty, i = 0.0, 0
    while sums.negative_rows[i] >= 0:
        penalty += sums.penalties[i] * (
            postings.common[sums.negative_rows[i], member, 2 * block] > 0
        )
        i += 1
    return Posted(block, length, sums.pairs[2 * position], sums.pairs[2 * position + 1], penalty)


@inlined
def clear(index: Index, postings: Postings, queries: Documents, query: int, sums: Sums) -> None:
    """Make the sums ready for the next query."""
    is_light = _is_light(postings, index, queries, query)
    one, two = np.uint64(1), np.uint64(2)
    for term in queries.terms[queries.starts[query] : queries.starts[query + 1]]:
        sums.query_weights[term] = 0
        if is_light:
            for entry in range(postings.starts[term], postings.starts[term + 1]):
                place = two * postings.positions[entry]
                sums.pairs[place] = sums.pairs[place + one] = 0
    for i in range(0 if is_light else len(sums.pairs)):
        sums.pairs[i] = 0
