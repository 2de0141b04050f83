"""A perceptron of two hidden layers, trained for a set number of steps."""

from itertools import pairwise
from typing import Any

import numpy as np

from fasttune.bandit.array_learners import Layers
from fasttune.bandit.learners.base import ScoringLearner
from fasttune.compiling import kernel

_WARM_UP = 0.1  # the share of the steps in which the rate rises
_WEIGHT_DECAY, _LABEL_SMOOTHING = 0.05, 0.1
_MASKS = 1024  # Drawing a new mask for each row would take as long as the step.


class Perceptron(ScoringLearner):
    """AdamW on smoothed labels, with dropout, at a rate that rises and then falls to zero.

    `sparsity` pulls all of a column's weights towards zero together, so that useless columns drop
    out.
    """

    def __init__(
        self,
        n_steps: int = 500,
        *,
        width: int = 128,
        batch_size: int = 64,
        learning_rate: float = 0.015,
        dropout: float = 0.1,
        sparsity: float = 0.0,
        random_state: int | None = None,
    ) -> None:
        self.n_steps = n_steps
        self.width = width
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.dropout = dropout
        self.sparsity = sparsity
        self.random_state = random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.proba_of(self.arrays_.sums(X))

    def _learn(self, X: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> Layers:
        sizes = [*pairwise([X.shape[1], self.width, self.width, targets.shape[1]])]
        # One array holds the parameters, their slopes and Adam's two averages.
        state = np.zeros((4, sum((inputs + 1) * outputs for inputs, outputs in sizes)), np.float32)
        layers, slopes = _as_layers(state[0], sizes), _as_layers(state[1], sizes)
        for weights in layers.weights:
            weights[:] = rng.standard_normal(weights.shape) / len(weights) ** 0.5
        targets = targets + _LABEL_SMOOTHING * (targets.mean(axis=0) - targets)
        size, n_steps = min(self.batch_size, len(X)), self.n_steps
        order = np.hstack([rng.permutation(len(X)) for _ in range(n_steps * size // len(X) + 1)])
        kept = rng.random((_MASKS + size, self.width)) >= self.dropout
        masks = (kept / (1 - self.dropout)).astype(np.float32)
        for step, starts in enumerate(rng.integers(_MASKS, size=(n_steps, 2)).tolist()):
            rows = order[step * size : (step + 1) * size]
            own_masks = [masks[start : start + size] for start in starts]
            self._find_slopes(layers, X[rows], targets[rows], own_masks, slopes)
            share = min((step + 1) / _WARM_UP, (n_steps - step) / (1 - _WARM_UP)) / n_steps
            rate = self.learning_rate * share
            _adam(state, np.float32(rate), np.float32(1 / (1 - 0.95 ** (step + 1))))
            if self.sparsity:
                first = layers.weights[0]
                lengths = np.sqrt(np.vecdot(first, first) / self.width)[:, None] + 1e-9
                first *= np.maximum(1 - rate * self.sparsity / lengths, 1e-3)
        return _as_layers(state[0].astype(np.float64), sizes)

    def _find_slopes(
        self, layers: Layers, X: np.ndarray, targets: np.ndarray, masks: list[Any], slopes: Layers
    ) -> None:
        """Backpropagation, which writes into `slopes`."""
        inputs, gates = [X], []
        for weights, biases, mask in zip(layers.weights, layers.biases, masks, strict=False):
            sums = inputs[-1] @ weights + biases
            gates.append((sums > 0) * mask)
            inputs.append(sums * gates[-1])
        scores = layers.weights[-1].T @ inputs[-1].T + layers.biases[-1][:, None]
        errors = self.chances(scores).T - targets
        for depth in reversed(range(len(inputs))):
            np.dot(inputs[depth].T, errors, out=slopes.weights[depth])
            errors.sum(axis=0, out=slopes.biases[depth])
            if depth:
                errors = np.dot(errors, layers.weights[depth].T) * gates[depth - 1]


def _as_layers(flat: np.ndarray, sizes: list[tuple[int, int]]) -> Layers:
    """Views of `flat`."""
    parts = np.split(flat, np.cumsum([(inputs + 1) * outputs for inputs, outputs in sizes])[:-1])
    blocks = [part.reshape(-1, outputs) for part, (_, outputs) in zip(parts, sizes, strict=True)]
    return Layers([block[:-1] for block in blocks], [block[-1] for block in blocks])


@kernel
def _adam(state: np.ndarray, rate: np.float32, correction: np.float32) -> None:
    weights, slopes, means, squares = state[0], state[1], state[2], state[3]
    # Without this floor, a dead unit's averages would decay into subnormal numbers, which are slow.
    floor, decay = np.float32(1e-20), np.float32(1 - rate * _WEIGHT_DECAY)
    for i in range(len(weights)):
        means[i] += np.float32(0.1) * (slopes[i] - means[i]) + floor
        squares[i] += np.float32(0.05) * (slopes[i] * slopes[i] - squares[i]) + floor
        spread = np.sqrt(squares[i] * correction) + np.float32(1e-8)
        weights[i] = weights[i] * decay - rate * means[i] / spread
