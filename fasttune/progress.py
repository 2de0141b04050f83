"""The progress bar."""

import sys
import warnings
from functools import cache
from multiprocessing import parent_process
from threading import RLock
from typing import Any


def progress_bar(total: float, description: str, show: bool | None = None) -> Any:
    """A tqdm bar. By default it shows in a terminal or in Jupyter, after the first second."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    watched &= parent_process() is None  # Workers would draw over each other.
    return _bar_class()(
        total=total,
        desc=description,
        disable=not (watched if show is None else show),
        delay=0 if show else 1,
        leave=False,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
    )


@cache
def _bar_class() -> type:
    with warnings.catch_warnings(action="ignore"):  # Without ipywidgets, the text bar serves.
        from tqdm.auto import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # The monitor is a thread that would outlive the bar.

    # tqdm's own lock is for processes. Making it starts one, and fixes the user's start method.
    Bar.set_lock(RLock())
    return Bar
