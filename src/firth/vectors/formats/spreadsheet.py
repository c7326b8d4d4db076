"""Vectors in delimited text: CSV, TSV and bare matrices, with a column for each dimension or a column of lists."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firth.options.vectors import VectorOptions
from firth.readers import files
from firth.readers.batches import NA_VALUES, Column, RowBatch, to_numpy
from firth.readers.delimited import DelimitedTable
from firth.readers.dialects import TableSpec, is_range
from firth.readers.numbers import is_number, parse_numbers
from firth.readers.tables import KEY_NAME
from firth.utils.cells import unescape_formula
from firth.utils.errors import FirthError
from firth.utils.messages import format_option, format_value, log_warning
from firth.vectors.formats import text
from firth.vectors.formats.columns import Content, select_columns
from firth.vectors.formats.common import DECODING, MAX_ROW_BYTES, MAX_WIDTH, RowCollector, VectorRows

_OPTIONS = ("delimiter", "header", "quotes", "decimal", "keys_file", "key_column", "vector_column", "footer")
_COMMENT = r"#+ \D*$"  # "#" is also a key, and any other comment has the wrong width
_MAX_NAME_DIGITS = 20
_BRACKETS = "[](){} \n"
_FOOTER_KEY = re.compile(r"(grand )?totals?|sum(me)?|gesamt|mean|average", re.IGNORECASE)


def read_table(stream: IO[bytes], options: VectorOptions) -> VectorRows:
    options.check_applies("a table", *DECODING, *_OPTIONS)
    stream.seek(0)
    last_lines: list[str] = []
    spec = TableSpec((), _is_header, _COMMENT, allows_whitespace=True, max_row_bytes=MAX_ROW_BYTES)
    table = DelimitedTable(
        _keep_tail(files.read_text(stream, options), last_lines), files.get_display_name(stream), options, spec
    )
    if len(table.names) > MAX_WIDTH + 3:  # a key, a title and a count
        raise FirthError(f"Its rows have {len(table.names):,} cells; the limit is {MAX_WIDTH:,} numbers.")
    if not table.sample:
        raise FirthError("It is empty." if table.is_empty else "It is not a vector file: it has no rows of numbers.")
    cells = list(zip(*(row.cells for row in table.sample), strict=True))
    contents = list(map(_classify_column, cells))
    _check_first_row(table, contents, options)
    columns = select_columns(table, contents, options, cells)
    metadata = [index for index in (columns.key, columns.counts) if index is not None]
    collector, counts = None, []
    for batch in table.read_batches([*metadata, *columns.values]):
        batch = _apply_limit(batch, options.limit, collector)
        matrix = _parse_vectors(batch, len(metadata), contents[columns.values[0]] == "list", table.delimiter, options)
        collector = collector or RowCollector(matrix.shape[1], None, options.limit, 0)
        if matrix.shape[1] != collector.width:
            raise FirthError(f"{batch.locate(0)} has {matrix.shape[1]} numbers, not {collector.width}.")
        keys = [""] * len(matrix) if columns.key is None else batch.columns[0].to_pylist()
        collector.add([unescape_formula(key.strip(" ")) for key in keys], matrix)
        if columns.counts is not None:
            column = Column(batch.columns[len(metadata) - 1], "count", batch.locate, table.delimiter)
            counts.append(parse_numbers(column, options, ("int64", "float64")))
        if collector.is_full:
            break
    assert collector
    rows = VectorRows(collector.keys, collector.to_rows().matrix, np.concatenate(counts) if counts else None)
    if collector.is_full:
        return rows
    is_own_export = table.names[0] == "key" and table.names[-1] == f"x{collector.width - 1}"
    text.check_last_line("".join(last_lines), batch.locate(len(matrix) - 1), is_own_export, False)
    return _drop_footer(rows, is_own_export, options)


def _keep_tail(chunks: Iterator[str], tail: list[str]) -> Iterator[str]:
    for chunk in chunks:
        tail[:] = [*tail[-1:], chunk]
        yield chunk


def _apply_limit(batch: RowBatch, limit: int | None, collector: RowCollector | None) -> RowBatch:
    count = limit and limit - len(collector.keys if collector else ())
    return batch if count is None else batch._replace(columns=[column[:count] for column in batch.columns])


def _is_header(cells: list[str]) -> bool:
    """Recognize names that are numbers, as pandas writes them, and the names above a column of lists."""
    if len(cells) > 2 and (is_range(cells[1:]) or is_range(cells)):
        return len(cells) > 5 or bool(KEY_NAME.fullmatch(cells[0])) or cells[:2] == ["0", "1"]
    return all(re.fullmatch(r"([^\W\d][\w .:()-]*)?", cell) and cell not in NA_VALUES - {""} for cell in cells)


def _check_first_row(table: DelimitedTable, contents: list[Content], options: VectorOptions) -> None:
    first, *others = (row.cells for row in table.sample)
    numbers = [int(cell) for cell in first[1:] if cell.isdecimal() and len(cell) < _MAX_NAME_DIGITS]
    is_increasing = len(numbers) == len(first) - 1 > 1 and numbers == sorted(set(numbers))  # as indices or years are
    is_numbered = is_increasing and {*contents[1:]} == {"float"}
    if is_numbered and others and not table.header_line and options.header is None:
        raise FirthError(
            f"Its first row, {format_value(' '.join(first))}, may be a vector or the names of the columns. "
            f"Use {format_option('header', True)} or {format_option('header', False)}."
        )


def _classify_column(cells: tuple[str, ...]) -> Content:
    """Classify by the majority, so that one corrupt number is an error in its row and not a column of keys."""
    numbers = list(filter(is_number, cells))
    if 2 * len(numbers) > len(cells) or all(map(text.is_number, map(str.encode, cells))):
        return "integer" if numbers and all(re.fullmatch(r"[-+]?\d+", cell) for cell in numbers) else "float"
    items = (re.split(r",?\s+|[;,]", cell.strip(_BRACKETS), maxsplit=2)[:2] for cell in cells)
    return "list" if 2 * sum(all(map(is_number, pair)) for pair in items) > len(cells) else "text"


def _parse_vectors(batch: RowBatch, first: int, are_lists: bool, delimiter: str, options: VectorOptions) -> np.ndarray:
    values = pa.chunked_array([chunk for column in batch.columns[first:] for chunk in column.chunks]).combine_chunks()
    row_count = len(batch.columns[first])
    if not are_lists:
        column = Column(values, "value", lambda index: batch.locate(index % row_count), delimiter)
        return parse_numbers(column, options, ("float32",)).reshape(-1, row_count).T
    values = pc.ascii_trim(values, _BRACKETS)
    # In "0,1 0,2" and "0,1;0,2" the comma is the decimal mark.
    has_decimal_commas = pc.any(pc.match_substring_regex(values, r"\d,\d.*\d[\s;]|\d[\s;]+-?\d+,\d")).as_py()
    lists = pc.split_pattern_regex(values, r"[\s;]+" if has_decimal_commas else r"[\s,;]+")
    widths = to_numpy(pc.list_value_length(lists))
    Column(values, "vector", batch.locate).reject(widths != widths[0], f"does not have {widths[0]} numbers.")
    column = Column(lists.flatten(), "value", lambda index: batch.locate(index // widths[0]))
    return parse_numbers(column, options, ("float32",)).reshape(row_count, -1)


def _drop_footer(rows: VectorRows, is_own_export: bool, options: VectorOptions) -> VectorRows:
    """A spreadsheet's row of totals looks like a vector, and "total" is also a word."""
    key, matrix = str(rows.keys[-1]), rows.matrix
    is_sum = matrix[-1].any() and np.allclose(matrix[-1], matrix[:-1].sum(axis=0, dtype=np.float64), 1e-3, 1e-6)
    is_named = bool(_FOOTER_KEY.fullmatch(key)) and not (is_own_export and key.islower() and not is_sum)
    if options.footer is None and len(matrix) > 1 and (is_named or (is_sum and len(matrix) > 10)):
        raise FirthError(
            f"Its last row, {format_value(key)}, may be a total. To skip it, use {format_option('footer', True)}; "
            f"if it is a vector, use {format_option('footer', False)}."
        )
    if not options.footer:
        return rows
    log_warning(f"Skipped the last row, {format_value(key)}.")
    return VectorRows(rows.keys[:-1], matrix[:-1], None if rows.counts is None else rows.counts[:-1])
