"""The paper's plots, with our measurements above or beside the published ones."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from fasttune.experiments.paper.tables import methods, speed_up, time_reduction
from fasttune.report.theme import COLORS, one_legend, palette

_PANEL = (4.2, 2.8)
_DOCUMENT_COLORS = {"long": COLORS["red"], "short": COLORS["sky"]}
_VARIED = {"2-1": "|K|", "2-2": "|B|", "2-3": "|T|"}
_MARKERS = {"Conventional": "o", "Fast Tuning": "s", "Two-step": "D"}


def plot_times(ours: pd.DataFrame, published: pd.DataFrame | None, varied: str) -> Figure:
    """Figures 3, 5, 6 and 8: a panel for each corpus, on a logarithmic scale."""
    sources = {"measured here": ours} | ({} if published is None else {"published": published})
    figure, axes = _panels(len(sources), ours["documents"].nunique())
    for row, (source, times) in zip(axes, sources.items(), strict=True):
        for ax, (_, part) in zip(row, times.groupby("documents"), strict=True):
            _draw_times(ax, part, source, varied)
            _logarithmic(ax, "y")
    return _with_legend(figure)


def plot_parts(ours: pd.DataFrame, published: pd.DataFrame) -> Figure:
    """Figure 4: a column for each part of experiment 2, on a linear scale."""
    figure, axes = _panels(4, 3, (3.4, 2.3), sharey="row")
    for rows, (source, times) in zip(
        (axes[:2], axes[2:]), {"measured here": ours, "published": published}.items(), strict=True
    ):
        parts = times.groupby(["documents", "experiment"])
        for ax, ((_, experiment), part) in zip(rows.flat, parts, strict=True):
            _draw_times(ax, part, source, f"{_VARIED[experiment]} (experiment {experiment})")
    for ax in axes[:, 1:].flat:
        ax.set_ylabel("")
    return _with_legend(figure)


def plot_factors(ours: pd.DataFrame, published: pd.DataFrame, varied: str) -> Figure:
    """Figure 7."""
    figure, (axes,) = _panels(1, 2, (4.2, 3.5))
    factors = [
        ("(a) Speed-up", "SU (×)", speed_up),
        ("(b) Time reduction", "TR (%)", time_reduction),
    ]
    for ax, (title, unit, factor) in zip(axes, factors, strict=True):
        for source, times, style in (
            ("measured here", ours, "o-"),
            ("published", published, "x--"),
        ):
            for (documents, corpus), part in times.groupby(["documents", "corpus"]):
                color, label = _DOCUMENT_COLORS[documents], f"{corpus}, {source}"
                ax.plot(part["x"], factor(part), style, color=color, label=label)
        _label(ax, title, varied, unit)
    return _with_legend(figure, columns=2)


def plot_two_steps(
    times: pd.DataFrame, choices: pd.DataFrame, their_times: pd.DataFrame, theirs: pd.DataFrame
) -> Figure:
    """Figure 9, from tables of times and of choices."""
    figure, axes = _panels(2, 2)
    sources = {"measured here": (times, choices), "published": (their_times, theirs)}
    for (left, right), (source, (seconds, chosen)) in zip(axes, sources.items(), strict=True):
        scores = chosen.pivot(index="x", columns="method", values="f1").reset_index()
        _draw_lines(left, scores, ["Fast Tuning", "Two-step"])
        _label(
            left, f"(a) {chosen['corpus'].iloc[0]}, {source}", "documents", "validation macro F1"
        )
        _draw_times(right, seconds, source, "documents")
        right.set_title(f"(b) {right.get_title()}")
        _logarithmic(right, "y")
    return _with_legend(figure)


def plot_predictions(predictions: pd.DataFrame, varied: str) -> Figure:
    """The measured speed-up and Table 7's, against what varies."""
    figure, (axes,) = _panels(1, predictions["documents"].nunique(), (4.6, 3.3), sharey=True)
    styles = dict(zip(predictions.columns[4:], [":", "--", "s-", "o-"], strict=False))
    for ax, ((_, corpus), part) in zip(
        axes, predictions.groupby(["documents", "corpus"]), strict=True
    ):
        for name, style in styles.items():
            color = {"s-": COLORS["blue"], "o-": COLORS["sky"]}.get(style, ".35")
            ax.plot(part["x"], part[name], style, color=color, label=name)
        _label(ax, corpus, varied, "speed-up of Fast Tuning (×)")
    axes[0].set_ylim(bottom=0)
    return _with_legend(figure, columns=2 * len(axes))


