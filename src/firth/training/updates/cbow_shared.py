"""CBOW on minibatches of several windows that share their negative samples.

A single window is bound by instruction latency, whereas several context means against the same negatives form a matrix
product. The positives are stored in the block before a minibatch's negatives, and each is scored only against its own
mean.
"""

import numpy as np
from numba import uint64

from firth.jit import jit_entry, jit_inline
from firth.jit.simd import BLOCK, SLOTS, disable_unroll, store
from firth.kernels.batch import CENTER, Batch
from firth.kernels.buffers import BatchBuffers, Job, get_batch
from firth.kernels.losses import compute_logistic_loss, expand_labels, load_labels
from firth.kernels.negative_sampling import NegativeSampler, compiled_round_up, get_negative_row, set_output
from firth.kernels.planning import finish_outputs
from firth.kernels.tile import (
    Scratch,
    allocate_scratch,
    apply_gradients,
    compute_scores,
    init_deltas_from_positives,
    score_positives,
    set_input,
    update_positives,
)
from firth.kernels.weights import round_up
from firth.training.updates.base import KernelSpec, TrainFunction
from firth.training.updates.cbow import WORD_COST, compute_context_mean, scatter_context_delta
from firth.training.updates.targets import NegativeSamplingTargets
from firth.training.updates.word2vec import (
    KernelParams,
    Word2VecKernel,
    compute_max_inputs,
    interpolate_learning_rate,
    uses_negative_sampling,
    zero_bias_delta,
)

MIN_NEGATIVES = BLOCK // 2 + 1  # negatives are padded to whole blocks, so with fewer, most of the work is wasted


@jit_entry
def train_batch(
    weights: np.ndarray, batch: Batch, params: KernelParams, scratch: Scratch, learning_rates: tuple[float, float]
) -> tuple[float, float]:
    """Train on `batch`. Return the total loss and the number of examples."""
    loss = 0.0
    stride = weights.shape[1]
    for minibatch in range(len(batch.bounds)):
        windows = get_window_indices(batch, minibatch)
        for i, window in enumerate(windows):
            if minibatch:  # apply the previous minibatch's delta only now, so that these rows are fetched once for both
                scatter_context_delta(weights, batch, window - 1, params, scratch, i * stride)
            compute_context_mean(weights, batch, window, params, scratch, i * stride)
        learning_rate = interpolate_learning_rate(batch, minibatch, learning_rates)
        loss += train_on_means(weights, batch, minibatch, params, scratch, len(windows), learning_rate)
        for i, window in enumerate(windows):
            if minibatch + 1 == len(batch.bounds) or window + 1 == len(batch.windows):
                scatter_context_delta(weights, batch, window, params, scratch, i * stride)
    return loss, float(len(batch.windows))


@jit_inline
def get_window_indices(batch: Batch, minibatch: int) -> range:
    """Return the windows of `minibatch`. They are far apart in the text, so they seldom share a word."""
    return range(minibatch, len(batch.windows), len(batch.bounds))


@jit_inline
def train_on_means(
    weights: np.ndarray,
    batch: Batch,
    minibatch: int,
    params: KernelParams,
    scratch: Scratch,
    count: int,
    learning_rate: float,
) -> float:
    """Train the first `count` rows of `scratch.inputs`, write their deltas to `scratch.deltas`, and return the loss."""
    stride = weights.shape[1]
    positive_block = batch.bounds[minibatch, 0] - BLOCK
    for i in range(count):
        disable_unroll()
        set_input(i, i, batch.outputs[positive_block + i], stride, scratch, i)
    # The positives' scores and gradients follow those of the negatives.
    positive_offset = expand_labels(batch, minibatch, scratch, count)
    store(scratch.gradients, positive_offset, load_labels(batch, positive_block))
    score_positives(weights, batch, positive_block, scratch, positive_offset, params.width)
    compute_scores(weights, batch, minibatch, scratch, count, params.width, scratch.inputs)
    loss = compute_logistic_loss(scratch, positive_offset + SLOTS, learning_rate)
    init_deltas_from_positives(weights, batch, positive_block, scratch, positive_offset, params.width)
    apply_gradients(weights, batch, minibatch, scratch, count, params.width, scratch.deltas, scratch.gradients)
    update_positives(weights, batch, positive_block, scratch, positive_offset, params.width)
    for i in range(count):
        zero_bias_delta(params, scratch.deltas, i * stride)
    return loss


@jit_entry
def _fill_outputs(buffers: BatchBuffers, job: Job, sampler: NegativeSampler) -> None:
    """List one block of positives, then the negatives, for each minibatch.

    The negatives fill whole blocks, and are down-weighted so that their weights sum to `sampler.negative_count`.
    """
    batch = get_batch(buffers)
    stream = buffers.workspace
    start = 0
    negative_slots = compiled_round_up(sampler.negative_count, BLOCK)
    for minibatch in range(len(batch.bounds)):
        for slot in range(BLOCK):
            set_output(batch, start + slot, get_negative_row(sampler, stream, minibatch, 0), 0)
        for slot, window in enumerate(get_window_indices(batch, minibatch)):
            disable_unroll()
            set_output(batch, start + slot, batch.target_rows[batch.windows[uint64(window), CENTER]], 1)
        for sample_index in range(negative_slots):
            disable_unroll()
            set_output(
                batch,
                start + BLOCK + sample_index,
                get_negative_row(sampler, stream, minibatch, sample_index),
                -sampler.negative_count / negative_slots,
            )
        batch.bounds[minibatch, 0] = start + BLOCK
        start = start + BLOCK + negative_slots
        batch.bounds[minibatch, 1] = start
    finish_outputs(buffers, start)


class SharedCbow(Word2VecKernel):
    """CBOW with negative sampling or NCE, on up to BLOCK windows at a time."""

    train: TrainFunction = train_batch
    averages_inputs = True

    @classmethod
    def is_applicable(cls, spec: KernelSpec) -> bool:
        return spec.architecture == "cbow" and can_share_negatives(spec)

    def __init__(self, spec: KernelSpec) -> None:
        negative_slots = round_up(spec.settings.negative, BLOCK)
        targets = NegativeSamplingTargets(
            spec,
            max_outputs=BLOCK + negative_slots,
            sample_count=negative_slots,
            draws_per_minibatch=negative_slots,
            fill_outputs=_fill_outputs,
        )
        super().__init__(spec, targets)
        self.params = self.params._replace(shared_negatives=True)
        self.windows_per_minibatch = min(BLOCK, compute_max_inputs(spec))
        self.inputs_per_score = max(1.0, spec.mean_context_words)
        self.cost = spec.mean_context_words * WORD_COST + self.block_count

    def create_scratch(self) -> Scratch:
        return allocate_scratch(
            self.layout.column_count, max_rows=2 * self.radius, inputs=BLOCK, outputs=self.targets.max_outputs
        )


def can_share_negatives(spec: KernelSpec) -> bool:
    return uses_negative_sampling(spec) and spec.settings.shared_negatives and spec.settings.negative >= MIN_NEGATIVES
