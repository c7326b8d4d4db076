"""CBOW context means and their gradient updates over consecutive windows, computed as running sums.

Consecutive windows differ by a few tokens at each end, so each word row is updated once for all of them. FIRST and STOP
must be non-decreasing from one window to the next.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int64, uint64

from firth.jit import jit_inline
from firth.jit.simd import BLOCK, LANES, Operand, disable_unroll, load_block, store_block
from firth.kernels.batch import CENTER, FIRST, STOP, Batch
from firth.kernels.rows import PANEL, REGISTER, Offsets, count_panel_columns


class SlidingWindow(NamedTuple):
    """The windows in [first, stop). The mean or delta of window first + k is in `rows` at offset start + k · stride."""

    first: int
    stop: int
    rows: np.ndarray
    start: int
    stride: int


@jit_inline
def _get_window_column(batch: Batch, window: int, column: int) -> int:
    return int64(batch.windows[uint64(window), column])


@jit_inline
def _get_row_offset(sliding: SlidingWindow, window: int) -> int:
    return sliding.start + (window - sliding.first) * sliding.stride


@jit_inline
def _load_word(weights: np.ndarray, batch: Batch, token: int, column: int, registers: Offsets) -> Operand:
    return load_block(weights, batch.inputs[uint64(token)] * weights.shape[1] + column, registers)


@jit_inline
def _compute_mean_columns(
    weights: np.ndarray, batch: Batch, sliding: SlidingWindow, column: int, registers: Offsets
) -> None:
    """Compute some columns of each mean. Invariant: `sums` is the sum of the tokens in [low, high)."""
    low = high = 0
    for window in range(sliding.first, sliding.stop):
        first = _get_window_column(batch, window, FIRST)
        stop = _get_window_column(batch, window, STOP)
        if window == sliding.first or first >= high:
            sums = _load_word(weights, batch, first, column, registers)
            low = first
            high = first + 1
        while high < stop:
            disable_unroll()
            sums += _load_word(weights, batch, high, column, registers)
            high += 1
        while low < first:
            disable_unroll()
            sums -= _load_word(weights, batch, low, column, registers)
            low += 1
        context_sum = sums - _load_word(weights, batch, _get_window_column(batch, window, CENTER), column, registers)
        scale = float32(1) / float32(stop - first - 1)
        store_block(sliding.rows, _get_row_offset(sliding, window) + column, registers, context_sum * scale)


@jit_inline
def _scatter_delta_columns(
    weights: np.ndarray, batch: Batch, sliding: SlidingWindow, column: int, registers: Offsets
) -> None:
    """Update some columns of each word. Invariant: `sums` adds the deltas of the windows that contain `token`.

    Those are the windows in [oldest, next_window).
    """
    oldest = next_window = next_centered = sliding.first
    token = 0
    while oldest < sliding.stop:
        if oldest == next_window:
            sums = load_block(sliding.rows, _get_row_offset(sliding, next_window) + column, registers)
            token = _get_window_column(batch, next_window, FIRST)
            next_window += 1
        while next_window < sliding.stop and _get_window_column(batch, next_window, FIRST) <= token:
            disable_unroll()
            sums += load_block(sliding.rows, _get_row_offset(sliding, next_window) + column, registers)
            next_window += 1
        target_offset = batch.input_writes[uint64(token)] * weights.shape[1] + column
        row = load_block(weights, target_offset, registers) + sums
        # A center word is not in its own context.
        if next_centered < sliding.stop and _get_window_column(batch, next_centered, CENTER) == token:
            row -= load_block(sliding.rows, _get_row_offset(sliding, next_centered) + column, registers)
            next_centered += 1
        store_block(weights, target_offset, registers, row)
        token += 1
        while oldest < next_window and _get_window_column(batch, oldest, STOP) <= token:
            disable_unroll()
            sums -= load_block(sliding.rows, _get_row_offset(sliding, oldest) + column, registers)
            oldest += 1


@jit_inline
def compute_window_means(weights: np.ndarray, batch: Batch, sliding: SlidingWindow, width: int) -> None:
    """Write the mean of each window's context words to `sliding.rows`."""
    for column in range(0, count_panel_columns(width), BLOCK * LANES):
        _compute_mean_columns(weights, batch, sliding, column, PANEL)
    for column in range(count_panel_columns(width), width, LANES):
        _compute_mean_columns(weights, batch, sliding, column, REGISTER)


@jit_inline
def scatter_window_deltas(weights: np.ndarray, batch: Batch, sliding: SlidingWindow, width: int) -> None:
    """Add each window's delta, from `sliding.rows`, to the rows of its context words."""
    for column in range(0, count_panel_columns(width), BLOCK * LANES):
        _scatter_delta_columns(weights, batch, sliding, column, PANEL)
    for column in range(count_panel_columns(width), width, LANES):
        _scatter_delta_columns(weights, batch, sliding, column, REGISTER)
