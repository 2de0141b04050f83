"""The exercises' checks, the hidden solutions, the site and the slides."""

import json
import re
import runpy
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest

from fasttune.experiments import NOTEBOOKS, PROJECT
from fasttune.experiments.exercises import RIGHT, UNSOLVED, checking, expect
from fasttune.experiments.runner import find_notebooks, settings, short_name

TEACHING = [path for path in find_notebooks() if '"exercise"' in path.read_text(encoding="utf-8")]


@pytest.mark.parametrize(
    ("given", "wanted", "said"),
    [
        (np.array([1, 2.0000001]), [1, 2], RIGHT),
        (..., 1, UNSOLVED),
        (None, 1, "Not yet. x should be 1, but is None. Hint."),
        ([1], [1, 2], "Not yet. x should have 2 items, but has 1. Hint."),
        ({}, {(1, 2): 0}, "Not yet. x lacks the key (1, 2). Hint."),
        ({"a": 1, "b": 2}, {"a": 1}, "Not yet. x should not have the key 'b'. Hint."),
        ({"a": [1, 3]}, {"a": [1, 2]}, "Not yet. x['a'][1] should be 2, but is 3. Hint."),
    ],
)
def test_a_check_says_what_is_wrong(given, wanted, said, capsys):
    with checking():
        expect(given, wanted, "x", "Hint.")
    assert capsys.readouterr().out == said + "\n"


def test_a_students_error_is_quoted_and_stops_nothing(capsys):
    with checking():
        [].pop()
    assert "`[].pop()` raised IndexError" in capsys.readouterr().out


@pytest.mark.parametrize("notebook", TEACHING, ids=short_name)
def test_each_starter_is_unsolved_and_each_solution_is_right(
    notebook, monkeypatch, tmp_path, capsys
):
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    monkeypatch.setattr(plt.Figure, "savefig", lambda *_, **__: None)  # Other tests draw them.
    cells, names = json.loads(notebook.read_bytes())["cells"], {"__name__": "__main__"}
    sources = ["".join(cell["source"]) for cell in cells]
    with plt.rc_context():
        for place, cell in enumerate(cells):
            tags = cell["metadata"].get("tags", [])
            if cell["cell_type"] == "code":
                exec(sources[place], names)
            if "parameters" in tags:
                names |= settings(notebook)["tiny"] | {"profile": "quick", "out": str(tmp_path)}
            if sources[place].startswith("<details>") and "```python" in sources[place]:
                assert capsys.readouterr().out.endswith(UNSOLVED + "\n"), sources[place - 2]
                exec(re.search(r"```python\n(.*?)```", sources[place], re.S)[1], names)
                exec(sources[place - 1], names)
                assert capsys.readouterr().out.splitlines()[-1] == RIGHT, sources[place]


@pytest.mark.filterwarnings("ignore:.*[Ll]exer.* is deprecated")  # nbconvert predates Pygments 3.
def test_slides_are_made_of_the_teaching_notebooks(tmp_path):
    runpy.run_path(str(PROJECT / "docs" / "slides.py"))["write_slides"](NOTEBOOKS, tmp_path)
    assert sorted(page.stem for page in tmp_path.iterdir()) == [path.stem for path in TEACHING]
    page = (tmp_path / "01-bm25-and-knn.html").read_text(encoding="utf-8")
    assert page.count("<section") > 10
    assert "use_theme" not in page
    assert "axhline" not in page and page.count("data:image/png") >= 2


def test_the_site_is_not_built_with_a_dead_link(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "page.md").write_text("# Page\n\n## There\n")
    links = "[a](docs/page.md#there) [b](docs/page.md#not-there) [c](docs/absent.md)"
    (tmp_path / "README.md").write_text(f"# Home\n\n{links}\n")
    options = ["-q", "-W", "-b", "dummy", "-c", PROJECT / "docs", tmp_path, tmp_path / "site"]
    done = subprocess.run(
        [sys.executable, "-m", "sphinx", *options], capture_output=True, text=True
    )
    dead = [line for line in done.stderr.splitlines() if "xref_missing" in line]
    assert done.returncode
    assert len(dead) == 2 and "not-there" in "".join(dead) and "absent" in "".join(dead)
