"""Sorting a learner's candidates into groups that one pass of its sweep covers."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from functools import cache
from inspect import signature
from typing import Any, NamedTuple, cast

from sklearn.base import clone

from fasttune.sweeps.protocol import CannotShare, Setting, Sweep, find_sweep

_BY_VALUE = (int, float, str, bool, type(None))


class Group(NamedTuple):
    """Candidates that one pass of `sweep` covers or, without one, that are fitted one by one."""

    learner: Any
    settings: dict[int, Setting]  # by candidate number; still to be set on the learner
    sweep: Sweep | None = None
    reason: str = ""  # why there is no sweep
    threads: bool = False  # whether it may run on threads
    twins: Mapping[int, list[int]] = {}  # by candidate: others that are the same model

    def one_by_one(self, reason: str) -> Iterator[Group]:
        return (
            self._replace(settings={i: s}, sweep=None, reason=reason)
            for i, s in self.settings.items()
        )


def identity(value: Any) -> Hashable:
    """Equal only for values that surely act alike, which 1 and 1.0, for one, need not."""
    if isinstance(value, _BY_VALUE) or (getattr(value, "shape", None) == () and value.__hash__):
        return cast(Hashable, (type(value), value))
    return tuple(map(identity, value)) if type(value) is tuple else id(value)


def configured(estimator: Any, setting: Setting) -> Any:
    """An unfitted copy with this setting, whose values may be estimators themselves."""
    return clone(estimator).set_params(**clone(setting, safe=False))


def find_groups(
    learner: Any, settings: dict[int, Setting], fit_params: Collection[str] = ()
) -> list[Group]:
    """Groups that hold each candidate once. One that is not swept has a group to itself."""
    try:
        sweep = _sweep_for(learner, fit_params)
    except CannotShare as refusal:
        return list(Group(learner, settings).one_by_one(str(refusal)))
    params = learner.get_params(deep=False)
    swept = sweep.parameters & params.keys()
    if sweep.canonical:
        settings = _canonical(params, settings, sweep)
    others = set[str]().union(*settings.values()) - swept
    groups = [
        group
        for shared, members in partition(settings, others)
        for group in _covered(Group(configured(learner, shared), members), sweep, swept)
    ]
    return sorted(groups, key=lambda group: next(iter(group.settings)))


def _sweep_for(learner: Any, fit_params: Collection[str]) -> Sweep:
    sweep = find_sweep(learner)
    if sweep is None:
        raise CannotShare("the learner has no sweep")
    try:
        signature(sweep.fit).bind(learner, [], None, None, **dict.fromkeys(fit_params))
    except TypeError:
        raise CannotShare(f"the sweep does not take {', '.join(fit_params)}") from None
    return sweep


def _canonical(params: Setting, settings: dict[int, Setting], sweep: Sweep) -> dict[int, Setting]:
    """The settings, written alike wherever they make the same model."""
    assert sweep.canonical
    changes = {
        number: sweep.canonical(params | setting)
        for number, setting in settings.items()
        if not _refusal(sweep, params | setting)  # An invalid value must still fail.
    }
    unset = {name: params[name] for change in changes.values() for name in change}
    return {i: unset | setting | changes.get(i, {}) for i, setting in settings.items()}


def _refusal(sweep: Sweep, params: Setting) -> str | None:
    try:
        is_covered = not sweep.covers or sweep.covers(params)
    except CannotShare as refusal:
        return str(refusal) or "the sweep declined"
    return None if is_covered else "the sweep does not cover this setting"


def _covered(group: Group, sweep: Sweep, swept: frozenset[str]) -> Iterator[Group]:
    """The candidates that the sweep covers, together, and each of the others by itself."""
    params = group.learner.get_params(deep=False)
    unset = {name: params[name] for name in swept}
    known = params.keys() if sweep.known is None else sweep.known | swept
    if unknown := unknown_parameters(type(group.learner), params, known):
        yield from group.one_by_one(f"the sweep does not know {', '.join(unknown)}")
        return
    threads = sweep.threads
    if callable(threads):
        threads = all(threads(params | setting) for setting in group.settings.values())
    group = group._replace(threads=threads)
    covered = {number: unset | setting for number, setting in group.settings.items()}
    refused = _invalid(sweep.accepts, group.settings, covered) if sweep.accepts else {}
    for number, setting in group.settings.items() if sweep.covers or refused else ():
        if reason := refused.get(number) or _refusal(sweep, params | setting):
            del covered[number]
            yield group._replace(settings={number: setting}, reason=reason)
    group = group._replace(settings=covered)
    if sweep.canonical:
        same = [list(members) for _, members in partition(covered, swept)]
        twins = {first: others for first, *others in same if others}
        group = group._replace(settings={first: covered[first] for first, *_ in same}, twins=twins)
    if len(group.settings) == 1 and not sweep.alone:
        reason = (
            "they are the same model" if group.twins else "no other candidate can share its work"
        )
        yield group._replace(reason=reason)
    elif covered:  # Planning is done, and its functions may be lambdas, which pickle refuses.
        bare = sweep._replace(covers=None, accepts=None, canonical=None, threads=threads)
        yield group._replace(sweep=bare)


def _invalid(
    accepts: Callable[[str, Any], bool], given: dict[int, Setting], whole: dict[int, Setting]
) -> dict[int, str]:
    """The candidates with a value that is not accepted. `whole` adds the learner's own values."""
    varied, refused = set[str]().union(*given.values()), dict[int, str]()
    for name, first in next(iter(whole.values())).items():
        values = [setting[name] for setting in whole.values()] if name in varied else [first]
        distinct = dict(zip(map(id, values), values, strict=True))
        if wrong := {key for key, value in distinct.items() if not accepts(name, value)}:
            refused |= {i: f"{name} is invalid" for i in whole if id(whole[i][name]) in wrong}
    return refused


def unknown_parameters(kind: type, params: Setting, known: Iterable[str]) -> list[str]:
    """Those that are neither known nor at their defaults."""
    names = params.keys() - set(known)
    return sorted(name for name in names if repr(params[name]) != _defaults(kind).get(name))


@cache
def _defaults(kind: type) -> dict[str, str]:
    # XGBoost's learners pass most of their arguments on to a base class.
    constructors = (vars(base).get("__init__") for base in reversed(kind.__mro__[:-1]))
    arguments = (a for init in constructors if init for a in signature(init).parameters.values())
    return {argument.name: repr(argument.default) for argument in arguments}


def partition(
    settings: dict[int, Setting], names: Collection[str]
) -> list[tuple[Setting, dict[int, Setting]]]:
    """Each distinct choice for `names`, with what else its candidates set."""
    if not names and settings:
        return [({}, settings)]
    choices, members = {}, defaultdict[Hashable, dict[int, Setting]](dict)
    for number, setting in settings.items():
        choice = {name: setting[name] for name in names if name in setting}
        key: Hashable = tuple((name, identity(value)) for name, value in choice.items())
        choices[key] = choice
        members[key][number] = {name: v for name, v in setting.items() if name not in names}
    return [(choices[key], members[key]) for key in members]
