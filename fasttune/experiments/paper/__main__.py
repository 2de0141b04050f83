"""`python -m fasttune.experiments.paper [times|scores]` brings a clone's stored rows up to date.

Current rows of this machine stay, and others are dropped once their replacements are complete.
A change in speed alone outdates nothing: delete a file to time it again.
"""

import argparse

from fasttune.experiments import PROJECT
from fasttune.experiments.paper.design import Design
from fasttune.experiments.paper.held_out import full_grid_or_two_steps, grid_or_random
from fasttune.experiments.paper.memory import measure_memory
from fasttune.experiments.paper.results import STUDIES, cost_rows, matched, rows_of, timing_rows
from fasttune.experiments.store import Store

parser = argparse.ArgumentParser("python -m fasttune.experiments.paper", description=__doc__)
parser.add_argument(
    "only", nargs="?", choices=["times", "scores"], help="times need a quiet machine"
)
only = parser.parse_args().only

store, design = Store(measure=True, out=PROJECT), Design("paper")
first, third, fifth = design.experiment_1(), design.experiment_3(), design.experiment_5()
if only != "scores":
    cost_rows(store, [*first, *matched(first)])
    rest = design.experiment_4(), design.experiment_2(), design.spanning_grids()
    for trials in (first, fifth, third, *rest, design.random_searches()):
        timing_rows(store, [*trials, *matched(trials)])
if only != "times":
    rows_of(store, full_grid_or_two_steps, design.resampled(fifth))
    rows_of(store, grid_or_random, design.resampled(design.spanning_grids(), n_seeds=5))
    rows_of(store, measure_memory, design.memory_grids())
if only is None:
    for study in STUDIES.values():
        study.drop_older_runs()
