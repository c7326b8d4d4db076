"""Tables, columns and arrays in memory. They are recognized by their attributes, so no library has to be imported."""

import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from firth.utils.errors import FirthError
from firth.utils.messages import format_value

BATCH_SIZE = 4096


def is_missing(value: object) -> bool:
    """Whether `value` is None, NaN, pandas' NA or NaT, or NumPy's masked constant."""
    if isinstance(value, str | float | np.floating):
        return bool(value != value)
    # Either module may be absent, or partly imported by another thread.
    pandas, masked = sys.modules.get("pandas"), sys.modules.get("numpy.ma")
    sentinels = None, getattr(pandas, "NA", None), getattr(pandas, "NaT", None), getattr(masked, "masked", None)
    return any(value is sentinel for sentinel in sentinels)


def get_mask(array: object) -> np.ndarray | None:
    """Return the mask of a masked array that has masked elements."""
    if isinstance(array, np.ndarray) and hasattr(array, "compressed") and np.ma.is_masked(array):
        return np.ma.getmaskarray(array)
    return None


def get_column_names(table: object) -> list[Hashable] | None:
    """Return the column names of a pandas, Polars or Arrow table or a structured array, and None for anything else."""
    if isinstance(table, np.ndarray):
        return list(table.dtype.names) if table.dtype.names else None
    if hasattr(table, "collect") or not hasattr(table, "columns"):
        return None
    return list(getattr(table, "column_names", None) or table.columns)


def iter_table_chunks(source: Any) -> Iterable[object] | None:
    """Return a table as an iterable of data frames or of records, and None for a source that is no table."""
    if "duckdb" in type(source).__module__ and hasattr(source, "__arrow_c_stream__"):
        import pyarrow as pa

        return pa.RecordBatchReader.from_stream(source)
    if get_column_names(source) is not None and not hasattr(source, "fetchmany"):
        return [source]
    if hasattr(source, "collect_schema"):  # Polars' LazyFrame
        return [source.collect()]
    if hasattr(source, "fetchmany") and getattr(source, "description", None):  # a DB-API cursor
        names = [column[0] for column in source.description]
        return (dict(zip(names, row, strict=True)) for row in iter(source.fetchone, None))
    iter_batches = getattr(source, "to_batches", None) or getattr(source, "iter_batches", None)  # Arrow's files
    return iter_batches() if iter_batches else None


def to_ndarray(source: object) -> Any:
    """Convert a 2-D array of any library to NumPy's, and return any other source unchanged."""
    if hasattr(source, "tocsr"):
        raise FirthError("A sparse matrix holds counts, and not the order of the tokens. Pass the texts themselves.")
    if getattr(source, "ndim", None) != 2 or get_column_names(source) is not None or get_mask(source) is not None:
        return source
    return np.asarray(source)


def iter_values(column: Any) -> Iterator[Any]:
    """Iterate over an iterable, or a table's only column, as Python objects. Masked elements become None."""
    if (names := get_column_names(column)) is not None:
        if len(names) != 1:
            raise FirthError(f"This takes one column, not a table of {len(names)}. Pass table[name].")
        column = column[names[0]]
    if isinstance(column, np.ndarray) and column.shape[1:] == (1,) and column.dtype.kind in "OUT":
        column = column[:, 0]
    is_arrow = hasattr(column, "to_pylist")
    if is_arrow or (isinstance(column, np.ndarray) and column.ndim == 1):
        batches = (column[start : start + BATCH_SIZE] for start in range(0, len(column), BATCH_SIZE))
        return chain.from_iterable(batch.to_pylist() if is_arrow else batch.tolist() for batch in batches)
    try:
        return iter(column.tolist() if hasattr(column, "detach") else column)  # a tensor would yield tensors
    except TypeError as error:
        raise FirthError(f"Expected a list or a column, but found {format_value(column)}.") from error


def to_token_list(document: object) -> list[Any]:
    """Return the tokens of a pretokenized document, without masked padding."""
    if isinstance(document, set | frozenset):
        return sorted(document, key=str)  # a set's iteration order varies between processes
    if isinstance(document, np.ndarray) and document.ndim:
        return (document if get_mask(document) is None else np.ma.compressed(document)).tolist()
    if is_missing(document):
        return []
    if isinstance(document, str | bytes | Mapping) or not isinstance(document, Iterable):
        raise FirthError(
            f"Expected a list of tokens, but found {format_value(document)}. "
            "A corpus holds texts (str), or lists of tokens, and one kind throughout."
        )
    return list(iter_values(document))
