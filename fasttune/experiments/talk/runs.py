"""What every tool's timed run is reduced to."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fasttune.experiments.talk.splits import Split


class Finished(NamedTuple):
    """A trial that has been scored on all of its validation rows."""

    elapsed: float
    validation_error: float
    learner: str


def run_rows(
    trials: Iterable[Finished], wall: float, predicted: np.ndarray, split: Split, tool_version: str
) -> pd.DataFrame:
    """A row for each trial that beat all before it, or one blank row if none finished."""
    every = pd.DataFrame(trials, columns=Finished._fields).sort_values("elapsed", kind="stable")
    errors = every["validation_error"].astype(float).round(8)
    better = every.assign(validation_error=errors)[
        errors < errors.cummin().shift(fill_value=np.inf)
    ]
    rows = better.round({"elapsed": 3}) if len(better) else better.reindex([0])
    return rows.assign(
        trials=len(every),
        wall=round(wall, 3),
        test_errors=split.errors(predicted),
        test_rows=len(split.y_test),
        tool_version=tool_version,
    )
