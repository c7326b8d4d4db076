"""Whether an existing file is certainly a vector export, so that another export may replace it.

The readers are not used here: they also accept tables and edge lists that only parse as vectors.
"""

import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path

from firth.storage.header import read_file_type
from firth.storage.outputs import OutputType
from firth.utils.errors import FirthError
from firth.utils.streams import read_chunks
from firth.vectors.formats.common import MAX_ROW_BYTES, MAX_WIDTH
from firth.vectors.importing import keys_beside

_CHUNK_BYTES = 1 << 20
_FLOAT = re.compile(rb"-?\d+(\.\d+|(\.\d+)?e[-+]?\d+)")
_WORD2VEC_HEADER = re.compile(rb"(\d{1,18}) (\d{1,5})\n")
_TABLE_HEADER = re.compile(rb"key([,\t])(?:title\1)?(x0[^\n]*)\n")
_NPY_HEADER = re.compile(rb"\x93NUMPY.{4}\{'descr': '<f4', 'fortran_order': \w+, 'shape': \((\d+), \d+\)", re.DOTALL)


def has_signature(path: Path) -> bool:
    """Whether the file declares itself as vectors, by a header, by metadata or by its keys file."""
    from firth.vectors.formats import fasttext

    if (file_type := read_file_type(path)) is not None:
        return file_type == "vectors"
    with closing(_read_content(path)) as chunks:
        start = next(chunks, b"")
    if header := _WORD2VEC_HEADER.match(start):
        return _matches_word2vec_header(path, header)
    if start.startswith(b"PAR1"):
        from firth.vectors.formats import parquet_writer

        return parquet_writer.is_export(path)
    return fasttext.is_export(start) or _has_table_header(start) or is_matrix_with_keys(path)


VECTOR_FILE = OutputType("a vector export", has_signature)


def make_headerless_output_type(key_fields: Iterable[bytes], width: int, separator: bytes) -> OutputType:
    """For a format with no signature: also accept a file that has exactly these keys, each with `width` floats."""

    def has_same_keys(path: Path) -> bool:
        remaining = set(key_fields)
        for index, line in enumerate(_read_lines(path)):
            key, *numbers = line.rsplit(separator, width)
            if key not in remaining or len(numbers) != width or not (index or _are_floats(numbers)):
                return False
            remaining.remove(key)
        return not remaining

    return OutputType(VECTOR_FILE.name, lambda path: has_signature(path) or has_same_keys(path))


def is_matrix_with_keys(path: Path) -> bool:
    """Whether the file is a float matrix, and NAME.keys has one line for each of its rows."""
    if not (path.is_file() and keys_beside(path).is_file()):
        return False
    key_count = keys_beside(path).read_bytes().count(b"\n")
    with closing(_read_content(path)) as chunks:
        start = next(chunks, b"")
    if header := _NPY_HEADER.match(start):
        return int(header[1]) == key_count
    first_row = re.split(rb"[,\t]", start.partition(b"\n")[0])
    return _are_floats(first_row) and sum(1 for _ in _read_lines(path)) == key_count


def _are_floats(fields: list[bytes]) -> bool:
    return all(map(_FLOAT.fullmatch, fields))


def _has_table_header(start: bytes) -> bool:
    if not (header := _TABLE_HEADER.match(start)):
        return False
    names = header[2].split(header[1])
    return names == [b"x%d" % index for index in range(len(names))]


def _matches_word2vec_header(path: Path, header: re.Match[bytes]) -> bool:
    """Whether exactly the declared number of rows follows the header, as text or as binary."""
    row_count = int(header[1])
    width = int(header[2])
    if not 0 < width <= MAX_WIDTH:
        return False
    lines = _read_lines(path)
    next(lines)
    first_line = next(lines, b"")
    first_numbers = first_line.split()[1:]
    if len(first_numbers) == width and _are_floats(first_numbers):
        widths = [line.rstrip().count(b" ") for line in chain([first_line], lines)]
        return widths == [width] * row_count
    return _count_binary_rows(path, header.end(), width) == row_count


def _count_binary_rows(path: Path, offset: int, width: int) -> int | None:
    """The number of word2vec binary rows after `offset`, or None if anything else is in the file."""
    row_pattern = re.compile(rb"\n?[^ \n]++ .{%d}" % (4 * width), re.DOTALL)
    row_count = 0
    buffer = b""
    for chunk in _read_content(path):
        buffer += chunk
        while row := row_pattern.match(buffer, offset):
            offset = row.end()
            row_count += 1
        buffer = buffer[offset:]
        offset = 0
        if len(buffer) > MAX_ROW_BYTES:
            return None
    return None if buffer.strip() else row_count


def _read_lines(path: Path) -> Iterator[bytes]:
    """Lines without their line feeds. A line longer than MAX_ROW_BYTES is the last."""
    partial_line = b""
    for chunk in _read_content(path):
        *lines, partial_line = (partial_line + chunk).split(b"\n")
        yield from lines
        if len(partial_line) > MAX_ROW_BYTES:
            break
    if partial_line:
        yield partial_line


def _read_content(path: Path) -> Generator[bytes, None, None]:
    """The decompressed bytes of a file, or of the only member of a zip archive."""
    import zipfile

    with path.open("rb") as file:
        if not file.peek(4).startswith(b"PK\x03\x04"):
            yield from read_chunks(file, _CHUNK_BYTES)
            return
        try:
            with zipfile.ZipFile(file) as archive:
                if len(names := archive.namelist()) == 1:
                    yield from read_chunks(archive.open(names[0]), _CHUNK_BYTES)
        except Exception as error:  # each decompressor has its own error class
            raise FirthError(f"This zip archive cannot be read: {error}.") from error
