"""The time of `tune` here, against that of another checkout, such as one with a narrower search.

    git worktree add ../before 57406f7
    python benchmarks/tune_time.py ../before CORPUS.csv.gz... [--rows 2000 100000] [--jobs 1]

Each figure is `fasttune.tune` on a DataFrame, in a process that has already imported and compiled
everything. Start-up and the report would add the same to both sides.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

from timing import describe_machine, report

PROGRAM = """
import json, sys, time
import pandas as pd
import fasttune

path, n_jobs, *sizes = sys.argv[1:]
corpus = pd.read_csv(path, keep_default_na=False).sample(frac=1, random_state=0)
fasttune.tune(corpus.head(300), grid={"k1": [1, 2], "b": [0, 1]}, n_jobs=1)
times = {}
for size in sorted({min(int(size), len(corpus)) for size in sizes}):
    wall, cpu = time.perf_counter(), time.process_time()
    fasttune.tune(corpus.head(size), n_jobs=int(n_jobs))
    times[size] = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
print(json.dumps(times))
"""


def time_tune(checkout, corpus, n_jobs, sizes):
    """Seconds by number of rows, and then by clock."""
    command = [sys.executable, "-P", "-c", PROGRAM, corpus, *map(str, [n_jobs, *sizes])]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.check_output(command, env=environment))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("before", type=Path)
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--rows", nargs="+", type=int, default=[2_000, 100_000])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall")
    given = parser.parse_args()
    if not (given.before / "fasttune").is_dir():
        parser.error(f"{given.before} is not a checkout of fasttune")
    describe_machine("numba", "scikit-learn")
    for corpus in given.corpora:
        before, now = (
            time_tune(checkout, corpus, given.jobs, given.rows)
            for checkout in (given.before, Path(__file__).parents[1])
        )
        for size in now:
            old, new = before[size][given.clock], now[size][given.clock]
            name = f"{Path(corpus).name.partition('.')[0]}, {int(size):,} rows"
            report(name, f"{new:.1f} s ÷ {old:.1f} s", new / old, 5, lower_is_better=True)
