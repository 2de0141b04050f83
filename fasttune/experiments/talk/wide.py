"""The talk's claim where it can matter: twenty learners with wide spaces, on a short budget.

The design was fixed before it was run on the talk's data sets. The outcome is each method's error
minus joint SMAC's and minus round-robin's, in points, averaged over the seeds of a data set, with
a 95% t interval over the data sets. If the oracle has no lead, the experiment has no power.
"""

import signal
import time
import warnings
import zlib
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import count
from math import inf
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import loguniform, uniform
from sklearn import config_context, ensemble, linear_model, naive_bayes, neighbors, svm
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.feature_selection import f_classif
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import MinMaxScaler, Normalizer, QuantileTransformer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fasttune.bandit.arm import Arm
from fasttune.bandit.folds import sample_rows
from fasttune.bandit.play import Bandit, Step
from fasttune.bandit.policies import TALK_VARIANTS, MaxUCB, Policy, RisingBandits, RoundRobin
from fasttune.bandit.racing import Race, TrialFailed
from fasttune.bandit.smac import SMAC
from fasttune.bandit.space import Setting, Space
from fasttune.bandit.talk_arms import _log_spaced
from fasttune.c45.classifier import C45Classifier
from fasttune.experiments.talk.datasets import Holdout, load_holdout
from fasttune.tables.columns import Columns
from fasttune.tables.encoders import Preparation
from fasttune.tables.splits import stratified_splits

MAX_ROWS, MAX_COLUMNS, N_FOLDS, SLICES = 600, 64, 3, 360
FIT_SHARE = 1 / 30  # of the budget, after which a fit is stopped and its trial fails
POLICIES: dict[str, tuple[Policy, str]] = {
    **TALK_VARIANTS,
    "round-robin": (RoundRobin(), "best"),
    "MaxUCB": (MaxUCB(), "best"),
    "Rising Bandits": (RisingBandits(), "best"),
}
SCALERS: dict[str, Callable[[], Any]] = {
    "standard": StandardScaler,
    "unit range": MinMaxScaler,
    "unit rows": Normalizer,
    "quantiles": lambda: QuantileTransformer(n_quantiles=20, subsample=None),
}


