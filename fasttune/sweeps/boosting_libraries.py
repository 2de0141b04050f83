"""XGBoost and LightGBM: fewer rounds are the first trees of more. Neither library is imported."""

from typing import Any

from fasttune.sweeps.checks import is_count, require, require_method
from fasttune.sweeps.protocol import Predictor, Setting, register_sweep

_XGBOOST_ROUNDS = 100  # what n_estimators=None stands for


def _covers_xgboost(params: Setting) -> bool:
    require(params["booster"] in (None, "gbtree"), "this booster changes its earlier rounds")
    return _covers(
        params | ({"n_estimators": _XGBOOST_ROUNDS} if params["n_estimators"] is None else {})
    )


def _covers_lightgbm(params: Setting) -> bool:
    require(params["boosting_type"] in ("gbdt", "goss"), "this boosting_type rescales its trees")
    return _covers(params)


def _covers(params: Setting) -> bool:
    require(is_count(params["n_estimators"]), "n_estimators is invalid")
    return require(not callable(params["objective"]), "the objective is a function")


@register_sweep(
    "xgboost.XGBClassifier",
    "xgboost.XGBRegressor",
    parameters=["n_estimators"],
    known="""
        base_score booster colsample_bylevel colsample_bynode colsample_bytree enable_categorical
        eval_metric feature_types feature_weights gamma grow_policy importance_type
        interaction_constraints learning_rate max_bin max_cat_threshold max_cat_to_onehot
        max_delta_step max_depth max_leaves min_child_weight missing monotone_constraints n_jobs
        num_parallel_tree objective random_state reg_alpha reg_lambda sampling_method
        scale_pos_weight subsample tree_method validate_parameters verbosity alpha eta lambda
        nthread num_class seed silent use_label_encoder
    """.split(),
    covers=_covers_xgboost,
    threads=True,
)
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
    rounds = [int(setting["n_estimators"] or _XGBOOST_ROUNDS) for setting in settings]
    booster.set_params(n_estimators=max(rounds)).fit(X, y, sample_weight=sample_weight)
    is_xgboost = hasattr(booster, "get_xgb_params")

    def predictor(X: Any, method: str) -> list[Any]:
        require_method(method, "predict", "predict_proba", "decision_function")
        firsts = (
            {"iteration_range": (0, n)} if is_xgboost else {"num_iteration": n} for n in rounds
        )
        return [getattr(booster, method)(X, **first) for first in firsts]

    return predictor
