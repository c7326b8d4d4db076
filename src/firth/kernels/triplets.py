"""The max-margin loss of Spherical Text Embedding, on triplets of an anchor a, a positive q and a negative n.

The anchors of a minibatch are its context words v and, last, its document d. The scores are transposed first, so that
one register holds f = a·q or h = a·n for many anchors.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int64, uint64

from firth.jit import jit_inline
from firth.jit.simd import (
    BLOCK,
    LANES,
    SLOTS,
    Operand,
    compare_lanes,
    disable_unroll,
    load,
    maximum,
    store,
    total,
    zero_lanes,
)
from firth.kernels.batch import CENTER, FIRST, RADIUS, Batch
from firth.kernels.rows import zero_row
from firth.kernels.tile import Scratch
from firth.kernels.weights import LINE, allocate_weights, round_up

LANE_INDICES = np.arange(LANES, dtype=np.float32)


class TripletParams(NamedTuple):
    """The hyperparameters, in a form that compiled code accepts."""

    width: int
    radius: int
    center_count: int  # output slots reserved for positives
    margin: float
    weight: float  # per triplet: requested negatives / negatives in a minibatch
    document_weight: float
    use_paper_rule: bool  # rule="paper"; otherwise rule="program", that of the authors' implementation


class TransposedScratch(NamedTuple):
    """Per-thread buffers. Unlike in word2vec, an (anchor, output) pair has a separate gradient for each side."""

    values: np.ndarray  # three rows per output, with one column per anchor: see `get_row_offsets`
    output_gradients: np.ndarray  # the third of those rows, in the layout of `Scratch.gradients`
    factors: np.ndarray  # one value per anchor, then one per output


def allocate_transposed(scratch: Scratch, anchor_count: int, outputs: int) -> TransposedScratch:
    stride = round_up(anchor_count, LINE)
    values = allocate_weights(1, 3 * outputs * stride)[0]
    output_gradients = allocate_weights(1, len(scratch.gradients))[0]
    return TransposedScratch(values, output_gradients, np.zeros(stride + outputs + SLOTS, np.float32))


class MinibatchShape(NamedTuple):
    """The dimensions of one minibatch."""

    minibatch: int
    anchor_count: int
    has_no_context: bool  # the window contains only its center word
    outputs: int
    start: int  # offset of the outputs in `Batch.outputs`
    stride: int  # row length of `TransposedScratch.values`: anchor_count rounded up to LANES


@jit_inline
def get_minibatch_shape(batch: Batch, minibatch: int, anchor_count: int) -> MinibatchShape:
    start = int64(batch.bounds[minibatch, 0])
    has_no_context = anchor_count == 2 and batch.windows[minibatch, FIRST] == batch.windows[minibatch, CENTER]
    output_count = batch.bounds[minibatch, 1] - start
    stride = (anchor_count + LANES - 1) // LANES * LANES
    return MinibatchShape(minibatch, anchor_count, has_no_context, output_count, start, stride)


@jit_inline
def compute_margin_loss(
    batch: Batch,
    scratch: Scratch,
    transposed: TransposedScratch,
    shape: MinibatchShape,
    params: TripletParams,
    learning_rate: float,
) -> tuple[float, float]:
    """Compute the transposed gradients from `scratch.scores`. Return the loss and the weighted number of examples."""
    _transpose_scores(scratch, transposed, shape)
    loss, example_count = _compute_triplet_gradients(batch, scratch, transposed, shape, params, learning_rate)
    if loss != 0 and params.use_paper_rule and not shape.has_no_context:
        _add_document_gradients(transposed, shape, float32(params.document_weight))
    return loss, example_count


@jit_inline
def get_row_offsets(shape: MinibatchShape, output: int) -> tuple[int, int, int]:
    """Return the offsets of three rows for `output`: its scores, the anchors' gradients, and its own gradients."""
    return 3 * output * shape.stride, (3 * output + 1) * shape.stride, (3 * output + 2) * shape.stride


@jit_inline
def _add_to_register(array: np.ndarray, index: int, delta: Operand) -> None:
    store(array, index, load(array, index) + delta)


@jit_inline
def _sum_range(array: np.ndarray, start: int, length: int) -> float:
    lanes = zero_lanes()
    for index in range(start, start + length, LANES):
        disable_unroll()
        lanes += load(array, index)
    return total(lanes)


