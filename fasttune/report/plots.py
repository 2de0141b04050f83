"""Figures of a fitted search, and of accuracy against confidence."""

import io
from numbers import Real
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from fasttune.report.theme import COLORS, RC, palette

# Names and values may be the user's, and "$x_$" is not a formula.
_STYLE: dict[Any, Any] = RC | {
    "text.parse_math": False,
    "axes.formatter.useoffset": False,
    "axes.titley": 1,  # Finding a title's place would measure every tick again.
    "svg.fonttype": "none",
    "svg.hashsalt": "fasttune",
}
_WIDE = (10, 3.9)
_MOST_TICKS = 12
_MOST_PANELS = 6
_STAR: dict[str, Any] = {
    "marker": "*",
    "s": 190,
    "c": COLORS["red"],
    "edgecolors": "w",
    "zorder": 5,
}


def plot_search(search: Any) -> Figure:
    """Draw a fitted search with pyplot, as the report does, and return the figure.

    A grid search gives a heat map of two parameters and the score along a third; a randomised
    search gives the score against each parameter; `BanditSearchCV` gives its trials over time and
    each learner's best score. scikit-learn's own searches work too.
    """
    from matplotlib import pyplot

    if not hasattr(search, "history_") and not hasattr(search, "cv_results_"):
        raise ValueError("plot_search needs a fitted search. Call its fit first.")
    with matplotlib.rc_context(_STYLE):
        return draw_search(search, pyplot.figure(figsize=_WIDE))


def draw_search(search: Any, figure: Figure | None = None) -> Figure:
    """`plot_search` without pyplot."""
    with matplotlib.rc_context(_STYLE):
        figure = figure or Figure(figsize=_WIDE)
        name = search.scoring if isinstance(search.scoring, str) else "score"
        if hasattr(search, "history_"):
            _draw_trials(figure, search.history_, f"Validation {name}")
        else:
            settings, scores = _candidates(search, name)
            best = getattr(search, "best_index_", scores.idxmax())
            _draw_candidates(figure, settings, scores, best)
        return figure


