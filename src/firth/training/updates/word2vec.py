"""Code shared by the word2vec kernels.

The architecture determines the inputs, and the loss determines the gradients.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float32

from firth.jit import jit_inline
from firth.jit.simd import BLOCK, disable_unroll
from firth.kernels.batch import Batch
from firth.kernels.losses import compute_logistic_loss, compute_softmax_loss, expand_labels
from firth.kernels.negative_sampling import add_negative_samples
from firth.kernels.tile import Scratch, compute_scores, merge_duplicate_gradients
from firth.kernels.weights import round_up
from firth.training.updates.base import KernelSpec, Targets, UpdateKernel
from firth.training.updates.targets import FullSoftmaxTargets, HuffmanTargets, NegativeSamplingTargets

TINY_VOCABULARY = 100  # up to this size, a minibatch often contains the same word twice
# Limit of learning_rate · input count. An output receives the gradients of all inputs at once, and could overshoot.
MAX_OUTPUT_STEP_SIZE = 0.5
MIN_INPUTS = 10  # per minibatch, at any learning rate; fewer would be slow
MAX_INPUTS = 40  # more would not fit in the cache
HIERARCHICAL_CHUNK_TOKENS = 16_384  # hierarchical softmax learns better similarities from longer spans of one topic


class KernelParams(NamedTuple):
    """The hyperparameters, in a form that compiled code accepts."""

    width: int
    radius: int
    use_softmax: bool  # full softmax instead of the logistic loss
    merge_duplicates: bool  # duplicate outputs must all be read before any is updated
    bias_column: int  # NCE: the column that holds the bias in output rows and a constant 1 in input rows; else -1
    shared_negatives: bool = False  # CBOW: a block of positives precedes each minibatch's negatives


class Word2VecKernel(UpdateKernel):
    def __init__(self, spec: KernelSpec, targets: Targets | None = None) -> None:
        super().__init__(spec)
        settings = spec.settings
        self.targets = targets or make_default_targets(spec)
        is_exact = len(spec.counts) <= TINY_VOCABULARY or not settings.shared_negatives
        self.params = KernelParams(
            width=0,
            radius=self.radius,
            use_softmax=settings.loss == "softmax",
            merge_duplicates=uses_negative_sampling(spec) and is_exact,
            bias_column=settings.vector_size if settings.loss == "nce" else -1,
        )
        self.block_count = self.targets.mean_outputs / BLOCK
        self.constant_column = self.params.bias_column
        if settings.loss == "hierarchical":
            self.chunk_tokens = HIERARCHICAL_CHUNK_TOKENS


def uses_negative_sampling(spec: KernelSpec) -> bool:
    return spec.settings.loss in ("negative", "nce")


def make_default_targets(spec: KernelSpec, pairwise: bool = False) -> Targets:
    """Return the targets for minibatches with one positive. `pairwise` means that they also have only one input."""
    if not uses_negative_sampling(spec):
        return HuffmanTargets(spec) if spec.settings.loss == "hierarchical" else FullSoftmaxTargets(spec)
    negative = spec.settings.negative
    return NegativeSamplingTargets(
        spec,
        max_outputs=round_up(1 + negative, BLOCK),
        sample_count=negative,
        fill_outputs=add_negative_samples,
        fill_arguments=(1, pairwise),
    )


def estimate_duplicates(spec: KernelSpec) -> float:
    """Estimate how often a row occurs twice in one minibatch. This is near zero unless the vocabulary is tiny."""
    return 4 * spec.settings.negative * float(np.square(spec.negative_probabilities).sum())


def compute_max_inputs(spec: KernelSpec) -> int:
    """Return the largest number of inputs per minibatch for which training is stable."""
    stable_count = np.clip(MAX_OUTPUT_STEP_SIZE / spec.settings.alpha, MIN_INPUTS, MAX_INPUTS)
    return math.ceil(stable_count / max(1, 0.5 + estimate_duplicates(spec)))


@jit_inline
def interpolate_learning_rate(batch: Batch, minibatch: int, learning_rates: tuple[float, float]) -> float:
    return float32(learning_rates[0] + (learning_rates[1] - learning_rates[0]) / len(batch.bounds) * minibatch)


@jit_inline
def compute_gradients(
    weights: np.ndarray,
    batch: Batch,
    minibatch: int,
    params: KernelParams,
    scratch: Scratch,
    input_count: int,
    learning_rate: float,
) -> float:
    """Score the inputs against the outputs, write the gradients to `scratch.gradients`, and return the loss."""
    compute_scores(weights, batch, minibatch, scratch, input_count, params.width, scratch.inputs)
    if params.use_softmax:
        loss = compute_softmax_loss(batch, minibatch, scratch, input_count, learning_rate)
    else:
        stop = expand_labels(batch, minibatch, scratch, input_count)
        loss = compute_logistic_loss(scratch, stop, learning_rate)
    if params.merge_duplicates and input_count == 1:
        merge_duplicate_gradients(batch, minibatch, scratch.gradients)
    return loss


@jit_inline
def restore_bias_inputs(weights: np.ndarray, params: KernelParams, scratch: Scratch, input_count: int) -> None:
    """For NCE, reset the bias column of the minibatch's input rows to 1."""
    for i in range(input_count if params.bias_column >= 0 else 0):
        disable_unroll()
        weights.flat[scratch.write_offsets[i] + params.bias_column] = 1


@jit_inline
def zero_bias_delta(params: KernelParams, delta: np.ndarray, offset: int) -> None:
    """For NCE, zero the bias column of the delta at `offset`, so that input rows keep their constant 1."""
    if params.bias_column >= 0:
        delta.flat[offset + params.bias_column] = 0
