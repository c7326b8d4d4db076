"""The interface of update kernels, and the planning of minibatches that they all share.

An update kernel first plans a job as a `Batch` of minibatches, then applies SGD to them. A minibatch trains a few input
rows against a few output rows as one matrix product.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from firth.jit.simd import LANES
from firth.kernels.buffers import Stage
from firth.kernels.planning import MinibatchLayout, prepare_minibatches, sample_windows
from firth.kernels.weights import WeightLayout, round_up
from firth.kernels.windows import CorpusView, WindowShape
from firth.training.sampling import compute_keep_probabilities, compute_negative_sampling_probabilities
from firth.training.schedule import CHUNK_TOKENS
from firth.utils.ragged import RaggedArray

# A `jit_entry` function (weights, batch, params, scratch, learning_rates) -> (total loss, example count). The learning
# rate changes linearly from learning_rates[0] to learning_rates[1].
TrainFunction: TypeAlias = Callable[..., tuple[float, float]]


@dataclass(frozen=True)
class KernelSpec:
    """Everything that determines the choice of an update kernel and the size of its minibatches."""

    settings: Any
    layout: WeightLayout
    counts: np.ndarray
    radius: int  # maximum window radius
    mean_context_words: float  # mean number of context words per window
    tags: RaggedArray | None = None  # tag rows of each document; None if each document has one row of its own

    @property
    def architecture(self) -> str:
        return self.settings.architecture_name

    @cached_property
    def keep_probabilities(self) -> np.ndarray:
        return compute_keep_probabilities(self.counts, self.settings)

    @cached_property
    def negative_probabilities(self) -> np.ndarray:
        return compute_negative_sampling_probabilities(self.counts, self.settings)


class LossStats(NamedTuple):
    """The summed loss, and the numbers of examples and tokens that it covers."""

    loss: float
    examples: float
    tokens: int

    @classmethod
    def sum(cls, stats: Iterable["LossStats"]) -> "LossStats":
        return cls(*map(sum, zip(*stats, strict=True)))


class Targets(Protocol):
    """The source of a minibatch's outputs: negative sampling, Huffman paths, or the whole vocabulary."""

    max_outputs: int  # per minibatch, padding included
    mean_outputs: float
    baseline_loss: float  # loss per example of an untrained model
    outputs_are_words: bool  # whether output rows correspond to words, as opposed to tree nodes
    has_common_outputs: bool  # whether all minibatches share one list of outputs

    def get_stages(self) -> list[Stage]:
        """Return the stages that fill in a batch's `outputs`, `labels` and `bounds`, ending with `finish_outputs`."""

    def estimate_access_counts(self, counts: np.ndarray) -> np.ndarray:
        """Return the relative access frequency of each output row, on a corpus with these word `counts`."""


class UpdateKernel(ABC):
    """Plans and trains the minibatches of one combination of architecture and loss."""

    train: TrainFunction
    params: Any
    """A NamedTuple of the hyperparameters for `train`, with a field `width`."""
    targets: Targets
    cost: float
    """Approximate cost per token, in units of one input against one block of outputs. It determines the job size."""
    chunk_tokens = CHUNK_TOKENS
    """The number of consecutive tokens in a chunk, the unit in which the corpus is shuffled."""
    constant_column = -1
    """The column that is constant in input rows (the NCE bias input), or -1."""
    windows_per_minibatch = 1
    averages_inputs = False
    """Whether the vector that is scored is the mean over a window, and not a single input row."""
    inputs_per_score = 1.0
    """The mean number of input rows that contribute to one score, each of which receives the full gradient."""
    position_step_fractions = np.zeros(0)
    """For each row of position weights: its step size, as a fraction of the sum of all input rows' step sizes."""

    def __init__(self, spec: KernelSpec) -> None:
        self.layout = spec.layout
        self.radius = spec.radius
        shrink = spec.settings.shrink_windows and spec.settings.window != "all"
        self.shape = WindowShape(self.radius, shrink)

    @classmethod
    @abstractmethod
    def is_applicable(cls, spec: KernelSpec) -> bool:
        """Return whether this kernel implements the settings in `spec`, and is stable and efficient for them."""

    @abstractmethod
    def create_scratch(self) -> Any:
        """Allocate one thread's buffers. Compiled code has no bounds checks, so they must fit the largest minibatch."""

    def get_train_function(self) -> TrainFunction:
        return type(self).train

    def get_params(self) -> object:
        """Return `params` for this machine. `width` is not cached, because LANES can differ between cluster nodes."""
        return self.params._replace(width=round_up(self.layout.column_count, LANES))

    def get_planning_stages(self, corpus: CorpusView) -> list[Stage]:
        """Return the stages that turn a job into a `Batch`."""
        layout = self.layout
        minibatch_layout = MinibatchLayout(
            int(self.windows_per_minibatch),
            self.targets.max_outputs,
            self.targets.has_common_outputs,
            layout.output_offset if self.targets.outputs_are_words else 0,
            (layout.positions.start, layout.positions.stop),
        )
        return [
            Stage(sample_windows, (corpus, self.shape)),
            *self.get_window_stages(),
            Stage(prepare_minibatches, (minibatch_layout,)),
            *self.targets.get_stages(),
        ]

    def get_window_stages(self) -> list[Stage]:
        """Return the stages that split the windows that are too wide for a minibatch, or list their documents."""
        return []
