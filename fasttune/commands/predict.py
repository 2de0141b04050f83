"""`predict`: label rows, a batch at a time, so that a file may be of any length."""

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fasttune.commands.confidence import Predictions, batch_size, label_rows
from fasttune.commands.model import Classifier
from fasttune.commands.paths import paths_in, refuse_to_replace
from fasttune.commands.stopwatch import stopwatch, wait_for
from fasttune.files.opening import AnyPath
from fasttune.files.reading import BATCH_ROWS, read_batches
from fasttune.files.writing import write_table
from fasttune.options import command, option
from fasttune.persistence import FILE_NAME, load_model
from fasttune.tables.cells import Cells
from fasttune.tables.columns import Columns
from fasttune.tables.label_sets import as_tuples, join_labels
from fasttune.tables.labels import indicators
from fasttune.tables.names import choose_texts, free_name
from fasttune.tables.tokens import count_terms
from fasttune.text.classifier import BM25KNNClassifier
from fasttune.wording import count, quoted

UNRELATED = "no_shared_words"
_WORDS_SHOWN, _NEIGHBOURS_SHOWN = 5, 3
_PAIRS_AT_ONCE = 10_000  # `explain` copies both texts' words for each query and neighbour.
_COUNTER = "{desc}: {n:,} rows in {elapsed}"
log = logging.getLogger("fasttune")


