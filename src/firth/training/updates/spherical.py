"""Spherical Text Embedding (Meng et al. 2019), on minibatches of a few adjacent center tokens.

The inputs are the anchors: the context vectors v of the window and, last, the document vector d. The outputs are word
vectors u: those of the center tokens (the positives), then the negative samples. Each (anchor, positive, negative) is
one triplet of the margin loss in `firth.kernels.triplets`.
"""

import numpy as np
from numba import float32, int64

from firth.jit import jit_entry, jit_inline
from firth.jit.simd import BLOCK, disable_unroll
from firth.kernels import sphere, triplets
from firth.kernels.batch import FIRST, STOP, Batch
from firth.kernels.buffers import Stage
from firth.kernels.negative_sampling import add_negative_samples
from firth.kernels.planning import list_window_documents, split_wide_windows
from firth.kernels.tile import (
    Scratch,
    allocate_scratch,
    apply_gradients,
    compute_scores,
    prefetch_inputs,
    set_input,
    snapshot_inputs,
)
from firth.kernels.triplets import TransposedScratch, TripletParams
from firth.kernels.weights import round_up
from firth.training.updates.base import KernelSpec, UpdateKernel
from firth.training.updates.targets import NegativeSamplingTargets

CENTERS_PER_MINIBATCH = 3  # more center tokens lower the quality of the word vectors
# Measured costs
ANCHOR_COST = 1.5  # of an anchor, relative to a skip-gram input
MINIBATCH_COST = 5  # fixed cost of a minibatch, in anchors
PAIRWISE_COST = 4  # factor for minibatches of a single pair


@jit_entry
def train_batch(
    weights: np.ndarray,
    batch: Batch,
    params: TripletParams,
    buffers: tuple[Scratch, TransposedScratch],
    learning_rates: tuple[float, float],
) -> tuple[float, float]:
    """Train on `batch`. Return the total loss and the weighted number of examples."""
    scratch, transposed = buffers
    width = params.width
    loss = 0.0
    example_count = 0.0
    slope = (learning_rates[1] - learning_rates[0]) / len(batch.windows)
    for minibatch in range(len(batch.windows)):
        prefetch_inputs(weights, batch, minibatch, params.radius + params.center_count)
        anchor_count = _set_anchors(batch, minibatch, weights.shape[1], scratch)
        shape = triplets.get_minibatch_shape(batch, minibatch, anchor_count)
        compute_scores(weights, batch, minibatch, scratch, shape.anchor_count, width, weights)
        learning_rate = float32((learning_rates[0] + slope * minibatch) * params.weight)
        minibatch_loss, minibatch_examples = triplets.compute_margin_loss(
            batch, scratch, transposed, shape, params, learning_rate
        )
        loss += minibatch_loss
        example_count += minibatch_examples
        if minibatch_loss == 0:  # no triplet violates the margin
            continue
        if params.use_paper_rule:
            sphere.compute_delta_norms(weights, batch, scratch, transposed, shape, width)
        sphere.project_gradients(transposed, shape, params.use_paper_rule)
        active_count = triplets.compact_active_anchors(scratch, transposed, shape)
        snapshot_inputs(weights, scratch, active_count, width)
        apply_gradients(weights, batch, minibatch, scratch, active_count, width, weights, transposed.output_gradients)
        if active_count:
            sphere.normalize_updated_rows(weights, batch, scratch, transposed, shape, active_count, width)
    return loss * params.weight, example_count


@jit_inline
def _set_anchors(batch: Batch, minibatch: int, stride: int, scratch: Scratch) -> int:
    """Make the window's words and its document the inputs, and return their number."""
    first = batch.windows[minibatch, FIRST]
    document = batch.documents[minibatch]
    word_count = int64(batch.windows[minibatch, STOP]) - first
    for i in range(word_count):
        disable_unroll()
        set_input(
            batch.inputs[first + i], batch.input_writes[first + i], batch.target_rows[first + i], stride, scratch, i
        )
    set_input(document, document, document, stride, scratch, word_count)
    return word_count + 1


class SphericalKernel(UpdateKernel):
    train = train_batch

    @classmethod
    def is_applicable(cls, spec: KernelSpec) -> bool:
        return spec.architecture == "spherical"

    def __init__(self, spec: KernelSpec) -> None:
        super().__init__(spec)
        settings = spec.settings
        self._pairwise = not spec.settings.shared_negatives
        center_count = 1 if self._pairwise else CENTERS_PER_MINIBATCH
        use_paper_rule = settings.rule == "paper"
        # A partial block costs as much as a full one, so shared negatives fill it and are down-weighted.
        output_count = round_up(center_count + settings.negative, BLOCK)
        sample_count = settings.negative if self._pairwise else output_count - center_count
        targets = NegativeSamplingTargets(
            spec,
            max_outputs=output_count,
            sample_count=sample_count,
            fill_outputs=add_negative_samples,
            fill_arguments=(center_count, self._pairwise),
        )
        targets.sampler = targets.sampler._replace(negative_count=sample_count)
        # Unit vectors cannot diverge, so the baseline is the maximum possible loss.
        targets.baseline_loss = settings.negative * (settings.margin + 2 + 2 * settings.document_weight)
        self.targets = targets
        self.shape = self.shape._replace(center_count=center_count, documents=True)
        weight = settings.negative / sample_count
        self.params = TripletParams(
            0, self.radius, center_count, settings.margin, weight, settings.document_weight, use_paper_rule
        )
        anchor_cost = ANCHOR_COST * (spec.mean_context_words + MINIBATCH_COST) / center_count
        self.cost = anchor_cost * output_count / BLOCK * (PAIRWISE_COST if self._pairwise else 1) * (1 + use_paper_rule)

    def get_window_stages(self) -> list[Stage]:
        stages = [Stage(split_wide_windows, (1,))] if self._pairwise else []
        return [*stages, Stage(list_window_documents)]

    def create_scratch(self) -> tuple[Scratch, TransposedScratch]:
        anchor_count = (2 if self._pairwise else 2 * self.radius + CENTERS_PER_MINIBATCH) + 1
        output_count = self.targets.max_outputs
        scratch = allocate_scratch(
            self.layout.column_count, max_rows=anchor_count, inputs=anchor_count, outputs=output_count
        )
        return scratch, triplets.allocate_transposed(scratch, anchor_count, output_count)
