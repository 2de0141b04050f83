"""Inputs that nothing was tuned on. The texts are the source files of installed libraries."""

import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

LIBRARIES = ["numpy", "scipy", "sklearn", "pandas", "matplotlib", "numba"]
PROSE = re.compile(r"^.*(?:[A-Za-z]+,? ){4}.*$", re.MULTILINE)


@cache
def sources():
    """Long texts: a row for each file, labelled with its library."""
    rows = [
        (path.read_text(encoding="utf-8"), name, f"{name}.{path.stem}")
        for name in LIBRARIES
        for path in sorted(Path(find_spec(name).origin).parent.rglob("*.py"))
    ]
    return pd.DataFrame(rows, columns=["text", "label", "module"]).sample(frac=1, random_state=0)


@cache
def lines():
    """Short texts: the distinct lines of prose in those files."""
    table = sources().assign(text=sources()["text"].map(PROSE.findall)).explode("text").dropna()
    table["text"] = table["text"].str.strip()
    return table.drop_duplicates("text").sample(frac=1, random_state=0)


def texts(n_rows, kind="short"):
    """Texts and class numbers. `kind` is short, long, or many: a class for every 40 rows.

    Where there are too few short texts, the further ones join two lines of one library.
    """
    table, label = sources() if kind == "long" else lines(), "label"
    if kind == "many":
        largest = table["module"].value_counts().index[: n_rows // 40]
        table, label = table[table["module"].isin(largest)].groupby("module").head(40), "module"
    elif kind == "short" and n_rows > len(table):
        table = table.reset_index(drop=True)
        joined = table["text"] + " " + table.groupby("label")["text"].shift(fill_value="")
        table = pd.concat([table, table.assign(text=joined)])
    assert len(table) >= n_rows, f"there are only {len(table):,} {kind} texts"
    return table["text"].head(n_rows).tolist(), pd.factorize(table[label].head(n_rows))[0]


def tagged_texts(n_rows):
    """Short texts and a matrix of labels: the library, and whether it is a test or private."""
    X, y = texts(n_rows)
    stems = lines()["module"].str.partition(".")[2].to_numpy(str)
    marks = [np.resize(np.char.startswith(stems, start), n_rows) for start in ("test", "_")]
    return X, np.column_stack([pd.get_dummies(y), *marks]).astype(int)


def table(n_rows):
    X, y = make_classification(n_rows, 20, n_informative=10, n_classes=4, random_state=0)
    return pd.DataFrame(X.round(3)).add_prefix("x"), y
