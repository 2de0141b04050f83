"""Numbers, names and cells as they read in a sentence."""

from collections.abc import Iterable

import numpy as np

_LONGEST = 50


def count(number: int, noun: str) -> str:
    """'1 row' or '1,200 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(value: object) -> str:
    """A text in quotes and on one line, without Python's escapes. Anything else as it prints."""
    if not isinstance(value, str):
        return str(value.item() if isinstance(value, np.generic) else value)
    text = "".join(c if c.isprintable() else " " * c.isspace() for c in value[:_LONGEST])
    return f"'{text}{'…' * (len(value) > _LONGEST)}'"


def listing(values: Iterable[object], most: int = 20) -> str:
    values = list(values)
    more = f" and {len(values) - most:,} more" if len(values) > most else ""
    return ", ".join(map(quoted, values[:most])) + more


def listed(items: Iterable[object]) -> str:
    """Such as "a, b and c"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last
