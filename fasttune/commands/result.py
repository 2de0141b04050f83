"""The result of `tune` or `select`, and the files that hold it."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fasttune.commands.paths import FILES
from fasttune.files.atomic import atomic_path
from fasttune.files.opening import AnyPath
from fasttune.files.writing import write_table
from fasttune.persistence import save_model
from fasttune.report.page import Report, render_page
from fasttune.report.plots import as_image, draw_search
from fasttune.wording import count

log = logging.getLogger("fasttune")


@dataclass
class Result:
    """A model fitted on all rows, with the record of how it was chosen and how good it is."""

    model: Any
    results: pd.DataFrame  # One row for each setting tried.
    report: Report

    def summary(self) -> dict[str, Any]:
        """The main facts as JSON values, where an undefined score is None."""
        report = self.report
        scores = report.assessment.scores.replace(np.nan, None)
        chosen = scores.iloc[0]
        return {
            "rows": report.rows,
            "classes": report.classes,
            "columns": report.columns,
            "label": report.label_column,
            "scoring": report.scoring,
            "best_params": report.best_params,
            "cv_score": report.cv_score if np.isfinite(report.cv_score) else None,
            "test_score": chosen["score"],
            "test_interval": [chosen["low"], chosen["high"]],
            "test_rows": report.test_rows,
            "baselines": dict(scores.iloc[1:][["method", "score"]].to_numpy().tolist()),
            "notes": report.notes,
            "next_command": report.command or None,
        }

    def __str__(self) -> str:
        report, scores = self.report, self.report.assessment.scores
        width = scores["method"].str.len().max()
        lines = [
            f"Best settings: {report.settings}",
            f"Cross-validated {report.scoring}: {report.cv_score:.4f}",
            f"Held-out {report.scoring}, on {count(report.test_rows, 'row')} (95% interval):",
            *(
                f"  {method:{width}}  {score:.4f}  ({low:.3f} to {high:.3f})"
                for method, score, low, high in scores.itertuples(index=False)
            ),
        ]
        return "\n".join(lines + ([report.advice, f"  {report.command}"] if report.advice else []))

    def save(self, out: AnyPath) -> list[Path]:
        """Write `FILES` into a folder. None takes an earlier file's place until all are written."""
        figure = as_image(draw_search(self.report.search), "png")
        page = render_page(self.report, figure)
        with ExitStack() as stack:
            model, results, image, report = (
                stack.enter_context(atomic_path(Path(out, name))) for name in FILES
            )
            held = save_model(self.model, model)
            write_table(self.results, results)
            image.write_bytes(figure)
            report.write_text(page, encoding="utf-8", errors="replace")
        log.info("%s The report quotes some of the rows.", held)
        return [Path(out, name) for name in FILES]
