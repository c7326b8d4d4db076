"""The stages of synchronous training: each worker trains a replica of the rows that its job accesses, and all merge.

The shared weights are constant while the replicas train. Each worker then merges one range of rows from all replicas,
in a fixed order, so the result does not depend on timing. A row that only one replica has is simply copied back.

A replica stores its rows in ascending order. Its row set is a bitmap with one 64-bit mask per block of 64 rows.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int64, uint64

from firth.jit import jit_entry, jit_inline
from firth.jit.simd import LANES, count_bits, disable_unroll, find_lowest_bit, load, store, view_matrix
from firth.jit.threads import Barrier, wait_at_barrier
from firth.kernels import buffers as fields
from firth.kernels.buffers import ABSENT, BatchBuffers, BufferOverflowError, Job, get_batch
from firth.kernels.curvature import ROLE_COUNT, CurvatureSampler, estimate_curvature
from firth.kernels.merge import MergeRule, RowUpdate, add_merged_delta
from firth.kernels.rows import copy_row, prefetch_row_to_l2, zero_row

BLOCK_SHIFT = 6
BLOCK_ROWS = 1 << BLOCK_SHIFT
MASK, RANK = range(2)  # the columns of a row set: a block's mask, and the number of rows in the earlier blocks
VALUES, STEP_SIZES, ROW_COUNT = range(3)  # the columns of `Replicas.directory`
_PREFETCH_DISTANCE = 8  # in rows


class Replica(NamedTuple):
    """One worker's private arrays."""

    worker: int
    values: np.ndarray  # the copied rows, followed by one that absorbs the updates of frozen rows
    rows: np.ndarray  # the shared row of each copy
    step_sizes: np.ndarray  # per copy: first its access count, and after training its step size


class Replicas(NamedTuple):
    """The state that all workers share."""

    weights: np.ndarray
    row_sets: np.ndarray  # shape (workers, blocks + 1, 2). The last block is empty, so its RANK is the row count
    directory: np.ndarray  # per worker: the addresses of its `values` and `step_sizes`, and its row count
    barrier: Barrier


class SynchronousMerge(NamedTuple):
    rule: MergeRule  # shared by all workers
    sampler: CurvatureSampler
    curvature_factor: float  # a job's total step size, divided by its loss × learning rate
    position_fractions: np.ndarray  # per position row: its fraction of that total
    overshoot: tuple[float, float]
    delta_sums: np.ndarray  # scratch for one block, which is zero between blocks
    step_sums: np.ndarray  # likewise, shape (BLOCK_ROWS, 2): the sums of the step sizes and of their squares


@jit_inline
def _get_rank(row_set: np.ndarray, row: int) -> int:
    """Return the number of rows in `row_set` that are below `row`: the index of its copy, if it has one."""
    block = uint64(row) >> uint64(BLOCK_SHIFT)
    return row_set[block, RANK] + count_bits(row_set[block, MASK] & ~(-1 << (int64(row) & BLOCK_ROWS - 1)))


@jit_entry
def load_replica(buffers: BatchBuffers, job: Job, replica: Replica, replicas: Replicas) -> None:
    """Copy the rows that the batch accesses to the replica, and renumber the batch's rows to index it."""
    batch = get_batch(buffers)
    row_arrays = batch.inputs, batch.target_rows, batch.outputs, batch.documents, batch.positions
    row_set = replicas.row_sets[replica.worker]
    for block in range(len(row_set)):
        row_set[block, MASK] = 0
    for rows in row_arrays:
        for index in range(len(rows)):
            row_set[uint64(rows[index]) >> uint64(BLOCK_SHIFT), MASK] |= 1 << (int64(rows[index]) & BLOCK_ROWS - 1)
    row_count = 0
    for block in range(len(row_set)):
        row_set[block, RANK] = row_count
        row_count += count_bits(row_set[block, MASK])
    replicas.directory[replica.worker, ROW_COUNT] = row_count
    if row_count >= len(replica.rows):
        raise BufferOverflowError

    for block in range(len(row_set)):
        mask = row_set[block, MASK]
        for copy in range(row_set[block, RANK], row_set[block, RANK] + count_bits(mask)):
            replica.rows[uint64(copy)] = block * BLOCK_ROWS + find_lowest_bit(mask)
            mask &= mask - 1
    stride = replica.values.shape[1]
    for copy in range(row_count):
        prefetch_row_to_l2(replicas.weights, replica.rows[min(copy + _PREFETCH_DISTANCE, row_count - 1)])
        prefetch_row_to_l2(replica.values, copy + _PREFETCH_DISTANCE)
        copy_row(replica.values, copy * stride, replicas.weights, replica.rows[copy] * stride, stride)
        replica.step_sizes[copy] = 0
    zero_row(replica.values, row_count * stride, stride)

    if buffers.lengths[fields.INPUT_WRITES] != ABSENT:
        for reads, writes in (batch.inputs, batch.input_writes), (batch.outputs, batch.output_writes):
            for index in range(len(writes)):
                writes[index] = _get_rank(row_set, reads[index]) if writes[index] == reads[index] else row_count
    for rows in row_arrays:
        for index in range(len(rows)):
            copy = _get_rank(row_set, rows[index])
            rows[index] = copy
            replica.step_sizes[uint64(copy)] += float32(1)


