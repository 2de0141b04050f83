"""Renews a clone's stored measurements, seed by seed, from wherever they stopped."""

import argparse
import time
from collections.abc import Sequence
from itertools import batched
from math import inf

from joblib import cpu_count

from fasttune.experiments import PROJECT, RESULTS
from fasttune.experiments.store import Case, Store, case_id, machine, read_rows
from fasttune.experiments.talk.studies import RECORDS, TIMED, Experiment

EXPERIMENTS = {"records": RECORDS, **TIMED}


def missing(experiment: Experiment, seeds: int | None) -> list[Case]:
    """The cases that this code has not measured on this kind of machine."""
    cases, done = experiment.cases(experiment.scale("paper", seeds=seeds)), set()
    for file in {experiment.study_of(case).file for case in cases}:
        rows = read_rows(PROJECT / RESULTS / file)
        current = (rows["digest"] == experiment.study.digest) & (rows["machine"] == machine())
        done |= set(rows["case"][current])
    return [case for case in cases if case_id(case) not in done]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m fasttune.experiments.talk", description=__doc__)
    parser.add_argument("study", nargs="*", choices=EXPERIMENTS, help="by default all")
    parser.add_argument("--minutes", type=float, default=inf, help="start nothing new after this")
    parser.add_argument("--seeds", type=int, help="stop at this many seeds")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    parser.add_argument("--status", action="store_true", help="only say what is missing")
    options = parser.parse_args(arguments)
    if options.seeds is not None and options.seeds < 1:
        parser.error("--seeds must be 1 or more")
    store, end = Store(True, PROJECT, options.scheduler), time.monotonic() + 60 * options.minutes
    for name in options.study or EXPERIMENTS:
        experiment = EXPERIMENTS[name]
        if lacking := experiment.study.lacking():
            print(f"{name}: needs {', '.join(lacking)}")
            continue
        cases = [] if options.status else missing(experiment, options.seeds)
        # With a time limit, each round fills the cores once.
        size = cpu_count() if options.minutes < inf else max(1, len(cases))
        for batch in batched(cases, size, strict=False):
            if time.monotonic() < end:
                experiment.rows(store, batch)
        left = len(missing(experiment, options.seeds))
        print(f"{name}: {f'{left} cases to go' if left else 'complete'}")


if __name__ == "__main__":
    main()
