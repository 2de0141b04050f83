"""JSON Lines and JSON arrays, read a record at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

import pandas as pd

from fasttune.files.opening import MAX_NESTING, ReadOptions, in_batches
from fasttune.files.sheets import column_of, frame_of
from fasttune.files.window import BLOCK_CHARACTERS, TextWindow
from fasttune.tables.cells import Cells

MAX_KEYS = 10_000
_NOT_SPACE = re.compile(r"\S")
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"
_decode = json.JSONDecoder(strict=False).raw_decode

type JsonObject = dict[str, Any]


def json_batches(stream: TextIO, options: ReadOptions) -> Iterator[Cells]:
    # Every batch has every column, though a key may first appear in the last record.
    keys, done = _keys(_records(stream)) if options.size else None, 0
    for batch in in_batches(_records(stream), options.size):
        keys = keys or _keys(batch)
        columns = [column_of([record.get(key) for record in batch]) for key in keys]
        yield Cells(frame_of(columns, keys, pd.RangeIndex(done + 1, done + 1 + len(batch))))
        done += len(batch)
    if not done:
        raise ValueError("it is empty: there are no records")


def _keys(records: Iterable[JsonObject]) -> list[str]:
    keys: JsonObject = {}
    for record in records:
        keys.update(record)
        if len(keys) > MAX_KEYS:
            raise ValueError(f"its records have more than the limit of {MAX_KEYS:,} keys")
    return list(keys)


def _records(stream: TextIO) -> Iterator[JsonObject]:
    window = TextWindow(stream)
    for number, value in enumerate(_values(window), 1):
        if not isinstance(value, dict):
            raise ValueError(f'record {number} is not an object such as {{"text": "..."}}')
        alone = number == 1 and not _peek(window)
        for record in _unwrapped(value) if alone else [value]:
            if flat := dict(_flattened(record, "", 1)):
                yield flat


def _unwrapped(document: JsonObject) -> list[JsonObject]:
    """The records of a file that is one object: {"data": [...]}, or pandas' columns."""
    lists = [v for v in document.values() if isinstance(v, list) and v]
    lists = [items for items in lists if all(isinstance(item, dict) for item in items)]
    if len(lists) == 1:
        return lists[0]
    columns = list(document.values())
    if columns and all(isinstance(c, dict) and c and all(map(str.isdigit, c)) for c in columns):
        return [{key: column.get(row) for key, column in document.items()} for row in columns[0]]
    return [document]


def _flattened(record: JsonObject, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > MAX_NESTING:
        raise ValueError(_TOO_DEEP)
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.", depth + 1)
        elif isinstance(value, str) and not value.isascii():
            # A text cut off in the middle of an emoji holds half a character.
            yield prefix + key, value.encode(errors="replace").decode()
        else:
            if isinstance(value, list):
                _check_depth(value, depth + 1)
            yield prefix + key, value


def _check_depth(items: Any, depth: int) -> None:
    if depth > MAX_NESTING:
        raise ValueError(_TOO_DEEP)
    for item in items.values() if isinstance(items, dict) else items:
        if isinstance(item, list | dict):
            _check_depth(item, depth + 1)


def _values(window: TextWindow) -> Iterator[Any]:
    """The file's values. Those of an array at the top come one by one, so that it can stream."""
    while mark := _peek(window):
        if mark != "[":
            yield _value(window)
            continue
        window.position += 1
        while _peek(window) != "]":
            yield _value(window)
            if _peek(window) == ",":
                window.position += 1
        window.position += 1


def _peek(window: TextWindow) -> str:
    """Move to the next character that is not a space, and give it; at the end, give nothing."""
    while not (found := _NOT_SPACE.search(window.text, window.position)):
        window.position = len(window.text)
        if not window.read_on(BLOCK_CHARACTERS):
            return ""
    window.position = found.start()
    return found[0]


def _value(window: TextWindow) -> Any:
    while True:
        try:
            value, window.position = _decode(window.text, window.position)
            return value
        except RecursionError:
            raise ValueError(_TOO_DEEP) from None
        except json.JSONDecodeError as error:
            at_end = error.pos > len(window.text) - 16 or error.msg.startswith("Unterminated")
            if not (at_end and window.read_on()):
                cause = f"is {'cut off, or ' * at_end}not valid JSON ({error.msg})"
                raise ValueError(f"line {window.line(error.pos)} {cause}") from None
