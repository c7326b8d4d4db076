"""Products with the sparse document-term matrix A, whose rows are computed on the fly and never stored.

A row of A is a bag of words with unit norm, in which a word that occurs n times has the value (1 + ln n) ·
word_weights[word].
"""

import math
from typing import NamedTuple

import numpy as np
from numba import float32

from firth.jit import jit_entry, jit_inline
from firth.kernels.rows import add_scaled, copy_row, normalize_row, prefetch_row, zero_row
from firth.kernels.windows import CorpusView


class Bag(NamedTuple):
    """Per-thread buffers for one row of A."""

    counts: np.ndarray  # term frequency of each vocabulary word; all zero between documents
    words: np.ndarray  # the distinct words of the current document
    values: np.ndarray  # the value of each of `words`

    @classmethod
    def allocate(cls, size: int) -> "Bag":
        return cls(np.zeros(size, np.float32), np.empty(size + 1, np.int64), np.empty(size, np.float32))


@jit_inline
def _fill_bag(corpus: CorpusView, document: int, word_weights: np.ndarray, bag: Bag) -> int:
    """Compute the row of `document` into `bag`, and return its number of distinct words."""
    size = 0
    squared_norm = 0.0
    for index in range(corpus.offsets[document], corpus.offsets[document + 1]):
        if corpus.subsampling_table[corpus.ids[index], 1]:
            word = corpus.subsampling_table[corpus.ids[index], 0]
            bag.words[size] = word
            size += bag.counts[word] == 0
            bag.counts[word] += 1
    for position in range(size):
        word = bag.words[position]
        bag.values[position] = (1 + math.log(bag.counts[word])) * word_weights[word]
        bag.counts[word] = 0
        squared_norm += bag.values[position] ** 2
    for position in range(size):
        bag.values[position] /= math.sqrt(squared_norm)
    return size


@jit_entry
def count_documents(corpus: CorpusView, ones: np.ndarray, bag: Bag, document_frequencies: np.ndarray) -> None:
    """Add to `document_frequencies` the number of documents that contain each word. `ones` are unit word weights."""
    for document in range(len(corpus.offsets) - 1):
        for position in range(_fill_bag(corpus, document, ones, bag)):
            document_frequencies[bag.words[position]] += 1


@jit_entry
def add_to_words(corpus: CorpusView, word_weights: np.ndarray, bag: Bag, vectors: np.ndarray, sums: np.ndarray) -> None:
    """Compute sums += Aᵀ·vectors, where `vectors` has one row per document."""
    width = sums.shape[1]
    for document in range(len(vectors)):
        size = _fill_bag(corpus, document, word_weights, bag)
        for position in range(size):
            prefetch_row(sums, bag.words[min(position + 4, size - 1)])
            add_scaled(sums, bag.words[position] * width, bag.values[position], vectors, document * width, width)


@jit_entry
def add_to_documents(
    corpus: CorpusView, word_weights: np.ndarray, bag: Bag, word_vectors: np.ndarray, vectors: np.ndarray
) -> None:
    """Compute vectors += A·word_vectors, and normalize each row."""
    width = word_vectors.shape[1]
    for document in range(len(vectors)):
        size = _fill_bag(corpus, document, word_weights, bag)
        for position in range(size):
            prefetch_row(word_vectors, bag.words[min(position + 4, size - 1)])
            add_scaled(
                vectors, document * width, bag.values[position], word_vectors, bag.words[position] * width, width
            )
        normalize_row(vectors, document * width, width)


@jit_entry
def multiply_and_normalize(vectors: np.ndarray, matrix: np.ndarray, work: np.ndarray) -> None:
    """Replace `vectors` by vectors·matrix with normalized rows.

    With BLAS, a row's rounding would depend on other rows.
    """
    width = vectors.shape[1]
    for document in range(len(vectors)):
        zero_row(work, 0, width)
        for column in range(len(matrix)):
            add_scaled(work, 0, float32(vectors[document, column]), matrix, column * width, width)
        normalize_row(work, 0, width)
        copy_row(vectors, document * width, work, 0, width)
