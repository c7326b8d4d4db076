"""Detection of rows that are nearly parallel to a previous row."""

from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from firth.utils.keys import Key
from firth.utils.progress import Progress
from firth.vectors import geometry, search
from firth.vectors.lookup import Lookup

_BLOCK_ROWS = 2048
_SCORE_TOLERANCE = 1e-6  # so that identical rows pass min_score=1 despite rounding


class Duplicate(NamedTuple):
    key: Key
    original: Key
    """The nearest of the previous keys."""
    score: float


def find_near_duplicates(vectors: Lookup, min_score: float) -> Iterator[Duplicate]:
    """Yield each duplicate once, with its nearest previous row. Listing all pairs would take quadratic space."""
    vectors.validate()
    rows = np.flatnonzero(vectors.norms > 0)
    keys = vectors.index_to_key
    threshold = min_score - _SCORE_TOLERANCE
    with closing(Progress("Comparing", "pairs", len(rows) ** 2 // 2)) as progress:
        for block in geometry.iter_row_blocks(len(rows), 1, _BLOCK_ROWS):
            block_rows = rows[block]
            queries = vectors.get_unit_vectors(block_rows)
            previous_blocks = search.SearchSpace(vectors.lazy_matrix, vectors.norms, rows[: block.start])
            previous = search.find_nearest(queries, previous_blocks, 1, threshold)
            is_previous_row = np.tri(len(block_rows), k=-1, dtype=bool)
            block_cosines = np.where(is_previous_row, queries @ queries.T, -np.inf)
            block_scores = block_cosines.max(axis=1)
            is_in_block = block_scores > previous.scores[:, 0]
            originals = np.where(is_in_block, block_rows[block_cosines.argmax(axis=1)], previous.rows[:, 0])
            scores = np.maximum(block_scores, previous.scores[:, 0]).clip(max=1)
            for index in np.flatnonzero(scores >= threshold).tolist():
                yield Duplicate(keys[block_rows[index]], keys[originals[index]], float(scores[index]))
            progress.advance((block.stop**2 - block.start**2) // 2)
