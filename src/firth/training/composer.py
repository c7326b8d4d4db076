"""Subwords (Bojanowski et al. 2017): a word's vector is the mean of its n-gram rows and its own word row.

fastText composes the vector for every training pair, and adds the full update to each component row. The mean therefore
moves exactly as a plain word vector would, so it suffices to compose once per interval of many tokens:

1. `Composer.compose` writes the mean of each word of the interval into the ordinary input rows.
2. The ordinary update kernel trains the interval.
3. `Composer.scatter_deltas` adds each word's delta to its word row and to its n-gram rows.

Many words may share an n-gram and move in the same direction, so that the sum of their deltas would overshoot. The sum
is divided by max(1, normalizer), where the normalizer adds min(1, access count / SATURATING_ACCESS_COUNT) over the
n-gram's words.
"""

from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import NamedTuple, cast

import numpy as np

from firth.kernels import subwords as kernels
from firth.kernels.subwords import CsrIndex
from firth.kernels.weights import WeightLayout, allocate_weights
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import format_value, log_info
from firth.utils.ragged import RaggedArray
from firth.vectors.ngrams import Ngrams, hash_ngrams
from firth.vectors.subwords import split_by_bytes

MAX_NGRAMS = 2_000_000  # fastText's bucket count. Beyond it, the n-grams that occur in the fewest words are dropped
SATURATING_ACCESS_COUNT = 20  # the access count in one interval at which a word's delta stops growing

MapFunction = Callable[..., Iterable[None]]  # the built-in `map`, or that of a thread pool


def select_ngrams(keys: list[Key], lengths: tuple[int, int]) -> Ngrams:
    """Index the character n-grams of `keys` whose length is in the inclusive range `lengths`.

    N-grams that occur in exactly the same words would receive the same updates, so they share one row.
    """
    words = [key for key in keys if isinstance(key, str)]
    if len(words) < len(keys):
        example = next(key for key in keys if not isinstance(key, str))
        raise FirthError(
            f"subwords are parts of words, but this corpus has integer keys, such as {example}. Leave it out."
        )
    hashes, ngram_counts = _map_batches(partial(hash_ngrams, lengths=lengths), Ngrams(lengths, 0).encode_words(words))
    if not len(hashes):
        longest = format_value(max(words, key=len))
        raise FirthError(f"No word is long enough for n-grams of {lengths[0]} characters: the longest is {longest}.")

    # Group the (word, n-gram) occurrences by hash: one group for each distinct n-gram.
    order = hashes.argsort()
    hashes.sort()
    word_indices = RaggedArray(hashes, ngram_counts).row_indices[order]
    group_starts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
    group_sizes = np.diff(group_starts, append=len(hashes))
    first_words = np.minimum.reduceat(word_indices, group_starts)

    # The sum of one random number per word identifies a set of words. RandomState is stable across NumPy versions.
    word_hashes = np.random.RandomState(0).randint(2**64, size=len(words), dtype=np.uint64)
    word_set_hashes = np.add.reduceat(word_hashes[word_indices], group_starts)

    selected = np.sort(np.lexsort((first_words, -group_sizes))[:MAX_NGRAMS])
    _, representatives, set_indices = np.unique(word_set_hashes[selected], return_index=True, return_inverse=True)
    # Order the rows by their first word, so that a word's rows are close in memory.
    set_rows = first_words[selected][representatives].argsort(kind="stable").argsort()

    total = f", of {len(group_starts):,}" if len(selected) < len(group_starts) else ""
    log_info(f"Subwords: {len(selected):,} n-grams{total}.")
    return Ngrams(lengths, len(representatives), hashes[group_starts[selected]], set_rows[set_indices].astype(np.int32))


def _map_batches(function: Callable[[list[bytes]], tuple[np.ndarray, ...]], words: list[bytes]) -> list[np.ndarray]:
    """Call `function` on batches of `words`, to bound its temporary memory, and concatenate each of its outputs."""
    results = [function(words[batch]) for batch in split_by_bytes(words)]
    return [np.concatenate(arrays) for arrays in zip(*results, strict=True)]


def _counts_to_offsets(counts: np.ndarray) -> np.ndarray:
    return np.append(0, counts.cumsum())


class _SubwordIndex(NamedTuple):
    ngrams_by_word: CsrIndex
    ngram_weights: np.ndarray  # for each entry of `ngrams_by_word`: its weight in the word's vector
    word_row_weights: np.ndarray  # for each word: the weight of its word row
    words_by_ngram: CsrIndex


