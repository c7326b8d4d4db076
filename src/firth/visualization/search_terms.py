"""Word vectors in the document space, which the explorer uses to search documents and to select their keywords.

Trained word vectors are not comparable with document vectors: a spherical document vector has a lexical component,
and Doc2Vec's DM uses separate spaces. So each word is embedded as a one-word document. The page cannot run inference,
and represents a query as the weighted sum of these vectors.
"""

import numpy as np

from firth.models.documents import DocumentModel
from firth.utils.messages import suppress_output
from firth.vectors import geometry
from firth.visualization.captions import make_display_keys
from firth.visualization.embedding_map import BITS_PER_BASE64_CHARACTER, encode_vectors

_BUDGET_BYTES = 2_200_000
_MIN_BITS = 4  # per vector component. Search quality barely drops at 4 bits
_MAX_BITS = 8
_BYTES_PER_KEY = 17  # a typical key and its weight, as JSON
_MAX_TERMS_PER_MAP_WORD = 3  # topic-specific words are often too rare to be on the map
_SIF_SMOOTHING = 1e-3  # `a` in the weight a / (a + frequency) of Arora, Liang and Ma (2017)
_KEYWORD_FREQUENCY_EXPONENT = 0.2  # favors frequent keywords, which a reader is more likely to know


class SearchTerms:
    """The words in `map_rows`, in that order, followed by rarer words as far as `_BUDGET_BYTES` allows."""

    def __init__(self, model: DocumentModel, map_rows: np.ndarray) -> None:
        words = model.wv
        assert words.counts is not None  # a trained model always has counts
        self._map_word_count = len(map_rows)
        min_bytes_per_term = words.vector_size * _MIN_BITS / BITS_PER_BASE64_CHARACTER + _BYTES_PER_KEY
        max_terms = min(int(_BUDGET_BYTES / min_bytes_per_term), _MAX_TERMS_PER_MAP_WORD * len(map_rows))
        extra_rows = np.arange(map_rows[-1] + 1, len(words))[: max(0, max_terms - len(map_rows))]
        rows = np.concatenate([map_rows, extra_rows])

        with suppress_output():
            embedded = model.embed([[words.index_to_key[row]] for row in rows])
        unit_vectors = geometry.normalize_rows(embedded.vectors)
        if len(rows) > words.vector_size:
            # Doc2Vec's one-word documents have a large common component, which would dominate their sum.
            unit_vectors = unit_vectors - unit_vectors.mean(axis=0)
        self._unit_vectors = geometry.normalize_rows(unit_vectors)
        self._keys = make_display_keys(words, map_rows) + make_display_keys(words, extra_rows)
        self._frequencies = (words.counts[rows] / words.counts.sum()).astype(np.float32)
        self._sif_weights = _SIF_SMOOTHING / (_SIF_SMOOTHING + self._frequencies)

    def serialize(self, document_vectors: np.ndarray) -> dict[str, object]:
        """Return the page's data. A term that is similar to no document, such as "whether", gets a low query weight."""
        blocks = geometry.iter_row_blocks(len(self._unit_vectors), len(document_vectors))
        max_cosines = np.concatenate([(self._unit_vectors[block] @ document_vectors.T).max(axis=1) for block in blocks])
        query_weights = np.ceil(1000 * self._sif_weights * max_cosines.clip(0.01) ** 2).astype(int).tolist()
        free_bytes = _BUDGET_BYTES - _BYTES_PER_KEY * len(self._keys)
        bits = int(np.clip(BITS_PER_BASE64_CHARACTER * free_bytes // self._unit_vectors.size, _MIN_BITS, _MAX_BITS))
        encoded_vectors = encode_vectors(self._unit_vectors, bits)
        return {"keys": self._keys, "weights": query_weights, "bits": bits, "vectors": encoded_vectors}

    def find_keywords(self, directions: np.ndarray, count: int) -> list[list[int]]:
        """For each of `directions`, return the `count` rows of the word map that best describe it, best first."""
        weights = self._sif_weights * self._frequencies**_KEYWORD_FREQUENCY_EXPONENT
        candidates = (self._unit_vectors * weights[:, None])[: self._map_word_count]
        keyword_rows = []
        for block in geometry.iter_row_blocks(len(directions), len(candidates)):
            scores = directions[block] @ candidates.T
            top_rows = np.argpartition(-scores, min(count, len(candidates)) - 1)[:, :count]
            order = np.argsort(-np.take_along_axis(scores, top_rows, axis=1))
            keyword_rows += np.take_along_axis(top_rows, order, axis=1).tolist()
        return keyword_rows
