"""Running jobs on whichever joblib back end is active."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import chain
from typing import Any, NamedTuple

from joblib import effective_n_jobs
from joblib.parallel import get_active_backend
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
        unfinished: deque[Job] = deque()

        def remember(job: Job) -> Job:
            unfinished.append(job)
            return job

        fresh = map(remember, jobs)
        streams = get_active_backend(prefer)[0].supports_return_generator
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
