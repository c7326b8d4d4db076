"""Reading another program's vector file. The format is identified by the content, not by the name."""

import io
import re
import zlib
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from firth.options.vectors import VectorOptions
from firth.readers.signatures import PICKLE, reject_binary_format
from firth.storage.header import MODEL, read_file_type
from firth.storage.outputs import PathLike
from firth.storage.store import Store
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import format_list, format_option, format_value, log_warning
from firth.utils.streams import read_chunks
from firth.vectors.formats.common import VectorRows
from firth.vectors.formats.pickles import JOBLIB_MESSAGE

if TYPE_CHECKING:
    from firth.tokenization.tokenizer import Tokenizer

_METADATA_MEMBER = re.compile(r"(.*/)?(\.|__MACOSX|readme|licen[cs]e|meta\.json)", re.IGNORECASE)
_SIDE_FILE_SUFFIX = r"(\.keys|\.[\w.]+\.np[yz])"  # after the name of a matrix, or of a gensim model
_PREFIX_BYTES, _CHUNK_BYTES = 1024, 1 << 22


def open_store(path: PathLike) -> Store | None:
    """Open `path` if it is in Firth's own format, and otherwise return None."""
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():
        raise FirthError(f"{path} is {'a directory' if path.is_dir() else 'a pipe or device'}, not a vector file.")
    return None if read_file_type(path) is None else Store(path, "vectors", MODEL)


def keys_beside(path: Path) -> Path:
    """Return the path of the side file that holds a bare matrix's keys."""
    return path.with_name(f"{path.name}.keys")


def read_vectors(path: Path, options: VectorOptions) -> tuple[VectorRows, "Tokenizer | None"]:
    """Return the file's rows, and its tokenizer if it records one."""
    with path.open("rb") as file:
        if file.peek(4).startswith(b"PK\x03\x04"):
            return _read_archive(file, path, options)
        return _read_stream(file, path, path.stat().st_size, options)


def _read_stream(
    stream: IO[bytes], path: Path, size: int, options: VectorOptions
) -> tuple[VectorRows, "Tokenizer | None"]:
    from firth.vectors.formats import fasttext

    if options.keys_file is None and options.key_column is None and keys_beside(path).is_file():
        options = replace(options, keys_file=keys_beside(path))
    raw_prefix = stream.read(_PREFIX_BYTES)
    stream.seek(0)
    with closing(read_chunks(stream, _PREFIX_BYTES)) as chunks:
        start = next(chunks, b"")
    stream.seek(0)
    with suppress(zlib.error):  # joblib compresses with bare zlib
        if re.match(PICKLE, zlib.decompressobj().decompress(start, _PREFIX_BYTES)):
            raise FirthError(JOBLIB_MESSAGE)
    if re.match(PICKLE, start):
        from firth.vectors.formats import gensim

        return gensim.read_model(b"".join(read_chunks(stream, _CHUNK_BYTES)), path, options), None
    options.check_use(entry_names=())
    if not fasttext.is_model(start):
        return _read_rows(stream, raw_prefix, size, options), None
    if start == raw_prefix and isinstance(stream, io.BufferedReader):
        return fasttext.read_model(stream, options)
    from tempfile import TemporaryFile

    with TemporaryFile(prefix="firth-") as unpacked:  # only a plain file can be mapped
        unpacked.writelines(read_chunks(stream, _CHUNK_BYTES))
        unpacked.flush()
        return fasttext.read_model(unpacked, options)


def _read_rows(stream: IO[bytes], start: bytes, size: int, options: VectorOptions) -> VectorRows:
    if start.startswith(b"PAR1\x15"):
        from firth.vectors.formats import parquet

        vector_rows = parquet.read_vectors(stream, size, options)
    elif start.startswith(b"\x93NUMPY"):
        from firth.vectors.formats import matrix

        vector_rows = matrix.read_npy(stream, options)
    else:
        from firth.vectors.formats import word2vec

        vector_rows = word2vec.read_vectors(stream, size, options)
    if options.keys_file is None:
        return vector_rows
    from firth.vectors.formats.matrix import with_keys

    return with_keys(vector_rows, options)._replace(inputs=[options.keys_file])


def _read_archive(file: IO[bytes], path: Path, options: VectorOptions) -> tuple[VectorRows, "Tokenizer | None"]:
    import lzma
    import zipfile
    from tempfile import TemporaryDirectory

    try:
        with zipfile.ZipFile(file) as archive, TemporaryDirectory(prefix="firth-") as directory:
            names = [name for name in archive.namelist() if not name.endswith("/") and not _METADATA_MEMBER.match(name)]
            if {"[Content_Types].xml", "mimetype"} & {*names}:  # an office document
                reject_binary_format(b"PK\x03\x04" + " ".join(names).encode(errors="replace"))
            member = archive.getinfo(_choose_member(names, options.member))
            if side_files := _list_side_files(member.filename, names):  # their readers take paths
                extracted = [archive.extract(name, directory) for name in side_files]
                path = Path(extracted[0]).with_name(Path(member.filename).name)
            with archive.open(member) as stream:
                # The size bounds an allocation, and the archive's directory may overstate it.
                size = min(member.file_size, 1000 * member.compress_size)
                return _read_stream(stream, path, size, replace(options, member=None))
    except FirthError:
        raise
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError) as error:
        raise FirthError(f"This zip archive cannot be read: {error}.") from error


def _choose_member(names: list[str], requested: str | None) -> str:
    """The requested member, or else the only one that is not a side file. The shortest name is no side file."""
    if requested in names:
        return requested
    shortest = min(names, key=len, default="")
    if requested is None and len(_list_side_files(shortest, names)) == len(names) - 1:
        return shortest
    raise FirthError(
        f"This zip archive holds {format_list(names) or 'no file'}. Choose one with {format_option('member')}."
    )


def _list_side_files(member: str, names: list[str]) -> list[str]:
    return list(filter(re.compile(re.escape(member) + _SIDE_FILE_SUFFIX).fullmatch, names))


def without_repeats(vector_rows: VectorRows, options: VectorOptions) -> VectorRows:
    """Keep the first row of each key. Published files have a few repeats, but many mean a wrong column of keys."""
    first: dict[Key, int] = {}
    for row, key in enumerate(vector_rows.keys):
        first.setdefault(key, row)
    example = format_value(next(key for row, key in enumerate(vector_rows.keys) if first[key] != row))
    if 2 * len(first) < len(vector_rows.keys) and not options.skip_repeats:
        raise FirthError(
            f"Most rows repeat an earlier key, such as {example}. If the keys are elsewhere, use "
            f"{format_option('key_column')} or {format_option('keys_file')}. To keep the first row of each, use "
            f"{format_option('skip_repeats', True)}."
        )
    log_warning(f"Skipped {len(vector_rows.keys) - len(first):,} rows that repeat an earlier key, such as {example}.")
    rows = np.fromiter(first.values(), np.int64)
    counts = None if vector_rows.counts is None else vector_rows.counts[rows]
    return vector_rows._replace(keys=list(first), matrix=vector_rows.matrix[rows], counts=counts)
