"""From token ids to context windows: dropping unknown words, subsampling frequent ones and drawing window radii.

A row of `windows` indexes the subsampled tokens: [FIRST, STOP) are its inputs, and [CENTER, CENTER + CENTERS) the
positive samples that they predict. `firth.kernels.batch` documents all columns.
"""

from typing import NamedTuple

import numpy as np
from numba import uint32, uint64

from firth.jit import jit_inline
from firth.jit.random import random_pair, scale_to_range
from firth.kernels.batch import CENTER, CENTERS, DOCUMENT, FIRST, RADIUS, STOP

# If subsampling drops most tokens, the search for context outside a chunk could scan a whole document. It stops after
# this many tokens per window position.
MAX_SCAN_PER_POSITION = 64


class CorpusView(NamedTuple):
    """The arrays of an encoded corpus that compiled code reads."""

    ids: np.ndarray
    offsets: np.ndarray  # document boundaries in `ids`, which no window crosses
    first_document: int  # weight row of the document that starts at offsets[0]
    subsampling_table: np.ndarray  # per token id: (vocabulary index, keep probability · 2³¹)


def make_corpus_view(
    ids: np.ndarray,
    offsets: np.ndarray,
    word_by_id: np.ndarray,
    keep_probabilities: np.ndarray,
    first_document: int = 0,
) -> CorpusView:
    """`word_by_id` maps token ids to vocabulary indices, or -1. Those index `keep_probabilities`."""
    thresholds = np.where(word_by_id >= 0, np.ceil(keep_probabilities[word_by_id] * 2**31), 0)
    table = np.column_stack([np.maximum(word_by_id, 0), thresholds])
    return CorpusView(as_read_only(ids), as_read_only(offsets), first_document, as_read_only(table.astype(np.uint32)))


def as_read_only(array: np.ndarray) -> np.ndarray:
    """Return a read-only view, so that Numba compiles one version for both in-memory and memory-mapped arrays."""
    view = np.ascontiguousarray(array).view(np.ndarray)
    view.flags.writeable = False
    return view


class WindowShape(NamedTuple):
    radius: int
    shrink: bool  # draw each window's radius uniformly from [1, radius]
    center_count: int = 1  # maximum number of center tokens per window
    grouped: bool = False  # produce skip-gram groups instead of centered windows
    sliding: bool = False  # vary the radius as a triangle wave: running sums need monotonic FIRST and STOP
    documents: bool = False  # fill the DOCUMENT column, and give words without context a window too


class TokenSpan(NamedTuple):
    """The subsampled tokens of one document in one chunk.

    [center_start, center_stop) lies within the chunk, and [first, stop) adds the context on both sides.
    """

    first: int
    center_start: int
    center_stop: int
    stop: int


@jit_inline
def _subsample(
    corpus: CorpusView, seed: int, start: int, stop: int, max_count: int, words: np.ndarray, count: int
) -> int:
    """Append to words[:count] up to `max_count` tokens that survive subsampling, and return the new count.

    Tokens are scanned from `start` to `stop`, exclusive: backward if stop < start.
    """
    limit = count + max_count
    for index in range(start, stop, 1 if stop > start else -1):
        if count == limit:
            break
        token = uint32(corpus.ids[uint64(index)])
        words[uint64(count)] = corpus.subsampling_table[token, 0]
        # Branchless: a dropped word is overwritten.
        count += random_pair(seed, index)[0] >> 1 < corpus.subsampling_table[token, 1]
    return count


@jit_inline
def _find_document(offsets: np.ndarray, index: int) -> int:
    """Return the document that contains token `index`, by binary search."""
    low = 0
    high = len(offsets) - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if offsets[middle] <= index else (low, middle)
    return low


@jit_inline
def write_window(windows: np.ndarray, window_index: int, first: int, stop: int, center: int, center_count: int) -> None:
    window = windows[uint64(window_index)]
    window[FIRST] = first
    window[STOP] = stop
    window[CENTER] = center
    window[CENTERS] = center_count


