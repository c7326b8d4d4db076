"""Interning the whitespace-separated strings of a text, without creating a Python object for each."""

import numpy as np

from firth.corpus.compiled import pretokens
from firth.corpus.spool import ensure_capacity
from firth.tokenization.rules import make_surrogate_error

FIRST_STRING_ID = 3  # the lower ids are reserved for line feed, carriage return and trailing punctuation

TableSnapshot = tuple[np.ndarray, np.ndarray, np.ndarray]  # slots, pool_starts and pool: see `compiled.pretokens`


def encode_padded(text: str) -> np.ndarray:
    """Return `text` as UTF-8, with the padding that the compiled loops read past its end."""
    try:
        return np.frombuffer(text.encode() + pretokens.PADDING, np.uint8)
    except UnicodeEncodeError as error:
        raise make_surrogate_error(error) from error


class StringTable:
    """A hash table that assigns ids to strings in order of first appearance.

    `intern_text` encodes a text on one thread. For parallel encoding, any thread may call `look_up` with a snapshot,
    while one thread passes the results to `insert_misses`. An outdated snapshot only causes more misses.
    """

    def __init__(self, trailing_punctuation: bytes = b"") -> None:
        """The bytes in `trailing_punctuation` are stripped from the end of each string, and get a reserved id."""
        self.next_id = FIRST_STRING_ID
        self._is_punctuation = np.isin(np.arange(256), list(trailing_punctuation))
        self._slots = np.zeros((1, 2), np.uint64)
        self._pool_starts = np.zeros(self.next_id + 1, np.int64)
        self._pool = np.zeros(0, np.uint8)  # the strings in order of id, each followed by a newline
        self._snapshot_slots = self._slots.copy()
        self._misses_since_snapshot = 0

    @property
    def pool_bytes(self) -> int:
        return self._pool_starts[self.next_id]

    def get_snapshot(self) -> TableSnapshot:
        """Return arrays that are safe to read during insertions. The pool is append-only, so it needs no copy."""
        if self._misses_since_snapshot > len(self._slots) // 16:  # the misses now cost more than a copy
            self._snapshot_slots = self._slots.copy()
            self._misses_since_snapshot = 0
        return self._snapshot_slots, self._pool_starts, self._pool

    def look_up(self, text: np.ndarray, snapshot: TableSnapshot) -> tuple[np.ndarray, int]:
        """Return the id of each string in `text`, negative if it is not in `snapshot`, and the number of misses."""
        ids = np.empty(len(text), np.int32)
        count, miss_count = pretokens.look_up_pretokens(text, self._is_punctuation, snapshot, ids)
        return ids[:count], miss_count

    def insert_misses(self, text: np.ndarray, ids: np.ndarray, miss_count: int) -> None:
        """Replace the negative `ids` from `look_up` in place, adding the new strings to the table."""
        self._pool_starts = ensure_capacity(self._pool_starts, self.next_id + miss_count + 1)
        self._pool = ensure_capacity(self._pool, self.pool_bytes + len(text) + len(pretokens.PADDING))
        min_slot_count = (self.next_id + miss_count) * 3 // 2  # for a load factor of at most 2/3
        if min_slot_count > len(self._slots):
            slots = np.zeros((1 << min_slot_count.bit_length(), 2), np.uint64)
            pretokens.rehash_slots(self._slots, slots)
            self._slots = slots
        table = self._slots, self._pool_starts, self._pool
        self.next_id = pretokens.insert_misses(text, self._is_punctuation, table, ids, self.next_id)
        self._misses_since_snapshot += miss_count

    def intern_text(self, text: str) -> np.ndarray:
        """Return the id of each string in `text`, adding the new strings to the table."""
        data = encode_padded(text)
        ids, miss_count = self.look_up(data, (self._snapshot_slots, self._pool_starts, self._pool))
        self.insert_misses(data, ids, miss_count)
        return ids

    def get_lines(self, first_id: int) -> str:
        """Return the strings from `first_id` onward, each followed by a newline."""
        return self._pool[self._pool_starts[first_id] : self.pool_bytes].tobytes().decode()

    def get_strings(self, ids: np.ndarray) -> list[str]:
        """Return the strings of distinct `ids`. They are allocated in this order, so iteration is cache-friendly."""
        lines = np.empty(self.pool_bytes, np.uint8)
        length = pretokens.expand_ids(ids.astype(np.int32), self._pool_starts, self._pool, lines)
        return lines[:length].tobytes().decode().split("\n")[:-1]
