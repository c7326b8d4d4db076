"""The losses of word2vec.

Each reads `scratch.scores`, writes the scaled gradients -learning_rate · ∂loss/∂score to `scratch.gradients`, and
returns the loss.
"""

import math

import numpy as np

from firth.jit import jit_inline
from firth.jit.functions import exp, log1p
from firth.jit.simd import (
    BLOCK,
    LANES,
    SLOTS,
    Operand,
    add_rows,
    compare_slots,
    disable_unroll,
    load_block,
    load_slots,
    maximum,
    store,
    store_block,
    total,
    zero_lanes,
    zero_pair,
    zero_slots,
)
from firth.kernels.batch import CENTER, Batch
from firth.kernels.rows import PAIR
from firth.kernels.tile import Scratch

BLOCK_MASK = (np.arange(SLOTS) < BLOCK).astype(np.float32)


@jit_inline
def load_labels(batch: Batch, block: int) -> Operand:
    """Load the labels of the block that starts at outputs[block]. Lanes from BLOCK on are zero."""
    return load_slots(batch.labels, block) * load_slots(BLOCK_MASK, 0)


@jit_inline
def expand_labels(batch: Batch, minibatch: int, scratch: Scratch, input_count: int) -> int:
    """Write the label of each (input, output) pair to `scratch.gradients`, and return the end offset.

    A negative sample that is the input's own word gets the label 0.
    """
    stop = 0
    for block in range(batch.bounds[minibatch, 0], batch.bounds[minibatch, 1], BLOCK):
        labels = load_labels(batch, block)
        negative_weights = maximum(0 - labels, 0)
        for i in range(input_count):
            disable_unroll()
            is_input_word = compare_slots(batch.outputs, block, scratch.target_rows[i])
            store(scratch.gradients, stop, labels + is_input_word * negative_weights)
            stop += SLOTS
    return stop


@jit_inline
def compute_logistic_loss(scratch: Scratch, stop: int, learning_rate: float, mixed_labels: bool = False) -> float:
    """Compute the weighted logistic loss Σ -log σ(±score) of negative sampling, NCE and hierarchical softmax.

    On entry, scratch.gradients[:stop] holds the labels. They are replaced by learning_rate · (1 - σ(score)) for a
    positive sample and -learning_rate · weight · σ(score) for a negative one. σ is computed from e^-|score|, which
    cannot overflow. With `mixed_labels`, a score stands for `scratch.pair_counts` pairs, and its label is the number of
    positives among them.
    """
    store_block(scratch.gradients, stop, PAIR, zero_pair())  # the last load may extend past `stop`
    if mixed_labels:
        store_block(scratch.pair_counts, stop, PAIR, zero_pair())
    loss = zero_lanes()
    for offset in range(0, stop, 2 * LANES):  # two registers per iteration hide the instruction latency
        label = load_block(scratch.gradients, offset, PAIR)
        scores = load_block(scratch.scores, offset, PAIR)
        positive_weight = maximum(label, 0)
        weight = load_block(scratch.pair_counts, offset, PAIR) if mixed_labels else maximum(label, 0 - label)
        exp_neg_abs = exp(0 - maximum(scores, 0 - scores))
        sigmoid_numerator = maximum(exp_neg_abs, scores > 0)  # 1 if score > 0, else e^score
        gradients = learning_rate * (positive_weight - weight * sigmoid_numerator / (1 + exp_neg_abs))
        store_block(scratch.gradients, offset, PAIR, gradients)
        loss = add_rows(loss, weight * (maximum(scores, 0) + log1p(exp_neg_abs)) - positive_weight * scores)
    return total(loss)


@jit_inline
def compute_softmax_loss(
    batch: Batch, minibatch: int, scratch: Scratch, input_count: int, learning_rate: float
) -> float:
    """Compute the cross-entropy of the full softmax. The gradient is learning_rate · (is_positive - probability)."""
    blocks = range(batch.bounds[minibatch, 0], batch.bounds[minibatch, 1], BLOCK)
    positive_row = batch.target_rows[batch.windows[minibatch, CENTER]]
    stride = input_count * SLOTS
    loss = 0.0
    for i in range(input_count):
        max_score = scratch.scores[i * SLOTS]
        for offset in range(i * SLOTS, len(blocks) * stride, stride):
            for slot in range(BLOCK):
                max_score = max(max_score, scratch.scores[offset + slot])
        exp_sums = zero_slots()
        positive_score = zero_slots()
        offset = i * SLOTS
        for block in blocks:
            valid_mask = load_labels(batch, block)
            shifted = (load_slots(scratch.scores, offset) - max_score) * valid_mask
            positive_score += shifted * compare_slots(batch.outputs, block, positive_row)
            store(scratch.gradients, offset, exp(shifted) * valid_mask)
            exp_sums += load_slots(scratch.gradients, offset)
            offset += stride
        partition = total(exp_sums)
        offset = i * SLOTS
        for block in blocks:
            is_positive = compare_slots(batch.outputs, block, positive_row) * load_labels(batch, block)
            store(
                scratch.gradients,
                offset,
                learning_rate * (is_positive - load_slots(scratch.gradients, offset) / partition),
            )
            offset += stride
        loss += math.log(partition) - total(positive_score)
    return loss
