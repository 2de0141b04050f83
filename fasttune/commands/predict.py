"""`fasttune predict`: label a file of any length, a batch of rows at a time."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fasttune.commands.confidence import confidence, label_rows, reads_texts
from fasttune.commands.paths import refuse_to_replace
from fasttune.commands.stopwatch import stopwatch, wait_for
from fasttune.files.reading import read_batches
from fasttune.files.writing import write_table
from fasttune.persistence import FILE_NAME, load_model
from fasttune.tables.cells import Cells
from fasttune.tables.columns import Columns
from fasttune.tables.names import choose_texts, free_name
from fasttune.text.classifier import BM25KNNClassifier
from fasttune.wording import count

UNRELATED = "no_shared_words"
_WORDS_SHOWN, _NEIGHBOURS_SHOWN = 5, 3
_PAIRS_AT_ONCE = 10_000  # `explain` copies both texts' words for each query and neighbour.
_COUNTER = "{desc}: {n:,} rows in {elapsed}"
log = logging.getLogger("fasttune")


def new_columns(model: Any, X: Any, explain: bool = False) -> pd.DataFrame:
    """The columns that `predict` adds, for a list of texts or a table."""
    predicted, evidence = label_rows(model, X)
    weights = getattr(model, "confidence_", None)
    added: dict[str, Any] = {"prediction": predicted, "confidence": confidence(evidence, weights)}
    if reads_texts(model):
        added[UNRELATED] = evidence.unrelated
    return pd.DataFrame(added | _explanations(model, X, predicted) if explain else added)


def predict_file(
    model: str | os.PathLike[str],
    data: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    text: Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    explain: bool = False,
    n_jobs: int | None = -1,
) -> None:
    """Write the rows of `data` with their predictions to `out`, or as CSV to standard output."""
    path = Path(model, FILE_NAME) if Path(model).is_dir() else Path(model)
    if out is not None:
        refuse_to_replace(out, data, path)
    fitted = _load(path, explain, n_jobs)
    if text and not reads_texts(fitted):
        raise ValueError("--text is for a model of texts. This one finds its columns by name.")
    columns = None if text else _columns_of(fitted)
    n_rows = n_unrelated = 0
    notes: list[str] = []
    # Rows on the screen show the progress themselves.
    show = False if out is None and sys.stdout.isatty() else None

    def labelled(counter: Any) -> Iterator[pd.DataFrame]:
        nonlocal columns, n_rows, n_unrelated, notes
        for batch in read_batches(data, encoding, sheet, columns.names if columns else text):
            columns = columns or Columns.of_texts(choose_texts(batch, text))
            added = wait_for(counter, new_columns, fitted, _inputs(columns, batch), explain)
            yield _beside(batch, added)
            n_rows, notes = n_rows + len(batch), batch.notes
            n_unrelated += np.sum(added.get(UNRELATED, 0))
            counter.update(len(batch))

    with stopwatch("Labelling", _COUNTER, show) as counter:
        write_table(labelled(counter), out)
    if getattr(fitted, "confidence_", None) is None:
        notes.append("This model has no calibration: confidence is its own probability.")
    if n_unrelated:
        notes.append(
            f"{count(n_unrelated, 'row')} shared no word with any training text, so the "
            f"prediction is a guess. See the column {UNRELATED}."
        )
    for note in notes:
        log.info("Note: %s", note)
    if out is not None:
        log.info("Wrote %s to %s", count(n_rows, "row"), out)


def _load(path: Path, explain: bool, n_jobs: int | None) -> Any:
    model = load_model(path)
    model = getattr(model, "best_estimator_", model)
    if not _columns_of(model) and not reads_texts(model):
        raise ValueError(
            f"{path} was saved from Python and does not say how to read a file's columns. "
            "Use load_model, or make the model with `fasttune select`."
        )
    if isinstance(model, BM25KNNClassifier):
        model.set_params(n_jobs=n_jobs)
    elif explain:
        raise ValueError("--explain needs a nearest-neighbour model, as `fasttune tune` makes.")
    return model


def _columns_of(model: Any) -> Columns | None:
    """The model's column types, if it knows its columns by name."""
    columns = model.model_.columns if hasattr(model, "model_") else getattr(model, "columns_", None)
    return columns if columns and (columns.names or columns.sparse_names) else None


def _inputs(columns: Columns, batch: Cells) -> Any:
    try:
        return columns.texts(batch) if columns.is_text else columns.read(batch)
    except ValueError as error:
        remedy = "; name the column of texts with --text" if columns.is_text else ""
        raise ValueError(f"{error}{remedy}") from None


def _beside(batch: Cells, added: pd.DataFrame) -> pd.DataFrame:
    """The input's columns, untouched, and then the new ones."""
    names = {name: free_name(batch.frame, name) for name in added}
    for name, free in names.items():
        if free != name:
            batch.note(f"The file has a column {name!r} already, so the new one is {free!r}.")
    return pd.concat([batch.frame.reset_index(drop=True), added.rename(columns=names)], axis=1)


def _explanations(
    model: BM25KNNClassifier, texts: list[str], predicted: np.ndarray
) -> dict[str, list[str]]:
    """The words that added most to the winning voters' similarity, and the nearest voters."""
    shown = min(_NEIGHBOURS_SHOWN, model.n_neighbors)
    names = ["deciding_words", *(f"nearest_{rank}" for rank in range(1, shown + 1))]
    columns = {name: [""] * len(texts) for name in names}
    step = max(1, _PAIRS_AT_ONCE // model.n_neighbors)
    for start in range(0, len(texts), step):
        table = model.explain(texts[start : start + step])
        table["query"] += start
        for query, words in _deciding_words(table, predicted).items():
            columns["deciding_words"][query] = ", ".join(words)
        nearest = table[table["rank"] <= shown].drop_duplicates(["query", "rank"])
        for query, rank, row, label in nearest[["query", "rank", "neighbor", "label"]].to_numpy():
            columns[f"nearest_{rank}"][query] = _cite(model, row, label)
    return columns


def _deciding_words(table: pd.DataFrame, predicted: np.ndarray) -> dict[int, list[str]]:
    winning = table[table["label"].to_numpy() == predicted[table["query"].to_numpy()]]
    totals = winning.groupby(["query", "word"], as_index=False)["share"].sum()
    top = (
        totals.sort_values("share", ascending=False, kind="stable")
        .groupby("query")
        .head(_WORDS_SHOWN)
    )
    words: dict[int, list[str]] = {}
    for query, word in zip(top["query"].tolist(), top["word"].tolist(), strict=True):
        words.setdefault(query, []).append(word)
    return words


def _cite(model: BM25KNNClassifier, row: int, label: Any) -> str:
    if model.excerpts_ is None or model.file_rows_ is None:  # Only `tune` keeps texts.
        return f"Training row {row} ({label})"
    return f"Row {model.file_rows_[row]} ({label}): {model.excerpts_[row]}"
