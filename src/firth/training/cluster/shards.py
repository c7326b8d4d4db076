"""Dividing a corpus into one shard per node: either files that the node reads, or a token range that it is sent."""

import os
from collections.abc import Callable, Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np

from firth.corpus import Corpus
from firth.corpus.encoded import EncodedCorpus, IdMap, concatenate_ranges, count_ids
from firth.corpus.reading import is_event_log, is_graph
from firth.readers.documents import check_distinct
from firth.readers.files import find_files, list_paths, make_relative_names
from firth.storage.outputs import NO_INPUTS, identify_files
from firth.training.corpus_stats import SAMPLE_RUN_COUNT, SAMPLE_RUN_TOKENS
from firth.training.metadata import CorpusReader
from firth.utils.errors import FirthError
from firth.utils.messages import log_info

T = TypeVar("T")

ShardFiles = list[tuple[Path, int]]  # (path, size in bytes)


def assign_files(source: object, reader: CorpusReader, thread_counts: Sequence[int]) -> list[ShardFiles] | None:
    """Give each node consecutive files, whose total size is about proportional to its thread count.

    Every node gets at least one nonempty file. Return None if the driver must read `source` instead.
    """
    paths = [path for name in list_paths(source) for path in find_files(name)]
    if len(paths) < 2 or not all(path.is_file() for path in paths):
        return None
    sizes = np.array([path.stat().st_size for path in paths])
    nonempty_indices = np.flatnonzero(sizes)
    node_count = len(thread_counts)
    reason = _find_reason_to_read_on_driver(source, reader, has_too_few_files=len(nonempty_indices) < node_count)
    if reason:
        log_info(f"This machine reads the corpus, and sends the nodes their shards: {reason}.")
        return None

    # A file belongs to the shard that contains its midpoint. `starts` index the nonempty files.
    midpoints = sizes[nonempty_indices].cumsum() - sizes[nonempty_indices] / 2
    shard_end_bytes = np.cumsum(thread_counts) / sum(thread_counts) * sizes.sum()
    starts = [0]
    for node in range(1, node_count):
        ideal_start = midpoints.searchsorted(shard_end_bytes[node - 1])
        max_start = len(nonempty_indices) - (node_count - node)
        starts.append(int(np.clip(ideal_start, starts[-1] + 1, max_start)))
    bounds = [0, *nonempty_indices[starts[1:]], len(paths)]
    files = list(zip(paths, sizes.tolist(), strict=True))
    return [files[start:stop] for start, stop in pairwise(bounds)]


def _find_reason_to_read_on_driver(source: object, reader: CorpusReader, has_too_few_files: bool) -> str | None:
    tokenizer = reader.options.get("tokenizer")
    user_options = {name: value for name, value in reader.options.items() if value is not None}
    if has_too_few_files:
        return "it has fewer files than there are nodes"
    if user_options.get("phrases") is True:
        return "phrases are learned from all of it"
    if is_event_log(source, user_options, reader.reading):
        return "a group's events may span several files"
    if is_graph(source, user_options, reader.reading):
        return "walks need the whole graph"
    if reader.must_be_rereadable and callable(getattr(tokenizer, "function", tokenizer)):
        return "a checkpoint cannot store a tokenizer that is a function"
    return None


def read_shard_files(files: ShardFiles, reader: CorpusReader) -> Corpus:
    """Read `files` on a node, after checking that they have the sizes that the driver saw."""
    for path, expected_size in files:
        if not os.path.isfile(path):  # noqa: PTH113 (never raises)
            raise FirthError(
                f"It cannot see {path}. Every node needs the files under the same path. "
                "Or encode them first with `firth encode` or firth.Corpus: the nodes are then sent their shards."
            )
        size = path.stat().st_size
        if size != expected_size:
            raise FirthError(f"{path} has {size:,} bytes there, but {expected_size:,} on the driver.")
    return reader.read([path for path, _ in files])


