"""Evaluating BM25-kNN: tokenise once for all splits, and share each split's index among workers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from time import perf_counter
from typing import NamedTuple

import numpy as np

from fasttune.metrics.counted import Metric, Tally
from fasttune.search.fitting import Problem, Split
from fasttune.search.folds import evaluate
from fasttune.search.jobs import Job, Workers
from fasttune.search.plan import Group, configured, identity
from fasttune.search.results import Outcome
from fasttune.sweeps.bm25 import lay_out
from fasttune.text.classifier import BM25KNNClassifier, check_parameters, find_winners
from fasttune.text.index import Documents, as_documents, build_index, take
from fasttune.text.neighbors import Searcher
from fasttune.text.votes import Ballots

# A job is small enough to end soon after Ctrl-C, and to return its predictions in a few megabytes.
_STEPS_PER_JOB = 2**28
_PREDICTIONS_PER_JOB = 2**20


class _Part(NamedTuple):
    """Some of the rows on one side of a split."""

    split: Split
    side: str
    rows: np.ndarray
    is_last: bool
    build_time: float


def is_text_sweep(group: Group) -> bool:
    """Whether the group sweeps BM25-kNN on the search's own X."""
    return group.sweep is not None and not group.prefix and type(group.learner) is BM25KNNClassifier


def evaluate_texts(
    problem: Problem,
    splits: list[Split],
    groups: list[Group],
    workers: Workers,
    advance: Callable[[float], None],
) -> Iterator[Outcome]:
    """An outcome for every candidate on every split; `advance` hears of each share of one."""
    counted_by: dict[object, BM25KNNClassifier] = {}
    for group in groups:
        started, candidates = perf_counter(), list(group.settings)
        learner = configured(group.learner, group.settings[candidates[0]])
        way = identity(group.learner.tokenizer), identity(group.learner.stop_words)
        try:
            check_parameters(learner.get_params())
            if way not in counted_by:
                # Words of other splits get no weight, so counting them here leaks nothing.
                counted_by[way] = learner.fit(problem.X, problem.y, **problem.fit_params)
        except Exception:
            yield from (problem.failure(candidates, split.number, started) for split in splits)
            continue
        model = counted_by[way]
        metrics = problem.scoring.counted(learner, model.classes_)
        if len(metrics) == len(problem.scoring.scorers):
            yield from _count(problem, splits, group, model, metrics, workers, advance)
        else:
            on_counts = replace(problem, X=model.counts_)
            for outcome in evaluate(on_counts, splits, [group], workers, prefer="threads"):
                advance(len(outcome.candidates))
                yield outcome


def _count(
    problem: Problem,
    splits: list[Split],
    group: Group,
    model: BM25KNNClassifier,
    metrics: dict[str, Metric],
    workers: Workers,
    advance: Callable[[float], None],
) -> Iterator[Outcome]:
    candidates, documents = list(group.settings), as_documents(model.counts_)
    k1, b, ballots = lay_out(list(group.settings.values()))
    failures = []

    def jobs() -> Iterator[Job]:
        for split in splits:
            started = perf_counter()
            try:
                index = build_index(take(documents, split.train), group.learner.idf)
            except ValueError:
                failures.append(problem.failure(candidates, split.number, started))
                continue
            searcher = Searcher.build(index, k1, b, int(ballots.n_neighbors.max()))
            labels, build_time = model.labels_[split.train], perf_counter() - started
            for side in problem.sides:
                parts = _divide(getattr(split, side), searcher, len(candidates), workers.size)
                for rows in parts:
                    part = _Part(split, side, rows, rows is parts[-1], build_time)
                    yield Job(part, _predict, (searcher, labels, ballots, take(documents, rows)))

    tally, seconds = None, 0.0
    for part, (winners, took) in workers.run(jobs(), prefer="threads"):
        tally = tally or Tally(len(model.classes_), len(candidates))
        tally.add(winners, model.labels_[part.rows])
        seconds += took
        scored = sum(len(getattr(part.split, side)) for side in problem.sides)
        advance(len(candidates) * len(part.rows) / scored)
        if part.is_last:
            scores = {part.side: {name: tally.score(metric) for name, metric in metrics.items()}}
            times = (part.build_time, seconds) if part.side == "test" else (0.0, 0.0)
            yield Outcome(candidates, part.split.number, scores, *times)
            tally, seconds = None, 0.0
    yield from failures


def _divide(
    rows: np.ndarray, searcher: Searcher, n_candidates: int, n_workers: int
) -> list[np.ndarray]:
    df, n_documents = searcher.index.df.astype(np.float64), len(searcher.index.relative_lengths)
    typical_postings = np.square(df).sum() / n_documents
    listing = (searcher.n_neighbors + 30) * searcher.n_neighbors * len(searcher.points.k1) / 4
    steps = len(rows) * (typical_postings + n_documents + listing)
    n_parts = max(steps / _STEPS_PER_JOB, len(rows) * n_candidates / _PREDICTIONS_PER_JOB)
    # Equal parts, as many for each worker, so that none idles at the end.
    return np.array_split(rows, min(n_workers * int(np.ceil(n_parts / n_workers)), len(rows)))


def _predict(
    searcher: Searcher, labels: np.ndarray, ballots: Ballots, queries: Documents
) -> tuple[np.ndarray, float]:
    started = perf_counter()
    return find_winners(searcher, labels, ballots, queries), perf_counter() - started
