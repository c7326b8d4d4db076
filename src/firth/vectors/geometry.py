"""Row norms, normalization and other linear algebra on matrices of vectors."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

RowIndex = int | slice | list[int] | np.ndarray
_BLOCK_VALUES = 1 << 20


class IndexableMatrix(Protocol):
    """An array, or an object that computes float32 rows when it is indexed."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, rows: slice | np.ndarray, /) -> np.ndarray: ...


def iter_row_blocks(row_count: int, width: int, block_values: int = _BLOCK_VALUES) -> Iterator[slice]:
    """Yield consecutive row slices of about `block_values` elements each, and at least one row."""
    step = max(1, block_values // max(1, width))
    return (slice(start, min(start + step, row_count)) for start in range(0, row_count, step))


def compute_norms(matrix: np.ndarray) -> np.ndarray:
    """Return each row's Euclidean norm. It is finite only if every element of the row is."""
    with np.errstate(all="ignore"):
        norms = np.sqrt(np.vecdot(matrix, matrix))
        # Recompute in float64 where the squares may have overflowed or underflowed float32.
        extreme_rows = np.flatnonzero(~((norms > 1e-15) & (norms < 1e15)))
        for block in iter_row_blocks(len(extreme_rows), matrix.shape[1]):
            rows = extreme_rows[block]
            norms[rows] = np.linalg.norm(matrix[rows].astype(np.float64), axis=1)
    return norms


def replace_zeros(norms: np.ndarray) -> np.ndarray:
    """Replace 0 by 1, so that dividing by the result leaves a zero row zero."""
    return np.where(norms > 0, norms, 1)


def normalize_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix / replace_zeros(compute_norms(matrix))[:, None]


def compute_gram_power(rows: np.ndarray, exponent: float, min_eigenvalue_ratio: float) -> np.ndarray:
    """Return `compute_matrix_power` of `rows.T @ rows`. With exponent -0.5, this is a whitening transform."""
    gram = np.zeros((rows.shape[1], rows.shape[1]))
    for block in iter_row_blocks(*rows.shape):
        gram += rows[block].T.astype(np.float64) @ rows[block]
    return compute_matrix_power(gram, exponent, min_eigenvalue_ratio)


def compute_matrix_power(symmetric: np.ndarray, exponent: float, min_eigenvalue_ratio: float) -> np.ndarray:
    """Raise a symmetric matrix to a real power, with eigenvalues clipped to a minimum fraction of the largest."""
    eigenvalues, eigenvectors = np.linalg.eigh(symmetric)
    min_eigenvalue = max(min_eigenvalue_ratio * eigenvalues[-1], 1e-12)
    scales = np.maximum(eigenvalues, min_eigenvalue) ** exponent
    return ((eigenvectors * scales) @ eigenvectors.T).astype(np.float32)


def compute_cosmul_factor(cosines: np.ndarray, *, negative: bool = False) -> np.ndarray:
    """Return the numerator of 3CosMul (Levy and Goldberg 2014), or with `negative` its denominator.

    The cosines are mapped to [0, 1] and multiplied along the first axis.
    """
    epsilon = 1e-6 if negative else 0
    return np.maximum((1 + cosines) / 2, 0).prod(axis=0) + epsilon
