"""The Ray backend. It runs on the driver, the machine that starts the run, and coordinates the nodes.

In a round, every node trains part of its shard and then exchanges the deltas of some rows. An interval of rounds ends
with a full sync, which merges all rows and makes the replicas identical. `synchronize` then fetches one to the driver.

If a node is lost, all nodes are restarted. The driver replays its log of set-up calls, and the nodes retrain from the
weights that it fetched last. With a seed, the repeated rounds are identical to the lost ones.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import repeat
from typing import Any, TypeVar

import numpy as np

from firth.corpus import Corpus
from firth.corpus.reading import describe_corpus, load_stop_words
from firth.kernels.weights import allocate_weights, check_memory
from firth.training.backend import Backend, WorkPlan
from firth.training.cluster.nodes import LostNodeError, NodePool
from firth.training.cluster.shards import ShardedCorpus, ShardReport, assign_files, split_corpus
from firth.training.cluster.sync_schedule import SyncIntervals, compute_period_exponents, plan_sync_intervals
from firth.training.history import RunState
from firth.training.metadata import CorpusReader
from firth.training.objectives.objective import InitSpec, Objective
from firth.training.settings import MAX_WORKERS, Settings
from firth.training.updates.base import LossStats
from firth.utils.errors import FirthError
from firth.utils.messages import log_info, replay_messages
from firth.vectors.geometry import iter_row_blocks

T = TypeVar("T")

MAX_RESTARTS = 20  # per run
FETCH_INTERVAL_SECONDS = 300  # older weights are fetched at the next full sync, to bound the work lost with a node
PROGRESS_REPORT_COUNT = 25  # per run, approximately; each full sync adds one
TRANSFER_BLOCK_ELEMENTS = 1 << 21  # the weights are sent and fetched in blocks of this size
MAX_BLOCKS_IN_FLIGHT = 4


class RayBackend(Backend):
    def __init__(self, pool: NodePool, workers: int, thread_counts: tuple[int, ...] = ()) -> None:
        """Start one node for each item of `thread_counts`, or by default distribute `workers` over the machines."""
        self.thread_counts = thread_counts or _distribute_threads(workers, pool.get_core_counts())
        self._pool = pool
        self._restart_count = 0
        self._replay_log: list[Callable[[], object]] = []  # the set-up calls that restarted nodes must repeat
        self._run_and_record(partial(pool.start, self.thread_counts))
        threads = _format_count(sum(self.thread_counts), "thread")
        log_info(f"Ray: {threads} on {_format_count(len(self.thread_counts), 'node')}.")

    def _call_all(self, method: str, *arguments: Iterable[object]) -> list[Any]:
        """Call a method of `Node` on every node, and wait. As in `map`, each of `arguments` has one item per node."""
        futures = map(self._pool.call, range(len(self.thread_counts)), repeat(method), *arguments)
        return self._pool.gather_results(futures)

    def _broadcast(self, method: str, *arguments: object) -> None:
        """Call a method of `Node` on every node with the same `arguments`, and wait."""
        self._call_all(method, *map(repeat, arguments))

    def _run_and_record(self, operation: Callable[[], T]) -> T:
        """Run a set-up `operation`, and record it for replay after a restart."""
        result = self._run_with_restarts(operation)
        self._replay_log.append(operation)
        return result

    def _run_with_restarts(self, operation: Callable[[], T]) -> T:
        needs_replay = False
        while True:
            try:
                if needs_replay:
                    for logged_operation in self._replay_log:
                        logged_operation()
                return operation()
            except LostNodeError as error:
                self._restart_count += 1
                if self._restart_count > MAX_RESTARTS:
                    raise FirthError(
                        f"The Ray cluster has lost a node {self._restart_count} times. The last error was: {error}"
                    ) from error
                log_info("A node was lost. It is replaced, and the work since the model was last fetched is repeated.")
                self._pool.stop()
                needs_replay = True

    def read_corpus(self, source: object, reader: CorpusReader) -> Corpus:
        """Have each node read some of the files of `source` if possible, and otherwise read it on the driver."""
        shards = assign_files(source, reader, self.thread_counts)
        if not shards:
            return reader.read(source)
        stop_words = reader.options.get("stop_words")
        if stop_words is not None:  # it may be a file that the nodes cannot access
            reader = reader._replace(options=reader.options | {"stop_words": load_stop_words(stop_words)})
        node_files = [[(path.absolute(), size) for path, size in shard] for shard in shards]
        node_readers = [
            reader._replace(options=reader.options | {"workers": thread_count}, model_keys=None)
            for thread_count in self.thread_counts
        ]
        content_hashes = set()

        def read_on_nodes() -> list[ShardReport]:
            reports = self._call_all("read_files", node_files, node_readers)
            content_hashes.add(tuple(report.compute_content_hash() for report in reports))
            if len(content_hashes) > 1:  # a replay read different contents
                raise FirthError("The corpus's files have changed during training.")
            return reports

        def find_empty_documents(rows_by_node: list[np.ndarray]) -> list[np.ndarray]:
            return self._run_with_restarts(partial(self._call_all, "find_empty_documents", rows_by_node))

        start_time = time.perf_counter()
        reports = self._run_and_record(read_on_nodes)
        distinct_messages = dict.fromkeys(message for report in reports for message in report.messages)
        replay_messages(distinct_messages)
        paths = [path for shard in shards for path, _ in shard]
        corpus = ShardedCorpus(source, paths, reports, reader, find_empty_documents)
        log_info(f"The nodes read {describe_corpus(corpus)} in {time.perf_counter() - start_time:.1f} s.")
        return reader.convert_key_types(corpus)

    def prepare_task(self, objective: Objective, corpus: Corpus) -> None:
        self._token_count = corpus.tokens
        self._row_count = objective.layout.row_count
        rows = objective.metadata.vocabulary.rows
        shards: Iterable[object]
        # A node locates its documents' rows from `later_documents`, the number of documents in the following shards.
        if isinstance(corpus, ShardedCorpus):  # the nodes have their shards already, with node-local token ids
            rows_by_node = [rows[global_ids] for global_ids in corpus.global_ids_by_node]
            shards = repeat(None)
            later_documents = (len(corpus) - np.cumsum(corpus.document_counts)).tolist()
        else:
            rows_by_node = [rows] * len(self.thread_counts)
            shards, later_documents = zip(*split_corpus(corpus, self.thread_counts), strict=True)

        def prepare_nodes() -> list[tuple[float, np.ndarray]]:
            metadata = self._pool.put_object(objective.metadata.prune_for_nodes())
            common_arguments = repeat(type(objective)), repeat(metadata)
            return self._call_all("prepare_task", *common_arguments, rows_by_node, shards, later_documents)

        baseline_losses, access_counts = zip(*self._run_and_record(prepare_nodes), strict=True)
        self.baseline_loss = max(baseline_losses)
        self._accesses_per_epoch = reduce(np.add, access_counts)

    def plan_work(self, settings: Settings, lockstep: bool) -> WorkPlan:
        intervals = self._plan_sync_intervals(settings)
        rounds_per_epoch = intervals.intervals_per_epoch * intervals.rounds_per_interval
        return WorkPlan(min(sum(self.thread_counts), MAX_WORKERS), rounds_per_epoch)

    def _plan_sync_intervals(self, settings: Settings) -> SyncIntervals:
        assert settings.epochs is not None
        assert settings.alpha is not None
        return plan_sync_intervals(
            self._token_count, self._row_count, self.thread_counts, settings.epochs, settings.alpha
        )

    def allocate_weights(self, objective: Objective, lockstep: bool) -> np.ndarray:
        row_count, stride = objective.layout.shape
        weight_bytes = 4 * row_count * stride
        driver_bytes = 2 * weight_bytes + objective.estimate_extra_bytes()  # a fetch needs a second copy

        def allocate_on_nodes() -> None:
            local_nodes = self._pool.find_local_nodes()
            extra_bytes = [driver_bytes if node in local_nodes else 0 for node in range(len(self.thread_counts))]
            self._call_all("allocate_weights", repeat(lockstep), self._pool.count_colocated_nodes(), extra_bytes)

        self._run_and_record(allocate_on_nodes)
        check_memory(driver_bytes)
        return allocate_weights(row_count, stride)

    def prepare_training(
        self,
        objective: Objective,
        weights: np.ndarray,
        frozen: np.ndarray | None,
        state: RunState,
        start: InitSpec | None,
    ) -> None:
        settings = objective.settings
        self._weights = weights
        self._blocks = list(iter_row_blocks(len(weights), weights.shape[1], TRANSFER_BLOCK_ELEMENTS))
        self._start = start  # reset to None by the first fetch
        self._fetched_state = replace(state)  # a copy, whose `done` is the round that `weights` reflect
        self._fetch_time = time.monotonic()
        self._completed_rounds = state.done
        self._total_rounds = state.rounds * settings.epochs
        # Every epoch must end with a full sync, even if a resumed run has a different number of rounds.
        self._rounds_per_interval = math.gcd(state.rounds, self._plan_sync_intervals(settings).rounds_per_interval)

        access_counts = self._accesses_per_epoch * settings.epochs
        if frozen is not None:
            access_counts[frozen] = 0
        period_exponents = compute_period_exponents(
            access_counts, self._total_rounds, len(self.thread_counts), settings.alpha
        )

        def load_on_nodes() -> None:
            # A replay reads the attributes anew, and so starts from the last fetch. Nodes reach each other by `call`.
            if self._start:
                self._broadcast("initialize_weights", self._start)
            else:
                self._send_weights()
            self._broadcast(
                "prepare_training",
                frozen,
                self._fetched_state,
                self._rounds_per_interval,
                period_exponents,
                self._pool.call,
            )

        self._run_and_record(load_on_nodes)

    def _send_weights(self) -> None:
        """Each node starts with a different block, so that Ray can serve most transfers from other nodes."""
        node_count = len(self.thread_counts)
        group_size = max(node_count, MAX_BLOCKS_IN_FLIGHT)
        for group_start in range(0, len(self._blocks), group_size):
            blocks = self._blocks[group_start : group_start + group_size]
            references = [self._pool.put_object(self._weights[block]) for block in blocks]
            for rotation in range(len(blocks)):
                indices = [(rotation + node) % len(blocks) for node in range(node_count)]
                start_rows = [blocks[index].start for index in indices]
                self._call_all("set_rows", start_rows, [references[index] for index in indices])

    def train_rounds(self) -> Iterator[LossStats]:
        while self._completed_rounds < self._total_rounds:
            rounds_until_sync = self._rounds_per_interval - self._completed_rounds % self._rounds_per_interval
            round_count = min(1 + self._total_rounds // PROGRESS_REPORT_COUNT, rounds_until_sync)
            train = partial(self._call_all, "train_until", repeat(self._completed_rounds + round_count))
            # Restarted nodes also report the rounds that they repeated.
            stats_by_node = [stats[-round_count:] for stats in self._run_with_restarts(train)]
            for round_stats in zip(*stats_by_node, strict=True):
                self._completed_rounds += 1
                yield LossStats.sum(round_stats)
            if self.can_pause and time.monotonic() - self._fetch_time > FETCH_INTERVAL_SECONDS:
                self.synchronize()

    @property
    def can_pause(self) -> bool:
        return self._completed_rounds % self._rounds_per_interval == 0

    def synchronize(self) -> None:
        if self._fetched_state.done == self._completed_rounds:
            return
        # A restart during the fetch needs the old weights intact, unless the nodes can regenerate them from `_start`.
        destination = self._weights if self._start else allocate_weights(*self._weights.shape)
        self._run_with_restarts(partial(self._fetch_weights, destination))
        if destination is not self._weights:
            self._weights[:] = destination
        self._start = None
        self._fetched_state.done = self._completed_rounds
        self._fetch_time = time.monotonic()

    def _fetch_weights(self, destination: np.ndarray) -> None:
        """After a full sync all replicas are identical, so copy one, preferably from the driver's own machine."""
        self._broadcast("train_until", self._completed_rounds)  # a no-op, unless the nodes were restarted
        node = min(self._pool.find_local_nodes(), default=0)
        for group_start in range(0, len(self._blocks), MAX_BLOCKS_IN_FLIGHT):
            blocks = self._blocks[group_start : group_start + MAX_BLOCKS_IN_FLIGHT]
            futures = [self._pool.call(node, "get_rows", block.start, block.stop) for block in blocks]
            for block, values in zip(blocks, self._pool.gather_results(futures, [node] * len(futures)), strict=True):
                destination[block] = values

    def close(self) -> None:
        self._pool.stop()


def _distribute_threads(workers: int, core_counts: list[int]) -> tuple[int, ...]:
    """Divide `workers` in proportion to `core_counts`, or use all cores if it is -1. Omit machines that get none."""
    cumulative_cores = np.cumsum([0, *core_counts])
    threads_per_core = workers / cumulative_cores[-1] if workers > 0 else 1
    cumulative_threads = np.ceil(cumulative_cores * threads_per_core - 1e-6)  # the margin absorbs rounding error
    thread_counts = np.diff(cumulative_threads).astype(int)
    return tuple(thread_counts[thread_counts > 0].tolist())


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}s" if count > 1 else f"{count:,} {noun}"
