"""One cluster node: a Ray actor whose threads train a full replica of the model on one shard of the corpus."""

import logging
import math
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace

import numpy as np

from firth.corpus.encoded import EncodedCorpus
from firth.kernels.batch import Batch
from firth.kernels.buffers import Job
from firth.kernels.deltas import QuantizedDeltas
from firth.kernels.weights import check_memory
from firth.training import initialization
from firth.training.cluster.exchange import DeltaExchange, DeltaMessage, Reducer
from firth.training.cluster.shards import ShardFiles, ShardReport, read_shard_files
from firth.training.cluster.sync_schedule import SyncSchedule
from firth.training.executors.merging import compute_access_fractions, compute_curvature_factor
from firth.training.history import RunState
from firth.training.local import LocalBackend
from firth.training.metadata import CorpusReader
from firth.training.model_state import ModelMetadata
from firth.training.objectives.objective import InitSpec, Objective
from firth.training.updates.base import LossStats
from firth.utils.messages import capture_messages
from firth.utils.streams import compute_digest

# The curvature of the loss is estimated on evenly spaced chunks of the shard.
SAMPLE_CHUNK_COUNT = 64
SAMPLE_CHUNK_TOKENS = 128


class Node:
    """Each method needs the state that the previous ones set, so the driver calls them in this order:

    1. `read_files`, unless the driver sends the shard. It enables `find_empty_documents`.
    2. `prepare_task`.
    3. `allocate_weights`.
    4. `initialize_weights`, or `set_rows` for every block of rows.
    5. `prepare_training`.
    6. `train_until`, repeatedly, during which the other nodes call `reduce_deltas`. After a full sync, `get_rows`.
    """

    def __init__(self, index: int, thread_counts: tuple[int, ...]) -> None:
        """`thread_counts` has one item per node, and `index` identifies this one."""
        self._index = index
        self._thread_counts = thread_counts
        self._backend = LocalBackend()

    def read_files(self, files: ShardFiles, reader: CorpusReader) -> ShardReport:
        with capture_messages() as messages:
            self._shard: EncodedCorpus = read_shard_files(files, reader)
        warnings = [(level, text) for level, text in messages if level >= logging.WARNING]
        digests = [compute_digest(path) for path, _ in files]
        report = ShardReport.from_corpus(self._shard, warnings, digests)
        self._shard.keys = []  # only the driver needs them from here on
        return report

    def find_empty_documents(self, rows: np.ndarray) -> np.ndarray:
        """Find the documents that have no word of the vocabulary. `rows` maps token ids to vocabulary rows."""
        return self._shard.find_empty_documents(rows)

    def prepare_task(
        self,
        objective_class: type[Objective],
        metadata: ModelMetadata,
        rows: np.ndarray,
        shard: EncodedCorpus | None,
        later_documents: int,
    ) -> tuple[float, np.ndarray]:
        """Select the update kernel for `shard`, or for the result of `read_files` if that is None.

        `rows` maps the shard's token ids to vocabulary rows, and `later_documents` counts those of the later shards.
        Return the baseline loss, and each weight row's expected accesses per epoch.
        """
        if shard is not None:
            self._shard = shard
        metadata.vocabulary.rows = rows
        objective = objective_class(metadata).with_workers(self._thread_counts[self._index])
        self._objective = objective
        self._backend.prepare_task(objective, self._shard, later_documents)

        layout = objective.layout
        relative_counts = objective.estimate_access_counts(self._shard, self._backend.context)
        fractions = compute_access_fractions(self._backend.context, relative_counts)
        if objective.composer:  # input rows are recomputed from the word rows and n-gram rows, instead of merged
            fractions[layout.word_components] = fractions[layout.inputs]
            fractions[layout.ngrams] = objective.composer.sum_by_ngram(fractions[layout.inputs])
            fractions[layout.inputs] = 0
        self._access_fractions = fractions

        input_access_count = relative_counts.sum() - relative_counts[layout.outputs].sum()
        access_counts = fractions * np.float32(input_access_count)
        access_counts[layout.positions] = math.inf  # merged after every round
        return self._backend.baseline_loss, access_counts

    def allocate_weights(self, lockstep: bool, colocated_nodes: int, driver_bytes: int) -> None:
        """Allocate the replica, if this machine has memory for `colocated_nodes` nodes plus `driver_bytes`."""
        row_count, stride = self._objective.layout.shape
        base_bytes = 4 * row_count * stride  # the copy in `DeltaExchange`
        node_bytes = self._backend.estimate_bytes(self._objective, lockstep) + base_bytes
        check_memory(colocated_nodes * node_bytes + driver_bytes)
        self._weights = self._backend.allocate_weights(self._objective, lockstep)

    def initialize_weights(self, start: InitSpec) -> None:
        initialization.initialize_weights(self._objective, self._weights, start, None, {})

    def set_rows(self, start: int, values: np.ndarray) -> None:
        self._weights[start : start + len(values)] = values

    def get_rows(self, start: int, stop: int) -> np.ndarray:
        return self._weights[start:stop]

    def prepare_training(
        self,
        frozen: np.ndarray | None,
        state: RunState,
        rounds_per_interval: int,
        period_exponents: np.ndarray,
        call_node: Callable[[int, str, DeltaMessage], Future[QuantizedDeltas]],
    ) -> None:
        """Start the threads and the delta exchange. `call_node(index, method, argument)` calls another node.

        `state` counts cluster rounds, each of which consists of an integer of this node's local rounds.
        """
        backend = self._backend
        _, local_rounds_per_epoch = backend.plan_work(self._objective.settings, state.lockstep)
        self._local_rounds_per_round = math.ceil(local_rounds_per_epoch / state.rounds)
        local_seed = int(np.random.default_rng([state.seed, self._index]).integers(2**63))
        local_state = replace(
            state,
            seed=local_seed,
            rounds=self._local_rounds_per_round * state.rounds,
            done=self._local_rounds_per_round * state.done,
        )
        backend.prepare_training(self._objective, self._weights, frozen, local_state, None)

        self._completed_rounds = state.done
        self._total_rounds = state.rounds * self._objective.settings.epochs
        self._rounds_per_interval = rounds_per_interval
        self._sync_schedule = SyncSchedule(period_exponents, rounds_per_interval)
        node_count = len(self._thread_counts)
        self._reducer = Reducer(node_count)

        def send(node: int, message: DeltaMessage) -> Future[QuantizedDeltas]:
            if node == self._index:
                return self._reducer.submit_deltas(message)
            return call_node(node, "reduce_deltas", message)

        sample_batch = self._make_sample_batch(local_seed // 4)
        self._exchange = DeltaExchange(
            backend.context, self._weights, self._access_fractions, sample_batch, self._index, node_count, send
        )

    def _make_sample_batch(self, seed: int) -> Batch:
        token_count = len(self._shard.ids)
        starts = np.arange(0, token_count, max(SAMPLE_CHUNK_TOKENS, token_count // SAMPLE_CHUNK_COUNT))
        stops = np.minimum(starts + SAMPLE_CHUNK_TOKENS, token_count)
        job = Job(np.column_stack([starts, stops]), seed, (0.0, 0.0))
        return self._backend.context.sample_batch(job)

    def train_until(self, completed_rounds: int) -> list[LossStats]:
        """Train until `completed_rounds` cluster rounds are done, and return the loss of each round trained."""
        return [self._train_round() for _ in range(self._completed_rounds, completed_rounds)]

    def _train_round(self) -> LossStats:
        settings = self._objective.settings
        stats = LossStats.sum(self._backend.train_rounds(self._local_rounds_per_round))
        midpoint = self._completed_rounds + 0.5
        learning_rate = np.interp(midpoint, (0, self._total_rounds), (settings.alpha, settings.min_alpha))
        step_size = compute_curvature_factor(self._backend.context) * stats.loss * learning_rate
        self._exchange.finish_round(float(step_size))

        self._completed_rounds += 1
        if self._completed_rounds % self._rounds_per_interval == 0:
            self._synchronize_all_rows()
        else:
            rows, staleness = self._sync_schedule.get_due_rows(self._completed_rounds)
            self._exchange.send_deltas(rows, staleness)
        return stats

    def _synchronize_all_rows(self) -> None:
        context = self._backend.context
        layout = context.layout
        composer = self._objective.composer
        if composer:  # skip the input rows, which precede the output rows, and recompute them
            self._exchange.synchronize_rows(range(layout.outputs.start, layout.row_count))
            composer.compose(self._weights, np.flatnonzero(context.trainable_words).astype(np.uint32))
        else:
            self._exchange.synchronize_rows(range(layout.row_count))

    def reduce_deltas(self, message: DeltaMessage) -> QuantizedDeltas:
        """Block until all nodes have sent their deltas for this partition, and return the merged deltas."""
        return self._reducer.submit_deltas(message).result()
