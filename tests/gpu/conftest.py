"""These tests run on the GPU if there is one, and otherwise in Triton's simulator.

The simulator takes about 0.3 s for a minibatch, so their corpora are tiny.
"""

import os
from importlib.util import find_spec

import pytest

if find_spec("torch") and find_spec("triton"):
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"


@pytest.fixture(autouse=True)
def single_chunk(monkeypatch):
    """Keep a tiny corpus in one chunk: the margins of every further chunk would repeat all of it."""
    monkeypatch.setattr("firth.training.schedule.MIN_CHUNKS_PER_JOB", 1)
