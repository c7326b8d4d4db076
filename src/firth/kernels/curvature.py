"""Estimating the directions in which the loss curves most, which limit how far a merge may move a row.

A score is linear in each row that it depends on. The Hessian for that row is therefore proportional to the mean of
x·xᵀ, where x = ∂score/∂row. With an output row c, a context word w, its position weights d, and the model's input h:

    role of the row    x
    INPUT_ROLE         c, or d ⊙ c with position weights
    OUTPUT_ROLE        h: an input row, or the mean of w or of d ⊙ w over a window
    POSITION_ROLE      (the mean of w over a window) ⊙ c

In CBOW, each of the n words of a window receives the full gradient of their mean. If all frequent words move in the
same direction, the mean therefore moves n times as far as one word's Hessian predicts. That joint movement is the first
to become unstable, so the eigenvalues of the input rows are multiplied by n.
"""

from typing import NamedTuple

import numpy as np
from numba import float32, int64

from firth.jit import jit_entry, jit_inline
from firth.jit.random import scale_to_range
from firth.jit.simd import LANES, disable_unroll, load, store
from firth.kernels.batch import CENTER, Batch
from firth.kernels.rows import add_scaled, copy_row, dot, normalize_row, zero_row
from firth.kernels.tile import get_context_range

INPUT_ROLE, OUTPUT_ROLE, POSITION_ROLE = ROLES = range(3)
ROLE_COUNT = len(ROLES)
DIRECTIONS = 2  # directions of highest curvature that are scaled separately
SAMPLE_SIZE = 128  # vectors x per role
POWER_ITERATIONS = 4  # rough eigenvectors are sufficient
UNKNOWN_EIGENVALUE = 1e6  # for an empty batch. It makes a merge average the deltas, which is always stable


class Curvature(NamedTuple):
    directions: np.ndarray  # DIRECTIONS + 1 unit vectors per role
    eigenvalues: np.ndarray  # shape (roles, DIRECTIONS + 1); the last one is used for all remaining directions


class CurvatureSampler(NamedTuple):
    averages_inputs: bool  # whether h is the mean over a window
    constant_column: int  # the column that is constant in input rows (the NCE bias input), or -1
    inputs_per_score: float
    samples: np.ndarray  # scratch: SAMPLE_SIZE rows for the vectors x, and one for intermediate results


@jit_inline
def _pick_index(sample_index: int, length: int) -> int:
    """Pick an index by golden-ratio hashing. A fixed stride could hit the same slot of every minibatch."""
    return scale_to_range(sample_index * 0x9E3779B9 % 2**32, length)


@jit_inline
def _multiply_row(target: np.ndarray, target_offset: int, weights: np.ndarray, row: int) -> None:
    for column in range(0, weights.shape[1], LANES):
        disable_unroll()
        product = load(target, target_offset + column) * load(weights, row * weights.shape[1] + column)
        store(target, target_offset + column, product)


@jit_inline
def _get_position_row(batch: Batch, window: int, token: int) -> int:
    distance = int64(token) - int64(batch.windows[window, CENTER])
    return batch.positions[len(batch.positions) // 2 + distance - (distance > 0)]


@jit_inline
def _write_sample(weights: np.ndarray, batch: Batch, role: int, sampler: CurvatureSampler, index: int) -> None:
    """Write one vector x of the module docstring to samples[index]."""
    samples = sampler.samples
    stride = weights.shape[1]
    offset = index * stride
    output_row = batch.outputs[_pick_index(index, batch.bounds[-1, 1])]
    window = _pick_index(3 * index, len(batch.windows))
    first, skipped, count = get_context_range(batch, window)
    if role == INPUT_ROLE:
        copy_row(samples, offset, weights, output_row * stride, stride)
        if len(batch.positions):
            token = first + index % count
            _multiply_row(samples, offset, weights, _get_position_row(batch, window, token + (token >= skipped)))
        if sampler.constant_column >= 0:
            samples[index, sampler.constant_column] = 0
    elif sampler.averages_inputs:
        term = SAMPLE_SIZE * stride
        zero_row(samples, offset, stride)
        for context_index in range(first, first + count):
            token = context_index + (context_index >= skipped)
            copy_row(samples, term, weights, batch.inputs[token] * stride, stride)
            if len(batch.positions):
                factor_row = output_row if role == POSITION_ROLE else _get_position_row(batch, window, token)
                _multiply_row(samples, term, weights, factor_row)
            add_scaled(samples, offset, float32(1 / count), samples, term, stride)
    else:
        copy_row(samples, offset, weights, batch.inputs[_pick_index(index, len(batch.inputs))] * stride, stride)


@jit_entry
def estimate_curvature(
    weights: np.ndarray, batch: Batch, role: int, sampler: CurvatureSampler, curvature: Curvature
) -> None:
    """Fill the part of `curvature` for `role`, by the power method with deflation on a sample from `batch`."""
    if role == POSITION_ROLE and not len(batch.positions):
        return
    stride = weights.shape[1]
    samples = sampler.samples
    directions = curvature.directions
    product = SAMPLE_SIZE * stride
    role_offset = role * (DIRECTIONS + 1) * stride
    coupling = sampler.inputs_per_score if role == INPUT_ROLE else 1.0
    for index in range(SAMPLE_SIZE if len(batch.windows) else 0):
        _write_sample(weights, batch, role, sampler, index)
    for k in range(DIRECTIONS + 1):
        direction_offset = role_offset + k * stride
        if not len(batch.windows):
            curvature.eigenvalues[role, k] = UNKNOWN_EIGENVALUE
            zero_row(directions, direction_offset, stride)
            continue
        copy_row(samples, product, samples, k * stride, stride)
        for _ in range(POWER_ITERATIONS + 1):
            for previous_offset in range(role_offset, direction_offset, stride):
                projection = dot(samples, product, directions, previous_offset, stride)
                add_scaled(samples, product, -projection, directions, previous_offset, stride)
            curvature.eigenvalues[role, k] = coupling * normalize_row(samples, product, stride) / SAMPLE_SIZE
            copy_row(directions, direction_offset, samples, product, stride)
            zero_row(samples, product, stride)
            for offset in range(0, SAMPLE_SIZE * stride, stride):
                projection = dot(samples, offset, directions, direction_offset, stride)
                add_scaled(samples, product, projection, samples, offset, stride)
