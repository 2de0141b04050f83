"""Both publications' measurements as tidy rows, and the running of the notebooks."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
# A wheel carries notebooks/ and data/results/ inside the package; a clone has them beside it.
PROJECT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent
NOTEBOOKS = PROJECT / "notebooks"
RESULTS = Path("data", "results")
DEFAULT_OUT = "reproduced"
PROFILES = ("quick", "paper", "talk")
