"""Clusters document vectors, and describes each cluster by its nearest words."""

from typing import NamedTuple

import numpy as np

from firth.utils.errors import FirthError
from firth.utils.validation import validate_int
from firth.vectors import Key, Vectors
from firth.vectors.kmeans import spherical_kmeans, sum_by_cluster
from firth.vectors.queries import Ranking

MAX_CLUSTERS = 10_000


class Cluster(NamedTuple):
    members: list[Key]
    """The ids of its documents."""
    words: Ranking
    """The words nearest to the difference between its centroid and the mean of all documents."""
    documents: Ranking
    """The members nearest to its centroid."""


def cluster_documents(documents: Vectors, words: Vectors, count: int, topn: int, seed: int) -> list[Cluster]:
    """Return `count` clusters of the nonzero `documents`, largest first."""
    rows = np.flatnonzero(documents.norms > 0)
    max_count = min(len(rows), MAX_CLUSTERS)
    if not 1 <= validate_int(count, "count") <= max_count:
        raise FirthError(f"The number of clusters must be from 1 to {max_count:,}, not {count:,}.")
    unit_vectors = documents.get_unit_vectors(rows)
    labels = spherical_kmeans(unit_vectors, count, validate_int(seed, "seed"), starts=3)
    sizes = np.bincount(labels)
    centroids = sum_by_cluster(unit_vectors, labels, len(sizes)) / sizes[:, None]
    # Subtracting the mean leaves what distinguishes a cluster. For a single cluster it would leave zero.
    directions = centroids - unit_vectors.mean(axis=0) if len(sizes) > 1 else centroids
    # A rare word lies close to the few documents that contain it, but does not describe a cluster.
    frequent_word_count = max(min(len(words), 1_000), len(words) // 5)
    nearest_words = words.neighbors(directions, topn, restrict_vocab=frequent_word_count)
    clusters = []
    for label in np.argsort(-sizes, kind="stable").tolist():
        members = [documents.index_to_key[row] for row in rows[labels == label].tolist()]
        nearest_members = documents.subset(members).similar_by_vector(centroids[label], topn)
        clusters.append(Cluster(members, nearest_words[label], nearest_members))
    return clusters
