"""Worker processes that can be stopped at any moment, whatever they are running."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from multiprocessing import Pipe
from typing import Any

import cloudpickle

from fasttune.bandit.budget import Clock
from fasttune.bandit.racing import TrialFailed
from fasttune.compiling import announce_compiling

ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
# pandas imports pyarrow, whose allocator would start a thread, and forking beside one is unsafe.
ONE_THREAD["JE_ARROW_MALLOC_CONF"] = "background_thread:false"
type Patience = Callable[[], float]  # the seconds that the caller is still willing to wait
_shared_host: ContextVar[socket.socket | None] = ContextVar("shared_host", default=None)


@contextmanager
def one_host(modules: Iterable[str]) -> Iterator[socket.socket]:
    """The host for every search in this block. Started early, it imports during other work."""
    if host := _shared_host.get():
        yield host
    else:
        with _host(modules) as host, _shared_host.set(host):
            yield host


@contextmanager
def start_workers(
    served: Any, modules: set[str], n_workers: int, clock: Clock
) -> Iterator[list[Worker]]:
    """Workers that each hold a copy of `served`. Afterwards none of their processes is left."""
    modules = (modules | {type(served).__module__}) - {"__main__"}
    with one_host(modules) as host, ExitStack() as stack:
        pickled = cloudpickle.dumps(served)
        workers = [Worker(host, pickled, clock) for _ in range(n_workers)]
        for worker in workers:
            stack.callback(worker.stop)
        yield workers


def on_threads(
    work: Callable[[Worker], None],
    workers: list[Worker],
    tick: Callable[[], None],
    stop: Callable[[], None],
) -> bool:
    """Give each worker a thread, while this one listens for Ctrl-C. Returns whether it came."""
    with ThreadPoolExecutor(len(workers)) as threads:
        try:
            pending = {threads.submit(work, worker) for worker in workers}
            while pending:
                done, pending = wait(pending, 0.2, FIRST_EXCEPTION)
                for future in done:
                    future.result()
                tick()
        except BaseException as error:
            stop()
            if not isinstance(error, KeyboardInterrupt):
                raise
            return True
    return False


@contextmanager
def _host(modules: Iterable[str]) -> Iterator[socket.socket]:
    """The socket of a new process to fork workers from. See `host.py`."""
    if not hasattr(os, "fork"):
        raise OSError("BanditSearchCV needs Linux or macOS. On Windows, use WSL.")
    ours, theirs = socket.socketpair()
    ours.setblocking(True)  # The user may have called `socket.setdefaulttimeout`.
    with ours:
        with theirs:
            command = [sys.executable, "-P", "-m", "fasttune.bandit.host", str(theirs.fileno())]
            process = subprocess.Popen(
                [*command, *modules],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C is for the caller to handle.
            )
        try:
            yield ours
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Worker:
    """Calls the methods of a pickled object in another process, which it replaces as needed."""

    def __init__(self, host: socket.socket, served: bytes, clock: Clock) -> None:
        self._host, self._served, self._clock = host, served, clock
        self._connection: Any = None
        self._pid: int | None = None
        self._is_ready = self._is_compiling = False

    def prepare(self, patience: Patience) -> None:
        """Wait until there is a process that has the object."""
        with self._noticing_death():
            if self._connection is None:
                self._connection, theirs = Pipe()
                with theirs:
                    socket.send_fds(self._host, [b"w"], [theirs.fileno()])
            if self._pid is None:
                self._pid = self._receive(patience)
            if not self._is_ready:
                self._connection.send_bytes(self._served)
                self._receive(patience)
                self._is_ready = True

    def call(self, patience: Patience, method: str, *arguments: Any) -> Any:
        """The method's result. Raises TrialFailed if it raises, dies or outlasts the patience."""
        self.prepare(patience)
        with self._noticing_death():
            self._connection.send_bytes(cloudpickle.dumps((method, arguments)))
            return self._receive(patience)

    def stop(self) -> None:
        if self._pid is not None:
            with suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
        if self._connection is not None:
            self._connection.close()
        self._note_compiling(False)
        self._connection, self._pid, self._is_ready = None, None, False

    def _receive(self, patience: Patience) -> Any:
        while True:
            while not self._connection.poll(min(max(patience(), 0), 0.05)):
                if patience() <= 0:
                    self.stop()
                    raise TrialFailed("timeout", "It ran past its time limit.")
            kind, content = self._connection.recv()
            if kind == "done":
                return content
            if kind == "failed":
                raise TrialFailed("failed", content)
            self._note_compiling(content)

    def _note_compiling(self, started: bool) -> None:
        if started:
            announce_compiling()
        if started != self._is_compiling:
            self._clock.hold(started)
        self._is_compiling = started

    @contextmanager
    def _noticing_death(self) -> Iterator[None]:
        try:
            yield
        except EOFError, OSError:
            self.stop()
            raise TrialFailed("crashed", "Its process died, perhaps for lack of memory.") from None
