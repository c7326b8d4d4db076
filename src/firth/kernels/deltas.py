"""Weight deltas quantized for transfer between machines: one int8 per value, and one float32 scale per row."""

from typing import NamedTuple, Self

import numpy as np
from numba import float32, int32, uint64

from firth.jit import jit_entry, jit_inline
from firth.jit.simd import LANES, disable_unroll, load, maximum, store, zero_lanes
from firth.kernels.rows import add_scaled, copy_row, dot, normalize_row, prefetch_row

LEVELS = 127  # quantization levels on each side of zero; the rounding error is about 0.6% of a delta
MIN_DELTA = 1e-30  # smaller deltas count as zero, because LEVELS / delta could overflow


class QuantizedDeltas(NamedTuple):
    """The nonzero deltas of a list of rows."""

    indices: np.ndarray  # indices into the row list, ascending
    scales: np.ndarray
    codes: np.ndarray  # int8; delta i is approximately scales[i] * codes[i]

    @classmethod
    def from_weights(cls, weights: np.ndarray, base: np.ndarray, rows: np.ndarray) -> Self:
        """Quantize weights[rows] - base[rows]. An empty `base` stands for zeros."""
        stride = weights.shape[1]
        buffers = cls(
            np.empty(len(rows), np.uint32), np.empty(len(rows), np.float32), np.empty((len(rows), stride), "i1")
        )
        count = _quantize_deltas(weights, base, rows, buffers, np.empty((2, stride), np.float32))
        return cls(*(array[:count] for array in buffers))


@jit_inline
def _find_max_magnitude(row: np.ndarray, lanes: np.ndarray) -> float:
    magnitudes = zero_lanes()
    max_magnitude = float32(0)
    for column in range(0, len(row), LANES):
        disable_unroll()
        magnitudes = maximum(magnitudes, maximum(load(row, column), 0 - load(row, column)))
    store(lanes, 0, magnitudes)
    for lane in range(LANES):
        max_magnitude = max(max_magnitude, lanes[lane])
    return max_magnitude


@jit_inline
def _quantize_row(row: np.ndarray, factor: float, codes: np.ndarray) -> None:
    """Round row · factor to the nearest integer. Adding LEVELS makes it positive, so that truncation rounds down."""
    for column in range(len(row)):
        codes[uint64(column)] = int32(row[uint64(column)] * factor + float32(LEVELS + 0.5)) - LEVELS


@jit_entry
def _quantize_deltas(
    weights: np.ndarray, base: np.ndarray, rows: np.ndarray, deltas: QuantizedDeltas, work: np.ndarray
) -> int:
    """Fill `deltas` with the nonzero rows of weights[rows] - base[rows], and return their count."""
    stride = weights.shape[1]
    count = 0
    for position in range(len(rows)):
        next_row = rows[min(position + 4, len(rows) - 1)]
        prefetch_row(weights, next_row)
        copy_row(work, 0, weights, rows[position] * stride, stride)
        if len(base):
            prefetch_row(base, next_row)
            add_scaled(work, 0, float32(-1), base, rows[position] * stride, stride)
        max_magnitude = _find_max_magnitude(work[0], work[1])
        if max_magnitude > MIN_DELTA:
            deltas.indices[count] = position
            deltas.scales[count] = max_magnitude / LEVELS
            _quantize_row(work[0], float32(LEVELS) / max_magnitude, deltas.codes[count])
            count += 1
    return count


@jit_inline
def _add_dequantized_row(row: np.ndarray, scale: float, codes: np.ndarray) -> None:
    for column in range(len(row)):
        row[uint64(column)] += scale * float32(codes[uint64(column)])


@jit_entry
def add_quantized_deltas(weights: np.ndarray, rows: np.ndarray, deltas: QuantizedDeltas, sign: int) -> None:
    """Add sign · (delta i) to weights[rows[i]], where `sign` is 1 or -1."""
    for index in range(len(rows)):
        prefetch_row(weights, rows[min(index + 4, len(rows) - 1)])
        _add_dequantized_row(weights[rows[index]], float32(sign) * deltas.scales[index], deltas.codes[index])


@jit_entry
def rebase_rows(
    weights: np.ndarray,
    base: np.ndarray,
    rows: np.ndarray,
    deltas: QuantizedDeltas,
    normalize: bool,
    local_delta: np.ndarray,
) -> None:
    """Add `deltas` to base[rows], and move weights[rows] so that their difference from `base` is preserved.

    If `normalize` is set, both are rescaled to unit norm. `local_delta` is a one-row scratch buffer.
    """
    stride = weights.shape[1]
    for index in range(len(rows)):
        next_row = rows[min(index + 4, len(rows) - 1)]
        prefetch_row(weights, next_row)
        prefetch_row(base, next_row)
        start = rows[index] * stride
        copy_row(local_delta, 0, weights, start, stride)
        add_scaled(local_delta, 0, float32(-1), base, start, stride)
        _add_dequantized_row(base[rows[index]], deltas.scales[index], deltas.codes[index])
        if normalize:
            normalize_row(base, start, stride)
        copy_row(weights, start, base, start, stride)
        if dot(local_delta, 0, local_delta, 0, stride):
            add_scaled(weights, start, float32(1), local_delta, 0, stride)
            if normalize:
                normalize_row(weights, start, stride)
