"""JSON Lines and JSON arrays, read a record at a time."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, TextIO

import pandas as pd

from fasttune.files.opening import MAX_LINE_CHARACTERS, MAX_NESTING
from fasttune.tables.cells import Cells

MAX_KEYS = 10_000
_CHUNK = 2**20
_SPACE = re.compile(r"\s*")
_TOO_DEEP = f"it is nested deeper than the limit of {MAX_NESTING} levels"

Record = dict[str, Any]


def json_batches(stream: TextIO, size: int | None) -> Iterator[Cells]:
    # Every batch has every column, though a key may first appear in the last record.
    keys = None
    if size is not None and stream.seekable():
        keys = _keys(_records(stream))
        stream.seek(0)
    records, done = _records(stream), 0
    while batch := list(islice(records, size)):
        keys = keys or _keys(iter(batch))
        columns = {key: [record.get(key) for record in batch] for key in keys}
        yield Cells(pd.DataFrame(columns, range(done + 1, done + 1 + len(batch)), dtype=object))
        done += len(batch)
    if not done:
        raise ValueError("it is empty: there are no records")


def _keys(records: Iterator[Record]) -> list[str]:
    keys: Record = {}
    for record in records:
        keys.update(record)
        if len(keys) > MAX_KEYS:
            raise ValueError(f"its records have more than the limit of {MAX_KEYS:,} keys")
    return list(keys)


def _records(stream: TextIO) -> Iterator[Record]:
    scanner = _Scanner(stream)
    for number, value in enumerate(scanner.values(), 1):
        if not isinstance(value, dict):
            raise ValueError(f'record {number} is not an object such as {{"text": "..."}}')
        alone = number == 1 and not scanner.peek()
        for record in _unwrapped(value) if alone else [value]:
            if flat := dict(_flattened(record, "", 1)):
                yield flat


def _unwrapped(document: Record) -> list[Record]:
    """The records of a file that is one object: {"data": [...]}, or pandas' columns."""
    lists = [v for v in document.values() if isinstance(v, list) and v]
    lists = [items for items in lists if all(isinstance(item, dict) for item in items)]
    if len(lists) == 1:
        return lists[0]
    columns = list(document.values())
    if columns and all(isinstance(c, dict) and c and all(map(str.isdigit, c)) for c in columns):
        return [{key: column.get(row) for key, column in document.items()} for row in columns[0]]
    return [document]


def _flattened(record: Record, prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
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


class _Scanner:
    """Feeds the standard decoder from a window on the file, so that an array can stream."""

    def __init__(self, stream: TextIO) -> None:
        self.stream, self.text, self.position, self.lines_before = stream, "", 0, 0
        self.decode = json.JSONDecoder(strict=False).raw_decode

    def values(self) -> Iterator[Any]:
        while mark := self.peek():
            if mark != "[":
                yield self._value()
                continue
            self.position += 1
            while self.peek() != "]":
                yield self._value()
                if self.peek() == ",":
                    self.position += 1
            self.position += 1

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            self.position = _SPACE.match(self.text, self.position).end()  # type: ignore[union-attr]
            if self.position < len(self.text) or not self._read_on():
                return self.text[self.position : self.position + 1]

    def _read_on(self) -> bool:
        rest = self.text[self.position :]
        more = self.stream.read(max(_CHUNK, len(rest)))
        if more:
            self.lines_before += self.text.count("\n", 0, self.position)
            self.text, self.position = rest + more, 0
        return bool(more)

    def _value(self) -> Any:
        while True:
            try:
                value, self.position = self.decode(self.text, self.position)
                return value
            except RecursionError:
                raise ValueError(_TOO_DEEP) from None
            except json.JSONDecodeError as error:
                line = self.lines_before + error.lineno
                at_end = error.pos > len(self.text) - 16 or error.msg.startswith("Unterminated")
                if at_end and len(self.text) - self.position > MAX_LINE_CHARACTERS:
                    raise ValueError(
                        f"a record is past the limit of {MAX_LINE_CHARACTERS:,} characters"
                    ) from None
                if not (at_end and self._read_on()):
                    cause = f"is {'cut off, or ' * at_end}not valid JSON ({error.msg})"
                    raise ValueError(f"line {line} {cause}") from None
