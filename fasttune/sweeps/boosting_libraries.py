"""XGBoost and LightGBM: fewer rounds are the first trees of more. Neither library is required."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from fasttune.sweeps.checks import is_count, require, require_method
from fasttune.sweeps.groups import configured, partition
from fasttune.sweeps.protocol import (
    CannotShare,
    Predictor,
    Setting,
    register_sweep,
    remark,
    spread,
)
from fasttune.sweeps.xgboost_fold import GROWTH, XGBoostFold

_XGBOOST_ROUNDS = 100  # what n_estimators=None stands for
_AT_ONCE = 200  # settings whose fitted models are kept in memory


def _covers_xgboost(params: Setting) -> bool:
    require(params["booster"] in (None, "gbtree"), "this booster changes its earlier rounds")
    rounds = params["n_estimators"]
    return _covers(params | {"n_estimators": _XGBOOST_ROUNDS if rounds is None else rounds})


def _covers_lightgbm(params: Setting) -> bool:
    require(params["boosting_type"] in ("gbdt", "goss"), "this boosting_type rescales its trees")
    return _covers(params)


def _covers(params: Setting) -> bool:
    require(is_count(params["n_estimators"]), "n_estimators is invalid")
    return require(not callable(params["objective"]), "the objective is a function")


@register_sweep(
    "xgboost.XGBClassifier",
    "xgboost.XGBRegressor",
    parameters=["n_estimators", *GROWTH],
    known="""
        base_score booster colsample_bylevel colsample_bynode enable_categorical eval_metric
        feature_types feature_weights grow_policy importance_type interaction_constraints max_bin
        max_cat_threshold max_cat_to_onehot max_delta_step max_leaves missing monotone_constraints
        n_jobs num_parallel_tree objective random_state sampling_method scale_pos_weight
        tree_method validate_parameters verbosity alpha eta lambda nthread num_class seed silent
        use_label_encoder
    """.split(),
    covers=_covers_xgboost,
    threads=True,
    alone=True,
)
def sweep_xgboost(
    booster: Any,
    settings: list[Setting],
    X: Any,
    y: Any,
    queries: Any = (),
    sample_weight: Any = None,
) -> Predictor:
    settings = [s | {"n_estimators": int(s["n_estimators"] or _XGBOOST_ROUNDS)} for s in settings]
    try:
        return XGBoostFold(booster, settings, X, y, queries, sample_weight).predictor()
    except CannotShare as reason:
        remark(f"XGBoost's own trees, because {reason}")
    return sweep_rounds(booster, settings, X, y, sample_weight)


@register_sweep(
    "lightgbm.LGBMClassifier",
    "lightgbm.LGBMRegressor",
    parameters=["n_estimators"],
    known="""
        boosting_type class_weight colsample_bytree importance_type learning_rate max_depth
        min_child_samples min_child_weight min_split_gain n_jobs num_leaves objective random_state
        reg_alpha reg_lambda subsample subsample_for_bin subsample_freq bagging_fraction
        bagging_freq deterministic extra_trees feature_fraction force_col_wise force_row_wise
        is_unbalance lambda_l1 lambda_l2 max_bin metric min_data_in_leaf min_gain_to_split
        num_threads scale_pos_weight seed verbose verbosity
    """.split(),
    covers=_covers_lightgbm,
    threads=True,
)
def sweep_rounds(
    booster: Any, settings: list[Setting], X: Any, y: Any, sample_weight: Any = None
) -> Predictor:
    """One fit by the library for the settings that differ only in their rounds."""
    is_xgboost = hasattr(booster, "get_xgb_params")

    def fit(group: tuple[Setting, dict[int, Setting]]) -> dict[int, Any]:
        shared, members = group
        most = max(int(member["n_estimators"]) for member in members.values())
        model = configured(booster, shared | {"n_estimators": most})
        return dict.fromkeys(members, model.fit(X, y, sample_weight=sample_weight))

    @lru_cache(1)
    def fit_batch(number: int) -> dict[int, Any]:
        batch = dict(islice(enumerate(settings), number * _AT_ONCE, (number + 1) * _AT_ONCE))
        groups = partition(batch, settings[0].keys() - {"n_estimators"})
        return {place: model for found in spread(fit, groups) for place, model in found.items()}

    def predictor(X: Any, method: str) -> Iterator[Any]:
        require_method(method, "predict", "predict_proba", "decision_function")
        for place, setting in enumerate(settings):
            n = int(setting["n_estimators"])
            first = {"iteration_range": (0, n)} if is_xgboost else {"num_iteration": n}
            yield getattr(fit_batch(place // _AT_ONCE)[place], method)(X, **first)

    fit_batch(0)
    return predictor
