"""Recommendation baselines: item popularity, and distance-weighted co-occurrence with the last items of a history."""

import math
from itertools import islice

import numpy as np

from firth.corpus.events import Events, stable_argsort
from firth.vectors import search

MAX_DISTANCE = 10  # the co-occurrence window, in events. A co-occurrence has weight 1 / distance
LAST_ITEMS = 5  # the number of most recent history items that contribute to a score
CACHED_PAIRS_PER_EVENT = 4  # all pairs could number 2 * MAX_DISTANCE for each event
MIN_CACHED_PAIRS = 8_000_000  # about 100 MB, which holds all pairs of a small log
_POSITION_BATCH_SIZE = 1 << 14

_OFFSETS = np.setdiff1d(np.arange(-MAX_DISTANCE, MAX_DISTANCE + 1), 0)
# Integers in proportion to 1 / distance, so that equal sums tie exactly
_OFFSET_WEIGHTS = (math.lcm(*range(1, MAX_DISTANCE + 1)) // np.abs(_OFFSETS)).astype(np.float64)


class Counting:
    """Co-occurrences are counted on demand from an inverted index, and cached for the most frequent items.

    Items are indices into `events.keys`.
    """

    def __init__(self, events: Events) -> None:
        item_count = len(events.keys)
        counts = np.bincount(events.items, minlength=item_count)
        popular = np.argsort(-counts, kind="stable")
        self._popular = popular.tolist()
        self._items = events.items
        self._sequence_offsets = events.offsets
        self._positions = stable_argsort(events.items)
        self._position_offsets = np.append(0, counts.cumsum())
        self._sums = np.zeros(item_count)  # a scratch accumulator, all zero between calls

        max_pair_counts = np.minimum(counts[popular] * len(_OFFSETS), item_count)
        capacity = max(MIN_CACHED_PAIRS, CACHED_PAIRS_PER_EVENT * len(events.items))
        self._is_cacheable = np.empty(item_count, bool)
        self._is_cacheable[popular] = max_pair_counts.cumsum() <= capacity
        self._cache: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def recommend_popular(self, history: list[int], topn: int) -> list[int]:
        """Return the `topn` most frequent items that are not in `history`."""
        excluded = set(history)
        return list(islice((item for item in self._popular if item not in excluded), topn))

    def recommend(self, history: list[int], topn: int, recency: float) -> list[int]:
        """Rank new items by co-occurrence with `history`, weighted by `recency` ** age. Popular items fill up."""
        rows = [self._get_neighbors(item) for item in reversed(history[-LAST_ITEMS:])]
        for age, (neighbors, probabilities) in enumerate(rows):
            np.add.at(self._sums, neighbors, probabilities * recency**age)
        candidates = np.concatenate([neighbors for neighbors, _ in rows], dtype=np.intp)
        self._sums[history] = -np.inf
        scores = self._sums[candidates]
        # An item occurs at most once in each row, so these hold the `topn` best distinct ones.
        best_indices = search.find_top_indices(scores, topn * len(rows))
        finalists = _sort_distinct(candidates[scores >= scores[best_indices].min(initial=np.inf)])
        best = finalists[search.find_top_indices(self._sums[finalists], topn)].tolist()
        self._sums[candidates] = 0
        self._sums[history] = 0
        return best + self.recommend_popular(history + best, topn - len(best))

    def _get_neighbors(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        if item in self._cache:
            return self._cache[item]
        row = self._count_neighbors(item)
        if self._is_cacheable[item]:
            self._cache[item] = row
        return row

    def _count_neighbors(self, item: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct items that co-occur with `item`, and their weights, normalized to sum to 1."""
        positions = self._positions[self._position_offsets[item] : self._position_offsets[item + 1]]
        batches = [self._items[:0]]
        for start in range(0, len(positions), _POSITION_BATCH_SIZE):
            centers = positions[start : start + _POSITION_BATCH_SIZE].astype(np.int64)
            sequences = self._sequence_offsets.searchsorted(centers, "right")[:, None]
            windows = centers[:, None] + _OFFSETS
            sequence_starts = self._sequence_offsets[sequences - 1]
            sequence_stops = self._sequence_offsets[sequences]
            in_sequence = (windows >= sequence_starts) & (windows < sequence_stops)
            neighbors = self._items[windows[in_sequence]]
            batches.append(_sort_distinct(neighbors[self._sums[neighbors] == 0]))
            np.add.at(self._sums, neighbors, (in_sequence * _OFFSET_WEIGHTS)[in_sequence])
        neighbors = np.concatenate(batches)
        weights = self._sums[neighbors]
        self._sums[neighbors] = 0
        return neighbors, weights / weights.sum()


def _sort_distinct(values: np.ndarray) -> np.ndarray:
    """Equivalent to `np.unique`, whose hash-based implementation in recent NumPy is several times slower."""
    values = np.sort(values)
    is_first = np.ones(len(values), bool)
    is_first[1:] = values[1:] != values[:-1]
    return values[is_first]
