"""What a notebook shows: sentences, figures and tables.

Given `out`, a figure is saved in `out`/figures/ as PNG and PDF, a table as LaTeX, and the numbers
of both as CSV.
"""

import json
import re
from pathlib import Path
from string.templatelib import Interpolation, Template, convert

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure

from fasttune.experiments.exporting import as_latex, flat, plotted_numbers
from fasttune.files.writing import write_table
from fasttune.wording import listed as listed  # Notebooks use it with `say`.


def say(*sentences: str | Template) -> None:
    """Show a paragraph of Markdown. The values in a t-string stay plain text."""
    text = " ".join(map(_markdown, sentences)).strip()
    display({"text/markdown": text, "text/plain": text}, raw=True)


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
    """Show the figure, and save it with the numbers that it draws."""
    if out is not None:
        folder = _folder(out)
        figure.savefig(folder / f"{name}.png", metadata={"Software": None})
        figure.set_layout_engine("none")  # The layout is settled, and is dear to work out again.
        with plt.rc_context({"pdf.fonttype": 42}):  # Publishers refuse the default, Type 3.
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
        numbers = plotted_numbers(figure)
        if len(numbers) and not (folder / f"{name}.tex").exists():  # A table keeps its own name.
            write_table(numbers, folder / f"{name}.csv")
    plt.show()


def show_table(table: pd.DataFrame, name: str, out: str | Path | None) -> None:
    """Show every row and column of the table, and save it."""
    metadata = {}
    if out is not None:
        rows = flat(table)
        write_table(rows, _folder(out) / f"{name}.csv")
        (_folder(out) / f"{name}.tex").write_text(as_latex(table), encoding="utf-8")
        # The executed notebook carries the table for `batch.gather`.
        keys = rows.columns[: rows.shape[1] - table.shape[1]].tolist()
        cells = json.loads(rows.to_json(orient="split", index=False, double_precision=15))
        metadata = {"fasttune": {"table": name, "keys": keys, **cells}}
    shown = table.astype(object).fillna("") if table.isna().any(axis=None) else table
    with pd.option_context("display.max_rows", None, "display.max_columns", None):
        display(shown, metadata=metadata)


def _folder(out: str | Path) -> Path:
    folder = Path(out, "figures")
    folder.mkdir(parents=True, exist_ok=True)
    return folder
