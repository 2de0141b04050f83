"""Opening users' files, and saying plainly why one cannot be read."""

import codecs
import gzip
import io
import lzma
import os
import shutil
import tempfile
import zipfile
import zlib
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from compression import zstd
from contextlib import contextmanager, suppress
from itertools import batched
from typing import IO, Any, NamedTuple, TextIO

from fasttune.options import option

type AnyPath = str | os.PathLike[str]

MAX_UNPACKED_BYTES = 8 * 2**30
MAX_ARCHIVE_FILES = 2_000_000
# Real tables and texts pack to a tenth or so. Small archives may pack as they like.
MAX_PACKING_RATIO, SMALL_ARCHIVE_BYTES = 200, 256 * 2**20
_BEST_DEFLATE_RATIO = 1032
MAX_NESTING = 32
MAX_LINE_CHARACTERS = 64 * 2**20
# Rows that leave cells out are filled up, and so a small file could ask for all the memory.
MAX_CELLS_FOR_EACH_GIVEN, FEW_CELLS = 100, 5_000_000
_ZIP_METHODS = {0, 8, 12, 14, 93}  # stored, Deflate, bzip2, LZMA and Zstandard
_DAMAGE = (
    EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, lzma.LZMAError, zstd.ZstdError
)  # fmt: skip


class ReadOptions(NamedTuple):
    size: int | None = None  # of a batch; None for the whole file
    encoding: str | None = None
    sheet: str | None = None
    columns: Sequence[str] = ()  # names that the caller expects
    predicting: bool = False  # every row is to get a prediction, even a blank one
    suffix: str = ""  # of the file's name, without .gz


def in_batches[T](items: Iterable[T], size: int | None) -> Iterator[tuple[T, ...]]:
    return batched(items, size, strict=False) if size else filter(None, [tuple(items)])


def open_bytes(path: AnyPath) -> IO[bytes]:
    """A stream that can be rewound, since a file is judged by its start before it is read."""
    is_packed = os.fspath(path).lower().endswith(".gz")
    if is_packed_file := is_packed and os.path.isfile(path):
        _check_gzip(path)
    stream: Any = gzip.open(path) if is_packed else open(path, "rb")  # noqa: SIM115
    if is_packed_file or (not is_packed and stream.seekable()):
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


def check_gaps(n_cells: int, n_given: int) -> None:
    if n_cells > max(FEW_CELLS, MAX_CELLS_FOR_EACH_GIVEN * n_given):
        raise ValueError(
            f"its rows leave out so many columns that it is past the limit of "
            f"{MAX_CELLS_FOR_EACH_GIVEN} cells for each one given"
        )


def open_archive(stream: IO[bytes]) -> zipfile.ZipFile:
    """macOS writes names in UTF-8 without saying so. Names that are not UTF-8 are DOS's."""
    try:
        with suppress(UnicodeDecodeError):
            return zipfile.ZipFile(stream, metadata_encoding="utf-8")
        return zipfile.ZipFile(stream)
    except (NotImplementedError, UnicodeDecodeError) as error:
        raise zipfile.BadZipFile(error) from None


def check_archive(archive: zipfile.ZipFile) -> None:
    """Refuse an archive by its table of contents; `zipfile` never unpacks more than that says."""
    members = archive.infolist()
    if len(members) > MAX_ARCHIVE_FILES:
        raise ValueError(f"it holds more than the limit of {MAX_ARCHIVE_FILES:,} files")
    _check_unpacked(unpacked := sum(member.file_size for member in members))
    _check_ratio(sum(member.compress_size for member in members), unpacked)
    for member in members:
        _check_ratio(member.compress_size, member.file_size)
        if member.flag_bits & 0x41:
            raise ValueError("it is protected by a password; unpack it first")
        if member.compress_type not in _ZIP_METHODS or member.flag_bits & 0x20:
            raise ValueError(
                "it is packed by a method that Python lacks, such as the Deflate64 that Windows "
                "uses for large files; unpack it first"
            )
        if member.header_offset < 0:
            raise zipfile.BadZipFile("a member starts before the archive")


def _check_gzip(path: AnyPath) -> None:
    """A gzip file does not state its size, so unpack it once and keep nothing."""
    if os.path.getsize(path) * _BEST_DEFLATE_RATIO <= SMALL_ARCHIVE_BYTES:
        return
    with open(path, "rb") as packed, gzip.open(packed) as stream:
        # Each stretch is judged alone, so that a loosely packed start excuses nothing later.
        stretch = deque([(0, 0)], SMALL_ARCHIVE_BYTES // 2**20 + 2)
        while stream.read(2**20):
            stretch.append((packed.tell(), stream.tell()))
            _check_ratio(packed.tell() - stretch[0][0], stream.tell() - stretch[0][1])
            _check_unpacked(stream.tell())


def _check_unpacked(n_bytes: int) -> None:
    if n_bytes > MAX_UNPACKED_BYTES:
        raise ValueError(
            f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 30} GB; unpack it first"
        )


def _check_ratio(packed: int, unpacked: int) -> None:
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
    except _DAMAGE as error:
        raise ValueError(f"{name}: the archive is cut off or damaged ({error})") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
