"""Timing scikit-learn's searches beside ours, with every score compared."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import BaseEnsemble
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV, check_cv
from sklearn.utils import shuffle
from threadpoolctl import threadpool_limits

from fasttune.experiments.parameters import check_profile
from fasttune.experiments.searches import LONG_GRIDS, TimedSearch, everyday_searches, number_of
from fasttune.experiments.store import Store, Study
from fasttune.experiments.timing import alone, timed
from fasttune.files.datasets import TALK_DATASETS, load_dataset
from fasttune.report.theme import METHOD_COLORS
from fasttune.search.cv import FastGridSearchCV, FastRandomizedSearchCV
from fasttune.sweeps.runner import draw_seeds, seeded

SEARCHES = everyday_searches() | LONG_GRIDS
STAND_IN, _STAND_IN_ROWS = "stand-in", 300
_QUICK = (5, 14, 20, 22, 23)
FORESTS = range(1, 10)  # the numbers of the everyday searches that tune a forest


def assert_same_scores(ours: Any, theirs: Any) -> int:
    """Compare two searches to the last bit, on the folds of `theirs`. Returns how many scores."""
    compared = "_test_" if ours.n_splits_ == theirs.n_splits_ else "split"
    for key in filter(lambda key: compared in key, theirs.cv_results_):
        np.testing.assert_array_equal(ours.cv_results_[key], theirs.cv_results_[key])
    return len(theirs.cv_results_["params"]) * theirs.n_splits_


def for_profile(
    profile: str, learners: Any, size: int | None, measure: bool, folder: str | Path | None
) -> tuple[Sequence[str], int | None]:
    """A notebook's `learners` and `size`, with the profile's in the place of None."""
    check_profile(profile)
    if learners is None:
        learners = [n for n in everyday_searches() if profile != "quick" or number_of(n) in _QUICK]
    return learners, _STAND_IN_ROWS if size is None and measure and not folder else size


def sweep_times(
    store: Store,
    learners: Sequence[str],
    size: int | None = None,
    seed: int = 0,
    folder: str | Path | None = None,
) -> pd.DataFrame:
    """A line for each search and data set: both searches' seconds, and their ratio.

    With a `size`, the data are that many stand-in rows. Otherwise they are the searches' own data
    sets, which measuring needs to find in `folder` (see docs/benchmarks.md).
    """
    if isinstance(learners, str) or not learners or set(learners) - set(SEARCHES):
        raise ValueError(f"learners must be a list of some of: {'; '.join(SEARCHES)}.")
    if not (size is None or (isinstance(size, int) and 100 <= size <= 2000)):
        raise ValueError(f"size must be None or a whole number from 100 to 2,000, not {size!r}.")
    cases = [
        {"learner": name, "dataset": dataset, "seed": seed}
        for name in learners
        for dataset in ([f"{STAND_IN}:{size}"] if size else SEARCHES[name].datasets.split())
    ]
    study = Study("sweep-times.csv", partial(time_searches, folder=folder), _tiny_run)
    rows = store.rows(study, cases).set_index(["learner", "dataset"])
    times = rows[["equal scores", "scikit-learn", "ours", "ours on two threads", "refit"]]
    return times.assign(**{"speed-up": times["scikit-learn"] / times["ours"]})


def by_number(values: pd.Series) -> pd.Series:
    """The geometric mean for each of the everyday searches, over its learners and data sets."""
    values = values[~values.index.get_level_values("learner").isin(LONG_GRIDS)]
    return values.groupby(lambda key: number_of(key[0])).agg(geometric_mean)


def mean_speed_up(times: pd.DataFrame) -> float:
    """The geometric mean, in which each everyday search counts once."""
    ratios = by_number(times["speed-up"])
    return geometric_mean(ratios if len(ratios) else times["speed-up"])


def searches_for(search: TimedSearch, **options: Any) -> tuple[Any, Any]:
    """scikit-learn's search and ours, unfitted."""
    kinds: Any = GridSearchCV, FastGridSearchCV
    if search.n_iter:
        kinds = RandomizedSearchCV, FastRandomizedSearchCV
        options |= {"n_iter": search.n_iter, "random_state": 0}
    theirs, ours = (
        k(search.estimator, search.grid, scoring=search.scoring, **options) for k in kinds
    )
    return theirs, ours.set_params(progress=False)


