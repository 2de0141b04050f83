"""Sequential model-based algorithm configuration (Hutter, Hoos and Leyton-Brown, 2011).

This file chooses settings. Racing them over folds is in `racing`.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import ndtr
from sklearn import config_context
from sklearn.tree import ExtraTreeRegressor

from fasttune.bandit.space import Setting, Space

_TREES = 10
_RANDOM_STARTS = 5  # trials before the model is trusted
_MAX_MODELLED = 500


class RiskModel:
    """A forest of randomised trees on log risk. Where they disagree, it is unsure."""

    def __init__(self, points: np.ndarray, risks: np.ndarray, rng: np.random.Generator) -> None:
        # The logarithm spreads out the good settings, among which the choice is made.
        self._floor = risks.min() - 0.05 * (np.median(risks) - risks.min()) - 1e-6
        logs, points = np.log(risks - self._floor), points.astype(np.float32)
        self._best = logs.min()
        random_state = np.random.RandomState(rng.integers(2**31))
        with config_context(skip_parameter_validation=True):
            self._trees = [
                ExtraTreeRegressor(min_samples_split=3, random_state=random_state)
                .fit(points, logs, check_input=False)
                .tree_
                for _ in range(_TREES)
            ]

    def risks(self, points: np.ndarray) -> np.ndarray:
        """Each tree's estimate, of shape (trees, points)."""
        return np.exp(self._logs(points)) + self._floor

    def expected_improvement(self, points: np.ndarray) -> np.ndarray:
        logs = self._logs(points)
        gain, spread = self._best - logs.mean(axis=0), logs.std(axis=0) + 1e-3
        z = gain / spread
        return gain * ndtr(z) + spread * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    def _logs(self, points: np.ndarray) -> np.ndarray:
        points = points.astype(np.float32)
        return np.array([tree.predict(points).ravel() for tree in self._trees])


class SMAC:
    """Proposes `first`, then the model's choices with random settings in between.

    `random_share` of 1 makes it random search.
    """

    def __init__(
        self,
        space: Space,
        rng: np.random.Generator,
        first: Iterable[Setting] = (),
        random_share: float = 0.25,
    ) -> None:
        self.space, self.rng, self.random_share = space, rng, random_share
        self.points: list[np.ndarray] = []
        self.risks: list[float] = []
        self.model: RiskModel | None = None
        self._first = [(space.encode(setting), setting) for setting in first]
        self._asked: set[bytes] = set()
        self._queue: list[np.ndarray] = []
        self._modelled = 0

    def ask(self) -> tuple[np.ndarray, Setting] | None:
        """A point that was not proposed before and its setting, or None if there is none."""
        point, exact = self._first.pop(0) if self._first else (self._next_point(), {})
        if point is None:
            return None
        self._asked.add(point.tobytes())
        return point, self.space.decode(point) | exact

    def tell(self, point: np.ndarray, risk: float) -> None:
        """Record a result. A failure has infinite risk."""
        self.points.append(point)
        self.risks.append(risk)

    def expected_risk(self, point: np.ndarray) -> float | None:
        """The model's estimate, or None while there is no model."""
        return None if self.model is None else float(self.model.risks(point[None]).mean())

    def _next_point(self) -> np.ndarray | None:
        ready = len(self.risks) >= _RANDOM_STARTS and min(self.risks) < np.inf
        if ready and self.rng.random() >= self.random_share:
            # One more result changes a large model little, so it is refitted less and less often.
            if len(self.risks) > self._modelled * 1.05 or not self._queue:
                self._queue = self._promising_points()
            while self._queue:
                if (point := self._queue.pop()).tobytes() not in self._asked:
                    return point
        for n in (4, int(min(20 * self.space.size, 20_000))):
            for point in self.space.sample(n, self.rng):
                if point.tobytes() not in self._asked:
                    return point
        return None

    def _promising_points(self) -> list[np.ndarray]:
        """Where local search on expected improvement ends, best last."""
        points, risks = self._training_set()
        self.model = RiskModel(points, risks, self.rng)
        self._modelled = len(self.risks)
        sampled = self.space.sample(200, self.rng)
        sampled = sampled[np.argsort(-self.model.expected_improvement(sampled))[:5]]
        current = np.vstack([points[np.argsort(risks, kind="stable")[:5]], sampled])
        values, starts = np.full(len(current), -np.inf), np.arange(len(current))
        for _ in range(3):
            moves = self.space.neighbors(current, 16, self.rng)
            gains = self.model.expected_improvement(moves).reshape(len(current), -1)
            best = gains.argmax(axis=1)
            better = gains[starts, best] > values
            current[better] = moves.reshape(*gains.shape, -1)[starts, best][better]
            values = np.maximum(values, gains[starts, best])
        return list(current[np.argsort(values, kind="stable")])

    def _training_set(self) -> tuple[np.ndarray, np.ndarray]:
        points, risks = np.array(self.points), np.array(self.risks)
        finite = risks[np.isfinite(risks)]
        risks = np.where(np.isfinite(risks), risks, finite.max() + np.ptp(finite) + 1e-3)
        if len(risks) <= _MAX_MODELLED:
            return points, risks
        order, half = np.argsort(risks, kind="stable"), _MAX_MODELLED // 2
        kept = np.append(order[:half], self.rng.choice(order[half:], half, replace=False))
        return points[kept], risks[kept]
