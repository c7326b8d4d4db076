"""The stages that all update kernels use to turn a job into a `Batch`. See `kernels.buffers` for the protocol."""

from typing import NamedTuple

import numpy as np

from firth.jit import jit_entry, jit_inline
from firth.jit.simd import BLOCK
from firth.kernels import buffers as fields
from firth.kernels.batch import DOCUMENT
from firth.kernels.buffers import BatchBuffers, Job, get_batch, reserve, reset_buffers
from firth.kernels.windows import CorpusView, WindowShape, find_windows, split_windows

# A minibatch scores all its outputs before updating any, so they must be prefetched during the previous one. A shorter
# distance, in rows, would not hide the memory latency, and a longer one would overflow the L1 cache.
MIN_PREFETCH_DISTANCE = 2 * BLOCK
MAX_PREFETCH_DISTANCE = 8 * BLOCK
OUTPUT_PADDING = 2 * BLOCK  # in addition to the prefetch distance


class MinibatchLayout(NamedTuple):
    windows_per_minibatch: int
    max_outputs: int  # per minibatch
    has_common_outputs: bool  # whether all minibatches share one list of outputs
    target_offset: int  # from a word's input row to its row in `Batch.target_rows`
    position_rows: tuple[int, int]  # the start and stop of the position weights


@jit_entry
def sample_windows(buffers: BatchBuffers, job: Job, corpus: CorpusView, shape: WindowShape) -> None:
    """The first stage: subsample the job's tokens, and draw their windows."""
    reset_buffers(buffers)
    token_count = 0
    for chunk in range(len(job.chunks)):
        token_count += job.chunks[chunk, 1] - job.chunks[chunk, 0]
    reserve(buffers, buffers.inputs, fields.INPUTS, token_count + 2 * shape.radius * len(job.chunks) + 1)
    reserve(buffers, buffers.windows, fields.WINDOWS, token_count + 2 * len(job.chunks) + 1)
    input_count, window_count = find_windows(corpus, job.chunks, job.seed, shape, buffers.inputs, buffers.windows)
    buffers.lengths[fields.INPUTS] = input_count
    buffers.lengths[fields.WINDOWS] = window_count


@jit_entry
def split_wide_windows(buffers: BatchBuffers, job: Job, max_inputs: int) -> None:
    split_count = split_windows(get_batch(buffers).windows, max_inputs, buffers.split_windows)
    reserve(buffers, buffers.split_windows, fields.SPLIT_WINDOWS, split_count)


@jit_entry
def list_window_documents(buffers: BatchBuffers, job: Job) -> None:
    """Fill `Batch.documents` with the document row of each window."""
    windows = get_batch(buffers).windows
    reserve(buffers, buffers.documents, fields.DOCUMENTS, len(windows))
    for window in range(len(windows)):
        buffers.documents[window] = windows[window, DOCUMENT]


@jit_entry
def prepare_minibatches(buffers: BatchBuffers, job: Job, layout: MinibatchLayout) -> None:
    """List the target rows and the position rows, and reserve the arrays for the outputs."""
    batch = get_batch(buffers)
    minibatch_count = -(-len(batch.windows) // layout.windows_per_minibatch)
    prefetch_distance = min(max(layout.max_outputs, MIN_PREFETCH_DISTANCE), MAX_PREFETCH_DISTANCE)
    list_count = 1 if layout.has_common_outputs else minibatch_count
    capacity = layout.max_outputs * list_count + prefetch_distance + OUTPUT_PADDING
    first_position, stop_position = layout.position_rows
    buffers.lengths[fields.PREFETCH_DISTANCE] = prefetch_distance
    reserve(buffers, buffers.bounds, fields.BOUNDS, minibatch_count)
    reserve(buffers, buffers.outputs, fields.OUTPUTS, capacity)
    reserve(buffers, buffers.labels, fields.LABELS, capacity)
    reserve(buffers, buffers.target_rows, fields.TARGET_ROWS, len(batch.inputs))
    reserve(buffers, buffers.positions, fields.POSITIONS, stop_position - first_position)
    for token in range(len(batch.inputs)):
        buffers.target_rows[token] = batch.inputs[token] + layout.target_offset
    for position in range(stop_position - first_position):
        buffers.positions[position] = first_position + position


@jit_inline
def finish_outputs(buffers: BatchBuffers, output_count: int) -> None:
    """End the list of outputs with padding. It consists of valid rows, which are only prefetched."""
    stop = output_count + buffers.lengths[fields.PREFETCH_DISTANCE] + OUTPUT_PADDING if output_count else 0
    for index in range(output_count, stop):
        buffers.outputs[index] = buffers.outputs[0]
    buffers.lengths[fields.OUTPUTS] = stop


@jit_entry
def redirect_frozen_writes(buffers: BatchBuffers, job: Job, frozen: np.ndarray, scratch_row: int) -> None:
    """Make the batch write the updates of the rows in the mask `frozen` to `scratch_row` instead."""
    batch = get_batch(buffers)
    reserve(buffers, buffers.input_writes, fields.INPUT_WRITES, len(batch.inputs))
    reserve(buffers, buffers.output_writes, fields.OUTPUT_WRITES, len(batch.outputs))
    for reads, writes in (batch.inputs, buffers.input_writes), (batch.outputs, buffers.output_writes):
        for index in range(len(reads)):
            writes[index] = scratch_row if frozen[reads[index]] else reads[index]
