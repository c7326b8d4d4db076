"""The output rows and labels of a minibatch, for each loss of word2vec. The classes implement `Targets`."""

import math
from collections.abc import Callable

import numpy as np

from firth.jit import jit_entry
from firth.jit.simd import BLOCK
from firth.kernels.buffers import BatchBuffers, Job, Stage, get_batch
from firth.kernels.huffman import add_huffman_paths, build_huffman_tree, compute_node_counts
from firth.kernels.negative_sampling import (
    NegativeSampler,
    add_negative_samples,
    build_alias_table,
    compiled_round_up,
    draw_sample_stream,
    set_output,
)
from firth.kernels.planning import finish_outputs
from firth.kernels.weights import round_up
from firth.training.updates.base import KernelSpec
from firth.utils.errors import FirthError

NEGATIVE_REUSE_COUNT = 5  # minibatches per drawn negative; more saves little, and reduces the variety of negatives
MIN_REUSE_LAG = 32  # minibatches between reuses: short enough to stay cached, and longer than most windows
MAX_SOFTMAX_VOCABULARY = 20_000  # with more words, one epoch would take days


class NegativeSamplingTargets:
    """Positive and negative samples, for negative sampling and NCE."""

    outputs_are_words = True
    has_common_outputs = False

    def __init__(
        self,
        spec: KernelSpec,
        max_outputs: int,
        sample_count: int,
        draws_per_minibatch: int = 0,
        fill_outputs: Callable[..., None] = add_negative_samples,
        fill_arguments: tuple[object, ...] = (),
    ) -> None:
        """Build the sampler.

        Args:
            spec: The settings and word counts.
            max_outputs: The maximum number of outputs per minibatch, padding included.
            sample_count: The maximum number of negative samples per minibatch.
            draws_per_minibatch: How many of those are new draws; the rest are reused. 0 derives it from the settings.
            fill_outputs: The stage function (buffers, job, sampler, *fill_arguments) that lists the outputs.
            fill_arguments: Its additional arguments.
        """
        settings = spec.settings
        self.max_outputs = max_outputs
        self.mean_outputs = float(max_outputs)
        self.baseline_loss = (1 + settings.negative) * math.log(2)
        if not draws_per_minibatch:
            draws_per_minibatch = (
                math.ceil(sample_count / NEGATIVE_REUSE_COUNT) if settings.shared_negatives else sample_count
            )
        lag = MIN_REUSE_LAG if settings.window == "all" else max(MIN_REUSE_LAG, 2 * settings.window + 1)
        reuse_index, column = np.divmod(np.arange(sample_count, dtype=np.uint32), draws_per_minibatch)
        aliases = build_alias_table(spec.negative_probabilities, spec.layout.outputs.start)
        stream_offsets = reuse_index * (lag * draws_per_minibatch) + column
        self.sampler = NegativeSampler(aliases, settings.negative, draws_per_minibatch, stream_offsets)
        self._fill_outputs = fill_outputs
        self._fill_arguments = fill_arguments
        # Expected number of draws of each word per positive sample.
        self._expected_draws = (settings.negative * spec.negative_probabilities).astype(np.float32)

    def estimate_access_counts(self, counts: np.ndarray) -> np.ndarray:
        return counts + counts.sum() * self._expected_draws

    def get_stages(self) -> list[Stage]:
        return [
            Stage(draw_sample_stream, (self.sampler,)),
            Stage(self._fill_outputs, (self.sampler, *self._fill_arguments)),
        ]


class HuffmanTargets:
    """The inner nodes on the path to the center word, for hierarchical softmax."""

    outputs_are_words = False
    has_common_outputs = False

    def __init__(self, spec: KernelSpec) -> None:
        self.tree = build_huffman_tree(spec.counts, spec.layout.outputs.start)
        lengths = np.diff(self.tree.starts)
        self.max_outputs = int(lengths.max())
        self.mean_outputs = float(np.average(lengths, weights=spec.counts))
        self.baseline_loss = self.mean_outputs * math.log(2)

    def get_stages(self) -> list[Stage]:
        return [Stage(add_huffman_paths, (self.tree,))]

    def estimate_access_counts(self, counts: np.ndarray) -> np.ndarray:
        return compute_node_counts(self.tree, counts)


class FullSoftmaxTargets:
    """One list of all words that every minibatch shares, for full softmax."""

    outputs_are_words = True
    has_common_outputs = True

    def __init__(self, spec: KernelSpec) -> None:
        self._rows = spec.layout.outputs
        word_count = spec.layout.word_count
        if word_count > MAX_SOFTMAX_VOCABULARY:
            raise FirthError(
                "Full softmax scores every word for every example, so it is limited to "
                f"{MAX_SOFTMAX_VOCABULARY:,} words, and this vocabulary has {word_count:,}. "
                'Use loss="negative" or "hierarchical", or set max_vocabulary.'
            )
        self.max_outputs = round_up(word_count, BLOCK)
        self.mean_outputs = float(self.max_outputs)
        self.baseline_loss = math.log(word_count)

    def estimate_access_counts(self, counts: np.ndarray) -> np.ndarray:
        return counts  # every row is scored in every minibatch, but its gradient is proportional to its frequency

    def get_stages(self) -> list[Stage]:
        return [Stage(_add_all_outputs, (self._rows.start, self._rows.stop - self._rows.start))]


@jit_entry
def _add_all_outputs(buffers: BatchBuffers, job: Job, first_row: int, word_count: int) -> None:
    batch = get_batch(buffers)
    output_count = compiled_round_up(word_count, BLOCK)
    for index in range(output_count):
        set_output(batch, index, first_row + index % word_count, index < word_count)
    for minibatch in range(len(batch.bounds)):
        batch.bounds[minibatch, 0] = 0
        batch.bounds[minibatch, 1] = output_count
    finish_outputs(buffers, output_count)
