"""Character n-grams, extracted and hashed as in fastText. The code is vectorized, so that queries need no Numba."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from firth.utils.ragged import RaggedArray

# FNV-1a, extended to 64 bits. The low 32 bits equal fastText's hash, and the high bits prevent collisions.
_FNV_OFFSET_BASIS = 0x6C62272E_811C9DC5
_FNV_PRIME = np.uint64(0x9E3779B9_01000193)


def hash_ngrams(words: list[bytes], lengths: tuple[int, int]) -> RaggedArray:
    """Hash the n-grams of each "<word>", ordered by start and then by length. An empty word has none."""
    min_length, max_length = lengths
    marked_words = [b"<%b>" % word if word else b"<" for word in words]
    data = np.frombuffer(b"".join(marked_words) + bytes(max_length), np.int8)  # padded, so every n-gram is in bounds
    values = data.astype(np.uint64)  # a byte above 127 is sign-extended, as in fastText
    char_starts = (data >= -64).nonzero()[0]  # skip UTF-8 continuation bytes, 0b10xxxxxx
    char_count = len(char_starts) - max_length
    lead_bytes = values[char_starts]
    continuations = _list_continuation_bytes(values, char_starts)

    # hash_table[k, i] is the hash of the k + 1 characters from position i, computed from hash_table[k - 1, i].
    hash_table = np.empty((max_length, char_count), np.uint64)
    hashes = np.full(char_count, _FNV_OFFSET_BASIS, np.uint64)
    for offset in range(max_length):
        hashes = np.multiply(hashes ^ lead_bytes[offset : offset + char_count], _FNV_PRIME, out=hash_table[offset])
        for char_indices, continuation_bytes in continuations:
            first = char_indices.searchsorted(offset)
            ngram_starts = char_indices[first:] - offset
            hashes[ngram_starts] = (hashes[ngram_starts] ^ continuation_bytes[first:]) * _FNV_PRIME

    boundaries = char_starts.searchsorted(np.array([0, *map(len, marked_words)]).cumsum())
    word_starts = boundaries[:-1]
    word_stops = boundaries[1:]
    chars_to_word_end = word_stops.repeat(word_stops - word_starts) - np.arange(char_count)
    is_ngram = chars_to_word_end[:, None] >= np.arange(min_length, max_length + 1)
    if min_length == 1:  # "<" and ">" alone are not n-grams
        is_ngram[word_starts, 0] = False
        is_ngram[word_stops - 1, 0] = False
    counts = np.add.reduceat(is_ngram.ravel(), word_starts * is_ngram.shape[1], dtype=int)
    return RaggedArray(hash_table[min_length - 1 :].T[is_ngram], counts)


def _list_continuation_bytes(values: np.ndarray, char_starts: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the indices of the characters that have a second byte, with that byte; then the same for a third, etc."""
    if len(char_starts) == len(values):
        return []
    char_widths = np.diff(char_starts)
    char_indices = np.flatnonzero(char_widths > 1)
    continuations = []
    byte_offset = 1
    while len(char_indices):
        continuations.append((char_indices, values[char_starts[char_indices] + byte_offset]))
        byte_offset += 1
        char_indices = char_indices[char_widths[char_indices] > byte_offset]
    return continuations


@dataclass(frozen=True, eq=False)
class Ngrams:
    """An index from n-grams to the rows of a matrix, in one of three layouts.

    - Explicit (Firth): `hashes` lists the known n-grams in ascending order, and `rows` has the row of each.
    - Hashed (fastText): neither is set, and the row is the 32-bit hash modulo `size`.
    - Sparse hashed: only `rows` is set, and maps each of `size` buckets to its row or to -1.
    """

    lengths: tuple[int, int]  # minimum and maximum, in characters
    size: int  # the number of rows in the explicit layout, and otherwise of buckets
    hashes: np.ndarray | None = None
    rows: np.ndarray | None = None
    encoding: str = "utf-8"  # of the words, for hashing

    @property
    def row_count(self) -> int:
        """The number of rows that the n-gram matrix must have."""
        if self.hashes is None and self.rows is not None:
            return int(self.rows.max()) + 1
        return self.size

    def find_word_rows(self, words: list[bytes]) -> RaggedArray:
        """Return the rows of each word's n-grams, omitting n-grams that have no row."""
        hashes, counts = hash_ngrams(words, self.lengths)
        row_lists = RaggedArray(self.find_rows(hashes), counts)
        return row_lists if self.rows is None else row_lists.filter_items(row_lists.items >= 0)

    def find_rows(self, hashes: np.ndarray) -> np.ndarray:
        """Return the row for each n-gram hash, or -1."""
        if self.hashes is None or self.rows is None:
            buckets = (hashes.astype(np.uint32) % np.uint32(self.size)).astype(np.int64)
            return buckets if self.rows is None else self.rows[buckets]
        is_large_batch = len(hashes) > len(self.hashes) >> 8  # large enough to justify building the prefix table
        positions = self._search_by_prefix(hashes) if is_large_batch else self.hashes.searchsorted(hashes)
        is_known = self.hashes.take(positions, mode="clip") == hashes
        return np.where(is_known, self.rows.take(positions, mode="clip"), -1)

    def _search_by_prefix(self, hashes: np.ndarray) -> np.ndarray:
        """A faster `searchsorted` for uniform hashes: jump to the position of the top bits, then probe linearly."""
        assert self.hashes is not None
        shift, prefix_starts = self._prefix_table
        positions = prefix_starts.take((hashes >> shift).view(np.int64))
        pending = np.arange(len(hashes))
        while len(pending):
            pending = pending[self.hashes[positions[pending]] < hashes[pending]]
            pending = pending[positions[pending] < len(self.hashes) - 1]
            positions[pending] += 1
        return positions

    @cached_property
    def _prefix_table(self) -> tuple[np.uint64, np.ndarray]:
        """The shift that reduces a hash to its prefix, and the first position in `hashes` for each prefix."""
        assert self.hashes is not None
        prefix_bits = len(self.hashes).bit_length() + 1
        shift = np.uint64(64 - prefix_bits)
        counts = np.bincount((self.hashes >> shift).astype(np.int64), minlength=1 << prefix_bits)
        starts = np.minimum(counts.cumsum() - counts, len(self.hashes) - 1)
        return shift, starts.astype(np.int32)

    def encode_words(self, words: list[str]) -> list[bytes]:
        """Encode words for hashing."""
        return [word.encode(self.encoding, "backslashreplace") for word in words]
