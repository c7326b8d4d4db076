"""The matrix products of a minibatch: a few input vectors X against a few blocks of output rows Y.

`compute_scores` computes X·Yᵀ. A loss turns the scores into scaled gradients G = -learning_rate · ∂loss/∂score, and
`apply_gradients` adds G·Y to the inputs and Gᵀ·X to the outputs. A block is BLOCK rows, held in one register each.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from firth.jit import jit_inline
from firth.jit.simd import (
    BLOCK,
    LANES,
    SLOTS,
    Operand,
    add_to_rows,
    disable_unroll,
    first_half,
    load,
    load_block,
    load_broadcast,
    outer,
    prefetch,
    second_half,
    store,
    store_block,
    sum_rows,
    zero_block,
    zero_tile,
)
from firth.kernels.batch import CENTER, CENTERS, FIRST, STOP, Batch
from firth.kernels.rows import (
    PAIR,
    PANEL,
    REGISTER,
    Offsets,
    copy_row,
    count_panel_columns,
    get_block_offsets,
    prefetch_row,
)
from firth.kernels.weights import LINE, allocate_thread_local, allocate_weights, round_up

_BLOCK_ROWS = np.arange(BLOCK)
_WINDOW_PREFETCH_DISTANCE = 6  # in minibatches


class Scratch(NamedTuple):
    """Per-thread buffers for one minibatch."""

    inputs: np.ndarray  # the input vectors before the update, or context means
    deltas: np.ndarray  # BLOCK rows for the deltas of context means
    read_offsets: np.ndarray  # per input: the offset to read, in the weight matrix or in `inputs`
    write_offsets: np.ndarray  # per input: the offset to which its delta is added
    target_rows: np.ndarray  # per input: the output row of its word
    scores: np.ndarray  # shape (output block, input, SLOTS), flattened
    gradients: np.ndarray  # scaled gradients, in the layout of `scores`
    pair_counts: np.ndarray  # pair counts for mixed labels, in the layout of `scores`
    output_offsets: np.ndarray  # per output: its offset in the weight matrix
    output_gradient_offsets: np.ndarray  # per output: the offset of its gradient for input 0
    input_gradient_offsets: np.ndarray  # per input: the distance of its gradient from that of input 0


def allocate_scratch(columns: int, *, max_rows: int, inputs: int, outputs: int) -> Scratch:
    """Allocate buffers for minibatches that read up to `max_rows` rows, to form up to `inputs` input vectors.

    `outputs` is the maximum number of outputs, padding included.
    """
    max_rows = round_up(max(max_rows, inputs) + BLOCK, LINE)  # padding for block and register loads
    vectors = allocate_weights(BLOCK + inputs, columns)
    scores, gradients, weights = allocate_weights(3, inputs * outputs // BLOCK * SLOTS + 4 * LANES + BLOCK * SLOTS)
    reads, writes = allocate_thread_local((2, max_rows), np.int64)
    output_offsets, output_gradient_offsets = allocate_thread_local((2, outputs), np.int64)
    input_gradient_offsets = np.arange(max_rows) * SLOTS
    target_rows = allocate_thread_local((max_rows,), np.uint32)
    return Scratch(
        vectors[BLOCK:],
        vectors[:BLOCK],
        reads,
        writes,
        target_rows,
        scores,
        gradients,
        weights,
        output_offsets,
        output_gradient_offsets,
        input_gradient_offsets,
    )


@jit_inline
def replace_input_buffers(scratch: Scratch, inputs: np.ndarray, delta: np.ndarray) -> Scratch:
    """Return `scratch` with other buffers for the input vectors and their deltas."""
    return Scratch(inputs, delta, *scratch[2:])


@jit_inline
def set_input(row: int, write_row: int, target_row: int, stride: int, scratch: Scratch, position: int) -> None:
    """Make `row` the input at `position`. Its delta will be added to `write_row`."""
    scratch.read_offsets[position] = row * stride
    scratch.write_offsets[position] = write_row * stride
    scratch.target_rows[position] = target_row


@jit_inline
def get_context_range(batch: Batch, minibatch: int) -> tuple[int, int, int]:
    """Return a window's first token, the center token to skip (STOP if there is none), and its number of inputs."""
    first = batch.windows[minibatch, FIRST]
    center = batch.windows[minibatch, CENTER]
    stop = batch.windows[minibatch, STOP]
    skipped = center if first <= center < stop and batch.windows[minibatch, CENTERS] == 1 else stop
    return first, skipped, int64(stop) - first - (skipped < stop)


