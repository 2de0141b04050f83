"""The default arms' fitted learners as plain arrays: quick to load, and tied to no library.

A row's answer is the same to the last bit in any batch. That rules out BLAS's matrix product,
whose order of adding depends on the number of rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from inspect import signature
from itertools import pairwise, starmap
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from fasttune.bandit.learners.complete_trees import CompleteTrees
from fasttune.trees.flat import FlatTrees, LinkedTree

_BLOCK_CELLS = 2**16  # of the kernel matrix, so that it stays in the processor's cache


@dataclass
class Layers:
    """A perceptron with ReLU between its layers. A linear model has one layer."""

    weights: list[np.ndarray]  # each (inputs, outputs)
    biases: list[np.ndarray]

    def sums(self, X: Any) -> np.ndarray:
        for depth, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            X = _times(np.maximum(X, 0) if depth else X, weights) + biases
        return X


@dataclass
class SupportVectors:
    """An SVM with the RBF kernel, and one duel for each pair of classes."""

    vectors: Any  # (vectors, columns), dense or sparse, class after class
    ends: np.ndarray  # (classes + 1,), where each class's vectors start and end
    weights: np.ndarray  # (vectors, classes - 1), in the duels with the other classes
    biases: np.ndarray  # (duels,)
    gamma: float

    @cached_property
    def _by_class(self) -> list[tuple[Any, np.ndarray]]:
        """Each class's weights, and the factors that turn a row into its kernel's exponents."""
        return [
            (
                -self.gamma * distance_factors(self.vectors[own]),
                np.asfortranarray(self.weights[own]),
            )
            for own in starmap(slice, pairwise(self.ends))
        ]

    def sums(self, X: Any) -> np.ndarray:
        X, n_classes = lifted(X.astype(np.float64)), len(self._by_class)
        first, second = np.triu_indices(n_classes, 1)
        duels = np.tile(self.biases, (X.shape[0], 1))
        for own, (factors, weights) in enumerate(self._by_class):
            own_duels = np.flatnonzero((first == own) | (second == own))
            size = max(_BLOCK_CELLS // (len(weights) + 1), 64)
            for start in range(0, len(duels), size):
                kernel = _times(X[start : start + size], factors)
                duels[start : start + size, own_duels] += _times(np.exp(kernel, kernel), weights)
        return 2 * duels if n_classes == 2 else narrowest_duels(duels, n_classes)


def _times(X: Any, weights: Any) -> np.ndarray:
    if not sparse.issparse(X):
        return np.vecmat(np.ascontiguousarray(X, weights.dtype), weights)
    product = X @ weights
    return product.toarray() if sparse.issparse(product) else product


@dataclass
class Distance:
    """Moves rows to where the plain distance between them is the learnt one."""

    mean: np.ndarray
    directions: np.ndarray  # (columns, directions)
    shrunk: np.ndarray  # (directions, columns), what is taken away for each unit along them
    scales: np.ndarray

    def apply(self, X: Any) -> np.ndarray:
        centred = np.ascontiguousarray(X - self.mean, np.float32)
        return (centred - _times(_times(centred, self.directions), self.shrunk)) * self.scales


@dataclass
class KernelExperts:
    """Kernel regressions, of which the one with the nearest centre answers for a row."""

    distance: Distance
    vectors: np.ndarray  # (training rows, columns), under the distance
    centres: np.ndarray  # (experts, columns)
    members: np.ndarray  # (experts, rows of each)
    weights: np.ndarray  # (experts, rows of each, outputs)
    start: np.ndarray  # (outputs,), what the sums start from
    smooth: bool

    def sums(self, X: Any) -> np.ndarray:
        X = lifted(self.distance.apply(X))
        experts = _times(X, distance_factors(self.centres)).argmin(axis=1)
        sums = np.empty((len(X), len(self.start)))
        size = max(_BLOCK_CELLS // self.members.shape[1], 64)
        for expert in np.unique(experts):
            rows = np.flatnonzero(experts == expert)
            for block in np.split(rows, range(size, len(rows), size)):
                squares = _times(X[block], self._factors[expert])
                sums[block] = _times(matern(squares, self.smooth), self._weights[expert])
        return sums + self.start

    @cached_property
    def _factors(self) -> list[np.ndarray]:
        return [distance_factors(self.vectors[rows]) for rows in self.members]

    @cached_property
    def _weights(self) -> list[np.ndarray]:
        return [*map(np.asfortranarray, self.weights)]


def matern(squares: np.ndarray, smooth: bool) -> np.ndarray:
    """The kernel at these squared distances, which it overwrites."""
    # Further away it is as good as zero, and subnormal numbers are slow.
    far = np.sqrt(squares.clip(0, 30**2, out=squares), out=squares)
    falls = np.exp(-far)
    return np.multiply(falls, np.add(far, 1, out=far), out=far) if smooth else falls


def lifted(X: Any) -> Any:
    """|x - v|² is the product of this, (x, 1, |x|²), with (-2v, |v|², 1)."""
    return _beside(X, np.ones(X.shape[0], X.dtype), (X**2).sum(axis=1))


def distance_factors(vectors: Any) -> Any:
    ones = np.ones(vectors.shape[0], vectors.dtype)
    return _by_rows(_beside(-2 * vectors, (vectors**2).sum(axis=1), ones).T)


def _by_rows(matrix: Any) -> Any:
    return sparse.csr_array(matrix) if sparse.issparse(matrix) else np.ascontiguousarray(matrix)


def _beside(matrix: Any, *columns: np.ndarray) -> Any:
    if sparse.issparse(matrix):
        return sparse.hstack([matrix, sparse.csr_array(np.column_stack(columns))], "csr")
    return np.column_stack([matrix, *columns])


def narrowest_duels(duels: np.ndarray, n_classes: int) -> np.ndarray:
    """A class's narrowest duel says how sure it is. A count of duels won does not."""
    narrowest = np.full((n_classes, len(duels)), np.inf)
    for first, second, duel in zip(*np.triu_indices(n_classes, 1), duels.T, strict=True):
        np.minimum(narrowest[first], duel, out=narrowest[first])
        np.minimum(narrowest[second], -duel, out=narrowest[second])
    return narrowest.T


