"""Ranking words by their cosine distance between two aligned models.

A rare word's vector has high variance, so raw distances would rank the rarest words first. Each distance is therefore
standardized against those of words with a similar frequency.
"""

import numpy as np

from firth.analysis.alignment import find_shared_rows, fit_rotation
from firth.analysis.change import Change
from firth.utils.errors import FirthError, UnknownKeyError
from firth.utils.messages import log_info
from firth.vectors import Key, Vectors, geometry
from firth.vectors.inputs import to_vectors

_BAND_COUNT = 40  # overlapping bands of frequency ranks
_MIN_BAND_SIZE = 100  # words
_MIN_DEVIATION = 0.02  # keeps a negligible distance from scoring high when the models are nearly identical
_MAD_TO_STANDARD_DEVIATION = 1.4826  # converts the median absolute deviation of a normal distribution


def rank_changes(
    first_model: object,
    second_model: object,
    topn: int | None,
    words: list[Key] | None,
    min_count: int,
    neighbor_count: int,
) -> list[Change]:
    """Return `words`, or else the `topn` shared words that occur `min_count` times, by descending score."""
    first = to_vectors(first_model)
    second = to_vectors(second_model)
    # The per-word arrays below are indexed like these two.
    first_rows, second_rows = find_shared_rows([first, second])
    is_frequent_in_first = _mask_frequent(first, min_count)
    is_frequent_in_second = _mask_frequent(second, min_count)
    if words is None:
        candidates = np.flatnonzero(is_frequent_in_first[first_rows] & is_frequent_in_second[second_rows])
        if not len(candidates):
            raise FirthError(f"No word occurs {min_count:,} times in both models. Lower min_count, or give more text.")
    else:
        candidates = _find_shared_indices(first, second, first_rows, words)

    rarities = np.logaddexp(_compute_rarities(first)[first_rows], _compute_rarities(second)[second_rows])
    distances = _compute_distances(_center_rows(first, first_rows), _center_rows(second, second_rows))
    baselines, deviations = _fit_baseline(distances, rarities)
    scores = (distances - baselines) / deviations
    selected = candidates[np.argsort(-scores[candidates], kind="stable")]
    if words is None:
        selected = selected[:topn]

    log_info("Two models give a ranking, but no variance estimate. For a significance test, compare their corpora.")
    keys = [first.index_to_key[row] for row in first_rows[selected]]
    first_neighbors = _find_neighbors(first, keys, neighbor_count, is_frequent_in_first)
    second_neighbors = _find_neighbors(second, keys, neighbor_count, is_frequent_in_second)
    return [
        Change(
            key=keys[rank],
            score=float(scores[index]),
            distance=float(distances[index]),
            usual=float(baselines[index]),
            counts=(_get_count(first, first_rows[index]), _get_count(second, second_rows[index])),
            neighbors=(first_neighbors[rank], second_neighbors[rank]),
        )
        for rank, index in enumerate(selected)
    ]


def _mask_frequent(vectors: Vectors, min_count: int) -> np.ndarray:
    return np.ones(len(vectors), bool) if vectors.counts is None else vectors.counts >= min_count


def _compute_rarities(vectors: Vectors) -> np.ndarray:
    """Return log(1 / count) per row, a proxy for log variance. Without counts, Zipf's law gives count ∝ 1 / rank."""
    if vectors.counts is None:
        return np.log1p(np.arange(len(vectors)))
    return -np.log(np.maximum(vectors.counts, 1.0))


def _center_rows(vectors: Vectors, rows: np.ndarray) -> np.ndarray:
    """Return the mean-centered unit vectors of `rows`. The mean direction encodes frequency rather than meaning."""
    unit_vectors = vectors.get_unit_vectors(rows)
    return geometry.normalize_rows(unit_vectors - unit_vectors.mean(axis=0))


def _compute_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the row-wise cosine distances of two matrices of unit vectors, after Procrustes alignment."""
    aligned = second @ fit_rotation(second, first)
    return np.maximum(1 - np.vecdot(first, aligned), 0)


def _fit_baseline(distances: np.ndarray, rarities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the typical distance and its standard deviation at each word's rarity. Medians ignore real changes."""
    order = np.argsort(rarities, kind="stable")
    # Band sizes grow geometrically with rank, because counts follow a power law.
    bands = []
    for stop in np.geomspace(_MIN_BAND_SIZE, max(_MIN_BAND_SIZE, len(order)), _BAND_COUNT):
        start = max(0, min(int(stop / 1.5), int(stop) - _MIN_BAND_SIZE))
        bands.append(order[start : round(stop)])
    band_rarities = [np.median(rarities[band]) for band in bands]
    band_distances = np.array([np.median(distances[band]) for band in bands])
    baselines = np.interp(rarities, band_rarities, band_distances)
    band_deviations = [np.median(np.abs(distances[band] - baselines[band])) for band in bands]
    deviations = _MAD_TO_STANDARD_DEVIATION * np.interp(rarities, band_rarities, band_deviations)
    return baselines, np.maximum(deviations, _MIN_DEVIATION)


def _find_shared_indices(first: Vectors, second: Vectors, first_rows: np.ndarray, words: list[Key]) -> np.ndarray:
    """Return the distinct indices of `words` in `first_rows`. A word that the models do not share raises."""
    row_to_index = {row: index for index, row in enumerate(first_rows.tolist())}
    indices = []
    for word in words:
        for name, vectors in (("first", first), ("second", second)):
            try:
                vectors.get_row(word)
            except UnknownKeyError as error:
                raise UnknownKeyError(f"In the {name} model, {error}") from None
        index = row_to_index.get(first.get_row(word))
        if index is None:
            raise FirthError(f"{word!r} cannot be compared: one model has a zero vector for it, or another spelling.")
        indices.append(index)
    return np.unique(np.array(indices, np.int64))


def _get_count(vectors: Vectors, row: int) -> float | None:
    return None if vectors.counts is None else vectors.counts[row].item()


def _find_neighbors(vectors: Vectors, keys: list[Key], topn: int, is_allowed: np.ndarray) -> list[list[Key]]:
    if not topn:
        return [[] for _ in keys]
    allowed_keys = [vectors.index_to_key[row] for row in np.flatnonzero(is_allowed)]
    rankings = vectors.iter_neighbors(keys, topn, allow=allowed_keys)
    return [[key for key, _ in ranking] for ranking in rankings]
