"""`EncodedCorpus`, and conversion between it and an id stream.

An id stream is an iterator of int32 blocks, which hold token ids and the negative sentinels END, WRAP and BREAK.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import count, pairwise
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from firth.corpus.compiled.sentinels import (
    BREAK,
    BREAKS,
    DOCUMENT_ENDS,
    END,
    SPAN_ENDS,
    WRAP,
    clear_empty_flags,
    remap_ids,
    split_block,
)
from firth.corpus.spool import SpooledArray, ensure_capacity
from firth.options.reading import ReaderConfig
from firth.storage.outputs import NO_INPUTS, FileIdentities
from firth.tokenization.tokenizer import Tokenizer
from firth.utils.keys import Key
from firth.utils.resources import release_pages
from firth.utils.streams import compute_digest

IdStream = Iterator[np.ndarray]

TOKEN_BATCH_SIZE = 1 << 18
DOCUMENT_BATCH_SIZE = 1 << 16


@dataclass(eq=False, repr=False)
class EncodedCorpus:
    """A corpus as flat arrays, which may be memory-mapped, and its metadata."""

    keys: list[Any]
    """The distinct tokens, as strings or integers, by descending count."""
    counts: np.ndarray
    """The number of occurrences of each key (int64)."""
    ids: np.ndarray
    """The tokens of all documents, as indices into `keys` (int32)."""
    offsets: np.ndarray
    """Document d is `ids[offsets[d]:offsets[d + 1]]` (int64)."""
    spans: np.ndarray
    """The offsets that no context window crosses. It is the array `offsets` itself, unless `is_wrapped`."""
    breaks: np.ndarray
    """The indices in `ids` of the tokens that follow punctuation or a stop word (int64)."""
    tokenizer: Tokenizer = field(default_factory=lambda: Tokenizer("tokens"))
    document_ids: list[Any] | None = None
    reading: ReaderConfig = field(default_factory=ReaderConfig)
    files: tuple[Path, ...] = ()
    """The source files. They are not saved with the corpus."""
    file_starts: list[int] = field(default_factory=list)
    """The index of each file's first document, if there are several files."""
    inputs: FileIdentities = NO_INPUTS
    """The files that no output derived from this corpus may overwrite."""
    document_tags: list[list[Key]] | None = None
    """Each document's tags, if some are shared or a document has several."""
    previews: list[str] | None = None
    """A preview of each document's text, if previews were requested. They are not saved with the corpus."""
    walks: int = 0
    """The number of walks per node, if the documents are random walks on a graph."""
    is_pretokenized: bool = False
    """Whether a model received the source as tokens, so that its tokenizer was not applied."""

    is_local: ClassVar[bool] = True
    """False for a corpus that is sharded over a cluster's nodes. Of the arrays, that has only `counts`."""

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def tokens(self) -> int:
        """The total number of tokens."""
        return int(self.counts.sum())

    @property
    def is_wrapped(self) -> bool:
        """Whether the documents are lines of hard-wrapped prose, so that context windows cross them."""
        return self.spans is not self.offsets

    @property
    def has_path_ids(self) -> bool:
        """Whether `document_ids` are file paths."""
        options = self.reading.options
        return self.document_ids is not None and options.document == "file" and not options.id_column

    def get_fields(self) -> dict[str, Any]:
        """Return the arguments of `EncodedCorpus` for a shallow copy."""
        return {declared.name: getattr(self, declared.name) for declared in fields(EncodedCorpus)}

    def with_tokens(self, other: "EncodedCorpus", tokenizer: Tokenizer | None = None) -> "EncodedCorpus":
        """Return the keys and arrays of `other` with the metadata of `self`, and optionally another tokenizer."""
        return replace(
            EncodedCorpus(**self.get_fields()),
            keys=other.keys,
            counts=other.counts,
            ids=other.ids,
            offsets=other.offsets,
            spans=other.spans,
            breaks=other.breaks,
            tokenizer=tokenizer or self.tokenizer,
        )

    def find_empty_documents(self, rows: np.ndarray) -> np.ndarray:
        """Return a mask of the documents with no in-vocabulary token. `rows` maps an id to its row, or to -1."""
        is_empty = np.ones(len(self), bool)
        for start in range(0, len(self), DOCUMENT_BATCH_SIZE):
            clear_empty_flags(self.ids, self.offsets[start : start + DOCUMENT_BATCH_SIZE + 1], rows, is_empty[start:])
            self.release_pages()
        return is_empty

    def get_sample(self) -> "EncodedCorpus":
        """Return a local corpus from which to estimate statistics. A sharded corpus overrides this with a sample."""
        return self

    def load_complete(self) -> "EncodedCorpus":
        """Return the complete corpus on this machine. A sharded corpus overrides this."""
        return self

    def compute_file_digests(self) -> dict[str, str]:
        """Return the SHA-256 of each source file, by absolute path."""
        return {str(file.resolve()): compute_digest(file) for file in self.files if file.is_file()}

    def release_pages(self) -> None:
        """Drop the resident pages of the memory-mapped arrays."""
        for array in self.ids, self.offsets, self.spans, self.breaks:
            release_pages(array)


