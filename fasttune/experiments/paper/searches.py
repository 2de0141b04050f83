"""This package's two searches, set up to do what the paper does."""

from itertools import product
from statistics import fmean
from typing import Any

from fasttune.core import Setting, Tuned, best_of
from fasttune.experiments.paper.samples import Sample, random_space
from fasttune.search.cv import FastGridSearchCV, FastRandomizedSearchCV
from fasttune.text.classifier import BM25KNNClassifier

type Scores = dict[Setting, float]


def grid_search(sample: Sample, K: list, B: list, T: list, threads: int = 1) -> Any:
    """A fitted `FastGridSearchCV`, with the paper's idf and votes."""
    grid = {"k1": K, "b": B, "n_neighbors": T}
    return _fitted(FastGridSearchCV, grid, sample, n_jobs=threads)


def random_search(
    sample: Sample, K: list, B: list, T: list, n_settings: int, seed: int, threads: int = 1
) -> Any:
    """A fitted `FastRandomizedSearchCV`, on the settings of `draw_settings`."""
    options = {"n_iter": n_settings, "random_state": seed, "n_jobs": threads}
    return _fitted(FastRandomizedSearchCV, random_space(K, B, T), sample, **options)


def _fitted(search: type, space: dict[str, Any], sample: Sample, **options: int) -> Any:
    knn = BM25KNNClassifier(idf="robertson", weights="uniform")
    fixed = {"scoring": "f1_macro", "refit": False, "error_score": "raise", "progress": False}
    return search(knn, space, cv=sample.splits, **fixed, **options).fit(*sample[:2])


def scores_of(search: Any, split: int | None = None) -> Scores:
    """Each (k, b, t) with its score on one split, or else its mean over all."""
    results = search.cv_results_
    splits = range(search.n_splits_) if split is None else [split]
    by_split = [results[f"split{each}_test_score"] for each in splits]
    settings = [(p["k1"], p["b"], p["n_neighbors"]) for p in results["params"]]
    return dict(zip(settings, map(fmean, zip(*by_split, strict=True)), strict=True))


def best_within(scores: Scores, K: list, B: list, T: list) -> Tuned:
    """What the paper's tuning would choose from these sets, whose scores are known."""
    return best_of({setting: scores[setting] for setting in product(K, B, T)})
