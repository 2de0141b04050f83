"""A window on a text stream, through which a parser reads a file of any length."""

from typing import TextIO

from fasttune.files.opening import check_length

BLOCK_CHARACTERS = 2**21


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

    def line(self, offset: int) -> int:
        """The line that holds this character of the stream. It rewinds: for refusals only."""
        self.stream.seek(0)
        left, number = offset, 1
        while part := self.stream.readline(min(left, BLOCK_CHARACTERS)):
            left, number = left - len(part), number + part.endswith(("\n", "\r"))
        return number
