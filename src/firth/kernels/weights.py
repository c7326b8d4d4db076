"""The weight matrix: one array that holds all parameters of a model during training.

Only this module defines its layout. With a vocabulary of V words:

    rows 0 to V      inputs      one row per word; W in word2vec
    rows V to 2V     outputs     one row per word (C in word2vec), or per inner node of the Huffman tree
    rows from 2V     positions   one row per window position, for positional CBOW
    next             subwords    with subwords: one word-specific row per word, then one row per n-gram
    next             documents   one row per document or tag
    last             scratch     rows for the workers' own use, which are never saved

With one matrix, a minibatch is a list of row indices, and freezing or copying a row only changes its index.
"""

import math
import mmap
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from firth.utils import resources
from firth.utils.errors import FirthError

LINE = 16  # float32 values per cache line; rows are padded to whole lines to avoid false sharing
HUGE_PAGE = 2 << 20
_ROW_BATCH_SIZE = 4096


class WeightLayout(NamedTuple):
    """The sizes of the regions of the weight matrix. The slice properties are their row ranges."""

    word_count: int
    column_count: int  # without the padding
    document_count: int = 0
    position_count: int = 0  # window positions that have position weights
    ngram_count: int = 0

    @property
    def inputs(self) -> slice:
        return slice(0, self.word_count)

    @property
    def outputs(self) -> slice:
        return slice(self.word_count, 2 * self.word_count)

    @property
    def positions(self) -> slice:
        return slice(2 * self.word_count, 2 * self.word_count + self.position_count)

    @property
    def word_components(self) -> slice:
        return slice(self.positions.stop, self.positions.stop + self.word_count * bool(self.ngram_count))

    @property
    def ngrams(self) -> slice:
        return slice(self.word_components.stop, self.word_components.stop + self.ngram_count)

    @property
    def documents(self) -> slice:
        return slice(self.ngrams.stop, self.row_count)

    @property
    def output_offset(self) -> int:
        """The distance from a word's input row, which is its vocabulary index, to its output row."""
        return self.outputs.start - self.inputs.start

    @property
    def row_count(self) -> int:
        return self.ngrams.stop + self.document_count

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, round_up(self.column_count, LINE)


def round_up(number: int, multiple: int) -> int:
    return (number + multiple - 1) // multiple * multiple


def check_memory(required_bytes: int) -> None:
    limit = resources.get_memory_limit()
    if required_bytes > limit:
        raise FirthError(
            f"This model needs {required_bytes / 1e9:,.3g} GB of memory, and there are {limit / 1e9:,.3g} GB. "
            "Lower vector_size or max_vocabulary, or raise min_count."
        )


def allocate_weights(rows: int, columns: int) -> np.ndarray:
    """Allocate zeros, with rows padded to whole cache lines. Huge pages reduce the TLB misses of random access."""
    stride = round_up(columns, LINE)
    size = rows * stride * 4
    alignment = HUGE_PAGE if size > HUGE_PAGE // 4 else mmap.PAGESIZE
    mmap_options: dict[str, int] = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}
    pages = mmap.mmap(-1, round_up(size, alignment) + alignment, **mmap_options)
    with suppress(AttributeError, OSError):  # huge pages are available only on Linux
        pages.madvise(mmap.MADV_HUGEPAGE)
    floats = np.frombuffer(pages, np.float32)
    aligned_start = -floats.ctypes.data % alignment // 4
    return floats[aligned_start : aligned_start + rows * stride].reshape(rows, stride)


def allocate_thread_local(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Allocate a small zeroed array that shares no cache line with other data, to avoid false sharing."""
    size = math.prod(shape)
    return allocate_weights(1, 2 * size)[0].view(dtype)[:size].reshape(shape)


def remove_padding(weights: np.ndarray, columns: int) -> np.ndarray:
    """Compact `weights` in place to `columns` columns, so that a large model is never held in memory twice."""
    unpadded = weights.reshape(-1)[: len(weights) * columns].reshape(-1, columns)
    for start in range(0, len(weights), _ROW_BATCH_SIZE):
        unpadded[start : start + _ROW_BATCH_SIZE] = weights[start : start + _ROW_BATCH_SIZE, :columns]
    return unpadded
