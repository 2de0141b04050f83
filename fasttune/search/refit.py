"""Fitting the winner to all the rows, which with several workers need not wait for the search."""

from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from joblib import parallel_config

from fasttune.search.evaluate import SearchData
from fasttune.search.workers import Workers
from fasttune.sweeps.groups import configured
from fasttune.sweeps.protocol import Setting
from fasttune.sweeps.runner import copied

# On fewer rows a tree's fit is mostly Python, and threads only queue for the GIL.
_ROWS_FOR_THREADS = 2000


@dataclass
class Refit:
    """The final fit. It gets `threads` only if every candidate may be fitted on them."""

    estimator: Any
    data: SearchData
    threads: Workers | None
    is_seeded: bool
    _early: tuple[Setting, Future[tuple[Any, float]]] | None = None

    def start_early(self, leader: Setting) -> None:
        """Fit the likely winner on a thread, while the last split is being run."""
        if self.threads and not self._uses_threads(model := configured(self.estimator, leader)):
            thread = self.threads.new_threads(1)
            self._early = leader, thread.submit(self._fit, model, copied(self.data.X))
            thread.shutdown(wait=False)

    def finish(self, winner: Setting) -> tuple[Any, float]:
        """The fitted winner, and the seconds that it took."""
        leader, early = self._early or (None, None)
        if early and leader is winner:
            return early.result()
        if early and not self.is_seeded:  # Two fits would race for NumPy's global generator.
            early.exception()
        model = configured(self.estimator, winner)
        threads = self.threads if self.threads and self._uses_threads(model) else None
        with parallel_config("threading", n_jobs=threads.size) if threads else nullcontext():
            fitted = self._fit(model, self.data.X)
        if early:  # No thread outlives the search.
            early.exception()
        return fitted

    def _fit(self, model: Any, X: Any) -> tuple[Any, float]:
        started, y = perf_counter(), self.data.y
        model.fit(*((X,) if y is None else (X, y)), **self.data.fit_params)
        return model, perf_counter() - started

    def _uses_threads(self, model: Any) -> bool:
        """Whether it ends in a forest, which grows the same trees on any number of threads."""
        learner = model.steps[-1][1] if hasattr(model, "steps") else model
        is_ensemble = type(learner).__module__.startswith("sklearn.ensemble.")
        is_large = np.shape(self.data.y) >= (_ROWS_FOR_THREADS,)
        return is_ensemble and hasattr(learner, "n_jobs") and is_large
