"""A window on a text stream, through which a parser reads a file of any length."""

import io
from collections.abc import Iterator
from itertools import chain
from typing import TextIO

from fasttune.files.opening import check_length

BLOCK_CHARACTERS = 2**21
PIECE_SIZE = 2**16


class TextWindow:
    """`text` is the part of the stream in memory, and `position` the parser's place in it."""

    def __init__(self, stream: TextIO) -> None:
        stream.seek(0)
        self.stream, self.text, self.position, self.dropped = stream, "", 0, 0
        self.has_more = True  # until a read finds nothing

    def rest(self) -> str:
        return self.text[self.position :]

    def read_on(self, size: int = 2**12) -> bool:
        """Drop what has been parsed and read more, unless the stream has ended."""
        rest = self.rest()
        check_length(len(rest))
        # Doubling keeps the time linear where a long record is parsed again after each read.
        if more := self.stream.read(max(size, len(rest))):
            self.text = "".join([rest, more, self.stream.readline(BLOCK_CHARACTERS)])
            self.dropped, self.position = self.dropped + self.position, 0
        self.has_more = bool(more)
        return self.has_more

    def take(self, size: int) -> bytes:
        """Empty the window. Gives its rest and the lines of `size` more characters, as UTF-8."""
        taken, text = io.BytesIO(), self.rest()
        self.text, self.dropped, self.position = "", self.dropped + self.position, 0
        for piece in [text] if len(text) > size else chain([text], self._pieces(size)):
            taken.write(piece.encode())
            self.dropped += len(piece)
        return taken.getvalue()

    def put_back(self, data: bytes) -> None:
        """Fill the window with the end of what was taken."""
        self.text = data.decode()
        self.dropped -= len(self.text)

    def _pieces(self, size: int) -> Iterator[str]:
        # Small ones are decoded and encoded in the processor's cache, and need no fresh memory.
        while size > 0 and (piece := self.stream.read(min(size, PIECE_SIZE))):
            size -= len(piece)
            yield piece
        yield self.stream.readline(BLOCK_CHARACTERS)

    def line(self, offset: int) -> int:
        """The line that holds this character of the stream. It rewinds: for refusals only."""
        self.stream.seek(0)
        left, number = offset, 1
        while part := self.stream.readline(min(left, BLOCK_CHARACTERS)):
            left, number = left - len(part), number + part.endswith(("\n", "\r"))
        return number
