import numpy as np
import pytest

from firth.vectors import Vectors


@pytest.fixture
def words():
    """300 random 12-dimensional vectors with varied norms and descending counts."""
    random = np.random.default_rng(0)
    matrix = random.standard_normal((300, 12)) * random.uniform(0.1, 10, (300, 1))
    return Vectors([f"w{row}" for row in range(300)], matrix, counts=np.arange(300, 0, -1))
