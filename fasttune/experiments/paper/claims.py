"""The paper's claims as tests on a table of times. The paper's own rows pass every one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fasttune.experiments.paper.tables import speed_up, time_reduction


class Claim(NamedTuple):
    """It holds if its statistic is within the limits, which are ours where the paper has none."""

    statement: str
    test: str
    statistic: Callable[[pd.DataFrame], float]
    limits: tuple[float, float]
    for_each_corpus: bool = True


def _worst_line(times: pd.DataFrame) -> float:
    parts = [times[times["experiment"] == part] for part in ("2-1", "2-2")]
    return min(p["x"].corr(p[m]) ** 2 for p in parts for m in ("Conventional", "Fast Tuning"))


def _growth_with_t(times: pd.DataFrame) -> float:
    seconds = times.loc[times["experiment"] == "2-3", "Fast Tuning"]
    return seconds.iloc[-1] / seconds.iloc[0]


def _long_over_short(times: pd.DataFrame) -> float:
    means = speed_up(times).groupby(times["documents"]).mean()
    return means["long"] / means["short"]


TEN_TIMES = Claim(
    "At least ten times faster", "lowest SU ≥ 10", lambda times: speed_up(times).min(), (10, np.inf)
)
NINETY_PERCENT = Claim(
    "At least 90% saved", "lowest TR ≥ 90", lambda times: time_reduction(times).min(), (90, 100)
)
LINEAR = Claim("Linear in |K| and |B|", "lowest R² ≥ 0.95", _worst_line, (0.95, np.inf))
FLAT_IN_T = Claim("Flat in |T|", "time at largest ÷ smallest |T| ≤ 1.5", _growth_with_t, (0, 1.5))
GROWS_WITH_GRID = Claim(
    "SU grows linearly with the grid's side",
    "correlation ≥ 0.95",
    lambda times: speed_up(times).corr(times["x"]),
    (0.95, np.inf),
)
GREATER_WHEN_LONG = Claim(
    "SU is greater on long documents",
    "mean SU, long ÷ short ≥ 1",
    _long_over_short,
    (1, np.inf),
    False,
)
BEATS_TWO_STEPS = Claim(
    "Faster than two-step tuning",
    "lowest SU ≥ 1",
    lambda times: speed_up(times, "Two-step").min(),
    (1, np.inf),
)


def verdicts(claims: list[Claim], ours: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """For each claim and corpus: the statistic in the paper and here, and whether it held."""
    lines = []
    for claim in claims:
        kinds = ours["documents"].unique().tolist()
        for chosen in [[kind] for kind in kinds] if claim.for_each_corpus else [kinds]:
            here, there = (times[times["documents"].isin(chosen)] for times in (ours, published))
            value, (low, high) = claim.statistic(here), claim.limits
            held = "too few trials" if np.isnan(value) else "yes" if low <= value <= high else "no"
            corpus = ", ".join(here["corpus"].unique())
            lines.append((claim.statement, claim.test, corpus, claim.statistic(there), value, held))
    columns = ["claim", "test", "corpus", "published", "measured here", "held"]
    return pd.DataFrame(lines, columns=columns).set_index(columns[:3]).round(2)
