"""Table 7: the calls that `core` makes, what each costs, and the speed-up that follows."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd

from fasttune import core
from fasttune.compiling import allocating_kernel
from fasttune.experiments.paper.design import KEYS
from fasttune.experiments.paper.samples import Corpus, draw_sample
from fasttune.experiments.timing import alone, timed
from fasttune.text.similarity import rank_key
from fasttune.text.tasks import Task, TrainingSet, make_tasks, query

_PRIMITIVES = ("related", "bm25", "top", "vote")
_MOST_QUERIES = 200  # The costs are averages over this many validation documents.
_VOTES = 50  # One vote is too short to show beside a sort.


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
    pairs = sum(len(core.related(query(task.D_valid, row), task.D_train)) for row in rows)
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
    dataset: Corpus, size: int, T: list, seed: int, repeats: int, match_in_related: bool = False
) -> list[dict[str, Any]]:
    """η, and the seconds for one call of each procedure, on one thread.

    c3 is `top` plus `vote`, each at the average t. `longest_top` is `top` at the largest t.
    """
    (task,) = make_tasks(*draw_sample(dataset, size, seed))
    task = task._replace(match_in_related=match_in_related)
    n, every_t = min(len(task.G_valid), _MOST_QUERIES), np.array(T, np.int64)
    S, sizes = np.zeros((n, len(task.D_train.categories)), np.int64), np.zeros(n, np.int64)

    def seconds(step: Any, *arguments: Any) -> float:
        call = partial(step, S, sizes, *arguments)
        call()  # Compiles, off the clock.
        return timed(call, 6 * repeats, enough=0.05)[1]["fastest"] / n

    found, scored = seconds(_score, task, False), seconds(_score, task, True)
    sorted_, voted = (seconds(_sort, task.D_train, every_t, votes) for votes in (0, _VOTES))
    costs = {
        "c1": found,
        "c2": (scored - found) / max(sizes.mean(), 1 / n),
        "top": sorted_,
        "longest_top": seconds(_sort, task.D_train, every_t.max(keepdims=True), 0),
        "vote": (voted - sorted_) / _VOTES,
    }
    return [{"words": task.D_valid.counts.sum() / len(task.G_valid), "eta": sizes.mean(), **costs}]


@allocating_kernel
def _score(S: np.ndarray, sizes: np.ndarray, task: Task, with_bm25: bool) -> None:
    """The first steps of `classify`, which fill a line of S for each document."""
    d, D_train = query(task.D_valid, 0), task.D_train
    for row in range(len(S)):
        d = query(task.D_valid, row, d)
        if task.match_in_related:
            R_d, A = core.related_and_matched(d, D_train)
            for i in range(len(R_d) * with_bm25):
                S[row, i] = rank_key(core.bm25_of_matched(A, R_d[i], D_train, 0.5, 0.5), R_d[i])
        else:
            R_d = core.related(d, D_train)
            for i in range(len(R_d) * with_bm25):
                S[row, i] = rank_key(core.bm25(d, R_d[i], D_train, 0.5, 0.5), R_d[i])
        sizes[row] = len(R_d)


@allocating_kernel
def _sort(S: np.ndarray, sizes: np.ndarray, D_train: TrainingSet, T: np.ndarray, votes: int) -> int:
    """The last steps. The sum is returned so that the compiler keeps the work."""
    total = 0
    for row in range(len(S)):
        nearest = core.top(S[row, : sizes[row]], T[row % len(T)])
        total += nearest[-1] & 1 if len(nearest) else 0
        for i in range(votes):
            total += core.vote(nearest[i & 1 :], D_train)  # Never the same call twice running.
    return total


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
