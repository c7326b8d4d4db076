"""Finding files, their declared formats, and their decoded text. An open stream is a file like any other."""

import codecs
import glob
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from firth.options.reading import TableOptions
from firth.readers.signatures import reject_binary_format
from firth.storage.outputs import NO_INPUTS, STANDARD_STREAM, FileIdentities, PathLike, identify_files
from firth.utils.errors import FirthError
from firth.utils.messages import format_option
from firth.utils.streams import get_inner_suffix, read_chunks

File = Path | IO[Any]

STANDARD_INPUT = Path(STANDARD_STREAM)
CHUNK_BYTES = 1 << 18
TABLE_FORMATS = ("csv", "tsv", "jsonl", "parquet")
GRAPH_SUFFIXES = (".edges", ".edgelist", ".adjlist", ".mtx", ".graphml", ".gml", ".gexf")

_SUFFIXES = {".tab": "tsv", ".ndjson": "jsonl", ".json": "jsonl", ".pq": "parquet", ".htm": "html", ".xhtml": "html"}
_SUFFIXES |= {f".{format}": format for format in (*TABLE_FORMATS, "html", "conllu")}
# Hidden files, and what Spark, Hadoop, Windows and macOS leave in a directory for their own use
_METADATA = re.compile(
    r"\.|_(SUCCESS|committed_|started_|(common_)?metadata|temporary|_MACOSX)|Thumbs\.db|desktop\.ini"
)


def find_files(name: PathLike) -> list[Path]:
    """Return the sorted files of a path, a directory or a glob."""
    if name == "":
        raise FirthError("The path of the corpus is empty.")
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib's raises on an unknown user)
    if path == STANDARD_INPUT or os.path.exists(path):  # noqa: PTH110 (pathlib's raises on an overlong name)
        matches = [path]
    else:
        matches = list(map(Path, sorted(glob.glob(str(path), recursive=True))))  # noqa: PTH207 (may be absolute)
        matches = [match for match in matches if match.name[:1] == "." or not _METADATA.match(match.name)]
    if files := [file for match in matches for file in (sorted(_walk(match)) if match.is_dir() else [match])]:
        return list(dict.fromkeys(files))
    hint = " A lone string is a path: put texts in a list." * (isinstance(name, str) and " " in name)
    raise FirthError(f"The directory {name} has no files." if matches else f"{name!s:.200}: no such file.{hint}")


