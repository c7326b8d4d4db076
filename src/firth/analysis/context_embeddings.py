"""Embedding a word's occurrences in a chunk of text by their context words ("à la carte", Khodak et al. 2018).

The word vectors are trained once, on all periods together, so periods need no alignment and permuting chunks needs no
retraining. An embedding is a mean over occurrences, so its expectation does not depend on the word's frequency.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from firth.analysis.alignment import fit_rotation
from firth.analysis.periods import PeriodCorpus
from firth.vectors import Vectors, geometry

MAX_OCCURRENCES = 8  # sampled per word and chunk. More barely reduce the variance of their mean
WINDOW = 5  # tokens on each side
_OFFSETS = np.array([*range(-WINDOW, 0), *range(1, WINDOW + 1)])
# An occurrence concatenates three weighted sums: the previous word, the next word, and the window, for the topic.
_OFFSET_WEIGHTS = np.array([_OFFSETS == -1, _OFFSETS == 1, np.full(len(_OFFSETS), 0.5)], np.float32)
_MAX_PROJECTION_WORDS = 2000  # the sample on which the projection is fitted
_WHITENING_FLOOR = 0.01  # relative to the largest component, so that whitening does not amplify pure noise


class ContextEmbeddings(NamedTuple):
    """One word's embeddings, with a row for each chunk that contains the word."""

    vectors: np.ndarray
    periods: np.ndarray  # the period index of each row
    chunks: np.ndarray  # the chunk index of each row

    def compute_mean(self, period: int) -> np.ndarray:
        """Return the mean embedding in `period`, or zeros if the word does not occur there."""
        in_period = self.periods == period
        return self.vectors[in_period].sum(axis=0) / max(1, in_period.sum())


def sum_aligned_runs(runs: Iterable[Vectors]) -> Vectors:
    """Sum the unit vectors of `runs`, aligning each to the running total. Only one run is in memory at a time."""
    total = None
    for run in runs:
        matrix = run.get_normed_vectors()
        if total is not None:
            matrix = total.vectors + matrix @ fit_rotation(matrix, total.vectors)
        total = run.with_matrix(matrix)
    assert total is not None
    return total


