"""The corpora of a comparison, concatenated and split into chunks: the units that the permutation test shuffles."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from firth.analysis.bootstrap import split_into_passages, validate_document_count
from firth.corpus import Corpus
from firth.corpus.encoded import IdMap, build_corpus, to_id_stream
from firth.storage.outputs import NO_INPUTS
from firth.training.vocabulary import match_key_types
from firth.utils.errors import FirthError
from firth.utils.messages import log_warning

MIN_CHUNKS = 10  # per period
MAX_CHUNKS = 100
MIN_CHUNK_FREQUENCY = 5  # per word and period. A word in fewer chunks reflects their topics rather than the period


class Partition(NamedTuple):
    """A division of the concatenated corpus into contiguous segments, each within one period."""

    offsets: np.ndarray  # segment i holds the tokens from offsets[i] to offsets[i + 1]
    periods: np.ndarray  # the period of each segment

    @classmethod
    def from_period_offsets(cls, offsets_by_period: list[np.ndarray]) -> "Partition":
        segment_counts = [len(offsets) - 1 for offsets in offsets_by_period]
        periods = np.repeat(np.arange(len(offsets_by_period)), segment_counts)
        return cls(np.unique(np.concatenate(offsets_by_period)), periods)

    def count_words(self, corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
        """Return each word's token count, and the number of segments that contain it. Both are (period, word id)."""
        shape = (self.periods[-1] + 1, len(corpus.keys))
        counts = np.zeros(shape, np.int64)
        segment_frequencies = np.zeros(shape, np.int64)
        for period, (start, stop) in zip(self.periods, pairwise(self.offsets), strict=True):
            counts_in_segment = np.bincount(corpus.ids[start:stop], minlength=len(corpus.keys))
            counts[period] += counts_in_segment
            segment_frequencies[period] += counts_in_segment > 0
            corpus.release_pages()
        return counts, segment_frequencies


class PeriodCorpus(NamedTuple):
    corpus: Corpus  # all periods, concatenated in order
    chunks: Partition
    files: Partition  # a segment per file if the period has under MIN_CHUNKS files, else one for the whole period

    def count_words(self) -> tuple[np.ndarray, np.ndarray]:
        """Return each word's token count, and whether it is dispersed enough to test. Both are (period, word id).

        A dispersed word occurs in MIN_CHUNK_FREQUENCY chunks, and in a majority of the period's `files` segments.
        """
        counts, chunk_frequencies = self.chunks.count_words(self.corpus)
        _, file_frequencies = self.files.count_words(self.corpus)
        file_counts = np.bincount(self.files.periods)[:, None]
        is_dispersed = (chunk_frequencies >= MIN_CHUNK_FREQUENCY) & (2 * file_frequencies > file_counts)
        return counts, is_dispersed


def read_periods(sources: Mapping[str, object], passage: int | None, read_options: dict[str, Any]) -> PeriodCorpus:
    """Read the corpus of each named period. Chunks consist of whole files if possible, else documents or passages."""
    phrases = read_options.pop("phrases", None)  # learned after concatenation, so that all periods share them
    corpora = {name: Corpus(source, **read_options) for name, source in sources.items()}
    _validate_tokenizers(corpora)
    combined = Corpus(_concatenate(list(corpora.values())), phrases=phrases, workers=read_options.get("workers"))

    first_documents = np.cumsum([0, *map(len, corpora.values())])
    chunk_offsets_by_period = []
    file_offsets_by_period = []
    for (name, corpus), (start, stop) in zip(corpora.items(), pairwise(first_documents), strict=True):
        token_range = combined.offsets[[start, stop]]
        file_offsets = np.union1d(combined.offsets[start:][corpus.file_starts], token_range)
        file_count = len(file_offsets) - 1
        if 1 < file_count < MIN_CHUNKS:
            log_warning(f"{name} has only {file_count} files. Results may not generalize from them to their period.")
        if file_count >= MIN_CHUNKS and not passage:
            offsets = file_offsets
        else:
            offsets = _find_document_offsets(combined.spans, token_range, passage)
            validate_document_count(name, offsets, MIN_CHUNKS, passage)
        chunk_offsets_by_period.append(_merge_adjacent(offsets))
        file_offsets_by_period.append(file_offsets if file_count < MIN_CHUNKS else token_range)
    chunks = Partition.from_period_offsets(chunk_offsets_by_period)
    files = Partition.from_period_offsets(file_offsets_by_period)
    return PeriodCorpus(combined, chunks, files)


def _validate_tokenizers(corpora: dict[str, Corpus]) -> None:
    first_name, first = next(iter(corpora.items()))
    for name, corpus in corpora.items():
        difference = corpus.tokenizer.describe_difference(first.tokenizer)
        if difference or corpus.tokenizer.phrases != first.tokenizer.phrases:
            raise FirthError(
                f"{name} is tokenized with {difference or 'other phrases'}, unlike {first_name}. "
                "Read all periods with the same options."
            )


def _concatenate(corpora: list[Corpus]) -> Corpus:
    """Join `corpora` in order, remapping their word ids to one shared vocabulary."""
    id_map = IdMap({})

    def iter_remapped_blocks() -> Iterator[np.ndarray]:
        for corpus in corpora:
            new_ids = id_map.assign_ids(match_key_types(corpus.keys, corpora[0].keys))
            for block in to_id_stream(corpus):
                yield np.where(block < 0, block, new_ids[block.clip(0)])  # negative values are boundary sentinels

    encoded = build_corpus(iter_remapped_blocks(), id_map)
    encoded.tokenizer = corpora[0].tokenizer
    encoded.inputs = NO_INPUTS.union(*(corpus.inputs for corpus in corpora))
    return Corpus(encoded)


def _find_document_offsets(spans: np.ndarray, token_range: np.ndarray, passage: int | None) -> np.ndarray:
    """Return the token offsets of the nonempty documents, or passages, within `token_range`."""
    start = spans.searchsorted(token_range[0])
    stop = spans.searchsorted(token_range[1], "right")
    offsets = np.unique(spans[start:stop])
    return split_into_passages(offsets, passage) if passage else offsets


def _merge_adjacent(offsets: np.ndarray) -> np.ndarray:
    """Merge segments into at most MAX_CHUNKS. Adjacent ones often share an author or topic, so are not independent."""
    if len(offsets) <= MAX_CHUNKS:
        return offsets
    indices = np.linspace(0, len(offsets) - 1, MAX_CHUNKS + 1).round().astype(int)
    return offsets[indices]
