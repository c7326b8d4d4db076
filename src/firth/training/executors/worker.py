"""A worker takes jobs from a queue, and plans, trains and merges them without returning to Python."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from firth.jit import jit_entry
from firth.jit.calls import call_address, call_each, get_address, specialize
from firth.jit.threads import fetch_add
from firth.kernels.buffers import (
    BatchBuffers,
    BufferOverflowError,
    Job,
    Stage,
    create_buffers,
    get_batch,
    grow_buffers,
    view_batch,
)
from firth.kernels.weights import allocate_thread_local
from firth.training.schedule import JobTable
from firth.training.worker_context import WorkerContext

NO_JOB = -1
_TRAIN_RESULT = (0.0, 0.0)  # the type of a kernel's (loss, example count)


class JobQueue(NamedTuple):
    """Yields the jobs counter[0], counter[0] + step, ... of `jobs`. Several workers may take from one queue."""

    jobs: JobTable
    results: np.ndarray  # per job: its loss and its example count
    counter: np.ndarray
    step: int


class _Addresses(NamedTuple):
    before: tuple[int, ...]
    train: int
    after: tuple[int, ...]


@jit_entry
def _run_jobs(
    queue: JobQueue,
    current_job: np.ndarray,
    addresses: _Addresses,
    buffers: BatchBuffers,
    weights: np.ndarray,
    before: tuple[tuple[object, ...], ...],
    train: tuple[object, ...],
    after: tuple[tuple[object, ...], ...],
) -> None:
    """Run the jobs of `queue`, beginning with current_job[0] if an exception interrupted it."""
    jobs = queue.jobs
    while True:
        if current_job[0] == NO_JOB:
            current_job[0] = fetch_add(queue.counter, queue.step)
        index = current_job[0]
        if index >= len(jobs.seeds):
            current_job[0] = NO_JOB
            return
        learning_rates = jobs.learning_rates[index, 0], jobs.learning_rates[index, 1]
        chunks = jobs.chunks[jobs.chunk_bounds[index, 0] : jobs.chunk_bounds[index, 1]]
        job = Job(chunks, jobs.seeds[index], learning_rates)
        call_each(addresses.before, (buffers, job), before)
        arguments = weights, get_batch(buffers), train[0], train[1], learning_rates
        loss, example_count = call_address(addresses.train, arguments, _TRAIN_RESULT)
        call_each(addresses.after, (buffers, job, loss), after)
        queue.results[index, 0] = loss
        queue.results[index, 1] = example_count
        current_job[0] = NO_JOB


class Worker:
    """Trains `weights` in place. A subclass adds stages before and after the update kernel, to copy and merge rows."""

    def __init__(self, context: WorkerContext, weights: np.ndarray, scratch_row: int) -> None:
        """`scratch_row` absorbs the updates of frozen rows."""
        self.context = context
        self.weights = weights
        self.buffers = create_buffers()
        self._planning_stages = context.get_planning_stages(scratch_row)
        self._train_arguments = context.kernel.get_params(), context.kernel.create_scratch()
        self._current_job = allocate_thread_local((1,), np.int64)
        self._current_job[0] = NO_JOB

    def get_stages_before(self) -> list[Stage]:
        """Return the stages before the update kernel. They may raise BufferOverflowError, and are then repeated."""
        return self._planning_stages

    def get_stages_after(self) -> list[Stage]:
        """Return the stages after the update kernel. They receive the job's loss before their own arguments."""
        return []

    def grow_buffers(self) -> None:
        self.buffers = grow_buffers(self.buffers)

    def compile_loop(self, queue: JobQueue) -> "WorkerLoop":
        """Compile the stages. The result serves all workers of this class and context, and all queues."""
        job = queue.jobs.get_job(0)
        common = self.buffers, job
        train_arguments = self.weights, view_batch(self.buffers), *self._train_arguments, job.learning_rates
        addresses = _Addresses(
            tuple(get_address(function, common + bound) for function, bound in self.get_stages_before()),
            get_address(self.context.kernel.get_train_function(), train_arguments, _TRAIN_RESULT),
            tuple(get_address(function, (*common, 0.0, *bound)) for function, bound in self.get_stages_after()),
        )
        return WorkerLoop(specialize(_run_jobs, self._get_loop_arguments(queue, addresses)), addresses)

    def run_jobs(self, loop: "WorkerLoop", queue: JobQueue) -> None:
        """Run jobs until `queue` is empty."""
        while True:
            try:
                loop.function(*self._get_loop_arguments(queue, loop.addresses))
                break
            except BufferOverflowError:
                self.grow_buffers()
        self.context.release_corpus_pages()

    def _get_loop_arguments(self, queue: JobQueue, addresses: _Addresses) -> tuple[object, ...]:
        before = tuple(stage.arguments for stage in self.get_stages_before())
        after = tuple(stage.arguments for stage in self.get_stages_after())
        return queue, self._current_job, addresses, self.buffers, self.weights, before, self._train_arguments, after


class WorkerLoop(NamedTuple):
    function: Callable[..., object]
    addresses: _Addresses
