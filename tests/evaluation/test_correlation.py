import numpy as np
import pytest

from firth.evaluation.correlation import compute_confidence_interval, compute_ranks, compute_spearman


def test_ties_get_mean_rank():
    assert compute_ranks(np.array([5, 1, 5, 9, 5])).tolist() == [3, 1, 3, 5, 3]


def test_spearman_depends_only_on_ranks():
    assert compute_spearman(np.array([1, 2, 3, 4]), np.array([10, 30, 20, 900])) == pytest.approx(0.8)


def test_confidence_interval_has_95_percent_coverage():
    samples = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], (1500, 100))
    true_rho = 6 / np.pi * np.arcsin(0.7 / 2)
    intervals = [compute_confidence_interval(compute_spearman(*sample.T), 100) for sample in samples]
    assert 0.93 < np.mean([low < true_rho < high for low, high in intervals]) < 0.97


@pytest.mark.parametrize(("rho", "sample_size", "expected"), [(1.0, 10, (1, 1)), (0.5, 3, (-1, 1))])
def test_confidence_interval_edge_cases(rho, sample_size, expected):
    assert compute_confidence_interval(rho, sample_size) == expected
