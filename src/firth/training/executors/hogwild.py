"""Hogwild: threads update the shared weights without locks or barriers, as in the original word2vec.

Frequently written ("hot") rows would bounce between the cores' caches. Each worker therefore trains private copies of
them, and merges its deltas after each job. The merge is lock-free too, because many workers would contend for a lock.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from queue import SimpleQueue

import numpy as np

from firth.kernels.buffers import Job, Stage
from firth.kernels.hot_rows import HogwildMerge, HotCopies, RangeMove, copy_hot_rows, merge_hot_rows
from firth.kernels.weights import allocate_weights
from firth.training.executors import merging
from firth.training.executors.base import Executor
from firth.training.executors.worker import JobQueue, Worker, WorkerLoop
from firth.training.schedule import Schedule
from firth.training.updates.base import LossStats
from firth.training.worker_context import WorkerContext

MIN_HOT_WRITES = 12  # per job. A merge damps the deltas, so a less frequent row trains better in shared memory
WRITES_PER_INPUT = 4  # approximate, per token. An output row is written once per access
MIN_COST_FOR_COPIES = 2e4  # in units of `WorkerContext.cost`: a job under a millisecond gains nothing from copies
MAX_SAMPLE_TOKENS = 250_000  # enough to estimate the hot rows' access counts, and sampled in a few milliseconds
MAX_HOT_ELEMENTS = 1 << 20  # per worker, for input rows and again for output rows. More would not fit in its cache
QUEUED_SPANS = 1  # submitted in advance, so that no worker waits for a slower one


class HogwildExecutor(Executor):
    def __init__(self, context: WorkerContext, weights: np.ndarray, workers: int) -> None:
        super().__init__(context, weights, workers)
        self._pool = ThreadPoolExecutor(workers, "firth")
        self._pending_spans: deque[tuple[JobQueue, list[Future[None]]]] = deque()
        self._idle_workers: SimpleQueue[Worker] = SimpleQueue()
        self._loop: WorkerLoop | None = None

    @classmethod
    def count_scratch_rows(cls, context: WorkerContext, workers: int) -> int:
        """Each worker has one row that absorbs the updates of frozen rows, followed by its copies of the hot rows."""
        return workers * (1 + 2 * _compute_max_hot_rows(context) + context.layout.position_count)

    def train_rounds(self, schedule: Schedule, rounds: range) -> Iterator[LossStats]:
        for queue in self._iter_spans(schedule, rounds):
            self._loop = self._loop or self._create_workers(queue)
            futures = [self._pool.submit(self._run_jobs, self._loop, queue) for _ in range(self.workers)]
            self._pending_spans.append((queue, futures))
            if len(self._pending_spans) > QUEUED_SPANS:
                yield from self._finish_oldest_span()
        while self._pending_spans:
            yield from self._finish_oldest_span()

    def _create_workers(self, first_span: JobQueue) -> WorkerLoop:
        hot_rows = HotRows(self.context, [first_span.jobs.get_job(index) for index in range(self.workers)])
        workers = [HogwildWorker(self, index, hot_rows) for index in range(self.workers)]
        for worker in workers:
            self._idle_workers.put(worker)
        return workers[0].compile_loop(first_span)

    def _run_jobs(self, loop: WorkerLoop, queue: JobQueue) -> None:
        worker = self._idle_workers.get()
        try:
            worker.run_jobs(loop, queue)
        finally:
            self._idle_workers.put(worker)

    def _finish_oldest_span(self) -> Iterator[LossStats]:
        queue, futures = self._pending_spans[0]
        for future in futures:
            future.result()
        self._pending_spans.popleft()
        return self._report_span(queue)

    def synchronize(self) -> None:
        wait([future for _, futures in self._pending_spans for future in futures])

    def close(self) -> None:
        for queue, _ in self._pending_spans:
            queue.counter[0] = len(queue.results)  # so that each worker stops after its current job
        self._pool.shutdown(cancel_futures=True)


def _compute_max_hot_rows(context: WorkerContext) -> int:
    return min(context.layout.word_count, MAX_HOT_ELEMENTS // context.layout.column_count)


class HotRows:
    """The rows that each worker copies. Rows are in order of frequency, so they form three `ranges`.

    These are a prefix of the input rows, a prefix of the output rows, and all position weights.
    """

    def __init__(self, context: WorkerContext, jobs: list[Job]) -> None:
        # Sample a whole round. One job could miss a hot row, whose deltas would then be summed undamped, and diverge.
        layout = context.layout
        round_tokens = sum(job.token_count for job in jobs)
        chunks = np.concatenate([job.chunks for job in jobs])
        sample_job = jobs[0]._replace(chunks=chunks[:: 1 + round_tokens // MAX_SAMPLE_TOKENS].copy())
        batch = context.sample_batch(sample_job)
        accessed_rows = np.concatenate([batch.inputs, batch.target_rows, batch.outputs, batch.documents])
        fractions = merging.compute_access_fractions(context, np.bincount(accessed_rows, minlength=layout.row_count))

        sample_to_job_scale = round_tokens / max(1, sample_job.token_count) / len(jobs)
        input_writes = WRITES_PER_INPUT * len(batch.inputs)
        output_writes = (batch.bounds[:, 1] - batch.bounds[:, 0]).sum()
        job_cost = round_tokens / len(jobs) * context.cost
        max_rows = _compute_max_hot_rows(context) if job_cost >= MIN_COST_FOR_COPIES else 0

        self.ranges = []
        for region, sample_writes in (layout.inputs, input_writes), (layout.outputs, output_writes):
            writes_per_job = fractions[region][:max_rows] * sample_writes * sample_to_job_scale
            hot_count = np.count_nonzero(writes_per_job >= MIN_HOT_WRITES)
            self.ranges.append(range(region.start, region.start + hot_count))
        self.ranges.append(range(layout.row_count)[layout.positions] if max_rows else range(0))
        self.rows = np.concatenate([np.arange(rows.start, rows.stop, dtype=np.uint32) for rows in self.ranges])
        self.step_factors = fractions[self.rows] * np.float32(merging.compute_curvature_factor(context))


class HogwildWorker(Worker):
    def __init__(self, executor: HogwildExecutor, index: int, hot_rows: HotRows) -> None:
        context = executor.context
        scratch_row = context.layout.row_count + HogwildExecutor.count_scratch_rows(context, index)
        super().__init__(context, executor.weights, scratch_row)
        copy_starts = scratch_row + 1 + np.cumsum([0, *map(len, hot_rows.ranges)])
        input_move, output_move, position_move = (
            RangeMove(np.uint32(rows.start), np.uint32(len(rows)), np.uint32(copy_start - rows.start))
            for rows, copy_start in zip(hot_rows.ranges, copy_starts[:-1], strict=True)
        )
        initial_values = allocate_weights(len(hot_rows.rows), context.layout.column_count)
        self._copies = HotCopies(
            hot_rows.rows, scratch_row + 1, (input_move, output_move, position_move), initial_values
        )
        self._merge = HogwildMerge(
            merging.create_merge_rule(context),
            merging.create_curvature_sampler(context),
            hot_rows.step_factors,
            executor.workers,
            merging.OVERSHOOT,
        )

    def get_stages_before(self) -> list[Stage]:
        return [*super().get_stages_before(), Stage(copy_hot_rows, (self.weights, self._copies))]

    def get_stages_after(self) -> list[Stage]:
        return [Stage(merge_hot_rows, (self.weights, self._copies, self._merge))]
