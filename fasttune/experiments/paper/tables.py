"""The paper's tables, from tables of times. One code serves our rows and the published ones."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from fasttune.experiments.intervals import margin
from fasttune.experiments.paper.design import KEYS, PaperTrial, name_of
from fasttune.wording import listed

_SOURCES = ["Measured here", "Published"]


def methods(times: pd.DataFrame) -> list[str]:
    """The columns that hold seconds."""
    return [name for name in times if name not in (*KEYS, "timed")]


def speed_up(times: pd.DataFrame, baseline: str = "Conventional") -> pd.Series:
    """SU in section 6.3."""
    return times[baseline] / times["Fast Tuning"]


def time_reduction(times: pd.DataFrame, baseline: str = "Conventional") -> pd.Series:
    """TR in section 6.3, in percent."""
    return 100 * (1 - 1 / speed_up(times, baseline))


def on_each(times: pd.DataFrame, values: pd.Series, how: str = "mean", spec: str = ".1f") -> str:
    """Such as "10.2 on BBC and 9.7 on AG News". `how` picks from a corpus's values, as "last"."""
    each = values.groupby(times["corpus"], sort=False).agg(how)
    return listed(f"{value:{spec}} on {corpus}" for corpus, value in each.items())


def exponents(times: pd.DataFrame) -> pd.DataFrame:
    """p in "seconds grow as size to the power p": the slope of a line through their logarithms."""

    def slopes(part: pd.DataFrame) -> pd.Series:
        size, seconds = np.log(part["x"]), np.log(part[methods(times)])
        return seconds.apply(size.cov) / size.var() if len(part) > 1 else seconds.mean() * np.nan

    return times.groupby("corpus", sort=False).apply(slopes)


def growth(exponent: float) -> str:
    """An exponent in words."""
    if np.isnan(exponent):
        return "at a rate that one size cannot show"
    named = {1: "about in proportion to the size", 2: "about with the square of the size"}
    close = named.get(round(exponent)) if abs(exponent - round(exponent)) <= 0.1 else None
    if close:
        return f"{close} (exponent {exponent:.2f})"
    return f"with the size to the power {exponent:.2f}"


def estimates(times: pd.DataFrame) -> str:
    """A sentence on which conventional times are estimates."""
    shares = times.loc[times["timed"] < 1, "timed"]
    if shares.empty:
        return "Every time comes from a run in full."
    return (
        f"In {len(shares)} of {len(times)} trials the conventional time is an estimate: it was "
        f"timed on {shares.min():.1%} to {shares.max():.0%} of the settings, and scaled up. "
        "Figures of times mark these with hollow points. Every other time is from a run in full."
    )


def stacked(tables: dict[str, pd.DataFrame], name: str = "source") -> pd.DataFrame:
    """Tables of the same columns, one under the other."""
    return pd.concat(tables, names=[name])


def design_table(trials: list[PaperTrial]) -> pd.DataFrame:
    """Table 1."""
    lines = pd.DataFrame(
        {"experiment": trial.experiment, "tasks": trial.case["folds"]}
        | {f"|{name}|": len(trial.case[name]) for name in "KBT"}
        | {name_of(trial.case["dataset"]): trial.case["size"]}
        for trial in trials
    )

    def span(values: pd.Series) -> str:
        ends = values.dropna().agg(["min", "max"]).dropna().unique()
        return "..".join(f"{end:.0f}" for end in ends)

    table = lines.groupby("experiment").agg(span)
    return table[[*table.columns[1:], "tasks"]]


def time_table(
    ours: pd.DataFrame,
    published: pd.DataFrame | None,
    varied: str,
    baseline: str = "Conventional",
) -> pd.DataFrame:
    """Tables 2, 6 and 8-15: seconds, SU and TR, with average SU and TR under each corpus."""

    def side(times: pd.DataFrame) -> pd.DataFrame:
        times = times.set_index(["documents", "x"], drop=False)
        table = times[methods(times)].map(lambda seconds: round(seconds, 3 + (seconds < 0.1)))
        ratios = {"SU": speed_up(times, baseline), "TR %": time_reduction(times, baseline)}
        if "timed" in times and baseline == "Conventional" and (times["timed"] < 1).any():
            table["timed"] = (100 * times["timed"]).round(1)
        for search in times.filter(like="SearchCV"):
            ratios[f"SU of {search}"] = times[baseline] / times[search]
        table = table.add_suffix(" (s)").rename(columns={"timed (s)": "Conventional: timed (%)"})
        return table.assign(**ratios)

    sides = {_SOURCES[0]: side(ours), _SOURCES[1]: None if published is None else side(published)}
    table = pd.concat(sides, axis="columns").loc[side(ours).index]
    table = table.dropna(axis="columns", how="all")  # The paper may have none of these sizes.
    ratios = [column for column in table if column[1].startswith(("SU", "TR"))]
    names, blocks = _corpus_names(ours, published), {}
    for documents, block in table.groupby("documents"):
        average = block[ratios].mean().to_frame("average").T
        blocks[names[documents]] = pd.concat([block.droplevel("documents"), average])
    return pd.concat(blocks).round(dict.fromkeys(ratios, 2)).rename_axis(["corpus", varied])


