"""Running jobs on whichever joblib back end is active."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from joblib import effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend
from sklearn import get_config, set_config
from sklearn.utils.parallel import Parallel, delayed

_ATTEMPTS = 4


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
        unfinished: deque[Job] = deque()

        def remember(job: Job) -> Job:
            unfinished.append(job)
            return job

        fresh = map(remember, jobs)
        for attempt in range(1, _ATTEMPTS + 1):
            parallel = Parallel(
                self.n_jobs,
                prefer=prefer,
                pre_dispatch=self.pre_dispatch,
                return_as="generator" if streams else "list",
            )
            calls = chain(list(unfinished), fresh)
            try:
                for result in parallel(delayed(job.function)(*job.arguments) for job in calls):
                    yield unfinished.popleft().note, result
                return
            except CancelledError:  # Dask's word that data was lost with a worker: send it again.
                if attempt == _ATTEMPTS:
                    raise
