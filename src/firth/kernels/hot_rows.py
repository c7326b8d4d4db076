"""The stages with which a Hogwild worker trains private copies of the most frequently written rows."""

from typing import NamedTuple

import numpy as np
from numba import float32, uint32

from firth.jit import jit_entry, jit_inline
from firth.kernels import buffers as fields
from firth.kernels.buffers import ABSENT, BatchBuffers, Job, get_batch
from firth.kernels.curvature import ROLE_COUNT, CurvatureSampler, estimate_curvature
from firth.kernels.merge import MergeRule, RowUpdate, add_merged_delta
from firth.kernels.rows import add_scaled, copy_row, prefetch_row

_PREFETCH_DISTANCE = 4  # in rows


class RangeMove(NamedTuple):
    """Maps the rows in [start, start + length) to row + distance, in wrapping uint32 arithmetic."""

    start: np.uint32
    length: np.uint32
    distance: np.uint32


class HotCopies(NamedTuple):
    """One worker's copies. They are scratch rows of the shared matrix, so that kernels address them by row index."""

    rows: np.ndarray  # the shared rows that are copied
    first_copy: int  # the copy of rows[i] is the row first_copy + i
    moves: tuple[RangeMove, RangeMove, RangeMove]  # the same mapping, in a form that stays in registers
    initial_values: np.ndarray  # of `rows`, at the start of the job


class HogwildMerge(NamedTuple):
    rule: MergeRule
    sampler: CurvatureSampler
    step_factors: np.ndarray  # per hot row: its step size in a job, divided by the job's loss × learning rate
    worker_count: int
    overshoot: tuple[float, float]


@jit_inline
def _shift_ranges(rows: np.ndarray, moves: tuple[RangeMove, RangeMove, RangeMove]) -> None:
    for index in range(len(rows)):
        row = rows[index]
        for move in moves:
            row = uint32(row + move.distance) if uint32(rows[index] - move.start) < move.length else row
        rows[index] = row


@jit_entry
def copy_hot_rows(buffers: BatchBuffers, job: Job, weights: np.ndarray, copies: HotCopies) -> None:
    """Refresh the copies, and redirect the batch to them."""
    batch = get_batch(buffers)
    for rows in batch.inputs, batch.target_rows, batch.outputs, batch.documents, batch.positions:
        _shift_ranges(rows, copies.moves)
    if buffers.lengths[fields.INPUT_WRITES] != ABSENT:
        for rows in batch.input_writes, batch.output_writes:
            _shift_ranges(rows, copies.moves)
    stride = weights.shape[1]
    for index in range(len(copies.rows)):
        prefetch_row(weights, copies.rows[min(index + _PREFETCH_DISTANCE, len(copies.rows) - 1)])
        copy_row(copies.initial_values, index * stride, weights, copies.rows[index] * stride, stride)
        copy_row(weights, (copies.first_copy + index) * stride, copies.initial_values, index * stride, stride)


@jit_entry
def merge_hot_rows(
    buffers: BatchBuffers, job: Job, loss: float, weights: np.ndarray, copies: HotCopies, merge: HogwildMerge
) -> None:
    """Add the copies' deltas to the shared rows, as if every other worker were merging a similar delta."""
    for role in range(ROLE_COUNT if len(copies.rows) else 0):
        estimate_curvature(weights, get_batch(buffers), role, merge.sampler, merge.rule.curvature)
    stride = weights.shape[1]
    scaled_loss = loss * (job.learning_rates[0] + job.learning_rates[1]) / 2
    for index in range(len(copies.rows)):
        prefetch_row(weights, copies.rows[min(index + _PREFETCH_DISTANCE, len(copies.rows) - 1)])
        copy = copies.first_copy + index
        add_scaled(weights, copy * stride, float32(-1), copies.initial_values, index * stride, stride)
        step_size = merge.step_factors[index] * scaled_loss
        update = RowUpdate(merge.worker_count * step_size, merge.worker_count * step_size**2, merge.overshoot)
        add_merged_delta(weights, copies.rows[index], weights, copy, update, merge.rule)
