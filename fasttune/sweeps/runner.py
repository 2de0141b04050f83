"""Running a group of candidates on one split: by its sweep, or else one fit at a time."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from inspect import signature
from time import perf_counter
from traceback import format_exc
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from fasttune.metrics.responses import LabelSets, Winners
from fasttune.metrics.truth import as_indicators
from fasttune.sweeps.groups import Group, configured, find_groups
from fasttune.sweeps.protocol import REMARKS, CannotShare, Setting, Sweep


class Side(NamedTuple):
    """One side of a split, with the arguments for `fit` or for the scorers."""

    X: Any
    y: Any = None
    params: Mapping[str, Any] = {}

    def copy(self) -> Side:
        """Estimators with `copy=False` write into what the next candidate needs."""
        params = {name: copied(value) for name, value in self.params.items()}
        return Side(copied(self.X), copied(self.y), params)


type Sides = dict[str, Side]  # "fit", and the sides to answer for


class Fitted(NamedTuple):
    """The models of one pass."""

    learner: Any  # the model itself, unless `is_swept`
    is_swept: bool
    n_models: int
    respond: Callable[[str, str], Iterable[np.ndarray]]  # (side, method) -> an answer for each
    sides: Sides


@dataclass
class Pass:
    """One run of a sweep, or one fit. The times are for all its candidates together."""

    candidates: list[int]  # one for each model
    is_swept: bool
    note: str = ""  # the sweep's remarks, or why there was no sweep
    declined: dict[int, str] = field(default_factory=dict)  # those that the sweep left out, and why
    found: Any = None  # what `Runner.read` gave
    error: str | None = None  # the traceback of a fit that failed
    fit_time: float = 0.0
    score_time: float = 0.0
    twins: dict[int, int] = field(default_factory=dict)  # further candidates -> their model's place

    @property
    def all_candidates(self) -> list[int]:
        return [*self.candidates, *self.twins]


class _SweepStopped(BaseException):
    """Carries a predictor's exception past the scorers, which would take it for their own."""


def answers(
    learner: Any, variants: list[Setting], X: Any, y: Any, X_valid: Any, method: str
) -> list[np.ndarray]:
    """What `method` gives for `X_valid` after a fit to (X, y) at each of the variants."""
    runner = Runner(
        lambda _: {"fit": Side(X, y).copy(), "valid": Side(X_valid).copy()},
        lambda fitted: list(fitted.respond("valid", method)),
        seed=draw_seeds([learner], 1)[0],
    )
    found: dict[int, np.ndarray] = {}
    for group in find_groups(learner, dict(enumerate(variants))):
        for done in runner.run(group):
            found.update(zip(done.candidates, done.found, strict=True))
            found.update((twin, done.found[place]) for twin, place in done.twins.items())
    return [found[number] for number in range(len(variants))]


