"""Table 7: the calls that `core` makes, what each costs, and the speed-up that follows."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd
from numba import njit

from fasttune import core
from fasttune.core import bm25, related, top, vote
from fasttune.experiments.paper.design import KEYS
from fasttune.experiments.paper.samples import draw_sample
from fasttune.experiments.timing import alone, timed
from fasttune.text.similarity import rank_key
from fasttune.text.tasks import Task, make_tasks, query

_PRIMITIVES = ("related", "bm25", "top", "vote")
_VOTES = 200  # One vote is too short to show beside the other steps.


def count_calls(tuning: Callable[..., core.Tuned], task: Task, *sets: list) -> dict[str, int]:
    """Run one of `core`'s tunings from its source, uncompiled, and count the calls."""
    calls: Counter[str] = Counter()
    namespace = dict(vars(core))

    def counted(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            calls[name.removeprefix("fast_")] += 1
            return function(*arguments)

        return call

    for name, value in vars(core).items():
        source = getattr(value, "py_func", value)
        if isinstance(source, FunctionType) and source.__module__ == core.__name__:
            copy = FunctionType(source.__code__, namespace, argdefs=source.__defaults__)
            namespace[name] = counted(name, value if name in _PRIMITIVES else copy)
    namespace[tuning.__name__](task, *sets)
    return {name: calls[name] for name in ("classify", *_PRIMITIVES)}


def table_7(task: Task, K: list, B: list, T: list) -> pd.DataFrame:
    """The paper's formulas, their values on this task, and the counted calls."""
    rows = range(len(task.G_valid))
    pairs = sum(len(core.related(query(task.D_valid, row), task.D_train)[0]) for row in rows)
    points, settings, delta = len(K) * len(B), len(K) * len(B) * len(T), len(rows)
    jobs, all_jobs = ("δ", delta), ("αβγδ", settings * delta)
    printed = {
        "Conventional": [all_jobs, all_jobs, ("αβγδη", settings * pairs), all_jobs, all_jobs],
        "Fast Tuning": [jobs, jobs, ("αβδη", points * pairs), all_jobs, all_jobs],
    }
    parts = {}
    for method, tuning in {"Conventional": core.tuning, "Fast Tuning": core.fast_tuning}.items():
        calls = pd.Series(count_calls(tuning, task, K, B, T))
        parts[method] = pd.DataFrame(printed[method], calls.index, ["Table 7", "predicted"])
        parts[method]["counted"] = calls
    return pd.concat(parts, axis="columns").rename_axis("calls of")


@alone()
def measure_costs(
    dataset: str, size: int, T: list, seed: int, repeats: int
) -> list[dict[str, Any]]:
    """η, and the seconds for one call on one thread: what each step adds to a pass of `classify`.

    c3 is `top` plus `vote`, each at the average t. `longest_top` is `top` at the largest t.
    """
    (task,) = make_tasks(*draw_sample(dataset, size, seed))
    run, every_t = partial(_first_steps, task, 0.5, 0.5), np.array(T, np.int64)
    n_related, n_valid = run(every_t, 1)[0], len(task.G_valid)

    def seconds(steps: int, T: np.ndarray = every_t) -> float:
        return timed(partial(run, T, steps), 6 * repeats)[1]["fastest"]

    found, scored, sorted_, voted = map(seconds, (1, 2, 3, 4))
    costs = {
        "c1": found / n_valid,
        "c2": (scored - found) / max(n_related, 1),
        "top": (sorted_ - scored) / n_valid,
        "longest_top": (seconds(3, every_t.max(keepdims=True)) - scored) / n_valid,
        "vote": (voted - sorted_) / (n_valid * _VOTES),
    }
    return [{"words": task.D_valid.counts.sum() / n_valid, "eta": n_related / n_valid, **costs}]


@njit(error_model="numpy")  # Not cached: Numba's cache would miss a reader's changes to `core`.
def _first_steps(task: Task, k: float, b: float, T: np.ndarray, steps: int) -> tuple[int, int]:
    """`classify`, cut short. The results are returned so that the compiler keeps the work."""
    n_related = checksum = 0
    for row in range(len(task.G_valid)):
        R_d, A = related(query(task.D_valid, row), task.D_train)
        n_related += len(R_d)
        if steps >= 2:
            S = np.empty(len(R_d), np.int64)
            for i, d2 in enumerate(R_d):
                S[i] = rank_key(bm25(A, d2, task.D_train, k, b), d2)
            if steps >= 3:
                S = top(S, T[row % len(T)])
            checksum ^= S[-1] if len(S) else 0
            for i in range(_VOTES if steps >= 4 else 0):
                checksum += vote(S[i & 1 :], task.D_train)  # Never the same call twice running.
    return n_related, checksum


def cost_table(costs: pd.DataFrame) -> pd.DataFrame:
    """One line for each sample of `cost_rows`: where a conventional job spends its time."""
    each = costs.drop_duplicates(["corpus", "size"]).set_index(["corpus", "size"])
    parts = {"c1 (µs)": each["c1"], "η·c2 (µs)": each["eta"] * each["c2"]}
    parts["c3 (µs)"] = each["top"] + each["vote"]
    table = pd.DataFrame({"words": each["words"], "η": each["eta"], "c2 (ns)": each["c2"] * 1e9})
    table = table.join(pd.DataFrame(parts) * 1e6)
    return table.assign(**{"c1's share (%)": 100 * each["c1"] / sum(parts.values())}).round(1)


def predictions(
    times: pd.DataFrame, costs: pd.DataFrame, baseline: str = "Conventional"
) -> pd.DataFrame:
    """The measured speed-up beside Table 7's: as printed, and with one sort for each (k, b)."""
    rows = times.merge(costs, on=KEYS)
    points, gamma = rows["alpha"] * rows["beta"], rows["gamma"]
    scoring, c3 = rows["eta"] * rows["c2"], rows["top"] + rows["vote"]
    jobs = points + gamma if baseline == "Two-step" else points * gamma
    slow = jobs * (rows["c1"] + scoring + c3)
    one_sort = rows["longest_top"] + gamma * rows["vote"]
    return rows[KEYS].assign(
        **{
            "Table 7 as printed": slow / (rows["c1"] + points * (scoring + gamma * c3)),
            "Table 7 with one sort": slow / (rows["c1"] + points * (scoring + one_sort)),
            "measured": rows[baseline] / rows["Fast Tuning"],
        }
    )
