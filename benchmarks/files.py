"""Reading and writing each format beside pandas.

    python benchmarks/files.py [--rows 1000 200000]

The data are generated. Each ratio of times is the peer's ÷ ours, so 0.5 is twice the peer's time.
"""

import argparse
import tempfile
import tracemalloc
from collections import deque
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.io import arff
from sklearn.datasets import load_files
from timing import best_times, describe_machine, report

from fasttune.files.reading import BATCH_ROWS, read_batches, read_table
from fasttune.files.writing import write_table
from fasttune.tables.columns import Columns

# To keep the slow formats brief.
MOST_ROWS = dict.fromkeys(["tsv", "csv.gz", "json", "arff"], 20_000)
MOST_ROWS |= {"jsonl": 50_000, "xlsx": 5000, "folder": 5000}
PANDAS = {
    "csv": (pd.read_csv, partial(pd.DataFrame.to_csv, index=False)),
    "tsv": (pd.read_table, partial(pd.DataFrame.to_csv, index=False, sep="\t")),
    "csv.gz": (pd.read_csv, partial(pd.DataFrame.to_csv, index=False)),
    "json": (pd.read_json, partial(pd.DataFrame.to_json, orient="records")),
    "jsonl": (
        partial(pd.read_json, lines=True),
        partial(pd.DataFrame.to_json, orient="records", lines=True),
    ),
    "parquet": (pd.read_parquet, pd.DataFrame.to_parquet),
    "xlsx": (
        partial(pd.read_excel, engine="calamine"),
        partial(pd.DataFrame.to_excel, index=False, engine="xlsxwriter"),
    ),
}


def tickets(rows):
    """Twenty words each. About half hold a comma, and so need quotes."""
    random = np.random.default_rng(0)
    words = np.array([f"word{i}{',' * (i == 4)}" for i in range(30_000)], dtype=object)
    texts = [" ".join(row) for row in words[random.zipf(1.2, (rows, 20)) % len(words)]]
    labels = random.choice(["billing", "account", "delivery"], rows)
    return pd.DataFrame({"id": range(rows), "text": texts, "label": labels})


def customers(rows):
    random = np.random.default_rng(0)
    numbers = {f"amount{i}": random.normal(0, 100, rows).round(i) for i in range(6)}
    kinds = {f"kind{i}": random.choice(["north", "south", "east"], rows) for i in range(3)}
    return pd.DataFrame(numbers | kinds | {"label": np.where(numbers["amount0"] > 0, "yes", "no")})


def compare(name, theirs, ours, peer="pandas", **target):
    slow, fast = best_times(theirs, ours, seconds=0.1)
    report(name, f"{peer} {slow:.3g} s ÷ {fast:.3g} s", slow / fast, **target or {"goal": 0.5})


def read_and_write(path, frame, name):
    suffix = path.name.partition(".")[2]
    read, write = PANDAS[suffix]
    compare(f"Write {name}", partial(write, frame, path), partial(write_table, frame, path))
    write(frame, path)
    target = {"must": 0.5} if suffix == "csv" else {}
    compare(f"Read {name}", partial(read, path), partial(read_table, path), **target)


def csv_in_other_ways(path, name):
    def their_batches():
        with pd.read_csv(path, chunksize=BATCH_ROWS) as batches:
            deque(batches, 0)

    def typed():
        cells = read_table(path)
        return Columns.infer(cells).read(cells)

    def on_one_thread():  # By default pandas parses a large file on every core, and we do not.
        with pd.option_context("mode.max_threads", 1):
            pd.read_csv(path)

    compare(f"Read {name}, both on one thread", on_one_thread, partial(read_table, path), must=0.5)
    compare(
        f"Read {name}, in batches", their_batches, lambda: deque(read_batches(path), 0), must=0.5
    )
    compare(f"Read and type {name}", partial(pd.read_csv, path), typed)


def peak_bytes(path):
    """Python's peak and Arrow's, while the file is read in batches."""
    tracemalloc.start()
    before = pa.total_allocated_bytes()
    arrow = max(pa.total_allocated_bytes() - before for _ in read_batches(path))
    python = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return arrow + python


def memory(path):
    write_table(frame := tickets(50_000), path)
    short = peak_bytes(path)
    write_table([frame] * 8, path)
    long = peak_bytes(path)
    detail = f"{long / 1e6:.0f} MB ÷ {short / 1e6:.0f} MB"
    name = "Memory for batches, 400,000 texts ÷ 50,000"
    report(name, detail, long / short, must=1.25, lower_is_better=True)


def read_arff(path, frame):
    header = "".join(
        f"@attribute {name} "
        + ("numeric\n" if cells.dtype.kind in "if" else f"{{{','.join(cells.unique())}}}\n")
        for name, cells in frame.items()
    )
    path.write_text(f"@relation r\n{header}@data\n{frame.to_csv(index=False, header=False)}")
    name = f"Read {len(frame):,} rows of a table, arff"
    compare(name, partial(arff.loadarff, path), partial(read_table, path), "SciPy")


def read_class_folders(path, frame):
    for number, (text, label) in enumerate(frame[["text", "label"]].to_numpy()):
        (path / str(label)).mkdir(parents=True, exist_ok=True)
        (path / str(label) / f"{number}.txt").write_text(text, encoding="utf-8")
    theirs = partial(load_files, path, encoding="utf-8", shuffle=False)
    compare(f"Read {len(frame):,} texts, folders", theirs, partial(read_table, path), "load_files")


def every_format(folder, sizes, make_texts=tickets, make_table=customers):
    for suffix, (read, write) in PANDAS.items():  # First calls import things.
        write(tickets(10), path := folder / f"table.{suffix}")
        write_table(read(path), path)
        read_table(path)
    frames = {"texts": make_texts(max(sizes)), "rows of a table": make_table(max(sizes))}

    def heads(kind, form):
        return map(frames[kind].head, sorted({min(n, MOST_ROWS.get(form, n)) for n in sizes}))

    for suffix, kind in product(PANDAS, frames):
        for part in heads(kind, suffix):
            path, name = folder / f"table.{suffix}", f"{len(part):,} {kind}, {suffix}"
            read_and_write(path, part, name)
            if suffix == "csv":
                csv_in_other_ways(path, name)
    for part in heads("rows of a table", "arff"):
        read_arff(folder / "table.arff", part)
    for part in heads("texts", "folder"):
        read_class_folders(folder / "classes", part)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 200_000])
    describe_machine("pandas", "pyarrow", "python-calamine", "xlsxwriter")
    with tempfile.TemporaryDirectory() as scratch:
        every_format(Path(scratch), parser.parse_args().rows)
        memory(Path(scratch, "table.csv"))
