"""The paper's claims as tests on a table of times. The paper's own rows pass every one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fasttune.experiments.paper.tables import speed_up, time_reduction
from fasttune.wording import listed


class Claim(NamedTuple):
    """It holds if its statistic is within the limits, which are ours where the paper has none."""

    statement: str
    test: str
    statistic: Callable[[pd.DataFrame], float]
    limits: tuple[float, float]
    for_each_corpus: bool = True


def _worst_line(times: pd.DataFrame) -> float:
    parts = [times[times["experiment"] == part] for part in ("2-1", "2-2")]
    return min(
        p["x"].corr(p[m], min_periods=3) ** 2
        for p in parts
        for m in ("Conventional", "Fast Tuning")
    )


def _growth_with_t(times: pd.DataFrame) -> float:
    seconds = times.loc[times["experiment"] == "2-3", "Fast Tuning"]
    return seconds.iloc[-1] / seconds.iloc[0] if len(seconds) > 1 else np.nan


def _long_over_short(times: pd.DataFrame) -> float:
    means = speed_up(times).groupby(times["documents"]).mean()
    return means.get("long", np.nan) / means.get("short", np.nan)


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
    lambda times: speed_up(times).corr(times["x"], min_periods=3),
    (0.95, np.inf),
)
GREATER_WHEN_LONG = Claim(
    "SU is greater on long documents",
    "mean SU, long ÷ short ≥ 1.2",
    _long_over_short,
    (1.2, np.inf),  # The paper has 1.4. A ratio just over 1 is within the noise of the timings.
    False,
)
BEATS_TWO_STEPS = Claim(
    "Faster than two-step tuning",
    "lowest SU ≥ 1",
    lambda times: speed_up(times, "Two-step").min(),
    (1, np.inf),
)


def verdicts(
    claims: list[Claim],
    ours: pd.DataFrame,
    published: pd.DataFrame,
    matched: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """For each claim and corpus: the statistic in the paper and here, and whether it held.

    `matched` adds the same for the times with the words matched in `related`.
    """
    lines, kinds = [], ours["documents"].unique().tolist()
    for claim in claims:
        for chosen in [[kind] for kind in kinds] if claim.for_each_corpus else [kinds]:
            here = _of(chosen, ours)
            line = {"claim": claim.statement, "test": claim.test}
            line["corpus"] = " against ".join(here["corpus"].unique())
            values = {"published": claim.statistic(_of(chosen, published))}
            values |= _tested(claim, here, "measured here", "held")
            if matched is not None:
                values |= _tested(claim, _of(chosen, matched), "matched in related", "held there")
            lines.append(line | values)
    return pd.DataFrame(lines).set_index(["claim", "test", "corpus"]).round(2)


def _of(kinds: list[str], times: pd.DataFrame) -> pd.DataFrame:
    return times[times["documents"].isin(kinds)]


def _tested(claim: Claim, times: pd.DataFrame, name: str, verdict: str) -> dict[str, Any]:
    value, (low, high) = claim.statistic(times), claim.limits
    held = "too few trials" if np.isnan(value) else "yes" if low <= value <= high else "no"
    return {name: value, verdict: held}


def in_words(verdicts: pd.DataFrame) -> str:
    """A sentence for each claim of a table of `verdicts`."""
    words = {"yes": "held on", "no": "did not hold on", "too few trials": "cannot be tested on"}
    sentences = []
    for claim, lines in verdicts.reset_index().groupby("claim", sort=False):
        outcomes = lines.groupby("held", sort=False)["corpus"]
        found = ", and ".join(f"{words[held]} {listed(corpora)}" for held, corpora in outcomes)
        sentences.append(f"“{claim}” {found}.")
    return " ".join(sentences)
