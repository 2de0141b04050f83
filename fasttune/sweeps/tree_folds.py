"""What the sweeps for trees, forests and boosting have in common: a fold on our own kernel."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import cache, lru_cache
from math import ceil
from numbers import Integral
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse, vstack
from sklearn.base import clone, is_classifier
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import check_array, check_random_state, gen_batches

from fasttune.sweeps.checks import in_column_order, is_count, is_number, require, working_memory
from fasttune.sweeps.protocol import CannotShare, Predictor, Setting, remark
from fasttune.trees.grower import Grower
from fasttune.trees.layout import SETTING
from fasttune.trees.rules import ENTROPY, GINI, SQUARED_ERROR

# The parameters of a tree that the kernel follows.
_REAL_LIMITS = "min_weight_fraction_leaf", "min_impurity_decrease", "ccp_alpha"
GROWTH = "max_features", "min_samples_leaf", "min_samples_split", "max_depth", *_REAL_LIMITS
_FEATURES_OF: dict[Any, Any] = {None: int, "sqrt": np.sqrt, "log2": np.log2}
_FEATURES_NAMED = tuple(_FEATURES_OF)  # A dict would raise on being asked for a list.
MOST_SEED = 2**31 - 1
_CLASS_CRITERIA = {"gini": GINI, "entropy": ENTROPY, "log_loss": ENTROPY}
_CRITERIA = *_CLASS_CRITERIA, "squared_error", "absolute_error", "poisson"

# For each setting, one array (all the queries' rows, values), or why it is fitted by itself.
type RawAnswers = list[np.ndarray | CannotShare]


class TreeFold:
    """One fold's rows, in the form that the kernel takes.

    `fitted` is scikit-learn's own fit to (X, y), so both are known to be valid. `on_residuals`
    grows regression trees even for a classifier.
    """

    def __init__(
        self, fitted: Any, X: Any, y: Any, queries: list[Any], on_residuals: bool = False
    ) -> None:
        require(np.shape(X)[0] < 2**26, "there are too many rows")
        require(_rounds_as_we_do(), "this build of scikit-learn rounds otherwise than our kernel")
        X = _as_float32(X, "csc")
        self.n_classes = len(fitted.classes_) if is_classifier(fitted) else 0
        targets = np.unique(y, return_inverse=True)[1] if self.n_classes else y
        self.targets = np.array(targets, np.float64)
        rows = [_as_float32(query, "csr") for query in queries]
        is_sparse = any(map(issparse, rows))
        self.rows = vstack(list(map(csr_array, rows)), "csr") if is_sparse else np.vstack(rows)
        self.grower = Grower(X, 0 if on_residuals else self.n_classes, self.rows)

    def grow(self, weights: Any, seed: int, settings: np.ndarray, targets: Any = None) -> Any:
        """See `Grower.grow`."""
        targets = self.targets if targets is None else targets
        try:
            return self.grower.grow(targets, weights, seed, settings)
        except NotImplementedError as error:
            raise CannotShare(str(error)) from None

    def require_same(self, tree: Any, ours: np.ndarray, theirs: np.ndarray) -> None:
        """Our last tree must be scikit-learn's `tree`, and our answers its answers."""
        is_same = self.grower.has_grown(tree.tree_) and np.array_equal(ours, theirs)
        require(is_same, "a tree that was grown both ways differed")


def _as_float32(X: Any, layout: str) -> Any:
    X = check_array(X, accept_sparse=layout, dtype=np.float32, ensure_all_finite=False)
    return in_column_order(X)


@cache
def _rounds_as_we_do() -> bool:
    """A compiler that fuses multiplying and adding would break rare ties in another way."""
    numbers = np.random.default_rng(0).random((3, 40))
    X, tree = numbers[:1].T.astype(np.float32), DecisionTreeRegressor(random_state=0)
    grower, setting = Grower(X, 0, X), kernel_setting(tree.get_params(), False, X.shape)
    grower.grow(numbers[1], numbers[2], first_seed(0), np.array([setting], SETTING))
    return grower.has_grown(tree.fit(X, numbers[1], numbers[2]).tree_)


def generator(random_state: Any) -> np.random.RandomState:
    """The generator as each candidate's clone would find it."""
    return check_random_state(deepcopy(random_state))


def first_seed(random_state: Any) -> int:
    return int(generator(random_state).randint(MOST_SEED))


def checked_weights(sample_weight: Any, n_rows: int) -> np.ndarray:
    weights = np.ones(n_rows) if sample_weight is None else np.array(sample_weight, np.float64)
    require(weights.shape == (n_rows,) and (weights >= 0).all(), "sample_weight is unusual")
    return weights


def is_valid(params: Setting) -> bool:
    """For `covers`. A candidate that scikit-learn will refuse is left to fail by itself."""
    depth, features = params["max_depth"], params["max_features"]
    leaf, split = params["min_samples_leaf"], params["min_samples_split"]
    weight = params["min_weight_fraction_leaf"]
    checks = {
        "max_depth": depth is None or is_count(depth),
        "max_features": is_count(features) or _is_share(features) or features in _FEATURES_NAMED,
        "min_samples_leaf": is_count(leaf) or (_is_share(leaf) and leaf < 1),
        "min_samples_split": (is_count(split) and split > 1) or _is_share(split),
        "min_weight_fraction_leaf": is_number(weight, 0) and weight <= 0.5,
        "min_impurity_decrease": is_number(params["min_impurity_decrease"], 0),
        "ccp_alpha": is_number(params["ccp_alpha"], 0),
        "n_estimators": is_count(params.get("n_estimators", 1)),
        "splitter": params.get("splitter", "best") in ("best", "random"),
        "criterion": params["criterion"] in _CRITERIA,
    }
    return all(require(passes, f"{name} is invalid") for name, passes in checks.items())


