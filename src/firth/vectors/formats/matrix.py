"""A bare matrix, as text or as NumPy's .npy, and the file of keys that goes with it."""

import re
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from firth.options.reading import RowOptions
from firth.options.vectors import VectorOptions
from firth.readers.files import get_format, prefix_errors
from firth.readers.key_lists import read_cells, read_lines
from firth.utils.errors import FirthError
from firth.utils.messages import format_option
from firth.vectors.formats.common import VectorRows

NPY = b"\x93NUMPY"


def read_npy(stream: IO[bytes], options: VectorOptions) -> VectorRows:
    options.check_applies("a NumPy array", "keys_file", "encoding", "unicode_errors")
    matrix = read_array(stream)
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu" or not matrix.size:
        raise FirthError(f"It must hold a matrix of numbers, but has the shape {matrix.shape} and type {matrix.dtype}.")
    if options.keys_file is None:
        raise FirthError(f"It has no keys. Name a file with one on each line, with {format_option('keys_file')}.")
    return VectorRows([], matrix[: options.limit])


def read_array(stream: IO[bytes]) -> np.ndarray:
    try:
        array = np.lib.format.read_array(stream, allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, TokenError, OverflowError, MemoryError) as error:
        raise FirthError(f"It is not a valid NumPy array of numbers or strings ({error}).") from error
    if stream.read(1):
        raise FirthError("More bytes follow the array that its header describes.")
    return array


def with_keys(vector_rows: VectorRows, options: VectorOptions) -> VectorRows:
    """Return the matrix with the keys of `keys_file`: a list, a .npy array, or a table whose first column has them."""
    from firth.readers.tables import KEY_NAME  # it imports Arrow, which gensim's side files do not need

    path = Path(options.keys_file or "").expanduser()
    row_count = len(vector_rows.matrix)
    with path.open("rb") as file, prefix_errors(path):
        key_rows: list[list[str]]
        if file.peek(len(NPY)).startswith(NPY):
            key_rows = [[key] for key in read_array(file).ravel().tolist()]
        else:
            key_rows = _read_key_rows(path, options)
    has_key_name = key_rows and KEY_NAME.fullmatch(str(key_rows[0][0]))
    # With a limit, the number of rows cannot distinguish a header from a key such as "word". A second column name can.
    if has_key_name and (key_rows[0][-1] == "count" if row_count == options.limit else len(key_rows) == row_count + 1):
        del key_rows[0]
    if len(key_rows := key_rows[: options.limit]) != row_count:
        raise FirthError(
            f"It has {row_count:,} rows, but {path} lists {len(key_rows):,} keys. Give one for each row, and no title."
        )
    has_counts = all(len(cells) == 2 and re.fullmatch("[0-9]{1,18}", cells[1]) for cells in key_rows)
    counts = np.array([cells[1] for cells in key_rows], np.int64) if has_counts else None
    return VectorRows([cells[0] for cells in key_rows], vector_rows.matrix, counts)


def _read_key_rows(path: Path, options: VectorOptions) -> list[list[str]]:
    lines = [line for line in read_lines(path, options) if line.strip()]
    if all("\t" in line for line in lines):  # the projector's metadata, which has no quoting
        return [line.split("\t") for line in lines]
    if get_format(path) == "csv":
        from firth.readers.columns import read_columns, select_all_columns
        from firth.readers.dialects import TableSpec

        table_options = RowOptions(
            header=False, keep_na=True, encoding=options.encoding, unicode_errors=options.unicode_errors
        )
        _, columns = read_columns(path, table_options, TableSpec(), select_all_columns)
        return [[cell.strip() for cell in row] for row in zip(*(c.values.to_pylist() for c in columns), strict=True)]
    if len(lines) > 9 and all(re.fullmatch(r"\S+ [0-9]+", line) for line in lines):  # GloVe's vocabulary, by count
        rows = [line.split() for line in lines]
        if rows == sorted(rows, key=lambda row: -int(row[1])):
            return rows
    return [[key] for key in read_cells(path, options) if key]
