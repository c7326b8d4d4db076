"""Growable arrays."""

import io
import tempfile
import weakref
from collections.abc import Iterator
from typing import IO

import numpy as np
from numpy.typing import DTypeLike

from firth.utils.errors import FirthError

MAX_MEMORY_BYTES = 1 << 22


class SpooledArray:
    """A growable 1-D array, held in memory up to MAX_MEMORY_BYTES and then in a temporary file.

    The file has no name, so it is deleted even if the process is killed.
    """

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)
        self._file: IO[bytes] = io.BytesIO()
        self._length = 0

    def __len__(self) -> int:
        return self._length

    def append(self, values: np.ndarray) -> None:
        self.write(self._length, values)

    def write(self, start: int, values: np.ndarray) -> None:
        """Write `values` at index `start`, extending the array if necessary."""
        self._length = max(self._length, start + len(values))
        try:
            if isinstance(self._file, io.BytesIO) and self._length * self._dtype.itemsize > MAX_MEMORY_BYTES:
                buffer = self._file
                self._file = tempfile.TemporaryFile(prefix="firth-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)  # a memory map stays valid after the file is closed
                self._file.write(buffer.getbuffer())
            self._file.seek(start * self._dtype.itemsize)
            self._file.write(np.ascontiguousarray(values, self._dtype).data)
            self._file.flush()
        except OSError as error:
            raise FirthError(
                f"Cannot write the corpus to a temporary file in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a directory with more free space."
            ) from error

    def read(self, start: int, stop: int) -> np.ndarray:
        values = np.empty(min(stop, self._length) - start, self._dtype)
        self._file.seek(start * self._dtype.itemsize)
        self._file.readinto(values)  # type: ignore[attr-defined]
        return values

    def iter_chunks(self, chunk_length: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield (start index, copy of the values) for each chunk."""
        for start in range(0, self._length, chunk_length):
            yield start, self.read(start, start + chunk_length)

    def to_array(self) -> np.ndarray:
        """Return all values as a read-only array, which is memory-mapped if they are on disk."""
        if isinstance(self._file, io.BytesIO):
            return np.frombuffer(self._file.getvalue(), self._dtype)
        return np.memmap(self._file, self._dtype, "r")


def ensure_capacity(array: np.ndarray, min_length: int) -> np.ndarray:
    """Return `array`, or a zero-padded copy if it is shorter than `min_length`. Other threads may read the old one."""
    if min_length <= len(array):
        return array
    resized = np.zeros(max(min_length, 2 * len(array)), array.dtype)
    resized[: len(array)] = array
    return resized
