"""Other tools: FLAML as a whole, and the tuners Optuna (TPE) and SMAC3 on the talk's six learners.

The tuners get our spaces, folds and first settings. Each may drop a trial after some folds, in the
way that its manual shows for cross-validation.
"""

import json
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from itertools import islice
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from fasttune.bandit.racing import TrialFailed
from fasttune.bandit.space import Setting, Space
from fasttune.experiments.talk.comparison import Finished, run_rows
from fasttune.experiments.talk.datasets import Holdout, load_holdout
from fasttune.experiments.talk.isolation import isolated, until
from fasttune.experiments.talk.problem import Problem, SixLearners

type Scored = tuple[Setting, float]  # a setting, and its mean error over all folds


# FLAML's default learners but lrl1, which crashes on scikit-learn 1.10.
FLAML_LEARNERS = ["lgbm", "rf", "xgboost", "extra_tree", "xgb_limitdepth", "sgd"]


def run_flaml(
    dataset: str | Path, seed: int, budget: float, label: str | None = None
) -> pd.DataFrame:
    data = load_holdout(dataset, label)
    return run_rows(*isolated(fit_flaml, data, seed, {"time_budget": budget}, own_core=True), data)


def tiny_flaml() -> list[Any]:
    """One trial of each of its learners."""
    limit = {"max_iter": len(FLAML_LEARNERS), "learner_selector": "roundrobin"}
    trials, _, errors = isolated(fit_flaml, load_holdout("iris"), 0, limit)
    return [[trial[1:] for trial in trials], errors]


def fit_flaml(data: Holdout, seed: int, limit: dict[str, Any]) -> tuple[list[Finished], float, int]:
    """FLAML at its defaults, but for the metric and one thread: trials, seconds, test errors."""
    import flaml

    automl = flaml.AutoML(
        metric="accuracy", estimator_list=FLAML_LEARNERS, n_jobs=1, verbose=0, log_type="all"
    )
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log")
        start = perf_counter()
        automl.fit(data.X, data.y, seed=seed, log_file_name=str(log), **limit)
        wall = perf_counter() - start
        trials = [
            Finished(trial["wall_clock_time"], trial["validation_loss"], trial["learner"])
            for trial in map(json.loads, log.read_text().splitlines())
            if "learner" in trial
        ]
    return trials, wall, data.errors(automl.predict(data.X_test))


class Coordinates:
    """A space in the terms that both tools take: a number from 0 to 1 for each distribution, and a
    position for each list. Parameter "0" picks the branch, and so the others that are active."""

    def __init__(self, problem: Problem) -> None:
        self.space = Space(problem.space(problem.arms))
        self.axes = {str(column): axis for column, axis in enumerate(self.space.axes)}

    def active(self, branch: int) -> list[str]:
        return [name for name, axis in self.axes.items() if axis.branch == branch]

    def setting(self, values: Mapping[str, Any]) -> Setting:
        axes = {name: self.axes[name] for name in self.active(int(values["0"]))}
        return {
            axis.name: float(axis.values.ppf(values[name]))
            if axis.edges is None
            else axis.values[int(values[name])]
            for name, axis in axes.items()
        }

    def values(self, setting: Setting) -> dict[str, Any]:
        return {
            name: float(quantile) if axis.edges is None else int(axis.edges.searchsorted(quantile))
            for (name, axis), quantile in zip(
                self.axes.items(), self.space.encode(setting), strict=True
            )
            if quantile >= 0
        }


def run_tuner(
    dataset: str | Path, seed: int, budget: float, tool: str, label: str | None = None
) -> pd.DataFrame:
    """The clock covers the search alone: neither preparing the folds nor the final fit."""
    return isolated(_search, load_holdout(dataset, label), seed, budget, tool, own_core=True)


def tiny_tuner(tool: str) -> list[Scored]:
    """One fit of each learner, and then the tool's first trials on the two quickest."""
    return isolated(_first_trials, tool)


def _first_trials(tool: str) -> list[Scored]:
    problem = SixLearners(load_holdout("iris"), 0)
    fits = [(first, problem.error(first, 0)) for first in problem.first_settings(problem.arms)]
    problem.arms = {name: problem.arms[name] for name in ("kNN", "SVM")}
    return [*fits, *filter(None, islice(TUNERS[tool][1](problem), 12))]


