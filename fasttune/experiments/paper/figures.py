"""The paper's plots, with our measurements above or beside the published ones."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from fasttune.experiments.paper.tables import methods, speed_up, time_reduction
from fasttune.report.theme import COLORS, METHOD_COLORS, one_legend, palette

_DOCUMENT_COLORS = {"long": COLORS["red"], "short": COLORS["sky"]}
_VARIED = {"2-1": "|K|", "2-2": "|B|", "2-3": "|T|"}
_MARKERS = {"Conventional": "o", "Fast Tuning": "s", "Two-step": "D"}


def plot_times(ours: pd.DataFrame, published: pd.DataFrame | None, varied: str) -> Figure:
    """Figures 3, 5, 6 and 8: a panel for each corpus, on a logarithmic scale."""
    times = _with_sources(ours, published)
    figure, panels = _panels(times, ["source", "documents"], ours["documents"].nunique())
    for ax, part in panels:
        _draw_times(ax, part, varied)
        _logarithmic(ax, "y")
    return _with_legend(figure)


def plot_parts(ours: pd.DataFrame, published: pd.DataFrame) -> Figure:
    """Figure 4: a column for each part of experiment 2, on a linear scale."""
    by = ["source", "documents", "experiment"]
    figure, panels = _panels(_with_sources(ours, published), by, 3, (3.4, 2.3), sharey="row")
    for ax, part in panels:
        experiment = part["experiment"].iloc[0]
        _draw_times(ax, part, f"{_VARIED[experiment]} (experiment {experiment})")
        ax.yaxis.label.set_visible(experiment == "2-1")
    return _with_legend(figure)


def plot_factors(ours: pd.DataFrame, published: pd.DataFrame, varied: str) -> Figure:
    """Figure 7."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(8.4, 3.8))
    lines = _with_sources(ours, published).groupby(["source", "documents"])
    for (source, documents), part in lines:
        style = "x--" if source == "published" else "o-"
        look = {"color": _DOCUMENT_COLORS[documents], "label": _plain(part["title"].iloc[0])}
        for ax, factor in ((left, speed_up(part)), (right, time_reduction(part))):
            ax.plot(part["x"], factor, style, **look)
            estimated = part["timed"] < 1
            ax.plot(part["x"][estimated], factor[estimated], "o", color=look["color"], mfc="white")
    _label(left, "(a) Speed-up", varied, "SU (×)")
    _label(right, "(b) Time reduction", varied, "TR (%)")
    return _with_legend(figure, columns=2)


def plot_two_steps(
    times: pd.DataFrame, choices: pd.DataFrame, their_times: pd.DataFrame, theirs: pd.DataFrame
) -> Figure:
    """Figure 9, from tables of times and of choices."""
    figure, axes = plt.subplots(2, 2, figsize=(8.4, 5.9))
    sources = _with_sources(times, their_times).groupby("source")
    for (left, right), (_, part), chosen in zip(axes, sources, (choices, theirs), strict=True):
        scores = chosen.pivot(index="x", columns="method", values="f1").reset_index()
        _draw_lines(left, scores[["x", "Fast Tuning", "Two-step"]])
        _label(left, f"(a) {part['title'].iloc[0]}", "documents", "validation macro F1")
        _draw_times(right, part.assign(title="(b) " + part["title"]), "documents")
        _logarithmic(right, "y")
    return _with_legend(figure)


def plot_predictions(predictions: pd.DataFrame, varied: str) -> Figure:
    """The measured speed-up and Table 7's, against what varies."""
    figure, panels = _panels(predictions, ["documents"], size=(4.6, 3.3), sharey=True)
    styles = {":": ".35", "--": ".35", "s-": COLORS["blue"], "o-": COLORS["sky"]}
    for ax, part in panels:
        for name, (style, color) in zip(methods(part), styles.items(), strict=False):
            ax.plot(part["x"], part[name], style, color=color, label=name)
        _label(ax, part["corpus"].iloc[0], varied, "speed-up of Fast Tuning (×)")
    ax.set_ylim(bottom=0)
    return _with_legend(figure, columns=2 * len(panels))


def plot_divisions(
    ours: pd.DataFrame, matched: pd.DataFrame, published: pd.DataFrame, varied: str
) -> Figure:
    """The speed-up under both divisions of the work, beside the published one."""
    figure, panels = _panels(ours, ["documents"], size=(4.6, 3.3), sharey=True)
    lines = {
        "words matched in bm25, as in the paper": (ours, "s-", COLORS["blue"]),
        "words matched in related": (matched, "o-", COLORS["sky"]),
        "published": (published, "x--", ".35"),
    }
    for ax, part in panels:
        for name, (times, style, color) in lines.items():
            own = times[times["documents"] == part["documents"].iloc[0]]
            ax.plot(own["x"], speed_up(own), style, color=color, label=name)
        _label(ax, part["corpus"].iloc[0], varied, "speed-up of Fast Tuning (×)")
    ax.set_ylim(bottom=0)
    return _with_legend(figure, columns=2 * len(panels) - 1)


