"""Skip-gram and CBOW with negative sampling.

All examples of a minibatch share its `span` negative samples, so each sample has the weight `negative / span`.
"""

import triton
import triton.language as tl

from firth.training.gpu.kernels.minibatch import (
    DeviceMinibatch,
    ScoreGradients,
    backpropagate_gradients,
    compute_scores,
    multiply_matrices,
)
from firth.training.gpu.kernels.weights import DeviceWeights
from firth.training.gpu.kernels.windows import build_pair_matrix


@triton.jit
def compute_logistic_loss(
    scores: tl.tensor, sample_weights: tl.tensor, sign: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Return the gradients -∂loss/∂score, and the loss -Σ weight · log σ(sign · score)."""
    errors = -sign * scores
    exponentials = tl.exp(-tl.abs(scores))  # at most 1, so it cannot overflow
    gradients = sign * sample_weights * tl.where(errors > 0, 1.0, exponentials) / (1 + exponentials)
    return gradients, tl.sum(sample_weights * (tl.maximum(errors, 0.0) + tl.log(1 + exponentials)))


@triton.jit
def compute_negative_weights(minibatch: DeviceMinibatch, negative: float, shape: tl.constexpr) -> tl.tensor:
    """Return the weight of each negative sample (column) for each token (row): zero if they are the same word."""
    return tl.where(minibatch.output_rows[:, None] == minibatch.negative_rows[None, :], 0.0, negative / shape.span)


@triton.jit
def train_skipgram(
    weights: DeviceWeights, minibatch: DeviceMinibatch, negative: float, shape: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Predict the center word from each word of its window. Return the loss and the example count."""
    pairs = build_pair_matrix(minibatch.window_masks, shape)
    negative_weights = compute_negative_weights(minibatch, negative, shape)
    # For each input and negative sample: the number of the input's pairs whose center is a different word
    pair_counts = multiply_matrices(pairs, tl.where(negative_weights > 0, 1.0, 0.0))
    positive_scores, negative_scores = compute_scores(weights, minibatch, shape)
    positive_gradients, positive_loss = compute_logistic_loss(positive_scores, pairs, 1)
    negative_gradients, negative_loss = compute_logistic_loss(negative_scores, pair_counts * negative_weights, -1)
    gradients = ScoreGradients(positive_gradients, negative_gradients)
    backpropagate_gradients(weights, minibatch, gradients, gradients, shape)
    return positive_loss + negative_loss, tl.sum(pairs)


@triton.jit
def compute_window_loss(
    minibatch: DeviceMinibatch,
    positive_scores: tl.tensor,
    negative_scores: tl.tensor,
    window_sizes: tl.tensor,
    negative: float,
    shape: tl.constexpr,
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """From the scores of the windows' means, return the positive and negative gradients, loss and example count."""
    is_example = tl.minimum(window_sizes, 1.0)
    positive_gradients, positive_loss = compute_logistic_loss(positive_scores, is_example, 1)
    negative_weights = is_example[:, None] * compute_negative_weights(minibatch, negative, shape)
    negative_gradients, negative_loss = compute_logistic_loss(negative_scores, negative_weights, -1)
    return positive_gradients, negative_gradients, positive_loss + negative_loss, tl.sum(is_example)


@triton.jit
def train_cbow(
    weights: DeviceWeights, minibatch: DeviceMinibatch, negative: float, shape: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Predict the center word from the mean of its window, and give each word of the window the mean's full delta.

    The score of a mean is the mean of its words' scores, so the mean vectors are never computed.
    """
    pairs = build_pair_matrix(minibatch.window_masks, shape)
    window_sizes = tl.sum(pairs, 0)
    fractions = pairs / tl.maximum(window_sizes, 1.0)[None, :]
    positive_scores, negative_scores = compute_scores(weights, minibatch, shape)
    mean_positive_scores = tl.sum(fractions * positive_scores, 0)
    mean_negative_scores = multiply_matrices(fractions.T, negative_scores)
    positive_gradients, negative_gradients, loss, example_count = compute_window_loss(
        minibatch, mean_positive_scores, mean_negative_scores, window_sizes, negative, shape
    )
    input_gradients = ScoreGradients(pairs * positive_gradients[None, :], multiply_matrices(pairs, negative_gradients))
    output_gradients = ScoreGradients(
        fractions * positive_gradients[None, :], multiply_matrices(fractions, negative_gradients)
    )
    backpropagate_gradients(weights, minibatch, input_gradients, output_gradients, shape)
    return loss, example_count
