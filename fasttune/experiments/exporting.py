"""Tables as LaTeX, and tables and figures as plain rows for CSV."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import FillBetweenPolyCollection, PathCollection, QuadMesh
from matplotlib.colors import to_hex
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator

_COMMANDS = {
    "\\": "textbackslash", "~": "textasciitilde", "^": "textasciicircum",
    "<": "textless", ">": "textgreater", "|": "textbar",
}  # fmt: skip
_SYMBOLS = {
    "α": "alpha", "β": "beta", "γ": "gamma", "δ": "delta", "ε": "varepsilon", "η": "eta",
    "σ": "sigma", "τ": "tau", "Ω": "Omega", "≥": "geq", "≤": "leq", "≈": "approx",
}  # fmt: skip
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"\\{command}{{}}" for character, command in _COMMANDS.items()}
    | {character: f"$\\{symbol}$" for character, symbol in _SYMBOLS.items()}
    # After the end of a row, [ and * would be read as its options.
    | {"[": "{[}", "*": "{*}", "−": "$-$"}
    | dict.fromkeys(map(chr, [*range(32), 127]), " ")
)


def as_latex(table: pd.DataFrame) -> str:
    """A `tabular` with the rules of booktabs, in which all text stays text."""
    index, columns = ([name and _latex(name) for name in axis.names] for axis in table.axes)
    styler = table.rename_axis(index=index, columns=columns).style
    styler.format({name: partial(_latex, decimals=_decimals(c)) for name, c in table.items()})
    styler.format_index(_latex, axis="index").format_index(_latex, axis="columns")
    return styler.to_latex(hrules=True, multirow_align="naive", multicol_align="c")


def _decimals(cells: Iterable[Any]) -> int:
    """The most that any of a column's numbers needs, so that their points line up."""
    texts = (np.format_float_positional(c, 10) for c in cells if isinstance(c, float))
    return max((len(text.partition(".")[2]) for text in texts), default=0)


def _latex(value: Any, decimals: int | None = None) -> str:
    if isinstance(value, float):
        spec = "z.10g" if decimals is None else f"z.{decimals}f"
        return "" if np.isnan(value) else format(value, spec).replace("-", "$-$")
    text = "" if value is None else str(value).translate(_LATEX)
    # Two hyphens, or two quotes, would be drawn as one sign.
    return re.sub(r"(?<=[-'`,!?])(?=[-'`,])", "{}", text)


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """The table with one line of headings, and with its index, unless a mere count, as columns."""
    names = [" / ".join(filter(None, map(str, n))) if type(n) is tuple else str(n) for n in table]
    counted = isinstance(table.index, pd.RangeIndex) and table.index.name is None
    return table.set_axis(names, axis="columns").reset_index(drop=counted)


def plotted_numbers(figure: Figure) -> pd.DataFrame:
    """A row for each point, bar or cell that the figure draws. A diagram has none."""
    parts = []
    for ax in figure.axes:
        labels = {"x_axis": ax.get_xlabel(), "y_axis": ax.get_ylabel()}
        for series, values in _series(ax) if ax.get_label() != "<colorbar>" else ():
            part = pd.DataFrame({"panel": ax.get_title(), "series": series, **values, **labels})
            if len(part):
                parts.append(
                    part.assign(x=_named(ax.xaxis, part["x"]), y=_named(ax.yaxis, part["y"]))
                )
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _series(ax: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    for bars in ax.containers:
        if isinstance(bars, BarContainer) and len(bars):
            x, y = np.array([bar.get_center() for bar in bars]).T
            sizes = {"x" if bars.orientation == "horizontal" else "y": bars.datavalues}
            yield _name(bars) or _name(bars[0]), {"x": x, "y": y} | sizes
        elif isinstance(bars, ErrorbarContainer) and bars.lines[0] is not None:
            x, y = np.asarray(bars.lines[0].get_xydata()).T
            ends = [
                s[:, int(bars.has_yerr)] if len(s) else [np.nan] * 2
                for s in bars.lines[2][-1].get_segments()
            ]
            low, high = np.array(ends).reshape(-1, 2).T
            yield _name(bars), {"x": x, "y": y, "low": low, "high": high}
    # seaborn names a line only through another of its colour, which is there for the legend.
    by_color = {to_hex(line.get_color()): _name(line) for line in ax.lines if _name(line)}
    in_bars = {part for bars in ax.containers for part in bars.get_children()}
    for line in ax.lines:
        if line not in in_bars and line.get_transform() is ax.transData:
            x, y = line.get_xydata().T
            yield _name(line) or by_color.get(to_hex(line.get_color()), ""), {"x": x, "y": y}
    for drawn in (*ax.collections, *ax.images):
        if isinstance(drawn, PathCollection):
            x, y = np.asarray(drawn.get_offsets()).T
            yield _name(drawn), {"x": x, "y": y}
        elif isinstance(drawn, FillBetweenPolyCollection):
            for path in drawn.get_paths():
                band = pd.DataFrame(path.vertices).groupby(0)[1].agg(low="min", high="max")
                yield _name(drawn) or "band", {"x": band.index, "y": np.nan, **band}
        elif isinstance(drawn, QuadMesh) or drawn in ax.images:
            cells = np.ma.filled(drawn.get_array().astype(float), np.nan)
            y, x = np.indices(cells.shape[:2]).reshape(2, -1)
            if isinstance(drawn, QuadMesh):
                corners = np.asarray(drawn.get_coordinates())
                x, y = ((corners[:-1, :-1] + corners[1:, 1:]) / 2).reshape(-1, 2).T
            yield _name(drawn), {"x": x, "y": y, "value": cells.ravel()}


def _name(artist: Any) -> str:
    label = artist.get_label() or ""
    return "" if label.startswith("_") else label


def _named(axis: Any, places: pd.Series) -> pd.Series:
    """Along an axis of categories, the name that is nearest to each place."""
    locator, names = axis.get_major_locator(), [t.get_text() for t in axis.get_ticklabels()]
    worded = any(character.isalpha() for name in names if "$" not in name for character in name)
    if not (isinstance(locator, StrCategoryLocator | FixedLocator) and worded):
        return places
    ticks = np.array(axis.get_ticklocs())
    return places.map(lambda place: names[np.abs(ticks - place).argmin()])
