"""Grouped skip-gram with hierarchical softmax: the words of a group predict each other.

Their paths share the top of the Huffman tree. A minibatch therefore lists each node once and scores it once against
each input, weighted by the number of paths through it.
"""

import numpy as np
from numba import int64, uint64

from firth.jit import jit_entry, jit_inline
from firth.jit.simd import BLOCK, SLOTS, bits, disable_unroll, store
from firth.kernels import buffers as fields
from firth.kernels.batch import CENTER, CENTERS, FIRST, Batch
from firth.kernels.buffers import BatchBuffers, Job, Stage, get_batch, reserve
from firth.kernels.huffman import HuffmanTree, prefetch_path
from firth.kernels.losses import compute_logistic_loss, load_labels
from firth.kernels.negative_sampling import set_output
from firth.kernels.planning import finish_outputs
from firth.kernels.tile import (
    Scratch,
    apply_gradients,
    compute_scores,
    prefetch_inputs,
    set_window_inputs,
    snapshot_inputs,
)
from firth.training.updates.base import KernelSpec
from firth.training.updates.groups import GroupedSkipgramKernel, count_pairs_per_input, inputs_are_positives
from firth.training.updates.targets import HuffmanTargets
from firth.training.updates.word2vec import KernelParams, interpolate_learning_rate

# The root receives the gradients of up to 30 pairs at once, which overshoots outside these limits.
MAX_LEARNING_RATE = 0.05
MIN_VOCABULARY_SIZE = 1000
# A node's label is an integer made of bit fields, which start at these bits.
LEFT = 0  # one bit per word of the group: its path branches left at the node
PASSES = BLOCK  # one bit per word: its path contains the node
ALL_LEFT = 2 * BLOCK  # three bits: the number of paths that branch left
ALL_PASSING = 2 * BLOCK + 3  # three bits: the number of paths that contain the node


@jit_entry
def train_batch(
    weights: np.ndarray, batch: Batch, params: KernelParams, scratch: Scratch, learning_rates: tuple[float, float]
) -> tuple[float, float]:
    """Train on `batch`. Return the total loss and the number of pairs."""
    loss = 0.0
    example_count = 0
    for minibatch in range(len(batch.bounds)):
        prefetch_inputs(weights, batch, minibatch, params.radius)
        input_count = set_window_inputs(batch, minibatch, weights.shape[1], scratch)
        snapshot_inputs(weights, scratch, input_count, params.width)
        compute_scores(weights, batch, minibatch, scratch, input_count, params.width, scratch.inputs)
        stop = _expand_branch_counts(batch, minibatch, scratch, input_count)
        loss += compute_logistic_loss(scratch, stop, interpolate_learning_rate(batch, minibatch, learning_rates), True)
        apply_gradients(weights, batch, minibatch, scratch, input_count, params.width, weights, scratch.gradients)
        example_count += input_count * count_pairs_per_input(batch, minibatch)
    return loss, float(example_count)


@jit_inline
def _expand_branch_counts(batch: Batch, minibatch: int, scratch: Scratch, input_count: int) -> int:
    """Write mixed labels for `compute_logistic_loss`, and return their end offset.

    For each input and node, `scratch.gradients` gets the number of other words that branch left there, and
    `scratch.pair_counts` the number whose path contains the node.
    """
    includes_self = int64(inputs_are_positives(batch, minibatch))
    stop = 0
    first = includes_self * (int64(batch.windows[minibatch, FIRST]) - batch.windows[minibatch, CENTER])
    for block in range(batch.bounds[minibatch, 0], batch.bounds[minibatch, 1], BLOCK):
        labels = load_labels(batch, block)
        left = bits(labels, ALL_LEFT, 7)
        passing = bits(labels, ALL_PASSING, 7)
        for word in range(first, first + input_count):
            disable_unroll()
            store(scratch.gradients, stop, left - bits(labels, LEFT + word, includes_self))
            store(scratch.pair_counts, stop, passing - bits(labels, PASSES + word, includes_self))
            stop += SLOTS
    return stop


@jit_entry
def _add_shared_paths(buffers: BatchBuffers, job: Job, tree: HuffmanTree) -> None:
    """List the distinct nodes on the paths of each minibatch's positives."""
    batch = get_batch(buffers)
    node_positions = buffers.workspace  # the index in `batch.outputs` at which each node was last listed; may be stale
    reserve(buffers, node_positions, fields.WORKSPACE, len(tree.starts))
    start = 0
    for minibatch in range(len(batch.bounds)):
        center = int64(batch.windows[minibatch, CENTER])
        stop = start
        for word_index in range(int64(batch.windows[minibatch, CENTERS])):
            word = batch.inputs[center + word_index]
            prefetch_path(batch, tree, center + word_index)
            pass_bits = (1 << PASSES + word_index) + (1 << ALL_PASSING)
            left = (1 << LEFT + word_index) + (1 << ALL_LEFT)
            for index in range(tree.starts[word], tree.starts[word + 1]):
                code = int64(tree.paths[uint64(index)])
                if code & 1:  # padding
                    break
                node = code >> 2
                label = pass_bits + left * (code >> 1 & 1)
                position = int64(node_positions[node])
                if start <= position and position < stop and batch.outputs[position] == tree.first_row + node:
                    batch.labels[position] += label
                else:
                    set_output(batch, stop, tree.first_row + node, label)
                    node_positions[node] = stop
                    stop += 1
        while (stop - start) % BLOCK:
            set_output(batch, stop, tree.first_row, 0)
            stop += 1
        batch.bounds[minibatch, 0] = start
        batch.bounds[minibatch, 1] = stop
        start = stop
    finish_outputs(buffers, start)


class _SharedHuffmanTargets(HuffmanTargets):
    def __init__(self, spec: KernelSpec) -> None:
        super().__init__(spec)
        self.max_outputs = BLOCK * self.max_outputs

    def get_stages(self) -> list[Stage]:
        return [Stage(_add_shared_paths, (self.tree,))]


class TreeSkipgram(GroupedSkipgramKernel):
    train = train_batch

    @classmethod
    def is_applicable(cls, spec: KernelSpec) -> bool:
        """Requires large groups, because small ones share too few nodes to be faster."""
        if not (super().is_applicable(spec) and spec.settings.loss == "hierarchical"):
            return False
        is_stable = spec.settings.alpha <= MAX_LEARNING_RATE and spec.layout.word_count >= MIN_VOCABULARY_SIZE
        return is_stable and spec.mean_context_words >= BLOCK - 1.5

    def __init__(self, spec: KernelSpec) -> None:
        super().__init__(spec, _SharedHuffmanTargets(spec), BLOCK)
        self.cost = (spec.mean_context_words + 1) * self.block_count * 2 / 3
