"""How a model did on the held-out rows, as the tidy tables that the report shows."""

from typing import Any

import numpy as np
import pandas as pd

from fasttune.commands.examples import Examples
from fasttune.metrics.intervals import Estimate
from fasttune.report.page import Assessment

EXCERPT = 200  # characters
THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_LISTED = 15


def assess(
    examples: Examples,
    rows: np.ndarray,
    predicted: np.ndarray,
    confidence: np.ndarray,
    estimates: dict[str, Estimate],
) -> Assessment:
    """Tables for the predictions at the held-out `rows`, and for each method's score there."""
    truth = examples.labels[rows]
    scores = pd.DataFrame(
        [(method, *estimate[:3]) for method, estimate in estimates.items()],
        columns=["method", "score", "low", "high"],
    )
    curve = coverage(confidence, predicted == truth)
    return Assessment(
        scores,
        curve,
        at_thresholds(curve),
        per_class(truth, predicted, examples.classes),
        confusions(truth, predicted, examples.classes),
        _mistakes(examples, rows, predicted, confidence),
    )


def coverage(confidence: np.ndarray, right: np.ndarray) -> pd.DataFrame:
    """For each confidence, highest first: the rows that reach it, and how accurate they are."""
    rows = pd.DataFrame({"rows": 1, "right": right, "promised": confidence})
    totals = rows.groupby(confidence).sum().iloc[::-1].cumsum()
    return pd.DataFrame(
        {
            "confidence": totals.index,
            "rows": totals["rows"],
            "kept": totals["rows"] / len(right),
            "accuracy": totals["right"] / totals["rows"],
            "promised": totals["promised"] / totals["rows"],
        }
    ).reset_index(drop=True)


def at_thresholds(curve: pd.DataFrame) -> pd.DataFrame:
    """The points of `coverage` at round thresholds that some row reaches."""
    points = [curve[curve["confidence"] >= t].tail(1).assign(confidence=t) for t in THRESHOLDS]
    return pd.concat(points, ignore_index=True)


def per_class(truth: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> pd.DataFrame:
    """Precision, recall and F1 of each class that is held out or predicted, the weakest first."""
    rows, claims, hits = (
        pd.Series(np.bincount(labels, minlength=len(classes)))
        for labels in (truth, predicted, truth[truth == predicted])
    )
    table = pd.DataFrame(
        {
            "class": classes,
            "rows": rows,
            "precision": hits / claims,
            "recall": hits / rows,
            "f1": 2 * hits / (rows + claims),
        }
    )
    table = table[rows + claims > 0]
    return table.sort_values(["f1", "rows"], ascending=[True, False], ignore_index=True)


def confusions(truth: np.ndarray, predicted: np.ndarray, classes: np.ndarray) -> pd.DataFrame:
    """The commonest pairs of a label and a wrong prediction, with their share of that label."""
    pairs = pd.DataFrame({"label": truth, "prediction": predicted})[truth != predicted]
    table = pairs.value_counts().head(_LISTED).rename("rows").reset_index()
    table["share"] = table["rows"] / np.bincount(truth)[table["label"]]
    return table.assign(label=classes[table["label"]], prediction=classes[table["prediction"]])


def excerpt(text: str) -> str:
    """The start of a text, on one line."""
    start = " ".join(text[: 4 * EXCERPT].split())
    return start if len(start) <= EXCERPT else start[: EXCERPT - 1] + "…"


def _mistakes(
    examples: Examples, rows: np.ndarray, predicted: np.ndarray, confidence: np.ndarray
) -> pd.DataFrame:
    wrong = np.flatnonzero(predicted != examples.labels[rows])
    wrong = wrong[np.argsort(-confidence[wrong], kind="stable")[:_LISTED]]
    return pd.DataFrame(
        {
            "row": examples.places["row"].to_numpy()[rows[wrong]],
            "label": examples.classes[examples.labels[rows[wrong]]],
            "prediction": examples.classes[predicted[wrong]],
            "confidence": confidence[wrong],
            "content": [excerpt(text) for text in _describe(examples.take(rows[wrong]))],
        }
    )


def _describe(X: Any) -> list[str]:
    if X.columns.is_text:
        return X.columns.texts(X)
    if X.sparse:
        return [f"{size:,} values other than 0" for size in np.diff(X.sparse.values.indptr)]
    return [
        "; ".join(
            f"{name}: {value:.10g}" if isinstance(value, float) else f"{name}: {value}"
            for name, value in record.items()
            if pd.notna(value)
        )
        for record in X.frame.to_dict("records")
    ]
