import json

import pytest

from fasttune.experiments.batch import gather, run_batch


def executed(folder, value, **parameters):
    """What papermill leaves of a notebook that showed one table."""
    table = {"table": "t", "keys": ["corpus", "size"], "columns": ["corpus", "size", "F1", "held"]}
    table["data"] = [[parameters["corpus"], 100, value, "yes"]]
    cells = [{}, {"outputs": [{}, {"metadata": {"fasttune": table}}]}]
    path = folder / f"{len(list(folder.iterdir()))}.ipynb"
    metadata = {"papermill": {"parameters": parameters | {"out": path.stem}}}
    path.write_text(json.dumps({"cells": cells, "metadata": metadata}))
    return path


@pytest.fixture
def runs(tmp_path):
    return [
        executed(tmp_path, base + 2 * seed, corpus=corpus, seed=seed, K=[1, 2])
        for corpus, base in {"a": 80, "b": 60}.items()
        for seed in range(3)
    ]


def test_seeds_are_averaged_with_students_interval(runs):
    assert gather(runs, "t").round(2).to_dict("list") == {
        "corpus": ["a", "b"], "size": [100, 100], "quantity": ["F1", "F1"], "runs": [3, 3],
        "mean": [82, 62], "low": [77.03, 57.03], "high": [86.97, 66.97],
    }  # fmt: skip


def test_corpora_are_averaged_too(runs):
    table = gather(runs, "t", over="corpus")
    assert table[["seed", "runs", "mean"]].to_numpy().tolist() == [
        [n, 2, 70 + 2 * n] for n in range(3)
    ]


def test_mistakes_are_named(runs, tmp_path):
    with pytest.raises(ValueError, match="It has: t"):
        gather(runs, "u")
    with pytest.raises(ValueError, match="not given 'folds'"):
        gather(runs, "t", over="folds")
    with pytest.raises(ValueError, match="count twice"):
        gather(runs + runs[:1], "t")
    with pytest.raises(ValueError, match="Unknown parameter seeds"):
        run_batch("experiment-1", {"seeds": [1, 2]}, out=tmp_path)
