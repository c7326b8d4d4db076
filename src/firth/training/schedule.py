"""The assignment of corpus chunks and learning rates to workers.

The corpus is cut into chunks, and the chunks are divided into one contiguous shard per worker. Each epoch shuffles
every shard's chunks and groups them into jobs. A round consists of one job from each shard. A job depends only on the
seed and its position in the schedule, so a run can resume at any round.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firth.kernels.buffers import Job

CHUNK_TOKENS = 256  # the unit of shuffling. A shorter chunk would consist mostly of its margins
MIN_CHUNKS_PER_JOB = 8  # keeps the jobs nearly equal in size
MAX_CHUNK_COUNT = 2**16  # a larger corpus gets longer chunks, so that disk reads stay nearly sequential


class JobTable(NamedTuple):
    """Consecutive jobs, in arrays that compiled code can read. Job i belongs to shard i % shard_count."""

    chunks: np.ndarray
    chunk_bounds: np.ndarray  # per job: its start and stop in `chunks`
    seeds: np.ndarray
    learning_rates: np.ndarray  # per job: at its start and at its end
    token_counts: np.ndarray

    def get_job(self, index: int) -> Job:
        start, stop = self.chunk_bounds[index]
        first_rate, last_rate = self.learning_rates[index].tolist()
        return Job(self.chunks[start:stop], int(self.seeds[index]), (first_rate, last_rate))


def compute_chunk_offsets(
    token_count: int, job_tokens: int, boundaries: np.ndarray | None = None, chunk_tokens: int = CHUNK_TOKENS
) -> np.ndarray:
    """Return the start offset of each chunk, followed by `token_count`. No chunk crosses one of `boundaries`."""
    preferred_length = max(chunk_tokens, token_count // MAX_CHUNK_COUNT)
    length = max(1, min(preferred_length, job_tokens // MIN_CHUNKS_PER_JOB))
    offsets = np.append(np.arange(0, token_count, length), token_count)
    return offsets if boundaries is None else np.union1d(offsets, boundaries)


def _split_evenly(offsets: np.ndarray, group_count: int) -> np.ndarray:
    """Return `group_count + 1` indices into `offsets` that divide the tokens into nearly equal groups."""
    targets = np.arange(group_count + 1) * (offsets[-1] / group_count)
    return np.searchsorted(offsets, targets - 0.25)  # the margin absorbs floating-point error in `targets`


@dataclass(frozen=True)
class Schedule:
    chunk_offsets: np.ndarray
    shard_count: int
    rounds_per_epoch: int
    epochs: int
    alpha: float  # the learning rate decays linearly from `alpha` to `min_alpha`
    min_alpha: float
    seed: int
    _epoch_cache: dict[int, JobTable] = field(default_factory=dict, init=False, repr=False)  # the latest epoch

    def get_shard_offsets(self, shard: int) -> np.ndarray:
        """Return the slice of `chunk_offsets` that delimits the chunks of `shard`."""
        first, last = _split_evenly(self.chunk_offsets, self.shard_count)[shard : shard + 2]
        return self.chunk_offsets[first : last + 1]

    def iter_job_tables(self, rounds: range, max_round_count: int) -> Iterator[JobTable]:
        """Yield the jobs of `rounds`, in tables of at most `max_round_count` rounds of a single epoch."""
        start = rounds.start
        while start < rounds.stop:
            epoch, first_round = divmod(start, self.rounds_per_epoch)
            if epoch not in self._epoch_cache:
                self._epoch_cache.clear()
                self._epoch_cache[epoch] = self._build_epoch(epoch)
            chunks, *columns = self._epoch_cache[epoch]
            round_count = min(max_round_count, self.rounds_per_epoch - first_round, rounds.stop - start)
            jobs = slice(first_round * self.shard_count, (first_round + round_count) * self.shard_count)
            yield JobTable(chunks, *(column[jobs] for column in columns))
            start += round_count

    def _build_epoch(self, epoch: int) -> JobTable:
        """Return the jobs of `epoch`, which visit every chunk once, in a new order."""
        chunks = np.empty((len(self.chunk_offsets) - 1, 2), np.int64)
        chunk_bounds = np.empty((self.rounds_per_epoch, self.shard_count, 2), np.int64)
        seeds, token_counts = np.empty((2, self.rounds_per_epoch, self.shard_count), np.int64)
        first_chunk = 0
        for shard in range(self.shard_count):
            rng = np.random.default_rng([self.seed, epoch, shard])
            offsets = self.get_shard_offsets(shard)
            order = rng.permutation(len(offsets) - 1)
            chunks[first_chunk : first_chunk + len(order)] = np.column_stack([offsets[order], offsets[order + 1]])
            shuffled_offsets = np.append(0, np.diff(offsets)[order].cumsum())
            job_bounds = _split_evenly(shuffled_offsets, self.rounds_per_epoch)
            chunk_bounds[:, shard] = first_chunk + np.column_stack([job_bounds[:-1], job_bounds[1:]])
            token_counts[:, shard] = np.diff(shuffled_offsets[job_bounds])
            seeds[:, shard] = rng.integers(2**62, size=self.rounds_per_epoch)
            first_chunk += len(order)

        completed_rounds = epoch * self.rounds_per_epoch + np.arange(self.rounds_per_epoch + 1)
        rates = self.alpha + (self.min_alpha - self.alpha) * completed_rounds / (self.epochs * self.rounds_per_epoch)
        learning_rates = np.column_stack([rates[:-1], rates[1:]]).repeat(self.shard_count, axis=0)
        return JobTable(chunks, chunk_bounds.reshape(-1, 2), seeds.ravel(), learning_rates, token_counts.ravel())
