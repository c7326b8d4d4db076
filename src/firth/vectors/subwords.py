"""Vectors for out-of-vocabulary words, composed as the mean of their character n-gram vectors."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from logging import INFO
from typing import Self

import numpy as np

from firth.options.reading import MAX_NGRAM_LENGTH
from firth.storage.store import Store
from firth.utils.errors import FirthError
from firth.utils.messages import format_value, log_info, logger, suppress_output
from firth.utils.ragged import RaggedArray
from firth.utils.validation import validate_decoding
from firth.vectors import geometry, quantization
from firth.vectors.ngrams import Ngrams
from firth.vectors.quantization import Matrix, QuantizedMatrix
from firth.vectors.search import map_parallel

_WORD_BATCH_BYTES = 1 << 16  # small enough that a batch's hashes stay in the CPU cache
_BLOCK_VALUES = 1 << 17  # the same for the rows that are being summed
_MAX_SHOWN_MESSAGES = 10  # per instance, so that a loop over words does not flood the terminal


class Subwords:
    """An n-gram index and its matrix of n-gram vectors."""

    def __init__(self, ngrams: Ngrams, matrix: Matrix, training_words: list[bytes] | None = None) -> None:
        """Pass `training_words` for hash buckets, to identify the buckets that training never updated."""
        self.ngrams = ngrams
        self.matrix = matrix
        self._training_words = training_words
        self._message_count = 0
        self._verify_checksum: Callable[[], None] | None = None

    def compose(self, words: list[str]) -> np.ndarray:
        """Return a row for each word: the mean of its n-gram vectors, or zeros if it has no trained n-gram."""
        encoded_words = self.ngrams.encode_words(words)
        means = np.empty((len(words), self.matrix.shape[1]), np.float32)

        def compose_batch(batch: slice) -> None:
            sums, counts = self.sum_ngrams(encoded_words[batch])
            np.divide(sums, np.maximum(counts, 1, dtype=np.float32)[:, None], out=means[batch])

        map_parallel(compose_batch, split_by_bytes(encoded_words))
        if self._training_words is not None:
            means[self._find_untrained_words(encoded_words, means)] = 0
        if not np.isfinite(means).all():
            raise FirthError("The vector of an n-gram holds NaN or infinity: the file is corrupt.")
        return means

    def sum_ngrams(self, words: list[bytes]) -> tuple[np.ndarray, np.ndarray]:
        """Return the sum of each word's n-gram vectors, and the number of its n-grams."""
        ngram_rows = self.ngrams.find_word_rows(words)
        return _sum_row_lists(self.matrix, ngram_rows), ngram_rows.counts

    def _find_untrained_words(self, words: list[bytes], means: np.ndarray) -> np.ndarray:
        """Return the indices of the words whose buckets all still hold their random initial values."""
        # Initial values lie within ±1/vector_size. A larger value proves training without hashing the vocabulary.
        candidates = np.flatnonzero(abs(means).max(axis=1) <= 1 / means.shape[1])
        if not len(candidates):
            return candidates
        ngram_rows = self.ngrams.find_word_rows([words[index] for index in candidates])
        trained_rows = ngram_rows.filter_items(self._is_trained[ngram_rows.items])
        return candidates[trained_rows.counts == 0]

    @cached_property
    def _is_trained(self) -> np.ndarray:
        """For each bucket, whether an n-gram of a training word hashes to it."""
        is_trained = np.zeros(self.ngrams.size, bool)
        words = self._training_words or []
        for batch in split_by_bytes(words):
            is_trained[self.ngrams.find_word_rows(words[batch]).items] = True
        return is_trained

    def log_composed(self, words: Sequence[object]) -> None:
        """Report that `words` were composed. After _MAX_SHOWN_MESSAGES, messages go only to the logger."""
        if not words or (self._message_count >= _MAX_SHOWN_MESSAGES and not logger.isEnabledFor(INFO)):
            return
        self._message_count += 1
        example = format_value(words[0])
        subject = f"{len(words):,} words, such as {example}, are" if len(words) > 1 else f"{example} is"
        message = f"{subject} not in the vocabulary, and composed from n-grams."
        if self._message_count == _MAX_SHOWN_MESSAGES:
            message += " Further messages of this type are only logged."
        with suppress_output(self._message_count > _MAX_SHOWN_MESSAGES):
            log_info(message)

    def map_rows(self, transform: Callable[[np.ndarray], np.ndarray]) -> "Subwords":
        """Apply an affine `transform` to every n-gram vector, which applies it to every composed word too."""
        self.verify_checksum()
        matrix = np.empty(self.matrix.shape, np.float32)
        for block in geometry.iter_row_blocks(*self.matrix.shape):
            matrix[block] = transform(self.matrix[block])
        return Subwords(self.ngrams, matrix, self._training_words)

    def verify_checksum(self) -> None:
        """Verify the checksum of a memory-mapped matrix, unless that has been done."""
        if self._verify_checksum:
            self._verify_checksum()
            self._verify_checksum = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_verify_checksum": None}

    def serialize(self, dtype: str) -> dict[str, object]:
        """Return the file entries for the index and the matrix."""
        self.verify_checksum()
        return {**serialize_ngrams(self.ngrams), **quantization.serialize_matrix("ngrams", self.matrix, dtype)}

    @classmethod
    def from_store(cls, file: Store, keys: Sequence[object]) -> Self | None:
        """Load the subwords, if the file has any. `keys` is its vocabulary. Use in `file.checking()`."""
        ngrams = load_ngrams(file)
        if ngrams is None:
            return None
        matrix, verify_checksum = quantization.load_matrix(file, "ngrams")
        training_words = ngrams.encode_words(list(map(str, keys))) if ngrams.rows is None else None
        subwords = cls(ngrams, matrix, training_words)
        subwords.attach_checksum(verify_checksum)
        return subwords

    def attach_checksum(self, verify_checksum: Callable[[], None] | None) -> None:
        """Validate the shape of a loaded matrix, and keep its deferred checksum function."""
        if len(self.matrix) != self.ngrams.row_count:
            raise ValueError(
                f"its n-gram matrix has {len(self.matrix):,} rows, and its n-gram index needs {self.ngrams.row_count:,}"
            )
        self._verify_checksum = verify_checksum


