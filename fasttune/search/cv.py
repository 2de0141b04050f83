"""scikit-learn's two searches, with the same results from shared work."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing, nullcontext
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import (
    GridSearchCV,
    ParameterGrid,
    ParameterSampler,
    RandomizedSearchCV,
    check_cv,
)
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import process_routing

from fasttune.progress import progress_bar
from fasttune.search.evaluate import Evaluated, SearchData, SplitJob
from fasttune.search.plan import plan
from fasttune.search.refit import Refit
from fasttune.search.results import Results
from fasttune.search.schedule import Schedule
from fasttune.search.scoring import SINGLE, Scoring
from fasttune.search.sharing import nothing_shared, sharing_table
from fasttune.search.workers import Workers
from fasttune.sweeps.protocol import Setting
from fasttune.sweeps.runner import draw_seeds
from fasttune.tables.labels import refuse_missing_labels
from fasttune.text.inputs import as_texts

MAX_CANDIDATES = 1_000_000


class _SharingSearch:
    """Replaces `fit`. Prediction, scoring and tags stay scikit-learn's."""

    estimator: Any
    scoring: Any
    n_jobs: int | None
    refit: Any
    cv: Any
    verbose: int
    pre_dispatch: int | str
    error_score: Any
    return_train_score: bool
    progress: bool | None

    def __dir__(self) -> list[str]:
        # Code that compares two searches, as scikit-learn's tests do, expects the same attributes.
        return [name for name in super().__dir__() if name != "sharing_"]

    def _candidates(self) -> ParameterGrid | ParameterSampler:
        raise NotImplementedError

    def _choices(self) -> list[Any]:
        """Every value that the search space lists."""
        space = vars(self).get("param_grid", vars(self).get("param_distributions", []))
        grids = [space] if isinstance(space, Mapping) else space
        lists = [values for grid in grids for values in grid.values()]
        return [value for values in lists if isinstance(values, Iterable) for value in values]

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Score every candidate on every split, then refit the best.

        `groups` goes to the splitter and other `params` to the estimator's `fit`.
        """
        if reason := self._reason_for_plain_search(X):
            super().fit(X, y, **params)  # type: ignore[misc]
            size = len(self.cv_results_["params"]), self.n_splits_
            self.sharing_ = nothing_shared(type(self.estimator).__name__, *size, reason)
            return self
        if type(self.estimator).__module__.startswith("fasttune."):
            # Our own learners' messages are clearer than the splitter's.
            refuse_missing_labels(y)
            if isinstance(X, str | bytes):
                as_texts(X)
        scoring = Scoring(self.estimator, self.scoring, self.error_score)
        if scoring.is_multiple:
            self._check_refit(scoring.scorers)
        X, y = indexable(X, y)
        fit_params, score_params, split_params = self._route(params, scoring)
        scored = ("test", "train") if self.return_train_score else ("test",)
        data = SearchData(X, y, fit_params, score_params, scoring, scored)
        candidates = self._list_candidates()
        splits = self._list_splits(X, y, split_params)
        workers = Workers(self.n_jobs, self.pre_dispatch)
        # scikit-learn's checks swap the warning filters, and racing threads can leave them swapped.
        with warnings.catch_warnings() if workers.size > 1 else nullcontext():
            results, refit = self._search(data, candidates, splits, workers)
            results.report_failures()
            self._record(results, scoring, scored)
            if self.refit:
                self.best_estimator_, self.refit_time_ = refit.finish(self.best_params_)
                if hasattr(self.best_estimator_, "feature_names_in_"):
                    self.feature_names_in_ = self.best_estimator_.feature_names_in_
        return self

    def _reason_for_plain_search(self, X: Any) -> str | None:
        """Why to leave the search, or the refusal of a bad argument, to scikit-learn."""
        if not (
            hasattr(self.estimator, "fit")
            and (self.error_score == "raise" or isinstance(self.error_score, Real))
            and (isinstance(self.refit, bool | np.bool_ | str) or callable(self.refit))
            and isinstance(self.return_train_score, bool | np.bool_)
            and isinstance(self.verbose, Integral | np.bool_)
        ):
            return "an argument is invalid"
        if get_config()["array_api_dispatch"]:
            return "array API dispatch is on"
        parts = self, *self.get_params().values()  # type: ignore[attr-defined]
        if any(hasattr(part, "_skl_callbacks") for part in parts):
            return "callbacks expect to hear of every fit"
        # A candidate may be what asks for a precomputed kernel.
        shape: Any = getattr(X, "shape", ())
        choices = self._choices() if len(shape) == 2 and shape[0] == shape[1] else []
        if get_tags(self.estimator).input_tags.pairwise or any(map(_is_precomputed, choices)):
            return "a precomputed kernel is cut along both axes"
        return None

    def _route(self, params: dict[str, Any], scoring: Scoring) -> tuple[dict[str, Any], ...]:
        """The parameters of the estimator's `fit`, of the scorers and of the splitter."""
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            scoring.route(routed.scorer.score)
            return dict(routed.estimator.fit), dict(routed.scorer.score), routed.splitter.split
        split_params, score_params = {"groups": params.pop("groups", None)}, {}
        if params.get("sample_weight") is not None:
            scoring.route_weights(self.estimator)
            score_params["sample_weight"] = params["sample_weight"]
        return params, score_params, split_params

    def _list_candidates(self) -> list[Setting]:
        candidates = self._candidates()
        if not 0 < candidates.__len__() <= MAX_CANDIDATES:  # len() overflows on a huge grid.
            source = "param_grid" if isinstance(candidates, ParameterGrid) else "n_iter"
            raise ValueError(
                f"{source} gives {candidates.__len__():,} candidates; "
                f"there must be from 1 to {MAX_CANDIDATES:,}."
            )
        return list(candidates)

    def _check_refit(self, metrics: Iterable[str]) -> None:
        if self.refit is not False and not callable(self.refit) and self.refit not in metrics:
            raise ValueError(
                "For multi-metric scoring, the parameter refit must be set to a scorer key or a "
                f"callable to refit with the best setting, or to False, not {self.refit!r}."
            )

    def _list_splits(self, X: Any, y: Any, params: dict[str, Any]) -> list[tuple[Any, Any]]:
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        expected = splitter.get_n_splits(X, y, **params)
        splits = [(_row_numbers(a), _row_numbers(b)) for a, b in splitter.split(X, y, **params)]
        if len(splits) != expected:
            raise ValueError(
                "cv.split and cv.get_n_splits return inconsistent results. "
                f"Expected {expected} splits, got {len(splits)}"
            )
        if not splits:
            raise ValueError(
                "No fits were performed. Was the CV iterator empty? Were there no candidates?"
            )
        if not all(len(test) for _, test in splits):
            raise ValueError("cv gave a split with no test rows.")
        return splits

    def _search(
        self, data: SearchData, candidates: list[Setting], splits: list[Any], workers: Workers
    ) -> tuple[Results, Refit]:
        branches = plan(self.estimator, candidates, data.X, data.scoring, data.fit_params)
        transformers = [step.transformer for branch in branches for step in branch.steps]
        seeds = draw_seeds([b.group.learner for b in branches] + transformers, len(splits))
        jobs = [SplitJob(i, train, test, seeds[i], []) for i, (train, test) in enumerate(splits)]
        results, passes = Results(candidates, len(splits), self.error_score), []
        left = len(splits) * len(candidates)
        with self._announce(len(splits), len(candidates)) as bar:
            schedule = Schedule(data, jobs, workers, bar.update)
            on_threads = workers.size > 1 and all(map(schedule.is_threaded, branches))
            refit = Refit(self.estimator, data, workers if on_threads else None, seeds[0] is None)
            with closing(schedule.run(branches)) as running:
                for evaluated in running:
                    passes.append(evaluated)
                    self._add(results, evaluated, data.scored)
                    left -= len(evaluated.done.all_candidates)
                    is_last_split = left == len(candidates) and len(splits) > 2
                    if is_last_split and on_threads and self.refit and not callable(self.refit):
                        metric = self.refit if data.scoring.is_multiple else SINGLE
                        refit.start_early(results.leader(metric, len(splits) - 1))
        self.sharing_ = sharing_table(branches, passes)
        return results, refit

    def _announce(self, n_splits: int, n_candidates: int) -> Any:
        """The progress bar, after the line that `verbose` asks for."""
        n_fits = n_splits * n_candidates
        if self.verbose > 0:
            print(
                f"Fitting {n_splits} folds for each of {n_candidates} candidates, "
                f"totalling {n_fits} fits"
            )
        show = False if self.progress is None and self.verbose > 1 else self.progress
        return progress_bar(n_fits + 1e-3, "Tuning", show)  # Shares add up roughly.

    def _add(self, results: Results, evaluated: Evaluated, scored: tuple[str, ...]) -> None:
        results.add(evaluated.done, evaluated.split)
        for candidate in evaluated.done.all_candidates if self.verbose > 1 else ():
            print(results.describe(candidate, evaluated.split, self.verbose > 2, scored))

    def _record(self, results: Results, scoring: Scoring, sides: tuple[str, ...]) -> None:
        # A callable shows only by what it returns that it gives several metrics.
        self.multimetric_ = bool(results.named)
        metrics = list(results.named or scoring.scorers)
        if self.multimetric_:
            self._check_refit(metrics)
        self.n_splits_ = results.shape[1]
        self.scorer_ = scoring.scorers if scoring.is_multiple else scoring.scorers[SINGLE]
        self.cv_results_ = table = results.table(metrics, sides)
        if callable(self.refit):
            best = self.refit(table)
            if not isinstance(best, Integral):
                raise TypeError("best_index_ returned is not an integer")
            if not 0 <= int(best) < len(table["params"]):
                raise IndexError("best_index_ index out of range")
        elif self.refit or not self.multimetric_:
            metric = self.refit if self.multimetric_ else SINGLE
            best = table[f"rank_test_{metric}"].argmin()
            self.best_score_ = table[f"mean_test_{metric}"][best]
        else:
            return
        self.best_index_, self.best_params_ = best, table["params"][best]


