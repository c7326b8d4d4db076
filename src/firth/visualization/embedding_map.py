"""The numeric data of one map on the explorer page: 2-D coordinates, clusters and quantized vectors."""

from base64 import b64encode
from typing import TypedDict

import numpy as np

from firth.vectors import Vectors, geometry
from firth.vectors.kmeans import spherical_kmeans
from firth.visualization.projection import compute_tsne

BITS_PER_BASE64_CHARACTER = 6
_NEIGHBOR_COUNT = 12
_MAX_CLUSTERS = 16  # the size of PALETTE in page/map.js
_EXEMPLAR_COUNT = 3


class MapLayout(TypedDict):
    x: list[float]
    y: list[float]
    clusters: list[int]  # the cluster index of each row
    typical: list[list[int]]  # the exemplar rows of each cluster


def compute_map_layout(unit_vectors: np.ndarray) -> MapLayout:
    """Position the rows with t-SNE, and cluster them to color the map."""
    row_count = len(unit_vectors)
    vectors = Vectors(range(row_count), unit_vectors)
    neighbors = vectors.search(topn=min(_NEIGHBOR_COUNT, row_count - 1)).rows
    x, y = compute_tsne(unit_vectors, neighbors).T.astype(np.float64).round(2).tolist()

    # Averaging each row with its neighbors tends to put them in one cluster, so that colors form contiguous regions.
    neighborhood_sums = sum((unit_vectors[column] for column in neighbors.T), unit_vectors)
    smoothed = geometry.normalize_rows(neighborhood_sums)
    cluster_count = min(_MAX_CLUSTERS, round(np.sqrt(row_count / 4)) or 1)
    clusters = spherical_kmeans(smoothed - smoothed.mean(axis=0), cluster_count)

    exemplars = []
    for cluster in range(clusters.max() + 1):
        member_rows = np.flatnonzero(clusters == cluster)
        exemplars.append(_select_exemplars(unit_vectors, member_rows))
    return {"x": x, "y": y, "clusters": clusters.tolist(), "typical": exemplars}


def _select_exemplars(unit_vectors: np.ndarray, member_rows: np.ndarray) -> list[int]:
    """Return the lowest rows among the twelfth of `member_rows` nearest to their centroid.

    Words are sorted by frequency, so the lowest rows are the most recognizable.
    """
    centered = unit_vectors[member_rows] - unit_vectors.mean(axis=0)
    centrality = geometry.normalize_rows(centered) @ centered.mean(axis=0)
    candidate_count = max(_EXEMPLAR_COUNT, len(member_rows) // 12)
    candidates = member_rows[np.argsort(-centrality)[:candidate_count]]
    return np.sort(candidates)[:_EXEMPLAR_COUNT].tolist()


def encode_vectors(unit_vectors: np.ndarray, bits: int) -> str:
    """Quantize each component to `bits` bits, and return the big-endian bit stream in base64.

    Each row is scaled to fill the range. The scale is not stored: `decodeVectors` in page/vectors.js renormalizes.
    """
    row_scales = geometry.replace_zeros(np.abs(unit_vectors).max(axis=1))
    components = (unit_vectors / row_scales[:, None]).ravel()
    zero_point = 1 << (bits - 1)
    chunks = []
    for block in geometry.iter_row_blocks(len(components), 1):
        levels = (np.rint(components[block] * (zero_point - 1)) + zero_point).astype(">u4")
        level_bits = np.unpackbits(levels.view(np.uint8)).reshape(-1, 32)
        chunks.append(np.packbits(level_bits[:, -bits:]).tobytes())
    return b64encode(b"".join(chunks)).decode()
