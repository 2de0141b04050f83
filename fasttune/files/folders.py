"""A folder or zip with one text a file, and one subfolder a class."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import pandas as pd

from fasttune.files.opening import (
    MAX_NESTING,
    ReadOptions,
    as_text_stream,
    in_batches,
    lines_of,
    naming,
)
from fasttune.files.parquet import part_batches
from fasttune.tables.cells import Cells
from fasttune.wording import listing

_CLUTTER = {"__MACOSX", "Thumbs.db", "desktop.ini"}
_SHORT = 2**13  # characters
_SPLIT_NAMES = {"train", "training", "test", "testing", "dev", "val", "valid", "validation"}
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".arff", ".parquet", ".xlsx", ".xls")


def files_under(folder: Path) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    for parent, folders, files in os.walk(folder, onerror=fail, followlinks=True):
        _check_nesting(inside := Path(parent).relative_to(folder).parts)
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from ("/".join([*inside, name]) for name in files)


def without_clutter(names: Iterable[str]) -> list[str]:
    """Files in order, without those that operating systems leave behind."""
    kept = []
    for name in names:
        _check_nesting(parts := _parts(name))
        if not name.endswith(("/", "\\")) and not any(p[0] == "." or p in _CLUTTER for p in parts):
            kept.append(name)
    return sorted(kept, key=_parts)


def _parts(name: str) -> list[str]:
    return [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]


def _check_nesting(parts: Sequence[str]) -> None:
    if len(parts) > MAX_NESTING:
        raise ValueError(f"its folders are nested deeper than the limit of {MAX_NESTING} levels")


def folder_batches(
    names: list[str], open_file: Callable[[str], IO[bytes]], options: ReadOptions
) -> Iterator[Cells]:
    if not names:
        raise ValueError("it is empty: there are no files")
    if parts := _parquet_parts(names):
        yield from part_batches(parts, open_file, options.size)
        return
    if tables := [name for name in names if name.lower().endswith(_TABLE_SUFFIXES)]:
        depth = len(_parts(tables[0]))
        if all(len(_parts(name)) <= depth for name in names):
            raise ValueError(
                f"it holds tables, not one text a file; name one of {listing(tables, 5)}"
            )
    labels, notes = _labels(names), []
    if labels:
        if beside := [name for name in names if name not in labels]:
            notes.append(f"Skipped {listing(beside, 5)}, outside the folders of the classes.")
        names = list(labels)
    for batch in in_batches(names, options.size):
        files = [_shown(name) for name in batch]
        columns = {"file": files, "text": [_read(n, open_file, options.encoding) for n in batch]}
        if labels:
            columns["label"] = [_shown(labels[name]) for name in batch]
        yield Cells(pd.DataFrame(columns, files, dtype="str"), notes=notes)


def _shown(name: str) -> str:
    """macOS stores accents apart from their letters, and a name need not be UTF-8 at all."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())


def _parquet_parts(names: list[str]) -> list[str]:
    """The parts of one table, if there is nothing else but markers such as _SUCCESS."""
    parts = [name for name in names if not _parts(name)[-1].startswith("_")]
    if not all(name.lower().endswith(".parquet") for name in parts):
        return []
    words = {word for name in parts for word in re.findall("[a-z]+", name.lower())}
    return parts if len(words & _SPLIT_NAMES) < 2 else []


def _labels(names: list[str]) -> dict[str, str]:
    """Each file's class: its folder at the first level that has several. None has any if flat."""
    paths = {name: _parts(name) for name in names}
    for depth in range(MAX_NESTING):
        labels = {name: parts[depth] for name, parts in paths.items() if len(parts) > depth + 1}
        classes = set(labels.values())
        if len(classes) != 1:
            break
    if classes and {name.lower() for name in classes} <= _SPLIT_NAMES:
        raise ValueError(f"its folders {listing(sorted(classes))} are splits; name one of them")
    return labels


def _read(name: str, open_file: Callable[[str], IO[bytes]], encoding: str | None) -> str:
    with naming(name), as_text_stream(open_file(name), encoding) as stream:
        text = stream.read(_SHORT)
        if len(text) == _SHORT:  # Only a long one needs the check on each line's length.
            stream.seek(0)
            text = "".join(lines_of(stream))
        if text.count("\0") > 3:
            raise ValueError("it is a binary file, not a text")
        return text