def wide_arms() -> dict[str, Arm]:
    """Every space also chooses a scaling, and what share of the best columns to keep."""
    flag, weights = [True, False], {"class_weight": [None, "balanced"]}
    tree = {
        "criterion": ["gini", "entropy"],
        "max_depth": _log_spaced(1, 32),
        "min_samples_leaf": _log_spaced(1, 64),
        "max_features": uniform(0.02, 0.98),
    }
    forest = tree | {"n_estimators": _log_spaced(2, 64), "bootstrap": flag}
    spaces: dict[str, tuple[Any, dict[str, Any]]] = {
        "kNN": (
            neighbors.KNeighborsClassifier(algorithm="brute"),
            {"n_neighbors": _log_spaced(1, 64), "weights": ["uniform", "distance"], "p": [1, 2]},
        ),
        "SVM": (
            svm.SVC(max_iter=20_000),
            {
                "kernel": ["rbf", "poly", "sigmoid"],
                "C": loguniform(2**-5, 2**15),
                "gamma": loguniform(2**-15, 2**3),
                "degree": [1, 2, 3, 4, 5],
                "coef0": uniform(-1, 2),
                **weights,
            },
        ),
        "random forest": (ensemble.RandomForestClassifier(), forest),
        "logistic regression": (
            linear_model.LogisticRegression(),
            {"alpha": loguniform(1e-6, 1e4), "max_iter": _log_spaced(4, 128), **weights},
        ),
        "perceptron": (
            MLPClassifier(),
            {
                "hidden_layer_sizes": _log_spaced(2, 128),
                "activation": ["relu", "tanh", "logistic"],
                "solver": ["adam", "sgd"],
                "learning_rate_init": loguniform(1e-4, 1),
                "alpha": loguniform(1e-7, 10),
                "max_iter": _log_spaced(4, 64),
            },
        ),
        "C4.5": (
            C45Classifier(),
            {
                "min_samples_leaf": _log_spaced(1, 64),
                "confidence": uniform(0.001, 0.499),
                "pruning": flag,
                "subtree_raising": flag,
            },
        ),
        "extra trees": (ensemble.ExtraTreesClassifier(), forest),
        "CART": (DecisionTreeClassifier(), tree | {"ccp_alpha": loguniform(1e-5, 0.1), **weights}),
        "gradient boosting": (
            ensemble.GradientBoostingClassifier(),
            {
                "n_estimators": _log_spaced(2, 64),
                "learning_rate": loguniform(0.01, 1),
                "max_depth": [1, 2, 3, 4, 6, 8],
                "min_samples_leaf": _log_spaced(1, 64),
                "max_features": loguniform(0.02, 1),
                "subsample": uniform(0.3, 0.7),
            },
        ),
        "AdaBoost": (
            ensemble.AdaBoostClassifier(DecisionTreeClassifier()),
            {
                "n_estimators": _log_spaced(2, 64),
                "learning_rate": loguniform(0.01, 2),
                "estimator__max_depth": [1, 2, 3, 4, 6, 8],
                "estimator__max_features": loguniform(0.02, 1),
            },
        ),
        "bagging": (
            ensemble.BaggingClassifier(DecisionTreeClassifier()),
            {
                "n_estimators": _log_spaced(2, 32),
                "max_samples": uniform(0.1, 0.9),
                "max_features": uniform(0.1, 0.9),
                "estimator__min_samples_leaf": _log_spaced(1, 64),
            },
        ),
        "linear SVM": (
            svm.LinearSVC(max_iter=100),
            {"C": loguniform(2**-15, 2**10), "tol": loguniform(1e-4, 0.1), **weights},
        ),
        "SGD": (
            linear_model.SGDClassifier(max_iter=30),
            {
                "loss": ["hinge", "log_loss", "modified_huber", "perceptron"],
                "penalty": ["l2", "l1", "elasticnet"],
                "alpha": loguniform(1e-7, 1),
                "learning_rate": ["optimal", "constant", "invscaling"],
                "eta0": loguniform(1e-6, 1),
                "average": flag,
            },
        ),
        "ridge": (linear_model.RidgeClassifier(), {"alpha": loguniform(1e-5, 1e5), **weights}),
        "LDA": (LinearDiscriminantAnalysis(solver="lsqr"), {"shrinkage": loguniform(1e-5, 1)}),
        "QDA": (
            QuadraticDiscriminantAnalysis(solver="eigen", tol=0),
            {"shrinkage": loguniform(1e-5, 1)},
        ),
        "Gaussian Bayes": (naive_bayes.GaussianNB(), {"var_smoothing": loguniform(1e-12, 10)}),
        "Bernoulli Bayes": (
            naive_bayes.BernoulliNB(),
            {"alpha": loguniform(1e-3, 100), "binarize": uniform(0, 1), "fit_prior": flag},
        ),
        "nearest centroid": (
            neighbors.NearestCentroid(),
            {"shrink_threshold": loguniform(1e-3, 10), "priors": ["uniform", "empirical"]},
        ),
        "stump": (
            DecisionTreeClassifier(max_depth=1),
            {"criterion": ["gini", "entropy"], "max_features": uniform(0.02, 0.98), **weights},
        ),
    }
    shared = {"scaling": list(SCALERS), "columns": [0.1, 0.25, 0.5, 0.75, 1.0]}
    return {name: Arm(learner, space | shared) for name, (learner, space) in spaces.items()}


class OutOfTime(BaseException):
    """Not an `Exception`, so that no learner catches it."""


def _stop(*_: object) -> None:
    raise OutOfTime


