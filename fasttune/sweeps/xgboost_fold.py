"""One fold of an XGBoost search on our own kernel. The library bins the data and checks us."""

import json
from collections import defaultdict
from functools import lru_cache
from importlib import import_module
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse, special
from sklearn.base import is_classifier

from fasttune.sweeps.checks import in_column_order, require, require_method, working_memory
from fasttune.sweeps.groups import configured
from fasttune.sweeps.protocol import CannotShare, Predictor, Setting, spread_on_own_threads
from fasttune.sweeps.tree_folds import RawAnswers, predict_in_batches
from fasttune.trees.bins import BOOSTER, bin_rows, empty_histograms
from fasttune.trees.rounds import BoostingLoss, boost_rounds, to_probabilities

_SHARES = "subsample", "colsample_bytree"
GROWTH = (
    *("max_depth", "learning_rate", "gamma", "min_child_weight", "reg_lambda", "reg_alpha"),
    *_SHARES,
)
# Each release of XGBoost has rounded something differently, and a short check may not show it.
_VERSION = ["3", "5"]
_FOLLOWED = {
    *GROWTH,
    *("alpha", "base_score", "booster", "eta", "eval_metric", "lambda", "max_bin", "n_jobs"),
    *("nthread", "num_class", "objective", "random_state", "scale_pos_weight", "seed", "silent"),
    *("use_label_encoder", "validate_parameters", "verbosity"),
}
_AS_USUAL: dict[str, Any] = {
    "tree_method": ("auto", "hist"),
    "grow_policy": ("depthwise",),
    "device": ("cpu",),
}
_AS_USUAL |= dict.fromkeys(["colsample_bylevel", "colsample_bynode", "num_parallel_tree"], (1,))
_AS_USUAL |= dict.fromkeys(["max_delta_step", "max_leaves"], (0,))
_OBJECTIVES = "binary:logistic", "multi:softprob", "multi:softmax"
# A histogram of more bins may not fit the processor's cache, and XGBoost then adds in blocks.
_MOST_BINS = 50_000
_BYTES_A_CELL, _CELLS_A_CALL, _CHECKED_ROUNDS = 24, 2**26, 3


