"""What it costs to find copies and leaks and to plan the splits, beside all of `tune`.

python benchmarks/checks.py CORPUS.csv      # columns text and label; 100,000 rows or more
"""

import sys
import time
from functools import partial

import pandas as pd
from timing import best_times, describe_machine, report

import fasttune
from fasttune.commands.examples import Source, load_examples
from fasttune.commands.splits import split_examples
from fasttune.text.tokens import count_terms

ROWS = 100_000


def checks(frame):
    examples = load_examples(Source(frame, "text", "label"), texts_only=True)
    return partial(split_examples, examples, count_terms(examples.texts)[0], 5, 0)


def main(path):
    describe_machine("numpy", "scipy", "pandas")
    frame = pd.read_csv(path, keep_default_na=False).sample(ROWS, random_state=0)
    few, many = best_times(checks(frame[: ROWS // 4]), checks(frame))
    growth = f"{many:.3g} s ÷ {few:.3g} s"
    report("Checks, 4 times the rows", growth, many / few, must=5, lower_is_better=True)
    fasttune.tune(frame[:1000], text="text", label="label")  # It may compile.
    started = time.perf_counter()
    fasttune.tune(frame, text="text", label="label")
    rest = time.perf_counter() - started - many
    name, share = f"Checks ÷ the rest of tune, {ROWS:,} texts", f"{many:.3g} s ÷ {rest:.3g} s"
    report(name, share, many / rest, must=0.25, lower_is_better=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