class WideProblem:
    """A sample of one data set's training rows, its folds, and what each fit on them cost."""

    def __init__(self, data: Holdout, seed: int, limit: float, clock: Callable[[], float]) -> None:
        self.data, self.seed, self.limit, self.clock = data, seed, limit, clock
        self.arms, self.seconds = wide_arms(), 0.0
        rows = sample_rows(data.y, MAX_ROWS, seed)
        columns, table = Columns.learn(getattr(data.X, "iloc", data.X)[rows])
        self.y = data.y[rows]
        self.folds = [
            self._prepare(table.take(train), self.y[train], table.take(valid), self.y[valid])
            for train, valid in stratified_splits(self.y, N_FOLDS, seed)
        ]
        self.final = self._prepare(table, self.y, columns.encode(data.X_test), data.y_test)

    @staticmethod
    def _prepare(table: Any, y: np.ndarray, other: Any, y_other: np.ndarray) -> dict[str, Any]:
        preparation = Preparation.learn("dense", table, y)
        X = preparation.apply(table, y).astype(float)
        X_other = preparation.apply(other).astype(float)
        with warnings.catch_warnings(action="ignore"):
            best = np.argsort(-np.nan_to_num(f_classif(X, y)[0]), kind="stable")[:MAX_COLUMNS]
        scalers = {name: scaler().fit(X[:, best]) for name, scaler in SCALERS.items()}
        return {
            name: (scaler.transform(X[:, best]), y, scaler.transform(X_other[:, best]), y_other)
            for name, scaler in scalers.items()
        }

    def wrong(self, setting: Setting, data: dict[str, Any]) -> np.ndarray:
        own = dict(setting)
        arm, (X, y, X_other, y_other) = self.arms[own.pop("learner")], data[own.pop("scaling")]
        width = max(1, round(own.pop("columns") * X.shape[1]))
        with (
            warnings.catch_warnings(action="ignore"),
            config_context(assume_finite=True, skip_parameter_validation=True),
        ):
            learner = arm.learner_at(own, self.seed).fit(np.ascontiguousarray(X[:, :width]), y)
            return learner.predict(np.ascontiguousarray(X_other[:, :width])) != y_other

    def error(self, setting: Setting, fold: int) -> float:
        start = self.clock()
        signal.signal(signal.SIGPROF, _stop)
        try:
            try:
                signal.setitimer(signal.ITIMER_PROF, self.limit)
                error = float(self.wrong(setting, self.folds[fold]).mean())
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except (Exception, OutOfTime) as cause:
            raise TrialFailed("failed", repr(cause)) from cause
        finally:
            self.seconds += min(cost := self.clock() - start, self.limit)
        if cost > self.limit:
            raise TrialFailed("failed", "OutOfTime()")
        return error

    def test_errors(self, setting: Setting | None) -> int:
        if setting is not None:
            try:
                return int(self.wrong(setting, self.final).sum())
            except ValueError:
                pass
        return int((self.data.y_test != np.bincount(self.y).argmax()).sum())


class State(NamedTuple):
    elapsed: float
    risk: float
    expected_risk: float
    setting: Any


class Search:
    """One live SMAC process. It runs only as far as some method has paid for it."""

    def __init__(self, problem: WideProblem, name: str) -> None:
        learners = [name] if name in problem.arms else list(problem.arms)
        space = Space([{"learner": [n], **problem.arms[n].space} for n in learners])  # type: ignore[dict-item]
        smac = SMAC(space, np.random.default_rng([problem.seed, zlib.crc32(name.encode())]))
        if name == "random search":
            smac.random_share = 1
        self.race, self.paid = Race(smac, N_FOLDS), 0.0
        self.states = [State(0, inf, inf, None)]
        self._steps = self.race.steps(
            lambda trial, fold: problem.error(trial.setting, fold), lambda: problem.seconds
        )

    def at(self, seconds: float) -> State:
        self.paid = max(self.paid, seconds)
        while self.states[-1].elapsed <= seconds and (step := next(self._steps, None)):
            setting = self.race.incumbent and self.race.incumbent.setting
            elapsed = self.states[-1].elapsed + step.cost
            self.states.append(State(elapsed, step.risk, step.expected_risk, setting))
        return self.states[bisect_right(self.states, seconds, key=lambda s: s.elapsed) - 1]


