"""Columns that give the label away, as one does that was filled in after the outcome."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fasttune.tables.splits import strata
from fasttune.wording import listing

_ROWS, _ROWS_OF_A_CLASS = 4000, 50
_MOST_CHANGES = 0.06  # of those that chance would give: about one row in seventy mislabelled
_FEWEST_BY_CHANCE = 10


def note_on_leaks(names: list[str], remedy: str) -> str:
    return (
        f"The label can be read from {'each of ' * (len(names) > 1)}{listing(names, 5)} alone. If "
        "such a column copies the label, or is only known afterwards, the scores flatter: "
        f"{remedy}."
    )


def leaking_columns(
    columns: Mapping[str, np.ndarray], labels: np.ndarray, copies: np.ndarray | None
) -> list[str]:
    """Those of the columns, given as numbers or codes, in whose order labels hardly change."""
    labels = strata(labels)
    rows = np.arange(len(labels)) if copies is None else np.unique(copies, return_index=True)[1]
    rows = np.random.default_rng(0).permutation(rows)
    most = max(_ROWS_OF_A_CLASS, _ROWS // (labels.max() + 1))
    rows = rows[pd.Series(rows).groupby(labels[rows]).cumcount().to_numpy() < most]
    rows = np.random.default_rng(0).permutation(rows)
    return [name for name, values in columns.items() if _gives_away(values[rows], labels[rows])]


def _gives_away(values: np.ndarray, labels: np.ndarray) -> bool:
    _, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    order = np.argsort(codes, kind="stable")
    codes, labels = codes[order], labels[order]
    # Between two values that recur the label may change freely: their order means nothing.
    recurs = sizes[codes] > 1
    counted = (codes[1:] == codes[:-1]) | ~(recurs[1:] & recurs[:-1])
    shares = np.bincount(labels) / len(labels)
    boundaries = 0 if recurs.all() else np.count_nonzero(shares) - 1
    changes = np.sum((labels[1:] != labels[:-1]) & counted) - boundaries
    by_chance = counted.sum() * (1 - shares @ shares) - boundaries
    return bool(by_chance >= _FEWEST_BY_CHANCE and changes <= _MOST_CHANGES * by_chance)
