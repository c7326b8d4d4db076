"""The backend that trains on a GPU: it opens the device, checks its memory, and sizes the jobs."""

import math
from subprocess import CalledProcessError

import numpy as np
import torch
import triton

from firth.kernels.weights import WeightLayout, allocate_weights, check_memory
from firth.training.backend import WorkPlan
from firth.training.executors.base import Executor
from firth.training.gpu.executor import CudaExecutor
from firth.training.gpu.memory import IS_SIMULATED, check_free_memory
from firth.training.gpu.sampler import PEAK_BYTES_PER_TOKEN
from firth.training.gpu.support import CPU_ADVICE, check_supported
from firth.training.history import RunState
from firth.training.local import LocalBackend
from firth.training.objectives.objective import Objective
from firth.training.schedule import compute_chunk_offsets
from firth.training.settings import MAX_WORKERS, Settings
from firth.utils import resources
from firth.utils.errors import FirthError
from firth.utils.messages import log_info, log_warning

JOB_TOKENS = 4_000_000  # the GPU is idle while the sampling of a job starts, so jobs are long
CHUNK_TOKENS = 4096  # long, because the margins of a chunk occupy minibatches too
MIN_COMPUTE_CAPABILITY = (8, 0)  # the oldest that the tests compile the kernels for


class CudaBackend(LocalBackend):
    device = "cuda"

    def __init__(self) -> None:
        if IS_SIMULATED:
            log_warning("TRITON_INTERPRET is set, so Triton simulates the GPU on the CPU, which is very slow.")
        else:
            _check_device()
            log_info(f"Training on {torch.cuda.get_device_name()}.")

    def check_capacity(self, layout: WeightLayout) -> None:
        check_free_memory(_compute_model_bytes(layout))

    def plan_work(self, settings: Settings, lockstep: bool) -> WorkPlan:
        """The workers are the CPU threads that initialize and postprocess the weights."""
        workers = settings.workers if settings.workers > 0 else min(resources.get_core_count(), MAX_WORKERS)
        return WorkPlan(workers, math.ceil(len(self.context.corpus.ids) / JOB_TOKENS))

    def allocate_weights(self, objective: Objective, lockstep: bool) -> np.ndarray:
        check_supported(objective.settings)  # the kernels would ignore an unsupported value that `defaults` chose
        row_count, stride = objective.layout.shape
        check_memory(4 * row_count * stride)
        text = self.context.corpus
        corpus_bytes = 4 * len(text.ids) + 8 * len(text.offsets) + 8 * len(text.subsampling_table)
        sampling_bytes = PEAK_BYTES_PER_TOKEN * min(len(text.ids), JOB_TOKENS)
        check_free_memory(_compute_model_bytes(objective.layout), corpus_bytes + sampling_bytes)
        return allocate_weights(row_count, stride)

    def _partition_corpus(self, settings: Settings, state: RunState) -> tuple[np.ndarray, int]:
        token_count = len(self.context.corpus.ids)
        return compute_chunk_offsets(token_count, token_count // state.rounds, None, CHUNK_TOKENS), 1

    def _create_executor(self, objective: Objective, weights: np.ndarray, state: RunState) -> Executor:
        return CudaExecutor(self.context, weights, objective)

    def close(self) -> None:
        super().close()
        torch.cuda.empty_cache()


def _compute_model_bytes(layout: WeightLayout) -> int:
    """Count a float32 and an int32 for each weight, and again for each row: see DeviceWeights."""
    row_count, stride = layout.shape
    return 8 * row_count * (stride + 1)


def _check_device() -> None:
    if not torch.cuda.is_available():
        cause = "PyTorch finds none" if torch.version.cuda else f"PyTorch {torch.__version__} is a build without CUDA"
        raise FirthError(f'device="cuda" needs an NVIDIA GPU, and {cause}. Without one, {CPU_ADVICE}.')
    if not torch.version.cuda:
        raise FirthError(f'device="cuda" needs an NVIDIA GPU, not {torch.cuda.get_device_name()}: {CPU_ADVICE}.')
    capability = torch.cuda.get_device_capability()
    if capability < MIN_COMPUTE_CAPABILITY:
        raise FirthError(
            f'device="cuda" needs compute capability {MIN_COMPUTE_CAPABILITY[0]}.{MIN_COMPUTE_CAPABILITY[1]} or later, '
            f"and {torch.cuda.get_device_name()} has {capability[0]}.{capability[1]}: {CPU_ADVICE}."
        )
    try:
        triton.runtime.driver.active.get_current_target()
    except (RuntimeError, CalledProcessError) as error:
        raise FirthError(f"Triton cannot start. It needs a C compiler and Python's headers: {error}") from error
