"""Decision trees and forests, on our own kernel. A smaller forest is a larger one's first trees."""

import threading
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import batched, chain, groupby
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
)
from sklearn.utils import column_or_1d, compute_class_weight, compute_sample_weight

from fasttune.sweeps import tree_folds as folds
from fasttune.sweeps.checks import require, require_method
from fasttune.sweeps.protocol import (
    Predictor,
    Setting,
    register_sweep,
    spread,
    spread_on_own_threads,
)
from fasttune.trees.layout import SETTING

_KNOWN = ("categorical_features", "class_weight", "max_leaf_nodes", "monotonic_cst", "random_state")
_ROWS_A_JOB = 2**17


@register_sweep(
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    parameters=[*folds.GROWTH, "criterion", "splitter"],
    known=_KNOWN,
    covers=folds.is_valid,
    threads=True,
)
def sweep_trees(
    tree: Any, settings: list[Setting], X: Any, y: Any, queries: Any = (), sample_weight: Any = None
) -> Predictor:
    y, weights = column_or_1d(y), folds.checked_weights(sample_weight, len(y))
    # A whole tree of scikit-learn's would cost as much as the sweep, so it gets some of the rows.
    is_checked = np.arange(len(y)) % np.clip(len(y) // 256, 1, 16) == 0
    class_weight = getattr(tree, "class_weight", None)

    def answer(settings: list[Setting]) -> folds.RawAnswers:
        rows = _kernel_settings(tree, settings, np.shape(X))
        setting_of = {r: s for r, s in zip(rows, settings, strict=True) if isinstance(r, tuple)}
        require(setting_of, str(rows[0]))
        checks = {
            row: folds.library_fit(tree, setting_of[row], X, y, weights * is_checked)
            for row in _one_for_each_rule(setting_of)
        }
        fold = folds.TreeFold(next(iter(checks.values())), X, y, queries)
        all_weights = weights * compute_sample_weight(class_weight, y) if class_weight else weights
        all_weights = folds.checked_weights(all_weights, len(y))
        seed = folds.first_seed(tree.random_state)
        for row, fitted in checks.items():
            ours, _ = fold.grow(all_weights * is_checked, seed, np.array([row], SETTING))
            fold.require_same(fitted, ours[0], _averages(fitted, queries))
        distinct = folds.in_sharing_order(setting_of)
        # Settings share nothing unless criterion, splitter and max_features agree.
        parts = [np.array([*part], SETTING) for _, part in groupby(distinct, lambda row: row[:3])]
        answers = spread(lambda part: fold.grow(all_weights, seed, part)[0], parts)
        found = dict(zip(distinct, chain.from_iterable(answers), strict=True))
        return [found.get(row, row) for row in rows]

    return _predictor(tree, answer, settings, y, queries)


@register_sweep(
    RandomForestClassifier,
    RandomForestRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    parameters=[*folds.GROWTH, "criterion", "n_estimators"],
    known=[*_KNOWN, "bootstrap", "max_samples", "n_jobs", "oob_score", "verbose", "warm_start"],
    covers=folds.is_valid,
    threads=True,
    alone=True,
)
def sweep_forests(
    forest: Any,
    settings: list[Setting],
    X: Any,
    y: Any,
    queries: Any = (),
    sample_weight: Any = None,
) -> Predictor:
    y = column_or_1d(y)
    if forest.oob_score is True and forest.bootstrap:
        forest.set_params(oob_score=False)  # It changes no tree, and the search does not read it.

    def grow(setting_of: dict[Any, Setting], sizes: dict[Any, set[int]]) -> dict[Any, Any]:
        checks = {
            row: folds.library_fit(
                forest, setting_of[row] | {"n_estimators": 1}, X, y, sample_weight
            )
            for row in _one_for_each_rule(sizes)
        }
        fitted = next(iter(checks.values()))
        fold = folds.TreeFold(fitted, X, y, queries)
        bags = _Bags(fitted, y, sample_weight)
        for row, fitted in checks.items():
            ours, _ = fold.grow(*bags.draw(fitted[0].random_state), np.array([row], SETTING))
            fold.require_same(fitted[0], ours[0], _averages(fitted, queries))
        return dict(_grow_forests(forest, fold, bags, sizes))

    def answer(settings: list[Setting]) -> folds.RawAnswers:
        rows = _kernel_settings(forest, settings, np.shape(X))
        return folds.share_sizes(rows, settings, grow, library_prefixes)

    def library_prefixes(setting: Setting, sizes: list[int]) -> Iterator[np.ndarray]:
        fitted = folds.library_fit(forest, setting, X, y, sample_weight)
        trees = fitted.estimators_
        for size in sizes:
            fitted.estimators_ = trees[:size]
            yield _averages(fitted.set_params(n_estimators=size, n_jobs=1), queries)

    return _predictor(forest, answer, settings, y, queries)


class _Bags(threading.local):
    """The weights that a forest gives each tree's rows, and the seed of the tree's own draws."""

    def __init__(self, fitted: Any, y: Any, sample_weight: Any) -> None:
        self.generator, self.y = np.random.RandomState(0), y
        self.n_drawn = len(fitted.estimators_samples_[0]) if fitted.bootstrap else 0
        class_weight = getattr(fitted, "class_weight", None)
        self.balances_each = class_weight == "balanced_subsample" and fitted.bootstrap
        weights = folds.checked_weights(sample_weight, len(y))
        require(np.asarray(sample_weight).dtype != np.float32, "sample_weight is of float32")
        if self.balances_each:
            class_weight = None
        elif isinstance(class_weight, str):
            classes = fitted.classes_
            each = compute_class_weight("balanced", classes=classes, y=y, sample_weight=weights)
            class_weight = dict(zip(classes, each, strict=True))
        if class_weight is not None:
            weights = folds.checked_weights(
                weights * compute_sample_weight(class_weight, y), len(y)
            )
        self.weights, self.bounds = weights, None
        if class_weight is not None or sample_weight is not None:
            bounds = np.cumsum(weights / weights.sum())
            self.bounds = bounds / bounds[-1]

    def draw(self, seed: int) -> tuple[np.ndarray, int]:
        generator, weights = self.generator, self.weights
        if self.n_drawn:
            generator.seed(seed)
            if self.bounds is None:
                rows = generator.randint(0, len(weights), self.n_drawn)
            else:
                # As `generator.choice`. Only the counts matter, and sorted draws are found faster.
                rows = self.bounds.searchsorted(np.sort(generator.rand(self.n_drawn)), "right")
            weights = np.bincount(rows, minlength=len(weights)).astype(np.float64)
            if self.balances_each:
                weights *= compute_sample_weight("balanced", self.y, indices=rows)
        generator.seed(seed)
        return weights, int(generator.randint(folds.MOST_SEED))


def _grow_forests(
    forest: Any, fold: folds.TreeFold, bags: _Bags, sizes: dict[Any, set[int]]
) -> Iterator[tuple[Any, np.ndarray]]:
    """((row of SETTING, size), mean answer) for every size. The trees are added in their order."""
    rows = folds.in_sharing_order(sizes)
    table, most = np.array(rows, SETTING), np.array([max(sizes[row]) for row in rows])
    seeds = folds.generator(forest.random_state).randint(folds.MOST_SEED, size=most.max())

    def grow(numbers: tuple[int, ...]) -> list[np.ndarray]:
        return [fold.grow(*bags.draw(int(seeds[i])), table[most > i])[0] for i in numbers]

    totals = np.zeros((len(rows), fold.rows.shape[0], max(1, fold.n_classes)))
    # Handing a small tree to a thread would take about as long as growing it.
    at_once = min(max(1, _ROWS_A_JOB // (len(rows) * len(fold.targets))), 16)
    jobs = batched(range(len(seeds)), at_once, strict=False)
    trees = chain.from_iterable(spread_on_own_threads(grow, jobs, forest.n_jobs))
    every_size = set().union(*sizes.values())
    for size, answers in enumerate(trees, 1):
        totals += answers
        if size in every_size:
            for row, total in zip(rows, totals, strict=True):
                if size in sizes[row]:
                    yield (row, size), total / size
            goes_on = [max(sizes[row]) > size for row in rows]
            rows, totals = [row for row in rows if max(sizes[row]) > size], totals[goes_on]


def _kernel_settings(learner: Any, settings: list[Setting], shape: tuple[int, ...]) -> list[Any]:
    params, classifies = learner.get_params(), is_classifier(learner)
    if isinstance(learner, ExtraTreesClassifier | ExtraTreesRegressor):
        params["splitter"] = "random"
    return [folds.attempt(folds.kernel_setting, params | s, classifies, shape) for s in settings]


def _one_for_each_rule(rows: Iterable[Any]) -> Iterable[Any]:
    """A row of SETTING to grow both ways, for each criterion and splitter."""
    return {row[:2]: row for row in reversed(folds.in_sharing_order(rows))}.values()


def _averages(fitted: Any, queries: list[Any]) -> np.ndarray:
    method = fitted.predict_proba if is_classifier(fitted) else fitted.predict
    return np.vstack([np.reshape(method(X), (np.shape(X)[0], -1)) for X in queries])


def _predictor(
    learner: Any, answer: Any, settings: list[Setting], y: Any, queries: list[Any]
) -> Predictor:
    classes = np.unique(y) if is_classifier(learner) else None
    respond = partial(_respond, classes)
    n_values = 1 if classes is None else len(classes)
    return folds.predict_in_batches(answer, respond, settings, queries, n_values)


def _respond(classes: np.ndarray | None, averages: np.ndarray, method: str) -> np.ndarray:
    if classes is None:
        require_method(method, "predict")
        return averages[:, 0]
    require_method(method, "predict", "predict_proba")
    return classes[averages.argmax(axis=1)] if method == "predict" else averages