def kernel_setting(params: Setting, classifies: bool, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """A tree's valid parameters as a row of SETTING. Those that mean the same become equal."""
    for name in ("max_leaf_nodes", "monotonic_cst", "categorical_features"):
        require(params.get(name) is None, f"our kernel lacks {name}")
    criteria = _CLASS_CRITERIA if classifies else {"squared_error": SQUARED_ERROR}
    require(params["criterion"] in criteria, "our kernel lacks this criterion")
    (n_rows, n_features), features = shape, params["max_features"]
    if features in _FEATURES_NAMED:
        features = _FEATURES_OF[features](n_features)
    elif _is_share(features):
        features *= n_features
    leaf, split = (
        min(int(rows), n_rows + 1) if is_count(rows) else ceil(rows * n_rows)
        for rows in (params["min_samples_leaf"], params["min_samples_split"])
    )
    return (
        criteria[params["criterion"]],
        params.get("splitter") == "random",
        min(max(1, int(features)), n_features),
        leaf,
        max(split, 2 * leaf),
        min(int(params["max_depth"] or n_rows), n_rows),
        *(float(params[name]) for name in _REAL_LIMITS),
    )


def _is_share(value: Any) -> bool:
    return is_number(value, 0) and not isinstance(value, Integral) and 0 < value <= 1


def in_sharing_order(rows: Any) -> list[tuple[Any, ...]]:
    """The distinct rows of SETTING, each followed by those that its tree may serve too."""
    return sorted(set(rows), key=lambda row: (*row[:4], *row[6:8], row[4], -row[5], row[8]))


def attempt[T](function: Callable[..., T], *arguments: Any) -> T | CannotShare:
    try:
        return function(*arguments)
    except CannotShare as reason:
        return reason


def library_fit(learner: Any, setting: Setting, X: Any, y: Any, sample_weight: Any) -> Any:
    try:
        return clone(learner).set_params(**setting).fit(X, y, sample_weight)
    except ValueError as error:
        raise CannotShare(f"a fit failed: {error}") from None


def share_sizes(
    models: list[Any],
    settings: list[Setting],
    grow: Callable[[dict[Any, Setting], dict[Any, set[int]]], dict[Any, np.ndarray]],
    library_prefixes: Callable[[Setting, list[int]], Iterator[np.ndarray]],
) -> RawAnswers:
    """Answers for ensembles, of which a smaller one is the start of a larger.

    `models` describes each setting to the kernel, less its size, or says why it cannot.
    `grow(a setting for each model, its sizes)` answers by (model, size). Failing that,
    `library_prefixes(the largest setting, sizes)` answers for each size from scikit-learn's fit.
    """
    setting_of, sizes_of = {}, defaultdict(set)
    for model, setting in zip(models, settings, strict=True):
        if not isinstance(model, CannotShare):
            setting_of[model] = setting
            sizes_of[model].add(setting["n_estimators"])
    grown = attempt(grow, setting_of, sizes_of) if sizes_of else {}
    answers: RawAnswers = []
    groups = defaultdict(list)
    for place, (model, setting) in enumerate(zip(models, settings, strict=True)):
        key = model, setting["n_estimators"]
        answers.append(grown if isinstance(grown, CannotShare) else grown.get(key, model))
        if isinstance(answers[-1], CannotShare):
            groups[repr(setting | {"n_estimators": None})].append(place)
    for places in groups.values():
        sizes = [settings[place]["n_estimators"] for place in places]
        if len(places) > 1:
            largest, reason = settings[places[0]] | {"n_estimators": max(sizes)}, answers[places[0]]
            found: Any = attempt(list, library_prefixes(largest, sizes))
            if isinstance(found, list):
                remark(f"scikit-learn's own trees, because {reason}")
                for place, answer in zip(places, found, strict=True):
                    answers[place] = answer
    return answers


def predict_in_batches(
    answer: Callable[[list[Setting]], RawAnswers],
    respond: Callable[[np.ndarray, str], np.ndarray],
    settings: list[Setting],
    queries: list[Any],
    n_values: int,
) -> Predictor:
    """A predictor that holds the answers of as many settings as `working_memory` allows.

    `respond` turns the rows of one answer into what a method returns.
    """
    ends = np.cumsum([0, *(np.shape(query)[0] for query in queries)])
    # Each setting has an answer, a running total and the latest trees' share of it.
    size = max(1, int(working_memory() // (4 * 8 * ends[-1] * n_values)))
    answer_batch = lru_cache(1)(lambda start, stop: answer(settings[start:stop]))
    answer_batch(0, min(size, len(settings)))

    def predictor(X: Any, method: str) -> Iterator[Any]:
        place = [query is X for query in queries].index(True)
        for batch in gen_batches(len(settings), size):
            # Equal models give one array, which is then scored once.
            responses: dict[int, Any] = {}
            for each in answer_batch(batch.start, batch.stop):
                if not isinstance(each, CannotShare) and id(each) not in responses:
                    responses[id(each)] = respond(each[ends[place] : ends[place + 1]], method)
                yield responses.get(id(each), each)

    return predictor
