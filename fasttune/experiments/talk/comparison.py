"""The timed runs of several tools, as rows and side by side."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fasttune.experiments.intervals import mean_interval
from fasttune.experiments.talk.datasets import Holdout
from fasttune.experiments.talk.statistics import RUN, by_dataset, last_rows


class Finished(NamedTuple):
    """A trial that has been scored on all of its validation rows."""

    elapsed: float
    validation_error: float
    learner: str


def run_rows(
    trials: Iterable[Finished], wall: float, test_errors: int, data: Holdout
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
        test_errors=test_errors,
        test_rows=len(data.y_test),
    )


def finals(rows: pd.DataFrame) -> pd.DataFrame:
    """A line for each run, with its test error in percent."""
    last = last_rows(rows)
    return last.assign(test=100 * last["test_errors"] / last["test_rows"])


def error_ratios(runs: pd.DataFrame, method: str, against: str) -> pd.Series:
    """For each data set, (one's test errors + 1) ÷ (the other's + 1), over their common seeds."""
    logs = np.log1p(runs.pivot(index=RUN, columns="method", values="test_errors"))
    gaps = (logs[method] - logs[against]).dropna().groupby("dataset").mean()
    return np.exp(gaps).reindex(runs["dataset"].unique())


def ratio_table(runs: pd.DataFrame, pairs: dict[str, tuple[str, str]]) -> pd.DataFrame:
    """`error_ratios` for those of the named pairs that were run."""
    ran = set(runs["method"])
    return pd.DataFrame({n: error_ratios(runs, *p) for n, p in pairs.items() if set(p) <= ran})


def summary(ratios: pd.DataFrame) -> pd.DataFrame:
    """Each column's geometric mean and its interval, and how often it is under and over 1."""
    means = np.exp([mean_interval(np.log(values)) for _, values in ratios.items()]).round(3)
    table = pd.DataFrame(means.reshape(-1, 3), ratios.columns, ["error ratio", "low", "high"])
    rounded = ratios.round(9)
    counts = {"fewer errors": rounded.lt(1), "as many": rounded.eq(1), "more": rounded.gt(1)}
    return table.assign(**{name: flags.sum() for name, flags in counts.items()})


def in_words(result: pd.Series) -> str:
    """One row of `summary`, as a sentence."""
    ratio, low, high = result[["error ratio", "low", "high"]]
    if np.isnan(low):
        return f"{ratio:.2f}. One data set gives no interval."
    reading = "fewer errors" if high < 1 else "more errors" if low > 1 else "no clear difference"
    return f"{ratio:.2f}, with a 95% interval of {low:.2f} to {high:.2f}: {reading}."


def speed_ups(rows: pd.DataFrame, method: str, against: str) -> pd.Series:
    """The other's budget ÷ `method`'s time to its final validation error; 0 if never."""
    goals = finals(rows[rows["method"] == against])[[*RUN, "validation_error", "budget"]]
    paired = rows[rows["method"] == method].merge(goals, on=RUN, suffixes=("", "_goal"))
    reached = paired["validation_error"] <= paired["validation_error_goal"].fillna(1) + 1e-9
    ratios = (paired["budget_goal"] / paired["elapsed"]).where(reached, 0)
    best = (
        paired.assign(ratio=ratios)
        .groupby([*RUN, "method"], sort=False, as_index=False)["ratio"]
        .max()
    )
    return by_dataset(best, "ratio")[method]


def speed_up_table(rows: pd.DataFrame, method: str, others: list[str]) -> pd.DataFrame:
    """`speed_ups` against those of the others that were run, with the medians as a last row."""
    ran = set(rows["method"])
    table = pd.DataFrame({o: speed_ups(rows, method, o) for o in others if {method, o} <= ran})
    return table if table.empty else pd.concat([table, table.median().to_frame("median").T])
