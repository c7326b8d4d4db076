"""The reader of CSV, TSV and other delimited text. Every line becomes a record, a counted skip or an error."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc
from pyarrow import csv

from firth.options.reading import TableOptions
from firth.readers.batches import RowBatch, to_numpy
from firth.readers.dialects import TableSpec, detect_structure, parse_cells
from firth.readers.records import Block, find_text_after_quote, split_records, to_strings
from firth.utils.errors import FirthError
from firth.utils.messages import format_list, format_option, format_value, log_warning
from firth.utils.threads import get_thread_count, ordered_map

BLOCK_BYTES = 1 << 21
_BLOCK_BYTES_PER_COLUMN = 1 << 10  # Arrow has a fixed cost for each column of each block
_SAMPLE_LINES, _SAMPLE_BYTES = 100, 1 << 18


class _ParseJob(NamedTuple):
    block: Block
    header: bytes  # the header's record, or b""
    quote_error: FirthError | None  # for a cell with invalid quoting that follows the block


class DelimitedTable:
    """A delimited file whose structure has been detected. `options` is None where the user cannot pass any."""

    unreported_lines: Collection[int] = ()  # blank lines that the warning does not count

    def __init__(self, chunks: Iterator[str], name: str, options: TableOptions | None, spec: TableSpec) -> None:
        self.name, self._options, self._spec = name, options, spec
        text = ""
        for chunk in chunks:
            text += chunk
            line_count = text.count("\n", 0, _SAMPLE_BYTES) if len(text) < _SAMPLE_BYTES else _SAMPLE_LINES
            if line_count >= _SAMPLE_LINES and (
                text.find("\n", text.find("\n") + 1) > 0 or len(text) > spec.max_row_bytes
            ):
                break
        else:
            text += "\n" * (text[-1:] != "\n")
        self._chunks = chain([text], chunks)
        *lines, rest = text.split("\n", _SAMPLE_LINES)
        for number, line in enumerate(lines if len(lines) == _SAMPLE_LINES else [*lines, rest], 1):
            if len(line) > spec.max_row_bytes:
                raise self._make_row_length_error(number)
        structure = detect_structure("\n".join([*lines, ""]), options or TableOptions(), spec)
        self._dialect, self.names, self._width, self.header_line, self._first_line, self.sample = structure
        self.delimiter, self.is_empty = self._dialect.delimiter, not text.strip()

    def read_batches(self, indices: Sequence[int]) -> Iterator[RowBatch]:
        """Yield the columns at `indices`, once, and then warn of the skipped lines."""
        skipped: list[int] = []
        for batch, lines in ordered_map(partial(self._parse_job, indices), self._read_blocks(), get_thread_count(None)):
            skipped += (line for line in lines if line not in self.unreported_lines and line != self.header_line)
            if len(batch.positions):
                yield batch
        if skipped:
            log_warning(
                f"{self.name}: skipped {len(skipped):,} lines that are titles, comments, blank or repeats of the "
                f"header: {format_list(sorted(skipped), 5)}."
            )

    def _read_blocks(self) -> Iterator[_ParseJob]:
        pending, line, header = bytearray(), 1, b""
        threshold = block_bytes = max(BLOCK_BYTES, _BLOCK_BYTES_PER_COLUMN * self._width)
        limit = self._spec.max_row_bytes
        for chunk in chain(self._chunks, [""]):
            pending += chunk.encode() or b"\n" * (pending[-1:] not in b"\n")
            if chunk and len(pending) < threshold:
                continue
            block, remainder = split_records(bytes(pending), self._dialect, line, is_final=not chunk)
            for index in np.flatnonzero(block.lines[:-1] == self.header_line):
                header = block.data[block.offsets[index] : block.offsets[index + 1]].tobytes()
            for index in np.flatnonzero(np.diff(block.offsets) > limit)[:1]:
                raise self._make_row_length_error(block.lines[index])
            self._check_multiline_records(block)
            pending, line, threshold = bytearray(remainder), int(block.lines[-1]), block_bytes + 2 * len(remainder)
            if len(remainder) > limit and b"\n" not in remainder:
                raise self._make_row_length_error(line)
            if len(remainder) > limit or (remainder and not chunk):
                yield _ParseJob(block, header, self._make_quote_error(block.lines, remainder))
                return
            yield _ParseJob(block, header, None)

    def _make_row_length_error(self, line: int) -> FirthError:
        return FirthError(
            f"{self.name}, line {line:,}: the row is too long; the limit is {self._spec.max_row_bytes:,} bytes."
        )

    def _make_quote_error(self, lines: np.ndarray, remainder: bytes) -> FirthError:
        # A stray quotation mark pairs with the next cell's opening one, so the failure may show only in the row after.
        previous = f" (or the one from line {lines[-2]:,})" if len(lines) > 1 and lines[-1] - lines[-2] > 1 else ""
        if cell := find_text_after_quote(remainder, self._dialect):
            cause = f"the cell {format_value(cell)}{previous} has text after its closing quotation mark"
            advice = self._advise_quotes("Enclose the cell in quotation marks and double those inside it")
        else:
            cause = f"a quoted cell{previous} does not close"
            advice = self._advise_quotes()
        return FirthError(f"{self.name}, line {lines[-1]:,}: {cause}. {advice}")

    def _advise_quotes(self, remedy: str = "Remove or double the quotation mark") -> str:
        option = f", or read quotation marks as text with {format_option('quotes', False)}" if self._options else ""
        return f"{remedy}{option}."

    def _check_multiline_records(self, block: Block) -> None:
        """Two stray quotation marks can enclose entire rows, which is valid CSV. Such lines all have the full width."""
        spans = np.diff(block.lines)
        if not (spans > 1).any() or self._width < 2 or (self._options and self._options.quotes):
            return
        starts = np.append(0, np.flatnonzero(block.data[:-1] == ord("\n")) + 1)
        widths = 1 + np.add.reduceat(block.data == ord(self._dialect.separator), starts, dtype=np.int64)
        is_enclosed = np.repeat(spans > 1, spans) & (block.data[starts] != ord("\n"))
        if np.mean(widths[is_enclosed] == self._width) < 0.9:
            return
        row_counts = np.add.reduceat(is_enclosed, block.lines[:-1] - block.lines[0], dtype=np.int64)
        message = (
            f"{self.name}, line {block.lines[row_counts.argmax()]:,}: a quoted cell spans {row_counts.max():,} lines "
            f"that each look like a row. {self._advise_quotes()}"
        ) + f" If it is one cell, use {format_option('quotes', True)}." * bool(self._options)
        if row_counts.max() > 2:
            raise FirthError(message)
        log_warning(message)

    def _parse_job(self, indices: Sequence[int], job: _ParseJob) -> tuple[RowBatch, list[int]]:
        """Return a block's rows, and the numbers of its skipped lines. Errors are raised in the order of the lines."""
        result = self._parse_block(indices, job.block, job.header)
        if job.quote_error:
            raise job.quote_error
        return result

    def _parse_block(self, indices: Sequence[int], block: Block, header: bytes) -> tuple[RowBatch, list[int]]:
        data, lines = block.data, block.lines[:-1]
        is_skipped = self._find_skipped_records(block, header)
        skipped = lines[is_skipped].tolist()
        if skipped:
            data, lines = data[np.repeat(~is_skipped, np.diff(block.offsets))], lines[~is_skipped]
        if not len(lines):
            return RowBatch([], self.name, lines, "line"), skipped
        invalid: list[csv.InvalidRow] = []

        def record_invalid_row(row: csv.InvalidRow) -> str:
            invalid.append(row)
            return "skip"

        selected = [*indices, *range(len(self.names), self._width)]
        table = parse_cells(data, self._dialect, self._width, selected, record_invalid_row)
        for row in invalid:
            if not (self._dialect.comment and row.text.startswith(("#", "%"))):
                raise self._make_width_error(lines[row.number - 1], row.actual_columns)
        skipped += (int(lines[row.number - 1]) for row in invalid)
        lines = np.delete(lines, [row.number - 1 for row in invalid])
        assert len(lines) == table.num_rows, "every record must yield one row"
        columns = table.columns
        for trailing_column in columns[len(indices) :]:
            if (filled := to_numpy(pc.match_substring_regex(trailing_column, r"\S"))).any():
                raise self._make_width_error(lines[filled.argmax()], self._width)
        if self._dialect.separator != self.delimiter:
            columns = [pc.replace_substring(column, self._dialect.separator, self.delimiter) for column in columns]
        is_contiguous = len(lines) and lines[-1] - lines[0] == len(lines) - 1
        positions = range(lines[0], lines[-1] + 1) if is_contiguous else lines
        return RowBatch(columns[: len(indices)], self.name, positions, "line"), skipped

    def _find_skipped_records(self, block: Block, header: bytes) -> np.ndarray:
        records = to_strings(block.data, block.offsets)
        blank = f' \t"\n{self._dialect.separator}' if self._width > 1 else " \t\n"
        is_skipped = to_numpy(pc.binary_length(pc.ascii_ltrim(records, blank))) == 0
        is_skipped |= block.lines[:-1] < self._first_line
        if self._dialect.comment and (ord("#") in block.data or ord("%") in block.data):
            is_skipped |= to_numpy(pc.match_substring_regex(records, f"^(?:{self._dialect.comment})"))
        for prefix in ("", "\ufeff") if header and self._width > 1 else ():  # concatenated files repeat both
            is_skipped |= to_numpy(pc.starts_with(records, prefix + header.decode()))
        return is_skipped

    def _make_width_error(self, line: int, cell_count: int) -> FirthError:
        is_long = cell_count > len(self.names)
        remedy = f"Quote any cell that contains {self.delimiter!r}." if is_long else "The row may be truncated."
        cause = f"has {cell_count} cells, but the table has {len(self.names)} columns"
        return FirthError(f"{self.name}, line {line:,} {cause}. {remedy} {self._spec.width_advice}".rstrip())
