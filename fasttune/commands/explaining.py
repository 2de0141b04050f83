"""Why BM25-kNN gave each text its label, in cells that suit a spreadsheet."""

from typing import Any

import numpy as np
import pandas as pd

from fasttune.text.classifier import BM25KNNClassifier

WORDS_SHOWN = 5
NEIGHBOURS_SHOWN = 3
_PAIRS_AT_ONCE = 10_000  # `explain` copies both texts' words for each query and neighbour.


def explain_rows(
    model: BM25KNNClassifier, texts: list[str], predicted: np.ndarray, extras: dict[str, Any]
) -> dict[str, list[str]]:
    """The words that added most to the winning voters' similarity, and the nearest voters."""
    shown = min(NEIGHBOURS_SHOWN, model.n_neighbors)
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
            columns[f"nearest_{rank}"][query] = _cite(row, label, extras)
    return columns


def _deciding_words(table: pd.DataFrame, predicted: np.ndarray) -> dict[int, list[str]]:
    winning = table[table["label"].to_numpy() == predicted[table["query"].to_numpy()]]
    totals = winning.groupby(["query", "word"], as_index=False)["share"].sum()
    top = (
        totals.sort_values("share", ascending=False, kind="stable")
        .groupby("query")
        .head(WORDS_SHOWN)
    )
    words: dict[int, list[str]] = {}
    for query, word in zip(top["query"].tolist(), top["word"].tolist(), strict=True):
        words.setdefault(query, []).append(word)
    return words


def _cite(row: int, label: Any, extras: dict[str, Any]) -> str:
    if "excerpts" not in extras:  # A model saved from Python keeps no texts.
        return f"Training row {row} ({label})"
    return f"Row {extras['file_rows'][row]} ({label}): {extras['excerpts'][row]}"