type Arrays = Layers | SupportVectors | KernelExperts | FlatTrees | CompleteTrees


@dataclass
class ArrayLearner:
    """What is kept of one of scikit-learn's learners: enough to predict, and to fit it again."""

    name: str
    settings: dict[str, Any]  # those that differ from the defaults
    classes_: np.ndarray
    arrays: Arrays

    @property
    def is_forest(self) -> bool:
        """Its sums are of probabilities. Those of any other are scores."""
        return _FAMILIES[self.name] is _FORESTS

    def predict_proba(self, X: Any) -> np.ndarray:
        sums = self.arrays.sums(X)
        if self.is_forest:
            return sums / len(self.arrays.roots)  # type: ignore[union-attr]
        if sums.shape[1] < len(self.classes_):  # Two classes have one score: the second's log-odds.
            sums = np.column_stack([np.zeros(len(sums)), sums])
        return softmax(np.ascontiguousarray(sums), axis=1)

    def unfitted(self) -> Any:
        return getattr(import_module(_FAMILIES[self.name].module), self.name)(**self.settings)


def as_arrays(learner: Any) -> Any:
    """An `ArrayLearner` that answers alike for float32 rows, or else the learner itself."""
    settings = _known_settings(learner)
    if settings is None or len(learner.classes_) < 2:
        return learner
    name = type(learner).__name__
    arrays = _FAMILIES[name].extract(learner)
    return learner if arrays is None else ArrayLearner(name, settings, learner.classes_, arrays)


def is_plain_forest(learner: Any) -> bool:
    """Whether it is a forest that only averages its trees, with no encoding of its own."""
    is_forest = _FAMILIES.get(type(learner).__name__) is _FORESTS
    return is_forest and _known_settings(learner) is not None


def _known_settings(learner: Any) -> dict[str, Any] | None:
    """The settings that differ from the defaults, or None unless we know what each one does."""
    family = _FAMILIES.get(type(learner).__name__)
    if family is None or not type(learner).__module__.startswith(family.module):
        return None
    settings = {
        name: value
        for name, parameter in signature(type(learner)).parameters.items()
        if repr(value := getattr(learner, name)) != repr(parameter.default)
    }
    plain = all(isinstance(v, str | Real | tuple | list | dict | None) for v in settings.values())
    known = settings.keys() if family.parameters is None else set(family.parameters.split())
    return settings if plain and settings.keys() <= known else None