@alone(backend=None)
def time_searches(
    learner: str, dataset: str, seed: int, folder: str | Path | None
) -> list[dict[str, Any]]:
    """Five folds on one thread, and ours again on two. The everyday searches include the refit."""
    search = SEARCHES[learner]
    X, y = load_rows(search, dataset, seed, folder)
    theirs, ours = searches_for(search, refit=learner not in LONG_GRIDS)
    contenders = {"ours": ours, "ours on two threads": clone(ours).set_params(n_jobs=2)}
    with (
        threadpool_limits(1),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        seconds = {"scikit-learn": timed(partial(theirs.fit, X, y), 3)[1]["fastest"]}
        for name, contender in contenders.items():
            # Compiling, and starting processes, happen once and are off the clock.
            clone(contender).set_params(cv=2, refit=False).fit(
                *load_rows(search, f"{STAND_IN}:100")
            )
            seconds[name] = timed(partial(_fit_repeatably, contender, X, y), 3)[1]["fastest"]
        seconds["refit"] = round(getattr(ours, "refit_time_", 0), 8)  # of ours, on one thread
        if _is_unseeded(search):
            theirs = _on_the_first_fold(search, X, y)
        equal = min(assert_same_scores(each, theirs) for each in contenders.values())
        return [seconds | {"equal scores": equal}]


def _fit_repeatably(search: Any, X: Any, y: Any) -> Any:
    np.random.seed(0)  # noqa: NPY002 - An unseeded learner's folds get their seeds from here.
    return search.fit(X, y)


def _is_unseeded(search: TimedSearch) -> bool:
    return isinstance(search.estimator, BaseEnsemble) and search.estimator.random_state is None


def _on_the_first_fold(search: TimedSearch, X: Any, y: Any) -> Any:
    """scikit-learn's search with the seed that ours gives to an unseeded learner in that fold."""
    np.random.seed(0)  # noqa: NPY002
    estimator = seeded(clone(search.estimator), *draw_seeds([search.estimator], 1))
    fold = next(check_cv(5, y, classifier=is_classifier(estimator)).split(X, y))
    return searches_for(search._replace(estimator=estimator), cv=[fold], refit=False)[0].fit(X, y)


def load_rows(
    search: TimedSearch, dataset: str, seed: int = 0, folder: str | Path | None = None
) -> tuple[Any, np.ndarray]:
    """A shuffled sample of `name:rows`, in the search's form. Classes are numbered."""
    name, _, n_rows = dataset.partition(":")
    X, y = _stand_in(search, int(n_rows)) if name == STAND_IN else _read(name, folder)
    if isinstance(X, pd.DataFrame) and search.form != "raw":
        X = pd.get_dummies(X, dtype=float).astype(float)
        X = np.ascontiguousarray(X if search.form == "gaps" else X.fillna(X.median()).fillna(0))
    classifies = is_classifier(search.estimator)
    y = np.unique(y, return_inverse=True)[1] if classifies else np.array(y, float)
    return shuffle(X, y, n_samples=int(n_rows), random_state=seed)


def _read(name: str, folder: str | Path | None) -> tuple[Any, Any]:
    if name in TALK_DATASETS:
        data = load_dataset(name)
        return data.data, data.target
    if folder is None:
        raise ValueError(f"Measuring on {name} needs its folder. With a size, stand-ins are used.")
    if (path := Path(folder, "tables", f"{name}.parquet")).exists():
        table = pd.read_parquet(path)
        labels = table.pop("class" if "class" in table else "target")
        return table, labels
    corpus = pd.read_csv(Path(folder, "corpora", f"{name}.csv.gz"), keep_default_na=False)
    return corpus["text"].tolist(), corpus["label"]


def _stand_in(search: TimedSearch, n_rows: int) -> tuple[Any, Any]:
    """A generated table of 20 columns, or texts that name its largest cells."""
    if not is_classifier(search.estimator):
        X, y = make_friedman1(n_rows, 20, noise=1, random_state=0)
        return X, 100 * y
    X, y = make_classification(n_rows, n_informative=8, random_state=0)
    if search.form == "text":
        return [" ".join(f"w{column}" for column in np.argsort(row)[:6]) for row in X], y
    return pd.DataFrame(X), y


def _tiny_run() -> list[Any]:
    """What a few of the searches share, and what they score."""
    found = []
    for name in ("14 RBF SVM", "20 ridge", "22 kNN regression", "23 decision tree"):
        ours = searches_for(SEARCHES[name], cv=2, refit=False)[1]
        ours.fit(*load_rows(SEARCHES[name], f"{STAND_IN}:100"))
        found += [ours.cv_results_["mean_test_score"], ours.sharing_[["swept", "shared"]]]
    return found


def plot_speed_ups(times: pd.DataFrame) -> Figure:
    """A bar for each search in `sweep_times`, and a dot for each of its data sets."""
    each = times["speed-up"].droplevel("dataset")
    ratios = each.groupby(level=0, sort=False).agg(geometric_mean)
    figure, ax = plt.subplots(figsize=(7.5, 1 + 0.23 * len(ratios)))
    ax.barh(ratios.index, ratios - 1, left=1, color=METHOD_COLORS["FastGridSearchCV"])
    ax.scatter(each, each.index, s=10, color=".15", zorder=3, label="One data set")
    for place, (name, ratio) in enumerate(ratios.items()):
        ax.text(1.1 * max(each[[name]].max(), 1), place, f"{ratio:.1f}", va="center", fontsize=9)
    ax.axvline(1, color=".15", linewidth=1)
    ax.set(xscale="log", xlim=(0.8 * min(each.min(), 1), 2 * max(each.max(), 1)))
    ax.set(xlabel="scikit-learn's time ÷ ours, on one thread", ylim=(len(ratios) - 0.4, -0.6))
    ax.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=""
    )
    ax.grid(axis="y", visible=False)
    ax.legend(loc="lower right")
    return figure