def _walk(directory: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if (resolved := directory.resolve()) in ancestors:  # a symbolic link cycle
        return
    for path in directory.iterdir():
        if not _METADATA.match(path.name) and path.suffix != ".firth":  # a model saved beside its texts
            yield from _walk(path, ancestors | {resolved}) if path.is_dir() else [path]


def list_paths(source: object) -> list[PathLike]:
    """Return the paths that `source` consists of, if any. Inside a list, a string is a text."""
    if isinstance(source, list | tuple) and all(isinstance(item, os.PathLike) for item in source):
        return list(source)
    return [source] if isinstance(source, str | os.PathLike) else []


def expand_source(source: Any) -> list[File]:
    """Return the files of a path, a list of paths or a stream, and none for any other source."""
    if hasattr(source, "read") and hasattr(source, "readline"):
        return [source]
    return [file for path in list_paths(source) for file in find_files(path)]


def make_relative_names(source: object, files: Sequence[File]) -> list[str]:
    """Name each file without the absolute directory of `source`, which a model file must not disclose."""
    paths = [Path(get_display_name(file)) for file in files]
    roots = [path.parent for path in paths] + [Path(os.path.expanduser(path)) for path in list_paths(source)]  # noqa: PTH111
    root = os.path.commonpath([str(path) for path in roots if path.is_absolute()] or [""])
    return [path.relative_to(root).as_posix() if path.is_absolute() else str(path) for path in paths]


def get_display_name(file: File) -> str:
    """Return a file's name for messages."""
    name = "standard input" if file == STANDARD_INPUT else file if isinstance(file, Path) else getattr(file, "name", "")
    return str(name) if name and isinstance(name, str | os.PathLike) else "The stream"


def identify_file(file: File) -> FileIdentities:
    if isinstance(file, Path) and file != STANDARD_INPUT:
        return identify_files(file)
    with suppress(OSError, AttributeError, ValueError):  # a stream in memory
        return identify_files((sys.stdin if isinstance(file, Path) else file).fileno())
    return NO_INPUTS


def get_suffix(file: File) -> str:
    return get_inner_suffix(Path(get_display_name(file)))


def get_format(file: File) -> str | None:
    """Return the format that a file's magic bytes or name declare."""
    return "parquet" if peek_bytes(file).startswith(b"PAR1\x15") else _SUFFIXES.get(get_suffix(file))


def peek_bytes(file: File) -> bytes:
    """Return the first bytes of a file, where they can be read without consuming them."""
    stream: Any = getattr(sys.stdin, "buffer", None) if file == STANDARD_INPUT else file
    with suppress(OSError, AttributeError, ValueError):
        if isinstance(stream, Path):
            with closing(read_chunks(stream, 1024)) as chunks:
                return next(chunks, b"") if stream.is_file() else b""
        if not stream.seekable():
            return stream.peek(1024)
        position, prefix = stream.tell(), stream.read(1024)
        stream.seek(position)
        return prefix.encode(errors="replace") if isinstance(prefix, str) else prefix
    return b""


def is_decoded(file: File) -> bool:
    """Whether a file yields str, so that no encoding applies to it."""
    return not isinstance(file, Path) and isinstance(file.read(0), str)


@contextmanager
def prefix_errors(file: File | PathLike) -> Iterator[None]:
    """Prefix the file's name to any `FirthError` that lacks it."""
    try:
        yield
    except FirthError as error:
        name = str(file) if isinstance(file, str | os.PathLike) else get_display_name(file)
        if str(error).startswith((f"{name}:", f"{name},", f"{name} ")):
            raise
        raise FirthError(f"{name}: {error}") from error


def read_text(file: File, options: TableOptions | None = None) -> Iterator[str]:
    r"""Yield non-empty chunks with "\n" line ends and no byte-order mark. Without `options`, the file must be UTF-8."""
    encoding = (options and options.encoding) or "utf-8"
    decoder = codecs.getincrementaldecoder(encoding)((options and options.unicode_errors) or "strict")
    decoder = io.IncrementalNewlineDecoder(None if (decoded := is_decoded(file)) else decoder, translate=True)  # type: ignore[assignment]
    use_utf16 = (
        f"If Windows saved it as Unicode, use {format_option('encoding', 'utf-16')}."
        if options
        else "Save it as UTF-8."
    )
    line, is_first = 1, True
    try:
        for data in read_raw(file):
            if is_first and not decoded:
                with prefix_errors(file):
                    reject_binary_format(data)
            text = decoder.decode(data, final=not data)
            if is_first and text.startswith("ï»¿"):
                raise FirthError(
                    f"{get_display_name(file)} says that it is UTF-8, not {encoding}. "
                    f"Use {format_option('encoding', 'utf-8')}."
                )
            text, is_first = text.removeprefix("\ufeff" * is_first), is_first and not text
            if (zero := text.find("\0")) >= 0:
                line += text.count("\n", 0, zero)
                raise FirthError(
                    f"{get_display_name(file)}, line {line:,}: a zero byte, as in a binary file. {use_utf16}"
                )
            # NumPy counts several times faster than str.count
            line += int(np.count_nonzero(np.frombuffer(text.encode(errors="ignore"), np.uint8) == ord("\n")))
            yield from filter(None, [text])
    except UnicodeError as error:
        data, start = getattr(error, "object", b""), getattr(error, "start", 0)
        line += io.StringIO(data[:start].decode(encoding, "replace"), newline=None).read().count("\n")
        remedy = (
            f"To read past a few invalid bytes, use {format_option('unicode_errors', 'replace')}. "
            f"Only if all of the input is in another encoding, such as cp1252, use {format_option('encoding')}."
        )
        remedy = use_utf16 if not options or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else remedy
        remedy = "Open it with the right encoding, or in binary mode." if decoded else remedy
        raise FirthError(f"{get_display_name(file)}, line {line:,}: this is not {encoding} text. {remedy}") from error


def read_raw(file: Any) -> Iterator[Any]:
    """Yield a file's str or decompressed bytes in chunks, and then an empty chunk."""
    try:
        with prefix_errors(file):
            if is_decoded(file):
                yield from iter(lambda: file.read(CHUNK_BYTES), "")
            else:
                yield from read_chunks(sys.stdin.buffer if file == STANDARD_INPUT else file, CHUNK_BYTES)
    except OSError as error:
        raise FirthError(f"Cannot read {get_display_name(file)}: {error.strerror}.") from error
    yield "" if is_decoded(file) else b""


def split_lines(chunks: Iterable[str]) -> Iterator[str]:
    r"""Yield complete lines, each with its "\n"."""
    pending: list[str] = []
    for chunk in chunks:
        *lines, rest = chunk.split("\n")
        for line in lines:
            yield "".join([*pending, line, "\n"])
            pending.clear()
        pending.append(rest)
    yield from filter(None, ["".join(pending)])
