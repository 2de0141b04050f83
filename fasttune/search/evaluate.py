"""Fitting and scoring branches on one split."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from threading import Lock
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import _safe_indexing, indexable  # The first is public, despite its name.

from fasttune.metrics.truth import Truth
from fasttune.search.plan import Branch, PipelineStep
from fasttune.search.routing import Routes
from fasttune.search.scoring import Scoring
from fasttune.sweeps.checks import require
from fasttune.sweeps.groups import Group
from fasttune.sweeps.protocol import CannotShare
from fasttune.sweeps.runner import Fitted, Pass, Runner, Side, Sides, copied, seeded

# Learners from these packages turn a frame into an array before all else, unless these are set.
_TAKE_ARRAYS = (
    *("sklearn.discriminant_analysis", "sklearn.gaussian_process", "sklearn.kernel_ridge"),
    *("sklearn.linear_model", "sklearn.naive_bayes", "sklearn.neighbors", "sklearn.svm"),
    *("sklearn.neural_network", "sklearn.tree"),
)
_MAY_USE_NAMES = "estimator", "categorical_features", "monotonic_cst", "is_data_valid"
_NEVER_CUT = "X_val", "y_val", "sample_weight_val"  # as in scikit-learn


@dataclass(frozen=True, eq=False)
class SearchData:
    """What every candidate is fitted to, and how it is scored."""

    X: Any
    y: Any
    fit_params: dict[str, Any]
    score_params: dict[str, Any]
    scoring: Scoring
    scored: tuple[str, ...]  # "test", and perhaps "train"


class SplitJob(NamedTuple):
    """Some branches on one split."""

    split: int
    train: np.ndarray
    test: np.ndarray
    seed: int | None
    branches: list[Branch]
    defers: bool = False  # see `Runner`
    prepared: Any = None  # what the branch's sweep reads in place of X


class Evaluated(NamedTuple):
    """A pass, and where it belongs."""

    split: int
    branch: int  # its place in the plan
    steps: tuple[str, ...]  # the names of the pipeline steps that were fitted apart from it
    done: Pass


class Evaluator:
    """Runs a job's branches, on any threads. A step's output is kept while a branch needs it."""

    def __init__(self, job: SplitJob, data: SearchData) -> None:
        self.job, self.data = job, data
        self._uses = Counter(id(step) for branch in job.branches for step in branch.steps)
        self._locks = {key: Lock() for key in self._uses}
        self._outputs: dict[int, Sides] = {}
        self._truths: dict[str, Truth] = {}

    def run(self, branch: Branch) -> Iterator[Evaluated]:
        """A pass for every candidate of the branch."""
        started, (number, steps, routes, group, whole) = perf_counter(), branch
        try:
            sides = self._after(steps) if steps else None
        except Exception as error:
            # The whole pipeline tells whether that fails the fit, or the scoring of one side.
            assert whole
            reason = str(error) if isinstance(error, CannotShare) else "a pipeline step failed"
            settings = {i: whole.settings[i] for i in group.settings}
            group = whole._replace(settings=settings, twins=group.twins, reason=reason)
            sides, steps, routes = None, (), {key: key for key in self.data.fit_params}
        self._release(branch.steps)
        raises, step_time = self.data.scoring.error_score == "raise", perf_counter() - started
        if sides is None and type(self.data.X) is pd.DataFrame and self._ignores_names(group):
            sides = self._numbers
        copy = partial(self._copy, sides, routes)
        for done in Runner(copy, self._score, self.job.seed, raises, self.job.defers).run(group):
            done.fit_time += step_time * len(done.candidates) / len(group.settings)
            yield Evaluated(self.job.split, number, tuple(step.name for step in steps), done)

    def _after(self, steps: tuple[PipelineStep, ...]) -> Sides:
        if not steps:
            return self._raw
        key = id(steps[-1])
        with self._locks[key]:
            if key not in self._outputs:
                # Two steps with one seed would make the same draws.
                seed = None if self.job.seed is None else self.job.seed + len(steps)
                reads_source = len(steps) == 1 and steps[0].source is not None
                before = self._cut(steps[0].source) if reads_source else self._after(steps[:-1])
                self._outputs[key] = _transformed(before, steps[-1], seed)
            return self._outputs[key]

    def _release(self, steps: tuple[PipelineStep, ...]) -> None:
        for key in map(id, steps):
            with self._locks[key]:
                self._uses[key] -= 1
                if not self._uses[key]:
                    self._outputs.pop(key, None)

    @cached_property
    def _raw(self) -> Sides:
        return self._cut(self.data.X)

    @cached_property
    def _numbers(self) -> Sides | None:
        """A frame of plain numbers as the arrays that scikit-learn would make of it in each fit."""
        dtypes = set(self.data.X.dtypes)
        if not dtypes or not all(isinstance(t, np.dtype) and t.kind in "biuf" for t in dtypes):
            return None
        sides, dtype = self._cut(self.data.X), np.result_type(*dtypes)
        frames = {id(side.X): side.X for side in sides.values()}
        arrays = {key: frame.astype(dtype).to_numpy() for key, frame in frames.items()}
        return {name: side._replace(X=arrays[id(side.X)]) for name, side in sides.items()}

    def _ignores_names(self, group: Group) -> bool:
        """Whether neither the learner nor a scorer could tell a frame from its array."""
        if not type(group.learner).__module__.startswith(_TAKE_ARRAYS):
            return False
        settings = vars(group.learner), *group.settings.values()
        may_use = any(s.get(name) is not None for s in settings for name in _MAY_USE_NAMES)
        return self.data.scoring.reads_only_answers and not may_use

    def _cut(self, X: Any) -> Sides:
        def side(name: str, params: dict[str, Any]) -> Side:
            cut = partial(self._rows, name)
            own = {key: value if key in _NEVER_CUT else cut(value) for key, value in params.items()}
            return Side(cut(X) if name == "test" else training, cut(self.data.y), own)

        training = self._rows("fit", X)
        scored = {name: side(name, self.data.score_params) for name in self.data.scored}
        return {"fit": side("fit", self.data.fit_params)} | scored

    def _rows(self, side: str, values: Any) -> Any:
        """That side's part of the values, unless they are not one for each row of X."""
        if _count_rows(values) != _count_rows(self.data.X):
            return values
        rows = self.job.test if side == "test" else self.job.train
        if (type(values) is np.ndarray or values is self.job.prepared) and rows.dtype.kind == "i":
            return values[rows, ...]
        return _safe_indexing(indexable(values)[0], rows)

    def _copy(self, sides: Sides | None, routes: Routes, for_sweep: bool) -> Sides:
        """The steps' output, or else the raw rows, for a learner that may change them."""
        if for_sweep and self.job.prepared is not None:
            sides = self._cut(self.job.prepared)
        elif sides is None and (len(self.job.branches) == 1 or hasattr(self.data.X, "iloc")):
            sides = self._cut(self.data.X)  # Copying a frame takes longer than cutting it again.
        else:
            sides = _copied(sides or self._raw)
        return sides | {"fit": _routed(sides["fit"], routes)}

    def _truth(self, side: str) -> Truth:
        if side not in self._truths:
            self._truths[side] = Truth(self._rows(side, self.data.y))
        return self._truths[side]

    def _score(self, fitted: Fitted) -> dict[str, Any]:
        score = self.data.scoring.score
        return {side: score(fitted, side, self._truth) for side in self.data.scored}


