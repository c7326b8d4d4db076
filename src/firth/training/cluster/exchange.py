"""The asynchronous exchange of deltas between cluster nodes.

Besides its weights, each node stores a base: the value of each row at its last merge, identical on all nodes. After a
round, a node splits the rows that are due into partitions, and sends each partition's quantized deltas (weights minus
base) to one node's `Reducer`, which merges those of all nodes. The result is applied one round later, so that the
transfer overlaps with training.
"""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from itertools import count
from typing import NamedTuple

import numpy as np

from firth.kernels.batch import Batch
from firth.kernels.curvature import Curvature
from firth.kernels.deltas import QuantizedDeltas, add_quantized_deltas, rebase_rows
from firth.kernels.merge import MergeRule, add_merged_deltas
from firth.kernels.weights import allocate_weights
from firth.kernels.windows import as_read_only
from firth.training.executors.merging import estimate_merge_rule
from firth.training.worker_context import WorkerContext

MIN_MESSAGE_BYTES = 1 << 18  # the call overhead of a smaller message exceeds the gain from parallel transfers
FULL_SYNC_BLOCK_BYTES = 1 << 21  # a full sync sends the rows in blocks of this size
FULL_SYNC_MAX_PENDING = 4  # blocks in flight
OVERSHOOT = (1.3, 1.8)  # as in `executors.merging`, but tuned together with the penalty below
STALENESS_PENALTY = (1.6, 0.9)  # a result arrives one round late, so OVERSHOOT is divided by 1 + this × staleness


class DeltaMessage(NamedTuple):
    """One node's deltas for one partition of rows."""

    reduction_id: int  # all nodes number their partitions identically
    node: int
    deltas: QuantizedDeltas  # omits unchanged rows
    step_sizes: np.ndarray  # of each changed row, accumulated since its last merge
    rule: MergeRule  # its `role_bounds` index the partition
    staleness: np.ndarray  # of each row of the partition: the result's delay, as a fraction of the row's merge period


class _PendingReduction(NamedTuple):
    rows: np.ndarray
    local_deltas: QuantizedDeltas
    merged_deltas: Future[QuantizedDeltas]


