"""What every timing shares: a machine to itself, and repeats."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median
from time import perf_counter

from joblib import parallel_config
from locket import lock_file


@contextmanager
def alone(backend: str | None = "threading") -> Iterator[None]:
    """Wait for this machine's other measurements, such as a Dask worker's, and stay on it.

    With None, joblib chooses between threads and processes, as it does for a user.
    """
    user = os.getuid() if hasattr(os, "getuid") else ""
    lock = Path(tempfile.gettempdir(), f"fasttune-measuring-{user}.lock")
    with lock_file(lock), parallel_config(backend=backend) if backend else nullcontext():
        yield


def timed[Result](
    call: Callable[[], Result], repeats: int, enough: float = 2.0
) -> tuple[Result, dict[str, float]]:
    """The call's result and median time. Repeats stop once they have taken `enough` seconds."""
    times: list[float] = []
    while not times or (len(times) < repeats and sum(times) < enough):
        started = perf_counter()
        result = call()
        times.append(perf_counter() - started)
    spread = {"seconds": median(times), "fastest": min(times), "slowest": max(times)}
    return result, {name: round(value, 8) for name, value in spread.items()} | {"runs": len(times)}