@jit_inline
def set_window_inputs(batch: Batch, minibatch: int, stride: int, scratch: Scratch) -> int:
    """Make the window's tokens the inputs, except for a single center token. Return the number of inputs."""
    first, skipped, count = get_context_range(batch, minibatch)
    for position in range(count):
        disable_unroll()
        token = first + position + (first + position >= skipped)
        set_input(batch.inputs[token], batch.input_writes[token], batch.target_rows[token], stride, scratch, position)
    return count


@jit_inline
def snapshot_inputs(weights: np.ndarray, scratch: Scratch, count: int, width: int) -> None:
    """Copy the input rows to `scratch.inputs`, because the output update needs their values from before the update."""
    for i in range(count):
        copy_row(scratch.inputs, i * weights.shape[1], weights, scratch.read_offsets[i], width)
        scratch.read_offsets[i] = i * weights.shape[1]


@jit_inline
def prefetch_inputs(weights: np.ndarray, batch: Batch, minibatch: int, radius: int) -> None:
    """Prefetch the rows of the tokens that are about to enter the window, and later entries of the batch's arrays."""
    start = batch.windows[minibatch, CENTER] + radius + 2
    prefetch(batch.windows, (minibatch + _WINDOW_PREFETCH_DISTANCE) * batch.windows.shape[1])
    prefetch(batch.inputs, start + 2 * LINE)
    prefetch(batch.target_rows, start + 2 * LINE)
    for token in range(start, min(start + batch.windows[minibatch, CENTERS], len(batch.inputs))):
        prefetch_row(weights, batch.inputs[token])


@jit_inline
def score_block(
    inputs: np.ndarray,
    reads: np.ndarray,
    count: int,
    weights: np.ndarray,
    block: Offsets,
    width: int,
    scores: np.ndarray,
    offset: int,
) -> None:
    """Write the dot products of `count` inputs with the rows of `block` to scores[offset:], SLOTS per input."""
    for i in range(0, count - 1, 2):  # two inputs at a time halve the loads of the block
        sums = zero_tile()
        pair = (reads[uint64(i)], reads[uint64(i + 1)])
        for column in range(0, width, LANES):
            disable_unroll()
            input_pair = load_block(inputs, column, pair)
            sums += outer(load_block(weights, column, block), input_pair)
        store(scores, offset + i * SLOTS, sum_rows(first_half(sums)))
        store(scores, offset + (i + 1) * SLOTS, sum_rows(second_half(sums)))
    if count % 2:
        last = zero_block()
        for column in range(0, width, LANES):
            disable_unroll()
            last += load_block(weights, column, block) * load(inputs, reads[count - 1] + column)
        store(scores, offset + (count - 1) * SLOTS, sum_rows(last))


@jit_inline
def compute_scores(
    weights: np.ndarray, batch: Batch, minibatch: int, scratch: Scratch, count: int, width: int, source: np.ndarray
) -> None:
    """Write to `scratch.scores` the dot products of `count` input rows in `source` with the minibatch's outputs."""
    offset = 0
    prefetch(batch.bounds, 2 * minibatch + LINE)
    for block in range(batch.bounds[minibatch, 0], batch.bounds[minibatch, 1], BLOCK):
        prefetch(batch.outputs, block + batch.prefetch_distance + 4 * LINE)
        prefetch(batch.labels, block + 4 * LINE)
        rows = get_block_offsets(batch.outputs, block, weights.shape[1])
        score_block(source, scratch.read_offsets, count, weights, rows, width, scratch.scores, offset)
        offset += count * SLOTS


