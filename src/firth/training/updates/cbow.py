"""CBOW: the mean of a window's context vectors predicts the center word.

As in the original word2vec, each context word receives the full gradient of the mean, not divided by the number of
words. A minibatch is one window.
"""

import numpy as np
from numba import float32, int64

from firth.jit import jit_entry, jit_inline
from firth.kernels.batch import DOCUMENT, TAGS, Batch
from firth.kernels.rows import add_scaled, average_rows, zero_row
from firth.kernels.tile import (
    Scratch,
    allocate_scratch,
    get_context_range,
    prefetch_inputs,
    set_input,
    set_window_inputs,
    update_single_input,
)
from firth.training.updates.base import KernelSpec, TrainFunction
from firth.training.updates.word2vec import (
    KernelParams,
    Word2VecKernel,
    compute_gradients,
    interpolate_learning_rate,
    zero_bias_delta,
)

WORD_COST = 1 / 4  # cost of reading and updating one context word, in the units of `UpdateKernel.cost`
BLOCK_COST = 2  # cost of one block of outputs against a single mean, which is bound by latency


@jit_entry
def train_batch(
    weights: np.ndarray, batch: Batch, params: KernelParams, scratch: Scratch, learning_rates: tuple[float, float]
) -> tuple[float, float]:
    """Train on `batch`. Return the total loss and the number of examples."""
    loss = 0.0
    for minibatch in range(len(batch.bounds)):
        compute_context_mean(weights, batch, minibatch, params, scratch, 0)
        zero_row(scratch.deltas, 0, params.width)
        learning_rate = interpolate_learning_rate(batch, minibatch, learning_rates)
        loss += train_on_mean(weights, batch, minibatch, params, scratch, scratch.deltas, learning_rate)
        scatter_context_delta(weights, batch, minibatch, params, scratch, 0)
    return loss, float(len(batch.bounds))


@jit_inline
def compute_context_mean(
    weights: np.ndarray, batch: Batch, window: int, params: KernelParams, scratch: Scratch, target_offset: int
) -> None:
    """Write the mean of a window's context words and tags to `scratch.inputs` at `target_offset`."""
    prefetch_inputs(weights, batch, window, params.radius)
    count = set_window_inputs(batch, window, weights.shape[1], scratch)
    for index in _get_tag_indices(batch, window):
        scratch.read_offsets[count] = batch.documents[index] * weights.shape[1]
        count += 1
    average_rows(scratch.inputs, target_offset, weights, scratch.read_offsets, count, params.width)


@jit_inline
def _get_tag_indices(batch: Batch, window: int) -> range:
    """Return the indices of a window's tags in `batch.documents`. The range is empty except in Doc2Vec."""
    first = int64(batch.windows[window, DOCUMENT])
    count = int64(batch.windows[window, TAGS])
    has_tags = len(batch.documents) > 0
    return range(first, first + count * has_tags)


@jit_inline
def train_on_mean(
    weights: np.ndarray,
    batch: Batch,
    minibatch: int,
    params: KernelParams,
    scratch: Scratch,
    delta: np.ndarray,
    learning_rate: float,
) -> float:
    """Train row 0 of `scratch.inputs` against the outputs, add its update to `delta`, and return the loss."""
    # A mean has no output row to exclude from the negatives. An input row stands in, since it equals no output row.
    set_input(0, 0, batch.inputs[0], 0, scratch, 0)
    loss = compute_gradients(weights, batch, minibatch, params, scratch, 1, learning_rate)
    update_single_input(weights, batch, minibatch, scratch, params.width, delta)
    zero_bias_delta(params, delta, 0)
    return loss


@jit_inline
def scatter_context_delta(
    weights: np.ndarray, batch: Batch, window: int, params: KernelParams, scratch: Scratch, delta_offset: int
) -> None:
    """Add the delta at `delta_offset` in `scratch.deltas` to each context word and tag of `window`."""
    first, skipped, count = get_context_range(batch, window)
    for index in range(first, first + count):
        row = batch.input_writes[index + (index >= skipped)]
        add_scaled(weights, row * weights.shape[1], float32(1), scratch.deltas, delta_offset, params.width)
    for index in _get_tag_indices(batch, window):
        add_scaled(
            weights, batch.documents[index] * weights.shape[1], float32(1), scratch.deltas, delta_offset, params.width
        )


class Cbow(Word2VecKernel):
    """CBOW with any loss, one window at a time."""

    train: TrainFunction = train_batch
    averages_inputs = True

    @classmethod
    def is_applicable(cls, spec: KernelSpec) -> bool:
        return spec.architecture == "cbow"

    def __init__(self, spec: KernelSpec) -> None:
        super().__init__(spec)
        self.inputs_per_score = max(1.0, spec.mean_context_words)
        self.cost = spec.mean_context_words * WORD_COST + BLOCK_COST * self.block_count

    def create_scratch(self) -> Scratch:
        return allocate_scratch(
            self.layout.column_count, max_rows=2 * self.radius, inputs=1, outputs=self.targets.max_outputs
        )
