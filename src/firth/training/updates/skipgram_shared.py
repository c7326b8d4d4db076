"""Grouped skip-gram with negative sampling: the words of a group predict each other and share their negatives.

The group's words are both the inputs and the first outputs of a minibatch. Each negative sample is scored once against
each input, and weighted by the number of that input's pairs that it represents. This saves most of skip-gram's dot
products.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float32, int64, uint64

from firth.jit import jit_entry
from firth.jit.simd import BLOCK, SLOTS, compare_slots, disable_unroll, maximum, store, zero_slots
from firth.kernels.batch import CENTER, CENTERS, FIRST, Batch
from firth.kernels.buffers import BatchBuffers, Job, get_batch
from firth.kernels.losses import compute_logistic_loss, expand_labels
from firth.kernels.negative_sampling import NegativeSampler, compiled_round_up, get_negative_row, set_output
from firth.kernels.planning import finish_outputs
from firth.kernels.tile import (
    Scratch,
    apply_gradients,
    compute_scores,
    get_score_offset,
    prefetch_inputs,
    set_window_inputs,
    snapshot_inputs,
)
from firth.kernels.weights import round_up
from firth.training.updates.base import KernelSpec
from firth.training.updates.groups import GroupedSkipgramKernel, count_pairs_per_input, inputs_are_positives
from firth.training.updates.targets import NegativeSamplingTargets
from firth.training.updates.word2vec import (
    KernelParams,
    compute_max_inputs,
    interpolate_learning_rate,
    restore_bias_inputs,
    uses_negative_sampling,
)

MAX_NEGATIVE_WEIGHT = 3  # pairs per score of a negative; 4 lowers analogy accuracy by five points
MAX_WEIGHTED_LEARNING_RATE = 0.15  # limit of learning_rate · that weight
MAX_NEGATIVE_STEP_SIZE = 4  # limit of learning_rate · the total negative weight per input; 10 can diverge


@jit_entry
def train_batch(
    weights: np.ndarray, batch: Batch, params: KernelParams, scratch: Scratch, learning_rates: tuple[float, float]
) -> tuple[float, float]:
    """Train on `batch`. Return the total loss and the number of pairs."""
    loss = 0.0
    example_count = 0
    for minibatch in range(len(batch.bounds)):
        prefetch_inputs(weights, batch, minibatch, params.radius)
        input_count = set_window_inputs(batch, minibatch, weights.shape[1], scratch)
        overlap = inputs_are_positives(batch, minibatch)
        stop = expand_labels(batch, minibatch, scratch, input_count)
        for i in range(input_count * overlap):  # no word predicts itself
            disable_unroll()
            same_word = i + batch.windows[minibatch, FIRST] - batch.windows[minibatch, CENTER]
            scratch.gradients[get_score_offset(i, same_word, input_count)] = 0
        snapshot_inputs(weights, scratch, input_count, params.width)
        compute_scores(weights, batch, minibatch, scratch, input_count, params.width, scratch.inputs)
        loss += compute_logistic_loss(scratch, stop, interpolate_learning_rate(batch, minibatch, learning_rates))
        apply_gradients(weights, batch, minibatch, scratch, input_count, params.width, weights, scratch.gradients)
        restore_bias_inputs(weights, params, scratch, input_count)
        example_count += input_count * count_pairs_per_input(batch, minibatch)
    return loss, float(example_count)


@jit_entry
def _count_outputs(word_count: int, pair_count: int, negative_count: int, max_weight: float) -> int:
    """Return the number of outputs for `pair_count` pairs per input. Extra negatives fill the last block."""
    return compiled_round_up(word_count + math.ceil(negative_count * max(1, pair_count / max_weight)), BLOCK)


@jit_entry
def _fill_outputs(buffers: BatchBuffers, job: Job, sampler: NegativeSampler, max_weight: float) -> None:
    """List each group's words, then its negatives.

    The weight of a negative excludes the pairs in which it is the positive.
    """
    batch = get_batch(buffers)
    stream = buffers.workspace
    start = 0
    for minibatch in range(len(batch.bounds)):
        center = int64(batch.windows[minibatch, CENTER])
        center_count = int64(batch.windows[minibatch, CENTERS])
        pair_count = count_pairs_per_input(batch, minibatch)
        stop = start + _count_outputs(center_count, pair_count, sampler.negative_count, max_weight)
        pair_weight = float32(sampler.negative_count) / float32(stop - start - center_count)
        for sample_index in range(stop - start - center_count):
            disable_unroll()
            row = get_negative_row(sampler, stream, minibatch, sample_index)
            batch.outputs[uint64(start + center_count + sample_index)] = row
        for first in range(start + center_count, stop, SLOTS):
            pair_counts = zero_slots() + pair_count
            for index in range(center, center + center_count):
                disable_unroll()
                pair_counts -= compare_slots(batch.outputs, first, batch.target_rows[uint64(index)])
            store(batch.labels, first, maximum(pair_counts, 0) * -pair_weight)
        for index in range(center_count):
            disable_unroll()
            set_output(batch, start + index, batch.target_rows[uint64(center + index)], 1)
        batch.bounds[minibatch, 0] = start
        batch.bounds[minibatch, 1] = stop
        start = stop
    finish_outputs(buffers, start)


class _GroupSizes(NamedTuple):
    max_words: int  # per minibatch
    typical_pairs: int  # per input
    max_weight: float
    typical_outputs: int
    max_outputs: int

    @classmethod
    def from_spec(cls, spec: KernelSpec) -> "_GroupSizes":
        negative = spec.settings.negative
        alpha = spec.settings.alpha
        window = spec.settings.window
        word_count = min(BLOCK, compute_max_inputs(spec), int(MAX_NEGATIVE_STEP_SIZE / (negative * alpha)))
        pair_count = BLOCK - 1 if window == "all" else min(window, BLOCK - 1)
        max_weight = float(np.clip(MAX_WEIGHTED_LEARNING_RATE / alpha, 1, MAX_NEGATIVE_WEIGHT))
        typical_outputs = _count_outputs(pair_count + 1, pair_count, negative, max_weight)
        max_outputs = _count_outputs(word_count, word_count, negative, max_weight)
        return cls(word_count, pair_count, max_weight, typical_outputs, max_outputs)


class SharedSkipgram(GroupedSkipgramKernel):
    train = train_batch

    @classmethod
    def is_applicable(cls, spec: KernelSpec) -> bool:
        if not (super().is_applicable(spec) and uses_negative_sampling(spec)):
            return False
        sizes = _GroupSizes.from_spec(spec)
        ungrouped_outputs = sizes.typical_pairs * round_up(1 + spec.settings.negative, BLOCK)
        return sizes.max_words > 2 and sizes.typical_outputs < ungrouped_outputs

    def __init__(self, spec: KernelSpec) -> None:
        word_count, pair_count, max_weight, typical_outputs, max_outputs = _GroupSizes.from_spec(spec)
        targets = NegativeSamplingTargets(
            spec,
            max_outputs=max_outputs,
            sample_count=max_outputs,
            draws_per_minibatch=(typical_outputs - pair_count) // 2,
            fill_outputs=_fill_outputs,
            fill_arguments=(max_weight,),
        )
        super().__init__(spec, targets, word_count)
        self.cost = (spec.mean_context_words + 1) * self.block_count / word_count
