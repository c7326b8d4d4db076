"""Sampling a job's minibatches on the GPU: subsampling, windows and negative samples."""

import numpy as np
import torch
import triton

from firth.kernels.buffers import Job
from firth.kernels.windows import CorpusView, WindowShape
from firth.training.gpu.kernels.config import COMPILER_OPTIONS
from firth.training.gpu.kernels.minibatch import DeviceJob
from firth.training.gpu.kernels.weights import KernelShape
from firth.training.gpu.kernels.windows import TOKENS_PER_PROGRAM, build_window_masks
from firth.training.gpu.memory import DEVICE, copy_to_device

CONTEXT_MARGIN = 8  # times the radius: tokens read beyond each end of a chunk, as context for its first and last
PEAK_BYTES_PER_TOKEN = 120  # of temporary device memory while a job is sampled


class DeviceSampler:
    """Holds the corpus in device memory. A job's samples depend only on its chunks and its seed."""

    def __init__(
        self, text: CorpusView, negative_probabilities: np.ndarray, window_shape: WindowShape, dropout: float
    ) -> None:
        self._token_ids = copy_to_device(text.ids, np.int32)
        self._document_offsets = copy_to_device(text.offsets, np.int64)
        self._words = copy_to_device(text.subsampling_table[:, 0], np.int32)
        self._keep_probabilities = copy_to_device(text.subsampling_table[:, 1] / 2**31, np.float32)
        cumulative = negative_probabilities.cumsum()
        self._negative_cdf = copy_to_device(cumulative / cumulative[-1])
        self._window_shape = window_shape
        self._dropout = float(dropout)
        self._generator = torch.Generator(DEVICE)

    def sample_job(self, job: Job, shape: KernelShape, pass_count: int) -> DeviceJob:
        self._generator.manual_seed(job.seed)
        token_indices, chunk_indices, is_center = self._subsample_tokens(job.chunks)
        window_masks = self._sample_windows(token_indices, chunk_indices, is_center, job.seed)
        words = self._words[self._token_ids[token_indices]]

        centers_per_span = shape.span - 2 * shape.radius
        span_count = triton.cdiv(len(words), centers_per_span)
        minibatch_count = span_count * pass_count
        # The padding gives the first and the last minibatch a full span, so the kernels need no bounds checks.
        padding = (shape.radius, span_count * centers_per_span - len(words) + shape.radius)
        return DeviceJob(
            words=torch.nn.functional.pad(words, padding),
            window_masks=torch.nn.functional.pad(window_masks, padding),
            negative_words=self._sample_negatives(minibatch_count * shape.span),
            loss_stats=torch.empty(minibatch_count, 2, device=DEVICE),
        )

    def _subsample_tokens(self, chunks: np.ndarray) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Return each subsampled token's corpus index, its chunk, and whether it is in that chunk or in its margin."""
        margin = CONTEXT_MARGIN * self._window_shape.radius
        starts, stops = np.clip(chunks + np.array([-margin, margin]), 0, len(self._token_ids)).T
        cumulative_lengths = (stops - starts).cumsum()
        token_count = int(cumulative_lengths[-1]) if len(chunks) else 0
        bounds = np.stack([cumulative_lengths, stops - cumulative_lengths, *chunks.T])
        job_offsets, corpus_shifts, chunk_starts, chunk_stops = copy_to_device(bounds)  # in one transfer

        token_indices = torch.arange(token_count, device=DEVICE)
        chunk_indices = torch.searchsorted(job_offsets, token_indices, right=True, out_int32=True)
        token_indices += corpus_shifts[chunk_indices]
        draws = torch.rand(token_count, generator=self._generator, device=DEVICE)
        selected = (draws < self._keep_probabilities[self._token_ids[token_indices]]).nonzero()[:, 0]
        token_indices = token_indices[selected]
        chunk_indices = chunk_indices[selected]
        is_center = (chunk_starts[chunk_indices] <= token_indices) & (token_indices < chunk_stops[chunk_indices])
        return token_indices, chunk_indices, is_center

    def _sample_windows(
        self, token_indices: torch.Tensor, chunk_indices: torch.Tensor, is_center: torch.Tensor, seed: int
    ) -> torch.Tensor:
        """Return the tokens' window masks. No window crosses the boundary of a document or of a chunk's margin."""
        token_count = len(token_indices)
        radius = self._window_shape.radius
        documents = torch.searchsorted(self._document_offsets, token_indices, right=True, out_int32=True)
        boundaries = documents.diff(prepend=documents[:1]) | chunk_indices.diff(prepend=chunk_indices[:1])
        segment_ids = boundaries.bool().cumsum(0, dtype=torch.int32)
        min_radius = 1 if self._window_shape.shrink else radius
        radii = torch.randint(
            min_radius, radius + 1, (token_count,), generator=self._generator, device=DEVICE, dtype=torch.int32
        )
        window_masks = torch.empty(token_count, device=DEVICE, dtype=torch.int32 if 2 * radius < 31 else torch.int64)
        grid = (triton.cdiv(token_count, TOKENS_PER_PROGRAM.value),)
        build_window_masks[grid](
            segment_ids,
            radii * is_center,
            window_masks,
            token_count,
            seed % 2**31,
            self._dropout,
            radius,
            **COMPILER_OPTIONS,
        )
        return window_masks

    def _sample_negatives(self, sample_count: int) -> torch.Tensor:
        draws = torch.rand(sample_count, generator=self._generator, device=DEVICE, dtype=torch.float64)
        return torch.searchsorted(self._negative_cdf, draws, right=True, out_int32=True)
