import numpy as np
import pytest

from firth import Vectors


@pytest.fixture(scope="session")
def simulate_model():
    """Return a factory of noisy estimates of 3,000 fixed vectors: randomly rotated, with variance ∝ 1 / count."""
    counts = 200_000 // np.arange(10, 3010)
    true_vectors = np.random.default_rng(0).normal(size=(len(counts), 24))

    def simulate(seed, keys=None):
        rng = np.random.default_rng(seed)
        noise = rng.normal(size=true_vectors.shape) * 12 / np.sqrt(counts)[:, None]
        rotation, _ = np.linalg.qr(rng.normal(size=(24, 24)))
        keys = keys or [f"word{row}" for row in range(len(counts))]
        return Vectors(keys, (true_vectors + noise) @ rotation, counts=counts)

    return simulate
