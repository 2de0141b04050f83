"""Fitting and scoring branches on one split."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import takewhile
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing, indexable  # The first is public, despite its name.

from fasttune.metrics.truth import Truth
from fasttune.search.plan import Branch, PipelineStep, Routes
from fasttune.search.scoring import Scoring
from fasttune.sweeps.runner import Fitted, Pass, Runner, Side, Sides, copied, seeded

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
    branches: list[tuple[int, Branch]]  # each with its place in the plan
    defers: bool = False  # see `Runner`
    prepared: Any = None  # what the branch's sweep reads in place of X


class Evaluated(NamedTuple):
    """A pass, and where it belongs."""

    split: int
    branch: int
    steps: tuple[str, ...]  # the names of the pipeline steps that were fitted apart from it
    done: Pass


def evaluate(job: SplitJob, data: SearchData) -> Iterator[Evaluated]:
    """A pass for every candidate of the job. Each pipeline step is fitted once."""
    split = _SplitData(job, data)
    for number, branch in job.branches:
        started, group, routes = perf_counter(), branch.group, branch.routes
        names = tuple(step.name for step in branch.steps)
        try:
            split.follow(branch.steps)
        except Exception:
            # The whole pipeline tells whether that fails the fit, or the scoring of one side.
            assert branch.whole
            settings = {i: branch.whole.settings[i] for i in group.settings}
            group = branch.whole._replace(settings=settings, reason="a pipeline step failed")
            names, routes = (), {key: key for key in data.fit_params}
            split.follow(())
        raises, step_time = data.scoring.error_score == "raise", perf_counter() - started
        runner = Runner(partial(split.copy, routes), split.score, job.seed, raises, job.defers)
        for done in runner.run(group):
            done.fit_time += step_time * len(done.candidates) / len(group.settings)
            yield Evaluated(job.split, number, names, done)


class _SplitData:
    """A split's sides, before and after each of the pipeline steps that it last followed."""

    def __init__(self, job: SplitJob, data: SearchData) -> None:
        self.job, self.data = job, data
        self._steps: list[PipelineStep] = []
        self._outputs: list[Sides] = []
        self._truth = cache(
            lambda side: Truth(_rows(data.y, self._rows_of(side), _count_rows(data.X)))
        )

    def _rows_of(self, side: str) -> np.ndarray:
        return self.job.test if side == "test" else self.job.train

    def _cut(self, X: Any) -> Sides:
        data, n_rows = self.data, _count_rows(self.data.X)
        sides = {}
        for side in ("fit", *data.scored):
            cut = partial(_rows, rows=self._rows_of(side), n_rows=n_rows)
            params = data.fit_params if side == "fit" else data.score_params
            params = {k: value if k in _NEVER_CUT else cut(value) for k, value in params.items()}
            sides[side] = Side(cut(X), cut(data.y), params)
        return sides

    @cached_property
    def _raw(self) -> Sides:
        return self._cut(self.data.X)

    @property
    def _latest(self) -> Sides:
        return self._outputs[-1] if self._outputs else self._raw

    def follow(self, steps: tuple[PipelineStep, ...]) -> None:
        """Fit those of the steps that the previous branch did not share."""
        pairs = zip(self._steps, steps, strict=False)
        n_shared = len(list(takewhile(lambda pair: pair[0] is pair[1], pairs)))
        del self._steps[n_shared:], self._outputs[n_shared:]
        for step in steps[n_shared:]:
            # Two steps with one seed would make the same draws.
            seed = None if self.job.seed is None else self.job.seed + 1 + len(self._steps)
            self._outputs.append(_transformed(self._latest, step, seed))
            self._steps.append(step)

    def copy(self, routes: Routes, for_sweep: bool) -> Sides:
        """The sides for a learner, which may change them."""
        if for_sweep and self.job.prepared is not None:
            sides = self._cut(self.job.prepared)
        elif len(self.job.branches) == 1 and not self._outputs:
            sides = self._cut(self.data.X)
        else:
            sides = {name: side.copy() for name, side in self._latest.items()}
        return sides | {"fit": _routed(sides["fit"], routes)}

    def score(self, fitted: Fitted) -> dict[str, Any]:
        classes = None
        if fitted.is_swept and is_classifier(fitted.learner):
            training = self._truth("fit")
            classes = np.unique(training.y) if training.classes is None else training.classes
        score = partial(self.data.scoring.score, fitted, classes=classes)
        return {s: score(s, self._truth(s) if fitted.is_swept else None) for s in self.data.scored}


def _routed(side: Side, routes: Routes) -> Side:
    return side._replace(params={name: side.params[key] for name, key in routes.items()})


def _transformed(sides: Sides, step: PipelineStep, seed: int | None) -> Sides:
    transformer = seeded(clone(step.transformer), seed)
    X, y, params = _routed(sides["fit"], step.routes).copy()
    if hasattr(transformer, "fit_transform"):
        X = transformer.fit_transform(X, y, **params)
    else:
        X = transformer.fit(X, y, **params).transform(X)
    # Training rows go through `transform` too, which for some steps differs from `fit_transform`.
    return {
        name: side._replace(X=X if name == "fit" else transformer.transform(copied(side.X)))
        for name, side in sides.items()
    }


def _rows(values: Any, rows: np.ndarray, n_rows: int | None) -> Any:
    """Some rows of the values, unless they are not one for each row of X."""
    return _safe_indexing(indexable(values)[0], rows) if _count_rows(values) == n_rows else values


def _count_rows(values: Any) -> int | None:
    if getattr(values, "shape", ()):
        return values.shape[0]
    if hasattr(values, "__array__") and not hasattr(values, "__len__"):
        return _count_rows(np.asarray(values))
    is_sequence = hasattr(values, "__len__") and not isinstance(values, str | dict | np.ndarray)
    return len(values) if is_sequence else None