def iter_lengths(offsets: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the document lengths in batches, to bound memory use."""
    for start in range(0, len(offsets) - 1, TOKEN_BATCH_SIZE):
        yield np.diff(offsets[start : start + TOKEN_BATCH_SIZE + 1])
        release_pages(offsets)


def count_ids(ids: np.ndarray, key_count: int) -> np.ndarray:
    """Compute `np.bincount(ids, minlength=key_count)` in batches, to bound memory use."""
    counts = np.zeros(key_count, np.int64)
    batch_size = 16 * TOKEN_BATCH_SIZE
    for start in range(0, len(ids), batch_size):
        np.add.at(counts, ids[start : start + batch_size], 1)
        release_pages(ids)
    return counts


class IdMap:
    """Assigns ids to tokens in order of first appearance. Iteration gives the tokens in order of id."""

    def __init__(self, sentinels: Mapping[Hashable, int]) -> None:
        """`sentinels` maps special tokens, such as stop words, to fixed negative ids. Iteration omits them."""
        self._token_to_id = defaultdict(count().__next__, sentinels)
        self._sentinel_count = len(sentinels)

    def assign_ids(self, tokens: Sequence[Hashable]) -> np.ndarray:
        """Return the id of each token, adding new tokens to the map."""
        return np.fromiter(map(self._token_to_id.__getitem__, tokens), np.int32, len(tokens))

    def __iter__(self) -> Iterator[Hashable]:
        return iter(list(self._token_to_id)[self._sentinel_count :])


def build_corpus(
    stream: Iterable[np.ndarray], keys: Iterable[Hashable] | Callable[[np.ndarray], list[str]]
) -> EncodedCorpus:
    """Store an id stream, and reassign its ids by descending count. Unused keys are dropped.

    `keys` has the key of each id in the stream, or is a function from an array of ids to their keys. It is read only
    after the stream ends, so the stream may add to it.
    """
    ids = SpooledArray(np.int32)
    offsets = SpooledArray(np.int64)
    spans = SpooledArray(np.int64)
    breaks = SpooledArray(np.int64)
    offsets.append(np.zeros(1, np.int64))
    spans.append(np.zeros(1, np.int64))
    counts = np.zeros(0, np.int64)
    last_break = 0
    for block in stream:
        counts = ensure_capacity(counts, block.max(initial=-1) + 1)
        tokens = np.empty_like(block)
        positions = np.empty((3, np.count_nonzero(block < 0)), np.int64)
        token_count, document_count, span_count, break_count = split_block(
            block, len(ids), last_break, counts, tokens, positions
        )
        ids.append(tokens[:token_count])
        offsets.append(positions[DOCUMENT_ENDS, :document_count])
        spans.append(positions[SPAN_ENDS, :span_count])
        breaks.append(positions[BREAKS, :break_count])
        if break_count:
            last_break = positions[BREAKS, break_count - 1]

    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    new_ids = np.empty(len(counts), np.int32)
    new_ids[order] = np.arange(len(order))
    for start, chunk in ids.iter_chunks(TOKEN_BATCH_SIZE):
        remap_ids(chunk, new_ids)
        ids.write(start, chunk)
    sorted_keys = keys(order) if callable(keys) else list(map(list(keys).__getitem__, order.tolist()))
    offset_array = offsets.to_array()
    span_array = offset_array if len(spans) == len(offsets) else spans.to_array()
    return EncodedCorpus(sorted_keys, counts[order], ids.to_array(), offset_array, span_array, breaks.to_array())


def to_id_stream(corpus: EncodedCorpus) -> IdStream:
    """The inverse of `build_corpus`."""
    for start in range(0, len(corpus.ids) + 1, TOKEN_BATCH_SIZE):
        stop = start + TOKEN_BATCH_SIZE
        document_ends = _slice_positions(corpus.offsets[1:], start, stop)
        breaks = _slice_positions(corpus.breaks, start, stop)
        if corpus.is_wrapped:
            end_sentinels = _get_end_sentinels(document_ends, _slice_positions(corpus.spans[1:], start, stop))
        else:
            end_sentinels = np.full(len(document_ends), END)
        block = _insert_sentinels(corpus.ids[start:stop], breaks, document_ends, end_sentinels)
        corpus.release_pages()
        yield block


def _slice_positions(positions: np.ndarray, start: int, stop: int) -> np.ndarray:
    """Return the sorted `positions` that lie in [start, stop), relative to `start`."""
    first, last = positions.searchsorted((start, stop))
    return positions[first:last] - start


def _get_end_sentinels(document_ends: np.ndarray, span_ends: np.ndarray) -> np.ndarray:
    """Return END for each document that also ends a span, and WRAP for the others.

    Empty documents share a position. If k spans end there, the first k of those documents get END.
    """
    rank_at_position = np.arange(len(document_ends)) - document_ends.searchsorted(document_ends)
    spans_at_position = span_ends.searchsorted(document_ends, "right") - span_ends.searchsorted(document_ends)
    return np.where(rank_at_position < spans_at_position, END, WRAP)


def _insert_sentinels(
    ids: np.ndarray, breaks: np.ndarray, document_ends: np.ndarray, end_sentinels: np.ndarray
) -> np.ndarray:
    positions = np.concatenate([breaks, document_ends])
    sentinels = np.concatenate([np.full(len(breaks), BREAK), end_sentinels])
    return np.insert(np.asarray(ids, np.int32), positions, sentinels)


def select_documents(corpus: EncodedCorpus, indices: np.ndarray) -> IdStream:
    """Yield the id stream of the documents at `indices`, in that order. Each document ends a span."""
    all_starts = corpus.offsets[indices]
    all_stops = corpus.offsets[indices + 1]
    batch_indices = np.cumsum(all_stops - all_starts + 1) // TOKEN_BATCH_SIZE
    batch_starts = np.flatnonzero(np.diff(batch_indices, prepend=-1))
    for first, last in pairwise([*batch_starts, len(indices)]):
        starts = all_starts[first:last]
        stops = all_stops[first:last]
        ids = corpus.ids[concatenate_ranges(starts, stops)]
        document_ends = np.cumsum(stops - starts)
        break_starts = corpus.breaks.searchsorted(starts)
        break_stops = corpus.breaks.searchsorted(stops)
        shifts = np.repeat(document_ends - stops, break_stops - break_starts)  # from corpus to block positions
        breaks = corpus.breaks[concatenate_ranges(break_starts, break_stops)] + shifts
        block = _insert_sentinels(ids, breaks, document_ends, np.full(len(document_ends), END))
        corpus.release_pages()
        yield block


def concatenate_ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Concatenate `np.arange(start, stop)` for each pair, without a Python loop."""
    lengths = stops - starts
    return np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)
