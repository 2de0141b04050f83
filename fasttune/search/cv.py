"""scikit-learn's two searches, with the same results from shared work."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral, Real
from time import perf_counter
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

from fasttune.labels import refuse_missing_labels
from fasttune.progress import progress_bar
from fasttune.search.fitting import Problem, Split
from fasttune.search.folds import evaluate
from fasttune.search.jobs import Workers
from fasttune.search.plan import configured, plan
from fasttune.search.results import Outcome, Results
from fasttune.search.scoring import SINGLE, Scoring
from fasttune.search.text_folds import evaluate_texts, is_text_sweep
from fasttune.sweeps.protocol import Setting
from fasttune.text.classifier import BM25KNNClassifier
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
        if self._needs_plain_search(X, params):
            return super().fit(X, y, **params)  # type: ignore[misc]
        candidates = self._list_candidates()
        if isinstance(self.estimator, BM25KNNClassifier):  # Clearer than the splitter's errors.
            as_texts(X)
            refuse_missing_labels(y)
        scoring = Scoring(self.estimator, self.scoring, self.error_score)
        if scoring.is_multiple:
            self._check_refit(scoring.scorers)
        X, y = indexable(X, y)
        if get_config()["enable_metadata_routing"]:
            for_splitter, params = process_routing(self, "fit", **params).splitter.split, {}
        else:
            for_splitter = {"groups": params.pop("groups", None)}
        weights = params.get("sample_weight")
        if weights is not None and not scoring.takes_weights(self.estimator):
            weights = None
        sides = ("test", "train") if self.return_train_score else ("test",)
        splits = self._list_splits(X, y, for_splitter)
        results = Results(candidates, len(splits), self.error_score)
        problem = Problem(X, y, params, weights, scoring, sides)
        for outcome in self._run(problem, splits, candidates):
            results.add(outcome)
            if self.verbose > 1 and (outcome.error or sides[-1] in outcome.scores):
                for candidate in outcome.candidates:
                    print(results.describe(candidate, outcome.split, self.verbose > 2))
        results.report_failures()
        self._record(results, scoring, sides)
        if self.refit:
            self._refit(X, y, params)
        return self

    def _needs_plain_search(self, X: Any, params: dict[str, Any]) -> bool:
        """Whether to leave the search, or the refusal of a bad argument, to scikit-learn."""
        is_valid = (
            hasattr(self.estimator, "fit")
            and (self.error_score == "raise" or isinstance(self.error_score, Real))
            and (isinstance(self.refit, bool | np.bool_ | str) or callable(self.refit))
            and isinstance(self.return_train_score, bool | np.bool_)
            and isinstance(self.verbose, Integral | np.bool_)
        )
        config = get_config()
        if not is_valid or config["array_api_dispatch"]:
            return True
        # Callbacks expect to hear of every fit.
        if any(
            name.endswith("skl_callbacks")
            for name in vars(self) | getattr(self.estimator, "__dict__", {})
        ):
            return True
        if config["enable_metadata_routing"]:
            routed = process_routing(self, "fit", **params)
            if routed.estimator.fit or routed.scorer.score:
                return True
        # A precomputed kernel is cut along both axes, and a candidate may be what asks for one.
        shape: Any = getattr(X, "shape", ())
        choices = self._choices() if len(shape) == 2 and shape[0] == shape[1] else []
        return get_tags(self.estimator).input_tags.pairwise or any(map(_is_precomputed, choices))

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
                "For multi-metric scoring, the parameter refit must be set to a scorer key, a "
                f"callable or False, not {self.refit!r}."
            )

    def _list_splits(self, X: Any, y: Any, metadata: dict[str, Any]) -> list[Split]:
        splitter = check_cv(self.cv, y, classifier=is_classifier(self.estimator))
        pairs = splitter.split(X, y, **metadata)
        splits = [Split(i, *map(_row_numbers, pair)) for i, pair in enumerate(pairs)]
        if not splits or not all(len(split.test) for split in splits):
            raise ValueError("cv gave no splits, or a split with no test rows.")
        return splits

    def _run(
        self, problem: Problem, splits: list[Split], candidates: list[Setting]
    ) -> Iterator[Outcome]:
        groups = plan(self.estimator, candidates, problem.scoring, problem.fit_params)
        workers, n_fits = Workers(self.n_jobs, self.pre_dispatch), len(splits) * len(candidates)
        if self.verbose > 0:
            print(
                f"Fitting {len(splits)} folds for each of {len(candidates)} candidates, "
                f"totalling {n_fits} fits"
            )
        texts = [group for group in groups if is_text_sweep(group)]
        others = [group for group in groups if not is_text_sweep(group)]
        show = False if self.progress is None and self.verbose > 1 else self.progress
        with progress_bar(n_fits + 1e-3, "Tuning", show) as bar:  # Shares add up roughly.
            for outcome in evaluate(problem, splits, others, workers):
                bar.update(len(outcome.candidates))
                yield outcome
            yield from evaluate_texts(problem, splits, texts, workers, bar.update)

    def _record(self, results: Results, scoring: Scoring, sides: tuple[str, ...]) -> None:
        # A callable shows only by what it returns that it gives several metrics.
        returns_several = bool(results.named) and not scoring.needs_only_predictions
        self.multimetric_ = scoring.is_multiple or returns_several
        metrics = list(results.named if returns_several else scoring.scorers)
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

    def _refit(self, X: Any, y: Any, fit_params: dict[str, Any]) -> None:
        started, model = perf_counter(), configured(self.estimator, self.best_params_)
        model.fit(*((X,) if y is None else (X, y)), **fit_params)
        self.best_estimator_, self.refit_time_ = model, perf_counter() - started
        if hasattr(model, "feature_names_in_"):
            self.feature_names_in_ = model.feature_names_in_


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
