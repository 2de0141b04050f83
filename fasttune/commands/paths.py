"""Where results go, checked before the long work starts."""

import os
import tempfile
from pathlib import Path

FILES = ("model.fasttune", "results.csv", "search.png", "report.html")


def refuse_to_replace(out: str | os.PathLike[str], *inputs: str | os.PathLike[str] | None) -> None:
    """An input may hold more than what is read from it, such as other sheets."""
    for path in (Path(path).expanduser() for path in inputs if path):
        if Path(out).is_file() and path.exists() and path.samefile(out):
            raise ValueError(f"Writing {out} would replace an input. Choose another --out.")


def check_folder(out: str | os.PathLike[str], *inputs: str | None) -> None:
    """Refuse a folder where `Outcome.save` would fail or replace an input, leaving no trace."""
    for folder in filter(None, inputs):
        if Path(out).resolve().is_relative_to(Path(folder).expanduser().resolve()):
            raise ValueError(f"The next run would read {out} as data. Choose another --out.")
    nearest = next(path for path in (Path(out), *Path(out).absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise OSError(f"Cannot write in {out}: {error.strerror}. Choose another --out.") from None
    for name in FILES:
        refuse_to_replace(Path(out, name), *inputs)
        if Path(out, name).is_dir():
            raise OSError(f"{Path(out, name)} is a folder. Move it, or choose another --out.")
