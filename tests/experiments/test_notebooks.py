"""Every notebook: as committed under nbval, and measuring with tiny parameters under papermill."""

import json
import re
import subprocess
import sys

import pytest

from fasttune.experiments.runner import find_notebooks, reproduce, settings, short_name

each_notebook = pytest.mark.parametrize("notebook", find_notebooks(), ids=short_name)


def code_cells(notebook):
    return [c for c in json.loads(notebook.read_bytes())["cells"] if c["cell_type"] == "code"]


@pytest.fixture
def no_data_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("FASTTUNE_DATA", str(tmp_path / "empty"))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.chdir(tmp_path)


@each_notebook
def test_is_committed_executed_and_without_traces(notebook):
    cells = code_cells(notebook)
    assert [c["execution_count"] for c in cells] == list(range(1, len(cells) + 1))
    assert sum("parameters" in c["metadata"].get("tags", []) for c in cells) == 1
    assert "tiny" in settings(notebook)
    text = re.sub(r'"image/png": ".*"', "", notebook.read_text(encoding="utf-8"))
    assert not re.search(r'"papermill":|iopub\.|site-packages|/(home|tmp|work|Users)/', text)


@each_notebook
def test_outputs_are_as_committed(notebook, no_data_folder):
    command = [sys.executable, "-m", "pytest", "--nbval", "-q", "-p", "no:cacheprovider", notebook]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@each_notebook
def test_runs_with_tiny_parameters(notebook, no_data_folder, tmp_path):
    tiny = settings(notebook)["tiny"]
    (executed,) = reproduce([notebook.name], "quick", tmp_path / "out", tiny)
    assert all(cell["execution_count"] for cell in code_cells(executed))
    assert "Redrawn from" not in executed.read_text(encoding="utf-8") or tiny["measure"] is False
