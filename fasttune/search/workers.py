"""Running jobs on threads, on a Dask cluster, or on whichever joblib back end is active."""

import os
import pickle
import sys
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cached_property, lru_cache, partial
from itertools import islice
from threading import Event
from typing import Any

import cloudpickle
from joblib import effective_n_jobs
from joblib.parallel import ThreadingBackend, get_active_backend
from sklearn import config_context, get_config, set_config
from sklearn.utils.parallel import Parallel, delayed
from threadpoolctl import ThreadpoolController

from fasttune.sweeps.protocol import N_WORKERS, SPREAD, one_after_another

# (function, items, *shared) -> function(item, *shared) for each item, in order
type Mapper = Callable[..., Iterator[Any]]
# How many jobs for each worker are started ahead of the one whose result is due. What a sweep
# spreads may return much, so few wait. Passes return only scores, and differ widely in length.
_SPREAD_AHEAD, _PASSES_AHEAD = 2, 64


class _Cancelled(BaseException):
    """Ends a thread's job once the search has ended. No handler of a failed fit catches it."""


class Workers:
    """A search's `n_jobs` and `pre_dispatch`, under the active back end."""

    def __init__(self, n_jobs: int | None, pre_dispatch: int | str) -> None:
        self.n_jobs, self.pre_dispatch = n_jobs, pre_dispatch
        self._backend, self._config = get_active_backend("threads")[0], get_config()
        self._client = getattr(self._backend, "client", None)
        # A size of 1 means this thread, which a cluster of one thread is not.
        self.size = max(int(effective_n_jobs(n_jobs)), 2 if self._client else 1)
        self.has_threads = isinstance(self._backend, ThreadingBackend)

    def on_backend(self, function: Any, items: Iterable[Any], *shared: Any) -> Iterator[Any]:
        """Where scikit-learn would run the jobs: by default, in other processes."""
        if self._client:
            with self._backend.retrieval_context():
                yield from self._on_cluster(_PASSES_AHEAD, function, items, *shared)
            return
        streams = get_active_backend()[0].supports_return_generator
        return_as = "generator" if streams else "list"
        parallel = Parallel(self.n_jobs, pre_dispatch=self.pre_dispatch, return_as=return_as)
        yield from parallel(delayed(function)(item, *shared) for item in items)

    def on_threads(self, function: Any, items: Iterable[Any], n_threads: int) -> Iterator[Any]:
        """On this machine. What the jobs `spread` goes to further threads, or to the cluster."""
        if self.size == 1:
            yield from map(function, items)
            return
        with ExitStack() as stack:
            spread: Mapper = partial(self._on_cluster, _SPREAD_AHEAD)
            if self._client:
                stack.enter_context(self._backend.retrieval_context())
            else:  # A thread that spread its work over its own pool would wait for itself.
                second_pool = self._pool(self.size, _SPREAD_AHEAD, one_after_another)
                spread = stack.enter_context(second_pool)
            for library, limit in self._limits.items():
                stack.callback(library.set_num_threads, library.num_threads)
                library.set_num_threads(limit)
            on_pool = stack.enter_context(self._pool(n_threads, _PASSES_AHEAD, spread))
            yield from on_pool(function, items)

    @cached_property
    def _limits(self) -> dict[Any, int]:
        """Each worker's share of BLAS's and OpenMP's threads, as joblib gives its processes."""
        share = max((os.process_cpu_count() or 1) // self.size, 1)
        return {lib: min(lib.num_threads or 1, share) for lib in _libraries(len(sys.modules))}

    def new_threads(self, n_threads: int) -> ThreadPoolExecutor:
        """Threads with the caller's scikit-learn settings and OpenMP limit, which none inherits."""
        limits = {lib: n for lib, n in self._limits.items() if lib.user_api == "openmp"}

        def start() -> None:
            set_config(**self._config)
            for library, limit in limits.items():
                library.set_num_threads(limit)

        return ThreadPoolExecutor(n_threads, initializer=start)

    @contextmanager
    def _pool(self, n_threads: int, ahead: int, spread: Mapper) -> Iterator[Mapper]:
        """Threads of our own: joblib looks for results every 10 ms, as long as a small search."""
        pool, ended = self.new_threads(n_threads), Event()
        n_workers = 1 if spread is one_after_another else self.size

        def call(function: Any, *arguments: Any) -> Any:
            with SPREAD.set(spread), N_WORKERS.set(n_workers):
                return function(*arguments)

        def on_pool(function: Any, items: Iterable[Any], *shared: Any) -> Iterator[Any]:
            futures = (pool.submit(copy_context().run, call, function, i, *shared) for i in items)
            try:
                yield from self._in_order(futures, ahead)
            except Exception:
                if ended.is_set():
                    raise _Cancelled from None
                raise

        try:
            yield on_pool
        finally:
            ended.set()
            pool.shutdown(wait=False, cancel_futures=True)

    def _on_cluster(
        self, ahead: int, function: Any, items: Iterable[Any], *shared: Any
    ) -> Iterator[Any]:
        # joblib would scatter what is shared, and wait for ever if the worker that held it died.
        # A future that is made from bytes on the scheduler is simply made again.
        submit = partial(self._client.submit, pure=False)  # type: ignore[union-attr]
        warnings.filterwarnings("ignore", "Sending large graph")
        sent = [submit(pickle.loads, cloudpickle.dumps(value)) for value in shared]
        calls = (cloudpickle.dumps((self._config, function, item)) for item in items)
        return self._in_order((submit(_call_pickled, call, *sent) for call in calls), ahead)

    def _in_order(self, futures: Iterator[Any], ahead: int) -> Iterator[Any]:
        running = deque(islice(futures, ahead * self.size))
        while running:
            result = running.popleft().result()
            running.extend(islice(futures, 1))
            yield result


def _call_pickled(call: bytes, *shared: Any) -> Any:
    config, function, item = pickle.loads(call)
    with config_context(**config):
        return function(item, *shared)


@lru_cache(maxsize=1)
def _libraries(n_modules: int) -> list[Any]:
    """The loaded libraries that have threads. Finding them is slow, and only imports add any."""
    return ThreadpoolController().lib_controllers