def slopes(times: pd.DataFrame) -> pd.DataFrame:
    """Table 3: the seconds that one more value adds, by least squares through the origin."""
    return _by_part(times, lambda x, seconds: x @ seconds / (x @ x))


def deviations(times: pd.DataFrame) -> pd.DataFrame:
    """Table 4: the population standard deviation of the seconds."""
    return _by_part(times, lambda x, seconds: seconds.std(ddof=0))


def _by_part(times: pd.DataFrame, statistic: Callable[..., pd.Series]) -> pd.DataFrame:
    parts = times.groupby(["documents", "experiment"])
    return parts.apply(lambda part: statistic(part["x"], part[methods(times)]))


def statistic_table(
    statistic: Callable[[pd.DataFrame], pd.DataFrame], ours: pd.DataFrame, published: pd.DataFrame
) -> pd.DataFrame:
    """Table 3 or 4, ours beside the paper's."""
    sides = [statistic(ours).round(4), statistic(published).round(2)]
    table = pd.concat(sides, axis="columns", keys=_SOURCES, join="inner")
    return table.rename(_corpus_names(ours, published)).rename_axis(["corpus", "experiment"])


def choice_table(ours: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """Table 5, from `timing_rows` and `published_choices`."""
    names = {"best_k": "k", "best_b": "b", "best_t": "t", "f1": "F1"}
    sides = {
        (f"{source}: {rows['corpus'].iloc[0]}", method): (
            rows[rows["method"] == method].set_index("x")[list(names)].rename(columns=names)
        )
        for source, rows in zip(_SOURCES, (ours, published), strict=True)
        for method in ("Two-step", "Fast Tuning")
    }
    return pd.concat(sides, axis="columns").loc[ours["x"].unique()].round(4).rename_axis("size")


def f1_table(ours: pd.DataFrame, published: pd.DataFrame) -> pd.DataFrame:
    """The F1 columns of Table 5, with the full grid's lead in points."""
    sides = {}
    for source, rows in zip(_SOURCES, (ours, published), strict=True):
        f1 = rows.pivot(index="x", columns="method", values="f1")[["Two-step", "Fast Tuning"]]
        sides[source] = f1.assign(lead=100 * (f1["Fast Tuning"] - f1["Two-step"]))
    table = pd.concat(sides, axis="columns", names=[None, None]).loc[ours["x"].unique()]
    return table.dropna(axis="columns", how="all").round(4).rename_axis("size")


def advantage(rows: pd.DataFrame, method: str, over: str, by: list[str]) -> pd.DataFrame:
    """One method's lead in F1 points, ± the margin of its 95% interval over the parts."""
    keys = ["corpus", "x", "part"]
    scores = {"validation": "validation_f1", "held out": "held_out_f1"}
    own = rows.loc[rows["method"] == method, [*keys, *scores.values()]]
    paired = rows[rows["method"] == over].merge(own, on=keys, suffixes=("", " own"))
    paired = paired.astype(dict.fromkeys(set(by) & {"first_t"}, int))
    sides = {}
    for name, column in scores.items():
        leads = paired.assign(lead=100 * (paired[f"{column} own"] - paired[column]))
        by_part = leads.groupby([*by, "part"])["lead"].mean().groupby(by)
        sides[name] = pd.DataFrame({"lead": by_part.mean(), "±": margin(by_part)})
    return pd.concat(sides, axis="columns").round(2)


def memory_table(rows: pd.DataFrame) -> pd.DataFrame:
    """Peak megabytes for each method, beside the size of Ω at four bytes a cell."""
    rows = rows.assign(settings=rows["x"] ** 3, megabytes=rows["peak_bytes"] / 1e6)
    index = ["corpus", "settings"]
    table = rows.pivot_table("megabytes", index, "method", sort=False).add_suffix(" (MB)")
    omega = rows.assign(omega=4e-6 * rows["settings"] * rows["n_valid"]).groupby(index)["omega"]
    return table.assign(**{"Ω alone (MB)": omega.max()}).rename_axis(columns=None).round(2)


def _corpus_names(ours: pd.DataFrame, published: pd.DataFrame | None) -> dict[str, str]:
    names = dict(zip(ours["documents"], ours["corpus"], strict=True))
    if published is not None:
        for documents, theirs in published.groupby("documents")["corpus"].first().items():
            if names.get(documents, theirs) != theirs:
                names[documents] += f" (published: {theirs})"
    return names
