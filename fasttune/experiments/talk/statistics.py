"""Tables of errors, with a row for each data set and a column for each method, and their tests."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

ALPHA = 0.05
RUN = ["dataset", "seed"]
_DECIMALS = 9  # Equal errors, summed over folds in another order, must still tie.


def published() -> pd.DataFrame:
    """The talk's table as printed (Efimova, Filchenkov and Shalyto, 2016)."""
    return pd.read_csv(Path(__file__).with_name("published.csv"), index_col="dataset")


def by_dataset(runs: pd.DataFrame, value: str, statistic: str = "mean") -> pd.DataFrame:
    """`value` summed up over the seeds, with data sets and methods in the order of `runs`."""
    table = runs.groupby(["dataset", "method"])[value].agg(statistic).unstack()
    order = {"index": runs["dataset"].unique(), "columns": runs["method"].unique()}
    return table.reindex(**order).rename_axis(index="dataset", columns=None)


def with_spread(runs: pd.DataFrame, value: str) -> pd.DataFrame:
    """Means as text, each with its standard deviation over seeds if there are several."""
    means = by_dataset(runs, value).map("{:.3g}".format)
    spreads = by_dataset(runs, value, "std").round(_DECIMALS)
    return means + spreads.map(lambda spread: "" if np.isnan(spread) else f" ± {spread:.2g}")


def ranks(table: pd.DataFrame) -> pd.DataFrame:
    """On each data set, 1 for the lowest error. Equals share their ranks."""
    return table.round(_DECIMALS).rank(axis="columns")


def holm(p_values: Iterable[float]) -> np.ndarray:
    """Holm's step-down adjustment of a family of p-values."""
    p = np.array(list(p_values), float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)


def paired_tests(table: pd.DataFrame, pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """Wilcoxon's two-sided signed-rank test over data sets, for each (method, against).

    The pairs are one family for Holm's correction. A win is a lower error.
    """
    rows = []
    for method, against in pairs:
        gaps = (table[method] - table[against]).round(_DECIMALS)
        # Tied data sets say nothing, and without them scipy's p-value is exact.
        p = wilcoxon(gaps[gaps != 0]).pvalue if (gaps != 0).sum() > 1 else 1.0
        counts = (gaps < 0).sum(), (gaps == 0).sum(), (gaps > 0).sum()
        rows.append((method, against, *counts, gaps.mean(), p))
    columns = ["method", "against", "wins", "ties", "losses", "mean difference", "p"]
    tests = pd.DataFrame(rows, columns=columns).set_index(["method", "against"])
    return tests.assign(**{"p (Holm)": holm(tests["p"])})


def verdict(tests: pd.DataFrame) -> str:
    """What a family of paired tests shows, as a sentence."""
    methods = tests.index.get_level_values("method")
    ahead, behind = tests["wins"] > tests["losses"], tests["wins"] < tests["losses"]
    significant = tests["p (Holm)"] < ALPHA
    found = [
        f"significantly {word}: {', '.join(methods[chosen])}"
        for word, chosen in (
            ("better", significant & (tests["mean difference"] < 0)),
            ("worse", significant & (tests["mean difference"] > 0)),
        )
        if chosen.any()
    ]
    outcome = "; ".join(found) or "no difference is significant"
    return (
        f"{ahead.sum()} of {len(tests)} win on more data sets than they lose, and {behind.sum()} "
        f"lose on more; {outcome} (lowest corrected p: {tests['p (Holm)'].min():.2g})."
    )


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
