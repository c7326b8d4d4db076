"""The read-only state that all workers of a run share: the update kernel, the corpus and the mask of frozen rows."""

from dataclasses import dataclass

import numpy as np

from firth.kernels.batch import Batch
from firth.kernels.buffers import BufferOverflowError, Job, Stage, create_buffers, grow_buffers, view_batch
from firth.kernels.planning import redirect_frozen_writes
from firth.kernels.weights import WeightLayout
from firth.kernels.windows import CorpusView
from firth.training.updates.base import UpdateKernel
from firth.utils import resources

MAX_RESIDENT_BYTES = 256 << 20  # a larger memory-mapped corpus is paged out while it trains, and reread in each epoch
OVERHEAD_COLUMNS = 30  # the part of an update's cost that is independent of vector_size, in equivalent columns
REFERENCE_VECTOR_SIZE = 100  # at which `UpdateKernel.cost` was measured


@dataclass(frozen=True)
class WorkerContext:
    kernel: UpdateKernel
    corpus: CorpusView
    vector_size: int
    on_sphere: bool = False  # whether every row is constrained to unit norm
    frozen: np.ndarray | None = None  # a boolean mask of the rows that must not change

    @property
    def layout(self) -> WeightLayout:
        return self.kernel.layout

    @property
    def trainable_words(self) -> np.ndarray:
        """A boolean mask of the words whose input vector is not frozen."""
        if self.frozen is None:
            return np.ones(self.layout.word_count, bool)
        return ~self.frozen[self.layout.inputs]

    @property
    def cost(self) -> float:
        """The estimated cost of training one token. A core executes about 20 million units per second."""
        size_factor = (self.vector_size + OVERHEAD_COLUMNS) / (REFERENCE_VECTOR_SIZE + OVERHEAD_COLUMNS)
        return self.kernel.cost * size_factor

    def get_planning_stages(self, scratch_row: int) -> list[Stage]:
        """Return the stages that turn a job into a `Batch`, whose updates of frozen rows go to `scratch_row`."""
        stages = self.kernel.get_planning_stages(self.corpus)
        return stages if self.frozen is None else [*stages, Stage(redirect_frozen_writes, (self.frozen, scratch_row))]

    def sample_batch(self, job: Job) -> Batch:
        """Plan `job` in new buffers. Updates of frozen rows go to the row after the model's."""
        buffers = create_buffers()
        while True:
            try:
                for function, arguments in self.get_planning_stages(self.layout.row_count):
                    function(buffers, job, *arguments)
                return view_batch(buffers)
            except BufferOverflowError:
                buffers = grow_buffers(buffers)

    def release_corpus_pages(self) -> None:
        for array in self.corpus.ids, self.corpus.offsets:
            if array.nbytes > MAX_RESIDENT_BYTES:
                resources.release_pages(array)
