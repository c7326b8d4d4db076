"""Writers of the text formats: word2vec, GloVe, CSV, TSV, and a bare matrix with its keys file."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import IO

import numpy as np

from firth.utils.cells import escape_formula, quote_line
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import format_option, format_value
from firth.utils.threads import get_thread_count, ordered_map
from firth.vectors.formats.common import VectorRows
from firth.vectors.geometry import iter_row_blocks
from firth.vectors.index import Keys

_BLOCK_VALUES = 1 << 16


def serialize_keys(keys: list[Key], forbidden: str, replacement: str | None, destination: str) -> list[str]:
    """Convert keys to text. A match of the regex `forbidden` would not round-trip, so it is replaced or rejected."""
    pattern = re.compile(f"{forbidden}|[\0\ud800-\udfff]|^\ufeff")
    texts = list(map(str, keys))
    if replacement is not None:
        texts = [pattern.sub(lambda _: replacement, text) or replacement for text in texts]
    for row, text in enumerate(texts):
        if not text or pattern.search(text):
            raise FirthError(
                f"The key {format_value(keys[row])} (row {row + 1}) cannot be written {destination}: "
                "a key must not be empty or contain a separator. "
                f"Use {format_option('replace_spaces', '_')}, or the firth or parquet format."
            )
    if texts != keys:
        try:
            Keys(texts).get_index()
        except FirthError as error:
            raise FirthError(f"Two keys would be written alike. {error}") from error
    return texts


def format_rows(matrix: np.ndarray, separator: bytes) -> list[bytes]:
    """Format each float32 row as text, with the fewest digits that read back exactly."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def wrap_buffers(dtype: pa.DataType, length: int, *buffers: np.ndarray | bytes) -> pa.Array:
        """Arrow's own converters would import pandas, which takes longer than most exports."""
        return pa.Array.from_buffers(dtype, length, [None, *map(pa.py_buffer, buffers)])

    values = np.ascontiguousarray(matrix, np.float32).ravel()
    fields = wrap_buffers(pa.float32(), len(values), values).cast(pa.string())
    row_offsets = np.arange(0, len(values) + 1, matrix.shape[1], dtype=np.int32)
    lists = pa.ListArray.from_arrays(wrap_buffers(pa.int32(), len(row_offsets), row_offsets), fields)
    joiner = wrap_buffers(pa.string(), 1, np.array([0, len(separator)], np.int32), separator)[0]
    _, offset_buffer, text = pc.binary_join(lists, joiner).buffers()
    data = text.to_pybytes()
    offsets = np.frombuffer(offset_buffer, np.int32, len(row_offsets)).tolist()
    rows = [data[start:stop] for start, stop in pairwise(offsets)]
    # Arrow writes 1.0 as 1, which a reader could take for a key or a header.
    for index in np.flatnonzero((matrix == matrix.round()).any(axis=1)).tolist():
        cells = rows[index].split(separator)
        rows[index] = separator.join([cell + b".0" if cell.lstrip(b"-").isdigit() else cell for cell in cells])
    return rows


def _format_blocks(matrix: np.ndarray, separator: bytes) -> Iterator[bytes]:
    """`format_rows` on several threads, since Arrow releases the GIL."""
    jobs = (matrix[block] for block in iter_row_blocks(len(matrix), matrix.shape[1], _BLOCK_VALUES))
    return chain.from_iterable(ordered_map(lambda rows: format_rows(rows, separator), jobs, get_thread_count(None)))


def write_rows(stream: IO[bytes], prefixes: list[bytes], matrix: np.ndarray, separator: bytes) -> None:
    """Write a line for each row: its prefix, which holds the key, and then its numbers."""
    rows = _format_blocks(matrix, separator)
    for block in iter_row_blocks(len(matrix), matrix.shape[1], _BLOCK_VALUES):
        pairs = zip(prefixes[block], rows, strict=False)
        stream.write(b"".join([b"%b%b%b\n" % (prefix, separator, numbers) for prefix, numbers in pairs]))


def write_matrix(stream: IO[bytes], matrix: np.ndarray, separator: bytes) -> None:
    stream.writelines(row + b"\n" for row in _format_blocks(matrix, separator))


def encode_word2vec_keys(vector_rows: VectorRows, replace_spaces: str | None) -> list[bytes]:
    return list(
        map(str.encode, serialize_keys(vector_rows.keys, r"[ \t-\r]", replace_spaces, "to a word2vec or GloVe file"))
    )


def encode_table_keys(vector_rows: VectorRows, separator: bytes, replace_spaces: str | None) -> list[bytes]:
    """The CSV or TSV cells that precede each row's numbers: the key, and the title if the table has titles."""
    texts = serialize_keys(vector_rows.keys, r"[\t\n\r]|^ | $", replace_spaces, "to a CSV or TSV file")
    pairs = zip(vector_rows.keys, texts, strict=True)
    columns = [[key if isinstance(key, int) else escape_formula(text) for key, text in pairs]]
    if vector_rows.titles:
        columns.append([escape_formula(" ".join(title.split())) for title in vector_rows.titles])
    cells = io.StringIO()
    csv.writer(cells, delimiter=separator.decode(), lineterminator="\n").writerows(zip(*columns, strict=True))
    return cells.getvalue().encode().split(b"\n")[:-1]


def format_table_header(vector_rows: VectorRows, separator: bytes) -> bytes:
    names = [b"key", b"title"] if vector_rows.titles else [b"key"]
    names += [b"x%d" % index for index in range(vector_rows.matrix.shape[1])]
    return separator.join(names) + b"\n"


def format_keys_file(vector_rows: VectorRows, replace_spaces: str | None) -> bytes:
    keys = serialize_keys(vector_rows.keys, r"[\t\n\r]|^\s|\s$", replace_spaces, "to a keys file")
    return "".join(f"{quote_line(key)}\n" for key in keys).encode()