def predict(
    model: Any,
    data: AnyPath | Sequence[AnyPath] | pd.DataFrame | pd.Series,
    *,
    text: str | Sequence[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
    top: int | None = None,
    probabilities: bool = False,
    explain: bool = False,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """Every row of `data`, in order, with its `prediction` and `confidence`.

    `model` is an estimator, a result of `tune` or `select`, or a saved model's file or folder.
    `data` is a path, several paths, a DataFrame, whose index is kept, or a Series of texts.
    `text` names the columns of texts, if training named them otherwise. `top` adds that many
    likeliest classes, `probabilities` a column for every class, and `explain` the deciding words
    and the nearest training texts. Notes on how the rows were read are raised as warnings.

    Sets of labels come as in training: joined by the separator, or as lists.
    """
    if isinstance(data, pd.Series):
        data = data.to_frame(text := "text" if data.name is None else str(data.name))
    labeller = _Labeller(Classifier(model, n_jobs), text, top, probabilities, explain)
    if isinstance(data, pd.DataFrame):
        cells, step = Cells.of(data), labeller.batch_size
        batches = (cells[start : start + step] for start in range(0, max(len(data), 1), step))
        added = pd.concat(labeller.label(batches)).iloc[:, data.shape[1] :]
        table = pd.concat([data.reset_index(drop=True), added.reset_index(drop=True)], axis=1)
        table.index = data.index
    else:
        paths = paths_in(data)
        if not paths or (isinstance(data, list) and not any(map(Path.exists, paths))):
            raise ValueError("data must name files, or be a DataFrame, or a Series of texts.")
        parts = [part for path in paths for part in labeller.label_file(path, encoding, sheet)]
        table = pd.concat(parts, ignore_index=True)
    for note in labeller.all_notes():
        warnings.warn(note, stacklevel=2)
    return table


def write_predictions(
    model: AnyPath,
    data: AnyPath,
    out: AnyPath | None,
    *,
    encoding: str | None,
    sheet: str | None,
    n_jobs: int | None,
    encoder: AnyPath | None = None,
    **wanted: Any,
) -> None:
    """Write the table of `predict` to `out`, or as CSV to standard output, without holding it."""
    if out is not None:
        refuse_to_replace(out, paths_in(data, model, Path(model, FILE_NAME)))
    labeller = _Labeller(Classifier(load_model(model, encoder), n_jobs), **wanted)
    # Rows on the screen show the progress themselves.
    labeller.show_progress = False if out is None and sys.stdout.isatty() else None
    has_types = out is not None and not {".csv", ".tsv"} & {*Path(str(out).lower()).suffixes[-2:]}
    if not has_types:
        labeller.classes = labeller.class_names
    write_table(labeller.label_file(data, encoding, sheet), out)
    for note in labeller.all_notes():
        log.info("Note: %s", note)
    if out is not None:
        log.info("Wrote %s to %s", count(labeller.n_rows, "row"), out)


@dataclass
class _Labeller:
    """Adds the wanted columns to batches of rows, and keeps count for the notes."""

    model: Classifier
    text: str | Sequence[str]
    top: int | None
    probabilities: bool
    explain: bool
    show_progress: bool | None = None
    notes: list[str] = field(default_factory=list)
    n_rows: int = 0
    n_unrelated: int = 0

    def __post_init__(self) -> None:
        model = self.model
        self.text = [] if self.text is None else [*map(str, np.atleast_1d(self.text))]
        if self.explain and not model.is_knn:
            raise ValueError(
                f"{option('explain')} needs a nearest-neighbour model, "
                f"as `{command('tune')}` makes."
            )
        if self.top is not None and not (isinstance(self.top, Integral) and self.top > 0):
            raise ValueError(f"{option('top')} must be 1 or more, not {quoted(self.top)}.")
        self.columns = model.columns_for(self.text)
        self.every_class = bool(self.top or self.probabilities)
        self.batch_size = batch_size(model.estimator) if self.every_class else BATCH_ROWS
        self.classes = model.estimator.classes_
        self.class_names = np.array(model.task["class_names"] if model.task else self.classes, "O")

    def label_file(
        self, path: AnyPath, encoding: str | None, sheet: str | None
    ) -> Iterator[pd.DataFrame]:
        expected = self.columns.names if self.columns else self.text
        return self.label(read_batches(path, encoding, sheet, expected, self.batch_size))

    def label(self, batches: Iterable[Cells]) -> Iterator[pd.DataFrame]:
        """Each batch's own columns, untouched, and then the new ones."""
        with stopwatch("Labelling", _COUNTER, self.show_progress) as counter:
            for batch in batches:
                added = wait_for(counter, self._new_columns, self._read(batch))
                yield pd.concat([batch.frame.reset_index(drop=True), _named(added, batch)], axis=1)
                self.n_rows += len(batch)
                self.n_unrelated += np.sum(added.get(UNRELATED, 0))
                counter.update(len(batch))
        self.notes += [note for note in batch.notes if note not in self.notes]

    def all_notes(self) -> Iterator[str]:
        yield from self.notes
        if getattr(self.model.estimator, "confidence_", None) is None:
            yield "This model has no calibration: confidence is its own probability."
        if self.n_unrelated:
            yield (
                f"{count(self.n_unrelated, 'row')} shared no word with any training text, so the "
                f"prediction is a guess. See the column {UNRELATED}."
            )

    def _read(self, batch: Cells) -> Any:
        self.columns = self.columns or Columns.of_texts(choose_texts(batch, self.text))
        if not self.model.reads_texts:
            return self.columns.read(batch)
        try:
            return self.columns.texts(batch)
        except ValueError as error:
            raise ValueError(f"{error}; name the column of texts with {option('text')}") from None

    def _new_columns(self, X: Any) -> dict[str, Any]:
        estimator = self.model.estimator
        found = label_rows(estimator, X, self.every_class)
        if self.model.is_multilabel:
            winners, separator = found.labels, self.model.label_separator
            names = self.class_names if separator else estimator.classes_
            predicted = join_labels(as_tuples(winners), names, separator)
        else:
            winners = np.searchsorted(estimator.classes_, found.labels)
            predicted = self.classes[winners]
        added = {"prediction": predicted, "confidence": self.model.confidence(found, X)}
        if self.model.reads_texts:
            added[UNRELATED] = found.unrelated
        shares = found.probabilities.round(6)
        if self.top:
            for rank, places in enumerate(_ranking(found, winners).T[: self.top], 1):
                added[f"top_{rank}"] = self.classes[places]
                added[f"top_{rank}_probability"] = shares[np.arange(len(places)), places]
        if self.probabilities:
            headers = (f"probability_{name}" for name in self.class_names)
            added |= zip(headers, shares.T, strict=True)
        return added | _explanations(estimator, X, found.labels) if self.explain else added


def _ranking(found: Predictions, winners: np.ndarray) -> np.ndarray:
    """Each row's classes, the prediction first and then the likeliest."""
    is_winner = indicators(winners, found.probabilities.shape[1])
    return np.lexsort((-found.tie_breaks, -found.probabilities, ~is_winner))


def _named(added: dict[str, Any], batch: Cells) -> pd.DataFrame:
    """The new columns, under names that the batch's own do not have."""
    names = [free_name(batch.frame, name) for name in added]
    for name, free in zip(added, names, strict=True):
        if free != name:
            batch.note(f"There is a column {quoted(name)} already; the new one is {quoted(free)}.")
    return pd.DataFrame(added).set_axis(names, axis=1)


def _explanations(
    model: BM25KNNClassifier, texts: list[str], predicted: np.ndarray
) -> dict[str, list[str]]:
    """The words that added most to the winning voters' similarity, and the nearest voters."""
    shown = min(_NEIGHBOURS_SHOWN, model.n_neighbors)
    names = ["deciding_words", *(f"nearest_{rank}" for rank in range(1, shown + 1))]
    columns = {name: [""] * len(texts) for name in names}
    if predicted.ndim == 2:  # A voter wins if any of its labels is given.
        predicted = join_labels(as_tuples(predicted), model.classes_, None)
    step = max(1, _PAIRS_AT_ONCE // model.n_neighbors)
    for start in range(0, len(texts), step):
        table = model.explain(texts[start : start + step])
        table["query"] += start
        shares = _winning_shares(table, predicted)
        if model.analyzer != "word":
            shares = _by_whole_word(shares, model, texts[start : start + step], start)
        for query, words in _deciding_words(shares).items():
            columns["deciding_words"][query] = ", ".join(words)
        nearest = table[table["rank"] <= shown].drop_duplicates(["query", "rank"])
        cited = nearest[["query", "rank", "neighbor", "label"]].itertuples(index=False)
        for query, rank, row, label in cited:
            columns[f"nearest_{rank}"][query] = _cite(model, row, label)
    return columns


def _winning_shares(table: pd.DataFrame, predicted: np.ndarray) -> pd.DataFrame:
    """What each query's terms added to the similarity of the voters who won."""
    queries, labels = table["query"].to_numpy(), table["label"].to_numpy()
    if isinstance(predicted[0], list):
        pairs = zip(labels, predicted[queries], strict=True)
        winning = table.loc[[not {*theirs}.isdisjoint(ours) for theirs, ours in pairs]]
    else:
        winning = table[labels == predicted[queries]]
    return winning.groupby(["query", "word"], as_index=False)["share"].sum()


def _by_whole_word(
    shares: pd.DataFrame, model: BM25KNNClassifier, texts: list[str], first_query: int
) -> pd.DataFrame:
    """Divide each run of characters' share among the query's words that hold it, if any do."""
    in_texts, words = count_terms(texts, model.tokenizer, model.stop_words)
    in_words, runs = count_terms(words, str.split, None, "char_wb", model.ngram_range)
    (query, word), (holder, run) = in_texts.nonzero(), in_words.nonzero()
    held = pd.DataFrame({"query": query + first_query, "number": word}).merge(
        pd.DataFrame({"number": holder, "word": np.array(runs, object)[run]})
    )
    held["whole"] = np.array(words, object)[held["number"]]
    found = shares.astype({"word": object}).merge(held, "left", ["query", "word"])
    found["share"] /= found.groupby(["query", "word"])["share"].transform("size")
    found["word"] = found["whole"].fillna(found["word"])
    return found.groupby(["query", "word"], as_index=False)["share"].sum()


def _deciding_words(shares: pd.DataFrame) -> dict[int, list[str]]:
    top = shares.sort_values("share", ascending=False, kind="stable").groupby("query")
    words: dict[int, list[str]] = {}
    for query, word in top.head(_WORDS_SHOWN)[["query", "word"]].itertuples(index=False):
        words.setdefault(query, []).append(word)
    return words


def _cite(model: BM25KNNClassifier, row: int, label: Any) -> str:
    if isinstance(label, tuple):
        label = ", ".join(map(str, label)) or "no label"
    if model.excerpts_ is None or model.file_rows_ is None:  # Only `tune` keeps texts.
        return f"Training row {row} ({label})"
    if model.positions_ is not None:
        row = int(np.searchsorted(model.positions_, row))
    place = model.file_rows_[row]
    return (
        f"{place if isinstance(place, str) else f'Row {place}'} ({label}): {model.excerpts_[row]}"
    )
