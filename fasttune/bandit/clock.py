"""The clock on which a budget is spent."""

from threading import Lock
from time import perf_counter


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
