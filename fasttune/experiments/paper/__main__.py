"""`python -m fasttune.experiments.paper` brings a clone's stored rows up to date.

Rows of this machine and this code stay, so after a change to the searches only their part is
measured. Other rows are dropped once their replacements are complete.
"""

from fasttune.experiments import PROJECT
from fasttune.experiments.paper import held_out
from fasttune.experiments.paper.design import Design
from fasttune.experiments.paper.memory import measure_memory
from fasttune.experiments.paper.results import SOURCES, cost_rows, rows_of, timing_rows
from fasttune.experiments.store import Store, keep_latest_run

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
for file, _ in SOURCES.values():
    keep_latest_run(file)
