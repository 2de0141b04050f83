"""Measures each method's peak memory. tracemalloc sees NumPy's and Numba's arrays too."""

import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import Any

from fasttune import core
from fasttune.experiments.paper.samples import Corpus, Sample, draw_sample
from fasttune.experiments.paper.searches import grid_search
from fasttune.experiments.timing import alone
from fasttune.text.tasks import make_tasks


@alone()
def measure_memory(
    dataset: Corpus, size: int, K: list, B: list, T: list, seed: int
) -> list[dict[str, Any]]:
    """The most bytes that each method holds while it tunes on one thread, its index included."""
    sample = draw_sample(dataset, size, seed)
    methods: dict[str, Callable[..., Any]] = {
        "Conventional": partial(_on_an_index, core.tuning),
        "Fast Tuning": partial(_on_an_index, core.fast_tuning),
        "FastGridSearchCV": grid_search,
    }
    rows = []
    for name, method in methods.items():
        method(sample, K[:2], B[:2], T[:2])  # The compiler's memory is not the method's.
        tracemalloc.start()
        try:
            method(sample, K, B, T)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        rows.append({"method": name, "n_valid": len(sample.splits[0][1]), "peak_bytes": peak})
    return rows


def _on_an_index(tuning: Callable[..., core.Tuned], sample: Sample, *sets: list) -> core.Tuned:
    (task,) = make_tasks(*sample)
    tracemalloc.reset_peak()  # Building the index, which both methods share, would hide the rest.
    # Both divisions of the work hold the same Q and Ω, and this one is far quicker to trace.
    return tuning(task._replace(match_in_related=True), *sets)
