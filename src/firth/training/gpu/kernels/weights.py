"""The weights on the GPU, and how a batch of up to thousands of minibatches updates them concurrently.

All minibatches of a batch read the same weights. They accumulate their deltas in fixed point, where a sum does not
depend on the order of its terms, so a seeded run is deterministic under any scheduling. `apply_deltas` ends the batch.

A frequent row would overshoot, because all its minibatches correct the same error. The sum of the absolute values of
its score gradients, its gradient norm, measures by how much: `apply_deltas` clips the row's update by that norm.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

CHUNK_COLUMNS = tl.constexpr(32)  # columns that a minibatch holds in registers at a time
DELTA_RESOLUTION = tl.constexpr(2.0**-17)  # the value of 1 in the fixed-point deltas
NORM_RESOLUTION = tl.constexpr(2.0**-8)  # the value of 1 in the fixed-point gradient norms
NO_ROW = tl.constexpr(-1)  # masks an entry of a block of row indices


class DeviceWeights(NamedTuple):
    """Tensors on the host side, and pointers inside a kernel."""

    matrix: Any  # float32 (rows, stride)
    deltas: Any  # int32 (rows, stride); zero between batches
    gradient_norms: Any  # int32 (rows,); zero between batches
    learning_rate_scales: Any  # float32 (rows,); 0 for a frozen row


class KernelShape(NamedTuple):
    """The compile-time constants of the kernels."""

    stride: int  # columns of the weights, including padding
    radius: int
    span: int  # tokens in a minibatch: its centers and `radius` on each side. Also its number of negative samples
    row_block_count: int  # blocks of `span` rows that a minibatch updates


@triton.jit
def compute_offsets(rows: tl.tensor, columns: tl.tensor, shape: tl.constexpr) -> tuple[tl.tensor, tl.tensor]:
    """Return the element offsets of `rows` × `columns` in the weights, and the mask of the valid ones."""
    mask = (rows != NO_ROW)[:, None] & (columns < shape.stride)[None, :]
    return rows.to(tl.int64)[:, None] * shape.stride + columns[None, :], mask


@triton.jit
def load_chunk(weights: DeviceWeights, rows: tl.tensor, column: int, shape: tl.constexpr) -> tl.tensor:
    """Load CHUNK_COLUMNS columns of each row, starting at `column`."""
    offsets, mask = compute_offsets(rows, column + tl.arange(0, CHUNK_COLUMNS), shape)
    return tl.load(weights.matrix + offsets, mask, other=0.0)


@triton.jit
def accumulate_norms(weights: DeviceWeights, rows: tl.tensor, norms: tl.tensor, dirty_rows: tl.tensor) -> tl.tensor:
    """Add `norms` to the rows' gradient norms, and return `rows` with NO_ROW where the norm is zero.

    Only the first minibatch to reach a row writes it to `dirty_rows`, so `apply_deltas` visits each row once.
    """
    mask = (rows != NO_ROW) & (norms > 0)
    previous = tl.atomic_add(
        weights.gradient_norms + rows, (norms / NORM_RESOLUTION).to(tl.int32) + 1, mask, sem="relaxed"
    )
    tl.store(dirty_rows + tl.arange(0, rows.shape[0]), tl.where(mask & (previous == 0), rows, NO_ROW))
    return tl.where(mask, rows, NO_ROW)


@triton.jit
def accumulate_deltas(
    weights: DeviceWeights, rows: tl.tensor, column: int, deltas: tl.tensor, shape: tl.constexpr
) -> None:
    offsets, mask = compute_offsets(rows, column + tl.arange(0, CHUNK_COLUMNS), shape)
    tl.atomic_add(weights.deltas + offsets, (deltas * (1 / DELTA_RESOLUTION)).to(tl.int32), mask, sem="relaxed")


@triton.jit
def apply_deltas(
    weights: DeviceWeights,
    dirty_rows: tl.tensor,
    learning_rate: float,
    max_update_norm: float,
    shape: tl.constexpr,
    row_count: tl.constexpr,
    column_count: tl.constexpr,
) -> None:
    """Add the accumulated deltas to `row_count` of the dirty rows, and reset their accumulators."""
    rows = tl.load(dirty_rows + tl.program_id(0) * row_count + tl.arange(0, row_count))
    offsets, mask = compute_offsets(rows, tl.arange(0, column_count), shape)
    norms = tl.load(weights.gradient_norms + rows, rows != NO_ROW, other=0) * NORM_RESOLUTION
    learning_rates = tl.load(weights.learning_rate_scales + rows, rows != NO_ROW, other=0.0) * learning_rate
    deltas = tl.load(weights.deltas + offsets, mask, other=0) * DELTA_RESOLUTION
    vectors = tl.load(weights.matrix + offsets, mask, other=0.0)
    tl.debug_barrier()  # several threads load each norm, and one of them resets it
    tl.store(weights.gradient_norms + rows, 0, rows != NO_ROW)
    tl.store(weights.deltas + offsets, 0, mask)

    deltas *= (learning_rates / tl.maximum(1.0, learning_rates * norms / max_update_norm))[:, None]
    vectors += deltas
    tl.store(weights.matrix + offsets, vectors, mask & (learning_rates > 0)[:, None])
