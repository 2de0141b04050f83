"""The progress bar."""

import sys
import warnings
from multiprocessing import parent_process
from typing import Any


def progress_bar(total: float, description: str, show: bool | None = None) -> Any:
    """A tqdm bar. By default it shows in a terminal or in Jupyter, after the first second."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Without ipywidgets the text bar serves just as well.
        from tqdm.auto import tqdm

    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    watched &= parent_process() is None  # Workers would draw over each other.
    return tqdm(
        total=total,
        desc=description,
        disable=not (watched if show is None else show),
        delay=0 if show else 1,
        leave=False,
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}",
    )