@jit_inline
def _transpose_scores(scratch: Scratch, transposed: TransposedScratch, shape: MinibatchShape) -> None:
    zero_row(transposed.values, 0, 3 * shape.outputs * shape.stride)
    for block in range(shape.outputs // BLOCK):
        for i in range(shape.anchor_count):
            disable_unroll()
            for slot in range(BLOCK):
                index = uint64(get_row_offsets(shape, block * BLOCK + slot)[0] + i)
                transposed.values[index] = scratch.scores[uint64((block * shape.anchor_count + i) * SLOTS + slot)]


@jit_inline
def compute_anchor_gradient(f: Operand, h: Operand) -> Operand:
    """Return the coefficient of q - n in the update of an anchor that violates the margin, under the "program" rule."""
    return 1 - f + h


@jit_inline
def _compute_triplet_gradients(
    batch: Batch,
    scratch: Scratch,
    transposed: TransposedScratch,
    shape: MinibatchShape,
    params: TripletParams,
    learning_rate: float,
) -> tuple[float, float]:
    """Accumulate the gradients of all triplets. Return the loss and the weighted number of examples.

    With margin m, the two rules are:

    - "program": where f - h < m, Δa = (1 - f + h)(q - n), Δq = (1 - f) a and Δn = -2h a.
    - "paper": the gradient of max(0, m - (v + d)·q + (v + d)·n). A word without context has no v.
    """
    values = transposed.values
    window = batch.windows[shape.minibatch]
    document = shape.anchor_count - 1
    # A token is paired with its document once, even if its window is split into several minibatches.
    is_first_split = shape.minibatch == 0 or window[CENTER] != batch.windows[shape.minibatch - 1, CENTER]
    joint = params.use_paper_rule and not shape.has_no_context
    document_weight = float32(not joint) if params.use_paper_rule else float32(params.document_weight * is_first_split)
    loss = zero_lanes()
    example_count = zero_lanes()
    for lane in range(0, shape.anchor_count, LANES):
        anchor = load(LANE_INDICES, 0) + lane
        for positive in range(params.center_count):
            if batch.labels[shape.start + positive] == 0:
                break
            offset = anchor + (int64(window[FIRST]) - window[CENTER] - positive)
            distance = maximum(offset, 0 - offset)
            anchor_weights = (distance > 0) * (distance < window[RADIUS] + 1) * (anchor < document)
            anchor_weights += ((anchor < shape.anchor_count) - (anchor < document)) * document_weight
            q_score_offset, q_gradient_offset, q_output_offset = get_row_offsets(shape, positive)
            f = load(values, q_score_offset + lane)
            q_gradient = zero_lanes()
            q_output_gradient = zero_lanes()
            for negative in range(params.center_count, shape.outputs):
                row = batch.outputs[shape.start + negative]
                n_score_offset, n_gradient_offset, n_output_offset = get_row_offsets(shape, negative)
                if batch.labels[shape.start + negative] == 0 or row == batch.outputs[shape.start + positive]:
                    continue
                margin = float32(params.margin)
                h = load(values, n_score_offset + lane)
                if joint:
                    document_gap = values[n_score_offset + document] - values[q_score_offset + document]
                    margin += float32(params.document_weight) * document_gap
                triplet_weights = anchor_weights * (1 - compare_lanes(scratch.target_rows, lane, row))
                hinge = maximum(h - f + margin, 0) * triplet_weights
                active = (hinge > 0) * triplet_weights * learning_rate
                gradient = active if params.use_paper_rule else active * compute_anchor_gradient(f, h)
                _add_to_register(values, n_gradient_offset + lane, 0 - gradient)
                n_output_gradient = active if params.use_paper_rule else active * h * 2
                _add_to_register(values, n_output_offset + lane, 0 - n_output_gradient)
                q_gradient += gradient
                q_output_gradient += active if params.use_paper_rule else active * (1 - f)
                loss += hinge
            store(values, q_gradient_offset + lane, q_gradient)
            store(values, q_output_offset + lane, q_output_gradient)
            example_count += anchor_weights
    return total(loss), total(example_count)


@jit_inline
def _add_document_gradients(transposed: TransposedScratch, shape: MinibatchShape, weight: float) -> None:
    """Set the document's gradients to the weighted sum of the words': under the paper's rule it is in every triplet."""
    for output in range(shape.outputs):
        _, gradient_offset, output_offset = get_row_offsets(shape, output)
        document = shape.anchor_count - 1
        values = transposed.values
        values[gradient_offset + document] = _sum_range(values, gradient_offset, shape.stride) * weight
        values[output_offset + document] = values[gradient_offset + document]


@jit_inline
def compact_active_anchors(scratch: Scratch, transposed: TransposedScratch, shape: MinibatchShape) -> int:
    """Transpose the gradients back to the layout of `tile`, dropping anchors without one. Return the number kept."""
    count = 0
    for i in range(shape.anchor_count):
        disable_unroll()
        scratch.read_offsets[count] = scratch.read_offsets[i]
        scratch.write_offsets[count] = scratch.write_offsets[i]
        scratch.target_rows[count] = i  # reused for the anchor's index before compaction
        count += transposed.factors[i] != 0
    for block in range(shape.outputs // BLOCK):
        for position in range(count):
            disable_unroll()
            for slot in range(BLOCK):
                _, gradient_offset, output_offset = get_row_offsets(shape, block * BLOCK + slot)
                i = scratch.target_rows[position]
                index = uint64((block * count + position) * SLOTS + slot)
                scratch.gradients[index] = transposed.values[uint64(gradient_offset + i)]
                transposed.output_gradients[index] = transposed.values[uint64(output_offset + i)]
    return count
