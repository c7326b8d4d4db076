"""A ragged array: rows of different lengths, stored in two flat arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class RaggedArray(NamedTuple):
    """The rows [[7, 8], [], [9]] are stored as items=[7, 8, 9] and counts=[2, 0, 1]."""

    items: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_rows(cls, rows: Sequence[np.ndarray]) -> "RaggedArray":
        """Build from one integer array per row. `rows` may be empty."""
        items = np.concatenate([np.zeros(0, np.int64), *rows])
        counts = np.fromiter(map(len, rows), np.int64, len(rows))
        return cls(items, counts)

    def slice_rows(self, rows: slice) -> "RaggedArray":
        """Return a view of a range of rows. `rows.start` must not be None."""
        start = int(self.counts[: rows.start].sum())
        counts = self.counts[rows]
        stop = start + int(counts.sum())
        return RaggedArray(self.items[start:stop], counts)

    def concatenate_rows(self, other: "RaggedArray") -> "RaggedArray":
        """Concatenate row by row: row i of the result is row i of `self` followed by row i of `other`."""
        order = np.concatenate([self.row_indices, other.row_indices]).argsort(kind="stable")
        items = np.concatenate([self.items, other.items])
        return RaggedArray(items[order], self.counts + other.counts)

    def filter_items(self, mask: np.ndarray) -> "RaggedArray":
        """Keep the items for which the Boolean `mask` is true. The number of rows does not change."""
        counts = mask.nonzero()[0].searchsorted(self.counts.cumsum())  # cumulative until the next line
        counts[1:] -= counts[:-1].copy()
        return RaggedArray(self.items[mask], counts)

    @property
    def row_indices(self) -> np.ndarray:
        """The row index of each item."""
        return np.arange(len(self.counts), dtype=np.uint32).repeat(self.counts)
