"""Spearman's rank correlation, and its confidence interval."""

import math

import numpy as np

_Z_95 = 1.959964


def compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return 1-based ranks. Tied values get the mean of their ranks."""
    _, tie_groups, group_sizes = np.unique(values, return_inverse=True, return_counts=True)
    mean_ranks = np.cumsum(group_sizes) - (group_sizes - 1) / 2
    return mean_ranks[tie_groups]


def compute_spearman(x: np.ndarray, y: np.ndarray) -> float:
    """`x` and `y` must each hold at least two distinct values."""
    return float(np.corrcoef(compute_ranks(x), compute_ranks(y))[0, 1])


def compute_confidence_interval(rho: float, sample_size: int) -> tuple[float, float]:
    """Return 95% bounds by Fisher's transformation, with Bonett and Wright's variance (1 + ρ²/2) / (n - 3)."""
    if sample_size <= 3:
        return -1.0, 1.0
    standard_error = math.sqrt((1 + rho**2 / 2) / (sample_size - 3))
    shift = math.tanh(_Z_95 * standard_error)
    # tanh(atanh(ρ) ∓ z · standard_error) by the addition formula, which is also defined at ρ = ±1
    return (rho - shift) / (1 - rho * shift), (rho + shift) / (1 + rho * shift)
