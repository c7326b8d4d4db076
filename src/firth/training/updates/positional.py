"""CBOW with position weights (Mikolov et al. 2018): each window position p has a learned vector dₚ.

    h = mean of dₚ ⊙ wₚ,   g = CBOW's delta for h,   wₚ += dₚ ⊙ g,   dₚ += ρ wₚ ⊙ g

Here wₚ is the vector of the word at position p, and ρ is `position_rate`. Dropout omits each position at random. The
windows of a minibatch share their negative samples, as in `cbow_shared`.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int64, uint64

from firth.jit import jit_entry, jit_inline
from firth.jit.random import random_pair, scale_to_range
from firth.jit.simd import BLOCK, disable_unroll
from firth.kernels import buffers as fields
from firth.kernels.batch import CENTER, DROPOUT, FIRST, STOP, Batch
from firth.kernels.buffers import BatchBuffers, Job, Stage, get_batch, reserve
from firth.kernels.products import ROW, WEIGHTS, WRITE, ProductLists, add_to_factor, average_products
from firth.kernels.tile import Scratch, prefetch_inputs
from firth.kernels.windows import CorpusView
from firth.training.updates.base import KernelSpec
from firth.training.updates.cbow_shared import SharedCbow, get_window_indices, train_on_means
from firth.training.updates.word2vec import KernelParams, interpolate_learning_rate

DROPOUT_PATTERNS = 4096  # each window reads the job's random dropout mask from one of this many offsets
_SEED_OFFSET = 2**61  # makes dropout independent of the job's other random choices


class PositionState(NamedTuple):
    position_rate: float  # ρ
    factors: ProductLists  # per window of a minibatch: the words that survive dropout, and their position rows


@jit_entry
def train_batch(
    weights: np.ndarray,
    batch: Batch,
    params: KernelParams,
    buffers: tuple[Scratch, PositionState],
    learning_rates: tuple[float, float],
) -> tuple[float, float]:
    """Train on `batch`. Return the total loss and the number of examples."""
    scratch, position_state = buffers
    loss = 0.0
    stride = weights.shape[1]
    products = position_state.factors
    for minibatch in range(len(batch.bounds)):
        windows = get_window_indices(batch, minibatch)
        for i, window in enumerate(windows):
            prefetch_inputs(weights, batch, window, params.radius)
            _list_products(batch, window, params.radius, stride, products, i)
            average_products(scratch.inputs, i * stride, weights, products, i, params.width)
        learning_rate = interpolate_learning_rate(batch, minibatch, learning_rates)
        loss += train_on_means(weights, batch, minibatch, params, scratch, len(windows), learning_rate)
        # The dₚ change slowly, so one window per minibatch updates them, scaled by the number of windows.
        position_scale = float32(position_state.position_rate * len(windows))
        add_to_factor(
            weights, products, minibatch % len(windows), WEIGHTS, ROW, scratch.deltas, position_scale, params.width
        )
        for i in range(len(windows)):
            add_to_factor(weights, products, i, WRITE, WEIGHTS, scratch.deltas, float32(1), params.width)
    return loss, float(len(batch.windows))


@jit_inline
def _list_products(
    batch: Batch, window: int, radius: int, stride: int, products: ProductLists, list_index: int
) -> None:
    """List the (word, position) rows of `window` that survive dropout. If none does, the last one is used."""
    first = int64(batch.windows[window, FIRST])
    center = int64(batch.windows[window, CENTER])
    mask_offset = int64(batch.windows[window, DROPOUT])
    count = 0
    first_position = first - center + radius
    stop_position = int64(batch.windows[window, STOP]) - 1 - center + radius
    for position in range(first_position, stop_position):
        disable_unroll()
        token = uint64(center - radius + position + (position >= radius))
        offsets = products.starts[uint64(list_index), uint64(count)]
        offsets[ROW] = batch.inputs[token] * stride
        offsets[WRITE] = batch.input_writes[token] * stride
        offsets[WEIGHTS] = batch.positions[uint64(position)] * stride
        count += batch.dropout_mask[uint64(mask_offset + position)]
    products.counts[list_index] = max(1, count)


@jit_entry
def _draw_dropout_mask(buffers: BatchBuffers, job: Job, dropout: float) -> None:
    batch = get_batch(buffers)
    pattern_count = min(DROPOUT_PATTERNS, len(batch.windows))
    mask_length = pattern_count + len(batch.positions)
    reserve(buffers, buffers.dropout_mask, fields.DROPOUT_MASK, mask_length)
    seed = job.seed + _SEED_OFFSET
    for index in range(mask_length):
        buffers.dropout_mask[index] = random_pair(seed, index)[0] >= dropout * 2**32
    for window in range(len(batch.windows)):
        batch.windows[window, DROPOUT] = scale_to_range(random_pair(seed, window)[1], pattern_count)


class PositionalCbow(SharedCbow):
    train = train_batch

    @classmethod
    def is_applicable(cls, spec: KernelSpec) -> bool:
        return spec.architecture == "positional"

    def __init__(self, spec: KernelSpec) -> None:
        super().__init__(spec)
        self._dropout = spec.settings.dropout
        self._position_rate = spec.settings.position_rate
        if not spec.settings.shared_negatives:
            self.windows_per_minibatch = 1
        distances = np.abs(np.delete(np.arange(-self.radius, self.radius + 1), self.radius))
        window_fractions = 1 - (distances - 1) / self.radius if self.shape.shrink else np.ones(len(distances))
        self.position_step_fractions = self._position_rate * (1 - self._dropout) * window_fractions

    def get_planning_stages(self, corpus: CorpusView) -> list[Stage]:
        return [*super().get_planning_stages(corpus), Stage(_draw_dropout_mask, (float(self._dropout),))]

    def create_scratch(self) -> tuple[Scratch, PositionState]:  # type: ignore[override]
        return super().create_scratch(), PositionState(
            self._position_rate, ProductLists.allocate(BLOCK, 2 * self.radius)
        )
