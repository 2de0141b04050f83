"""Our SMAC beside SMAC3: the risk reached after so many trials, and the time to choose a trial.

    python benchmarks/bandit_smac.py [--seeds 10] [--trials 50] [--problem NAME]...

Targets: a regret no higher than SMAC3's, for at most a twentieth of its overhead. Overhead is CPU
time in `ask` and `tell`. Needs `smac`.
"""

import argparse
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import uniform, wilcoxon
from sklearn.datasets import load_digits
from sklearn.tree import DecisionTreeClassifier

from fasttune.bandit.smac import SMAC
from fasttune.bandit.space import Setting, Space


class Problem(NamedTuple):
    space: dict[str, Any]  # each a list, or None for the interval from 0 to 1
    regret: Callable[[Setting], float]


def branin(s: Setting) -> float:
    x, y = 15 * s["a"] - 5, 15 * s["b"]
    valley = y - 5.1 / (4 * np.pi**2) * x**2 + 5 / np.pi * x - 6
    return valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10 - 0.397887


def plateau(s: Setting) -> float:
    """As many learners are: flat where a setting is bad, with one parameter that does nothing."""
    best = {"p": 0.2, "q": 0.8, "r": 0.6}[s["kind"]]
    distance = 8 * (s["a"] - best) ** 2 + 3 * (s["b"] - 0.7) ** 2 + (s["c"] - 0.15) ** 2
    return 1 - np.exp(-distance) + {"p": 0.1, "q": 0.0, "r": 0.05}[s["kind"]]


def tree_error(s: Setting, data: Any = load_digits(return_X_y=True)) -> float:  # noqa: B008
    tree = DecisionTreeClassifier(
        criterion=s["criterion"],
        max_features=0.02 + 0.98 * s["features"],
        min_samples_leaf=round(64 ** s["leaf"]),
        ccp_alpha=1e-4 * 1000 ** s["alpha"],
        random_state=0,
    )
    X, y = data
    return 1 - tree.fit(X[::3], y[::3]).score(X[1::3], y[1::3])


PROBLEMS = {
    "Branin": Problem(dict.fromkeys("ab"), branin),
    "plateau": Problem(dict.fromkeys("abcd") | {"kind": ["p", "q", "r"]}, plateau),
    "tree": Problem(
        dict.fromkeys(["features", "leaf", "alpha"]) | {"criterion": ["gini", "entropy"]},
        tree_error,
    ),
}
Driver = tuple[Callable[[], tuple[Any, Setting]], Callable[[Any, float], None]]


def ours(problem: Problem, seed: int, trials: int, folder: str, **options: float) -> Driver:
    space = Space({name: values or uniform() for name, values in problem.space.items()})
    smac = SMAC(space, np.random.default_rng(seed), **options)
    return smac.ask, smac.tell


def random_search(*arguments: Any) -> Driver:
    return ours(*arguments, random_share=1)


def smac3(problem: Problem, seed: int, trials: int, folder: str) -> Driver:
    from ConfigSpace import ConfigurationSpace
    from smac import HyperparameterOptimizationFacade, Scenario
    from smac.runhistory import TrialValue

    space = ConfigurationSpace({n: v or (0.0, 1.0) for n, v in problem.space.items()}, seed=seed)
    scenario = Scenario(
        space, deterministic=True, n_trials=trials, seed=seed, output_directory=Path(folder)
    )
    facade = HyperparameterOptimizationFacade(
        scenario, lambda config, seed: 0, logging_level=False, overwrite=True
    )

    def ask() -> tuple[Any, Setting]:
        trial = facade.ask()
        return trial, dict(trial.config)

    return ask, lambda trial, risk: facade.tell(trial, TrialValue(risk), save=False)


TOOLS = {"fasttune": ours, "SMAC3": smac3, "random": random_search}


def run(tool: str, name: str, seed: int, trials: int) -> dict[str, Any]:
    risks, overhead = [], 0.0
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        ask, tell = TOOLS[tool](PROBLEMS[name], seed, trials, folder)
        for _ in range(trials):
            before = time.process_time()
            ticket, setting = ask()
            paused = time.process_time()
            risks.append(PROBLEMS[name].regret(setting))
            before += time.process_time() - paused
            tell(ticket, risks[-1])
            overhead += time.process_time() - before
    found = {"halfway": min(risks[: trials // 2]), "final": min(risks)}
    return {"problem": name, "tool": tool, "seed": seed, **found, "ms": 1e3 * overhead / trials}


def report(rows: pd.DataFrame) -> None:
    print(rows.groupby(["problem", "tool"])[["halfway", "final", "ms"]].median().round(4))
    paired = rows.pivot(index=["problem", "seed"], columns="tool")
    mine, theirs = paired["final"]["fasttune"], paired["final"]["SMAC3"]
    print(
        f"Ours ends lower in {(mine < theirs).sum()} runs and higher in {(mine > theirs).sum()} "
        f"(Wilcoxon p = {wilcoxon(np.log(mine), np.log(theirs)).pvalue:.3f}). SMAC3's overhead is "
        f"{paired['ms']['SMAC3'].mean() / paired['ms']['fasttune'].mean():.0f} times ours."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--problem", action="append", choices=PROBLEMS)
    given = parser.parse_args()
    runs = [
        run(tool, name, seed, given.trials)
        for name in given.problem or PROBLEMS
        for seed in range(given.seeds)
        for tool in TOOLS
    ]
    report(pd.DataFrame(runs))