class ContextEmbedder:
    """Computes the `ContextEmbeddings` of any word id of `periods.corpus`.

    Args:
        periods: The text, with its chunks.
        counts: Token counts, shaped (period, word id).
        word_vectors: Vectors trained on `periods.corpus`. Context words without a vector are ignored.
        frequent_ids: The words on which to fit the projection to `vector_size` dimensions.
        rng: Samples the occurrences.
    """

    def __init__(
        self,
        periods: PeriodCorpus,
        counts: np.ndarray,
        word_vectors: Vectors,
        frequent_ids: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self._corpus = corpus = periods.corpus
        self._chunks = periods.chunks
        self._id_to_row = word_vectors.find_rows(corpus.keys, typed=False)  # -1 for a word without a vector
        row_to_id = np.argsort(self._id_to_row)[-len(word_vectors) :]
        self._features = _whiten(word_vectors.get_normed_vectors(), corpus.counts[row_to_id])
        # A period's mean feature vector reflects its overall style, so it is subtracted from every context word.
        row_counts = counts[:, row_to_id]
        frequencies = row_counts / row_counts.sum(axis=1, keepdims=True).clip(1)
        self._period_means = frequencies.astype(np.float32) @ self._features

        # An inverted index in CSR form, from a word id to the token positions of its sampled occurrences.
        positions = np.concatenate(
            [start + _sample_positions(corpus.ids[start:stop], rng) for start, stop in pairwise(self._chunks.offsets)]
        )
        word_ids = corpus.ids[positions]
        self._positions = positions[word_ids.argsort(kind="stable")]
        self._position_offsets = np.append(0, np.bincount(word_ids).cumsum())

        stride = 1 + len(frequent_ids) // _MAX_PROJECTION_WORDS
        samples = (self._embed_unprojected(word_id).vectors for word_id in frequent_ids[::stride])
        self._center, self._projection = _fit_discriminant_projection(samples, word_vectors.vector_size)
        self.vector_size = self._projection.shape[1]

    def embed_word(self, word_id: int) -> ContextEmbeddings:
        embeddings = self._embed_unprojected(word_id)
        return embeddings._replace(vectors=(embeddings.vectors - self._center) @ self._projection)

    def _embed_unprojected(self, word_id: int) -> ContextEmbeddings:
        positions = self._positions[self._position_offsets[word_id] : self._position_offsets[word_id + 1]]
        chunks = self._chunks.offsets.searchsorted(positions, "right") - 1
        periods = self._chunks.periods[chunks]

        windows = positions[:, None] + _OFFSETS  # (occurrence, offset)
        context_ids = self._corpus.ids.take(windows, mode="clip")
        context_rows = self._id_to_row[context_ids]
        spans = self._corpus.spans  # the token offsets that a window must not cross
        next_span = spans.searchsorted(positions, "right")
        in_span = (windows >= spans[next_span - 1, None]) & (windows < spans[next_span, None])
        # Repeats of the word itself are excluded, because they would leak its frequency.
        is_context = in_span & (context_rows >= 0) & (context_ids != word_id)
        weights = _OFFSET_WEIGHTS * is_context[:, None]  # (occurrence, 3, offset)
        occurrences = weights @ self._features[context_rows]
        occurrences -= weights.sum(axis=2, keepdims=True) * self._period_means[periods, None]

        chunk_starts = np.flatnonzero(np.diff(chunks, prepend=-1))  # the first occurrence in each chunk
        chunk_means = np.add.reduceat(occurrences.reshape(len(positions), -1), chunk_starts)
        chunk_means /= np.diff(chunk_starts, append=len(positions))[:, None]
        return ContextEmbeddings(chunk_means, periods[chunk_starts], chunks[chunk_starts])


def _sample_positions(ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return up to MAX_OCCURRENCES random positions in `ids` for each distinct word."""
    sort_keys = ids.astype(np.int64) << 32 | rng.integers(2**32, size=len(ids))  # by word id, then at random
    positions = sort_keys.argsort()
    sorted_ids = ids[positions]
    is_sampled = np.ones(len(ids), bool)
    is_sampled[MAX_OCCURRENCES:] = sorted_ids[MAX_OCCURRENCES:] != sorted_ids[:-MAX_OCCURRENCES]
    return positions[is_sampled]


def _fit_discriminant_projection(
    embeddings_by_word: Iterable[np.ndarray], max_dimensions: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the center and the projection matrix of Fisher's linear discriminant, with words as classes.

    A change of meaning resembles the difference between two words, so each axis is scaled by its between-word
    deviation. Period labels are not used, because that would bias the permutation test.
    """
    word_means = []
    within_covariance = np.zeros((1, 1))  # broadcast to the full shape by the first addition
    for embeddings in embeddings_by_word:
        mean = embeddings.mean(axis=0)
        word_means.append(mean)
        within_covariance = within_covariance + (embeddings - mean).T @ (embeddings - mean) / len(embeddings)
    center = np.mean(word_means, axis=0)
    whitening = geometry.compute_matrix_power(within_covariance, -0.5, _WHITENING_FLOOR)
    _, singular_values, axes = np.linalg.svd((word_means - center) @ whitening, full_matrices=False)
    projection = whitening @ axes[:max_dimensions].T * singular_values[:max_dimensions]
    return center, projection / (np.abs(projection).max() or 1)


def _whiten(vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Transform `vectors` to zero mean and isotropic covariance, with rows weighted by `counts`."""
    frequencies = counts / counts.sum()
    centered = vectors - (frequencies @ vectors).astype(np.float32)
    weighted = centered * np.sqrt(frequencies, dtype=np.float32)[:, None]
    return centered @ geometry.compute_gram_power(weighted, -0.5, _WHITENING_FLOOR)
