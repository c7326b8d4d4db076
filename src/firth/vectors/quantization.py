"""float16 and int8 matrices with one scale per row. Rows are converted to float32 only when they are indexed."""

from collections.abc import Callable
from typing import Self

import numpy as np

from firth.storage.store import Store
from firth.vectors import geometry
from firth.vectors.search import map_parallel

_MAX_CODE = {"float16": 1024, "int8": 127}  # the code of each row's largest magnitude, so no row can overflow
_BLOCK_VALUES = 1 << 17  # small enough that converted rows are still in the CPU cache when they are used
_BLOCKS_PER_JOB = 32


class QuantizedMatrix:
    """A matrix whose row r is `codes[r] * scales[r]`."""

    def __init__(self, codes: np.ndarray, scales: np.ndarray) -> None:
        self.codes = codes
        self.scales = scales
        self.shape = codes.shape

    @classmethod
    def from_matrix(cls, matrix: "Matrix", dtype: str) -> Self:
        max_code = _MAX_CODE[dtype]
        codes = np.empty(matrix.shape, dtype)
        scales = np.empty(len(matrix), np.float32)
        for block in geometry.iter_row_blocks(*matrix.shape):
            rows = matrix[block]
            scales[block] = abs(rows).max(axis=1) / max_code
            scaled = (rows / geometry.replace_zeros(scales[block])[:, None]).clip(-max_code, max_code)
            codes[block] = scaled.round() if dtype == "int8" else scaled
        return cls(codes, scales)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: geometry.RowIndex) -> np.ndarray:
        return self.codes[rows] * self.scales[rows][..., None]

    def reduce_rows(self, function: Callable[[np.ndarray], np.ndarray], row_limit: int | None = None) -> np.ndarray:
        """Compute one number for each of the first `row_limit` rows, in parallel.

        `function` receives unscaled codes, so it must satisfy f(s·x) = s·f(x), as norms and dot products do.
        """
        result = np.empty(len(self) if row_limit is None else row_limit, np.float32)

        def reduce_blocks(blocks: list[slice]) -> None:
            with np.errstate(all="ignore"):  # `Lookup.validate` reports non-finite rows by key
                for block in blocks:
                    result[block] = function(_convert_codes(self.codes[block])) * self.scales[block]

        blocks = list(geometry.iter_row_blocks(len(result), self.shape[1], _BLOCK_VALUES))
        map_parallel(reduce_blocks, [blocks[job] for job in geometry.iter_row_blocks(len(blocks), 1, _BLOCKS_PER_JOB)])
        return result


Matrix = np.ndarray | QuantizedMatrix


def _convert_codes(codes: np.ndarray) -> np.ndarray:
    """Convert to float32. NumPy's float16 cast is not vectorized, so this uses bit operations."""
    if codes.dtype != np.float16:
        return codes.astype(np.float32)
    bits = codes.view(np.int16).astype(np.int32)
    bits <<= 13  # align the 10-bit mantissa with float32's 23 bits
    bits &= ~0x7000_0000  # clear the sign extension in the exponent
    values = bits.view(np.float32)
    values *= np.float32(2.0**112)  # the difference between the exponent biases, 127 - 15
    return values


def serialize_matrix(name: str, matrix: Matrix, dtype: str) -> dict[str, np.ndarray]:
    """Return the file entries that store `matrix` as `dtype`: the values, or the codes and then the scales."""
    if dtype == "float32":
        return {name: matrix[:]}
    if not (isinstance(matrix, QuantizedMatrix) and matrix.codes.dtype == dtype):
        matrix = QuantizedMatrix.from_matrix(matrix, dtype)
    return {name: matrix.codes, f"{name}.scales": matrix.scales}


def load_matrix(file: Store, name: str) -> tuple[Matrix, Callable[[], None] | None]:
    """Return the matrix, and a function that verifies its checksum if that is deferred. Use in `file.checking()`."""
    matrix, verify_checksum = file.get_unverified(name)
    is_quantized = matrix.dtype != np.float32
    if is_quantized != (f"{name}.scales" in file):
        state = "missing" if is_quantized else "present"
        raise ValueError(f"its entry {name!r} has dtype {matrix.dtype}, but the entry '{name}.scales' is {state}")
    if is_quantized:
        return QuantizedMatrix(matrix, file[f"{name}.scales"]), verify_checksum
    return matrix, verify_checksum


def compute_norms(matrix: Matrix) -> np.ndarray:
    if isinstance(matrix, QuantizedMatrix):
        return matrix.reduce_rows(geometry.compute_norms)
    return geometry.compute_norms(matrix)


def compute_dot_products(matrix: Matrix, query: np.ndarray, row_limit: int) -> np.ndarray:
    """Return `matrix[:row_limit] @ query`, without converting a quantized matrix as a whole."""
    if isinstance(matrix, QuantizedMatrix):
        return matrix.reduce_rows(lambda rows: rows @ query, row_limit)
    return matrix[:row_limit] @ query
