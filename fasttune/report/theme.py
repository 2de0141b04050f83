"""One look for every figure: seaborn's white grid, its colour-blind palette, a colour per method.

The settings are plain data, so that the command line can draw without importing seaborn.
"""

from collections.abc import Iterable
from itertools import cycle
from typing import Any

import matplotlib
from cycler import cycler

COLORS = {
    "blue": "#0173b2",
    "orange": "#de8f05",
    "green": "#029e73",
    "red": "#d55e00",
    "purple": "#cc78bc",
    "brown": "#ca9161",
    "pink": "#fbafe4",
    "grey": "#949494",
    "yellow": "#ece133",
    "sky": "#56b4e9",
}
# Green is always this package's own search, and orange the baseline that it replaces.
METHOD_COLORS = {
    "Conventional": COLORS["orange"],
    "Fast Tuning": COLORS["blue"],
    "Two-step": COLORS["purple"],
    "GridSearchCV": COLORS["orange"],
    "RandomizedSearchCV": COLORS["orange"],
    "FastGridSearchCV": COLORS["green"],
    "FastRandomizedSearchCV": COLORS["green"],
    "BanditSearchCV": COLORS["green"],
}
HEAT_MAP = "viridis"
RC: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": ".8",
    "axes.grid": True,
    "axes.labelcolor": ".15",
    "axes.prop_cycle": cycler(color=list(COLORS.values())),
    "axes.titlesize": 11,
    "figure.constrained_layout.use": True,
    "figure.dpi": 100,
    "figure.figsize": (6.4, 3.8),
    "font.family": "DejaVu Sans",  # It comes with matplotlib, so figures are alike everywhere.
    "font.size": 10,
    "grid.color": ".9",
    "image.cmap": HEAT_MAP,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.markersize": 4.5,
    "savefig.dpi": 150,
    "text.color": ".15",
    "xtick.bottom": False,
    "xtick.color": ".15",
    "ytick.color": ".15",
    "ytick.left": False,
}


def use_theme() -> None:
    """Set the look for the rest of a notebook. Library code uses `matplotlib.rc_context(RC)`."""
    import seaborn

    seaborn.set_theme(context="paper", style="whitegrid", palette=list(COLORS.values()))
    matplotlib.rcParams.update(RC)


def palette(methods: Iterable[str]) -> dict[str, str]:
    """A colour for each name: its own for a known method, and else the next that is free."""
    names = list(dict.fromkeys(methods))
    taken = {METHOD_COLORS[name] for name in names if name in METHOD_COLORS}
    free = cycle(color for color in COLORS.values() if color not in taken)
    return {name: METHOD_COLORS.get(name) or next(free) for name in names}


def one_legend(figure: Any, **placing: Any) -> None:
    """A legend for all the panels, with each label once."""
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    figure.legend(entries.values(), entries.keys(), **placing)
