"""The word2vec family of files: an optional header `rows width`, then text or binary rows, perhaps compressed."""

import codecs
import re
from contextlib import closing
from pathlib import Path
from typing import IO

from firth.options.vectors import VectorOptions
from firth.readers import files
from firth.readers.signatures import reject_binary_format
from firth.utils.errors import FirthError
from firth.utils.messages import format_option
from firth.utils.streams import read_chunks
from firth.vectors.formats import binary, text
from firth.vectors.formats.common import DECODING, MAX_ROW_BYTES, RowCollector, VectorRows

CHUNK_BYTES = 1 << 20

# Blank lines and a few title lines may precede the header. A line that holds a decimal is a row, not a title.
_HEADER = re.compile(
    rb"(?:\s*+(?:(?!\d\.\d)[^\r\n]){1,200}+[\r\n]){0,5}?\s*+(\d{1,18})[ \t]+(\d{1,18})[ \t]*(?:\r\n|\r|\n|\Z)"
)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")


def read_vectors(stream: IO[bytes], size: int, options: VectorOptions) -> VectorRows:
    """Read word2vec, GloVe or delimited rows. `size` is the file's size on disk."""
    raw_prefix = stream.read(16)
    stream.seek(0)
    with closing(read_chunks(stream, CHUNK_BYTES)) as chunks:
        start = next(chunks, b"")
        reject_binary_format(start)
        if "0 \n".encode(options.encoding).removeprefix(codecs.BOM_UTF8) != b"0 \n":  # as in UTF-16
            return _read_table(stream, options)
        if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise FirthError(f"It is UTF-16 text. Use {format_option('encoding', 'utf-16')}.")
        is_uncompressed = start.startswith(raw_prefix)
        start = start.removeprefix(codecs.BOM_UTF8)
        while b"\n" not in start and len(start) < MAX_ROW_BYTES and (next_chunk := next(chunks, b"")):
            start += next_chunk
        if start.lstrip().startswith((b'{"', b"[{")):
            raise FirthError("It is JSON. Convert it with pandas.read_json(path, lines=True).to_parquet(new_path).")
        if (header := _parse_header(start)) is None and (width := _get_glove_width(start, options)):
            options.check_applies("a GloVe file", *DECODING, "spaced_keys", "header")
            collector = RowCollector(width, None, options.limit, 0)
            text.read_rows(start, chunks, 1, collector, options)
            return collector.to_rows()
        if header is None or options.keys_file or options.delimiter:
            return _read_table(stream, options)
        options.check_applies("a word2vec file", *DECODING, "spaced_keys")
        row_count, width, end = header
        collector = RowCollector(width, row_count, options.limit, size)
        # A smaller shortfall is detected while reading, which also gives its row.
        if is_uncompressed and min(row_count, options.limit or row_count) * 2 * width > size + CHUNK_BYTES:
            raise FirthError(
                f"The header promises {row_count:,} rows of {width}, which {size:,} bytes cannot hold: "
                "it is wrong, or the file is truncated."
            )
        if row_count and _is_binary(start[end:], width, Path(files.get_display_name(stream))):
            binary.read_rows(start[end:], chunks, collector, options)
        else:
            text.read_rows(start[end:], chunks, len(start[:end].splitlines()) + 1, collector, options)
    return collector.to_rows()


def _read_table(stream: IO[bytes], options: VectorOptions) -> VectorRows:
    from firth.vectors.formats.spreadsheet import read_table  # it imports Arrow, which binary files do not need

    return read_table(stream, options)


def _get_glove_width(start: bytes, options: VectorOptions) -> int:
    """Return the vector size if the first line is a key and numbers between spaces, and otherwise 0.

    GloVe's format is not a table: it has no quoting, and its keys may contain spaces.
    """
    line = text.get_first_line(start)
    key, *numbers = line.rsplit(None, width := text.count_numbers(line)) or [b""]
    is_table: object = b"\t" in line or re.search(rb"^[^,;|]*[,;|].* |^\s*-?\d+\.\d|\d,$", key)
    is_table = is_table or options.keys_file or options.key_column or options.vector_column or options.delimiter
    counts_up = numbers[:2] in ([b"0", b"1"], [b"1", b"2"]) and b"." not in line  # pandas' column names
    may_be_header = counts_up and (width > 4 or numbers[0] == b"0" or key in (b"0", b"word", b"key", b"id"))
    return 0 if is_table or options.header or (may_be_header and options.header is None) else width


def _parse_header(start: bytes) -> tuple[int, int, int] | None:
    """Return the header's row count and width, and the offset of the first row, if there is a header."""
    if not (header := _HEADER.match(start)):
        return None
    # Below other lines, two integers are a header only if they describe the next row.
    is_first_line = text.get_first_line(start).split() == list(header.groups())
    if is_first_line or text.count_numbers(text.get_first_line(start[header.end() :])) == int(header[2]) > 1:
        return int(header[1]), int(header[2]), header.end()
    return None


def _is_binary(rows: bytes, width: int, path: Path) -> bool:
    """Decide by the bytes after the first key. A few floats can be valid text, and then the suffix decides."""
    if text.count_numbers(text.get_first_line(rows)) >= width:
        return False
    sample = rows.partition(b" ")[2][: max(4 * width, 256)]
    return bool(_CONTROL.search(sample.decode(errors="replace")[:-1])) or ".bin" in map(str.lower, path.suffixes)
