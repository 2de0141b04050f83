"""`BanditSearchCV`: choosing a learner and its hyperparameters together."""

import warnings
from dataclasses import replace
from math import inf
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from fasttune.bandit.budget import Budget
from fasttune.bandit.model import Model
from fasttune.bandit.multilabel import fit_member
from fasttune.tables.columns import Columns
from fasttune.tables.encoders import Preparation
from fasttune.tables.labels import encode_labels


class BanditSearchCV(ClassifierMixin, BaseEstimator):
    """Share a time budget among learners, each tuned by its own SMAC, and blend the best trials.

    X is a table of any column types, an array, a sparse matrix or a list of texts. y is one
    label a row, or a matrix of 0 and 1 with a column for each label.

    Parameters
    ----------
    time_budget : float, default=60
        Seconds for all of `fit`, which returns within 10% + 1 s more.
    arms : None, "talk" or dict, default=None
        None suits the arms to the data. "talk" is the talk's six. A dict maps each name to
        `(learner, space)`, with a space as for `RandomizedSearchCV`, or to an `Arm`.
    policy : None, str or object, default=None
        A policy such as `MaxUCB()`, or one of the talk's variants, which brings its reward: "UCB1",
        "0.4-greedy", "0.6-greedy", "Softmax", "UCB1 E(Q)" or "Softmax E(Q)". None is `TimeShare()`.
    reward : {"best", "naive", "expected"} or None, default=None
        What a pull earns. None is the named variant's, or else "best".
    slice_seconds : float or None, default=None
        The length of a pull. None is one trial.
    max_trials : int or None, default=None
        Takes the place of `time_budget`. Each trial then costs 1 and they run one after another,
        so that a seed always gives the same trials and model.
    scoring : str, callable or None, default=None
        One scorer. None is accuracy, or micro F1 for a matrix of labels.
    cv : int, splitter, iterable or None, default=None
        None is five folds, of which a large table on a short budget uses only the first.
    ensemble : bool, default=True
        False predicts with the best single learner.
    encoder : str, path or None, default=None
        A pretrained sentence encoder, by its name on the Hugging Face hub or its folder. It adds
        arms for texts, and encodes each text once, off the clock. It needs the extra `encoder`.
    n_jobs : int or None, default=None
        Worker processes, each on one thread.
    random_state : int, RandomState or None, default=None
    progress : bool or None, default=None
        None shows a bar in a terminal or in Jupyter.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,); for a matrix of labels, its columns' names or numbers
    thresholds_ : for a matrix of labels, the probability at which each is given
    best_params_ : dict, the best single trial's arm under "learner", and its settings
    best_score_ : float, that trial's validation score, which as the best of many is optimistic
    history_ : DataFrame, each trial's arm, params, score, folds, cost, elapsed, status and cause
    model_ : the weighted learners that predict
    members_ : DataFrame, the arm, params and weight of each trial in the blend
    validation_rows_, validation_proba_ : the rows that chose the model, and its out-of-fold
        probabilities there. They can calibrate it, but not estimate its score.
    confidence_, task_ : the calibration and the label column from `fasttune.select`, or None
    interrupted_ : bool, whether Ctrl-C ended the search
    """

    def __init__(
        self,
        time_budget: float | None = 60,
        *,
        arms: Any = None,
        policy: Any = None,
        reward: str | None = None,
        slice_seconds: float | None = None,
        max_trials: int | None = None,
        scoring: Any = None,
        cv: Any = None,
        ensemble: bool = True,
        encoder: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.time_budget = time_budget
        self.arms = arms
        self.policy = policy
        self.reward = reward
        self.slice_seconds = slice_seconds
        self.max_trials = max_trials
        self.scoring = scoring
        self.cv = cv
        self.ensemble = ensemble
        self.encoder = encoder
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Search, and fit the result. Ctrl-C ends the search early and keeps the best so far."""
        budget = self._budget()
        # A saved model loads and predicts without any of this.
        from fasttune.bandit.folds import training_rows
        from fasttune.bandit.loop import plan_trials, read_texts, select
        from fasttune.compiling import Watcher

        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        n_workers = effective_n_jobs(self.n_jobs) if budget.is_timed else 1
        with Watcher(budget.clock.hold).listening():
            data = training_rows(
                X, *_two_or_more_classes(y), groups, self.cv, budget.planned_seconds, seed
            )
            trials = plan_trials(self, data, budget, seed)
            features, data = read_texts(self, trials, data)
            chosen = select(trials, data, n_workers, seed, self.progress)
        self._describe(data.columns, data.classes)
        self.model_ = Model(
            data.columns, chosen.members, chosen.class_weights, chosen.thresholds, features
        )
        self.members_ = pd.DataFrame(chosen.sources, columns=["arm", "params", "weight"])
        self.best_params_, self.best_score_ = chosen.best_params, chosen.best_score
        self.validation_rows_ = data.rows[trials.risk.rows[: len(chosen.proba)]]
        self.validation_proba_, self.confidence_, self.task_ = chosen.proba, None, None
        self.history_, self.interrupted_ = trials.history(), chosen.interrupted
        if chosen.interrupted:
            warnings.warn("Stopped early by Ctrl-C; the best model so far is kept.", stacklevel=2)
        for note in chosen.notes:
            warnings.warn(note, stacklevel=2)
        return self

    def refit(self, X: Any, y: Any) -> Self:
        """Fit the chosen learners on other rows, with no search and no time limit."""
        check_is_fitted(self)
        classes, numbers = _two_or_more_classes(y)
        if (numbers.ndim == 2) != hasattr(self, "thresholds_"):
            raise ValueError("refit needs a y of the same kind as fit's: a column, or a matrix.")
        columns, table = Columns.learn(X)
        if features := self.model_.text_features:
            features, table = features.learn(table)
        members = []
        for member in self.model_.members:
            preparation = Preparation.learn(member.preparation.kind, table, numbers)
            with warnings.catch_warnings(action="ignore"):
                new = fit_member(
                    member.unfitted(), preparation, preparation.apply(table, numbers), numbers
                )
            members.append(replace(new, weight=member.weight, temperature=member.temperature))
        weights = pd.Series(self.model_.class_weights, self.classes_)
        weights = weights.reindex(classes, fill_value=weights.max())
        if thresholds := self.model_.thresholds:  # A new label is treated as the rarest was.
            values = pd.Series(thresholds.values, self.classes_)
            values = values.reindex(classes, fill_value=values.min())
            thresholds = replace(thresholds, values=values.to_numpy())
        self.model_ = Model(columns, members, weights.to_numpy(), thresholds, features)
        self._describe(columns, classes)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """An array of shape (rows, classes). For a metric such as macro F1, rare classes weigh
        more in it than they are likely. For a matrix of labels, each has its own chance."""
        check_is_fitted(self)
        return self.model_.predict_proba(X)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's class or, after a fit on a matrix of labels, such a matrix."""
        check_is_fitted(self)
        if thresholds := self.model_.thresholds:
            return thresholds.give(self.predict_proba(X)).astype(int)
        return self.classes_[self.model_.likeliest(X)]

    @property
    def thresholds_(self) -> np.ndarray:
        if self.model_.thresholds is None:
            raise AttributeError("Only a search on a matrix of labels has thresholds_.")
        return self.model_.thresholds.values

    def _budget(self) -> Budget:
        if self.slice_seconds is not None:
            _seconds("slice_seconds", self.slice_seconds)
        if self.max_trials is None:
            return Budget(_seconds("time_budget", self.time_budget))
        if not (isinstance(self.max_trials, Integral) and self.max_trials > 0):
            raise ValueError(f"max_trials must be a positive integer, not {self.max_trials!r}.")
        return Budget(trials=int(self.max_trials))

    def _describe(self, columns: Columns, classes: np.ndarray) -> None:
        self.classes_, self.n_features_in_ = classes, columns.width
        self.__dict__.pop("feature_names_in_", None)
        if columns.layout == "named":
            self.feature_names_in_ = np.array([column.name for column in columns.columns], object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.classifier_tags.multi_label = True
        tags.non_deterministic = self.max_trials is None
        return tags


def _two_or_more_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    classes, numbers = encode_labels(y)
    if numbers.ndim == 2 and (numbers == numbers[:1]).all():
        raise ValueError("Every row of y has the same labels, so there is nothing to learn.")
    if len(classes) < 2:
        raise ValueError(f"y needs two classes or more, but has {len(classes)} class.")
    return classes, numbers


def _seconds(name: str, value: Any) -> float:
    if not (isinstance(value, Real) and 0 < float(value) < inf):
        raise ValueError(f"{name} must be a positive number of seconds, not {value!r}.")
    return float(value)
