"""scikit-learn's searches against ours, and C4.5 against scikit-learn's tree.

    python benchmarks/sweeps.py FOLDER [SEARCH]... [--out DIR] [--memory]

FOLDER is described in docs/benchmarks.md. A SEARCH is the number of an everyday search, the name of
a long grid, or "long" for all of those. The default is the 25 everyday searches.
"""

import argparse
import os
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import pandas as pd
import psutil
from sklearn import get_config
from sklearn.tree import DecisionTreeClassifier
from timing import best_times, describe_machine, report

from fasttune import C45Classifier
from fasttune.experiments import sweeps
from fasttune.experiments.searches import LONG_GRIDS, everyday_searches
from fasttune.experiments.store import Store

LONG_GRID_MUSTS = {
    "kNN": 20,
    "kNN, many ties": 3,
    "kNN on TF-IDF": 20,
    **dict.fromkeys(["random forest", "extra trees", "boosting", "histogram boosting"], 4),
    **dict.fromkeys(["multinomial NB", "complement NB"], 15),
    "SVC": 3,
    "C4.5": 5,
}


def compare_times(names, folder, out):
    parts = []
    for name in names:
        parts.append(sweeps.sweep_times(Store(True, out), [name], folder=folder))
        for (_, dataset), row in parts[-1].iterrows():
            seconds = (row[key] for key in ("scikit-learn", "ours", "ours on two threads"))
            detail = "{}: {:.3g} s ÷ {:.3g} s ({:.3g} s on two)".format(dataset, *seconds)
            report(name, detail, row["speed-up"], must=LONG_GRID_MUSTS.get(name, 0.95))
    times = pd.concat(parts)
    if len(ratios := sweeps.by_number(times["speed-up"])):
        mean, forests = sweeps.geometric_mean, ratios[ratios.index.isin(sweeps.FORESTS)]
        report("Geometric mean", f"{len(ratios)} searches", mean(ratios), must=5, goal=10)
        if len(forests):
            report("Forests", f"{len(forests)} searches", mean(forests), must=10, goal=20)
        report("The slowest", f"search {ratios.idxmin()}", ratios.min(), must=0.95, goal=1.5)
        scaling = sweeps.by_number(times["ours"] / times["ours on two threads"])
        report("One thread ÷ two", f"lowest {scaling.min():.2f}", mean(scaling), must=1.7, goal=1.9)
        share = sweeps.by_number(times["refit"] / times["ours"]).clip(upper=1)
        print(
            f"The refit takes up to {share.max():.0%} of our time. If it alone stayed on one "
            f"thread, two would give {mean(2 / (1 + share)):.2f}."
        )


def peak_megabytes(name, dataset, folder, contender):
    """The most resident memory that a new process holds during one search."""
    search, process, peaks, done = sweeps.SEARCHES[name], psutil.Process(), [], threading.Event()
    X, y = sweeps.load_rows(search, dataset, folder=folder)

    def watch():
        while not done.wait(0.005):
            peaks.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    sweeps.searches_for(search)[contender].fit(X, y)
    done.set()
    watcher.join()
    return max(peaks) / 2**20


def compare_memory(names, folder):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        for name in names:
            dataset = sweeps.SEARCHES[name].datasets.split()[-1]
            theirs, ours = processes.map(partial(peak_megabytes, name, dataset, folder), (0, 1))
            allowed = round(2 * theirs + get_config()["working_memory"])
            detail = f"{dataset}: peak MB, where scikit-learn takes {theirs:.0f}"
            report(name, detail, ours, must=allowed, lower_is_better=True)


def compare_trees(folder):
    for dataset in ("shuttle:58000", "letter:20000"):
        X, y = sweeps.load_rows(LONG_GRIDS["kNN"], dataset, folder=folder)
        trees = DecisionTreeClassifier(criterion="entropy", random_state=0), C45Classifier()
        theirs, ours = best_times(*(partial(tree.fit, X, y) for tree in trees))
        report("C4.5's fit", f"{dataset}: {theirs:.3g} s ÷ {ours:.3g} s", theirs / ours, must=1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("searches", nargs="*")
    parser.add_argument("--out", help="keep the rows under this folder, and resume from them")
    parser.add_argument("--memory", action="store_true", help="measure peak memory, not time")
    options = parser.parse_args()
    asked = options.searches
    names = [name for name in everyday_searches() if not asked or name.split()[0] in asked]
    names += [name for name in LONG_GRIDS if name in asked or "long" in asked]
    if not names:
        parser.error(f"no such search: {', '.join(asked)}")
    os.environ["FASTTUNE_DATA"] = str(options.folder / "data")
    describe_machine("scikit-learn", "numba", "numpy")
    if options.memory:
        return compare_memory(names, options.folder)
    with tempfile.TemporaryDirectory() as scratch:
        compare_times(names, options.folder, options.out or scratch)
    if "long" in asked:
        compare_trees(options.folder)


if __name__ == "__main__":
    main()
