"""From `BanditSearchCV`'s arguments to rows, splits, arms and a policy."""

from collections.abc import Mapping
from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import _safe_indexing, indexable

from fasttune.bandit.arm import Arm
from fasttune.bandit.default_arms import table_arms, text_arms
from fasttune.bandit.folds import Split, sample_rows, stratified_splits
from fasttune.bandit.play import REWARDS, Bandit
from fasttune.bandit.policies import TALK_VARIANTS, TimeShare
from fasttune.bandit.racing import Race
from fasttune.bandit.smac import SMAC
from fasttune.bandit.space import Space
from fasttune.bandit.talk_arms import talk_arms
from fasttune.labels import number_classes
from fasttune.tables.columns import Columns, Table
from fasttune.tables.encoders import PREPARATIONS

_FOLDS = 5
_CELLS_A_SECOND = 500_000  # Beyond this, not even one trial of each arm would end.
_ALWAYS_USED_ROWS = 50_000
_RARE_ROWS = 100
_SLACK = 0.5  # See `Race`. The talk's SMAC has none.


class Data(NamedTuple):
    columns: Columns
    table: Table
    classes: np.ndarray
    y: np.ndarray  # class numbers
    rows: np.ndarray  # those of X that are used
    splits: list[Split]
    is_untied: bool  # whether any row may validate a model that was fitted on any other
    notes: list[str]


def two_or_more_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    classes, numbers = number_classes(y)
    if len(classes) < 2:
        raise ValueError(f"y needs two classes or more, but has {len(classes)} class.")
    return classes, numbers


def read(X: Any, y: Any, groups: Any, cv: Any, seconds: float, seed: int) -> Data:
    classes, y = two_or_more_classes(y)
    if not isinstance(X, str | bytes):
        X, y, groups = indexable(X, y, groups)
    rows, notes = np.arange(len(y)), []
    most = max(_ALWAYS_USED_ROWS, int(_CELLS_A_SECOND * seconds / _width(X)))
    if cv is None and len(y) > most:
        rows = sample_rows(y, most, seed)
        notes.append(f"The time budget is enough for only {len(rows):,} of the {len(y):,} rows.")
        X, y = _safe_indexing(X, rows), y[rows]
        groups = None if groups is None else _safe_indexing(groups, rows)
    columns, table = Columns.learn(X)
    splits = _split(X, y, groups, cv, seconds, seed)
    return Data(columns, table, classes, y, rows, splits, cv is None and groups is None, notes)


def _width(X: Any) -> float:
    if sparse.issparse(X):
        return X.nnz / X.shape[0] + 1
    return max(X.shape[1], 1) if len(getattr(X, "shape", ())) == 2 else 30  # A text's words.


def _split(X: Any, y: np.ndarray, groups: Any, cv: Any, seconds: float, seed: int) -> list[Split]:
    if groups is not None and (cv is None or isinstance(cv, int | np.integer)):
        n_folds = min(_FOLDS, len(set(groups))) if cv is None else cv
        splits = list(GroupKFold(n_folds, shuffle=True, random_state=seed).split(X, y, groups))
    elif cv is None:
        splits = stratified_splits(y, _FOLDS, seed)
    else:
        splits = list(check_cv(cv, y, classifier=True).split(X, y, groups))
    if cv is None:
        splits = splits[: ceil(_rows_to_validate(y, seconds) / len(splits[0][1]))]
    every = np.arange(len(y))
    if not splits or not all(len(every[part]) for split in splits for part in split):
        raise ValueError("cv gave no splits, or a split with no rows on one side.")
    return [(every[train], every[valid]) for train, valid in splits]


def _rows_to_validate(y: np.ndarray, seconds: float) -> float:
    """Past so many, more trials are worth more than more folds.

    A rare class calls for more, or a long search would be choosing on a handful of its rows.
    """
    to_see_the_rarest = _RARE_ROWS * len(y) / np.unique(y, return_counts=True)[1].min()
    return max(600 * seconds**0.5, min(to_see_the_rarest, 600 * seconds))


def choose_arms(given: Any, data: Data, seconds: float) -> dict[str, Arm]:
    if given is None and data.columns.is_text:
        arms = text_arms()
    elif given is None:
        arms = table_arms(data.table, len(data.classes), seconds)
    elif given == "talk":
        arms = talk_arms()
    elif isinstance(given, Mapping) and given:
        arms = {name: _as_arm(name, arm) for name, arm in given.items()}
    else:
        raise ValueError(f"arms must be None, 'talk' or a dict of arms, not {given!r}.")
    return {
        n: replace(arm, out_of_bag=arm.out_of_bag and data.is_untied) for n, arm in arms.items()
    }


def _as_arm(name: str, given: Any) -> Arm:
    arm = Arm(*given) if isinstance(given, tuple | list) and len(given) == 2 else given
    if not isinstance(arm, Arm) or not hasattr(arm.learner, "get_params"):
        raise ValueError(f"The arm {name!r} must be a pair of a learner and a space, or an Arm.")
    if arm.preparation not in PREPARATIONS:
        raise ValueError(f"The arm {name!r} needs a preparation from {', '.join(PREPARATIONS)}.")
    space = Space(arm.space)
    for point in space.sample(4 * len(space.branches), np.random.default_rng(0)):
        arm.learner_at(space.decode(point) | arm.variants()[0], 0)  # Names a misspelt parameter.
    return arm


def make_races(arms: Mapping[str, Arm], n_folds: int, strict: bool, seed: int) -> dict[str, Race]:
    return {
        name: Race(
            SMAC(Space(arm.space), np.random.default_rng([seed, number]), arm.first),
            n_folds,
            np.inf if arm.out_of_bag else 0 if strict else _SLACK,  # One fit gives every fold.
        )
        for number, (name, arm) in enumerate(arms.items())
    }


def make_bandit(
    arms: Mapping[str, Arm],
    policy: Any,
    reward: str | None,
    slice_seconds: float | None,
    max_risk: float,
    seed: int,
) -> Bandit:
    usual = "best"
    if isinstance(policy, str) and policy in TALK_VARIANTS:
        policy, usual = TALK_VARIANTS[policy]
    if policy is not None and (isinstance(policy, type) or not hasattr(policy, "choose")):
        raise ValueError(
            f"policy must be an object with a method choose, or one of {', '.join(TALK_VARIANTS)}."
        )
    if reward not in (None, *REWARDS):
        raise ValueError(f"reward must be one of {', '.join(REWARDS)}, not {reward!r}.")
    return Bandit(arms, policy or TimeShare(), reward or usual, slice_seconds, max_risk, seed)
