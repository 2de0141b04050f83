"""The one reader: any file, folder or named data set as a `Cells`, whole or in batches."""

import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import IO, TextIO

import pandas as pd

from fasttune.files import folders
from fasttune.files.arff import arff_batches
from fasttune.files.delimited import delimited_batches
from fasttune.files.dialect import sample_lines
from fasttune.files.excel import excel_batches
from fasttune.files.json_records import json_batches
from fasttune.files.lines import is_fasttext, is_plain, line_batches
from fasttune.files.opening import (
    AnyPath,
    ReadOptions,
    as_text_stream,
    check_archive,
    naming,
    open_archive,
    open_bytes,
)
from fasttune.files.parquet import parquet_batches
from fasttune.tables.cells import Cells, SparseColumns

BATCH_ROWS = 10_000
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}


def read_table(
    source: AnyPath,
    encoding: str | None = None,
    sheet: str | None = None,
    columns: Sequence[str | None] = (),
    *,
    predicting: bool = False,
) -> Cells:
    """Read a file, a folder or a named data set whole.

    `columns` are names that the caller expects; they help to find the sheet and the header.
    When `predicting`, blank rows are kept, and plain lines are read as the one expected column.
    Raises OSError if there is no such file, and ValueError, naming the cause, for a bad one.
    """
    expected = list(filter(None, columns))
    [table] = _tables(source, ReadOptions(None, encoding, sheet, expected, predicting))
    return table


def read_batches(
    source: AnyPath,
    encoding: str | None = None,
    sheet: str | None = None,
    columns: Sequence[str] = (),
    size: int = BATCH_ROWS,
) -> Iterator[Cells]:
    """Read rows to label, at most `size` at a time. Batches share their columns and notes."""
    return _tables(source, ReadOptions(size, encoding, sheet, columns, predicting=True))


def _tables(source: AnyPath, options: ReadOptions) -> Iterator[Cells]:
    path = Path(source).expanduser()
    if not path.exists():
        yield _named_dataset(os.fspath(source))
        return
    notes = None
    with naming(source):
        for table in _path_batches(path, options):
            notes = table.notes if notes is None else notes
            table.notes, table.source = notes, str(source)
            yield table


def _path_batches(path: Path, options: ReadOptions) -> Iterator[Cells]:
    if path.is_dir():
        names = folders.without_clutter(folders.files_under(path))
        yield from folders.folder_batches(names, lambda name: open_bytes(f"{path}/{name}"), options)
        return
    with open_bytes(path) as stream:
        yield from _stream_batches(stream, path.name.lower().removesuffix(".gz"), options)


def _stream_batches(stream: IO[bytes], name: str, options: ReadOptions) -> Iterator[Cells]:
    """Formats are told by how they start, since exports are often misnamed."""
    options = options._replace(suffix=PurePosixPath(name).suffix)
    start = stream.peek(2048)[:2048]  # type: ignore[attr-defined]
    if start.startswith(b"PK\x03\x04") or options.suffix == ".zip":
        yield from _zip_batches(stream, options)
    elif start.startswith(b"\xd0\xcf\x11\xe0"):
        yield from excel_batches(stream, options)
    elif start.startswith(b"PAR1") and (options.suffix == ".parquet" or start[4:5] < b" "):
        yield from parquet_batches(stream, options.size)
    elif start.startswith(b"\x1f\x8b"):
        raise ValueError("it is packed with gzip; end its name in .gz, or unpack it")
    else:
        with closing(as_text_stream(stream, options.encoding)) as text:
            yield from _text_batches(text, options)


def _text_batches(stream: TextIO, options: ReadOptions) -> Iterator[Cells]:
    start = stream.read(2**14)
    stream.seek(0)
    if options.suffix == ".arff" or re.match(r"(?i)(?:\s*+%[^\r\n]*+)*+\s*+@relation\s", start):
        return arff_batches(stream, options.size)
    if options.suffix in (".json", ".jsonl", ".ndjson") or re.match(r'\s*+\[?\s*+{\s*+"', start):
        return json_batches(stream, options)
    lines = sample_lines(stream)
    if (labelled := is_fasttext(lines)) or is_plain(lines, options):
        return line_batches(stream, options, labelled)
    return delimited_batches(stream, lines, options)


def _zip_batches(stream: IO[bytes], options: ReadOptions) -> Iterator[Cells]:
    archive = open_archive(stream)
    if _WORKBOOK_PARTS.intersection(archive.namelist()):
        yield from excel_batches(stream, options)
        return
    if isinstance(stream, zipfile.ZipExtFile):
        raise ValueError("it is a zip inside a zip, past the limit of one level; unpack it")
    check_archive(archive)
    names = folders.without_clutter(archive.namelist())
    if len(names) == 1 and "=" not in names[0].rpartition("/")[0]:  # not a partition of Parquet
        with naming(names[0]), archive.open(names[0]) as member:
            yield from _stream_batches(member, names[0].lower(), options)
    else:
        yield from folders.folder_batches(names, archive.open, options)


def _named_dataset(name: str) -> Cells:
    from fasttune.files.datasets import DATASETS, dataset_name, load_dataset

    if dataset_name(name) is None:
        raise FileNotFoundError(
            f"{name}: there is no such file or folder, nor is it one of the data sets "
            f"({', '.join(DATASETS)})"
        )
    dataset = load_dataset(name)
    data, labels = dataset.data, dataset.target.astype(object)
    if isinstance(data, list):
        table = Cells(pd.DataFrame({"text": data, "label": labels}, dtype=object))
    elif isinstance(data, pd.DataFrame):
        table = Cells(pd.concat([data, pd.Series(labels, name="class")], axis=1))
    else:
        names = [f"a_{column}" for column in range(data.shape[1])]
        table = Cells(pd.DataFrame({"class": labels}), SparseColumns(data, names))
    table.frame.index += 1
    return table
