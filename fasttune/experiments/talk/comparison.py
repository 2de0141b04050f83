"""The timed runs of several tools, side by side."""

import numpy as np
import pandas as pd

from fasttune.experiments.talk.statistics import by_dataset

RUN = ["dataset", "seed"]
_METHODS = {
    "ours-short": "ours, a tenth",
    "ours": "ours",
    "ours-six": "ours, six learners",
    "flaml": "FLAML",
    "optuna": "Optuna",
    "smac3": "SMAC3",
}


def named(studies: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The studies' rows in one table, with a column that names the method."""
    parts = [rows.assign(method=_METHODS.get(n) or rows["variant"]) for n, rows in studies.items()]
    return pd.concat(parts, ignore_index=True)


def finals(rows: pd.DataFrame) -> pd.DataFrame:
    """A line for each run, with its test error in percent."""
    last = rows.groupby([*RUN, "method"], sort=False).tail(1)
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
    """Each column's geometric mean, and on how many data sets it is under and over 1."""
    rounded = ratios.round(9)
    counts = {"fewer errors": rounded.lt(1), "as many": rounded.eq(1), "more": rounded.gt(1)}
    table = pd.DataFrame({name: flags.sum() for name, flags in counts.items()})
    return table.assign(**{"error ratio": np.exp(np.log(ratios).mean()).round(3)})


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
