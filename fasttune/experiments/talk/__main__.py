"""Renews a clone's stored measurements, seed by seed, from wherever they stopped."""

import argparse
import time
from collections.abc import Sequence
from itertools import batched
from math import inf

from joblib import cpu_count

from fasttune.experiments import PROJECT, RESULTS
from fasttune.experiments.store import Case, Store, case_id, machine, read_rows
from fasttune.experiments.talk.studies import (
    LIVE,
    RECORDED,
    RECORDS,
    STUDIES,
    TIMED,
    TWENTY,
    Experiment,
    Protocol,
    choose,
)

EXPERIMENTS = {"records": (RECORDS, RECORDED), "twenty": (TWENTY, LIVE)} | {
    name: (experiment, TIMED) for name, experiment in STUDIES.items()
}


def missing(experiment: Experiment, protocol: Protocol) -> list[Case]:
    """The cases that this code has not measured on this kind of machine."""
    rows = read_rows(PROJECT / RESULTS / experiment.study.file)
    current = (rows["digest"] == experiment.study.digest) & (rows["machine"] == machine())
    done = set(rows["case"][current])
    return [case for case in experiment.cases(protocol) if case_id(case) not in done]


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
        experiment, protocols = EXPERIMENTS[name]
        protocol = choose(protocols, "paper", seeds=options.seeds)
        if lacking := experiment.study.lacking():
            print(f"{name}: needs {', '.join(lacking)}")
            continue
        cases = [] if options.status else missing(experiment, protocol)
        # With a time limit, each round fills the cores once.
        size = cpu_count() if options.minutes < inf else max(1, len(cases))
        for batch in batched(cases, size, strict=False):
            if time.monotonic() < end:
                experiment.rows_of(store, batch)
        left = len(missing(experiment, protocol))
        if cases and not left and options.seeds is None:
            experiment.study.drop_older_runs()
        print(f"{name}: {f'{left} cases to go' if left else 'complete'}")


if __name__ == "__main__":
    main()
