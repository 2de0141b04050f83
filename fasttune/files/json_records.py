"""JSON Lines and JSON arrays, read a stretch at a time."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TextIO

import numpy as np
import pandas as pd

from fasttune.files.opening import MAX_NESTING, ReadOptions, check_gaps, check_length, in_batches
from fasttune.files.sheets import column_of, frame_of
from fasttune.files.window import BLOCK_CHARACTERS, TextWindow
from fasttune.tables.cells import Cells
from fasttune.tables.names import name_key

MAX_KEYS = 10_000
_NOT_SPACE = re.compile(r"\S")
# Escaped backslashes and whole pairs are passed over, so the group finds only a lone surrogate.
_HALF_CHARACTER = re.compile(r"\\(?:\\|(?i:ud[89ab]..\\ud[c-f]|(ud[89a-f])))")
_CONTAINERS = {dict, list}
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"
_decode = json.JSONDecoder(strict=False).raw_decode

type JsonObject = dict[str, Any]


def json_batches(stream: TextIO, options: ReadOptions) -> Iterator[Cells]:
    # Every batch has every column, though a key may first appear in the last record.
    keys = _keys(record for _, record in _records(stream, options)) if options.size else None
    rows = (row for row in _records(stream, options) if row[1] or options.predicting)
    for batch in in_batches(rows, options.size):
        numbers, records = zip(*batch, strict=True)
        if not (keys := keys or _keys(records)):
            break
        if not options.size:
            check_gaps(len(keys) * len(records), sum(map(len, records)))
        columns = [column_of([record.get(key) for record in records]) for key in keys]
        yield Cells(frame_of(columns, keys, pd.Index(np.array(numbers))))
    if not keys:
        raise ValueError("it is empty: there are no records")


def _keys(records: Iterable[JsonObject]) -> list[str]:
    keys: JsonObject = {}
    for record in records:
        keys.update(record)
        if len(keys) > MAX_KEYS:
            raise ValueError(f"its records have more than the limit of {MAX_KEYS:,} keys")
    return list(keys)


def _records(stream: TextIO, options: ReadOptions) -> Iterator[tuple[int, JsonObject]]:
    window = TextWindow(stream)
    values = _values(window)
    if _peek(window) == "{" and options.suffix not in (".jsonl", ".ndjson"):
        first = _value(window)
        values = chain([first], values) if _peek(window) else iter(_unwrapped(first, options))
    for number, value in enumerate(values, 1):
        if not isinstance(value, dict):
            raise ValueError(f'record {number} is not an object such as {{"text": "..."}}')
        is_flat = _CONTAINERS.isdisjoint(map(type, value.values()))
        yield number, value if is_flat else dict(_flattened(value, "", 1))


def _unwrapped(document: JsonObject, options: ReadOptions) -> list[JsonObject]:
    """The records of a file that is one object: {"data": [...]}, or as pandas lays a table out."""
    wanted = {name_key(name) for name in options.columns} or {"text", "label"}
    parts = list(document.values())
    lists = [part for part in parts if isinstance(part, list) and part]
    tables = [items for items in lists if all(isinstance(item, dict) for item in items)]
    own = {name_key(key) for key, part in document.items() if not isinstance(part, list | dict)}
    inner = {name_key(key) for items in tables for key in items[0]}
    if wanted & own and len(wanted & own) >= len(wanted & inner):
        return [document]  # one record, which may hold a list of its own
    if len(tables) == 1:
        return tables[0]
    match document:
        case {"columns": [*names], "data": [*rows]} if all(
            isinstance(row, list) and len(row) == len(names) for row in rows
        ):
            return [dict(zip(map(str, names), row, strict=True)) for row in rows]
    if len(lists) == len(parts) and len(set(map(len, lists))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    if parts and all(isinstance(part, dict) and part for part in parts):
        if all(row.isdigit() for part in parts for row in part):
            rows = list(dict.fromkeys(chain(*parts)))
            check_gaps(len(rows) * len(parts), sum(map(len, parts)))
            return [{key: column.get(row) for key, column in document.items()} for row in rows]
        if all(map(str.isdigit, document)):
            return parts
    return [document]


def _flattened(record: JsonObject, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > MAX_NESTING:
        raise ValueError(_TOO_DEEP)
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.", depth + 1)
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
    tried = None

    def next_values(in_array: bool) -> list[Any]:
        nonlocal tried
        is_new, tried = tried is not window.text, window.text
        return (is_new and _plain_records(window, in_array)) or [_value(window)]

    while mark := _peek(window):
        if mark != "[":
            yield from next_values(in_array=False)
            continue
        window.position += 1
        while _peek(window) != "]":
            yield from next_values(in_array=True)
            if _peek(window) == ",":
                window.position += 1
        window.position += 1


def _plain_records(window: TextWindow, in_array: bool) -> list[JsonObject]:
    """The window's whole records in one call, or none if any of them needs a closer look."""
    text = window.text[window.position : window.text.rfind("}") + 1]
    if any(_HALF_CHARACTER.findall(text)):
        return []
    try:
        check_length(len(text))
        records = json.loads(f"[{text if in_array else text.replace('\n', '\n,')}]")
    except ValueError, RecursionError:
        return []
    if {*map(type, records)} != {dict} or not (in_array or len(records) == text.count("\n") + 1):
        return []
    window.position += len(text)
    return records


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
            value, end = _decode(window.text, window.position)
            check_length(end - window.position)
            # A text that was cut off in the middle of an emoji holds half a character.
            if any(_HALF_CHARACTER.findall(window.text, window.position, end)):
                value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
            window.position = end
            return value
        except RecursionError:
            raise ValueError(_TOO_DEEP) from None
        except json.JSONDecodeError as error:
            at_end = error.pos > len(window.text) - 16 or error.msg.startswith("Unterminated")
            if not (at_end and window.read_on()):
                cause = f"is {'cut off, or ' * at_end}not valid JSON ({error.msg})"
                raise ValueError(
                    f"line {window.line(window.dropped + error.pos)} {cause}"
                ) from None
