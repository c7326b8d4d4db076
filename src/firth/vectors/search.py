"""Exact top-k search by cosine similarity, in bounded memory.

Scores are computed one cache-sized tile at a time. Few of them can enter a query's top k, so each tile is first
reduced to the maxima of small groups of rows. Only groups whose maximum reaches the query's threshold are inspected.
"""

from collections.abc import Callable, Iterable
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from firth.utils.ragged import RaggedArray
from firth.utils.resources import get_core_count
from firth.utils.threads import ordered_map
from firth.vectors.geometry import IndexableMatrix, iter_row_blocks, replace_zeros

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

_Job = TypeVar("_Job")
_Result = TypeVar("_Result")

_MAX_QUERY_BLOCK_SIZE = 1024
_TILE_SCORES = 1 << 20
_GROUP_SIZE = 16
_MIN_FLOAT32 = np.finfo(np.float32).min

_blas_lock = Lock()  # the BLAS thread count is global, so overlapping changes would restore the wrong value


class Matches(NamedTuple):
    """Search results: one row per query, best first, padded with row index -1 and score -inf."""

    rows: np.ndarray
    scores: np.ndarray


class SearchSpace(NamedTuple):
    """The rows to search. Row r scores `matrix[r] @ query / norms[r] + offsets[r]`."""

    matrix: IndexableMatrix
    norms: np.ndarray
    rows: np.ndarray  # the indices of the candidates, in ascending order
    offsets: np.ndarray | None = None


def find_top_indices(scores: np.ndarray, topn: int) -> np.ndarray:
    """Return the indices of the `topn` highest scores, best first. Lower indices win ties; -inf is never selected."""
    threshold = _MIN_FLOAT32
    if 0 < topn < len(scores):
        # The k-th best of a sample is a lower bound for the k-th best overall, and is much cheaper to find.
        stride = _GROUP_SIZE if len(scores) > 16 * _GROUP_SIZE * topn else 1
        threshold = max(threshold, np.partition(scores[::stride], -topn)[-topn])
    indices = (scores >= threshold).nonzero()[0]
    return indices[(-scores[indices]).argsort(kind="stable")[:topn]]


