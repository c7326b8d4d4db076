"""Writer of Parquet vector files."""

from collections.abc import Sequence
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.vectors.formats.common import VectorRows
from firth.vectors.formats.text_writer import serialize_keys
from firth.vectors.geometry import iter_row_blocks

_METADATA_KEY = b"firth.vectors"
_ROW_GROUP_VALUES = 1 << 23


def _create_key_column(keys: list[Key]) -> pa.Array:
    """Use int64 if every key fits in it, and otherwise strings."""
    if keys and all(isinstance(key, int) and abs(key) < 1 << 63 for key in keys):
        return pa.array(keys, pa.int64())
    try:
        return pa.array(keys, pa.large_string())
    except (pa.ArrowException, UnicodeError):
        texts = serialize_keys(keys, "(?!)", None, "to Parquet")  # "(?!)" matches nothing: Parquet has no separators
        return pa.array(texts, pa.large_string())


def is_export(path: Path) -> bool:
    """Whether `write_vectors` made this file. The metadata lists the columns, so an extended file does not match."""
    try:
        schema = pq.read_schema(path)
    except (OSError, ValueError):
        return False
    return (schema.metadata or {}).get(_METADATA_KEY) == ",".join(schema.names).encode()


def write_vectors(stream: IO[bytes], vector_rows: VectorRows, columns: Sequence[str] | None) -> None:
    names = ["key", "vector"] if columns is None else list(columns)
    if isinstance(columns, str) or len({*names, "count"}) != 3 or len(names) != 2:
        raise FirthError(
            'columns must be two different names, for the keys and the vectors, such as ["id", "embedding"].'
        )
    key_name, vector_name = names
    keys = _create_key_column(vector_rows.keys)
    counts = None if vector_rows.counts is None else pa.array(vector_rows.counts)

    def create_row_group(rows: slice) -> pa.Table:
        arrays = {key_name: keys[rows]}
        if vector_rows.titles:
            arrays["title"] = pa.array(vector_rows.titles[rows], pa.string())
        arrays[vector_name] = pa.FixedSizeListArray.from_arrays(
            vector_rows.matrix[rows].ravel(), vector_rows.matrix.shape[1]
        )
        if counts is not None:
            arrays["count"] = counts[rows]
        return pa.table(arrays)

    schema = create_row_group(slice(0)).schema
    schema = schema.with_metadata({_METADATA_KEY: ",".join(schema.names)})
    with pq.ParquetWriter(stream, schema, use_dictionary=False, write_page_checksum=True) as writer:
        for rows in iter_row_blocks(len(keys), vector_rows.matrix.shape[1], _ROW_GROUP_VALUES):
            writer.write_table(create_row_group(rows))
