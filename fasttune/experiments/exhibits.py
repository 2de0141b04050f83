"""Shows a figure or a table in a notebook, and saves it under `out`/figures/ when there is one."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display
from matplotlib.figure import Figure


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
