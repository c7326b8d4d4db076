"""word2vec's binary rows: a key, a space and little-endian floats, with or without a newline after them."""

import re
from collections.abc import Iterator
from typing import IO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firth.options.vectors import VectorOptions
from firth.utils.errors import FirthError
from firth.utils.messages import format_value
from firth.vectors.formats.common import MAX_ROW_BYTES, RowCollector, decode_key
from firth.vectors.geometry import iter_row_blocks

_CHECKED_VALUE_COUNT = 16  # leading values of each row that are checked for plausibility
_KEY_REMAINDER = re.compile(rb"[^\0-\x1f\x7f]{0,200} ")


def read_rows(start: bytes, chunks: Iterator[bytes], collector: RowCollector, options: VectorOptions) -> None:
    """Read the rows in `start` and the `chunks` that follow it."""
    vector_bytes = 4 * collector.width
    # A complete row captures its key and the space. An incomplete row matches `.+`, and captures an empty field.
    row_pattern = re.compile(rb"([^ ]*+ ).{%d}|.+" % vector_bytes, re.DOTALL)
    data = start
    while not collector.is_full:
        key_fields = row_pattern.findall(data)
        if key_fields and not key_fields[-1]:
            key_fields.pop()
        if collector.limit is not None:
            del key_fields[collector.limit - len(collector.keys) :]
        if key_fields:
            row_ends = np.cumsum(np.fromiter(map(len, key_fields), np.int64, len(key_fields)) + vector_bytes)
            vector_starts = row_ends - vector_bytes
            values = sliding_window_view(np.frombuffer(data, np.uint8), vector_bytes)[vector_starts].view("<f4")
            _reject_keys_with_spaces(data, key_fields, vector_starts, values, len(collector.keys))
            collector.add(_decode_key_fields(key_fields, len(collector.keys), options), values)
            data = data[row_ends[-1] :]
        if len(data) > MAX_ROW_BYTES or not (chunk := next(chunks, b"")):
            break
        data += chunk
    if data.strip() and not collector.is_full:
        if len(collector.keys) == collector.promised:
            raise FirthError(f"More bytes follow the {collector.promised:,} rows that the header promises.")
        raise FirthError(
            f"Row {len(collector.keys) + 1:,} of {collector.promised:,} is incomplete: the file is truncated."
        )


def _reject_keys_with_spaces(
    data: bytes, key_fields: list[bytes], starts: np.ndarray, values: np.ndarray, first_row: int
) -> None:
    """Detect a key such as "a b", which gensim writes unescaped, so that "b " is misread as vector data.

    Such a vector starts with printable text and a space, and is implausible unless it is read from after that space.
    """
    vector_bytes = 4 * values.shape[1]
    for row in np.flatnonzero(~_has_plausible_values(values[:, :_CHECKED_VALUE_COUNT])).tolist():
        remainder = _KEY_REMAINDER.match(data, starts[row])
        for space in re.finditer(b" ", remainder[0] if remainder else b""):
            start = starts[row] + space.end()
            shifted = data[start : start + vector_bytes]
            if len(shifted) == vector_bytes and _has_plausible_values(np.frombuffer(shifted, "<f4")[None])[0]:
                key = (key_fields[row] + data[starts[row] : start - 1]).lstrip(b"\n").decode(errors="replace")
                if "\ufffd" not in key:
                    raise FirthError(
                        f"Row {first_row + row + 1}, {format_value(key)}, has a space in its key, which "
                        "the binary format cannot represent. Save the vectors as text instead (binary=False)."
                    )


def _has_plausible_values(values: np.ndarray) -> np.ndarray:
    """For each row, whether all magnitudes are in the range of trained vectors."""
    with np.errstate(invalid="ignore"):
        magnitudes = abs(values)
        return ((magnitudes < 1e6) & ((magnitudes > 1e-15) | (magnitudes == 0))).all(axis=1)


def _decode_key_fields(key_fields: list[bytes], first_row: int, options: VectorOptions) -> list[str]:
    """Decode fields of the form "key ", each of which may start with the previous row's newline."""
    joined = (b" " + b"".join(key_fields)).replace(b" \n", b" ")[1:-1]
    if b"\n" not in joined and b"\0" not in joined:
        try:
            return joined.decode(options.encoding).split(" ")
        except UnicodeDecodeError:
            pass  # the loop below identifies the row
    keys = []
    for row, key in enumerate(joined.split(b" "), first_row):
        if b"\n" in key or b"\0" in key:
            raise FirthError(
                f"Row {row + 1} starts with {format_value(key)}, which is not a valid key: "
                "the row before it has the wrong width, or a space in its key."
            )
        keys.append(decode_key(key, row, options))
    return keys


def write_rows(stream: IO[bytes], keys: list[bytes], matrix: np.ndarray) -> None:
    for block in iter_row_blocks(*matrix.shape):
        rows = np.ascontiguousarray(matrix[block], "<f4").view(f"V{4 * matrix.shape[1]}").ravel().tolist()
        stream.write(b"\n".join(map(b" ".join, zip(keys[block], rows, strict=True))))
        stream.write(b"\n")
