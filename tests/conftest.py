import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data, which is not part of the project."""
    folder = os.environ.get("FASTTUNE_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs the reference data: set FASTTUNE_TEST_DATA to its folder")
    return Path(folder).resolve()
