"""`fasttune tune` on up to a million short texts: time, memory, and how soon Ctrl-C stops it.

    python benchmarks/scale.py CORPUS.csv.gz [--rows 100000 300000 1000000] [--stop-after 5 30]

No corpus at hand is that large, so the texts are stand-ins: each joins the first half of one of
CORPUS's texts to the second half of another of its class. Linux only.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from timing import describe_machine, report


def spliced(corpus, n_rows):
    rng, corpus = np.random.default_rng(0), corpus.sort_values("label", ignore_index=True)
    words, sizes = corpus["text"].str.split().tolist(), corpus.groupby("label").size()
    first = rng.integers(len(corpus), size=n_rows)
    labels = corpus["label"].to_numpy()[first]
    second = (sizes.cumsum() - sizes)[labels].to_numpy() + rng.integers(sizes[labels].to_numpy())
    halves = ((words[i], words[j]) for i, j in zip(first, second, strict=True))
    texts = [" ".join(a[: len(a) // 2] + b[len(b) // 2 :]) for a, b in halves]
    return pd.DataFrame({"text": texts, "label": labels})


def start(data):
    command = [sys.executable, "-m", "fasttune", "tune", data, "--out", data.with_name("out")]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, preexec_fn=hear_ctrl_c, **quiet)


def hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs ignore it.


def seconds_and_megabytes(data):
    started, process, peak = time.perf_counter(), start(data), 0
    while process.poll() is None:
        # Linux's own count: getrusage would include the peak of this process.
        fields = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
        peak = int(fields[0]) if fields else peak
        time.sleep(0.2)
    assert process.returncode == 0
    return time.perf_counter() - started, peak * 1.024e-3


def seconds_to_stop(data, after):
    process = start(data)
    time.sleep(after)
    assert process.poll() is None, "it had already ended"
    sent = time.perf_counter()
    os.kill(process.pid, signal.SIGINT)
    process.wait()
    return time.perf_counter() - sent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--rows", nargs="+", type=int, default=[100_000, 300_000, 1_000_000])
    parser.add_argument("--stop-after", nargs="*", type=float, default=[2, 4, 6, 9, 20])
    given = parser.parse_args()
    describe_machine("numba", "pandas")
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "texts.csv")
        for n_rows in given.rows:
            table = spliced(pd.read_csv(given.corpus, keep_default_na=False), n_rows)
            table.to_csv(data, index=False)
            seconds, megabytes = seconds_and_megabytes(data)
            detail = f"{seconds:,.0f} s"
            report(f"peak MB, {n_rows:,} texts", detail, megabytes, 4000, lower_is_better=True)
        for after in given.stop_after:
            waited = seconds_to_stop(data, after)
            report("seconds to stop", f"Ctrl-C after {after:g} s", waited, 2, lower_is_better=True)
