"""The arithmetic and the constants are those that were measured on hardware.

`seeded_weights.safetensors` was written in the simulator by the kernels of that measurement. Replace it, or any value
here, only together with a new run of benchmarks/gpu.py on a GPU.
"""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from firth import Word2Vec
from firth.kernels.windows import WindowShape

pytest.importorskip("torch")
pytest.importorskip("triton")

from firth.training.gpu import backend, executor, memory, sampler
from firth.training.gpu.kernels import config, positional, weights, windows

CORPUS = [
    [(document + index * index) % 23 % (3 + index % 17) for index in range(length)]
    for document, length in enumerate((70, 1, 2, 45, 9))
]
SETTINGS = {"vector_size": 40, "min_count": 1, "sample": 0.03, "ns_exponent": 0.75, "epochs": 1, "seed": 7}
SETTINGS |= {"alpha": 0.2, "min_alpha": 0.05, "workers": 1, "device": "cuda"}
ARCHITECTURES = {
    "skipgram": {"window": 5, "negative": 20},
    "cbow": {"window": 16, "negative": 5},
    "positional": {"window": 3, "negative": 12, "dropout": 0.2, "position_rate": 0.1, "blend": 0},
}


@pytest.mark.skipif(not memory.IS_SIMULATED, reason="a GPU has another random number generator: set TRITON_INTERPRET=1")
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_seeded_run_matches_stored_weights(architecture, monkeypatch):
    monkeypatch.setattr(executor, "MIN_BATCHES_PER_RUN", 3)  # so that a batch has several minibatches
    model = Word2Vec(CORPUS, architecture=architecture, **SETTINGS, **ARCHITECTURES[architecture])
    actual = {"vectors": model.wv.vectors, "contexts": model.cv.vectors, **model.state.arrays}
    actual["losses"] = [epoch.loss for epoch in model.history]
    expected = load_file(Path(__file__).with_name("seeded_weights.safetensors"))
    for name, values in actual.items():
        # The simulator computes with NumPy, whose rounding depends on the processor.
        np.testing.assert_allclose(values, expected[f"{architecture}.{name}"], rtol=1e-6, atol=5e-6, err_msg=name)


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        (config, "MIN_CENTERS", 16),
        (config, "APPLY_BLOCK_SIZE", 2048),
        (config, "TRAIN_OPTIONS", {"num_warps": 4, "enable_fp_fusion": True, "num_stages": 2}),
        (config, "COMPILER_OPTIONS", {"num_warps": 4, "enable_fp_fusion": True}),
        (executor, "MAX_NEGATIVE_WEIGHT", 3),
        (executor, "MAX_UPDATE_NORM", 1.0),
        (backend, "JOB_TOKENS", 4_000_000),
        (backend, "CHUNK_TOKENS", 4096),
        (positional, "POSITION_NORM_SCALE", 1 / 32),
        (sampler, "CONTEXT_MARGIN", 8),
        (weights, "CHUNK_COLUMNS", 32),
        (weights, "DELTA_RESOLUTION", 2**-17),
        (weights, "NORM_RESOLUTION", 2**-8),
        (windows, "TOKENS_PER_PROGRAM", 1024),
    ],
)
def test_constant_has_its_measured_value(module, name, expected):
    """A tiny corpus does not exercise all of these."""
    assert getattr(module, name) == expected


@pytest.mark.parametrize(
    ("subsampled_tokens", "max_frequency", "batch_tokens"),
    [(1e9, 0.001, 65_536), (4e7, 0.001, 20_000), (1e9, 0.1, 10_000), (100, 0.1, 22)],
)
def test_batch_size_follows_its_limits(subsampled_tokens, max_frequency, batch_tokens):
    shape = config.compute_kernel_shape("skipgram", stride=112, radius=5)
    assert executor.compute_batch_size(subsampled_tokens, max_frequency, shape) == round(batch_tokens / 22)


@pytest.mark.parametrize(
    ("architecture", "shrink", "expected"), [("skipgram", True, 2), ("skipgram", False, 4), ("cbow", False, 1)]
)
def test_pass_count_follows_pairs_per_token(architecture, shrink, expected):
    assert executor.compute_pass_count(architecture, 30, WindowShape(5, shrink), span=32) == expected
