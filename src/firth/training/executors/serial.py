"""The executor for one worker, which runs on the calling thread."""

from collections.abc import Iterator

import numpy as np

from firth.training.executors.base import Executor
from firth.training.executors.worker import Worker, WorkerLoop
from firth.training.schedule import Schedule
from firth.training.updates.base import LossStats
from firth.training.worker_context import WorkerContext


class SerialExecutor(Executor):
    def __init__(self, context: WorkerContext, weights: np.ndarray, workers: int) -> None:
        super().__init__(context, weights, workers)
        self._worker = Worker(context, weights, context.layout.row_count)
        self._loop: WorkerLoop | None = None

    def train_rounds(self, schedule: Schedule, rounds: range) -> Iterator[LossStats]:
        for queue in self._iter_spans(schedule, rounds):
            self._loop = self._loop or self._worker.compile_loop(queue)
            self._worker.run_jobs(self._loop, queue)
            yield from self._report_span(queue)
