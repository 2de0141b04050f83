"""An object as a model file describes it, before it is built. Migrations work on these."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass
class Record:
    kind: str  # A key of `estimators.CLASSES`.
    arguments: dict[str, Any]  # The constructor's.
    fitted: dict[str, Any] = field(default_factory=dict)

    def find(self, kind: str) -> list[Record]:
        """The records of this kind at any depth, this one included."""
        return [record for record in _records_in(self) if record.kind == kind]


def _records_in(value: Any) -> Iterator[Record]:
    if isinstance(value, Record):
        yield value
        value = [value.arguments, value.fitted]
    elif isinstance(value, dict):
        value = list(value.values())
    elif isinstance(value, np.ndarray) and value.dtype == object:
        value = value.ravel().tolist()
    if isinstance(value, list | tuple):
        for item in value:
            yield from _records_in(item)