class DeltaExchange:
    """One node's side of the exchange. All nodes must call `send_deltas` and `synchronize_rows` with the same rows.

    `access_fractions` has each row's fraction of this node's accesses. The curvature is estimated on `sample_batch`.
    `send(node, message)` delivers a message to that node's `Reducer`.
    """

    def __init__(
        self,
        context: WorkerContext,
        weights: np.ndarray,
        access_fractions: np.ndarray,
        sample_batch: Batch,
        node: int,
        node_count: int,
        send: Callable[[int, DeltaMessage], Future[QuantizedDeltas]],
    ) -> None:
        self._context = context
        self._weights = weights
        self._access_fractions = access_fractions
        self._sample_batch = sample_batch
        self._node = node
        self._node_count = node_count
        self._send = send
        self._base = allocate_weights(*context.layout.shape)
        self._base[:] = weights[: context.layout.row_count]
        self._total_step_size = 0.0  # accumulated since the last full sync
        self._step_size_at_merge = np.zeros(context.layout.row_count)  # its value at each row's last merge
        self._reduction_ids = count()
        self._pending: deque[list[_PendingReduction]] = deque()  # one list per call of `send_deltas`

    def finish_round(self, step_size: float) -> None:
        """Record the round's cumulative `step_size`, and apply the merged deltas of the previous round."""
        self._total_step_size += step_size
        while self._pending:
            self._receive_oldest()

    def send_deltas(self, rows: np.ndarray, staleness: np.ndarray) -> None:
        """Start merging the sorted `rows`, without waiting for the result."""
        if not len(rows):
            return
        byte_count = len(rows) * self._weights.shape[1]  # quantized to one byte per weight
        partition_count = min(max(1, byte_count // MIN_MESSAGE_BYTES), self._node_count)
        rule = estimate_merge_rule(self._context, self._weights, self._sample_batch)
        partitions = zip(np.array_split(rows, partition_count), np.array_split(staleness, partition_count), strict=True)
        self._pending.append([self._send_partition(*partition, rule) for partition in partitions])

    def _send_partition(self, rows: np.ndarray, staleness: np.ndarray, rule: MergeRule) -> _PendingReduction:
        deltas = QuantizedDeltas.from_weights(self._weights, self._base, rows)
        changed_rows = rows[deltas.indices]
        unmerged_step_sizes = self._total_step_size - self._step_size_at_merge[changed_rows]
        step_sizes = (self._access_fractions[changed_rows] * unmerged_step_sizes).astype(np.float32)
        self._step_size_at_merge[rows] = self._total_step_size

        role_bounds = tuple(rows.searchsorted(rule.role_bounds).tolist())
        rule = rule._replace(role_bounds=role_bounds, on_sphere=False)  # deltas must not be normalized
        reduction_id = next(self._reduction_ids)
        message = DeltaMessage(reduction_id, self._node, deltas, step_sizes, rule, staleness)
        return _PendingReduction(rows, deltas, self._send(reduction_id % self._node_count, message))

    def _receive_oldest(self) -> None:
        """Wait for the oldest `send_deltas` call, and replace the local deltas that it sent with the merged ones."""
        scratch = np.empty((1, self._weights.shape[1]), np.float32)
        for rows, local, future in self._pending.popleft():
            merged = _make_read_only(future.result())
            add_quantized_deltas(self._weights, rows[local.indices], _make_read_only(local), -1)
            rebase_rows(self._weights, self._base, rows[merged.indices], merged, self._context.on_sphere, scratch)

    def synchronize_rows(self, rows: range) -> None:
        """Perform a full sync: merge `rows`, and wait for the result. They are then identical on all nodes."""
        block_rows = max(1, FULL_SYNC_BLOCK_BYTES // self._weights.shape[1])
        for start in rows[::block_rows]:
            block = np.arange(start, min(start + block_rows, rows.stop), dtype=np.uint32)
            self.send_deltas(block, staleness=np.zeros(len(block), np.float16))
            if len(self._pending) > FULL_SYNC_MAX_PENDING:
                self._receive_oldest()
        while self._pending:
            self._receive_oldest()
        self._weights[rows.start : rows.stop] = self._base[rows.start : rows.stop]  # drops the quantization residuals
        self._total_step_size = 0.0
        self._step_size_at_merge[:] = 0


def _make_read_only(deltas: QuantizedDeltas) -> QuantizedDeltas:
    """Arrays received from Ray are read-only. Converting local ones too avoids compiling each kernel twice."""
    return QuantizedDeltas(*map(as_read_only, deltas))


class Reducer:
    """Merges the partitions assigned to one node. The thread that submits a partition's last message does the merge."""

    def __init__(self, node_count: int) -> None:
        self._node_count = node_count
        self._lock = threading.Lock()
        self._incomplete: dict[int, tuple[list[DeltaMessage], Future[QuantizedDeltas]]] = {}  # by reduction id

    def submit_deltas(self, message: DeltaMessage) -> Future[QuantizedDeltas]:
        with self._lock:
            messages, result = self._incomplete.setdefault(message.reduction_id, ([], Future()))
            messages.append(message)
            is_complete = len(messages) == self._node_count
        if is_complete:
            del self._incomplete[message.reduction_id]
            messages.sort(key=lambda received: received.node)  # makes the floating-point sum deterministic
            result.set_result(self._merge_messages(messages))
        return result

    def _merge_messages(self, messages: list[DeltaMessage]) -> QuantizedDeltas:
        staleness = messages[0].staleness
        rule = max(messages, key=lambda message: len(message.step_sizes)).rule
        rule = rule._replace(curvature=Curvature(*map(np.copy, rule.curvature)))  # Ray's arrays are read-only
        deltas, merged = np.zeros((2, len(staleness), rule.curvature.directions.shape[1]), np.float32)
        step_sums = np.zeros((len(staleness), 2))
        for message in messages:
            rows = message.deltas.indices
            add_quantized_deltas(deltas, rows.copy(), _make_read_only(message.deltas), 1)
            step_sums[rows] += np.power.outer(message.step_sizes.astype(float), [1, 2])
        overshoot = np.divide(OVERSHOOT, 1 + staleness[:, None].astype(float) * STALENESS_PENALTY)
        add_merged_deltas(merged, deltas, step_sums, overshoot, rule)
        empty_base = merged[:0]
        return QuantizedDeltas.from_weights(merged, empty_base, np.arange(len(merged), dtype=np.uint32))
