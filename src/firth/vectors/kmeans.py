"""Spherical k-means: clustering by cosine similarity, with centers on the unit sphere."""

import numpy as np

from firth.vectors import geometry

_MAX_ITERATIONS = 50


def spherical_kmeans(rows: np.ndarray, cluster_count: int, seed: int = 0, starts: int = 1) -> np.ndarray:
    """Return each row's label from the best of `starts` initializations. Labels are consecutive from 0."""
    rng = np.random.default_rng(seed)
    runs = (_run_lloyd(rows, _initialize_centers(rows, cluster_count, rng)) for _ in range(starts))
    _, labels = max(runs, key=lambda run: run[0])
    return np.unique(labels, return_inverse=True)[1]


def sum_by_cluster(rows: np.ndarray, labels: np.ndarray, cluster_count: int) -> np.ndarray:
    """Return a matrix whose row i is the sum of the rows with label i."""
    order = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels, minlength=cluster_count)
    return np.array([rows[members].sum(axis=0) for members in np.split(order, sizes.cumsum()[:-1])])


def _initialize_centers(rows: np.ndarray, cluster_count: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++: sample each center in proportion to its cosine distance from the nearest previous center."""
    unit_vectors = geometry.normalize_rows(rows)
    distances = np.full(len(rows), 2.0)
    centers = []
    for _ in range(cluster_count):
        center = unit_vectors[rng.choice(len(rows), p=distances / distances.sum())]
        centers.append(center)
        distances = np.minimum(distances, np.maximum(1 - unit_vectors @ center, 1e-12))
    return np.array(centers)


def _run_lloyd(rows: np.ndarray, centers: np.ndarray) -> tuple[float, np.ndarray]:
    """Iterate until no label changes. Return the sum of each row's dot product with its center, and the labels."""
    labels = np.full(len(rows), -1)
    for _ in range(_MAX_ITERATIONS):
        previous_labels = labels
        blocks = geometry.iter_row_blocks(len(rows), len(centers))
        labels = np.concatenate([(rows[block] @ centers.T).argmax(axis=1) for block in blocks])
        sums = sum_by_cluster(rows, labels, len(centers))
        centers = geometry.normalize_rows(sums)
        if np.array_equal(previous_labels, labels):
            break
    return float(geometry.compute_norms(sums).sum()), labels
