"""Exact counting of more distinct integers than fit in memory, by an external merge sort.

Each batch is sorted, counted and appended to disk as a run. The runs are then merged, one range of values at a time.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from firth.corpus.compiled.sorting import DIGIT_BITS, sort_by_digit
from firth.corpus.spool import SpooledArray
from firth.utils.threads import ordered_map

ValueCounts = tuple[np.ndarray, np.ndarray]  # distinct values in ascending order, and the count of each

RUN_LENGTH = 1 << 20  # the number of values that one thread sorts or merges at a time; it sets the memory budget
INDEX_STRIDE = 1 << 10


class _SortedRun(NamedTuple):
    start: int  # its index range in the spooled arrays
    stop: int
    sparse_index: np.ndarray  # every INDEX_STRIDE-th value, kept in memory to locate a range of values on disk


class ExternalCounter:
    """Counts nonnegative int64 values."""

    def __init__(self, thread_count: int) -> None:
        self._thread_count = thread_count
        self._values = SpooledArray(np.int64)
        self._counts = SpooledArray(np.uint32)
        self._runs: list[_SortedRun] = []

    def add_blocks(self, get_values: Callable[[list[np.ndarray]], np.ndarray], blocks: Iterable[np.ndarray]) -> None:
        """Count `get_values(batch)` for each batch of `blocks`. `get_values` runs on the worker threads."""
        results = ordered_map(lambda batch: _count_values(get_values(batch)), _iter_batches(blocks), self._thread_count)
        for values, counts in results:
            start = len(self._values)
            self._values.append(values)
            self._counts.append(counts)
            self._runs.append(_SortedRun(start, len(self._values), values[::INDEX_STRIDE].copy()))

    def iter_counts(self, min_count: int) -> Iterator[ValueCounts]:
        """Yield the values that were added at least `min_count` times, in ascending chunks."""
        samples = np.sort(np.concatenate([run.sparse_index for run in self._runs]))
        # Each range reads from every run, so many runs need wide ranges. With few runs, narrow ranges stay in cache.
        samples_per_range = int(np.clip(4 * len(self._runs), 1, RUN_LENGTH // INDEX_STRIDE))
        bounds = np.unique([0, *samples[::samples_per_range], np.iinfo(np.int64).max])
        ranges = ([self._read_range(run, low, high) for run in self._runs] for low, high in pairwise(bounds))
        return ordered_map(lambda chunks: _merge_counts(chunks, min_count), ranges, self._thread_count)

    def _read_range(self, run: _SortedRun, low: int, high: int) -> ValueCounts:
        """Read the values of `run` that lie in [low, high)."""
        first_page, last_page = run.sparse_index.searchsorted((low, high))
        start = run.start + max(0, first_page - 1) * INDEX_STRIDE
        stop = min(run.stop, run.start + last_page * INDEX_STRIDE)
        values = self._values.read(start, stop)
        first, last = values.searchsorted((low, high))
        return values[first:last].copy(), self._counts.read(start + first, start + last)


def _iter_batches(blocks: Iterable[np.ndarray]) -> Iterator[list[np.ndarray]]:
    """Group blocks into lists of about RUN_LENGTH elements."""
    batch: list[np.ndarray] = []
    for block in blocks:
        if sum(map(len, batch)) >= RUN_LENGTH:
            yield batch
            batch = []
        batch.append(block)
    yield batch


def _count_values(values: np.ndarray) -> ValueCounts:
    """Radix-sort `values`, overwriting them, and run-length encode the result."""
    scratch = np.empty_like(values)
    for shift in range(0, int(values.max(initial=0)).bit_length(), DIGIT_BITS):
        sort_by_digit(values, shift, np.zeros(1 << DIGIT_BITS, np.uint32), scratch)
        values, scratch = scratch, values
    starts = _find_group_starts(values)
    return values[starts], np.diff(starts, append=len(values)).astype(np.uint32)


def _merge_counts(chunks: list[ValueCounts], min_count: int) -> ValueCounts:
    """Sum the counts of equal values, and drop the values whose total is below `min_count`."""
    values = np.concatenate([chunk_values for chunk_values, _ in chunks])
    counts = np.concatenate([chunk_counts for _, chunk_counts in chunks])
    order = values.argsort(kind="stable")  # timsort, which merges presorted runs quickly
    values = values[order]
    starts = _find_group_starts(values)
    totals = np.add.reduceat(counts[order], starts, dtype=np.int64)
    frequent = np.flatnonzero(totals >= min_count)
    return values[starts[frequent]], totals[frequent]


def _find_group_starts(sorted_values: np.ndarray) -> np.ndarray:
    """Return the index of the first occurrence of each distinct value."""
    is_start = np.ones(len(sorted_values), bool)
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=is_start[1:])
    return np.flatnonzero(is_start)
