"""The arrays that the kernel works on, grouped as they travel."""

from typing import Any, NamedTuple

import numpy as np

from fasttune.trees.columns import RankedColumns


def _record(whole: str, real: str = "") -> np.dtype:
    fields = [(name, np.int64) for name in whole.split()]
    return np.dtype(fields + [(name, np.float64) for name in real.split()], align=True)


# scikit-learn's parameters, as numbers. Sorted, settings that may give one tree stand together.
SETTING = _record(
    "criterion is_random max_features min_leaf min_split max_depth",
    "min_weight min_decrease ccp_alpha",
)
# A node's rows are work.rows[start : start + size], and carry its `stamp`. Nodes with one
# `identity` hold the same rows, in whichever tree. `width` is that of its histograms' bins.
NODE = _record("start size depth parent n_constant stamp identity width", "impurity")
# The best cut at a node that another tree has reached, and the rows on its smaller side.
KNOWN_NODE = _record("identity min_leaf n_smaller", "proxy")
KNOWN_CHILDREN = _record("key sides identity")
# For pruning: a node's cost as a leaf and as a branch, and the `weakest` link in that branch.
LINK = _record("n_leaves weakest", "as_leaf as_branch alpha")

ROW = 2**32 - 1


class Cut(NamedTuple):
    """A split on one feature."""

    proxy: float  # scikit-learn's stand-in for the fall in impurity
    threshold: float
    n_left: int
    first_right: int  # the first rank that goes right
    gaps_left: bool


NO_CUT = Cut(-np.inf, 0.0, 0, 0, False)
CONSTANT = Cut(np.nan, 0.0, 0, 0, False)


class TreeSample(NamedTuple):
    """What one tree learns from. Rows of weight 0 are left out."""

    targets: np.ndarray  # numbers, or classes counted from 0
    weights: np.ndarray
    n_classes: int  # 0 for regression
    total_weight: float
    is_whole: bool  # all sums are whole numbers, so that their order does not matter
    identity: int
    seed: int


class GrownTree(NamedTuple):
    """Node 0 is the root, and a right child follows its sibling."""

    nodes: np.ndarray
    left: np.ndarray  # 0 at a leaf
    feature: np.ndarray
    threshold: np.ndarray
    gaps_left: np.ndarray
    cells: np.ndarray  # where the queries' cells start for that feature and side for gaps
    sums: np.ndarray  # for each node, its weight, then each class's, or else Σwy and Σwy²
    n_sums: int
    order: np.ndarray  # the nodes as scikit-learn numbers them
    links: np.ndarray


class Workspace(NamedTuple):
    """One thread's scratch space."""

    rows: np.ndarray  # when sorted, a row has its rank in the upper half of its word
    stamps: np.ndarray
    pending: np.ndarray
    generator: np.ndarray
    features: np.ndarray  # in the order that the draws so far have left
    constants: np.ndarray
    picked: np.ndarray  # rows, with their ranks in `keys`
    keys: np.ndarray
    spare: np.ndarray  # stands in for a column that is not in the table
    waiting: np.ndarray  # parts that are yet to be sorted
    left_sums: np.ndarray
    shares: np.ndarray  # what each row adds to a bin: see `histograms.PAIR`
    node_bin: np.ndarray  # all the node's rows
    left_bin: np.ndarray
    bins: np.ndarray
    bin_ranks: np.ndarray
    all_ranks: np.ndarray
    bin_proxies: np.ndarray
    used: np.ndarray  # a bit set of ranks, and for each word the number of bits before it
    used_before: np.ndarray
    x_log_x: np.ndarray
    known_nodes: np.ndarray
    known_proxies: np.ndarray  # for each of those nodes, each feature's best
    known_children: np.ndarray
    next_identity: np.ndarray
    leaves: np.ndarray  # for each query
    active: np.ndarray  # the queries that have not reached a leaf
    query: np.ndarray  # a sparse one, written out


class Queries(NamedTuple):
    """Rows to predict: compressed sparse rows, or else every cell, column by column.

    If there are gaps, a copy follows in which they are -inf, for the nodes that send them left.
    """

    n_rows: int
    values: np.ndarray
    features: np.ndarray
    starts: np.ndarray
    is_sparse: bool
    copy_start: int


def empty_tree(n_rows: int, n_classes: int) -> GrownTree:
    most, n_sums = 2 * n_rows, n_classes + 1 if n_classes else 3
    kinds = {"nodes": NODE, "links": LINK, "threshold": float, "gaps_left": np.uint8, "cells": int}
    kinds |= dict.fromkeys(["left", "feature", "order"], np.int32)
    arrays = {name: np.empty(most, kind) for name, kind in kinds.items()}
    return GrownTree(sums=np.empty(most * n_sums), n_sums=n_sums, **arrays)


def empty_workspace(columns: RankedColumns, n_sums: int, n_queries: int) -> Workspace:
    n_rows, n_features = columns.n_rows, columns.n_features
    room = n_rows + 64  # for a vector that is read past the last row
    n_known = 2 ** min(8 * n_rows, 2**20 // n_features).bit_length()
    weights = np.arange(4.0 * room)
    sizes: list[tuple[str, int, Any]] = [
        ("rows picked pending", room, np.int64),
        ("stamps keys bin_ranks used_before", room, np.int32),
        ("features constants", n_features, np.int32),
        ("leaves active", n_queries, np.int32),
        ("generator next_identity", 1, np.int64),
        ("node_bin left_bin", n_sums, np.int64),
        ("shares", 2 * room, np.int64),
        ("bins", room * n_sums, np.int64),
        ("used", room // 64 + 1, np.int64),
        ("waiting", 3 * 64, np.int64),
        ("spare", n_rows, columns.table.dtype),
        ("query", n_features, np.float32),
        ("left_sums", n_sums, float),
        ("bin_proxies", room, float),
        ("known_proxies", n_known * n_features, float),
        ("known_nodes", n_known, KNOWN_NODE),
        ("known_children", n_known, KNOWN_CHILDREN),
    ]
    return Workspace(
        all_ranks=np.arange(room, dtype=np.int32),
        x_log_x=weights * np.log(np.maximum(weights, 1)),
        **{name: np.zeros(size, kind) for names, size, kind in sizes for name in names.split()},
    )
