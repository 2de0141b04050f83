"""The result of `tune`, `select` or `evaluate`, and the files that hold it."""

import html
import logging
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fasttune.commands.paths import FILES, REPORT_FILES, check_folder
from fasttune.files.atomic import atomic_path
from fasttune.files.opening import AnyPath
from fasttune.files.writing import write_table
from fasttune.persistence import save_model
from fasttune.report.contents import Report, settings_line
from fasttune.tables.names import free_name
from fasttune.wording import count

log = logging.getLogger("fasttune")


@dataclass(repr=False, eq=False)
class Result:
    """A model, with the record of how good it is. A notebook shows it as its report."""

    model: Any  # from `tune` or `select`, fitted on all rows
    report: Report
    inputs: list[Path]  # the files that were read, which `save` never replaces
    results: pd.DataFrame | None = None  # a row for each setting tried; None from `evaluate`

    @property
    def suspects(self) -> pd.DataFrame:
        """The rows whose label is probably wrong, the surest first, with their own columns."""
        found = self.report.suspects
        own = pd.DataFrame(found["content"].tolist())
        found = found.drop(columns="content")
        return found.join(own.rename(columns=partial(free_name, found)))

    def summary(self) -> dict[str, Any]:
        """The main facts as JSON values, where an undefined score is None."""
        report = self.report
        scores = report.assessment.scores.replace(np.nan, None)
        chosen, measured = scores.iloc[0], report.importance.dropna()
        return {
            "rows": report.rows,
            "classes": report.classes,
            "columns": report.columns,
            "label": report.label_column,
            "scoring": report.scoring,
            "members": report.members.to_dict("records"),
            "best_params": report.best_params,
            "cv_score": report.cv_score if np.isfinite(report.cv_score) else None,
            "untuned_cv_score": report.untuned_cv_score,
            "test_score": chosen["score"],
            "test_interval": [chosen["low"], chosen["high"]],
            "test_rows": report.test_rows,
            **({"overall": report.overall} if report.overall else {}),
            "baselines": dict(scores.iloc[1:][["method", "score"]].to_numpy().tolist()),
            "importance": dict(measured[["column", "importance"]].to_numpy().tolist()),
            "suspect_labels": len(report.suspects),
            "notes": report.notes,
            "warning": report.warning or None,
            "next_command": report.command or None,
        }

    def describe(self) -> str:
        """The model and its scores, as the command line prints them."""
        report, scores, lines = self.report, self.report.assessment.scores, []
        cv_score = f"{report.cv_score:.4f}" if np.isfinite(report.cv_score) else "none"
        rows = count(report.test_rows, "row")
        if self.results is None:
            lines.append(f"{report.scoring}, on {rows} (95% interval):")
        else:
            if hasattr(self.model, "model_"):
                lines.append("The model's learners, by weight:")
                members = report.members.itertuples(index=False)
                lines += [f"  {w:4.0%}  {name}: {s or 'its defaults'}" for name, s, w in members]
                lines.append(f"Best trial's cross-validated {report.scoring}: {cv_score}")
            else:
                lines.append(f"Best settings: {settings_line(report.best_params or {})}")
                untuned = f"{report.untuned_cv_score:.4f} untuned"
                lines.append(f"Cross-validated {report.scoring}: {cv_score}, against {untuned}")
            lines.append(f"Held-out {report.scoring}, on {rows} (95% interval):")
        width = scores["method"].str.len().max()
        lines += [
            f"  {method:{width}}  {score:.4f}  ({low:.3f} to {high:.3f})"
            for method, score, low, high in scores.itertuples(index=False)
        ]
        lines += filter(
            None,
            [
                report.overview,
                report.warning,
                report.advice,
                report.command and f"  {report.command}",
            ],
        )
        return "\n".join(lines)

    def __repr__(self) -> str:
        return "\n".join([*(f"Note: {note}" for note in self.report.notes), self.describe()])

    def _repr_html_(self) -> str:
        # A frame keeps the notebook's styles, and its typesetting of "$x$", off the page.
        return (
            f'<iframe title="Report" sandbox srcdoc="{html.escape(self._page[0])}" '
            'style="width: 100%; height: 42rem; border: 1px solid #ddd; resize: vertical"></iframe>'
        )

    @cached_property
    def _page(self) -> tuple[str, bytes]:
        from fasttune.report.page import render_page  # Matplotlib is slow to import.

        return render_page(self.report)

    def save(self, out: AnyPath) -> list[Path]:
        """Write into a folder. No file takes an earlier one's place until all are written.

        `evaluate` writes its report and the suspect labels. The others add the model and search.
        """
        names = REPORT_FILES if self.results is None else FILES
        check_folder(out, names, self.inputs)
        (page, figure), held = self._page, []
        with ExitStack() as stack:
            *training, suspects, report = (
                stack.enter_context(atomic_path(Path(out, name))) for name in names
            )
            if self.results is not None:
                model, results, image = training
                held.append(save_model(self.model, model))
                write_table(self.results, results)
                image.write_bytes(figure)
            write_table(self.suspects.drop(columns="position"), suspects)
            report.write_text(page, encoding="utf-8", errors="replace")
        log.info(" ".join([*held, "The report and the suspect labels quote whole rows."]))
        return [Path(out, name) for name in names]
