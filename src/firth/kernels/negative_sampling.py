"""Drawing negative samples.

Fetching a row from memory costs more than training on it. Minibatches therefore read their negatives from one stream of
samples, in which a sample is reused by several minibatches while its row is still cached. Those minibatches are far
enough apart to share no input token.
"""

from typing import NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from firth.jit import jit_entry, jit_inline
from firth.jit.random import random_pair, scale_to_range
from firth.jit.simd import BLOCK, disable_unroll, prefetch
from firth.kernels.batch import CENTER, CENTERS, FIRST, Batch
from firth.kernels.buffers import WORKSPACE, BatchBuffers, Job, get_batch, reserve
from firth.kernels.planning import finish_outputs
from firth.kernels.weights import round_up

MAX_REDRAWS = 64  # a tiny vocabulary may have no valid negative sample
_SEED_OFFSET = 2**62  # makes negative sampling independent of subsampling
_PREFETCH_DISTANCE = 24  # in draws; the alias table does not fit in the cache


class NegativeSampler(NamedTuple):
    aliases: np.ndarray  # Walker's alias table; per word: (probability · 2³¹ of keeping it, alias row, own row)
    negative_count: int  # negative samples per positive pair
    draws_per_minibatch: int  # how far the stream advances per minibatch
    stream_offsets: np.ndarray  # offset of each negative sample from the minibatch's position in the stream


def build_alias_table(weights: np.ndarray, first_row: int) -> np.ndarray:
    """Build Walker's alias table, which draws row first_row + i with probability proportional to weights[i]."""
    probabilities = weights / weights.mean()
    aliases = np.arange(len(weights))
    _assign_aliases(probabilities, aliases, np.argsort(probabilities, kind="stable"))
    columns = np.minimum(probabilities * 2**31, 2**31 - 1), first_row + aliases, first_row + np.arange(len(weights))
    return np.column_stack(columns).astype(np.int32)


@jit_entry
def _assign_aliases(probabilities: np.ndarray, aliases: np.ndarray, order: np.ndarray) -> None:
    """Fill each bucket with probability < 1 from the largest bucket, which is filled in turn once it drops below 1."""
    low = 0
    high = len(order) - 1
    while low < high:
        if probabilities[order[high]] < 1:
            underfull = order[high]
            high -= 1
        else:
            underfull = order[low]
            low += 1
        aliases[underfull] = order[high]
        probabilities[order[high]] -= 1 - probabilities[underfull]


@jit_inline
def _draw_row(aliases: np.ndarray, seed: int, counter: int) -> int:
    bucket_bits, alias_bits = random_pair(seed, counter)
    word = scale_to_range(bucket_bits, len(aliases))
    # Select the column arithmetically: a branch would be mispredicted half the time.
    return uint32(aliases[word, 1 + (alias_bits >> 1 < aliases[word, 0])])


@jit_entry
def draw_sample_stream(buffers: BatchBuffers, job: Job, sampler: NegativeSampler) -> None:
    """Fill `buffers.workspace` with the stream of samples."""
    draw_count = len(get_batch(buffers).bounds) * sampler.draws_per_minibatch + int64(sampler.stream_offsets[-1])
    reserve(buffers, buffers.workspace, WORKSPACE, draw_count)
    stream = buffers.workspace[:draw_count]
    aliases = sampler.aliases
    seed = job.seed + _SEED_OFFSET
    for index in range(len(stream)):
        next_bucket = scale_to_range(random_pair(seed, index + _PREFETCH_DISTANCE)[0], len(aliases))
        prefetch(aliases, next_bucket * aliases.shape[1])
        stream[index] = _draw_row(aliases, seed, index)


@jit_inline
def get_negative_row(sampler: NegativeSampler, stream: np.ndarray, minibatch: int, sample_index: int) -> int:
    """Return the output row of one negative sample of `minibatch`."""
    return stream[uint64(minibatch * sampler.draws_per_minibatch + sampler.stream_offsets[uint64(sample_index)])]


@jit_inline
def set_output(batch: Batch, index: int, row: int, label: float) -> None:
    batch.outputs[uint64(index)] = row
    batch.labels[uint64(index)] = label


compiled_round_up = jit_inline(round_up)


@jit_entry
def add_negative_samples(
    buffers: BatchBuffers, job: Job, sampler: NegativeSampler, center_count: int, pairwise: bool
) -> None:
    """List `center_count` slots for positives, then the negatives, for each window.

    A negative that equals the positive is redrawn. If `pairwise` is set, each minibatch has one input, and a negative
    that equals the input word is also redrawn.
    """
    batch = get_batch(buffers)
    stream = buffers.workspace
    seed = job.seed + _SEED_OFFSET
    counter = buffers.lengths[WORKSPACE]
    start = 0
    outputs_per_minibatch = compiled_round_up(center_count + sampler.negative_count, BLOCK)
    for minibatch in range(len(batch.windows)):
        positive_row = batch.target_rows[batch.windows[minibatch, CENTER]]
        input_word_row = batch.target_rows[batch.windows[minibatch, FIRST]] if pairwise else positive_row
        for block in range(start, start + outputs_per_minibatch, BLOCK):
            disable_unroll()
            for index in range(BLOCK):
                set_output(batch, block + index, positive_row, 0)
        for index in range(batch.windows[minibatch, CENTERS]):
            disable_unroll()
            set_output(batch, start + index, batch.target_rows[batch.windows[minibatch, CENTER] + index], 1)
        for sample_index in range(sampler.negative_count):
            row = get_negative_row(sampler, stream, minibatch, sample_index)
            if (row == positive_row) | (row == input_word_row):
                for _ in range(MAX_REDRAWS):
                    row = _draw_row(sampler.aliases, seed, counter)
                    counter += 1
                    if (row != positive_row) & (row != input_word_row):
                        break
            set_output(batch, start + center_count + sample_index, row, -(row != positive_row))
        batch.bounds[minibatch, 0] = start
        batch.bounds[minibatch, 1] = start + outputs_per_minibatch
        start += outputs_per_minibatch
    finish_outputs(buffers, start)
