"""Scores averaged over nearby settings, so that a broad hill outranks one lucky setting."""

from collections.abc import Callable

import numpy as np
import pandas as pd

# For each parameter, a scale on which like steps change the model alike, and how far along it
# a setting's neighbours lie. A coarse grid has none so near, and its scores stay as they are.
_REACH: dict[str, tuple[Callable[[np.ndarray], np.ndarray], float]] = {
    "k1": (lambda k1: np.log(k1 + 0.1), 0.75),
    "b": (np.asarray, 0.26),
    "n_neighbors": (np.log, 0.6),
}


def smooth_scores(settings: pd.DataFrame, scores: np.ndarray) -> np.ndarray:
    """For each row of `settings`, the mean of the scores near it, its own counting most.

    Rows are neighbours only if they agree in every column that has no scale.
    """
    others = settings.drop(columns=[*_REACH])
    groups = others.groupby([*others], dropna=False, sort=False).ngroup().to_numpy()
    axes = [np.unique(settings[name].to_numpy(float), return_inverse=True) for name in _REACH]
    cells = groups, *(places for _, places in axes)
    # Sums are taken below the best score, so that equal scores stay exactly equal at the top.
    best = scores.max()
    totals = np.zeros((2, *(places.max() + 1 for places in cells)))
    np.add.at(totals[0], cells, scores - best)
    np.add.at(totals[1], cells, 1)
    for axis, ((scale, reach), (values, _)) in enumerate(
        zip(_REACH.values(), axes, strict=True), start=2
    ):
        totals += _sum_within(totals, axis, scale(values), reach)
    return best + (totals[0][cells] / totals[1][cells]).round(12)


def _sum_within(totals: np.ndarray, axis: int, places: np.ndarray, reach: float) -> np.ndarray:
    running = np.cumulative_sum(totals, axis=axis, include_initial=True)
    first, last = places.searchsorted(places - reach), places.searchsorted(places + reach, "right")
    return running.take(last, axis) - running.take(first, axis)
