"""Running jobs on whichever joblib back end is active."""

import pickle
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import cloudpickle
from joblib import effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend
from sklearn import get_config, set_config
from sklearn.utils.parallel import Parallel, delayed


class Job(NamedTuple):
    """A call to make. `note` stays with the caller, and comes back beside the result."""

    note: Any
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Workers(NamedTuple):
    """A search's `n_jobs` and `pre_dispatch`."""

    n_jobs: int | None
    pre_dispatch: int | str = "2*n_jobs"

    @property
    def size(self) -> int:
        return int(effective_n_jobs(self.n_jobs))

    def run(self, jobs: Iterable[Job], prefer: str | None = None) -> Iterator[tuple[Any, Any]]:
        """Each job's note and result, in order. Jobs are drawn only as workers need them."""
        backend = get_active_backend(prefer)[0]
        if prefer == "threads" and isinstance(backend, ThreadingBackend) and self.size > 1:
            return self._on_threads(jobs)
        if client := getattr(backend, "client", None):
            jobs = _sent_once(jobs, client)
        return self._on_backend(jobs, prefer, backend.supports_return_generator)

    def _on_threads(self, jobs: Iterable[Job]) -> Iterator[tuple[Any, Any]]:
        """joblib looks for results every 10 ms, which is as long as a small search takes."""
        threads = ThreadPoolExecutor(self.size, initializer=partial(set_config, **get_config()))
        started = ((job.note, threads.submit(job.function, *job.arguments)) for job in jobs)
        try:
            running = deque(islice(started, 2 * self.size))
            while running:
                note, future = running.popleft()
                yield note, future.result()
                running.extend(islice(started, 1))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _on_backend(
        self, jobs: Iterable[Job], prefer: str | None, streams: bool
    ) -> Iterator[tuple[Any, Any]]:
        notes: deque[Any] = deque()

        def call(job: Job) -> Any:
            notes.append(job.note)
            return delayed(job.function)(*job.arguments)

        parallel = Parallel(
            self.n_jobs,
            prefer=prefer,
            pre_dispatch=self.pre_dispatch,
            return_as="generator" if streams else "list",
        )
        for result in parallel(map(call, jobs)):
            yield notes.popleft(), result


def _sent_once(jobs: Iterable[Job], client: Any) -> Iterator[Job]:
    """The jobs, with a Dask future for each argument that is not a tuple or a list.

    joblib would scatter those, and wait for ever if the worker that held one died. A future that is
    made from bytes on the scheduler is simply made again.
    """

    def send(value: Any) -> Any:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return client.submit(pickle.loads, cloudpickle.dumps(value), pure=False)

    sent: dict[int, tuple[Any, Any]] = {}  # Holding a value keeps its id from being used again.
    for job in jobs:
        large = (value for value in job.arguments if not isinstance(value, tuple | list))
        sent = {id(value): sent.get(id(value)) or (value, send(value)) for value in large}
        arguments = (sent[id(v)][1] if id(v) in sent else v for v in job.arguments)
        yield job._replace(arguments=tuple(arguments))
