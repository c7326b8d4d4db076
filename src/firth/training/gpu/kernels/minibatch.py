"""A minibatch: a span of consecutive tokens, scored against their own output rows and against shared negative samples.

Scores and deltas are matrix products, which run on tensor cores. An architecture only turns scores into gradients.
A gradient here is -∂loss/∂score, the direction of descent.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from firth.training.gpu.kernels.weights import (
    CHUNK_COLUMNS,
    NO_ROW,
    DeviceWeights,
    accumulate_deltas,
    accumulate_norms,
    load_chunk,
)


class DeviceJob(NamedTuple):
    """The sampled minibatches of one job."""

    words: Any  # the vocabulary index of each subsampled token
    window_masks: Any  # for each subsampled token; see `windows`
    negative_words: Any  # `span` vocabulary indices for each minibatch
    loss_stats: Any  # output: the loss and the example count of each minibatch


class DeviceMinibatch(NamedTuple):
    """The rows of one minibatch. The first four fields are blocks of `span` entries."""

    input_rows: Any
    output_rows: Any  # of the same tokens
    window_masks: Any  # zero except at the centers
    negative_rows: Any
    first_position_row: Any
    dirty_rows: Any  # points to this minibatch's `row_block_count` blocks of the batch's dirty rows


class ScoreGradients(NamedTuple):
    """Blocks with a row for each input and a column for each output."""

    positive: Any
    negative: Any


@triton.jit(do_not_specialize=["batch_index", "batch_count", "pass_count", "vocabulary_size"])
def train_minibatches(
    weights: DeviceWeights,
    job: DeviceJob,
    dirty_rows: tl.tensor,
    negative: float,
    batch_index: int,
    batch_count: int,
    pass_count: int,
    vocabulary_size: int,
    shape: tl.constexpr,
    train_minibatch: tl.constexpr,
) -> None:
    """Train one minibatch of a batch. A span has `pass_count` minibatches, each with its own negative samples."""
    index = batch_index + tl.program_id(0) * batch_count
    positions = tl.arange(0, shape.span)
    token_indices = index // pass_count * (shape.span - 2 * shape.radius) + positions
    is_center = (positions >= shape.radius) & (positions < shape.span - shape.radius)
    input_rows = tl.load(job.words + token_indices)
    minibatch = DeviceMinibatch(
        input_rows,
        vocabulary_size + input_rows,
        tl.load(job.window_masks + token_indices, is_center, other=0),
        vocabulary_size + tl.load(job.negative_words + index * shape.span + positions),
        2 * vocabulary_size,
        dirty_rows + tl.program_id(0) * shape.row_block_count * shape.span,
    )
    loss, example_count = train_minibatch(weights, minibatch, negative, shape)
    tl.store(job.loss_stats + 2 * index, loss)
    tl.store(job.loss_stats + 2 * index + 1, example_count)


@triton.jit
def multiply_matrices(left: tl.tensor, right: tl.tensor) -> tl.tensor:
    """Round the operands to float16, and accumulate in float32."""
    return tl.dot(left.to(tl.float16), right.to(tl.float16))


@triton.jit
def select_center_rows(minibatch: DeviceMinibatch) -> tl.tensor:
    """Mask all output rows but the centers', because no other needs to be loaded."""
    return tl.where(minibatch.window_masks != 0, minibatch.output_rows, NO_ROW)


@triton.jit
def compute_scores(
    weights: DeviceWeights, minibatch: DeviceMinibatch, shape: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return the dot products of each input row with each center's output row, and with each negative sample's."""
    span: tl.constexpr = shape.span
    positive_scores = tl.zeros((span, span), tl.float32)
    negative_scores = tl.zeros((span, span), tl.float32)
    for column in range(0, shape.stride, CHUNK_COLUMNS):
        inputs = load_chunk(weights, minibatch.input_rows, column, shape)
        positives = load_chunk(weights, select_center_rows(minibatch), column, shape)
        positive_scores += multiply_matrices(inputs, positives.T)
        negatives = load_chunk(weights, minibatch.negative_rows, column, shape)
        negative_scores += multiply_matrices(inputs, negatives.T)
    return positive_scores, negative_scores


@triton.jit
def backpropagate_gradients(
    weights: DeviceWeights,
    minibatch: DeviceMinibatch,
    input_gradients: ScoreGradients,
    output_gradients: ScoreGradients,
    shape: tl.constexpr,
) -> None:
    """Accumulate the input rows' deltas from `input_gradients`, and the output rows' from `output_gradients`."""
    input_norms = tl.sum(tl.abs(input_gradients.positive) + tl.abs(input_gradients.negative), 1)
    input_rows = accumulate_norms(weights, minibatch.input_rows, input_norms, minibatch.dirty_rows)
    positive_norms = tl.sum(tl.abs(output_gradients.positive), 0)
    positive_rows = accumulate_norms(weights, minibatch.output_rows, positive_norms, minibatch.dirty_rows + shape.span)
    negative_norms = tl.sum(tl.abs(output_gradients.negative), 0)
    negative_rows = accumulate_norms(
        weights, minibatch.negative_rows, negative_norms, minibatch.dirty_rows + 2 * shape.span
    )
    for column in range(0, shape.stride, CHUNK_COLUMNS):
        inputs = load_chunk(weights, minibatch.input_rows, column, shape)
        input_deltas = multiply_matrices(input_gradients.positive, load_chunk(weights, positive_rows, column, shape))
        input_deltas += multiply_matrices(input_gradients.negative, load_chunk(weights, negative_rows, column, shape))
        accumulate_deltas(weights, input_rows, column, input_deltas, shape)
        accumulate_deltas(weights, positive_rows, column, multiply_matrices(output_gradients.positive.T, inputs), shape)
        accumulate_deltas(weights, negative_rows, column, multiply_matrices(output_gradients.negative.T, inputs), shape)
