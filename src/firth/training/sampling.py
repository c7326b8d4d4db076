"""The distributions for subsampling and negative sampling, and the sizes of context windows."""

import numpy as np

from firth.training.settings import MAX_WINDOW_RADIUS, Settings
from firth.utils.errors import FirthError


def compute_keep_probabilities(counts: np.ndarray, settings: Settings) -> np.ndarray:
    """Return, for each word, the probability that subsampling keeps one of its tokens.

    `settings.sample` is a relative frequency if it is below 1, and otherwise an absolute count.
    """
    if not settings.sample:
        return np.ones(len(counts))
    uses_word2vec_formula = settings.subsampling == "word2vec"
    if settings.sample < 1:
        threshold = settings.sample * counts.sum()
    elif uses_word2vec_formula:
        threshold = int(settings.sample * (3 + 5**0.5) / 2)  # gensim scales an absolute count by this factor
    else:
        threshold = settings.sample
    ratio = threshold / np.maximum(counts, 1)
    probabilities = np.sqrt(ratio) + ratio if uses_word2vec_formula else np.sqrt(ratio)
    return np.minimum(1, probabilities)


def compute_negative_sampling_probabilities(counts: np.ndarray, settings: Settings) -> np.ndarray:
    """Return the distribution proportional to `counts ** ns_exponent`. A word with count 0 has probability 0."""
    weights = np.maximum(counts, 1) ** (settings.ns_exponent or 0.0) * (counts > 0)
    return weights / weights.sum()


def compute_window_sizes(offsets: np.ndarray, settings: Settings) -> tuple[int, float]:
    """Return the maximum window radius, and the approximate words per window, for documents with these `offsets`."""
    from firth.corpus.encoded import iter_lengths  # imports Numba, which loading a saved model must not do

    max_length = 0
    mean_length = 0.0  # of the document that contains a random token
    for lengths in iter_lengths(offsets):
        max_length = max(max_length, int(lengths.max()))
        mean_length += np.square(lengths, dtype=float).sum() / offsets[-1]

    assert settings.window is not None
    if settings.window != "all":
        words_per_window = settings.window + 1 if settings.shrink_windows else 2 * settings.window
        return settings.window, min(words_per_window, mean_length)
    if max_length > MAX_WINDOW_RADIUS + 1:
        document_number = np.diff(offsets).argmax() + 1
        raise FirthError(
            f'window="all" pairs every token of a document with every other, so it is limited to '
            f"{MAX_WINDOW_RADIUS + 1:,} tokens, and document {document_number:,} has {max_length:,}. "
            "Set window to an integer."
        )
    return max(1, max_length - 1), mean_length
