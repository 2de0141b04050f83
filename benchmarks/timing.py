"""What the benchmarks share: taking turns at the clock, and printing a ratio beside its target."""

import os
import platform
import time
from importlib.metadata import version

# The commands under test must keep their bytecode, as an installed package and its peers do.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def best_times(*contenders, seconds=1.0, clock=time.perf_counter):
    """Each function's best time. They take turns, each until it has had `seconds` in all."""
    times = [[] for _ in contenders]
    while any(sum(taken) < seconds for taken in times):
        for function, taken in zip(contenders, times, strict=True):
            if sum(taken) < seconds:
                started = clock()
                function()
                taken.append(clock() - started)
    return [min(taken) for taken in times]


def report(name, detail, figure, must=None, goal=None, lower_is_better=False):
    """Print one row of a Markdown table."""
    sign, verdict = -1 if lower_is_better else 1, ""
    if must is not None:
        verdict = f"must {must}: {'met' if sign * figure >= sign * must else 'MISSED'}"
    if goal is not None:
        verdict += f"; goal {goal}: {'met' if sign * figure >= sign * goal else 'missed'}"
    shown = f"{figure:,.0f}" if figure >= 20 else f"{figure:.2f}"
    print(f"| {name} | {detail} | {shown} | {verdict} |", flush=True)


def describe_machine(*packages):
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    print(versions, flush=True)
