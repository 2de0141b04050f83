"""Reading, writing, saving and loading beside their peers. docs/benchmarks.md has the figures.

python benchmarks/files.py [--only read type write models] [--rows 1000 200000]

The data are generated. Each ratio of times is the peer's ÷ ours.
"""

import argparse
import pickle
import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from scipy.io import arff
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from timing import best_times, describe_machine, report

from fasttune import BM25KNNClassifier, C45Classifier, load_model, save_model
from fasttune.files.reading import read_table
from fasttune.files.writing import write_table
from fasttune.tables.columns import Columns

SLOW_FORMAT_ROWS = 20_000
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, engine="xlsxwriter"),
}
READERS = {
    "csv": {"pandas": pd.read_csv, "pyarrow": csv.read_csv},
    "jsonl": {"pandas": partial(pd.read_json, lines=True)},
    "parquet": {"pandas": pd.read_parquet},
    "xlsx": {"pandas on calamine": partial(pd.read_excel, engine="calamine")},
}


def tickets(rows):
    random = np.random.default_rng(0)
    words = np.array([f"word{i}" for i in range(30_000)], dtype=object)
    texts = [" ".join(row) for row in words[random.zipf(1.2, (rows, 20)) % len(words)]]
    labels = random.choice(["billing", "account", "delivery"], rows)
    return pd.DataFrame({"id": range(rows), "text": texts, "label": labels})


def customers(rows):
    random = np.random.default_rng(0)
    numbers = {f"amount{i}": random.normal(0, 100, rows).round(i) for i in range(6)}
    kinds = {f"kind{i}": random.choice(["north", "south", "east"], rows) for i in range(3)}
    return pd.DataFrame(numbers | kinds | {"label": np.where(numbers["amount0"] > 0, "yes", "no")})


def compare(name, ours, peers):
    for first_call in ours, *peers.values():  # It may import something.
        first_call()
    mine, *theirs = best_times(ours, *peers.values(), seconds=0.15)
    for peer, seconds in zip(peers, theirs, strict=True):
        report(name, f"{peer} {seconds:.3g} s ÷ {mine:.3g} s", seconds / mine)


def in_each_format(folder, rows):
    frame = tickets(rows)
    for suffix in WRITERS:
        part = frame.head(SLOW_FORMAT_ROWS) if suffix == "xlsx" else frame
        yield f"{len(part):,} texts, {suffix}", part, suffix, folder / f"tickets.{suffix}"


def read(folder, rows):
    for name, frame, suffix, path in in_each_format(folder, rows):
        WRITERS[suffix](frame, path)
        peers = {peer: partial(reader, path) for peer, reader in READERS[suffix].items()}
        compare(f"Read {name}", partial(read_table, path), peers)


def typed(path):
    table = read_table(path)
    del table.frame["label"]
    return Columns.infer(table).read(table)


def type_columns(folder, rows):
    frame, path = customers(rows), folder / "customers.csv"
    frame.to_csv(path, index=False)
    peers = {peer: partial(reader, path) for peer, reader in READERS["csv"].items()}
    compare(f"Read and type {rows:,} × 10 cells, csv", partial(typed, path), peers)
    frame, path = frame.head(SLOW_FORMAT_ROWS), folder / "customers.arff"
    header = "".join(
        f"@attribute {name} {'numeric' if 'amount' in name else '{north,south,east,yes,no}'}\n"
        for name in frame
    )
    path.write_text(f"@relation r\n{header}@data\n{frame.to_csv(index=False, header=False)}")
    peers = {"SciPy": partial(arff.loadarff, path)}
    compare(f"Read {len(frame):,} × 10 cells, arff", partial(read_table, path), peers)


def write(folder, rows):
    for name, frame, suffix, path in in_each_format(folder, rows):
        peers = {"pandas": partial(WRITERS[suffix], frame, path)}
        compare(f"Write {name}", partial(write_table, frame, path), peers)


def models(folder, rows):
    texts, table = tickets(rows), customers(min(rows, 5000))
    numbers, labels = table.select_dtypes("number"), texts["label"].head(len(table))
    fitted = {
        f"BM25-kNN, {rows:,} texts": BM25KNNClassifier().fit(texts["text"], texts["label"]),
        f"C4.5, {len(table):,} rows": C45Classifier().fit(table, labels),
        f"100 trees, {len(table):,} rows": RandomForestClassifier().fit(numbers, labels),
        f"TF-IDF and naive Bayes, {len(table):,} texts": make_pipeline(
            TfidfVectorizer(), MultinomialNB()
        ).fit(texts["text"].head(len(table)), labels),
    }
    ours, pickled, dumped = (folder / name for name in ("m.fasttune", "m.pickle", "m.joblib"))
    for name, model in fitted.items():
        peers = {
            "pickle": lambda model=model: pickled.write_bytes(pickle.dumps(model)),
            "joblib": partial(joblib.dump, model, dumped),
        }
        compare(f"Save {name}", partial(save_model, model, ours), peers)
        peers = {
            "pickle": lambda: pickle.loads(pickled.read_bytes()),
            "joblib": partial(joblib.load, dumped),
        }
        compare(f"Load {name}", partial(load_model, ours), peers)
        size = ours.stat().st_size
        report(f"Size of {name}", f"{size / 1e6:.2f} MB ÷ pickle's", size / pickled.stat().st_size)


if __name__ == "__main__":
    parts = {"read": read, "type": type_columns, "write": write, "models": models}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 200_000])
    options = parser.parse_args()
    describe_machine("pandas", "pyarrow", "scikit-learn", "skops")
    pa.set_cpu_count(1)
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.only:
            for n_rows in options.rows:
                parts[part](Path(scratch), n_rows)
