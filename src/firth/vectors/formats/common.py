"""Shared by the readers of vector files: the result type, a growing matrix, and the decoding of keys."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from firth.options.vectors import VectorOptions
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import format_option, format_value
from firth.vectors.subwords import Subwords

DECODING = ("encoding", "unicode_errors")
MAX_WIDTH = 1 << 16
MAX_ROW_BYTES = 1 << 22


class VectorRows(NamedTuple):
    keys: list[Key]
    matrix: Any  # an array, or `Composed`
    counts: np.ndarray | None = None
    subwords: Subwords | None = None
    inputs: Sequence[Path] = ()  # side files
    titles: list[str] | None = None


def decode_key(key: bytes, row: int, options: VectorOptions) -> str:
    try:
        return key.decode(options.encoding, options.unicode_errors)
    except UnicodeError as error:
        raise FirthError(
            f"The key of row {row + 1}, {format_value(key)}, is not {options.encoding}. If it was cut inside a "
            f"character, {format_option('unicode_errors', 'backslashreplace')} keeps it distinct. If the whole file "
            f"is in another encoding, name it with {format_option('encoding')}."
        ) from error


def decode_keys(keys: list[bytes], options: VectorOptions) -> list[Key]:
    try:
        return [key.decode(options.encoding) for key in keys]
    except UnicodeError:
        return [decode_key(key, row, options) for row, key in enumerate(keys)]


class RowCollector:
    """Accumulates rows. Allocation is bounded by the file's size, because a header's row count may be corrupt."""

    def __init__(self, width: int, promised: int | None, limit: int | None, file_bytes: int) -> None:
        if not 0 < width <= MAX_WIDTH:
            raise FirthError(f"Its rows would have {width:,} numbers; the limits are 1 and {MAX_WIDTH:,}.")
        self.keys: list[Key] = []
        self.width, self.promised, self.limit = width, promised, limit
        self._max_rows = min((count for count in (promised, limit) if count is not None), default=1 << 62)
        self._matrix = np.empty((min(self._max_rows, file_bytes // (2 * width)) if promised else 0, width), np.float32)

    @property
    def is_full(self) -> bool:
        return len(self.keys) == self.limit

    def add(self, keys: Sequence[Key], values: np.ndarray) -> None:
        start, stop = len(self.keys), len(self.keys) + len(keys)
        if stop == self._max_rows + 1 and keys[-1] == "<unk>":  # GloVe leaves this last row out of its header's count
            self._max_rows = stop
        if stop > self._max_rows:
            raise FirthError(
                f"The header promises {self.promised:,} rows, but row {self._max_rows + 1:,} follows them."
            )
        if stop > len(self._matrix):
            self._matrix.resize((min(self._max_rows, stop + stop // 4), self.width), refcheck=False)
        self._matrix[start:stop] = values
        self.keys += keys

    def to_rows(self) -> VectorRows:
        if self.promised is not None and len(self.keys) < self._max_rows:
            raise FirthError(
                f"The header promises {self.promised:,} rows, but the file ends after row {len(self.keys):,}: "
                "it is truncated."
            )
        self._matrix.resize((len(self.keys), self.width), refcheck=False)
        return VectorRows(self.keys, self._matrix)
