"""Base of the grouped skip-gram kernels, in which each word of a group of adjacent words predicts all the others."""

from numba import int64

from firth.jit import jit_entry, jit_inline
from firth.jit.simd import BLOCK
from firth.kernels import buffers as fields
from firth.kernels.batch import CENTER, CENTERS, FIRST, STOP, Batch
from firth.kernels.buffers import BatchBuffers, Job, Stage, get_batch, reserve
from firth.kernels.tile import Scratch, allocate_scratch
from firth.kernels.windows import write_window
from firth.training.updates.base import KernelSpec, Targets
from firth.training.updates.word2vec import Word2VecKernel


@jit_inline
def inputs_are_positives(batch: Batch, minibatch: int) -> bool:
    """Return whether the inputs are also the positives: true unless the minibatch pairs two parts of a split group."""
    return (
        0
        <= int64(batch.windows[minibatch, FIRST]) - batch.windows[minibatch, CENTER]
        < batch.windows[minibatch, CENTERS]
    )


@jit_inline
def count_pairs_per_input(batch: Batch, minibatch: int) -> int:
    """Return the number of positives that each input of `minibatch` predicts."""
    return int64(batch.windows[minibatch, CENTERS]) - inputs_are_positives(batch, minibatch)


@jit_entry
def _split_groups(buffers: BatchBuffers, job: Job, max_words: int) -> None:
    """Split groups into equal parts of at most `max_words` words, with one window per pair of parts."""
    groups = get_batch(buffers).windows
    splits = buffers.split_windows
    count = 0
    for group in range(len(groups)):
        start = int64(groups[group, CENTER])
        size = int64(groups[group, CENTERS])
        part_count = -(-size // max_words)
        for input_part in range(part_count):
            first = max(groups[group, FIRST], start + size * input_part // part_count)
            stop = min(groups[group, STOP], start + size * (input_part + 1) // part_count)
            for positive_part in range(part_count if first < stop else 0):
                center = start + size * positive_part // part_count
                center_count = start + size * (positive_part + 1) // part_count - center
                if center_count > 1 or input_part != positive_part:
                    if count < len(splits):
                        write_window(splits, count, first, stop, center, center_count)
                    count += 1
    reserve(buffers, splits, fields.SPLIT_WINDOWS, count)


class GroupedSkipgramKernel(Word2VecKernel):
    @classmethod
    def is_applicable(cls, spec: KernelSpec) -> bool:
        """Groups reproduce the pair probabilities of a random radius, so they cannot replace a fixed window."""
        settings = spec.settings
        if spec.layout.ngram_count:  # with subwords, grouping lowers analogy accuracy by three points
            return False
        may_group = spec.architecture == "skipgram" and settings.shared_negatives
        return may_group and (settings.shrink_windows or settings.window == "all")

    def __init__(self, spec: KernelSpec, targets: Targets, max_words: int) -> None:
        super().__init__(spec, targets)
        self.shape = self.shape._replace(grouped=True)
        self._max_words = max_words

    def get_window_stages(self) -> list[Stage]:
        return [] if self.radius < self._max_words else [Stage(_split_groups, (self._max_words,))]

    def create_scratch(self) -> Scratch:
        return allocate_scratch(
            self.layout.column_count, max_rows=BLOCK, inputs=BLOCK, outputs=self.targets.max_outputs
        )
