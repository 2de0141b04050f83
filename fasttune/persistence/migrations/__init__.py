"""From format 1 to today's classes. Each file here knows what has changed in one of them.

A file's `migrate(model, extras)` changes the model's records in place, before they are built.
`extras` is what the commands stored beside a model: "schema", "confidence", "excerpts" and
"file_rows". It is empty for a model that was saved from Python.
"""

from collections.abc import Callable
from typing import Any

from fasttune.persistence.migrations import columns, extras
from fasttune.persistence.records import Record

_STEPS: list[Callable[[Record, dict[str, Any]], None]] = [columns.migrate, extras.migrate]


def from_format_1(model: Any, beside: dict[str, Any]) -> None:
    if isinstance(model, Record):  # Otherwise all of it is scikit-learn's.
        for migrate in _STEPS:
            migrate(model, beside)
