"""Sorting candidates into groups that can share work."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, cast

from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fasttune.search.scoring import Scoring
from fasttune.sweeps.protocol import CannotShare, Setting, SweepFit, find_sweep

_BY_VALUE = (int, float, str, bool, type(None))


class Step(NamedTuple):
    """A pipeline's transformer at one setting. Groups that share it hold the same object."""

    name: str
    transformer: Any


class Group(NamedTuple):
    """Candidates that one sweep covers, or a single candidate that has no sweep."""

    steps: tuple[Step, ...]
    prefix: str  # of the learner's fit parameters
    learner: Any
    sweep: SweepFit | None
    settings: dict[int, Setting]  # by candidate number; still to be set on the learner
    divide_by: str | None = None  # as given to `register_sweep`


def identity(value: Any) -> Hashable:
    """Equal only for values that surely act alike, which 1 and 1.0, for one, need not."""
    if isinstance(value, _BY_VALUE) or (getattr(value, "shape", None) == () and value.__hash__):
        return cast(Hashable, (type(value), value))
    return tuple(map(identity, value)) if type(value) is tuple else id(value)


def configured(estimator: Any, setting: Setting) -> Any:
    """An unfitted copy with this setting, whose values may be estimators themselves."""
    return clone(estimator).set_params(**clone(setting, safe=False))


def plan(
    estimator: Any, candidates: list[Setting], scoring: Scoring, fit_params: Collection[str]
) -> list[Group]:
    """Groups that hold each candidate once. Those that share pipeline steps are adjacent."""
    whole = Group((), "", estimator, None, dict(enumerate(candidates)))
    if scoring.needs_only_predictions:
        # What is wrong with a misconfigured estimator is best told by its own fits.
        with suppress(Exception):
            if _comes_apart(estimator, candidates, fit_params):
                return list(_pipeline_groups(estimator.steps, (), whole.settings, scoring))
            return _learner_groups(whole, scoring)
    return list(one_by_one(whole))


def one_by_one(group: Group) -> Iterator[Group]:
    """The group's candidates, each to be fitted by itself."""
    return (group._replace(sweep=None, settings={i: s}) for i, s in group.settings.items())


def reassembled(group: Group) -> Group:
    """The group with its pipeline in one piece again."""
    last = (group.prefix.removesuffix("__"), group.learner)
    settings = {
        number: {group.prefix + name: value for name, value in setting.items()}
        for number, setting in group.settings.items()
    }
    return Group((), "", Pipeline([*map(tuple, group.steps), last]), None, settings)


def _comes_apart(estimator: Any, candidates: list[Setting], fit_params: Collection[str]) -> bool:
    if type(estimator) is not Pipeline or estimator.transform_input or not estimator.steps:
        return False
    steps = dict(estimator.steps)
    names = {name for setting in candidates for name in setting}
    return (
        len(steps) == len(estimator.steps)
        and all(name.partition("__")[0] in steps for name in names)
        and all("__" in name and name.partition("__")[0] in steps for name in fit_params)
    )


def _pipeline_groups(
    remaining: list[tuple[str, Any]],
    done: tuple[Step, ...],
    settings: dict[int, Setting],
    scoring: Scoring,
) -> Iterator[Group]:
    (name, default), *later = remaining
    prefix = f"{name}__"
    names = {key for setting in settings.values() for key in setting}
    own = {key for key in names if key == name or key.startswith(prefix)}
    for shared, members in _partition(settings, own if later else own & {name}):
        step = shared.pop(name, default)
        if not hasattr(step, "fit") and (not later or shared):
            raise CannotShare(f"step {name} is no estimator")
        if not later:
            members = {i: _without_prefix(s, prefix) for i, s in members.items()}
            yield from _learner_groups(Group(done, prefix, step, None, members), scoring)
        elif step is None or step == "passthrough":
            yield from _pipeline_groups(later, done, members, scoring)
        else:
            fixed = Step(name, configured(step, _without_prefix(shared, prefix)))
            yield from _pipeline_groups(later, (*done, fixed), members, scoring)


def _without_prefix(setting: Setting, prefix: str) -> Setting:
    return {key[len(prefix) :]: value for key, value in setting.items() if key.startswith(prefix)}


def _learner_groups(whole: Group, scoring: Scoring) -> list[Group]:
    sweep = find_sweep(whole.learner)
    if sweep is None or scoring.for_sweep(whole.learner) is None:
        return list(one_by_one(whole))
    groups = []
    others = {name for setting in whole.settings.values() for name in setting} - sweep.parameters
    for shared, members in _partition(whole.settings, others):
        learner = configured(whole.learner, shared)
        params = learner.get_params(deep=False)
        unset = {name: params[name] for name in sweep.parameters}
        covered: dict[int, Setting] = {}
        declined: dict[int, Setting] = {}
        for number, setting in members.items():
            (covered if sweep.covers(params | setting) else declined)[number] = unset | setting
        if covered:
            groups.append(
                whole._replace(
                    learner=learner, sweep=sweep.fit, settings=covered, divide_by=sweep.divide_by
                )
            )
        groups += one_by_one(whole._replace(learner=learner, settings=declined))
    return sorted(groups, key=lambda group: next(iter(group.settings)))


def _partition(
    settings: dict[int, Setting], names: set[str]
) -> Iterable[tuple[Setting, dict[int, Setting]]]:
    """Each distinct choice for `names`, with what else its candidates set."""
    if not names:
        return [({}, settings)]
    choices, members = {}, defaultdict[Hashable, dict[int, Setting]](dict)
    for number, setting in settings.items():
        choice = {name: setting[name] for name in names if name in setting}
        key: Hashable = tuple((name, identity(value)) for name, value in choice.items())
        choices[key] = choice
        members[key][number] = {name: v for name, v in setting.items() if name not in names}
    return [(choices[key], members[key]) for key in members]
