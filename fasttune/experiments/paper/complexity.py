"""Table 7: the calls that it predicts, the calls that `core` makes, and the speed-up to expect."""

from collections import Counter
from collections.abc import Callable
from types import FunctionType
from typing import Any

import pandas as pd

from fasttune import core
from fasttune.experiments.paper.results import KEYS
from fasttune.text.tasks import Task, query

_PRIMITIVES = ("related", "bm25", "top", "vote")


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
