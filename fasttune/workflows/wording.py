"""Numbers and lists as they read in a sentence."""

from collections.abc import Sequence
from typing import Any

_SHOWN = 5


def count(number: int, noun: str) -> str:
    """'1 row' or '1,200 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_few(values: Sequence[Any]) -> str:
    """'1, 2, 3, 4, 5 and 7 more'. Texts are quoted, which also disarms control characters."""
    rest = f" and {len(values) - _SHOWN:,} more" if len(values) > _SHOWN else ""
    return ", ".join(map(repr, values[:_SHOWN])) + rest