def find_nearest(
    queries: np.ndarray, candidates: SearchSpace, topn: int, min_score: float, excluded: RaggedArray | None = None
) -> Matches:
    """Return each query's `topn` best rows that score at least `min_score` and are not in its `excluded` list."""
    shape = (len(queries), topn)
    matches = Matches(np.full(shape, -1), np.full(shape, -np.inf, np.float32))
    excluded = excluded or RaggedArray(np.zeros(0, np.int64), np.zeros(len(queries), np.int64))

    def search_block(block: slice) -> None:
        top = _TopK(Matches(matches.rows[block], matches.scores[block]), min_score)
        _scan_tiles(queries[block], candidates, excluded.slice_rows(block), top)

    if topn and len(candidates.rows):
        # Use one block per core, but keep it narrow enough that a tile has several groups per requested result.
        queries_per_core = max(64, -(-len(queries) // get_core_count()))
        block_size = min(_MAX_QUERY_BLOCK_SIZE, queries_per_core, _TILE_SCORES // (4 * _GROUP_SIZE * topn) + 8)
        map_parallel(search_block, iter_row_blocks(len(queries), 1, block_size))
    return matches


def map_parallel(function: Callable[[_Job], _Result], jobs: Iterable[_Job]) -> list[_Result]:
    """Map on all cores, with single-threaded BLAS. Threading only inside BLAS would leave the other work serial."""
    jobs = list(jobs)
    if len(jobs) < 2:
        return [function(job) for job in jobs]
    with _blas_lock, _get_threadpool_controller().limit(limits=1, user_api="blas"):
        return list(ordered_map(function, jobs, get_core_count(), ahead=len(jobs)))


@cache
def _get_threadpool_controller() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _TopK:
    """The best rows so far for a block of queries. New candidates are buffered, and merged into `matches` in bulk."""

    def __init__(self, matches: Matches, min_score: float) -> None:
        self.matches = matches
        self.topn = matches.rows.shape[1]
        # For each query, the lowest score that can still enter its top k.
        self.thresholds = np.full(len(matches.rows), max(min_score, _MIN_FLOAT32), np.float32)
        self._buffer: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._buffered_count = 0

    def add_candidates(self, query_indices: np.ndarray, rows: np.ndarray, scores: np.ndarray) -> None:
        self._buffer.append((query_indices, rows, scores))
        self._buffered_count += len(rows)
        if self._buffered_count >= self.matches.rows.size:
            self.flush()

    def flush(self) -> None:
        query_count = len(self.thresholds)
        current = (np.arange(query_count).repeat(self.topn), self.matches.rows.ravel(), self.matches.scores.ravel())
        query_indices, rows, scores = (np.concatenate(arrays) for arrays in zip(current, *self._buffer, strict=True))
        # The sort is stable and rows arrive in ascending order, so lower rows win ties.
        order = _argsort_by_query_and_score(query_indices, scores, query_count)
        query_starts = np.searchsorted(query_indices[order], np.arange(query_count))
        selected = order[query_starts[:, None] + np.arange(self.topn)]
        self.matches.rows[:] = rows[selected]
        self.matches.scores[:] = scores[selected]
        # Later rows lose ties, so they must strictly exceed the k-th score.
        np.maximum(self.thresholds, np.nextafter(self.matches.scores[:, -1], np.inf), out=self.thresholds)
        self._buffer = []
        self._buffered_count = 0


def _argsort_by_query_and_score(query_indices: np.ndarray, scores: np.ndarray, query_count: int) -> np.ndarray:
    """A faster `np.lexsort((-scores, query_indices))`, which packs query, score and position into one uint64."""
    bits = (0 - scores).view(np.uint32)  # unlike negation, this gives 0.0 and -0.0 the same bits
    score_keys = np.where(bits >> 31, ~bits, bits | (1 << 31)).astype(np.uint64)  # ordered like the floats
    position_bits = 32 - (query_count - 1).bit_length()
    sort_keys = (query_indices.astype(np.uint64) << 32) | score_keys
    packed = (sort_keys << position_bits) | np.arange(len(scores), dtype=np.uint64)
    position_mask = (1 << position_bits) - 1
    return (np.sort(packed) & position_mask).astype(np.int64)


def _compute_scores(candidates: SearchSpace, rows: np.ndarray, queries: np.ndarray, out: np.ndarray) -> None:
    """Fill `out[i, j]` with the score of `rows[i]` for query j."""
    is_contiguous = rows[-1] - rows[0] < len(rows)
    index = slice(rows[0], rows[-1] + 1) if is_contiguous else rows  # a slice avoids a copy
    matrix = candidates.matrix[index]
    norms = replace_zeros(candidates.norms[index])[:, None]
    if candidates.offsets is not None:  # an extra column adds the offsets within the matrix product
        extended_rows = np.hstack([matrix / norms, candidates.offsets[index, None]])
        extended_queries = np.hstack([queries, np.ones((len(queries), 1), np.float32)])
        np.matmul(extended_rows, extended_queries.T, out=out)
    elif len(queries) > matrix.shape[1]:  # divide whichever is smaller: the rows or the scores
        np.matmul(matrix / norms, queries.T, out=out)
    else:
        np.matmul(matrix, queries.T, out=out)
        out /= norms


def _locate_excluded(candidate_rows: np.ndarray, excluded: RaggedArray) -> tuple[np.ndarray, np.ndarray]:
    """Return the ascending positions in `candidate_rows` of the excluded rows, and the query index of each."""
    positions = candidate_rows.searchsorted(excluded.items)
    indices = np.flatnonzero(candidate_rows.take(positions, mode="clip") == excluded.items)
    indices = indices[positions[indices].argsort()]
    return positions[indices], excluded.row_indices[indices]


def _scan_tiles(queries: np.ndarray, candidates: SearchSpace, excluded: RaggedArray, top: _TopK) -> None:
    query_count = len(queries)
    groups_per_tile = max(1, _TILE_SCORES // max(query_count, candidates.matrix.shape[1]) // _GROUP_SIZE)
    tile = np.empty((groups_per_tile * _GROUP_SIZE, query_count), np.float32)
    excluded_positions, excluded_queries = _locate_excluded(candidates.rows, excluded)
    for block in iter_row_blocks(len(candidates.rows), 1, len(tile)):
        rows = candidates.rows[block]
        _compute_scores(candidates, rows, queries, tile[: len(rows)])
        in_block = slice(*excluded_positions.searchsorted((block.start, block.stop)))
        tile[excluded_positions[in_block] - block.start, excluded_queries[in_block]] = -np.inf
        group_count = -(-len(rows) // _GROUP_SIZE)
        padded_tile = tile[: group_count * _GROUP_SIZE]
        padded_tile[len(rows) :] = -np.inf
        _select_from_tile(padded_tile, rows, top)
    top.flush()


def _select_from_tile(tile: np.ndarray, rows: np.ndarray, top: _TopK) -> None:
    """Add the scores that reach their query's threshold to `top`. Group g consists of `tile[g::group_count]`."""
    group_count = len(tile) // _GROUP_SIZE
    query_count = tile.shape[1]
    scores = tile.reshape(_GROUP_SIZE, group_count * query_count)  # one column per (group, query) pair
    group_maxima = scores.max(axis=0).reshape(group_count, query_count)
    columns = np.flatnonzero(group_maxima >= top.thresholds)
    if len(columns) > 2 * top.matches.rows.size:
        # The thresholds are still low. The k-th best group maximum is a lower bound for the k-th best score.
        np.maximum(top.thresholds, np.partition(group_maxima.T, -top.topn)[:, -top.topn], out=top.thresholds)
        columns = np.flatnonzero(group_maxima >= top.thresholds)
    groups, query_indices = np.divmod(columns, query_count)
    member_scores = scores.take(columns, axis=1)
    passing = np.flatnonzero(member_scores >= top.thresholds[query_indices])
    members, hits = np.divmod(passing, max(1, len(columns)))
    top.add_candidates(query_indices[hits], rows[members * group_count + groups[hits]], member_scores[members, hits])
