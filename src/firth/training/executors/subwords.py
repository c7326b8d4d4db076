"""The executor for subword models. It wraps another executor, and composes word vectors around intervals of rounds."""

import operator
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np

from firth.kernels.subwords import add_expected_accesses
from firth.training.composer import Composer
from firth.training.executors.base import Executor
from firth.training.schedule import JobTable, Schedule
from firth.training.updates.base import LossStats
from firth.utils import resources

INTERVAL_TOKENS = 1_000_000  # per composition. Quality is constant from 200,000 up to this
MIN_COMPOSITIONS = 60  # per run, so that updates propagate through shared n-grams in a small corpus too
MAX_COUNTING_TASKS = 8  # each has its own array of counts, and adding those is serial


class SubwordExecutor(Executor):
    def __init__(self, inner: Executor, composer: Composer) -> None:
        super().__init__(inner.context, inner.weights, inner.workers)
        self._inner = inner
        self._composer = composer
        self._thread_count = min(self.workers, resources.get_core_count())
        self._pool = ThreadPoolExecutor(self._thread_count, "firth")
        self._is_trainable = self.context.trainable_words

    def train_rounds(self, schedule: Schedule, rounds: range) -> Iterator[LossStats]:
        intervals_per_epoch = max(len(self.context.corpus.ids) / INTERVAL_TOKENS, MIN_COMPOSITIONS / schedule.epochs)
        rounds_per_interval = max(1, round(schedule.rounds_per_epoch / intervals_per_epoch))
        start = rounds.start
        for jobs in schedule.iter_job_tables(rounds, rounds_per_interval):
            interval = range(start, start + len(jobs.seeds) // self.workers)
            start = interval.stop
            access_counts = self._estimate_access_counts(jobs)
            words = np.flatnonzero((access_counts > 0) & self._is_trainable).astype(np.uint32)
            self._composer.compose(self.weights, words, self._pool.map, self._thread_count)
            round_stats = list(self._inner.train_rounds(schedule, interval))
            self._composer.scatter_deltas(self.weights, words, access_counts, self._pool.map, self._thread_count)
            for stats in round_stats:
                self.can_pause = stats is round_stats[-1]  # the weights already include the whole interval
                yield stats

    def _estimate_access_counts(self, jobs: JobTable) -> np.ndarray:
        """Return each word's expected count after subsampling. Words in a chunk's margins get a tiny positive count."""
        corpus = self.context.corpus
        chunks = np.concatenate([jobs.chunks[start:stop] for start, stop in jobs.chunk_bounds.tolist()])
        margin = 2 * self.context.kernel.radius

        def count_accesses(task_chunks: np.ndarray) -> np.ndarray:
            access_counts = np.zeros(self.context.layout.word_count, np.float32)
            add_expected_accesses(corpus.ids, corpus.subsampling_table, task_chunks, margin, access_counts)
            return access_counts

        task_count = min(self.workers, MAX_COUNTING_TASKS)  # not by cores, because it affects the rounding
        return reduce(operator.iadd, self._pool.map(count_accesses, np.array_split(chunks, task_count)))

    def close(self) -> None:
        self._inner.close()
        self._pool.shutdown(cancel_futures=True)
