"""Whole commands, each in a new process, beside importing scikit-learn and pandas.

python benchmarks/startup.py
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import best_times, describe_machine, report

FASTTUNE = [sys.executable, "-m", "fasttune"]
IMPORTS = [sys.executable, "-c", "import sklearn, pandas"]
COMMANDS = {  # name: (arguments, target)
    "tune bbc": (["tune", "bbc"], 5),
    "predict, ten texts": (["predict", "fasttune-out", "new.csv"], 2),
    "predict --explain, ten texts": (["predict", "fasttune-out", "new.csv", "--explain"], None),
    "--help": (["--help"], None),
}


def main():
    describe_machine("scikit-learn", "pandas", "numba", "matplotlib")
    with tempfile.TemporaryDirectory() as folder:
        texts = [f"The team won {goals} goals to nil as shares fell" for goals in range(10)]
        Path(folder, "new.csv").write_text("\n".join(["text", *texts, ""]), encoding="utf-8")
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        calls = [partial(run, [*FASTTUNE, *arguments]) for arguments, _ in COMMANDS.values()]
        for call in calls[:2]:  # These compile, and make the model.
            call()
        *times, imports = best_times(*calls[:-1], partial(run, IMPORTS), seconds=5)
        times += best_times(calls[-1])
    for (name, (_, must)), seconds in zip(COMMANDS.items(), times, strict=True):
        detail = f"{seconds:.2f} s ÷ {imports:.2f} s"
        report(f"fasttune {name} ÷ imports", detail, seconds / imports, must, lower_is_better=True)


if __name__ == "__main__":
    main()
