"""Long steps that show the time passing, and that Ctrl-C need not wait for."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from threading import Thread
from typing import Any

from fasttune.progress import progress_bar


def stopwatch(description: str, form: str = "{desc}: {elapsed}", show: bool | None = None) -> Any:
    """A progress bar for a step of unknown length."""
    bar = progress_bar(0, description, show)
    bar.bar_format = form
    return bar


def wait_for[T](bar: Any, function: Callable[..., T], *arguments: Any) -> T:
    """Call a function that writes no file, keeping `bar` ticking.

    It runs in a thread, because Python hears Ctrl-C only after compiled code has returned. An
    executor's thread would not do: the program waits for those before it ends.
    """
    result: Future[T] = Future()

    def work() -> None:
        try:
            result.set_result(function(*arguments))
        except BaseException as error:
            result.set_exception(error)

    Thread(target=work, daemon=True, context=copy_context()).start()
    while not wait([result], timeout=0.25).done:
        bar.update(0)
    return result.result()


def timed_step[T](description: str, function: Callable[..., T], *arguments: Any) -> T:
    """`wait_for` under a stopwatch of its own."""
    with stopwatch(description) as bar:
        return wait_for(bar, function, *arguments)
