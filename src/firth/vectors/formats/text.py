"""Text rows, as word2vec, fastText and GloVe write them: a key, then numbers. Arrow parses the numbers."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from statistics import median_low
from typing import NamedTuple

import numpy as np

from firth.options.vectors import VectorOptions
from firth.utils.errors import FirthError
from firth.utils.messages import format_option, format_value, log_warning
from firth.utils.resources import get_core_count
from firth.vectors.formats.common import MAX_ROW_BYTES, RowCollector, decode_key
from firth.vectors.search import map_parallel

_TAIL_BYTES = 1024
_BLOCKS_PER_THREAD = 4
_MAX_THREADS = 8
_MIN_TAIL_NUMBERS = 6  # fewer do not show how many digits are typical
_MIN_GENERATED_DIGITS = 4  # after the decimal point. Manually entered numbers have fewer


class _Block(NamedTuple):
    row: int  # of the first line, from 0
    line_numbers: list[int]
    lines: list[bytes]

    def make_error(self, index: int, cause: str) -> FirthError:
        key = self.lines[index].split()[0].decode(errors="backslashreplace")
        return FirthError(f"Row {self.row + index + 1} ({format_value(key)}, line {self.line_numbers[index]}) {cause}")


def is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return b"_" not in field


def count_numbers(line: bytes) -> int:
    """Return how many numbers follow the key of `line`. A leading space denotes an empty key."""
    fields = line.partition(b"\t")[2].split() if _has_tabs(line) else line.split()[0 if line.startswith(b" ") else 1 :]
    return len(list(takewhile(is_number, reversed(fields))))


def get_first_line(data: bytes) -> bytes:
    """Return the first line that is not blank."""
    match = re.search(rb"[^\r\n]+", data[re.match(rb"(?:\s*[\r\n])?", data).end() :])  # type: ignore[union-attr]
    return match[0] if match else b""


def _has_tabs(line: bytes) -> bool:
    return b"\t" in line.strip()


def read_rows(
    initial_bytes: bytes, chunks: Iterator[bytes], line_number: int, collector: RowCollector, options: VectorOptions
) -> None:
    """Read the rows in `initial_bytes`, which begins at `line_number` of the file, and the `chunks` that follow it."""
    separator = b"\t" if _has_tabs(initial_bytes.lstrip().partition(b"\n")[0]) else b" "
    source = _split_blocks(initial_bytes or next(chunks, b""), chunks, line_number, collector.limit)
    while blocks := list(islice(source, _BLOCKS_PER_THREAD * min(get_core_count(), _MAX_THREADS))):
        for keys, values in map_parallel(
            lambda block: _parse_block(block, separator, collector.width, options), blocks
        ):
            collector.add(keys, values)


def _split_blocks(data: bytes, chunks: Iterator[bytes], line_number: int, limit: int | None) -> Iterator[_Block]:
    """Yield the complete, non-blank lines of each chunk."""
    row = 0
    has_header = line_number > 1
    while data and row != limit:
        next_chunk = next(chunks, b"")
        last_line_end = data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
        end = last_line_end if next_chunk else len(data)
        if len(data) - end > MAX_ROW_BYTES:
            raise FirthError(f"Line {line_number} is longer than {MAX_ROW_BYTES >> 20} MB.")
        complete = data[:end]
        if complete and b"\r" not in complete:  # the common case, in which `split` is faster
            lines = complete.removesuffix(b"\n").split(b"\n")
        else:
            lines = complete.splitlines()
        indices = [index for index, text in enumerate(lines) if text and not text.isspace()]
        indices = indices if limit is None else indices[: limit - row]
        if indices:
            block = _Block(row, [line_number + index for index in indices], [lines[index] for index in indices])
            if not next_chunk and indices[-1] == len(lines) - 1 and row + len(indices) != limit:
                tail = complete[-_TAIL_BYTES:].decode(errors="replace")
                check_last_line(tail, f"Line {block.line_numbers[-1]:,}", is_firth_export=False, has_header=has_header)
            yield block
        row += len(indices)
        line_number += len(lines)
        data = data[end:] + next_chunk


def check_last_line(tail: str, location: object, is_firth_export: bool, has_header: bool) -> None:
    """Detect a file that may have been truncated inside its last number. `tail` is the end of its text.

    Without a final newline, this raises if a program wrote the file, as a header shows, or if the last number has
    unusually few digits. It warns if the numbers vary in length, so that a truncated one could not be recognized.
    """
    # The digits after the decimal point of each number, or none for a final integer. `tail` may cut the first number.
    digit_counts = [len(digits) for digits in re.findall(r"\d[.,](\d*)|(?<![\w.,])-?\d+$", tail[-_TAIL_BYTES:])]
    is_generated = len(digit_counts) >= _MIN_TAIL_NUMBERS and median_low(digit_counts) >= _MIN_GENERATED_DIGITS
    is_suspect = is_generated and len({*digit_counts[1:]}) > 1
    if tail[-1:] in "\r\n \t" or not (is_firth_export or is_suspect):
        return
    message = (
        f"{location} has no line end, so the file may be truncated inside a number. If it is complete, end the line."
    )
    if is_firth_export or has_header or digit_counts[-1] < max(min(digit_counts[:-1]), median_low(digit_counts) - 2):
        raise FirthError(message)
    log_warning(message)


def _parse_block(block: _Block, separator: bytes, width: int, options: VectorOptions) -> tuple[list[str], np.ndarray]:
    parts = [line.partition(separator) for line in block.lines]
    keys, numbers = [part[0] for part in parts], [part[2].strip() for part in parts]
    values = _parse_floats(numbers, width)
    if values is None:  # slow path: some key contains a space, or some row is invalid
        keys, numbers = map(list, zip(*(_split_row(block, i, width, options) for i in range(len(keys))), strict=True))
        values = _parse_floats(numbers, width)
    if values is None:
        index = next(index for index, text in enumerate(numbers) if _parse_floats([text], width) is None)
        field = next(field for field in numbers[index].split() if _parse_floats([field], 1) is None)
        raise block.make_error(
            index, f"has {format_value(field.decode(errors='backslashreplace'))} where a number should be."
        )
    if not (finite := np.isfinite(values)).all():
        raise block.make_error(int(finite.all(axis=1).argmin()), "holds NaN or infinity.")
    return [decode_key(key, row, options) for row, key in enumerate(keys, block.row)], values


def _split_row(block: _Block, index: int, width: int, options: VectorOptions) -> tuple[bytes, bytes]:
    """Return a line's key and numbers. It is split from the right, so that the key may contain spaces."""
    line = block.lines[index]
    key, *numbers = line.rsplit(None, width)
    if line.startswith(b" ") and len(numbers) == width - 1 and is_number(key):
        return b"", line.strip()
    if len(numbers) < width:
        raise block.make_error(
            index, f"has {len(numbers)} numbers, not {width}: it is truncated or of the wrong width."
        )
    if (count := count_numbers(line)) > width and not options.spaced_keys:
        raise block.make_error(
            index,
            f"has {count} numbers, not {width}. If its key is {format_value(key.decode(errors='replace'))}, "
            f"use {format_option('spaced_keys', True)}.",
        )
    return key.strip(), b" ".join(numbers)


def _parse_floats(lines: list[bytes], width: int) -> np.ndarray | None:
    """Return a float32 matrix, or None unless every line is `width` numbers."""
    import pyarrow as pa
    import pyarrow.compute as pc

    # Buffers go in and out directly: Arrow's converters would import pandas, which takes longer than most files.
    offsets = np.cumsum([0, *map(len, lines)], dtype=np.int32)
    fields = pc.ascii_split_whitespace(
        pa.StringArray.from_buffers(len(lines), *map(pa.py_buffer, (offsets, b"".join(lines))))
    )
    if (np.diff(np.from_dlpack(fields.offsets)) != width).any():
        return None
    try:
        return np.from_dlpack(fields.values.cast(pa.float32())).reshape(len(lines), width)
    except pa.ArrowInvalid:
        return None