def _search(data: Holdout, seed: int, budget: float, tool: str) -> pd.DataFrame:
    package, search = TUNERS[tool]
    import_module(package)
    problem = SixLearners(data, seed)
    problem.warm_up()
    start = perf_counter()
    ended = ((perf_counter() - start, *scored) for scored in search(problem) if scored)
    timed = until(budget, perf_counter, ended)
    best = min(timed, key=lambda trial: trial[2])[1] if timed else None
    trials = [Finished(elapsed, error, setting["learner"]) for elapsed, setting, error in timed]
    # The search's thread still uses `problem`, so the final fit gets one of its own.
    return run_rows(trials, budget, SixLearners(data, seed).test_errors(best), data)


def _error(problem: Problem, setting: Setting, fold: int) -> float:
    with suppress(TrialFailed):
        return problem.error(setting, fold)
    return 1.0


def _optuna(problem: Problem) -> Iterator[Scored | None]:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    coordinates = Coordinates(problem)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=problem.seed))
    for setting in problem.first_settings(problem.arms):
        study.enqueue_trial(coordinates.values(setting))

    def suggest(trial: Any, name: str) -> Any:
        axis = coordinates.axes[name]
        if axis.edges is None:
            return trial.suggest_float(name, 0, 1)
        if axis.ordered:
            return trial.suggest_int(name, 0, len(axis.values) - 1)
        return trial.suggest_categorical(name, list(range(len(axis.values))))

    while True:
        trial = study.ask()
        for name in coordinates.active(suggest(trial, "0")):
            suggest(trial, name)
        setting, errors = coordinates.setting(trial.params), []
        for fold in range(problem.n_folds):
            errors.append(_error(problem, setting, fold))
            trial.report(mean := float(np.mean(errors)), fold)
            if fold < problem.n_folds - 1 and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                yield None
                break
        else:
            study.tell(trial, mean)
            yield setting, mean


def _smac3(problem: Problem) -> Iterator[Scored | None]:
    from ConfigSpace import Configuration
    from smac import HyperparameterOptimizationFacade as Facade
    from smac import Scenario
    from smac.runhistory import TrialValue

    coordinates = Coordinates(problem)
    space = _configuration_space(coordinates, problem.seed)
    first = [
        Configuration(space, coordinates.values(s)) for s in problem.first_settings(problem.arms)
    ]
    errors: dict[Any, dict[int, float]] = {}
    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            space,
            output_directory=Path(folder),
            deterministic=True,
            n_trials=10**7,
            instances=[str(fold) for fold in range(problem.n_folds)],
            instance_features={str(fold): [fold] for fold in range(problem.n_folds)},
            seed=problem.seed,
        )
        # Its default of ten random settings for each parameter would use up a minute's budget.
        design = Facade.get_initial_design(scenario, n_configs=0, additional_configs=first)
        intensifier = Facade.get_intensifier(scenario, max_config_calls=problem.n_folds)
        smac = Facade(scenario, initial_design=design, intensifier=intensifier, logging_level=False)
        while True:
            trial = smac.ask()
            setting, own = coordinates.setting(trial.config), errors.setdefault(trial.config, {})
            fold = int(str(trial.instance))
            own[fold] = _error(problem, setting, fold)
            smac.tell(trial, TrialValue(own[fold]), save=False)
            yield (
                (setting, float(np.mean(list(own.values()))))
                if len(own) == problem.n_folds
                else None
            )


def _configuration_space(coordinates: Coordinates, seed: int) -> Any:
    from ConfigSpace import Categorical, ConfigurationSpace, EqualsCondition, Float, Integer

    space = ConfigurationSpace(seed=seed)
    for name, axis in coordinates.axes.items():
        if axis.edges is None:
            space.add(Float(name, (0, 1)))
        elif axis.ordered:
            space.add(Integer(name, (0, len(axis.values) - 1)))
        else:
            space.add(Categorical(name, list(range(len(axis.values)))))
        if axis.branch >= 0:
            space.add(EqualsCondition(space[name], space["0"], axis.branch))
    return space


# Each tool's package and its search, which yields None for work that completed no trial.
TUNERS: dict[str, tuple[str, Callable[[Problem], Iterator[Scored | None]]]] = {
    "Optuna": ("optuna", _optuna),
    "SMAC3": ("smac", _smac3),
}
