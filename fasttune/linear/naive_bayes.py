"""How much likelier each n-gram is inside a class than outside it, for sixteen classes at once."""

import numpy as np
from scipy import sparse

from fasttune.compiling import kernel
from fasttune.linear.lanes import CLASSES_AT_ONCE
from fasttune.linear.solver import class_sums

_MARGIN = 0.25  # for each unit of log-odds, which puts them on about the scale of an SVM's


def column_scales(
    present: sparse.csr_array,
    members: np.ndarray,
    frequencies: np.ndarray,
    power: float,
    smoothing: float,
) -> np.ndarray:
    """The `scales` for `solve`. They average 1, so that C keeps its meaning.

    The first columns are n-grams, held by `frequencies` texts each. Any others get 1.
    """
    scales, totals = class_sums(present, members), frequencies.astype(np.float32)
    of_grams, shares = scales[: len(totals)], _shares(members)
    _log_ratios(of_grams, totals, shares, 1 - shares, smoothing)
    np.abs(of_grams, out=of_grams)
    of_grams **= np.float32(2 * power)
    of_grams *= totals.sum() / (totals @ of_grams).clip(1e-6)
    scales[len(totals) :] = 1
    return scales


def naive_bayes_weights(
    X: sparse.csr_array, members: np.ndarray, totals: np.ndarray, alpha: float
) -> np.ndarray:
    """`totals` are the sums of X's columns, of which the last is the intercept's."""
    weights, shares = class_sums(X, members), _shares(members)
    of_grams, intercept, totals = weights[:-1], totals[-1] / len(members), totals[:-1]
    inside = ((np.ones_like(totals) @ of_grams + 1e-3) / (totals.sum() + 2e-3)).clip(1e-6, 1 - 1e-6)
    _log_ratios(of_grams, totals, inside, 1 - inside, alpha)
    weights[-1] = np.log(shares / (1 - shares)) / intercept
    weights *= _MARGIN
    return weights


def _shares(members: np.ndarray) -> np.ndarray:
    return ((members.sum(axis=0) + 0.01) / (len(members) + 0.02)).clip(1e-6, 1 - 1e-6)


def _log_ratios(
    sums: np.ndarray, totals: np.ndarray, inside: np.ndarray, outside: np.ndarray, smoothing: float
) -> None:
    """In place. Each side's sum is divided by that side's share, and then smoothed.

    An n-gram that was never seen so gets 0, however small the class.
    """
    _ratios(sums, totals, 1 / inside, 1 / outside, np.float32(smoothing))
    np.log(sums, out=sums)


@kernel
def _ratios(
    sums: np.ndarray, totals: np.ndarray, inside: np.ndarray, outside: np.ndarray, smoothing: float
) -> None:
    for column in range(len(totals)):
        for lane in range(CLASSES_AT_ONCE):
            own = sums[column, lane]
            rest = max(totals[column] - own, np.float32(0))
            sums[column, lane] = (own * inside[lane] + smoothing) / (
                rest * outside[lane] + smoothing
            )
