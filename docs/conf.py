"""Sphinx's settings for `make site`, which renders the manual and the notebooks as committed."""

import shutil
from pathlib import Path
from typing import Any

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml
from sphinx.application import Sphinx

project = html_title = "fasttune"
extensions = ["myst_nb"]
root_doc = "README"
include_patterns = [
    "README.md",
    "CHANGELOG.md",
    "docs/*.md",
    "data/**README.md",
    "notebooks/*.ipynb",
]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
nb_execution_mode = "off"
nb_render_markdown_format = "myst"
html_theme = "furo"
html_show_copyright = False
html_math_renderer = "mathml"

# The README is also read on its own, so the site's menu is added to it here.
MENUS = {
    "Notebooks": ["notebooks/*"],
    "Manual": ["docs/*"],
    "About": ["data/README", "data/results/README", "CHANGELOG"],
}


def add_menus(app: Sphinx, name: str, source: list[str]) -> None:
    if name == root_doc:
        for caption, pages in MENUS.items():
            lines = ["```{toctree}", f":caption: {caption}", ":glob:", ":hidden:", *pages, "```"]
            source[0] += "\n" + "\n".join(lines) + "\n"


def add_index(app: Sphinx, error: Exception | None) -> None:
    if error is None:
        shutil.copy(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def write_formula(translator: Any, node: nodes.Element) -> None:
    """Browsers draw MathML themselves, so the site needs no script from the network."""
    translator.body.append(tex2mathml(node.astext(), isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_formula, None), (write_formula, None))
    app.connect("source-read", add_menus)
    app.connect("build-finished", add_index)
