"""Every notebook: as committed under nbval, and under papermill with parameters drawn at random.

A notebook's metadata holds its parameters for these tests: see `runner.settings`.
"""

import asyncio
import json
import math
import os
import random
import re
import shutil
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import papermill
import pytest
from jupyter_client import KernelManager
from nbformat.sign import MemorySignatureStore, NotebookNotary
from traitlets.config.loader import PyFileConfigLoader

from fasttune.experiments.runner import find_notebooks, reproduce, settings, short_name

N_SETS = 3
each_notebook = pytest.mark.parametrize("notebook", find_notebooks(), ids=short_name)


def drawn_sets(notebook):
    """Each parameter goes through its choices in an order of its own, so no two sets are alike."""
    rng, own = random.Random(short_name(notebook)), settings(notebook)
    orders = {name: rng.sample(each, len(each)) for name, each in own.get("choices", {}).items()}
    for turn in range(min(N_SETS, max(map(len, orders.values()), default=1))):
        yield own["tiny"] | {name: order[turn % len(order)] for name, order in orders.items()}


def code_cells(notebook):
    return [c for c in json.loads(notebook.read_bytes())["cells"] if c["cell_type"] == "code"]


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """No data set is at hand, a download stops at a closed local port, and figures show inline."""
    own = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = {
            "https_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "no_proxy": "127.0.0.1",
        }
        yield own | proxy | {"FASTTUNE_DATA": str(tmp_path_factory.mktemp("no-data"))}


class SharedKernel(KernelManager):
    """Importing the libraries costs more than a tiny run, so papermill's runs share a kernel."""

    def client(self, **options):
        self.close_client()
        self.open_client = super().client(**options)
        return self.open_client

    def close_client(self):
        if client := vars(self).pop("open_client", None):
            client.stop_channels()

    def forget(self, inline_formats):
        client = self.client()
        client.start_channels()
        lines = [
            "__import__('matplotlib.pyplot').pyplot.close('all')",
            f"%config InlineBackend.figure_formats = {inline_formats}",
            "%reset -f",
        ]
        client.execute("\n".join(lines), reply=True)


@pytest.fixture(scope="module")
def kernel(environment, tmp_path_factory):
    shared = SharedKernel(transport_encryption="auto")
    shared.folder = tmp_path_factory.mktemp("kernel")
    shared.start_kernel(env=environment, cwd=shared.folder)
    yield shared
    shared.close_client()
    shared.shutdown_kernel(now=True)


@pytest.fixture
def run(kernel, monkeypatch, tmp_path):
    execute = partial(papermill.execute_notebook, km=kernel, request_save_on_cell_execute=False)
    monkeypatch.setattr(papermill, "execute_notebook", execute)

    def run(notebook, given):
        # `show_figure` draws each figure twice for its files, so a third time would add no check.
        text = notebook.read_text(encoding="utf-8")
        kernel.forget([] if "show_figure(" in text and "plt.show()" not in text else ["png"])
        return reproduce([notebook.name], "quick", tmp_path, given)[0]

    return run


@each_notebook
def test_is_committed_executed_and_without_traces(notebook):
    cells = code_cells(notebook)
    assert [c["execution_count"] for c in cells] == list(range(1, len(cells) + 1))
    assert sum("parameters" in c["metadata"].get("tags", []) for c in cells) == 1
    assert "tiny" in settings(notebook)
    text = re.sub(r'"image/png": ".*"', "", notebook.read_text(encoding="utf-8"))
    assert not re.search(r'"papermill":|iopub\.|site-packages|/(home|tmp|work|Users)/', text)


@each_notebook
def test_outputs_are_as_committed(notebook, environment, tmp_path):
    command = [sys.executable, "-m", "pytest", "--nbval", "-q", "-p", "no:cacheprovider", notebook]
    done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("notebook", "parameters"),
    [
        pytest.param(notebook, parameters, id=f"{short_name(notebook)}-set{number}")
        for notebook in find_notebooks()
        for number, parameters in enumerate(drawn_sets(notebook), 1)
    ],
)
def test_runs_with_drawn_parameters(run, notebook, parameters):
    executed = run(notebook, parameters)
    assert all(cell["execution_count"] for cell in code_cells(executed))
    redrawn = "Redrawn from" in executed.read_text(encoding="utf-8")
    assert not redrawn or parameters["measure"] is False


