"""Each architecture's kernel, and the block sizes and compiler options that it is launched with."""

import triton

from firth.training.gpu.kernels.positional import train_positional
from firth.training.gpu.kernels.weights import KernelShape
from firth.training.gpu.kernels.word2vec import train_cbow, train_skipgram

KERNELS = {"skipgram": train_skipgram, "cbow": train_cbow, "positional": train_positional}
MIN_CENTERS = 16  # in a span
APPLY_BLOCK_SIZE = 2048  # weights that one program of `apply_deltas` updates
COMPILER_OPTIONS = {"num_warps": 4, "enable_fp_fusion": True}  # Triton 3.10 turns fused multiply-add off by default
TRAIN_OPTIONS = COMPILER_OPTIONS | {"num_stages": 2}


def compute_kernel_shape(architecture: str, stride: int, radius: int) -> KernelShape:
    span = triton.next_power_of_2(2 * radius + MIN_CENTERS)
    row_block_count = 4 if architecture == "positional" else 3  # inputs, positives, negatives and position weights
    return KernelShape(stride, radius, span, row_block_count)


def compute_apply_block(shape: KernelShape) -> tuple[int, int]:
    """Return the `row_count` and `column_count` of `apply_deltas`."""
    column_count = triton.next_power_of_2(shape.stride)
    row_count = min(shape.span, max(1, APPLY_BLOCK_SIZE // column_count))
    return row_count, column_count
