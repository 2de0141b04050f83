"""Peak memory of the bandit with its workers, and of `fasttune predict` as its file grows.

python benchmarks/memory.py

Linux only. The bandit's two data sets come from the package's data folder.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress

import pandas as pd
import psutil
from timing import describe_machine, report
from wide_inputs import texts

BANDIT = """
import sys
from fasttune import BanditSearchCV
from fasttune.experiments.talk.datasets import load_holdout
split = load_holdout(sys.argv[1])
BanditSearchCV(60, random_state=0).fit(split.X, split.y).predict(split.X_test)
"""


def peak_megabytes(*arguments, folder=None):
    """Of a process and all that it starts, sampled. Pages that they share count once."""
    command = [sys.executable, *arguments]
    process, peak = psutil.Popen(command, cwd=folder, stderr=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.05)
    assert process.returncode == 0
    return peak / 1e6


def predict(folder):
    rows = pd.DataFrame(dict(zip(["text", "label"], texts(100_000), strict=True)))
    rows.head(2000).to_csv(f"{folder}/train.csv", index=False)
    tune = [sys.executable, "-m", "fasttune", "tune", "train.csv"]
    subprocess.run(tune, cwd=folder, check=True, capture_output=True)
    command = ["-m", "fasttune", "predict", "fasttune-out", "new.csv", "--out", "out.csv"]
    peaks = []
    for copies in 2, 20:
        pd.concat([rows] * copies).to_csv(f"{folder}/new.csv", index=False)
        peaks.append(peak_megabytes(*command, folder=folder))
    detail = f"{peaks[1]:.0f} MB for 2,000,000 rows ÷ {peaks[0]:.0f} MB for 200,000"
    report("fasttune predict", detail, peaks[1] / peaks[0], 1.2, lower_is_better=True)


if __name__ == "__main__":
    describe_machine("scikit-learn", "pandas")
    with tempfile.TemporaryDirectory() as scratch:
        predict(scratch)
    for name in "dorothea", "shuttle":
        peak = peak_megabytes("-c", BANDIT, name)
        report(f"peak MB, the bandit on {name}", "60 s", peak, 2000, lower_is_better=True)
