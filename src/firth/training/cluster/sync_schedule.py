"""When each row is merged across nodes: frequent rows often, and rare rows seldom, as in pWord2Vec (Ji et al. 2016).

A run is a sequence of full-sync intervals. Each ends with a merge of all rows, after which the replicas are identical.
Within an interval, a row is merged once per period, which is a power of two of rounds. Rows with the same period are
staggered, so that every round transfers about the same amount of data.
"""

import math
from typing import NamedTuple

import numpy as np

REFERENCE_LEARNING_RATE = 0.025  # the round count and the merge frequency scale with alpha divided by this

ROUNDS_PER_NODE = 50  # per run. With more replicas, their summed deltas overshoot sooner
MIN_ROUNDS = 120  # per run
MIN_ROUND_TOKENS = 64  # per thread. It overrides both of the above, so that overhead does not dominate a tiny corpus

# A full sync pauses all nodes, and merging one row takes as long as training four tokens.
MIN_INTERVAL_TOKENS_PER_ROW = 100  # per thread
MIN_INTERVAL_ROUNDS = 16
MAX_INTERVAL_TOKENS = 2e8  # per thread: about a minute

# A row with w weighted accesses in a run gets min(w / ACCESSES_PER_MERGE, sqrt(w / SQRT_ACCESS_DIVISOR)) merges.
# With n nodes, an access has the weight n**NODE_COUNT_EXPONENT × (1 - 1/n)². Fewer merges lower the analogy accuracy.
ACCESSES_PER_MERGE = 140
SQRT_ACCESS_DIVISOR = 6
NODE_COUNT_EXPONENT = 0.75
FREE_ROWS_PER_ROUND = 256  # these cost almost nothing to send, so the k-th most accessed row has period <= k / this
FULL_SYNC_ONLY = 31  # the period exponent of a row that only a full sync merges


class SyncIntervals(NamedTuple):
    intervals_per_epoch: int
    rounds_per_interval: int


def plan_sync_intervals(
    token_count: int, row_count: int, thread_counts: tuple[int, ...], epochs: int, alpha: float
) -> SyncIntervals:
    """Divide an epoch into full-sync intervals and rounds. `thread_counts` has one item per node."""
    tokens_per_thread = token_count / sum(thread_counts)
    rounds_per_run = max(ROUNDS_PER_NODE * len(thread_counts) * alpha / REFERENCE_LEARNING_RATE, MIN_ROUNDS)
    rounds_per_epoch = max(1, min(rounds_per_run / epochs, tokens_per_thread / MIN_ROUND_TOKENS))

    affordable_count = max(1, int(tokens_per_thread / (MIN_INTERVAL_TOKENS_PER_ROW * row_count)))
    useful_count = math.ceil(max(rounds_per_epoch / MIN_INTERVAL_ROUNDS, tokens_per_thread / MAX_INTERVAL_TOKENS))
    interval_count = min(affordable_count, useful_count)
    return SyncIntervals(interval_count, math.ceil(rounds_per_epoch / interval_count))


def compute_period_exponents(
    access_counts: np.ndarray, total_rounds: int, node_count: int, alpha: float = REFERENCE_LEARNING_RATE
) -> np.ndarray:
    """Return log₂ of each row's merge period in rounds. `access_counts` are those of the whole run."""
    if node_count == 1:
        return np.full(len(access_counts), FULL_SYNC_ONLY, np.uint8)
    access_weight = alpha / REFERENCE_LEARNING_RATE * node_count**NODE_COUNT_EXPONENT * (1 - 1 / node_count) ** 2
    weighted_counts = access_counts * access_weight
    merge_counts = np.minimum(weighted_counts / ACCESSES_PER_MERGE, np.sqrt(weighted_counts / SQRT_ACCESS_DIVISOR))

    free_merges = FREE_ROWS_PER_ROUND * total_rounds
    top_count = min(int(np.count_nonzero(access_counts)), free_merges)
    top_rows = np.argsort(-access_counts, kind="stable")[:top_count]
    ranks = np.arange(1, top_count + 1)
    merge_counts[top_rows] = np.maximum(merge_counts[top_rows], free_merges / ranks)
    with np.errstate(divide="ignore"):
        return np.floor(np.log2(total_rounds / merge_counts)).clip(0, FULL_SYNC_ONLY).astype(np.uint8)


class SyncSchedule:
    def __init__(self, period_exponents: np.ndarray, rounds_per_interval: int) -> None:
        self._period_exponents = period_exponents
        exponent_count = (rounds_per_interval - 1).bit_length()  # rows with a longer period wait for the full sync
        self._rows_by_exponent = [
            np.flatnonzero(period_exponents == exponent).astype(np.uint32) for exponent in range(exponent_count)
        ]

    def get_due_rows(self, completed_rounds: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted rows to merge now, and the staleness of each: one round as a fraction of its period."""
        groups = [np.zeros(0, np.uint32)]
        for exponent, rows in enumerate(self._rows_by_exponent):
            period = 2**exponent
            groups.append(rows[completed_rounds % period :: period])
        due_rows = np.sort(np.concatenate(groups))
        return due_rows, (0.5 ** self._period_exponents[due_rows]).astype(np.float16)
