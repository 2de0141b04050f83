"""The paper's tables, from tables of times. One code serves our rows and the published ones."""

from collections.abc import Callable

import pandas as pd
from scipy import stats

from fasttune.experiments.paper.design import KEYS, NAMES, Trial

_SOURCES = ["Measured here", "Published"]


def methods(times: pd.DataFrame) -> list[str]:
    """The columns that hold seconds."""
    return [name for name in times if name not in KEYS]


def speed_up(times: pd.DataFrame, baseline: str = "Conventional") -> pd.Series:
    """SU in section 6.3."""
    return times[baseline] / times["Fast Tuning"]


def time_reduction(times: pd.DataFrame, baseline: str = "Conventional") -> pd.Series:
    """TR in section 6.3, in percent."""
    return 100 * (1 - 1 / speed_up(times, baseline))


def design_table(trials: list[Trial]) -> pd.DataFrame:
    """Table 1."""
    lines = pd.DataFrame(
        {"experiment": trial.experiment, "tasks": trial.case["folds"]}
        | {f"|{name}|": len(trial.case[name]) for name in "KBT"}
        | {NAMES[trial.case["dataset"]]: trial.case["size"]}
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
        for search in times.filter(like="SearchCV"):
            ratios[f"SU of {search}"] = times[baseline] / times[search]
        return table.add_suffix(" (s)").assign(**ratios)

    sides = {_SOURCES[0]: side(ours), _SOURCES[1]: None if published is None else side(published)}
    table = pd.concat(sides, axis="columns").loc[side(ours).index]
    ratios = [column for column in table if not column[1].endswith("(s)")]
    names, blocks = _corpus_names(ours, published), {}
    for documents, block in table.groupby("documents"):
        average = block[ratios].mean().to_frame("average").T
        blocks[names[documents]] = pd.concat([block.droplevel("documents"), average])
    if blocks:
        table = pd.concat(blocks)
    return table.round(dict.fromkeys(ratios, 2)).rename_axis(["corpus", varied])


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
    table = pd.concat(sides, axis="columns", keys=_SOURCES)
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


def advantage(rows: pd.DataFrame, method: str, over: str, by: list[str]) -> pd.DataFrame:
    """One method's lead in F1 points, with a 95% t interval. A seed's sample counts once."""
    paired = rows.pivot(
        index=["corpus", "x", "seed"], columns="method", values=["validation_f1", "held_out_f1"]
    )
    sides = {}
    for name, column in {"validation": "validation_f1", "held out": "held_out_f1"}.items():
        leads = 100 * (paired[column, method] - paired[column, over])
        by_seed = leads.groupby([*by, "seed"]).mean().groupby(by)
        margin = by_seed.sem() * stats.t.ppf(0.975, by_seed.size() - 1)
        sides[name] = pd.DataFrame({"lead": by_seed.mean(), "±": margin})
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
