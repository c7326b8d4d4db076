"""Complete columns of a table as Arrow arrays, and the encoding of id columns, for events, edges and names."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firth.options.reading import RowOptions
from firth.readers import arrays, files, tables
from firth.readers.batches import NA_TIMES, NA_VALUES, TIME_ROLE, Column, Location, RowBatch, find_missing, to_numpy
from firth.readers.dialects import TableSpec
from firth.readers.tables import Table
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import log_warning

Selector = Callable[[Table], list[tuple[str, int]]]  # returns the role and index of each column to read


def read_columns(source: object, options: RowOptions, spec: TableSpec, select: Selector) -> tuple[Table, list[Column]]:
    """Read the selected columns of some files or of a table in memory. The last table comes too, for its header."""
    source_files = files.expand_source(source)
    name = files.get_display_name(source_files[0]) if len(source_files) == 1 else "The table"
    return gather_columns(_open_tables(source, source_files, options, spec), name, options, select)


def gather_columns(
    opened: Iterable[Table], name: str, options: RowOptions, select: Selector
) -> tuple[Table, list[Column]]:
    batches: list[RowBatch] = []
    for table in opened:
        selected = select(table)
        if batches and len(selected) != len(batches[0].columns):
            raise FirthError(f"{table.name} does not have the same columns as {batches[0].source_name}.")
        for batch in table.read_batches([index for _, index in selected]):
            batch = _explode_lists(batch._replace(columns=list(map(_to_arrow, batch.columns))))
            batches += [batch] if len(batch.positions) else []
    if not batches:
        raise FirthError(f"{name} has no rows.")
    values = [concatenate_columns(parts) for parts in zip(*(batch.columns for batch in batches), strict=True)]
    starts = np.cumsum([0, *(len(batch.positions) for batch in batches)])
    batches = [batch._replace(columns=()) for batch in batches]

    def locate(row: int) -> Location:
        index = int(starts.searchsorted(row, "right")) - 1
        return batches[index].locate(row - int(starts[index]))

    columns = [
        Column(array, role, locate, table.delimiter, str(table.names[index]), is_skippable=True)
        for array, (role, index) in zip(values, selected, strict=True)
    ]
    return table, _drop_missing_rows(columns, options)


def select_all_columns(table: Table) -> list[tuple[str, int]]:
    return [("cell", index) for index in range(len(table.names))]


def _open_tables(
    source: object, source_files: list[files.File], options: RowOptions, spec: TableSpec
) -> Iterator[Table]:
    if not source_files:
        parts = arrays.iter_table_chunks(source)
        return tables.open_items(arrays.iter_values(source) if parts is None else parts)
    declared = getattr(options, "format", None)
    return chain.from_iterable(
        tables.open_file(file, declared if declared in files.TABLE_FORMATS else files.get_format(file), options, spec)
        for file in source_files
    )


def _to_arrow(column: Any) -> pa.ChunkedArray:
    try:
        is_polars = hasattr(column, "to_arrow")
        if is_polars:  # an Object column would export pointers
            column = column.to_list() if column.dtype.is_object() else column.to_arrow()
        array = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # numbers among strings, or objects such as UUIDs
        array = _to_strings(column)
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    if isinstance(array.type, pa.BaseExtensionType):
        array = _to_strings(array)
    array = array.cast(pa.large_string()) if pa.types.is_string_view(array.type) else array
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _to_strings(column: Any) -> pa.Array:
    return pa.array(
        [None if arrays.is_missing(cell) else str(cell) for cell in arrays.iter_values(column)], pa.string()
    )


def _explode_lists(batch: RowBatch) -> RowBatch:
    """A list in the column of items or targets stands for one row for each element. The first column holds no lists."""
    indices = [index for index, column in enumerate(batch.columns) if hasattr(column.type, "value_field")]
    if len(indices) != 1 or indices[0] == 0 < len(batch.columns) - 1:
        return batch
    lists = batch.columns[indices[0]]
    rows = pc.list_parent_indices(lists)
    columns = [_to_arrow(pc.list_flatten(lists)) if column is lists else column.take(rows) for column in batch.columns]
    return batch._replace(columns=columns, positions=np.asarray(batch.positions)[rows.to_numpy()])


def concatenate_columns(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """Join columns in their common type, such as int64 for int32 and int64, or else as strings."""
    if len({part.type for part in parts}) > 1:
        try:
            schema = pa.unify_schemas([pa.schema({"": part.type}) for part in parts], promote_options="permissive")
            parts = [part.cast(schema.types[0]) for part in parts]
        except pa.ArrowException:
            parts = [part.cast(pa.string()) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def _get_na_values(role: str, options: RowOptions) -> set[str]:
    """Return the strings that mean a missing value in a column with `role`. `keep_na` does not apply to times."""
    if role == TIME_ROLE:
        return NA_TIMES
    return {""} if options.keep_na else NA_VALUES


def _drop_missing_rows(columns: list[Column], options: RowOptions) -> list[Column]:
    """Drop the rows that lack any value under `skip_missing`, and otherwise only those that lack every value."""
    last, locate = columns[-1].values, columns[0].locate
    may_be_blank = last.null_count or (pa.types.is_string(last.type) and not to_numpy(pc.binary_length(last)).all())
    if not (options.skip_missing or may_be_blank):
        return columns
    masks = (find_missing(column.values, _get_na_values(column.role, options)) for column in columns)
    is_dropped = reduce(np.logical_or if options.skip_missing else np.logical_and, masks)
    if not is_dropped.any():
        return columns
    remaining_rows = np.flatnonzero(~is_dropped)
    summary = f"{is_dropped.sum():,} of {len(is_dropped):,} rows have missing values"
    if not len(remaining_rows):
        raise FirthError(f"{summary}, so the table has no rows.")
    log_warning(f"{summary} and are skipped. The first is {locate(int(is_dropped.argmax()))}.")
    return [
        column._replace(values=column.values.take(remaining_rows), locate=lambda row: locate(int(remaining_rows[row])))
        for column in columns
    ]


def encode_ids(column: Column, options: RowOptions) -> tuple[list[Key], np.ndarray]:
    """Return the distinct ids in order of first appearance, as strings or integers, and each row's index into them."""
    if pa.types.is_nested(column.values.type):
        raise FirthError(f"Each {column.role} must be a string or a number, not {column.values.type}.")
    chunks = column.values.dictionary_encode("encode").chunks
    indices, distinct = to_numpy(pa.chunked_array([chunk.indices for chunk in chunks])), chunks[-1].dictionary
    column.reject(find_missing(distinct, _get_na_values(column.role, options))[indices], "")
    if pa.types.is_floating(distinct.type):  # pandas stores integer ids as floats once one is missing
        is_rounded = abs(to_numpy(distinct)) >= 2 ** (np.finfo(to_numpy(distinct).dtype).nmant + 1)
        column.reject(is_rounded[indices], "is a float too large to be exact. Load the ids as integers or strings.")
        with suppress(pa.ArrowInvalid):
            distinct = distinct.cast(pa.int64())
    if pa.types.is_integer(distinct.type):
        return distinct.to_pylist(), indices
    if "binary" in str(distinct.type):
        return [value.decode(errors="backslashreplace") for value in distinct.to_pylist()], indices
    return _merge_id_variants(distinct.cast(pa.string()), indices, column.role)


def _merge_id_variants(distinct: pa.Array, indices: np.ndarray, role: str) -> tuple[list[Key], np.ndarray]:
    """Ids that differ only in surrounding spaces or in Unicode composition are one id, in its first form."""
    trimmed = pc.utf8_trim_whitespace(distinct)
    ids, is_ascii = trimmed.to_pylist(), to_numpy(pc.string_is_ascii(trimmed)).all()
    composed = trimmed if is_ascii else pc.utf8_normalize(trimmed, "NFC")
    if not composed.equals(distinct):
        merged = to_numpy(composed.dictionary_encode().indices)
        ids, indices = [ids[index] for index in np.unique(merged, return_index=True)[1]], merged[indices]
    folded = pc.utf8_lower(trimmed if is_ascii else pc.utf8_normalize(trimmed, "NFKC"))
    if to_numpy(pc.match_substring(folded, ".")).any():
        folded = pc.replace_substring_regex(folded, r"\.0*$", "")
    if not folded.equals(composed) and (count := len(ids) - len(folded.unique())):
        log_warning(f"{count:,} {role} ids differ from another only in case, width or a final .0, and stay separate.")
    return ids, indices