@pytest.mark.parametrize(
    ("notebook", "parameters", "words"),
    [
        pytest.param(
            notebook, parameters, words, id=f"{short_name(notebook)}-{'-'.join(parameters)}"
        )
        for notebook in find_notebooks()
        for parameters, words in settings(notebook).get("invalid", [])
    ],
)
def test_invalid_parameters_are_refused(run, notebook, parameters, words):
    with pytest.raises(ValueError, match=f"(?s)stopped with ValueError: .*{re.escape(words)}"):
        run(notebook, settings(notebook)["tiny"] | parameters)


def test_other_sizes_fill_the_tables_with_no_download(run, tmp_path):
    given = {"profile": "paper", "measure": False, "sizes": [100, 300], "K": [1], "repeats": 1}
    executed = run(find_notebooks(["experiment-1"])[0], given)
    assert "leads stand in" in executed.read_text(encoding="utf-8")
    for name in ("table-02", "table-08"):
        table = pd.read_csv(tmp_path / f"figures/{name}.csv")
        assert table["size"].tolist() == ["100", "300", "average"] * 2
        assert table["Measured here / SU"].gt(0).all()


def test_a_corpus_of_ones_own_leaves_latex_pdf_and_csv(run, kernel, tmp_path):
    texts = [f"word{n % 3} word{n % 7} word{n} and more words" for n in range(90)]
    corpus = pd.DataFrame({"text": texts, "label": [n % 3 for n in range(90)]})
    corpus.to_csv(kernel.folder / "=my_$a^^b$.csv", index=False)
    given = {"corpus": "=my_$a^^b$.csv", "K": [1], "repeats": 1}
    run(find_notebooks(["experiment-1"])[0], given)
    names = {path.name for path in (tmp_path / "figures").iterdir()}
    assert {"figure-03.pdf", "figure-03.csv", "table-08.tex", "table-08.csv"} <= names
    assert r"=my\_\$a" in (tmp_path / "figures/table-08.tex").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "figures/table-08.csv")["corpus"].str.startswith("'=my").all()
    drawn = pd.read_csv(tmp_path / "figures/figure-03.csv")
    assert drawn.loc[drawn["panel"].str.endswith("measured here"), "x"].max() == 90


LAST_ARM = """
class Last:
    def choose(self, arms, left, rng):
        with open(__file__ + ".asked", "w"):
            return len(arms) - 1
"""


@pytest.mark.parametrize(
    ("name", "given", "table"),
    [
        ("talk-experiments", {"budget": 0.3, "slices": 7, "max_risk": 1}, "talk-table-validation"),
        ("todays-tools", {"budget": 6, "studies": ["ours-short"]}, "tools-test-errors"),
        ("twenty-learners", {"budget": 0.3}, "twenty-validation"),
    ],
)
def test_a_table_and_a_policy_of_ones_own_join_in(run, kernel, tmp_path, name, given, table):
    x = pd.Series([math.sin(row) for row in range(90)])
    rows = pd.DataFrame({"side": x.gt(0).map({True: "up", False: "down"}), "x": x})
    rows.to_csv(kernel.folder / "a_$1$.csv", index=False)
    (kernel.folder / "mine.py").write_text(LAST_ARM)
    (asked := kernel.folder / "mine.py.asked").unlink(missing_ok=True)
    own = {"tables": "a_$1$.csv", "label": "side", "policy": "mine:Last", "seeds": 1}
    executed = run(find_notebooks([name])[0], own | given)
    errors = pd.read_csv(tmp_path / f"figures/{table}.csv", index_col=0).stack()
    (error,) = (value for key, value in errors.items() if set(key) == {"mine:Last", "a_$1$.csv"})
    assert asked.exists() or name == "todays-tools"  # Its time may end with the first pulls.
    assert error < (6 if name == "todays-tools" else 33)  # Of 18 test rows, or in percent.
    assert '"stderr"' not in executed.read_text(encoding="utf-8")


def test_saving_in_jupyterlab_keeps_the_kernels_metadata(tmp_path):
    committed = find_notebooks(["experiment-1"])[0]
    path = Path(shutil.copy(committed, tmp_path))
    config = PyFileConfigLoader("jupyter_server_config.py", str(committed.parent)).load_config()
    contents = config.ServerApp.contents_manager_class(root_dir=str(tmp_path))
    contents.notary = NotebookNotary(secret=b"test", store_factory=MemorySignatureStore)
    model = asyncio.run(contents.get(path.name))
    model["content"].metadata.language_info.version = "4.0.0"
    model["content"].metadata.kernelspec.display_name = "Another Python"
    asyncio.run(contents.save(model, path.name))
    assert path.read_bytes() == committed.read_bytes()
