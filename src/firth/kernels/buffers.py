"""The arrays in which a worker builds each job's `Batch`, and the stages that build it.

Compiled code cannot allocate. A stage therefore reserves each array before it writes to it. If the array is too short,
the stage raises BufferOverflowError, and the caller grows the arrays and repeats the job's stages.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from firth.jit import jit_inline
from firth.kernels.batch import COLUMNS, Batch

GROWTH_FACTOR = 1.25  # relative to the length that overflowed, because the jobs of a run are similar in size
ABSENT = -1  # the length of an optional array that no stage has written


class BufferOverflowError(Exception):
    """A stage needs a longer array than the worker has allocated."""


class Job(NamedTuple):
    """The text that one worker trains in one round."""

    chunks: np.ndarray  # shape (chunks, 2): the start and stop token offset of each chunk
    seed: int
    learning_rates: tuple[float, float]  # at the start and at the end of the job

    @property
    def token_count(self) -> int:
        return int((self.chunks[:, 1] - self.chunks[:, 0]).sum())


class Stage(NamedTuple):
    """One step of a job: the `jit_entry` function is called as function(buffers, job, *arguments)."""

    function: Callable[..., None]
    arguments: tuple[object, ...] = ()


class BatchBuffers(NamedTuple):
    """Storage for the fields of `Batch` with the same names. The constants below index the fields and `lengths`."""

    windows: np.ndarray
    split_windows: np.ndarray  # optional; it replaces `windows`
    bounds: np.ndarray
    inputs: np.ndarray
    target_rows: np.ndarray
    outputs: np.ndarray
    labels: np.ndarray
    documents: np.ndarray
    positions: np.ndarray
    input_writes: np.ndarray  # optional, like `output_writes`; without them, the rows that are read are also written
    output_writes: np.ndarray
    dropout_mask: np.ndarray
    workspace: np.ndarray  # for the stages that list the outputs
    lengths: np.ndarray  # the length in use of each array above, followed by `Batch.prefetch_distance`


(
    WINDOWS,
    SPLIT_WINDOWS,
    BOUNDS,
    INPUTS,
    TARGET_ROWS,
    OUTPUTS,
    LABELS,
    DOCUMENTS,
    POSITIONS,
    INPUT_WRITES,
    OUTPUT_WRITES,
    DROPOUT_MASK,
    WORKSPACE,
    PREFETCH_DISTANCE,
) = range(len(BatchBuffers._fields))


def create_buffers() -> BatchBuffers:
    """Return buffers whose arrays are all empty."""
    rows = np.zeros(0, np.uint32)
    windows = np.zeros((0, len(COLUMNS)), np.uint32)
    return BatchBuffers(*[rows] * len(BatchBuffers._fields))._replace(
        windows=windows,
        split_windows=windows,
        bounds=np.zeros((0, 2), np.uint32),
        labels=np.zeros(0, np.float32),
        dropout_mask=np.zeros(0, np.uint8),
        lengths=np.zeros(len(BatchBuffers._fields), np.int64),
    )


def grow_buffers(buffers: BatchBuffers) -> BatchBuffers:
    """Replace each array that is shorter than its reserved length."""
    arrays = list(buffers)
    for field, length in enumerate(buffers.lengths[:PREFETCH_DISTANCE].tolist()):
        array = arrays[field]
        if length > len(array):
            arrays[field] = np.zeros((int(length * GROWTH_FACTOR), *array.shape[1:]), array.dtype)
    return BatchBuffers(*arrays)


@jit_inline
def reset_buffers(buffers: BatchBuffers) -> None:
    for field in range(len(buffers.lengths)):
        buffers.lengths[field] = 0
    for field in SPLIT_WINDOWS, INPUT_WRITES, OUTPUT_WRITES:
        buffers.lengths[field] = ABSENT


@jit_inline
def reserve(buffers: BatchBuffers, array: np.ndarray, field: int, length: int) -> None:
    """Set the length in use of `array`, which is buffers[field], or raise BufferOverflowError."""
    buffers.lengths[field] = length
    if length > len(array):
        raise BufferOverflowError


def view_batch(buffers: BatchBuffers) -> Batch:
    """Return the parts of the arrays that are in use."""
    lengths = buffers.lengths
    is_split = lengths[SPLIT_WINDOWS] != ABSENT
    has_writes = lengths[INPUT_WRITES] != ABSENT
    return Batch(
        (buffers.split_windows if is_split else buffers.windows)[: lengths[SPLIT_WINDOWS if is_split else WINDOWS]],
        buffers.bounds[: lengths[BOUNDS]],
        buffers.inputs[: lengths[INPUTS]],
        buffers.target_rows[: lengths[TARGET_ROWS]],
        buffers.outputs[: lengths[OUTPUTS]],
        buffers.labels[: lengths[LABELS]],
        buffers.documents[: lengths[DOCUMENTS]],
        buffers.positions[: lengths[POSITIONS]],
        (buffers.input_writes if has_writes else buffers.inputs)[: lengths[INPUTS]],
        (buffers.output_writes if has_writes else buffers.outputs)[: lengths[OUTPUTS]],
        lengths[PREFETCH_DISTANCE],
        buffers.dropout_mask[: lengths[DROPOUT_MASK]],
    )


get_batch = jit_inline(view_batch)
