"""The project as a whole: the direction of its imports, its manual's examples, and its wheel."""

import ast
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from command_line import SMALL_GRID, save_csv, tickets

ROOT = Path(__file__).parent.parent
# A part imports only from the rows below its own.
LAYERS = [
    "__main__ __init__",
    "cli",
    "experiments",
    "commands",
    "report",
    "persistence",
    "files",
    "bandit",
    "search",
    "sweeps core",
    "text c45 trees svm linear",
    "tables",
    "metrics",
    "cluster compiling options progress wording",
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer.split()}
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_imports_run_one_way():
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in ROOT.glob("fasttune/**/*.py")
    }
    graph, upward = {}, set()
    for module, path in files.items():
        nodes = [n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.ImportFrom)]
        names = {
            f"{n.module}.{end}" for n in nodes for end in ("__init__", *(a.name for a in n.names))
        }
        graph[module] = (names | {n.module for n in nodes}) & files.keys() - {"fasttune.__init__"}
        own = module.split(".")[1]
        parts = {name.split(".")[1] for name in graph[module]}
        upward |= {(module, part) for part in parts - {own} if DEPTH[part] <= DEPTH[own]}
        graph[module] -= {f"{module.rpartition('.')[0]}.__init__"}
    assert upward == set()
    TopologicalSorter(graph).prepare()  # Raises on a cycle.


def test_a_type_name_is_defined_once():
    source = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("fasttune/**/*.py"))
    names = Counter(re.findall(r"^(?:class|type) (\w+)", source, re.MULTILINE))
    assert [name for name, times in names.items() if times > 1] == []


@pytest.mark.parametrize(
    "page",
    [p for p in PAGES if EXAMPLE.search(p.read_text(encoding="utf-8"))],
    ids=lambda p: p.name,
)
def test_the_examples_run(page, tmp_path):
    code = "\n".join(EXAMPLE.findall(page.read_text(encoding="utf-8")))
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=ROOT,
        check=True,
    )
    (wheel,) = tmp_path.glob("*.whl")
    run("-m", "zipfile", "-e", wheel, "site")
    # `.ci/installed` compiles the loops afresh. Here that would be most of the time.
    for compiled in ROOT.glob("fasttune/**/*.nb[ic]"):
        (folder := tmp_path / "site" / compiled.parent.relative_to(ROOT)).mkdir(
            parents=True, exist_ok=True
        )
        shutil.copy(compiled, folder)
    assert run("-c", "import fasttune; print(fasttune.__file__)").startswith(str(tmp_path))
    data = save_csv(tickets(), tmp_path / "tickets.csv")
    for command in (["tune", *SMALL_GRID], ["select", "--budget", 3]):
        run("-m", "fasttune", *command, data)
        assert "prediction" in run("-m", "fasttune", "predict", "fasttune-out", data)
    run(
        "-m",
        "fasttune",
        "reproduce",
        "experiment-1",
        "--profile",
        "paper",
        "-p",
        "measure",
        "false",
    )
    assert (tmp_path / "reproduced/figures/figure-03.png").exists()
