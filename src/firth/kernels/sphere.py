"""Riemannian gradient updates of unit vectors.

Both update rules of the spherical model compute x ← normalize(x + Δ - (x·Δ) x). That has the direction of
x + Δ / (1 - x·Δ), and x·Δ follows from the gradients and the scores. So the gradients are rescaled and applied as in
word2vec, and the rows are then normalized.
"""

import numpy as np
from numba import float32

from firth.jit import jit_inline
from firth.jit.simd import (
    BLOCK,
    LANES,
    SLOTS,
    Operand,
    add_rows,
    disable_unroll,
    load,
    load_block,
    load_broadcast,
    load_slots,
    maximum,
    sqrt,
    store,
    sum_rows,
    total,
    zero_block,
    zero_lanes,
)
from firth.kernels.batch import Batch
from firth.kernels.losses import BLOCK_MASK
from firth.kernels.rows import add_block_to_row, get_block_offsets, normalize_block, normalize_row
from firth.kernels.tile import Scratch, score_block
from firth.kernels.triplets import MinibatchShape, TransposedScratch, compute_anchor_gradient, get_row_offsets

MIN_DENOMINATOR = 0.05  # lower bound of 1 - x·Δ; a negative value would flip the vector to the opposite hemisphere
_POSITIVE_MASK = (np.arange(SLOTS) == 0).astype(np.float32)
_NEGATIVE_MASK = BLOCK_MASK - _POSITIVE_MASK


@jit_inline
def compute_delta_norms(
    weights: np.ndarray,
    batch: Batch,
    scratch: Scratch,
    transposed: TransposedScratch,
    shape: MinibatchShape,
    width: int,
) -> None:
    """Write ‖Δ‖² to `transposed.factors`: for each anchor from index 0, and for each output from `shape.stride`."""
    values = transposed.values
    stride = weights.shape[1]
    output_stride = 3 * shape.stride
    for i in range(shape.anchor_count):
        for block in range(0, shape.outputs, BLOCK):
            gradients = load_broadcast(values, get_row_offsets(shape, block)[1] + i, output_stride)
            rows = get_block_offsets(batch.outputs, shape.start + block, stride)
            squares = zero_lanes()
            for column in range(0, width, LANES):
                disable_unroll()
                partial_sum = load(scratch.deltas, column) if block else zero_lanes()
                delta = add_rows(partial_sum, gradients * load_block(weights, column, rows))
                store(scratch.deltas, column, delta)
                squares += delta * delta
        transposed.factors[i] = total(squares)
    for block in range(0, shape.outputs, BLOCK):
        block_squares = zero_block()
        for column in range(0, width, LANES):
            deltas = zero_block()
            for i in range(shape.anchor_count):
                disable_unroll()
                output_gradients = load_broadcast(values, get_row_offsets(shape, block)[2] + i, output_stride)
                deltas += output_gradients * load(weights, scratch.read_offsets[i] + column)
            block_squares += deltas * deltas
        store(transposed.factors, shape.stride + block, sum_rows(block_squares))


@jit_inline
def compute_retraction_scale(radial: Operand) -> Operand:
    """Return the factor that turns Δ into an update along the sphere, given radial = x·Δ."""
    return 1 / maximum(1 - radial, MIN_DENOMINATOR)


@jit_inline
def compute_step_scale(radial: Operand, squared_norm: Operand, use_paper_rule: bool) -> Operand:
    """Return the retraction scale. The paper's rule also weights it by 1 + x·g/‖g‖, where g = -Δ is the gradient."""
    if not use_paper_rule:
        return compute_retraction_scale(radial)
    cosine_distance = 1 - radial / sqrt(maximum(squared_norm, 1e-30))
    return cosine_distance * compute_retraction_scale(cosine_distance * radial)


@jit_inline
def project_gradients(transposed: TransposedScratch, shape: MinibatchShape, use_paper_rule: bool) -> None:
    """Rescale all gradients for an update along the sphere.

    Afterwards, `transposed.factors` is zero for exactly the anchors that have no gradient.
    """
    values = transposed.values
    for lane in range(0, shape.anchor_count, LANES):
        radial = zero_lanes()
        gradient_squares = zero_lanes()
        for output in range(shape.outputs):
            disable_unroll()
            score_offset, gradient_offset, output_gradient_offset = get_row_offsets(shape, output)
            gradient = load(values, gradient_offset + lane)
            output_gradient = load(values, output_gradient_offset + lane)
            radial = radial + gradient * load(values, score_offset + lane)
            gradient_squares = gradient_squares + gradient * gradient + output_gradient * output_gradient
        factor = compute_step_scale(radial, load(transposed.factors, lane), use_paper_rule)
        store(transposed.factors, lane, gradient_squares)
        for output in range(shape.outputs):
            disable_unroll()
            offset = get_row_offsets(shape, output)[1] + lane
            store(values, offset, load(values, offset) * factor)
    for output in range(shape.outputs):
        score_offset, _, output_gradient_offset = get_row_offsets(shape, output)
        radial = zero_lanes()
        for lane in range(0, shape.anchor_count, LANES):
            disable_unroll()
            radial += load(values, output_gradient_offset + lane) * load(values, score_offset + lane)
        factor = compute_step_scale(
            zero_lanes() + total(radial), zero_lanes() + transposed.factors[shape.stride + output], use_paper_rule
        )
        for lane in range(0, shape.anchor_count, LANES):
            disable_unroll()
            store(values, output_gradient_offset + lane, load(values, output_gradient_offset + lane) * factor)


@jit_inline
def normalize_updated_rows(
    weights: np.ndarray,
    batch: Batch,
    scratch: Scratch,
    transposed: TransposedScratch,
    shape: MinibatchShape,
    count: int,
    width: int,
) -> None:
    """Normalize the minibatch's output rows and its `count` updated anchors."""
    for padding in range(BLOCK - 1):
        scratch.write_offsets[count + padding] = scratch.write_offsets[count - 1]
    for block in range(0, shape.outputs + count, BLOCK):
        if block < shape.outputs:
            rows = get_block_offsets(batch.output_writes, shape.start + block, weights.shape[1])
        else:
            rows = get_block_offsets(scratch.write_offsets, block - shape.outputs, 1)
        normalize_block(weights, rows, width, transposed.factors)


@jit_inline
def update_anchor(
    vector: np.ndarray, words: np.ndarray, rows: np.ndarray, margin: float, learning_rate: float, values: np.ndarray
) -> None:
    """Update `vector` by the "program" rule against frozen `words`, for inference.

    `rows` holds BLOCK word rows, the positive followed by the negatives, and then a 0. `values` is a scratch buffer.
    """
    width = words.shape[1]
    starts = get_block_offsets(rows, 0, width)
    score_block(vector, rows[BLOCK:], 1, words, starts, width, values, 0)
    scores = load_slots(values, 0)
    active = (values[0] - float32(margin) < scores) * load_slots(_NEGATIVE_MASK, 0)
    negative_gradients = active * compute_anchor_gradient(values[0], scores) * -learning_rate
    if total(negative_gradients) == 0:
        return
    gradients = negative_gradients - total(negative_gradients) * load_slots(_POSITIVE_MASK, 0)
    store(values, 0, gradients * compute_retraction_scale(gradients * 0 + total(gradients * scores)))
    add_block_to_row(vector, words, starts, values)
    normalize_row(vector, 0, width)