def _copied(sides: Sides) -> Sides:
    """Training rows that are scored stay the very object that was fitted, as in scikit-learn.

    Some distances are exactly 0 only between an array and itself.
    """
    own = {"fit": sides["fit"].copy()}
    for name, side in list(sides.items())[1:]:
        own[name] = side._replace(X=own["fit"].X if side.X is sides["fit"].X else copied(side.X))
    return own


def _routed(side: Side, routes: Routes) -> Side:
    return side._replace(params={name: side.params[key] for name, key in routes.items()})


def _transformed(sides: Sides, step: PipelineStep, seed: int | None) -> Sides:
    transformer = seeded(clone(step.transformer), seed)
    given, y, params = _routed(sides["fit"], step.routes).copy()
    if hasattr(transformer, "fit_transform"):
        X = transformer.fit_transform(given, y, **params)
    else:
        X = transformer.fit(given, y, **params).transform(given)
    if "train" in sides:  # scikit-learn scores the training rows as all the fits have left them.
        are_arrays = isinstance(X, np.ndarray) and isinstance(given, np.ndarray)
        in_place = X is given or (are_arrays and np.may_share_memory(X, given))
        require(not in_place, f"step {step.name} works in place, on rows that are scored")
    # Training rows go through `transform` too, which for some steps differs from `fit_transform`.
    return {
        name: side._replace(X=X if name == "fit" else transformer.transform(copied(side.X)))
        for name, side in sides.items()
    }


def _count_rows(values: Any) -> int | None:
    if getattr(values, "shape", ()):
        return values.shape[0]
    if hasattr(values, "__array__") and not hasattr(values, "__len__"):
        return _count_rows(np.asarray(values))
    is_sequence = hasattr(values, "__len__") and not isinstance(values, str | dict | np.ndarray)
    return len(values) if is_sequence else None
