"""The CPU backend: it chooses the thread count, the job size and the executor."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from firth.corpus import Corpus
from firth.corpus.encoded import EncodedCorpus
from firth.kernels.weights import allocate_weights, check_memory
from firth.training.backend import Backend, WorkPlan
from firth.training.executors.base import MAX_SPAN_COST, Executor
from firth.training.executors.hogwild import HogwildExecutor
from firth.training.executors.serial import SerialExecutor
from firth.training.executors.subwords import MIN_COMPOSITIONS, SubwordExecutor
from firth.training.executors.synchronous import SynchronousExecutor
from firth.training.history import RunState
from firth.training.metadata import CorpusReader
from firth.training.objectives.objective import InitSpec, Objective
from firth.training.schedule import Schedule, compute_chunk_offsets
from firth.training.settings import MAX_WORKERS, Settings
from firth.training.updates.base import LossStats
from firth.training.worker_context import WorkerContext
from firth.utils import resources

# Costs are in the unit of `WorkerContext.cost`. A core executes about 20 million units per second.
MAX_JOB_COST = MAX_SPAN_COST  # Ctrl-C waits for the running job
MERGE_COST_PER_JOB = 3e3  # estimating the curvature and waiting for the other workers
REPLICA_COST_PER_WEIGHT = 0.035  # copying one value to a replica and merging it
SERIAL_COST_PER_WORKER = 4e4  # per run: creating the worker
SERIAL_COST_PER_SHARD = 4e3  # per epoch: shuffling a worker's chunks and starting it

MIN_JOB_TOKENS = 64  # overrides the minimum merge counts below, so that overhead does not dominate a tiny corpus
MAX_JOB_TOKENS = 400_000  # a larger batch would evict the weights from the cache
MAX_SUBWORD_JOB_TOKENS = 60_000  # all workers wait for the last job of a composition interval
MAX_ROUND_TOKENS = 4_000_000  # bounds the total memory of the replicas
SYNCHRONOUS_JOB_SCALE = 1.5  # a longer job amortizes the copying and merging of all its rows

# The minimum number of rounds, and thus of merges, in a whole run.
SYNCHRONOUS_MERGES_PER_WORKER = 70  # for each worker after the first
HOGWILD_MERGES_PER_WORKER = 30
MERGES_CAP = 200  # before the scale for wide windows; it suffices for any worker count


class LocalBackend(Backend):
    context: WorkerContext

    def read_corpus(self, source: object, reader: CorpusReader) -> Corpus:
        return reader.read(source)

    def prepare_task(self, objective: Objective, corpus: EncodedCorpus, later_documents: int = 0) -> None:
        """If `corpus` is one node's shard, `later_documents` is the number of documents in the following shards."""
        self.context = objective.create_context(corpus, later_documents)
        self.baseline_loss = self.context.kernel.targets.baseline_loss

    def plan_work(self, settings: Settings, lockstep: bool) -> WorkPlan:
        epochs = settings.epochs or 1
        workers = settings.workers if settings.workers > 0 else _choose_worker_count(self.context, epochs, lockstep)
        return WorkPlan(workers, _compute_rounds_per_epoch(self.context, workers, epochs, lockstep))

    def estimate_bytes(self, objective: Objective, lockstep: bool) -> int:
        """Return the memory that training needs, excluding the corpus."""
        workers = objective.settings.workers
        row_count, stride = self._compute_weights_shape(objective, lockstep)
        executor_bytes = _select_executor(workers, lockstep).estimate_extra_bytes(self.context, workers)
        return 4 * row_count * stride + executor_bytes + objective.estimate_extra_bytes()

    def allocate_weights(self, objective: Objective, lockstep: bool) -> np.ndarray:
        check_memory(self.estimate_bytes(objective, lockstep))
        return allocate_weights(*self._compute_weights_shape(objective, lockstep))

    def _compute_weights_shape(self, objective: Objective, lockstep: bool) -> tuple[int, int]:
        workers = objective.settings.workers
        model_rows, stride = objective.layout.shape
        scratch_rows = _select_executor(workers, lockstep).count_scratch_rows(self.context, workers)
        return model_rows + scratch_rows, stride

    def prepare_training(
        self,
        objective: Objective,
        weights: np.ndarray,
        frozen: np.ndarray | None,
        state: RunState,
        start: InitSpec | None,
    ) -> None:
        self.context = replace(self.context, frozen=frozen)
        settings = objective.settings
        chunk_offsets, shard_count = self._partition_corpus(settings, state)
        self._schedule = Schedule(
            chunk_offsets, shard_count, state.rounds, settings.epochs, settings.alpha, settings.min_alpha, state.seed
        )
        self._remaining_rounds = range(state.done, state.rounds * settings.epochs)
        self._executor = self._create_executor(objective, weights, state)

    def _partition_corpus(self, settings: Settings, state: RunState) -> tuple[np.ndarray, int]:
        """Return the offsets of the corpus's chunks, and the number of shards to divide the chunks into."""
        context = self.context
        token_count = len(context.corpus.ids)
        job_tokens = token_count // (state.rounds * settings.workers)
        # If documents have vectors, a chunk must not span two of them.
        boundaries = context.corpus.offsets if context.layout.document_count else None
        return compute_chunk_offsets(token_count, job_tokens, boundaries, context.kernel.chunk_tokens), settings.workers

    def _create_executor(self, objective: Objective, weights: np.ndarray, state: RunState) -> Executor:
        workers = objective.settings.workers
        executor_class = _select_executor(workers, state.lockstep)
        executor = executor_class(self.context, weights, workers)
        if objective.composer:
            return SubwordExecutor(executor, objective.composer)
        return executor

    def train_rounds(self, count: int | None = None) -> Iterator[LossStats]:
        """Train `count` rounds, or all that remain. The next call continues after them."""
        rounds = self._remaining_rounds[:count]
        self._remaining_rounds = self._remaining_rounds[len(rounds) :]
        return self._executor.train_rounds(self._schedule, rounds)

    @property
    def can_pause(self) -> bool:
        return self._executor.can_pause

    def synchronize(self) -> None:
        self._executor.synchronize()

    def close(self) -> None:
        self._executor.close()
        del self._executor  # frees its buffers