@jit_inline
def get_score_offset(i: int, output: int, count: int) -> int:
    """Return the offset of the score and gradient of input `i` and `output`, in a minibatch of `count` inputs."""
    block = int64(uint32(output) // uint32(BLOCK))
    return (block * count + i) * SLOTS + output - block * BLOCK


@jit_inline
def merge_duplicate_gradients(batch: Batch, minibatch: int, gradients: np.ndarray) -> None:
    """Move the gradient of each duplicate output to its first occurrence.

    `update_single_input` updates the outputs sequentially, so a duplicate would otherwise read an updated row.
    """
    first = int64(batch.bounds[minibatch, 0])
    for duplicate in range(1, batch.bounds[minibatch, 1] - first):
        for original in range(duplicate):
            disable_unroll()
            if batch.outputs[first + original] == batch.outputs[first + duplicate]:
                kept_offset = get_score_offset(0, original, 1)
                dropped_offset = get_score_offset(0, duplicate, 1)
                gradients[kept_offset] += gradients[dropped_offset]
                gradients[dropped_offset] = 0
                break


class _WeightedRows(NamedTuple):
    """Source rows to add to a block of target rows.

    Source row k is added to target row j times gradients[base_offset + gradient_offsets[k] + j · stride].
    """

    rows: np.ndarray
    starts: np.ndarray
    length: int
    gradients: np.ndarray
    gradient_offsets: np.ndarray
    base_offset: int
    stride: int


@jit_inline
def _accumulate_weighted_rows(terms: _WeightedRows, column: int, registers: Offsets, sums: Operand) -> Operand:
    for k in range(terms.length):
        disable_unroll()
        source_rows = load_block(terms.rows, terms.starts[uint64(k)] + column, registers)
        gradients = load_broadcast(terms.gradients, terms.base_offset + terms.gradient_offsets[uint64(k)], terms.stride)
        sums += outer(gradients, source_rows)
    return sums


@jit_inline
def _add_weighted_rows(
    weights: np.ndarray,
    block: Offsets,
    row_count: int,
    terms: _WeightedRows,
    width: int,
    prefetch_block: tuple[np.ndarray, Offsets],
) -> None:
    """Add `terms` to the first `row_count` rows of `block`, while prefetching the (array, offsets) `prefetch_block`."""
    for column in range(0, width, 2 * LANES):
        for start in prefetch_block[1]:  # interleaved with the arithmetic, because a burst of prefetches stalls
            for line in range(0, 2 * LANES, LINE):
                prefetch(prefetch_block[0], start + column + line)
        if column + LANES < width:
            tile = _accumulate_weighted_rows(terms, column, PAIR, zero_tile())
            add_to_rows(weights, column, block, first_half(tile), row_count)
            add_to_rows(weights, column + LANES, block, second_half(tile), row_count)
        else:
            sums = _accumulate_weighted_rows(terms, column, REGISTER, zero_block())
            add_to_rows(weights, column, block, sums, row_count)


@jit_inline
def apply_gradients(
    weights: np.ndarray,
    batch: Batch,
    minibatch: int,
    scratch: Scratch,
    count: int,
    width: int,
    destination: np.ndarray,
    output_gradients: np.ndarray,
) -> None:
    """Add G·Y to the input rows in `destination`, then output_gradientsᵀ·X to the output rows.

    G is `scratch.gradients`, and X is `scratch.inputs`.
    """
    stride = weights.shape[1]
    first = int64(batch.bounds[minibatch, 0])
    stop = int64(batch.bounds[minibatch, 1])
    for block_index, block in enumerate(range(first, stop, BLOCK)):
        for slot in range(BLOCK):
            output = uint64(block_index * BLOCK + slot)
            scratch.output_offsets[output] = batch.outputs[uint64(block + slot)] * stride
            scratch.output_gradient_offsets[output] = block_index * count * SLOTS + slot
    prefetch_rows = weights, get_block_offsets(batch.outputs, first + batch.prefetch_distance, stride)
    for i in range(0, count, BLOCK):
        outputs = _WeightedRows(
            weights,
            scratch.output_offsets,
            stop - first,
            scratch.gradients,
            scratch.output_gradient_offsets,
            i * SLOTS,
            SLOTS,
        )
        _add_weighted_rows(
            destination, get_block_offsets(scratch.write_offsets, i, 1), count - i, outputs, width, prefetch_rows
        )
    for block_index, block in enumerate(range(first, stop, BLOCK)):
        offset = block_index * count * SLOTS
        prefetch_rows = (weights, get_block_offsets(batch.outputs, block + batch.prefetch_distance + BLOCK, stride))
        inputs = _WeightedRows(
            scratch.inputs, scratch.read_offsets, count, output_gradients, scratch.input_gradient_offsets, offset, 1
        )
        output_block = get_block_offsets(batch.output_writes, block, stride)
        _add_weighted_rows(weights, output_block, BLOCK, inputs, width, prefetch_rows)


@jit_inline
def _update_output_columns(
    weights: np.ndarray,
    batch: Batch,
    first: int,
    stop: int,
    gradients: np.ndarray,
    column: int,
    registers: Offsets,
    input_values: Operand,
    delta: Operand,
) -> Operand:
    """Update some columns of the outputs in [first, stop), and return `delta` plus the input's update."""
    stride = weights.shape[1]
    for output in range(first, stop):
        disable_unroll()
        for start in registers:
            if start % LINE == 0:
                prefetch(weights, batch.outputs[uint64(output + batch.prefetch_distance)] * stride + column + start)
        gradient = gradients[uint64(get_score_offset(0, output - first, 1))]
        row = load_block(weights, batch.outputs[uint64(output)] * stride + column, registers)
        delta += row * gradient
        write_offset = batch.output_writes[uint64(output)] * stride + column
        store_block(weights, write_offset, registers, row + input_values * gradient)
    return delta


@jit_inline
def update_single_input(
    weights: np.ndarray, batch: Batch, minibatch: int, scratch: Scratch, width: int, destination: np.ndarray
) -> None:
    """`apply_gradients` for one input, which stays in registers one panel at a time. Padding outputs are skipped."""
    first = int64(batch.bounds[minibatch, 0])
    stop = int64(batch.bounds[minibatch, 1])
    gradients = scratch.gradients
    source = scratch.inputs
    read_offset = scratch.read_offsets[0]
    write_offset = scratch.write_offsets[0]
    while stop > first + 1 and batch.labels[uint64(stop - 1)] == 0:
        stop -= 1
    for column in range(0, count_panel_columns(width), BLOCK * LANES):
        input_values = load_block(source, read_offset + column, PANEL)
        updated = load_block(destination, write_offset + column, PANEL)
        updated = _update_output_columns(weights, batch, first, stop, gradients, column, PANEL, input_values, updated)
        store_block(destination, write_offset + column, PANEL, updated)
    for column in range(count_panel_columns(width), width, LANES):
        input_register = load(source, read_offset + column)
        updated_register = load(destination, write_offset + column)
        updated_register = _update_output_columns(
            weights, batch, first, stop, gradients, column, REGISTER, input_register, updated_register
        )
        store(destination, write_offset + column, updated_register)


# In shared CBOW, each of the first BLOCK rows of scratch.inputs has its own positive sample. The positives are the
# block at batch.outputs[first], and their scores and gradients are at `score_offset`.


@jit_inline
def score_positives(
    weights: np.ndarray, batch: Batch, first: int, scratch: Scratch, score_offset: int, width: int
) -> None:
    rows = get_block_offsets(batch.outputs, first, weights.shape[1])
    inputs = get_block_offsets(_BLOCK_ROWS, 0, weights.shape[1])
    products = zero_block()
    for column in range(0, width, LANES):
        disable_unroll()
        products += load_block(weights, column, rows) * load_block(scratch.inputs, column, inputs)
    store(scratch.scores, score_offset, sum_rows(products))


@jit_inline
def init_deltas_from_positives(
    weights: np.ndarray, batch: Batch, first: int, scratch: Scratch, score_offset: int, width: int
) -> None:
    """Set each input's row of `scratch.deltas` to its positive's row times its gradient."""
    rows = get_block_offsets(batch.outputs, first, weights.shape[1])
    inputs = get_block_offsets(_BLOCK_ROWS, 0, weights.shape[1])
    gradients = load_broadcast(scratch.gradients, score_offset, 1)
    prefetch_rows = get_block_offsets(batch.outputs, first + batch.prefetch_distance, weights.shape[1])
    for column in range(0, width, LANES):
        disable_unroll()
        for start in prefetch_rows:
            prefetch(weights, start + column)
        store_block(scratch.deltas, column, inputs, gradients * load_block(weights, column, rows))


@jit_inline
def update_positives(
    weights: np.ndarray, batch: Batch, first: int, scratch: Scratch, score_offset: int, width: int
) -> None:
    """Add each input, times its gradient, to the row of its positive."""
    rows = get_block_offsets(batch.output_writes, first, weights.shape[1])
    inputs = get_block_offsets(_BLOCK_ROWS, 0, weights.shape[1])
    gradients = load_broadcast(scratch.gradients, score_offset, 1)
    for column in range(0, width, LANES):
        disable_unroll()
        add_to_rows(weights, column, rows, gradients * load_block(scratch.inputs, column, inputs), BLOCK)
