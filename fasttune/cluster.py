"""Sends joblib's work to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from joblib import parallel_config


@contextmanager
def on_cluster(scheduler: str | None) -> Iterator[None]:
    """Inside, joblib uses the Dask scheduler at this address. With None, nothing changes."""
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("A scheduler needs Dask: pip install 'fasttune[dask]'") from None
    with Client(scheduler, timeout=10), parallel_config(backend="dask"):
        yield