class XGBoostFold:
    """Raises `CannotShare` where the kernel cannot grow XGBoost's very trees."""

    def __init__(
        self, booster: Any, settings: list[Setting], X: Any, y: Any, queries: Any, weights: Any
    ) -> None:
        library = import_module("xgboost")
        require(library.__version__.split(".")[:2] == _VERSION, "our kernel follows XGBoost 3.5")
        _require_followed(booster)
        self.booster, self.settings, self.queries = booster, settings, queries
        cells = sum(np.shape(part)[0] for part in (X, *queries)) * np.shape(X)[-1]
        fits = cells * _BYTES_A_CELL <= working_memory()
        require(fits, "the bins would not fit in scikit-learn's working_memory")
        rows = np.vstack([_as_float32(part) for part in (X, *queries)])

        # The check must draw rows if any setting does, and likewise columns.
        drawn = {n: s[n] for s in settings for n in _SHARES if s[n] not in (None, 1)}
        try:
            fitted = configured(booster, settings[0] | drawn | {"n_estimators": _CHECKED_ROUNDS})
            fitted.fit(X, y, sample_weight=weights)
            params, self.classifies = fitted.get_xgb_params(), is_classifier(booster)
            self.name = params["objective"]
            losses = _OBJECTIVES if self.classifies else ["reg:squarederror"]
            require(self.name in losses, "our kernel lacks this objective")
            params |= {"num_class": fitted.n_classes_} if "multi" in self.name else {}
            matrix = library.QuantileDMatrix(
                X, y, weight=weights, max_bin=booster.max_bin, nthread=booster.n_jobs
            )
            self.models = [_parsed(params | setting) for setting in settings]
        except ValueError as error:  # XGBoost's own errors are of this kind.
            raise CannotShare(f"a fit failed: {str(error).splitlines()[0]}") from None
        starts, edges = matrix.get_quantile_cut()
        require(len(edges) <= _MOST_BINS, "there are too many bins")
        self.data = bin_rows(rows, matrix.num_row(), starts, edges)

        config = json.loads(fitted.get_booster().save_config())["learner"]
        self.seed = int(config["generic_param"]["seed"]) % 2**32
        labels, weights = matrix.get_label(), matrix.get_weight()
        weights = weights if len(weights) else np.ones_like(labels)
        if self.name == "binary:logistic":
            scale = np.float32(config["objective"]["reg_loss_param"]["scale_pos_weight"])
            weights = np.where(labels == 1, weights * scale, weights)
        self.objective = BoostingLoss(self.classifies, labels, weights)
        # A round that learns nothing leaves the margin with which every row starts.
        idle = params | {"max_depth": 1, "learning_rate": 0, "eta": 0, "verbosity": None}
        with library.config_context(verbosity=0):
            start = library.train(idle, matrix, 1).predict(matrix, output_margin=True)[0]
        self.start = np.reshape(start, (-1, 1))

        (ours,) = self._boost((_parsed(params), {_CHECKED_ROUNDS})).values()
        method = "predict_proba" if self.classifies else "predict"
        theirs = np.concatenate([getattr(fitted, method)(query) for query in queries])
        is_same = np.array_equal(self._respond(ours, method), theirs)
        require(is_same, "rounds that were boosted both ways differed")

    def predictor(self) -> Predictor:
        keys: Any = [
            (m, s["n_estimators"]) for m, s in zip(self.models, self.settings, strict=True)
        ]
        return predict_in_batches(self._margins, self._respond, keys, self.queries, len(self.start))

    def _margins(self, keys: list[Any]) -> RawAnswers:
        rounds = defaultdict(set)
        for model, n_rounds in keys:
            rounds[model].add(n_rounds)
        # The longest go first, so that the threads end together.
        jobs = sorted(rounds.items(), key=lambda job: -job[0][0] * max(job[1]))
        found = spread_on_own_threads(self._boost, jobs, self.booster.n_jobs or -1)
        margins = {key: each for part in found for key, each in part.items()}
        return [margins[key] for key in keys]

    def _boost(self, job: tuple[Any, set[int]]) -> dict[Any, np.ndarray]:
        """The queries' margins, by (row of BOOSTER, rounds)."""
        (model, rounds), data, found = job, self.data, {}
        boosters, n_outputs = np.array([model], BOOSTER), len(self.start)
        n_drawn = int(np.float32(data.n_training) * boosters["subsample"][0])
        draws = np.array([n_drawn < data.n_training, boosters["colsample_bytree"][0] != 1])
        seeds = np.full((max(rounds), n_outputs, 2), -1)
        generator = np.random.RandomState(self.seed)
        seeds[..., draws] = generator.randint(2**32, size=seeds[..., draws].shape, dtype=np.uint32)
        margins, work = np.repeat(self.start, data.n_rows, 1), empty_histograms(data, model[0])
        outputs = np.empty((n_outputs, data.n_training), np.float32)
        # Python hears Ctrl-C only between calls.
        step, done = max(1, _CELLS_A_CALL // (data.table.size * n_outputs)), 0
        for stop in sorted({*rounds, *range(step, max(rounds), step)}):
            boost_rounds(data, self.objective, boosters, seeds[done:stop], margins, outputs, work)
            if (done := stop) in rounds:
                found[model, stop] = margins[:, data.n_training :].T.copy()
        return found

    def _respond(self, margins: np.ndarray, method: str) -> np.ndarray:
        require_method(method, "predict", *["predict_proba"] * self.classifies)
        if not self.classifies:
            return margins[:, 0]
        if self.name == "multi:softmax":
            if method == "predict":
                return margins.argmax(axis=1).astype(np.int32)
            return special.softmax(margins, axis=1)
        shares = np.empty(margins.T.shape, np.float32)
        to_probabilities(np.ascontiguousarray(margins.T), shares)
        if len(shares) == 1:
            is_positive = (shares[0] > 0.5).astype(int)
            return is_positive if method == "predict" else np.vstack([1 - shares, shares]).T
        return shares.argmax(axis=0) if method == "predict" else np.ascontiguousarray(shares.T)


def _require_followed(booster: Any) -> None:
    for name, value in booster.get_xgb_params().items():
        is_followed = name in _FOLLOWED or value is None or value in _AS_USUAL.get(name, ())
        require(is_followed, f"our kernel lacks this {name}")
    for name in ("feature_types", "feature_weights"):
        require(getattr(booster, name) is None, f"our kernel lacks {name}")
    require(booster.missing != booster.missing, "missing is not NaN")
    require(isinstance(booster.random_state, Integral | None), "random_state is a generator")


def _as_float32(X: Any) -> np.ndarray:
    """To XGBoost, a cell that a sparse matrix does not name is missing."""
    if sparse.issparse(X):
        cells = in_column_order(sparse.csr_array(X)).tocoo()
        rows = np.full(X.shape, np.nan, np.float32)
        rows[cells.coords] = cells.data
        return rows
    kinds = X.dtypes if hasattr(X, "iloc") and X.ndim == 2 else [getattr(X, "dtype", None)]
    are_numbers = all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds)
    require(are_numbers and X.ndim == 2, "X is not a table of plain numbers")
    return np.asarray(X, np.float32)


def _parsed(params: Setting) -> tuple[Any, ...]:
    """A row of BOOSTER. XGBoost reads its numbers from text, and so it is asked what it read."""
    names = *GROWTH, "alpha", "eta", "lambda"
    given = ((name, str(v)) for name, v in params.items() if name in names and v is not None)
    return _ask_library(tuple(given))


@lru_cache(4096)
def _ask_library(params: tuple[tuple[str, str], ...]) -> tuple[Any, ...]:
    booster = import_module("xgboost").Booster(dict(params))
    read = json.loads(booster.save_config())["learner"]["gradient_booster"]["tree_train_param"]
    depth, *others = (read[name] for name in BOOSTER.names or ())
    require(0 < int(depth) <= 64, "max_depth sets no limit, or one past 64")
    return int(depth), *map(float, others)
