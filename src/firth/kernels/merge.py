"""The rule by which threads and cluster nodes merge the deltas that several replicas computed for one row.

The deltas are summed, then scaled to approximate sequential SGD on a quadratic loss. The directions of highest
curvature each get their own scale, and all other directions share one. See `training.executors.merging` for the
motivation.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float32

from firth.jit import jit_entry, jit_inline
from firth.kernels.curvature import DIRECTIONS, INPUT_ROLE, OUTPUT_ROLE, POSITION_ROLE, Curvature
from firth.kernels.rows import add_scaled, dot, normalize_row


class MergeRule(NamedTuple):
    curvature: Curvature
    role_bounds: tuple[int, int, int]  # the start of the output rows, the start of the position rows, and their stop
    on_sphere: bool  # whether a merged row is normalized


class RowUpdate(NamedTuple):
    """What the replicas did to one row. A step size is the sum of learning_rate · ∂²loss/∂score² over the updates."""

    step_size: float  # summed over the replicas
    squared_step_size: float  # the sum of the squares of the replicas' step sizes
    overshoot: tuple[float, float]  # the limit of the merged delta; see `training.executors.merging`


@jit_inline
def _compute_merge_scale(update: RowUpdate, eigenvalue: float, overshoot: float) -> float:
    """Return the progress of sequential SGD on all the data, divided by the summed progress of the replicas.

    Along a direction of curvature λ, updates with the step size x cover 1 - e^(-λx) of the distance to the optimum.
    Unequal replicas count as a smaller number of equal ones.
    """
    exponent = update.step_size * eigenvalue
    if not exponent * overshoot > max(0, 2 * (overshoot - 1)):  # the formula below would give at least 1
        return 1.0
    replica_count = update.step_size**2 / update.squared_step_size
    if replica_count < 1.001:
        return 1.0
    return min(1.0, overshoot * math.expm1(-exponent) / (replica_count * math.expm1(-exponent / replica_count)))


@jit_inline
def add_merged_delta(
    weights: np.ndarray, row: int, deltas: np.ndarray, delta_row: int, update: RowUpdate, rule: MergeRule
) -> None:
    """Add deltas[delta_row], the sum of the replicas' deltas, to weights[row] with the scales of `rule`."""
    stride = weights.shape[1]
    delta_offset = delta_row * stride
    if dot(deltas, delta_offset, deltas, delta_offset, stride) == 0:  # keeps frozen rows bit-identical
        return
    role = INPUT_ROLE
    if rule.role_bounds[0] <= row < rule.role_bounds[2]:
        role = OUTPUT_ROLE if row < rule.role_bounds[1] else POSITION_ROLE
    directions, eigenvalues = rule.curvature
    scale = _compute_merge_scale(update, eigenvalues[role, DIRECTIONS], update.overshoot[1])
    add_scaled(weights, row * stride, float32(scale), deltas, delta_offset, stride)
    for k in range(DIRECTIONS):
        extra_scale = _compute_merge_scale(update, eigenvalues[role, k], update.overshoot[0]) - scale
        if extra_scale != 0:
            direction_offset = (role * (DIRECTIONS + 1) + k) * stride
            projection = dot(deltas, delta_offset, directions, direction_offset, stride)
            add_scaled(weights, row * stride, float32(extra_scale * projection), directions, direction_offset, stride)
    if rule.on_sphere:
        normalize_row(weights, row * stride, stride)


@jit_entry
def add_merged_deltas(
    weights: np.ndarray, deltas: np.ndarray, step_sizes: np.ndarray, overshoot: np.ndarray, rule: MergeRule
) -> None:
    """Merge every row of `deltas`. `step_sizes` and `overshoot` have two columns, for the fields of `RowUpdate`."""
    for row in range(len(deltas)):
        update = RowUpdate(step_sizes[row, 0], step_sizes[row, 1], (overshoot[row, 0], overshoot[row, 1]))
        add_merged_delta(weights, row, deltas, row, update, rule)
