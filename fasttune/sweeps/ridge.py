"""Ridge regression: one Gram matrix, XᵀX, serves every penalty."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.linear_model import Ridge
from sklearn.utils import check_X_y
from sklearn.utils.validation import validate_data

from fasttune.sweeps.checks import is_number, require, require_method
from fasttune.sweeps.protocol import CannotShare, Predictor, Setting, register_sweep


def _covers(params: Setting) -> bool:
    require(params["solver"] in ("auto", "cholesky"), "this solver uses no Gram matrix")
    return require(is_number(params["alpha"], at_least=1e-300), "alpha is not one positive number")


@register_sweep(
    Ridge,
    parameters=["alpha"],
    known=["copy_X", "fit_intercept", "max_iter", "random_state", "solver", "tol"],
    covers=_covers,
    threads=True,
)
def sweep_penalties(
    ridge: Ridge, settings: list[Setting], X: Any, y: Any, sample_weight: Any = None
) -> Predictor:
    require(not sparse.issparse(X), "sparse data are solved without a Gram matrix")
    rows, y = check_X_y(X, y, dtype=[np.float64, np.float32], copy=True, y_numeric=True)
    require(rows.shape[0] >= rows.shape[1], "there are more columns than rows")
    targets = y.astype(rows.dtype)
    ridge.set_params(**settings[0]).fit(X, y, sample_weight)
    weights = None if sample_weight is None else np.full(len(y), sample_weight, rows.dtype)
    row_mean, target_mean = np.zeros(rows.shape[1], rows.dtype), rows.dtype.type(0)
    if ridge.fit_intercept:
        row_mean, target_mean = (np.average(part, 0, weights) for part in (rows, targets))
        rows, targets = rows - row_mean, targets - target_mean
    if weights is not None:
        rows, targets = rows * np.sqrt(weights)[:, None], targets * np.sqrt(weights)
    gram, moments, slopes = rows.T @ rows, rows.T @ targets[:, None], []
    for setting in settings:
        penalised = gram.copy()
        penalised.flat[:: len(gram) + 1] += rows.dtype.type(setting["alpha"])
        try:
            slopes.append(
                linalg.solve(penalised, moments, assume_a="pos", overwrite_a=True).ravel()
            )
        except linalg.LinAlgError:
            raise CannotShare("a penalty is too small for these columns") from None
    intercepts = [target_mean - row_mean @ slope for slope in slopes]
    is_same = np.array_equal(slopes[0], ridge.coef_) and intercepts[0] == ridge.intercept_
    require(is_same, "this version of scikit-learn rounds differently")

    def predictor(X: Any, method: str) -> list[np.ndarray]:
        require_method(method, "predict")
        X = validate_data(ridge, X, accept_sparse=["csr", "csc", "coo"], reset=False)
        return [X @ slope + intercept for slope, intercept in zip(slopes, intercepts, strict=True)]

    return predictor
