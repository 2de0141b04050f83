"""The searches on a real Dask cluster of separate processes."""

import os
import signal

import numpy as np
import pytest
from joblib import parallel_config
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier

from fasttune import BM25KNNClassifier, FastGridSearchCV, load_dataset
from fasttune.metrics import blocks
from fasttune.sweeps import bm25
from fasttune.text.neighbors import Searcher

distributed = pytest.importorskip("distributed")
GRID = {"k1": [0.5, 1.2, 3], "b": [0, 0.5, 1], "n_neighbors": [1, 5, 21]}


@pytest.fixture(scope="module")
def corpus():
    bbc = load_dataset("bbc")
    return bbc.data[::3], bbc.target[::3]


@pytest.fixture
def client(monkeypatch):
    monkeypatch.setattr(bm25, "_PREDICTIONS_PER_JOB", 27 * 20)  # Many jobs for each fold.
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as connected,
    ):
        yield connected


def scores(learner, grid, data, backend, **options):
    with parallel_config(backend=backend):
        search = FastGridSearchCV(learner, grid, n_jobs=2, **options).fit(*data)
    return np.array([search.cv_results_[f"split{i}_test_score"] for i in range(5)])


def test_a_cluster_gives_the_same_scores_and_gets_each_index_once(client, corpus, monkeypatch):
    sent = []

    def counting(searcher):
        sent.append(searcher)
        return vars(searcher)

    monkeypatch.setattr(Searcher, "__getstate__", counting, raising=False)
    remote = scores(BM25KNNClassifier(), GRID, corpus, "dask")
    assert client.cluster.scheduler.n_tasks > 10
    assert len(sent) == 5
    assert (remote == scores(BM25KNNClassifier(), GRID, corpus, "threading")).all()
    for learner, grid, data, scoring in [
        (BM25KNNClassifier(), GRID, corpus, "neg_log_loss"),
        (
            RandomForestClassifier(random_state=0),
            {"n_estimators": [2, 5]},
            load_wine(return_X_y=True),
            None,
        ),
    ]:
        both = [scores(learner, grid, data, b, scoring=scoring) for b in ("dask", "threading")]
        assert (both[0] == both[1]).all()


def test_a_cluster_of_one_thread_is_used(client, corpus):
    client.retire_workers([min(client.nthreads())])
    assert sum(client.nthreads().values()) == 1
    scores(BM25KNNClassifier(), GRID, corpus, "dask")
    assert client.cluster.scheduler.n_tasks > 10


def test_a_worker_that_is_killed_midway_changes_nothing(client, corpus, monkeypatch):
    expected = scores(BM25KNNClassifier(), GRID, corpus, "threading")
    workers, add, added = list(client.run(os.getpid).values()), blocks.count_block, []

    def add_and_kill(*arguments):
        added.append(add(*arguments))
        if len(added) == 10:
            os.kill(workers[0], signal.SIGKILL)

    monkeypatch.setattr(blocks, "count_block", add_and_kill)
    assert (scores(BM25KNNClassifier(), GRID, corpus, "dask") == expected).all()
    assert len(added) > 20
    assert workers[0] not in client.run(os.getpid).values()
