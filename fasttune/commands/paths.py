"""Where results go, checked before the long work starts."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fasttune.options import option

REPORT_FILES = ("suspect-labels.csv", "report.html")
FILES = ("model.fasttune", "results.csv", "search.png", *REPORT_FILES)


def paths_in(*sources: Any) -> list[Path]:
    """The paths among these arguments, each of which may also be a list, a DataFrame or None."""
    listed = (source if isinstance(source, list | tuple) else [source] for source in sources)
    parts = (part for parts in listed for part in parts)
    return [Path(part).expanduser() for part in parts if isinstance(part, str | os.PathLike)]


def refuse_to_replace(out: str | os.PathLike[str], inputs: Iterable[Path]) -> None:
    """An input may hold more than what is read from it, such as other sheets."""
    if Path(out).is_file() and any(path.exists() and path.samefile(out) for path in inputs):
        raise ValueError(f"Writing {out} would replace an input. Choose another {option('out')}.")


def check_folder(out: str | os.PathLike[str], names: Sequence[str], inputs: list[Path]) -> None:
    """Refuse a folder where writing these files would fail or lose others, leaving no trace."""
    remedy = f"Choose another {option('out')}."
    if any(Path(out).resolve().is_relative_to(path.resolve()) for path in inputs):
        raise ValueError(f"The next run would read {out} as data. {remedy}")
    if FILES[0] not in names and Path(out, FILES[0]).exists():
        raise ValueError(f"{out} holds a model, whose own report would be replaced. {remedy}")
    nearest = next(path for path in (Path(out), *Path(out).absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(f"Cannot write in {out}: {error.strerror}. {remedy}") from None
    for name in names:
        refuse_to_replace(Path(out, name), inputs)
        if Path(out, name).is_dir():
            raise OSError(f"{Path(out, name)} is a folder. {remedy}")