class Composer:
    """Performs steps 1 and 3 of the module docstring. Word rows are stored premultiplied by their weight.

    A word row's weight is 1 / (n-gram count + 1), but at least `min_word_row_weight`.
    """

    def __init__(self, ngrams: Ngrams, keys: list[Key], layout: WeightLayout, min_word_row_weight: float) -> None:
        self._ngrams = ngrams
        self._keys = cast(list[str], keys)  # `select_ngrams` has rejected integer keys
        self._layout = layout
        self._min_word_row_weight = min_word_row_weight

    @cached_property
    def _index(self) -> _SubwordIndex:
        words = self._ngrams.encode_words(self._keys)
        rows, row_counts, ngram_weights, word_row_weights = _map_batches(self._index_words, words)
        ngrams_by_word = CsrIndex(_counts_to_offsets(row_counts), rows)
        word_indices = RaggedArray(rows, row_counts).row_indices[rows.argsort(kind="stable")]
        word_counts = np.bincount(rows, minlength=self._ngrams.size)
        words_by_ngram = CsrIndex(_counts_to_offsets(word_counts), word_indices)
        return _SubwordIndex(ngrams_by_word, ngram_weights, word_row_weights, words_by_ngram)

    def _index_words(self, words: list[bytes]) -> tuple[np.ndarray, ...]:
        """Return the words' distinct n-gram rows, their count per word, their weights, and the word-row weights."""
        occurrences = self._ngrams.find_word_rows(words)
        row_count = self._ngrams.size
        word_row_weights = np.maximum(1 / (occurrences.counts + 1), self._min_word_row_weight)
        occurrence_weights = (1 - word_row_weights) / np.maximum(occurrences.counts, 1)

        pair_ids = occurrences.row_indices * np.int64(row_count) + occurrences.items
        pair_ids, multiplicities = np.unique(pair_ids, return_counts=True)
        word_indices, rows = np.divmod(pair_ids, row_count)
        ngram_weights = multiplicities * occurrence_weights[word_indices]
        return (
            rows.astype(np.uint32),
            np.bincount(word_indices, minlength=len(words)),
            ngram_weights.astype(np.float32),
            word_row_weights.astype(np.float32),
        )

    @cached_property
    def _buffer(self) -> np.ndarray:
        """One row per word. Step 1 stores the composed vector in it, and step 3 replaces that with the delta."""
        return allocate_weights(self._layout.word_count, self._layout.column_count)

    def estimate_bytes(self) -> int:
        """Estimate the memory of the buffer and the index."""
        min_length, max_length = self._ngrams.lengths
        index_entries = sum(map(len, self._keys)) * (max_length - min_length + 1)
        return 4 * self._layout.word_count * self._layout.shape[1] + 12 * index_entries

    def sum_by_ngram(self, word_values: np.ndarray) -> np.ndarray:
        """Return, for each n-gram row, the sum of `word_values` over the words that contain it."""
        index = self._index.ngrams_by_word
        return np.bincount(index.members, word_values.repeat(np.diff(index.starts)), self._ngrams.size)

    def initialize_word_rows(self, weights: np.ndarray, is_pretrained: np.ndarray) -> None:
        """Initialize the word rows from the input rows.

        A pretrained word gets its vector minus its n-grams' contribution, so that composing reproduces the vector.
        """
        vectors, word_rows, ngram_rows = self._split_weights(weights)
        index = self._index
        words = np.flatnonzero(is_pretrained).astype(np.uint32)
        kernels.compose_words(self._buffer, word_rows, ngram_rows, index.ngrams_by_word, index.ngram_weights, words)
        np.subtract(vectors, self._buffer, out=word_rows)

    def compose(
        self, weights: np.ndarray, words: np.ndarray, map_function: MapFunction = map, task_count: int = 1
    ) -> None:
        """Recompute the input rows of `words` from their word rows and n-gram rows, in `task_count` tasks."""
        vectors, word_rows, ngram_rows = self._split_weights(weights)
        index = self._index
        buffer = self._buffer

        def compose_block(block: np.ndarray) -> None:
            kernels.compose_words(vectors, word_rows, ngram_rows, index.ngrams_by_word, index.ngram_weights, block)
            kernels.copy_rows(buffer, vectors, block)

        list(map_function(compose_block, np.array_split(words, task_count)))

    def scatter_deltas(
        self,
        weights: np.ndarray,
        words: np.ndarray,
        access_counts: np.ndarray,
        map_function: MapFunction = map,
        task_count: int = 1,
    ) -> None:
        """Add the deltas of `words` since the last `compose` to their word rows and n-gram rows."""
        vectors, word_rows, ngram_rows = self._split_weights(weights)
        index = self._index
        extract_block = partial(kernels.extract_deltas, vectors, word_rows, index.word_row_weights, self._buffer)
        list(map_function(extract_block, np.array_split(words, task_count)))

        normalizers = np.zeros(len(access_counts), np.float32)
        normalizers[words] = np.minimum(1, access_counts[words] / SATURATING_ACCESS_COUNT)

        def scatter_block(start: int, stop: int) -> None:
            total = allocate_weights(1, self._layout.column_count)
            kernels.scatter_ngram_deltas(
                ngram_rows, index.words_by_ngram, normalizers, self._buffer, total, start, stop
            )

        # An n-gram's cost is proportional to its number of words.
        starts = index.words_by_ngram.starts
        bounds = starts.searchsorted(np.arange(task_count + 1) * starts[-1] // task_count).tolist()
        list(map_function(scatter_block, bounds[:-1], bounds[1:]))

    def _split_weights(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return views of the input rows, the word rows and the n-gram rows."""
        return weights[self._layout.inputs], weights[self._layout.word_components], weights[self._layout.ngrams]
