"""Word Mover's Distance (Kusner et al. 2015): the optimal transport cost between the word vectors of two texts."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np

from firth.readers.arrays import to_token_list
from firth.utils.errors import FirthError, import_optional
from firth.utils.keys import Key
from firth.utils.messages import format_list, log_warning
from firth.vectors.lookup import Lookup

_MAX_DISTINCT_WORDS = 5_000  # per text; the solver's time is cubic in this number
_MAX_ITERATIONS = 10**9  # POT's default would stop before the optimum for a long text


def compute_word_movers_distance(vectors: Lookup, text1: str | Iterable[Key], text2: str | Iterable[Key]) -> float:
    solve_transport = import_optional("ot", "wmd").emd2
    points1, masses1 = _compute_word_distribution(vectors, text1)
    points2, masses2 = _compute_word_distribution(vectors, text2)
    if not (len(points1) and len(points2)):
        return math.inf
    squared = np.square(points1).sum(axis=1)[:, None] + np.square(points2).sum(axis=1) - 2 * points1 @ points2.T
    distances = np.sqrt(np.where(squared > 1e-12, squared, 0))
    return float(solve_transport(masses1, masses2, distances, numItermax=_MAX_ITERATIONS))


def _compute_word_distribution(vectors: Lookup, text: str | Iterable[Key]) -> tuple[np.ndarray, np.ndarray]:
    """Return the unit vector and the relative frequency of each distinct word that has a vector."""
    tokens = (vectors.tokenizer or str.split)(text) if isinstance(text, str) else to_token_list(text)
    counts = Counter(tokens)
    if len(counts) > _MAX_DISTINCT_WORDS:
        raise FirthError(
            f"Word Mover's Distance takes texts of up to {_MAX_DISTINCT_WORDS:,} distinct words, not {len(counts):,}."
        )
    matrix = vectors.gather(list(counts), skip_unknown=True).matrix.astype(np.float64)
    norms = np.linalg.norm(matrix, axis=1)
    if unknown_words := [word for word, norm in zip(counts, norms, strict=True) if not norm]:
        log_warning(f"These words have no vector, and are ignored: {format_list(unknown_words)}.")
    has_vector = norms > 0
    weights = np.array(list(counts.values()), np.float64)[has_vector]
    return matrix[has_vector] / norms[has_vector, None], weights / weights.sum()
