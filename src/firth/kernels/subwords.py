"""Composing word vectors from character n-grams, and propagating their deltas back. See `training.composer`."""

from typing import NamedTuple

import numpy as np
from numba import float32, uint64

from firth.jit import jit_entry
from firth.kernels.rows import add_scaled, copy_row, prefetch_row, zero_row

_PREFETCH_DISTANCE = 6  # in rows; accesses to n-gram rows are random


class CsrIndex(NamedTuple):
    """Lists in compressed sparse row form: list i is members[starts[i] : starts[i + 1]]."""

    starts: np.ndarray
    members: np.ndarray


@jit_entry
def compose_words(
    vectors: np.ndarray,
    word_rows: np.ndarray,
    ngrams: np.ndarray,
    ngrams_by_word: CsrIndex,
    weights: np.ndarray,
    words: np.ndarray,
) -> None:
    """For each of `words`, compute vectors[word] = word_rows[word] + the weighted sum of its n-gram rows."""
    stride = vectors.shape[1]
    last = len(ngrams_by_word.members) - 1
    for word in words:
        copy_row(vectors, word * stride, word_rows, word * stride, stride)
        for index in range(ngrams_by_word.starts[word], ngrams_by_word.starts[word + 1]):
            prefetch_row(ngrams, ngrams_by_word.members[uint64(min(index + _PREFETCH_DISTANCE, last))])
            add_scaled(vectors, word * stride, weights[index], ngrams, ngrams_by_word.members[index] * stride, stride)


@jit_entry
def copy_rows(target: np.ndarray, source: np.ndarray, words: np.ndarray) -> None:
    for word in words:
        copy_row(target, word * source.shape[1], source, word * source.shape[1], source.shape[1])


@jit_entry
def extract_deltas(
    vectors: np.ndarray, word_rows: np.ndarray, word_row_weights: np.ndarray, deltas: np.ndarray, words: np.ndarray
) -> None:
    """Compute the negated deltas of `words`, and apply the weighted deltas to `word_rows`.

    On entry `deltas` holds the previous vectors; on return it holds previous - current.
    """
    stride = vectors.shape[1]
    for word in words:
        add_scaled(deltas, word * stride, float32(-1), vectors, word * stride, stride)
        add_scaled(word_rows, word * stride, -word_row_weights[word], deltas, word * stride, stride)


@jit_entry
def scatter_ngram_deltas(
    ngrams: np.ndarray,
    words_by_ngram: CsrIndex,
    normalizers: np.ndarray,
    deltas: np.ndarray,
    delta_sum: np.ndarray,
    first: int,
    stop: int,
) -> None:
    """Update each n-gram in [first, stop) by the sum of its words' deltas / max(1, the sum of their `normalizers`).

    `deltas` is negated, as `extract_deltas` leaves it. `delta_sum` is a one-row scratch buffer.
    """
    stride = ngrams.shape[1]
    last = len(words_by_ngram.members) - 1
    for ngram in range(first, stop):
        normalizer = float32(0)
        zero_row(delta_sum, 0, stride)
        for index in range(words_by_ngram.starts[ngram], words_by_ngram.starts[ngram + 1]):
            word = words_by_ngram.members[uint64(index)]
            next_word = words_by_ngram.members[uint64(min(index + _PREFETCH_DISTANCE, last))]
            prefetch_row(deltas, next_word * (normalizers[next_word] > 0))
            if normalizers[word] > 0:
                normalizer += normalizers[word]
                add_scaled(delta_sum, 0, float32(1), deltas, word * stride, stride)
        if normalizer > 0:
            add_scaled(ngrams, ngram * stride, float32(-1) / max(float32(1), normalizer), delta_sum, 0, stride)


@jit_entry
def add_expected_accesses(
    ids: np.ndarray, subsampling_table: np.ndarray, chunks: np.ndarray, margin: int, access_counts: np.ndarray
) -> None:
    """Add each token's keep probability to the access count of its word, for the (start, stop) ranges in `chunks`.

    Tokens within `margin` of a chunk may be read as context, so they get a small nonzero count. `ids` and
    `subsampling_table` are those of a `CorpusView`.
    """
    for chunk in range(len(chunks)):
        for index in range(max(0, chunks[chunk, 0] - margin), min(len(ids), chunks[chunk, 1] + margin)):
            token = uint64(ids[index])
            inside = chunks[chunk, 0] <= index < chunks[chunk, 1]
            access_counts[subsampling_table[token, 0]] += float32(subsampling_table[token, 1]) * float32(
                2.0**-31 if inside else 2.0**-40
            )
