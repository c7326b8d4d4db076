"""Selects the example analogy that the explorer page suggests. The model must be able to solve it."""

import numpy as np

from firth.vectors import geometry

_WELL_KNOWN_ANALOGIES = [("man", "king", "woman", "queen"), ("france", "paris", "italy", "rome")]
_MAX_CANDIDATES = 1_000  # the most frequent words
_MIN_WORD_LENGTH = 4  # shorter words are mostly pronouns and numerals, which make uninformative examples


def find_example_analogy(keys: list[str], unit_vectors: np.ndarray) -> list[int] | None:
    """Return the rows of a, b and c in "a is to b as c is to ?", or None if the vocabulary is too small."""
    return _find_well_known_analogy(keys, unit_vectors) or _find_parallel_pairs(keys, unit_vectors)


def _find_well_known_analogy(keys: list[str], unit_vectors: np.ndarray) -> list[int] | None:
    for words in _WELL_KNOWN_ANALOGIES:
        if all(word in keys for word in words):
            a, b, c, expected_row = map(keys.index, words)
            scores = unit_vectors @ (unit_vectors[b] - unit_vectors[a] + unit_vectors[c])
            scores[[a, b, c]] = -np.inf
            if scores.argmax() == expected_row:
                return [a, b, c]
    return None


def _find_parallel_pairs(keys: list[str], unit_vectors: np.ndarray) -> list[int] | None:
    """Pair each candidate with its nearest neighbor, and select the two disjoint pairs with the most similar offset."""
    word_rows = [row for row, key in enumerate(keys) if key.isalpha() and len(key) >= _MIN_WORD_LENGTH]
    keys_are_words = 4 * len(word_rows) > len(keys)  # as opposed to item IDs
    rows = np.array(word_rows if keys_are_words else range(len(keys)))[:_MAX_CANDIDATES]
    if len(rows) < 4:
        return None
    candidates = unit_vectors[rows]
    cosines = candidates @ candidates.T
    np.fill_diagonal(cosines, -np.inf)
    nearest = cosines.argmax(axis=1)
    offsets = geometry.normalize_rows(candidates[nearest] - candidates)

    # Some offsets are parallel coincidentally, so add 1 where both pairs append the same suffix, as plurals do.
    pairs = zip(rows, rows[nearest], strict=True)
    suffixes = np.array([_get_added_suffix(keys[row], keys[neighbor_row]) for row, neighbor_row in pairs])
    has_same_suffix = (suffixes[:, None] == suffixes) & (suffixes != "")
    scores = offsets @ offsets.T + has_same_suffix

    indices = np.arange(len(rows))
    has_common_word = (nearest[:, None] == nearest) | (nearest[:, None] == indices) | (indices[:, None] == nearest)
    scores[has_common_word] = -np.inf
    a, c = divmod(int(scores.argmax()), len(rows))
    return None if has_common_word[a, c] else rows[[a, nearest[a], c]].tolist()


def _get_added_suffix(stem: str, word: str) -> str:
    return word.removeprefix(stem) if word.startswith(stem) else ""
