"""Skip-gram: each context word of a window predicts the center word.

A minibatch is one window, whose words share the center word's negative samples or Huffman path.
"""

import numpy as np

from firth.jit import jit_entry
from firth.kernels.batch import Batch
from firth.kernels.buffers import Stage
from firth.kernels.planning import split_wide_windows
from firth.kernels.tile import (
    Scratch,
    allocate_scratch,
    apply_gradients,
    prefetch_inputs,
    set_window_inputs,
    snapshot_inputs,
    update_single_input,
)
from firth.training.updates.base import KernelSpec
from firth.training.updates.word2vec import (
    KernelParams,
    Word2VecKernel,
    compute_gradients,
    compute_max_inputs,
    interpolate_learning_rate,
    make_default_targets,
    restore_bias_inputs,
    uses_negative_sampling,
)

SINGLE_INPUT_COST = 3  # relative cost of a minibatch with one input, where no load of an output is shared


@jit_entry
def train_batch(
    weights: np.ndarray, batch: Batch, params: KernelParams, scratch: Scratch, learning_rates: tuple[float, float]
) -> tuple[float, float]:
    """Train on `batch`. Return the total loss and the number of (context, center) pairs."""
    loss = 0.0
    example_count = 0
    for minibatch in range(len(batch.bounds)):
        prefetch_inputs(weights, batch, minibatch, params.radius)
        input_count = set_window_inputs(batch, minibatch, weights.shape[1], scratch)
        snapshot_inputs(weights, scratch, input_count, params.width)
        learning_rate = interpolate_learning_rate(batch, minibatch, learning_rates)
        loss += compute_gradients(weights, batch, minibatch, params, scratch, input_count, learning_rate)
        if input_count == 1:
            update_single_input(weights, batch, minibatch, scratch, params.width, weights)
        else:
            apply_gradients(weights, batch, minibatch, scratch, input_count, params.width, weights, scratch.gradients)
        restore_bias_inputs(weights, params, scratch, input_count)
        example_count += input_count
    return loss, float(example_count)


class Skipgram(Word2VecKernel):
    """Skip-gram with any loss, one window at a time."""

    train = train_batch

    @classmethod
    def is_applicable(cls, spec: KernelSpec) -> bool:
        return spec.architecture == "skipgram"

    def __init__(self, spec: KernelSpec) -> None:
        pairwise = uses_negative_sampling(spec) and not spec.settings.shared_negatives
        super().__init__(spec, make_default_targets(spec, pairwise))
        self.max_inputs = 1 if pairwise else compute_max_inputs(spec)
        self.cost = (
            (spec.mean_context_words + 1) * self.block_count * (SINGLE_INPUT_COST if self.max_inputs == 1 else 1)
        )

    def get_window_stages(self) -> list[Stage]:
        return [] if 2 * self.radius <= self.max_inputs else [Stage(split_wide_windows, (self.max_inputs,))]

    def create_scratch(self) -> Scratch:
        input_count = min(2 * self.radius, self.max_inputs)
        return allocate_scratch(
            self.layout.column_count, max_rows=input_count, inputs=input_count, outputs=self.targets.max_outputs
        )
