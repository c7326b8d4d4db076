"""CBOW with position weights: h = mean of dₚ ⊙ wₚ,  g = CBOW's delta for h,  wₚ += dₚ ⊙ g,  dₚ += ρ wₚ ⊙ g"""

import triton
import triton.language as tl

from firth.training.gpu.kernels.minibatch import DeviceMinibatch, multiply_matrices, select_center_rows
from firth.training.gpu.kernels.weights import (
    CHUNK_COLUMNS,
    NO_ROW,
    DeviceWeights,
    accumulate_deltas,
    accumulate_norms,
    load_chunk,
)
from firth.training.gpu.kernels.windows import build_pair_matrix, extract_window_bits
from firth.training.gpu.kernels.word2vec import compute_window_loss

# Position weights affect a score far less than a word vector does, so their gradient norm is scaled down.
POSITION_NORM_SCALE = tl.constexpr(1 / 32)


@triton.jit
def train_positional(
    weights: DeviceWeights, minibatch: DeviceMinibatch, negative: float, shape: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Predict the center word from h. Return the loss and the example count."""
    pairs = build_pair_matrix(minibatch.window_masks, shape)
    window_sizes = tl.sum(pairs, 0)
    positive_scores = tl.zeros_like(window_sizes)
    negative_scores = tl.zeros_like(pairs)
    for column in range(0, shape.stride, CHUNK_COLUMNS):
        inputs = load_chunk(weights, minibatch.input_rows, column, shape)
        means = _compute_means(weights, minibatch, inputs, window_sizes, column, shape)
        positive_scores += tl.sum(means * load_chunk(weights, select_center_rows(minibatch), column, shape), 1)
        negative_scores += multiply_matrices(means, load_chunk(weights, minibatch.negative_rows, column, shape).T)
    positive_gradients, negative_gradients, loss, example_count = compute_window_loss(
        minibatch, positive_scores, negative_scores, window_sizes, negative, shape
    )

    # The dₚ learn so slowly that a minibatch updates just one, scaled by `position_count`. The negative samples are
    # the source of randomness that selects it.
    position_count = 2 * shape.radius
    position = tl.sum(minibatch.negative_rows % position_count) % position_count
    window_norms = positive_gradients - tl.sum(negative_gradients, 1)
    distance = _get_distance(position, shape)
    position_rows = tl.where(tl.arange(0, shape.span) == 0, minibatch.first_position_row + position, NO_ROW)

    dirty_rows = minibatch.dirty_rows
    input_rows = accumulate_norms(weights, minibatch.input_rows, tl.sum(pairs * window_norms[None, :], 1), dirty_rows)
    positive_rows = accumulate_norms(weights, minibatch.output_rows, positive_gradients, dirty_rows + shape.span)
    negative_norms = -tl.sum(negative_gradients, 0)
    negative_rows = accumulate_norms(weights, minibatch.negative_rows, negative_norms, dirty_rows + 2 * shape.span)
    position_norms = tl.zeros_like(window_norms) + tl.sum(window_norms) * position_count * POSITION_NORM_SCALE
    position_rows = accumulate_norms(weights, position_rows, position_norms, dirty_rows + 3 * shape.span)

    for column in range(0, shape.stride, CHUNK_COLUMNS):
        inputs = load_chunk(weights, minibatch.input_rows, column, shape)
        means = _compute_means(weights, minibatch, inputs, window_sizes, column, shape)
        mean_deltas = positive_gradients[:, None] * load_chunk(weights, positive_rows, column, shape)
        mean_deltas += multiply_matrices(negative_gradients, load_chunk(weights, negative_rows, column, shape))
        input_deltas = _compute_input_deltas(weights, minibatch, mean_deltas, column, shape)
        accumulate_deltas(weights, input_rows, column, input_deltas, shape)
        accumulate_deltas(weights, positive_rows, column, positive_gradients[:, None] * means, shape)
        accumulate_deltas(weights, negative_rows, column, multiply_matrices(negative_gradients.T, means), shape)
        products = _shift_rows(inputs, distance) * _mask_centers(minibatch, mean_deltas, distance, shape)
        position_delta = tl.sum(products, 0) * position_count
        accumulate_deltas(weights, position_rows, column, tl.broadcast_to(position_delta[None, :], inputs.shape), shape)
    return loss, example_count


@triton.jit
def _compute_means(
    weights: DeviceWeights,
    minibatch: DeviceMinibatch,
    inputs: tl.tensor,
    window_sizes: tl.tensor,
    column: int,
    shape: tl.constexpr,
) -> tl.tensor:
    """Return one chunk of h for each center, from that chunk of the span's `inputs`."""
    sums = tl.zeros_like(inputs)
    for position in range(2 * shape.radius):
        distance = _get_distance(position, shape)
        contexts = _mask_centers(minibatch, _shift_rows(inputs, distance), distance, shape)
        sums += contexts * _load_position_weights(weights, minibatch, position, column, shape)
    return sums / tl.maximum(window_sizes, 1.0)[:, None]


@triton.jit
def _compute_input_deltas(
    weights: DeviceWeights, minibatch: DeviceMinibatch, mean_deltas: tl.tensor, column: int, shape: tl.constexpr
) -> tl.tensor:
    """Return, for each token, Σ dₚ ⊙ g over the windows that include it."""
    sums = tl.zeros_like(mean_deltas)
    for position in range(2 * shape.radius):
        distance = _get_distance(position, shape)
        position_weights = _load_position_weights(weights, minibatch, position, column, shape)
        sums += _shift_rows(_mask_centers(minibatch, mean_deltas, distance, shape), -distance) * position_weights
    return sums


@triton.jit
def _get_distance(position: int, shape: tl.constexpr) -> int:
    """Map a window position, 0 to 2 · radius - 1, to its signed distance from the center."""
    return position - shape.radius + (position >= shape.radius)


@triton.jit
def _load_position_weights(
    weights: DeviceWeights, minibatch: DeviceMinibatch, position: int, column: int, shape: tl.constexpr
) -> tl.tensor:
    return load_chunk(weights, tl.zeros((1,), tl.int32) + minibatch.first_position_row + position, column, shape)


@triton.jit
def _mask_centers(minibatch: DeviceMinibatch, block: tl.tensor, distance: int, shape: tl.constexpr) -> tl.tensor:
    """Zero the row of each center whose window excludes the token at `distance`."""
    return block * extract_window_bits(minibatch.window_masks, distance, shape.radius)[:, None]


@triton.jit
def _shift_rows(block: tl.tensor, distance: int) -> tl.tensor:
    """Return the block with row `i + distance`, cyclically, in row i."""
    source_rows = (tl.arange(0, block.shape[0]) + distance) & (block.shape[0] - 1)
    return tl.gather(block, tl.broadcast_to(source_rows[:, None], block.shape), 0)
