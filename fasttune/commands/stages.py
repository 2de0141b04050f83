"""`tune`'s search, in stages.

Each kind of term, and each `focus`, costs a walk of its own through the index, so trying them with
all other values would take many times as long. Early stages settle them at one k1 and b.
"""

import logging
import math
from itertools import chain
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import ParameterGrid

from fasttune.commands.grid import Grid, kinds_of_term, without_repeats
from fasttune.commands.stopwatch import timed_step
from fasttune.commands.training import TrainingRun
from fasttune.options import option
from fasttune.search.cv import FastGridSearchCV
from fasttune.tables.grams import count_grams
from fasttune.tables.splits import Split, redeal_folds, sample_rows
from fasttune.tables.tokens import sort_rows
from fasttune.text.classifier import BM25KNNClassifier
from fasttune.wording import count, quoted

_COUNTING = ("analyzer", "ngram_range")
_SINGLE_WORDS = {"analyzer": "word", "ngram_range": (1, 1)}
# Until a parameter is searched, it takes the grid's values that are nearest to these.
_EARLY_VALUES: Grid = {"k1": [2], "b": [0.9], "n_neighbors": [1, 5, 9, 17, 31], "focus": [1]}
_EARLY_ROWS = 4_000  # An early stage scores about so many rows at most,
_LAST_ROWS = 50_000  # and the last stage so many.
_REPEATED_ROWS = 6_000  # Folds are dealt again while they score no more rows than this in all.
_MOST_REPEATS = 100
_LONG_TEXT = 25  # distinct words, on average
log = logging.getLogger("fasttune")


class Tuning(NamedTuple):
    """What the search chose, and on what evidence."""

    best_params: dict[str, Any]
    score: float
    untuned_score: float  # in the same folds
    counts: sparse.csr_array  # of the chosen terms, for predicting training rows by each other
    search: FastGridSearchCV  # the last stage
    results: pd.DataFrame  # a row for each setting of each stage, the chosen one first
    early_stages: pd.DataFrame | None  # stage, parameter, value, score, is_chosen
    searched: str
    notes: list[str]


def check_repeats(repeats: int | None, time: str | None) -> None:
    """Refuse a number of repeats that cannot be had."""
    if repeats is None:
        return
    if not (isinstance(repeats, Integral) and 1 <= repeats <= _MOST_REPEATS):
        raise ValueError(
            f"{option('repeats')} must be from 1 to {_MOST_REPEATS}, not {quoted(repeats)}."
        )
    if time is not None and repeats > 1:
        raise ValueError(
            f"With {option('time')} the folds follow the dates, so they cannot be dealt again. "
            f"Leave out {option('repeats')}."
        )


