"""Doc2Vec (Le and Mikolov 2014): the shared CBOW kernel, on windows whose inputs include the document's tags.

In DM, the inputs of a window are its context words and all tags. In DBOW, each window has a single tag as its only
input. With `dbow_words`, each skip-gram pair is an additional window with a single word as its input.
"""

import numpy as np
from numba import int64

from firth.jit import jit_entry, jit_inline
from firth.jit.simd import BLOCK
from firth.kernels import buffers as fields
from firth.kernels.batch import CENTER, DOCUMENT, FIRST, STOP, TAGS
from firth.kernels.buffers import BatchBuffers, Job, Stage, get_batch, reserve
from firth.kernels.subwords import CsrIndex
from firth.kernels.tile import Scratch, allocate_scratch
from firth.kernels.windows import CorpusView, write_window
from firth.training.updates.base import KernelSpec
from firth.training.updates.cbow import WORD_COST
from firth.training.updates.cbow_shared import SharedCbow


@jit_entry
def _attach_tags(buffers: BatchBuffers, job: Job, tags: CsrIndex, is_dm: bool, trains_word_pairs: bool) -> None:
    """List each window's tag rows in `Batch.documents`, and rewrite the windows as the module docstring describes.

    `tags` has the tag rows of each document. If it is empty, each document has one row of its own.
    """
    windows = get_batch(buffers).windows
    has_tags = len(tags.starts) > 0
    tag_total = pair_total = 0
    for window in range(len(windows)):
        document = windows[window, DOCUMENT]
        tag_total += tags.starts[document + 1] - tags.starts[document] if has_tags else 1
        pair_total += int64(windows[window, STOP]) - int64(windows[window, FIRST]) - 1
    tagged_total = len(windows) if is_dm else tag_total
    examples = buffers.split_windows
    reserve(buffers, examples, fields.SPLIT_WINDOWS, tagged_total + pair_total * trains_word_pairs)
    reserve(buffers, buffers.documents, fields.DOCUMENTS, tag_total)

    tag_offset = 0
    pair_index = tagged_total
    for window in range(len(windows)):
        first = int64(windows[window, FIRST])
        center = int64(windows[window, CENTER])
        stop = int64(windows[window, STOP])
        document = windows[window, DOCUMENT]
        tag_count = tags.starts[document + 1] - tags.starts[document] if has_tags else 1
        if is_dm:
            _write_example(examples, window, first, stop, center, tag_offset, tag_count)
        for tag in range(tag_count):
            buffers.documents[tag_offset] = tags.members[tags.starts[document] + tag] if has_tags else document
            if not is_dm:
                _write_example(examples, tag_offset, center, center + 1, center, tag_offset, 1)
            tag_offset += 1
        for token in range(first, stop if trains_word_pairs else first):
            if token != center:
                _write_example(examples, pair_index, token, token + 1, center, 0, 0)
                pair_index += 1


@jit_inline
def _write_example(
    examples: np.ndarray, index: int, first: int, stop: int, center: int, tag_offset: int, tag_count: int
) -> None:
    write_window(examples, index, first, stop, center, 1)
    examples[index, DOCUMENT] = tag_offset
    examples[index, TAGS] = tag_count


@jit_entry
def _list_tags_as_inputs(buffers: BatchBuffers, job: Job) -> None:
    """Pure DBOW has no input words. Prefetching and merging read `Batch.inputs`, so list the tag rows there instead."""
    documents = get_batch(buffers).documents
    reserve(buffers, buffers.inputs, fields.INPUTS, len(documents))
    for index in range(len(documents)):
        buffers.inputs[index] = documents[index]


class Doc2VecKernel(SharedCbow):
    @classmethod
    def is_applicable(cls, spec: KernelSpec) -> bool:
        return spec.architecture in ("dbow", "dm")

    def __init__(self, spec: KernelSpec) -> None:
        super().__init__(spec)
        tags = spec.tags
        self._tags = CsrIndex(np.zeros(0, np.int64), np.zeros(0, np.uint32))
        if tags is not None:
            self._tags = CsrIndex(np.append(0, tags.counts.cumsum()).astype(np.int64), tags.items.astype(np.uint32))
        self._is_dm = spec.architecture == "dm"
        self._trains_word_pairs = spec.settings.dbow_words
        self._max_tag_count = 1 if tags is None else int(tags.counts.max())
        self.shape = self.shape._replace(documents=True)
        if not spec.settings.trains_inputs:
            self.shape = self.shape._replace(radius=0, shrink=False)
        if not spec.settings.shared_negatives:
            self.windows_per_minibatch = 1
        mean_tag_count = 1 if tags is None else float(tags.counts.mean())
        dbow_cost = (mean_tag_count + spec.mean_context_words * self._trains_word_pairs) * (
            WORD_COST + self.block_count
        )
        self.averages_inputs = self._is_dm
        self.inputs_per_score = spec.mean_context_words + mean_tag_count if self._is_dm else 1.0
        self.cost = self.cost + mean_tag_count * WORD_COST if self._is_dm else dbow_cost

    def get_window_stages(self) -> list[Stage]:
        return [Stage(_attach_tags, (self._tags, self._is_dm, self._trains_word_pairs))]

    def get_planning_stages(self, corpus: CorpusView) -> list[Stage]:
        stages = super().get_planning_stages(corpus)
        return stages if self.shape.radius else [*stages, Stage(_list_tags_as_inputs)]

    def create_scratch(self) -> Scratch:
        max_rows = 2 * self.radius + self._max_tag_count
        return allocate_scratch(
            self.layout.column_count, max_rows=max_rows, inputs=BLOCK, outputs=self.targets.max_outputs
        )
