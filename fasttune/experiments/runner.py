"""Runs the notebooks through papermill.

`python -m fasttune.experiments.runner [NOTEBOOK]...` refreshes a clone's notebooks and figures/.
"""

import ast
import json
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fasttune.experiments import DEFAULT_OUT, NOTEBOOKS, PROJECT
from fasttune.experiments.parameters import check_profile


def find_notebooks(names: Sequence[str] = ()) -> list[Path]:
    """The notebooks with these names, with or without number and suffix; by default all."""
    every = sorted(NOTEBOOKS.glob("*.ipynb"))
    known = {short_name(path): path for path in every}
    for name in names:
        if short_name(name) not in known:
            raise ValueError(f"No notebook is named {name!r}. Choose from: {', '.join(known)}.")
    return [known[short_name(name)] for name in names] or every


def short_name(notebook: str | Path) -> str:
    """experiment-1, for notebooks/11-experiment-1.ipynb."""
    return re.sub(r"^\d+-", "", Path(notebook).stem)


def settings(notebook: Path) -> dict[str, Any]:
    """The notebook's `fasttune` metadata.

    minutes: how long each profile takes on two cores. Without it, it runs only when named.
    tiny: the parameters with which the tests run it.
    choices: for some parameters, valid values, from which the tests draw several sets.
    invalid: pairs of parameters that it must refuse, and words of the refusal.
    """
    return json.loads(notebook.read_bytes())["metadata"].get("fasttune", {})


def parameter_names(notebook: Path) -> set[str]:
    """The names that the notebook's parameters cell assigns."""
    cells = json.loads(notebook.read_bytes())["cells"]
    tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
    nodes = ast.walk(ast.parse("\n".join("".join(cell["source"]) for cell in tagged)))
    return {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}


def reproduce(
    names: Sequence[str] = (),
    profile: str = "quick",
    out: str | Path = DEFAULT_OUT,
    parameters: Mapping[str, Any] | None = None,
    scheduler: str | None = None,
    say: Callable[[str], Any] = print,
) -> list[Path]:
    """Measure afresh into `out`'s notebooks/, data/results/ and figures/; return the notebooks.

    Each notebook gets those of the `parameters` that it has. Running again resumes.
    """
    check_profile(profile)
    out = Path(out).resolve()
    if out == PROJECT.resolve():
        raise ValueError("That folder holds the original notebooks. Choose another for the output.")
    notebooks = [path for path in find_notebooks(names) if names or "minutes" in settings(path)]
    accepted = {path: parameter_names(path) for path in notebooks}
    known = set().union(*accepted.values())
    if unknown := sorted(set(parameters or {}) - known):
        raise ValueError(
            f"Unknown parameter {', '.join(unknown)}. Choose from: {', '.join(sorted(known))}."
        )
    given = {"profile": profile, "measure": True, "out": str(out), "scheduler": scheduler}
    given |= parameters or {}
    say(_estimate(notebooks, profile, changed=bool(parameters)))
    for number, path in enumerate(notebooks, 1):
        say(f"[{number}/{len(notebooks)}] {short_name(path)}")
        own = {name: value for name, value in given.items() if name in accepted[path]}
        _execute(path, out / "notebooks" / path.name, own)
    say(f"The notebooks, rows and figures are in {out}")
    return [out / "notebooks" / path.name for path in notebooks]


def _estimate(notebooks: list[Path], profile: str, changed: bool) -> str:
    minutes = sum(settings(path).get("minutes", {}).get(profile, 0) for path in notebooks)
    length = f"{minutes / 60:,.0f} hours" if minutes > 120 else f"{max(minutes, 1):.0f} min"
    caveat = ", before your changes to its parameters" if changed else ""
    return f"The {profile} profile takes about {length} on two cores{caveat}. A rerun resumes."


def _execute(source: Path, target: Path, parameters: dict[str, Any]) -> Any:
    try:
        import papermill
        from traitlets.config import Config
    except ImportError:
        raise ValueError("This needs papermill: pip install 'fasttune[notebooks]'") from None
    target.parent.mkdir(parents=True, exist_ok=True)
    # papermill would pass a tuple, a path or a NumPy number as text.
    plain = json.loads(json.dumps(parameters, default=_as_plain))
    config = Config({"KernelManager": {"transport_encryption": "auto"}})  # Else each kernel warns.
    # It also reads a path as a template.
    paths = (str(path).replace("{", "{{").replace("}", "}}") for path in (source, target))
    try:
        return papermill.execute_notebook(
            *paths, plain, progress_bar=False, config=config, coalesce_streams=True
        )
    except papermill.PapermillExecutionError as error:
        raise ValueError(
            f"{short_name(source)} stopped with {error.ename}: {error.evalue} (see {target})"
        ) from error


def _as_plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, range) else str(value)


def refresh(notebook: Path) -> None:
    """Run a notebook as committed, redraw its files in figures/, and store it without traces."""
    import nbformat

    saves = "out" in parameter_names(notebook) and "minutes" in settings(notebook)
    with TemporaryDirectory() as scratch:
        executed = _execute(
            notebook, PROJECT / "build" / notebook.name, {"out": scratch} if saves else {}
        )
        # The repository keeps each figure's PNG and each table's CSV.
        tables = (path.with_suffix(".csv") for path in Path(scratch).glob("figures/*.tex"))
        for path in (*Path(scratch).glob("figures/*.png"), *tables):
            shutil.copy(path, PROJECT / "figures")
    nbformat.write(_stripped(executed), notebook)


def _stripped(notebook: Any) -> Any:
    """The notebook without papermill's cell, times and paths, warnings, bars and widgets."""
    notebook.metadata = {
        # What JupyterLab itself writes on opening a notebook.
        "kernelspec": {
            "display_name": "Python 3 (ipykernel)",
            "language": "python",
            "name": "python3",
        },
        "language_info": notebook.metadata.language_info,
        "fasttune": notebook.metadata.get("fasttune", {}),
    }
    notebook.cells = [c for c in notebook.cells if "injected-parameters" not in c.metadata.tags]
    for cell in notebook.cells:
        cell.metadata = {k: v for k, v in cell.metadata.items() if k in ("tags", "jupyter") and v}
    for count, cell in enumerate((c for c in notebook.cells if c.cell_type == "code"), 1):
        cell.execution_count = count
        for output in cell.outputs:
            output.get("metadata", {}).pop("fasttune", None)
            if "execution_count" in output:
                output.execution_count = count
            if output.get("name") == "stderr":
                print(output.text, end="", file=sys.stderr)
        cell.outputs = [output for output in cell.outputs if _lasts(output)]
    return notebook


def _lasts(output: Any) -> bool:
    is_widget = "application/vnd.jupyter.widget-view+json" in output.get("data", {})
    return not is_widget and output.get("name") != "stderr"


if __name__ == "__main__":
    for found in find_notebooks(sys.argv[1:]):
        print(found.name, flush=True)
        refresh(found)
