"""The budget, and the clock on which it is spent."""

from dataclasses import dataclass, field
from math import inf
from threading import Lock
from time import perf_counter

_NOMINAL_SECONDS = 60


class Clock:
    """Seconds since it was made, without those spent on the one-time compilation."""

    def __init__(self) -> None:
        self._started, self._held_at, self._holds, self._lock = perf_counter(), 0.0, 0, Lock()

    def __call__(self) -> float:
        with self._lock:
            return (self._held_at if self._holds else perf_counter()) - self._started

    def hold(self, held: bool) -> None:
        """Stop the clock, or undo one such stop."""
        with self._lock:
            if self._holds:
                self._started += perf_counter() - self._held_at
            self._held_at = perf_counter()
            self._holds += 1 if held else -1


@dataclass
class Budget:
    """Seconds on the clock or, in their place, a number of trials that cost 1 each."""

    seconds: float = inf
    trials: float = inf
    clock: Clock = field(default_factory=Clock)

    @property
    def is_timed(self) -> bool:
        return self.trials == inf

    @property
    def planned_seconds(self) -> float:
        """The seconds for which the default arms and folds are sized."""
        return self.seconds if self.is_timed else _NOMINAL_SECONDS

    def left(self) -> float:
        return self.seconds - self.clock()
