"""Writes the notebooks that have exercises as slides: `python docs/slides.py FOLDER`."""

import sys
from pathlib import Path

import nbformat
from nbconvert import SlidesExporter


def write_slides(notebooks: Path, folder: Path) -> None:
    """A heading starts a slide, and any other text starts one below it."""
    folder.mkdir(parents=True, exist_ok=True)
    size = {"reveal_width": "1360", "reveal_height": "860"}  # A line of 100 characters fits.
    exporter = SlidesExporter(reveal_scroll=True, exclude_input_prompt=True, **size)
    exporter.exclude_output_prompt = True
    for path in sorted(notebooks.glob("*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        if not any("exercise" in cell.metadata.get("tags", []) for cell in notebook.cells):
            continue
        for cell in notebook.cells:
            if {"parameters", "setup", "slider"} & set(cell.metadata.get("tags", [])):
                kind = "skip"
            elif cell.cell_type == "markdown" and not cell.source.startswith("<details>"):
                kind = "slide" if cell.source.startswith("#") else "subslide"
            else:
                kind = "-"
            cell.metadata.slideshow = {"slide_type": kind}
            # The code that draws a figure would push the figure off the slide.
            draws = any("image/png" in output.get("data", {}) for output in cell.get("outputs", []))
            cell.metadata.transient = {"remove_source": draws or cell.source.startswith("say(")}
        page, _ = exporter.from_notebook_node(notebook, {"metadata": {"name": path.stem}})
        (target := folder / f"{path.stem}.html").write_text(page, encoding="utf-8")
        print(target)


if __name__ == "__main__":
    write_slides(Path(__file__).parent.parent / "notebooks", Path(sys.argv[1]))
