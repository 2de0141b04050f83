"""How much each column matters: the fall in a score when its cells are shuffled among the rows."""

from collections.abc import Callable
from time import perf_counter

import numpy as np

from fasttune.tables.columns import TypedCells

_ROWS, _FEWEST_ROWS = 2_000, 200
_MOST_REPEATS = 5  # Fewer rows than `_ROWS` are shuffled several times.
_CELLS_AT_ONCE = 1_000_000


def permutation_importance(
    score: Callable[[TypedCells, np.ndarray], np.ndarray],
    X: TypedCells,
    rows: np.ndarray,
    seconds: float,
) -> dict[str, float]:
    """The importance of as many of X's columns as `seconds` allow.

    `score(X, rows)` takes k versions of these rows, one after another, and returns k scores. Where
    time is short, fewer rows are used first, and then the last columns are left out.
    """
    started, names, random = perf_counter(), X.columns.names, np.random.default_rng(0)
    drawn = np.tile(random.permutation(rows), _MOST_REPEATS)[:_ROWS]
    [whole] = score(X[drawn], drawn)
    affordable = seconds / ((perf_counter() - started) * len(names))
    if affordable < 1:
        drawn = drawn[: max(int(affordable * len(drawn)), _FEWEST_ROWS)]
        [whole] = score(X[drawn], drawn)
    importance: dict[str, float] = {}
    step = max(1, min(_CELLS_AT_ONCE // (len(drawn) * len(names)), 10))
    for start in range(0, len(names), step):
        some, shuffle = names[start : start + step], random.permutation(len(drawn))
        versions = X[np.tile(drawn, len(some))]
        for version, name in enumerate(some):
            order = np.arange(len(versions)).reshape(len(some), -1)
            order[version] = order[version, shuffle]
            versions.frame[name] = versions.frame[name].array.take(order.ravel())
        importance |= zip(some, whole - score(versions, drawn), strict=True)
        if perf_counter() - started > 1.5 * seconds:
            break
    return importance