@dataclass
class Runner:
    """Fits groups to one split's data, and hands the models of each pass to `read`."""

    get_sides: Callable[[bool], Sides]  # (whether for the sweep) -> a copy that may be changed
    read: Callable[[Fitted], Any]
    seed: int | None = None
    raises: bool = True  # whether a fit's error is raised, or recorded
    defers: bool = False  # whether a declined group comes back unfitted, for other workers

    def run(self, group: Group) -> Iterator[Pass]:
        """Passes that stand for each of the group's candidates, and for their twins."""
        for done in self._passes(group):
            for place, number in enumerate(done.candidates if group.twins else ()):
                done.twins |= dict.fromkeys(group.twins.get(number, ()), place)
            yield done

    def _passes(self, group: Group) -> Iterator[Pass]:
        """A sweep's error is raised, unless a candidate fails by itself too, and so is to blame."""
        reason, fault, asked = group.reason, None, ()
        if group.sweep:
            try:
                swept = self._sweep(group, group.sweep)
            except _SweepStopped as stopped:
                fault, asked = stopped.args[0], stopped.args[1:]
            else:
                yield swept
                return
            reason = "a fit or a prediction failed"
            if isinstance(fault, CannotShare):
                reason, fault, asked = str(fault), None, ()
                if self.defers:
                    yield Pass(list(group.settings), False, reason)
                    return
        for number, setting in group.settings.items():
            done, started = Pass([number], False, reason), perf_counter()
            model = self._unfitted(group, setting)
            try:
                fitted = self._fit(model)
            except Exception:
                if self.raises:
                    raise
                fault, done.error, done.fit_time = None, format_exc(), perf_counter() - started
            else:
                fault = None if asked and _fails(fitted, *asked) else fault
                self._read(fitted, done, started)
            yield done
        if fault:
            fault.add_note(f"The sweep for {group.learner!r} failed, though its own fits did not.")
            raise fault

    def _read(self, fitted: Fitted, done: Pass, started: float) -> None:
        done.fit_time = perf_counter() - started
        done.found = self.read(fitted)
        done.score_time = perf_counter() - started - done.fit_time

    def _unfitted(self, group: Group, setting: Setting) -> Any:
        return seeded(configured(group.learner, setting), self.seed)

    def _fit(self, model: Any) -> Fitted:
        sides = self.get_sides(False)
        X, y, params = sides["fit"]
        model.fit(*((X,) if y is None else (X, y)), **params)
        respond = cache(lambda side, method: [getattr(model, method)(sides[side].X)])
        return Fitted(model, False, 1, respond, sides)

    def _sweep(self, group: Group, sweep: Sweep) -> Pass:
        done, started = Pass(list(group.settings), True), perf_counter()
        sides, own_fits = self.get_sides(True), dict[int, Fitted]()
        X, y, params = sides["fit"]

        def each_answer(answers: Iterable[Any], side: str, method: str) -> Iterator[np.ndarray]:
            for number, answer in zip(done.candidates, answers, strict=True):
                if isinstance(answer, CannotShare):
                    done.declined[number] = str(answer)
                    if number not in own_fits:
                        own_fits[number] = self._fit(self._unfitted(group, group.settings[number]))
                    (answer,) = own_fits[number].respond(side, method)
                yield answer

        def respond(side: str, method: str) -> Iterable[np.ndarray]:
            with _guarded(side, method):
                answers = predictor(sides[side].X, method)
            if isinstance(answers, Winners | LabelSets):
                blocks: Any = _guarded_each(answers.blocks, side, method)
                return replace(answers, blocks=blocks)  # type: ignore[arg-type]
            return _guarded_each(each_answer(answers, side, method), side, method)

        if "queries" in signature(sweep.fit).parameters:
            params = {**params, "queries": [s.X for name, s in sides.items() if name != "fit"]}
        settings = list(group.settings.values())
        with REMARKS.set({}):
            with _guarded():
                learner = seeded(clone(group.learner), self.seed)
                target = _target(learner, y, sweep.multilabel)
                predictor = sweep.fit(learner, settings, X, target, **params)
            self._read(Fitted(group.learner, True, len(settings), respond, sides), done, started)
            done.note = "; ".join(REMARKS.get())
        return done


@contextmanager
def _guarded(*asked: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _SweepStopped(error, *asked) from None


def _guarded_each[T](items: Iterable[T], *asked: str) -> Iterator[T]:
    with _guarded(*asked):
        yield from items


def _fails(fitted: Fitted, *asked: str) -> bool:
    try:
        fitted.respond(*asked)
    except Exception:
        return True
    return False


def _target(learner: Any, y: Any, multilabel: bool) -> Any:
    if multilabel and (indicators := as_indicators(y)) is not None:
        return indicators
    shape = np.shape(y)
    if shape[1:] == (1,) and is_classifier(learner):
        return np.ravel(y)
    if len(shape) > 1:
        raise CannotShare("y is not a single column")
    return y


def _is_unseeded(estimator: Any) -> bool:
    # In other libraries, such as XGBoost, None stands for a fixed seed.
    is_scikit_learns = type(estimator).__module__.startswith("sklearn.")
    return is_scikit_learns and getattr(estimator, "random_state", 0) is None


def draw_seeds(estimators: Iterable[Any], n_splits: int) -> list[Any]:
    """A seed for each split from NumPy's global generator, if any of the estimators needs one."""
    if not any(map(_is_unseeded, estimators)):
        return [None] * n_splits
    return np.random.randint(2**30, size=n_splits).tolist()  # noqa: NPY002


def seeded(estimator: Any, seed: int | None) -> Any:
    """The estimator itself, given this seed if it would draw on the global generator."""
    if _is_unseeded(estimator):
        estimator.random_state = seed
    return estimator


def copied(data: Any) -> Any:
    """A copy in the same memory order, which decides the last bits of a fit."""
    if isinstance(data, np.ndarray):
        return data.copy(order="K")
    if hasattr(data, "iloc") and data.ndim == 2 and all(t.kind in "biuf" for t in data.dtypes):
        return pickle.loads(pickle.dumps(data, pickle.HIGHEST_PROTOCOL))
    can_copy = isinstance(data, list) or (hasattr(data, "shape") and hasattr(data, "copy"))
    return data.copy() if can_copy else data
