"""report.html: one page that needs no other file, no script and no network."""

import base64
from dataclasses import dataclass
from importlib import resources
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, StrictUndefined
from markupsafe import Markup, escape

from fasttune.report.plots import as_image, draw_coverage

MOST_CLASSES_LISTED = 2_000


class Assessment(NamedTuple):
    """Tidy tables of a model's results on held-out rows."""

    scores: pd.DataFrame  # method, score, low, high; the chosen model first
    coverage: pd.DataFrame  # confidence, rows, kept, accuracy, promised
    thresholds: pd.DataFrame  # the same, at round confidences
    per_class: pd.DataFrame  # class, rows, precision, recall, f1
    confusions: pd.DataFrame  # label, prediction, rows, share
    mistakes: pd.DataFrame  # row, label, prediction, confidence, content


@dataclass
class Report:
    """All that the page shows."""

    name: str
    label_column: str
    columns: list[str]
    rows: int
    classes: list[str]
    train_rows: int
    test_rows: int
    scoring: str
    search: Any
    searched: str  # "1,980 settings in 5 folds"
    best_params: dict[str, Any]
    cv_score: float
    assessment: Assessment
    notes: list[str]
    advice: str = ""
    command: str = ""  # what the advice says to run

    @property
    def settings(self) -> str:
        """The best settings, on one line."""
        return ", ".join(
            f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
            for name, value in self.best_params.items()
        )


def render_page(report: Report, search_png: bytes) -> str:
    """The page's HTML. Every value is escaped, and figures are images, so text stays text."""
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "score": lambda value: _shown(value, ".3f"),
        "percent": lambda value: _shown(value, ".1%"),
        "count": lambda value: _shown(value, ","),
        # A long name with no spaces breaks best after an underscore.
        "name": lambda text: escape(text).replace("_", Markup("_<wbr>")),
    }
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    tables = report.assessment
    coverage_svg = as_image(draw_coverage(tables.coverage, tables.thresholds), "svg")
    return environment.from_string(template).render(
        report=report,
        title=PurePath(report.name).name or report.name,
        scores=_with_bars(tables.scores).to_dict("records"),
        accuracy=tables.coverage["accuracy"].iloc[-1],
        thresholds=tables.thresholds.to_dict("records"),
        per_class=tables.per_class.head(MOST_CLASSES_LISTED).to_dict("records"),
        n_scored_classes=len(tables.per_class),
        confusions=tables.confusions.to_dict("records"),
        mistakes=tables.mistakes.to_dict("records"),
        search_png=base64.b64encode(search_png).decode(),
        coverage_svg=base64.b64encode(coverage_svg).decode(),
    )


def _shown(value: float, form: str) -> str:
    return format(value, form) if np.isfinite(value) else "–"


def _with_bars(scores: pd.DataFrame) -> pd.DataFrame:
    """Add where each score and its interval lie along a bar, in percent."""
    values = scores[["score", "low", "high"]]
    start, end = min(values.min(axis=None), 0), 1 if values.max(axis=None) > 0 else 0
    places = 100 * (values - start) / (end - start or 1)
    return scores.join(places.clip(0, 100).fillna(0).round(1).add_suffix("_at"))
