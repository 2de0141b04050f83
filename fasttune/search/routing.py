"""Which of a search's fit parameters go to which step of a pipeline."""

from collections.abc import Collection

from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing

from fasttune.search.scoring import Scoring
from fasttune.sweeps.checks import require
from fasttune.sweeps.protocol import Setting

type Routes = dict[str, str]  # an argument of `fit` -> the search's fit parameter that fills it


def route_to_steps(
    pipeline: Pipeline, candidates: list[Setting], scoring: Scoring, fit_params: Collection[str]
) -> dict[str, Routes]:
    """Each step's fit parameters. Raises `CannotShare` if the pipeline must stay whole."""
    routes: dict[str, Routes] = {name: {} for name, _ in pipeline.steps}
    tuned = {name for setting in candidates for name in setting}
    require(0 < len(routes) == len(pipeline.steps), "the pipeline's steps are invalid")
    require(all(n.partition("__")[0] in routes for n in tuned), "the pipeline itself is tuned")
    if not get_config()["enable_metadata_routing"]:
        is_default = not pipeline.transform_input or pipeline.transform_input == ("X_val",)
        require(is_default, "transform_input needs metadata routing")
        for key in fit_params:
            step, _, name = key.partition("__")
            require(name and step in routes, f"no step takes {key}")
            routes[step][name] = key
    elif fit_params or scoring.own_score_params:
        require(not tuned & routes.keys(), "metadata is routed to steps that candidates replace")
        routes |= _routed(pipeline, fit_params, scoring.own_score_params)
    transformed = {name for own in list(routes.values())[1:] for name in own}
    transformed &= set(pipeline.transform_input or ())
    require(not transformed, f"the pipeline transforms {', '.join(sorted(transformed))}")
    return routes


def _routed(
    pipeline: Pipeline, fit_params: Collection[str], score_params: Collection[str]
) -> dict[str, Routes]:
    """Routing each name as its own value shows where the values would go."""
    fits = process_routing(pipeline, "fit", **{key: key for key in fit_params})
    scores = process_routing(pipeline, "score", **{key: key for key in score_params})
    routes = {}
    for name, step in pipeline.steps:
        fit, score = fits.get(name, {}), scores.get(name, {})
        is_last = name == pipeline.steps[-1][0]
        is_plain = not is_last or score.get("score", {}) == {key: key for key in score_params}
        require(
            is_plain and not (fit.get("transform") or score.get("transform")),
            "metadata is routed beyond fit",
        )
        method = "fit_transform" if hasattr(step, "fit_transform") and not is_last else "fit"
        routes[name] = dict(fit.get(method, {}))
    return routes
