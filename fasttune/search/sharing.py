"""The table `sharing_`: which candidates shared which work, and why the others did not."""

from collections import defaultdict
from itertools import filterfalse
from typing import NamedTuple

import pandas as pd

from fasttune.search.evaluate import Evaluated
from fasttune.search.plan import Branch

_COLUMNS = ["candidates", "splits", "learner", "swept", "shared", "note"]


class _Way(NamedTuple):
    """How some candidates were run. Those that shared a pass are kept apart from others."""

    learner: str
    swept: bool
    shared: str
    note: str
    branch: int | None


def sharing_table(branches: list[Branch], passes: list[Evaluated]) -> pd.DataFrame:
    """A row for each group that a sweep covered, and for each reason for fitting one by one."""
    ran = defaultdict[_Way, dict[int, list[int]]](lambda: defaultdict(list))
    for split, number, steps, done in passes:
        branch = branches[number]
        learner = type(branch.group.learner).__name__
        shared, declined = [f"step {name}" for name in dict.fromkeys(steps)], done.declined
        for twin, place in done.twins.items():
            if done.candidates[place] in declined:
                declined = declined | {twin: declined[done.candidates[place]]}
        for candidate, reason in declined.items():
            ran[_Way(learner, False, ", ".join(shared), reason, None)][split].append(candidate)
        if done.is_swept:
            shared += sorted(next(iter(branch.group.settings.values())))
        together = number if done.is_swept or done.twins else None
        way = _Way(learner, done.is_swept, ", ".join(shared), done.note, together)
        ran[way][split] += filterfalse(declined.__contains__, done.all_candidates)
    rows = []
    for way, by_split in ran.items():
        splits_of = defaultdict[tuple[int, ...], list[int]](list)
        for split, candidates in sorted(by_split.items()):
            splits_of[tuple(sorted(candidates))].append(split)
        rows += [(list(own), splits, *way[:4]) for own, splits in splits_of.items() if own]
    return pd.DataFrame(sorted(rows, key=lambda row: (row[0][0], row[1])), columns=_COLUMNS)


def nothing_shared(learner: str, n_candidates: int, n_splits: int, reason: str) -> pd.DataFrame:
    """The table of a search that was left to scikit-learn."""
    row = list(range(n_candidates)), list(range(n_splits)), learner, False, "", reason
    return pd.DataFrame([row], columns=_COLUMNS)