@jit_inline
def _write_centered_windows(
    shape: WindowShape, span: TokenSpan, seed: int, windows: np.ndarray, window_count: int
) -> int:
    """Append one window per `shape.center_count` center tokens, and return the new window count."""
    phase = scale_to_range(random_pair(seed, window_count)[1], 2 * shape.radius)
    for center in range(span.center_start, span.center_stop, shape.center_count):
        if shape.shrink and shape.sliding:
            radius = min(1 + phase, 2 * shape.radius - phase)
            phase = (phase + 1) * (phase + 1 < 2 * shape.radius)
        elif shape.shrink:
            radius = 1 + scale_to_range(random_pair(seed, window_count)[0], shape.radius)
        else:
            radius = shape.radius
        center_count = min(shape.center_count, span.center_stop - center)
        first = max(span.first, center - radius)
        stop = min(span.stop, center + center_count + radius)
        write_window(windows, window_count, first, stop, center, center_count)
        windows[uint64(window_count), RADIUS] = radius
        window_count += 1
    return window_count


@jit_inline
def _write_groups(shape: WindowShape, span: TokenSpan, seed: int, windows: np.ndarray, window_count: int) -> int:
    """Append groups in which every token is paired with every other, and return the new window count.

    Groups of radius + 1 tokens overlap by one, from a random offset. Two tokens at distance d then share a group with
    probability (radius + 1 - d) / radius, exactly as with a random radius. Without `shape.shrink`, the whole span
    is one group. The inputs are only the chunk's own tokens, so that no pair is trained in two chunks.
    """
    if not shape.shrink:
        write_window(windows, window_count, span.center_start, span.center_stop, span.first, span.stop - span.first)
        return window_count + 1
    shift = 1 + scale_to_range(random_pair(seed, span.center_start)[0], shape.radius)
    for start in range(span.center_start - shift, span.center_stop, shape.radius):
        first = max(span.first, start)
        stop = min(span.stop, start + shape.radius + 1)
        write_window(
            windows, window_count, max(span.center_start, first), min(span.center_stop, stop), first, stop - first
        )
        window_count += stop - first > 1
    return window_count


@jit_inline
def find_windows(
    corpus: CorpusView, chunks: np.ndarray, seed: int, shape: WindowShape, words: np.ndarray, windows: np.ndarray
) -> tuple[int, int]:
    """Fill `words` with the subsampled tokens of the (start, stop) `chunks`, and `windows` with their windows.

    Windows extend across chunk boundaries, but not across document boundaries. Returns the numbers of words and
    windows.
    """
    count = 0
    window_count = 0
    radius = shape.radius
    for chunk in range(len(chunks)):
        start = chunks[chunk, 0]
        chunk_stop = chunks[chunk, 1]
        document = _find_document(corpus.offsets, start)
        while start < chunk_stop:
            document_start = corpus.offsets[document]
            document_stop = corpus.offsets[document + 1]
            stop = min(chunk_stop, document_stop)
            first = count
            first_window = window_count
            scan_start = max(document_start, start - MAX_SCAN_PER_POSITION * radius)
            center_start = _subsample(corpus, seed, start - 1, scan_start - 1, radius, words, first)
            for index in range((center_start - first) // 2):  # the left context was collected in reverse
                left = first + index
                right = center_start - 1 - index
                words[left], words[right] = words[right], words[left]
            center_stop = _subsample(corpus, seed, start, stop, stop - start, words, center_start)
            scan_stop = min(document_stop, stop + MAX_SCAN_PER_POSITION * radius)
            count = _subsample(corpus, seed, stop, scan_stop, radius, words, center_stop)
            if center_stop > center_start and (shape.documents or count - first > 1):
                span = TokenSpan(first, center_start, center_stop, count)
                if shape.grouped:
                    window_count = _write_groups(shape, span, ~seed, windows, window_count)
                else:
                    window_count = _write_centered_windows(shape, span, ~seed, windows, window_count)
            for window_index in range(first_window, window_count if shape.documents else 0):
                windows[window_index, DOCUMENT] = corpus.first_document + document
            start = stop
            document += 1
    return count, window_count


@jit_inline
def split_windows(windows: np.ndarray, max_count: int, splits: np.ndarray) -> int:
    """Split `windows` into windows of at most `max_count` inputs.

    Fill `splits` as far as it fits; return the full count.
    """
    count = 0
    for window in range(len(windows)):
        first = windows[window, FIRST]
        center = windows[window, CENTER]
        stop = windows[window, STOP]
        while True:
            first += first == center and stop - first > 1  # the center is not an input, so skip it
            split_stop = min(stop, first + max_count + (first < center < first + max_count))
            if count < len(splits):
                for column in range(splits.shape[1]):
                    splits[count, column] = windows[window, column]
                splits[count, FIRST] = first
                splits[count, STOP] = split_stop
            count += 1
            first = split_stop
            if first + (first == center) >= stop:
                break
    return count
