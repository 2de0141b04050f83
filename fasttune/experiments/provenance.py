"""What a measurement came from: the machine, the libraries and the code."""

import ast
import hashlib
import platform
import re
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from joblib import cpu_count

from fasttune.experiments import PACKAGE

LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn")


def provenance(code: Sequence[str]) -> dict[str, str]:
    """The columns that say where a row came from. Rows that differ in them are never mixed."""
    versions = [f"python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in LIBRARIES]
    return {"machine": machine(), "versions": ", ".join(versions), "code": fingerprint(code)}


def machine() -> str:
    """The kind of machine, with no host name."""
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    processor = model[1] if model else platform.processor() or platform.machine()
    return f"{processor}, {cpu_count()} cores, {platform.system()}"


def fingerprint(code: Sequence[str], root: Path = PACKAGE) -> str:
    """A hash of the files that match these globs, blind to comments, docstrings and layout."""
    files: set[Path] = set()
    for pattern in code:
        if not (found := set(root.glob(pattern))):
            raise ValueError(f"No source file matches {pattern!r}.")
        files |= found
    logic = "\n".join(_logic(file.read_text(encoding="utf-8")) for file in sorted(files))
    return short_hash(logic)


def short_hash(text: str) -> str:
    """Twelve characters that no spreadsheet reads as a number."""
    return "h" + hashlib.sha256(text.encode()).hexdigest()[:11]


@cache
def _logic(source: str) -> str:
    tree = ast.parse(source)
    for node in ast.walk(tree):
        documented = (ast.Module, ast.ClassDef, ast.FunctionDef)
        if isinstance(node, documented) and ast.get_docstring(node) is not None:
            del node.body[0]
    return ast.unparse(tree)
