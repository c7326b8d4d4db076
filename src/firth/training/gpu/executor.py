"""The executor that trains on the GPU. It runs a job's minibatches in batches of up to a few thousand."""

import math
from collections.abc import Iterator

import numpy as np
import torch
import triton

from firth.kernels.windows import WindowShape
from firth.training.executors.base import Executor
from firth.training.gpu.kernels import config
from firth.training.gpu.kernels.minibatch import DeviceJob, train_minibatches
from firth.training.gpu.kernels.weights import DeviceWeights, KernelShape, apply_deltas
from firth.training.gpu.memory import copy_to_device, translate_memory_errors
from firth.training.gpu.sampler import DeviceSampler
from firth.training.objectives.objective import Objective
from firth.training.sampling import compute_keep_probabilities, compute_negative_sampling_probabilities
from firth.training.schedule import Schedule
from firth.training.updates.base import LossStats
from firth.training.worker_context import WorkerContext

MAX_NEGATIVE_WEIGHT = 3  # pairs that one score of a negative sample represents, on average
MAX_UPDATE_NORM = 1.0  # a row's update is clipped where learning rate × gradient norm exceeds this
MAX_BATCH_TOKENS = 65_536  # a larger batch is no faster
MIN_BATCHES_PER_RUN = 2_000
MAX_WORD_COUNT_PER_BATCH = 1_000  # expected occurrences of the most frequent word


class CudaExecutor(Executor):
    """Trains a copy of the weights in device memory. `synchronize` copies it back to `weights`."""

    def __init__(self, context: WorkerContext, weights: np.ndarray, objective: Objective) -> None:
        super().__init__(context, weights, 1)
        settings = objective.settings
        counts = objective.metadata.vocabulary.counts
        self._kernel = config.KERNELS[settings.architecture]
        self._negative = float(settings.negative)
        self.shape = config.compute_kernel_shape(settings.architecture, weights.shape[1], context.kernel.radius)
        self.pass_count = compute_pass_count(
            settings.architecture, settings.negative, context.kernel.shape, self.shape.span
        )
        self._pass_weight = 1 / self.pass_count

        subsampled_counts = counts * compute_keep_probabilities(counts, settings)
        subsampled_tokens = subsampled_counts.sum() / counts.sum() * len(context.corpus.ids) * settings.epochs
        max_frequency = subsampled_counts.max() / subsampled_counts.sum()
        self._batch_size = compute_batch_size(subsampled_tokens, max_frequency, self.shape)

        with translate_memory_errors():
            self.device_weights = _create_device_weights(context, weights, settings.position_rate or 0)
            self.sampler = DeviceSampler(
                context.corpus,
                compute_negative_sampling_probabilities(counts, settings),
                context.kernel.shape,
                settings.dropout or 0,
            )
        self._is_synchronized = True

    def train_rounds(self, schedule: Schedule, rounds: range) -> Iterator[LossStats]:
        for jobs in schedule.iter_job_tables(rounds, 1):
            job = jobs.get_job(0)
            self._is_synchronized = False
            with translate_memory_errors():
                device_job = self.sampler.sample_job(job, self.shape, self.pass_count)
                self.train_job(device_job, self._batch_size, job.learning_rates)
                loss, example_count = device_job.loss_stats.sum(0, dtype=torch.float64).tolist()
            yield LossStats(loss * self._pass_weight, example_count / self.pass_count, job.token_count)

    def train_job(self, job: DeviceJob, batch_size: int, learning_rates: tuple[float, float]) -> None:
        """Train in batches of at most `batch_size` minibatches, while the learning rate decays linearly.

        Batch i has every `batch_count`-th minibatch from i on, so adjacent text is trained in sequence.
        """
        minibatch_count = len(job.loss_stats)
        batch_count = triton.cdiv(minibatch_count, batch_size)
        rows_per_minibatch = self.shape.row_block_count * self.shape.span
        dirty_rows = job.negative_words.new_empty(batch_size * rows_per_minibatch)
        row_count, column_count = config.compute_apply_block(self.shape)
        first_rate, last_rate = learning_rates
        for batch_index in range(batch_count):
            program_count = triton.cdiv(minibatch_count - batch_index, batch_count)
            learning_rate = self._pass_weight * (first_rate + (last_rate - first_rate) * batch_index / batch_count)
            train_minibatches[program_count,](
                self.device_weights,
                job,
                dirty_rows,
                self._negative,
                batch_index,
                batch_count,
                self.pass_count,
                self.context.layout.word_count,
                self.shape,
                self._kernel,
                **config.TRAIN_OPTIONS,
            )
            apply_deltas[program_count * rows_per_minibatch // row_count,](
                self.device_weights,
                dirty_rows,
                learning_rate,
                MAX_UPDATE_NORM,
                self.shape,
                row_count,
                column_count,
                **config.COMPILER_OPTIONS,
            )

    def synchronize(self) -> None:
        if not self._is_synchronized:
            torch.from_numpy(self.weights[: self.context.layout.row_count]).copy_(self.device_weights.matrix)
            self._is_synchronized = True


def compute_pass_count(architecture: str, negative: int, window_shape: WindowShape, span: int) -> int:
    """Return the minibatches per span that keep the weight of a negative sample within MAX_NEGATIVE_WEIGHT."""
    pairs_per_token = 1
    if architecture == "skipgram":
        pairs_per_token += window_shape.radius if window_shape.shrink else 2 * window_shape.radius
    return math.ceil(negative * pairs_per_token / (MAX_NEGATIVE_WEIGHT * span))


def compute_batch_size(subsampled_tokens: float, max_frequency: float, shape: KernelShape) -> int:
    """Return the minibatches per batch, from the tokens of all epochs and the most frequent word's fraction of them."""
    batch_tokens = min(
        MAX_BATCH_TOKENS, subsampled_tokens / MIN_BATCHES_PER_RUN, MAX_WORD_COUNT_PER_BATCH / max_frequency
    )
    return max(1, round(batch_tokens / (shape.span - 2 * shape.radius)))


def _create_device_weights(context: WorkerContext, weights: np.ndarray, position_rate: float) -> DeviceWeights:
    row_count = context.layout.row_count
    learning_rate_scales = np.ones(row_count, np.float32)
    if context.frozen is not None:
        learning_rate_scales[context.frozen] = 0
    learning_rate_scales[context.layout.positions] *= position_rate
    matrix = copy_to_device(weights[:row_count])
    return DeviceWeights(
        matrix=matrix,
        deltas=torch.zeros_like(matrix, dtype=torch.int32),
        gradient_norms=matrix.new_zeros(row_count, dtype=torch.int32),
        learning_rate_scales=copy_to_device(learning_rate_scales),
    )
