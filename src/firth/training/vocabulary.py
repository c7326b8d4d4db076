"""Selecting the keys of a corpus that get a vector, and extending that selection when a model is updated."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from firth.readers.key_lists import load_keys
from firth.training.settings import Settings
from firth.utils.errors import FirthError
from firth.utils.keys import Key, list_key_variants
from firth.vectors.index import Keys

if TYPE_CHECKING:
    from firth.corpus.encoded import EncodedCorpus

_EMPTY = np.zeros(0, np.int64)
_COUNT_LIMIT = 2**53  # float64 represents smaller counts exactly


class Vocabulary:
    """A model's keys and their counts.

    `rows` maps each token id of the current corpus to its index in `keys`, or to -1. `compute_rare` is called at most
    once, on the first access to `rare_counts`, because most models never need to hash their excluded keys.
    """

    def __init__(
        self, keys: Keys, counts: np.ndarray, rows: np.ndarray, compute_rare: Callable[[], np.ndarray]
    ) -> None:
        self.keys = keys
        self.counts = counts
        self.rows = rows
        self._compute_rare = compute_rare

    def __len__(self) -> int:
        return len(self.counts)

    @cached_property
    def rare_counts(self) -> np.ndarray:
        """A (hash, count) row for each excluded key, sorted by hash. With these, an update can reach `min_count`."""
        rare = self._compute_rare()
        self._compute_rare = _make_empty_rare  # releases the corpus keys that the closure references
        return rare

    def without_rare(self) -> "Vocabulary":
        """Return a copy with only the keys and their counts."""
        return Vocabulary(self.keys, self.counts, _EMPTY, _make_empty_rare)

    def __getstate__(self) -> dict[str, object]:
        """Evaluate `rare_counts`, because a closure cannot be pickled."""
        return {"rare_counts": self.rare_counts, **vars(self), "_compute_rare": _make_empty_rare}

    @classmethod
    def from_arrays(cls, keys: Keys, counts: np.ndarray, rare: np.ndarray | None) -> Self:
        """Validate the arrays of a model file. They are copied, so that the file does not stay memory-mapped."""
        rare_copy = _make_empty_rare() if rare is None else np.array(rare)
        if len(counts) < 2:
            raise FirthError(f"the vocabulary needs two or more keys, and has {len(counts)}.")
        for name, values in ("counts", counts), ("rare counts", rare_copy[:, 1]):
            if len(values) and not 0 < values.min() <= values.max() < _COUNT_LIMIT:
                raise FirthError(
                    f"the vocabulary's {name} range from {values.min()} to {values.max()}, outside [1, 2**53)."
                )
        return cls(keys, np.array(counts), _EMPTY, lambda: rare_copy)

    @classmethod
    def select(cls, corpus: "EncodedCorpus", settings: Settings, allowed_keys: object = None) -> "Vocabulary":
        """Select the `max_vocabulary` most frequent keys that reach `min_count`.

        `allowed_keys`, a collection or a file of keys, replaces the `min_count` test.
        """
        if allowed_keys is None:
            is_eligible = corpus.counts >= settings.min_count
        else:
            allowed_ids = Keys(corpus.keys).find_rows(load_keys(allowed_keys), corpus.tokenizer)
            is_eligible = np.isin(np.arange(len(corpus.keys)), allowed_ids)
        eligible_count = int(np.count_nonzero(is_eligible))
        if eligible_count < 2:
            raise _make_too_few_keys_error(corpus, settings, eligible_count, has_allowed_keys=allowed_keys is not None)
        empty = cls(Keys([]), _EMPTY, _EMPTY, _make_empty_rare)
        return empty._append_eligible_keys(corpus, np.full(len(corpus.keys), -1), corpus.counts, is_eligible, settings)

    def grow(self, corpus: "EncodedCorpus", settings: Settings, closed: bool) -> "Vocabulary":
        """Return a vocabulary that includes the counts of `corpus`. Existing keys keep their rows.

        A new key is appended if its count, including the one in `rare_counts`, reaches `min_count`. A `closed`
        vocabulary, which the user supplied, gains no keys.
        """
        rows = self.keys.find_exact_rows(corpus.keys)
        counts = corpus.counts.copy()
        unknown_ids = np.flatnonzero(rows < 0)
        unknown_hashes = _hash_keys(corpus.keys[key_id] for key_id in unknown_ids) if len(self.rare_counts) else _EMPTY
        _, rare_indices, unknown_indices = np.intersect1d(self.rare_counts[:, 0], unknown_hashes, return_indices=True)
        counts[unknown_ids[unknown_indices]] += self.rare_counts[rare_indices, 1]
        remaining_rare = np.delete(self.rare_counts, rare_indices, axis=0)

        is_eligible = (rows < 0) & (counts >= settings.min_count) & (not closed)
        base = Vocabulary(self.keys, self.counts, self.rows, lambda: remaining_rare)
        return base._append_eligible_keys(corpus, rows, counts, is_eligible, settings)

    def _append_eligible_keys(
        self, corpus: "EncodedCorpus", rows: np.ndarray, counts: np.ndarray, is_eligible: np.ndarray, settings: Settings
    ) -> "Vocabulary":
        """Append the eligible keys, most frequent first. The arrays are indexed by token id, and `rows` is modified."""
        eligible_ids = np.flatnonzero(is_eligible)
        capacity = None if settings.max_vocabulary is None else max(0, settings.max_vocabulary - len(self))
        added_ids = eligible_ids[np.argsort(-counts[eligible_ids], kind="stable")][:capacity]
        rows[added_ids] = len(self) + np.arange(len(added_ids))

        has_row = rows >= 0
        total_counts = np.append(self.counts, np.zeros(len(added_ids), np.int64))
        total_counts[rows[has_row]] += counts[has_row]
        corpus_keys = corpus.keys  # the closure must not keep the whole corpus alive
        excluded_ids = np.flatnonzero(~has_row)

        def compute_rare() -> np.ndarray:
            hashes = _hash_keys(corpus_keys[key_id] for key_id in excluded_ids.tolist())
            rare = np.concatenate([self.rare_counts, np.column_stack([hashes, counts[excluded_ids]])])
            return rare[np.argsort(rare[:, 0])]

        added_keys = [corpus_keys[key_id] for key_id in added_ids.tolist()]
        return Vocabulary(Keys.from_validated([*self.keys.order, *added_keys]), total_counts, rows, compute_rare)


def match_key_types(keys: list[Key], model_keys: list[Key]) -> list[Key]:
    """Convert `keys` between int and str to the type of `model_keys`. Return them unchanged unless all convert."""
    key_type = type(model_keys[0])
    if not keys or type(keys[0]) is key_type or any(type(key) is not key_type for key in model_keys):
        return keys
    converted = []
    for key in keys:
        variants = list_key_variants(key)
        if not variants or type(variants[0]) is not key_type:
            return keys
        converted.append(variants[0])
    return converted


def _hash_keys(keys: Iterable[Key]) -> np.ndarray:
    from hashlib import blake2b

    digests = b"".join(blake2b(ascii(key).encode(), digest_size=8).digest() for key in keys)
    return np.frombuffer(digests, "<i8")


def _make_empty_rare() -> np.ndarray:
    return np.zeros((0, 2), np.int64)


def _make_too_few_keys_error(
    corpus: "EncodedCorpus", settings: Settings, eligible_count: int, has_allowed_keys: bool
) -> FirthError:
    if has_allowed_keys and corpus.keys:
        return FirthError(
            f"The corpus has {eligible_count} of the supplied vocabulary's keys, and at least 2 are needed. "
            f"Its keys look like {corpus.keys[0]!r:.40}."
        )
    if len(corpus.keys) < 2:
        return FirthError("There is nothing to learn from: the corpus has fewer than two distinct words.")
    removed = "every word but one" if eligible_count else "every word"
    return FirthError(
        f"min_count={settings.min_count} removed {removed}: "
        f"the highest count is {corpus.counts.max():,}. Lower min_count, or give more text."
    )
