"""The settings that `tune` tries."""

__lazy_modules__ = ["decimal"]

import math
from collections.abc import Container, Iterator, Mapping, Sized
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from fasttune.options import on_command_line, option

if TYPE_CHECKING:
    import pandas as pd

type Grid = dict[str, list[Any]]

# The classifier's own defaults are among these.
DEFAULT_GRID: Grid = {
    "k1": [0.2, 0.5, 0.8, 1.2, 2.0, 3.0, 6.0, 12.0],
    "b": [0.0, 0.25, 0.5, 0.75, 0.9, 1.0],
    "n_neighbors": [1, 3, 5, 7, 9, 13, 17, 23, 31, 41, 51],
    "weights": ["similarity", "uniform"],
    "power": [1.0, 2.0, 4.0, 8.0],
    "focus": [0.0, 1.0, 2.0],
    "variant": ["bm25", "bm25+", "bm25l"],
    "analyzer": ["word", "char_wb"],
}
DEFAULT_THRESHOLDS = [0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6]  # for sets of labels
PARAMETERS = (*DEFAULT_GRID, "ngram_range", "delta", "idf", "threshold")
MOST_CANDIDATES = 200_000
_COUNTED_IF_GIVEN = ("power", "focus", "variant", "analyzer")  # towards that limit
_LEAST_LEAD = 0.001
_WORDS = [(1, 1), (1, 2)]
_LIMITS = {
    "k1": (0, math.inf),
    "b": (0, 1),
    "n_neighbors": (1, math.inf),
    "power": (0, 1),  # Below 1 lie only flatter votes, which uniform ones stand for.
    "focus": (0, math.inf),
    "threshold": (0, 1),
}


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


def parse_ngrams(text: str) -> list[tuple[int, int]]:
    """The values of `ngram_range` in "1,1-2", which are (1, 1) and (1, 2)."""
    ranges = []
    for part in text.split(","):
        sizes = [size.strip() for size in part.split("-")]
        if len(sizes) > 2 or not all(map(str.isdecimal, sizes)):
            raise ValueError(f"{part!r} is neither a length nor a range of lengths such as 1-2")
        ranges.append((int(sizes[0]), int(sizes[-1])))
    return ranges


def complete_grid(changes: Mapping[str, Any] | None) -> Grid:
    """The default grid with some parameters' values replaced, checked before any long work."""
    from fasttune.text.parameters import check_parameters

    if not isinstance(changes, Mapping | None):
        raise ValueError(f"{option('grid')} must be a dict, such as {{'k1': [0.5, 1, 2]}}.")
    given = {name: _as_values(name, values) for name, values in (changes or {}).items()}
    if unknown := [name for name in given if name not in PARAMETERS]:
        raise ValueError(f"The grid takes {', '.join(PARAMETERS)}; not {unknown[0]!r}.")
    grid = DEFAULT_GRID | given
    _check_size(grid, given)
    for name, values in grid.items():
        for value in values:
            check_parameters({name: value})
    return {name: _in_order(name, grid[name]) for name in PARAMETERS if name in grid}


def _check_size(grid: Grid, given: Container[str]) -> None:
    size = math.prod(len(grid[n]) for n in grid if n in given or n not in _COUNTED_IF_GIVEN)
    if not 0 < size <= MOST_CANDIDATES:
        raise ValueError(
            f"The grid has {size:,} candidates; it may have from 1 to {MOST_CANDIDATES:,}. "
            "Try a coarse grid, then a fine one round its best setting."
        )


def _as_values(name: str, values: Any) -> Any:
    if name == "ngram_range" and isinstance(values, tuple | list) and values:
        return values if isinstance(values[0], Sized) else [values]
    return values if isinstance(values, Sized) and not isinstance(values, str) else [values]


def _in_order(name: str, values: Any) -> list[Any]:
    """Distinct, and the simplest first, since the first of equals wins."""
    if name == "ngram_range":
        return sorted({(int(least), int(most)) for least, most in values})
    kind = {"n_neighbors": int}.get(name, str if isinstance(next(iter(values)), str) else float)
    numbers_or_names = sorted({kind(value) for value in values if value is not None})
    if name == "analyzer":
        return numbers_or_names[::-1]
    return [None] * any(value is None for value in values) + numbers_or_names


def with_thresholds(grid: Grid, is_multilabel: bool) -> Grid:
    """The grid for the kind of labels that the data turned out to have."""
    if not is_multilabel and "threshold" in grid:
        raise ValueError(
            "A threshold is for rows with several labels, and each of these has one. "
            f"If a cell lists several, give {option('label_separator')}."
        )
    if not is_multilabel or "threshold" in grid:
        return grid
    thresholded = grid | {"threshold": DEFAULT_THRESHOLDS}
    _check_size(thresholded, ())
    return thresholded


def kinds_of_term(grid: Grid, are_texts_long: bool) -> list[dict[str, Any]]:
    """Each `analyzer` with each `ngram_range`, or with its own defaults if the grid names none."""
    # In long texts, five characters score better than four and take a third less time.
    characters = [(5, 5) if are_texts_long else (4, 4)]
    return [
        {"analyzer": analyzer, "ngram_range": ngram_range}
        for analyzer in grid["analyzer"]
        for ngram_range in grid.get("ngram_range", _WORDS if analyzer == "word" else characters)
    ]


def without_repeats(grid: Grid) -> list[Grid]:
    """The grid in parts, so that uniform votes are tried once, as the power 0 that they are."""
    return [
        grid | {"weights": [weights], "power": [0.0] if weights == "uniform" else grid["power"]}
        for weights in grid["weights"]
    ]


def notes_on_edges(grid: Grid, results: pd.DataFrame) -> Iterator[str]:
    """Where the winner, the first row, lies at an end of the grid that could be moved.

    An end that all but ties with some other value is no reason to look further.
    """
    for name, limits in _LIMITS.items():
        if len(values := grid.get(name, [])) < 3:
            continue
        if (value := results[name].iloc[0]) not in (values[0], values[-1]) or value in limits:
            continue
        # Only scores from one stage compare, so take the last that tried several values.
        stages = results["stage"]
        tried = results[stages == stages[results[name] != value].max()]
        best = tried.groupby(name)["mean_score"].max()
        if best[value] - best.drop(value).max() >= _LEAST_LEAD:
            side = "largest" if value == values[-1] else "smallest"
            widen = option(name if on_command_line.get() else "grid")
            yield (
                f"The best {name}, {value:g}, is the {side} in the grid. "
                f"A better one may lie beyond it: widen {widen}."
            )
