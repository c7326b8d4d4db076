"""The interface between a training run and its hardware: local CPU threads, a GPU or a Ray cluster."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from firth.corpus import Corpus
from firth.kernels.weights import WeightLayout
from firth.training.history import RunState
from firth.training.metadata import CorpusReader
from firth.training.objectives.objective import InitSpec, Objective
from firth.training.settings import Settings
from firth.training.updates.base import LossStats


class WorkPlan(NamedTuple):
    workers: int
    rounds_per_epoch: int  # in a round, every worker trains one job


class Backend(ABC):
    """Executes one training run. Each method needs the state that the previous ones set, so call them in this order:

    1. `check_capacity`, optional, when a model exists already.
    2. `read_corpus`, unless the corpus comes from a checkpoint.
    3. `prepare_task`, which sets `baseline_loss`.
    4. `plan_work`, unless a resumed run keeps its workers and rounds.
    5. `allocate_weights`. The caller then initializes the returned weights.
    6. `prepare_training`.
    7. `train_rounds`. Between two rounds where `can_pause` is True, `synchronize` makes the weights safe to read.
    8. `close`.

    `lockstep` selects synchronous, reproducible training instead of Hogwild.
    """

    device = "cpu"
    thread_counts: tuple[int, ...] = ()
    """The thread count of each cluster node; empty without a cluster."""
    baseline_loss: float
    """The per-example loss of an untrained model."""

    def check_capacity(self, layout: WeightLayout) -> None:  # noqa: B027
        """Fail before the corpus is read if an existing model, which can only grow, does not fit on the device."""

    @abstractmethod
    def read_corpus(self, source: object, reader: CorpusReader) -> Corpus:
        """Tokenize and encode `source`."""

    @abstractmethod
    def prepare_task(self, objective: Objective, corpus: Corpus) -> None:
        """Select the update kernel for `objective`, bind it to `corpus`, and set `baseline_loss`."""

    @abstractmethod
    def plan_work(self, settings: Settings, lockstep: bool) -> WorkPlan:
        """Choose the worker count and the rounds per epoch."""

    @abstractmethod
    def allocate_weights(self, objective: Objective, lockstep: bool) -> np.ndarray:
        """Check that the run fits in memory, and return a zeroed weight matrix. It may end with scratch rows."""

    @abstractmethod
    def prepare_training(
        self,
        objective: Objective,
        weights: np.ndarray,
        frozen: np.ndarray | None,
        state: RunState,
        start: InitSpec | None,
    ) -> None:
        """Prepare the workers to train `weights` in place, from round `state.done` on.

        `frozen` masks the rows that must not change. `start` is given only if it fully determines `weights`, so that
        cluster nodes can initialize their replicas without a transfer.
        """

    @abstractmethod
    def train_rounds(self) -> Iterator[LossStats]:
        """Train to the end of the schedule, and yield the loss of each round."""

    @property
    @abstractmethod
    def can_pause(self) -> bool:
        """Whether a checkpoint taken after the last yielded round could be resumed. Always True after an epoch."""

    @abstractmethod
    def synchronize(self) -> None:
        """Write all pending updates to the weights, which then stay constant until the next round is requested."""

    @abstractmethod
    def close(self) -> None:
        """Stop the workers and free their buffers."""
