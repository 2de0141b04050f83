"""Opening users' files, and saying plainly why one cannot be read."""

import codecs
import gzip
import io
import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import IO, NamedTuple, TextIO

from fasttune.options import option

type AnyPath = str | os.PathLike[str]

MAX_UNPACKED_BYTES = 8 * 2**30
MAX_ARCHIVE_FILES = 2_000_000
# Real tables and texts pack to a tenth or so. Small archives may pack as they like.
MAX_PACKING_RATIO, SMALL_ARCHIVE_BYTES = 200, 256 * 2**20
MAX_NESTING = 32
MAX_LINE_CHARACTERS = 64 * 2**20


class ReadOptions(NamedTuple):
    size: int | None = None  # of a batch; None for the whole file
    encoding: str | None = None
    sheet: str | None = None
    columns: Sequence[str] = ()  # names that the caller expects


def in_batches[T](items: Iterable[T], size: int | None) -> Iterator[tuple[T, ...]]:
    return batched(items, size, strict=False) if size else filter(None, [tuple(items)])


def open_bytes(path: AnyPath) -> IO[bytes]:
    """A stream that can be rewound, since a file is judged by its start before it is read."""
    if os.fspath(path).lower().endswith(".gz"):
        return gzip.open(path)  # type: ignore[return-value]
    if (stream := open(path, "rb")).seekable():  # noqa: SIM115
        return stream
    with stream:
        shutil.copyfileobj(stream, copy := tempfile.TemporaryFile())  # noqa: SIM115
    copy.seek(0)
    return copy


def as_text_stream(stream: IO[bytes], encoding: str | None) -> TextIO:
    """Decode a stream, dropping a UTF-8 byte-order mark and leaving line ends as they are."""
    try:
        name = codecs.lookup(encoding or "utf-8").name
        return io.TextIOWrapper(stream, "utf-8-sig" if name == "utf-8" else name, newline="")
    except LookupError:
        stream.close()
        raise ValueError(
            f"{option('encoding', encoding)} is not a known encoding; try cp1252, latin-1 or utf-16"
        ) from None


def lines_of(stream: TextIO) -> Iterator[str]:
    """The lines of a stream, refusing an endless one before it fills the memory."""
    while line := stream.readline(MAX_LINE_CHARACTERS + 1):
        check_length(len(line))
        yield line


def check_length(characters: int) -> None:
    if characters > MAX_LINE_CHARACTERS:
        raise ValueError(f"a record is past the limit of {MAX_LINE_CHARACTERS:,} characters")


def check_archive(archive: zipfile.ZipFile) -> None:
    """Refuse an archive by its table of contents; `zipfile` never unpacks more than that says."""
    members = archive.infolist()
    if len(members) > MAX_ARCHIVE_FILES:
        raise ValueError(f"it holds more than the limit of {MAX_ARCHIVE_FILES:,} files")
    _check_packing(sum(m.compress_size for m in members), sum(m.file_size for m in members))
    if any(member.flag_bits & 1 for member in members):
        raise ValueError("it is protected by a password; unpack it first")


def check_gzip(path: AnyPath) -> None:
    """A gzip file does not state its size, so unpack enough to see how tightly it is packed."""
    with open(path, "rb") as packed, gzip.open(packed) as stream:
        while packed.tell() * MAX_PACKING_RATIO <= SMALL_ARCHIVE_BYTES and stream.read(2**20):
            _check_packing(packed.tell(), stream.tell())


def _check_packing(packed: int, unpacked: int) -> None:
    if unpacked > MAX_UNPACKED_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB")
    if unpacked > max(SMALL_ARCHIVE_BYTES, packed * MAX_PACKING_RATIO):
        raise ValueError(
            f"it unpacks to more than the limit of {MAX_PACKING_RATIO} times its size; "
            "if you trust it, unpack it first"
        )


@contextmanager
def naming(name: AnyPath) -> Iterator[None]:
    """Turn whatever a bad file raises into a ValueError that names the file and the cause."""
    try:
        yield
    except UnicodeError as error:
        encoding = getattr(error, "encoding", "the given encoding's").upper()
        raise ValueError(
            f"{name}: it is binary, or not {encoding} text. Save it as UTF-8, or name its encoding "
            f"with {option('encoding')} (Windows saves cp1252, or utf-16 for 'Unicode')"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise ValueError(f"{name}: the archive is cut off or damaged ({error})") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
