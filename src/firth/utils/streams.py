"""Reading and writing files that may be compressed, and adapting open files to readers that need a path."""

import io
import os
import sys
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, BinaryIO, cast

from firth.utils.errors import FirthError

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_COPY_CHUNK_BYTES = 1 << 20


def get_inner_suffix(path: Path) -> str:
    """Return the lower-case suffix before any compression suffix: ".csv" for "a.CSV.gz"."""
    if path.suffix.lower() in COMPRESSION_SUFFIXES:
        path = path.with_suffix("")
    return path.suffix.lower()


def read_chunks(source: Path | IO[bytes], chunk_bytes: int) -> Generator[bytes, None, None]:
    """Yield the decompressed content of `source`. An open file is not closed."""
    from xopen import xopen

    file = source if isinstance(source, Path) else io.BufferedReader(_BorrowedStream(source))
    with xopen(file, "rb", threads=0) as stream:
        try:
            yield from iter(lambda: stream.read(chunk_bytes), b"")
        except Exception as error:  # each decompressor has its own exception class
            raise FirthError(f"It is truncated or corrupt: {error}.") from error


class _BorrowedStream(io.RawIOBase):
    """Wraps the caller's stream so that it is not closed.

    It also hides the stream's name, from which xopen would decompress `gzip.open("a.gz")` a second time.
    """

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if hasattr(self._stream, "readinto"):
            return self._stream.readinto(buffer)
        view = memoryview(buffer)
        data = self._stream.read(len(view))
        view[: len(data)] = data
        return len(data)


@contextmanager
def as_local_file(source: str | os.PathLike[str] | IO, encoding: str) -> Iterator[str | os.PathLike[str]]:
    """Yield a path to the content of `source`, which is a path or an open file.

    If necessary, the rest of an open file is copied to a temporary file. Text is written in `encoding`.
    """
    if not hasattr(source, "read"):
        yield source
        return
    stream = cast(IO, source)
    name = getattr(stream, "name", None)
    if not (isinstance(name, str | os.PathLike) and Path(name).name):
        name = "stream"
    if _is_unread_file(stream, name):  # with the original path, a reader also finds the sidecar files
        yield name
        return
    from tempfile import TemporaryDirectory

    with TemporaryDirectory(prefix="firth-", ignore_cleanup_errors=True) as directory:
        temp_path = Path(directory, Path(name).name)
        if (
            temp_path.suffix.lower() in COMPRESSION_SUFFIXES
        ):  # gzip.open keeps the compressed file's name, but decompresses
            temp_path = temp_path.with_suffix("")
        try:
            with temp_path.open("wb") as file:
                while chunk := stream.read(_COPY_CHUNK_BYTES):
                    file.write(chunk.encode(encoding) if isinstance(chunk, str) else chunk)
        except Exception as error:  # each decoder and decompressor has its own exception class
            hint = " Open it in binary mode." if isinstance(error, UnicodeError) else ""
            raise FirthError(f"Cannot read {name}: {error}.{hint}") from error
        try:
            yield temp_path
        except FirthError as error:
            raise FirthError(str(error).replace(str(temp_path), str(name))) from error


def _is_unread_file(stream: IO, name: str | os.PathLike[str]) -> bool:
    """Whether reading `stream` gives the same bytes as opening `name`."""
    with suppress(OSError, ValueError):
        if isinstance(getattr(stream, "raw", stream), io.FileIO) and stream.tell() == 0:
            return os.path.samestat(os.fstat(stream.fileno()), Path(name).stat())
    return False


def open_compressed(path: Path) -> BinaryIO:
    """Open `path` for writing, with the compression that its suffix selects. Every codec writes a checksum."""
    from xopen import xopen

    if path.suffix != ".zst":
        return xopen(path, "wb", threads=0)
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    # Unlike the other codecs, Zstandard writes no checksum by default.
    return cast(BinaryIO, zstd.open(path, "wb", options={zstd.CompressionParameter.checksum_flag: 1}))


def compute_digest(path: Path) -> str:
    """Return the file's SHA-256 in hexadecimal."""
    from hashlib import file_digest

    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