def _select_executor(workers: int, lockstep: bool) -> type[Executor]:
    if workers == 1:
        return SerialExecutor
    return SynchronousExecutor if lockstep else HogwildExecutor


def _choose_worker_count(context: WorkerContext, epochs: int, lockstep: bool) -> int:
    """Minimize the estimated time. More workers divide the work, but add merges and serial set-up."""
    row_count, stride = context.layout.shape

    def estimate_epoch_time(workers: int) -> float:
        round_count = _compute_rounds_per_epoch(context, workers, epochs, lockstep)
        job_tokens = len(context.corpus.ids) / (workers * round_count)
        job_cost = job_tokens * context.cost
        if workers > 1:
            replica_rows = min(row_count, job_tokens) if lockstep else 0
            job_cost += MERGE_COST_PER_JOB + REPLICA_COST_PER_WEIGHT * replica_rows * stride
        return round_count * job_cost + workers * (SERIAL_COST_PER_SHARD + SERIAL_COST_PER_WORKER / epochs)

    max_workers = min(resources.get_core_count(), MAX_WORKERS)
    return min(range(1, max_workers + 1), key=estimate_epoch_time)


def _compute_rounds_per_epoch(context: WorkerContext, workers: int, epochs: int, lockstep: bool) -> int:
    """Return the fewest rounds that satisfy both the maximum job size and the minimum merge count."""
    shard_tokens = len(context.corpus.ids) / workers
    has_subwords = bool(context.layout.ngram_count)

    max_job_tokens = min(MAX_JOB_COST / context.cost, MAX_SUBWORD_JOB_TOKENS if has_subwords else MAX_JOB_TOKENS)
    if lockstep and workers > 1 and not has_subwords:
        max_job_tokens *= SYNCHRONOUS_JOB_SCALE
    if lockstep or has_subwords:
        max_job_tokens = min(max_job_tokens, MAX_ROUND_TOKENS / workers)

    min_merges = _compute_min_merges(context, workers, lockstep)
    if has_subwords:
        min_merges = max(min_merges, MIN_COMPOSITIONS)

    rounds_for_size = shard_tokens / max_job_tokens
    rounds_for_merges = min(min_merges / epochs, shard_tokens / MIN_JOB_TOKENS)
    return math.ceil(min(max(rounds_for_size, rounds_for_merges), shard_tokens))


def _compute_min_merges(context: WorkerContext, workers: int, lockstep: bool) -> float:
    """Return the merges per run with which frequent rows converge as far as with one worker."""
    if workers == 1:
        return 1
    merges = SYNCHRONOUS_MERGES_PER_WORKER * (workers - 1) if lockstep else HOGWILD_MERGES_PER_WORKER * workers
    # A merge moves the rows of a wide CBOW window less far (see `kernels.curvature`), but at least 1 / workers as far.
    scale = min(math.sqrt(context.kernel.inputs_per_score), workers - 1)
    return scale * min(merges, MERGES_CAP)
