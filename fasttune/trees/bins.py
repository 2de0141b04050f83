"""A table in XGBoost's bins, and the arrays in which its trees are grown."""

from typing import NamedTuple

import numpy as np

from fasttune.compiling import aligned_zeros

# XGBoost's parameters under its own names, and in its own precision.
BOOSTER = np.dtype(
    [("max_depth", "i4")]
    + [(name, "f4") for name in ("learning_rate", "min_split_loss", "min_child_weight")]
    + [(name, "f4") for name in ("reg_lambda", "reg_alpha", "subsample", "colsample_bytree")]
)
# A node's rows are a run of `rows`: those that the tree learns from. Its riders, a run further
# on, only follow them to a leaf. `g` and `h` are its sums of gradients and Hessians.
OPEN_NODE = np.dtype(
    [(name, "i8") for name in ("start", "size", "riders", "n_riders", "depth", "n_features")]
    + [("g", "f8"), ("h", "f8")]
)


class BinnedRows(NamedTuple):
    """The training rows, followed by those to predict. All features' bins are numbered in one run.

    A training row's `entries` name its bins. Those of each feature's most common bin come last.
    """

    n_training: int
    n_rows: int
    n_features: int
    n_bins: int
    is_complete: bool  # no training value is missing
    first_bins: np.ndarray  # for each feature, and one more
    common_bins: np.ndarray  # -1 where no bin is common enough to be worth it
    table: np.ndarray  # column by column: 0 for a gap, and else the feature's bins from 1 on
    entries: np.ndarray
    starts: np.ndarray
    commons_start: np.ndarray


class Histograms(NamedTuple):
    """One thread's scratch space. Each open node has a stretch of `features` to `sums`."""

    nodes: np.ndarray
    features: np.ndarray  # those that may still split the node
    ends: np.ndarray  # where each one's `bins` end
    bins: np.ndarray  # those that are not known to be empty
    sums: np.ndarray  # g and h for each of them
    totals: np.ndarray  # g and h for every bin, while rows are added up
    pairs: np.ndarray  # g and h for each training row
    rows: np.ndarray
    spare: np.ndarray
    chosen: np.ndarray  # the features that this tree may use
    twister: np.ndarray


def bin_rows(X: np.ndarray, n_training: int, starts: np.ndarray, edges: np.ndarray) -> BinnedRows:
    """`starts` and `edges` are XGBoost's quantile cuts, in which each feature's first is -inf."""
    n_rows, n_features = X.shape
    starts = starts.astype(np.int64)
    first_bins, common_bins = starts - np.arange(n_features + 1), np.full(n_features, -1)
    table = np.empty((n_features, n_rows), np.uint16)
    for feature, (column, values) in enumerate(zip(table, X.T, strict=True)):
        own = edges[starts[feature] : starts[feature + 1]]
        column[:] = np.where(np.isnan(values), 0, own.searchsorted(values, "right"))
        counts = np.bincount(column[:n_training].clip(max=len(own) - 1, out=column[:n_training]))
        if not counts[0] and 4 * counts.max() > n_training:
            common_bins[feature] = first_bins[feature] + counts.argmax() - 1
    cells = table[:, :n_training].T
    bins = (cells + (first_bins[:-1] - 1).astype(np.int32)).astype(np.uint16, order="C")
    is_common = bins == common_bins
    is_rare = (cells > 0) & ~is_common
    ends = np.cumsum(np.count_nonzero(cells, axis=1))
    return BinnedRows(
        *(n_training, n_rows, n_features, int(first_bins[-1]), bool(cells.all())),
        first_bins=first_bins,
        common_bins=common_bins,
        table=table.ravel(),
        entries=np.hstack([bins, bins])[np.hstack([is_rare, is_common])],
        starts=np.append(0, ends),
        commons_start=ends - is_common.sum(axis=1),
    )


def empty_histograms(data: BinnedRows, max_depth: int) -> Histograms:
    n_open = max_depth + 1
    return Histograms(
        nodes=np.zeros(n_open, OPEN_NODE),
        features=np.zeros(n_open * data.n_features, np.int32),
        ends=np.zeros(n_open * data.n_features, np.int32),
        bins=np.zeros(n_open * data.n_bins, np.uint16),
        sums=aligned_zeros(2 * n_open * data.n_bins),
        totals=aligned_zeros(2 * data.n_bins),
        pairs=aligned_zeros(2 * data.n_training),
        rows=np.zeros(data.n_rows, np.int32),
        spare=np.zeros(data.n_rows, np.int32),
        chosen=np.zeros(data.n_features, np.int32),
        twister=np.zeros(625, np.int64),
    )