@jit_inline
def _compute_step_sizes(replica: Replica, row_set: np.ndarray, merge: SynchronousMerge, total: float) -> None:
    """Divide the job's `total` step size among the input rows by their access counts, and among the output rows."""
    step_sizes = replica.step_sizes
    first_output = _get_rank(row_set, merge.rule.role_bounds[0])
    first_position = _get_rank(row_set, merge.rule.role_bounds[1])
    input_accesses = output_accesses = 0.0
    for copy in range(row_set[-1, RANK]):
        if first_output <= copy < first_position:
            output_accesses += step_sizes[copy]
        else:
            input_accesses += step_sizes[copy]
    input_factor = total / max(1, input_accesses)
    output_factor = total / max(1, output_accesses)
    for copy in range(row_set[-1, RANK]):
        step_sizes[copy] *= output_factor if first_output <= copy < first_position else input_factor
    for position in range(len(merge.position_fractions)):
        step_sizes[first_position + position] = total * merge.position_fractions[position]


@jit_inline
def _find_partition_start(row_set: np.ndarray, partition: int, partition_count: int) -> int:
    """Return the first block of `partition`. The partitions have about equally many rows of `row_set`."""
    if partition == partition_count:
        return len(row_set) - 1
    rank = row_set[-1, RANK] * partition // partition_count
    low = 0
    high = len(row_set) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if row_set[middle, RANK] < rank else (low, middle)
    return low


@jit_inline
def _find_conflicts(replicas: Replicas, block: int) -> int:
    """Return the mask of the rows of `block` that several replicas have, and prefetch all that any replica has."""
    accessed = conflicts = 0
    for worker in range(len(replicas.row_sets)):
        mask = replicas.row_sets[worker, block, MASK]
        conflicts |= accessed & mask
        accessed |= mask
    while accessed:
        prefetch_row_to_l2(replicas.weights, block * BLOCK_ROWS + find_lowest_bit(accessed))
        accessed &= accessed - 1
    return conflicts


@jit_inline
def _merge_block(replicas: Replicas, block: int, conflicts: int, merge: SynchronousMerge) -> None:
    weights = replicas.weights
    stride = weights.shape[1]
    for worker in range(len(replicas.row_sets)):
        mask = replicas.row_sets[worker, block, MASK]
        copy = replicas.row_sets[worker, block, RANK]
        row_count = replicas.directory[worker, ROW_COUNT]
        values = view_matrix(replicas.directory[worker, VALUES], (row_count, stride))
        step_sizes = view_matrix(replicas.directory[worker, STEP_SIZES], (row_count, 1))
        while mask:
            bit = find_lowest_bit(mask)
            row_offset = (block * BLOCK_ROWS + bit) * stride
            prefetch_row_to_l2(values, copy + _PREFETCH_DISTANCE)
            if conflicts >> bit & 1:
                for column in range(0, stride, LANES):
                    disable_unroll()
                    delta = load(values, copy * stride + column) - load(weights, row_offset + column)
                    store(
                        merge.delta_sums, bit * stride + column, load(merge.delta_sums, bit * stride + column) + delta
                    )
                step_size = step_sizes[uint64(copy), 0]
                merge.step_sums[uint64(bit), 0] += step_size
                merge.step_sums[uint64(bit), 1] += step_size * step_size
            else:
                copy_row(weights, row_offset, values, copy * stride, stride)
            mask &= mask - 1
            copy += 1
    while conflicts:
        bit = find_lowest_bit(conflicts)
        update = RowUpdate(merge.step_sums[bit, 0], merge.step_sums[bit, 1], merge.overshoot)
        add_merged_delta(weights, block * BLOCK_ROWS + bit, merge.delta_sums, bit, update, merge.rule)
        zero_row(merge.delta_sums, bit * stride, stride)
        merge.step_sums[bit, 0] = merge.step_sums[bit, 1] = 0
        conflicts &= conflicts - 1


@jit_entry
def merge_replicas(
    buffers: BatchBuffers, job: Job, loss: float, replica: Replica, replicas: Replicas, merge: SynchronousMerge
) -> None:
    """Wait for all replicas, merge this worker's partition of the rows, and wait for the other partitions."""
    worker = replica.worker
    worker_count = len(replicas.row_sets)
    total_step_size = merge.curvature_factor * loss * (job.learning_rates[0] + job.learning_rates[1]) / 2
    _compute_step_sizes(replica, replicas.row_sets[worker], merge, total_step_size)
    for role in range(worker, ROLE_COUNT, worker_count):
        estimate_curvature(replica.values, get_batch(buffers), role, merge.sampler, merge.rule.curvature)
    wait_at_barrier(replicas.barrier, worker)

    start = _find_partition_start(replicas.row_sets[0], worker, worker_count)
    stop = _find_partition_start(replicas.row_sets[0], worker + 1, worker_count)
    conflicts = _find_conflicts(replicas, start)
    for block in range(start, stop):
        next_conflicts = _find_conflicts(replicas, block + 1)  # one block ahead, for its prefetches
        _merge_block(replicas, block, conflicts, merge)
        conflicts = next_conflicts
    wait_at_barrier(replicas.barrier, worker)
