"""The schema of each file type. `Store` rejects any entry that does not conform to it.

An array entry has allowed dtypes and a shape. A named dimension, such as "words", has one length throughout a file.
A JSON entry has a pattern: a tuple of allowed types, `[pattern]` for a list, a dict of patterns for an object with
exactly those fields, or a predicate.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from firth.storage.header import MODEL

MAX_THREADS = 2**16  # in one run: 256 nodes of 256 cores

Predicate: TypeAlias = Callable[[object], bool]
JsonPattern: TypeAlias = Sequence[object] | Mapping[str, object] | Predicate


class ArraySpec(NamedTuple):
    dtypes: tuple[str, ...]  # safetensors names
    shape: tuple[str | int, ...]


class JsonSpec(NamedTuple):
    pattern: JsonPattern
    dimension: str | None = None  # for a list, the named dimension that its length must equal


def matches_pattern(value: object, pattern: object) -> bool:
    match pattern:
        case tuple():
            return type(value) in pattern
        case [tuple() as types]:  # a fast path of the next case, for lists of a million keys
            return type(value) is list and set(map(type, value)) <= set(types)
        case [item_pattern]:
            return type(value) is list and all(matches_pattern(item, item_pattern) for item in value)
        case dict():
            if type(value) is not dict or value.keys() != pattern.keys():
                return False
            return all(matches_pattern(value[name], pattern[name]) for name in pattern)
    return callable(pattern) and bool(pattern(value))


def _is_count(value: object) -> bool:
    return type(value) is int and 0 <= value < 2**63


def _is_count_or_float(value: object) -> bool:
    return _is_count(value) or (type(value) is float and math.isfinite(value))


def _is_phrase(value: object) -> bool:
    return type(value) is list and len(value) > 1 and set(map(type, value)) == {str}


def _is_thread_counts(value: object) -> bool:
    """Whether `value` lists a positive thread count for each node."""
    if type(value) is not list or set(map(type, value)) != {int}:
        return False
    return min(value) > 0 and sum(value) <= MAX_THREADS


def _make_dict_pattern(value_pattern: JsonPattern) -> Predicate:
    """Match an object with any field names, whose values all match `value_pattern`."""
    return lambda value: type(value) is dict and matches_pattern(list(value.values()), [value_pattern])


def _make_nullable(pattern: JsonPattern) -> Predicate:
    return lambda value: value is None or matches_pattern(value, pattern)


def _make_matrix_entries(name: str, rows: str) -> dict[str, ArraySpec]:
    """Return the entries of a matrix and its row norms. `rows` names the first dimension."""
    return {name: ArraySpec(("F32",), (rows, "vector_size")), f"{name}.norms": ArraySpec(("F32",), (rows,))}


# The entry and field names below are stored in files, and cannot change. docs/format.md describes each one.
_STRING = (str,)
_BOOLEAN = (bool,)
_KEY = (str, int)
# The option classes validate the names and values.
_OPTIONS = _make_dict_pattern((str, int, float, bool, list, type(None)))
_KEYS = JsonSpec([_KEY], "words")
_COUNTS = ArraySpec(("I64",), ("words",))
# "dotted_i" selects how the Turkish capital İ is lowercased.
_TOKENIZER = JsonSpec(
    {"rule": _STRING, "phrases": [_is_phrase], "lowercase": _BOOLEAN, "stop_words": [_KEY], "dotted_i": _BOOLEAN}
)
_READER_CONFIG = JsonSpec({"options": _OPTIONS, "separator": _STRING, "columns": _is_count})
_NGRAMS: dict[str, ArraySpec | JsonSpec] = {
    # "size" is the number of n-gram rows, or of hash buckets.
    "subwords?": JsonSpec({"lengths": [(int,)], "size": _is_count, "encoding": _STRING}),
    "ngrams.hashes?": ArraySpec(("I64",), ("hashes",)),
    "ngrams.rows?": ArraySpec(("I32",), ("hashes",)),
}
_QUANTIZABLE_DTYPES = ("F32", "F16", "I8")
_MODEL: dict[str, ArraySpec | JsonSpec] = {
    **_NGRAMS,
    "keys": _KEYS,
    "counts": _COUNTS,
    "tokenizer": _TOKENIZER,
    "reading": _READER_CONFIG,
    "settings": JsonSpec(_OPTIONS),
    # The options as the user gave them, before defaults were chosen. "closed" means a user-supplied vocabulary.
    "asked": JsonSpec({"settings": _OPTIONS, "phrases": _BOOLEAN, "closed": _BOOLEAN}),
    "history": JsonSpec([{"epoch": _is_count, "loss": _is_count_or_float, "seconds": _is_count_or_float}]),
    "corpus": JsonSpec({"documents": _is_count, "tokens": _is_count, "dropped": _is_count}),
    "rare?": ArraySpec(("I64",), ("rare", 2)),
    "documents.keys?": JsonSpec([_KEY], "documents"),
    "documents.files?": JsonSpec(_BOOLEAN),  # whether the keys are file paths
    "documents.tags?": JsonSpec(_BOOLEAN),
    "previews?": JsonSpec([_STRING], "documents"),
}
_OTHER_WEIGHTS = {
    **_make_matrix_entries("contexts", "words"),
    **_make_matrix_entries("documents", "documents"),
    "biases": ArraySpec(("F32",), ("words",)),
    "positions": ArraySpec(("F32",), ("window_positions", "vector_size")),
    "ngrams": ArraySpec(("F32",), ("ngrams", "vector_size")),
}
# The part of a spherical document vector that represents its exact words.
_LEXICAL = {
    **dict.fromkeys(("whitening", "lexical_scale"), ArraySpec(("F32",), ("vector_size", "vector_size"))),
    "word_weights": ArraySpec(("F32",), ("words",)),
    "lexical": ArraySpec(("F32",), ("words", "vector_size")),
}
LEXICAL_ENTRIES = {*_LEXICAL}
WEIGHT_ENTRIES = {"vectors", *(name for name in _OTHER_WEIGHTS if not name.endswith(".norms"))}
# The fields of `RunState`: "rounds" is per epoch, "done" counts completed rounds, and "lockstep" means synchronous.
_RUN_STATE = {
    **dict.fromkeys(("seed", "rounds", "done"), _is_count),
    **dict.fromkeys(("lockstep", "finished"), _BOOLEAN),
    **dict.fromkeys(("loss", "examples", "seconds"), _is_count_or_float),
}
_RUN = {"kind": _STRING, "standing": _RUN_STATE, "files": _make_dict_pattern(_STRING), "corpus": _STRING}
# "replaces" identifies the file that was at the output path when the run began.
_OUTPUT = {"output": _make_nullable(_STRING), "replaces": _make_nullable([(int,)])}

# file family -> entry name -> specification. A name that ends in "?" is optional.
SCHEMAS: dict[str, dict[str, ArraySpec | JsonSpec]] = {
    "vectors": {
        **_make_matrix_entries("vectors", "words"),
        "vectors": ArraySpec(_QUANTIZABLE_DTYPES, ("words", "vector_size")),
        "vectors.scales?": ArraySpec(("F32",), ("words",)),
        "keys": _KEYS,
        "counts?": ArraySpec(("I64", "F64"), ("words",)),
        "tokenizer?": _TOKENIZER,
        "files?": JsonSpec(_BOOLEAN),  # whether the keys are file paths
        "titles?": JsonSpec([_STRING], "words"),
        **_NGRAMS,
        "ngrams?": ArraySpec(_QUANTIZABLE_DTYPES, ("ngrams", "vector_size")),
        "ngrams.scales?": ArraySpec(("F32",), ("ngrams",)),
    },
    MODEL: {
        **_MODEL,
        **_make_matrix_entries("vectors", "words"),
        **{f"{name}?": entry for name, entry in (_OTHER_WEIGHTS | _LEXICAL).items()},
    },
    "checkpoint": {
        **_MODEL,
        # An unfinished run stores all weights in "table". A finished one has the entries of a model instead.
        "table?": ArraySpec(("F32",), ("rows", "columns")),
        **{
            f"{name}?": entry
            for name, entry in (_make_matrix_entries("vectors", "words") | _OTHER_WEIGHTS | _LEXICAL).items()
        },
        "frozen?": ArraySpec(("BOOL",), ("rows",)),
        "run": JsonSpec(_RUN | _OUTPUT),
        "nodes?": JsonSpec(_is_thread_counts),
        "device?": JsonSpec(lambda value: value in ("cpu", "cuda")),
        "files?": JsonSpec({"names": [_STRING], "tokenizer": _TOKENIZER.pattern, "reading": _READER_CONFIG.pattern}),
    },
    "corpus": {
        "keys": _KEYS,
        "counts": _COUNTS,
        "tokenizer": _TOKENIZER,
        "reading": _READER_CONFIG,
        "ids": ArraySpec(("I32",), ("tokens",)),
        "offsets": ArraySpec(("I64",), ("offsets",)),
        "spans?": ArraySpec(("I64",), ("spans",)),  # the offsets that no context window crosses
        "breaks": ArraySpec(("I64",), ("breaks",)),  # the offsets that no phrase crosses
        "document_ids?": JsonSpec([_KEY]),
        "walks?": JsonSpec(_is_count),  # random walks per graph node
        "file_starts?": JsonSpec([_is_count]),
        "document_tags?": JsonSpec([[_KEY]]),
    },
    "phrases": {
        "tokenizer": _TOKENIZER,
        "counts": ArraySpec(("I64",), ("phrases",)),
        "scores": ArraySpec(("F64",), ("phrases",)),
    },
}
