"""SIMD operations on rows of a 2-D float32 array whose rows are zero-padded to whole cache lines.

A row is addressed by its offset, row index · stride, as a 64-bit integer. `width` is the number of columns in use,
rounded up to a multiple of LANES.
"""

import math
from typing import TypeAlias

import numpy as np
from numba import float32, uint64

from firth.jit import jit_inline
from firth.jit.simd import (
    BLOCK,
    LANES,
    Operand,
    add_rows,
    disable_unroll,
    load,
    load_block,
    load_broadcast,
    maximum,
    prefetch,
    prefetch_to_l2,
    sqrt,
    store,
    store_block,
    sum_rows,
    total,
    zero_block,
    zero_lanes,
)
from firth.kernels.weights import LINE

Offsets: TypeAlias = tuple[int, ...]  # element offsets, one per register of a block

PANEL = tuple(range(0, BLOCK * LANES, LANES))  # offsets of BLOCK consecutive registers within one row
PAIR = PANEL[:2]
REGISTER = PANEL[:1]


@jit_inline
def get_block_offsets(items: np.ndarray, index: int, scale: int) -> Offsets:
    """Return items[index : index + BLOCK] * scale as a tuple. With scale = stride, this maps rows to offsets."""
    return (
        items[index] * scale,
        items[index + 1] * scale,
        items[index + 2] * scale,
        items[index + 3] * scale,
        items[index + 4] * scale,
        items[index + 5] * scale,
    )


@jit_inline
def prefetch_row(weights: np.ndarray, row: int) -> None:
    for column in range(0, weights.shape[1], LINE):
        disable_unroll()
        prefetch(weights, row * weights.shape[1] + column)


@jit_inline
def prefetch_row_to_l2(weights: np.ndarray, row: int) -> None:
    for column in range(0, weights.shape[1], LINE):
        disable_unroll()
        prefetch_to_l2(weights, row * weights.shape[1] + column)


@jit_inline
def zero_row(target: np.ndarray, target_offset: int, width: int) -> None:
    for column in range(0, width, LANES):
        disable_unroll()
        store(target, target_offset + column, zero_lanes())


@jit_inline
def copy_row(target: np.ndarray, target_offset: int, source: np.ndarray, source_offset: int, width: int) -> None:
    for column in range(0, width, LANES):
        disable_unroll()
        store(target, target_offset + column, load(source, source_offset + column))


@jit_inline
def add_scaled(
    target: np.ndarray, target_offset: int, factor: float, source: np.ndarray, source_offset: int, width: int
) -> None:
    for column in range(0, width, LANES):
        disable_unroll()
        store(
            target,
            target_offset + column,
            load(target, target_offset + column) + load(source, source_offset + column) * factor,
        )


@jit_inline
def add_block_to_row(vector: np.ndarray, weights: np.ndarray, block: Offsets, factors: np.ndarray) -> None:
    """Add to the single row `vector` the rows of `weights` at the offsets `block`, scaled by `factors`."""
    scales = load_broadcast(factors, 0, 1)
    for column in range(0, vector.shape[1], LANES):
        store(vector, column, add_rows(load(vector, column), scales * load_block(weights, column, block)))


@jit_inline
def count_panel_columns(width: int) -> int:
    """Return how many columns are processed one PANEL at a time. The remainder is processed by REGISTER."""
    return width - width % (BLOCK * LANES)


@jit_inline
def _sum_row_columns(weights: np.ndarray, starts: np.ndarray, count: int, column: int, registers: Offsets) -> Operand:
    sums = load_block(weights, starts[0] + column, registers)
    for index in range(1, count):
        disable_unroll()
        sums += load_block(weights, starts[uint64(index)] + column, registers)
    return sums


@jit_inline
def average_rows(
    target: np.ndarray, target_offset: int, weights: np.ndarray, starts: np.ndarray, count: int, width: int
) -> None:
    """Write the mean of the rows at the offsets starts[:count] to `target`."""
    scale = float32(1) / float32(count)
    for column in range(0, count_panel_columns(width), BLOCK * LANES):
        store_block(
            target, target_offset + column, PANEL, _sum_row_columns(weights, starts, count, column, PANEL) * scale
        )
    for column in range(count_panel_columns(width), width, LANES):
        store_block(
            target, target_offset + column, REGISTER, _sum_row_columns(weights, starts, count, column, REGISTER) * scale
        )


@jit_inline
def dot(first: np.ndarray, first_offset: int, second: np.ndarray, second_offset: int, width: int) -> float:
    products = zero_lanes()
    for column in range(0, width, LANES):
        disable_unroll()
        products += load(first, first_offset + column) * load(second, second_offset + column)
    return total(products)


@jit_inline
def normalize_row(weights: np.ndarray, offset: int, width: int) -> float:
    """Scale a row to unit norm, unless it is zero, and return its previous norm."""
    norm = math.sqrt(dot(weights, offset, weights, offset, width))
    for column in range(0, width if norm > 1e-18 else 0, LANES):
        disable_unroll()
        store(weights, offset + column, load(weights, offset + column) / norm)
    return norm


@jit_inline
def normalize_block(weights: np.ndarray, block: Offsets, width: int, factors: np.ndarray) -> None:
    """Scale the rows at the offsets `block`, which may repeat, to unit norm. `factors` is a scratch buffer."""
    squares = zero_block()
    for column in range(0, width, LANES):
        disable_unroll()
        rows = load_block(weights, column, block)
        squares += rows * rows
    store(factors, 0, 1 / sqrt(maximum(sum_rows(squares), 1e-30)))
    scales = load_broadcast(factors, 0, 1)
    for column in range(0, width, LANES):
        disable_unroll()
        store_block(weights, column, block, load_block(weights, column, block) * scales)