def _is_precomputed(choice: Any) -> bool:
    if isinstance(choice, BaseEstimator):
        return get_tags(choice).input_tags.pairwise
    return isinstance(choice, str) and choice.startswith("precomputed")


def _row_numbers(rows: Any) -> np.ndarray:
    rows = np.asarray(rows)
    return np.flatnonzero(rows) if rows.dtype == bool else rows


class FastGridSearchCV(_SharingSearch, GridSearchCV):
    """`GridSearchCV`, with the same arguments, attributes and scores.

    Candidates that a sweep covers share one pass per split, and a pipeline's earlier steps are
    fitted once per split and setting of their own. The timing columns share a pass's time equally.
    After `fit`, the DataFrame `sharing_` tells what was shared, and why the rest was not.

    The one further argument is `progress`: True or False, or None to show a bar in a terminal or
    in Jupyter once the search has run for a second.
    """

    def __init__(
        self,
        estimator: Any,
        param_grid: Any,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: Any = np.nan,
        return_train_score: bool = False,
        progress: bool | None = None,
    ) -> None:
        _store_arguments(**locals())

    def _candidates(self) -> ParameterGrid:
        return ParameterGrid(self.param_grid)


class FastRandomizedSearchCV(_SharingSearch, RandomizedSearchCV):
    """`RandomizedSearchCV`, with the same candidates for the same seed. See `FastGridSearchCV`."""

    def __init__(
        self,
        estimator: Any,
        param_distributions: Any,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: Any = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: Any = np.nan,
        return_train_score: bool = False,
        progress: bool | None = None,
    ) -> None:
        _store_arguments(**locals())

    def _candidates(self) -> ParameterSampler:
        return ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )


def _store_arguments(self: Any, **arguments: Any) -> None:
    vars(self).update(arguments)
