"""Gradient boosting of many quick, randomised trees, each of which scores every class."""

from itertools import pairwise
from math import ceil
from typing import Any

import numpy as np

from fasttune.bandit.learners.base import ScoringLearner
from fasttune.bandit.learners.complete_trees import CompleteTrees
from fasttune.bandit.learners.levels import LAST_CODE, Limits, fill_leaves, grow_levels
from fasttune.sweeps.protocol import Predictor, Setting, register_sweep


class BoostedTrees(ScoringLearner):
    """Log loss, by Newton's steps. A tree's tests are chosen on a draw of the columns.

    A column has `n_bins` bins, a power of two up to 256, whose edges shift at random from level
    to level. Few bins are quick to search, and their shifts smooth the model as a forest's draws
    do. With more than three outputs, tests are chosen on three random mixtures of their slopes
    (Iosipoi and Vakhrushev, 2022). `symmetric` trees have one test for each level, as in CatBoost.
    """

    def __init__(
        self,
        n_rounds: int = 300,
        *,
        learning_rate: float = 0.1,
        depth: int = 6,
        symmetric: bool = True,
        n_bins: int = 8,
        column_share: float = 0.4,
        penalty: float = 0.5,
        random_state: int | None = None,
    ) -> None:
        self.n_rounds = n_rounds
        self.learning_rate = learning_rate
        self.depth = depth
        self.symmetric = symmetric
        self.n_bins = n_bins
        self.column_share = column_share
        self.penalty = penalty
        self.random_state = random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.proba_of(self.arrays_.sums(X))

    def _learn(self, X: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> CompleteTrees:
        if not (1 <= self.depth <= 16 and self.n_bins in 2 ** np.arange(1, 9)):
            raise ValueError("depth must be from 1 to 16, and n_bins a power of two up to 256.")
        codes, thresholds = map(np.array, zip(*map(_coded, X.T), strict=True))
        truth, n_leaves = np.ascontiguousarray(targets.T), 2**self.depth
        shares = (truth.sum(axis=1, dtype=float) + 0.5) / (len(X) + 1)
        start = np.log(shares if self.compete_ else shares / (1 - shares))
        scores = start.astype(np.float32)[:, None].repeat(len(X), axis=1)
        columns = np.zeros((self.n_rounds, n_leaves), np.uint32)
        cuts = np.zeros((self.n_rounds, n_leaves), np.uint8)
        values = np.empty((self.n_rounds, len(start), n_leaves))
        bin_bits = 9 - int(self.n_bins).bit_length()
        limits = Limits(bin_bits, np.float32(self.penalty), bool(self.symmetric))
        step = float(self.penalty), float(self.learning_rate)
        shape = self.depth, max(2, ceil(self.column_share * len(codes)))
        for tree in range(self.n_rounds):
            draws = np.divmod(rng.integers(len(codes) << bin_bits, size=shape), 2**bin_bits)
            proba = self.chances(scores)
            slopes, curvatures = truth - proba, proba * (1 - proba)
            sketch = _sketch(slopes, curvatures, rng)
            places = grow_levels(codes, sketch, *draws, limits, columns[tree], cuts[tree])
            fill_leaves(places, slopes, curvatures, *step, values[tree], scores)
        nodes = 2 ** np.arange(self.depth) if self.symmetric else np.arange(1, n_leaves)
        columns, cuts = columns.take(nodes, axis=1), cuts.take(nodes, axis=1)
        return CompleteTrees(columns, thresholds[columns, cuts], values, start)


@register_sweep(BoostedTrees, parameters=["n_rounds"], multilabel=True)
def sweep_rounds(booster: BoostedTrees, settings: list[Setting], X: Any, y: Any) -> Predictor:
    """Fewer rounds are the first trees of more."""
    rounds = [setting["n_rounds"] for setting in settings]
    trees = booster.set_params(n_rounds=max(rounds)).fit(X, y).arrays_

    def predictor(X: Any, method: str) -> list[np.ndarray]:
        sums: dict[int, Any] = {0: 0}
        for done, end in pairwise(sorted({0, *rounds})):
            sums[end] = sums[done] + trees.between(done, end).sums(X)
        return [booster.proba_of(sums[end]) for end in rounds]

    return predictor


def _coded(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's code, and for each code the largest value that has it or a lower one.

    A column of few values has them spread over all the codes, so that wide bins tell them apart.
    """
    values, places, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(values) > LAST_CODE + 1:
        # Some codes go by value and not by row, so that a rare tail has codes of its own.
        ranks = 0.75 * (counts.cumsum() - counts) / len(column)
        ranks += 0.25 * np.arange(len(values)) / len(values)
        codes = (ranks * (LAST_CODE + 1)).astype(int)
    else:
        codes = np.arange(len(values)) * LAST_CODE // max(len(values) - 1, 1)
    halfway = values[:-1] / 2 + values[1:] / 2
    edges = np.append(np.where(halfway < values[1:], halfway, values[:-1]), np.float32(np.inf))
    last_values = codes.searchsorted(np.arange(LAST_CODE + 1), "right") - 1
    return codes.astype(np.uint8)[places], edges[last_values]


def _sketch(slopes: np.ndarray, curvatures: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row, three slopes and a curvature."""
    n_outputs = len(slopes)
    sketch = np.zeros((slopes.shape[1], 4), np.float32)
    if n_outputs > 3:
        slopes = rng.standard_normal((3, n_outputs), np.float32) @ slopes
    for lane, slope in enumerate(slopes):
        sketch[:, lane] = slope
    sketch[:, 3] = curvatures.sum(axis=0) / min(n_outputs, 2)
    return sketch