class ShardReport(NamedTuple):
    """A node's summary of the files that it has read."""

    sample: EncodedCorpus  # evenly spaced spans of tokens, with the keys, counts and document lists of the whole shard
    document_count: int
    is_wrapped: bool  # whether the text is hard-wrapped prose
    messages: list[tuple[int, str]]  # (level, text) of the warnings logged while reading
    digests: list[str]  # of each file

    @classmethod
    def from_corpus(cls, corpus: EncodedCorpus, messages: list[tuple[int, str]], digests: list[str]) -> Self:
        bounds = np.linspace(0, corpus.tokens, SAMPLE_RUN_COUNT + 1).astype(np.int64)
        starts = bounds[:-1]
        stops = np.minimum(starts + SAMPLE_RUN_TOKENS, bounds[1:])
        positions = concatenate_ranges(starts, stops)
        # A document of the sample ends at each document boundary of the corpus, and at each gap between positions.
        segment_ids = corpus.spans.searchsorted(positions, "right") + positions - np.arange(len(positions))
        offsets = np.concatenate([[0], 1 + np.flatnonzero(np.diff(segment_ids)), [len(positions)]])
        fields = dict(vars(corpus))
        fields.update(ids=np.asarray(corpus.ids[positions]), offsets=offsets, spans=offsets, breaks=offsets[:0])
        corpus.release_pages()
        return cls(EncodedCorpus(**fields), len(corpus), corpus.is_wrapped, messages, digests)

    def compute_content_hash(self) -> int:
        """Return a hash of the files and their tokenization. It is comparable only within one process."""
        return hash((*self.digests, *self.sample.keys, self.sample.counts.tobytes(), self.document_count))


class ShardedCorpus(Corpus):
    """A corpus whose tokens stay on the nodes. The driver has its keys, counts and document lists, and a sample.

    `find_empty_documents` takes one row mapping per node, and returns each node's empty documents.
    """

    is_local = False

    def __init__(
        self,
        source: object,
        paths: list[Path],
        reports: list[ShardReport],
        reader: CorpusReader,
        find_empty_documents: Callable[[list[np.ndarray]], list[np.ndarray]],
    ) -> None:
        samples = [report.sample for report in reports]
        first = samples[0]
        for sample in samples:
            difference = first.tokenizer.describe_difference(sample.tokenizer)
            if difference:
                raise FirthError(f"{first.files[0]} is split with {difference}, unlike {sample.files[0]}.")
        self._sample, self.global_ids_by_node = _merge_samples(samples)
        self.document_counts = [report.document_count for report in reports]
        self._reader = reader
        self._find_empty_documents = find_empty_documents
        self._is_wrapped = any(report.is_wrapped for report in reports)
        self._digests = [digest for report in reports for digest in report.digests]

        self.keys = self._sample.keys
        self.counts = self._sample.counts
        self.tokenizer = first.tokenizer
        self.reading = first.reading
        self.is_pretokenized = first.is_pretokenized
        self.files = tuple(paths)
        self.inputs = identify_files(*paths) | getattr(reader.options.get("phrases"), "inputs", NO_INPUTS)
        self.document_ids = _concatenate_lists([sample.document_ids for sample in samples])
        self.document_tags = _concatenate_lists([sample.document_tags for sample in samples])
        self.previews = _concatenate_lists([sample.previews for sample in samples])
        if self.has_path_ids:  # each node's names are relative to its own files only
            self.document_ids = make_relative_names(source, paths)
        check_distinct(self.document_ids or [])

    def __len__(self) -> int:
        return sum(self.document_counts)

    @property
    def is_wrapped(self) -> bool:
        return self._is_wrapped

    def find_empty_documents(self, rows: np.ndarray) -> np.ndarray:
        rows_by_node = [rows[global_ids] for global_ids in self.global_ids_by_node]
        return np.concatenate(self._find_empty_documents(rows_by_node))

    def compute_file_digests(self) -> dict[str, str]:
        return {str(path.resolve()): digest for path, digest in zip(self.files, self._digests, strict=True)}

    def get_sample(self) -> EncodedCorpus:
        return self._sample

    def load_complete(self) -> EncodedCorpus:
        """Read all files on the driver, and check that they still match what the nodes read."""
        corpus = self._reader.read(list(self.files))
        has_same_counts = len(corpus) == len(self) and np.array_equal(corpus.counts, self.counts)
        if not has_same_counts or corpus.compute_file_digests() != self.compute_file_digests():
            raise FirthError("The corpus's files have changed during training.")
        corpus.is_pretokenized = self.is_pretokenized
        return corpus


