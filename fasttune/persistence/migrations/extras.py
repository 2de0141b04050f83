"""Format 1 kept the confidence, and what `--explain` quotes, beside the model and not in it."""

from typing import Any

from fasttune.persistence.records import Record


def migrate(model: Record, extras: dict[str, Any]) -> None:
    for name in extras.keys() & {"excerpts", "file_rows"}:
        model.fitted[f"{name}_"] = extras[name]
    if weights := extras.get("confidence"):
        model.fitted["confidence_"] = {"weights": weights}
