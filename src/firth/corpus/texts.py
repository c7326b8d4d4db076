"""The parallel encoder for raw text.

Worker threads split the text into whitespace-separated pre-tokens, and look each one up in a cache. The tokenizer runs
only once per distinct pre-token, to compute its expansion: "(York" expands to BREAK and the id of the word "york".
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from firth.corpus.compiled import pretokens
from firth.corpus.compiled.sentinels import BREAK, END, WRAP
from firth.corpus.encoded import EncodedCorpus, IdStream, build_corpus
from firth.corpus.spool import ensure_capacity
from firth.corpus.string_table import FIRST_STRING_ID, StringTable, TableSnapshot, encode_padded
from firth.tokenization.rules import PROSE_RULES, TRAILING_PUNCTUATION, is_normalized_ascii
from firth.tokenization.tokenizer import Tokenizer
from firth.utils.threads import ordered_map

# The cache is discarded at either limit. In Chinese, for example, nearly every pre-token is new.
MAX_CACHED_PRETOKENS = 1 << 22
MAX_CACHE_BYTES = 1 << 26


class _LookupJob(NamedTuple):
    cache: "_PretokenCache"
    text: np.ndarray  # padded UTF-8
    snapshot: TableSnapshot


class _ExpansionJob(NamedTuple):
    """Pre-token i expands to expansions[offsets[i] : offsets[i + 1]]."""

    pretoken_ids: np.ndarray
    offsets: np.ndarray
    expansions: np.ndarray


def encode_texts(blocks: Iterable[str], tokenizer: Tokenizer, thread_count: int) -> EncodedCorpus:
    r"""Encode text blocks in which "\n" ends a document and "\r" a wrapped line. No block may end inside a word."""
    words = StringTable()
    stream = _encode_blocks(blocks, tokenizer, words, thread_count)
    return build_corpus(stream, lambda ids: words.get_strings(ids + FIRST_STRING_ID))


def _encode_blocks(blocks: Iterable[str], tokenizer: Tokenizer, words: StringTable, thread_count: int) -> IdStream:
    """A pipeline of three stages: parallel lookup, serial insertion of the misses, and parallel expansion."""

    def iter_lookup_jobs() -> Iterator[_LookupJob]:
        cache = _PretokenCache(tokenizer, words)
        for block in blocks:
            if cache.is_full():
                cache = _PretokenCache(tokenizer, words)
            yield _LookupJob(cache, encode_padded(block), cache.table.get_snapshot())

    lookups = ordered_map(_look_up_block, iter_lookup_jobs(), thread_count)
    # Only the calling thread inserts, in text order, so the ids do not depend on thread_count.
    expansion_jobs = (job.cache.resolve_misses(job.text, ids, miss_count) for job, ids, miss_count in lookups)
    return ordered_map(_expand_block, expansion_jobs, max(1, thread_count // 2))  # it is cheaper than the lookup


def _look_up_block(job: _LookupJob) -> tuple[_LookupJob, np.ndarray, int]:
    ids, miss_count = job.cache.table.look_up(job.text, job.snapshot)
    return job, ids, miss_count


def _expand_block(job: _ExpansionJob) -> np.ndarray:
    block = np.empty(2 * len(job.pretoken_ids), np.int32)
    length = pretokens.expand_ids(job.pretoken_ids, job.offsets, job.expansions, block)
    if length > len(block):
        block = np.empty(length, np.int32)
        pretokens.expand_ids(job.pretoken_ids, job.offsets, job.expansions, block)
    return block[:length]


class _PretokenCache:
    """The distinct pre-tokens seen so far, and the expansion of each into word ids and sentinels."""

    def __init__(self, tokenizer: Tokenizer, words: StringTable) -> None:
        self._tokenizer = tokenizer
        self._words = words
        self.table = StringTable(TRAILING_PUNCTUATION if tokenizer.rule in PROSE_RULES else b"")
        # The reserved ids, for line feed, carriage return and trailing punctuation, expand to one sentinel each.
        self._offsets = np.arange(FIRST_STRING_ID + 1, dtype=np.int32)
        self._expansions = np.array([END, WRAP, BREAK], np.int32)

    def is_full(self) -> bool:
        return self.table.next_id > MAX_CACHED_PRETOKENS or self.table.pool_bytes > MAX_CACHE_BYTES

    def resolve_misses(self, text: np.ndarray, pretoken_ids: np.ndarray, miss_count: int) -> _ExpansionJob:
        """Insert and tokenize the pre-tokens that a lookup of `text` missed."""
        if miss_count:
            first_new_id = self.table.next_id
            self.table.insert_misses(text, pretoken_ids, miss_count)
            self._add_expansions(first_new_id, self.table.next_id)
        return _ExpansionJob(pretoken_ids, self._offsets, self._expansions)

    def _add_expansions(self, first_id: int, stop_id: int) -> None:
        """Tokenize the pre-tokens with ids in [first_id, stop_id) in a single call, as one line each."""
        word_ids = self._words.intern_text(self._tokenize_lines(self.table.get_lines(first_id)))
        is_line_end = word_ids == pretokens.LINE_FEED_ID
        expansion_ends = np.flatnonzero(is_line_end) - np.arange(stop_id - first_id)  # not counting the line feeds
        start = self._offsets[first_id]
        self._offsets = ensure_capacity(self._offsets, stop_id + 1)
        self._offsets[first_id + 1 : stop_id + 1] = start + expansion_ends
        stop = self._offsets[stop_id]
        items = np.where(word_ids == pretokens.CARRIAGE_RETURN_ID, BREAK, word_ids - FIRST_STRING_ID)
        self._expansions = ensure_capacity(self._expansions, stop)
        self._expansions[start:stop] = items[~is_line_end]

    def _tokenize_lines(self, lines: str) -> str:
        r"""Return `lines` with spaces between the tokens, and "\r" for punctuation and stop words."""
        if is_normalized_ascii(lines) and not self._tokenizer.stop_words:
            return lines
        # The tokenizer returns punctuation as an empty token, which leaves two adjacent spaces.
        return " ".join(["", *self._tokenizer.split(lines)]).replace("  ", " \r ")