def draw_coverage(curve: pd.DataFrame, marks: pd.DataFrame) -> Figure:
    """Accuracy against the share of rows kept, the most confident first."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(5.6, 3.6))
        axes = figure.subplots()
        # The first few rows say nothing, and would set the scale.
        curve = curve[curve["rows"] >= min(20, curve["rows"].max() // 4)]
        axes.plot("kept", "accuracy", data=curve, color=COLORS["blue"], lw=2, label="Measured")
        axes.plot(
            "kept", "promised", "--", data=curve, color=COLORS["grey"], label="Mean confidence"
        )
        shown = np.inf
        for mark in marks[marks["rows"] >= curve["rows"].min()].itertuples():
            axes.plot(mark.kept, mark.accuracy, "o", color=COLORS["blue"], clip_on=False)
            if mark.confidence and shown - mark.kept > 0.09:
                axes.annotate(
                    f"≥ {mark.confidence:g}",
                    (mark.kept, mark.accuracy),
                    (-4, -13),
                    textcoords="offset points",
                    ha="right",
                    fontsize=9,
                )
                shown = mark.kept
        low, high = axes.get_ylim()
        low = max(min(low, high - 0.05) - 0.05 * (high - low), -0.01)
        axes.set(xlim=(0, 1), ylim=(low, min(high, 1 + 0.04 * (1 - low))))
        axes.set(xlabel="Share of rows kept", ylabel="Accuracy of those rows")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(lambda value, _: f"{100 * value:.4g}%")
        axes.legend(loc="lower left")
        return figure


def as_image(figure: Figure, kind: str) -> bytes:
    """The figure as the contents of a "png" or "svg" file."""
    file = io.BytesIO()
    options: dict[str, Any] = {"metadata": {"Date": None}} if kind == "svg" else {}
    with matplotlib.rc_context(_STYLE):
        if layout := figure.get_layout_engine():  # `savefig` would draw twice to apply it.
            figure.set_dpi(RC["savefig.dpi"] if kind == "png" else 72)
            layout.execute(figure)
            with matplotlib.rc_context({"figure.constrained_layout.use": False}):
                figure.set_layout_engine(None)
        figure.savefig(file, format=kind, **options)
    return file.getvalue()


def _candidates(search: Any, name: str) -> tuple[pd.DataFrame, pd.Series]:
    """The parameters that vary, and the scores, named for an axis."""
    results, key = search.cv_results_, "score"
    if "mean_test_score" not in results:
        metrics = [
            key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")
        ]
        name = key = search.refit if search.refit in metrics else metrics[0]
    scores = pd.Series(results[f"mean_test_{key}"], name=f"Cross-validated {name}")
    if scores.isna().all():
        raise ValueError("No candidate has a score, so there is nothing to draw.")
    names = [key.removeprefix("param_") for key in results if key.startswith("param_")]
    settings = pd.DataFrame(
        {name: _plottable([row.get(name, "unset") for row in results["params"]]) for name in names}
    )
    varying = settings.loc[:, settings.nunique() > 1]
    if varying.empty:
        varying = pd.DataFrame({"candidate": range(1, len(scores) + 1)})
    return varying, scores


def _plottable(values: list[Any]) -> Any:
    """Numbers as they are; anything else as short texts, in order of appearance."""
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        return values
    texts = [_label(value) for value in values]
    return pd.Categorical(texts, categories=list(dict.fromkeys(texts)))


def _label(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else " ".join(str(value).split())


def _draw_candidates(figure: Figure, settings: pd.DataFrame, scores: pd.Series, best: int) -> None:
    sizes = settings.nunique().sort_values(ascending=False, kind="stable")
    names = list(sizes.index)
    bm25 = [name for end in ("k1", "b") for name in names if name.rpartition("__")[2] == end]
    pair = bm25 if len(bm25) == 2 else names[:2]
    is_grid = len(pair) == 2 and 2 * len(settings[pair].drop_duplicates()) > sizes[pair].prod()
    if not is_grid:
        if len(names) == 1:
            figure.set_size_inches(6, _WIDE[1])
        panels = figure.subplots(1, min(len(names), _MOST_PANELS), sharey=True, squeeze=False)[0]
        for axes, name in zip(panels, names, strict=False):
            _draw_scatter(axes, settings[name], scores, best)
        panels[0].set_ylabel(scores.name)
        return
    rest = [name for name in names if name not in pair]
    if not rest:
        figure.set_size_inches(6, _WIDE[1])
    panels = _halves(figure) if rest else [figure.subplots()]
    _draw_heat_map(panels[0], settings[pair[0]], settings[pair[1]], scores, best)
    if rest:
        lines = settings[rest[1]] if len(rest) > 1 and sizes[rest[1]] <= 6 else None
        _draw_profile(panels[1], settings[rest[0]], lines, scores, best)
        panels[0].set_title(f"Best score at each {pair[0]} and {pair[1]}")


def _halves(figure: Figure) -> list[Axes]:
    """Two panels, each with all its labels in its own half, so that the report can stack them."""
    return [half.subplots() for half in figure.subfigures(1, 2, squeeze=False)[0]]


def _draw_heat_map(axes: Axes, x: pd.Series, y: pd.Series, scores: pd.Series, best: int) -> None:
    table = scores.groupby([y, x], observed=True).max().unstack()
    # A few very bad settings would leave one colour for all the good ones.
    floor = np.nanquantile(table, 0.1)
    floor = floor if floor < scores.max() else np.nanmin(table)
    image = axes.imshow(table, origin="lower", aspect="auto", interpolation="nearest", vmin=floor)
    clipped = np.nanmin(table) < floor
    bar = axes.figure.colorbar(image, label=scores.name, extend="min" if clipped else "neither")
    bar.outline.set_visible(False)
    axes.scatter(table.columns.get_loc(x[best]), table.index.get_loc(y[best]), **_STAR)
    _name_places(axes.xaxis, table.columns)
    _name_places(axes.yaxis, table.index)
    axes.set(xlabel=x.name, ylabel=y.name)
    axes.grid(False)


def _draw_profile(
    axes: Axes, x: pd.Series, lines: pd.Series | None, scores: pd.Series, best: int
) -> None:
    places = _places(axes, x)
    if lines is None:
        axes.plot(scores.groupby(places).max(), "o-")
    else:
        drawn = {
            _label(value): axes.plot(part.groupby(places).max(), "o-")[0]
            for value, part in scores.groupby(lines, observed=True)
        }
        axes.legend(drawn.values(), drawn, title=lines.name, frameon=True, edgecolor="none")
    axes.scatter(places[best], scores[best], **_STAR)
    axes.set(title=f"Best score at each {x.name}", ylabel=scores.name)
    axes.yaxis.set(label_position="right", ticks_position="right")  # away from the colour bar
    axes.tick_params(right=False)


def _draw_scatter(axes: Axes, x: pd.Series, scores: pd.Series, best: int) -> None:
    places = _places(axes, x)
    axes.scatter(places, scores, s=18, alpha=0.7, linewidths=0)
    axes.scatter(places[best], scores[best], **_STAR)


def _places(axes: Axes, values: pd.Series) -> pd.Series:
    """Where the values lie along the x axis, which this labels and scales."""
    axes.set_xlabel(values.name)
    if isinstance(values.dtype, pd.CategoricalDtype):
        _name_places(axes.xaxis, values.cat.categories)
        return values.cat.codes
    if values.min() > 0 and values.max() > 100 * values.min():
        _log_x(axes)
    elif values.dtype.kind == "i":
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    return values


def _log_x(axes: Axes) -> None:
    axes.set_xscale("log")
    # The usual labels are formulas, which this style turns off.
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")


def _name_places(axis: Any, values: pd.Index) -> None:
    places = range(0, len(values), -(-len(values) // _MOST_TICKS))
    labels = [_label(values[place]) for place in places]
    labels = [label if len(label) <= 24 else label[:23] + "…" for label in labels]
    crowded = axis.axis_name == "x" and len(labels) * max(map(len, labels)) > 44
    axis.set_ticks(places, labels, **({"rotation": 35, "ha": "right"} if crowded else {}))


def _draw_trials(figure: Figure, history: pd.DataFrame, score_name: str) -> None:
    over_time, by_arm = _halves(figure)
    done = history[history["status"] == "complete"].sort_values("elapsed")
    over_time.set(
        title="Finished trials, and the best so far", xlabel="Time (s)", ylabel=score_name
    )
    by_arm.set(title="Each learner's best", xlabel=score_name)
    if done.empty:
        return
    colors = palette(history["arm"])
    times = np.append(done["elapsed"], history["elapsed"].max())
    leading = np.append(done["score"].cummax(), done["score"].max())
    over_time.step(times, leading, where="post", color=".25", lw=1.2)
    over_time.scatter(
        done["elapsed"], done["score"], s=22, c=[colors[arm] for arm in done["arm"]], lw=0, zorder=3
    )
    # Hopeless trials would squeeze the rest into a line.
    floor, top = done["score"].quantile(0.15), done["score"].max()
    if len(done) > 20 and floor < top:
        over_time.set_ylim(floor - 0.05 * (top - floor), top + 0.08 * (top - floor))
    best = done.groupby("arm")["score"].max().sort_values()
    tried = history["arm"].value_counts()
    spent = history.groupby("arm")["cost"].sum() / history["cost"].sum()
    by_arm.scatter(best, range(len(best)), s=70, c=[colors[arm] for arm in best.index])
    labels = [f"{arm}\n{tried[arm]:,} tried, {spent[arm]:.0%} of time" for arm in best.index]
    by_arm.set_yticks(range(len(best)), labels, fontsize=8.5)
    by_arm.set_ylim(-0.6, len(best) - 0.4)
    by_arm.margins(x=0.1)
    by_arm.locator_params(axis="x", nbins=4)
