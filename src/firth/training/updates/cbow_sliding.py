"""CBOW on runs of consecutive windows, using running sums (`firth.kernels.sliding_window`).

All context means of a run are computed first, and the context words are updated last. In between, each window is
trained as usual: alone, or together with one window from each of the other runs that share its negative samples.
"""

from typing import Any

import numpy as np

from firth.jit import jit_entry, jit_inline
from firth.jit.simd import BLOCK
from firth.kernels.batch import Batch
from firth.kernels.rows import zero_row
from firth.kernels.sliding_window import SlidingWindow, compute_window_means, scatter_window_deltas
from firth.kernels.tile import Scratch, prefetch_inputs, replace_input_buffers
from firth.kernels.weights import allocate_weights
from firth.training.updates.base import KernelSpec, TrainFunction
from firth.training.updates.cbow import Cbow, train_on_mean
from firth.training.updates.cbow_shared import SharedCbow, get_window_indices, train_on_means
from firth.training.updates.word2vec import KernelParams, Word2VecKernel, interpolate_learning_rate

RUN_LENGTH = 6  # in windows; a longer run saves little more, and its later means are staler
MAX_LEARNING_RATE = 0.1  # a word receives the updates of a whole run at once, which overshoots at higher rates
MAX_DUPLICATES = 0.2  # expected duplicates of a word within its window, limited for the same reason
MIN_CONTEXT_WORDS = 4  # mean words per window; with fewer, a running sum saves nothing


@jit_entry
def train_batch(
    weights: np.ndarray,
    batch: Batch,
    params: KernelParams,
    buffers: tuple[Scratch, np.ndarray],
    learning_rates: tuple[float, float],
) -> tuple[float, float]:
    """Train on `batch`. Return the total loss and the number of examples.

    Block k + 1 of `rows` holds the means of a run's minibatch k. Their deltas go to block k, which is free by then.
    """
    scratch, rows = buffers
    loss = 0.0
    for first in range(0, len(batch.bounds), RUN_LENGTH):
        minibatches = range(first, min(first + RUN_LENGTH, len(batch.bounds)))
        for i, window in enumerate(get_window_indices(batch, first)):
            means = _make_sliding_window(batch, window, len(minibatches), rows, BLOCK + i)
            compute_window_means(weights, batch, means, params.width)
        for k, minibatch in enumerate(minibatches):
            for window in get_window_indices(batch, minibatch):
                prefetch_inputs(weights, batch, window, params.radius + RUN_LENGTH)
            run_scratch = replace_input_buffers(scratch, rows[(k + 1) * BLOCK :], rows[k * BLOCK :])
            learning_rate = interpolate_learning_rate(batch, minibatch, learning_rates)
            if params.shared_negatives:
                window_count = len(get_window_indices(batch, minibatch))
                loss += train_on_means(weights, batch, minibatch, params, run_scratch, window_count, learning_rate)
            else:
                zero_row(run_scratch.deltas, 0, params.width)
                loss += train_on_mean(weights, batch, minibatch, params, run_scratch, run_scratch.deltas, learning_rate)
        for i, window in enumerate(get_window_indices(batch, first)):
            deltas = _make_sliding_window(batch, window, len(minibatches), rows, i)
            scatter_window_deltas(weights, batch, deltas, params.width)
    return loss, float(len(batch.windows))


@jit_inline
def _make_sliding_window(batch: Batch, first: int, length: int, rows: np.ndarray, row: int) -> SlidingWindow:
    stop = min(first + length, len(batch.windows))
    return SlidingWindow(first, stop, rows, row * rows.shape[1], BLOCK * rows.shape[1])


class _SlidingWindowMixin(Word2VecKernel):
    """Replaces the training loop of a CBOW kernel with the sliding-window one."""

    train: TrainFunction = train_batch

    @classmethod
    def is_applicable(cls, spec: KernelSpec) -> bool:
        settings = spec.settings
        subsampled_counts = spec.counts * spec.keep_probabilities
        if not (
            super().is_applicable(spec) and settings.shared_negatives and spec.mean_context_words >= MIN_CONTEXT_WORDS
        ):
            return False
        expected_duplicates = spec.mean_context_words * float(
            np.square(subsampled_counts / subsampled_counts.sum()).sum()
        )
        return settings.alpha <= MAX_LEARNING_RATE and expected_duplicates < MAX_DUPLICATES

    def __init__(self, spec: KernelSpec) -> None:
        super().__init__(spec)
        self.shape = self.shape._replace(sliding=True)

    def create_scratch(self) -> Any:
        scratch = super().create_scratch()  # type: ignore[safe-super]
        return scratch, allocate_weights((RUN_LENGTH + 1) * BLOCK, self.layout.column_count)


class SharedSlidingCbow(_SlidingWindowMixin, SharedCbow):
    """Up to BLOCK runs from distant parts of the job, which share their negative samples."""


class SlidingCbow(_SlidingWindowMixin, Cbow):
    """One run at a time."""
