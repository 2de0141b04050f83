"""The figures of the bandit's notebooks, from tidy tables."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FormatStrFormatter, NullLocator

from fasttune.experiments.talk.recording import JOINT_SEARCHES
from fasttune.experiments.talk.replay import ORACLE
from fasttune.report.theme import COLORS, one_legend, palette

_THE_POLICY = "the panel's policy"
# There are more methods than colours, so a family shares one. Orange is the baseline.
_STYLES = {
    _THE_POLICY: ("blue", "-"),
    "UCB1": ("blue", "--"),
    "UCB1 E(Q)": ("blue", "-"),
    "Softmax": ("purple", "--"),
    "Softmax E(Q)": ("purple", "-"),
    "0.4-greedy": ("sky", "--"),
    "0.6-greedy": ("sky", ":"),
    "round-robin": ("grey", "-"),
    "MaxUCB": ("red", "-"),
    "Rising Bandits": ("grey", ":"),
    "random search": ("orange", ":"),
    "joint SMAC": ("orange", "-"),
    "oracle": ("green", "-"),
    "FLAML": ("orange", "-"),
    "Optuna": ("blue", "-"),
    "SMAC3": ("purple", "-"),
    "ours": ("green", "-"),
    "ours, six learners": ("green", "--"),
}


def style(method: str) -> dict[str, Any]:
    """A method's colour and line. One that a reader adds is black."""
    color, line = _STYLES.get(method, (None, "-."))
    return {"color": COLORS[color] if color else "black", "linestyle": line, "label": method}


def error_curves(
    curves: pd.DataFrame, budget: float, title: str, value: str = "validation"
) -> Figure:
    """One data set's error over time. Policies often coincide, so each has a panel of its own."""
    is_baseline = curves["method"].isin([*JOINT_SEARCHES, ORACLE])
    panels = {
        policy: pd.concat([curves[is_baseline], own.assign(method=_THE_POLICY)])
        for policy, own in curves[~is_baseline].groupby("method", sort=False)
    }
    return _curve_panels(panels, value, budget, f"CPU time on {title} (s)")


def validation_curves(curves: pd.DataFrame, budget: float, clock: str = "wall") -> Figure:
    """A panel for each data set."""
    panels = dict(iter(curves.groupby("dataset", sort=False)))
    return _curve_panels(panels, "validation", budget, f"{clock} time (s)")


def mean_ranks(ranks: dict[str, pd.DataFrame]) -> Figure:
    """A panel for each table of ranks: each data set as a faint dot, and their mean."""
    figure, axes = plt.subplots(1, len(ranks), figsize=(9, 3.9), sharey=True, sharex=True)
    order = next(iter(ranks.values())).mean().sort_values(kind="stable").index
    for ax, (title, table) in zip(axes, ranks.items(), strict=True):
        offsets = np.linspace(-0.2, 0.2, len(table))
        for row, method in enumerate(order):
            color = style(method)["color"]
            ax.plot(table[method], row + offsets, ".", color=color, alpha=0.4)
            ax.plot(table[method].mean(), row, "D", color=color, markersize=7, mec="black")
        ax.set(title=title, xlabel="rank on each data set, and the mean (1 is best)")
    axes[0].set_yticks(range(len(order)), order)
    axes[0].invert_yaxis()
    return figure


def differences(tests: dict[str, pd.DataFrame]) -> Figure:
    """A panel for each table of paired tests: each method's mean difference and its interval."""
    height = 1 + 0.27 * max(map(len, tests.values()))
    figure, axes = plt.subplots(1, len(tests), figsize=(9, height), sharey=True, sharex=True)
    for ax, (title, table) in zip(axes, tests.items(), strict=True):
        for row, ((method, _), test) in enumerate(table.iterrows()):
            color = style(method)["color"]
            ax.plot([test["low"], test["high"]], [row, row], color=color, linewidth=2)
            ax.plot(test["difference"], row, "D", color=color, mec="black", label=method)
        ax.axvline(0, color="black", linewidth=1)
        ax.set(title=title, xlabel=f"error minus that of {table.index[0][1]} (points)")
    axes[0].set_yticks(range(len(table)), table.index.get_level_values("method"))
    axes[0].invert_yaxis()
    return figure


