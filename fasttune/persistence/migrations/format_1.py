"""What has changed in our own classes since format 1."""

from typing import Any

from fasttune.persistence.records import Record


def from_format_1(model: Record, extras: dict[str, Any]) -> None:
    """Change the model's records in place, before they are built.

    `extras` is what the commands stored beside a model, and what it now holds itself. It is empty
    for a model that was saved from Python.
    """
    _type_columns_once(model, extras.get("schema"))
    for name in extras.keys() & {"excerpts", "file_rows"}:
        model.fitted[f"{name}_"] = extras[name]
    if weights := extras.get("confidence"):
        model.fitted["confidence_"] = {"weights": weights}


def _type_columns_once(model: Record, schema: dict[str, Any] | None) -> None:
    """Format 1 typed a file's columns twice: the command by its schema, and then the blend."""
    for column in model.find("column"):
        if column.arguments["kind"] == "empty":
            column.arguments |= {"kind": "unused", "reason": "empty or identifiers"}
    for columns in model.find("columns"):
        if columns.arguments["layout"] == "texts":
            columns.arguments["columns"] = []  # Its name, "text", was not the user's.
    if not schema:
        return
    for column in schema["columns"]:
        # Format 1 took no hint from a file's separator, and let a column turn both marks round.
        column |= {"grouped": True, "separator": "," if column["decimal"] == "," else None}
    of_file = [Record("column", column) for column in schema["columns"]]
    if model.kind == "bm25 knn":
        texts = {"layout": "texts", "width": 1, "columns": of_file}
        model.fitted["columns_"] = Record("columns", texts)
    for columns in model.find("columns"):
        if columns.arguments["layout"] == "named":
            for column, first in zip(columns.arguments["columns"], of_file, strict=True):
                _merge(column.arguments, first.arguments)
        else:
            columns.arguments |= {"columns": of_file, "sparse_names": schema["sparse_names"]}


def _merge(column: dict[str, Any], first: dict[str, Any]) -> None:
    """Add to the blend's column how the command read the file's cells for it."""
    column |= {key: first[key] for key in ("decimal", "grouped", "separator", "day_first")}
    if column["kind"] == "text":
        # Where the command saw categories, the blend was given the words of those alone.
        column["categories"] = first["categories"]
