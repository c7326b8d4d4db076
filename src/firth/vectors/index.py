"""The mapping from keys to row indices, and spelling suggestions for a missing key."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, repeat
from typing import Self

import numpy as np

from firth.readers.arrays import is_missing, iter_values
from firth.utils.errors import FirthError, UnknownKeyError
from firth.utils.keys import Key, is_key, list_key_variants, to_plain_keys
from firth.utils.messages import format_value

Tokenize = Callable[[str], list[str]]

_MAX_LINEAR_SCANS = 8  # hashing every key costs more than this many scans, so a few lookups skip it
_MAX_SPELLING_CANDIDATES = 20_000
_MAX_COMPARED_LENGTH = 100
_MIN_SPELLING_RATIO = 0.7


class RepeatedKeyError(FirthError):
    """A key occurs in more than one row."""


class Keys:
    """Distinct strings and integers in row order, with a hash index that is built on demand."""

    def __init__(self, keys: Iterable[Key]) -> None:
        if isinstance(keys, str):
            raise FirthError("keys must be a list of keys, not one string.")
        self.order = to_plain_keys(list(iter_values(keys)))
        self._key_to_row: dict[Key, int] | None = None
        self._scan_count = 0

    @classmethod
    def from_validated(cls, keys: list[Key]) -> Self:
        """Wrap a list that is known to hold only strings and integers, without copying or validating it."""
        result = cls([])
        result.order = keys
        return result

    def get_index(self) -> dict[Key, int]:
        """Return the row of each key. The first call raises RepeatedKeyError if the keys are not distinct."""
        if self._key_to_row is None:
            key_to_row = dict(zip(self.order, range(len(self.order)), strict=True))
            if len(key_to_row) < len(self.order):
                row, key = next((row, key) for row, key in enumerate(self.order) if key_to_row[key] != row)
                raise RepeatedKeyError(
                    f"The key {format_value(key)} is repeated, in rows {row + 1} and {key_to_row[key] + 1}."
                )
            self._key_to_row = key_to_row
        return self._key_to_row

    def find_exact(self, key: object) -> int | None:
        if not is_key(key):
            return None
        plain_key = key if isinstance(key, str) else int(key)  # type: ignore[call-overload, unused-ignore]
        if self._key_to_row is not None or self._scan_count >= _MAX_LINEAR_SCANS:
            return self.get_index().get(plain_key)
        self._scan_count += 1
        try:
            return self.order.index(plain_key)
        except ValueError:
            return None

    def find(self, key: object, tokenizer: Tokenize | None = None) -> int | None:
        """Return the row of `key`, or else of a variant such as "7" for 7, or else of its tokenized form."""
        if (row := self.find_exact(key)) is not None:
            return row
        variants = list_key_variants(key)
        if not (variants or is_key(key) or is_missing(key)):
            raise FirthError(f"A key is a string or an integer, not {format_value(key)}.")
        if tokenizer and isinstance(key, str):
            variants.append(tokenize_key(key, tokenizer))
        return next((row for row in map(self.find_exact, variants) if row is not None), None)

    def find_rows(self, keys: list[Key], tokenizer: Tokenize | None = None) -> np.ndarray:
        """Batched `find`, with -1 for no match."""
        rows = self.find_exact_rows(keys)
        unmatched_indices = np.flatnonzero(rows < 0).tolist()
        unmatched_keys = [keys[index] for index in unmatched_indices]
        for position in find_noncanonical_indices(unmatched_keys, tokenizer):
            if (row := self.find(unmatched_keys[position], tokenizer)) is not None:
                rows[unmatched_indices[position]] = row
        return rows

    def find_exact_rows(self, keys: list[Key]) -> np.ndarray:
        """Batched `find_exact`, with -1 for no match."""
        return np.fromiter(map(self.get_index().get, keys, repeat(-1)), np.int64, len(keys))


def tokenize_key(text: str, tokenizer: Tokenize) -> Key:
    """Convert a text to a single key, such as "New York" to "new_york"."""
    if hasattr(tokenizer, "as_key"):
        return tokenizer.as_key(text)
    return "_".join(map(str, tokenizer(text)))


def find_noncanonical_indices(keys: Sequence[object], tokenizer: Tokenize | None) -> Iterable[int]:
    """Return the indices of the keys that may have another form. No built-in rule changes a word of a to z only."""
    if tokenizer and getattr(tokenizer, "rule", "custom") == "custom":
        return range(len(keys))
    return [
        index
        for index, key in enumerate(keys)
        if not (type(key) is str and key.isascii() and key.isalpha() and key.islower())
    ]


class MissingKeyError(UnknownKeyError):
    """Computes its suggestions only when it is formatted, so that `except KeyError` in a loop stays fast."""

    def __init__(self, key: object, known_keys: list[Key]) -> None:
        super().__init__(key)
        self._known_keys = known_keys

    def __str__(self) -> str:
        key = self.args[0]
        known_keys = self._known_keys
        message = f"{format_value(key)} has no vector."
        suggestions = [*_find_qualified_keys(key, known_keys), *_find_similar_spellings(str(key), known_keys)]
        if suggestions:
            best = list(dict.fromkeys(suggestions))[:3]
            return f"{message} Did you mean {', '.join(map(format_value, best))}?"
        if isinstance(key, int | np.integer):
            return f"{message} Keys are never row numbers."
        if not known_keys:
            return message
        example = known_keys[len(known_keys) // 2]  # the first keys are often special tokens
        return f"{message} Keys look like {format_value(example)}."

    def __reduce__(self) -> tuple[type[UnknownKeyError], tuple[str]]:
        return UnknownKeyError, (str(self),)


def _find_qualified_keys(key: object, known_keys: list[Key], count: int = 2) -> list[Key]:
    """Return the shortest keys that have `key` as a delimited component, as fern_NOUN and /c/en/fern have fern."""
    if not isinstance(key, str) or not key:
        return []
    text = key.casefold()
    component = re.compile(rf"(?<![^\W_]){re.escape(text)}(?![^\W_])")
    candidates = (other for other in known_keys if isinstance(other, str) and text in other.casefold())
    matches = [other for other in candidates if component.search(other.casefold())]
    return [*sorted(matches, key=len)[:count]]


def _find_similar_spellings(text: str, known_keys: list[Key], count: int = 3) -> list[Key]:
    """Return the keys most similar to `text` by difflib's ratio. Lower rows, which are more frequent, win ties."""
    from difflib import SequenceMatcher

    text = text.casefold()
    matcher = SequenceMatcher(b=text[:_MAX_COMPARED_LENGTH])
    ratios = {}
    for key, folded in islice(_iter_spelling_candidates(text, known_keys), _MAX_SPELLING_CANDIDATES):
        matcher.set_seq1(folded[:_MAX_COMPARED_LENGTH])
        if matcher.quick_ratio() >= _MIN_SPELLING_RATIO:  # a cheap upper bound
            ratios[key] = matcher.ratio()
    similar_keys = [key for key, ratio in ratios.items() if ratio >= _MIN_SPELLING_RATIO]
    return sorted(similar_keys, key=lambda key: -ratios[key])[:count]


def _iter_spelling_candidates(text: str, known_keys: list[Key]) -> Iterator[tuple[Key, str]]:
    """Yield (key, case-folded key) pairs. One typo preserves a word's prefix or suffix, which excludes most keys."""
    prefix = text[: 2 if len(text) > 4 else 1]
    suffix = text[-2:]
    for key in known_keys:
        folded = str(key).casefold()
        if (folded.startswith(prefix) or folded.endswith(suffix)) and abs(len(folded) - len(text)) <= 2:
            yield key, folded
