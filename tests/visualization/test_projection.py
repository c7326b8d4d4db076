import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firth.visualization.projection import compute_attraction, compute_pca, compute_repulsion


def make_random_points(seed, point_count, scale):
    return (np.random.default_rng(seed).normal(0, scale, (point_count, 2)) @ [1, 1j]).astype(np.complex64)


def compute_pairwise_distances(points):
    return np.linalg.norm(points[:, None] - points, axis=2)


@given(st.integers(0, 99), st.integers(3, 60))
def test_attraction_matches_dense_reference(seed, point_count):
    points = make_random_points(seed, point_count, 5)
    rank_weights = np.array([0.7, 0.3], np.float32)
    neighbors = np.random.default_rng(seed).integers(point_count, size=(point_count, 2))
    affinities = np.zeros((point_count, point_count))
    np.add.at(affinities, (np.arange(point_count)[:, None], neighbors), np.tile(rank_weights, (point_count, 1)))
    offsets = points.astype(complex) - points[:, None]
    expected = ((affinities + affinities.T) / 2 * offsets / (1 + abs(offsets) ** 2)).sum(axis=1)
    np.testing.assert_allclose(compute_attraction(points, neighbors, rank_weights), expected, atol=1e-5)


@pytest.mark.parametrize(("point_count", "scale"), [(20, 8), (400, 4), (1000, 20)])
def test_repulsion_approximates_exact_sum(point_count, scale):
    points = make_random_points(0, point_count, scale)
    offsets = points[:, None] - points.astype(complex)
    q = 1 / (1 + abs(offsets) ** 2)
    expected = (q**2 * offsets).sum(axis=1) / (q.sum() - point_count)
    assert np.linalg.norm(compute_repulsion(points) - expected) < 0.25 * np.linalg.norm(expected)


def test_pca_preserves_distances_of_planar_points():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(30, 2))
    basis, _ = np.linalg.qr(rng.normal(size=(9, 2)))
    projected = compute_pca(points @ basis.T + 3)
    np.testing.assert_allclose(compute_pairwise_distances(projected), compute_pairwise_distances(points), atol=1e-9)
