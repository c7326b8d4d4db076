"""Each thread trains a replica, and all are merged after every round. The result is independent of thread timing."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np

from firth.jit.threads import create_barrier
from firth.kernels.buffers import GROWTH_FACTOR, Stage
from firth.kernels.merge import MergeRule
from firth.kernels.replicas import (
    BLOCK_ROWS,
    ROW_COUNT,
    STEP_SIZES,
    VALUES,
    Replica,
    Replicas,
    SynchronousMerge,
    load_replica,
    merge_replicas,
)
from firth.kernels.weights import allocate_thread_local, allocate_weights
from firth.training.executors import merging
from firth.training.executors.base import Executor
from firth.training.executors.worker import JobQueue, Worker, WorkerLoop
from firth.training.schedule import Schedule
from firth.training.updates.base import LossStats
from firth.training.worker_context import WorkerContext
from firth.utils import resources


class SynchronousExecutor(Executor):
    def __init__(self, context: WorkerContext, weights: np.ndarray, workers: int) -> None:
        super().__init__(context, weights, workers)
        self._pool = ThreadPoolExecutor(workers, "firth")
        self._barrier = create_barrier(workers, should_spin=workers <= resources.get_core_count())
        row_sets = np.zeros(_compute_row_sets_shape(context, workers), np.int64)
        replicas = Replicas(weights, row_sets, np.zeros((workers, 3), np.int64), self._barrier)
        rule = merging.create_merge_rule(context)
        self._workers = [_ReplicaWorker(context, index, replicas, rule) for index in range(workers)]
        self._loop: WorkerLoop | None = None

    @classmethod
    def estimate_extra_bytes(cls, context: WorkerContext, workers: int) -> int:
        return 8 * int(np.prod(_compute_row_sets_shape(context, workers)))

    def train_rounds(self, schedule: Schedule, rounds: range) -> Iterator[LossStats]:
        for queue in self._iter_spans(schedule, rounds):
            self._train_span(queue)
            yield from self._report_span(queue)

    def _train_span(self, queue: JobQueue) -> None:
        self._loop = self._loop or self._workers[0].compile_loop(queue)
        futures = []
        for index, worker in enumerate(self._workers):
            shard_queue = queue._replace(counter=np.array([index], np.int64), step=self.workers)
            futures.append(self._pool.submit(worker.run_jobs, self._loop, shard_queue))
        for future in as_completed(futures):  # raises a worker's error while the others still wait for it
            future.result()

    def close(self) -> None:
        self._barrier.abort_flag[0] = 1
        self._pool.shutdown(cancel_futures=True)


def _compute_row_sets_shape(context: WorkerContext, workers: int) -> tuple[int, int, int]:
    return workers, context.layout.row_count // BLOCK_ROWS + 2, 2


class _ReplicaWorker(Worker):
    """Its `weights` are the values of its replica."""

    def __init__(self, context: WorkerContext, index: int, replicas: Replicas, rule: MergeRule) -> None:
        self._index = index
        self._replicas = replicas
        self._allocate_replica(1)
        super().__init__(context, self._replica.values, context.layout.row_count)
        self._merge = SynchronousMerge(
            rule,
            merging.create_curvature_sampler(context),
            merging.compute_curvature_factor(context),
            context.kernel.position_step_fractions,
            merging.OVERSHOOT,
            allocate_weights(BLOCK_ROWS, context.layout.column_count),
            allocate_thread_local((BLOCK_ROWS, 2), np.float64),
        )

    def _allocate_replica(self, row_count: int) -> None:
        values = allocate_weights(row_count, self._replicas.weights.shape[1])
        step_sizes = np.zeros(row_count, np.float32)
        self._replica = Replica(self._index, values, np.zeros(row_count, np.uint32), step_sizes)
        self._replicas.directory[self._index, [VALUES, STEP_SIZES]] = values.ctypes.data, step_sizes.ctypes.data

    def get_stages_before(self) -> list[Stage]:
        return [*super().get_stages_before(), Stage(load_replica, (self._replica, self._replicas))]

    def get_stages_after(self) -> list[Stage]:
        return [Stage(merge_replicas, (self._replica, self._replicas, self._merge))]

    def grow_buffers(self) -> None:
        super().grow_buffers()
        row_count = self._replicas.directory[self._index, ROW_COUNT] + 1
        if row_count > len(self.weights):
            self._allocate_replica(int(row_count * GROWTH_FACTOR))
            self.weights = self._replica.values
