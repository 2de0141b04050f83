"""Sorting a search's candidates by the pipeline steps and the sweeps that they share."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from sklearn.pipeline import Pipeline

from fasttune.search.routing import Routes, route_to_steps
from fasttune.search.scoring import Scoring
from fasttune.sweeps.checks import require
from fasttune.sweeps.groups import Group, configured, find_groups, partition
from fasttune.sweeps.protocol import CannotShare, Setting, find_sweep

# Steps that spend their time in NumPy and share no state. Any other may need a process to itself.
_ON_THREADS = (
    *("sklearn.compose.", "sklearn.decomposition.", "sklearn.impute._base.", "sklearn.pipeline."),
    *("sklearn.preprocessing.", "sklearn.feature_selection._univariate_selection."),
    *("sklearn.feature_extraction.text.TfidfTransformer", "fasttune.sweeps.vectorizers."),
)
_NEEDS_ESTIMATOR = "the scorer needs the fitted estimator itself"


class PipelineStep(NamedTuple):
    """A transformer at one setting. Branches that share it hold the same object."""

    name: str
    transformer: Any
    routes: Routes
    source: Any = None  # what a first step reads in place of X


class Branch(NamedTuple):
    """A group of candidates, and the pipeline steps that lead to its learner."""

    number: int  # its place in the plan
    steps: tuple[PipelineStep, ...]
    routes: Routes
    group: Group
    whole: Group | None = None  # the same candidates, as settings of the whole pipeline


def plan(
    estimator: Any, candidates: list[Setting], X: Any, scoring: Scoring, fit_params: Collection[str]
) -> list[Branch]:
    """Branches that hold each candidate once. Those that share pipeline steps are adjacent."""
    branches = _unnumbered(estimator, candidates, scoring, fit_params)
    counted = _from_counts([branch.steps[0] for branch in branches if branch.steps], X)
    for number, branch in enumerate(branches):
        steps = tuple(new for step in branch.steps for new in counted.get(id(step), [step]))
        threads = branch.group.threads and all(_suits_threads(step.transformer) for step in steps)
        group = branch.group._replace(threads=threads)
        branches[number] = branch._replace(number=number, steps=steps, group=group)
    return branches


def _from_counts(first_steps: list[PipelineStep], X: Any) -> dict[int, list[PipelineStep]]:
    """By the id of each text vectoriser's step, the steps that take its place."""
    steps = {
        id(s): s for s in first_steps if hasattr(s.transformer, "build_analyzer") and not s.routes
    }
    if not steps:
        return {}
    from fasttune.sweeps.vectorizers import share_counts

    found = share_counts([step.transformer for step in steps.values()], X)
    made: dict[int, PipelineStep] = {}
    replaced = {}
    for (key, step), own in zip(steps.items(), found, strict=True):
        if isinstance(own, CannotShare):
            replaced[key] = [step._replace(name=f"{step.name} (counted in each split: {own})")]
            continue
        name = f"{step.name} (counted once)"
        new = (PipelineStep(name, part, {}, own.counts) for part in own.transformers)
        replaced[key] = [made.setdefault(id(step.transformer), step) for step in new]
    return replaced


def _suits_threads(transformer: Any) -> bool:
    parts = [transformer, *transformer.get_params(deep=True).values()]
    paths = (f"{type(p).__module__}.{type(p).__name__}" for p in parts if hasattr(p, "fit"))
    return all(path.startswith(_ON_THREADS) and "FunctionTransformer" not in path for path in paths)


def _unnumbered(
    estimator: Any, candidates: list[Setting], scoring: Scoring, fit_params: Collection[str]
) -> list[Branch]:
    settings, routes = dict(enumerate(candidates)), {name: name for name in fit_params}
    if type(estimator) is not Pipeline:
        return [Branch(0, (), routes, g) for g in _groups(estimator, settings, scoring, routes)]
    try:
        require(scoring.reads_only_answers, _NEEDS_ESTIMATOR)
        by_step = route_to_steps(estimator, candidates, scoring, fit_params)
        steps = [PipelineStep(name, step, by_step[name]) for name, step in estimator.steps]
        return [
            branch._replace(whole=Group(estimator, {i: settings[i] for i in branch.group.settings}))
            for branch in _branches((), steps, settings, scoring)
        ]
    except CannotShare as refusal:
        return [
            Branch(0, (), routes, g) for g in Group(estimator, settings).one_by_one(str(refusal))
        ]


def _groups(
    learner: Any, settings: dict[int, Setting], scoring: Scoring, routes: Routes
) -> list[Group]:
    if scoring.can_score_sweep(learner) or not find_sweep(learner):
        return find_groups(learner, settings, routes)
    return list(Group(learner, settings).one_by_one(_NEEDS_ESTIMATOR))


def _branches(
    done: tuple[PipelineStep, ...],
    remaining: list[PipelineStep],
    settings: dict[int, Setting],
    scoring: Scoring,
) -> Iterator[Branch]:
    (name, default, routes, _), *later = remaining
    prefix = f"{name}__"
    tuned = {key for setting in settings.values() for key in setting}
    own = {key for key in tuned if key == name or key.startswith(prefix)}
    for shared, members in partition(settings, own if later else own & {name}):
        step = shared.pop(name, default)
        if later and not shared and (step is None or step == "passthrough"):
            yield from _branches(done, later, members, scoring)
            continue
        require(hasattr(step, "fit"), f"step {name} is no estimator")
        if later:
            fixed = PipelineStep(name, configured(step, _without(prefix, shared)), routes)
            yield from _branches((*done, fixed), later, members, scoring)
        else:
            members = {number: _without(prefix, setting) for number, setting in members.items()}
            yield from (Branch(0, done, routes, g) for g in _groups(step, members, scoring, routes))


def _without(prefix: str, setting: Setting) -> Setting:
    return {key[len(prefix) :]: value for key, value in setting.items() if key.startswith(prefix)}