def play(
    searches: Mapping[str, Search],
    method: tuple[Policy, str],
    budget: float,
    max_risk: float,
    seed: int,
) -> tuple[list[State], Counter[str]]:
    """A pull is exactly one slice: a fit that spans its end goes on at the arm's next pull.

    An arm's first pull goes on until it has a result, for at most its equal share of the budget.
    """
    spent, bests = Counter[str](), [State(0, inf, inf, None)]

    def arm(name: str) -> Iterator[Step]:
        for pull in count():
            before = spent[name]
            for _ in range(1 if pull else SLICES // len(searches)):
                spent[name] += 1
                state = searches[name].at(spent[name] * budget / SLICES)
                if state.risk < bests[-1].risk:
                    bests.append(state._replace(elapsed=spent.total() * budget / SLICES))
                if state.risk < inf:
                    break
            yield Step(spent[name] - before, state.risk, state.expected_risk, True)

    # The naive reward favours the arms that come first, so each seed has its own order.
    order = np.random.default_rng(seed).permutation(list(searches)).tolist()
    bandit = Bandit(order, *method, None, max_risk, seed)
    for _ in bandit.play({name: arm(name) for name in order}, lambda: SLICES - spent.total()):
        pass
    return bests, spent


def contest(
    dataset: str, seed: int, budget: float, clock: Callable[[], float] = time.process_time
) -> pd.DataFrame:
    """A row for each improvement of each method. Only the CPU seconds of fits are charged."""
    problem = WideProblem(load_holdout(dataset), seed, FIT_SHARE * budget, clock)
    C45Classifier().fit(*problem.final["standard"][:2]).predict(problem.final["standard"][0])
    max_risk = 1 - np.bincount(problem.y).max() / len(problem.y)
    arms = {name: Search(problem, name) for name in problem.arms}
    runs = {name: play(arms, method, budget, max_risk, seed) for name, method in POLICIES.items()}
    best_arm = min(arms, key=lambda name: arms[name].at(arms[name].paid).risk)
    alone = {name: Search(problem, name) for name in ("joint SMAC", "random search")}
    for name, search in (alone | {"oracle": arms[best_arm]}).items():
        runs[name] = play({name: search}, POLICIES["round-robin"], budget, max_risk, seed)
    searches = arms | alone | {"oracle": arms[best_arm]}
    test_errors = cache(lambda items: problem.test_errors(dict(items) or None))
    rows = []
    for method, (bests, spent) in runs.items():
        shares = {name: slices / SLICES for name, slices in spent.items()}
        if method in alone:
            costs = Counter[str]()
            for trial in alone[method].race.trials:
                costs[trial.setting["learner"]] += trial.cost  # type: ignore[assignment]
            shares = {name: cost / costs.total() for name, cost in costs.items()}
        elif method == "oracle":
            shares = {best_arm: 1.0}
        fits = sum(
            bisect_right(searches[name].states, n * budget / SLICES, key=lambda s: s.elapsed) - 1
            for name, n in spent.items()
        )
        rows += [
            {
                "method": method,
                "elapsed": round(best.elapsed, 4),
                "risk": round(best.risk if best.setting else max_risk, 8),
                "learner": best.setting["learner"] if best.setting else "",
                "test_errors": test_errors(tuple((bests[-1].setting or {}).items())),
                "test_rows": len(problem.data.y_test),
                "fits": fits,
                "best_arm": best_arm,
                "best_arm_share": round(shares.get(best_arm, 0), 4),
                "largest_share": round(max(shares.values()), 4),
            }
            for best in bests
        ]
    return pd.DataFrame(rows)
