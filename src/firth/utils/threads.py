"""An order-preserving parallel map on a thread pool."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from firth.utils import resources
from firth.utils.validation import validate_int

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 8  # a single producer thread cannot keep more workers busy


def get_thread_count(workers: int | None) -> int:
    """Return the thread count for reading, at most _MAX_THREADS. `workers` None or -1 requests one per core."""
    requested = resources.get_core_count() if workers in (None, -1) else validate_int(workers, "workers", 1)
    return min(requested, _MAX_THREADS)


def ordered_map(
    function: Callable[[Item], Result], jobs: Iterable[Item], threads: int, ahead: int = 0
) -> Iterator[Result]:
    """Yield `function(job)` for each job in order, computed on `threads` threads.

    The calling thread consumes `jobs` lazily, max(threads, ahead) jobs ahead of the results. With one thread or one
    job, it also runs `function`, and no pool is created.
    """
    jobs = iter(jobs)
    first_jobs = list(islice(jobs, min(threads, 2)))
    if len(first_jobs) < 2:
        yield from map(function, chain(first_jobs, jobs))
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for job in chain(first_jobs, jobs):
            pending.append(pool.submit(function, job))
            if len(pending) > max(threads, ahead):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
