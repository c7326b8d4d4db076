"""Vectors in Parquet: a column of keys, and a column of lists or one for each dimension, with optional counts."""

from typing import IO

import numpy as np
import pyarrow as pa

from firth.options.vectors import VectorOptions
from firth.readers.batches import RowBatch
from firth.readers.tables import open_parquet
from firth.utils.errors import FirthError
from firth.utils.keys import to_plain_keys
from firth.vectors.formats.columns import Content, select_columns
from firth.vectors.formats.common import RowCollector, VectorRows


def read_vectors(stream: IO[bytes], byte_count: int, options: VectorOptions) -> VectorRows:
    options.check_applies("Parquet", "key_column", "vector_column", "keys_file")
    table = open_parquet(stream)
    key_index, vector_indices, count_index = select_columns(table, list(map(_classify_type, table.types)), options)
    other_indices = [index for index in (key_index, count_index) if index is not None]
    collector = None  # created once the first batch has shown the vector size
    counts = []
    for batch in table.read_batches([*vector_indices, *other_indices]):
        remaining_rows = options.limit
        if collector and options.limit is not None:
            remaining_rows = options.limit - len(collector.keys)
        columns = [column.slice(0, remaining_rows) for column in batch.columns]
        matrix = _to_matrix(columns[: len(vector_indices)], batch, collector.width if collector else None)
        collector = collector or RowCollector(matrix.shape[1], None, options.limit, byte_count)
        # Without a key column, the caller replaces these placeholders from `keys_file`.
        keys = [""] * len(matrix) if key_index is None else columns[len(vector_indices)].to_pylist()
        collector.add(keys, matrix)
        if count_index is not None:
            counts.append(columns[-1].to_numpy(zero_copy_only=False))
        if collector.is_full:
            break
    if collector is None:
        raise FirthError("It is empty.")
    return VectorRows(
        to_plain_keys(collector.keys), collector.to_rows().matrix, np.concatenate(counts) if counts else None
    )


def _is_list_type(dtype: pa.DataType) -> bool:
    return hasattr(dtype, "value_field")  # true for all of Arrow's list types


def _classify_type(dtype: pa.DataType) -> Content:
    if _is_list_type(dtype):
        return "list" if _classify_type(dtype.value_type) in ("integer", "float") else "text"
    return "integer" if pa.types.is_integer(dtype) else "float" if pa.types.is_floating(dtype) else "text"


def _to_matrix(columns: list[pa.Array], batch: RowBatch, width: int | None) -> np.ndarray:
    """A null becomes NaN, which is refused later with its key."""
    if _is_list_type(columns[0].type):
        widths = columns[0].value_lengths().fill_null(0).to_numpy()
        width = width or max(1, widths[0])
        if (widths != width).any():
            row = int(np.argmax(widths != width))
            raise FirthError(f"{batch.locate(row)} has {widths[row]} numbers, not {width}.")
    try:
        flat = [column.flatten() if _is_list_type(column.type) else column for column in columns]
        values = [column.cast(pa.float32(), safe=False).to_numpy(zero_copy_only=False) for column in flat]
    except pa.ArrowException as error:
        raise FirthError(f"vector_column must name columns of numbers: {error}.") from error
    return np.hstack([column.reshape(len(columns[0]), -1) for column in values])
