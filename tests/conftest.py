import os
import runpy
from contextlib import ExitStack, nullcontext
from functools import cache
from pathlib import Path

import pytest

from fasttune.bandit import workers

os.environ.setdefault("MPLBACKEND", "Agg")
STARTUP = Path(__file__).parent / "support" / "startup"
runpy.run_path(str(STARTUP / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(STARTUP)]))


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data, which is not part of the project."""
    folder = os.environ.get("FASTTUNE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the reference data: set FASTTUNE_TEST_DATA to its folder")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def lasting_host():
    with ExitStack() as stack:
        start, modules = workers._host, ["fasttune.bandit.fitter", "fasttune.bandit.table_arms"]
        modules.append("fasttune.linear.classifiers")
        yield cache(lambda: stack.enter_context(start(modules)))


@pytest.fixture(autouse=True)
def one_host_for_all_bandits(request, monkeypatch, lasting_host):
    """Starting the process that workers are forked from would be most of each small search."""
    if not request.node.get_closest_marker("own_host"):
        monkeypatch.setattr(workers, "_host", lambda modules: nullcontext(lasting_host()))