def time_shares(time: pd.DataFrame, best_arms: pd.Series) -> Figure:
    """A panel for each data set, and in it a bar for each method, divided among the learners."""
    figure, panels = _panels(time["dataset"].unique(), height=2.9, sharex=True, sharey=True)
    colors, methods = palette(sorted(time["learner"], key=str.lower)), time["method"].unique()
    for dataset, ax in panels.items():
        own = time[time["dataset"] == dataset]
        totals = own.pivot_table("share", "method", "learner", aggfunc="sum")
        shares = (
            100 * totals.reindex(methods, columns=list(colors)).fillna(0) / own["seed"].nunique()
        )
        for learner, color in colors.items():
            left = shares.cumsum(axis="columns")[learner] - shares[learner]
            ax.barh(methods, shares[learner], left=left, color=color, label=learner, linewidth=0)
        ax.set(xlim=(0, 100), ylim=(len(methods) - 0.5, -0.5))
        ax.set_title(f"{dataset}\nbest: {best_arms[dataset]}", fontsize="medium", parse_math=False)
        ax.grid(False)
    figure.supxlabel("share of the time (%)", fontsize="medium")
    one_legend(figure, loc="outside upper center", ncols=len(colors))
    return figure


def ratio_dots(ratios: pd.DataFrame, label: str) -> Figure:
    """A row for each column of `ratios`: each data set as a dot, and the geometric mean."""
    figure, ax = plt.subplots(figsize=(8, 1.1 + 0.42 * ratios.shape[1]))
    offsets = np.linspace(-0.2, 0.2, len(ratios))
    for row, (_, values) in enumerate(ratios.items()):
        ax.plot(values, row + offsets, "o", color=COLORS["grey"], label="a data set")
        mean = np.exp(np.log(values).mean())
        ax.plot(mean, row, "D", color=COLORS["green"], ms=8, mec="black", label="geometric mean")
    ax.axvline(1, color="black", linewidth=1)
    ax.set(xscale="log", xlabel=label, ylim=(ratios.shape[1] - 0.5, -0.5))
    ax.set_yticks(range(ratios.shape[1]), ratios.columns)
    ax.xaxis.set_major_locator(FixedLocator([0.05, 0.1, 0.2, 0.33, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10]))
    ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    ax.xaxis.set_minor_locator(NullLocator())
    one_legend(figure, loc="outside upper center", ncols=2)
    return figure


def _curve_panels(curves: dict[str, pd.DataFrame], value: str, budget: float, label: str) -> Figure:
    figure, panels = _panels(list(curves), height=2.4, sharex=True)
    for name, ax in panels.items():
        _draw_curves(ax, curves[name], value, budget)
    figure.supxlabel(label, fontsize="medium", parse_math=False)
    figure.supylabel(f"{value} error of the best model so far (%)", fontsize="medium")
    one_legend(figure, loc="outside upper center", ncols=6)
    return figure


def _draw_curves(ax: Axes, curves: pd.DataFrame, value: str, budget: float) -> None:
    """Each method's mean over seeds, from when every seed has a value."""
    times = np.geomspace(budget / 200, budget, 300)
    means = {}
    for method, own in curves.groupby("method", sort=False):
        runs = [
            np.append(np.nan, run[value])[run["elapsed"].searchsorted(times, side="right")]
            for _, run in own.groupby("seed")
        ]
        means[method] = np.mean(runs, axis=0)
        ax.plot(times, means[method], drawstyle="steps-post", **style(str(method)))
    # The first guesses are so poor that they would flatten all that follows.
    table = pd.DataFrame(means, times)
    low, high = table.min().min(), table[times >= budget / 20].max().max()
    high = min(high, low + 4 * (table.iloc[-1].max() - low) + 0.1 * table.iloc[-1].max())
    if high > low:
        ax.set_ylim(low - 0.06 * (high - low), high + 0.15 * (high - low))
    ax.set(xscale="log", xlim=(times[0], 1.05 * budget))
    ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    ax.xaxis.set_minor_locator(NullLocator())


def _panels(names: Sequence[str], height: float, **shared: Any) -> tuple[Figure, dict[str, Axes]]:
    columns = 3 if len(names) in (6, 9) else min(len(names), 5)
    rows = ceil(len(names) / columns)
    size = max(8, 1.5 + 2.1 * columns), 0.8 + height * rows
    figure, axes = plt.subplots(rows, columns, figsize=size, squeeze=False, **shared)
    for ax in axes.flat[len(names) :]:
        ax.remove()
    panels = dict(zip(names, axes.flat, strict=False))
    for name, ax in panels.items():
        ax.set_title(name, parse_math=False)
    return figure, panels