def serialize_ngrams(ngrams: Ngrams) -> dict[str, object]:
    metadata = {"lengths": list(ngrams.lengths), "size": ngrams.size, "encoding": ngrams.encoding}
    hashes = None if ngrams.hashes is None else ngrams.hashes.view(np.int64)
    return {"subwords": metadata, "ngrams.hashes": hashes, "ngrams.rows": ngrams.rows}


def load_ngrams(file: Store) -> Ngrams | None:
    """Load and validate the n-gram index, if the file has one. Use in `file.checking()`."""
    if "subwords" not in file:
        return None
    metadata = file["subwords"]
    min_length, max_length = metadata["lengths"]
    size = metadata["size"]
    encoding = metadata["encoding"]
    validate_decoding(encoding, None)
    if not (1 <= min_length <= max_length <= MAX_NGRAM_LENGTH and 0 < size < 2**31):
        raise ValueError(f"its n-gram settings are out of range: lengths={min_length} to {max_length}, size={size}")
    if "ngrams.hashes" not in file:
        rows = file.get("ngrams.rows")
        if rows is not None and len(rows) != size:
            raise ValueError(f"it has rows for {len(rows):,} of {size:,} n-gram buckets")
        return Ngrams((min_length, max_length), size, rows=rows, encoding=encoding)
    hashes = file["ngrams.hashes"].view(np.uint64)
    rows = file["ngrams.rows"]
    if not 0 <= rows.min() <= rows.max() < size:
        raise ValueError(f"its n-grams refer to rows {rows.min()} to {rows.max()} of a matrix with {size:,} rows")
    if not (hashes[1:] > hashes[:-1]).all():
        raise ValueError("its entry 'ngrams.hashes' is not strictly increasing")
    return Ngrams((min_length, max_length), size, hashes, rows, encoding)


class ComposedMatrix:
    """fastText's word matrix, computed on indexing: each row is the mean of a word's own row and its n-gram rows."""

    def __init__(self, words: list[bytes], word_matrix: np.ndarray, subwords: Subwords) -> None:
        self._words = words
        self._word_matrix = word_matrix
        self._subwords = subwords
        self.shape = word_matrix.shape

    def __getitem__(self, index: geometry.RowIndex) -> np.ndarray:
        if isinstance(index, int | np.integer):
            return self[[index]][0]
        rows = np.arange(*index.indices(len(self._words))) if isinstance(index, slice) else np.asarray(index, np.int64)
        words = [self._words[row] for row in rows.tolist()]
        means = np.empty((len(rows), self.shape[1]), np.float32)

        def compose_batch(batch: slice) -> None:
            sums, counts = self._subwords.sum_ngrams(words[batch])
            divisors = (counts + 1).astype(np.float32)[:, None]
            with np.errstate(all="ignore"):  # `Lookup` reports non-finite rows by key
                means[batch] = (sums + _take_rows(self._word_matrix, rows[batch])) / divisors

        map_parallel(compose_batch, split_by_bytes(words))
        return means


def split_by_bytes(words: list[bytes]) -> Iterator[slice]:
    """Yield consecutive slices of `words` that hold about _WORD_BATCH_BYTES each."""
    if len(words) < 2:
        return iter([slice(0, 1)] if words else [])
    marked_lengths = np.fromiter(map(len, words), np.int64, len(words)) + 2  # with "<" and ">"
    ends = marked_lengths.cumsum()
    starts = ends.searchsorted(np.arange(0, ends[-1], _WORD_BATCH_BYTES))
    boundaries = np.union1d(starts, len(words)).tolist()
    return (slice(start, stop) for start, stop in pairwise(boundaries))


def _take_rows(matrix: Matrix, rows: np.ndarray) -> np.ndarray:
    """Return `matrix[rows]`. Rows are taken as raw bytes, because NumPy would copy a whole unaligned matrix first."""
    if isinstance(matrix, QuantizedMatrix):
        return matrix[rows]
    return matrix.view(f"V{4 * matrix.shape[1]}").take(rows, axis=0).view(np.float32)


def _sum_row_lists(matrix: Matrix, row_lists: RaggedArray) -> np.ndarray:
    """Sum each list's rows. Lists are grouped by length, because NumPy sums rectangular arrays much faster."""
    counts = row_lists.counts
    width = matrix.shape[1]
    with np.errstate(all="ignore"):
        if len(counts) == 1 and len(row_lists.items) * width <= _BLOCK_VALUES:
            return _take_rows(matrix, row_lists.items[:, None]).sum(axis=0)
        sums = np.zeros((len(counts), width), np.float32)
        starts = counts.cumsum() - counts
        for count in set(counts.tolist()) - {0}:
            same_length = (counts == count).nonzero()[0]
            for list_block in geometry.iter_row_blocks(len(same_length), count * width, _BLOCK_VALUES):
                list_indices = same_length[list_block]
                for item_block in geometry.iter_row_blocks(count, width, _BLOCK_VALUES):
                    positions = np.arange(item_block.start, item_block.stop)[:, None] + starts[list_indices]
                    sums[list_indices] += _take_rows(matrix, row_lists.items[positions]).sum(axis=0)
    return sums
