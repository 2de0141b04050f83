"""Gives one measurement a fresh process, one thread and, if it is timed by the wall, one core."""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import cycle
from pathlib import Path
from typing import Any

from locket import LockError, lock_file

from fasttune.bandit.workers import ONE_THREAD


def isolated[T](function: Callable[..., T], *args: Any, own_core: bool = False) -> T:
    """`function(*args)` in a new process, which ends when it returns, whatever else still runs."""
    with (
        tempfile.TemporaryDirectory() as folder,
        _free_core() if own_core else nullcontext() as core,
    ):
        exchange = Path(folder, "exchange")
        exchange.write_bytes(pickle.dumps((function, args, core)))
        command = [sys.executable, "-m", __name__, str(exchange)]
        # With this process's path, it finds the module of a user's policy.
        variables = os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(sys.path)}
        variables["PYTHONHASHSEED"] = "0"  # Beside its seed, SMAC3 follows the order of a set.
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(
                f"{function.__name__} ended with status {done.returncode}:\n{done.stderr[-2000:]}"
            )
        return pickle.loads(exchange.read_bytes())


def until[T](seconds: float, clock: Callable[[], float], items: Iterable[T]) -> list[T]:
    """The items that arrive within `seconds`. Native code cannot be interrupted, so the work goes
    on in a thread: call this under `isolated`."""
    arrived: list[T] = []
    failures: list[BaseException] = []

    def collect() -> None:
        try:
            for item in items:
                arrived.append(item)
        except BaseException as failure:
            failures.append(failure)

    thread, end = threading.Thread(target=collect, daemon=True), clock() + seconds
    thread.start()
    while thread.is_alive() and (left := end - clock()) > 0:
        thread.join(left)
    if failures:
        raise failures[0]
    return arrived.copy()


@contextmanager
def _free_core() -> Iterator[int | None]:
    """A core that no other measurement holds; None where a process cannot be tied to one."""
    if not hasattr(os, "sched_getaffinity"):
        yield None
        return
    for core in cycle(sorted(os.sched_getaffinity(0))):
        lock = Path(tempfile.gettempdir(), f"fasttune-{os.getuid()}-core-{core}")
        with suppress(LockError), lock_file(lock, timeout=0.01):
            yield core
            return


def _serve(exchange: Path) -> None:
    function, args, core = pickle.loads(exchange.read_bytes())
    if core is not None:
        os.sched_setaffinity(0, {core})
    exchange.write_bytes(pickle.dumps(function(*args)))
    os._exit(0)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
