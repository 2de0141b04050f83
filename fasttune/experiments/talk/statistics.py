"""Tables of errors, with a row for each data set and a column for each method, and their tests."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import wilcoxon

from fasttune.experiments.intervals import mean_interval
from fasttune.wording import listed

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
    """For each (method, against), the mean difference over the data sets, and Wilcoxon's test.

    Each interval stands alone, while the pairs are one family for Holm's correction of the
    two-sided signed-rank test. A win is a lower error.
    """
    rows = []
    for method, against in pairs:
        gaps = (table[method] - table[against]).round(_DECIMALS)
        # Tied data sets say nothing, and without them scipy's p-value is exact.
        p = wilcoxon(gaps[gaps != 0]).pvalue if (gaps != 0).sum() > 1 else 1.0
        counts = (gaps < 0).sum(), (gaps == 0).sum(), (gaps > 0).sum()
        rows.append((method, against, *mean_interval(gaps), *counts, p))
    columns = ["method", "against", "difference", "low", "high", "wins", "ties", "losses", "p"]
    tests = pd.DataFrame(rows, columns=columns).set_index(["method", "against"])
    return tests.assign(**{"p (Holm)": holm(tests["p"])})


def ahead(tests: pd.DataFrame) -> list[str]:
    """The methods whose whole interval is below zero."""
    return list(tests.index.get_level_values("method")[tests["high"] < 0])


def behind(tests: pd.DataFrame) -> list[str]:
    return list(tests.index.get_level_values("method")[tests["low"] > 0])


def verdict(tests: pd.DataFrame) -> str:
    """What a family of paired tests shows, as the end of a sentence."""
    if tests["low"].isna().all():
        return "one data set gives no interval."
    found = [
        f"{listed(names)} {'is' if len(names) == 1 else 'are'} {word}"
        for word, names in {"ahead": ahead(tests), "behind": behind(tests)}.items()
        if names
    ]
    outcome = ", while ".join(found) or "every interval includes zero"
    corrected = (tests["p (Holm)"] < ALPHA).sum()
    return f"{outcome} (significant by the corrected test: {corrected} of {len(tests)})."


def support(tests: dict[str, pd.DataFrame]) -> str:
    """Whether the talk's claim holds, from its variants' tests in each kind of error."""
    leading = [kind for kind, table in tests.items() if ahead(table)]
    if not leading:
        return "This run does not support the talk's claim."
    if all(len(ahead(table)) == len(table) for table in tests.values()):
        return "This run supports the talk's claim."
    return f"This run supports the talk's claim only in part, in {listed(leading)} error."


def power(tests: dict[str, pd.DataFrame]) -> str:
    """Whether any policy could have led, from the oracle's test in each kind of error."""
    leading = [kind for kind, table in tests.items() if ahead(table)]
    blind = [kind for kind in tests if kind not in leading]
    sentences = {
        "The oracle leads joint SMAC in {} error, so there a policy had room to win.": leading,
        "The oracle has no clear lead in {} error, so there the experiment has **no power** to "
        "confirm the claim.": blind,
    }
    return " ".join(text.format(listed(kinds)) for text, kinds in sentences.items() if kinds)


def difference(test: pd.Series) -> str:
    """One row of `paired_tests`, such as "−0.31 points (95% interval −0.52 to −0.10)"."""
    ends = (
        ""
        if np.isnan(test["low"])
        else f" (95% interval {test['low']:+.2f} to {test['high']:+.2f})"
    )
    return f"{test['difference']:+.2f} points{ends}".replace("-", "−")


def last_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """How each run ended."""
    return rows.groupby([*RUN, "method"], sort=False).tail(1)
