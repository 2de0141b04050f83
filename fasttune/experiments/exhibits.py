"""What a notebook shows: sentences, figures and tables. `out`/figures/ gets the last two."""

import re
from collections.abc import Iterable
from pathlib import Path
from string.templatelib import Interpolation, Template, convert

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure


def say(*sentences: str | Template) -> None:
    """Show a paragraph of Markdown. The values in a t-string stay plain text."""
    text = " ".join(map(_markdown, sentences))
    display({"text/markdown": text, "text/plain": text}, raw=True)


def listed(items: Iterable[object]) -> str:
    """Such as "a, b and c"."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def _markdown(part: str | Template | Interpolation) -> str:
    match part:
        case Template():
            return "".join(map(_markdown, part))
        case Interpolation(Template() as inner):
            return _markdown(inner)
        case Interpolation(value, _, conversion, spec):
            text = format(convert(value, conversion), spec)
            return re.sub(r"[\\`*_\[\]<>&$|#~\n]", lambda found: f"&#{ord(found[0])};", text)
    return str(part)


def show_figure(figure: Figure, name: str, out: str | Path | None) -> None:
    """Show the figure, and save it as `name`.png."""
    if out is not None:
        figure.savefig(_folder(out) / f"{name}.png", metadata={"Software": None})
    plt.show()


def show_table(table: pd.DataFrame, name: str, out: str | Path | None) -> None:
    """Show every row and column of the table, and save it with its index as `name`.csv."""
    if out is not None:
        table.to_csv(_folder(out) / f"{name}.csv", lineterminator="\n")
    with pd.option_context("display.max_rows", None, "display.max_columns", None):
        display(table.astype(object).fillna("") if table.isna().any(axis=None) else table)


def _folder(out: str | Path) -> Path:
    folder = Path(out, "figures")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
