"""Mapping the words of an evaluation file to rows of `Vectors`."""

import unicodedata
from collections.abc import Iterable
from itertools import compress

import numpy as np

from firth.utils.keys import fold_case
from firth.vectors import Vectors
from firth.vectors.geometry import normalize_rows


def normalize_word(word: str, ignore_case: bool) -> str:
    """Return the form in which words are compared: Unicode-normalized, with underscores for spaces."""
    normalized = fold_case(word) if ignore_case else unicodedata.normalize("NFC", word)
    return normalized.replace(" ", "_")


class EvaluationVocabulary:
    """The candidates of an evaluation: the first `restrict_vocab` rows of `vectors`.

    Rows from `len(canonical)` on are virtual. They hold other words, composed from subwords, which can be part of a
    question but never an answer.

    Attributes:
        canonical: For each candidate row, the first row with the same normalized key. With `case_insensitive`,
            "Paris" and "paris" are therefore the same answer, and the more frequent one supplies the vector.
    """

    def __init__(self, vectors: Vectors, restrict_vocab: int | None, case_insensitive: bool) -> None:
        vectors.validate()
        self.vectors = vectors
        self._ignore_case = case_insensitive
        self._word_to_row: dict[str, int] = {}
        self._composed_vectors = np.zeros((0, vectors.vector_size), np.float32)  # unit vectors of the virtual rows
        keys = vectors.index_to_key[: restrict_vocab or None]
        first_rows = [self._word_to_row.setdefault(self._normalize(str(key)), row) for row, key in enumerate(keys)]
        self.canonical = np.array(first_rows, np.int64)

    def _normalize(self, word: str) -> str:
        return normalize_word(word, self._ignore_case)

    def find_rows(self, items: list[tuple[str, ...]]) -> np.ndarray:
        """Return the rows of the words of `items`, shaped (item, word), with -1 for an unknown word."""
        distinct_words = {word for item in items for word in item}
        rows = {word: self._word_to_row.get(self._normalize(word), -1) for word in distinct_words}
        return np.array([[rows[word] for word in item] for item in items], np.int64)

    def add_composed_words(self, words: Iterable[str]) -> None:
        """Add virtual rows for the `words` that have no row yet. Does nothing unless the vectors have subwords."""
        if not self.vectors.subwords:
            return
        missing = {self._normalize(word): word for word in words if self._normalize(word) not in self._word_to_row}
        queries = list(missing if self._ignore_case else missing.values())
        matrix, _, has_vector = self.vectors.gather(queries, skip_unknown=True)
        first_new_row = len(self.canonical) + len(self._composed_vectors)
        for row, word in enumerate(compress(missing, has_vector), first_new_row):
            self._word_to_row[word] = row
        self._composed_vectors = np.concatenate([self._composed_vectors, normalize_rows(matrix[has_vector])])

    def get_unit_vectors(self, rows: np.ndarray) -> np.ndarray:
        """Return the unit vectors of candidate or virtual `rows`."""
        candidate_count = len(self.canonical)
        unit_vectors = self.vectors.get_unit_vectors(np.minimum(rows, candidate_count - 1))
        is_virtual = rows >= candidate_count
        unit_vectors[is_virtual] = self._composed_vectors[rows[is_virtual] - candidate_count]
        return unit_vectors
