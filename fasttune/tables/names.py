"""Finding columns by name, and choosing the text and the label where that is plain."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fasttune.options import command, option
from fasttune.tables.cells import Cells
from fasttune.tables.parsing import INVISIBLE, as_text, fold_case, spelling_key
from fasttune.wording import listing, quoted

LABEL_NAMES = {"label", "labels", "class", "target", "y"}
LIKELY_LABEL_NAMES = {"category", "topic", "intent", "sentiment", "tag", "outcome"}
TEXT_NAMES = {
    "text", "body", "message", "content", "description", "review", "comment", "tweet",
    "sentence", "document", "query", "question", "title", "subject", "headline", "summary",
}  # fmt: skip
_SAMPLE_ROWS, _ENOUGH_FILLED = 2000, 200
# Scripts written without spaces count a word for every two characters.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]{1,2}|(?<!\S)\S*?[^\W\d_]\S*")


def name_key(name: str) -> str:
    """What `Ticket text`, `ticket_text` and `TicketText ` share."""
    return re.sub(rf"[\s_\-{INVISIBLE}]", "", fold_case(unicodedata.normalize("NFKC", name)))


def free_name(frame: pd.DataFrame | Iterable[str], name: str) -> str:
    """`name`, with a number added if a column has it already."""
    taken = {str(column).casefold() for column in frame}
    candidates = (name if n == 1 else f"{name}_{n}" for n in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate.casefold() not in taken)


def find_columns(table: Cells, names: Sequence[str]) -> list[str]:
    """The table's own spelling of each name."""
    columns = table.frame.columns
    if all(name in columns for name in names):
        return list(names)
    similar: dict[str, list[str]] = {}
    for column in columns:
        similar.setdefault(name_key(column), []).append(column)
    found = [[name] if name in columns else similar.get(name_key(name), []) for name in names]
    if missing := [name for name, matches in zip(names, found, strict=True) if not matches]:
        raise ValueError(f"there is no column {listing(missing)}; there are {listing(columns)}")
    for name, matches in zip(names, found, strict=True):
        if len(matches) > 1:
            raise ValueError(
                f"{quoted(name)} could mean the columns {listing(matches)}; spell one out"
            )
    return [matches[0] for matches in found]


def find_column(table: Cells, name: str) -> str:
    return find_columns(table, [name])[0]


def other_columns(table: Cells, exclude: Iterable[str | None]) -> list[str]:
    taken = set(find_columns(table, [name for name in exclude if name is not None]))
    return [column for column in table.frame.columns if column not in taken]


@lru_cache(4)
def _sample_rows(n_rows: int) -> np.ndarray:
    return np.random.default_rng(0).choice(n_rows, _SAMPLE_ROWS, replace=False)


def filled_sample(column: pd.Series) -> pd.Series:
    """Texts of cells that are not gaps, from all over a column, as a file may be sorted."""
    sample = column if len(column) <= _SAMPLE_ROWS else column.take(_sample_rows(len(column)))
    for rows in [column] if sample is column else [sample, column]:
        cells = rows.array
        if not isinstance(column.dtype, pd.StringDtype):
            # Arrow refuses the halves of surrogate pairs that JSON can hold.
            cells = [text.encode(errors="replace") for text in as_text(rows).tolist()]
        texts = pc.utf8_trim_whitespace(pa.array(cells).cast(pa.large_string()))
        texts = texts.filter(pc.binary_length(texts).cast(pa.bool_()))
        if len(texts) >= _ENOUGH_FILLED:
            break
    return pd.Series(pd.array(texts[:_SAMPLE_ROWS], "str"), copy=False)


def mean_words(counts: Counter[str]) -> float:
    words = sum(len(_WORD.findall(text[:200])) * times for text, times in counts.items())
    return words / counts.total()


def is_prose(counts: Counter[str]) -> bool:
    """Whether a column's sample is free text, and not codes, names or a few set phrases."""
    return len(counts) > min(200, counts.total() / 2) and mean_words(counts) >= 2.5


def _sample_of(table: Cells, name: str) -> Counter[str]:
    return Counter(filled_sample(table.frame[name]).tolist())


def _could_be_label(counts: Counter[str]) -> bool:
    return 2 <= len({spelling_key(text[:200]) for text in counts}) <= counts.total() / 2


def choose_label(table: Cells, name: str | None = None, exclude: Iterable[str | None] = ()) -> str:
    if name is not None:
        return find_column(table, name)
    columns = other_columns(table, exclude)
    choices = [column for column in columns if name_key(column) in LABEL_NAMES]
    if table.usual_label in columns and len(choices) != 1:
        choices = [table.usual_label]
    # Among measurements, y is as likely to be a coordinate.
    if {"x", "y"} <= set(map(name_key, columns)):
        choices = [
            c for c in choices if name_key(c) != "y" or _could_be_label(_sample_of(table, c))
        ]
    if not choices:
        columns = [column for column in columns if not is_prose(_sample_of(table, column))]
        choices = [c for c in columns if len(columns) == 1 or _could_be_label(_sample_of(table, c))]
        choices = [c for c in choices if name_key(c) in LIKELY_LABEL_NAMES] or choices
    if len(choices) != 1:
        raise ValueError(
            f"name the label column with {option('label')}; "
            f"the columns are {listing(table.frame.columns)}"
        )
    table.note(f"Took {quoted(choices[0])} as the label column; {option('label')} names another.")
    return choices[0]


def choose_texts(
    table: Cells, names: Sequence[str] = (), exclude: Iterable[str | None] = ()
) -> list[str]:
    columns = other_columns(table, exclude)
    if names:
        chosen = list(dict.fromkeys(find_columns(table, names)))
        if taken := [column for column in chosen if column not in columns]:
            raise ValueError(
                f"{listing(taken)} cannot be a text as well as what another option says"
            )
        return chosen
    choices = (
        [column for column in columns if name_key(column) == "text"]
        or [column for column in columns if is_prose(_sample_of(table, column))]
        or [column for column in columns if name_key(column) in TEXT_NAMES]
        or (columns if len(columns) == 1 else [])
    )
    if len(choices) != 1:
        hint = (
            f"{listing(choices)} hold text, and naming several with {option('text')} joins them"
            if choices
            else f"none looks like text, and `{command('select')}` is for tables"
        )
        raise ValueError(
            f"name the text column with {option('text')}; "
            f"the columns are {listing(table.frame.columns)}: {hint}"
        )
    table.note(f"Took {quoted(choices[0])} as the text column; {option('text')} names others.")
    return choices