def plot_agreement(predictions: pd.DataFrame) -> Figure:
    """Each trial's measured speed-up against the one that Table 7 predicts."""
    figure, (axes,) = _panels(1, 2, (4.2, 3.9), sharex=True, sharey=True)
    for ax, model in zip(axes, predictions.filter(like="Table 7"), strict=True):
        for (documents, corpus), part in predictions.groupby(["documents", "corpus"]):
            color = _DOCUMENT_COLORS[documents]
            ax.scatter(part[model], part["measured"], color=color, label=corpus)
        ax.axline((0, 0), slope=1, color=".35", linewidth=1, label="prediction = measurement")
        ax.set(title=model, xlabel="predicted speed-up (×)", ylabel="measured speed-up (×)")
    return _with_legend(figure)


def plot_leads(leads: pd.DataFrame, varied: str, lead: str) -> Figure:
    """A table from `advantage`, by corpus and x, with its intervals."""
    corpora = leads.index.unique("corpus")
    figure, (axes,) = _panels(1, len(corpora), (4.6, 3.3), sharey=True)
    for ax, corpus in zip(axes, corpora, strict=True):
        for side, color in {"validation": COLORS["grey"], "held out": COLORS["red"]}.items():
            part = leads.loc[corpus, side]
            ax.errorbar(part.index, part["lead"], part["±"], fmt="o-", color=color, label=side)
        ax.axhline(0, color=".15", linewidth=0.8)
        _label(ax, corpus, varied, f"{lead} (F1 points)")
    return _with_legend(figure)


def plot_memory(rows: pd.DataFrame) -> Figure:
    """Each method's peak against the size of the grid."""
    figure, (axes,) = _panels(1, rows["documents"].nunique(), (4.2, 3.3), sharey=True)
    for ax, ((_, corpus), part) in zip(axes, rows.groupby(["documents", "corpus"]), strict=True):
        peaks = part.pivot(index="x", columns="method", values="peak_bytes") / 1e6
        _draw_lines(
            ax, peaks.set_axis(peaks.index**3).reset_index(), part["method"].unique().tolist()
        )
        _label(ax, corpus, "settings in the grid", "peak memory (MB)")
        _logarithmic(ax, "xy")
    return _with_legend(figure)


def _panels(rows: int, columns: int, size: tuple[float, float] = _PANEL, **sharing: Any) -> Any:
    inches = (size[0] * columns, size[1] * rows + 0.3)
    return plt.subplots(rows, columns, figsize=inches, squeeze=False, **sharing)


def _draw_times(ax: Any, times: pd.DataFrame, source: str, varied: str) -> None:
    _draw_lines(ax, times, methods(times))
    _label(ax, f"{times['corpus'].iloc[0]}, {source}", varied, "tuning time (s)")


def _draw_lines(ax: Any, table: pd.DataFrame, names: list[str]) -> None:
    for name, color in palette(names).items():
        marker = _MARKERS.get(name, "^")
        sns.lineplot(table, x="x", y=name, color=color, marker=marker, label=name, ax=ax)
    ax.get_legend().remove()


def _label(ax: Any, title: str, x: str, y: str) -> None:
    ax.set(title=title, xlabel=x, ylabel=y)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 4, 5, 10]))


def _logarithmic(ax: Any, which: str) -> None:
    for name in which:
        ax.set(**{f"{name}scale": "log"})
        axis = getattr(ax, f"{name}axis")
        if np.ptp(np.log10(axis.get_view_interval())) < 2.3:  # Powers of ten would be too few.
            axis.set_major_locator(LogLocator(subs=(1, 3)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
        axis.set_minor_formatter(NullFormatter())


def _with_legend(figure: Figure, columns: int = 4) -> Figure:
    one_legend(figure, loc="outside upper center", ncols=columns)
    return figure