class StagedSearch:
    """Chooses a setting on the training rows alone."""

    def __init__(
        self,
        training: TrainingRun,
        grid: Grid,
        stop_words: str | None,
        repeats: int | None,
        seed: int,
        n_jobs: int | None,
    ) -> None:
        self.training, self.stop_words, self.seed, self.n_jobs = training, stop_words, seed, n_jobs
        self.labels = training.examples.labels[training.plan.train]
        self.words = training.counts[training.plan.train]
        self.are_texts_long = self.words.nnz > _LONG_TEXT * len(self.labels)
        self.kinds = kinds_of_term(grid, self.are_texts_long)
        self.grid = {name: values for name, values in grid.items() if name not in _COUNTING}
        self.repeats, self.deals = repeats, self._deal(repeats or self._usual_repeats())
        self.tables: list[pd.DataFrame] = []  # one for each stage so far, best first
        self.choices: list[tuple[int, str, str, float, bool]] = []
        self.notes: list[str] = []

    def run(self) -> Tuning:
        """Choose the terms, then `focus` and `variant`, then the rest."""
        rows, held_out = count(len(self.labels), "row"), len(self.training.plan.test)
        log.info("Tuning on %s; %s more are held out.", rows, f"{held_out:,}")
        early = self.grid | {n: _nearest(self.grid[n], near) for n, near in _EARLY_VALUES.items()}
        kind, counts = self._choose_terms(early | {"variant": self.grid["variant"][:1]})
        settled = self._choose_weighting(early | {"focus": self.grid["focus"]}, kind, counts)
        if self.are_texts_long and kind["analyzer"] != "word" and not self.repeats:
            del self.deals[1:]  # One deal of these already costs as much as several of words.
        grid, folds = self.grid | settled, self._last_folds()

        self._announce("the rest" if self.tables else "the grid", _size(grid), folds)
        search = self._search(counts, grid, folds)
        table = _table(search, kind, grid)
        self._record(table)
        chosen, results = (
            search.best_params_ | kind,
            pd.concat(self.tables[::-1], ignore_index=True),
        )

        defaults = BM25KNNClassifier().get_params()
        untuned = self._search(self.words, {name: [defaults[name]] for name in grid}, folds)
        columns = ["stage", "parameter", "value", "score", "is_chosen"]
        searched = f"{count(len(results), 'setting')} in {count(len(self.deals[0]), 'fold')}"
        return Tuning(
            {name: chosen[name] for name in table if name in chosen},
            float(search.best_score_),
            float(untuned.best_score_),
            counts,
            search,
            results,
            pd.DataFrame(self.choices, columns=columns) if self.choices else None,
            searched + f", dealt {len(self.deals)} times" * (len(self.deals) > 1),
            self.notes,
        )

    def _choose_terms(self, grid: Grid) -> tuple[dict[str, Any], sparse.csr_array]:
        if len(self.kinds) == 1:
            return self.kinds[0], self._count(self.kinds[0])
        folds, parts, leading = self._early_folds(), [], -math.inf
        self._announce("the terms", _size(grid) * len(self.kinds), folds)
        for kind in self.kinds:
            counts = self._count(kind)
            parts.append(_table(self._search(counts, grid, folds), kind, grid))
            if (score := parts[-1]["mean_score"].max()) > leading:
                leading, leader = score, (kind, counts)
        table = self._record(pd.concat(parts, ignore_index=True))
        self._list_choice("terms", table["analyzer"].combine(table["ngram_range"], _name_terms))
        return leader

    def _choose_weighting(self, grid: Grid, kind: dict[str, Any], counts: Any) -> Grid:
        if not (names := [name for name in ("focus", "variant") if len(grid[name]) > 1]):
            return {}
        folds = self._early_folds()
        self._announce(" and ".join(names), _size(grid), folds)
        table = self._record(_table(self._search(counts, grid, folds), kind, grid))
        for name in names:
            self._list_choice(name, table[name].astype(str).str.removesuffix(".0"))
        return {name: table[name].head(1).tolist() for name in names}

    def _count(self, kind: dict[str, Any]) -> sparse.csr_array:
        """The training rows' terms. The search needs no spellings."""
        if kind == _SINGLE_WORDS:
            return self.words
        every = self.training.examples.texts or []
        texts = [every[row] for row in self.training.plan.train.tolist()]
        counts = timed_step("Counting terms", _count_for_folds, texts, kind, self.stop_words)
        if not counts.nnz:
            raise ValueError(f"No text is long enough for terms of {_name_terms(**kind)}.")
        return counts

    def _search(self, counts: Any, grid: Grid, folds: list[Split]) -> FastGridSearchCV:
        return FastGridSearchCV(
            BM25KNNClassifier(),
            without_repeats(grid),
            scoring=self.training.held_out.scoring,
            cv=folds,
            refit=False,
            n_jobs=self.n_jobs,
            error_score="raise",
        ).fit(counts, self.labels)

    def _announce(self, what: str, n_settings: int, folds: list[Split]) -> None:
        size = f"{count(n_settings, 'setting')} in {count(len(folds), 'fold')}"
        log.info("Stage %d, %s: %s.", len(self.tables) + 1, what, size)

    def _record(self, table: pd.DataFrame) -> pd.DataFrame:
        """Keep a stage's results, best first. Those of earlier stages now rank after them."""
        for earlier in self.tables:
            earlier["rank"] += len(table)
        ranks = table["mean_score"].rank(method="min", ascending=False).astype(int)
        ranked = pd.DataFrame({"rank": ranks, "stage": len(self.tables) + 1}).join(table)
        self.tables.append(ranked.sort_values("rank", kind="stable"))
        return self.tables[-1]

    def _list_choice(self, name: str, values: pd.Series) -> None:
        """Keep for the report the best score with each value, in the stage that just ended."""
        best = self.tables[-1]["mean_score"].groupby(values, sort=False).max()
        for place, (value, score) in enumerate(best.items()):
            self.choices.append((len(self.tables), name, str(value), score, place == 0))

    def _usual_repeats(self) -> int:
        if self.training.examples.times is not None:
            return 1
        return min(_REPEATED_ROWS // len(self.labels), 2 if self.are_texts_long else 3)

    def _deal(self, repeats: int) -> list[list[Split]]:
        """The plan's folds, and further deals of the same rows."""
        plan, examples = self.training.plan, self.training.examples
        random, deals = np.random.default_rng([self.seed, 1]), [plan.folds]
        for _ in range(repeats - 1):
            folds = redeal_folds(plan, examples.labels, random)
            sizes = np.array([examples.sizes(plan.train[rows]) for fold in folds for rows in fold])
            # With few groups, a deal may leave a fold without the rows that its score needs.
            if sizes.all() if self.training.held_out.every_class else sizes[::2].any(axis=1).all():
                deals.append(folds)
        return deals

    def _early_folds(self) -> list[Split]:
        """Folds that score up to `_EARLY_ROWS`, or a sample of the first if that has more."""
        fitted, scored = self.deals[0][0]
        if len(scored) > _EARLY_ROWS:
            return [(fitted, sample_rows(scored, self.labels, _EARLY_ROWS, self.seed))]
        affordable = math.ceil(len(self.deals[0]) * (0.6 if self.are_texts_long else 2))
        return [*chain(*self.deals)][: min(affordable, round(_EARLY_ROWS / len(scored)))]

    def _last_folds(self) -> list[Split]:
        folds, share = [*chain(*self.deals)], _LAST_ROWS / len(self.labels)
        if share > 0.9:
            return folds
        self.notes.append(
            f"To save time, the search scored each fold on a random {share:.0%} of its rows. "
            "Each model still learnt from all the rows of the other folds."
        )
        return [
            (a, sample_rows(b, self.labels, math.ceil(share * len(b)), self.seed)) for a, b in folds
        ]


def _count_for_folds(texts: list[str], kind: dict[str, Any], stop_words: str | None) -> Any:
    """Counts that give the same similarity between any two of the texts, in far fewer columns.

    Most n-grams occur in one text, where they add only to its length, so each text's become one
    term. The commonest terms come first, where they share the cache.
    """
    counts, _ = count_grams(texts, **kind, stop_words=stop_words)
    df = np.bincount(counts.indices)
    shared = np.flatnonzero(df > 1)
    column_of = np.full(len(df), -1, np.int32)
    column_of[shared[np.argsort(-df[shared], kind="stable")]] = np.arange(len(shared))
    own = np.arange(len(shared), len(shared) + len(texts), dtype=np.int32)
    columns = column_of[counts.indices]
    np.copyto(columns, own.repeat(np.diff(counts.indptr)), where=columns < 0)
    shape = len(texts), len(shared) + len(texts)
    return sort_rows(sparse.csr_array((counts.data, columns, counts.indptr), shape=shape))


def _nearest(values: list[Any], targets: list[Any]) -> list[Any]:
    return sorted({values[np.abs(np.subtract(values, target)).argmin()] for target in targets})


def _size(grid: Grid) -> int:
    return len(ParameterGrid(without_repeats(grid)))


def _table(search: FastGridSearchCV, kind: dict[str, Any], grid: Grid) -> pd.DataFrame:
    """One row for each setting, in the search's order."""
    results, scores = search.cv_results_, search.cv_results_["mean_test_score"]
    settings = pd.DataFrame({name: np.asarray(results[f"param_{name}"]) for name in grid})
    columns: dict[str, Any] = {name: [value] * len(settings) for name, value in kind.items()}
    columns |= {"mean_score": scores, "std_score": results["std_test_score"]}
    columns |= {f"fold_{i + 1}": results[f"split{i}_test_score"] for i in range(search.n_splits_)}
    return settings.join(pd.DataFrame(columns))


def _name_terms(analyzer: str, ngram_range: tuple[int, int]) -> str:
    """Such as "1 to 2 words"."""
    least, most = ngram_range
    size = f"{least} to " * (least < most) + count(
        most, "word" if analyzer == "word" else "character"
    )
    return size + " within a word" * (analyzer == "char_wb")
