"""Merging the deltas that several replicas computed for the same rows.

Summing the deltas approximates sequential SGD while each replica has moved a row only a small fraction of the distance
to its optimum. Once each has moved it most of that distance, the sum overshoots, and the mean is correct. The fraction
depends on the row's cumulative step size (learning rate × second derivative of the loss, summed over its updates), and
on the direction: the loss curves most along a few directions (`kernels.curvature`). Both are estimated in every round,
and `kernels.merge` scales each row's summed delta separately along each direction.
"""

import numpy as np

from firth.kernels.batch import Batch
from firth.kernels.curvature import DIRECTIONS, ROLES, SAMPLE_SIZE, Curvature, CurvatureSampler, estimate_curvature
from firth.kernels.merge import MergeRule
from firth.kernels.weights import allocate_weights
from firth.training.worker_context import WorkerContext

# The approximate ratio of a loss's second derivative with respect to the score, to the loss itself.
LOGISTIC_CURVATURE_FACTOR = 0.3  # σ(1 - σ) relative to the cross-entropy
HINGE_CURVATURE_FACTOR = 2.0  # from the density of triplets at the margin
SMALL_VOCABULARY_SIZE = 48  # with fewer words, a single row's curvature is well above the estimated mean

# The maximum merged delta, as a multiple of the distance to the optimum: (along the principal directions, along all
# others). Input rows and output rows correct the same error at once, so training oscillates much above 1. The second
# limit is higher because it applies to the worst of the other directions.
OVERSHOOT = (1.0, 1.4)


def compute_access_fractions(context: WorkerContext, access_counts: np.ndarray) -> np.ndarray:
    """Return each row's fraction of a job's total step size, given the `access_counts` of all rows.

    The fractions of the output rows sum to 1, and so do those of the input rows and document rows.
    """
    layout = context.layout
    output_total = access_counts[layout.outputs].sum()
    fractions = (access_counts / max(1, access_counts.sum() - output_total)).astype(np.float32)
    fractions[layout.outputs] = access_counts[layout.outputs] / max(1, output_total)
    fractions[layout.positions] = context.kernel.position_step_fractions
    return fractions


def compute_curvature_factor(context: WorkerContext) -> float:
    """Return a job's total step size, divided by its loss × learning rate."""
    factor = HINGE_CURVATURE_FACTOR if context.on_sphere else LOGISTIC_CURVATURE_FACTOR
    return factor * max(1, SMALL_VOCABULARY_SIZE / context.layout.word_count)


def create_merge_rule(context: WorkerContext) -> MergeRule:
    """Return a rule whose curvature has yet to be estimated."""
    layout = context.layout
    directions = allocate_weights(len(ROLES) * (DIRECTIONS + 1), layout.column_count)
    curvature = Curvature(directions, np.zeros((len(ROLES), DIRECTIONS + 1)))
    return MergeRule(
        curvature, (layout.outputs.start, layout.positions.start, layout.positions.stop), context.on_sphere
    )


def create_curvature_sampler(context: WorkerContext) -> CurvatureSampler:
    kernel = context.kernel
    samples = allocate_weights(SAMPLE_SIZE + 1, context.layout.column_count)
    return CurvatureSampler(kernel.averages_inputs, kernel.constant_column, float(kernel.inputs_per_score), samples)


def estimate_merge_rule(context: WorkerContext, weights: np.ndarray, batch: Batch) -> MergeRule:
    """Return a rule with the curvature of `weights` on `batch`."""
    rule = create_merge_rule(context)
    sampler = create_curvature_sampler(context)
    for role in ROLES:
        estimate_curvature(weights, batch, role, sampler, rule.curvature)
    return rule
