"""Statistics of a corpus, estimated from a sample of its tokens. The default settings depend on them."""

import re
from functools import cached_property

import numpy as np

from firth.corpus.encoded import EncodedCorpus

# The sample consists of evenly spaced runs of consecutive tokens.
SAMPLE_RUN_COUNT = 200
SAMPLE_RUN_TOKENS = 500

TOP_WORD_COUNT = 20  # in natural language, this many of the most frequent words are function words
MIN_LANGUAGE_ASYMMETRY = 0.07  # short texts in four languages measure 0.1 to 0.6, and shopping baskets 0.03
MIN_LANGUAGE_VOCABULARY = 300  # in a smaller vocabulary, the most frequent words include content words
MAX_REPEAT_DISTANCE = 20  # in tokens
_WORD_PATTERN = re.compile(r"[^\s\d]+")


class CorpusStats:
    def __init__(self, corpus: EncodedCorpus, counts: np.ndarray) -> None:
        """`counts` has the frequency of each word of the model's vocabulary."""
        self.corpus = corpus
        self.counts = counts
        self.token_count = int(counts.sum())

        last_start = max(0, len(corpus.ids) - SAMPLE_RUN_TOKENS)
        starts = np.linspace(0, last_start, SAMPLE_RUN_COUNT).astype(np.int64)
        positions = starts[:, None] + np.arange(SAMPLE_RUN_TOKENS)
        positions = np.unique(np.minimum(positions, len(corpus.ids) - 1))
        self._ids = np.asarray(corpus.ids[positions])
        # The segment id increases at each document boundary, and at each gap in the sample.
        skipped_tokens = positions - np.arange(len(positions))
        self._segment_ids = corpus.spans.searchsorted(positions, "right") + skipped_tokens
        corpus.release_pages()  # of the memory-mapped arrays

    def _find_pairs(self, distance: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the first and the second ids of all sampled pairs that are `distance` tokens apart in one segment."""
        same_segment = self._segment_ids[distance:] == self._segment_ids[:-distance]
        return self._ids[:-distance][same_segment], self._ids[distance:][same_segment]

    @property
    def is_event_log(self) -> bool:
        """Whether the documents are sequences of table rows, which were grouped or sorted by a column."""
        options = self.corpus.reading.options
        return bool(options.group_by or options.order_by)

    @cached_property
    def is_language(self) -> bool:
        """Whether the most frequent tokens are words whose order matters: "of the" is frequent, and "the of" is not."""
        if self.corpus.walks or self.is_event_log:  # `walks` is nonzero for random walks on a graph
            return False
        top_keys = self.corpus.keys[:TOP_WORD_COUNT]
        top_words = [key for key in top_keys if isinstance(key, str) and _WORD_PATTERN.fullmatch(key)]
        if len(self.counts) < MIN_LANGUAGE_VOCABULARY or 2 * len(top_words) < TOP_WORD_COUNT:
            return False
        return self.bigram_asymmetry > MIN_LANGUAGE_ASYMMETRY

    @property
    def bigram_asymmetry(self) -> float:
        """Σ |n(a, b) - n(b, a)| / Σ (n(a, b) + n(b, a)) over the top words' bigram counts n, less sampling noise."""
        first, second = self._find_pairs(1)
        is_top_pair = (first < TOP_WORD_COUNT) & (second < TOP_WORD_COUNT)  # ids are in order of frequency
        bigram_ids = first[is_top_pair] * TOP_WORD_COUNT + second[is_top_pair]
        bigram_counts = np.bincount(bigram_ids, minlength=TOP_WORD_COUNT**2).reshape(TOP_WORD_COUNT, -1)
        totals = bigram_counts + bigram_counts.T
        excess = abs(bigram_counts - bigram_counts.T) - 2 * np.sqrt(totals)  # beyond two standard deviations
        return float(np.maximum(0, excess).sum() / max(1, totals.sum()))

    def compute_mean_repeats(self, radius: int) -> float:
        """Return the mean occurrences of a token's word within `radius` of it, itself included. Prose has about 1.

        `radius` is capped at MAX_REPEAT_DISTANCE.
        """
        repeat_count = 0
        for distance in range(1, min(radius, MAX_REPEAT_DISTANCE) + 1):
            first, second = self._find_pairs(distance)
            repeat_count += int(np.count_nonzero(first == second))
        return 1 + 2 * repeat_count / len(self._ids)  # a pair counts for both of its tokens
