"""Kernel ridge regression on the classes, with a distance that is learnt from the rows."""

from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.linalg import cho_factor, cho_solve
from sklearn.utils.extmath import randomized_svd

from fasttune.bandit.array_learners import Distance, KernelExperts, distance_factors, lifted, matern
from fasttune.bandit.learners.base import ScoringLearner

_DIRECTIONS = 64  # Only the widest are shrunk.
_SAMPLE = 1000  # rows that the distance is learnt from
_PROBES = 300  # rows at which slopes are taken
_MIXTURES = 6  # of the outputs, which stand for all of them in those slopes
OVERLAP = 1.5  # how many experts a row serves, on average


class KernelRidge(ScoringLearner):
    """A Matérn kernel, of order 3/2 if `smooth` and else of order 1/2, which is Laplace's.

    `whitening` shrinks the directions in which the rows vary most; 0 leaves them. Each column is
    then weighted by the mean square of a first fit's slope along it, to the power `focus`, as in a
    recursive feature machine (Radhakrishnan and others, 2024).

    A fit takes the cube of its rows. Past `expert_rows`, the rows are clustered, and each cluster's
    *expert* is fitted on that many rows in and around it.
    """

    def __init__(
        self,
        alpha: float = 0.03,
        *,
        bandwidth: float = 0.5,
        smooth: bool = True,
        whitening: float = 0.0,
        focus: float = 0.5,
        expert_rows: int = 2000,
        random_state: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.bandwidth = bandwidth
        self.smooth = smooth
        self.whitening = whitening
        self.focus = focus
        self.expert_rows = expert_rows
        self.random_state = random_state

    def decision_function(self, X: Any) -> np.ndarray:
        sums = self.arrays_.sums(X)
        if self.compete_:
            return sums
        return sums / 2 if self.is_multilabel_ else sums[:, 0] / 2

    def _learn(self, X: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> KernelExperts:
        # Margins run from -1 to 1, and the log-odds of a label or of two classes are twice that.
        targets = (2 * targets - 1) * (1 if self.compete_ else 2)
        start = targets.mean(axis=0)
        distance = self._learn_distance(X[:_SAMPLE], targets[:_SAMPLE] - start, rng)
        vectors = distance.apply(X)
        centres, members = self._cluster(vectors, rng)
        weights = [
            _solve(vectors[rows], targets[rows] - start, self.smooth, self.alpha)
            for rows in members
        ]
        return KernelExperts(
            distance, vectors, centres, members, np.array(weights), start, self.smooth
        )

    def _learn_distance(
        self, X: np.ndarray, targets: np.ndarray, rng: np.random.Generator
    ) -> Distance:
        mean, n_columns = X.mean(axis=0), X.shape[1]
        directions = shrunk = np.zeros((0, n_columns), np.float32)
        if self.whitening:
            seed, centred = int(rng.integers(2**31)), X - mean
            _, lengths, directions = randomized_svd(
                centred, min(*X.shape, _DIRECTIONS), n_iter=2, random_state=seed
            )
            widths = lengths**2 / (np.vdot(centred, centred) / n_columns + 1e-12)
            shrunk = (1 - (1 + self.whitening * widths[:, None]) ** -0.5) * directions
        distance = Distance(mean, directions.T.copy(), shrunk, np.ones(n_columns, np.float32))
        if targets.shape[1] > _MIXTURES:
            targets = targets @ rng.standard_normal((targets.shape[1], _MIXTURES), np.float32)
        whitened, weights = distance.apply(X), distance.scales
        for _ in range(2 if self.focus else 0):
            slopes = _squared_slopes(whitened * _scaled(whitened, weights, 2), targets) * weights**2
            weights = ((slopes + 1e-12) / (slopes.mean() + 1e-12)) ** (self.focus / 2)
        return replace(distance, scales=_scaled(whitened, weights, self.bandwidth))

    def _cluster(self, vectors: np.ndarray, rng: np.random.Generator) -> tuple[Any, np.ndarray]:
        """Each expert's centre, and its rows: those to which no other centre is much nearer."""
        if len(vectors) <= self.expert_rows:
            return vectors[:1], np.arange(len(vectors), dtype=np.int32)[None]
        n_experts = ceil(OVERLAP * len(vectors) / self.expert_rows)
        centres = kmeans2(vectors[: 200 * n_experts], n_experts, 8, minit="points", rng=rng)[0]
        far = _distances(centres, vectors)
        members = (far - far.min(axis=0)).argpartition(self.expert_rows)[:, : self.expert_rows]
        return centres, members.astype(np.int32)


def _scaled(X: np.ndarray, weights: np.ndarray, bandwidth: float) -> np.ndarray:
    """These weights of the columns, scaled so that two rows are about 1 / `bandwidth` apart."""
    spread = np.sqrt(2 * X.var(axis=0) @ weights**2) or 1
    return (weights / (bandwidth * spread)).astype(np.float32)


def _squared_slopes(X: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each column, the mean square of the slope of a fit with Laplace's kernel."""
    near = _distances(X[:_PROBES], X)
    # The kernel has no slope at a row itself, or at its copies.
    pulls = np.exp(-near) / np.maximum(near, 0.01) * (near > 0.01)
    weights = _solve(X, targets, False, 0.03)
    slopes = [pulls @ (w[:, None] * X) - (pulls @ w)[:, None] * X[:_PROBES] for w in weights.T]
    return np.square(slopes).mean(axis=(0, 1))


def _solve(X: np.ndarray, targets: np.ndarray, smooth: bool, alpha: float) -> np.ndarray:
    """Each row's weights. Only half of the kernel is needed, and a block of it stays in cache."""
    kernel, rows, factors = np.empty((len(X), len(X)), np.float32), lifted(X), distance_factors(X)
    for first in range(0, len(X), 64):
        block = slice(first, first + 64)
        kernel[block, first:] = matern(rows[block] @ factors[:, first:], smooth)
    np.fill_diagonal(kernel, 1 + alpha)
    factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
    return np.ascontiguousarray(cho_solve(factor, targets, check_finite=False))


def _distances(X: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(lifted(X) @ distance_factors(vectors)))
