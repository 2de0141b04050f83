"""Fitting many support vector machines to one table, and their answers for other rows."""

import warnings
from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches

from fasttune.svm import kernels
from fasttune.svm.kernels import RBF, Kernel, KernelCache, Vectors
from fasttune.svm.solver import Machine, Objective, Variables, decide, fit_machine

_BATCH_BYTES = 2**22
_SMALLEST_BATCH = 128


class Point(NamedTuple):
    """One machine's settings. Sorted, those with one kernel are adjacent, by rising `C`."""

    kernel: Kernel
    epsilon: float
    C: float


class Machines:
    """A machine for each point. `stopping` is (tol, shrinking, max_iter).

    `classes` numbers each row's class, and is all zeros for a regression, which has `targets`.
    A row's α is bounded by C × its class's weight × its own weight.
    """

    def __init__(
        self,
        points: Iterable[Point],
        X: Any,
        classes: np.ndarray,
        targets: np.ndarray | None,
        class_weights: np.ndarray,
        row_weights: np.ndarray,
        stopping: tuple[float, bool, int],
    ) -> None:
        order, n_classes = np.argsort(classes, kind="stable"), len(class_weights)
        self.X, self.class_starts = X[order], np.append(0, np.bincount(classes).cumsum())
        cache = KernelCache.empty(self.X)
        room = Variables.empty(len(order) * (2 if n_classes == 1 else 1))
        targets = np.empty(0) if targets is None else targets
        self.machines: dict[Point, Machine] = {}
        for function, of_kernel in groupby(sorted(points), lambda point: point.kernel):
            cache.slots[:] = -1
            for epsilon, by_cost in groupby(of_kernel, lambda point: point.epsilon):
                offsets = np.zeros((n_classes, n_classes))
                machine = Machine(np.zeros((n_classes, len(order))), offsets, offsets != 0)
                for point in by_cost:
                    bounds = (row_weights * (point.C * class_weights)[classes])[order]
                    objective = Objective(self.class_starts, bounds, targets, epsilon, *stopping)
                    self.machines[point] = machine = Machine(*map(np.copy, machine))
                    if not fit_machine(cache, function, objective, room, machine):
                        message = f"Solver terminated early (max_iter={objective.max_iter})."
                        warnings.warn(message, ConvergenceWarning, stacklevel=2)

    def decisions(self, queries: Any) -> Iterable[tuple[Point, np.ndarray]]:
        """Each machine's (pairs of classes, queries) decision values, for batch after batch."""
        n_classes = len(self.class_starts) - 1
        n_pairs = max(n_classes * (n_classes - 1) // 2, 1)
        supports = {point: machine.weights.any(axis=0) for point, machine in self.machines.items()}
        used = np.flatnonzero(np.any(list(supports.values()), axis=0))
        rows, starts = Vectors.of(self.X[used]), used.searchsorted(self.class_starts)
        batch_size = max(_BATCH_BYTES // (16 * len(used) + 8 * n_pairs), _SMALLEST_BATCH)
        for batch in gen_batches(queries.shape[0], batch_size):
            others, holds_distances = Vectors.of(queries[batch]), None
            pairs, values = np.empty((2, len(used), batch.stop - batch.start))
            for function, group in groupby(self.machines, lambda point: point.kernel):
                if holds_distances != (function.kind == RBF):
                    holds_distances = function.kind == RBF
                    fill = kernels.query_distances if holds_distances else kernels.query_products
                    fill(rows, others, pairs)
                points = list(group)
                wanted = np.flatnonzero(np.any([supports[p][used] for p in points], axis=0))
                kernels.query_values(function, pairs, wanted, values)
                for point in points:
                    machine, out = self.machines[point], np.zeros((n_pairs, values.shape[1]))
                    weights = machine.weights.take(used, axis=1)
                    decide(machine._replace(weights=weights), starts, values, out)
                    yield point, out
