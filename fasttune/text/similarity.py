"""The package's one BM25 formula, its one order of summing, and its one order of neighbours.

With x = k1·(1 − b + b·L) for a document of relative length L, the paper's equation 2 is

    (k1 + 1) · Σ_v A_v · v / (v + x)

where A_v sums query count × idf over the shared words that the document holds v times. BM25+
and BM25L are the same sum with other constants, plus a multiple of Σ_v A_v: see `Constants`.
"""

from typing import Any, NamedTuple

import numpy as np

from fasttune.compiling import inlined
from fasttune.text.index import Documents
from fasttune.text.lanes import convert, reinterpret, rint

QUANTUM = 2.0**-30
# The key of an empty place in a list of neighbours: similarity −∞, row −1.
NO_NEIGHBOUR = -0x7F800001 << 32
# Each variant's delta, as Lv and Zhai recommend it.
DEFAULT_DELTA = {"bm25": 0.0, "bm25+": 1.0, "bm25l": 0.5}


class Constants(NamedTuple):
    """The similarity is scale · Σ A_v · v / (v + x) + bonus · Σ A_v, for x = k·(1 − b + b·L)."""

    k: float
    b: float
    scale: float
    bonus: float


def constants_of(k1: float, b: float, variant: str = "bm25", delta: Any = None) -> Constants:
    """Settings that differ only in what has no effect get equal constants."""
    k1, b = float(k1), float(b if k1 else 0)
    delta = DEFAULT_DELTA[variant] if delta is None or variant == "bm25" else float(delta)
    if variant != "bm25l":
        return Constants(k1, b, k1 + 1, delta)
    if not k1:
        return Constants(0.0, b, 1.0, 0.0)
    # BM25L's (c + δ) / (k1 + c + δ), with c = v / (1 − b + b·L), in partial fractions.
    k = k1 + delta
    return Constants(k, b, (k1 + 1) * (k1 / k), (k1 + 1) * (delta / k))


class Overlap(NamedTuple):
    """Room for what a query shares with one document; as long as the longest document, plus 1."""

    counts: np.ndarray  # v
    weights: np.ndarray  # A_v


@inlined
def find_overlap(query_weights: np.ndarray, documents: Documents, row: int, out: Overlap) -> int:
    """Write each v and its A_v, and return how many there are. If none, the first A_v is 0.

    `query_weights` holds query count × idf for every term, so 0 for those not in the query.
    """
    size = 0
    count = weight = 0.0
    for entry in range(np.uint64(documents.starts[row]), np.uint64(documents.starts[row + 1])):
        if documents.counts[entry] != count:
            out.counts[size], out.weights[size] = count, weight
            size += weight != 0
            count, weight = documents.counts[entry], 0.0
        weight += query_weights[documents.terms[entry]]
    out.counts[size], out.weights[size] = count, weight
    return size + (weight != 0)


@inlined
def damping(k1: float, b: float, relative_length: float) -> float:
    """x, the count at which a word earns half of the most that it can."""
    return k1 * (1 - b + b * relative_length)


@inlined
def share(count: float, weight: float, x: float) -> float:
    """One term of the sum over v. Add them in the order of `find_overlap`, starting from 0."""
    return weight * count / (count + x)


@inlined
def rounded(similarity: float) -> np.float32:
    """Rounded so that the last bits of a sum do not decide a tie."""
    return convert(rint(similarity / QUANTUM) * QUANTUM + 0.0, np.float32)


@inlined
def finish(total: float, k1: float) -> np.float32:
    """Plain BM25's similarity, from the sum of its shares."""
    return rounded((k1 + 1) * total)


@inlined
def rank_key(similarity: np.float32, row: int) -> np.int64:
    """An integer that is larger for the nearer neighbour: more similar, or else the earlier row."""
    bits = convert(reinterpret(convert(similarity, np.float32), np.int32), np.int64)
    return ((bits ^ ((bits >> 31) & 0x7FFFFFFF)) << 32) | (0xFFFFFFFF - np.int64(row))


@inlined
def key_row(key: np.int64) -> np.int32:
    """The training row in a `rank_key`, or in an array of them."""
    return np.int32(~key)


@inlined
def key_similarity(key: np.int64) -> np.float32:
    """The similarity in a `rank_key`, or in an array of them."""
    return reinterpret(convert((key >> 32) ^ ((key >> 63) & 0x7FFFFFFF), np.int32), np.float32)
