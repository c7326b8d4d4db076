"""Predicts the next item after a history of items.

Negative sampling makes c·w approach log P(c | w) - log P_noise(c). So candidates are ranked by c·h + log P_noise(c),
where h is the mean of the history's vectors, with weights that decay exponentially with age.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from firth.readers.arrays import is_missing, iter_values, to_token_list
from firth.training.model_state import ModelState
from firth.training.sampling import compute_negative_sampling_probabilities
from firth.training.settings import Word2VecSettings
from firth.utils.errors import FirthError
from firth.utils.keys import Key, is_key
from firth.utils.messages import format_list, log_warning
from firth.utils.ragged import RaggedArray
from firth.utils.validation import validate_float
from firth.vectors import Vectors, geometry
from firth.vectors.filters import Filters
from firth.vectors.index import MissingKeyError
from firth.vectors.search import Matches

RECENCY = 0.3  # the default decay per item. 0.3 was best for shopping baskets, and 0.7 for films
# The context vector c is a noisy estimate. Two more terms raise the hit rate on shopping baskets by half a point:
SIMILARITY_WEIGHT = 3  # for the cosine of a candidate's word vector with h
LOG_COUNT_WEIGHT = 0.15  # for the logarithm of a candidate's count
_MIN_ITEM_WEIGHT = 1e-4  # older items of a history are ignored


class _Scorer(NamedTuple):
    """A candidate's score is the dot product of its row in `candidates` with h, plus its bias."""

    candidates: Vectors
    biases: np.ndarray


_scorers: WeakKeyDictionary[Vectors, _Scorer] = WeakKeyDictionary()  # cached by the model's word vectors


def parse_histories(history: Key | Iterable[object]) -> tuple[list[list[Key]], bool]:
    """Return a list of histories, and whether `history` was a single one."""
    items: list = [history] if is_key(history) else list(iter_values(history))
    first_and_last = items[:1] + items[-1:]
    is_nested = any(isinstance(item, Iterable) and not is_key(item) for item in first_and_last)
    if is_nested:
        return [item if type(item) is list else to_token_list(item) for item in items], False
    return [[item for item in items if not is_missing(item)]], True


def find_history_rows(words: Vectors, histories: list[list[Key]]) -> RaggedArray:
    """Return the rows in `words` of each history's items. Unknown items are skipped with a warning."""
    keys = list(chain.from_iterable(histories))
    try:
        rows = words.find_rows(keys)
    except TypeError as error:
        raise FirthError(f"An item is a string or an integer ({error}). Are the lists nested too deep?") from error
    unknown = list(dict.fromkeys(keys[index] for index in np.flatnonzero(rows < 0).tolist()))
    if len(histories) == 1 and unknown and (rows < 0).all():
        cause = MissingKeyError(unknown[0], words.index_to_key)
        log_warning(f"No item of the history is known, so these are merely popular items. {cause}")
    elif unknown:
        log_warning(f"Skipped items that have no vector: {format_list(unknown, 5)}.")
    lengths = np.fromiter(map(len, histories), np.int64, len(histories))
    return RaggedArray(rows, lengths).filter_items(rows >= 0)


def _build_scorer(state: ModelState[Word2VecSettings]) -> _Scorer:
    if "contexts" not in state.vector_sets:
        raise FirthError("Recommending needs context vectors, and a model trained with hierarchical softmax has none.")
    words = state.vector_sets["vectors"]
    contexts = state.vector_sets["contexts"]
    settings = state.metadata.settings
    words.validate()
    contexts.validate()
    assert words.counts is not None
    log_prior: np.ndarray | int = 0
    if settings.loss != "softmax":
        log_prior = np.log(compute_negative_sampling_probabilities(words.counts, settings))
    position_weights = 1
    if settings.position_count:  # use those of the position just before the center
        position_weights = state.arrays["positions"][settings.position_count // 2 - 1]

    mean = words.vectors.mean(axis=0)
    centered = words.vectors - mean
    mean_norm = geometry.compute_norms(centered).mean() or 1
    similarity_rows = geometry.normalize_rows(centered) * (SIMILARITY_WEIGHT / mean_norm)
    candidates = contexts.with_matrix(contexts.vectors * position_weights + similarity_rows)
    biases = log_prior + state.arrays.get("biases", 0) + LOG_COUNT_WEIGHT * np.log(words.counts)
    return _Scorer(candidates, biases - similarity_rows @ mean)  # the last term centers h


def recommend(
    state: ModelState[Word2VecSettings],
    histories: RaggedArray,
    topn: int,
    recency: float,
    popularity: float,
    repeats: bool,
    filters: Filters,
) -> Iterator[Matches]:
    """Rank the candidates, in batches of histories. `histories` holds the rows of their items, oldest first."""
    recency = validate_float(recency, "recency", 0, 1)
    popularity = validate_float(popularity, "popularity", -10, 10)
    words = state.vector_sets["vectors"]
    if words not in _scorers:
        _scorers[words] = _build_scorer(state)
    candidates, biases = _scorers[words]
    counts = np.asarray(words.counts)
    if popularity != 1:
        biases = biases + (popularity - 1) * np.log(counts)
    history_ends = histories.counts.cumsum()
    max_length = int(histories.counts.max(initial=0))

    def compute_queries(batch: slice) -> np.ndarray:
        """Return h for each history in `batch`."""
        lengths = histories.counts[batch]
        sums = np.zeros((len(lengths), words.vector_size), np.float32)
        total_weights = np.zeros(len(lengths), np.float32)
        for age in range(max_length):
            weight = recency**age
            active = np.flatnonzero(lengths > age)
            if weight < _MIN_ITEM_WEIGHT or not len(active):
                break
            item_rows = histories.items[history_ends[batch][active] - 1 - age]
            sums[active] += weight * words.vectors[item_rows]
            total_weights[active] += weight
        if not total_weights.all():  # an empty history gets the frequency-weighted mean of all items
            sums[total_weights == 0] = (counts / counts.sum()).astype(np.float32) @ words.vectors
        return sums / np.maximum(total_weights, 1)[:, None]

    excluded = histories.filter_items(np.zeros(len(histories.items), bool)) if repeats else histories
    return candidates.iter_top_matches(
        compute_queries, excluded, topn, filters, (biases - biases.max()).astype(np.float32)
    )
