import json

import nbformat
import numpy as np
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from fasttune.experiments import runner


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    cells = [
        new_code_cell(
            "measure = False\nout = None\nsizes = None", metadata={"tags": ["parameters"]}
        ),
        new_code_cell("print(measure, sum(sizes or [1]))"),
    ]
    metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "fasttune": {"minutes": {"quick": 2, "paper": 300}},
    }
    (tmp_path / "notebooks").mkdir()
    nbformat.write(
        new_notebook(cells=cells, metadata=metadata), tmp_path / "notebooks/11-sum.ipynb"
    )
    monkeypatch.setattr(runner, "PROJECT", tmp_path)
    monkeypatch.setattr(runner, "NOTEBOOKS", tmp_path / "notebooks")


def test_the_time_is_said_first_and_parameters_keep_their_types(tmp_path):
    said = []
    sizes = {"sizes": (np.int64(2), 3)}
    (done,) = runner.reproduce([], "paper", tmp_path / "out", sizes, say=said.append)
    assert "about 5 hours" in said[0]
    assert json.loads(done.read_bytes())["cells"][-1]["outputs"][0]["text"] == ["True 5\n"]


def test_a_failing_notebook_is_named_with_its_error(tmp_path):
    with pytest.raises(ValueError, match="sum stopped with TypeError"):
        runner.reproduce(["sum"], out=tmp_path / "out", parameters={"sizes": "many"})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameters": {"size": 1}}, "Unknown parameter size. Choose from: measure, out, sizes"),
        ({"names": ["product"]}, "Choose from: sum"),
        ({"profile": "long"}, "profile must be"),
        ({"out": "."}, "holds the original notebooks"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        runner.reproduce(**options)
    assert [path.name for path in tmp_path.iterdir()] == ["notebooks"]
