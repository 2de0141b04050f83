"""report.html: one page that needs no other file, no script and no network."""

import base64
from importlib import resources
from pathlib import PurePath

import numpy as np
import pandas as pd
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from fasttune.report.contents import SUSPECT_CONFIDENCE, SUSPECTS_FILE, Report, settings_line
from fasttune.report.plots import as_image, draw_coverage, draw_search

_MOST_LISTED = 2_000  # Classes or columns; a browser is slow with more.


def render_page(report: Report) -> tuple[str, bytes]:
    """The page's HTML, and the PNG of its search, which is empty if there was none.

    Every value is escaped, and figures are images, so text stays text.
    """
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "score": lambda value: _shown(value, "z.3f"),
        "percent": lambda value: _shown(value, ".1%"),
        "count": lambda value: _shown(value, ","),
        "name": _name,
        "rows": lambda table: table.head(_MOST_LISTED).to_dict("records"),
        "base64": lambda content: base64.b64encode(content).decode(),
        "settings": settings_line,
    }
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    tables = report.assessment
    figure = None if report.search is None else draw_search(report.search)
    search_png = b"" if figure is None else as_image(figure, "png")
    html = environment.from_string(template).render(
        report=report,
        title=PurePath(report.name).name or report.name,
        tables=tables,
        scores=_with_bars(tables.scores).to_dict("records"),
        search_png=search_png,
        two_panels=figure is not None and len(figure.subfigs) == 2,
        coverage_svg=as_image(draw_coverage(tables.coverage, tables.thresholds), "svg"),
        most_listed=_MOST_LISTED,
        suspects_file=SUSPECTS_FILE,
        suspect_confidence=SUSPECT_CONFIDENCE,
    )
    return html, search_png


def _name(value: object) -> Markup:
    """A name, or a list of labels. A long one with no spaces breaks best after an underscore."""
    text = escape(", ".join(map(str, value)) if isinstance(value, list) else value)
    return text.replace("_", Markup("_<wbr>")) or Markup('<i class="quiet">nothing</i>')


def _shown(value: float, form: str) -> str:
    return format(value, form) if np.isfinite(value) else "–"


def _with_bars(scores: pd.DataFrame) -> pd.DataFrame:
    """Add where each score and its interval lie along a bar, in percent."""
    values = scores[["score", "low", "high"]]
    start, end = min(values.min(axis=None), 0), 1 if values.max(axis=None) > 0 else 0
    places = 100 * (values - start) / (end - start or 1)
    return scores.join(places.clip(0, 100).fillna(0).round(1).add_suffix("_at"))
