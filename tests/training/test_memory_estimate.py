"""The memory check before training."""

import tracemalloc

import numpy as np
import pytest

from firth import Corpus, FirthError, Spherical
from firth.kernels import weights
from firth.training.objectives.document_list import estimate_document_bytes
from firth.utils import resources


def test_memory_estimate_covers_many_short_documents(monkeypatch):
    corpus = Corpus(np.random.default_rng(0).integers(500, size=(100_000, 3)))
    estimates = []
    Spherical(corpus.take(range(100)), epochs=1)
    monkeypatch.setattr("firth.training.local.check_memory", estimates.append)
    tracemalloc.start()  # it traces every allocation except the weights
    Spherical(corpus, epochs=1, workers=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert estimates[0] > 100_000 * (448 + estimate_document_bytes(False))
    assert peak < 100_000 * estimate_document_bytes(False) + 20e6  # a copy of the vectors alone would be 40 MB
    monkeypatch.setattr(resources, "get_memory_limit", lambda: estimates[0] - 1)
    with pytest.raises(FirthError, match="GB of memory"):
        weights.check_memory(estimates[0])