def _merge_samples(samples: list[EncodedCorpus]) -> tuple[EncodedCorpus, list[np.ndarray]]:
    """Concatenate the nodes' samples, with ids in order of total count. Also return each node's map to those ids."""
    id_map = IdMap({})
    unsorted_ids_by_node = [id_map.assign_ids(sample.keys) for sample in samples]
    keys = list(id_map)
    counts = np.zeros(len(keys), np.int64)
    for unsorted_ids, sample in zip(unsorted_ids_by_node, samples, strict=True):
        counts[unsorted_ids] += sample.counts
    order = np.argsort(-counts, kind="stable")
    ranks = order.argsort().astype(np.int32)
    global_ids_by_node = [ranks[unsorted_ids] for unsorted_ids in unsorted_ids_by_node]

    token_ids = [global_ids[sample.ids] for global_ids, sample in zip(global_ids_by_node, samples, strict=True)]
    lengths = np.concatenate([np.diff(sample.spans) for sample in samples])
    offsets = np.append(0, lengths.cumsum())
    sorted_keys = [keys[index] for index in order.tolist()]
    merged = EncodedCorpus(sorted_keys, counts[order], np.concatenate(token_ids), offsets, offsets, offsets[:0])
    merged.tokenizer = samples[0].tokenizer
    merged.reading = samples[0].reading
    return merged, global_ids_by_node


def _concatenate_lists(lists: Sequence[list[T] | None]) -> list[T] | None:
    if None in lists:
        return None
    return list(chain.from_iterable(filter(None, lists)))


def split_corpus(corpus: EncodedCorpus, thread_counts: Sequence[int]) -> list[tuple[EncodedCorpus, int]]:
    """Return, for each node, a token range in proportion to its threads, and the number of documents after it."""
    total_threads = sum(thread_counts)
    if corpus.tokens < total_threads:
        raise FirthError(f"This corpus has only {corpus.tokens} tokens, which is too few for a cluster.")
    bounds = np.cumsum([0, *thread_counts]) * corpus.tokens // total_threads
    return [_slice_corpus(corpus, start, stop) for start, stop in pairwise(bounds)]


def _slice_corpus(corpus: EncodedCorpus, start: int, stop: int) -> tuple[EncodedCorpus, int]:
    """The slice omits the keys. A document that crosses `start` or `stop` is part of both adjacent slices."""

    def slice_offsets(offsets: np.ndarray) -> tuple[np.ndarray, slice]:
        """Return the offsets relative to `start`, and the range of the documents that they delimit."""
        first = int(offsets.searchsorted(start, "right")) - 1
        last = int(offsets.searchsorted(stop))
        return offsets[first : last + 1].clip(start, stop) - start, slice(first, last)

    ids = np.asarray(corpus.ids[start:stop])
    offsets, documents = slice_offsets(corpus.offsets)
    spans, _ = slice_offsets(corpus.spans)
    shard = EncodedCorpus([], count_ids(ids, len(corpus.keys)), ids, offsets, spans, offsets[:0])
    shard.document_ids = corpus.document_ids and corpus.document_ids[documents]
    shard.document_tags = corpus.document_tags and corpus.document_tags[documents]
    return shard, len(corpus) - documents.stop
