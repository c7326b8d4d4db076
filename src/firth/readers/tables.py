"""One interface to every table type: delimited text, JSON Lines, Parquet, data frames and records."""

import json
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, count, groupby, islice
from typing import Any, NamedTuple

from firth.options.reading import TableOptions
from firth.readers import arrays, files
from firth.readers.batches import RowBatch
from firth.readers.delimited import DelimitedTable
from firth.readers.dialects import TableSpec as TableSpec
from firth.readers.dialects import normalize_name
from firth.utils.errors import FirthError
from firth.utils.messages import format_list, format_option, format_value

BATCH_SIZE = 1 << 13
KEY_NAME = re.compile(r"(.*[ _])?(key|word|token|term|id|node|item|name|entity|sku)s?", re.IGNORECASE)


class UnknownColumnError(FirthError):
    """A table has no column of the requested name."""


class TypedTable(NamedTuple):
    """A table that needs no parsing. It has the public attributes of `DelimitedTable`."""

    name: str
    names: list[Hashable]
    read_batches: Callable[[Sequence[int]], Iterable[RowBatch]]
    header_line: int = 1
    delimiter: str = ""
    types: Sequence[object] = ()  # Arrow's, of a Parquet file


Table = DelimitedTable | TypedTable


def find_column(table: Table, requested: object, option: str, advice: str = "") -> int:
    """Return the index of the column that `option` names."""
    indices = [index for index, name in enumerate(table.names) if name == requested] or [
        index for index, name in enumerate(table.names) if normalize_name(name) == normalize_name(requested)
    ]
    if len(indices) > 1:
        raise FirthError(f"{table.name} has {len(indices)} columns named {requested!r}. Rename all but one.")
    if indices:
        return indices[0]
    if table.delimiter:
        advice += f" If it has no header, use {format_option('header', False)} and number the columns from 1."
        advice += f" To split its rows differently, use {format_option('delimiter')}."
    raise UnknownColumnError(
        f"{table.name} has no column named {requested!r}. {describe_columns(table)} "
        f"Choose one with {format_option(option)}.{advice}"
    )


def is_row_number_name(name: object) -> bool:
    """Whether pandas or R gives this name to the row labels that it writes."""
    return normalize_name(name) in ("", "index", "unnamed: 0", "__index_level_0__")


def describe_columns(table: Table) -> str:
    sample = table.sample if isinstance(table, DelimitedTable) and not table.header_line else []
    first_row = f", and its first row is {format_list(sample[0].cells, 20)}" if sample else ""
    return f"Its columns are {format_list(table.names, 20) or 'none'}{first_row}."


def require_header(table: Table, options: TableOptions) -> None:
    if not table.header_line and options.header is not False:
        raise FirthError(
            f"{table.name} has no header that names the requested columns. {describe_columns(table)} "
            f"If that row is data, use {format_option('header', False)}; otherwise give the columns' names."
        )


def open_file(file: files.File, format: str | None, options: TableOptions, spec: TableSpec) -> Iterator[Table]:
    """Yield a file's table, or a table for each batch of its JSON records. An empty file yields none."""
    if format == "parquet":
        return iter([open_parquet(file)])
    return open_text(files.read_text(file, options), files.get_display_name(file), format, options, spec)


def open_text(
    chunks: Iterator[str], name: str, format: str | None, options: TableOptions, spec: TableSpec
) -> Iterator[Table]:
    first_chunk = next(chunks, "")
    chunks = chain([first_chunk], chunks)
    if format == "jsonl" or (format is None and first_chunk.lstrip().startswith('{"')):
        yield from _group_records(_parse_json_lines(chunks, name), name, "line")
    elif not (table := DelimitedTable(chunks, name, options, spec)).is_empty:
        yield table


def _parse_json_lines(chunks: Iterator[str], name: str) -> Iterator[tuple[int, dict[Hashable, object]]]:
    for number, line in enumerate(files.split_lines(chunks), 1):
        if line.isspace():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            record = error
        if not isinstance(record, dict):
            cause = (
                f"valid JSON ({getattr(record, 'msg', record)})" if isinstance(record, Exception) else "a JSON object"
            )
            raise FirthError(
                f"{name}, line {number:,} is not {cause}. JSON Lines has one complete object on each line."
            )
        yield number, record


def _group_records(records: Iterator[tuple[int, dict[Hashable, object]]], name: str, unit: str) -> Iterator[Table]:
    """A field that a record lacks is None, because Spark omits null fields."""
    fields: dict[Hashable, None] = {}
    while group := list(islice(records, BATCH_SIZE)):
        positions, rows = zip(*group, strict=True)
        fields |= dict.fromkeys(chain.from_iterable(rows))
        yield _wrap_rows(list(fields), name, positions, unit, lambda field, rows=rows: [row.get(field) for row in rows])


def _wrap_rows(
    names: list[Hashable], name: str, positions: Sequence[int], unit: str, get_column: Callable[..., object]
) -> Table:
    def read_batches(indices: Sequence[int]) -> Iterator[RowBatch]:
        yield RowBatch([get_column(names[index]) for index in indices], name, positions, unit)

    return TypedTable(name, names, read_batches)


def open_parquet(file: Any) -> TypedTable:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    name = files.get_display_name(file)

    def guard(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except (pa.ArrowException, OSError, UnicodeError, KeyError, OverflowError) as error:
            raise FirthError(
                f"{name}: the Parquet file is truncated, compressed or corrupt ({error!s:.200})."
            ) from error

    parquet = guard(ParquetFile, file, pre_buffer=False, buffer_size=1 << 20, page_checksum_verification=True)
    names, types = guard(lambda: (parquet.schema_arrow.names, parquet.schema_arrow.types))

    def read_batches(indices: Sequence[int]) -> Iterator[RowBatch]:
        selected, first_row = [names[index] for index in indices], 1
        batches = guard(parquet.iter_batches, BATCH_SIZE, columns=list(dict.fromkeys(selected)), use_threads=False)
        while (batch := guard(next, batches, None)) is not None:
            guard(batch.validate, full=True)
            yield RowBatch(
                guard(list, map(batch.column, selected)), name, range(first_row, first_row + len(batch)), "row"
            )
            first_row += len(batch)

    return TypedTable(name, names, read_batches, types=types)


def open_items(items: Iterable[Any]) -> Iterator[Table]:
    """Yield the tables of an iterable of data frames, or of records: mappings, named tuples or sequences."""
    row_count = 0
    for are_frames, group in groupby(items, lambda item: arrays.get_column_names(item) is not None):
        if are_frames:
            for frame in group:
                positions = range(row_count + 1, (row_count := row_count + len(frame)) + 1)
                yield _wrap_rows(arrays.get_column_names(frame) or [], "The table", positions, "row", frame.__getitem__)
        else:
            yield from _group_records(zip(count(1), map(_to_record, group)), "The table", "row")


def _to_record(item: object) -> dict[Hashable, object]:
    if isinstance(item, Mapping) or hasattr(item, "_asdict"):
        return dict(item if isinstance(item, Mapping) else item._asdict())  # a generator may reuse one mapping
    if isinstance(item, str | bytes) or not isinstance(item, Iterable):
        raise FirthError(
            f"Expected a table (a file, a data frame or a list of records), but found {format_value(item)}."
        )
    return {str(number): cell for number, cell in enumerate(item, 1)}
