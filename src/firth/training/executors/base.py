"""The interface of executors, and the division of a run into spans of rounds between two progress reports."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from firth.training.executors.worker import JobQueue
from firth.training.schedule import Schedule
from firth.training.updates.base import LossStats
from firth.training.worker_context import WorkerContext
from firth.utils import resources

MAX_SPAN_COST = 1.5e6  # per core, in the unit of `WorkerContext.cost`: 0.1 s, for which Ctrl-C may have to wait


class Executor(ABC):
    """Trains `weights` in place."""

    can_pause = True
    """Whether a checkpoint taken after the last yielded round could be resumed."""

    def __init__(self, context: WorkerContext, weights: np.ndarray, workers: int) -> None:
        self.context = context
        self.weights = weights
        self.workers = workers

    @classmethod
    def count_scratch_rows(cls, context: WorkerContext, workers: int) -> int:
        """Return how many rows `weights` needs after the model's. Updates to frozen rows are redirected to one."""
        return 1

    @classmethod
    def estimate_extra_bytes(cls, context: WorkerContext, workers: int) -> int:
        """Return the memory outside `weights` that grows with the model."""
        return 0

    @abstractmethod
    def train_rounds(self, schedule: Schedule, rounds: range) -> Iterator[LossStats]:
        """Train `rounds` of `schedule`, and yield the loss of each. Calls may be repeated."""

    def synchronize(self) -> None:  # noqa: B027
        """Wait for all pending writes to `weights`, which then stay constant until the next round is requested."""

    def close(self) -> None:  # noqa: B027
        """Stop the worker threads."""

    def _iter_spans(self, schedule: Schedule, rounds: range) -> Iterator[JobQueue]:
        """Yield a queue with the jobs of each span: the rounds that the workers train without returning to Python."""
        round_cost = self.context.cost * len(self.context.corpus.ids) / schedule.rounds_per_epoch
        core_count = min(self.workers, resources.get_core_count())
        for jobs in schedule.iter_job_tables(rounds, max(1, int(MAX_SPAN_COST * core_count / round_cost))):
            yield JobQueue(jobs, np.zeros((len(jobs.seeds), 2)), np.zeros(1, np.int64), 1)

    def _report_span(self, queue: JobQueue) -> Iterator[LossStats]:
        """Yield the loss of each round of a finished span. Only after the last do the weights match the count."""
        columns = np.column_stack([queue.results, queue.jobs.token_counts])
        totals = columns.reshape(-1, self.workers, columns.shape[1]).sum(axis=1).tolist()
        for number, (loss, example_count, token_count) in enumerate(totals, 1):
            self.can_pause = number == len(totals)
            yield LossStats(loss, example_count, int(token_count))
