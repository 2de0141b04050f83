"""`python -m fasttune.experiments.paper` brings a clone's stored rows up to date.

Current rows of this machine stay, and others are dropped once their replacements are complete.
A change in speed alone outdates nothing: delete a file to time it again.
"""

from fasttune.experiments import PROJECT
from fasttune.experiments.paper import held_out
from fasttune.experiments.paper.design import Design
from fasttune.experiments.paper.memory import measure_memory
from fasttune.experiments.paper.results import STUDIES, cost_rows, rows_of, timing_rows
from fasttune.experiments.store import Store

store, design = Store(measure=True, out=PROJECT), Design("paper")
one_split = [*design.experiment_1(), *design.experiment_2(), *design.experiment_3()]
one_split += design.experiment_5()
cost_rows(store, one_split)
timing_rows(store, [*one_split, *design.experiment_4(), *design.spanning_grids()])
timing_rows(store, Design("paper", threads=1).experiment_1())
timing_rows(store, design.random_searches())
rows_of(store, measure_memory, design.memory_grids())
rows_of(store, held_out.full_grid_or_two_steps, design.resampled(design.experiment_5()))
rows_of(store, held_out.grid_or_random, design.resampled(design.spanning_grids()))
for study in STUDIES.values():
    study.drop_older_runs()
