"""Continues the stored measurements of a clone, seed by seed, from wherever they stopped."""

import argparse
import time
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path

from joblib import cpu_count

from fasttune.experiments import PROJECT
from fasttune.experiments.store import Store
from fasttune.experiments.talk.studies import PAPER, STUDIES, Protocol, Study


def missing(
    studies: Sequence[Study], protocol: Protocol, folder: Path
) -> Iterator[tuple[Study, int, list[str]]]:
    """Each study and seed that is not whole in `folder`, with the data sets that it lacks."""
    for seed in range(protocol.seeds):
        for study in (study for study in studies if seed in study.seeds(protocol)):
            stored = study.blocks(protocol, seed, folder)
            if datasets := [name for name in protocol.datasets if name not in stored]:
                yield study, seed, datasets


def resume(
    studies: Sequence[Study],
    protocol: Protocol,
    folder: Path,
    minutes: float = inf,
    scheduler: str | None = None,
) -> None:
    """With `minutes`, work in rounds that fill the cores, and start none after that time."""
    store, end = Store(True, folder, scheduler), time.monotonic() + 60 * minutes
    for study, seed, datasets in missing(studies, protocol, folder):
        size = len(datasets) if minutes == inf else max(1, cpu_count() // len(study.variants))
        for first in range(0, len(datasets), size):
            if time.monotonic() >= end:
                return
            batch = datasets[first : first + size]
            print(f"{study.file.format(seed=seed)}, seed {seed}: {', '.join(batch)}", flush=True)
            study.measure(store, protocol, seed, batch)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m fasttune.experiments.talk", description=__doc__)
    parser.add_argument("study", nargs="*", help=f"of {', '.join(STUDIES)}; by default all")
    parser.add_argument("--minutes", type=float, default=inf, help="start nothing new after this")
    parser.add_argument("--seeds", type=int, default=PAPER.seeds, help="stop at this many seeds")
    parser.add_argument("--scheduler", help="the address of a Dask scheduler")
    parser.add_argument("--status", action="store_true", help="only say what is missing")
    options = parser.parse_args(arguments)
    if unknown := set(options.study) - set(STUDIES):
        parser.error(f"no study is named {unknown.pop()!r}; choose from {', '.join(STUDIES)}")
    if options.seeds < 1:
        parser.error("--seeds must be 1 or more")
    studies = {name: STUDIES[name] for name in options.study or STUDIES}
    protocol = Protocol(PAPER.datasets, options.seeds, PAPER.budget)
    if not options.status:
        ready = [study for study in studies.values() if not study.lacking()]
        resume(ready, protocol, PROJECT, options.minutes, options.scheduler)
    for name, study in studies.items():
        left = [
            case["budget"]
            for _, seed, datasets in missing([study], protocol, PROJECT)
            for case in study.cases(protocol, seed, datasets)
        ]
        needs = f"; it needs {', '.join(study.lacking())}" if study.lacking() else ""
        to_do = f"{len(left)} cases to go, about {sum(left) / 60:.0f} core-minutes{needs}"
        print(f"{name}: {to_do if left else 'complete'}")


if __name__ == "__main__":
    main()
