"""`Tokenizer`. A model stores the one that split its corpus, and applies it to queries."""

import copy
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, Self, TypeVar, get_args

from firth.options.reading import Rule
from firth.tokenization.rules import NEWLINE, PROSE_RULES, PUNCTUATION, RULES
from firth.utils.errors import FirthError
from firth.utils.keys import Key, fold_case, list_key_variants, to_plain_keys

Splitter = Callable[[str], Iterable[Any]]  # a user's function; its tokens are validated when they are encoded
_Token = TypeVar("_Token")

PHRASE_DELIMITER = "_"
_END_OF_CYRILLIC = "\u0530"  # no rule splits or normalizes a lower-case word of code points below this one


class Tokenizer:
    """Splits a text into tokens, removes stop words, and joins phrases.

    Args:
        rule: The name of a built-in rule, or a function from a text to its tokens. "tokens" stands for a pretokenized
            corpus, and splits a text at whitespace.
        phrases: Token sequences, each of which is joined into one token with "_".
        lowercase: Whether to lowercase the text. By default only the prose rules do.
        stop_words: Tokens to remove.
        dotted_i: Lowercase İ as Python does, to i plus U+0307, instead of to i. Version 1 files have such keys.

    Example:
        >>> Tokenizer(phrases=[("new", "york")], stop_words=["in"])("In New York!")
        ['new_york']
    """

    def __init__(
        self,
        rule: str | Splitter = "words",
        phrases: Iterable[Sequence[str]] = (),
        *,
        lowercase: bool | None = None,
        stop_words: Iterable[Key] = (),
        dotted_i: bool = False,
    ) -> None:
        if not callable(rule) and not (isinstance(rule, str) and rule in RULES):
            raise FirthError(f"tokenizer must be {', '.join(get_args(Rule))} or a function, not {rule!r}.")
        if lowercase and callable(rule):
            raise FirthError("lowercase does not apply to your own tokenizer. Let the function change the case.")
        self.rule = "custom" if callable(rule) else rule
        self.function = rule if callable(rule) else None
        self.phrases = tuple(map(tuple, phrases))
        is_prose = self.rule in PROSE_RULES
        self.lowercase = is_prose if lowercase is None else bool(lowercase)
        self.dotted_i = dotted_i

        stop_keys = to_plain_keys(list(stop_words), "stop word")
        variants = [variant for key in stop_keys for variant in list_key_variants(key)]
        self.stop_words = frozenset(stop_keys + variants)
        # In prose, the stop word "the" also matches "The", and "don’t" also matches "don't".
        self._fold = fold_case if is_prose or self.lowercase else str
        self._folded_stop_words = {self._fold(str(word)) for word in self.stop_words}
        if is_prose:
            self._folded_stop_words |= {word.replace("’", "'") for word in self._folded_stop_words}

    def __call__(self, text: str) -> list[str]:
        """Return the tokens of `text`. No phrase is joined across punctuation or a stop word."""
        if self.function:
            runs = groupby(self.function(text), lambda token: token not in self.stop_words)
        else:
            tokens = (token for token in self.split(text) if token != NEWLINE)
            runs = groupby(tokens, bool)  # PUNCTUATION is the empty string
        return [token for is_kept, run in runs if is_kept for token in self.join(run)]

    def split(self, text: str) -> list[str]:
        """Apply the built-in rule, keeping its sentinels. Stop words become PUNCTUATION, and phrases are not joined."""
        if self.lowercase:
            text = text.lower() if self.dotted_i else text.lower().replace("i\u0307", "i")
        tokens = RULES[self.rule](text)
        if not self.stop_words:
            return tokens
        return [
            PUNCTUATION if token != NEWLINE and self._fold(token) in self._folded_stop_words else token
            for token in tokens
        ]

    def as_key(self, text: str) -> Key | None:
        """Convert a query to one key: "New York" becomes "new_york". Returns None if it cannot be tokenized."""
        if not self.function and text.isalpha() and text.islower() and max(text) < _END_OF_CYRILLIC:
            return text
        splitter = self.with_phrases(())
        splitter.stop_words = frozenset()
        try:
            tokens = splitter(text)
        except FirthError:  # for example, the user's function was not saved with the model
            return None
        if len(tokens) == 1:
            return tokens[0]
        return PHRASE_DELIMITER.join(map(str, tokens)) or None

    def join(self, tokens: Iterable[_Token]) -> list[_Token | str]:
        """Join the phrases in `tokens`, by greedy longest match from the left."""
        tokens = tuple(tokens)
        if not self.phrases:
            return list(tokens)
        joined: list[_Token | str] = []
        start = 0
        while start < len(tokens):
            for length in self._phrase_lengths:
                candidate = tokens[start : start + length]
                if candidate and candidate in self._phrase_set:
                    joined.append(PHRASE_DELIMITER.join(map(str, candidate)))
                    start += len(candidate)
                    break
            else:
                joined.append(tokens[start])
                start += 1
        return joined

    @cached_property
    def _phrase_set(self) -> frozenset[tuple[str, ...]]:
        return frozenset(self.phrases)

    @cached_property
    def _phrase_lengths(self) -> list[int]:
        """The distinct lengths, longest first."""
        return sorted(set(map(len, self.phrases)), reverse=True)

    def with_phrases(self, phrases: Iterable[Sequence[str]]) -> Self:
        """Return a copy whose phrases are replaced by `phrases`."""
        tokenizer = copy.copy(self)
        tokenizer.phrases = tuple(map(tuple, phrases))
        for cached_name in "_phrase_set", "_phrase_lengths":
            vars(tokenizer).pop(cached_name, None)
        return tokenizer

    def restrict_phrases(self, keys: Container[Key]) -> Self:
        """Return a copy with only the phrases that are in `keys`. Saving the others would leak corpus text."""
        return self.with_phrases(phrase for phrase in self.phrases if PHRASE_DELIMITER.join(phrase) in keys)

    def describe_difference(self, other: "Tokenizer") -> str | None:
        """Describe the first setting that makes the two tokenizers incompatible, or return None. Phrases are ignored.

        The rule "tokens" is compatible with every other rule, because the user did the splitting.
        """
        if (self.rule == "tokens") != (other.rule == "tokens"):
            return None
        if self.rule != other.rule:
            return f"rule {self.rule!r} and not {other.rule!r}"
        if self.lowercase != other.lowercase:
            return f"lowercase {self.lowercase!r} and not {other.lowercase!r}"
        if self.stop_words != other.stop_words:
            return "other stop words"
        return None

    def to_json(self) -> dict[str, object]:
        """A user's function is not serialized: only its rule name, "custom", is."""
        return {
            "rule": self.rule,
            "lowercase": self.lowercase,
            "dotted_i": self.dotted_i,
            "phrases": list(map(list, self.phrases)),
            "stop_words": sorted(self.stop_words, key=repr),
        }

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        arguments = dict(value)
        if arguments["rule"] == "custom":
            arguments["rule"] = _raise_missing_function
        return cls(**arguments)

    def _get_comparison_key(self) -> tuple[object, ...]:
        """Functions are not compared, so that a tokenizer equals its deserialized copy."""
        return self.rule, self.lowercase, self.dotted_i, self.stop_words, self._phrase_set

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self._get_comparison_key() == other._get_comparison_key()

    def __hash__(self) -> int:
        return hash(self._get_comparison_key())

    def __repr__(self) -> str:
        return f"<Tokenizer {self.rule}, {len(self.phrases):,} phrases>"


def _raise_missing_function(text: str) -> list[str]:
    """Replaces the user's function in a deserialized tokenizer."""
    raise FirthError(
        "The corpus was split by your own function, which a file cannot store. "
        "Split the text with that function, and pass lists of tokens."
    )
