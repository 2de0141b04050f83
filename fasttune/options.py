"""How a message names an option: as a Python argument, or as a flag on the command line."""

import shlex
from contextvars import ContextVar

on_command_line = ContextVar("on_command_line", default=False)
_FLAGS = {"n_jobs": "jobs", "n_neighbors": "neighbors"}


def option(name: str, value: object = None) -> str:
    """`label=` or `--label`; with a value, `label='Team'` or `--label Team`."""
    if not on_command_line.get():
        return f"{name}=" if value is None else f"{name}={value!r}"
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    if value is None:
        return flag
    # A value that starts with a dash would be taken for another flag.
    return flag + ("=" if str(value).startswith("-") else " ") + shlex.quote(str(value))


def command(name: str) -> str:
    """`fasttune.select` or `fasttune select`."""
    return f"fasttune {name}" if on_command_line.get() else f"fasttune.{name}"