def _layers(weights: list[np.ndarray], biases: list[Any]) -> Layers:
    weights = [np.ascontiguousarray(layer, np.float64) for layer in weights]
    return Layers(weights, [np.asarray(layer, np.float64) for layer in biases])


def _linear(model: Any) -> Layers:
    return _layers([model.coef_.T], [model.intercept_])


def _linear_svm(svm: Any) -> Layers:
    scale = 2 if len(svm.classes_) == 2 else 1  # The softmax of (-margin, margin).
    return _layers([scale * svm.coef_.T], [scale * svm.intercept_])


def _rbf_svm(svm: Any) -> SupportVectors | None:
    if svm.decision_function_shape != "ovo":
        return None
    vectors, weights = svm.support_vectors_, sparse.csr_array(svm.dual_coef_.T).toarray()
    ends = np.cumsum([0, *svm.n_support_])
    return SupportVectors(_by_rows(vectors), ends, weights, svm.intercept_, float(svm._gamma))


def _forest(forest: Any) -> FlatTrees:
    trees = [
        LinkedTree(
            t.children_left < 0, t.n_node_samples, t.children_left, t.children_right,
            t.feature, t.threshold, t.missing_go_to_left,
            t.value[:, 0] if t.n_outputs == 1 else t.value[:, :, 1],  # classes, or labels
        )
        for t in (tree.tree_ for tree in forest)
    ]  # fmt: skip
    return FlatTrees.of(trees, np.zeros(len(forest.classes_)))


def _histogram_boosting(boosting: Any) -> FlatTrees:
    trees = [
        LinkedTree(
            n["is_leaf"] != 0, n["count"], n["left"], n["right"],
            n["feature_idx"], n["num_threshold"], n["missing_go_to_left"], n["value"][:, None],
        )
        for n in (tree.nodes for stage in boosting._predictors for tree in stage)
    ]  # fmt: skip
    return FlatTrees.of(trees, boosting._baseline_prediction.ravel())


class _Family(NamedTuple):
    module: str
    extract: Callable[[Any], Arrays | None]
    parameters: str | None  # Those that only steer the fit, or all. Any other must be its default.


def _own(module: str) -> _Family:
    return _Family(f"fasttune.bandit.learners.{module}", lambda model: model.arrays_, None)


_FORESTS = _Family(
    "sklearn.ensemble",
    _forest,
    "n_estimators criterion max_depth min_samples_split min_samples_leaf max_features "
    "max_leaf_nodes bootstrap max_samples oob_score class_weight ccp_alpha n_jobs random_state",
)
_FAMILIES = {
    "RandomForestClassifier": _FORESTS,
    "ExtraTreesClassifier": _FORESTS,
    "HistGradientBoostingClassifier": _Family(
        "sklearn.ensemble",
        _histogram_boosting,
        "learning_rate max_iter max_leaf_nodes max_depth min_samples_leaf l2_regularization "
        "max_features max_bins early_stopping class_weight random_state",
    ),
    "LogisticRegression": _Family(
        "sklearn.linear_model",
        _linear,
        "alpha l1_ratio fit_intercept solver tol max_iter class_weight random_state",
    ),
    "BoostedTrees": _own("boosting"),
    "Perceptron": _own("perceptron"),
    "KernelRidge": _own("kernel_ridge"),
    "NearestMean": _Family("fasttune.bandit.learners.nearest_mean", _linear, ""),
    "MultinomialNB": _Family(
        "sklearn.naive_bayes",
        lambda model: _layers([model.feature_log_prob_.T], [model.class_log_prior_]),
        "alpha fit_prior",
    ),
    "MLPClassifier": _Family(
        "sklearn.neural_network",
        lambda model: _layers(model.coefs_, model.intercepts_),
        "hidden_layer_sizes alpha solver batch_size learning_rate_init momentum tol max_iter "
        "early_stopping n_iter_no_change random_state",
    ),
    "LinearSVC": _Family(
        "sklearn.svm", _linear_svm, "C penalty loss dual tol max_iter class_weight random_state"
    ),
    "SVC": _Family(
        "sklearn.svm",
        _rbf_svm,
        "C gamma decision_function_shape tol max_iter cache_size class_weight random_state",
    ),
}
