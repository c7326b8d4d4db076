"""Conversion of Firth's explicit n-gram index to fastText's hash buckets, with enough buckets to limit collisions."""

import numpy as np

from firth.utils.messages import log_warning
from firth.vectors import geometry
from firth.vectors.ngrams import Ngrams
from firth.vectors.subwords import Subwords, split_by_bytes

_MAX_BUCKETS_PER_NGRAM = 16
_FASTTEXT_BUCKET_COUNT = 2_000_000  # fastText's default, exceeded only to reach _TARGET_COSINE
_TARGET_COSINE = 0.995  # the median over the probe words
_WARNING_COSINE = 0.99
_PROBE_COUNT = 2000
_GROWTH_FACTOR = 1.25


def hash_into_buckets(subwords: Subwords, keys: list[str]) -> Subwords:
    """Return the n-grams indexed by hash bucket. Empty buckets share the matrix's last row, which is zero."""
    subwords.verify_checksum()
    ngrams = subwords.ngrams
    if ngrams.rows is None:  # already hashed, with one row per bucket
        return subwords
    if ngrams.hashes is None:  # already hashed, with the row -1 for an empty bucket
        matrix = np.pad(subwords.matrix[:], ((0, 1), (0, 0)))
        rows = np.where(ngrams.rows < 0, len(matrix) - 1, ngrams.rows)
        return Subwords(Ngrams(ngrams.lengths, ngrams.size, rows=rows, encoding=ngrams.encoding), matrix)
    weights = _compute_weights(ngrams, keys)
    probes = _create_probe_words(keys)
    expected = subwords.compose(probes)
    max_bucket_count = _MAX_BUCKETS_PER_NGRAM * len(ngrams.hashes)
    bucket_count = min(_FASTTEXT_BUCKET_COUNT, max_bucket_count)
    while (cosine := _measure_cosine(subwords, weights, bucket_count, probes, expected)) < _TARGET_COSINE:
        if bucket_count == max_bucket_count:
            break
        bucket_count = min(int(bucket_count * _GROWTH_FACTOR), max_bucket_count)
    if cosine < _WARNING_COSINE:
        log_warning(
            f"N-grams collide in {bucket_count:,} buckets: unknown words have a median cosine of about {cosine:.2f} "
            "with their vectors before the export."
        )
    return _average_buckets(subwords, weights, np.ones(bucket_count, bool))


def _compute_weights(ngrams: Ngrams, keys: list[str]) -> np.ndarray:
    """Weight each n-gram by the number of keys that contain it, which estimates its frequency in unknown words."""
    assert ngrams.rows is not None
    words = ngrams.encode_words(keys)
    row_counts = np.zeros(ngrams.size, np.float32)
    for batch in split_by_bytes(words):
        np.add.at(row_counts, ngrams.find_word_rows(words[batch]).items, np.float32(1))
    # N-grams that occur in exactly the same words share a row, and divide its count. No weight may be zero.
    return np.maximum(row_counts[ngrams.rows] / np.bincount(ngrams.rows)[ngrams.rows], 1)


def _create_probe_words(keys: list[str]) -> list[str]:
    """Synthesize out-of-vocabulary words from the first half of one key and the second half of another."""
    pairs = np.random.default_rng(0).integers(len(keys), size=(_PROBE_COUNT, 2)).tolist() if keys else []
    return [keys[a][: len(keys[a]) // 2] + keys[b][len(keys[b]) // 2 :] for a, b in pairs]


def _measure_cosine(
    subwords: Subwords, weights: np.ndarray, bucket_count: int, probes: list[str], expected: np.ndarray
) -> float:
    """The median cosine of the probe words' vectors with `expected`. Only the buckets that they use are computed."""
    if not (has_vector := expected.any(axis=1)).any():
        return 1.0
    hashed = Ngrams(subwords.ngrams.lengths, bucket_count)
    is_used = np.zeros(bucket_count, bool)
    is_used[hashed.find_word_rows(hashed.encode_words(probes)).items] = True
    actual = _average_buckets(subwords, weights, is_used).compose(probes)
    cosines = np.vecdot(geometry.normalize_rows(actual), geometry.normalize_rows(expected))
    return float(np.median(cosines[has_vector]))


def _average_buckets(subwords: Subwords, weights: np.ndarray, is_used: np.ndarray) -> Subwords:
    """Fill each bucket that `is_used` with the weighted mean of the n-grams that hash to it.

    The mask has one element per bucket, so its length is the bucket count.
    """
    ngrams = subwords.ngrams
    assert ngrams.hashes is not None and ngrams.rows is not None
    buckets = Ngrams(ngrams.lengths, len(is_used)).find_rows(ngrams.hashes)
    selected = np.flatnonzero(is_used[buckets])
    occupied, output_rows = np.unique(buckets[selected], return_inverse=True)
    normalized_weights = (weights[selected] / np.bincount(output_rows, weights[selected])[output_rows]).astype(
        np.float32
    )
    matrix = np.zeros((len(occupied) + 1, subwords.matrix.shape[1]), "<f4")
    for block in geometry.iter_row_blocks(len(selected), matrix.shape[1]):
        np.add.at(
            matrix, output_rows[block], subwords.matrix[ngrams.rows[selected[block]]] * normalized_weights[block, None]
        )
    bucket_rows = np.full(len(is_used), len(occupied), np.int32)
    bucket_rows[occupied] = np.arange(len(occupied))
    return Subwords(Ngrams(ngrams.lengths, len(is_used), rows=bucket_rows), matrix)