def plot_agreement(predictions: pd.DataFrame) -> Figure:
    """Each trial's measured speed-up against the one that Table 7 predicts."""
    figure, axes = plt.subplots(1, 2, figsize=(8.4, 4.2), sharex=True, sharey=True)
    for ax, model in zip(axes, predictions.filter(like="Table 7"), strict=True):
        for (documents, corpus), part in predictions.groupby(["documents", "corpus"]):
            color = _DOCUMENT_COLORS[documents]
            ax.scatter(part[model], part["measured"], color=color, label=_plain(corpus))
        ax.axline((0, 0), slope=1, color=".35", linewidth=1, label="prediction = measurement")
        ax.set(title=model, xlabel="predicted speed-up (×)", ylabel="measured speed-up (×)")
    return _with_legend(figure)


def plot_leads(leads: pd.DataFrame, varied: str, lead: str) -> Figure:
    """A table from `advantage`, with its intervals. Its last level varies along each panel."""
    figure, panels = _panels(leads, leads.index.names[:-1], size=(4.6, 3.3), sharey=True)
    for ax, part in panels:
        (corpus, *size, _), x = part.index[0], part.index.get_level_values(-1)
        for side, color in {"validation": COLORS["grey"], "held out": COLORS["red"]}.items():
            ax.errorbar(x, part[side, "lead"], part[side, "±"], fmt="o-", color=color, label=side)
        ax.axhline(0, color=".15", linewidth=0.8)
        title = corpus + "".join(f", {documents:,} documents" for documents in size)
        _label(ax, title, varied, f"{lead} (F1 points)")
    return _with_legend(figure)


def plot_memory(rows: pd.DataFrame) -> Figure:
    """Each method's peak against the size of the grid."""
    figure, panels = _panels(rows.assign(x=rows["x"] ** 3), ["documents"], sharey=True)
    for ax, part in panels:
        peaks = part.pivot_table("peak_bytes", "x", "method", sort=False) / 1e6
        _draw_lines(ax, peaks.reset_index())
        _label(ax, part["corpus"].iloc[0], "settings in the grid", "peak memory (MB)")
        _logarithmic(ax, "xy")
    return _with_legend(figure)


def _with_sources(ours: pd.DataFrame, published: pd.DataFrame | None) -> pd.DataFrame:
    if published is not None:
        published = published[published["documents"].isin(ours["documents"])]
    times = pd.concat({"measured here": ours, "published": published}, names=["source"])
    times = times.reset_index("source")
    return times.assign(title=times["corpus"] + ", " + times["source"])


def _panels(
    table: pd.DataFrame, by: list[str], columns: int = 0, size: tuple = (4.2, 2.9), **sharing: Any
) -> tuple[Figure, list[tuple[Any, pd.DataFrame]]]:
    """A panel for each group of rows, by default side by side."""
    parts = [part for _, part in table.groupby(by)]
    rows, columns = len(parts) // (columns or len(parts)), columns or len(parts)
    inches = (size[0] * columns, size[1] * rows + 0.3)
    figure, axes = plt.subplots(rows, columns, figsize=inches, squeeze=False, **sharing)
    return figure, list(zip(axes.flat, parts, strict=True))


def _draw_times(ax: Any, times: pd.DataFrame, varied: str) -> None:
    _draw_lines(ax, times.select_dtypes("number").dropna(axis="columns", how="all"))
    estimated = times[times["timed"] < 1]
    if len(estimated):
        look = {"color": METHOD_COLORS["Conventional"], "markerfacecolor": "white"}
        ax.plot(estimated["x"], estimated["Conventional"], "o", label="(estimated)", **look)
    _label(ax, times["title"].iloc[0], varied, "tuning time (s)")


def _draw_lines(ax: Any, table: pd.DataFrame) -> None:
    for name, color in palette(methods(table)).items():
        ax.plot(table["x"], table[name], color=color, marker=_MARKERS.get(name, "^"), label=name)


def _plain(text: str) -> str:
    """A file's name is no formula, and a legend drops a label that starts with an underscore."""
    return " " * text.startswith("_") + text.replace("$", r"\$")


def _label(ax: Any, title: str, x: str, y: str) -> None:
    ax.set(title=_plain(title), xlabel=x, ylabel=y)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 4, 5, 10]))


def _logarithmic(ax: Any, which: str) -> None:
    for name in which:
        ax.set(**{f"{name}scale": "log"})
        axis = getattr(ax, f"{name}axis")
        if np.ptp(np.log10(axis.get_view_interval())) < 2.3:  # Powers of ten would be too few.
            axis.set_major_locator(LogLocator(subs=(1, 3)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.set_minor_formatter(NullFormatter())


def _with_legend(figure: Figure, columns: int = 5) -> Figure:
    columns = columns if figure.get_figwidth() > 6 else min(columns, 2)
    one_legend(figure, loc="outside upper center", ncols=columns)
    return figure
