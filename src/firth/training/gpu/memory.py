"""Device memory. Triton's simulator, which the tests use on a machine without a GPU, works on host memory."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
import triton
from numpy.typing import DTypeLike

from firth.training.gpu.support import CPU_ADVICE
from firth.utils import resources
from firth.utils.errors import FirthError

IS_SIMULATED = triton.knobs.runtime.interpret
DEVICE = "cpu" if IS_SIMULATED else "cuda"
_MEMORY_ADVICE = f"Lower vector_size or max_vocabulary, raise min_count, or {CPU_ADVICE}."


def copy_to_device(array: np.ndarray, dtype: DTypeLike | None = None) -> torch.Tensor:
    return torch.tensor(np.asarray(array, dtype), device=DEVICE)


def get_free_bytes() -> int:
    if IS_SIMULATED:
        return resources.get_memory_limit()
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]


def check_free_memory(model_bytes: int, corpus_bytes: int = 0) -> None:
    free_bytes = get_free_bytes()
    if model_bytes + corpus_bytes <= free_bytes:
        return
    requirement = f"{model_bytes / 1e9:,.3g} GB for the model"
    if corpus_bytes:
        requirement += f" and {corpus_bytes / 1e9:,.3g} GB for the corpus"
    raise FirthError(f"The GPU has {free_bytes / 1e9:,.3g} GB free, and this run needs {requirement}. {_MEMORY_ADVICE}")


@contextmanager
def translate_memory_errors() -> Iterator[None]:
    """Raise FirthError for a failed allocation: another process can take memory after `check_free_memory`."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise FirthError(f"The GPU ran out of memory. {_MEMORY_ADVICE}") from error
