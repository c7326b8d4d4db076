"""The progress of a training run, and the statistics of its completed epochs."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Epoch(NamedTuple):
    """The statistics of one completed epoch: an item of a model's `history`."""

    epoch: int
    """The epoch's number, from 1. Updates continue the numbering."""
    loss: float
    """The mean loss per example: a pair of words for skip-gram, a window for CBOW."""
    seconds: float
    """The training time, excluding callbacks and checkpoints."""


@dataclass
class RunState:
    """Everything but the weights that is needed to resume a run. Checkpoints store the fields under these names."""

    seed: int
    lockstep: bool  # True for synchronous, reproducible training; False for Hogwild
    rounds: int  # per epoch. In a round, every worker trains one job
    done: int = 0  # completed rounds, over all epochs of this run
    finished: bool = False  # whether the last epoch has ended
    loss: float = 0.0  # `loss`, `examples` and `seconds` are running totals of the current epoch
    examples: float = 0
    seconds: float = 0.0
    history: list[Epoch] = field(default_factory=list)
    nodes: tuple[int, ...] = ()  # the thread count of each cluster node; empty without a cluster
    device: str = "cpu"

    @property
    def mean_loss(self) -> float:
        """The loss per example in the current epoch so far."""
        return self.loss / max(1, self.examples)
