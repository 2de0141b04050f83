"""The settings that `tune` tries."""

__lazy_modules__ = ["decimal"]

import math
from collections.abc import Iterator, Mapping, Sized
from decimal import Decimal
from typing import Any

from fasttune.options import on_command_line, option

# 1,980 candidates, the classifier's own defaults among them.
DEFAULT_GRID: dict[str, list[Any]] = {
    "k1": [0.2, 0.4, 0.8, 1.2, 1.6, 2.0, 3.0, 5.0, 8.0, 12.0],
    "b": [0.0, 0.1, 0.25, 0.4, 0.5, 0.6, 0.75, 0.9, 1.0],
    "n_neighbors": [1, 3, 5, 7, 9, 13, 17, 23, 31, 41, 51],
    "weights": ["similarity", "uniform"],
}
MOST_CANDIDATES = 200_000
_LIMITS = {"k1": (0, math.inf), "b": (0, 1), "n_neighbors": (1, math.inf)}


def parse_numbers(text: str) -> list[int | float]:
    """The numbers in "0.5,1,2" or "0:1:0.25" (first:last:step), or a mix of both forms."""
    numbers: list[Decimal] = []
    for part in text.split(","):
        try:
            first, *rest = map(Decimal, part.split(":"))
            last, step = rest if len(rest) > 1 else (rest[0] if rest else first, Decimal(1))
            size = math.floor(min((last - first) / step, Decimal(MOST_CANDIDATES))) + 1
        except ArithmeticError, ValueError:
            size = 0
        if size < 1 or not all(map(math.isfinite, (first, last))):
            raise ValueError(f"{part!r} is neither a number nor a range such as 0:1:0.25")
        if len(numbers) + size > MOST_CANDIDATES:
            raise ValueError(f"{part!r} passes the limit of {MOST_CANDIDATES:,} candidates")
        numbers += [first + i * step for i in range(size)]
    return [int(number) if number == int(number) else float(number) for number in numbers]


def complete_grid(changes: Mapping[str, Any] | None) -> dict[str, list[Any]]:
    """The default grid with some parameters' values replaced, checked before any long work."""
    from fasttune.text.classifier import check_parameters

    if not isinstance(changes, Mapping | None):
        raise ValueError(f"{option('grid')} must be a dict, such as {{'k1': [0.5, 1, 2]}}.")
    grid: dict[str, Any] = dict(DEFAULT_GRID)
    for name, values in (changes or {}).items():
        if name not in (*DEFAULT_GRID, "idf"):
            raise ValueError(f"The grid takes {', '.join(DEFAULT_GRID)} and idf, not {name!r}.")
        grid[name] = (
            values if isinstance(values, Sized) and not isinstance(values, str) else [values]
        )
    size = math.prod(map(len, grid.values()))
    if not 0 < size <= MOST_CANDIDATES:
        raise ValueError(
            f"The grid has {size:,} candidates; it may have from 1 to {MOST_CANDIDATES:,}. "
            "Try a coarse grid, then a fine one round its best setting."
        )
    for name, values in grid.items():
        for value in values:
            check_parameters({name: value})
    kinds = {"k1": float, "b": float, "n_neighbors": int}
    return {name: sorted(set(map(kinds.get(name, str), values))) for name, values in grid.items()}


def notes_on_edges(grid: dict[str, list[Any]], results: Any, best: int) -> Iterator[str]:
    """Where the best setting lies at an end of the grid that could be moved.

    An end that only ties with some other value is no reason to look further.
    """
    scores = results["mean_test_score"]
    for name, (lowest, highest) in _LIMITS.items():
        values, value = grid[name], results["params"][best][name]
        if len(values) < 3 or value not in (values[0], values[-1]) or value in (lowest, highest):
            continue
        if scores[results[f"param_{name}"] != value].max() < scores[best]:
            side = "largest" if value == values[-1] else "smallest"
            widen = option(name if on_command_line.get() else "grid")
            yield (
                f"The best {name}, {value:g}, is the {side} in the grid. "
                f"A better one may lie beyond it: widen {widen}."
            )
