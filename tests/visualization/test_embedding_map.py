from base64 import b64decode

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firth import Vectors
from firth.visualization.embedding_map import compute_map_layout, encode_vectors


@pytest.fixture(scope="module")
def layout(vectors):
    return compute_map_layout(vectors.get_normed_vectors())


@pytest.fixture(scope="module")
def nearest_on_map(layout):
    points = np.array(layout["x"]) + 1j * np.array(layout["y"])
    return np.argsort(abs(points[:, None] - points))[:, 1]


def test_layout_preserves_true_clusters(nearest_on_map):
    true_clusters = np.arange(400) // 50
    accuracy = (true_clusters[nearest_on_map] == true_clusters).mean()
    control_accuracy = (np.random.default_rng(0).permutation(true_clusters) == true_clusters).mean()
    assert accuracy > 0.98
    assert accuracy - control_accuracy > 0.8


def test_clusters_are_contiguous_on_map(layout, nearest_on_map):
    clusters = np.array(layout["clusters"])
    accuracy = (clusters[nearest_on_map] == clusters).mean()
    control_accuracy = (np.random.default_rng(0).permutation(clusters) == clusters).mean()
    assert accuracy > 0.9
    assert accuracy - control_accuracy > 0.6


def test_exemplars_belong_to_their_cluster(layout):
    assert len(layout["typical"]) >= 6
    for cluster, rows in enumerate(layout["typical"]):
        assert all(layout["clusters"][row] == cluster for row in rows)


def test_layout_is_deterministic(vectors, layout):
    assert compute_map_layout(vectors.get_normed_vectors()) == layout


@pytest.mark.parametrize("matrix", [[[1.0]], [[1.0], [-1.0]], np.eye(3), np.ones((40, 5))])
def test_degenerate_vectors_get_bounded_coordinates(matrix):
    layout = compute_map_layout(Vectors(range(len(matrix)), matrix).get_normed_vectors())
    assert np.abs([layout["x"], layout["y"]]).max() < 100


@given(st.integers(10, 24))
def test_encode_vectors_preserves_directions(vectors, bits):
    unit_vectors = vectors.get_normed_vectors()[:7]
    encoded_bytes = np.frombuffer(b64decode(encode_vectors(unit_vectors, bits)), np.uint8)
    component_bits = np.unpackbits(encoded_bytes)[: unit_vectors.size * bits].reshape(*unit_vectors.shape, bits)
    decoded = component_bits @ 2.0 ** np.arange(bits)[::-1] - 2 ** (bits - 1)
    decoded /= np.linalg.norm(decoded, axis=1, keepdims=True)
    np.testing.assert_allclose(decoded, unit_vectors, atol=2.0**-bits + 1e-7)
