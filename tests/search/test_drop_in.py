"""scikit-learn's own tests of its searches, from the installed library, with ours swapped in."""

import subprocess
import sys

PLUGIN = """
from sklearn import model_selection
from sklearn.model_selection import _search

import fasttune

for module in model_selection, _search:
    module.GridSearchCV = fasttune.FastGridSearchCV
    module.RandomizedSearchCV = fasttune.FastRandomizedSearchCV


def pytest_collection_modifyitems(items):
    assert items[0].module.GridSearchCV is fasttune.FastGridSearchCV
    # The halving searches are not ours, and take most of the time.
    items[:] = [item for item in items if "Halving" not in item.name]
"""


def test_scikit_learns_own_tests_pass(tmp_path):
    (tmp_path / "swap.py").write_text(PLUGIN)
    (tmp_path / "pytest.ini").touch()
    command = [sys.executable, "-m", "pytest", "-q", "-p", "swap", "-c", "pytest.ini"]
    command += [
        "--tb=short",
        "--disable-warnings",
        "--pyargs",
        "sklearn.model_selection.tests.test_search",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
