"""Iterative solvers: a `max_iter` that a fit did not reach gives the same model as any larger."""

from typing import Any

import numpy as np
from sklearn.base import clone

from fasttune.sweeps.checks import is_count, require
from fasttune.sweeps.protocol import Predictor, Setting, register_sweep
from fasttune.sweeps.runner import copied


@register_sweep(
    *(
        f"sklearn.linear_model.{name}"
        for name in ("LogisticRegression", "Lasso", "ElasticNet", "SGDClassifier", "SGDRegressor")
    ),
    *("sklearn.svm.LinearSVC", "sklearn.svm.LinearSVR"),
    *("sklearn.neural_network.MLPClassifier", "sklearn.neural_network.MLPRegressor"),
    parameters=["max_iter"],
    known="""
        C activation alpha average batch_size beta_1 beta_2 class_weight copy_X dual early_stopping
        epsilon eta0 fit_intercept hidden_layer_sizes intercept_scaling l1_ratio learning_rate
        learning_rate_init loss max_fun momentum multi_class n_iter_no_change n_jobs
        nesterovs_momentum penalty positive power_t precompute random_state selection shuffle solver
        tol validation_fraction warm_start
    """.split(),
    covers=lambda params: require(
        is_count(params["max_iter"]), "max_iter is not a positive integer"
    ),
)
def sweep_limits(
    learner: Any, settings: list[Setting], X: Any, y: Any, sample_weight: Any = None
) -> Predictor:
    models: dict[int, Any] = {}
    model = None
    for limit in sorted({setting["max_iter"] for setting in settings}, reverse=True):
        if model is None or np.max(model.n_iter_) >= limit:
            model = clone(learner).set_params(max_iter=limit)
            model.fit(copied(X), y, sample_weight=copied(sample_weight))
        models[limit] = model

    def predictor(X: Any, method: str) -> list[np.ndarray]:
        answers = {model: getattr(model, method)(X) for model in set(models.values())}
        return [answers[models[setting["max_iter"]]] for setting in settings]

    return predictor
