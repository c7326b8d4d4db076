"""Forward and backward passes of positional CBOW's context vector: the mean of word row ⊙ position row."""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from firth.jit import jit_inline
from firth.jit.simd import BLOCK, LANES, Operand, disable_unroll, load_block, store_block
from firth.kernels.rows import PANEL, REGISTER, Offsets, count_panel_columns
from firth.kernels.weights import allocate_thread_local

ROW, WRITE, WEIGHTS = range(3)  # per product: the word row to read, the word row to update, the position row


class ProductLists(NamedTuple):
    """One list of element-wise products for each window of a minibatch."""

    starts: np.ndarray  # shape (list, product, 3): offsets of ROW, WRITE and WEIGHTS in the weight matrix
    counts: np.ndarray  # number of products in each list

    @classmethod
    def allocate(cls, list_count: int, max_length: int) -> "ProductLists":
        return cls(
            allocate_thread_local((list_count, max_length, 3), np.int64), allocate_thread_local((list_count,), np.int64)
        )


@jit_inline
def _sum_products(
    weights: np.ndarray, products: ProductLists, list_index: int, column: int, registers: Offsets
) -> Operand:
    starts = products.starts[uint64(list_index)]
    first_word = load_block(weights, starts[0, ROW] + column, registers)
    sums = first_word * load_block(weights, starts[0, WEIGHTS] + column, registers)
    for index in range(1, products.counts[uint64(list_index)]):
        disable_unroll()
        word_offset = starts[uint64(index), ROW] + column
        position_offset = starts[uint64(index), WEIGHTS] + column
        sums += load_block(weights, word_offset, registers) * load_block(weights, position_offset, registers)
    return sums


@jit_inline
def average_products(
    target: np.ndarray, target_offset: int, weights: np.ndarray, products: ProductLists, list_index: int, width: int
) -> None:
    """Write the mean of the products of one list to `target` at `target_offset`."""
    scale = float32(1) / float32(products.counts[list_index])
    for column in range(0, count_panel_columns(width), BLOCK * LANES):
        panel_sum = _sum_products(weights, products, list_index, column, PANEL)
        store_block(target, target_offset + column, PANEL, panel_sum * scale)
    for column in range(count_panel_columns(width), width, LANES):
        register_sum = _sum_products(weights, products, list_index, column, REGISTER)
        store_block(target, target_offset + column, REGISTER, register_sum * scale)


@jit_inline
def _add_to_factor_columns(
    weights: np.ndarray,
    products: ProductLists,
    list_index: int,
    target_factor: int,
    source_factor: int,
    delta: Operand,
    column: int,
    registers: Offsets,
) -> None:
    starts = products.starts[uint64(list_index)]
    for product in range(products.counts[uint64(list_index)]):
        disable_unroll()
        target = starts[uint64(product), target_factor] + column
        source = starts[uint64(product), source_factor] + column
        updated = load_block(weights, target, registers) + load_block(weights, source, registers) * delta
        store_block(weights, target, registers, updated)


@jit_inline
def add_to_factor(
    weights: np.ndarray,
    products: ProductLists,
    list_index: int,
    target_factor: int,
    source_factor: int,
    deltas: np.ndarray,
    scale: float,
    width: int,
) -> None:
    """For each product of one list, compute target_factor += scale · source_factor ⊙ deltas[list_index].

    The two factors are given as ROW, WRITE or WEIGHTS.
    """
    start = list_index * deltas.shape[1]
    for column in range(0, count_panel_columns(width), BLOCK * LANES):
        panel_delta = load_block(deltas, start + column, PANEL) * scale
        _add_to_factor_columns(weights, products, list_index, target_factor, source_factor, panel_delta, column, PANEL)
    for column in range(count_panel_columns(width), width, LANES):
        register_delta = load_block(deltas, start + column, REGISTER) * scale
        _add_to_factor_columns(
            weights, products, list_index, target_factor, source_factor, register_delta, column, REGISTER
        )
