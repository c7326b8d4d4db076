"""Random initialization of weights."""

import numpy as np
from numba import float32, uint64

from firth.jit import jit_entry
from firth.jit.random import random_pair


@jit_entry
def fill_uniformly(rows: np.ndarray, first: int, stop: int, seed: int, bound: float) -> None:
    """Fill rows[first:stop] uniformly in [-bound, bound]. Each value depends only on `seed` and its index."""
    width = rows.shape[1]
    scale = float32(bound / 2**31)
    for row in range(first, stop):
        for column in range(0, width, 2):
            even_bits, odd_bits = random_pair(seed, row * width + column)
            rows[uint64(row), uint64(min(column + 1, width - 1))] = float32(odd_bits - 2**31) * scale
            rows[uint64(row), uint64(column)] = float32(even_bits - 2**31) * scale
